//! Whether each rule is used, idle or unknown. The audit, search, `tighten` and the review all ask here.
//!
//! A wrong "idle" causes an outage, so any doubt makes it unknown.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Mutex;

use ipnet::IpNet;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::ages::{Age, AgeKey};
use super::directory::InterfaceDirectory;
use super::filter::{PreparedRule, RuleFit};
use super::hours::second_of;
use super::newcomers::NewlyUsedGroups;
use super::observation::{CoverageChecker, LEAST_DAYS};
use super::opening::ObservedFlow;
use super::other_half::ProtectedRule;
use super::relevance::{InterfaceTraffic, RuleRelevance};
use super::standby::Standbys;
use super::{Evidence, Hours, Window, denied, instant, unlogged};
use crate::analysis::waiver::Waiver;
use crate::model::{Direction, Group, GroupId, Interface, InterfaceId, LiveRule, Rule, RuleId, RuleKey, Snapshot};
use crate::threads::{cores, locked, on_every_core};

const TOP_PEERS: usize = 5;
const FEWEST_GROUPS_FOR_A_CORE: usize = 50;

/// Whether the flow logs show a rule to be needed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RuleVerdict {
    Used,
    Idle,
    #[default]
    Unknown,
}

/// The verdict on one rule, and the traffic that it rests on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RuleUsage {
    pub verdict: RuleVerdict,
    pub records: u64,
    /// Those that no other rule admits.
    pub sole_records: u64,
    pub peers: usize,
    /// Each with its records, the most first.
    pub top_peers: Vec<(IpNet, u64)>,
    pub last_seen: Option<Timestamp>,
    /// Of the group's interface that was observed for the shortest time.
    pub window: Option<Window>,
    /// Why it is unknown. For a rule that is used: why it may admit more than was seen.
    pub doubt: Option<String>,
    /// The reason in its waiver, if someone has said that it is to stay although it is idle.
    pub waived_for: Option<String>,
}

/// The usage of each rule, by group.
#[derive(Clone, Debug, Default)]
pub struct Verdicts(pub HashMap<GroupId, BTreeMap<RuleId, RuleUsage>>);

impl RuleVerdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Used => "used",
            Self::Idle => "idle",
            Self::Unknown => "unknown",
        }
    }
}

impl RuleUsage {
    /// Why the rule must stay as it is, whatever its verdict.
    pub fn reason(&self) -> Option<String> {
        self.doubt.clone().or(self.waived_for.as_ref().map(|why| format!("someone has waived it: {why}")))
    }
}

impl Verdicts {
    pub fn of(&self, group: &GroupId, rule: &RuleId) -> Option<&RuleUsage> {
        self.0.get(group)?.get(rule)
    }

    /// Idle, and kept by no waiver.
    pub fn can_go(&self, group: &GroupId, rule: &RuleId) -> bool {
        self.of(group, rule).is_some_and(|usage| usage.verdict == RuleVerdict::Idle && usage.waived_for.is_none())
    }
}

/// What the conversations have shown of one rule so far.
#[derive(Default)]
struct RuleTraffic {
    records: u64,
    sole_records: u64,
    peers: FxHashMap<IpNet, u64>,
    last: u32,
    doubt: Option<String>,
    /// When traffic that it admits was last rejected.
    last_rejected: Option<u32>,
}

type CreditsByGroup<'a> = HashMap<&'a GroupId, HashMap<&'a RuleId, RuleTraffic>>;

/// Gives the verdicts on the rules of one snapshot.
pub struct UsageAnalyzer<'a> {
    pub(super) directory: InterfaceDirectory<'a>,
    pub(super) observer: CoverageChecker<'a>,
    newcomers: NewlyUsedGroups<'a>,
    pub(super) protected: Vec<ProtectedRule<'a>>,
    now: Timestamp,
}

impl<'a> UsageAnalyzer<'a> {
    pub fn new(snapshot: &'a Snapshot, evidence: &'a Evidence, now: Timestamp) -> Self {
        Self::with_min_days(LEAST_DAYS, snapshot, snapshot, evidence, now)
    }

