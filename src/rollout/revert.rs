//! One attempt at a revert. It needs no consent: choosing confirm-or-revert gave it.
//!
//! Later runs that wait and build on this one go back first. The revert is planned afresh each time, from the run's
//! journal and those of earlier attempts, so an attempt can take up where any other stopped.

use std::time::Duration;

use super::recover::Recovering;
use super::send::Sending;
use super::{
    ConfirmState, Consent, Decision, DraftUpdate, JournalEntry, PhaseStep, PreparedRevert, RecentRuns, RolloutEffect,
    RolloutEnd, RolloutEvent, RolloutPhase, Run, RunStep, SendReport, SiteLock, StepContext,
};
use crate::model::{Failure, FailureKind};

/// A process that was stopped holds the apply lock for as long as it likes, so the revert does not wait longer.
const WAIT_FOR_APPLY_LOCK: Duration = Duration::from_secs(3);
const WAIT_FOR_REVERT_LOCK: Duration = Duration::from_secs(60);

/// What the answer that is awaited is for.
enum RevertState {
    /// Saying in the journal that the due run can no longer be kept.
    Announcing,
    /// With the time of the first try.
    Locking(SiteLock, Duration),
    /// Finding the newest run that must go back.
    Choosing,
    /// Saying in that run's journal that it can no longer be kept either.
    Claiming,
    Planning,
    /// A later run may have taken room that the plan lacks, or have come while the plan was made.
    Reconsidering(Box<PreparedRevert>),
    Sending(AfterSending),
    /// With what the revert has skipped.
    AmendingDraft(Vec<String>),
    Deciding,
}

/// What follows once all the calls of an attempt have worked.
enum AfterSending {
    Decide { skipped: Vec<String> },
    TryAgain(Failure),
}

pub struct Reverting {
    /// The run whose time is up.
    due: Run,
    /// The run that is being reverted: the due one, or a later one that is in its way.
    run: Run,
    actor: String,
    state: RevertState,
}

impl Reverting {
    pub fn new(due: Run, actor: String) -> Self {
        Self { due, run: Run::default(), actor, state: RevertState::Announcing }
    }

    fn wait_for(&mut self, state: RevertState, effect: RolloutEffect) -> PhaseStep {
        self.state = state;
        PhaseStep::Do(effect)
    }

    fn try_lock(&mut self, lock: SiteLock, since: Duration) -> PhaseStep {
        self.wait_for(RevertState::Locking(lock, since), RolloutEffect::Lock(lock))
    }

    fn lock_is_busy(&mut self, lock: SiteLock, since: Duration, turn: &StepContext) -> PhaseStep {
        let waited = turn.now.steady - since;
        match lock {
            SiteLock::Revert if waited > WAIT_FOR_REVERT_LOCK => {
                PhaseStep::fail(Failure::new(FailureKind::Unsettled, "another revert is still under way"))
            }
            SiteLock::Apply if waited > WAIT_FOR_APPLY_LOCK => self.choose(),
            _ => self.wait_for(RevertState::Locking(lock, since), RolloutEffect::Sleep(turn.pacing.poll)),
        }
    }

    fn choose(&mut self) -> PhaseStep {
        self.wait_for(RevertState::Choosing, RolloutEffect::ReadJournals(Some(self.due.id)))
    }

    fn chosen(&mut self, ledger: &RecentRuns) -> PhaseStep {
        match ledger.run(self.due.id) {
            Some(due) if due.decision().is_none() => self.claim(ledger.next_to_revert(due, &[]).clone()),
            _ => PhaseStep::Leave(RolloutEnd::Decided),
        }
    }

    fn claim(&mut self, run: Run) -> PhaseStep {
        self.run = run;
        self.wait_for(RevertState::Claiming, announcement(&self.run))
    }

    fn send(&mut self, revert: PreparedRevert) -> PhaseStep {
        let PreparedRevert { prepared, mut skipped, mut held_up, unknown_call, .. } = revert;
        if let Some(message) = unknown_call {
            if self.run.id == self.due.id {
                held_up.get_or_insert(Failure::new(FailureKind::Unsettled, message));
            } else {
                // The revert that is due may end a lockout, and must not wait minutes for a later run.
                skipped.push(message);
            }
        }
        let after_sending = match held_up {
            Some(failure) => AfterSending::TryAgain(failure),
            None => AfterSending::Decide { skipped },
        };
        if prepared.payloads.is_empty() {
            return self.conclude(after_sending);
        }

        self.state = RevertState::Sending(after_sending);
        match prepared.approve(Consent { accepts_risk: true, ..Consent::default() }) {
            Ok(approved) => PhaseStep::enter(Sending::new(&approved, self.actor.clone())),
            Err(failure) => PhaseStep::fail(failure),
        }
    }

    fn sent(&mut self, report: SendReport, after_sending: AfterSending) -> PhaseStep {
        if report.run.steps.iter().all(RunStep::is_verified) {
            return self.conclude(after_sending);
        }
        let unseen = || Failure::new(FailureKind::Unsettled, "AWS does not show the revert yet");
        PhaseStep::fail(report.failure.unwrap_or_else(unseen))
    }

