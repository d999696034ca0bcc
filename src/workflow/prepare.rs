//! From edits to the exact request bodies.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::SignedDuration;

use super::sign::sign;
use super::{LiveRead, Patience, Session, Workspace, load, policy};
use crate::analysis::policy::Policy;
use crate::analysis::{Finding, ReviewContext, Severity};
use crate::engine::revert::RevertPlan;
use crate::engine::{Change, Changeset, Edit, Lag, Merged, ReadSet, RunCause, assess, exposing, marking};
use crate::model::marks::Note;
use crate::model::{Failure, FailureKind, ReadRetry, RunId, time};
use crate::rollout::{EditSource, JournalVersion, Prepared, PreparedRevert, RecentRuns, Run};

const TIME_FOR_PATHS: Duration = Duration::from_secs(5);

/// Reads the resources concerned afresh, unless a `read` of them is at hand. `window` is that of confirm-or-revert.
pub async fn prepare(
    session: &Session,
    edits: &Changeset,
    selection: EditSource,
    window: Option<SignedDuration>,
    read: Option<LiveRead>,
) -> Result<Prepared, Failure> {
    let mut prepared = Box::pin(assess_with_policy(session, edits, selection, window, read)).await?;
    Box::pin(add_exposures(session, &mut prepared)).await;
    sign(session, prepared).await
}

/// Adds what the plan newly exposes to the internet, and what the policy has against that.
pub(super) async fn add_exposures(session: &Session, prepared: &mut Prepared) {
    let findings = new_exposures(session, prepared).await;
    let (of_policy, exposures) = findings.into_iter().partition(Finding::is_about_policy);
    prepared.assessment.add_findings(exposures);
    if prepared.judged_edits().is_some() {
        prepared.add_policy_findings(of_policy);
    }
}

/// The findings on rules that are open to the world do not depend on this, so a read that fails or is slow is given up.
async fn new_exposures(session: &Session, prepared: &Prepared) -> Vec<Finding> {
    let changeset = prepared.merged.clean();
    // The assessment has the rules already, and projecting them would copy every group that they change.
    let other_edits = changeset.only(|edit| !matches!(edit.change, Change::Rule(_)));
    let ends = exposing::ends_at_risk(&prepared.assessment, &other_edits.projected(&prepared.snapshot));
    if ends.is_empty() {
        return Vec::new();
    }
    let read_set = ReadSet::to_reach(ends).with_attachments_of(&changeset);
    match tokio::time::timeout(TIME_FOR_PATHS, load::load(session, &read_set)).await {
        Ok(Ok(snapshot)) => exposing::newly_exposed(&changeset, &snapshot, &prepared.review_context),
        _ => {
            let cause = "the paths through load balancers could not be read";
            let policy = prepared.review_context.policy.get();
            let expectations = policy.into_iter().flat_map(|policy| policy.expectations_against_the_internet());
            expectations.map(|(section, _)| section.unchecked(Severity::Danger, Policy::as_resource(), cause)).collect()
        }
    }
}

/// These edits from a new read, on the terms of a plan that was reviewed.
pub(super) async fn prepare_again(
    session: &Session,
    reviewed: &Prepared,
    edits: &Changeset,
) -> Result<Prepared, Failure> {
    let selection = reviewed.selection.clone();
    let mut prepared = Box::pin(assess_with_policy(session, edits, selection, reviewed.window(), None)).await?;
    prepared.signature = reviewed.signature.clone();
    prepared.may_tag = reviewed.may_tag.clone();
    if reviewed.policy_override.is_some() {
        // The journal records every breach that is overridden.
        Box::pin(add_exposures(session, &mut prepared)).await;
    } else {
        let exposures = reviewed.assessment.findings.iter().filter(|finding| finding.code == exposing::EXPOSES);
        prepared.assessment.add_findings(exposures.cloned().collect());
    }
    prepared.hold_to_policy(reviewed.policy_override.clone());
    sign(session, prepared).await
}

