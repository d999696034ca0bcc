//! What a run's review can tell of its revert: the dangers, and what the revert will need to know of the time before.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::Timestamp;

use super::RunToRevert;
use crate::analysis::access::{Access, Grant, Remainder, RuleLifetime};
use crate::analysis::access_path::{self, AccessPart, AccessPath, PathScope};
use crate::analysis::{Finding, ReviewContext, Severity, quota};
use crate::engine::reversal::reversal;
use crate::engine::{ApiRequest, Change, Changeset, Landed, Plan, merge};
use crate::model::{Acl, Direction, Family, Group, GroupId, InterfaceId, Known, ResourceId, Rule, Snapshot};

/// The revert would cut traffic for a moment.
const GAP: &str = "revert-gap";
/// The revert could not restore everything.
const INCOMPLETE: &str = "revert-incomplete";

/// What the review of a run hands on to its revert, through the journal.
#[derive(Clone, Debug, Default)]
pub struct RevertForecast {
    /// What admitted some of the traffic that the run's additions admit. If it goes, that traffic relies on the run.
    pub relied: Vec<AccessPart>,
    /// Whether the review warned that the revert has a gap. A gap is a moment in which traffic is cut, because something
    /// has to be removed before its replacement can be added.
    pub gap_was_reviewed: bool,
}

/// Whether [`foresee`] made this finding.
pub fn is_about_the_revert(finding: &Finding) -> bool {
    [GAP, INCOMPLETE].contains(&finding.code)
}

/// Also returns the dangers of the revert. `before` is the snapshot that the plan was made from.
pub fn foresee(
    plan: &Plan,
    before: &Snapshot,
    review_context: &ReviewContext,
    now: Timestamp,
) -> (RevertForecast, Vec<Finding>) {
    let mut after = before.clone();
    let mut landed = Vec::new();
    for change in plan.calls.iter().flat_map(|call| &call.effects) {
        change.kind().land(None, &mut after);
        landed.push(Landed { change: change.clone(), rule_id: None });
    }
    // A new group or list goes as a whole, which takes no room and leaves no gap.
    let reversal = reversal(&landed, &after, now).only(|edit| !edit.change.deletes());
    let clean_reversal = merge(&reversal, &after).clean();
    // A rule for a list that the revert makes again takes as much room as that list.
    let with_remade_lists = clean_reversal.with_new_resources(&after);
    let revert_plan = Plan::new(&clean_reversal, &with_remade_lists, review_context);

    let mut dangers: Vec<Finding> = revert_plan.gaps.iter().map(|(resource, rule)| gap(resource, rule)).collect();
    let mut obstacles = over_quota(&clean_reversal, &revert_plan, &after, review_context);
    for (resource, cause) in skipped(&landed, &reversal, &after, review_context, now) {
        obstacles.entry(resource).or_insert(cause);
    }
    for (resource, cause) in obstacles {
        let message = format!(
            "If this run is reverted, sgtui cannot put everything back, because {cause}. Fix that first, or be \
             ready to repair it by hand."
        );
        dangers.push(Finding::new(Severity::Danger, INCOMPLETE, resource, message));
    }

    let relied = overlapping_parts(&landed, before, &after, review_context);
    (RevertForecast { relied, gap_was_reviewed: !revert_plan.gaps.is_empty() }, dangers)
}

fn gap(resource: &ResourceId, rule: &Rule) -> Finding {
    let cause = match resource {
        ResourceId::Group(_) => {
            "The group is full, so a revert must remove this rule before it can put the old rule back"
        }
        ResourceId::List(_) | ResourceId::Interface(_) | ResourceId::Acl(_) => {
            "A revert must remove this before it can put back what it replaced"
        }
    };
    Finding::new(
        Severity::Danger,
        GAP,
        resource.clone(),
        format!("{cause}. That would cut traffic for a moment. To avoid it, make room first or apply without a timer."),
    )
    .on(rule)
}

