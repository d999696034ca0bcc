//! Stages edits against a fresh read, into the draft or on their own.

use jiff::Timestamp;

use super::{Failure, Read, Session, Wants, Workspace};
use crate::engine::{Change, Changeset, Delta, Merged, Stager, merge};
use crate::model::{Problem, Snapshot};
use crate::store::{Draft, Outcome, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Draft,
    /// To be applied at once, leaving the draft alone.
    Alone,
}

#[derive(Debug)]
pub struct Staged {
    /// The whole draft, or for [`Destination::Alone`] just the new edits.
    pub changeset: Changeset,
    pub delta: Delta,
    pub notes: Vec<String>,
    pub read: Read,
}

impl Session {
    /// If `stage` fails, nothing is saved.
    pub async fn stage(
        &self,
        read: Read,
        destination: Destination,
        stage: impl FnOnce(&mut Stager) -> Result<(), Problem>,
    ) -> Result<Staged, Failure> {
        let workspace = self.workspace().await?;
        let file = workspace.scope.draft();
        let draft = match destination {
            Destination::Draft => file.load()?,
            Destination::Alone => workspace.learned_only(),
        };
        // An edit staged during the read may concern a rule that the read missed, so it is not merged.
        let seen = draft.changeset.only(|edit| edit.staged_at <= read.started);
        let merged = merge(&seen, &read.snapshot);
        let current = Delta::between(&seen, &merged.changeset).applied_to(&draft.changeset);
        let mut stager = Stager::new(&read.snapshot, &current, &self.policy(Some(workspace), &draft), Timestamp::now());
        stage(&mut stager)?;
        let (changeset, notes) = stager.finish();
        if destination == Destination::Draft {
            file.save(&Delta::between(&draft.changeset, &changeset))?;
        }
        let notes = merged.notes.into_iter().chain(notes).collect();
        Ok(Staged { delta: Delta::between(&current, &changeset), changeset, notes, read })
    }

    /// Reads everything and merges the draft with it. Returns the snapshot, and what the merge did.
    pub async fn refresh(&self, on_progress: &(dyn Fn(&Snapshot) + Sync)) -> Result<(Snapshot, Vec<String>), Failure> {
        let (started, wants) = (Timestamp::now(), Wants::everything());
        let (mut snapshot, workspace) = tokio::try_join!(self.load_watched(&wants, on_progress), self.workspace())?;
        snapshot.account = Some(workspace.identity.account.clone());
        // A draft that cannot be read or written is reported where it is needed, and browsing goes on.
        let seen = workspace.scope.draft().load().unwrap_or_default().changeset.only(|edit| edit.staged_at <= started);
        let notes = workspace.merge_into_draft(&seen, &snapshot).map(|merged| merged.notes).unwrap_or_default();
        Ok((snapshot, notes))
    }

    pub async fn stage_undo(&self, run: &Run, destination: Destination) -> Result<Staged, Failure> {
        let read = self.read(&Wants::to_check(&run.reversal(&Snapshot::default()))).await?;
        let undo = |stager: &mut Stager| {
            stager.include(&run.reversal(stager.snapshot()));
            Ok(())
        };
        let dropped = self.workspace().await?.drop_leftover_removals(run);
        let mut staged = self.stage(read, destination, undo).await?;
        staged.notes.extend(dropped);
        Ok(staged)
    }
}

impl Workspace {
    /// Merges edits that were in the draft before `snapshot` was read, and saves the result.
    pub fn merge_into_draft(&self, seen: &Changeset, snapshot: &Snapshot) -> Result<Merged, Failure> {
        let merged = merge(seen, snapshot);
        let delta = Delta::between(seen, &merged.changeset);
        if !delta.is_empty() {
            self.scope.draft().update(|draft| {
                // If one of them was discarded or replaced meanwhile, the next merge does the job instead.
                let present: std::collections::HashSet<_> = draft.changeset.edits().map(|edit| edit.id()).collect();
                let is_current = delta.removed.iter().all(|edit| present.contains(&edit.id()));
                if is_current || delta.added.is_empty() {
                    draft.changeset = delta.applied_to(&draft.changeset);
                }
            })?;
        }
        Ok(merged)
    }

    /// Unstages the removals that a partly sent run never got to, and says so. They counted on additions that
    /// taking the run back removes again, so on their own they would cut traffic.
    pub(super) fn drop_leftover_removals(&self, run: &Run) -> Vec<String> {
        let unsent = run.steps.iter().filter(|step| step.outcome != Outcome::Applied).flat_map(|step| &step.effects);
        let rules: Vec<_> = unsent.filter_map(|effect| Some(&effect.before()?.id)).collect();
        let staged = self.scope.draft().load().unwrap_or_default().changeset;
        let leftovers =
            staged.only(|edit| matches!(&edit.change, Change::Remove(before) if rules.contains(&&before.id)));
        let notes = leftovers
            .edits()
            .filter_map(|edit| edit.change.rule())
            .map(|rule| format!("Unstaged the removal of {}, the rest of run {}", rule.key, run.id));
        match self.scope.draft().save(&Delta::between(&leftovers, &Changeset::default())) {
            Ok(_) => notes.collect(),
            Err(error) => vec![format!("Discard what is left of run {} before applying: {error}", run.id)],
        }
    }

    /// The draft without its edits. A damaged draft must not stand in the way of an urgent fix.
    pub(super) fn learned_only(&self) -> Draft {
        Draft { changeset: Changeset::default(), ..self.scope.draft().load().unwrap_or_default() }
    }
}