async fn assess_with_policy(
    session: &Session,
    edits: &Changeset,
    selection: EditSource,
    window: Option<SignedDuration>,
    mut read: Option<LiveRead>,
) -> Result<Prepared, Failure> {
    let at_hand = read.as_mut().map(|read| read.paths.take());
    let paths = async {
        match at_hand {
            Some(paths) => Ok(paths),
            None if policy::can_read_early(edits) => Ok(policy::read_paths_early(session).await),
            None => Ok(None),
        }
    };
    let (mut prepared, paths) = tokio::try_join!(assess_afresh(session, edits, selection, window, read), paths)?;
    policy::judge(session, &mut prepared, paths).await;
    Ok(prepared)
}

pub(super) fn read_set_to_prepare(edits: &Changeset, window: Option<SignedDuration>) -> ReadSet {
    let read_set = ReadSet::to_review(edits);
    if window.is_some() { read_set.with_revert() } else { read_set }
}

/// The plan without its bodies.
async fn assess_afresh(
    session: &Session,
    edits: &Changeset,
    selection: EditSource,
    window: Option<SignedDuration>,
    read: Option<LiveRead>,
) -> Result<Prepared, Failure> {
    let read_set = read_set_to_prepare(edits, window);
    // A first read that fails may only lag, so its failure does not end the join.
    let first_read = async {
        let read = match read {
            Some(read) => Ok(read),
            None if edits.is_empty() => Ok(LiveRead::default()),
            None => load::read(session, &read_set).await,
        };
        Ok(read)
    };
    let with_code = async {
        let workspace = session.workspace().await?;
        let patience = match &selection {
            EditSource::Staged => Some(Patience::Review),
            EditSource::Alone { cause: RunCause::Expiry, .. } | EditSource::Revert(_) => None,
            EditSource::Alone { .. } => Some(Patience::Emergency),
        };
        if let Some(patience) = patience {
            workspace.code.wait(patience).await;
        }
        Ok::<_, Failure>(workspace)
    };
    let (first_read, workspace) = tokio::try_join!(first_read, with_code)?;

    let plan = |read: LiveRead| {
        let now = session.now().wall;
        let ledger = workspace.ledger(now);
        let memory = workspace.memory_of(&ledger, None);
        let merged = memory.own.merge(edits, &read.snapshot, now)?;
        if selection == EditSource::Staged {
            workspace.save_merged(edits, &merged)?;
        }
        let review_context = memory.review_context_for(&read.snapshot, now);
        let mut prepared = assessed(workspace, selection.clone(), merged, &read, review_context);
        if let Some(lag) = memory.own.lag(&read.snapshot, now) {
            prepared.assessment.check_names_every_loss(&prepared.merged.clean(), &lag, &prepared.review_context)?;
        }
        prepared.mark = ledger.mark_as_of(read.began.wall);
        prepared.read_was_stale = memory.own.may_have_done(&prepared.merged.changeset, &read.snapshot, now);
        Ok(prepared)
    };
    let mut prepared = load::until_settled(session, &read_set, Some(first_read), plan).await?;
    prepared.set_window(window);
    Ok(prepared)
}

fn assessed(
    workspace: &Workspace,
    selection: EditSource,
    merged: Merged,
    read: &LiveRead,
    review_context: ReviewContext,
) -> Prepared {
    let signature = Note { by: workspace.person(), since: read.began.wall, why: merged.changeset.terms().reason };
    Prepared {
        site: workspace.site().clone(),
        selection,
        assessment: assess(&merged, &read.snapshot, &review_context, read.began.wall),
        snapshot: merged.changeset.with_new_resources(&read.snapshot),
        merged,
        review_context,
        payloads: Vec::new(),
        marks: Vec::new(),
        remover: workspace.remover(&read.snapshot),
        signature,
        may_tag: BTreeMap::new(),
        confirm_window: None,
        policy_findings: Vec::new(),
        policy_override: None,
        read_at: read.began,
        mark: JournalVersion::Busy,
        read_was_stale: false,
    }
}

/// What a revert is planned for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RevertUse {
    /// To be shown, which is not worth waiting for reads to catch up.
    Preview,
    Attempt,
}

