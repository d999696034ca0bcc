//! The countdown of confirm-or-revert. It runs in a process without a terminal, from before the run's first write.

use std::time::Duration;

use jiff::Timestamp;

use super::marks::Marking;
use super::revert::Reverting;
use super::{
    ConfirmState, Decision, JournalEntry, Liveness, PhaseStep, RolloutEffect, RolloutEnd, RolloutEvent, RolloutPhase,
    Run, StepContext,
};
use crate::model::{Failure, FailureKind, RunId};

/// The network may be the very thing that broke, so a revert keeps trying for this long.
const RETRY_FOR: Duration = Duration::from_secs(3600);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A sender that is at work gives several heartbeats in this time.
const SHORTEST_SILENCE: Duration = Duration::from_secs(2);

/// When a watchdog begins to revert.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RevertTime {
    WhenDue,
    AtOnce,
}

/// The last that was heard of a run.
#[derive(Clone, Copy, PartialEq, Eq)]
struct SignsOfLife {
    heartbeat: Option<Timestamp>,
    ended_at: Option<Timestamp>,
}

/// The attempts to revert so far. Times are on the steady clock.
#[derive(Clone, Copy, Default)]
struct Attempts {
    first_at: Duration,
    failures: u32,
    next_at: Duration,
}

pub struct Countdown {
    id: RunId,
    time: RevertTime,
    actor: String,
    run: Run,
    signs: Option<SignsOfLife>,
    /// When those signs were first seen.
    quiet_since: Duration,
    attempts: Option<Attempts>,
    /// Whether the other sites of the run are known to go back too.
    has_agreed: bool,
}

impl Countdown {
    pub fn new(id: RunId, time: RevertTime, actor: String) -> Self {
        Self {
            id,
            time,
            actor,
            run: Run::default(),
            signs: None,
            quiet_since: Duration::ZERO,
            attempts: None,
            has_agreed: false,
        }
    }

    /// The time counts from the run's end, or from when its sender fell silent. It is kept on the steady clock, which
    /// cannot be set back, and on the wall clock too, which alone runs on while the machine sleeps.
    fn has_run_out(&mut self, presence: Liveness, turn: &StepContext) -> bool {
        let signs = Some(SignsOfLife { heartbeat: presence.sender, ended_at: self.run.ended_at });
        if signs != self.signs {
            self.signs = signs;
            self.quiet_since = turn.now.steady;
        }
        let quiet_for = turn.now.steady - self.quiet_since;
        let window = self.run.confirm_window.as_ref().map(|hold| hold.window.unsigned_abs()).unwrap_or_default();
        if presence.sender.is_some() {
            return quiet_for >= window.max(SHORTEST_SILENCE);
        }
        quiet_for >= window || self.run.revert_due().is_some_and(|due| due <= turn.now.wall)
    }

    fn looked(&mut self, presence: Liveness, turn: &mut StepContext) -> PhaseStep {
        let has_nothing_to_revert = presence.sender.is_none() && self.run.revert_due().is_none();
        if self.run.decision().is_some() || has_nothing_to_revert {
            return self.clear_marks();
        }
        // A watchdog that is told to end, as when the machine shuts down, reverts while it still can.
        let must_end = turn.controls.quits > 0;
        let has_begun = self.run.confirm_state == ConfirmState::Reverting || self.attempts.is_some();
        let is_due = self.has_run_out(presence, turn) || self.time == RevertTime::AtOnce || must_end || has_begun;

        if !self.has_agreed
            && let Some(run) = self.run.fleet
        {
            self.has_agreed = is_due;
            return PhaseStep::Do(RolloutEffect::Agree { run, proposal: is_due.then_some(Decision::Reverted) });
        }
        let is_backing_off = self.attempts.is_some_and(|attempts| turn.now.steady < attempts.next_at) && !must_end;
        if !is_due || is_backing_off {
            return PhaseStep::Do(RolloutEffect::Sleep(turn.pacing.poll));
        }
        self.attempts.get_or_insert(Attempts { first_at: turn.now.steady, ..Attempts::default() });
        PhaseStep::enter(Reverting::new(self.run.clone(), self.actor.clone()))
    }

