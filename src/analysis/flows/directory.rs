//! Who holds or has held each address, and who is in each group.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use rustc_hash::FxHashMap;

use super::Evidence;
use super::conversation::is_host;
use super::departed::DepartedInterfaces;
use super::filter::{PreparedRule, RuleFit, TrafficFlow, fit_of};
use super::hours::DAY;
use crate::analysis::exposure::has_private_part;
use crate::model::{Direction, Group, GroupId, Interface, Peer, Snapshot, Vpc};

/// An index of interfaces by address and by group. Those that are not in the snapshot are as the last load found them.
pub struct InterfaceDirectory<'a> {
    pub snapshot: &'a Snapshot,
    pub evidence: &'a Evidence,
    pub departed: Arc<DepartedInterfaces<'a>>,
    holders: FxHashMap<IpNet, Vec<&'a Interface>>,
    public_addresses: HashSet<IpAddr>,
    /// The lengths of the ranges that are delegated to interfaces.
    prefix_lengths: Vec<u8>,
    former_members: HashMap<&'a GroupId, Vec<&'a Interface>>,
    /// A rule that names one of these admits the balancer's clients too, though they keep their own addresses.
    balancer_groups: HashSet<&'a GroupId>,
}

impl<'a> InterfaceDirectory<'a> {
    pub fn new(snapshot: &'a Snapshot, evidence: &'a Evidence) -> Self {
        let mut directory = Self::of_known_interfaces(snapshot, evidence);
        directory.departed = Arc::new(DepartedInterfaces::new(&directory));
        directory
    }

    /// The same for the state that a plan would leave.
    pub fn after(&self, snapshot: &'a Snapshot) -> Self {
        Self { departed: Arc::clone(&self.departed), ..Self::of_known_interfaces(snapshot, self.evidence) }
    }

    fn of_known_interfaces(snapshot: &'a Snapshot, evidence: &'a Evidence) -> Self {
        let mut directory = Self {
            snapshot,
            evidence,
            departed: Arc::default(),
            holders: FxHashMap::default(),
            public_addresses: HashSet::new(),
            prefix_lengths: Vec::new(),
            former_members: HashMap::new(),
            balancer_groups: HashSet::new(),
        };
        for interface in directory.interfaces() {
            if snapshot.interface(&interface.id).is_none() {
                for group in &interface.groups {
                    directory.former_members.entry(group).or_default().push(interface);
                }
            }
            if interface.keeps_client_addresses() {
                directory.balancer_groups.extend(&interface.groups);
            }
            for net in directory.addresses_of(interface) {
                if !is_host(&net) {
                    directory.prefix_lengths.push(net.prefix_len());
                }
                directory.holders.entry(net).or_default().push(interface);
            }
        }
        for interface in snapshot.all_interfaces().iter().chain(&evidence.known_interfaces) {
            directory.public_addresses.extend(&interface.public_addresses);
        }
        directory.prefix_lengths.sort_unstable();
        directory.prefix_lengths.dedup();
        directory
    }

    /// Those of the snapshot, and those that only a load found.
    pub fn interfaces(&self) -> impl Iterator<Item = &'a Interface> + use<'a> {
        let snapshot = self.snapshot;
        let others = self.evidence.known_interfaces.iter().filter(move |old| snapshot.interface(&old.id).is_none());
        snapshot.all_interfaces().iter().chain(others)
    }

    /// Those that it has now, and then those that have moved away.
    pub fn addresses_of(&self, interface: &Interface) -> Vec<IpNet> {
        let mut nets = interface.private_nets();
        for earlier in self.evidence.as_loaded(&interface.id).map(Interface::private_nets).unwrap_or_default() {
            if !nets.contains(&earlier) {
                nets.push(earlier);
            }
        }
        nets
    }

