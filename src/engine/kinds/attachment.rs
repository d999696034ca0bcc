//! Changes to the groups of a network interface. EC2 replaces the whole set, so they are merged group by group.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{ChangeKind, EditedPart, RemainingChange};
use crate::analysis::access_path::AccessPart;
use crate::engine::merge::MergeOutcome;
use crate::engine::plan::{ApiRequest, Call, CallPhase, Plan, Precondition};
use crate::engine::reversal::Reversal;
use crate::engine::{Change, ChangeVerb, Changeset, Edit, IdBinding, ReadSet, Receipt};
use crate::model::{Group, GroupId, InterfaceId, ResourceId, RuleId, Snapshot};

/// The groups of one interface, before and after.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AttachmentChange {
    pub interface: InterfaceId,
    pub before: Vec<GroupId>,
    pub after: Vec<GroupId>,
    /// The interface is to have these and no others, as when it is isolated.
    pub is_exclusive: bool,
}

impl AttachmentChange {
    /// The change from one set of groups to another, if they differ.
    pub fn between<'a>(
        interface: &InterfaceId,
        before: &[GroupId],
        after: impl IntoIterator<Item = &'a GroupId>,
    ) -> Option<Change> {
        Self { interface: interface.clone(), before: sorted(before), after: sorted(after), is_exclusive: false }
            .unless_empty()
    }

    /// The change that leaves the interface with this group and no other, unless it is so already.
    pub fn to_only(interface: &InterfaceId, before: &[GroupId], group: &GroupId) -> Option<Change> {
        Self { interface: interface.clone(), before: sorted(before), after: vec![group.clone()], is_exclusive: true }
            .unless_empty()
    }

    /// The same change between other sets of groups, if they differ.
    fn revised<'a>(&self, before: &[GroupId], after: impl IntoIterator<Item = &'a GroupId>) -> Option<Change> {
        Self { before: sorted(before), after: sorted(after), ..self.clone() }.unless_empty()
    }

    fn unless_empty(self) -> Option<Change> {
        (self.before != self.after).then_some(Change::Attachment(self))
    }

    pub fn attached(&self) -> impl Iterator<Item = &GroupId> {
        self.after.iter().filter(|id| !self.before.contains(id))
    }

    pub fn detached(&self) -> impl Iterator<Item = &GroupId> {
        self.before.iter().filter(|id| !self.after.contains(id))
    }

    pub fn is_swap(&self) -> bool {
        self.verb() == ChangeVerb::Change
    }

    pub fn moves(&self, group: &GroupId) -> bool {
        self.before.contains(group) != self.after.contains(group)
    }

    /// What it makes of the groups that are live.
    fn applied_to<'a>(&'a self, live: &'a [GroupId]) -> BTreeSet<&'a GroupId> {
        live.iter().filter(|id| !self.moves(id)).chain(self.attached()).collect()
    }

    /// What its reverse makes of these groups.
    pub fn taken_back_from(&self, groups: &[GroupId]) -> Vec<GroupId> {
        sorted(groups.iter().filter(|id| !self.moves(id)).chain(self.detached()))
    }

    fn live_in<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a [GroupId]> {
        Some(&snapshot.interface(&self.interface)?.groups)
    }

    fn shows_in(&self, live: &[GroupId]) -> bool {
        self.applied_to(live) == BTreeSet::from_iter(live)
    }

    fn set_groups(&self, groups: Vec<GroupId>, snapshot: &mut Snapshot) {
        if let Some(interfaces) = snapshot.interfaces.get_mut() {
            Arc::make_mut(interfaces).set_groups(&self.interface, groups);
        }
    }

    fn part(&self, group: &GroupId) -> AccessPart {
        AccessPart::Attachment { interface: self.interface.clone(), group: group.clone() }
    }
}

fn sorted<'a>(groups: impl IntoIterator<Item = &'a GroupId>) -> Vec<GroupId> {
    let unique: BTreeSet<&GroupId> = groups.into_iter().collect();
    unique.into_iter().cloned().collect()
}

impl ChangeKind for AttachmentChange {
    fn resource(&self) -> ResourceId {
        (&self.interface).into()
    }

    fn verb(&self) -> ChangeVerb {
        match (self.attached().next(), self.detached().next()) {
            (Some(_), None) => ChangeVerb::Add,
            (None, Some(_)) => ChangeVerb::Remove,
            _ => ChangeVerb::Change,
        }
    }

    fn subject(&self) -> String {
        "the change of groups".to_owned()
    }

    /// Any group's rules may name one that comes or goes.
    fn want(&self, read_set: &mut ReadSet) {
        read_set.add(ReadSet::to_edit_any());
        self.want_seen(read_set);
    }

    fn want_seen(&self, read_set: &mut ReadSet) {
        read_set.add_interface(&self.interface);
    }

    fn merge(&self, _: &[Edit], snapshot: &Snapshot) -> MergeOutcome {
        let Some(live) = self.live_in(snapshot) else {
            let is_gone = snapshot.interfaces.get().is_some_and(|all| all.lacks(&self.interface));
            return if is_gone {
                MergeOutcome::dead_end("the interface has been deleted")
            } else {
                MergeOutcome::Keep(Change::Attachment(self.clone()))
            };
        };
        let towards = |groups: Vec<&GroupId>| self.revised(live, groups);
        let wanted = self.applied_to(live);
        let existing: Vec<&GroupId> =
            wanted.iter().copied().filter(|id| live.contains(id) || !snapshot.lacks(id)).collect();
        if existing.is_empty() {
            return MergeOutcome::dead_end("it would leave the interface without a group");
        }
        let rest = towards(existing.clone());
        if existing.len() < wanted.len() {
            return MergeOutcome::conflict("a group to attach has been deleted", None, rest);
        }
        if rest.is_some() && snapshot.is_isolated(&self.interface) && !self.before.contains(&live[0]) {
            return MergeOutcome::conflict("someone has isolated the interface since you staged this", None, rest);
        }
        if self.is_exclusive && wanted.iter().any(|id| !self.after.contains(id)) {
            return MergeOutcome::conflict(
                "someone has attached another group since you staged this",
                None,
                towards(self.after.iter().collect()),
            );
        }
        match rest {
            None => MergeOutcome::Done,
            Some(change) if self.starts_from(snapshot) => MergeOutcome::Keep(change),
            Some(change) => MergeOutcome::Combined(vec![change]),
        }
    }

