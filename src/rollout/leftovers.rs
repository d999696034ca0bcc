//! What a run does to the draft: it takes out what it sent and what it supersedes, and leaves what it could not send.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{CallStatus, Run, RunSource};
use crate::engine::{Change, Changeset, Edit, Provenance, RunCause, RunTerms, UnfinishedRun};
use crate::model::ResourceId;

impl Run {
    /// The draft as this run leaves it.
    pub fn leftovers(&self, draft: &Changeset) -> Changeset {
        let draft = draft.bound_all(&self.bindings);
        // An edit keeps the time of its staging through every merge, so that time tells whose it is.
        let own_times: HashSet<Timestamp> = match &self.purpose {
            RunSource::Alone(edits) => edits.edits().map(|edit| edit.staged_at).collect(),
            RunSource::Staged | RunSource::Revert(_) => HashSet::new(),
        };
        let may_be_own = |edit: &Edit| match &self.purpose {
            RunSource::Staged => edit.staged_at <= self.started,
            RunSource::Alone(_) => own_times.contains(&edit.staged_at),
            RunSource::Revert(_) => false,
        };
        let own = draft.only(may_be_own);
        let others = draft.only(|edit| !may_be_own(edit));

        // A run that has finished has staged its rest already, and the user may have discarded or restaged that since.
        if !self.is_unfinished() {
            let left = own.left_after(&self.confirmed());
            return others.edits().chain(left.edits()).cloned().collect();
        }
        let left = match &self.purpose {
            // The tags still say what is overdue, and someone may extend a rule before the next try.
            RunSource::Alone(_) if self.cause == RunCause::Expiry => Changeset::default(),
            RunSource::Alone(edits) => self.rest_of(edits),
            RunSource::Staged | RunSource::Revert(_) => self.rest_of(&own),
        };
        self.without_superseded(&others.edits().chain(left.edits()).cloned().collect())
    }

    /// What is left of the edits that the run was made from, marked as left over from it.
    pub(super) fn rest_of(&self, edits: &Changeset) -> Changeset {
        let left = edits.bound_all(&self.bindings).left_after(&self.confirmed());
        let own = match self.purpose {
            RunSource::Alone(_) => left.ids(),
            // The draft may also hold edits that were not chosen for this run.
            RunSource::Staged | RunSource::Revert(_) => {
                left.covered_by(&self.effects_where(|step| step.status != CallStatus::Confirmed))
            }
        };
        left.marked(&own, &Provenance::LeftOver(Arc::new(self.as_unfinished())))
    }

    fn as_unfinished(&self) -> UnfinishedRun {
        let terms = RunTerms {
            window: self.confirm_window.as_ref().map(|hold| hold.window),
            reason: self.reason.clone(),
            policy_override: None,
        };
        UnfinishedRun { id: self.id, fleet: self.fleet, started: self.started, cause: self.cause, terms }
    }

    /// Drops the older leftover and handed-over edits about anything that this run set out to change. Edits that were
    /// staged by hand are the user's work, and stay until a merge finds them done or in conflict.
    fn without_superseded(&self, draft: &Changeset) -> Changeset {
        let mut planned: HashMap<ResourceId, Vec<&Change>> = HashMap::new();
        for effect in self.steps.iter().flat_map(|step| &step.effects) {
            planned.entry(effect.resource()).or_default().push(effect);
        }
        let is_superseded = |edit: &Edit| {
            let is_older = match &edit.provenance {
                Provenance::ByHand => false,
                Provenance::LeftOver(run) => run.id < self.id,
                Provenance::HandedOver => edit.staged_at <= self.started,
            };
            let effects = planned.get(&edit.change.resource()).map_or(&[][..], Vec::as_slice);
            is_older && effects.iter().any(|effect| effect.supersedes(&edit.change))
        };
        draft.only(|edit| !is_superseded(edit))
    }
}
