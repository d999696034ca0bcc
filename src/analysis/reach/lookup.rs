//! Which route of a table a packet takes. VPCs and transit gateways choose alike.

use ipnet::IpNet;

use super::span::Address;
use crate::model::topology::{Route, RouteDestination, TransitRoute};
use crate::model::{PrefixListId, Snapshot};

pub trait AnyRoute {
    fn destination(&self) -> &RouteDestination;
    fn is_propagated(&self) -> bool;
    fn leads_like(&self, other: &Self) -> bool;
}

impl AnyRoute for Route {
    fn destination(&self) -> &RouteDestination {
        &self.destination
    }

    fn is_propagated(&self) -> bool {
        self.is_propagated
    }

    fn leads_like(&self, other: &Self) -> bool {
        self.target == other.target && self.state == other.state
    }
}

impl AnyRoute for TransitRoute {
    fn destination(&self) -> &RouteDestination {
        &self.destination
    }

    fn is_propagated(&self) -> bool {
        self.is_propagated
    }

    fn leads_like(&self, other: &Self) -> bool {
        self.attachments == other.attachments && self.state == other.state
    }
}

pub enum RouteMatch<'a, R> {
    /// With the range that matched.
    Found(&'a R, IpNet),
    Missing,
    /// With the reason.
    Unknown(String),
}

/// At equal length: a static range, then a prefix list, then a propagated route. The greater wins.
fn priority(route: &impl AnyRoute) -> u8 {
    match route.destination() {
        _ if route.is_propagated() => 0,
        RouteDestination::List(_) => 1,
        RouteDestination::Range(_) => 2,
    }
}

pub fn best_route<'a, R: AnyRoute>(routes: &'a [R], address: &Address, snapshot: &Snapshot) -> RouteMatch<'a, R> {
    let mut matching: Vec<(&R, IpNet)> = Vec::new();
    for route in routes {
        let nets = match route.destination() {
            RouteDestination::Range(net) => std::slice::from_ref(net),
            RouteDestination::List(id) => match entries_for(id, address, snapshot) {
                Some(nets) => nets,
                None => return RouteMatch::Unknown(format!("sgtui could not read its prefix list {id}")),
            },
        };
        matching.extend(nets.iter().filter(|net| address.is_in(net)).map(|net| (route, *net)));
    }

    let rank = |(route, net): &(&R, IpNet)| (net.prefix_len(), priority(*route));
    let Some(best) = matching.iter().max_by_key(|found| rank(found)) else { return RouteMatch::Missing };
    if matching.iter().any(|other| rank(other) == rank(best) && !other.0.leads_like(best.0)) {
        return RouteMatch::Unknown(format!("two routes have {}, and AWS picks one of them at random", best.1));
    }
    RouteMatch::Found(best.0, best.1)
}

/// The entries that could match, or `None` if those are unknown.
fn entries_for<'a>(id: &PrefixListId, address: &Address, snapshot: &'a Snapshot) -> Option<&'a [IpNet]> {
    let list = snapshot.prefix_list(id)?;
    if let Some(entries) = list.entries.get() {
        return Some(entries);
    }
    // AWS's own lists have only public addresses.
    let cannot_match = list.family != address.family || (list.is_aws() && !address.is_public());
    cannot_match.then_some(&[])
}

pub fn describe(destination: &RouteDestination, matched: IpNet, snapshot: &Snapshot) -> String {
    match destination {
        RouteDestination::Range(_) => matched.to_string(),
        RouteDestination::List(id) => format!("{matched} (in {})", snapshot.name_of(&id.into())),
    }
}
