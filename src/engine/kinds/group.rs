//! Changes to a whole group: creating, deleting and tagging it.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use jiff::Timestamp;

use super::{ChangeKind, EditedPart, RemainingChange, RuleOp};
use crate::analysis::access_path::AccessPart;
use crate::engine::merge::{MergeOutcome, merge_tags};
use crate::engine::plan::{CallPhase, tag_calls};
use crate::engine::reversal::Reversal;
use crate::engine::{
    ApiRequest, Call, Change, ChangeVerb, Changeset, Edit, IdBinding, Plan, Precondition, ReadSet, Receipt,
};
use crate::model::{
    Direction, Group, GroupId, Interface, LiveRule, Peer, ResourceId, Rule, RuleId, RuleKey, Snapshot, Tags, Traffic,
};

/// A change to a group as a whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupChange {
    pub group: GroupId,
    pub op: GroupOp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupOp {
    /// The group holds the rules that EC2 will give it.
    Create(Box<Group>),
    /// The group as it was when staged, rules and all.
    Delete(Box<Group>),
    Tag {
        before: Tags,
        after: Tags,
    },
}

/// The real group with the name and VPC of a staged one.
pub fn twin_of<'a>(new: &Group, snapshot: &'a Snapshot) -> Option<&'a Group> {
    snapshot.groups().find(|live| !live.id.is_staged() && live.has_same_name_as(new))
}

impl GroupChange {
    fn with(&self, op: GroupOp) -> Change {
        Change::of_group(&self.group, op)
    }

    fn retagging(&self, before: &Tags, after: &Tags) -> Option<Change> {
        (before != after).then(|| self.with(GroupOp::Tag { before: before.clone(), after: after.clone() }))
    }
}

impl ChangeKind for GroupChange {
    fn resource(&self) -> ResourceId {
        (&self.group).into()
    }

    fn verb(&self) -> ChangeVerb {
        match self.op {
            GroupOp::Create(_) => ChangeVerb::Add,
            GroupOp::Delete(_) => ChangeVerb::Remove,
            GroupOp::Tag { .. } => ChangeVerb::Change,
        }
    }

    fn subject(&self) -> String {
        "the group change".to_owned()
    }

    fn want(&self, read_set: &mut ReadSet) {
        match self.op {
            GroupOp::Delete(_) => read_set.add(ReadSet::to_delete()),
            GroupOp::Create(_) | GroupOp::Tag { .. } => self.want_seen(read_set),
        }
    }

    fn want_seen(&self, read_set: &mut ReadSet) {
        match &self.op {
            GroupOp::Create(new) if self.group.is_staged() => read_set.add_group(&new.name),
            _ => read_set.add_id(&self.group),
        }
    }

