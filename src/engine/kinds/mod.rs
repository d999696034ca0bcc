//! The kinds of resource that sgtui changes. Each implements [`Kind`] and has a function that makes its calls.
//! With that it gets staging, the merge, the review, the journal, undo and the revert.

mod group;
mod rule;

use std::hash::DefaultHasher;

pub use group::{GroupChange, GroupOp, creation, twin_of};
pub use rule::{RuleChange, RuleOp};

use super::merge::Outcome;
use super::reversal::Reversal;
use super::{Binding, Change, Changeset, Edit, Plan, Receipt, Verb, Wants};
use crate::analysis::Policy;
use crate::model::{ResourceId, RuleId, RuleKey, Snapshot};

/// What is left of an edit after one of its run's calls.
pub enum Left {
    All,
    Part(Box<Change>),
    Nothing,
}

impl From<Option<Change>> for Left {
    fn from(rest: Option<Change>) -> Self {
        rest.map_or(Self::Nothing, |rest| Self::Part(Box::new(rest)))
    }
}

/// A part of a resource that one edit at most may change.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Claim {
    Existence,
    Tag(String),
    Rule(RuleId),
    Identity(RuleKey),
}

pub trait Kind {
    fn resource(&self) -> ResourceId;

    fn verb(&self) -> Verb;

    /// Feeds the edit's ID. Users hold on to those, so what a change feeds must never change.
    fn fingerprint(&self, hasher: &mut DefaultHasher);

    /// Adds what must be read to merge and check it.
    fn want(&self, wants: &mut Wants);

    /// The three-way merge with what is live now. `siblings` are all the edits of the same resource.
    fn merge(&self, siblings: &[Edit], snapshot: &Snapshot) -> Outcome;

    fn claims(&self) -> Vec<Claim>;

    /// Whether it changes what `earlier` changed, or needs what that made.
    fn builds_on(&self, earlier: &Change) -> bool;

    /// If a read shows it as made, the IDs of what it made. Only the parts that it changes are compared.
    fn seen_in(&self, snapshot: &Snapshot) -> Option<Receipt>;

    /// Whether `known` shows the state before it. `known` is `read` with the earlier writes that that lacked.
    fn is_lacking(&self, rule_id: Option<&RuleId>, read: &Snapshot, known: &Snapshot) -> bool;

    /// Makes the change in a snapshot.
    fn land(&self, rule_id: Option<&RuleId>, snapshot: &mut Snapshot);

    /// What is left to do once `landed`, a change of the same resource by the same plan, has taken effect.
    fn left_after(&self, landed: &Change) -> Left;

    /// Adds the edits that take it back.
    fn reverse(&self, rule_id: Option<&RuleId>, reversal: &mut Reversal);

    fn bound(&self, binding: &Binding) -> Change;
}

/// Adds every kind's calls to the plan, in no particular order.
pub fn calls(changeset: &Changeset, snapshot: &Snapshot, policy: &Policy, plan: &mut Plan) {
    let implied = group::calls(changeset, plan);
    rule::calls(changeset.changes().chain(&implied), snapshot, policy, plan);
}