    /// One that calls a rule idle after this many days. `staged` is the state that the staged edits would leave.
    pub fn with_min_days(
        days: u16,
        snapshot: &'a Snapshot,
        staged: &'a Snapshot,
        evidence: &'a Evidence,
        now: Timestamp,
    ) -> Self {
        let directory = InterfaceDirectory::new(snapshot, evidence);
        let newcomers = NewlyUsedGroups::within(days, &directory);
        let protected = ProtectedRule::all_in(staged, days, &directory, now);
        Self { protected, directory, observer: CoverageChecker::new(snapshot, evidence, now, days), newcomers, now }
    }

    pub fn all(&self) -> Verdicts {
        let groups: Vec<&Group> = self.directory.snapshot.groups().filter(|group| !group.id.is_staged()).collect();
        self.verdicts(&groups)
    }

    pub fn verdicts(&self, groups: &[&Group]) -> Verdicts {
        // An interface is read once for each batch that it has a group in, so there are no more batches than cores.
        let batch_size = groups.len().div_ceil(cores()).max(FEWEST_GROUPS_FOR_A_CORE);
        let batches: Vec<&[&Group]> = groups.chunks(batch_size).collect();
        let all = Mutex::new(Verdicts::default());
        on_every_core(batches.len(), |indexes| {
            for index in indexes {
                let verdicts = self.judge_batch(batches[index]);
                locked(&all).0.extend(verdicts.0);
            }
        });
        std::mem::take(&mut locked(&all))
    }

    fn judge_batch(&self, groups: &[&Group]) -> Verdicts {
        let mut credits = CreditsByGroup::new();
        let mut unreadable: HashMap<&InterfaceId, String> = HashMap::new();
        let mut done = HashSet::new();
        let mut verdicts = Verdicts::default();
        for group in groups {
            for interface in self.directory.members(&group.id) {
                if done.insert(&interface.id)
                    && let Err(cause) = self.credit(interface, &mut credits)
                {
                    unreadable.insert(&interface.id, cause);
                }
            }
            let unread = self.directory.members(&group.id).find_map(|interface| unreadable.get(&interface.id));
            let hours = match unread {
                Some(cause) => Err(cause.clone()),
                None => self.hours(group),
            };
            let own = credits.remove(&group.id).unwrap_or_default();
            verdicts.0.insert(group.id.clone(), self.conclude(group, own, &hours));
        }
        verdicts
    }

    /// Of the group's interface that was observed for the shortest time, or why the evidence will not do.
    pub fn window(&self, group: &Group) -> Result<Window, String> {
        shortest(&self.hours(group)?, 0).ok_or_else(|| "the flow logs are empty".to_owned())
    }

    /// For each interface of the group.
    fn hours(&self, group: &Group) -> Result<Vec<Hours>, String> {
        let Some(interfaces) = self.directory.snapshot.interfaces_of(&group.id) else {
            return Err("the group's interfaces could not be read".to_owned());
        };
        if interfaces.is_empty() {
            return Err("the group is on no interface".to_owned());
        }
        let hours = interfaces.into_iter().map(|interface| self.observer.hours(interface, &group.id));
        let hours = hours.collect::<Result<_, _>>()?;
        match &self.directory.departed.gap {
            Some(gap) => Err(gap.clone()),
            None => Ok(hours),
        }
    }

