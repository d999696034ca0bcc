//! The kinds of resource that sgtui changes. Each implements [`ChangeKind`] and has a function that makes its calls.
//! With that it gets staging, the merge, the review, the journal, undo and the revert.

mod acl;
mod attachment;
mod group;
mod list;
mod mark;
mod rule;

pub use acl::{AclChange, AclOp, extension_of_block};
pub use attachment::AttachmentChange;
pub use group::{GroupChange, GroupOp, creation, twin_of};
pub use list::{ListChange, ListOp, list_creation, twin_list};
pub use mark::MarkChange;
pub use rule::{RuleChange, RuleOp};

use ipnet::IpNet;

use super::merge::MergeOutcome;
use super::plan::CallPhase;
use super::reversal::Reversal;
use super::{Change, ChangeVerb, Changeset, Edit, IdBinding, Plan, ReadSet, Receipt};
use crate::analysis::ReviewContext;
use crate::analysis::access_path::AccessPart;
use crate::model::{Direction, GroupId, ResourceId, RuleId, RuleKey, Snapshot};

/// What is left of an edit after one of its run's calls.
pub enum RemainingChange {
    All,
    Part(Box<Change>),
    Nothing,
}

impl From<Option<Change>> for RemainingChange {
    fn from(rest: Option<Change>) -> Self {
        rest.map_or(Self::Nothing, |rest| Self::Part(Box::new(rest)))
    }
}

/// A part of a resource that one edit at most may change.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum EditedPart {
    Existence,
    Tag(String),
    Rule(RuleId),
    Identity(RuleKey),
    Size,
    Entry(IpNet),
    Groups,
    Number(Direction, i32),
}

/// All that differs from one kind of change to another.
pub trait ChangeKind {
    fn resource(&self) -> ResourceId;

    fn verb(&self) -> ChangeVerb;

    /// What of its resource it changes, for a message.
    fn subject(&self) -> String;

    /// Adds what must be read to merge and check it.
    fn want(&self, read_set: &mut ReadSet);

    /// Adds the least that shows whether it was made.
    fn want_seen(&self, read_set: &mut ReadSet);

    /// The three-way merge with what is live now. `siblings` are all the edits of the same resource.
    fn merge(&self, siblings: &[Edit], snapshot: &Snapshot) -> MergeOutcome;

    fn claims(&self) -> Vec<EditedPart>;

    /// Whether it changes what `earlier` changed, or needs what that made.
    fn builds_on(&self, earlier: &Change) -> bool;

    /// If a read shows it as made, the IDs of what it made. Only the parts that it changes are compared.
    fn seen_in(&self, snapshot: &Snapshot) -> Option<Receipt>;

    /// Whether `known` shows the state before it. `known` is `read` with the earlier writes that that lacked.
    fn is_lacking(&self, rule_id: Option<&RuleId>, read: &Snapshot, known: &Snapshot) -> bool;

    /// Makes the change in a snapshot.
    fn land(&self, rule_id: Option<&RuleId>, snapshot: &mut Snapshot);

    /// Makes it in `known`, for a call that has landed and that [`Self::is_lacking`] there.
    fn replay(&self, rule_id: Option<&RuleId>, _read: &Snapshot, known: &mut Snapshot) {
        self.land(rule_id, known);
    }

    /// What is left to do once `landed`, a change of the same resource by the same plan, has taken effect.
    fn left_after(&self, landed: &Change) -> RemainingChange;

    /// Adds the edits that take it back.
    fn reverse(&self, rule_id: Option<&RuleId>, reversal: &mut Reversal);

    fn bound(&self, binding: &IdBinding) -> Change;

    /// The rules, entries, attachments or denies that it puts in.
    fn parts_added(&self) -> Vec<AccessPart>;

    /// Those that it takes out. A rule that keeps its identity is neither added nor removed.
    fn parts_removed(&self) -> Vec<AccessPart>;

    /// What is left of it if it may take no access away.
    fn without_removals(&self) -> Option<Change> {
        None
    }

    /// The codes with which AWS refuses it because it is so already.
    fn noop_error_codes(&self) -> &'static [&'static str] {
        &[]
    }

    /// For a call that AWS makes whatever it finds: whether a read shows the very state that it starts from.
    fn starts_from(&self, _read: &Snapshot) -> bool {
        true
    }

    /// For a change that AWS makes in the background: why it gave up, if a read says so.
    fn failure_in(&self, _read: &Snapshot) -> Option<String> {
        None
    }
}

impl Change {
    /// See [`ChangeKind::parts_added`].
    pub fn parts_added(&self) -> Vec<AccessPart> {
        self.kind().parts_added()
    }

    /// See [`ChangeKind::parts_removed`].
    pub fn parts_removed(&self) -> Vec<AccessPart> {
        self.kind().parts_removed()
    }
}

// With these a kind finds its own changes. Other code matches on `Change`, so that the compiler points it out when a
// kind is added.
impl Change {
    pub fn rule_op(&self) -> Option<(&GroupId, &RuleOp)> {
        if let Self::Rule(RuleChange { group, op }) = self { Some((group, op)) } else { None }
    }

    pub fn group_op(&self) -> Option<&GroupOp> {
        if let Self::Group(change) = self { Some(&change.op) } else { None }
    }

    pub fn list_op(&self) -> Option<&ListOp> {
        if let Self::List(change) = self { Some(&change.op) } else { None }
    }

    pub fn attachment(&self) -> Option<&AttachmentChange> {
        if let Self::Attachment(change) = self { Some(change) } else { None }
    }

    pub fn acl_change(&self) -> Option<&AclChange> {
        if let Self::Acl(change) = self { Some(change) } else { None }
    }
}

/// Adds every kind's calls to the plan, in no particular order.
pub fn calls(changeset: &Changeset, snapshot: &Snapshot, review_context: &ReviewContext, plan: &mut Plan) {
    let implied = group::calls(changeset, plan);
    let sized = list::calls(changeset, snapshot, plan);
    // Which modification must precede a swap and which follow it cannot be told, so none is made in one step.
    let swaps_groups = changeset.changes().filter_map(Change::attachment).any(AttachmentChange::is_swap);
    let swaps_entries = plan.calls.iter().any(|call| call.phase == CallPhase::Swap);
    let in_place = if swaps_groups || swaps_entries { rule::InPlace::OnlyToWiden } else { rule::InPlace::WhereSafe };
    rule::calls(changeset.changes().chain(&implied), in_place, &sized, review_context, plan);
    list::wait_for_sizes(&sized, plan);
    attachment::calls(changeset, snapshot, plan);
    acl::calls(changeset, snapshot, plan);
    mark::calls(changeset, plan);
}
