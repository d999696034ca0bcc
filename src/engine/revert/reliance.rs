//! Keeps what traffic from before the run has come to rely on. It is one algorithm for every kind of resource:
//!
//! 1. The baseline is what the run removed, and what admitted the same traffic as its additions.
//! 2. A part of the baseline is missing if it will not be there after the revert, because its edit was skipped or
//!    because a colleague removed it.
//! 3. What a missing part's access paths admitted, and nothing will admit after the revert, is a shortfall. So is what a
//!    part that the revert puts back no longer admits, because a later run has removed another part of its path.
//! 4. An edit may not take away an access path that carries some of a shortfall.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use ipnet::IpNet;
use jiff::Timestamp;

use super::RunToRevert;
use super::builder::RevertBuilder;
use crate::analysis::ReviewContext;
use crate::analysis::access::{Access, Remainder, RuleLifetime, Unconfirmed};
use crate::analysis::access_path::{AccessPart, AccessPath, PathScope};
use crate::engine::{AttachmentChange, Change, Changeset, IdBinding, RuleOp};
use crate::model::{AclEntry, Group, GroupId, Interface, InterfaceId, ListEntry, PrefixList, Rule, Snapshot};

/// How a part came into the baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum BaselineRole {
    /// The run may have put a group in the place of addresses, so any overlap that is possible counts.
    RemovedByTheRun,
    /// It admitted the same traffic as something that the run added. Only an overlap that is certain counts.
    Overlapping,
}

/// What was in force before the run, and must still be after the revert.
pub struct Baseline {
    parts: Vec<(AccessPart, BaselineRole)>,
    /// What is live, with the whole run taken back and every part put in.
    state: Snapshot,
    /// The interfaces whose groups the revert changes.
    moved: Vec<InterfaceId>,
    /// Whether a later run has removed a part. Its review could not name the paths that this run had cut already, so
    /// putting back what this run removed may not bring their traffic back.
    has_lost_a_part: bool,
}

/// Interfaces that have the same groups, or a group that is on no known interface.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct InterfaceClass {
    /// An interface whose groups the revert changes is a place of its own.
    moved: Option<InterfaceId>,
    groups_now: Vec<GroupId>,
    groups_after: Vec<GroupId>,
}

/// Traffic that `rule` admitted before the run, and that nothing as lasting admits after the revert.
struct Shortfall<'a> {
    traffic: Remainder,
    rule: &'a Rule,
    role: BaselineRole,
}

/// What one place admits after the revert, and what it lacks.
struct PlaceAfter<'a> {
    access: Access<'a>,
    shortfalls: Vec<Shortfall<'a>>,
}

impl Baseline {
    /// `reversal` is all that is left to take back, merged with `snapshot`.
    pub fn new(revert: &RunToRevert, reversal: &Changeset, snapshot: &Snapshot) -> Self {
        let mut bindings = revert.remade.clone();
        let mut parts = Vec::new();
        for landed in &revert.landed {
            let change = &landed.change;
            if change.deletes()
                && let Some(creation) = reversal.changes().find(|new| new.remakes(change))
            {
                bindings.push(IdBinding::new(change.resource(), creation.resource()));
            }
            parts.extend(change.parts_removed().into_iter().map(|part| (part, BaselineRole::RemovedByTheRun)));
        }
        parts.extend(revert.forecast.relied.iter().map(|part| (part.clone(), BaselineRole::Overlapping)));
        for binding in &bindings {
            for (part, _) in &mut parts {
                *part = bound(part, binding);
            }
        }

        let mut state = reversal.projected(snapshot);
        for (part, _) in &parts {
            put_back(part, &mut state);
        }

        // The review of a later run has told the user what that run takes away, so those parts are not missed. They stay
        // in `state`, because that review said nothing of a path that a colleague had already cut at another part.
        let given_up = identities_removed_by(&revert.since);
        let has_lost_a_part = parts.iter().any(|(part, _)| given_up.contains(&part.identity()));
        parts.retain(|(part, _)| !given_up.contains(&part.identity()));

        // What an earlier run added while it waited was never there to stay.
        let lapsed = identities_removed_by(&revert.reverted_since);
        parts.retain(|(part, _)| !lapsed.contains(&part.identity()));
        Self { parts, state, moved: reversal.moved_interfaces(), has_lost_a_part }
    }

