//! Sending a plan and watching a run, at one site or many.

use std::sync::Arc;

use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::sync::watch;

use super::relay::together;
use super::{FleetPlan, Member, SiteError};
use crate::model::{Failure, SiteName};
use crate::rollout::{
    Approved, Consent, Decision, FleetProgress, OnFailure, Run, RunName, RunRecord, SendReport, SiteOutcome, SitePart,
    WatchResult, WatchRole,
};
use crate::workflow::drive::apply_unless_called_off;
use crate::workflow::expirer::resume_expiry;
use crate::workflow::{self, RolloutChannel, Spread};

/// What macOS allows at most, where the hard limit is "unlimited".
const ENOUGH_OPEN_FILES: u64 = 10_240;

/// How applying a plan ended, at one site or many.
#[derive(Clone, Debug)]
pub enum RunOutcome {
    /// The request holds already.
    NothingToDo,
    Ran(FinishedRun),
    /// Something changed since the review, and this is the plan now. Nothing was sent, unless there is the report of a
    /// site's own run that someone else overtook.
    NeedsReview(FleetPlan, Option<Arc<SendReport>>),
}

/// A run, once sending it or watching it is over.
#[derive(Clone, Debug)]
pub struct FinishedRun {
    pub run: RunRecord,
    /// For the sites at which it waited to be kept.
    pub verdicts: Vec<(SiteName, WatchResult)>,
    /// What went wrong beside the run.
    pub warnings: Vec<String>,
}

/// What a run comes to for the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStatus {
    /// Every call is confirmed, and the run is kept if it had to be.
    Done,
    Incomplete,
    NothingChanged,
}

impl FinishedRun {
    /// `verdicts` has an item for each part of the run.
    fn new(mut run: RunRecord, verdicts: impl IntoIterator<Item = Option<WatchResult>>) -> Self {
        let mut named_verdicts = Vec::new();
        for (part, verdict) in run.parts.iter_mut().zip(verdicts) {
            if let Some(verdict) = verdict {
                part.run = Ok(Some(verdict.run.clone()));
                named_verdicts.push((part.name.clone(), verdict));
            }
        }
        Self { run, verdicts: named_verdicts, warnings: Vec::new() }
    }

    pub fn status(&self) -> RunStatus {
        let will_stay = !self.run.has_window() || self.run.decision() == Some(Decision::Kept);
        let will_end = !self.run.site_runs().any(Run::has_lost_an_expiry);
        if self.run.is_complete() && will_stay && will_end {
            RunStatus::Done
        } else if self.run.may_have_changed_anything() {
            RunStatus::Incomplete
        } else {
            RunStatus::NothingChanged
        }
    }
}

/// Sends the plan, and under confirm-or-revert stays until the run is decided or the user leaves.
///
/// Unless a fleet was asked for, the run is the site's own, with a plain number. Otherwise it is named like `f1`.
///
/// Call it for a plan without calls too: the request may still make staged edits obsolete.
pub async fn apply(plan: FleetPlan, consent: Consent, link: RolloutChannel) -> Result<RunOutcome, Failure> {
    let consent = check(&plan, consent)?;
    if plan.plans().all(|prepared| prepared.payloads.is_empty()) {
        for (member, prepared) in plan.parts.iter().chain(&plan.idle) {
            member.workspace.unstage_obsolete(prepared)?;
        }
        return Ok(RunOutcome::NothingToDo);
    }

    let mut approved = Vec::new();
    for prepared in plan.plans() {
        approved.push(prepared.clone().approve(consent.clone())?);
    }
    let members: Vec<Member> = plan.parts.iter().map(|(member, _)| member.clone()).collect();
    let mut outcome = match &members[..] {
        [member] if !plan.spread.is_fleet() => Box::pin(apply_as_own_run(member, approved.remove(0), link)).await?,
        _ => Box::pin(apply_as_fleet_run(plan, &approved, link)).await?,
    };
    if let RunOutcome::Ran(finished) = &mut outcome {
        finished.warnings.extend(missing_expirers(&members).await);
    }
    Ok(outcome)
}

/// Says where nothing will remove what is temporary, after one more attempt to mend that.
async fn missing_expirers(members: &[Member]) -> Vec<String> {
    let mut warnings = Vec::new();
    for member in members {
        if let Err(failure) = Box::pin(resume_expiry(&member.session)).await {
            warnings.push(format!("{}: {failure}. Run expire --apply when the time is up.", member.name));
        }
    }
    warnings
}

/// Returns the consent for each site. The errors of a command on one site do not name that site.
fn check(plan: &FleetPlan, consent: Consent) -> Result<Consent, Failure> {
    if !plan.spread.is_fleet() && plan.parts.len() == 1 {
        return Ok(consent);
    }
    plan.check(consent.expected_digest.as_deref())?;
    plan.check_writable()?;
    Ok(Consent { expected_digest: None, ..consent })
}

async fn apply_as_own_run(member: &Member, approved: Approved, link: RolloutChannel) -> Result<RunOutcome, Failure> {
    match workflow::apply(&member.session, approved, link).await? {
        SiteOutcome::Ran(report, verdict) => {
            let run = RunRecord::of_site(member.name.clone(), report.run.clone());
            Ok(RunOutcome::Ran(FinishedRun::new(run, [verdict.map(|verdict| *verdict)])))
        }
        SiteOutcome::NeedsReview(current, overtaken) => {
            Ok(RunOutcome::NeedsReview(FleetPlan::of(vec![(member.clone(), *current)], Spread::OneSite), overtaken))
        }
    }
}

