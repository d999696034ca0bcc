//! Picks up after runs that ended without knowing their outcome. It sends nothing, and holds no lock.

use std::collections::VecDeque;

use super::settle::Settling;
use super::{
    CallStatus, ConfirmState, Decision, DraftUpdate, JournalEntry, JournalVersion, Liveness, PhaseStep, PreparedRevert,
    RecentRuns, RolloutEffect, RolloutEnd, RolloutEvent, RolloutPhase, Run, RunStep, StepContext,
};
use crate::engine::OwnWrites;
use crate::model::Failure;

/// What was found of the runs that still needed attention.
#[derive(Clone, Debug, Default)]
pub struct Recovery {
    /// Runs that were just settled by reading.
    pub recovered: Vec<Run>,
    /// Runs that are neither kept nor reverted.
    pub waiting: Vec<(Run, Liveness)>,
    /// Whether another process is sending a run.
    pub is_sending: bool,
    pub warnings: Vec<String>,
    pub mark: JournalVersion,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    /// Also closes an overdue run that was undone by other means.
    Start,
    Sending,
    /// Also takes over a run whose sender has stopped, if that run is being reverted.
    Reverting,
}

/// What the answer that is awaited is for.
#[derive(Clone, Copy)]
enum RecoveryState {
    Settling,
    /// Closing a run whose changes someone has undone already.
    Closing,
}

pub struct Recovering {
    occasion: Occasion,
    state: RecoveryState,
    /// The open runs that are still to be looked at, oldest first.
    queue: VecDeque<(Run, Liveness)>,
    ledger: RecentRuns,
    /// The run that is being looked at.
    run: Run,
    presence: Liveness,
    recovery: Recovery,
}

impl Recovering {
    pub fn at_start() -> Self {
        Self::new(Occasion::Start)
    }

    pub fn before_sending() -> Self {
        Self::new(Occasion::Sending)
    }

    pub fn before_reverting() -> Self {
        Self::new(Occasion::Reverting)
    }

    fn new(occasion: Occasion) -> Self {
        Self {
            occasion,
            state: RecoveryState::Settling,
            queue: VecDeque::new(),
            ledger: RecentRuns::default(),
            run: Run::default(),
            presence: Liveness::default(),
            recovery: Recovery::default(),
        }
    }

    fn begin(&mut self, ledger: RecentRuns, turn: &mut StepContext) -> PhaseStep {
        self.recovery.warnings = ledger.warnings.clone();
        self.recovery.mark = ledger.mark;
        for run_state in &ledger.states {
            if let Some(presence) = run_state.presence {
                self.queue.push_back((run_state.run.clone(), presence));
            }
        }
        self.ledger = ledger;
        self.take_next(turn)
    }

    fn take_next(&mut self, turn: &mut StepContext) -> PhaseStep {
        let Some((run, presence)) = self.queue.pop_front() else {
            return PhaseStep::Leave(RolloutEnd::Recovered(std::mem::take(&mut self.recovery)));
        };
        let takes_over = self.occasion == Occasion::Reverting && run.confirm_state == ConfirmState::Reverting;
        if presence.sender.is_some() && !takes_over {
            self.recovery.is_sending |= run.is_unfinished();
            return self.take_next(turn);
        }
        self.presence = presence;
        self.state = RecoveryState::Settling;
        if run.needs_recovery() {
            return PhaseStep::enter(Settling::new(run));
        }
        self.run = run;
        self.look_at_countdown(turn)
    }

    /// The reads are done, and the journal has been read again.
    fn settled(&mut self, turn: &mut StepContext) -> PhaseStep {
        let was_recovered = self.ledger.run(self.run.id).is_some_and(Run::is_recovered);
        let another_process_was_first = self.run.is_recovered() && !was_recovered;
        let is_as_before = was_recovered && !self.has_new_confirmations() && self.verdicts(turn).is_empty();
        if another_process_was_first || is_as_before {
            return self.look_at_countdown(turn);
        }
        PhaseStep::Do(RolloutEffect::Amend(DraftUpdate::Leftovers(Box::new(self.run.clone()))))
    }

    fn has_new_confirmations(&self) -> bool {
        let confirmed = |run: &Run| run.steps.iter().filter(|step| step.status == CallStatus::Confirmed).count();
        self.ledger.run(self.run.id).is_some_and(|earlier| confirmed(earlier) != confirmed(&self.run))
    }

