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
const FOR_AN_APPLY: Duration = Duration::from_secs(3);
const FOR_ANOTHER_KEEPER: Duration = Duration::from_secs(60);

enum Doing {
    /// Saying in the journal that the run can no longer be kept.
    Announcing,
    Locking(Lock, Duration),
    /// Finding the newest run that must go back.
    Choosing,
    Claiming,
    Planning,
    /// A later run may have taken room that the plan lacks, or have come while it was made.
    Reconsidering(Box<PreparedRevert>),
    /// With what the plan skips, or why it is not the last.
    Sending(Result<Vec<String>, Failure>),
    Tidying(Vec<String>),
    Deciding,
}

pub struct Reverting {
    /// The run that is due, and the one being reverted on the way to it.
    due: Run,
    run: Run,
    actor: String,
    doing: Doing,
}

impl Reverting {
    pub fn new(due: Run, actor: String) -> Self {
        Self { due, run: Run::default(), actor, doing: Doing::Announcing }
    }

    fn doing(&mut self, doing: Doing, effect: Effect) -> Next {
        self.doing = doing;
        Next::Do(effect)
    }

    fn choose(&mut self) -> Next {
        self.doing(Doing::Choosing, Effect::ReadJournals(Some(self.due.id)))
    }

    fn locked(&mut self, lock: Lock, since: Duration, is_taken: bool, turn: &Turn) -> Next {
        match (lock, is_taken, turn.now.steady - since) {
            (Lock::Revert, true, _) => {
                self.doing(Doing::Locking(Lock::Apply, turn.now.steady), Effect::Lock(Lock::Apply))
            }
            (Lock::Revert, false, waited) if waited > FOR_ANOTHER_KEEPER => {
                Next::fail(Failure::new(FailureKind::Unsettled, "another revert is still under way"))
            }
            (Lock::Apply, _, waited) if is_taken || waited > FOR_AN_APPLY => self.choose(),
            _ => self.doing(Doing::Locking(lock, since), Effect::Sleep(turn.pacing.poll)),
        }
    }

    fn chosen(&mut self, ledger: &Ledger) -> Next {
        match ledger.run(self.due.id).filter(|due| due.decision().is_none()) {
            None => Next::Leave(Ending::Decided),
            Some(due) => {
                self.run = ledger.next_to_revert(due, &[]).clone();
                self.doing(Doing::Claiming, announcement(&self.run))
            }
        }
    }

    fn send(&mut self, PreparedRevert { prepared, skipped, held_up, .. }: PreparedRevert) -> Next {
        let skipped = held_up.map_or(Ok(skipped), Err);
        if prepared.payloads.is_empty() {
            return self.tidy(skipped);
        }
        let reason = Some(format!("revert of run {}", self.run.id));
        self.doing = Doing::Sending(skipped);
        match prepared.approve(Consent { accepts_risk: true, reason, ..Consent::default() }) {
            Ok(approved) => Next::enter(Sending::new(&approved, self.actor.clone())),
            Err(failure) => Next::fail(failure),
        }
    }

    fn sent(&mut self, Report { run, failure, .. }: Report, skipped: Result<Vec<String>, Failure>) -> Next {
        if run.steps.iter().all(Step::is_borne_out) {
            return self.tidy(skipped);
        }
        Next::fail(failure.unwrap_or_else(|| Failure::new(FailureKind::Unsettled, "reads do not show the revert yet")))
    }

    fn tidy(&mut self, skipped: Result<Vec<String>, Failure>) -> Next {
        let amendment = Effect::Amend(Amendment::TakenBack(self.run.id));
        skipped.map_or_else(Next::fail, |skipped| self.doing(Doing::Tidying(skipped), amendment))
    }
}

fn announcement(run: &Run) -> Effect {
    run.record((run.standing == Standing::Undecided).then_some(Entry::Reverting))
}

impl Phase for Reverting {
    fn step(&mut self, event: Event, turn: &mut Turn) -> Next {
        match (std::mem::replace(&mut self.doing, Doing::Planning), event) {
            (Doing::Announcing, Event::Start) => self.doing(Doing::Announcing, announcement(&self.due)),
            (Doing::Announcing, Event::Recorded(recorded)) => match self.due.absorb(recorded) {
                Err(failure) => Next::fail(failure),
                Ok(()) if self.due.decision().is_some() => Next::Leave(Ending::Decided),
                Ok(()) => self.doing(Doing::Locking(Lock::Revert, turn.now.steady), Effect::Lock(Lock::Revert)),
            },
            (Doing::Locking(lock, since), Event::Locked(Ok(is_taken))) => self.locked(lock, since, is_taken, turn),
            (Doing::Locking(lock, since), Event::Woke) => self.doing(Doing::Locking(lock, since), Effect::Lock(lock)),
            (Doing::Choosing, Event::Journals(ledger)) => self.chosen(&ledger),
            (Doing::Claiming, Event::Recorded(recorded)) => match self.run.absorb(recorded) {
                Err(failure) => Next::fail(failure),
                Ok(()) if self.run.decision().is_some() => self.choose(),
                Ok(()) => Next::enter(Recovering::before_reverting()),
            },
            (Doing::Planning, Event::Ended(Ending::Recovered(_))) => Next::Do(self.run.look()),
            (Doing::Planning, Event::Looked(recorded, _)) => match self.run.absorb(recorded) {
                Err(failure) => Next::fail(failure),
                Ok(()) => Next::Do(Effect::PrepareRevert { run: self.run.id, is_preview: false }),
            },
            (Doing::Planning, Event::PreparedRevert(Ok(revert))) => {
                self.doing(Doing::Reconsidering(revert), Effect::ReadJournals(Some(self.due.id)))
            }
            (Doing::Reconsidering(revert), Event::Journals(ledger)) => {
                match ledger.next_to_revert(&self.run, &revert.crowded) {
                    next if next.id == self.run.id => self.send(*revert),
                    next => {
                        self.run = next.clone();
                        self.doing(Doing::Claiming, announcement(&self.run))
                    }
                }
            }
            (Doing::Sending(skipped), Event::Ended(Ending::Sent(report))) => self.sent(*report, skipped),
            (Doing::Tidying(skipped), Event::Done(notes)) => {
                let notes = notes.unwrap_or_else(|failure| {
                    vec![format!("Discard what is left of the run before applying: {failure}")]
                });
                self.doing(
                    Doing::Deciding,
                    self.run.record([Entry::Decided { decision: Decision::Reverted, skipped, notes }]),
                )
            }
            (Doing::Deciding, Event::Recorded(recorded)) => match self.run.absorb(recorded) {
                Err(failure) => Next::fail(failure),
                Ok(()) => {
                    turn.effects.push(Effect::Close(self.run.id));
                    if self.run.id == self.due.id { Next::Leave(Ending::Decided) } else { self.choose() }
                }
            },
            (
                _,
                Event::Locked(Err(failure))
                | Event::PreparedRevert(Err(failure))
                | Event::Ended(Ending::Failed(failure)),
            ) => Next::fail(failure),
            _ => Next::unexpected(),
        }
    }
}
