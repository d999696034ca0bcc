//! Whether each rule is used, idle or unknown. A wrong "idle" causes an outage, so any doubt makes it unknown.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::Ipv4Addr;

use ipnet::IpNet;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::conversation::Outcome;
use super::filter::{Directory, Door, Filter, Fit, Flow};
use super::opening::{Opening, Reader};
use super::strangers::Strangers;
use super::table::is_host;
use super::{Evidence, Window, instant, unlogged};
use crate::model::{Direction, Group, GroupId, Interface, InterfaceId, LiveRule, RuleId, Snapshot};

const TOP_PEERS: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    Used,
    Idle,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub verdict: Verdict,
    pub records: u64,
    /// Those that no other rule admits.
    pub sole_records: u64,
    pub peers: usize,
    /// Each with its records, the most first.
    pub top_peers: Vec<(IpNet, u64)>,
    pub last_seen: Option<Timestamp>,
    /// Why it is unknown. For a rule that is used: why it may admit more than was seen.
    pub doubt: Option<String>,
}

/// What is known of one group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Seen {
    /// Of the interface that was observed for the shortest time.
    pub window: Option<Window>,
    /// The first of its interfaces that has none.
    pub unobserved: Option<InterfaceId>,
    pub rules: BTreeMap<RuleId, Usage>,
}

#[derive(Clone, Debug, Default)]
pub struct Verdicts(pub HashMap<GroupId, Seen>);

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Used => "used",
            Self::Idle => "idle",
            Self::Unknown => "unknown",
        }
    }
}

impl Verdicts {
    pub fn of(&self, group: &GroupId, rule: &RuleId) -> Option<&Usage> {
        self.0.get(group)?.rules.get(rule)
    }

    pub fn is_idle(&self, group: &GroupId, rule: &RuleId) -> bool {
        self.of(group, rule).is_some_and(|usage| usage.verdict == Verdict::Idle)
    }
}

/// What one rule has admitted so far.
#[derive(Default)]
struct Credit {
    usage: Usage,
    peers: FxHashMap<IpNet, u64>,
    last: u32,
}

/// What a conversation means for a rule.
pub(super) enum Bearing {
    Admits { is_alone: bool },
    MayAdmit(fn(&Door, &Flow) -> String),
}

pub struct Judge<'a> {
    pub(super) directory: Directory<'a>,
    evidence: &'a Evidence,
    strangers: OnceCell<Strangers<'a>>,
}

fn may_be_a_reply(_: &Door, flow: &Flow) -> String {
    format!("traffic with {} may be its requests, or only replies", flow.peer)
}

fn may_be_its_peer(door: &Door, flow: &Flow) -> String {
    match () {
        () if door.is_for_a_type() => "there was ICMP, and flow logs do not tell its type".to_owned(),
        () if !is_host(&flow.peer) => format!("there were too many peers in {} to keep them apart", flow.peer),
        () if door.live.rule.key.peer.group().is_some() => {
            format!("it is not known whether {}, which used its ports, was in the peer group", flow.peer.addr())
        }
        () => format!("{} used its ports, and the entries of its list are unknown", flow.peer.addr()),
    }
}

impl<'a> Judge<'a> {
    pub fn new(snapshot: &'a Snapshot, evidence: &'a Evidence) -> Self {
        Self { directory: Directory::new(snapshot, evidence), evidence, strangers: OnceCell::new() }
    }

    /// Shows each accepted conversation of the interface, in every reading that it has. It fails if some could not be.
    pub(super) fn openings(
        &self,
        interface: &Interface,
        filter: &Filter,
        mut found: impl FnMut(Opening),
    ) -> Result<(), String> {
        let Some(observed) = self.evidence.interfaces.get(&interface.id) else { return Ok(()) };
        let (conversations, mut result) = ((observed.conversations)()?, Ok(()));
        let reader = Reader::new(interface.private_nets(), Some(filter), &conversations);
        for (talk, tally) in conversations.iter().filter(|(talk, _)| talk.outcome == Outcome::Accepted) {
            match reader.own_end(talk) {
                Some(own) => reader.read(talk, tally, own, &mut found),
                None => {
                    result = result
                        .and_then(|()| Err(format!("some records of {} have none of its addresses", interface.id)))
                }
            }
        }
        result
    }