    /// Finds one edit that takes away what is relied on, and keeps that. Says whether there was one.
    pub fn keep_what_is_relied_on(
        &self,
        draft: &mut RevertBuilder,
        review_context: &ReviewContext,
        now: Timestamp,
    ) -> bool {
        let after = draft.edits.projected(&draft.snapshot);
        let missing: Vec<&(AccessPart, BaselineRole)> =
            self.parts.iter().filter(|(part, _)| is_missing(part, &after, review_context)).collect();
        let mut at_risk = missing.clone();
        if self.has_lost_a_part {
            let removed = self.parts.iter().filter(|(_, role)| *role == BaselineRole::RemovedByTheRun);
            at_risk.extend(removed.filter(|part| !missing.contains(part)));
        }
        if at_risk.is_empty() {
            return false;
        }

        // A rule that names a group says nothing of an interface that has joined or left it, so these count by address.
        let mut members = self.moved.clone();
        for (part, _) in &missing {
            if let AccessPart::Attachment { interface, .. } = part {
                members.push(interface.clone());
            }
        }

        let mut places: BTreeMap<InterfaceClass, PlaceAfter> = BTreeMap::new();
        for (part, role) in &at_risk {
            for path in part.paths(&self.state).into_iter().filter(|path| !path.rule.is_overdue(now)) {
                let traffic = path.traffic_with_members(&self.state, &members);
                for place in self.places_of(&path, &draft.snapshot, &after) {
                    let at = places.entry(place).or_insert_with_key(|place| {
                        let access = Access::of_attached_groups(&place.groups_after, &after, review_context);
                        let access = access.with_members(members.iter().filter_map(|id| after.interface(id)));
                        PlaceAfter { access, shortfalls: Vec::new() }
                    });
                    let traffic = at.unmet(traffic.clone(), path.rule);
                    if !traffic.zones.is_empty() {
                        at.shortfalls.push(Shortfall { traffic, rule: path.rule, role: *role });
                    }
                }
            }
        }

        let why_it_stays = |part: &AccessPart| {
            if let Some(range) = missing_deny_around(part, &missing) {
                return Some(format!(
                    "the block of {range} cannot be put back, and it covered some of these addresses"
                ));
            }
            let rule = relying_rule(part, &places, &draft.snapshot, &members)?;
            Some(format!("it now carries traffic that the rule {} allowed before the run", rule.key))
        };
        let relied_on = draft.edits.edits().find_map(|edit| {
            let cause = edit.change.parts_removed().iter().find_map(why_it_stays)?;
            Some((edit.clone(), cause))
        });
        let Some((edit, cause)) = relied_on else { return false };
        draft.drop_removals(&edit, &cause);
        true
    }

    /// Where a path of the baseline applied.
    fn places_of(&self, path: &AccessPath, snapshot: &Snapshot, after: &Snapshot) -> BTreeSet<InterfaceClass> {
        let interfaces = path.interfaces(&self.state);
        if interfaces.is_empty() {
            let alone = vec![path.group.id.clone()];
            return BTreeSet::from([InterfaceClass { moved: None, groups_now: alone.clone(), groups_after: alone }]);
        }
        let place_of = |interface: &Interface| InterfaceClass {
            moved: self.moved.iter().find(|id| **id == interface.id).cloned(),
            groups_now: snapshot.interface(&interface.id).unwrap_or(interface).groups.clone(),
            groups_after: after.interface(&interface.id).unwrap_or(interface).groups.clone(),
        };
        // No traffic passes between an interface and itself.
        let is_the_peer = |interface: &Interface| matches!(&path.via, PathScope::Member(id) if *id == interface.id);
        interfaces.into_iter().filter(|interface| !is_the_peer(interface)).map(place_of).collect()
    }
}

impl InterfaceClass {
    /// Whether a path that is live now would apply here if the revert kept it.
    fn is_served_by(&self, path: &AccessPath) -> bool {
        match &path.via {
            PathScope::At(interface) => self.moved.as_ref() == Some(interface),
            PathScope::Whole | PathScope::Entries(_) | PathScope::Member(_) => {
                self.groups_now.contains(&path.group.id) || self.groups_after.contains(&path.group.id)
            }
        }
    }
}

impl PlaceAfter<'_> {
    /// What is left of the traffic beyond the rules that last as long as `rule`.
    fn unmet(&self, traffic: Remainder, rule: &Rule) -> Remainder {
        traffic.subtract(&self.access, |grant| grant.lifetime >= RuleLifetime::of(rule))
    }
}

fn identities_removed_by(changes: &[Change]) -> HashSet<AccessPart> {
    changes.iter().flat_map(Change::parts_removed).map(|part| part.identity()).collect()
}

