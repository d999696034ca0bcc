//! Where a staged edit came from, and when a later request or run makes it obsolete.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{
    Change, ChangeVerb, Changeset, Delta, Edit, EditId, EditOrigin, Intent, Landed, ListOp, StagingContext,
    StagingResult,
};
use crate::model::{FleetRunId, RunId};

/// How an edit came to be in the draft.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Provenance {
    /// The user staged it.
    #[default]
    ByHand,
    /// A run was to send it, and did not.
    LeftOver(Arc<UnfinishedRun>),
    /// It was written to a change file, for someone else to apply.
    HandedOver,
}

/// What a leftover edit remembers of its run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnfinishedRun {
    pub id: RunId,
    pub fleet: Option<FleetRunId>,
    pub started: Timestamp,
    pub cause: RunCause,
    pub terms: RunTerms,
}

/// The `--confirm`, `--reason` and `--override-policy` of a run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunTerms {
    pub window: Option<SignedDuration>,
    pub reason: Option<String>,
    /// Why the policy is overridden. Leftover edits do not keep this, so each run needs its own decision.
    pub policy_override: Option<String>,
}

/// Why a run was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RunCause {
    #[default]
    User,
    /// An earlier run was not kept.
    Revert,
    Expiry,
    Follow,
}

/// The changes that a run was to make and did not.
#[derive(Clone, Debug)]
pub struct UnsentChanges {
    pub run: RunId,
    pub started: Timestamp,
    pub changes: Vec<Landed>,
}

impl Provenance {
    pub fn unfinished_run(&self) -> Option<&UnfinishedRun> {
        match self {
            Self::LeftOver(run) => Some(run),
            Self::ByHand | Self::HandedOver => None,
        }
    }
}

impl UnfinishedRun {
    /// By its own number, or by the name of the run over many sites that it is a part of.
    pub fn is_called(&self, name: &str) -> bool {
        self.id.to_string() == name || self.fleet.is_some_and(|fleet| fleet.to_string() == name)
    }
}

impl RunCause {
    pub fn of(intent: &Intent) -> Self {
        match intent {
            Intent::Expire | Intent::ExpireOnly(_) => Self::Expiry,
            Intent::Follow(_) => Self::Follow,
            _ => Self::User,
        }
    }
}

impl Change {
    /// Whether this change decides the same thing as an earlier one, so that the earlier one no longer counts.
    ///
    /// This is narrower than [`Change::clashes_with`]. Two denies that want the same number in an ACL clash, but
    /// neither replaces the other.
    pub fn supersedes(&self, earlier: &Change) -> bool {
        if self.resource() != earlier.resource() {
            return false;
        }
        if self.deletes() {
            return true;
        }
        match (self, earlier) {
            (Self::Rule(_), Self::Rule(_)) | (Self::Group(_), Self::Group(_)) => self.clashes_with(earlier),
            (Self::List(later), Self::List(earlier)) => match (&later.op, &earlier.op) {
                (ListOp::Resize { .. }, ListOp::Resize { .. }) | (ListOp::Create(_), ListOp::Create(_)) => true,
                (ListOp::Create(list), ListOp::Add(entry)) => list.has(&entry.net),
                (later, earlier) => later.entry().zip(earlier.entry()).is_some_and(|(one, other)| one.net == other.net),
            },
            (Self::Attachment(later), Self::Attachment(earlier)) => {
                later.is_exclusive || earlier.attached().chain(earlier.detached()).any(|group| later.moves(group))
            }
            (Self::Acl(later), Self::Acl(earlier)) => {
                later.entry.direction == earlier.entry.direction && later.entry.net == earlier.entry.net
            }
            (Self::Mark(later), Self::Mark(earlier)) => !later.keys().is_disjoint(&earlier.keys()),
            _ => false,
        }
    }

    /// Whether it asks for the same as an earlier change. An expiry time or the number of an ACL rule may differ.
    pub fn repeats(&self, earlier: &Change) -> bool {
        let has_same_result = match (self.after(), earlier.after()) {
            (Some(own), Some(other)) => own.key == other.key && own.description == other.description,
            (own, other) => own.is_none() && other.is_none(),
        };
        self.supersedes(earlier) && self.verb() == earlier.verb() && has_same_result
    }