    /// Shows every rule that each opening bears on, by its place among the doors of that direction.
    pub(super) fn bearings(
        &self,
        interface: &Interface,
        filter: &Filter,
        mut found: impl FnMut(&Opening, usize, Bearing),
    ) -> Result<(), String> {
        let mut fits = Vec::new();
        self.openings(interface, filter, |opening| {
            let doors = filter.doors(opening.flow.direction);
            fits.clear();
            fits.extend(filter.admitting(&opening.flow));
            match &mut fits[..] {
                // Something admitted it.
                [(only, fit)]
                    if doors[*only].is_for_a_type()
                        && is_host(&opening.flow.peer)
                        && doors[*only].live.rule.key.peer.net().is_some() =>
                {
                    *fit = Fit::Yes
                }
                [] => (0..doors.len())
                    .filter(|door| doors[*door].may_have_admitted(&opening.flow))
                    .for_each(|door| found(&opening, door, Bearing::MayAdmit(may_be_its_peer))),
                _ => {}
            }
            let admitting = fits.iter().filter(|(_, fit)| *fit == Fit::Yes).count();
            for &(door, fit) in &fits {
                let bearing = match fit {
                    _ if !opening.is_certain => Bearing::MayAdmit(may_be_a_reply),
                    Fit::Yes => Bearing::Admits { is_alone: admitting == 1 },
                    _ => Bearing::MayAdmit(may_be_its_peer),
                };
                found(&opening, door, bearing);
            }
        })
    }

    /// Why the logs of an interface cannot show that anything is idle.
    fn blind_spot(&self, id: &InterfaceId) -> Option<String> {
        let Some(coverage) = self.evidence.interfaces.get(id).map(|observed| &observed.coverage) else {
            return Some(format!("{id} is not in the logs"));
        };
        match () {
            () if coverage.has_skips => Some(format!("records of {id} were skipped")),
            () if coverage.spans.is_empty() || (coverage.has_rejects && !coverage.has_accepts) => {
                Some(format!("the logs of {id} may be of rejected traffic only"))
            }
            () => self.evidence.hole(),
        }
    }

    pub fn verdicts(&self, groups: &[&Group]) -> Verdicts {
        let (mut credits, mut gaps, mut done) =
            (HashMap::<&GroupId, BTreeMap<&RuleId, Credit>>::new(), HashMap::new(), HashSet::new());
        let mut verdicts = Verdicts::default();
        for group in groups {
            for interface in self.directory.members(&group.id).filter(|interface| done.insert(&interface.id)) {
                let filter = Filter::new(&interface.groups, &self.directory);
                let mut own =
                    Direction::BOTH.map(|way| Vec::from_iter(filter.doors(way).iter().map(|_| Credit::default())));
                let read = self.bearings(interface, &filter, |opening, door, bearing| {
                    let direction = opening.flow.direction;
                    own[direction as usize][door].take(opening, &filter.doors(direction)[door], bearing);
                });
                gaps.extend(read.err().map(|gap| (&interface.id, gap)));
                let all = Direction::BOTH.into_iter().flat_map(|way| filter.doors(way)).zip(own.into_iter().flatten());
                for (door, credit) in all.filter(|(_, credit)| credit.usage != Usage::default()) {
                    credits.entry(&door.group.id).or_default().entry(&door.live.id).or_default().add(credit);
                }
            }
            verdicts
                .0
                .insert(group.id.clone(), self.conclude(group, credits.remove(&group.id).unwrap_or_default(), &gaps));
        }
        verdicts
    }

