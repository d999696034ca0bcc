//! What the internet can really reach, directly or through a load balancer.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::balancer::is_balancer;
use super::edge;
use super::end::{beyond_vpcs, everything};
use super::host::Hosts;
use super::internet::public_part;
use super::network::{Network, SiteNetwork};
use super::node::Node;
use super::path::{Path, ReachStep, Reachability, StepKind};
use super::span::{Address, Cases};
use crate::analysis::ranges::{Interval, IntervalSet};
use crate::analysis::{ReviewContext, exposure};
use crate::model::{Direction, Family, GroupId, Interface, InterfaceId, Peer, RuleId, Snapshot, Traffic, WorkloadKind};

/// One way in from the internet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Opening {
    pub interface: InterfaceId,
    /// The public address, or behind a load balancer the private one.
    pub address: IpAddr,
    pub traffic: Traffic,
    /// Who on the internet is let in.
    pub peer: Peer,
    /// The name of the load balancer that the traffic comes through.
    pub via: Option<String>,
    /// `None` where no group filters the traffic.
    pub rule: Option<(GroupId, RuleId)>,
    /// Why the path may be closed after all. Without a doubt, it is open.
    pub doubt: Option<String>,
}

/// An office or a partner is not the internet at large.
pub fn is_much_of_the_internet(peer: &Peer, snapshot: &Snapshot) -> bool {
    snapshot.nets_of(peer).unwrap_or_default().iter().any(|net| exposure::is_wide_and_public(net, snapshot))
}

/// An inbound rule for public addresses, or the lack of any group.
struct Ingress<'a> {
    traffic: Traffic,
    peer: Peer,
    nets: Option<&'a [IpNet]>,
    rule: Option<(GroupId, RuleId)>,
    /// What sgtui does not know about the rule itself.
    doubt: Option<String>,
}

/// Some traffic that gets as far as an interface, and the doubt about that if there is one.
type Passing = Vec<(Traffic, Option<String>)>;

struct OpeningFinder<'a> {
    network: &'a Network<'a>,
    site: &'a SiteNetwork<'a>,
    /// What lies between the internet and an interface depends on its subnet, and not on the interface itself.
    by_subnet: HashMap<(Option<&'a String>, Family, Peer, Traffic), Passing>,
    openings: Vec<Opening>,
}

/// All the openings of a site, in the order of their interfaces.
pub fn openings(snapshot: &Snapshot, review_context: &ReviewContext) -> Vec<Opening> {
    let network = Network::of_one(snapshot, review_context);
    let mut finder =
        OpeningFinder { network: &network, site: &network.sites[0], by_subnet: HashMap::new(), openings: Vec::new() };
    let mut ingresses_by_group: HashMap<&GroupId, Vec<Ingress>> = HashMap::new();
    for interface in snapshot.all_interfaces() {
        let addresses = public_addresses(interface);
        let is_a_balancer = WorkloadKind::of(interface) == Some(WorkloadKind::LoadBalancer);
        for (private, public) in addresses {
            let family = Family::of(&private.into());
            if interface.groups.is_empty() && is_a_balancer {
                let nets = [everything(family)];
                let ingress = Ingress {
                    traffic: Traffic::All,
                    peer: Peer::Net(nets[0]),
                    nets: Some(&nets),
                    rule: None,
                    doubt: None,
                };
                finder.try_ingress(interface, private, public, &ingress);
            }
            for group in &interface.groups {
                for ingress in ingresses_by_group.entry(group).or_insert_with(|| ingresses_of(group, snapshot)).iter() {
                    finder.try_ingress(interface, private, public, ingress);
                }
            }
        }
    }
    let mut openings = finder.openings;
    let mut through_the_edge = edge::openings(finder.site);
    let found: HashSet<_> = openings.iter().map(|opening| (&opening.interface, &opening.rule, &opening.peer)).collect();
    through_the_edge.retain(|opening| !found.contains(&(&opening.interface, &opening.rule, &opening.peer)));
    openings.extend(through_the_edge);
    // A certain opening sorts ahead of the same one with a doubt.
    openings.sort();
    openings.dedup_by(|later, kept| Opening { doubt: kept.doubt.clone(), ..later.clone() } == *kept);
    openings
}