/// The rule from before the run whose traffic would be cut without `part`.
fn relying_rule<'a>(
    part: &AccessPart,
    places: &BTreeMap<InterfaceClass, PlaceAfter<'a>>,
    snapshot: &Snapshot,
    members: &[InterfaceId],
) -> Option<&'a Rule> {
    for path in part.paths(snapshot) {
        let traffic = path.traffic_with_members(snapshot, members);
        for (_, at) in places.iter().filter(|(place, _)| place.is_served_by(&path)) {
            for shortfall in &at.shortfalls {
                let overlaps = |lost: &Remainder| match shortfall.role {
                    BaselineRole::RemovedByTheRun => lost.may_meet(&shortfall.traffic, snapshot),
                    BaselineRole::Overlapping => lost.meets(&shortfall.traffic),
                };
                // The first test is quick, and rules out most pairs.
                if overlaps(&traffic) && overlaps(&at.unmet(traffic.clone(), shortfall.rule)) {
                    return Some(shortfall.rule);
                }
            }
        }
    }
    None
}

/// A deny makes no access path. It is relied on if it blocks addresses that a missing deny blocked before the run.
fn missing_deny_around(part: &AccessPart, missing: &[&(AccessPart, BaselineRole)]) -> Option<IpNet> {
    let AccessPart::Deny { acl, direction, net } = part else { return None };
    for (other, _) in missing {
        if let AccessPart::Deny { acl: other_acl, direction: other_direction, net: range } = other
            && other_acl == acl
            && other_direction == direction
            && (range.contains(net) || net.contains(range))
        {
            return Some(*range);
        }
    }
    None
}

/// Whether `state` is known to lack the part, or has it only for a shorter time.
fn is_missing(part: &AccessPart, state: &Snapshot, review_context: &ReviewContext) -> bool {
    match part {
        AccessPart::Rule { group, rule } => {
            let is_unseen =
                matches!(review_context.unconfirmed.of_rule(group, &rule.key), Some(Unconfirmed::Unseen(_)));
            let live = state.group(group).and_then(|group| group.rule_with_key(&rule.key));
            is_unseen || live.is_none_or(|live| RuleLifetime::of(&live.rule) < RuleLifetime::of(rule))
        }
        AccessPart::Entry { list, net } => match state.prefix_list(list) {
            Some(list) => list.entries.is_read() && !list.has(net),
            None => state.lacks_list(list),
        },
        AccessPart::Attachment { interface, group } => {
            state.interface(interface).is_some_and(|interface| !interface.groups.contains(group))
        }
        AccessPart::Deny { acl, direction, net } => state.acl(acl).is_some_and(|acl| {
            let is_it = |entry: &AclEntry| entry.is_block() && entry.direction == *direction && entry.net == *net;
            !acl.entries.iter().any(is_it) && acl.blocks_of(*direction, *net).next().is_none()
        }),
    }
}

/// Puts the part into `state`. If its group or list has been deleted, an empty one takes its place.
fn put_back(part: &AccessPart, state: &mut Snapshot) {
    match part {
        AccessPart::Rule { group, rule } => {
            if state.group(group).is_none() {
                state.insert(Group { id: group.clone(), ..Group::default() }.with_rules(Vec::new()));
            }
            Change::of_rule(group, RuleOp::Add(rule.clone())).kind().land(None, state);
        }
        AccessPart::Entry { list, net } => {
            let Some(lists) = state.lists_mut() else { return };
            let empty = || PrefixList { id: list.clone(), ..PrefixList::default() }.with_entries([]);
            let list = lists.entry(list.clone()).or_insert_with(empty);
            list.put(&ListEntry::new(*net, ""));
        }
        AccessPart::Attachment { interface, group } => {
            let Some(live) = state.interface(interface) else { return };
            let with_group = live.groups.iter().chain([group]);
            if let Some(attach) = AttachmentChange::between(interface, &live.groups, with_group) {
                attach.kind().land(None, state);
            }
        }
        // No access path depends on an ACL.
        AccessPart::Deny { .. } => {}
    }
}

/// The same part, of a group or list that has another ID now.
fn bound(part: &AccessPart, binding: &IdBinding) -> AccessPart {
    match part {
        AccessPart::Rule { group, rule } => AccessPart::Rule { group: binding.group(group), rule: binding.rule(rule) },
        AccessPart::Entry { list, net } => AccessPart::Entry { list: binding.list(list), net: *net },
        AccessPart::Attachment { interface, group } => {
            AccessPart::Attachment { interface: interface.clone(), group: binding.group(group) }
        }
        AccessPart::Deny { .. } => part.clone(),
    }
}
