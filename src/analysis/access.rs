//! What an interface admits: the rules of all its groups, each for as long as it will stay.
//!
//! This is the one answer to "does something else admit that?". The effect of a plan, its dangers, the order of its
//! calls, the audit, reach and the revert all ask here, so they cannot disagree.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use jiff::Timestamp;

use super::ReviewContext;
use super::coverage::{Interval, Zone, cut_all, zones};
use crate::model::{Direction, Group, GroupId, Interface, LiveRule, Rule, RuleId, RuleKey, RunId, Snapshot, time};

/// Why a rule may go at any moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unconfirmed {
    /// The run made it, and waits to be kept.
    Waiting(RunId),
    /// A run on another machine may have made it, and is reverted at this time unless it is kept.
    Colleague(Timestamp),
    /// The run took it away, and the read that still shows it may lag.
    Lagging(RunId),
    /// The run made it, and reads do not show it. They may lag, or someone has removed it.
    Unseen(RunId),
}

/// How long a rule stays if nobody does anything more. The longer is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RuleLifetime {
    Doubtful(Unconfirmed),
    Until(Timestamp),
    Permanent,
}

impl RuleLifetime {
    /// Going by the rule's own expiry alone.
    pub fn of(rule: &Rule) -> Self {
        rule.tags.expiry().map_or(Self::Permanent, Self::Until)
    }

    /// What will become of the rule, to follow "which". `None` if it stays.
    pub fn describe_end(self) -> Option<String> {
        match self {
            Self::Doubtful(Unconfirmed::Waiting(run)) => Some(format!("will be removed unless you keep run {run}")),
            Self::Doubtful(Unconfirmed::Colleague(due)) => {
                Some(format!("will be removed at {} unless a colleague keeps their run", time::rfc3339(due)))
            }
            Self::Doubtful(Unconfirmed::Lagging(run)) => {
                Some(format!("run {run} has removed, although AWS still lists it"))
            }
            Self::Doubtful(Unconfirmed::Unseen(run)) => {
                Some(format!("run {run} added, although AWS does not list it yet"))
            }
            Self::Until(expiry) => Some(format!("expires at {}", time::rfc3339(expiry))),
            Self::Permanent => None,
        }
    }
}

/// The traffic that one rule admits, and for how long.
pub struct Grant<'a> {
    pub group: &'a Group,
    pub live: &'a LiveRule,
    pub lifetime: RuleLifetime,
    pub zones: Vec<Zone>,
    traffic: Interval,
}

/// A rule that admits some traffic. Unlike a [`Grant`], it does not borrow from the snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CoveringRule {
    pub group: GroupId,
    pub rule: Rule,
    pub lifetime: RuleLifetime,
}

impl CoveringRule {
    /// For people who are looking at group `own`.
    pub fn label(&self, own: &GroupId, snapshot: &Snapshot) -> String {
        let rule = snapshot.rule_label(&self.rule, &self.group);
        if self.group == *own { rule } else { format!("{rule} of {}", snapshot.group_label(&self.group)) }
    }
}

impl Grant<'_> {
    pub fn cover(&self) -> CoveringRule {
        CoveringRule { group: self.group.id.clone(), rule: self.live.rule.clone(), lifetime: self.lifetime }
    }
}

/// What is left of some traffic after taking out all that other rules admit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remainder {
    pub direction: Direction,
    traffic: Interval,
    pub zones: Vec<Zone>,
    /// The rules that admit some of it.
    pub shared_with: Vec<CoveringRule>,
}

impl Remainder {
    /// All that a rule of `group` admits.
    pub fn whole(key: &RuleKey, group: &Group, snapshot: &Snapshot) -> Self {
        let direction = key.direction;
        let traffic = Interval::of_traffic(key.traffic);
        Self { direction, traffic, zones: zones(key, group, snapshot), shared_with: Vec::new() }
    }

    /// The traffic of a rule, with these addresses in place of its peer.
    pub fn for_nets(key: &RuleKey, nets: &[IpNet]) -> Self {
        let direction = key.direction;
        let traffic = Interval::of_traffic(key.traffic);
        Self { direction, traffic, zones: Zone::of_nets(key.traffic, nets), shared_with: Vec::new() }
    }

    /// Takes out the traffic that is admitted by the grants for which `counts` is true.
    pub fn subtract(mut self, access: &Access, counts: impl Fn(&Grant) -> bool) -> Self {
        for grant in access.grants(self.direction) {
            if self.zones.is_empty() {
                break;
            }
            let touches = |hole: &Zone| self.zones.iter().any(|zone| zone.intersection(hole).is_some());
            let is_relevant =
                self.traffic.intersection(grant.traffic).is_some() && grant.zones.iter().any(touches) && counts(grant);
            if is_relevant && cut_all(&mut self.zones, &grant.zones) {
                self.shared_with.push(grant.cover());
            }
        }
        self
    }

    /// Whether other rules admit all of it. An empty prefix list admits nothing, but nothing covers it either.
    pub fn is_covered(&self) -> bool {
        self.zones.is_empty() && !self.shared_with.is_empty()
    }

    /// Whether some packet is certain to be in both.
    pub fn meets(&self, other: &Self) -> bool {
        self.any_pair(other, |own, others| own.intersection(others).or_else(|| others.intersection(own)).is_some())
    }

    /// Whether some packet can be in both, whoever is behind a group or an unread list.
    pub fn may_meet(&self, other: &Self, snapshot: &Snapshot) -> bool {
        self.any_pair(other, |own, others| own.may_meet(others, snapshot))
    }

    fn any_pair(&self, other: &Self, holds: impl Fn(&Zone, &Zone) -> bool) -> bool {
        self.direction == other.direction
            && self.traffic.intersection(other.traffic).is_some()
            && self.zones.iter().any(|own| other.zones.iter().any(|others| holds(own, others)))
    }
}

