//! From consent to the end of a run: one sender at a time, and only the plan that was reviewed.

use std::sync::Arc;

use super::recover::Recovering;
use super::send::Sending;
use super::watch::Watching;
use super::{
    Approved, Gate, JournalVersion, PhaseStep, Prepared, Recovery, RolloutEffect, RolloutEnd, RolloutEvent,
    RolloutPhase, RunNotice, RunProgress, SendReport, SiteLock, StepContext, WatchResult, WatchRole,
};
use crate::engine::Changeset;
use crate::model::Failure;

/// How applying a plan ended at one site.
#[derive(Clone, Debug)]
pub enum SiteOutcome {
    /// With a verdict if the run was to be kept or reverted.
    Ran(Arc<SendReport>, Option<Box<WatchResult>>),
    /// Something changed since the review. Nothing was sent, unless there is the report of a run that was overtaken.
    NeedsReview(Box<Prepared>, Option<Arc<SendReport>>),
}

pub struct Applying {
    approved: Approved,
    actor: String,
    /// Set once sending is over.
    report: Option<Arc<SendReport>>,
}

impl Applying {
    pub fn new(approved: Approved, actor: String) -> Self {
        Self { approved, actor, report: None }
    }

    fn recovered(&self, recovery: &Recovery, turn: &mut StepContext) -> PhaseStep {
        // A revert that could not get the lock goes on without it, and would take this run's work for its own.
        if recovery.is_sending {
            return refuse_as_busy();
        }
        let reviewed = &self.approved.prepared;
        let no_run_came_between = recovery.mark == reviewed.mark && recovery.mark != JournalVersion::Busy;
        if self.approved.consent.is_unattended && no_run_came_between && reviewed.is_fresh(turn.now) {
            return self.checked();
        }
        self.prepare_again(reviewed.merged.changeset.clone(), turn)
    }

    fn prepare_again(&self, edits: Changeset, turn: &mut StepContext) -> PhaseStep {
        turn.show(RunProgress::Rereading);
        PhaseStep::Do(RolloutEffect::PrepareAgain(Arc::clone(&self.approved.prepared), edits))
    }

    fn compare_with_review(&mut self, current: Box<Prepared>) -> PhaseStep {
        if !current.is_as_reviewed(&self.approved.prepared) {
            return leave(SiteOutcome::NeedsReview(current, None));
        }
        // The bodies are the same. The journal gets the earlier states as they are now.
        self.approved.prepared = current.into();
        self.checked()
    }

    fn checked(&self) -> PhaseStep {
        if self.approved.fleet.is_some() { PhaseStep::Do(RolloutEffect::Gate(Gate::Checked)) } else { self.send() }
    }

    fn send(&self) -> PhaseStep {
        PhaseStep::enter(Sending::new(&self.approved, self.actor.clone()))
    }

    fn sent(&mut self, report: Arc<SendReport>, turn: &mut StepContext) -> PhaseStep {
        turn.effects.push(RolloutEffect::Unlock);
        self.report = Some(Arc::clone(&report));
        let waits = report.run.confirm_window.is_some() && report.run.may_have_changed_anything();
        if report.is_overtaken && !waits && self.approved.fleet.is_none() {
            let rest = report.run.rest_of(&self.approved.prepared.merged.changeset);
            return self.prepare_again(rest, turn);
        }
        turn.show(RunNotice::Ran(Arc::clone(&report)));
        if waits {
            return PhaseStep::enter(Watching::new(report.run.clone(), WatchRole::Owner));
        }
        leave(SiteOutcome::Ran(report, None))
    }
}

fn leave(applied: SiteOutcome) -> PhaseStep {
    PhaseStep::Leave(RolloutEnd::Applied(applied))
}

fn refuse_as_busy() -> PhaseStep {
    PhaseStep::fail(Failure::refused("another sgtui is applying to this account and region; try again when it is done"))
}

impl RolloutPhase for Applying {
    fn step(&mut self, event: RolloutEvent, turn: &mut StepContext) -> PhaseStep {
        match (self.report.clone(), event) {
            (None, RolloutEvent::Start) => PhaseStep::Do(RolloutEffect::Lock(SiteLock::Apply)),
            (None, RolloutEvent::Locked(Ok(true))) => PhaseStep::enter(Recovering::before_sending()),
            (None, RolloutEvent::Locked(Ok(false))) => refuse_as_busy(),
            (None, RolloutEvent::Ended(RolloutEnd::Recovered(recovery))) => self.recovered(&recovery, turn),
            (None, RolloutEvent::Prepared(Ok(current))) => self.compare_with_review(current),
            (None, RolloutEvent::Passed(true)) => self.send(),
            (None, RolloutEvent::Passed(false)) => PhaseStep::Leave(RolloutEnd::CalledOff),
            (None, RolloutEvent::Ended(RolloutEnd::Sent(report))) => self.sent(report.into(), turn),
            (None, RolloutEvent::Locked(Err(failure)) | RolloutEvent::Prepared(Err(failure))) => {
                PhaseStep::fail(failure)
            }

            (Some(report), RolloutEvent::Prepared(Ok(rest))) => leave(SiteOutcome::NeedsReview(rest, Some(report))),
            (Some(report), RolloutEvent::Prepared(Err(_))) => {
                turn.show(RunNotice::Ran(Arc::clone(&report)));
                leave(SiteOutcome::Ran(report, None))
            }
            (Some(report), RolloutEvent::Ended(RolloutEnd::Watched(verdict))) => {
                leave(SiteOutcome::Ran(report, Some(verdict)))
            }

            (_, RolloutEvent::Ended(RolloutEnd::Failed(failure))) => PhaseStep::fail(failure),
            _ => PhaseStep::unexpected(),
        }
    }
}