    fn parts_added(&self) -> Vec<AccessPart> {
        self.attached().map(|group| self.part(group)).collect()
    }

    fn parts_removed(&self) -> Vec<AccessPart> {
        self.detached().map(|group| self.part(group)).collect()
    }

    fn claims(&self) -> Vec<EditedPart> {
        vec![EditedPart::Groups]
    }

    fn builds_on(&self, earlier: &Change) -> bool {
        let is_named = |id: &GroupId| (earlier.creates() || earlier.deletes()) && self.moves(id);
        earlier.resource() == self.resource() || earlier.resource().group().is_some_and(is_named)
    }

    fn seen_in(&self, snapshot: &Snapshot) -> Option<Receipt> {
        self.shows_in(self.live_in(snapshot)?).then(Receipt::default)
    }

    fn is_lacking(&self, _: Option<&RuleId>, read: &Snapshot, known: &Snapshot) -> bool {
        let Some(live) = self.live_in(known) else { return false };
        // This call set all the groups, so it overrides an earlier call that was put in.
        let follows_a_replay = !read.agrees_on(&self.resource(), known);
        let shows_the_state_before =
            self.detached().all(|id| live.contains(id)) && !self.attached().any(|id| live.contains(id));
        // An isolation detaches what this call attached too, but no lagging read would show the isolation group.
        let is_new_isolation = |id: &GroupId| !self.before.contains(id) && known.group(id).is_some_and(Group::isolates);
        follows_a_replay || (shows_the_state_before && !live.iter().any(is_new_isolation))
    }

    fn land(&self, _: Option<&RuleId>, snapshot: &mut Snapshot) {
        if let Some(live) = self.live_in(snapshot) {
            self.set_groups(sorted(self.applied_to(live)), snapshot);
        }
    }

    /// The interface gets the groups that the call set, and keeps any that someone else may have attached since.
    fn replay(&self, _: Option<&RuleId>, read: &Snapshot, known: &mut Snapshot) {
        let Some((seen, live)) = self.live_in(read).zip(self.live_in(known)) else { return };
        let theirs = live.iter().filter(|id| seen.contains(id) && !self.before.contains(id));
        self.set_groups(sorted(theirs.chain(&self.after)), known);
    }

    fn left_after(&self, landed: &Change) -> RemainingChange {
        let Some(landed) = landed.attachment() else { return RemainingChange::All };
        let before: Vec<GroupId> = landed.applied_to(&self.before).into_iter().cloned().collect();
        self.revised(&before, self.applied_to(&before)).into()
    }

    fn reverse(&self, _: Option<&RuleId>, reversal: &mut Reversal) {
        reversal.push(Self::between(&self.interface, &self.after, &self.before));
    }

    /// The order stays, since a reviewed body lists the groups in it.
    fn bound(&self, binding: &IdBinding) -> Change {
        let before = self.before.iter().map(|id| binding.group(id)).collect();
        let after = self.after.iter().map(|id| binding.group(id)).collect();
        Change::Attachment(Self { before, after, ..self.clone() })
    }

    fn without_removals(&self) -> Option<Change> {
        Self::between(&self.interface, &self.before, self.before.iter().chain(&self.after))
    }

    fn starts_from(&self, read: &Snapshot) -> bool {
        self.live_in(read).is_some_and(|live| BTreeSet::from_iter(live) == BTreeSet::from_iter(&self.before))
    }
}

/// A group that nothing uses yet is made complete before it is attached. Call this once the groups' calls are in.
pub fn calls(changeset: &Changeset, snapshot: &Snapshot, plan: &mut Plan) {
    let changes = || changeset.changes().filter_map(Change::attachment);
    let is_idle = |id: &&GroupId| snapshot.interfaces_of(id).is_some_and(|interfaces| interfaces.is_empty());
    let fresh: BTreeSet<&GroupId> = changes().flat_map(AttachmentChange::attached).filter(is_idle).collect();
    for call in &mut plan.calls {
        if let Change::Rule(change) = &call.effects[0]
            && fresh.contains(&change.group)
        {
            call.needs.retain(|fact| ![Precondition::Granted, Precondition::Adjusted].contains(fact));
            call.gives.push(Precondition::Complete(change.group.clone()));
        }
    }
    for change in changes() {
        let phase = match change.verb() {
            ChangeVerb::Add => CallPhase::Grant,
            ChangeVerb::Change => CallPhase::Swap,
            ChangeVerb::Remove => CallPhase::Withdraw,
        };
        let blanks = change.attached().filter(|id| id.is_staged()).map(|id| Precondition::Exists(id.into()));
        let call = Call::new(ApiRequest::SetGroups, phase, vec![Change::Attachment(change.clone())]).in_step();
        let complete = change.attached().cloned().map(Precondition::Complete);
        let released = change.detached().map(|id| Precondition::Released(id.into()));
        plan.calls.push(call.needing(complete.chain(blanks)).giving(released));
    }
}
