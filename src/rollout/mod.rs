//! The life of a run, as one pure state machine. The commands, the console and the revert's own process all drive it.
//!
//! | Phase | Does | Goes through |
//! |---|---|---|
//! | [`apply`] | Takes the lock, and checks that the plan is still the one reviewed | `recover`, `send`, `watch` |
//! | [`send`] | Journals the plan, dry-runs it, sends each call when its needs are met | `settle` |
//! | [`settle`] | Reads until the calls show | |
//! | [`recover`] | Settles the runs that nobody is sending any more | `settle` |
//! | [`watch`] | Shows a countdown, and passes on "keep" or "revert" | |
//! | [`keeper`] | Counts down in a process of its own, and tries to revert until that works | `revert` |
//! | [`revert`] | One attempt, newest run first | `recover`, `send` |
//!
//! A run over many sites is one rollout for each, which [`fleet`] keeps in step.
//!
//! Call [`Rollout::step`] with [`Event::Start`], perform the effects in order, and call it again with the answer to
//! the last, until that is [`Effect::End`]. A [`Wish`] may be put in at any time. Everything that outlasts a step is in
//! the journal, so any process can take up a run where another left it.

mod apply;
mod effect;
mod fleet;
mod journal;
mod keeper;
mod ledger;
mod leftovers;
mod prepared;
mod recover;
mod revert;
mod run;
mod send;
mod settle;
mod watch;

#[cfg(test)]
mod tests;

pub use apply::Applied;
pub use effect::{Amendment, ApiWrite, Effect, Ending, Event, Lock, Notice, Progress, Wish};
pub use fleet::{FleetPart, FleetRun, Gate, OnFailure, RunName, Turns};
pub use journal::{Decision, Entry, Line, Outcome, Recorded, StopCause};
pub use keeper::RevertTime;
pub use ledger::{Ledger, Mark, Presence, Sighting};
pub use prepared::{Approved, Consent, Payload, Prepared, PreparedRevert, Selection, check_digest, joint_digest};
pub use recover::Recovery;
pub use run::{Fate, Hold, Purpose, Run, Standing, Step};
pub use send::Report;
pub use watch::{Role, Verdict};

use crate::model::{Failure, Now, Pacing, RunId};

/// A stack of phases that takes events and gives effects.
pub struct Rollout {
    /// The phase at work is last, and those before it wait for it.
    phases: Vec<Box<dyn Phase>>,
    wishes: Wishes,
    pacing: Pacing,
}

/// One part of the life of a run.
trait Phase: Send + Sync {
    fn step(&mut self, event: Event, turn: &mut Turn) -> Next;
}

/// What a phase wants to happen after a step.
enum Next {
    Do(Effect),
    /// Its ending comes back as [`Event::Ended`].
    Enter(Box<dyn Phase>),
    Leave(Ending),
}

/// What the user has asked for so far.
#[derive(Clone, Copy, Debug, Default)]
struct Wishes {
    halts: bool,
    decision: Option<Decision>,
    quits: u32,
    leaves: bool,
}

/// What a phase may know and say during one step.
struct Turn {
    now: Now,
    pacing: Pacing,
    wishes: Wishes,
    effects: Vec<Effect>,
}

impl Turn {
    fn show(&mut self, notice: impl Into<Notice>) {
        self.effects.push(Effect::Show(notice.into()));
    }
}

impl Next {
    fn enter(phase: impl Phase + 'static) -> Self {
        Self::Enter(Box::new(phase))
    }

    fn fail(failure: Failure) -> Self {
        Self::Leave(Ending::Failed(failure))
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
    pub fn watch(run: Run, role: Role, pacing: Pacing) -> Self {
        Self::of(watch::Watching::new(run, role), pacing)
    }

    /// Counts down, and reverts the run unless it is kept.
    pub fn keep_time(run: RunId, time: RevertTime, actor: String, pacing: Pacing) -> Self {
        Self::of(keeper::Countdown::new(run, time, actor), pacing)
    }

    fn of(phase: impl Phase + 'static, pacing: Pacing) -> Self {
        Self { phases: vec![Box::new(phase)], wishes: Wishes::default(), pacing }
    }

    pub fn hear(&mut self, wish: Wish) {
        let wishes = &mut self.wishes;
        match wish {
            Wish::Halt => wishes.halts = true,
            Wish::Decide(decision) => wishes.decision = wishes.decision.or(Some(decision)),
            Wish::Quit => {
                wishes.halts = true;
                wishes.quits += 1;
            }
            Wish::Leave => wishes.leaves = true,
        }
    }

    pub fn step(&mut self, now: Now, mut event: Event) -> Vec<Effect> {
        let mut turn = Turn { now, pacing: self.pacing, wishes: self.wishes, effects: Vec::new() };
        let last = loop {
            let next = match self.phases.last_mut() {
                Some(phase) => phase.step(event, &mut turn),
                None => Next::unexpected(),
            };
            match next {
                Next::Do(effect) => break effect,
                Next::Enter(phase) => {
                    self.phases.push(phase);
                    event = Event::Start;
                }
                Next::Leave(ending) => {
                    self.phases.pop();
                    if self.phases.is_empty() {
                        break Effect::End(ending);
                    }
                    event = Event::Ended(ending);
                }
            }
        };
        turn.effects.push(last);
        turn.effects
    }
}