/// What the revert would skip even if nothing else changed meanwhile.
fn skipped(
    landed: &[Landed],
    reversal: &Changeset,
    after: &Snapshot,
    review_context: &ReviewContext,
    now: Timestamp,
) -> Vec<(ResourceId, String)> {
    // Gaps have a danger of their own, and a revert does not look at flow logs.
    let forecast = RevertForecast { relied: Vec::new(), gap_was_reviewed: true };
    let review_context = ReviewContext { evidence: Known::default(), ..review_context.clone() };
    let revert = RunToRevert { started: now, landed: landed.to_vec(), forecast, ..RunToRevert::default() };
    revert.reduce(reversal, after, &review_context, now).skipped
}

/// The groups and ACLs that hold more than their quota, where the revert has something to add. Elsewhere such a quota
/// counts as a wrong figure, but if it is right, then AWS lets things out and not back in.
fn over_quota(
    reversal: &Changeset,
    plan: &Plan,
    after: &Snapshot,
    review_context: &ReviewContext,
) -> BTreeMap<ResourceId, String> {
    let restored = reversal.projected(after);
    let mut groups: BTreeSet<&GroupId> = BTreeSet::new();
    let mut found = BTreeMap::new();
    for (resource, edits) in reversal.by_resource() {
        match resource {
            ResourceId::Group(id) => groups.extend([id]),
            // A list that grows takes room in each group that uses it.
            ResourceId::List(id) => groups.extend(restored.rules_using(id).map(|(group, _)| &group.id)),
            ResourceId::Acl(id) => {
                let added: Vec<AccessPart> = edits.iter().flat_map(|edit| edit.change.parts_added()).collect();
                if let Some(cause) = restored.acl(id).and_then(|acl| acl_over_quota(acl, &added, after)) {
                    found.insert(resource.clone(), cause);
                }
            }
            ResourceId::Interface(_) => {}
        }
    }
    for group in groups.into_iter().filter_map(|id| restored.group(id)) {
        if let Some(cause) = group_over_quota(group, plan, after, &restored, review_context) {
            found.insert((&group.id).into(), cause);
        }
    }
    found
}

fn group_over_quota(
    group: &Group,
    plan: &Plan,
    after: &Snapshot,
    restored: &Snapshot,
    review_context: &ReviewContext,
) -> Option<String> {
    let limit = quota::stated_limit(group, after, review_context)?;
    let own_calls = plan.calls.iter().filter(|call| call.resource().group() == Some(&group.id));
    let authorizations = own_calls.filter(|call| matches!(call.request, ApiRequest::Authorize(_)));
    let authorized: Vec<&Rule> = authorizations.flat_map(|call| &call.effects).filter_map(Change::after).collect();
    for direction in Direction::BOTH {
        for family in Family::BOTH {
            let needed = quota::used(group.plain_rules(), direction, family, restored);
            let rules_after = after.group(&group.id).into_iter().flat_map(Group::plain_rules);
            let grows = needed > quota::used(rules_after, direction, family, after);
            let gets_a_rule = quota::used(authorized.iter().copied(), direction, family, restored) > 0;
            if needed > limit && (grows || gets_a_rule) {
                let direction = direction.adjective();
                return Some(format!("the group needs {needed} {direction} {family} rules, and its quota is {limit}"));
            }
        }
    }
    None
}

fn acl_over_quota(acl: &Acl, added: &[AccessPart], snapshot: &Snapshot) -> Option<String> {
    let limit = *snapshot.acl_quota.get()? as usize;
    for part in added {
        let AccessPart::Deny { direction, net, .. } = part else { continue };
        let needed = acl.entries_for(*direction, Family::of(net)).count();
        if needed > limit {
            return Some(format!("the ACL needs {needed} {} entries, and its quota is {limit}", direction.adjective()));
        }
    }
    None
}

