//! Finds out by reading what became of calls, since a reply can be lost or wrong and reads can lag.

use std::time::Duration;

use super::{
    CallStatus, JournalEntry, Outcome, PhaseStep, RolloutEffect, RolloutEnd, RolloutEvent, RolloutPhase, Run,
    RunProgress, RunStep, StepContext,
};
use crate::engine::{OwnWrites, ReadSet, Receipt};
use crate::model::{Failure, ReadRetry, Snapshot};

/// Reads until every unsettled step shows or the time is up, and journals those that show.
pub struct Settling {
    run: Run,
    patience: Option<ReadRetry>,
    last_read: Snapshot,
}

impl Settling {
    pub fn new(run: Run) -> Self {
        Self { run, patience: None, last_read: Snapshot::default() }
    }

    fn start(&mut self, turn: &mut StepContext) -> PhaseStep {
        if !self.run.may_have_changed_anything() {
            return self.leave(Ok(()));
        }
        // An earlier start has done the waiting. Until its verdict is due, one read for each command is enough.
        let is_early = |step: &RunStep| OwnWrites::is_recent(step.answered_at, turn.now.wall);
        let is_another_look = self.run.is_recovered() && self.run.unknown_steps().all(is_early);
        if !is_another_look {
            self.patience = Some(ReadRetry::new(turn.now, self.time_left(turn)));
        }
        turn.show(RunProgress::Reading { again: false });
        self.read()
    }

    fn read(&self) -> PhaseStep {
        let sent = self.run.steps.iter().filter(|step| step.status != CallStatus::NotSent);
        PhaseStep::Do(RolloutEffect::Read(ReadSet::to_see(sent.flat_map(|step| &step.effects))))
    }

    /// The time counts from the last call that is in doubt. A clock that has stepped back cannot make it any longer.
    fn time_left(&self, turn: &StepContext) -> Duration {
        let doubtful = self.run.steps.iter().filter(|step| step.status.is_unsettled() && !self.can_repeat(step));
        let Some(last_sent) = doubtful.map(|step| step.answered_at).max() else { return Duration::ZERO };
        let passed = Duration::try_from(last_sent.duration_until(turn.now.wall)).unwrap_or_default();
        turn.pacing.read_back.saturating_sub(passed)
    }

    /// A revert is urgent, and may repeat a change of rules: AWS refuses it, or does the same again.
    fn can_repeat(&self, step: &RunStep) -> bool {
        let changes_only_rules = step.effects.iter().all(|effect| effect.rule().is_some());
        self.run.reverts().is_some() && step.status == CallStatus::Unknown && changes_only_rules
    }

    /// A read that shows an unknown call may show a later run's work instead. The journals are read after it, because
    /// this process may have been stopped at any point, and a revert does not wait for a stopped process.
    fn take_in(&mut self, read: Snapshot, turn: &StepContext) -> PhaseStep {
        self.last_read = read;
        if self.run.unknown_steps().any(|step| self.receipt_from_read(step).is_some()) {
            return PhaseStep::Do(RolloutEffect::ReadJournals(Some(self.run.id)));
        }
        self.confirm(&[], turn)
    }

    /// `repeated` are the unknown steps that no read can confirm, because a later run has made the same change.
    fn confirm(&mut self, repeated: &[usize], turn: &StepContext) -> PhaseStep {
        let confirmations = self.confirmations(repeated);
        if confirmations.is_empty() { self.go_on(turn) } else { PhaseStep::Do(self.run.record(confirmations)) }
    }

    fn confirmations(&self, repeated: &[usize]) -> Vec<JournalEntry> {
        let mut entries = Vec::new();
        for (index, step) in self.run.steps.iter().enumerate() {
            let can_tell = match step.status {
                CallStatus::Accepted => true,
                CallStatus::Unknown => !self.run.read_was_stale && !repeated.contains(&index),
                _ => false,
            };
            if can_tell && let Some(receipt) = self.receipt_from_read(step) {
                entries.push(JournalEntry::confirmed(index, receipt));
            }
        }
        entries
    }

    /// `None` unless the last read shows every effect of the step.
    fn receipt_from_read(&self, step: &RunStep) -> Option<Receipt> {
        let mut receipt = Receipt::default();
        for effect in &step.effects {
            let seen = effect.seen_in(&self.last_read)?;
            receipt.rule_ids.extend(seen.rule_ids);
            receipt.made = seen.made;
        }
        Some(receipt)
    }

    /// How long to wait for the next read, unless the last has been made.
    fn next_wait(&mut self, turn: &StepContext) -> Option<Duration> {
        self.patience.as_mut()?.wait(turn.now, &turn.pacing)
    }

    fn go_on(&mut self, turn: &StepContext) -> PhaseStep {
        if self.run.is_unsettled()
            && let Some(wait) = self.next_wait(turn)
        {
            return PhaseStep::Do(RolloutEffect::Sleep(wait));
        }
        let failures = self.late_failures();
        if failures.is_empty() { self.leave(Ok(())) } else { PhaseStep::Do(self.run.record(failures)) }
    }

    /// The calls that AWS accepted and then gave up on. Only the last read may tell, since a read that lags can show
    /// the failure of an earlier change.
    fn late_failures(&self) -> Vec<JournalEntry> {
        let mut entries = Vec::new();
        for (index, step) in self.run.steps.iter().enumerate() {
            if step.status == CallStatus::Accepted
                && let Some(effect) = step.effects.first()
                && let Some(cause) = effect.failure_in(&self.last_read)
            {
                entries.push(JournalEntry::Answered {
                    step: index,
                    outcome: Outcome::Rejected,
                    request_id: step.request_id.clone(),
                    error: Some(format!("AWS gave up on {}: {cause}", step.label)),
                    made: None,
                    code: Some(RunStep::FAILED_LATER.to_owned()),
                    rule_ids: Vec::new(),
                });
            }
        }
        entries
    }

    fn read_failed(&mut self, failure: Failure, turn: &StepContext) -> PhaseStep {
        if !failure.kind.may_be_lag() {
            return self.leave(Err(failure));
        }
        self.patience.get_or_insert(ReadRetry::new(turn.now, Duration::ZERO));
        match self.next_wait(turn) {
            Some(wait) => PhaseStep::Do(RolloutEffect::Sleep(wait)),
            None => self.leave(Err(failure)),
        }
    }

    fn leave(&mut self, result: Result<(), Failure>) -> PhaseStep {
        let run = Box::new(std::mem::take(&mut self.run));
        let read = Box::new(std::mem::take(&mut self.last_read));
        PhaseStep::Leave(RolloutEnd::Settled(run, result.map(|()| read)))
    }
}

impl RolloutPhase for Settling {
    fn step(&mut self, event: RolloutEvent, turn: &mut StepContext) -> PhaseStep {
        match event {
            RolloutEvent::Start => self.start(turn),
            RolloutEvent::Read(Err(failure)) => self.read_failed(failure, turn),
            RolloutEvent::Read(Ok(read)) => self.take_in(*read, turn),
            RolloutEvent::Journals(ledger) => self.confirm(&ledger.repeated_steps(&self.run), turn),
            RolloutEvent::Recorded(recorded) => match self.run.absorb(recorded) {
                Ok(()) => self.go_on(turn),
                Err(failure) => self.leave(Err(failure)),
            },
            RolloutEvent::Woke => {
                turn.show(RunProgress::Reading { again: true });
                self.read()
            }
            _ => PhaseStep::unexpected(),
        }
    }
}