/// A read for a revert, with the journals as they were after it.
struct RevertBasis {
    read: LiveRead,
    ledger: RecentRuns,
    /// What the read lacks of this machine's writes.
    lag: Option<Lag>,
}

fn run_in(ledger: &RecentRuns, id: RunId) -> Result<&Run, Failure> {
    ledger.run(id).ok_or_else(|| Failure::failed(format!("the journal of run {id} cannot be read")))
}

async fn read_for_revert(session: &Session, id: RunId, purpose: RevertUse) -> Result<RevertBasis, Failure> {
    let runs = session.workspace().await?.scope.runs();
    let ledger = runs.ledger(Some(id), session.now().wall);
    let read_set = ledger.revert(run_in(&ledger, id)?).read_set();

    let mut patience = ReadRetry::new(session.now(), Duration::ZERO);
    loop {
        let read = load::read(session, &read_set).await?;
        let now = session.now();
        let ledger = runs.ledger(Some(id), now.wall);
        let lag = ledger.writes_to_revert(id).lag(&read.snapshot, now.wall);
        if lag.is_some()
            && purpose == RevertUse::Attempt
            && let Some(wait) = patience.wait(now, &session.aws.pacing)
        {
            tokio::time::sleep(wait).await;
        } else {
            return Ok(RevertBasis { read, ledger, lag });
        }
    }
}

/// What reverting the run would send now. If reads keep lacking what this machine wrote, it goes by the journals.
pub(super) async fn prepare_revert(
    session: &Session,
    id: RunId,
    purpose: RevertUse,
) -> Result<PreparedRevert, Failure> {
    let workspace = session.workspace().await?;
    let RevertBasis { mut read, ledger, lag } = read_for_revert(session, id, purpose).await?;
    let run = run_in(&ledger, id)?;
    let revert = ledger.revert(run);
    let review_context = workspace.memory_of(&ledger, Some(id)).with_colleagues(&read.snapshot);

    let is_blind = lag.is_some();
    let mut wary_plan = None;
    let mut held_up = None;
    if let Some(lag) = lag {
        wary_plan = revert.wary_plan(&read.snapshot, &lag, &review_context, read.began.wall);
        if wary_plan.is_some() {
            held_up = Some(lag.failure(None));
        }
        read.snapshot = lag.expected;
    }
    let RevertPlan { mut edits, skipped, lacks_room } =
        wary_plan.unwrap_or_else(|| revert.plan(&read.snapshot, &review_context, read.began.wall));
    if edits.changes().any(lacks_rule_id) {
        return Err(Failure::new(FailureKind::Unsettled, "AWS does not show the rules that the run added yet"));
    }
    for correction in marking::records_without(&revert.landed, &read.snapshot) {
        edits.push(Edit::new(Change::Mark(correction), read.began.wall));
    }

    let merged = Merged { changeset: edits, ..Merged::default() };
    let mut prepared = assessed(workspace, EditSource::Revert(id), merged, &read, review_context);
    prepared.signature.why = Some(format!("revert of run {id}"));
    prepared.read_was_stale = is_blind;
    if is_blind || ledger.was_refused(id) {
        prepared.assessment.plan.unbatch();
    }
    Ok(PreparedRevert {
        prepared: sign(session, prepared).await?,
        skipped,
        lacks_room: lacks_room.into_iter().collect(),
        held_up,
        unknown_call: unknown_call(run),
    })
}

fn lacks_rule_id(change: &Change) -> bool {
    !change.resource().is_staged() && change.before().is_some_and(|before| before.id.aws_id().is_none())
}

/// The revert covers a removal of rules whatever came of it. Any other call can be taken back only once it shows.
fn unknown_call(run: &Run) -> Option<String> {
    let step = run.unknown_steps().find(|step| !step.is_unanswered_removal())?;
    Some(format!(
        "{} on {} got no answer, and AWS may not show whether it took effect until {}",
        step.action,
        step.label,
        time::rfc3339(step.visible_by())
    ))
}