/// The parts of every lasting access path that shares traffic with a path that the run adds.
fn overlapping_parts(
    landed: &[Landed],
    before: &Snapshot,
    after: &Snapshot,
    review_context: &ReviewContext,
) -> Vec<AccessPart> {
    let resources: BTreeSet<ResourceId> = landed.iter().map(|landed| landed.change.resource()).collect();
    let mut moved = Vec::new();
    for resource in &resources {
        if let ResourceId::Interface(id) = resource {
            moved.push(id.clone());
        }
    }

    let mut overlaps = Overlaps { before, after, moved, parts: Vec::new(), seen: HashSet::new() };
    for resource in &resources {
        let mut gained = access_path::only_in(resource, after, before);
        // The rules of a new group admit nothing until it is attached, which is a path of its own.
        gained.retain(|path| !(path.group.id.is_staged() && path.via == PathScope::Whole));
        for alike in gained.chunk_by(|one, other| one.group.id == other.group.id && one.via == other.via) {
            overlaps.collect(alike, review_context);
        }
    }
    overlaps.parts
}

/// Collects the parts that overlap what a run adds, each once.
struct Overlaps<'a> {
    before: &'a Snapshot,
    after: &'a Snapshot,
    /// The interfaces whose groups the run changes.
    moved: Vec<InterfaceId>,
    parts: Vec<AccessPart>,
    seen: HashSet<AccessPart>,
}

impl Overlaps<'_> {
    fn add(&mut self, part: AccessPart) {
        if self.seen.insert(part.clone()) {
            self.parts.push(part);
        }
    }

    /// `gained` are paths of one group that apply at the same interfaces.
    fn collect(&mut self, gained: &[AccessPath], review_context: &ReviewContext) {
        let Some(first) = gained.first() else { return };
        let before = self.before;
        let interfaces = first.interfaces(self.after);
        let interfaces: Vec<_> = interfaces.iter().filter_map(|interface| before.interface(&interface.id)).collect();
        let mut groups: BTreeSet<&GroupId> = interfaces.iter().flat_map(|interface| &interface.groups).collect();
        if interfaces.is_empty() {
            groups.insert(&first.group.id);
        }

        let access = Access::of_groups(groups, before, review_context);
        let mut other_groups = BTreeSet::new();
        for path in gained {
            let traffic = path.traffic_with_members(self.after, &self.moved);
            for grant in access.grants(traffic.direction).filter(|grant| grant.lifetime == RuleLifetime::Permanent) {
                let overlaps = self.collect_rule(grant, &traffic);
                // Detaching the group that gains the path would end both paths at once.
                if overlaps && grant.group.id != first.group.id {
                    other_groups.insert(&grant.group.id);
                }
            }
        }
        for interface in interfaces {
            for group in interface.groups.iter().filter(|group| other_groups.contains(group)) {
                self.add(AccessPart::Attachment { interface: interface.id.clone(), group: group.clone() });
            }
        }
    }

    /// Adds the rule if it admits some of the traffic, with the entries and members by which it does. Says whether it does.
    fn collect_rule(&mut self, grant: &Grant, traffic: &Remainder) -> bool {
        let before = self.before;
        let rule = &grant.live.rule;
        let key = &rule.key;
        let mut overlaps = traffic.meets(&Remainder::whole(key, grant.group, before));

        if overlaps && let Some(list) = key.peer.prefix_list() {
            for net in before.nets_of(&key.peer).unwrap_or_default() {
                if traffic.meets(&Remainder::for_nets(key, &[*net])) {
                    self.add(AccessPart::Entry { list: list.clone(), net: *net });
                }
            }
        }
        if let Some(peer) = key.peer.group() {
            let members: Vec<_> = self.moved.iter().filter_map(|id| before.interface(id)).collect();
            for member in members.into_iter().filter(|member| member.is_behind(&key.peer)) {
                if traffic.meets(&Remainder::for_nets(key, &member.private_nets())) {
                    self.add(AccessPart::Attachment { interface: member.id.clone(), group: peer.clone() });
                    overlaps = true;
                }
            }
        }
        if overlaps {
            self.add(AccessPart::Rule { group: grant.group.id.clone(), rule: rule.clone() });
        }
        overlaps
    }
}
