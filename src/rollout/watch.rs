//! Stays with a run that waits to be kept. It only looks on and passes on decisions: the watchdog does the reverting,
//! so whatever becomes of this process, the revert comes on time.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::marks::Marking;
use super::{
    ConfirmState, Decision, JournalEntry, Liveness, PhaseStep, RecentRuns, RevertTime, RolloutEffect, RolloutEnd,
    RolloutEvent, RolloutPhase, Run, RunNotice, RunProgress, StepContext,
};
use crate::model::Failure;

/// How long to stay with a revert that keeps failing: because AWS refuses it, and for any other cause.
const WHILE_REFUSED: Duration = Duration::from_secs(10);
const WHILE_FAILING: Duration = Duration::from_secs(240);
/// How long a watchdog gets to end once its run is decided.
const WATCHDOGS_EXIT: Duration = Duration::from_secs(2);
const MOST_WATCHDOGS: u32 = 3;

/// What the watching process has to do with the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchRole {
    /// This process made the run. Quitting reverts it, and a watchdog that dies is replaced.
    Owner,
    /// Another process made it. This one offers to decide.
    Visitor,
    /// This one was only started to decide.
    Messenger(Decision),
}

/// How a run stood when watching it ended.
#[derive(Clone, Debug)]
pub struct WatchResult {
    pub run: Run,
    /// The runs that reverted it, or tried to.
    pub attempts: Vec<Run>,
    /// Whether a watchdog goes on with it, if it is not decided.
    pub has_watchdog: bool,
    /// Why a decision could not be passed on.
    pub failure: Option<Failure>,
}

/// When the revert was first seen to have begun, and how often the user had quit by then.
#[derive(Clone, Copy)]
struct RevertSeen {
    at: Duration,
    quits: u32,
}

pub struct Watching {
    run: Run,
    role: WatchRole,
    presence: Liveness,
    has_announced: bool,
    passed_on: Option<Decision>,
    /// What holds for all the sites of its run, which may not be what was wished here.
    agreed: Option<Decision>,
    watchdogs_started: u32,
    revert_seen: Option<RevertSeen>,
    shown_failure: Option<String>,
    decided_at: Option<Duration>,
    failure: Option<Failure>,
}

impl Watching {
    pub fn new(run: Run, role: WatchRole) -> Self {
        Self {
            run,
            role,
            presence: Liveness::default(),
            has_announced: false,
            passed_on: None,
            agreed: None,
            watchdogs_started: 0,
            revert_seen: None,
            shown_failure: None,
            decided_at: None,
            failure: None,
        }
    }

    fn wanted(&self, turn: &StepContext) -> Option<Decision> {
        if self.agreed.is_some() {
            return self.agreed;
        }
        match self.role {
            WatchRole::Messenger(decision) => Some(decision),
            WatchRole::Owner if turn.controls.quits > 0 => turn.controls.decision.or(Some(Decision::Reverted)),
            WatchRole::Owner | WatchRole::Visitor => turn.controls.decision,
        }
    }

    /// The journals are read for the verdict, which lists the attempts to revert.
    fn conclude(&self) -> RolloutEffect {
        RolloutEffect::ReadJournals(Some(self.run.id))
    }

    fn has_asked_for_revert(&self) -> bool {
        self.passed_on == Some(Decision::Reverted)
    }

    fn start_watchdog(&mut self) -> PhaseStep {
        self.watchdogs_started += 1;
        let time = if self.has_asked_for_revert() { RevertTime::AtOnce } else { RevertTime::WhenDue };
        PhaseStep::Do(RolloutEffect::StartWatchdog { run: self.run.id, time })
    }

    fn looked(&mut self, turn: &mut StepContext) -> PhaseStep {
        let Some(due) = self.run.revert_due() else { return self.await_watchdogs_exit(turn) };
        if let Some(effect) = self.pass_on_decision(turn) {
            return PhaseStep::Do(effect);
        }

        let is_responsible = self.role == WatchRole::Owner || self.has_asked_for_revert();
        if is_responsible && !self.presence.has_watchdog {
            return if self.watchdogs_started < MOST_WATCHDOGS {
                self.start_watchdog()
            } else {
                PhaseStep::Do(self.conclude())
            };
        }

        let gives_up = if self.is_being_reverted(due, turn) { self.follow_revert(turn) } else { self.offer(turn) };
        if gives_up || turn.controls.leaves {
            return PhaseStep::Do(self.conclude());
        }
        PhaseStep::Do(RolloutEffect::Sleep(turn.pacing.poll))
    }

    fn await_watchdogs_exit(&mut self, turn: &StepContext) -> PhaseStep {
        let decided_at = *self.decided_at.get_or_insert(turn.now.steady);
        if self.presence.has_watchdog && turn.now.steady - decided_at < WATCHDOGS_EXIT {
            return PhaseStep::Do(RolloutEffect::Sleep(turn.pacing.poll / 4));
        }
        if self.presence.has_watchdog {
            return PhaseStep::Do(self.conclude());
        }
        // The watchdog clears the marks, unless it has died or its credentials have expired.
        PhaseStep::enter(Marking::new(self.run.clone(), self.run.marks_to_clear()))
    }

