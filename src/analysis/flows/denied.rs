//! The attempts that were rejected, and by what.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;

use super::conversation::is_host;
use super::conversation::{Conversation, ConversationStats, FlowAction, has_ports};
use super::directory::InterfaceDirectory;
use super::filter::{RuleFit, TrafficFlow};
use super::opening::{ConversationReader, flow};
use super::relevance::InterfaceTraffic;
use super::{Evidence, instant};
use crate::model::{AclEntry, GroupId, Interface, Peer, Ports, Rule, RuleKey, Snapshot};

const WELL_KNOWN: u16 = 1024;
const EPHEMERAL: u16 = 32_768;

/// What rejected a flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RejectCause {
    /// No rule of the interface admits it.
    Group,
    Acl,
    /// It may be a packet after the close, or older than the rule that admits it.
    Unknown,
}

/// A flow that was rejected at the interfaces of one group.
#[derive(Clone, Debug)]
pub struct RejectedFlow {
    pub group: GroupId,
    pub flow: TrafficFlow,
    pub cause: RejectCause,
    pub records: u64,
    pub last_seen: Timestamp,
    /// What a rule for it should name, or why there is nothing that would last.
    peer: Result<Peer, &'static str>,
}

impl RejectCause {
    pub fn word(self) -> &'static str {
        match self {
            Self::Group => "group",
            Self::Acl => "acl",
            Self::Unknown => "unknown",
        }
    }
}

impl RejectedFlow {
    /// The narrowest that would admit it, or why there is none.
    pub fn rule(&self) -> Result<Rule, &'static str> {
        let has_many_ports = has_ports(self.flow.protocol) && self.flow.port().is_none();
        if !is_host(&self.flow.peer) || has_many_ports {
            return Err("this row sums up many addresses or ports");
        }
        match self.cause {
            RejectCause::Group => {
                let peer = self.peer.clone()?;
                Ok(Rule::new(RuleKey { direction: self.flow.direction, traffic: self.flow.traffic(), peer }))
            }
            RejectCause::Acl => Err("a network ACL rejected this traffic, so a security group rule would not help"),
            RejectCause::Unknown => {
                Err("a rule already allows this traffic, or it was only a late packet of a closed connection")
            }
        }
    }
}

/// An interface's address changes when the interface is replaced, so a rule names its group.
fn lasting_peer(flow: &TrafficFlow, group: &GroupId, directory: &InterfaceDirectory) -> Result<Peer, &'static str> {
    let Some(group) = directory.snapshot.group(group) else { return Err("the group was not read") };
    if let Some(peer) = directory.group_of(flow, group) {
        return Ok(Peer::Group(peer.id.clone()));
    }
    let is_an_interface = directory.holders(flow.peer).next().is_some()
        || directory.vpc_with(flow.peer, group).is_some()
        || directory.is_public_address(flow.peer);
    if is_an_interface {
        return Err(
            "the address belongs to a network interface and may change. Add a rule for its security group or its \
             subnet instead",
        );
    }
    Ok(Peer::Net(flow.peer))
}

/// Whether the ACL of the interface's subnet denies packets in this direction and to these ports now.
fn is_denied_by_acl(interface: &Interface, packets: &TrafficFlow, directory: &InterfaceDirectory) -> bool {
    let Some(subnet) = &interface.subnet else { return false };
    let Some(acl) = directory.snapshot.all_acls().iter().find(|acl| acl.subnets.contains(subnet)) else { return false };
    if directory.holders(packets.peer).any(|holder| holder.subnet == interface.subnet) {
        return false;
    }
    let is_denied = |port: u16| {
        let matches = |entry: &&AclEntry| {
            let has_protocol = entry.traffic.protocol_number().is_none_or(|own| own == packets.protocol);
            let has_port = entry.traffic.ports().is_none_or(|ports| (ports.first()..=ports.last()).contains(&port));
            entry.direction == packets.direction && has_protocol && has_port && entry.net.contains(&packets.peer)
        };
        acl.entries.iter().filter(matches).min_by_key(|entry| entry.number).is_none_or(|entry| !entry.allows)
    };
    is_denied(packets.ports.first()) || is_denied(packets.ports.last())
}

/// The rejected packets that one end of a conversation sent.
struct RejectedPackets<'a> {
    talk: &'a Conversation,
    tally: &'a ConversationStats,
    own: usize,
    sender: usize,
}

impl<'a> RejectedPackets<'a> {
    fn all(traffic: &'a InterfaceTraffic, reader: &ConversationReader) -> Vec<Self> {
        let mut all = Vec::new();
        for (talk, tally) in traffic.conversations.iter().filter(|(talk, _)| talk.outcome != FlowAction::Accepted) {
            let Some(own) = reader.own_end(talk) else { continue };
            let senders = (0..2).filter(|sender| tally.records[*sender] > 0);
            all.extend(senders.map(|sender| Self { talk, tally, own, sender }));
        }
        all
    }

    fn ports_of(&self, end: usize) -> [u16; 2] {
        match self.talk.port {
            None => [0, u16::MAX],
            Some(port) if end == 0 => [port; 2],
            Some(_) => self.tally.partners,
        }
    }

    /// With the direction and the ports of the packets themselves.
    fn as_request(&self) -> TrafficFlow {
        let receiver = 1 - self.sender;
        flow(self.talk, self.own, receiver, self.ports_of(receiver))
    }

