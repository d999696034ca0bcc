//! The changes to a draft that follow from runs and change files, and not from staging.

use jiff::Timestamp;

use super::Workspace;
use crate::engine::{Changeset, Delta, Edit, Merged, Provenance};
use crate::model::{Failure, RunId};
use crate::rollout::{DraftUpdate, EditSource, Prepared, Run, RunSource};
use crate::store::{Folders, SiteFiles};

impl Workspace {
    pub fn staged(&self) -> Result<Changeset, Failure> {
        Ok(self.scope.draft().load()?.changeset)
    }

    /// Saves what a merge made of edits that were in the draft.
    pub(super) fn save_merged(&self, seen: &Changeset, merged: &Merged) -> Result<(), Failure> {
        let delta = Delta::between(seen, &merged.still_staged());
        if delta.is_empty() {
            return Ok(());
        }
        self.scope.draft().update(|draft| {
            // If one of the edits was discarded or replaced meanwhile, the next merge does the job instead.
            if delta.added.is_empty() || delta.can_be_applied_to(&draft.changeset) {
                draft.changeset = delta.applied_to(&draft.changeset);
            }
        })?;
        Ok(())
    }

    /// Call this once the plan is in a change file. Its edits stay staged, but no longer go with other edits.
    pub fn mark_handed_over(&self, prepared: &Prepared) -> Result<(), Failure> {
        if prepared.selection != EditSource::Staged {
            return Ok(());
        }
        // Leftover edits go with no others anyway, and must keep the timer of their run.
        let ids = prepared.merged.changeset.only(Edit::is_by_hand).ids();
        self.scope.draft().update(|draft| draft.changeset = draft.changeset.marked(&ids, &Provenance::HandedOver))?;
        Ok(())
    }

    /// For a request that turns out to need no call here. A run does this by itself.
    pub fn unstage_obsolete(&self, prepared: &Prepared) -> Result<(), Failure> {
        // A read-only session has not been asked to make the request hold.
        if self.is_read_only() {
            return Ok(());
        }
        unstage(&self.scope, prepared.selection.obsolete_edits())
    }
}

/// Returns what the user should hear of it.
pub(super) fn amend(
    scope: &SiteFiles,
    folders: &Folders,
    amendment: DraftUpdate,
    now: Timestamp,
) -> Result<Vec<String>, Failure> {
    match amendment {
        DraftUpdate::Leftovers(run) => stage_leftovers(scope, folders, &run)?,
        DraftUpdate::Unstage(edits) => unstage(scope, &edits)?,
        DraftUpdate::TakenBack(id) => return take_back(scope, folders, id, now),
        DraftUpdate::LearnQuota(group, limit) => {
            scope.draft().update(|draft| {
                draft.learned_quotas.insert(group, limit);
            })?;
        }
    }
    Ok(Vec::new())
}

fn unstage(scope: &SiteFiles, edits: &[Edit]) -> Result<(), Failure> {
    if !edits.is_empty() {
        scope.draft().save(&Delta { removed: edits.to_vec(), added: Vec::new() })?;
    }
    Ok(())
}

fn stage_leftovers(scope: &SiteFiles, folders: &Folders, run: &Run) -> Result<(), Failure> {
    let mut is_taken_back = false;
    if let Some(fleet) = run.fleet {
        // Some sites have no journal, so staging the edits of the others would pass a part off as the whole change.
        if !run.may_have_changed_anything() && !folders.fleet_runs().has_begun(fleet) {
            return Ok(());
        }
        // A site that the run never reached may be recovered only after the other sites have reverted.
        is_taken_back = run.confirm_window.is_some() && !run.is_complete() && folders.fleet_runs().is_taken_back(fleet);
    }

    let updated = scope.draft().update(|draft| {
        draft.changeset = run.leftovers(&draft.changeset);
        if is_taken_back {
            draft.changeset = draft.changeset.without_unsent(&[run.unsent()]).0;
        }
    });
    let Err(error) = updated else { return Ok(()) };
    // A damaged draft must not count against a run that has nothing to put in it.
    let needs_the_draft = matches!(run.purpose, RunSource::Staged) || !run.leftovers(&Changeset::default()).is_empty();
    if needs_the_draft { Err(error.into()) } else { Ok(()) }
}

fn take_back(scope: &SiteFiles, folders: &Folders, id: RunId, now: Timestamp) -> Result<Vec<String>, Failure> {
    let ledger = scope.runs().ledger(Some(id), now);
    let Some(run) = ledger.run(id) else { return Ok(Vec::new()) };
    unstage_at_other_sites(folders, run);

    let mut notes = Vec::new();
    let updated = scope.draft().update(|draft| {
        let (kept, said) = draft.changeset.without_unsent(&[run.unsent()]);
        draft.changeset = kept.bound_all(&ledger.remade_from(id));
        notes = said;
    });
    match updated {
        Err(error) if !run.unsent().changes.is_empty() => Err(error.into()),
        _ => Ok(notes),
    }
}

/// Sites that a run never reached have no watchdog, so the watchdog of the first site unstages their edits too. A revert
/// does not fail over that.
fn unstage_at_other_sites(folders: &Folders, run: &Run) {
    let Some(id) = run.fleet else { return };
    let Ok(outline) = folders.fleet_runs().outline(id) else { return };
    if outline.parts.first().is_none_or(|first| first.name.site != run.site) {
        return;
    }
    let Ok(fleet_run) = folders.fleet_runs().read(id) else { return };
    for part in fleet_run.site_runs().filter(|part| part.site != run.site && !part.is_complete()) {
        let draft_file = folders.scope(part.site.clone()).draft();
        let _ = draft_file.update(|draft| draft.changeset = draft.changeset.without_unsent(&[part.unsent()]).0);
    }
}