    /// The effect that makes the wanted decision known, if there is one that is not known yet.
    fn pass_on_decision(&mut self, turn: &StepContext) -> Option<RolloutEffect> {
        if self.passed_on.is_some() {
            return None;
        }
        let wanted = self.wanted(turn)?;
        let is_undecided = self.run.confirm_state == ConfirmState::Undecided;
        if is_undecided
            && self.agreed.is_none()
            && let Some(run) = self.run.fleet
        {
            return Some(RolloutEffect::Agree { run, proposal: Some(wanted) });
        }
        let entry = match wanted {
            Decision::Kept if is_undecided => JournalEntry::kept(),
            Decision::Kept => return None,
            Decision::Reverted => JournalEntry::Reverting,
        };
        self.passed_on = Some(wanted);
        Some(self.run.record([entry]))
    }

    fn is_being_reverted(&self, due: Timestamp, turn: &StepContext) -> bool {
        // If the journal cannot be written, it cannot say that the revert has begun.
        let is_late = due.duration_until(turn.now.wall).as_secs() >= 2;
        let has_begun = self.run.confirm_state == ConfirmState::Reverting || self.has_asked_for_revert() || is_late;
        has_begun && self.presence.has_watchdog
    }

    /// Tells the user once that the run waits. Returns whether there is no point in staying.
    fn offer(&mut self, turn: &mut StepContext) -> bool {
        if !self.has_announced {
            self.has_announced = true;
            turn.show(RunNotice::Waiting(Box::new(self.run.clone()), self.presence));
        }
        self.role != WatchRole::Owner && (turn.controls.quits > 0 || self.wanted(turn).is_some())
    }

    /// Tells the user how the revert gets on. Returns whether to leave it to its watchdog.
    fn follow_revert(&mut self, turn: &mut StepContext) -> bool {
        if self.revert_seen.is_none() {
            turn.show(RunNotice::Reverting);
        }
        let seen = *self.revert_seen.get_or_insert(RevertSeen { at: turn.now.steady, quits: turn.controls.quits });

        let mut patience = WHILE_FAILING;
        if let Some(failure) = &self.run.revert_failure {
            if self.shown_failure.as_ref() != Some(&failure.cause) {
                self.shown_failure = Some(failure.cause.clone());
                turn.show(RunProgress::Retrying { cause: failure.cause.clone() });
            }
            if failure.is_lasting {
                patience = WHILE_REFUSED;
            }
        }
        let came_to_keep = self.role == WatchRole::Messenger(Decision::Kept);
        let has_quit_again = turn.controls.quits > seen.quits;
        came_to_keep || has_quit_again || turn.now.steady - seen.at > patience
    }

    fn verdict(&mut self, ledger: &RecentRuns) -> WatchResult {
        // A failure to pass on a decision no longer matters once the run is decided.
        let failure = if self.run.revert_due().is_some() { self.failure.take() } else { None };
        WatchResult {
            attempts: ledger.attempts_on(self.run.id).cloned().collect(),
            has_watchdog: self.presence.has_watchdog,
            failure,
            run: std::mem::take(&mut self.run),
        }
    }
}

impl RolloutPhase for Watching {
    fn step(&mut self, event: RolloutEvent, turn: &mut StepContext) -> PhaseStep {
        match event {
            RolloutEvent::Start if self.wanted(turn).is_none() && self.run.confirm_state == ConfirmState::Undecided => {
                PhaseStep::Do(RolloutEffect::PreviewRevert(self.run.id))
            }
            RolloutEvent::PreparedRevert(revert) => {
                turn.show(RunNotice::Preview(revert.map(|revert| Arc::new(revert.prepared))));
                PhaseStep::Do(self.run.look())
            }
            RolloutEvent::Start | RolloutEvent::Woke => PhaseStep::Do(self.run.look()),
            RolloutEvent::JournalTail(recorded, presence) => {
                self.presence = presence;
                match self.run.absorb(recorded) {
                    Ok(()) => self.looked(turn),
                    Err(failure) => {
                        self.failure = Some(failure);
                        PhaseStep::Do(self.conclude())
                    }
                }
            }
            RolloutEvent::Recorded(recorded) => match (self.run.absorb(recorded), self.passed_on) {
                // A new watchdog has this process's sign-in, and is told even if the journal could not be.
                (_, Some(Decision::Reverted)) if self.run.revert_due().is_some() => {
                    self.run.revert_failure = None;
                    self.start_watchdog()
                }
                (Err(failure), _) => {
                    self.failure = Some(Failure::failed(format!("run {} is NOT kept: {failure}", self.run.id)));
                    PhaseStep::Do(self.conclude())
                }
                (Ok(()), _) => PhaseStep::Do(self.run.look()),
            },
            RolloutEvent::Agreed(Err(failure)) if self.wanted(turn) == Some(Decision::Kept) => {
                self.failure = Some(Failure::failed(format!("run {} is NOT kept: {failure}", self.run.title())));
                PhaseStep::Do(self.conclude())
            }
            RolloutEvent::Agreed(agreed) => {
                self.agreed = agreed.ok().flatten().or(self.wanted(turn));
                self.looked(turn)
            }
            RolloutEvent::Done(started) => {
                self.failure = started.err();
                PhaseStep::Do(self.run.look())
            }
            RolloutEvent::Ended(RolloutEnd::Marked(run)) => {
                self.run = *run;
                PhaseStep::Do(self.conclude())
            }
            RolloutEvent::Journals(ledger) => PhaseStep::Leave(RolloutEnd::Watched(Box::new(self.verdict(&ledger)))),
            _ => PhaseStep::unexpected(),
        }
    }
}