    fn noop_error_codes(&self) -> &'static [&'static str] {
        if self.verb() == ChangeVerb::Remove { &["InvalidGroup.NotFound"] } else { &[] }
    }

    fn merge(&self, _: &[Edit], snapshot: &Snapshot) -> MergeOutcome {
        let group = match (&self.op, snapshot.group(&self.group)) {
            (GroupOp::Delete(_), None) if snapshot.lacks(&self.group) => return MergeOutcome::Done,
            (_, None) if snapshot.lacks(&self.group) => return MergeOutcome::dead_end("the group has been deleted"),
            (_, Some(group)) if group.rules.is_read() => group,
            _ => return MergeOutcome::Keep(self.with(self.op.clone())),
        };
        match &self.op {
            // A run that made the same group has filled its blank.
            GroupOp::Create(_) if !self.group.is_staged() => MergeOutcome::Done,
            GroupOp::Create(new) if twin_of(new, snapshot).is_some() => {
                MergeOutcome::dead_end("another group has that name now")
            }
            GroupOp::Create(_) => MergeOutcome::Keep(self.with(self.op.clone())),
            GroupOp::Delete(image) => {
                let delete = self.with(GroupOp::Delete(Box::new(group.clone())));
                // A rule that has gone was going anyway. One that came or changed is someone's work.
                let was_seen = |rule: &Rule| image.rules_with_key(&rule.key).iter().any(|seen| seen.rule.same_as(rule));
                // What an isolation allows must not keep it from being lifted.
                if group.plain_rules().all(was_seen) || group.isolates() {
                    MergeOutcome::Keep(delete)
                } else {
                    MergeOutcome::conflict(
                        "someone has changed the group's rules since you staged this",
                        None,
                        [delete],
                    )
                }
            }
            GroupOp::Tag { before, after } => match merge_tags(before, after, &group.tags) {
                (tags, true) => MergeOutcome::conflict(
                    "someone has changed the same tag since you staged this",
                    None,
                    self.retagging(&group.tags, &tags),
                ),
                (tags, false) => self.retagging(&group.tags, &tags).map_or(MergeOutcome::Done, MergeOutcome::Keep),
            },
        }
    }

    fn parts_added(&self) -> Vec<AccessPart> {
        // A new group is on no interface, so its rules admit nothing yet.
        Vec::new()
    }

    fn parts_removed(&self) -> Vec<AccessPart> {
        // Only a group that is on no interface can be deleted.
        Vec::new()
    }

    fn claims(&self) -> Vec<EditedPart> {
        match &self.op {
            GroupOp::Tag { before, after } => {
                before.differing_keys(after).into_iter().map(|key| EditedPart::Tag(key.into())).collect()
            }
            GroupOp::Create(_) | GroupOp::Delete(_) => vec![EditedPart::Existence],
        }
    }

    fn builds_on(&self, earlier: &Change) -> bool {
        match earlier {
            Change::Group(earlier) => match (&self.op, &earlier.op) {
                (GroupOp::Create(new), GroupOp::Delete(old)) => new.has_same_name_as(old),
                _ if earlier.group != self.group => false,
                (GroupOp::Tag { before, after }, GroupOp::Tag { before: first, after: second }) => {
                    !before.differing_keys(after).is_disjoint(&first.differing_keys(second))
                }
                _ => true,
            },
            Change::Rule(earlier) => earlier.group == self.group && !matches!(self.op, GroupOp::Tag { .. }),
            Change::Attachment(moved) => self.verb() == ChangeVerb::Remove && moved.moves(&self.group),
            Change::List(_) | Change::Acl(_) | Change::Mark(_) => false,
        }
    }

    fn seen_in(&self, snapshot: &Snapshot) -> Option<Receipt> {
        match &self.op {
            GroupOp::Create(new) => {
                let real = if self.group.is_staged() { twin_of(new, snapshot) } else { snapshot.group(&self.group) }?;
                let id = |rule: &Rule| Some(real.rule_with_key(&rule.key)?.id.clone());
                let rule_ids: Vec<_> = new.plain_rules().map(id).collect();
                // Rules can show later than their group, and the calls that change them need their IDs.
                let shows_rules = rule_ids.first().is_none_or(Option::is_some);
                shows_rules.then(|| Receipt { made: Some((&real.id).into()), rule_ids, ..Receipt::default() })
            }
            GroupOp::Delete(_) => snapshot.lacks(&self.group).then(Receipt::default),
            GroupOp::Tag { before, after } => {
                snapshot.group(&self.group)?.tags.shows(before, after).then(Receipt::default)
            }
        }
    }

    fn is_lacking(&self, _: Option<&RuleId>, read: &Snapshot, known: &Snapshot) -> bool {
        match (&self.op, known.group(&self.group)) {
            (GroupOp::Create(_), _) => known.lacks(&self.group),
            (GroupOp::Delete(_), group) => group.is_some(),
            (GroupOp::Tag { before, after }, Some(group)) => {
                group.tags.shows(after, before) || read.group(&self.group).is_none_or(|seen| seen.tags != group.tags)
            }
            (GroupOp::Tag { .. }, None) => false,
        }
    }

    fn land(&self, _: Option<&RuleId>, snapshot: &mut Snapshot) {
        match &self.op {
            GroupOp::Create(new) => snapshot.insert_if_new(Arc::new((**new).clone())),
            GroupOp::Delete(_) => snapshot.remove(&self.group),
            GroupOp::Tag { before, after } => {
                if let Some(group) = snapshot.group_mut(&self.group) {
                    group.tags = merge_tags(before, after, &group.tags).0;
                }
            }
        }
    }

    fn left_after(&self, landed: &Change) -> RemainingChange {
        match (&self.op, landed.group_op()) {
            (GroupOp::Create(_), Some(GroupOp::Create(_))) | (_, Some(GroupOp::Delete(_))) => RemainingChange::Nothing,
            (GroupOp::Tag { before, after }, Some(GroupOp::Tag { before: old, after: new })) => {
                self.retagging(&merge_tags(old, new, before).0, &merge_tags(old, new, after).0).into()
            }
            _ => RemainingChange::All,
        }
    }

    fn reverse(&self, _: Option<&RuleId>, reversal: &mut Reversal) {
        match &self.op {
            GroupOp::Create(_) => reversal.delete_as_left(self),
            GroupOp::Delete(image) => reversal.recreate(image),
            GroupOp::Tag { before, after } => {
                // Removing and setting tags are two calls: they go back from the last state to the first.
                let earlier =
                    reversal.take(&self.group, |change| matches!(change.group_op(), Some(GroupOp::Tag { .. })));
                reversal.push(match earlier.as_ref().and_then(Change::group_op) {
                    Some(GroupOp::Tag { before: last, after: first }) => {
                        self.retagging(&merge_tags(before, after, last).0, first)
                    }
                    _ => self.retagging(after, before),
                });
            }
        }
    }

    fn bound(&self, binding: &IdBinding) -> Change {
        let image = |group: &Group| {
            let header = Group { id: binding.group(&group.id), ..group.clone() };
            let rules = group.live_rules().iter().map(|live| binding.live(&group.id, live));
            Box::new(if group.rules.is_read() { header.with_rules(rules.collect()) } else { header })
        };
        let op = match &self.op {
            GroupOp::Create(new) => GroupOp::Create(image(new)),
            GroupOp::Delete(old) => GroupOp::Delete(image(old)),
            tag @ GroupOp::Tag { .. } => tag.clone(),
        };
        Change::of_group(&binding.group(&self.group), op)
    }
}

