//! From edits to the exact bodies.

use std::time::Duration;

use jiff::SignedDuration;

use super::{Read, Session, load};
use crate::analysis::Policy;
use crate::engine::revert::Possible;
use crate::engine::{Change, Changeset, Merged, Wants, assess};
use crate::model::{Failure, FailureKind, Patience, RunId, Site};
use crate::rollout::{Mark, Payload, Prepared, PreparedRevert, Selection};

/// Reads the resources concerned afresh, unless a `read` of them is at hand. `window` is that of confirm-or-revert.
pub async fn prepare(
    session: &Session,
    edits: &Changeset,
    selection: Selection,
    window: Option<SignedDuration>,
    read: Option<Read>,
) -> Result<Prepared, Failure> {
    let wants = Wants::to_check(edits).with_revert_if(window.is_some());
    let first = async {
        Ok(match read {
            None if !edits.is_empty() => load::read(session, &wants).await,
            read => Ok(read.unwrap_or_default()),
        })
    };
    let (first, workspace) = tokio::try_join!(first, session.workspace())?;
    let plan = |read: Read| {
        let now = session.now().wall;
        let ledger = workspace.ledger(now);
        let memory = workspace.memory_of(&ledger, None);
        let merged = memory.own.merge(edits, &read.snapshot, now)?;
        if selection == Selection::Staged {
            workspace.save_merged(edits, &merged)?;
        }
        let policy = memory.policy_for(&read.snapshot, now);
        let mark = ledger.mark_as_of(read.began.wall);
        let is_blind = memory.own.may_have_done(&merged.changeset, &read.snapshot, now);
        Ok(Prepared { mark, is_blind, ..assessed(workspace.site(), selection.clone(), merged, &read, policy) })
    };
    let mut prepared = load::until_settled(session, &wants, Some(first), plan).await?;
    prepared.set_window(window);
    with_bodies(session, prepared).await
}

fn assessed(site: &Site, selection: Selection, merged: Merged, read: &Read, policy: Policy) -> Prepared {
    Prepared {
        site: site.clone(),
        selection,
        assessment: assess(&merged, &read.snapshot, &policy, read.began.wall),
        snapshot: merged.changeset.with_new_resources(&read.snapshot),
        merged,
        policy,
        payloads: Vec::new(),
        hold: None,
        read_at: read.began,
        mark: Mark::Busy,
        is_blind: false,
    }
}

async fn with_bodies(session: &Session, mut prepared: Prepared) -> Result<Prepared, Failure> {
    for call in &prepared.assessment.plan.calls {
        prepared.payloads.push(Payload { call: call.clone(), body: crate::aws::preview(&session.aws, call).await? });
    }
    Ok(prepared)
}

/// What reverting the run would send now. If reads keep lacking what this machine wrote, it goes by the journals.
pub async fn prepare_revert(session: &Session, id: RunId, is_preview: bool) -> Result<PreparedRevert, Failure> {
    let workspace = session.workspace().await?;
    let pacing = session.aws.pacing;
    let mut patience = Patience::new(session.now(), Duration::ZERO);
    let recall = || {
        let ledger = workspace.scope.runs().ledger(Some(id), session.now().wall);
        let run = ledger.run(id).ok_or_else(|| Failure::failed(format!("the journal of run {id} cannot be read")))?;
        Ok::<_, Failure>((ledger.revert(run), workspace.memory_of(&ledger, Some(id)), ledger.was_refused(id)))
    };
    let wants = recall()?.0.wants();
    let (mut read, lag, (revert, memory, was_refused)) = loop {
        let read = load::read(session, &wants).await?;
        let recalled = recall()?;
        let lag = recalled.1.own.lag(&read.snapshot, session.now().wall);
        match lag.as_ref().filter(|_| !is_preview).and_then(|_| patience.wait(session.now(), &pacing)) {
            Some(wait) => tokio::time::sleep(wait).await,
            None => break (read, lag, recalled),
        }
    };
    let is_blind = lag.is_some();
    let wary = lag.as_ref().and_then(|lag| revert.wary_plan(&read.snapshot, lag, &memory.policy, read.began.wall));
    let held_up = lag.as_ref().filter(|_| wary.is_some()).map(|lag| lag.failure(None));
    read.snapshot = lag.map_or(read.snapshot, |lag| lag.expected);
    let Possible { edits, skipped, crowded } =
        wary.unwrap_or_else(|| revert.plan(&read.snapshot, &memory.policy, read.began.wall));
    let lacks_id = |change: &Change| {
        !change.resource().is_staged() && change.before().is_some_and(|before| before.id.named().is_none())
    };
    if edits.changes().any(lacks_id) {
        return Err(Failure::new(FailureKind::Unsettled, "reads do not show the rules that the run added yet"));
    }
    let merged = Merged { changeset: edits, ..Merged::default() };
    let mut prepared =
        Prepared { is_blind, ..assessed(workspace.site(), Selection::Revert(id), merged, &read, memory.policy) };
    if is_blind || was_refused {
        prepared.assessment.plan.unbatch();
    }
    Ok(PreparedRevert {
        prepared: with_bodies(session, prepared).await?,
        skipped,
        crowded: crowded.into_iter().collect(),
        held_up,
    })
}
