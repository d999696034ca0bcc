//! The life of a run, as one pure state machine. The commands, the console and the revert's own process all drive it.
//!
//! | Phase | Does | Goes through |
//! |---|---|---|
//! | [`apply`] | Takes the lock, and checks that the plan is still the one reviewed | `recover`, `send`, `watch` |
//! | [`send`] | Journals the plan, dry-runs it, sends each call when its needs are met | `marks`, `settle` |
//! | [`marks`] | Sends the tags that tell colleagues of the run, and stops nothing if that fails | |
//! | [`settle`] | Reads until the calls show | |
//! | [`recover`] | Settles the runs that nobody is sending any more | `settle` |
//! | [`watch`] | Shows a countdown, and passes on "keep" or "revert" | `marks` |
//! | [`watchdog`] | Counts down in a process of its own, and tries to revert until that works | `revert`, `marks` |
//! | [`revert`] | One attempt, newest run first | `recover`, `send` |
//!
//! A run over many sites is one rollout for each, which [`fleet`] keeps in step.
//!
//! Call [`Rollout::step`] with [`RolloutEvent::Start`], perform the effects in order, and call it again with the answer to
//! the last, until that is [`RolloutEffect::End`]. A [`Control`] may be put in at any time. Everything that outlasts a step is in
//! the journal, so any process can take up a run where another left it.

mod apply;
mod effect;
mod fleet;
mod journal;
mod ledger;
mod leftovers;
mod marks;
mod policy;
mod prepared;
mod recover;
mod revert;
mod run;
mod send;
mod settle;
mod watch;
mod watchdog;

#[cfg(test)]
mod tests;

pub use apply::SiteOutcome;
pub use effect::{
    ApiWrite, Control, DraftUpdate, RolloutEffect, RolloutEnd, RolloutEvent, RunNotice, RunProgress, SiteLock,
};
pub use fleet::{FleetProgress, Gate, OnFailure, RunName, RunRecord, SitePart};
pub use journal::{Decision, JournalEntry, JournalLine, JournalTail, Outcome, StopCause};
pub use ledger::{JournalVersion, Liveness, RecentRuns, RunState};
pub use marks::RunMark;
pub use prepared::{
    Approved, Consent, EditSource, MarkPayload, Payload, Prepared, PreparedRevert, Remover, check_digest, joint_digest,
};
pub use recover::Recovery;
pub use run::{CallStatus, ConfirmState, ConfirmWindow, Run, RunSource, RunStep};
pub use send::SendReport;
pub use watch::{WatchResult, WatchRole};
pub use watchdog::RevertTime;

use crate::model::{Failure, Now, Pacing, RunId};

/// A stack of phases that takes events and gives effects.
pub struct Rollout {
    /// The phase at work is last, and those before it wait for it.
    phases: Vec<Box<dyn RolloutPhase>>,
    controls: Controls,
    pacing: Pacing,
}

/// One part of the life of a run.
trait RolloutPhase: Send + Sync {
    fn step(&mut self, event: RolloutEvent, turn: &mut StepContext) -> PhaseStep;
}

/// What a phase wants to happen after a step.
enum PhaseStep {
    Do(RolloutEffect),
    /// Its ending comes back as [`RolloutEvent::Ended`].
    Enter(Box<dyn RolloutPhase>),
    Leave(RolloutEnd),
}

/// What the user has asked for so far.
#[derive(Clone, Copy, Debug, Default)]
struct Controls {
    halts: bool,
    decision: Option<Decision>,
    quits: u32,
    leaves: bool,
}

/// What a phase may know and say during one step.
struct StepContext {
    now: Now,
    pacing: Pacing,
    controls: Controls,
    effects: Vec<RolloutEffect>,
}

impl StepContext {
    fn show(&mut self, notice: impl Into<RunNotice>) {
        self.effects.push(RolloutEffect::Show(notice.into()));
    }
}

impl PhaseStep {
    fn enter(phase: impl RolloutPhase + 'static) -> Self {
        Self::Enter(Box::new(phase))
    }

    fn fail(failure: Failure) -> Self {
        Self::Leave(RolloutEnd::Failed(failure))
    }

    /// For an event that answers nothing that the phase asked.
    fn unexpected() -> Self {
        Self::fail(effect::lost_track())
    }
}

impl Rollout {
    /// Sends an approved plan, and if it is to be kept or reverted, sees that through.
    pub fn apply(approved: Approved, actor: String, pacing: Pacing) -> Self {
        Self::of(apply::Applying::new(approved, actor), pacing)
    }

    /// Sends nothing, and takes no lock.
    pub fn recover(pacing: Pacing) -> Self {
        Self::of(recover::Recovering::at_start(), pacing)
    }

    /// Stays with a run that waits to be kept.
    pub fn watch(run: Run, role: WatchRole, pacing: Pacing) -> Self {
        Self::of(watch::Watching::new(run, role), pacing)
    }

    /// Counts down, and reverts the run unless it is kept.
    pub fn count_down(run: RunId, time: RevertTime, actor: String, pacing: Pacing) -> Self {
        Self::of(watchdog::Countdown::new(run, time, actor), pacing)
    }

    fn of(phase: impl RolloutPhase + 'static, pacing: Pacing) -> Self {
        Self { phases: vec![Box::new(phase)], controls: Controls::default(), pacing }
    }

    pub fn control(&mut self, control: Control) {
        let controls = &mut self.controls;
        match control {
            Control::Halt => controls.halts = true,
            Control::Decide(decision) => controls.decision = controls.decision.or(Some(decision)),
            Control::Quit => {
                controls.halts = true;
                controls.quits += 1;
            }
            Control::Leave => controls.leaves = true,
        }
    }

    pub fn step(&mut self, now: Now, mut event: RolloutEvent) -> Vec<RolloutEffect> {
        let mut turn = StepContext { now, pacing: self.pacing, controls: self.controls, effects: Vec::new() };
        let last = loop {
            let next = match self.phases.last_mut() {
                Some(phase) => phase.step(event, &mut turn),
                None => PhaseStep::unexpected(),
            };
            match next {
                PhaseStep::Do(effect) => break effect,
                PhaseStep::Enter(phase) => {
                    self.phases.push(phase);
                    event = RolloutEvent::Start;
                }
                PhaseStep::Leave(ending) => {
                    self.phases.pop();
                    if self.phases.is_empty() {
                        break RolloutEffect::End(ending);
                    }
                    event = RolloutEvent::Ended(ending);
                }
            }
        };
        turn.effects.push(last);
        turn.effects
    }
}
