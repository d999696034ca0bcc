//! Stages an intent against a fresh read, into the draft or on its own.

use std::collections::HashSet;
use std::net::IpAddr;

use jiff::Timestamp;

use super::{LiveRead, Session, Workspace, load, policy};
use crate::analysis::ReviewContext;
use crate::engine::{
    Changeset, Delta, Edit, EditId, Intent, ReadSet, RunCause, StagingContext, StagingResult, merge, obsolete_edits,
};
use crate::model::text::{count, some_of};
use crate::model::{Failure, Snapshot};
use crate::rollout::EditSource;

/// Where the edits of an intent go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StageTarget {
    Draft,
    /// For the draft, but left to the caller to save.
    Trial,
    /// To be applied at once. Nothing is saved, so a refusal changes nothing.
    Alone,
}

/// What staging an intent came to at one site.
#[derive(Debug)]
pub struct StagedIntent {
    /// For [`StageTarget::Alone`], its changeset has just the new edits.
    pub staging: StagingResult,
    pub read: LiveRead,
    pub review_context: ReviewContext,
    /// The change that makes the draft agree with `staging`.
    pub to_save: Delta,
    /// For preparing the edits.
    pub selection: EditSource,
    /// For [`StageTarget::Alone`]: the leftover and handed-over edits that the new edits would send in their place.
    pub repeated: Changeset,
}

impl StagedIntent {
    /// Refuses if new edits are in conflict with what is live, as those of an undo or a change file can be. They stay
    /// staged, so that they can be resolved.
    pub fn check_conflicts(&self) -> Result<(), Failure> {
        let new: HashSet<EditId> = self.staging.delta.added.iter().map(Edit::id).collect();
        let conflicts = merge(&self.staging.changeset, &self.read.snapshot).conflicts;
        let new_conflicts = conflicts.iter().filter(|conflict| new.contains(&conflict.edit.id())).count();
        if new_conflicts == 0 {
            return Ok(());
        }
        Err(Failure::refused(format!(
            "someone else has changed the same things, which gives {}. Keep your edits with resolve --mine, or \
             drop them with resolve --theirs",
            count(new_conflicts, "conflict")
        )))
    }
}

/// `recovery` runs beside the read, and staging waits for both. If the intent is refused, nothing is saved.
pub async fn stage(
    session: &Session,
    intent: &Intent,
    read_set: &ReadSet,
    destination: StageTarget,
    recovery: impl Future<Output = Result<(), Failure>>,
) -> Result<StagedIntent, Failure> {
    if let Intent::Adopt(proposal) = intent {
        proposal.check_site(session.workspace().await?.site())?;
    }
    // The source is fetched first, so that a slow one does not age the read.
    let with_ranges = Box::pin(super::with_ranges(session, intent)).await?;
    let intent = with_ranges.as_ref().unwrap_or(intent);

    let my_ip = async { if intent.needs_my_ip() { session.my_ip().await.map(Some) } else { Ok(None) } };
    let first_read = async {
        match load::read(session, read_set).await {
            Err(failure) if !failure.kind.may_be_lag() => Err(failure),
            read => Ok(read),
        }
    };
    let paths = async {
        let is_for_review = destination == StageTarget::Alone && intent.may_edit_only_rules();
        Ok(if is_for_review { policy::read_paths_early(session).await } else { None })
    };
    let (first_read, my_ip, (), paths) = tokio::try_join!(first_read, my_ip, recovery, Box::pin(paths))?;
    let first_read = first_read.map(|read| LiveRead { paths, ..read });
    let workspace = session.workspace().await?;
    let with_history = workspace.with_history(intent);
    let intent = with_history.as_ref().unwrap_or(intent);

    let stage_on = |read: LiveRead| {
        let now = session.now().wall;
        if destination == StageTarget::Alone {
            return stage_alone(workspace, intent, read, now, my_ip);
        }
        let staged = stage_beside_draft(workspace, intent, read, now, my_ip)?;
        if destination == StageTarget::Draft {
            workspace.scope.draft().save(&staged.to_save)?;
        }
        Ok(staged)
    };
    load::until_settled(session, read_set, Some(first_read), stage_on).await
}

