//! Stages an intent against a fresh read, into the draft or on its own.

use futures_util::future::OptionFuture;

use super::{Read, Session, load};
use crate::analysis::Policy;
use crate::engine::{Basis, Changeset, Delta, Intent, Staging, Wants};
use crate::model::{Failure, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Draft,
    /// For the draft, but left to the caller to save.
    Trial,
    /// To be applied at once. Nothing is saved, so a refusal changes nothing.
    Alone,
}

#[derive(Debug)]
pub struct Staged {
    /// For [`Destination::Alone`], its changeset has just the new edits.
    pub staging: Staging,
    pub read: Read,
    pub policy: Policy,
    /// What the draft takes to become so.
    pub to_save: Delta,
}

/// `recovery` runs beside the read, and staging waits for both. If the intent is refused, nothing is saved.
pub async fn stage(
    session: &Session,
    intent: &Intent,
    wants: &Wants,
    destination: Destination,
    recovery: impl Future<Output = Result<(), Failure>>,
) -> Result<Staged, Failure> {
    if let Intent::Adopt(proposal) = intent {
        proposal.check_site(session.workspace().await?.site())?;
    }
    // First, so that a slow source does not age the read.
    let with_ranges = Box::pin(super::with_ranges(session, intent)).await?;
    let intent = with_ranges.as_ref().unwrap_or(intent);
    let my_ip = async { OptionFuture::from(intent.needs_my_ip().then(|| session.my_ip())).await.transpose() };
    let first = async {
        match load::read(session, wants).await {
            Err(failure) if !failure.kind.may_be_lag() => Err(failure),
            first => Ok(first),
        }
    };
    let (first, my_ip, ()) = tokio::try_join!(first, my_ip, recovery)?;
    let workspace = session.workspace().await?;
    let stage = |read: Read| {
        let now = session.now().wall;
        let snapshot = &read.snapshot;
        let saved = if destination != Destination::Alone { workspace.staged()? } else { Changeset::default() };
        let memory = workspace.memory(now);
        // An edit staged during the read may concern a rule that the read missed, so it is not merged.
        let seen = saved.only(|edit| edit.staged_at <= read.began.wall);
        let merged = memory.own.merge(&seen, snapshot, now).ok();
        let current = merged
            .as_ref()
            .map(|merged| Delta::between(&seen, &merged.still_staged()))
            .unwrap_or_default()
            .applied_to(&saved);
        let policy = memory.policy_for(snapshot, now);
        let mut staging =
            intent.stage(Basis { snapshot, staged: &current, policy: &policy, own: &memory.own, now, my_ip })?;
        let to_save = Delta::between(&saved, &staging.changeset);
        if destination == Destination::Draft {
            workspace.scope.draft().save(&to_save)?;
        }
        staging.notes.splice(..0, merged.into_iter().flat_map(|merged| merged.notes));
        Ok(Staged { staging, read, policy, to_save })
    };
    load::until_settled(session, wants, Some(first), stage).await
}

/// Reads everything and merges the draft with it. Returns the snapshot, and what the merge did.
pub async fn refresh(
    session: &Session,
    on_progress: &(dyn Fn(&Snapshot) + Sync),
) -> Result<(Snapshot, Vec<String>), Failure> {
    let began = session.now().wall;
    let wants = Wants::everything();
    let (mut snapshot, workspace) = tokio::try_join!(load::watched(session, &wants, on_progress), session.workspace())?;
    snapshot.account = Some(workspace.identity.account.clone());
    // What goes wrong with the draft is reported where that is needed, and browsing goes on.
    let seen = workspace.staged().unwrap_or_default().only(|edit| edit.staged_at <= began);
    let now = session.now().wall;
    let merged = workspace.ledger(now).own_writes().merge(&seen, &snapshot, now).ok();
    let saved = merged.filter(|merged| workspace.save_merged(&seen, merged).is_ok());
    Ok((snapshot, saved.map(|merged| merged.notes).unwrap_or_default()))
}
