//! Tests groups and rules against a query.

use std::collections::HashSet;

use ipnet::IpNet;
use jiff::Timestamp;
use nucleo_matcher::Utf32Str;
use nucleo_matcher::pattern::{Atom, AtomKind, CaseMatching, Normalization};

use super::{Predicate, Query, RuleState, Term};
use crate::analysis::coverage::Interval;
use crate::analysis::flows::{Verdicts, why_no_verdicts};
use crate::analysis::reach::exposed::ExposedRules;
use crate::analysis::usage::{GroupVerdict, UsageIndex, unread_users};
use crate::analysis::{ReviewContext, exposure, unknown};
use crate::model::text::{contains_ignoring_case as contains, suggestion};
use crate::model::{
    Direction, Group, GroupId, Interface, LiveRule, Peer, Problem, Rule, RuleKey, Snapshot, Tags, Traffic,
    qualified_readings, refuse, traffic_syntax,
};

/// How loosely a word may match a name. Only the console goes beyond the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameMatching {
    Exact,
    /// A part of the name of an instance or a VPC will do.
    Partial,
    /// Its letters in order in a group's name will do.
    Fuzzy,
}

/// A rule as it is, or as it will be once staged edits are applied.
pub struct Candidate<'a> {
    pub rule: &'a Rule,
    pub live: Option<&'a LiveRule>,
    pub is_staged: bool,
}

/// A query, prepared for testing the groups and rules of one snapshot.
pub struct Matcher<'a> {
    query: &'a Query,
    snapshot: &'a Snapshot,
    review_context: &'a ReviewContext,
    now: Timestamp,
    /// For each term, the groups that satisfy it by themselves, whatever the rule.
    satisfied_by: Vec<HashSet<&'a GroupId>>,
    verdicts: Verdicts,
    exposed: ExposedRules,
}

impl<'a> Matcher<'a> {
    pub fn new(
        query: &'a Query,
        snapshot: &'a Snapshot,
        review_context: &'a ReviewContext,
        now: Timestamp,
        naming: NameMatching,
    ) -> Self {
        let satisfied_by = query.terms.iter().map(|term| {
            // Excluding by a guess would hide rules.
            groups_satisfying(
                &term.test,
                snapshot,
                review_context,
                if term.negated { NameMatching::Exact } else { naming },
            )
        });
        Self {
            query,
            snapshot,
            review_context,
            now,
            satisfied_by: satisfied_by.collect(),
            verdicts: if query.needs_evidence() { review_context.verdicts(snapshot, now) } else { Verdicts::default() },
            exposed: if query.needs_paths() {
                ExposedRules::of(snapshot, review_context)
            } else {
                ExposedRules::default()
            },
        }
    }

    /// The names in the query that nothing here has. Each is more likely a typo than an empty answer.
    pub fn unknown_names(&self) -> Vec<String> {
        let snapshot = self.snapshot;
        let group_names = || snapshot.groups().map(|group| group.name.as_str());
        let peer_names = || group_names().chain(snapshot.lists().map(|list| list.name.as_str())).chain(["self"]);
        let unknown = |(term, groups): (&Term, &HashSet<&GroupId>)| match &term.test {
            _ if !groups.is_empty() => None,
            Predicate::Group(name) => Some(format!("no group is called {name}{}", suggestion(name, group_names()))),
            Predicate::Vpc(name) => {
                let hint = suggestion(name, snapshot.groups().map(|group| snapshot.vpc_label(group)));
                Some(format!("no VPC is called {name}{hint}"))
            }
            Predicate::Resource(id) => Some(format!("{id} was not found")),
            Predicate::PeerNamed(name) if snapshot.groups().any(|group| is_called(group, name, snapshot)) => None,
            Predicate::PeerNamed(name) if !peer_names().any(|known| matches_pattern(known, name)) => {
                Some(format!("no group or prefix list is called {name}{}", suggestion(name, peer_names())))
            }
            _ => None,
        };
        self.query.terms.iter().zip(&self.satisfied_by).filter_map(unknown).collect()
    }

