//! Which rules of an interface admit some traffic from or to an address.

use std::collections::HashMap;

use ipnet::IpNet;
use rustc_hash::FxHashMap;

use super::Evidence;
use super::table::is_host;
use crate::analysis::exposure::{has_private_part, is_private};
use crate::model::{Direction, Group, GroupId, Icmp, Interface, LiveRule, Peer, Ports, Snapshot, Traffic};

/// Every common system takes its clients' ports from here, among others.
const EPHEMERAL: [u16; 2] = [49_152, 60_999];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    No,
    Maybe,
    Yes,
}

/// Traffic in the direction in which it was opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    pub direction: Direction,
    pub protocol: u8,
    /// The server's port is one of these.
    pub ports: Ports,
    /// The other end is one of these.
    pub peer: IpNet,
}

/// Who has which address, and is in which group. Interfaces that are not in the snapshot are as they last were.
pub struct Directory<'a> {
    pub snapshot: &'a Snapshot,
    holders: FxHashMap<IpNet, Vec<&'a Interface>>,
    /// The lengths of the ranges that are delegated to interfaces.
    prefixes: Vec<u8>,
    former: HashMap<&'a GroupId, Vec<&'a Interface>>,
}

/// One rule, ready to be tried many times.
pub struct Door<'a> {
    pub group: &'a Group,
    pub live: &'a LiveRule,
    protocol: Option<u8>,
    ports: Ports,
}

/// All the rules of an interface.
pub struct Filter<'a> {
    pub directory: &'a Directory<'a>,
    doors: [Vec<Door<'a>>; 2],
}

impl Flow {
    pub fn port(&self) -> Option<u16> {
        (super::conversation::has_ports(self.protocol) && self.ports.first() == self.ports.last())
            .then(|| self.ports.first())
    }

    pub fn traffic(&self) -> Traffic {
        match self.protocol {
            6 => Traffic::Tcp(self.ports),
            17 => Traffic::Udp(self.ports),
            other => Traffic::whole_protocol(other),
        }
    }
}

impl<'a> Directory<'a> {
    pub fn new(snapshot: &'a Snapshot, evidence: &'a Evidence) -> Self {
        let mut directory =
            Self { snapshot, holders: FxHashMap::default(), prefixes: Vec::new(), former: HashMap::new() };
        let former = Vec::from_iter(evidence.roster.iter().filter(|old| snapshot.interface(&old.id).is_none()));
        for &interface in &former {
            interface.groups.iter().for_each(|group| directory.former.entry(group).or_default().push(interface));
        }
        for interface in snapshot.all_interfaces().iter().chain(former) {
            interface
                .private_nets()
                .into_iter()
                .for_each(|net| directory.holders.entry(net).or_default().push(interface));
            directory.prefixes.extend(interface.prefixes.iter().map(IpNet::prefix_len));
        }
        directory.prefixes.sort_unstable();
        directory.prefixes.dedup();
        directory
    }

    /// Whatever takes the place of one that has gone will get its traffic.
    pub fn members(&self, group: &GroupId) -> impl Iterator<Item = &'a Interface> {
        self.snapshot
            .interfaces_of(group)
            .into_iter()
            .flatten()
            .chain(self.former.get(group).into_iter().flatten().copied())
    }

    pub fn holders(&self, peer: IpNet) -> impl Iterator<Item = &'a Interface> {
        let delegated =
            self.prefixes.iter().filter_map(move |length| Some(IpNet::new(peer.addr(), *length).ok()?.trunc()));
        [peer].into_iter().chain(delegated).filter_map(|net| self.holders.get(&net)).flatten().copied()
    }

    fn is_in_group(&self, id: &GroupId, peer: IpNet) -> Fit {
        let group = self.snapshot.group(id);
        let vpc = group.and_then(|group| group.vpc.as_ref());
        let could_be_it = |holder: &&Interface| {
            holder.groups.contains(id) || holder.vpc.is_none() || vpc.is_none() || holder.vpc.as_ref() == vpc
        };
        let fits =
            self.holders(peer).filter(|_| is_host(&peer)).filter(could_be_it).map(|holder| holder.groups.contains(id));
        match fits.fold((false, false), |(yes, no), is_member| (yes | is_member, no | !is_member)) {
            (true, false) => Fit::Yes,
            (true, true) => Fit::Maybe,
            (false, true) => Fit::No,
            // It may have been a member's.
            (false, false) => {
                let is_near = match group.and_then(|group| self.snapshot.vpc_of(group)) {
                    Some(vpc) => vpc.cidrs.iter().any(|own| fit_of(own, &peer) > Fit::No),
                    None => has_private_part(&peer) || peer.addr().is_ipv6(),
                };
                if is_near { Fit::Maybe } else { Fit::No }
            }
        }
    }

    fn is_behind(&self, rules_peer: &Peer, peer: IpNet) -> Fit {
        match rules_peer {
            Peer::Net(net) => fit_of(net, &peer),
            Peer::Group(id) => self.is_in_group(id, peer),
            _ => self
                .snapshot
                .nets_of(rules_peer)
                .map_or(Fit::Maybe, |nets| nets.iter().map(|net| fit_of(net, &peer)).max().unwrap_or(Fit::No)),
        }
    }
}

