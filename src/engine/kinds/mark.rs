//! Changes to sgtui's own marks on a resource.
//!
//! Most marks only follow from other edits, and are worked out in [`crate::engine::marking`]. A mark is an edit of its
//! own when it is all that the user asks for, as when a block is extended.

use std::collections::BTreeSet;

use super::{ChangeKind, EditedPart, RemainingChange};
use crate::analysis::access_path::AccessPart;
use crate::engine::merge::MergeOutcome;
use crate::engine::plan::{ApiRequest, Call, CallPhase, Plan};
use crate::engine::reversal::Reversal;
use crate::engine::{Change, ChangeVerb, Changeset, Edit, IdBinding, ReadSet, Receipt};
use crate::model::marks::{BlockMark, Marks};
use crate::model::{Dataset, ResourceId, RuleId, Snapshot};

/// Sets some marks, or removes them. `before` and `after` hold only the marks that change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MarkChange {
    pub resource: ResourceId,
    pub before: Marks,
    /// Empty if the marks are removed.
    pub after: Marks,
}

impl MarkChange {
    pub fn setting(resource: ResourceId, marks: Marks) -> Self {
        Self { resource, before: Marks::new(), after: marks }
    }

    pub fn removing(resource: ResourceId, marks: Marks) -> Self {
        Self { resource, before: marks, after: Marks::new() }
    }

    pub fn keys(&self) -> BTreeSet<&String> {
        self.before.keys().chain(self.after.keys()).collect()
    }

    /// The block before and after, if this changes when one ends.
    pub fn retimed_block(&self) -> Option<(BlockMark, BlockMark)> {
        let (key, after) = self.after.first_key_value()?;
        Some((BlockMark::parse(key, self.before.get(key)?)?, BlockMark::parse(key, after)?))
    }

    pub fn into_call(self) -> Call {
        let (request, marks) = if self.after.is_empty() {
            (ApiRequest::RemoveTags, self.before.clone())
        } else {
            (ApiRequest::SetTags, self.after.clone())
        };
        Call { marks, ..Call::new(request, CallPhase::Tag, vec![Change::Mark(self)]) }
    }

    /// Whether the snapshot has the marks of this change as `wanted` has them. `None` if it lacks the resource.
    fn shows(&self, wanted: &Marks, snapshot: &Snapshot) -> Option<bool> {
        let live = snapshot.tags_of(&self.resource)?.marks();
        Some(self.keys().into_iter().all(|key| says_the_same(key, live.get(key), wanted.get(key))))
    }
}

/// A block's mark is signed as it is sent, so its note is no part of what was staged.
fn says_the_same(key: &str, one: Option<&String>, other: Option<&String>) -> bool {
    let block_in = |value: Option<&String>| BlockMark::parse(key, value?);
    match (block_in(one), block_in(other)) {
        (Some(one), Some(other)) => one.numbers == other.numbers && one.until == other.until,
        _ => one == other,
    }
}

impl ChangeKind for MarkChange {
    fn resource(&self) -> ResourceId {
        self.resource.clone()
    }

    /// To the resource it is always a change, whether a mark comes or goes.
    fn verb(&self) -> ChangeVerb {
        ChangeVerb::Change
    }

    fn subject(&self) -> String {
        match self.retimed_block() {
            Some((block, _)) => format!("the end of the block of {}", block.net),
            None => "sgtui's tag".to_owned(),
        }
    }

    fn want(&self, read_set: &mut ReadSet) {
        self.want_seen(read_set);
    }

    fn want_seen(&self, read_set: &mut ReadSet) {
        match &self.resource {
            ResourceId::Group(id) => read_set.add_id(id),
            ResourceId::List(id) => read_set.add_list(id.as_str()),
            ResourceId::Interface(id) => read_set.add_interface(id),
            ResourceId::Acl(_) => read_set.need(Dataset::Acls),
        }
    }

    fn merge(&self, _: &[Edit], snapshot: &Snapshot) -> MergeOutcome {
        let is_gone = match &self.resource {
            ResourceId::Group(id) => snapshot.lacks(id),
            ResourceId::List(id) => snapshot.lacks_list(id),
            ResourceId::Interface(id) => snapshot.interfaces.get().is_some_and(|all| all.lacks(id)),
            ResourceId::Acl(id) => snapshot.acls.is_read() && snapshot.acl(id).is_none(),
        };
        if is_gone || self.shows(&self.after, snapshot) == Some(true) {
            MergeOutcome::Done
        } else if self.shows(&self.before, snapshot) != Some(false) {
            MergeOutcome::Keep(Change::Mark(self.clone()))
        } else if self.retimed_block().is_some() {
            MergeOutcome::dead_end("someone has lifted the block, or changed when it ends")
        } else {
            MergeOutcome::dead_end("someone has changed the tag")
        }
    }

    fn claims(&self) -> Vec<EditedPart> {
        self.keys().into_iter().cloned().map(EditedPart::Tag).collect()
    }

    fn builds_on(&self, earlier: &Change) -> bool {
        if earlier.resource() != self.resource {
            return false;
        }
        match earlier {
            Change::Mark(earlier) => !earlier.keys().is_disjoint(&self.keys()),
            Change::Acl(deny) => self.keys().contains(&BlockMark::key(deny.entry.net)),
            Change::Rule(_) | Change::Group(_) | Change::List(_) | Change::Attachment(_) => false,
        }
    }

    fn seen_in(&self, snapshot: &Snapshot) -> Option<Receipt> {
        self.shows(&self.after, snapshot)?.then(Receipt::default)
    }

    fn is_lacking(&self, _: Option<&RuleId>, _: &Snapshot, known: &Snapshot) -> bool {
        self.shows(&self.before, known) == Some(true)
    }

    fn land(&self, _: Option<&RuleId>, snapshot: &mut Snapshot) {
        let Some(tags) = snapshot.tags_mut(&self.resource) else { return };
        for key in self.keys() {
            *tags = tags.with(key, self.after.get(key).map(String::as_str));
        }
    }

    fn left_after(&self, landed: &Change) -> RemainingChange {
        if matches!(landed, Change::Mark(landed) if landed == self) {
            RemainingChange::Nothing
        } else {
            RemainingChange::All
        }
    }

    fn reverse(&self, _: Option<&RuleId>, reversal: &mut Reversal) {
        let reverse = Self { resource: self.resource(), before: self.after.clone(), after: self.before.clone() };
        reversal.push(Some(Change::Mark(reverse)));
    }

    fn bound(&self, binding: &IdBinding) -> Change {
        let resource = if self.resource == binding.old { binding.new.clone() } else { self.resource() };
        Change::Mark(Self { resource, ..self.clone() })
    }

    fn parts_added(&self) -> Vec<AccessPart> {
        Vec::new()
    }

    fn parts_removed(&self) -> Vec<AccessPart> {
        Vec::new()
    }
}

pub fn calls(changeset: &Changeset, plan: &mut Plan) {
    for change in changeset.changes() {
        if let Change::Mark(change) = change {
            plan.calls.push(change.clone().into_call());
        }
    }
}