    /// The connection that they would belong to as replies.
    fn as_reply(&self) -> TrafficFlow {
        flow(self.talk, self.own, self.sender, self.ports_of(self.sender))
    }

    fn is_reply(&self, traffic: &InterfaceTraffic, reader: &ConversationReader) -> bool {
        let accepted = Conversation { outcome: FlowAction::Accepted, ..*self.talk };
        let index = traffic.conversations.binary_search_by(|(talk, _)| talk.cmp(&accepted));
        if let Ok(index) = index
            && let (_, passed) = &traffic.conversations[index]
            && passed.records[1 - self.sender] > 0
        {
            let mut answers_a_request = false;
            reader.read(&accepted, passed, self.own, &mut |opening| {
                answers_a_request |= opening.is_certain && opening.flow.direction == self.as_reply().direction;
            });
            return answers_a_request;
        }

        // Where the logs show what the interface sent, and it sent nothing, there was nothing to reply to.
        let would_have_shown_the_request = self.sender != self.own && traffic.has_accepts;
        let is_from_a_service = self.talk.port < Some(WELL_KNOWN) && self.tally.partners[0] >= EPHEMERAL;
        self.sender == 0 && !would_have_shown_the_request && (self.tally.is_sure || is_from_a_service)
    }

    /// One flow for all the packets, or one for each port if they went to exactly two.
    fn requests(&self) -> Vec<TrafficFlow> {
        let request = self.as_request();
        let [low, high] = self.tally.partners;
        if self.sender == 1 || low == high || self.tally.has_more_partners || self.talk.port.is_none() {
            return vec![request];
        }
        [low, high]
            .into_iter()
            .filter_map(|port| Ports::new(port, port))
            .map(|ports| TrafficFlow { ports, ..request })
            .collect()
    }
}

/// What was tried and rejected at an interface, each with its last time.
pub(super) fn rejected_requests(traffic: &InterfaceTraffic) -> Vec<(TrafficFlow, u32)> {
    let reader = traffic.reader_of_addresses();
    let all = RejectedPackets::all(traffic, &reader);
    let requests = all.iter().filter(|rejected| rejected.sender == 1 || !rejected.tally.is_sure);
    requests.map(|rejected| (rejected.as_request(), rejected.tally.last)).collect()
}

/// The flows that the packets belong to, each with what rejected it.
fn causes(
    rejected: &RejectedPackets,
    interface: &Interface,
    traffic: &InterfaceTraffic,
    reader: &ConversationReader,
) -> Vec<(TrafficFlow, RejectCause)> {
    let directory = traffic.filter.directory;
    let is_by_something_else = rejected.talk.outcome == FlowAction::Barred;
    if rejected.is_reply(traffic, reader) {
        // A group lets every reply through.
        let is_by_acl = !is_by_something_else && is_denied_by_acl(interface, &rejected.as_request(), directory);
        return vec![(rejected.as_reply(), if is_by_acl { RejectCause::Acl } else { RejectCause::Unknown })];
    }
    let cause = |request: &TrafficFlow| match traffic.filter.fit(request) {
        _ if is_by_something_else => RejectCause::Unknown,
        RuleFit::No => RejectCause::Group,
        _ if is_denied_by_acl(interface, request, directory) => RejectCause::Acl,
        // Its peer might have been in a rule's group, and the reject shows that it is not.
        RuleFit::Maybe if is_host(&request.peer) && request.port().is_some() => RejectCause::Group,
        RuleFit::Maybe | RuleFit::Yes => RejectCause::Unknown,
    };
    rejected.requests().into_iter().map(|request| (request, cause(&request))).collect()
}

/// A row for each group of the interface, the most frequent first.
pub fn denials(snapshot: &Snapshot, evidence: &Evidence, only: Option<&GroupId>) -> Result<Vec<RejectedFlow>, String> {
    let directory = InterfaceDirectory::new(snapshot, evidence);
    let mut rows: BTreeMap<(&GroupId, TrafficFlow, RejectCause), (u64, u32)> = BTreeMap::new();
    for interface in snapshot.all_interfaces() {
        let groups: Vec<&GroupId> = interface.groups.iter().filter(|id| only.is_none_or(|only| only == *id)).collect();
        if groups.is_empty() {
            continue;
        }
        let traffic = InterfaceTraffic::read(interface, &directory)?;
        let reader = traffic.reader();
        for rejected in RejectedPackets::all(&traffic, &reader) {
            let causes = causes(&rejected, interface, &traffic, &reader);
            for (index, (flow, cause)) in causes.iter().enumerate() {
                // The records are split evenly between the flows, and the last gets the odd one.
                let share = (u64::from(rejected.tally.records[rejected.sender]) + index as u64) / causes.len() as u64;
                for group in &groups {
                    let (records, last) = rows.entry((group, *flow, *cause)).or_default();
                    *records += share;
                    *last = rejected.tally.last.max(*last);
                }
            }
        }
    }

    let mut denials = Vec::new();
    for ((group, flow, cause), (records, last)) in rows {
        let peer = lasting_peer(&flow, group, &directory);
        denials.push(RejectedFlow { group: group.clone(), flow, cause, records, last_seen: instant(last), peer });
    }
    denials.sort_by_key(|denial| Reverse(denial.records));
    Ok(denials)
}
