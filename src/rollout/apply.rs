//! From consent to the end: one sender at a time, and only the plan that was reviewed.

use std::sync::Arc;
use std::time::Duration;

use super::recover::Recovering;
use super::send::Sending;
use super::watch::Watching;
use super::{
    Approved, CALLED_OFF, Effect, Ending, Event, Gate, Lock, Mark, Next, Notice, Phase, Prepared, Progress, Recovery,
    Report, Role, Turn, Verdict,
};
use crate::model::Failure;

/// For an unattended apply, a read this young with no other run since is the re-read.
pub(super) const FRESH: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub enum Applied {
    /// With a verdict if the run was to be kept or reverted.
    Ran(Arc<Report>, Option<Box<Verdict>>),
    /// Something changed since the review. Nothing was sent, but for what the report tells of a run that was overtaken.
    NeedsReview(Box<Prepared>, Option<Arc<Report>>),
}

pub struct Applying {
    approved: Approved,
    actor: String,
    report: Option<Arc<Report>>,
}

impl Applying {
    pub fn new(approved: Approved, actor: String) -> Self {
        Self { approved, actor, report: None }
    }

    fn send(&self) -> Next {
        Next::enter(Sending::new(&self.approved, self.actor.clone()))
    }

    fn checked(&self) -> Next {
        if self.approved.fleet.is_some() { Next::Do(Effect::Gate(Gate::Checked)) } else { self.send() }
    }
}

impl Phase for Applying {
    fn step(&mut self, event: Event, turn: &mut Turn) -> Next {
        let reviewed = &self.approved.prepared;
        match event {
            Event::Start => Next::Do(Effect::Lock(Lock::Apply)),
            Event::Locked(Ok(true)) => Next::enter(Recovering::before_sending()),
            // A revert that could not get the lock goes on without it, and would take this run's work for its own.
            Event::Locked(Ok(false)) | Event::Ended(Ending::Recovered(Recovery { is_sending: true, .. })) => {
                Next::fail(Failure::refused(
                    "another sgtui is applying to this account and region; try again when it is done",
                ))
            }
            Event::Ended(Ending::Recovered(recovery)) => {
                let is_quiet = recovery.mark == reviewed.mark && recovery.mark != Mark::Busy;
                let age = turn.now.steady.saturating_sub(reviewed.read_at.steady);
                if self.approved.consent.is_unattended && is_quiet && age < FRESH {
                    return self.checked();
                }
                turn.show(Progress::Rereading);
                Next::Do(Effect::PrepareAgain(Arc::clone(reviewed), reviewed.merged.changeset.clone()))
            }
            Event::Prepared(rest) if let Some(report) = self.report.take() => {
                Next::Leave(Ending::Applied(match rest {
                    Ok(rest) => Applied::NeedsReview(rest, Some(report)),
                    Err(_) => {
                        turn.show(Notice::Ran(Arc::clone(&report)));
                        Applied::Ran(report, None)
                    }
                }))
            }
            Event::Prepared(Ok(current)) if current.is_as_reviewed(reviewed) => {
                // The bodies are the same. The journal gets the earlier states as they are now.
                self.approved.prepared = current.into();
                self.checked()
            }
            Event::Passed(true) => self.send(),
            Event::Passed(false) => Next::fail(Failure::failed(CALLED_OFF)),
            Event::Prepared(Ok(current)) => Next::Leave(Ending::Applied(Applied::NeedsReview(current, None))),
            Event::Ended(Ending::Sent(report)) => {
                let report: Arc<Report> = report.into();
                turn.effects.push(Effect::Unlock);
                self.report = Some(Arc::clone(&report));
                let waits = report.run.hold.is_some() && report.run.may_have_changed_anything();
                if report.is_overtaken && !waits && self.approved.fleet.is_none() {
                    turn.show(Progress::Rereading);
                    return Next::Do(Effect::PrepareAgain(
                        Arc::clone(reviewed),
                        report.run.leftovers(&reviewed.merged.changeset),
                    ));
                }
                turn.show(Notice::Ran(Arc::clone(&report)));
                if waits {
                    return Next::enter(Watching::new(report.run.clone(), Role::Owner));
                }
                Next::Leave(Ending::Applied(Applied::Ran(report, None)))
            }
            Event::Ended(Ending::Watched(verdict)) => match self.report.take() {
                Some(report) => Next::Leave(Ending::Applied(Applied::Ran(report, Some(verdict)))),
                None => Next::unexpected(),
            },
            Event::Locked(Err(failure)) | Event::Prepared(Err(failure)) | Event::Ended(Ending::Failed(failure)) => {
                Next::fail(failure)
            }
            _ => Next::unexpected(),
        }
    }
}
