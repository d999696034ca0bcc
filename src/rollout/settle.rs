//! Finds out by reading what became of calls, since a reply can be lost or wrong and reads can lag.

use std::time::Duration;

use super::run::Outcome;
use super::{Effect, Ending, Entry, Event, Fate, Next, Phase, Progress, Run, Step, Turn};
use crate::engine::{Receipt, Wants};
use crate::model::{Failure, Patience, Snapshot};

/// Reads until every unsettled step shows or the time is up, and journals those that show.
pub struct Settling {
    run: Run,
    patience: Option<Patience>,
    read: Snapshot,
}

impl Settling {
    pub fn new(run: Run) -> Self {
        Self { run, patience: None, read: Snapshot::default() }
    }

    fn read(&self, again: bool, turn: &mut Turn) -> Next {
        turn.show(Progress::Reading { again });
        let sent = self.run.steps.iter().filter(|step| step.fate != Fate::NotSent);
        Next::Do(Effect::Read(Wants::to_see(sent.flat_map(|step| &step.effects))))
    }

    /// It counts from the last call that is in doubt. A clock that has stepped back cannot make it any longer.
    fn time_left(&self, turn: &Turn) -> Duration {
        // A revert is urgent, and may repeat a change of rules: AWS refuses it, or does the same again.
        let can_repeat = |step: &Step| {
            self.run.reverts().is_some()
                && step.fate == Fate::Unknown
                && step.effects.iter().all(|effect| effect.rule().is_some())
        };
        let doubtful = self.run.steps.iter().filter(|step| step.fate.is_unsettled() && !can_repeat(step));
        doubtful.map(|step| step.answered_at).max().map_or(Duration::ZERO, |sent| {
            let passed = Duration::try_from(sent.duration_until(turn.now.wall)).unwrap_or_default();
            turn.pacing.read_back.saturating_sub(passed)
        })
    }

    fn confirmations(&self) -> Vec<Entry> {
        let can_tell = |step: &Step| step.fate == Fate::Accepted || (step.fate == Fate::Unknown && !self.run.is_blind);
        let confirmation = |(index, step): (usize, &Step)| {
            let mut whole = Receipt::default();
            for effect in &step.effects {
                let seen = effect.seen_in(&self.read)?;
                whole.rule_ids.extend(seen.rule_ids);
                whole.made = seen.made;
            }
            Some(Entry::confirmed(index, whole))
        };
        self.run.steps.iter().enumerate().filter(|(_, step)| can_tell(step)).filter_map(confirmation).collect()
    }

    fn go_on(&mut self, turn: &mut Turn) -> Next {
        let wait = self
            .patience
            .as_mut()
            .filter(|_| self.run.is_unsettled())
            .and_then(|patience| patience.wait(turn.now, &turn.pacing));
        match wait {
            Some(wait) => Next::Do(Effect::Sleep(wait)),
            None => match self.failures() {
                none if none.is_empty() => self.leave(Ok(())),
                entries => Next::Do(self.run.record(entries)),
            },
        }
    }

    /// Only the last read may tell these, since one that lags can show the failure of an earlier change.
    fn failures(&self) -> Vec<Entry> {
        let failure = |(index, step): (usize, &Step)| {
            let cause = step.effects.first().filter(|_| step.fate == Fate::Accepted)?.failure_in(&self.read)?;
            Some(Entry::Answered {
                step: index,
                outcome: Outcome::Rejected,
                request_id: step.request_id.clone(),
                error: Some(format!("AWS gave up on {}: {cause}", step.label)),
                made: None,
                code: Some(Step::FAILED_LATER.to_owned()),
                rule_ids: Vec::new(),
            })
        };
        self.run.steps.iter().enumerate().filter_map(failure).collect()
    }

    fn leave(&mut self, result: Result<(), Failure>) -> Next {
        let Self { run, read, .. } = std::mem::replace(self, Self::new(Run::default()));
        Next::Leave(Ending::Settled(Box::new(run), result.map(|()| Box::new(read))))
    }
}

impl Phase for Settling {
    fn step(&mut self, event: Event, turn: &mut Turn) -> Next {
        match event {
            Event::Start => {
                self.patience = Some(Patience::new(turn.now, self.time_left(turn)));
                if self.run.may_have_changed_anything() { self.read(false, turn) } else { self.leave(Ok(())) }
            }
            Event::Read(Err(failure)) => {
                let patience = self.patience.as_mut().filter(|_| failure.kind.may_be_lag());
                match patience.and_then(|patience| patience.wait(turn.now, &turn.pacing)) {
                    Some(wait) => Next::Do(Effect::Sleep(wait)),
                    None => self.leave(Err(failure)),
                }
            }
            Event::Read(Ok(read)) => {
                self.read = *read;
                match self.confirmations() {
                    none if none.is_empty() => self.go_on(turn),
                    entries => Next::Do(self.run.record(entries)),
                }
            }
            Event::Recorded(recorded) => match self.run.absorb(recorded) {
                Ok(()) => self.go_on(turn),
                Err(failure) => self.leave(Err(failure)),
            },
            Event::Woke => self.read(true, turn),
            _ => Next::unexpected(),
        }
    }
}