fn fit_of(net: &IpNet, peer: &IpNet) -> Fit {
    match () {
        () if net.contains(peer) => Fit::Yes,
        () if !is_host(peer) && peer.contains(net) => Fit::Maybe,
        () => Fit::No,
    }
}

impl<'a> Door<'a> {
    pub fn new(group: &'a Group, live: &'a LiveRule) -> Self {
        let traffic = live.rule.key.traffic;
        Self { group, live, protocol: traffic.protocol_number(), ports: traffic.ports().unwrap_or(Ports::ALL) }
    }

    /// Whatever the peer.
    #[inline]
    fn carries(&self, flow: &Flow) -> bool {
        self.ports.overlaps(flow.ports) && self.protocol.is_none_or(|protocol| protocol == flow.protocol)
    }

    /// Logs do not tell ICMP types apart.
    pub fn is_for_a_type(&self) -> bool {
        matches!(self.live.rule.key.traffic, Traffic::Icmp(kind) | Traffic::IcmpV6(kind) if kind != Icmp::All)
    }

    #[inline]
    pub fn fit(&self, flow: &Flow, directory: &Directory) -> Fit {
        if !self.carries(flow) {
            return Fit::No;
        }
        let has_all =
            self.ports.first() <= flow.ports.first() && flow.ports.last() <= self.ports.last() && !self.is_for_a_type();
        directory.is_behind(&self.live.rule.key.peer, flow.peer).min(if has_all { Fit::Yes } else { Fit::Maybe })
    }

    /// Whether it admits all of this flow that the other does, however little is known of the flow.
    pub fn stands_in_for(&self, other: &Self, flow: &Flow, directory: &Directory) -> bool {
        let [own, others] = [self, other].map(|door| &door.live.rule.key);
        own.traffic == others.traffic
            && (own.peer == others.peer || directory.is_behind(&own.peer, flow.peer) == Fit::Yes)
    }

    /// Whether it was written for a service, and would not admit just any reply.
    pub fn is_narrow(&self, flow: &Flow) -> bool {
        let is_for_replies = self.ports.first() <= EPHEMERAL[0] && EPHEMERAL[1] <= self.ports.last();
        if super::conversation::has_ports(flow.protocol) { !is_for_replies } else { self.protocol.is_some() }
    }

    /// For traffic that no rule admits now: its peer may have been in this rule's group then.
    pub fn may_have_admitted(&self, flow: &Flow) -> bool {
        self.carries(flow) && self.live.rule.key.peer.group().is_some() && is_private(&flow.peer)
    }
}

impl<'a> Filter<'a> {
    pub fn new(groups: &[GroupId], directory: &'a Directory<'a>) -> Self {
        let groups = || groups.iter().filter_map(|id| directory.snapshot.group(id));
        let doors = Direction::BOTH.map(|direction| {
            let doors = groups().flat_map(|group| group.live_rules().iter().map(move |live| Door::new(group, live)));
            doors.filter(|door| door.live.rule.key.direction == direction && door.live.rule.is_readable()).collect()
        });
        Self { directory, doors }
    }

    pub fn doors(&self, direction: Direction) -> &[Door<'a>] {
        direction.pick(&self.doors[0], &self.doors[1])
    }

    /// Each by its place among the doors of that direction.
    pub fn admitting(&self, flow: &Flow) -> impl Iterator<Item = (usize, Fit)> {
        self.doors(flow.direction)
            .iter()
            .map(|door| door.fit(flow, self.directory))
            .enumerate()
            .filter(|(_, fit)| *fit > Fit::No)
    }

    pub fn fit(&self, flow: &Flow) -> Fit {
        self.admitting(flow).map(|(_, fit)| fit).max().unwrap_or(Fit::No)
    }
}