/// Each address that the internet can send to, with the private address behind it.
fn public_addresses(interface: &Interface) -> Vec<(IpAddr, IpAddr)> {
    let mut pairs = Vec::new();
    for public in &interface.public_addresses {
        pairs.extend(interface.private_address_of(*public).map(|private| (private, *public)));
    }
    let v6 = interface.private_nets().into_iter().map(|net| net.addr()).filter(IpAddr::is_ipv6);
    pairs.extend(v6.filter(|ip| Address::of(*ip).is_public()).map(|ip| (ip, ip)));
    pairs
}

fn ingresses_of<'a>(id: &GroupId, snapshot: &'a Snapshot) -> Vec<Ingress<'a>> {
    let Some(group) = snapshot.group(id).filter(|group| group.rules.is_read()) else {
        let doubt = Some(format!("sgtui could not read the rules of {id}"));
        return vec![Ingress { traffic: Traffic::All, peer: Peer::Group(id.clone()), nets: None, rule: None, doubt }];
    };
    let mut ingresses = Vec::new();
    for live in group.live_rules() {
        let key = &live.rule.key;
        let nets = snapshot.nets_of(&key.peer);
        let is_private =
            nets.is_some_and(|nets| Family::BOTH.iter().all(|family| public_part(nets, *family).is_none()));
        if key.direction != Direction::In || key.peer.group().is_some() || is_private {
            continue;
        }
        let is_understood = nets.is_some() && live.rule.is_readable();
        ingresses.push(Ingress {
            traffic: key.traffic,
            peer: key.peer.clone(),
            nets,
            rule: Some((id.clone(), live.id.clone())),
            doubt: (!is_understood).then(|| "sgtui does not know what the rule allows".to_owned()),
        });
    }
    ingresses
}

/// Whether the steps let someone in, and the doubt about that if there is one. A client can pick its own port.
fn lets_in(steps: &[ReachStep]) -> Option<Option<String>> {
    let mut refusals = steps.iter().filter(|step| step.answer == Reachability::No);
    if refusals.clone().any(|step| step.kind != StepKind::AclByPort) {
        return None;
    }
    if let Some(step) = refusals.next() {
        return Some(Some(format!("the request arrives, and only {} stops the usual replies", step.checkpoint)));
    }
    let unknown = steps.iter().find(|step| step.answer == Reachability::Unknown && step.kind != StepKind::AclByPort);
    Some(unknown.map(|step| format!("{}: {}", step.checkpoint, step.reason)))
}

/// Collects the traffic that passes, so that neighbouring ports make one range.
#[derive(Default)]
struct PassingTraffic(BTreeMap<Option<String>, Vec<Interval>>);

impl PassingTraffic {
    fn finish(self) -> Passing {
        let certain = self.0.get(&None).and_then(|intervals| IntervalSet::of(intervals.iter().copied()));
        let mut passing = Vec::new();
        for (doubt, intervals) in self.0 {
            let mut set = IntervalSet::of(intervals.into_iter());
            if let (Some(certain), Some(_)) = (&certain, &doubt) {
                set = set.and_then(|set| set.without(certain));
            }
            for interval in set.iter().flat_map(IntervalSet::intervals) {
                passing.extend(interval.as_traffic().into_iter().map(|traffic| (traffic, doubt.clone())));
            }
        }
        passing
    }
}