    /// The interfaces of the group, including those that have gone, since their replacements will get their traffic.
    pub fn members(&self, group: &GroupId) -> impl Iterator<Item = &'a Interface> {
        let present = self.snapshot.interfaces_of(group).unwrap_or_default();
        present.into_iter().chain(self.former_members.get(group).into_iter().flatten().copied())
    }

    /// The interfaces that have or had the address, also as a part of a delegated prefix.
    pub fn holders(&self, peer: IpNet) -> impl Iterator<Item = &'a Interface> {
        let around = move |length: &u8| Some(IpNet::new(peer.addr(), *length).ok()?.trunc());
        let delegated = self.prefix_lengths.iter().filter_map(around);
        [peer].into_iter().chain(delegated).filter_map(|net| self.holders.get(&net)).flatten().copied()
    }

    /// The VPC that has this address. Where several do, it is the one of `near`.
    pub fn vpc_with(&self, peer: IpNet, near: &Group) -> Option<&'a Vpc> {
        let snapshot = self.snapshot;
        let mut vpcs = snapshot.vpc_of(near).into_iter().chain(snapshot.all_vpcs());
        vpcs.find(|vpc| vpc.cidrs.iter().any(|cidr| cidr.contains(&peer)))
    }

    /// Whether an interface has it, or had it at a load, as its public address.
    pub fn is_public_address(&self, peer: IpNet) -> bool {
        self.public_addresses.contains(&peer.addr())
    }

    /// The group that whatever replaces the other end will have too, if a rule of `near` can name it.
    pub fn group_of(&self, flow: &TrafficFlow, near: &Group) -> Option<&'a Group> {
        if self.departed.may_have_held(flow.peer) {
            return None;
        }
        let group_of_holder = |holder: &'a Interface| {
            // Traffic that an interface forwards is not matched by its groups.
            let stands_for_itself = holder.vpc == near.vpc && !holder.is_middlebox();
            if stands_for_itself { self.group_for_the_flow(holder, flow) } else { None }
        };
        let mut groups = self.holders(flow.peer).map(group_of_holder);
        let first = groups.next().flatten()?;
        let all_agree = groups.all(|other| other.is_some_and(|other| other.id == first.id));
        all_agree.then_some(first)
    }

    /// Its only group, or else the only one that has a rule for the flow. Any other may be there by chance.
    fn group_for_the_flow(&self, holder: &Interface, flow: &TrafficFlow) -> Option<&'a Group> {
        let groups: Vec<&Group> = holder.groups.iter().map(|id| self.snapshot.group(id)).collect::<Option<_>>()?;
        if let [only] = groups[..] {
            return Some(only);
        }
        let may_have_a_rule = |group: &&Group| {
            let mut rules = group.live_rules().iter().filter(|live| live.rule.key.direction != flow.direction);
            !group.rules.is_read() || rules.any(|live| PreparedRule::new(group, live).carries(flow))
        };
        let candidates: Vec<&Group> = groups.into_iter().filter(may_have_a_rule).collect();
        if let [only] = candidates[..] { Some(only) } else { None }
    }

    /// Whether the logs of an interface that has the address begin long after `second`, so that another had it then.
    pub fn is_held_only_after(&self, peer: IpNet, second: u32) -> bool {
        self.holders(peer).any(|holder| {
            let first = self.evidence.interfaces.get(&holder.id).and_then(|own| own.coverage.extent().first());
            first.is_some_and(|first| first > second.saturating_add(DAY))
        })
    }

    /// Whether the other end of the flow is among those that a rule's peer stands for.
    pub fn is_behind(&self, peer: &Peer, flow: &TrafficFlow) -> RuleFit {
        match peer {
            Peer::Net(net) => fit_of(net, &flow.peer),
            Peer::Group(id) => match self.is_in_group(id, flow.peer) {
                RuleFit::No if flow.direction == Direction::In && self.balancer_groups.contains(id) => RuleFit::Maybe,
                fit => fit,
            },
            Peer::PrefixList(_) | Peer::Unreadable(_) => match self.snapshot.nets_of(peer) {
                Some(nets) => nets.iter().map(|net| fit_of(net, &flow.peer)).max().unwrap_or(RuleFit::No),
                None => RuleFit::Maybe,
            },
        }
    }

    fn is_in_group(&self, id: &GroupId, peer: IpNet) -> RuleFit {
        let group = self.snapshot.group(id);
        let vpc = group.and_then(|group| group.vpc.as_ref());
        let mut has_member = false;
        let mut has_outsider = false;
        if is_host(&peer) {
            for holder in self.holders(peer) {
                let is_member = holder.groups.contains(id);
                // Another VPC may have the same addresses.
                let is_elsewhere = holder.vpc.is_some() && vpc.is_some() && holder.vpc.as_ref() != vpc;
                has_member |= is_member;
                has_outsider |= !is_member && !is_elsewhere;
            }
        }
        if has_member {
            return if has_outsider { RuleFit::Maybe } else { RuleFit::Yes };
        }
        if has_outsider && !self.departed.may_have_held(peer) {
            return RuleFit::No;
        }

        // An address in the group's VPC may once have been a member's.
        let may_be_in_vpc = match group.and_then(|group| self.snapshot.vpc_of(group)) {
            Some(vpc) => vpc.cidrs.iter().any(|own| fit_of(own, &peer) > RuleFit::No),
            None => has_private_part(&peer) || peer.addr().is_ipv6(),
        };
        if may_be_in_vpc { RuleFit::Maybe } else { RuleFit::No }
    }
}
