//! From consent to the end of a run: one sender at a time, and only the plan that was reviewed.

use std::sync::Arc;

use super::recover::Recovering;
use super::send::Sending;
use super::watch::Watching;
use super::{
    Approved, Effect, Ending, Event, Gate, Lock, Mark, Next, Notice, Phase, Prepared, Progress, Recovery, Report, Role,
    Turn, Verdict,
};
use crate::engine::Changeset;
use crate::model::Failure;

/// How applying a plan ended at one site.
#[derive(Clone, Debug)]
pub enum Applied {
    /// With a verdict if the run was to be kept or reverted.
    Ran(Arc<Report>, Option<Box<Verdict>>),
    /// Something changed since the review. Nothing was sent, unless there is the report of a run that was overtaken.
    NeedsReview(Box<Prepared>, Option<Arc<Report>>),
}

pub struct Applying {
    approved: Approved,
    actor: String,
    /// Set once sending is over.
    report: Option<Arc<Report>>,
}

impl Applying {
    pub fn new(approved: Approved, actor: String) -> Self {
        Self { approved, actor, report: None }
    }

    fn recovered(&self, recovery: &Recovery, turn: &mut Turn) -> Next {
        // A revert that could not get the lock goes on without it, and would take this run's work for its own.
        if recovery.is_sending {
            return refuse_as_busy();
        }
        let reviewed = &self.approved.prepared;
        let no_run_came_between = recovery.mark == reviewed.mark && recovery.mark != Mark::Busy;
        if self.approved.consent.is_unattended && no_run_came_between && reviewed.is_fresh(turn.now) {
            return self.checked();
        }
        self.prepare_again(reviewed.merged.changeset.clone(), turn)
    }

    fn prepare_again(&self, edits: Changeset, turn: &mut Turn) -> Next {
        turn.show(Progress::Rereading);
        Next::Do(Effect::PrepareAgain(Arc::clone(&self.approved.prepared), edits))
    }

    fn compare_with_review(&mut self, current: Box<Prepared>) -> Next {
        if !current.is_as_reviewed(&self.approved.prepared) {
            return leave(Applied::NeedsReview(current, None));
        }
        // The bodies are the same. The journal gets the earlier states as they are now.
        self.approved.prepared = current.into();
        self.checked()
    }

    fn checked(&self) -> Next {
        if self.approved.fleet.is_some() { Next::Do(Effect::Gate(Gate::Checked)) } else { self.send() }
    }

    fn send(&self) -> Next {
        Next::enter(Sending::new(&self.approved, self.actor.clone()))
    }

    fn sent(&mut self, report: Arc<Report>, turn: &mut Turn) -> Next {
        turn.effects.push(Effect::Unlock);
        self.report = Some(Arc::clone(&report));
        let waits = report.run.hold.is_some() && report.run.may_have_changed_anything();
        if report.is_overtaken && !waits && self.approved.fleet.is_none() {
            let rest = report.run.rest_of(&self.approved.prepared.merged.changeset);
            return self.prepare_again(rest, turn);
        }
        turn.show(Notice::Ran(Arc::clone(&report)));
        if waits {
            return Next::enter(Watching::new(report.run.clone(), Role::Owner));
        }
        leave(Applied::Ran(report, None))
    }
}

fn leave(applied: Applied) -> Next {
    Next::Leave(Ending::Applied(applied))
}

fn refuse_as_busy() -> Next {
    Next::fail(Failure::refused("another sgtui is applying to this account and region; try again when it is done"))
}

impl Phase for Applying {
    fn step(&mut self, event: Event, turn: &mut Turn) -> Next {
        match (self.report.clone(), event) {
            (None, Event::Start) => Next::Do(Effect::Lock(Lock::Apply)),
            (None, Event::Locked(Ok(true))) => Next::enter(Recovering::before_sending()),
            (None, Event::Locked(Ok(false))) => refuse_as_busy(),
            (None, Event::Ended(Ending::Recovered(recovery))) => self.recovered(&recovery, turn),
            (None, Event::Prepared(Ok(current))) => self.compare_with_review(current),
            (None, Event::Passed(true)) => self.send(),
            (None, Event::Passed(false)) => Next::Leave(Ending::CalledOff),
            (None, Event::Ended(Ending::Sent(report))) => self.sent(report.into(), turn),
            (None, Event::Locked(Err(failure)) | Event::Prepared(Err(failure))) => Next::fail(failure),

            (Some(report), Event::Prepared(Ok(rest))) => leave(Applied::NeedsReview(rest, Some(report))),
            (Some(report), Event::Prepared(Err(_))) => {
                turn.show(Notice::Ran(Arc::clone(&report)));
                leave(Applied::Ran(report, None))
            }
            (Some(report), Event::Ended(Ending::Watched(verdict))) => leave(Applied::Ran(report, Some(verdict))),

            (_, Event::Ended(Ending::Failed(failure))) => Next::fail(failure),
            _ => Next::unexpected(),
        }
    }
}
