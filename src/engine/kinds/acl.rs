//! Changes to the deny entries of a network ACL. An entry has no ID: it is known by its direction and number.

use ipnet::IpNet;
use jiff::Timestamp;

use super::{ChangeKind, EditedPart, MarkChange, RemainingChange};
use crate::analysis::access_path::AccessPart;
use crate::analysis::quota;
use crate::engine::merge::MergeOutcome;
use crate::engine::plan::{ApiRequest, Call, CallPhase, Plan, Precondition};
use crate::engine::reversal::Reversal;
use crate::engine::{Change, ChangeVerb, Changeset, Edit, IdBinding, ReadSet, Receipt};
use crate::model::marks::{BlockMark, Marks, Note};
use crate::model::{Acl, AclEntry, AclId, Dataset, Family, ResourceId, RuleId, Snapshot};

/// A deny entry that comes or goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AclChange {
    pub acl: AclId,
    pub entry: AclEntry,
    pub op: AclOp,
    /// When the block ends, if it is temporary.
    pub until: Option<Timestamp>,
    /// What the block's mark says, for a deny that goes or comes back. A new block gets its note when it is sent.
    pub note: Option<Note>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AclOp {
    /// Adds it ahead of every allow, under another number if need be.
    Block,
    /// Puts it back under its very number.
    Restore,
    Remove,
}

impl AclChange {
    pub fn block(acl: &AclId, entry: AclEntry, until: Option<Timestamp>) -> Self {
        Self { acl: acl.clone(), entry, op: AclOp::Block, until, note: None }
    }

    /// Removes an entry that the ACL has.
    pub fn removal(acl: &Acl, entry: &AclEntry) -> Self {
        let mark = acl.mark_on(entry);
        let until = mark.as_ref().and_then(|mark| mark.until);
        Self { acl: acl.id.clone(), entry: entry.clone(), op: AclOp::Remove, until, note: mark.map(|mark| mark.note) }
    }

    pub fn adds(&self) -> bool {
        self.op != AclOp::Remove
    }

    fn with(&self, op: AclOp, number: i32) -> Change {
        Change::Acl(Self { entry: AclEntry { number, ..self.entry.clone() }, op, ..self.clone() })
    }

    /// Whether someone has given the block another end than this change knows of.
    fn is_retimed_in(&self, acl: &Acl) -> bool {
        acl.mark_on(&self.entry).is_some_and(|mark| mark.until != self.until)
    }

    fn is_in(&self, acl: &Acl) -> bool {
        acl.entries.contains(&self.entry)
    }

    /// The same entry under whatever number.
    fn is_like(&self, other: &AclEntry) -> bool {
        *other == AclEntry { number: other.number, ..self.entry.clone() }
    }

    /// Whether its number is free and, for a new block, ahead of every allow.
    fn has_its_place(&self, acl: &Acl) -> bool {
        let AclEntry { direction, number, net, .. } = self.entry;
        acl.at(direction, number).is_none()
            && (self.op != AclOp::Block || number < acl.first_allow(direction, Family::of(&net)))
    }

    /// The block under a number that is free, and that no other edit has or is about to take.
    fn renumbered(&self, siblings: &[Edit], acl: &Acl) -> Option<Change> {
        let AclEntry { direction, net, .. } = self.entry;
        let rivals = siblings.iter().filter_map(|edit| edit.change.acl_change());
        let (placed, moving): (Vec<&Self>, Vec<&Self>) = rivals
            .filter(|other| other.adds() && other.entry.direction == direction)
            .partition(|other| other.has_its_place(acl));
        let mut free = acl
            .free_numbers(direction, Family::of(&net))
            .filter(|number| placed.iter().all(|other| other.entry.number != *number));
        let turn = moving.iter().position(|other| *other == self).unwrap_or_default();
        let number = free.nth(turn)?;
        Some(self.with(AclOp::Block, number))
    }

    fn part(&self) -> AccessPart {
        AccessPart::Deny { acl: self.acl.clone(), direction: self.entry.direction, net: self.entry.net }
    }
}

