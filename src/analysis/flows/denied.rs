//! The attempts that were rejected, and by what.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::conversation::{Conversation, Outcome, Tally, has_ports};
use super::filter::{Directory, Filter, Fit, Flow};
use super::opening::{Reader, flow};
use super::table::is_host;
use super::{Evidence, instant};
use crate::model::{Direction, GroupId, Interface, Peer, Rule, RuleKey, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// No rule of the interface admits it.
    Group,
    Acl,
    /// It may be a packet after the close, or older than the rule that admits it.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Denial {
    pub group: GroupId,
    pub flow: Flow,
    pub cause: Cause,
    pub records: u64,
    pub last_seen: Timestamp,
}

impl Cause {
    pub fn word(self) -> &'static str {
        match self {
            Self::Group => "group",
            Self::Acl => "acl",
            Self::Unknown => "unknown",
        }
    }
}

impl Denial {
    /// Whether it is the very traffic that a rule for a range was written for.
    pub fn is_for(&self, key: &RuleKey) -> bool {
        let is_its_peer = key.peer.net().is_some_and(|net| net.prefix_len() > 0 && net.contains(&self.flow.peer));
        is_its_peer && (key.direction, key.traffic) == (self.flow.direction, self.flow.traffic())
    }

    /// The narrowest that would admit it, or why there is none.
    pub fn rule(&self) -> Result<Rule, &'static str> {
        match self.cause {
            _ if !is_host(&self.flow.peer) || (has_ports(self.flow.protocol) && self.flow.port().is_none()) => {
                Err("that row stands for many peers or ports")
            }
            Cause::Group => Ok(Rule::new(RuleKey {
                direction: self.flow.direction,
                traffic: self.flow.traffic(),
                peer: Peer::Net(self.flow.peer),
            })),
            Cause::Acl => Err("a network ACL rejected that, and no rule can mend it"),
            Cause::Unknown => Err("a rule admits that now, or it was no attempt but a late packet"),
        }
    }
}

/// Whether the ACL of the interface's subnet denies it now.
fn is_denied_by_acl(interface: &Interface, flow: &Flow, snapshot: &Snapshot) -> bool {
    let acl = snapshot
        .all_acls()
        .iter()
        .find(|acl| interface.subnet.as_ref().is_some_and(|subnet| acl.subnets.contains(subnet)));
    acl.is_some_and(|acl| {
        let entries = acl.entries.iter().filter(|entry| {
            let has_traffic = entry.traffic.protocol_number().is_none_or(|own| own == flow.protocol)
                && entry.traffic.ports().is_none_or(|ports| ports.overlaps(flow.ports));
            entry.direction == flow.direction && has_traffic && entry.net.contains(&flow.peer)
        });
        entries.min_by_key(|entry| entry.number).is_none_or(|entry| !entry.allows)
    })
}

/// What `sender` tried, each with its cause if the rules have nothing to say on that.
fn attempts(talk: &Conversation, tally: &Tally, [own, sender]: [usize; 2]) -> Vec<(Flow, Option<Cause>)> {
    let (Some(port), [low, high]) = (talk.port, tally.partners) else {
        return vec![(flow(talk, own, 1 - sender, [0, u16::MAX]), None)];
    };
    let to_first = flow(talk, own, 0, [port; 2]);
    match sender {
        1 => vec![(to_first, None)],
        // No group rejects a server's answer.
        _ if tally.is_sure => vec![(to_first, Some(Cause::Acl))],
        _ if tally.has_more_partners || (has_ports(talk.protocol) && port < 1024 && low >= 32_768) => {
            vec![(to_first, Some(Cause::Unknown))]
        }
        _ => [low, high]
            .into_iter()
            .skip(usize::from(low == high))
            .map(|partner| (flow(talk, own, 1, [partner; 2]), None))
            .collect(),
    }
}

/// A row for each group of the interface, the most frequent first.
pub fn denials(snapshot: &Snapshot, evidence: &Evidence, only: Option<&GroupId>) -> Result<Vec<Denial>, String> {
    let (directory, mut rows) =
        (Directory::new(snapshot, evidence), BTreeMap::<(&GroupId, Flow, Cause), (u64, u32)>::new());
    let is_wanted = |group: &&GroupId| only.is_none_or(|only| only == *group);
    let interfaces =
        snapshot.all_interfaces().iter().filter(|interface| interface.groups.iter().any(|group| is_wanted(&group)));
    for (interface, observed) in
        interfaces.filter_map(|interface| Some((interface, evidence.interfaces.get(&interface.id)?)))
    {
        let (conversations, filter) = ((observed.conversations)()?, Filter::new(&interface.groups, &directory));
        let reader = Reader::new(interface.private_nets(), Some(&filter), &conversations);
        let all =
            FxHashMap::<&Conversation, &Tally>::from_iter(conversations.iter().map(|(talk, tally)| (talk, tally)));
        let by_rules = |flow: &Flow| match filter.fit(flow) {
            Fit::No => Cause::Group,
            _ if is_denied_by_acl(interface, flow, snapshot) => Cause::Acl,
            // Its peer might have been in a rule's group, and the reject shows that it is not.
            Fit::Maybe if is_host(&flow.peer) && flow.port().is_some() => Cause::Group,
            _ => Cause::Unknown,
        };
        for (talk, tally) in conversations.iter().filter(|(talk, _)| talk.outcome != Outcome::Accepted) {
            let (Some(own), accepted) = (reader.own_end(talk), Conversation { outcome: Outcome::Accepted, ..*talk })
            else {
                continue;
            };
            for sender in (0..2).filter(|sender| tally.records[*sender] > 0) {
                let mut tried = Vec::new();
                // A group lets every reply through, so where the request alone passed it was an ACL.
                if let Some(requests) = all.get(&accepted).filter(|passed| passed.records[sender] == 0) {
                    let request = Direction::from_egress(sender != own);
                    reader.read(&accepted, requests, own, &mut |opening| {
                        tried.extend(
                            (opening.is_certain && opening.flow.direction == request)
                                .then_some((opening.flow, Some(Cause::Acl))),
                        )
                    });
                }
                let tried = if tried.is_empty() { attempts(talk, tally, [own, sender]) } else { tried };
                for (place, (flow, cause)) in tried.iter().enumerate() {
                    let cause = if talk.outcome == Outcome::Barred {
                        Cause::Unknown
                    } else {
                        cause.unwrap_or_else(|| by_rules(flow))
                    };
                    for group in interface.groups.iter().filter(is_wanted) {
                        let row = rows.entry((group, *flow, cause)).or_default();
                        *row = (
                            row.0 + (u64::from(tally.records[sender]) + place as u64) / tried.len() as u64,
                            row.1.max(tally.last),
                        );
                    }
                }
            }
        }
    }
    let denial = |((group, flow, cause), (records, last)): ((&GroupId, _, _), _)| Denial {
        group: group.clone(),
        flow,
        cause,
        records,
        last_seen: instant(last),
    };
    let mut denials = Vec::from_iter(rows.into_iter().map(denial));
    denials.sort_by_key(|denial| std::cmp::Reverse(denial.records));
    Ok(denials)
}
