//! The countdown of confirm-or-revert. It runs in a process without a terminal, from before the run's first write.

use std::time::Duration;

use jiff::Timestamp;

use super::revert::Reverting;
use super::{Decision, Effect, Ending, Entry, Event, Next, Phase, Presence, Run, Standing, Turn};
use crate::model::{Failure, FailureKind, RunId};

/// The network may be the very thing that broke, so a revert keeps trying for this long.
const TRIES_FOR: Duration = Duration::from_secs(3600);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A sender that is at work gives a sign of life several times in this span.
const SILENCE: Duration = Duration::from_secs(2);

pub struct Keeper {
    id: RunId,
    at_once: bool,
    actor: String,
    run: Run,
    /// The run's last signs of life, and when they were first seen.
    quiet: Option<([Option<Timestamp>; 2], Duration)>,
    /// When the first attempt began, and how many have failed.
    trying: Option<(Duration, u32)>,
    /// The next attempt is not due before this.
    resumes: Duration,
    /// Whether the other sites of its run are known to go back too.
    has_agreed: bool,
}

impl Keeper {
    pub fn new(id: RunId, at_once: bool, actor: String) -> Self {
        Self {
            id,
            at_once,
            actor,
            run: Run::default(),
            quiet: None,
            trying: None,
            resumes: Duration::ZERO,
            has_agreed: false,
        }
    }

    /// The time counts from the run's end, or from when its sender fell silent. It is kept on the steady clock, which
    /// cannot be set back, and on the wall clock too, which alone runs on while the machine sleeps.
    fn is_due(&mut self, presence: Presence, turn: &Turn) -> bool {
        let signs = [presence.sender, self.run.ended_at];
        let since = self.quiet.filter(|(seen, _)| *seen == signs).map_or(turn.now.steady, |(_, since)| since);
        self.quiet = Some((signs, since));
        let window = self.run.hold.as_ref().map(|hold| hold.window.unsigned_abs()).unwrap_or_default();
        match presence.sender {
            Some(_) => turn.now.steady - since >= window.max(SILENCE),
            None => turn.now.steady - since >= window || self.run.revert_due().is_some_and(|due| due <= turn.now.wall),
        }
    }

    fn looked(&mut self, presence: Presence, turn: &mut Turn) -> Next {
        if self.run.decision().is_some() || (presence.sender.is_none() && self.run.revert_due().is_none()) {
            return Next::Leave(Ending::Decided);
        }
        // A keeper that is told to end, as when the machine shuts down, reverts while it still can.
        let is_told = self.at_once || turn.wishes.quits > 0 || self.run.standing == Standing::Reverting;
        let is_due = self.is_due(presence, turn) || is_told || self.trying.is_some();
        if let Some(run) = self.run.fleet.filter(|_| !self.has_agreed) {
            self.has_agreed = is_due;
            return Next::Do(Effect::Agree { run, proposal: is_due.then_some(Decision::Reverted) });
        }
        if !is_due || (turn.now.steady < self.resumes && turn.wishes.quits == 0) {
            return Next::Do(Effect::Sleep(turn.pacing.poll));
        }
        self.trying.get_or_insert((turn.now.steady, 0));
        Next::enter(Reverting::new(self.run.clone(), self.actor.clone()))
    }

    fn failed(&mut self, failure: Failure, turn: &mut Turn) -> Next {
        turn.effects.push(Effect::Unlock);
        let (began, failures) = self.trying.unwrap_or_default();
        let spent = turn.now.steady - began;
        if spent > TRIES_FOR || turn.wishes.quits > 0 {
            return Next::fail(failure);
        }
        self.trying = Some((began, failures + 1));
        self.resumes = turn.now.steady + turn.pacing.wait(failures).max(spent / 8).min(LONGEST_WAIT);
        let cause = failure.for_journal();
        let is_lasting = failure.kind != FailureKind::Connection && !failure.kind.may_be_lag();
        let is_new = failures == 0 || self.run.revert_failure.as_ref().is_none_or(|known| known.cause != cause);
        Next::Do(self.run.record(is_new.then_some(Entry::RevertFailed { cause, is_lasting })))
    }
}

impl Phase for Keeper {
    fn step(&mut self, event: Event, turn: &mut Turn) -> Next {
        match event {
            Event::Start => Next::Do(Effect::ReadJournals(Some(self.id))),
            Event::Journals(ledger) => match ledger.run(self.id) {
                Some(run) => {
                    self.run = run.clone();
                    Next::Do(self.run.look())
                }
                None => Next::fail(Failure::failed(format!("run {} has no journal", self.id))),
            },
            Event::Looked(recorded, presence) => match self.run.absorb(recorded) {
                Ok(()) => self.looked(presence, turn),
                // The journal was removed, and with it the way back.
                Err(failure) if !presence.has_keeper => Next::fail(failure),
                Err(_) => self.looked(presence, turn),
            },
            Event::Agreed(Ok(Some(Decision::Kept))) if self.run.standing == Standing::Undecided => {
                self.has_agreed = false;
                Next::Do(self.run.record([Entry::kept()]))
            }
            Event::Agreed(Ok(None) | Err(_)) if !self.has_agreed => Next::Do(Effect::Sleep(turn.pacing.poll)),
            // A decision that cannot be written must not hold up a revert.
            Event::Agreed(_) => {
                self.has_agreed = true;
                self.at_once = true;
                Next::Do(self.run.look())
            }
            Event::Ended(Ending::Decided) => Next::Leave(Ending::Decided),
            Event::Ended(Ending::Failed(failure)) => self.failed(failure, turn),
            Event::Recorded(recorded) => {
                let _ = self.run.absorb(recorded);
                Next::Do(if self.trying.is_some() { Effect::SignInAgain } else { Effect::Sleep(turn.pacing.poll / 4) })
            }
            Event::Woke | Event::Done(_) => Next::Do(self.run.look()),
            _ => Next::unexpected(),
        }
    }
}