    fn conclude(
        &self,
        group: &Group,
        mut credits: BTreeMap<&RuleId, Credit>,
        gaps: &HashMap<&InterfaceId, String>,
    ) -> Seen {
        let live = self.directory.snapshot.interfaces_of(&group.id);
        let window_of = |interface: &&Interface| self.evidence.interfaces.get(&interface.id)?.coverage.window();
        let gap = match live.as_deref() {
            None => Some("its interfaces are unknown".to_owned()),
            Some([]) => Some("its group is on no interface".to_owned()),
            Some(live) => {
                let unread =
                    || self.directory.members(&group.id).find_map(|interface| gaps.get(&interface.id).cloned());
                live.iter().find_map(|interface| self.blind_spot(&interface.id)).or_else(unread)
            }
        };
        let usage = |live: &LiveRule| {
            let Credit { mut usage, peers, last } = credits.remove(&live.id).unwrap_or_default();
            let mut peers = Vec::from_iter(peers);
            peers.sort_unstable_by_key(|(peer, records)| (std::cmp::Reverse(*records), *peer));
            (usage.peers, usage.top_peers) =
                (peers.len(), peers.into_iter().take(TOP_PEERS).collect::<Box<[_]>>().into());
            usage.last_seen = (usage.peers > 0).then(|| instant(last));
            usage.doubt = gap.clone().or(usage.doubt).or_else(|| self.other_doubt(group, live, usage.peers > 0));
            usage.verdict = match usage.doubt {
                _ if usage.peers > 0 => Verdict::Used,
                Some(_) => Verdict::Unknown,
                None => Verdict::Idle,
            };
            (live.id.clone(), usage)
        };
        Seen {
            window: live.iter().flatten().filter_map(window_of).min_by_key(|window| (window.length, window.from)),
            unobserved: live
                .iter()
                .flatten()
                .find(|interface| window_of(interface).is_none())
                .map(|interface| interface.id.clone()),
            rules: group.live_rules().iter().map(usage).collect(),
        }
    }

    fn other_doubt(&self, group: &Group, live: &LiveRule, is_used: bool) -> Option<String> {
        let snapshot = self.directory.snapshot;
        if !live.rule.is_readable() {
            return Some("sgtui cannot read this rule".to_owned());
        }
        if live.rule.key.direction == Direction::Out
            && live.rule.key.peer.net().is_some_and(|net| net.addr() == Ipv4Addr::BROADCAST)
        {
            return Some("it is a placeholder, which keeps out the default rule that lets everything out".to_owned());
        }
        if let Some(purpose) = unlogged::purpose(&live.rule.key, group, snapshot) {
            return Some(format!("flow logs never show {purpose}"));
        }
        if !snapshot.vpcs.is_read()
            && !is_used
            && self.evidence.interfaces.keys().any(|id| snapshot.interface(id).is_none())
        {
            return Some("some interfaces in the logs have gone, and their VPCs are unknown".to_owned());
        }
        let strangers = self.strangers.get_or_init(|| Strangers::new(snapshot, self.evidence));
        let stranger = strangers.admitted_by(&Door::new(group, live), &self.directory)?;
        Some(format!("{stranger} had such traffic and has gone, and may have been in this group"))
    }

    pub fn all(&self) -> Verdicts {
        self.verdicts(&Vec::from_iter(self.directory.snapshot.groups().filter(|group| !group.id.is_staged())))
    }
}

impl Credit {
    fn take(&mut self, opening: &Opening, door: &Door, bearing: Bearing) {
        match bearing {
            Bearing::Admits { is_alone } => {
                self.usage.verdict = Verdict::Used;
                self.usage.records += opening.records;
                self.usage.sole_records += if is_alone { opening.records } else { 0 };
                *self.peers.entry(opening.flow.peer).or_default() += opening.records;
                self.last = self.last.max(opening.last);
            }
            Bearing::MayAdmit(why) => _ = self.usage.doubt.get_or_insert_with(|| why(door, &opening.flow)),
        }
    }

    fn add(&mut self, mut other: Self) {
        if self.peers.is_empty() {
            std::mem::swap(&mut self.peers, &mut other.peers);
        }
        other.peers.into_iter().for_each(|(peer, records)| *self.peers.entry(peer).or_default() += records);
        self.usage.records += other.usage.records;
        self.usage.sole_records += other.usage.sole_records;
        (self.usage.doubt, self.last) = (self.usage.doubt.take().or(other.usage.doubt), self.last.max(other.last));
    }
}
