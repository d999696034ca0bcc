//! Picks up after runs that ended without knowing their outcome, and finds past runs.

use jiff::Timestamp;

use super::{Failure, Observer, Session, Workspace};
use crate::engine::{Changeset, merge, reversal};
use crate::model::Snapshot;
use crate::store::{ApplyLock, Event, Outcome, Run};

#[derive(Clone, Debug, Default)]
pub struct Recovery {
    /// Runs that were just settled by reading.
    pub recovered: Vec<Run>,
    /// Runs that are neither kept nor reverted.
    pub waiting: Vec<Run>,
    /// Journals that could not be read.
    pub warnings: Vec<String>,
}

impl Session {
    /// Sends nothing. Leaves alone a run that another process is still sending.
    pub async fn recover(&self, observer: Observer<'_>) -> Result<Recovery, Failure> {
        let scope = &self.workspace().await?.scope;
        if scope.runs().open_ids().is_empty() {
            return Ok(Recovery::default());
        }
        let Some(lock) = scope.try_apply_lock()? else { return Ok(Recovery::default()) };
        let mut recovery = self.recover_locked(&lock, observer).await?;
        let mut waiting = Vec::new();
        for run in recovery.waiting {
            if !self.close_if_undone(&lock, &run).await? {
                waiting.push(run);
            }
        }
        recovery.waiting = waiting;
        Ok(recovery)
    }

    pub(super) async fn recover_locked(&self, _: &ApplyLock, observer: Observer<'_>) -> Result<Recovery, Failure> {
        let workspace = self.workspace().await?;
        let mut recovery = Recovery::default();
        for id in workspace.scope.runs().open_ids() {
            let mut journal = match workspace.scope.runs().reopen(&id) {
                Ok(journal) => journal,
                Err(error) => {
                    recovery.warnings.push(error.0);
                    continue;
                }
            };
            if journal.run().needs_recovery() {
                // A finished run has staged its remainder already, and the user may have discarded it since.
                let unstaged = if journal.run().finished.is_none() {
                    journal.run().unstaged.clone()
                } else {
                    Changeset::default()
                };
                let seen = workspace.scope.draft().load().map(|draft| draft.changeset).unwrap_or_default();
                let snapshot = self.settle(&mut journal, &unstaged, observer).await?;
                // A damaged draft must not block an urgent fix. The run is then recovered again next time.
                let saved = workspace
                    .merge_into_draft(&seen, &snapshot)
                    .and_then(|_| workspace.restage(&merge(&unstaged, &snapshot).changeset));
                recovery.warnings.extend(
                    saved.as_ref().err().map(|failure| format!("the rest of run {id} is not staged: {failure}")),
                );
                let unknown =
                    journal.run().steps.iter().enumerate().filter(|(_, step)| step.outcome == Outcome::Unknown);
                let verdicts: Vec<Event> = unknown
                    .map(|(step, _)| Event::NotApplied { step })
                    .chain(saved.ok().map(|()| Event::Recovered))
                    .collect();
                journal.record(verdicts)?;
                recovery.recovered.push(journal.run().clone());
            }
            let run = journal.close();
            recovery.waiting.extend(run.revert_due().is_some().then_some(run));
        }
        Ok(recovery)
    }
}

impl Workspace {
    /// Newest first. A journal that cannot be read is an error in its place.
    pub fn history(&self) -> impl Iterator<Item = Result<Run, Failure>> {
        let runs = self.scope.runs();
        runs.ids().into_iter().rev().map(move |id| Ok(runs.read(&id)?))
    }

    /// The runs that are neither kept nor reverted.
    pub fn waiting_runs(&self) -> impl Iterator<Item = Run> {
        let runs = self.scope.runs();
        runs.open_ids().into_iter().filter_map(move |id| runs.read(&id).ok()).filter(|run| run.revert_due().is_some())
    }

    /// The run with this number, or else the last that changed anything.
    pub fn find_run(&self, id: Option<&str>) -> Result<Run, Failure> {
        match id {
            Some(id) if self.scope.runs().ids().iter().any(|known| known == id) => Ok(self.scope.runs().read(id)?),
            Some(id) => Err(Failure::refused(format!("there is no run {id} for this account and region; see history"))),
            None => {
                // A damaged journal may be the run that is meant, so it is not skipped.
                let last = self.history().find(|run| run.as_ref().ok().is_none_or(Run::may_have_changed_anything));
                last.unwrap_or_else(|| Err(Failure::refused("no run has changed anything in this account and region")))
            }
        }
    }
}

impl Run {
    /// The edits that would take the run back.
    pub fn reversal(&self, snapshot: &Snapshot) -> Changeset {
        reversal(&self.landed(), snapshot, Timestamp::now())
    }
}
