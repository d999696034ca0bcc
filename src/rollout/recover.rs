//! Picks up after runs that ended without knowing their outcome. It sends nothing, and holds no lock.

use super::settle::Settling;
use super::{
    Amendment, Decision, Effect, Ending, Entry, Event, Fate, Mark, Next, Phase, Presence, Run, Sighting, Standing, Turn,
};

#[derive(Clone, Debug, Default)]
pub struct Recovery {
    /// Runs that were just settled by reading.
    pub recovered: Vec<Run>,
    /// Runs that are neither kept nor reverted.
    pub waiting: Vec<(Run, Presence)>,
    /// Whether another process is sending a run.
    pub is_sending: bool,
    pub warnings: Vec<String>,
    pub mark: Mark,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    /// Also closes an overdue run that was undone by other means.
    Start,
    Sending,
    /// Also takes over a run whose sender has stopped, if that is being reverted.
    Reverting,
}

pub struct Recovering {
    occasion: Occasion,
    /// Newest first.
    open: Vec<(Run, Presence)>,
    run: Run,
    presence: Presence,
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
            open: Vec::new(),
            run: Run::default(),
            presence: Presence::default(),
            recovery: Recovery::default(),
        }
    }

    fn take_next(&mut self, turn: &mut Turn) -> Next {
        let Some((run, presence)) = self.open.pop() else {
            return Next::Leave(Ending::Recovered(std::mem::take(&mut self.recovery)));
        };
        let takes_over = self.occasion == Occasion::Reverting && run.standing == Standing::Reverting;
        self.presence = presence;
        if presence.sender.is_some() && !takes_over {
            self.recovery.is_sending |= run.is_unfinished();
            self.take_next(turn)
        } else if run.needs_recovery() {
            Next::enter(Settling::new(run))
        } else {
            self.run = run;
            self.look_at_countdown(turn)
        }
    }

    fn look_at_countdown(&mut self, turn: &mut Turn) -> Next {
        let is_overdue = self.run.revert_due().is_some_and(|due| due <= turn.now.wall);
        // Whatever undid it must not be waiting for a revert itself.
        let is_last = self.open.iter().all(|(later, _)| later.hold.is_none() || !later.needs_attention());
        if self.occasion == Occasion::Start && is_overdue && is_last && !self.presence.has_keeper {
            return Next::Do(Effect::PrepareRevert { run: self.run.id, is_preview: true });
        }
        self.close(turn)
    }

    fn close(&mut self, turn: &mut Turn) -> Next {
        let run = std::mem::take(&mut self.run);
        if !run.needs_attention() {
            turn.effects.push(Effect::Close(run.id));
        } else if run.revert_due().is_some() {
            self.recovery.waiting.push((run, self.presence));
        }
        self.take_next(turn)
    }
}

impl Phase for Recovering {
    fn step(&mut self, event: Event, turn: &mut Turn) -> Next {
        match event {
            Event::Start => Next::Do(Effect::ReadJournals(None)),
            Event::Journals(ledger) => {
                self.recovery.warnings = ledger.warnings;
                self.recovery.mark = ledger.mark;
                let open = ledger.sightings.into_iter().filter_map(|Sighting { run, presence }| Some((run, presence?)));
                self.open = open.rev().collect();
                self.take_next(turn)
            }
            Event::Ended(Ending::Settled(_, Err(failure))) => Next::fail(failure),
            Event::Ended(Ending::Settled(run, Ok(_))) => {
                self.run = *run;
                Next::Do(self.run.look())
            }
            Event::Looked(recorded, _) => match self.run.absorb(recorded) {
                Err(failure) => Next::fail(failure),
                Ok(()) if !self.run.is_recovered() => {
                    Next::Do(Effect::Amend(Amendment::Leftovers(Box::new(self.run.clone()))))
                }
                // Another process got there first.
                Ok(()) => self.look_at_countdown(turn),
            },
            Event::Done(saved) => {
                // A damaged draft must not block an urgent fix. The run is then recovered again next time.
                let warning = saved
                    .as_ref()
                    .err()
                    .map(|failure| format!("the rest of run {} is not staged: {failure}", self.run.id));
                self.recovery.warnings.extend(warning);
                let unknown = (0..self.run.steps.len()).filter(|step| self.run.steps[*step].fate == Fate::Unknown);
                let verdicts =
                    unknown.map(|step| Entry::NotApplied { step }).chain(saved.ok().map(|_| Entry::Recovered));
                Next::Do(self.run.record(verdicts))
            }
            Event::Recorded(recorded) => {
                let was_decided = self.run.decision().is_some();
                match self.run.absorb(recorded) {
                    Err(failure) => Next::fail(failure),
                    Ok(()) if self.run.decision().is_some() && !was_decided => self.close(turn),
                    Ok(()) => {
                        self.recovery.recovered.push(self.run.clone());
                        self.look_at_countdown(turn)
                    }
                }
            }
            Event::PreparedRevert(Ok(revert)) if revert.prepared.payloads.is_empty() && revert.skipped.is_empty() => {
                let undone = Entry::Decided { decision: Decision::Reverted, skipped: Vec::new(), notes: Vec::new() };
                Next::Do(self.run.record([undone]))
            }
            Event::PreparedRevert(_) => self.close(turn),
            _ => Next::unexpected(),
        }
    }
}