impl<'a> OpeningFinder<'a> {
    fn try_ingress(&mut self, interface: &'a Interface, private: IpAddr, public: IpAddr, ingress: &Ingress) {
        let family = Family::of(&private.into());
        let node = Node::of_interface(self.site, interface, Address::of(private));
        let is_steered = node.vpc.is_some_and(|vpc| self.site.ingress_table_of(vpc).is_some());
        let passing = if is_balancer(&node) || is_steered {
            self.follow(interface, private, ingress)
        } else {
            let key = (interface.subnet.as_ref(), family, ingress.peer.clone(), ingress.traffic);
            if !self.by_subnet.contains_key(&key) {
                let passing = self.follow(interface, private, ingress);
                self.by_subnet.insert(key.clone(), passing);
            }
            self.by_subnet[&key].clone()
        };

        for (traffic, doubt) in passing {
            self.openings.push(Opening {
                interface: interface.id.clone(),
                address: public,
                traffic,
                peer: ingress.peer.clone(),
                via: None,
                rule: ingress.rule.clone(),
                doubt: ingress.doubt.clone().or(doubt),
            });
        }
    }

    /// Returns what reaches the interface itself, and records what a load balancer passes on.
    fn follow(&mut self, interface: &'a Interface, private: IpAddr, ingress: &Ingress) -> Passing {
        let family = Family::of(&private.into());
        let all = [everything(family)];
        let sources =
            public_part(ingress.nets.unwrap_or(&all), family).and_then(|set| beyond_vpcs(set, self.network, family));
        let Some(sources) = sources else { return Vec::new() };
        let from = Hosts::outside(all[0], sources);
        // The ingress is known to be open, so the interface's groups are left out.
        let hosts = Hosts::of_members(self.site, vec![(interface, private.into())], |node| node.is_unfiltered = true);

        let mut passing = PassingTraffic::default();
        for to in &hosts {
            for case in Cases::new(&from.addresses, &to.addresses, Interval::of_traffic(ingress.traffic)) {
                for (path, _) in super::paths_of(&from, to, &case, ingress.traffic, self.network) {
                    if let Some(doubt) = lets_in(&path.steps[..path.steps_to_balancer()]) {
                        passing.0.entry(doubt).or_default().push(case.traffic.interval());
                    }
                    self.record_targets(interface, ingress, &path);
                }
            }
        }
        passing.finish()
    }

    fn record_targets(&mut self, balancer: &Interface, ingress: &Ingress, path: &Path) {
        let snapshot = self.site.snapshot;
        let via = snapshot.workloads_of(balancer).first().map(|workload| workload.name.to_owned());
        for target in &path.forwarded {
            let Some(doubt) = lets_in(&path.steps[..target.steps]) else { continue };
            let mut rules: Vec<_> = target.rules.iter().cloned().map(Some).collect();
            if rules.is_empty() {
                rules.push(None);
            }
            for rule in rules {
                // Behind a balancer that keeps the client's address, the target's own rule may say who gets in.
                let own_peer = rule
                    .as_ref()
                    .and_then(|(group, id)| snapshot.group(group)?.rule(id))
                    .map(|live| &live.rule.key.peer);
                let is_narrower = |peer: &&Peer| {
                    let nets = peer.net().zip(ingress.peer.net());
                    target.keeps_client_address && nets.is_some_and(|(own, outer)| outer.contains(&own))
                };
                self.openings.push(Opening {
                    interface: target.interface.clone(),
                    address: target.address,
                    traffic: target.traffic,
                    peer: own_peer.filter(is_narrower).unwrap_or(&ingress.peer).clone(),
                    via: via.clone(),
                    rule,
                    doubt: ingress.doubt.clone().or(doubt.clone()),
                });
            }
        }
    }
}

/// The rules and the groups that let the internet in, or may.
#[derive(Default)]
pub struct ExposedRules {
    rules: HashSet<(GroupId, RuleId)>,
    groups: HashSet<GroupId>,
}

impl ExposedRules {
    pub fn of(snapshot: &Snapshot, review_context: &ReviewContext) -> Self {
        let rules: HashSet<_> =
            openings(snapshot, review_context).into_iter().filter_map(|opening| opening.rule).collect();
        Self { groups: rules.iter().map(|(group, _)| group.clone()).collect(), rules }
    }

    pub fn has_rule(&self, group: &GroupId, rule: &RuleId) -> bool {
        self.has_group(group) && self.rules.contains(&(group.clone(), rule.clone()))
    }

    pub fn has_group(&self, group: &GroupId) -> bool {
        self.groups.contains(group)
    }
}