    /// Adds the traffic of one interface to the credits of the rules that admit it.
    fn credit<'s>(&'s self, interface: &'s Interface, credits: &mut CreditsByGroup<'s>) -> Result<(), String> {
        let traffic = InterfaceTraffic::read(interface, &self.directory)?;
        let filter = &traffic.filter;
        let mut own = Direction::BOTH
            .map(|direction| filter.rules(direction).iter().map(|_| RuleTraffic::default()).collect::<Vec<_>>());
        let outcome = traffic.visit_rule_matches(|opening, index, relevance| {
            let direction = opening.flow.direction;
            own[direction as usize][index].record(opening, &filter.rules(direction)[index], relevance);
        });

        for (flow, last) in denied::rejected_requests(&traffic) {
            for (index, _) in filter.admitting(&flow).filter(|(_, fit)| *fit == RuleFit::Yes) {
                let credit = &mut own[flow.direction as usize][index];
                credit.last_rejected = credit.last_rejected.max(Some(last));
            }
        }

        let prepared_rules = Direction::BOTH.into_iter().flat_map(|direction| filter.rules(direction));
        for (prepared, credit) in prepared_rules.zip(own.into_iter().flatten()).filter(|(_, credit)| !credit.is_empty())
        {
            credits.entry(&prepared.group.id).or_default().entry(&prepared.live.id).or_default().add(credit);
        }
        outcome
    }

    fn conclude(
        &self,
        group: &Group,
        mut credits: HashMap<&RuleId, RuleTraffic>,
        hours: &Result<Vec<Hours>, String>,
    ) -> BTreeMap<RuleId, RuleUsage> {
        let extent = self.extent(group);
        let is_used = |live: &&LiveRule| credits.get(&live.id).is_some_and(|credit| !credit.peers.is_empty());
        let standbys = Standbys::beside(group.live_rules().iter().filter(is_used).map(|live| &live.rule));
        let protected = ProtectedRule::that_admit(&self.protected, group, &self.directory);
        let mut windows: HashMap<u32, Option<Window>> = HashMap::new();
        let mut usages = BTreeMap::new();
        for live in group.live_rules() {
            let credit = credits.remove(&live.id).unwrap_or_default();
            let window = hours.as_ref().map_err(String::clone).and_then(|hours| {
                let age = self.age(&group.id, &live.rule)?;
                let window = *windows.entry(age.since).or_insert_with(|| shortest(hours, age.since));
                self.check_old_enough(age, window)
            });

            let mut doubt = match &window {
                Ok(window) => credit.doubt.clone().or_else(|| self.other_doubt(group, live, &credit, *window)),
                Err(cause) => Some(cause.clone()),
            };
            if doubt.is_none() && credit.peers.is_empty() {
                doubt = self.why_silent_rule_stays(&live.rule, &standbys, &protected);
            }

            let waiver = Waiver::for_idle_rule(&live.rule, &group.id, self.now);
            let usage = RuleUsage {
                window: window.ok().or(extent),
                waived_for: waiver.map(|waiver| waiver.why),
                ..credit.usage(doubt)
            };
            usages.insert(live.id.clone(), usage);
        }
        usages
    }

    fn why_silent_rule_stays(&self, rule: &Rule, standbys: &Standbys, protected: &[ProtectedRule]) -> Option<String> {
        let snapshot = self.directory.snapshot;
        match protected.iter().find(|other| other.traffic_through(&rule.key, &self.directory).is_some()) {
            Some(other_half) => Some(other_half.explain(snapshot)),
            None => standbys.why_needed(rule, snapshot),
        }
    }

    /// What there is of the group's logs, even if that is too little.
    fn extent(&self, group: &Group) -> Option<Window> {
        let interfaces = self.directory.snapshot.interfaces_of(&group.id)?;
        let logged = interfaces.iter().filter_map(|interface| self.directory.evidence.interfaces.get(&interface.id));
        logged
            .filter_map(|observed| observed.coverage.extent().window())
            .min_by_key(|window| (window.hours, window.from))
    }

    /// Whether the last load found the rules, and this one was not among them.
    pub(super) fn is_newer_than_the_load(&self, group: &GroupId, rule: &Rule) -> bool {
        let ages = &self.directory.evidence.ages;
        !ages.is_empty() && ages.of(AgeKey::rule(group, &rule.key)).is_none()
    }

    /// A rule that names a prefix list is as new as the list's entries.
    fn age(&self, group: &GroupId, rule: &Rule) -> Result<Age, String> {
        let ages = &self.directory.evidence.ages;
        if ages.is_empty() {
            return Err("sgtui does not know how old the rule is; load the flow logs again".to_owned());
        }
        let Some(age) = ages.of(AgeKey::rule(group, &rule.key)) else {
            return Err("the rule was made after the flow logs were loaded".to_owned());
        };
        let list = rule.key.peer.prefix_list().and_then(|id| self.directory.snapshot.prefix_list(id));
        let Some(list) = list.filter(|list| list.entries.is_read() && !list.is_aws()) else { return Ok(age) };
        match ages.of(AgeKey::entries(list)) {
            Some(entries) => Ok(if entries.since > age.since { entries } else { age }),
            None => Err(format!("{} was changed after the flow logs were loaded", list.name)),
        }
    }

    fn check_old_enough(&self, age: Age, window: Option<Window>) -> Result<Window, String> {
        let day = instant(age.since).strftime("%F");
        let needed = self.observer.days_needed();
        match window {
            Some(window) if self.observer.is_long_enough(window) => Ok(window),
            _ if age.is_dated => Err(format!(
                "the rule may have been made on {day}, and sgtui needs {needed} of flow logs from after that"
            )),
            _ => Err(format!(
                "CloudTrail could not be read, so the rule may have been made as late as {day}. If the rules are older than the logs, \
                 load them again with --assume-old-rules"
            )),
        }
    }

    pub(super) fn why_a_newcomer_may_need(&self, key: &RuleKey, group: &Group) -> Option<String> {
        self.newcomers.why_needed(key, group, &self.directory)
    }

    fn other_doubt(&self, group: &Group, live: &LiveRule, credit: &RuleTraffic, window: Window) -> Option<String> {
        if !live.rule.is_readable() {
            return Some("sgtui cannot read this rule".to_owned());
        }
        if let Some(reason) = unlogged::why_silence_proves_nothing(&live.rule.key, group, self.directory.snapshot) {
            return Some(reason);
        }
        if credit.peers.is_empty() && credit.last_rejected.is_some_and(|last| last >= second_of(window.from)) {
            return Some(
                "the flow logs show rejected attempts at this traffic, so someone is trying to use it".to_owned(),
            );
        }
        if let Some(reason) = self.why_a_newcomer_may_need(&live.rule.key, group) {
            return Some(reason);
        }
        let prepared = PreparedRule::new(group, live);
        let (_, departed) = self.directory.departed.admitted_by(&prepared, &self.directory).next()?;
        Some(format!("{departed} had such traffic before it was deleted, and may have been in this group"))
    }
}