    /// Refuses a query whose matches must not be acted on: it has an unknown name, or asks what was not read.
    pub fn check(&self) -> Result<(), Problem> {
        self.check_known()?;
        if self.query.spans_sites {
            return Ok(());
        }
        Problem::all(self.unknown_names().into_iter().map(Problem::new).collect())
    }

    /// Refuses a query that asks what was not read.
    pub fn check_known(&self) -> Result<(), Problem> {
        let snapshot = self.snapshot;
        let has = |holds: fn(&Predicate) -> bool| self.query.terms.iter().any(|term| holds(&term.test));
        if self.query.needs_evidence() {
            let evidence = self.review_context.evidence_or_why()?;
            if let Some(cause) = why_no_verdicts(evidence, self.now) {
                refuse!("{cause}");
            }
        }
        if self.query.needs_code() {
            self.review_context.code_or_why()?;
        }
        if self.query.needs_usage() && !snapshot.interfaces.is_read() {
            refuse!("this query needs the network interfaces, and sgtui could not read them");
        }
        if has(|test| *test == Predicate::Is(RuleState::Unused))
            && let Some(unread) = unread_users(snapshot).first()
        {
            refuse!("this query needs the {unread}, and sgtui could not read them");
        }
        if self.query.needs_paths()
            && let Some(cause) = unknown::exposure(snapshot)
        {
            refuse!("this query needs the paths from the internet, but {cause}");
        }
        if self.query.asks_addresses()
            && let Some(cause) = unknown::entries(snapshot, |_| true)
        {
            refuse!("this query needs the addresses behind each rule, but {cause}");
        }
        Ok(())
    }

    /// Whether the group matches with no rule considered, as one without rules must.
    pub fn matches_group_alone(&self, group: &Group) -> bool {
        self.query.condition.holds(&|index| {
            let term = &self.query.terms[index];
            let groups = &self.satisfied_by[index];
            let concerns_groups = matches!(
                term.test,
                Predicate::Word(_)
                    | Predicate::Resource(_)
                    | Predicate::Group(_)
                    | Predicate::Vpc(_)
                    | Predicate::Tag(..)
                    | Predicate::Is(RuleState::Unused)
            );
            if term.negated { concerns_groups && !groups.contains(&group.id) } else { groups.contains(&group.id) }
        })
    }

    /// A test for the rules of one group.
    pub fn within(&self, group: &'a Group) -> impl Fn(&Candidate) -> bool {
        let by_group: Vec<bool> = self.satisfied_by.iter().map(|groups| groups.contains(&group.id)).collect();
        move |candidate| {
            self.query.condition.holds(&|index| {
                let term = &self.query.terms[index];
                let passes = by_group[index] || self.rule_satisfies(&term.test, group, candidate, None);
                passes != term.negated
            })
        }
    }

    /// Like [`Self::within`], for one of a rule's ranges at a time. A rule without a range is neither inside nor outside
    /// any other, so it passes no term about addresses, even with `!`.
    pub fn by_address_within(&self, group: &'a Group) -> impl Fn(&LiveRule, Option<&IpNet>) -> bool {
        let by_group: Vec<bool> = self.satisfied_by.iter().map(|groups| groups.contains(&group.id)).collect();
        move |live, net| {
            let candidate = Candidate { rule: &live.rule, live: Some(live), is_staged: false };
            self.query.condition.holds(&|index| {
                let term = &self.query.terms[index];
                if net.is_none() && matches!(term.test, Predicate::Within(_) | Predicate::Covers(_)) {
                    return false;
                }
                let passes = by_group[index] || self.rule_satisfies(&term.test, group, &candidate, net);
                passes != term.negated
            })
        }
    }

    pub fn query(&self) -> &Query {
        self.query
    }