    fn clear_marks(&self) -> PhaseStep {
        PhaseStep::enter(Marking::new(self.run.clone(), self.run.marks_to_clear()))
    }

    fn attempt_failed(&mut self, failure: Failure, turn: &mut StepContext) -> PhaseStep {
        turn.effects.push(RolloutEffect::Unlock);
        let Attempts { first_at, failures, .. } = self.attempts.unwrap_or_default();
        let spent = turn.now.steady - first_at;
        if spent > RETRY_FOR || turn.controls.quits > 0 {
            return PhaseStep::fail(failure);
        }
        let wait = turn.pacing.wait(failures).max(spent / 8).min(LONGEST_WAIT);
        self.attempts = Some(Attempts { first_at, failures: failures + 1, next_at: turn.now.steady + wait });

        let cause = failure.for_journal();
        let is_recorded = failures > 0 && self.run.revert_failure.as_ref().is_some_and(|known| known.cause == cause);
        if is_recorded {
            return PhaseStep::Do(self.run.record([]));
        }
        let is_lasting = failure.kind != FailureKind::Connection && !failure.kind.may_be_lag();
        PhaseStep::Do(self.run.record([JournalEntry::RevertFailed { cause, is_lasting }]))
    }
}

impl RolloutPhase for Countdown {
    fn step(&mut self, event: RolloutEvent, turn: &mut StepContext) -> PhaseStep {
        match event {
            RolloutEvent::Start => PhaseStep::Do(RolloutEffect::ReadJournals(Some(self.id))),
            RolloutEvent::Journals(ledger) => match ledger.run(self.id) {
                Some(run) => {
                    self.run = run.clone();
                    PhaseStep::Do(self.run.look())
                }
                None => PhaseStep::fail(Failure::failed(format!("run {} has no journal", self.id))),
            },
            RolloutEvent::JournalTail(recorded, presence) => match self.run.absorb(recorded) {
                // The journal was removed, and with it the way back.
                Err(failure) if !presence.has_watchdog => PhaseStep::fail(failure),
                _ => self.looked(presence, turn),
            },
            RolloutEvent::Agreed(Ok(Some(Decision::Kept))) if self.run.confirm_state == ConfirmState::Undecided => {
                self.has_agreed = false;
                PhaseStep::Do(self.run.record([JournalEntry::kept()]))
            }
            RolloutEvent::Agreed(Ok(None) | Err(_)) if !self.has_agreed => {
                PhaseStep::Do(RolloutEffect::Sleep(turn.pacing.poll))
            }
            // A decision that cannot be written must not hold up a revert.
            RolloutEvent::Agreed(_) => {
                self.has_agreed = true;
                self.time = RevertTime::AtOnce;
                PhaseStep::Do(self.run.look())
            }
            RolloutEvent::Ended(RolloutEnd::Decided) => {
                turn.effects.push(RolloutEffect::Unlock);
                self.clear_marks()
            }
            RolloutEvent::Ended(RolloutEnd::Marked(_)) => PhaseStep::Leave(RolloutEnd::Decided),
            RolloutEvent::Ended(RolloutEnd::Failed(failure)) => self.attempt_failed(failure, turn),
            RolloutEvent::Recorded(recorded) => {
                // Whatever could not be written is written on the next round.
                let _ = self.run.absorb(recorded);
                if self.attempts.is_some() {
                    PhaseStep::Do(RolloutEffect::SignInAgain)
                } else {
                    PhaseStep::Do(RolloutEffect::Sleep(turn.pacing.poll / 4))
                }
            }
            RolloutEvent::Woke | RolloutEvent::Done(_) => PhaseStep::Do(self.run.look()),
            _ => PhaseStep::unexpected(),
        }
    }
}
