//! What later runs have done to the changes of an earlier run.

use std::collections::BTreeSet;

use super::RunHistory;
use crate::engine::{Change, ChangeVerb, RunCause};
use crate::model::RunId;
use crate::rollout::{Decision, Run, RunRecord};

struct LaterChange {
    run: RunId,
    cause: RunCause,
    change: Change,
}

/// The changes of the later runs at one site, oldest first. A run that was reverted cancels out with its revert.
struct LaterChanges(Vec<LaterChange>);

impl LaterChanges {
    fn last_on(&self, change: &Change) -> Option<&LaterChange> {
        self.0.iter().rev().find(|later| later.change.supersedes(change))
    }

    /// The user's run that made `change` again after it had been taken back.
    fn repeated_by(&self, change: &Change) -> Option<RunId> {
        let last = self.last_on(change)?;
        // What is added or removed a second time must have been taken back, if only by a colleague.
        let was_taken_back = change.verb() != ChangeVerb::Change
            || self.0.iter().any(|later| later.run < last.run && later.change.reverses(change));
        (was_taken_back && last.cause == RunCause::User && last.change.repeats(change)).then_some(last.run)
    }

    fn reversed_by(&self, change: &Change) -> Option<RunId> {
        let last = self.last_on(change)?;
        last.change.reverses(change).then_some(last.run)
    }
}

/// The later runs that did one thing to some changes of a run.
pub struct LaterRuns {
    pub ids: BTreeSet<RunId>,
    /// They did it to every change.
    pub cover_all: bool,
}

impl RunHistory<'_> {
    pub fn taken_back(&self, run: &RunRecord) -> Option<LaterRuns> {
        self.later_runs(std::slice::from_ref(run), LaterChanges::reversed_by)
    }

    pub(super) fn made_again(&self, runs: &[RunRecord]) -> Option<LaterRuns> {
        self.later_runs(runs, LaterChanges::repeated_by)
    }

    fn later_runs(&self, runs: &[RunRecord], find: fn(&LaterChanges, &Change) -> Option<RunId>) -> Option<LaterRuns> {
        let mut found = LaterRuns { ids: BTreeSet::new(), cover_all: true };
        for part in runs.iter().flat_map(RunRecord::site_runs) {
            let later = self.changes_after(part);
            for landed in part.landed() {
                match find(&later, &landed.change) {
                    Some(id) => found.ids.extend([id]),
                    None => found.cover_all = false,
                }
            }
        }
        if found.ids.is_empty() { None } else { Some(found) }
    }

    fn changes_after(&self, part: &Run) -> LaterChanges {
        let journals = self.options.folders().scope(part.site.clone()).runs();
        let later_ids = journals.ids().into_iter().filter(|id| *id > part.id);
        let mut changes = Vec::new();
        for run in later_ids.filter_map(|id| journals.read(id).ok()) {
            if run.cause == RunCause::Revert || run.decision() == Some(Decision::Reverted) {
                continue;
            }
            for landed in run.landed() {
                changes.push(LaterChange { run: run.id, cause: run.cause, change: landed.change });
            }
        }
        LaterChanges(changes)
    }
}
