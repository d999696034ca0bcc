//! The state of following one connection, which every kind of hop adds its steps to.

use super::network::Network;
use super::node::Node;
use super::path::{Leg, Path, ReachStep, Reachability, StepKind};
use super::span::{Address, Choices, Span};
use crate::analysis::ranges::Interval;
use crate::model::topology::RouteTable;
use crate::model::{Icmp, Ports, Traffic};

pub struct Tracer<'a> {
    pub network: &'a Network<'a>,
    pub choices: &'a Choices,
    /// The protocol and port of the request.
    pub traffic: Span,
    /// All the traffic that was asked about, which a missing rule has to allow.
    pub asked: Traffic,
    pub leg: Leg,
    pub connection: String,
    /// The first route table that the packet met on this leg.
    pub first_table: Option<&'a RouteTable>,
    pub path: Path,
}

pub struct Packet {
    pub source: Address,
    pub destination: Address,
}

/// Where routing takes a packet.
pub enum Arrival<'a> {
    /// Into the VPC that has its destination.
    Delivered(Crossing),
    /// To a NAT gateway, which sends it on from its own address.
    Nat(Box<Node<'a>>),
    /// Out through the gateway with this ID.
    Internet(&'a str),
    /// Through a gateway endpoint.
    Service,
    Dropped,
    /// Into something that sgtui cannot follow, and that may change the packet's source.
    Lost,
    /// Nowhere that sgtui knows, because it has no routes.
    Unrouted,
}

/// What lies between two nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crossing {
    /// The packet does not pass the network ACL of the destination's subnet.
    SameSubnet,
    SameVpc,
    Peering,
    PeeringToAnotherRegion,
    Transit(TransitCrossing),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransitCrossing {
    pub supports_references: bool,
    /// The attachment is in the destination's own subnet, so no network ACL is passed on the way in.
    pub ends_in_subnet: bool,
}

impl Arrival<'_> {
    pub fn passes_the_last_acl(&self) -> bool {
        match self {
            Self::Delivered(Crossing::SameSubnet) => false,
            Self::Delivered(Crossing::Transit(transit)) => !transit.ends_in_subnet,
            _ => true,
        }
    }
}

impl<'a> Tracer<'a> {
    pub fn new(network: &'a Network<'a>, choices: &'a Choices, traffic: Span, asked: Traffic) -> Self {
        let leg = Leg::Request;
        Self {
            network,
            choices,
            traffic,
            asked,
            leg,
            connection: String::new(),
            first_table: None,
            path: Path::default(),
        }
    }

    pub fn begin(&mut self, leg: Leg) {
        self.leg = leg;
        self.first_table = None;
    }

    pub fn step(&self, kind: StepKind, checkpoint: String, answer: Reachability, reason: String) -> ReachStep {
        ReachStep { connection: self.connection.clone(), leg: self.leg, kind, checkpoint, answer, reason }
    }

    pub fn hop(&mut self, answer: Reachability, checkpoint: impl Into<String>, reason: impl Into<String>) {
        let step = self.step(StepKind::Hop, checkpoint.into(), answer, reason.into());
        self.path.steps.push(step);
    }

    pub fn pass(&mut self, checkpoint: impl Into<String>, reason: impl Into<String>) {
        self.hop(Reachability::Yes, checkpoint, reason);
    }

    pub fn drop_at(&mut self, checkpoint: impl Into<String>, reason: impl Into<String>) -> Arrival<'a> {
        self.hop(Reachability::No, checkpoint, reason);
        Arrival::Dropped
    }

    pub fn lose_at(&mut self, checkpoint: impl Into<String>, reason: impl Into<String>) -> Arrival<'a> {
        self.hop(Reachability::Unknown, checkpoint, reason);
        Arrival::Lost
    }

    pub fn is(&self, traffic: Traffic) -> bool {
        self.traffic.is_in(Interval::of_traffic(traffic))
    }

    /// What comes back, if anything does. A reply goes to whichever port the client picked, which differs by system.
    pub fn reply(&self) -> Option<Reply> {
        let exactly = |traffic| Some(Reply::Exactly(Span::new(Interval::of_traffic(traffic))));
        if self.is(Traffic::Tcp(Ports::ALL)) {
            Some(Reply::ToClientPort(Traffic::Tcp(Ports::EPHEMERAL)))
        } else if self.is(Traffic::Udp(Ports::ALL)) {
            Some(Reply::ToClientPort(Traffic::Udp(Ports::EPHEMERAL)))
        } else if self.is(Traffic::Icmp(Icmp::Type(8))) {
            exactly(Traffic::Icmp(Icmp::TypeAndCode(0, 0)))
        } else if self.is(Traffic::IcmpV6(Icmp::Type(128))) {
            exactly(Traffic::IcmpV6(Icmp::TypeAndCode(129, 0)))
        } else if self.is(Traffic::Icmp(Icmp::All)) || self.is(Traffic::IcmpV6(Icmp::All)) {
            None
        } else {
            Some(Reply::Exactly(self.traffic.clone()))
        }
    }

    /// After a hop that may have changed the packet's source, a refusal that goes by addresses proves nothing.
    pub fn doubt_refusals_from(&mut self, first_step: usize) {
        for step in &mut self.path.steps[first_step..] {
            if step.answer == Reachability::No {
                step.answer = Reachability::Unknown;
                step.reason += ", unless the unknown hop changes the address";
            }
        }
    }
}

pub enum Reply {
    ToClientPort(Traffic),
    Exactly(Span),
}