/// The edits that create a group like `wanted`. If it has rules they replace those that EC2 gives a new group.
pub fn creation(wanted: &Group, snapshot: &Snapshot, now: Timestamp) -> (GroupId, Changeset) {
    // The blank is in the payloads, so it must be the same each time for the digest to be.
    let id = GroupId::staged(&wanted.name, crate::engine::fingerprint::of_new_group(wanted));
    let tags = wanted.tags.settable();
    let owner = snapshot.account.clone();
    let new = Group { id: id.clone(), tags, owner, ..wanted.clone() }.with_rules(default_rules(wanted, snapshot));

    let mut changes = vec![Change::of_group(&id, GroupOp::Create(Box::new(new.clone())))];
    if wanted.rules.is_read() {
        for default in new.live_rules() {
            if wanted.rule_with_key(&default.rule.key).is_none() {
                changes.push(Change::of_rule(&id, RuleOp::Remove(default.clone())));
            }
        }
        for live in wanted.live_rules() {
            // A group can hold two spellings of one range. The copy gets only one.
            let is_the_first_of_its_key = wanted.rule_with_key(&live.rule.key) == Some(live);
            if is_the_first_of_its_key && live.rule.is_readable() {
                let rule = live.rule.tagged(live.rule.tags.settable());
                let default = new.rule_with_key(&rule.key).cloned();
                changes.extend(Change::between(&id, default, Some(rule)));
            }
        }
    }
    let own_references = IdBinding::new(&wanted.id, &id);
    let edits = changes.iter().map(|change| Edit::new(change.bound(&own_references), now)).collect();
    (id, edits)
}

/// The rules that EC2 gives a new group: all outbound traffic, for each address family of its VPC.
fn default_rules(group: &Group, snapshot: &Snapshot) -> Vec<LiveRule> {
    let mut everywhere: Vec<IpNet> = vec![Ipv4Net::default().into()];
    if snapshot.has_ipv6(group).unwrap_or_else(|| seems_to_have_ipv6(group, snapshot)) {
        everywhere.push(Ipv6Net::default().into());
    }
    let mut rules = Vec::new();
    for (number, net) in everywhere.into_iter().enumerate() {
        let key = RuleKey { direction: Direction::Out, traffic: Traffic::All, peer: Peer::Net(net) };
        rules.push(LiveRule::new(RuleId::Unnamed(number), Rule::new(key)));
    }
    rules
}