async fn apply_as_fleet_run(
    plan: FleetPlan,
    approved: &[Approved],
    link: RolloutChannel,
) -> Result<RunOutcome, Failure> {
    raise_open_file_limit();
    let (first_member, first_plan) = &plan.parts[0];
    let parts = plan.parts.iter().map(|(member, _)| SitePart { name: member.name.clone(), run: Ok(None) });
    let mut run = RunRecord {
        id: RunName::default(),
        started: first_member.session.now().wall,
        digest: plan.digest(),
        parts: parts.collect(),
    };
    let id = first_member.session.options.folders().fleet_runs().begin(&run)?;
    run.id = RunName::Fleet(id);

    let turns = watch::Sender::new(FleetProgress::new(plan.parts.len(), first_plan.selection.on_failure()));
    let rollout_at = |place: usize, link| {
        let (member, _) = &plan.parts[place];
        apply_unless_called_off(&member.session, approved[place].clone().within(id), link)
    };
    let mut warnings = Vec::new();
    let unstage_elsewhere = async {
        warnings = unstage_at_idle_sites(&plan, &turns).await;
        std::future::pending().await
    };
    let (run, endings) = tokio::select! {
        biased;
        never = unstage_elsewhere => never,
        ended = together(run, &turns, link, rollout_at) => ended,
    };

    if run.site_runs().next().is_none() {
        return plan_to_review_again(plan, run, endings);
    }
    let verdicts = endings.into_iter().map(|ending| match ending {
        Ok(Some(SiteOutcome::Ran(_, Some(verdict)))) => Some(*verdict),
        _ => None,
    });
    Ok(RunOutcome::Ran(FinishedRun { warnings, ..FinishedRun::new(run, verdicts) }))
}

/// Every site holds its locks until the last is done. If the limit cannot be raised, it may still be enough.
fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(ENOUGH_OPEN_FILES).min(ENOUGH_OPEN_FILES);
    limit.current = limit.current.map(|current| current.max(wanted));
    let _ = setrlimit(Resource::Nofile, limit);
}

/// Sites without calls have no rollout to unstage their obsolete edits. This does it once nothing can refuse the run
/// any more, and returns what went wrong.
async fn unstage_at_idle_sites(plan: &FleetPlan, turns: &watch::Sender<FleetProgress>) -> Vec<String> {
    let mut warnings = Vec::new();
    let has_begun = turns.subscribe().wait_for(FleetProgress::has_all_journals).await.is_ok();
    if has_begun {
        for (member, prepared) in &plan.idle {
            if let Err(failure) = member.workspace.unstage_obsolete(prepared) {
                warnings.push(format!("{}: obsolete edits are still staged: {failure}", member.name));
            }
        }
    }
    warnings
}

/// For a run that was begun at no site, because a site failed or its plan had changed.
fn plan_to_review_again(
    plan: FleetPlan,
    run: RunRecord,
    endings: Vec<Result<Option<SiteOutcome>, Failure>>,
) -> Result<RunOutcome, Failure> {
    let mut missed = Vec::new();
    for part in run.parts {
        if let Err(failure) = part.run {
            missed.push(SiteError { place: part.name.to_string(), failure });
        }
    }
    SiteError::any(&missed, "nothing was sent")?;

    let mut sites = plan.parts;
    for ((_, prepared), ending) in sites.iter_mut().zip(endings) {
        if let Ok(Some(SiteOutcome::NeedsReview(current, _))) = ending {
            *prepared = *current;
        }
    }
    sites.extend(plan.idle);
    Ok(RunOutcome::NeedsReview(FleetPlan { notes: plan.notes, ..FleetPlan::of(sites, plan.spread) }, None))
}

/// Stays with a run at those of its sites that are among `members`, and passes on the decision of `role` or the user.
pub async fn watch(
    mut run: RunRecord,
    members: &[(Member, ())],
    role: WatchRole,
    link: RolloutChannel,
) -> Result<FinishedRun, Failure> {
    // A site of a run over many that changed nothing has nothing to keep or revert.
    let is_own_run = matches!(run.id, RunName::Own(_));
    let is_concerned = |part: &Run| is_own_run || part.may_have_changed_anything() || part.revert_has_begun();
    let mut watched: Vec<(&Member, Run)> = Vec::new();
    for part in std::mem::take(&mut run.parts) {
        if let Some((member, ())) = members.iter().find(|(member, ())| member.name.site == part.name.site)
            && let Some(site_run) = part.run()
            && is_concerned(site_run)
        {
            watched.push((member, site_run.clone()));
            run.parts.push(part);
        }
    }

    if is_own_run && let Some((member, site_run)) = watched.pop() {
        let verdict = Box::pin(workflow::watch(&member.session, site_run, role, link)).await?;
        return Ok(FinishedRun::new(run, [Some(verdict)]));
    }

    let turns = watch::Sender::new(FleetProgress::new(watched.len(), OnFailure::Stop));
    let rollout_at = |place: usize, link| {
        let (member, site_run) = &watched[place];
        workflow::watch(&member.session, site_run.clone(), role, link)
    };
    let (run, endings) = together(run, &turns, link, rollout_at).await;
    let mut verdicts = Vec::new();
    for ((member, _), ending) in watched.iter().zip(endings) {
        verdicts.push(Some(ending.map_err(|failure| member.named_in(failure))?));
    }
    Ok(FinishedRun::new(run, verdicts))
}