impl ChangeKind for AclChange {
    fn resource(&self) -> ResourceId {
        (&self.acl).into()
    }

    fn verb(&self) -> ChangeVerb {
        if self.adds() { ChangeVerb::Add } else { ChangeVerb::Remove }
    }

    fn subject(&self) -> String {
        format!("the {} deny of {}", self.entry.direction.adjective(), self.entry.net)
    }

    fn want(&self, read_set: &mut ReadSet) {
        read_set.add(if self.adds() { ReadSet::to_block() } else { ReadSet::to_unblock() });
    }

    fn want_seen(&self, read_set: &mut ReadSet) {
        read_set.need(Dataset::Acls);
    }

    fn merge(&self, siblings: &[Edit], snapshot: &Snapshot) -> MergeOutcome {
        let keep = MergeOutcome::Keep(Change::Acl(self.clone()));
        let acl = match snapshot.acl(&self.acl) {
            Some(acl) => acl,
            None if !snapshot.acls.is_read() => return keep,
            None if self.adds() => return MergeOutcome::dead_end("the network ACL has been deleted"),
            None => return MergeOutcome::Done,
        };
        let is_blocked = || acl.blocks_of(self.entry.direction, self.entry.net).any(|live| self.is_like(live));
        match self.op {
            AclOp::Remove if self.is_retimed_in(acl) && self.is_in(acl) => MergeOutcome::conflict(
                "someone has changed when the block ends",
                None,
                [Change::Acl(Self::removal(acl, &self.entry))],
            ),
            AclOp::Remove if self.is_in(acl) => match acl.mark_on(&self.entry) {
                Some(mark) => MergeOutcome::Keep(Change::Acl(Self { note: Some(mark.note), ..self.clone() })),
                None => keep,
            },
            AclOp::Remove => match acl.entries.iter().find(|live| self.is_like(live)) {
                Some(live) => MergeOutcome::conflict(
                    "someone has given the ACL rule another number",
                    None,
                    [self.with(AclOp::Remove, live.number)],
                ),
                None => MergeOutcome::Done,
            },
            AclOp::Restore if self.is_in(acl) => MergeOutcome::Done,
            _ if is_blocked() => match extension_of_block(acl, self.entry.net, self.until) {
                Some(extension) if self.op == AclOp::Block => MergeOutcome::Combined(vec![Change::Mark(extension)]),
                _ => MergeOutcome::Done,
            },
            _ if self.has_its_place(acl) => keep,
            _ => {
                let Some(moved) = self.renumbered(siblings, acl) else {
                    return MergeOutcome::dead_end(
                        "the network ACL has no free rule number before its first allow rule",
                    );
                };
                let first_allow = acl.first_allow(self.entry.direction, Family::of(&self.entry.net));
                // An entry that stood behind an allow would deny more in front of it.
                if self.op == AclOp::Restore && self.entry.number >= first_allow {
                    MergeOutcome::conflict("someone else has taken its ACL rule number", None, [moved])
                } else {
                    MergeOutcome::Combined(vec![moved])
                }
            }
        }
    }

    fn parts_added(&self) -> Vec<AccessPart> {
        if self.adds() { vec![self.part()] } else { Vec::new() }
    }

    fn parts_removed(&self) -> Vec<AccessPart> {
        if self.adds() { Vec::new() } else { vec![self.part()] }
    }

    fn claims(&self) -> Vec<EditedPart> {
        vec![EditedPart::Number(self.entry.direction, self.entry.number)]
    }

    fn builds_on(&self, earlier: &Change) -> bool {
        earlier.acl_change().is_some_and(|other| {
            other.acl == self.acl && (self.is_like(&other.entry) || other.claims() == self.claims())
        })
    }

    fn seen_in(&self, snapshot: &Snapshot) -> Option<Receipt> {
        (self.is_in(snapshot.acl(&self.acl)?) == self.adds()).then(Receipt::default)
    }

