//! One attempt at a revert. It needs no consent: choosing confirm-or-revert gave it.
//!
//! Later runs that wait and build on this one go back first. The revert is planned afresh each time, from the run's
//! journal and those of earlier attempts, so an attempt can take up where any other stopped.

use std::time::Duration;

use super::recover::Recovering;
use super::send::Sending;
use super::{
    Amendment, Consent, Decision, Effect, Ending, Entry, Event, Ledger, Lock, Next, Phase, PreparedRevert, Report, Run,
    Standing, Step, Turn,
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
    Locking(Lock, Duration),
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

    fn wait_for(&mut self, state: RevertState, effect: Effect) -> Next {
        self.state = state;
        Next::Do(effect)
    }

    fn try_lock(&mut self, lock: Lock, since: Duration) -> Next {
        self.wait_for(RevertState::Locking(lock, since), Effect::Lock(lock))
    }

    fn lock_is_busy(&mut self, lock: Lock, since: Duration, turn: &Turn) -> Next {
        let waited = turn.now.steady - since;
        match lock {
            Lock::Revert if waited > WAIT_FOR_REVERT_LOCK => {
                Next::fail(Failure::new(FailureKind::Unsettled, "another revert is still under way"))
            }
            Lock::Apply if waited > WAIT_FOR_APPLY_LOCK => self.choose(),
            _ => self.wait_for(RevertState::Locking(lock, since), Effect::Sleep(turn.pacing.poll)),
        }
    }

    fn choose(&mut self) -> Next {
        self.wait_for(RevertState::Choosing, Effect::ReadJournals(Some(self.due.id)))
    }

    fn chosen(&mut self, ledger: &Ledger) -> Next {
        match ledger.run(self.due.id) {
            Some(due) if due.decision().is_none() => self.claim(ledger.next_to_revert(due, &[]).clone()),
            _ => Next::Leave(Ending::Decided),
        }
    }

    fn claim(&mut self, run: Run) -> Next {
        self.run = run;
        self.wait_for(RevertState::Claiming, announcement(&self.run))
    }

    fn send(&mut self, revert: PreparedRevert) -> Next {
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
        let reason = Some(format!("revert of run {}", self.run.id));
        match prepared.approve(Consent { accepts_risk: true, reason, ..Consent::default() }) {
            Ok(approved) => Next::enter(Sending::new(&approved, self.actor.clone())),
            Err(failure) => Next::fail(failure),
        }
    }

    fn sent(&mut self, report: Report, after_sending: AfterSending) -> Next {
        if report.run.steps.iter().all(Step::is_borne_out) {
            return self.conclude(after_sending);
        }
        let unseen = || Failure::new(FailureKind::Unsettled, "reads do not show the revert yet");
        Next::fail(report.failure.unwrap_or_else(unseen))
    }

    fn conclude(&mut self, after_sending: AfterSending) -> Next {
        match after_sending {
            AfterSending::TryAgain(failure) => Next::fail(failure),
            AfterSending::Decide { skipped } => {
                self.wait_for(RevertState::AmendingDraft(skipped), Effect::Amend(Amendment::TakenBack(self.run.id)))
            }
        }
    }

    fn decide(&mut self, skipped: Vec<String>, amended: Result<Vec<String>, Failure>) -> Next {
        let notes = match amended {
            Ok(notes) => notes,
            Err(failure) => vec![format!("Discard what is left of the run before applying: {failure}")],
        };
        let decided = Entry::Decided { decision: Decision::Reverted, skipped, notes };
        self.wait_for(RevertState::Deciding, self.run.record([decided]))
    }
}

fn announcement(run: &Run) -> Effect {
    if run.standing == Standing::Undecided { run.record([Entry::Reverting]) } else { run.record([]) }
}

impl Phase for Reverting {
    fn step(&mut self, event: Event, turn: &mut Turn) -> Next {
        match (std::mem::replace(&mut self.state, RevertState::Planning), event) {
            (RevertState::Announcing, Event::Start) => self.wait_for(RevertState::Announcing, announcement(&self.due)),
            (RevertState::Announcing, Event::Recorded(recorded)) => match self.due.absorb(recorded) {
                Err(failure) => Next::fail(failure),
                Ok(()) if self.due.decision().is_some() => Next::Leave(Ending::Decided),
                Ok(()) => self.try_lock(Lock::Revert, turn.now.steady),
            },

            (RevertState::Locking(Lock::Revert, _), Event::Locked(Ok(true))) => {
                self.try_lock(Lock::Apply, turn.now.steady)
            }
            (RevertState::Locking(Lock::Apply, _), Event::Locked(Ok(true))) => self.choose(),
            (RevertState::Locking(lock, since), Event::Locked(Ok(false))) => self.lock_is_busy(lock, since, turn),
            (RevertState::Locking(lock, since), Event::Woke) => self.try_lock(lock, since),

            (RevertState::Choosing, Event::Journals(ledger)) => self.chosen(&ledger),
            (RevertState::Claiming, Event::Recorded(recorded)) => match self.run.absorb(recorded) {
                Err(failure) => Next::fail(failure),
                Ok(()) if self.run.decision().is_some() => self.choose(),
                Ok(()) => Next::enter(Recovering::before_reverting()),
            },
            (RevertState::Planning, Event::Ended(Ending::Recovered(_))) => Next::Do(self.run.look()),
            (RevertState::Planning, Event::Looked(recorded, _)) => match self.run.absorb(recorded) {
                Err(failure) => Next::fail(failure),
                Ok(()) => Next::Do(Effect::PrepareRevert(self.run.id)),
            },
            (RevertState::Planning, Event::PreparedRevert(Ok(revert))) => {
                self.wait_for(RevertState::Reconsidering(revert), Effect::ReadJournals(Some(self.due.id)))
            }
            (RevertState::Reconsidering(revert), Event::Journals(ledger)) => {
                let next = ledger.next_to_revert(&self.run, &revert.crowded).clone();
                if next.id == self.run.id { self.send(*revert) } else { self.claim(next) }
            }

            (RevertState::Sending(after), Event::Ended(Ending::Sent(report))) => self.sent(*report, after),
            (RevertState::AmendingDraft(skipped), Event::Done(amended)) => self.decide(skipped, amended),
            (RevertState::Deciding, Event::Recorded(recorded)) => match self.run.absorb(recorded) {
                Err(failure) => Next::fail(failure),
                Ok(()) => {
                    turn.effects.push(Effect::Close(self.run.id));
                    if self.run.id == self.due.id { Next::Leave(Ending::Decided) } else { self.choose() }
                }
            },

            (_, Event::Locked(Err(failure)) | Event::PreparedRevert(Err(failure))) => Next::fail(failure),
            (_, Event::Ended(Ending::Failed(failure))) => Next::fail(failure),
            _ => Next::unexpected(),
        }
    }
}
