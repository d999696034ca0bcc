//! What following a packet comes to.

use std::fmt;
use std::net::IpAddr;

use crate::model::{GroupId, InterfaceId, Rule, RuleId, Traffic};

/// Ordered so that the least of a path's steps is the path's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reachability {
    No,
    /// Of a range or a group, some get through and others do not. No single step has this answer.
    Partly,
    Unknown,
    Yes,
}

impl fmt::Display for Reachability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::No => "no",
            Self::Partly => "partly",
            Self::Unknown => "unknown",
            Self::Yes => "yes",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leg {
    Request,
    Reply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    /// The security groups of one interface.
    Groups,
    Acl,
    /// A network ACL that lets replies through to some client ports only.
    AclByPort,
    /// A route table, a gateway or a listener.
    Hop,
}

/// One checkpoint on the way, and the rule, entry or route that decided there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReachStep {
    /// `A to B on tcp 22`. A load balancer opens a second connection.
    pub connection: String,
    pub leg: Leg,
    pub kind: StepKind,
    pub checkpoint: String,
    pub answer: Reachability,
    pub reason: String,
}

/// A rule that would get the traffic through the groups at one end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingRule {
    /// The index of the group's site.
    pub site: usize,
    pub group: GroupId,
    pub rule: Rule,
}

/// An interface that a load balancer passes the traffic on to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forwarded {
    pub interface: InterfaceId,
    pub address: IpAddr,
    pub traffic: Traffic,
    /// Every rule that admits the traffic there.
    pub rules: Vec<(GroupId, RuleId)>,
    pub keeps_client_address: bool,
    /// How many of the path's steps it takes to get there and back.
    pub steps: usize,
}

/// The way of one packet and its reply.
#[derive(Clone, Debug, Default)]
pub struct Path {
    pub steps: Vec<ReachStep>,
    pub missing_rules: Vec<MissingRule>,
    /// What is missing that sgtui does not edit, such as a route.
    pub missing_parts: Vec<String>,
    pub notes: Vec<String>,
    pub forwarded: Vec<Forwarded>,
    /// How many steps it takes to a load balancer's listener and back, if the path goes on from there.
    pub first_leg: Option<usize>,
    /// A route of its own shows that the outside address belongs to a private network or an AWS service.
    pub is_privately_routed: bool,
}

impl ReachStep {
    /// Whether it says the same, about whichever hosts.
    pub fn is_like(&self, other: &Self) -> bool {
        self.checkpoint == other.checkpoint && self.answer == other.answer && self.leg == other.leg
    }
}

impl Path {
    pub fn steps_to_balancer(&self) -> usize {
        self.first_leg.unwrap_or(self.steps.len())
    }

    pub fn fails_only_behind_balancer(&self) -> bool {
        let (to_balancer, beyond) = self.steps.split_at(self.steps_to_balancer());
        to_balancer.iter().all(|step| step.answer == Reachability::Yes)
            && beyond.iter().any(|step| step.answer == Reachability::No)
    }

    pub fn answer(&self) -> Reachability {
        self.steps.iter().map(|step| step.answer).min().unwrap_or(Reachability::Unknown)
    }
}
