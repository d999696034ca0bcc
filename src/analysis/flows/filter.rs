//! Which rules of an interface admit some traffic from or to an address.

use ipnet::IpNet;

use super::conversation::{has_ports, is_host};
use super::directory::InterfaceDirectory;
use crate::analysis::exposure::has_private_part;
use crate::model::{Direction, Group, GroupId, Icmp, LiveRule, Ports, Traffic};

const TCP: u8 = 6;
const UDP: u8 = 17;
const ESP: u8 = 50;
/// LDAP, LDAPS, SQL Server, Oracle, MySQL, PostgreSQL, Redis and MongoDB, whose replicas connect to the primary.
const REPLICATED: [u16; 8] = [389, 636, 1433, 1521, 3306, 5432, 6379, 27_017];
/// Every common system takes its clients' ports from here, among others.
const EPHEMERAL: [u16; 2] = [49_152, 60_999];

/// Whether a rule admits a flow, as far as the logs tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RuleFit {
    No,
    Maybe,
    Yes,
}

/// Traffic in the direction in which it was opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TrafficFlow {
    pub direction: Direction,
    pub protocol: u8,
    /// The server's port is one of these.
    pub ports: Ports,
    /// The other end is one of these.
    pub peer: IpNet,
}

/// One rule, ready to be tried many times.
pub struct PreparedRule<'a> {
    pub group: &'a Group,
    pub live: &'a LiveRule,
    protocol: Option<u8>,
    ports: Ports,
}

/// All the rules of an interface.
pub struct InterfaceRules<'a> {
    pub directory: &'a InterfaceDirectory<'a>,
    rules: [Vec<PreparedRule<'a>>; 2],
}

impl TrafficFlow {
    pub fn port(&self) -> Option<u16> {
        let is_one_port = has_ports(self.protocol) && self.ports.first() == self.ports.last();
        is_one_port.then(|| self.ports.first())
    }

    /// A client of DNS or NTP is given several servers, which may be anywhere.
    pub fn has_fallback_servers(&self) -> bool {
        self.direction == Direction::Out && matches!(self.port(), Some(53 | 123))
    }

    pub fn may_be_replication(&self) -> bool {
        let is_for_a_service = self.protocol == TCP && self.port().is_some_and(|port| REPLICATED.contains(&port));
        self.direction == Direction::Out && is_for_a_service && has_private_part(&self.peer)
    }

    /// What the same two ends need only now and then: tcp for a large DNS answer, or the rest of an IPsec tunnel.
    pub fn companions(&self) -> Vec<Self> {
        let others: &[(u8, Option<u16>)] = match (self.protocol, self.port()) {
            (UDP, Some(53)) => &[(TCP, Some(53))],
            (UDP, Some(500 | 4500)) | (ESP, _) => &[(UDP, Some(500)), (UDP, Some(4500)), (ESP, None)],
            _ => &[],
        };
        let flow = |&(protocol, port): &(u8, Option<u16>)| {
            let ports = port.and_then(|port| Ports::new(port, port)).unwrap_or(Ports::ALL);
            Self { protocol, ports, ..*self }
        };
        others.iter().map(flow).filter(|other| other.traffic() != self.traffic()).collect()
    }

    pub fn traffic(&self) -> Traffic {
        match self.protocol {
            TCP => Traffic::Tcp(self.ports),
            UDP => Traffic::Udp(self.ports),
            other => Traffic::whole_protocol(other),
        }
    }
}

/// Whether `net` has the flow's peer, which may be a whole range that many addresses were folded into.
pub fn fit_of(net: &IpNet, peer: &IpNet) -> RuleFit {
    if net.contains(peer) {
        RuleFit::Yes
    } else if !is_host(peer) && peer.contains(net) {
        RuleFit::Maybe
    } else {
        RuleFit::No
    }
}