/// For a group whose VPC could not be read. An interface or the default group may still show that it has IPv6.
fn seems_to_have_ipv6(group: &Group, snapshot: &Snapshot) -> bool {
    let has_ipv6_address = |eni: &Interface| eni.vpc == group.vpc && eni.addresses.iter().any(IpAddr::is_ipv6);
    let all_of_ipv6 = Peer::Net(Ipv6Net::default().into());
    let is_ipv6_egress = |rule: &Rule| rule.key.direction == Direction::Out && rule.key.peer == all_of_ipv6;
    let default_groups = snapshot.groups().filter(|other| other.vpc == group.vpc && other.is_default());
    snapshot.all_interfaces().iter().any(has_ipv6_address)
        || default_groups.flat_map(Group::plain_rules).any(is_ipv6_egress)
}

/// Adds the calls on whole groups, and returns the removals of rules that deleting some of them takes.
pub fn calls(changeset: &Changeset, plan: &mut Plan) -> Vec<Change> {
    let mut to_delete = Vec::new();
    for change in changeset.changes() {
        let Change::Group(GroupChange { group, op }) = change else { continue };
        match op {
            GroupOp::Create(_) => {
                let call = Call::new(ApiRequest::CreateGroup, CallPhase::Create, vec![change.clone()]);
                plan.calls.push(call.giving([Precondition::Exists(group.into())]));
            }
            GroupOp::Delete(image) => {
                let removed: Vec<_> =
                    changeset.of(group).iter().filter_map(|edit| Some(&edit.change.before()?.id)).collect();
                to_delete.push(without_rules(image, |live| removed.contains(&&live.id)));
            }
            GroupOp::Tag { before, after } => {
                let effect = |before, after| Change::of_group(group, GroupOp::Tag { before, after });
                plan.calls.extend(tag_calls(before, after, effect));
            }
        }
    }
    let removals = break_circles(&mut to_delete);
    for group in to_delete {
        let id = group.id.clone();
        let named = group.plain_rules().filter_map(|rule| rule.key.peer.resource());
        let released: Vec<Precondition> =
            named.filter(|peer| peer.group() != Some(&id)).map(Precondition::Released).collect();
        let deletion = Change::of_group(&id, GroupOp::Delete(Box::new(group)));
        let call = Call::new(ApiRequest::DeleteGroup, CallPhase::Delete, vec![deletion]);
        plan.calls.push(call.needing([Precondition::Released((&id).into())]).giving(released));
    }
    removals
}

fn peers(group: &Group) -> impl Iterator<Item = &GroupId> {
    group.plain_rules().filter_map(|rule| rule.key.peer.group()).filter(|peer| **peer != group.id)
}

fn without_rules(group: &Group, goes: impl Fn(&LiveRule) -> bool) -> Group {
    group.clone().with_rules(group.live_rules().iter().filter(|live| !goes(live)).cloned().collect())
}

/// EC2 deletes no group that another names, so of groups that name each other one must let go first.
fn break_circles(to_delete: &mut [Group]) -> Vec<Change> {
    let mut waiting: Vec<usize> = (0..to_delete.len()).collect();
    let mut removals = Vec::new();
    while let Some(&first) = waiting.first() {
        let is_held = |index: usize| {
            waiting.iter().any(|other| peers(&to_delete[*other]).any(|peer| *peer == to_delete[index].id))
        };
        if let Some(free) = waiting.iter().position(|index| !is_held(*index)) {
            waiting.remove(free);
            continue;
        }
        let held = to_delete[first].id.clone();
        let names_it = |live: &LiveRule| live.rule.key.peer.group() == Some(&held);
        for &index in &waiting[1..] {
            let holding = to_delete[index].live_rules().iter().filter(|live| names_it(live));
            removals.extend(holding.map(|live| Change::of_rule(&to_delete[index].id, RuleOp::Remove(live.clone()))));
            to_delete[index] = without_rules(&to_delete[index], names_it);
        }
    }
    removals
}