/// The rules of some groups, with their zones worked out once.
pub struct Access<'a>(Vec<Grant<'a>>);

impl<'a> Access<'a> {
    /// A group whose rules were not read admits nothing here.
    pub fn of_groups<'i>(
        groups: impl IntoIterator<Item = &'i GroupId>,
        snapshot: &'a Snapshot,
        review_context: &ReviewContext,
    ) -> Self {
        let mut grants = Vec::new();
        for group in groups.into_iter().filter_map(|id| snapshot.group(id)) {
            grants.reserve(group.live_rules().len());
            for live in group.live_rules().iter().filter(|live| live.rule.is_readable()) {
                push_grants(&mut grants, group, live, snapshot, review_context);
            }
        }
        Self(grants)
    }

    /// Like [`Self::of_groups`], but a group that may be taken off its interface makes all its rules doubtful.
    pub fn of_attached_groups<'i>(
        groups: impl IntoIterator<Item = &'i GroupId>,
        snapshot: &'a Snapshot,
        review_context: &ReviewContext,
    ) -> Self {
        let mut access = Self::of_groups(groups, snapshot, review_context);
        for grant in &mut access.0 {
            if let Some(doubt) = review_context.unconfirmed.attachments.get(&grant.group.id) {
                grant.lifetime = RuleLifetime::Doubtful(*doubt);
            }
        }
        access
    }

    /// A rule that names a group of one of these interfaces admits that interface's addresses.
    pub fn with_members<'i>(mut self, members: impl IntoIterator<Item = &'i Interface>) -> Self {
        for member in members {
            for grant in self.0.iter_mut().filter(|grant| member.is_behind(&grant.live.rule.key.peer)) {
                grant.zones.extend(Zone::of_nets(grant.live.rule.key.traffic, &member.private_nets()));
            }
        }
        self
    }

    /// The rules that may share a packet with another. It is much quicker than comparing each with each.
    pub fn overlapping(&self) -> BTreeSet<&'a RuleId> {
        let mut hulls = Vec::with_capacity(self.0.len());
        for grant in &self.0 {
            hulls.extend(grant.zones.iter().map(|zone| (zone.hull(), grant)));
        }
        hulls.sort_unstable_by_key(|(hull, _)| hull.low);
        let mut found = BTreeSet::new();
        for (index, (hull, grant)) in hulls.iter().enumerate() {
            let within_reach = hulls[index + 1..].iter().take_while(|(later, _)| later.low <= hull.high);
            for (_, other) in within_reach {
                let is_same_way = grant.live.rule.key.direction == other.live.rule.key.direction;
                if is_same_way && grant.traffic.intersection(other.traffic).is_some() {
                    found.insert(&grant.live.id);
                    found.insert(&other.live.id);
                }
            }
        }
        found
    }

    pub fn grants(&self, direction: Direction) -> impl Iterator<Item = &Grant<'a>> {
        self.0.iter().filter(move |grant| grant.live.rule.key.direction == direction)
    }
}

/// Adds one grant for the rule, or several if the entries of its prefix list will not all stay equally long.
fn push_grants<'a>(
    grants: &mut Vec<Grant<'a>>,
    group: &'a Group,
    live: &'a LiveRule,
    snapshot: &Snapshot,
    review_context: &ReviewContext,
) {
    let key = &live.rule.key;
    let traffic = Interval::of_traffic(key.traffic);
    let lifetime = match review_context.unconfirmed.of_rule(&group.id, key) {
        Some(doubt) => RuleLifetime::Doubtful(doubt),
        None => RuleLifetime::of(&live.rule),
    };

    let entry_doubts = key.peer.prefix_list().and_then(|list| review_context.unconfirmed.entries.get(list));
    let Some((entry_doubts, nets)) = entry_doubts.zip(snapshot.nets_of(&key.peer)) else {
        grants.push(Grant { group, live, lifetime, zones: zones(key, group, snapshot), traffic });
        return;
    };

    let mut nets_by_lifetime: BTreeMap<RuleLifetime, Vec<IpNet>> = BTreeMap::new();
    for net in nets {
        let entry_lifetime = entry_doubts.get(net).map_or(lifetime, |doubt| RuleLifetime::Doubtful(*doubt));
        nets_by_lifetime.entry(entry_lifetime).or_default().push(*net);
    }
    for (lifetime, nets) in nets_by_lifetime {
        grants.push(Grant { group, live, lifetime, zones: Zone::of_nets(key.traffic, &nets), traffic });
    }
}

/// Each set of other groups that shares an interface with `group`, and on how many interfaces.
/// A group without known interfaces stands alone, since that is how it may be attached.
pub fn co_attached_groups<'a>(group: &GroupId, snapshot: &'a Snapshot) -> BTreeMap<Vec<&'a GroupId>, usize> {
    co_attached_groups_in_both(group, snapshot, snapshot)
}

/// Like [`co_attached_groups`], but leaves out the interfaces that do not have the group in `other`.
pub fn co_attached_groups_in_both<'a>(
    group: &GroupId,
    snapshot: &'a Snapshot,
    other: &Snapshot,
) -> BTreeMap<Vec<&'a GroupId>, usize> {
    let mut company = BTreeMap::new();
    let stays = |interface: &&Interface| other.interface(&interface.id).is_none_or(|twin| twin.groups.contains(group));
    for interface in snapshot.interfaces_of(group).unwrap_or_default().into_iter().filter(stays) {
        let mut others: Vec<&GroupId> = interface.groups.iter().filter(|other| *other != group).collect();
        others.sort_unstable();
        *company.entry(others).or_default() += 1;
    }
    if company.is_empty() {
        company.insert(Vec::new(), 0);
    }
    company
}
