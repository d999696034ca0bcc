//! What later runs have done to the changes of an earlier run.

use super::RunHistory;
use crate::engine::{Change, ChangeVerb, RunCause};
use crate::model::RunId;
use crate::rollout::{Decision, Run, RunRecord};

/// The changes of the later runs at one site, oldest first. A run that was reverted cancels out with its revert.
pub(super) struct LaterChanges(Vec<(RunId, Change)>);

impl LaterChanges {
    /// The last of the later runs to add or remove again what `change` added or removed. That is now its change.
    pub(super) fn repeated_by(&self, change: &Change) -> Option<RunId> {
        if change.verb() == ChangeVerb::Change {
            return None;
        }
        self.0.iter().rev().find(|(_, later)| later.repeats(change)).map(|(run, _)| *run)
    }

    /// The run that took `change` back, unless a still later run changed the same thing.
    fn reversed_by(&self, change: &Change) -> Option<RunId> {
        let (run, last) = self.0.iter().rev().find(|(_, later)| later.supersedes(change))?;
        last.reverses(change).then_some(*run)
    }
}

/// How much of a run has been taken back by later runs.
pub struct TakenBack {
    pub by: Vec<RunId>,
    pub is_whole: bool,
}

impl RunHistory<'_> {
    pub(super) fn changes_after(&self, part: &Run) -> LaterChanges {
        let journals = self.options.folders().scope(part.site.clone()).runs();
        let later_ids = journals.ids().into_iter().filter(|id| *id > part.id);
        let mut changes = Vec::new();
        for run in later_ids.filter_map(|id| journals.read(id).ok()) {
            if run.cause != RunCause::Revert && run.decision() != Some(Decision::Reverted) {
                changes.extend(run.landed().into_iter().map(|landed| (run.id, landed.change)));
            }
        }
        LaterChanges(changes)
    }

    pub fn taken_back(&self, run: &RunRecord) -> Option<TakenBack> {
        let mut by = Vec::new();
        let mut is_whole = true;
        for part in run.site_runs() {
            let later = self.changes_after(part);
            for landed in part.landed() {
                match later.reversed_by(&landed.change) {
                    Some(id) => by.push(id),
                    None => is_whole = false,
                }
            }
        }
        by.sort();
        by.dedup();
        if by.is_empty() { None } else { Some(TakenBack { by, is_whole }) }
    }
}