    fn conclude(&mut self, after_sending: AfterSending) -> PhaseStep {
        match after_sending {
            AfterSending::TryAgain(failure) => PhaseStep::fail(failure),
            AfterSending::Decide { skipped } => self.wait_for(
                RevertState::AmendingDraft(skipped),
                RolloutEffect::Amend(DraftUpdate::TakenBack(self.run.id)),
            ),
        }
    }

    fn decide(&mut self, skipped: Vec<String>, amended: Result<Vec<String>, Failure>) -> PhaseStep {
        let notes = match amended {
            Ok(notes) => notes,
            Err(failure) => vec![format!(
                "The run's unsent edits may still be staged. Discard them before you apply anything. The cause: \
                 {failure}"
            )],
        };
        let decided = JournalEntry::Decided { decision: Decision::Reverted, skipped, notes };
        self.wait_for(RevertState::Deciding, self.run.record([decided]))
    }
}

fn announcement(run: &Run) -> RolloutEffect {
    if run.confirm_state == ConfirmState::Undecided { run.record([JournalEntry::Reverting]) } else { run.record([]) }
}

impl RolloutPhase for Reverting {
    fn step(&mut self, event: RolloutEvent, turn: &mut StepContext) -> PhaseStep {
        match (std::mem::replace(&mut self.state, RevertState::Planning), event) {
            (RevertState::Announcing, RolloutEvent::Start) => {
                self.wait_for(RevertState::Announcing, announcement(&self.due))
            }
            (RevertState::Announcing, RolloutEvent::Recorded(recorded)) => match self.due.absorb(recorded) {
                Err(failure) => PhaseStep::fail(failure),
                Ok(()) if self.due.decision().is_some() => PhaseStep::Leave(RolloutEnd::Decided),
                Ok(()) => self.try_lock(SiteLock::Revert, turn.now.steady),
            },

            (RevertState::Locking(SiteLock::Revert, _), RolloutEvent::Locked(Ok(true))) => {
                self.try_lock(SiteLock::Apply, turn.now.steady)
            }
            (RevertState::Locking(SiteLock::Apply, _), RolloutEvent::Locked(Ok(true))) => self.choose(),
            (RevertState::Locking(lock, since), RolloutEvent::Locked(Ok(false))) => {
                self.lock_is_busy(lock, since, turn)
            }
            (RevertState::Locking(lock, since), RolloutEvent::Woke) => self.try_lock(lock, since),

            (RevertState::Choosing, RolloutEvent::Journals(ledger)) => self.chosen(&ledger),
            (RevertState::Claiming, RolloutEvent::Recorded(recorded)) => match self.run.absorb(recorded) {
                Err(failure) => PhaseStep::fail(failure),
                Ok(()) if self.run.decision().is_some() => self.choose(),
                Ok(()) => PhaseStep::enter(Recovering::before_reverting()),
            },
            (RevertState::Planning, RolloutEvent::Ended(RolloutEnd::Recovered(_))) => PhaseStep::Do(self.run.look()),
            (RevertState::Planning, RolloutEvent::JournalTail(recorded, _)) => match self.run.absorb(recorded) {
                Err(failure) => PhaseStep::fail(failure),
                Ok(()) => PhaseStep::Do(RolloutEffect::PrepareRevert(self.run.id)),
            },
            (RevertState::Planning, RolloutEvent::PreparedRevert(Ok(revert))) => {
                self.wait_for(RevertState::Reconsidering(revert), RolloutEffect::ReadJournals(Some(self.due.id)))
            }
            (RevertState::Reconsidering(revert), RolloutEvent::Journals(ledger)) => {
                let next = ledger.next_to_revert(&self.run, &revert.lacks_room).clone();
                if next.id == self.run.id { self.send(*revert) } else { self.claim(next) }
            }

            (RevertState::Sending(after), RolloutEvent::Ended(RolloutEnd::Sent(report))) => self.sent(*report, after),
            (RevertState::AmendingDraft(skipped), RolloutEvent::Done(amended)) => self.decide(skipped, amended),
            (RevertState::Deciding, RolloutEvent::Recorded(recorded)) => match self.run.absorb(recorded) {
                Err(failure) => PhaseStep::fail(failure),
                Ok(()) => {
                    turn.effects.push(RolloutEffect::Close(self.run.id));
                    if self.run.id == self.due.id { PhaseStep::Leave(RolloutEnd::Decided) } else { self.choose() }
                }
            },

            (_, RolloutEvent::Locked(Err(failure)) | RolloutEvent::PreparedRevert(Err(failure))) => {
                PhaseStep::fail(failure)
            }
            (_, RolloutEvent::Ended(RolloutEnd::Failed(failure))) => PhaseStep::fail(failure),
            _ => PhaseStep::unexpected(),
        }
    }
}
