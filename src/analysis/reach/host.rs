//! Interfaces that differ only in their addresses, which one trace can stand for.

use std::collections::BTreeMap;

use ipnet::IpNet;

use super::network::SiteNetwork;
use super::node::{Node, Outsider, Party};
use super::span::{Address, Span, ip_of};
use crate::analysis::ranges::{Interval, IntervalSet};
use crate::model::{Family, Interface, WorkloadKind};

pub struct Hosts<'a> {
    pub addresses: IntervalSet,
    pub family: Family,
    /// It stands for all of them, apart from its address and its name.
    model: Party<'a>,
    /// By the first address of each.
    members: BTreeMap<u128, &'a Interface>,
}

/// An interface, with those of its addresses that a question is about.
pub type Member<'a> = (&'a Interface, IpNet);

impl<'a> Hosts<'a> {
    pub fn outside(range: IpNet, addresses: IntervalSet) -> Self {
        let model = Party::Outside(Outsider { address: Address::of(range.network()), range });
        Self { addresses, family: Family::of(&range), model, members: BTreeMap::new() }
    }

    /// A node that will have some address of these ranges.
    pub fn anywhere_in(nets: &[IpNet], node: Node<'a>) -> Option<Self> {
        let family = node.address.family;
        let addresses = IntervalSet::of(nets.iter().filter(|net| Family::of(net) == family).map(Interval::of_net))?;
        Some(Self { addresses, family, model: Party::Inside(node), members: BTreeMap::new() })
    }

    /// `adjust` says how the question names each node.
    pub fn of_members(site: &'a SiteNetwork<'a>, members: Vec<Member<'a>>, adjust: impl Fn(&mut Node)) -> Vec<Self> {
        let mut alike: BTreeMap<_, Vec<Member>> = BTreeMap::new();
        for (interface, net) in members {
            let is_public = interface.public_address_of(net.addr()).is_some();
            let is_special =
                WorkloadKind::of(interface) == Some(WorkloadKind::LoadBalancer) || interface.endpoint_id().is_some();
            let role = (&interface.kind, is_special.then_some(&interface.description));
            alike.entry((&interface.subnet, &interface.groups, is_public, role)).or_default().push((interface, net));
        }

        let mut all = Vec::new();
        for members in alike.into_values() {
            let (first, net) = members[0];
            let mut node = Node::of_interface(site, first, Address::of(net.addr()));
            adjust(&mut node);
            let Some(addresses) = IntervalSet::of(members.iter().map(|(_, net)| Interval::of_net(net))) else {
                continue;
            };
            let members = members.iter().map(|(interface, net)| (Interval::of_net(net).low, *interface)).collect();
            all.push(Self { addresses, family: Family::of(&net), model: Party::Inside(node), members });
        }
        all
    }

    pub fn is_outside(&self) -> bool {
        self.model.node().is_none()
    }

    /// The one that has the span's first address.
    pub fn party(&self, span: &Span) -> Party<'a> {
        let address = Address { family: self.family, span: span.clone() };
        match &self.model {
            Party::Outside(outsider) => Party::Outside(Outsider { address, range: outsider.range }),
            Party::Inside(model) => match self.members.range(..=span.first()).next_back() {
                Some((_, interface)) => Party::Inside(model.as_interface(interface, address)),
                None => Party::Inside(Node { address, ..model.clone() }),
            },
        }
    }

    /// Those that the span has turned out to stand for.
    pub fn describe(&self, span: &Span) -> String {
        let covered = span.interval();
        let Party::Inside(node) = self.party(span) else {
            let is_the_internet = self.model.is_the_internet();
            let [first, last] = [covered.low, covered.high].map(|number| ip_of(number, self.family));
            return match covered.as_net(self.family) {
                _ if first == last => first.to_string(),
                Some(net) => net.to_string(),
                None if is_the_internet => "other public addresses".to_owned(),
                None => format!("{first}-{last}"),
            };
        };
        match self.members.range(covered.low..=covered.high).count() {
            0 | 1 => node.label(),
            members => format!("{} and {} more", node.label(), members - 1),
        }
    }
}