    fn is_lacking(&self, _: Option<&RuleId>, _: &Snapshot, known: &Snapshot) -> bool {
        let is_free = |acl: &Acl| acl.at(self.entry.direction, self.entry.number).is_none();
        known.acl(&self.acl).is_some_and(|acl| if self.adds() { is_free(acl) } else { self.is_in(acl) })
    }

    fn land(&self, _: Option<&RuleId>, snapshot: &mut Snapshot) {
        if let Some(acl) = snapshot.acl_mut(&self.acl) {
            acl.entries.retain(|entry| *entry != self.entry);
            if self.adds() {
                acl.entries.push(self.entry.clone());
            }
        }
    }

    fn left_after(&self, landed: &Change) -> RemainingChange {
        let is_it = |other: &Self| {
            other.adds() == self.adds() && (other.entry == self.entry || (self.adds() && self.is_like(&other.entry)))
        };
        if landed.acl_change().is_some_and(is_it) { RemainingChange::Nothing } else { RemainingChange::All }
    }

    fn reverse(&self, _: Option<&RuleId>, reversal: &mut Reversal) {
        let opposite = if self.adds() { AclOp::Remove } else { AclOp::Restore };
        reversal.push(Some(self.with(opposite, self.entry.number)));
    }

    fn bound(&self, _: &IdBinding) -> Change {
        Change::Acl(self.clone())
    }

    fn noop_error_codes(&self) -> &'static [&'static str] {
        if self.adds() { &[] } else { &["InvalidNetworkAclEntry.NotFound"] }
    }

    fn starts_from(&self, read: &Snapshot) -> bool {
        self.adds() || read.acl(&self.acl).is_some_and(|acl| self.is_in(acl) && !self.is_retimed_in(acl))
    }
}

/// The change that makes a temporary block last until then, or for ever. `None` if it lasts that long already.
pub fn extension_of_block(acl: &Acl, net: IpNet, until: Option<Timestamp>) -> Option<MarkChange> {
    let mark = acl.marked_block_of(net)?;
    let old_end = mark.until?;
    if until.is_some_and(|new_end| new_end <= old_end) {
        return None;
    }
    let key = BlockMark::key(net);
    let before = Marks::from([(key.clone(), acl.tags.marks().get(&key)?.clone())]);
    let after = Marks::from([(key, BlockMark { until, ..mark }.value())]);
    Some(MarkChange { resource: (&acl.id).into(), before, after })
}

/// Denies are added before anything else, and removed once those of their ACL are in, unless it lacks the room.
pub fn calls(changeset: &Changeset, snapshot: &Snapshot, plan: &mut Plan) {
    for change in changeset.changes().filter_map(Change::acl_change) {
        let room = Precondition::Room(change.resource());
        let denied = Precondition::Turn(change.resource(), 0);
        let call = |request, phase| Call::new(request, phase, vec![Change::Acl(change.clone())]);
        plan.calls.push(match (change.adds(), lacks_room(change, changeset, snapshot)) {
            (true, _) => call(ApiRequest::CreateAclEntry, CallPhase::Block).needing([room]).giving([denied]),
            (false, true) => call(ApiRequest::DeleteAclEntry, CallPhase::Block).giving([room]),
            (false, false) => call(ApiRequest::DeleteAclEntry, CallPhase::Unblock).needing([denied]),
        });
    }
}

/// Whether the ACL cannot take all its new entries, in the direction and family of `change`, before any is removed.
fn lacks_room(change: &AclChange, changeset: &Changeset, snapshot: &Snapshot) -> bool {
    let Some(acl) = snapshot.acl(&change.acl) else { return false };
    let direction = change.entry.direction;
    let family = Family::of(&change.entry.net);
    let is_alike = |entry: &AclEntry| entry.direction == direction && Family::of(&entry.net) == family;
    let siblings = changeset.of(&change.acl).iter().filter_map(|edit| edit.change.acl_change());
    let coming = siblings.filter(|other| other.adds() && is_alike(&other.entry)).count();
    acl.entries_for(direction, family).count() + coming > quota::acl_limit(acl, snapshot)
}