/// Of the interfaces' hours from `start` on, the fewest. `None` if one has none.
fn shortest(hours: &[Hours], start: u32) -> Option<Window> {
    let windows = hours.iter().map(|hours| hours.since(start).window());
    windows.min_by_key(|window| window.map(|window| (window.hours, window.from)))?
}

impl RuleTraffic {
    fn is_empty(&self) -> bool {
        self.peers.is_empty() && self.doubt.is_none() && self.last_rejected.is_none()
    }

    fn record(&mut self, opening: &ObservedFlow, prepared: &PreparedRule, relevance: RuleRelevance) {
        match relevance {
            RuleRelevance::Admits { is_alone } => {
                self.records += opening.records;
                if is_alone {
                    self.sole_records += opening.records;
                }
                *self.peers.entry(opening.flow.peer).or_default() += opening.records;
                self.last = self.last.max(opening.last);
            }
            RuleRelevance::Doubt(doubt) => {
                self.doubt.get_or_insert_with(|| doubt.explain(prepared, &opening.flow));
            }
        }
    }

    fn add(&mut self, mut other: Self) {
        if self.peers.is_empty() {
            std::mem::swap(&mut self.peers, &mut other.peers);
        }
        for (peer, records) in other.peers {
            *self.peers.entry(peer).or_default() += records;
        }
        self.records += other.records;
        self.sole_records += other.sole_records;
        self.last = self.last.max(other.last);
        self.last_rejected = self.last_rejected.max(other.last_rejected);
        self.doubt = self.doubt.take().or(other.doubt);
    }

    fn usage(self, doubt: Option<String>) -> RuleUsage {
        let mut peers: Vec<(IpNet, u64)> = self.peers.into_iter().collect();
        peers.sort_unstable_by_key(|(peer, records)| (Reverse(*records), *peer));
        let verdict = if !peers.is_empty() {
            RuleVerdict::Used
        } else if doubt.is_some() {
            RuleVerdict::Unknown
        } else {
            RuleVerdict::Idle
        };
        RuleUsage {
            verdict,
            records: self.records,
            sole_records: self.sole_records,
            peers: peers.len(),
            top_peers: peers[..peers.len().min(TOP_PEERS)].to_vec(),
            last_seen: (verdict == RuleVerdict::Used).then(|| instant(self.last)),
            doubt,
            ..RuleUsage::default()
        }
    }
}