    /// Whether this change takes an earlier one back.
    pub fn reverses(&self, earlier: &Change) -> bool {
        if !self.supersedes(earlier) {
            return false;
        }
        match (self.verb(), earlier.verb()) {
            (ChangeVerb::Add, ChangeVerb::Remove) | (ChangeVerb::Remove, ChangeVerb::Add) => true,
            (ChangeVerb::Change, ChangeVerb::Change) => match (self.after(), earlier.before()) {
                (Some(result), Some(original)) => original.rule.same_as(result),
                _ => true,
            },
            _ => false,
        }
    }
}

impl Changeset {
    /// The terms that its leftover edits were first sent under. Where runs differ, the newest that has a term decides.
    pub fn terms(&self) -> RunTerms {
        let mut runs: Vec<&UnfinishedRun> = self.edits().filter_map(|edit| edit.provenance.unfinished_run()).collect();
        runs.sort_by_key(|run| run.started);
        RunTerms {
            window: runs.iter().rev().find_map(|run| run.terms.window),
            reason: runs.iter().rev().find_map(|run| run.terms.reason.clone()),
            policy_override: None,
        }
    }

    /// The run that left all of these edits behind, if there is one.
    pub fn unfinished_run(&self) -> Option<&UnfinishedRun> {
        let first = &self.edits().next()?.provenance;
        let is_uniform = self.edits().all(|edit| edit.provenance == *first);
        if is_uniform { first.unfinished_run() } else { None }
    }

    /// Unstages what runs that are being taken back never sent, and says so. Sent later, those edits would make half
    /// of a change that the user has given up.
    pub fn without_unsent(&self, runs: &[UnsentChanges]) -> (Self, Vec<String>) {
        let mut kept = self.clone();
        let mut notes = Vec::new();
        for unsent in runs {
            let covered = kept.covered_by(&unsent.changes);
            let is_unsent = |edit: &Edit| {
                let is_marked = edit.provenance.unfinished_run().is_some_and(|run| run.id == unsent.run);
                // A run that crashed, or that an older version made, has not marked its edits.
                is_marked || (edit.staged_at <= unsent.started && covered.contains(&edit.id()))
            };
            let rest = kept.without(is_unsent);
            let dropped = kept.len() - rest.len();
            if dropped > 0 {
                let edits = crate::model::text::count(dropped, "edit");
                notes.push(format!("The run stopped with {edits} still staged. Undoing it unstages those too"));
            }
            kept = rest;
        }
        (kept, notes)
    }
}

/// Asking for what a leftover or handed-over edit already does stages nothing new, and a plain `apply` would then leave
/// it out. So the edit that the intent would have staged takes that edit's place.
pub(super) fn restage_by_hand(intent: &Intent, basis: StagingContext, staging: StagingResult) -> StagingResult {
    if staging.changeset.edits().all(Edit::is_by_hand) {
        return staging;
    }
    let by_hand = basis.staged.only(Edit::is_by_hand);
    let Ok(trial) = intent.stage_on(StagingContext { staged: &by_hand, ..basis }) else { return staging };

    let mut changeset = staging.changeset;
    for asked in trial.delta.added {
        let resource = asked.change.resource();
        let stands_in = |edit: &Edit| asked.change.supersedes(&edit.change);
        let is_staged = changeset.of(resource.clone()).iter().any(|edit| edit.is_by_hand() && stands_in(edit));
        if !is_staged && changeset.take(resource, stands_in).is_some() {
            changeset.push(asked);
        }
    }
    StagingResult { delta: Delta::between(basis.staged, &changeset), changeset, ..staging }
}

/// The staged edits that must go if `intent` is applied at once, as the edits `alone`. `basis` has the draft.
pub fn obsolete_edits(intent: &Intent, alone: &Changeset, basis: StagingContext) -> Vec<Edit> {
    if basis.staged.is_empty() {
        return Vec::new();
    }
    let mut obsolete = reversing_edits(intent, alone, basis);
    for twin in staged_twins(alone, basis.staged) {
        if !obsolete.contains(&twin) {
            obsolete.push(twin);
        }
    }
    obsolete
}

