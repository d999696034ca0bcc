//! Sends the calls for a run's marks. Whatever goes wrong is journalled, and stops nothing.

use std::collections::VecDeque;

use super::{
    ApiWrite, CallStatus, JournalEntry, PhaseStep, RolloutEffect, RolloutEnd, RolloutEvent, RolloutPhase, Run, RunStep,
    StepContext,
};
use crate::engine::marking::MarkTiming;
use crate::engine::{Change, MarkChange, Receipt};
use crate::model::marks::WaitingMark;
use crate::model::{AwsError, ErrorKind, time};

/// An urgent change may be waiting behind a mark.
const MOST_ATTEMPTS: u32 = 3;

/// The call for one of a run's marks.
#[derive(Clone, Debug)]
pub struct RunMark {
    pub step: RunStep,
    pub timing: MarkTiming,
}

impl RunMark {
    pub fn change(&self) -> Option<&MarkChange> {
        match self.step.effects.first()? {
            Change::Mark(change) => Some(change),
            _ => None,
        }
    }

    pub fn has_failed(&self) -> bool {
        self.step.status == CallStatus::Rejected
    }
}

impl Run {
    fn marks_where(&self, is_due: impl Fn(&RunMark) -> bool) -> VecDeque<usize> {
        (0..self.marks.len()).filter(|index| is_due(&self.marks[*index])).collect()
    }

    pub(super) fn marks_before(&self, step: usize) -> VecDeque<usize> {
        self.marks_where(|mark| mark.timing == MarkTiming::Before(step) && mark.step.status == CallStatus::NotSent)
    }

    pub(super) fn marks_at_the_end(&self) -> VecDeque<usize> {
        self.marks_where(|mark| match &mark.timing {
            MarkTiming::After(steps) => {
                let holds = |step: &RunStep| step.status.has_landed() || step.was_noop();
                steps.iter().all(|index| self.steps.get(*index).is_some_and(holds))
            }
            MarkTiming::Before(_) | MarkTiming::WhenDecided => false,
        })
    }

    /// The calls that remove the marks which say that this run waits, as far as those may have been set.
    pub(super) fn marks_to_clear(&self) -> VecDeque<usize> {
        let was_tried = |removal: &RunMark| {
            self.marks.iter().any(|mark| {
                matches!(mark.timing, MarkTiming::Before(_))
                    && mark.step.resource == removal.step.resource
                    && mark.step.status != CallStatus::NotSent
            })
        };
        self.marks_where(|mark| {
            mark.timing == MarkTiming::WhenDecided && !mark.step.status.has_landed() && was_tried(mark)
        })
    }

    /// The key of the marks that say that this run waits.
    pub fn waiting_key(&self) -> Option<&String> {
        let removal = self.marks.iter().find(|mark| mark.timing == MarkTiming::WhenDecided)?;
        removal.change()?.keys().first().copied()
    }

    /// Fills in the blank that the review had for the end of the timer.
    pub(super) fn fill_in_deadline(&mut self) {
        let Some(confirm_window) = &self.confirm_window else { return };
        let deadline = time::rfc3339(time::after(self.started, confirm_window.window));
        let fill = |text: &str, deadline: &str| text.replacen(WaitingMark::DEADLINE_BLANK, deadline, 1);
        for mark in &mut self.marks {
            let Some(Change::Mark(change)) = mark.step.effects.first_mut() else { continue };
            for (_, value) in change.after.iter_mut().filter(|(key, _)| key.starts_with(WaitingMark::PREFIX)) {
                *value = fill(value, &deadline);
                mark.step.body = fill(&mark.step.body, &deadline.replace(':', "%3A"));
            }
        }
    }
}

/// What the answer that is awaited is for.
#[derive(Clone, Copy)]
enum MarkingState {
    Announcing,
    RecordingAnswer,
}

pub struct Marking {
    run: Run,
    due: VecDeque<usize>,
    attempts: u32,
    state: MarkingState,
}

impl Marking {
    pub fn new(run: Run, due: VecDeque<usize>) -> Self {
        Self { run, due, attempts: 0, state: MarkingState::Announcing }
    }

    fn announce_next(&mut self) -> PhaseStep {
        self.attempts = 0;
        self.state = MarkingState::Announcing;
        match self.due.front() {
            Some(&mark) => PhaseStep::Do(self.run.record([JournalEntry::Marking { mark }])),
            None => self.leave(),
        }
    }

    fn leave(&mut self) -> PhaseStep {
        PhaseStep::Leave(RolloutEnd::Marked(Box::new(std::mem::take(&mut self.run))))
    }

    fn current(&self) -> Option<(usize, &RunMark)> {
        let index = *self.due.front()?;
        Some((index, &self.run.marks[index]))
    }

    fn send(&mut self) -> PhaseStep {
        let Some((_, mark)) = self.current() else { return PhaseStep::unexpected() };
        let Some(change) = mark.change() else { return PhaseStep::unexpected() };
        let write =
            ApiWrite { site: self.run.site.clone(), call: change.clone().into_call(), body: mark.step.body.clone() };
        self.attempts += 1;
        PhaseStep::Do(RolloutEffect::Send(Box::new(write)))
    }

    fn answered(&mut self, answer: Result<Receipt, AwsError>, turn: &StepContext) -> PhaseStep {
        let Some((index, mark)) = self.current() else { return PhaseStep::unexpected() };
        let is_removal = mark.change().is_some_and(|change| change.after.is_empty());
        let error = match answer {
            Ok(_) => None,
            // The mark has gone with its resource.
            Err(error) if is_removal && is_not_found(&error) => None,
            // Setting or removing a tag twice does no harm, so even a call that may have landed is repeated.
            Err(error) if may_pass(&error) && self.attempts < MOST_ATTEMPTS => {
                return PhaseStep::Do(RolloutEffect::Sleep(turn.pacing.wait(self.attempts)));
            }
            Err(error) => Some(error.brief()),
        };
        self.due.pop_front();
        self.state = MarkingState::RecordingAnswer;
        PhaseStep::Do(self.run.record([JournalEntry::Marked { mark: index, error }]))
    }
}

fn is_not_found(error: &AwsError) -> bool {
    error.code.as_ref().is_some_and(|code| code.ends_with("NotFound") || code == "InvalidID")
}

/// A group that was just created may not be found yet.
fn may_pass(error: &AwsError) -> bool {
    matches!(error.kind, ErrorKind::Throttled | ErrorKind::Broken) || is_not_found(error)
}

impl RolloutPhase for Marking {
    fn step(&mut self, event: RolloutEvent, turn: &mut StepContext) -> PhaseStep {
        match (self.state, event) {
            (_, RolloutEvent::Start) => self.announce_next(),
            (MarkingState::Announcing, RolloutEvent::Recorded(recorded)) => {
                let is_journalled = self.run.absorb(recorded).is_ok();
                let change = self.current().and_then(|(_, mark)| mark.change());
                let is_removal = change.is_some_and(|change| change.after.is_empty());
                // Nobody would remove a mark that the journal does not have, or that comes after the revert.
                if is_removal || (is_journalled && !self.run.revert_has_begun()) { self.send() } else { self.leave() }
            }
            (MarkingState::RecordingAnswer, RolloutEvent::Recorded(recorded)) => {
                // An answer that cannot be written only leads to the same call again.
                let _ = self.run.absorb(recorded);
                self.announce_next()
            }
            (_, RolloutEvent::Answered(answer)) => self.answered(answer, turn),
            (_, RolloutEvent::Woke) => self.send(),
            _ => PhaseStep::unexpected(),
        }
    }
}