impl<'a> PreparedRule<'a> {
    pub fn new(group: &'a Group, live: &'a LiveRule) -> Self {
        let traffic = live.rule.key.traffic;
        Self { group, live, protocol: traffic.protocol_number(), ports: traffic.ports().unwrap_or(Ports::ALL) }
    }

    /// Whether the rule has the flow's protocol and one of its ports, whatever the peer.
    #[inline]
    pub fn carries(&self, flow: &TrafficFlow) -> bool {
        self.ports.overlaps(flow.ports) && self.protocol.is_none_or(|protocol| protocol == flow.protocol)
    }

    /// Whether the rule is for one ICMP type. Logs do not tell those apart.
    pub fn is_for_a_type(&self) -> bool {
        matches!(self.live.rule.key.traffic, Traffic::Icmp(kind) | Traffic::IcmpV6(kind) if kind != Icmp::All)
    }

    #[inline]
    pub fn fit(&self, flow: &TrafficFlow, directory: &InterfaceDirectory) -> RuleFit {
        if !self.carries(flow) {
            return RuleFit::No;
        }
        let by_traffic = if self.carries_all_of(flow) { RuleFit::Yes } else { RuleFit::Maybe };
        directory.is_behind(&self.live.rule.key.peer, flow).min(by_traffic)
    }

    /// Whether it admits the flow, or would if the client turned to another server.
    pub fn may_serve(&self, flow: &TrafficFlow, directory: &InterfaceDirectory) -> bool {
        if flow.has_fallback_servers() { self.carries(flow) } else { self.fit(flow, directory) > RuleFit::No }
    }

    fn carries_all_of(&self, flow: &TrafficFlow) -> bool {
        let has_all_ports = self.ports.first() <= flow.ports.first() && flow.ports.last() <= self.ports.last();
        self.carries(flow) && has_all_ports && !self.is_for_a_type()
    }

    /// Whether it admits all of this flow that the other does, however little is known of the flow.
    pub fn stands_in_for(&self, other: &Self, flow: &TrafficFlow, directory: &InterfaceDirectory) -> bool {
        let own = &self.live.rule.key;
        let others = &other.live.rule.key;
        let has_traffic = own.traffic == others.traffic || self.carries_all_of(flow);
        has_traffic && (own.peer == others.peer || directory.is_behind(&own.peer, flow) == RuleFit::Yes)
    }

    /// Whether it was written for a service, and would not admit just any reply.
    pub fn is_narrow(&self, flow: &TrafficFlow) -> bool {
        let is_for_replies = self.ports.first() <= EPHEMERAL[0] && EPHEMERAL[1] <= self.ports.last();
        if has_ports(flow.protocol) { !is_for_replies } else { self.protocol.is_some() }
    }
}

impl<'a> InterfaceRules<'a> {
    pub fn new(groups: &[GroupId], directory: &'a InterfaceDirectory<'a>) -> Self {
        let mut prepared_rules = [Vec::new(), Vec::new()];
        for group in groups.iter().filter_map(|id| directory.snapshot.group(id)) {
            for live in group.live_rules().iter().filter(|live| live.rule.is_readable()) {
                prepared_rules[live.rule.key.direction as usize].push(PreparedRule::new(group, live));
            }
        }
        Self { directory, rules: prepared_rules }
    }

    pub fn rules(&self, direction: Direction) -> &[PreparedRule<'a>] {
        &self.rules[direction as usize]
    }

    /// The rules that may admit the flow, each by its index among those of the flow's direction.
    pub fn admitting(&self, flow: &TrafficFlow) -> impl Iterator<Item = (usize, RuleFit)> {
        let fits = self.rules(flow.direction).iter().map(|prepared| prepared.fit(flow, self.directory));
        fits.enumerate().filter(|(_, fit)| *fit > RuleFit::No)
    }

    pub fn fit(&self, flow: &TrafficFlow) -> RuleFit {
        self.admitting(flow).map(|(_, fit)| fit).max().unwrap_or(RuleFit::No)
    }
}