    /// What the query asks about the group that the snapshot does not tell.
    pub fn doubt_about(&self, group: &Group) -> Option<String> {
        let has = |holds: fn(&Predicate) -> bool| self.query.terms.iter().any(|term| holds(&term.test));
        let is_only_an_id = group.name == group.id.as_str();
        if is_only_an_id && has(|test| matches!(test, Predicate::Group(_) | Predicate::Tag(..) | Predicate::Word(_))) {
            return Some(format!("the name and the tags of {} are unknown", group.id));
        }
        let is_nameless = group.name.ends_with(Group::NAME_IS_UNKNOWN);
        if is_nameless && has(|test| matches!(test, Predicate::Group(_) | Predicate::Word(_))) {
            return Some("the group's name will be known only during the apply".to_owned());
        }
        if self.snapshot.vpc_of(group).is_none() && has(|test| matches!(test, Predicate::Vpc(_))) {
            return Some(format!("the VPC of {} is unknown", group.name));
        }
        let lacks_interfaces = self.query.needs_usage() && self.snapshot.interfaces_of(&group.id).is_none();
        lacks_interfaces.then(|| format!("the network interfaces of {} are unknown", group.name))
    }

    /// With `only`, the peer is taken to have just that one of its ranges.
    fn rule_satisfies(&self, test: &Predicate, group: &Group, candidate: &Candidate, only: Option<&IpNet>) -> bool {
        let rule = candidate.rule;
        let key = &candidate.rule.key;
        let snapshot = self.snapshot;
        let nets = || only.map_or_else(|| snapshot.nets_of(&key.peer).unwrap_or_default(), std::slice::from_ref);
        match test {
            Predicate::Word(word) => self.mentions(word, group, candidate),
            Predicate::Port(ports) => key.traffic.ports().is_some_and(|own| own.overlaps(*ports)),
            Predicate::Protocol(protocol) => {
                key.traffic == Traffic::All
                    || (*protocol != Traffic::All && key.traffic.protocol_number() == protocol.protocol_number())
            }
            Predicate::Direction(direction) => key.direction == *direction,
            Predicate::Covers(net) | Predicate::Address(net) => nets().iter().any(|own| own.contains(net)),
            Predicate::Within(net) => nets().iter().any(|own| net.contains(own)),
            Predicate::Peer(peer) => key.peer == *peer || matches!(peer, Peer::Net(net) if nets().contains(net)),
            Predicate::PeerNamed(name) => self.is_peer_called(&key.peer, name, group),
            Predicate::Tag(key, value) => has_tag(&rule.tags, key, value.as_deref()),
            Predicate::Is(RuleState::World) => nets().iter().any(exposure::is_world),
            Predicate::Is(RuleState::Risky) => {
                nets().iter().any(exposure::is_world) && exposure::is_sensitive(key, self.review_context)
            }
            Predicate::Is(RuleState::Exposed) => {
                candidate.live.is_some_and(|live| self.exposed.has_rule(&group.id, &live.id))
            }
            Predicate::Is(RuleState::HandMade) => {
                let known = self.review_context.code.get().zip(candidate.live);
                known.is_some_and(|(code, live)| code.of_rule(group, live, snapshot).is_hand_made())
            }
            Predicate::Is(RuleState::Stale) => candidate.live.is_some_and(|live| snapshot.is_stale(live)),
            Predicate::Is(RuleState::Temporary) => rule.tags.expiry().is_some(),
            Predicate::Is(RuleState::Expired) => rule.is_overdue(self.now),
            Predicate::Is(RuleState::Staged) => candidate.is_staged,
            Predicate::Is(RuleState::Idle) => {
                candidate.live.is_some_and(|live| live.rule.key == *key && self.verdicts.can_go(&group.id, &live.id))
            }
            Predicate::Resource(_) | Predicate::Group(_) | Predicate::Vpc(_) | Predicate::Is(RuleState::Unused) => {
                false
            }
        }
    }