fn stage_beside_draft(
    workspace: &Workspace,
    intent: &Intent,
    read: LiveRead,
    now: Timestamp,
    my_ip: Option<IpAddr>,
) -> Result<StagedIntent, Failure> {
    let snapshot = &read.snapshot;
    let saved = workspace.staged()?;
    let memory = workspace.memory(now);

    // An edit that was staged during the read may concern a rule that the read missed, so it is not merged.
    let seen = saved.only(|edit| edit.staged_at <= read.began.wall);
    let (current, merge_notes) = match memory.own.merge(&seen, snapshot, now) {
        Ok(merged) => (Delta::between(&seen, &merged.still_staged()).applied_to(&saved), merged.notes),
        Err(_) => (saved.clone(), Vec::new()),
    };

    let review_context = memory.review_context_for(snapshot, now);
    let mut staging = intent.stage(StagingContext {
        snapshot,
        staged: &current,
        review_context: &review_context,
        own: &memory.own,
        now,
        my_ip,
    })?;
    staging.notes.splice(..0, merge_notes);
    let to_save = Delta::between(&saved, &staging.changeset);
    Ok(StagedIntent {
        staging,
        read,
        review_context,
        to_save,
        selection: EditSource::Staged,
        repeated: Changeset::default(),
    })
}

fn stage_alone(
    workspace: &Workspace,
    intent: &Intent,
    read: LiveRead,
    now: Timestamp,
    my_ip: Option<IpAddr>,
) -> Result<StagedIntent, Failure> {
    let snapshot = &read.snapshot;
    let memory = workspace.memory(now);
    let review_context = memory.review_context_for(snapshot, now);
    let nothing = Changeset::default();
    let basis =
        StagingContext { snapshot, staged: &nothing, review_context: &review_context, own: &memory.own, now, my_ip };
    let mut staging = intent.stage(basis)?;

    // A damaged draft must not stand in the way of an urgent fix.
    let draft = workspace.staged().unwrap_or_default();
    let obsolete = obsolete_edits(intent, &staging.changeset, StagingContext { staged: &draft, ..basis });
    if !obsolete.is_empty() {
        let edits = count(obsolete.len(), "staged edit");
        let ids = some_of(obsolete.iter().map(Edit::id), 5);
        staging.notes.push(format!("Sending this also unstages {edits} that it replaces: {ids}"));
    }
    let selection = EditSource::Alone { cause: RunCause::of(intent), obsolete };
    let repeated = draft.only(|edit| {
        let new_edits = staging.changeset.of(edit.change.resource());
        !edit.is_by_hand() && new_edits.iter().any(|new| new.change.repeats(&edit.change))
    });
    Ok(StagedIntent { staging, read, review_context, to_save: Delta::default(), selection, repeated })
}

/// Reads everything and merges the draft with it. Returns the snapshot, and what the merge did.
pub async fn refresh(
    session: &Session,
    on_progress: &(dyn Fn(&Snapshot) + Sync),
) -> Result<(Snapshot, Vec<String>), Failure> {
    let began = session.now().wall;
    let read_set = ReadSet::everything();
    let (mut snapshot, workspace) =
        tokio::try_join!(load::load_with_progress(session, &read_set, on_progress), session.workspace())?;
    snapshot.account = Some(workspace.identity.account.clone());

    // What goes wrong with the draft is reported where the draft is needed, and browsing goes on.
    let seen = workspace.staged().unwrap_or_default().only(|edit| edit.staged_at <= began);
    let now = session.now().wall;
    if let Ok(merged) = workspace.ledger(now).own_writes().merge(&seen, &snapshot, now)
        && workspace.save_merged(&seen, &merged).is_ok()
    {
        return Ok((snapshot, merged.notes));
    }
    Ok((snapshot, Vec::new()))
}