/// The edits that the user has staged and is now sending. Left staged, they would be sent again after a revert or undo.
fn staged_twins(alone: &Changeset, staged: &Changeset) -> Vec<Edit> {
    // Other staged edits may need a staged group or list.
    if alone.changes().any(Change::creates) {
        return Vec::new();
    }
    let is_sent_now = |edit: &Edit| alone.of(edit.change.resource()).iter().any(|sent| sent.change == edit.change);
    staged.edits().filter(|edit| edit.is_by_hand() && is_sent_now(edit)).cloned().collect()
}

/// The staged edits that would reverse the intent at the next `apply`, as a staged `unblock` would a later `block`.
fn reversing_edits(intent: &Intent, alone: &Changeset, basis: StagingContext) -> Vec<Edit> {
    match intent {
        Intent::Undo(undo) => {
            let (kept, _) = basis.staged.without_unsent(&undo.unsent);
            Delta::between(basis.staged, &kept).removed
        }
        Intent::Follow(_) => {
            let mut obsolete = followed_and_done(basis);
            let rest = Delta { removed: obsolete.clone(), added: Vec::new() }.applied_to(basis.staged);
            obsolete.extend(cancelled_edits(intent, alone, StagingContext { staged: &rest, ..basis }));
            obsolete
        }
        // These would turn the user's own additions into something else, or drop them, and that work must not be lost.
        Intent::Edit(..) | Intent::Replace { .. } | Intent::Resemble(_) | Intent::Import(_) => {
            let mut obsolete = cancelled_edits(intent, alone, basis);
            obsolete.retain(|edit| !edit.is_by_hand() || edit.change.verb() != ChangeVerb::Add);
            obsolete
        }
        Intent::Add { .. }
        | Intent::Remove(_)
        | Intent::RemoveLines { .. }
        | Intent::RemoveMatching(_)
        | Intent::TagGroup { .. }
        | Intent::Waive(_)
        | Intent::EditList { .. }
        | Intent::Attach { .. }
        | Intent::Isolate { .. }
        | Intent::Release(_)
        | Intent::Block { .. }
        | Intent::Unblock { .. }
        | Intent::WhereThereAreAcls(..) => cancelled_edits(intent, alone, basis),
        _ => Vec::new(),
    }
}

/// The edits of an earlier `follow` that need no call any more.
fn followed_and_done(basis: StagingContext) -> Vec<Edit> {
    let followed = basis.staged.only(|edit| edit.origin.is_added_by_a_source() || edit.origin.is_removed_by_a_source());
    let Ok(merged) = basis.own.merge(&followed, basis.snapshot, basis.now) else { return Vec::new() };
    let needed = merged.still_staged();
    let is_needed = |edit: &Edit| {
        let siblings = needed.of(edit.change.resource());
        siblings.iter().any(|other| other.change.supersedes(&edit.change))
    };
    followed.edits().filter(|edit| !is_needed(edit)).cloned().collect()
}

/// The edits that staging the intent would cancel out. One that it would only alter is the user's work, and stays.
fn cancelled_edits(intent: &Intent, alone: &Changeset, basis: StagingContext) -> Vec<Edit> {
    let Ok(StagingResult { delta, .. }) = intent.stage_on(basis) else { return Vec::new() };
    let mut altered: HashSet<EditId> = HashSet::new();
    for added in &delta.added {
        let is_applied_now = alone.of(added.change.resource()).iter().any(|edit| edit.change == added.change);
        // Staged entries may still need the room that an implied resize makes.
        if !is_applied_now || added.origin == EditOrigin::Implied {
            let sources = delta.removed.iter().filter(|removed| added.change.supersedes(&removed.change));
            altered.extend(sources.map(Edit::id));
        }
    }
    delta.removed.into_iter().filter(|edit| !altered.contains(&edit.id())).collect()
}