    fn is_peer_called(&self, peer: &Peer, pattern: &str, group: &Group) -> bool {
        let snapshot = self.snapshot;
        if snapshot.peer_name(peer, &group.id).is_some_and(|name| matches_pattern(name, pattern)) {
            return true;
        }
        let peer_group = peer.group().and_then(|id| snapshot.group(id));
        peer_group.is_some_and(|peer| is_called(peer, pattern, snapshot))
    }

    fn mentions(&self, word: &str, group: &Group, candidate: &Candidate) -> bool {
        let rule = candidate.rule;
        let key = &candidate.rule.key;
        let list = key.peer.prefix_list().and_then(|id| self.snapshot.prefix_list(id));
        let could_be_peer = word.contains(['.', ':', '/']) || is_id_like(word);
        contains(rule.description_text(), word)
            || self.snapshot.peer_name(&key.peer, &group.id).is_some_and(|name| contains(name, word))
            || key.traffic.common_name() == Some(word)
            || admits(key, word)
            || (is_id_like(word)
                && candidate.live.is_some_and(|live| live.id.aws_id().is_some_and(|id| id.contains(word))))
            || (could_be_peer && rule.peer_text().contains(word))
            || mentions_in_tags(&rule.tags, word)
            || list.is_some_and(|list| list.entries_mentioning(word).next().is_some())
    }
}

/// Whether the word is a port or a service that the rule admits. Nearly every group lets all traffic out, and nobody
/// who searches for `redis` means that.
fn admits(key: &RuleKey, word: &str) -> bool {
    if key.traffic == Traffic::All && key.direction == Direction::Out {
        return false;
    }
    if let Ok(port) = word.parse::<u16>() {
        return key.traffic.ports().is_some_and(|own| (own.first()..=own.last()).contains(&port));
    }
    let Some(service) = traffic_syntax::service(word) else { return false };
    Interval::of_traffic(service).intersection(Interval::of_traffic(key.traffic)).is_some()
}

/// IDs are random hex, so a short word such as `db` or `22` would match many by chance.
fn is_id_like(word: &str) -> bool {
    word.len() >= 6 || ["sg-", "sgr-", "pl-"].iter().any(|prefix| word.starts_with(prefix))
}

fn mentions_in_tags(tags: &Tags, word: &str) -> bool {
    tags.iter().any(|(key, value)| contains(key, word) || contains(value, word))
}

fn has_tag(tags: &Tags, key: &str, value: Option<&str>) -> bool {
    tags.iter()
        .any(|(own_key, own)| matches_pattern(own_key, key) && value.is_none_or(|value| matches_pattern(own, value)))
}

/// Equal but for case, or with `*` at either end of the pattern standing for anything.
pub(super) fn matches_pattern(text: &str, pattern: &str) -> bool {
    if !pattern.contains('*') && pattern.is_ascii() {
        return text.eq_ignore_ascii_case(pattern);
    }
    let text = text.to_lowercase();
    let core = pattern.trim_matches('*').to_lowercase();
    match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (true, true) => text.contains(&core),
        (true, false) => text.ends_with(&core),
        (false, true) => text.starts_with(&core),
        (false, false) => text == core,
    }
}

fn is_resource(interface: &Interface, pattern: &str, snapshot: &Snapshot) -> bool {
    let ids = [Some(interface.id.as_str()), interface.instance.as_deref()];
    ids.into_iter().flatten().chain(snapshot.names_of(interface)).any(|spelling| matches_pattern(spelling, pattern))
}

/// By name or `VPC/NAME`.
fn is_called(group: &Group, pattern: &str, snapshot: &Snapshot) -> bool {
    let is_in =
        |vpc| snapshot.is_in_vpc(group, vpc) || snapshot.vpc_name(group).is_some_and(|name| matches_pattern(name, vpc));
    matches_pattern(&group.name, pattern)
        || qualified_readings(pattern).any(|(vpc, name)| matches_pattern(&group.name, name) && is_in(vpc))
}

fn groups_where(snapshot: &Snapshot, mut holds: impl FnMut(&Group) -> bool) -> HashSet<&GroupId> {
    snapshot.groups().filter(|group| holds(group)).map(|group| &group.id).collect()
}