    /// Gives up on the unknown calls about which later reads could tell no more.
    fn verdicts(&self, turn: &StepContext) -> Vec<JournalEntry> {
        let repeated = self.ledger.repeated_steps(&self.run);
        // A revert plans again instead of waiting, and no read can tell for a run that was planned on lagging reads.
        let can_wait = self.run.reverts().is_none() && !self.run.read_was_stale;
        let may_yet_show = |index: usize, step: &RunStep| {
            can_wait && !repeated.contains(&index) && OwnWrites::is_recent(step.answered_at, turn.now.wall)
        };
        let mut verdicts = Vec::new();
        for (index, step) in self.run.steps.iter().enumerate() {
            if step.status == CallStatus::Unknown && !may_yet_show(index, step) {
                verdicts.push(JournalEntry::NotApplied { step: index });
            }
        }
        verdicts
    }

    fn draft_amended(&mut self, saved: Result<Vec<String>, Failure>, turn: &StepContext) -> PhaseStep {
        let mut entries = self.verdicts(turn);
        match saved {
            Ok(_) => entries.push(JournalEntry::Recovered),
            // A damaged draft must not block an urgent fix. The run is then recovered again next time.
            Err(failure) => {
                self.recovery.warnings.push(format!(
                    "the edits that run {} did not send could not be staged again: {failure}",
                    self.run.id
                ));
            }
        }
        PhaseStep::Do(self.run.record(entries))
    }

    fn look_at_countdown(&mut self, turn: &mut StepContext) -> PhaseStep {
        let is_overdue = self.run.revert_due().is_some_and(|due| due <= turn.now.wall);
        // Whatever undid the run must not be waiting for a revert itself.
        let is_last = self.queue.iter().all(|(later, _)| later.confirm_window.is_none() || !later.needs_attention());
        if self.occasion == Occasion::Start && is_overdue && is_last && !self.presence.has_watchdog {
            self.state = RecoveryState::Closing;
            return PhaseStep::Do(RolloutEffect::PreviewRevert(self.run.id));
        }
        self.close(turn)
    }

    fn close(&mut self, turn: &mut StepContext) -> PhaseStep {
        let run = std::mem::take(&mut self.run);
        if !run.needs_attention() {
            turn.effects.push(RolloutEffect::Close(run.id));
        } else if run.revert_due().is_some() {
            self.recovery.waiting.push((run, self.presence));
        }
        self.take_next(turn)
    }
}

fn has_nothing_to_do(revert: &PreparedRevert) -> bool {
    revert.prepared.payloads.is_empty()
        && revert.skipped.is_empty()
        && revert.held_up.is_none()
        && revert.unknown_call.is_none()
}

impl RolloutPhase for Recovering {
    fn step(&mut self, event: RolloutEvent, turn: &mut StepContext) -> PhaseStep {
        match (self.state, event) {
            (_, RolloutEvent::Start) => PhaseStep::Do(RolloutEffect::ReadJournals(None)),
            (_, RolloutEvent::Journals(ledger)) => self.begin(ledger, turn),

            (RecoveryState::Settling, RolloutEvent::Ended(RolloutEnd::Settled(_, Err(failure)))) => {
                PhaseStep::fail(failure)
            }
            (RecoveryState::Settling, RolloutEvent::Ended(RolloutEnd::Settled(run, Ok(_)))) => {
                self.run = *run;
                PhaseStep::Do(self.run.look())
            }
            (RecoveryState::Settling, RolloutEvent::JournalTail(recorded, _)) => match self.run.absorb(recorded) {
                Ok(()) => self.settled(turn),
                Err(failure) => PhaseStep::fail(failure),
            },
            (RecoveryState::Settling, RolloutEvent::Done(saved)) => self.draft_amended(saved, turn),
            (RecoveryState::Settling, RolloutEvent::Recorded(recorded)) => match self.run.absorb(recorded) {
                Ok(()) => {
                    self.recovery.recovered.push(self.run.clone());
                    self.look_at_countdown(turn)
                }
                Err(failure) => PhaseStep::fail(failure),
            },

            (RecoveryState::Closing, RolloutEvent::PreparedRevert(Ok(revert))) if has_nothing_to_do(&revert) => {
                PhaseStep::Do(RolloutEffect::Amend(DraftUpdate::TakenBack(self.run.id)))
            }
            (RecoveryState::Closing, RolloutEvent::PreparedRevert(_)) => self.close(turn),
            (RecoveryState::Closing, RolloutEvent::Done(notes)) => {
                let notes = notes.unwrap_or_default();
                PhaseStep::Do(self.run.record([JournalEntry::Decided {
                    decision: Decision::Reverted,
                    skipped: Vec::new(),
                    notes,
                }]))
            }
            (RecoveryState::Closing, RolloutEvent::Recorded(recorded)) => match self.run.absorb(recorded) {
                Ok(()) => self.close(turn),
                Err(failure) => PhaseStep::fail(failure),
            },
            _ => PhaseStep::unexpected(),
        }
    }
}