fn groups_of_interfaces(snapshot: &Snapshot, holds: impl Fn(&Interface) -> bool) -> HashSet<&GroupId> {
    let interfaces = snapshot.all_interfaces().iter().filter(|interface| holds(interface));
    interfaces.flat_map(|interface| &interface.groups).collect()
}

/// Whether the word is in the group's name, description, ID or tags, or names its VPC.
fn group_mentions(group: &Group, word: &str, snapshot: &Snapshot) -> bool {
    contains(&group.name, word)
        || qualified_readings(word).any(|(vpc, name)| snapshot.is_in_vpc(group, vpc) && contains(&group.name, name))
        || contains(&group.description, word)
        || (is_id_like(word) && group.id.as_str().contains(word))
        || snapshot.is_in_vpc(group, word)
        || mentions_in_tags(&group.tags, word)
}

/// The groups that pass the test by themselves, whatever their rules.
fn groups_satisfying<'a>(
    test: &Predicate,
    snapshot: &'a Snapshot,
    review_context: &ReviewContext,
    naming: NameMatching,
) -> HashSet<&'a GroupId> {
    match test {
        Predicate::Word(word) if naming == NameMatching::Partial => {
            let has_word = |name: Option<&str>| name.is_some_and(|name| contains(name, word));
            let mut groups = groups_satisfying(test, snapshot, review_context, NameMatching::Exact);
            groups.extend(groups_of_interfaces(snapshot, |interface| {
                snapshot.names_of(interface).any(|name| contains(name, word))
            }));
            groups.extend(groups_where(snapshot, |group| has_word(snapshot.vpc_name(group))));
            groups
        }
        Predicate::Word(word) | Predicate::Group(word) if naming == NameMatching::Fuzzy => {
            let atom = Atom::new(word, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy, false);
            let mut matcher = nucleo_matcher::Matcher::default();
            let mut buffer = Vec::new();
            let is_similar =
                |group: &Group| atom.score(Utf32Str::new(&group.name, &mut buffer), &mut matcher).is_some();
            let mut groups = groups_satisfying(test, snapshot, review_context, NameMatching::Exact);
            groups.extend(groups_where(snapshot, is_similar));
            groups
        }
        Predicate::Word(word) => {
            let mut groups = groups_where(snapshot, |group| group_mentions(group, word, snapshot));
            for interface in
                [snapshot.interfaces_with_own_name(word), snapshot.interfaces_of_workloads_called(word)].concat()
            {
                groups.extend(&interface.groups);
            }
            for placement in snapshot.placements().iter().filter(|own| own.workload.is_called(word)) {
                groups.extend(placement.groups.iter().filter_map(|id| snapshot.group(id)).map(|group| &group.id));
            }
            groups
        }
        Predicate::Group(name) => {
            groups_where(snapshot, |group| is_called(group, name, snapshot) || matches_pattern(group.id.as_str(), name))
        }
        Predicate::Vpc(name) => groups_where(snapshot, |group| {
            let own_vpc = snapshot.vpc_name(group).unwrap_or_else(|| snapshot.vpc_label(group));
            snapshot.is_in_vpc(group, name) || matches_pattern(own_vpc, name)
        }),
        Predicate::Tag(key, value) => groups_where(snapshot, |group| has_tag(&group.tags, key, value.as_deref())),
        Predicate::Address(net) if net.prefix_len() == net.max_prefix_len() => {
            groups_of_interfaces(snapshot, |interface| interface.has_address(net.addr()))
        }
        Predicate::Resource(id) => groups_of_interfaces(snapshot, |interface| is_resource(interface, id, snapshot)),
        Predicate::Is(RuleState::Unused) => {
            let usage = UsageIndex::with_evidence(snapshot, review_context);
            groups_where(snapshot, |group| !group.is_default() && usage.of(&group.id).verdict() == GroupVerdict::Unused)
        }
        _ => HashSet::new(),
    }
}
