//! Sends a plan: journal it, start its watchdog, check permissions, send each call once its needs are met, read back.
//!
//! It fails only if the journal cannot be begun. After that, whatever goes wrong is in the report.

mod answers;
mod needs;

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use needs::{PendingFacts, Readiness};

use super::marks::Marking;
use super::settle::Settling;
use super::{
    ApiWrite, Approved, CallStatus, DraftUpdate, Gate, JournalEntry, JournalTail, OnFailure, Payload, PhaseStep,
    Prepared, RevertTime, RolloutEffect, RolloutEnd, RolloutEvent, RolloutPhase, Run, RunProgress, RunStep,
    StepContext, StopCause,
};
use crate::engine::{Change, OwnWrite, OwnWrites, ReadSet};
use crate::model::{Failure, FailureKind, Snapshot};

/// How sending ended at one site.
#[derive(Clone, Debug)]
pub struct SendReport {
    pub run: Run,
    /// The groups concerned afterwards, if they could be read.
    pub snapshot: Option<Snapshot>,
    /// The first thing that went wrong here.
    pub failure: Option<Failure>,
    /// It stopped only because someone else was there first, so a new plan may do the rest.
    pub is_overtaken: bool,
}

/// What the answer that is awaited is for. A number is that of a step.
enum SendState {
    Beginning,
    UnstagingObsolete,
    StartingWatchdog,
    DryRunning(usize),
    /// At a gate of a run over many sites, or reading again after it.
    AwaitingTurn,
    AwaitingOthers,
    MarkingBefore,
    MarkingAtTheEnd,
    /// Reading what the call would overwrite.
    Rechecking(usize),
    /// Journalling that the call is about to be sent.
    Announcing(usize),
    Sending(usize),
    /// Journalling an answer.
    Recording,
    RecordingBeforeRetry,
    BackingOff,
    /// Reading, because a call's needs are not seen to be met, or its own outcome is unknown. If reading does not
    /// settle that, this is the message.
    Confirming(String),
    LearningQuota,
    ReadingBack,
    StagingLeftovers,
    Finishing,
}

pub struct Sending {
    prepared: Arc<Prepared>,
    run: Run,
    state: SendState,
    on_failure: OnFailure,
    /// The steps that are still to be dry-run.
    dry_runs: VecDeque<usize>,
    next_step: usize,
    /// How often the current call or dry run has been tried.
    attempts: u32,
    pending_facts: PendingFacts,
    /// The first thing that went wrong.
    failure: Option<Failure>,
    is_stopped: bool,
    is_called_off: bool,
    is_overtaken: bool,
    /// A site of a fleet may send nothing until it has its turn.
    has_turn: bool,
    learned_quota: Option<DraftUpdate>,
    last_read: Option<Snapshot>,
    draft_failure: Option<Failure>,
}

impl Sending {
    pub fn new(approved: &Approved, actor: String) -> Self {
        let prepared = &approved.prepared;
        let on_failure = prepared.selection.on_failure();
        // Dry runs keep a plan from stopping halfway, and a lone call cannot do that.
        let is_lone_call = prepared.payloads.len() == 1 && approved.fleet.is_none();
        let needs_dry_runs = on_failure == OnFailure::Stop && !is_lone_call;
        Self {
            prepared: Arc::clone(prepared),
            run: approved.to_run(actor),
            state: SendState::Beginning,
            on_failure,
            dry_runs: if needs_dry_runs { steps_to_dry_run(&prepared.payloads) } else { VecDeque::new() },
            next_step: 0,
            attempts: 0,
            pending_facts: PendingFacts::new(&prepared.payloads),
            failure: None,
            is_stopped: false,
            is_called_off: false,
            is_overtaken: false,
            has_turn: approved.fleet.is_none(),
            learned_quota: None,
            last_read: None,
            draft_failure: None,
        }
    }

    fn stop(&mut self, failure: Failure) {
        self.failure.get_or_insert(failure);
        self.is_stopped = true;
    }

    fn wait_for(&mut self, state: SendState, effect: RolloutEffect) -> PhaseStep {
        self.state = state;
        PhaseStep::Do(effect)
    }

    fn settle(&mut self, state: SendState) -> PhaseStep {
        self.state = state;
        PhaseStep::enter(Settling::new(std::mem::take(&mut self.run)))
    }

    fn go_to_step(&mut self, index: usize) {
        self.next_step = index;
        self.attempts = 0;
    }

    /// The step's call, with the blanks filled that earlier calls have brought IDs for.
    fn request(&self, index: usize) -> Box<ApiWrite> {
        let step = &self.run.steps[index];
        let call = self.prepared.payloads[index].call.with_effects(step.effects.clone());
        Box::new(ApiWrite { site: self.prepared.site.clone(), call, body: step.body.clone() })
    }

    fn unstage_obsolete(&mut self, turn: &mut StepContext) -> PhaseStep {
        let obsolete = self.prepared.selection.obsolete_edits().to_vec();
        if obsolete.is_empty() {
            return self.start_watchdog(turn);
        }
        self.wait_for(SendState::UnstagingObsolete, RolloutEffect::Amend(DraftUpdate::Unstage(obsolete)))
    }

    fn start_watchdog(&mut self, turn: &mut StepContext) -> PhaseStep {
        if self.run.confirm_window.is_none() {
            return self.start_calls(turn);
        }
        self.wait_for(
            SendState::StartingWatchdog,
            RolloutEffect::StartWatchdog { run: self.run.id, time: RevertTime::WhenDue },
        )
    }

    fn start_calls(&mut self, turn: &mut StepContext) -> PhaseStep {
        if !self.dry_runs.is_empty() && !self.is_stopped {
            turn.show(RunProgress::CheckingPermissions);
        }
        self.advance(turn)
    }

    /// Does whatever comes next, now that nothing is awaited.
    fn advance(&mut self, turn: &mut StepContext) -> PhaseStep {
        if let Some(amendment) = self.learned_quota.take() {
            return self.wait_for(SendState::LearningQuota, RolloutEffect::Amend(amendment));
        }
        let is_over = self.next_step == self.run.steps.len();
        if turn.controls.halts && !is_over && self.run.reverts().is_none() {
            self.stop(Failure::failed("stopped on request"));
        }
        if self.is_stopped || is_over {
            return self.read_back();
        }
        if let Some(&index) = self.dry_runs.front() {
            return self.wait_for(SendState::DryRunning(index), RolloutEffect::DryRun(self.request(index)));
        }
        if !self.has_turn {
            return self.wait_for(SendState::AwaitingTurn, RolloutEffect::Gate(Gate::DryRunsPassed));
        }
        // A server that ignores DryRun has made the change already.
        if self.run.steps[self.next_step].status.has_landed() {
            return self.skip_step(turn);
        }
        match self.readiness() {
            Readiness::Ready => self.mark_and_begin_step(turn),
            Readiness::Blocked => self.skip_step(turn),
            Readiness::Unconfirmed => {
                let message = "AWS does not show an earlier call yet, so the calls that depend on it were not sent";
                self.settle(SendState::Confirming(message.to_owned()))
            }
        }
    }

    fn readiness(&mut self) -> Readiness {
        let needs = &self.prepared.payloads[self.next_step].call.needs;
        self.pending_facts.readiness(needs, &self.run.steps)
    }

    fn skip_step(&mut self, turn: &mut StepContext) -> PhaseStep {
        self.go_to_step(self.next_step + 1);
        // One refusal can block thousands of calls, which is too many to skip by recursion.
        while self.next_step < self.run.steps.len() && self.readiness() == Readiness::Blocked {
            self.next_step += 1;
        }
        self.advance(turn)
    }

    fn mark(&mut self, state: SendState, due: VecDeque<usize>) -> PhaseStep {
        self.state = state;
        PhaseStep::enter(Marking::new(std::mem::take(&mut self.run), due))
    }

    fn mark_and_begin_step(&mut self, turn: &mut StepContext) -> PhaseStep {
        let due = self.run.marks_before(self.next_step);
        if due.is_empty() { self.begin_step(turn) } else { self.mark(SendState::MarkingBefore, due) }
    }

    fn begin_step(&mut self, turn: &mut StepContext) -> PhaseStep {
        let index = self.next_step;
        let step = &self.run.steps[index];
        let lacks_rule_id = step.effects.iter().filter_map(Change::before).any(|before| before.id.aws_id().is_none());
        if lacks_rule_id {
            self.stop(Failure::failed(format!("{} did not come with the rules that were expected", step.label)));
            return self.advance(turn);
        }
        // A revert that goes by the journal would only be stopped by the reads that lag.
        if self.prepared.payloads[index].call.request.overwrites() && !self.run.read_was_stale {
            let read = RolloutEffect::Read(ReadSet::to_see(&step.effects));
            return self.wait_for(SendState::Rechecking(index), read);
        }
        self.announce(index, turn)
    }

    fn rechecked(&mut self, index: usize, read: Result<Box<Snapshot>, Failure>, turn: &mut StepContext) -> PhaseStep {
        let step = &self.run.steps[index];
        match read {
            Ok(read) if step.effects.iter().all(|effect| effect.starts_from(&read)) => {
                return self.announce(index, turn);
            }
            Ok(_) => {
                self.is_overtaken = self.failure.is_none();
                self.stop(Failure::new(
                    FailureKind::Unsettled,
                    format!("someone else changed {} during the run", step.label),
                ));
            }
            Err(failure) => self.stop(failure),
        }
        self.advance(turn)
    }

    fn announce(&mut self, step: usize, turn: &mut StepContext) -> PhaseStep {
        let action = self.prepared.payloads[step].call.action();
        turn.show(RunProgress::Sending { step, of: self.run.steps.len(), action });
        self.wait_for(SendState::Announcing(step), self.run.record([JournalEntry::Sending { step }]))
    }

    fn announced(&mut self, step: usize, recorded: JournalTail, turn: &mut StepContext) -> PhaseStep {
        match self.run.absorb(recorded) {
            Ok(()) if self.run.steps[step].status == CallStatus::Unknown && !self.run.revert_has_begun() => {
                return self.wait_for(SendState::Sending(step), RolloutEffect::Send(self.request(step)));
            }
            Ok(()) => self.stop(Failure::failed("its revert has begun")),
            Err(failure) => self.stop(failure),
        }
        self.advance(turn)
    }

    fn absorb_or_stop(&mut self, recorded: JournalTail) {
        if let Err(failure) = self.run.absorb(recorded) {
            self.stop(failure);
        }
    }

    fn answer_recorded(&mut self, turn: &mut StepContext) -> PhaseStep {
        if !self.is_stopped
            && let Some(step) = self.run.steps.get(self.next_step)
            && step.status == CallStatus::Unknown
            && let Some(error) = step.error.clone()
        {
            return self.settle(SendState::Confirming(error));
        }
        self.advance(turn)
    }

    fn back_off(&mut self, turn: &mut StepContext) -> PhaseStep {
        if self.is_stopped {
            return self.advance(turn);
        }
        let wait = turn.pacing.wait(self.attempts);
        turn.show(RunProgress::Throttled { wait });
        self.wait_for(SendState::BackingOff, RolloutEffect::Sleep(wait))
    }

    /// Takes back the run from the phase that read, which may have found that AWS gave up on a call.
    fn resume(&mut self, run: Run) {
        self.run = run;
        let failed = self.run.steps.iter().find(|step| step.code.as_deref() == Some(RunStep::FAILED_LATER));
        if let Some(cause) = failed.and_then(|step| step.error.clone()) {
            self.failure.get_or_insert(Failure::failed(cause));
            self.is_stopped |= self.on_failure == OnFailure::Stop;
        }
    }

    fn confirmed(
        &mut self,
        read: Result<Box<Snapshot>, Failure>,
        message: String,
        turn: &mut StepContext,
    ) -> PhaseStep {
        match read {
            Err(failure) => self.stop(failure),
            Ok(_) if self.run.is_unsettled() => {
                let failure = Failure::new(FailureKind::Unsettled, message);
                // A revert stops here, because its watchdog plans again.
                if self.on_failure == OnFailure::GoOn && self.run.reverts().is_none() {
                    self.failure.get_or_insert(failure);
                    return self.skip_step(turn);
                }
                self.stop(failure);
            }
            Ok(_) => {}
        }
        self.advance(turn)
    }

    fn take_turn(&mut self, turn: &mut StepContext) -> PhaseStep {
        self.has_turn = true;
        // The sites before this one may have taken a while.
        if self.prepared.is_fresh(turn.now) || self.run.may_have_changed_anything() {
            return self.advance(turn);
        }
        let edits = self.prepared.merged.changeset.clone();
        self.wait_for(SendState::AwaitingTurn, RolloutEffect::PrepareAgain(Arc::clone(&self.prepared), edits))
    }

    fn read_back(&mut self) -> PhaseStep {
        if self.run.may_have_changed_anything() { self.settle(SendState::ReadingBack) } else { self.await_others() }
    }

    fn await_others(&mut self) -> PhaseStep {
        if self.run.fleet.is_none() {
            return self.stage_leftovers();
        }
        self.wait_for(SendState::AwaitingOthers, RolloutEffect::Gate(Gate::Sent { is_whole: self.run.is_complete() }))
    }

    fn stage_leftovers(&mut self) -> PhaseStep {
        // If the watchdog took this sender for dead, it has finished the run and seen to the draft.
        if self.run.reverts().is_some() || !self.run.is_unfinished() {
            return self.finish();
        }
        let leftovers = DraftUpdate::Leftovers(Box::new(self.run.clone()));
        self.wait_for(SendState::StagingLeftovers, RolloutEffect::Amend(leftovers))
    }

    fn finish(&mut self) -> PhaseStep {
        let mut entries = Vec::new();
        // A journal that is left unfinished makes the next start save the draft instead.
        if self.draft_failure.is_none() {
            let cause = match &self.failure {
                Some(failure) => Some(StopCause::Failed(failure.for_journal())),
                None if self.is_called_off => Some(StopCause::CalledOff),
                None => None,
            };
            entries.push(JournalEntry::Finished { cause });
        }
        self.wait_for(SendState::Finishing, self.run.record(entries))
    }

    /// For the user, and so with what the journal leaves out.
    fn stop_cause(&self, journal_failure: Option<Failure>) -> Option<StopCause> {
        let mut causes = Vec::new();
        if let Some(failure) = &self.failure {
            causes.push(failure.to_string());
        }
        if let Some(failure) = &self.draft_failure {
            causes.push(format!("the staged edits could not be saved: {failure}"));
        }
        if !causes.is_empty() {
            Some(StopCause::Failed(causes.join("; ")))
        } else if self.is_called_off {
            Some(StopCause::CalledOff)
        } else {
            journal_failure.map(|failure| StopCause::Failed(failure.message))
        }
    }

    /// The last read may come from a server that has not seen what an earlier read showed.
    fn with_confirmed_changes(&self, read: Snapshot, turn: &StepContext) -> Snapshot {
        let now = turn.now.wall;
        let confirmed = self.run.confirmed().into_iter().map(|landed| OwnWrite { run: self.run.id, at: now, landed });
        let writes = OwnWrites { landed: confirmed.collect(), waiting: Vec::new() };
        match writes.lag(&read, now) {
            Some(lag) => lag.expected,
            None => read,
        }
    }

    fn report(&mut self, recorded: JournalTail, turn: &mut StepContext) -> PhaseStep {
        let journal_failure = self.run.absorb(recorded).err();
        self.run.stop_cause = self.stop_cause(journal_failure);
        let snapshot = self.last_read.take().map(|read| self.with_confirmed_changes(read, turn));
        turn.effects.push(RolloutEffect::Close(self.run.id));
        let report = SendReport {
            run: std::mem::take(&mut self.run),
            snapshot,
            failure: self.failure.take(),
            is_overtaken: self.is_overtaken,
        };
        PhaseStep::Leave(RolloutEnd::Sent(Box::new(report)))
    }
}

impl RolloutPhase for Sending {
    fn step(&mut self, event: RolloutEvent, turn: &mut StepContext) -> PhaseStep {
        match (std::mem::replace(&mut self.state, SendState::Beginning), event) {
            (SendState::Beginning, RolloutEvent::Start) => {
                self.run.started = turn.now.wall;
                self.run.fill_in_deadline();
                PhaseStep::Do(RolloutEffect::Begin(Box::new(self.run.clone())))
            }
            (SendState::Beginning, RolloutEvent::Begun(Err(failure))) => PhaseStep::fail(Failure::failed(format!(
                "{failure}. Nothing was sent, because sgtui could not record the run"
            ))),
            (SendState::Beginning, RolloutEvent::Begun(Ok((id, length)))) => {
                self.run.id = id;
                self.run.length = length;
                self.unstage_obsolete(turn)
            }
            (SendState::UnstagingObsolete, RolloutEvent::Done(saved)) => {
                self.draft_failure = saved.err();
                self.start_watchdog(turn)
            }
            (SendState::StartingWatchdog, RolloutEvent::Done(started)) => {
                if let Err(failure) = started {
                    let message =
                        format!("{failure}. Nothing was sent, because sgtui would not have been able to revert it");
                    self.stop(Failure { message, ..failure });
                }
                self.start_calls(turn)
            }
            (SendState::DryRunning(step), RolloutEvent::Answered(answer)) => self.dry_run_answered(step, answer),

            (SendState::AwaitingTurn, RolloutEvent::Passed(true)) => self.take_turn(turn),
            (SendState::AwaitingTurn, RolloutEvent::Passed(false)) => {
                self.is_called_off = true;
                self.is_stopped = true;
                self.read_back()
            }
            (SendState::AwaitingTurn, RolloutEvent::Prepared(current)) => {
                match current {
                    Ok(current) if current.is_as_reviewed(&self.prepared) => {}
                    Ok(_) => self.stop(Failure::failed("something changed there since the review")),
                    Err(failure) => self.stop(failure),
                }
                self.advance(turn)
            }

            (SendState::MarkingBefore, RolloutEvent::Ended(RolloutEnd::Marked(run))) => {
                self.run = *run;
                self.begin_step(turn)
            }
            (SendState::Rechecking(step), RolloutEvent::Read(read)) => self.rechecked(step, read, turn),
            (SendState::Announcing(step), RolloutEvent::Recorded(recorded)) => self.announced(step, recorded, turn),
            (SendState::Sending(step), RolloutEvent::Answered(answer)) => self.answered(step, answer),
            (SendState::Recording, RolloutEvent::Recorded(recorded)) => {
                self.absorb_or_stop(recorded);
                self.answer_recorded(turn)
            }
            (SendState::RecordingBeforeRetry, RolloutEvent::Recorded(recorded)) => {
                self.absorb_or_stop(recorded);
                self.back_off(turn)
            }
            (SendState::BackingOff, RolloutEvent::Woke) => self.advance(turn),
            // The refusal is what the user must hear of, even if the draft cannot be written.
            (SendState::LearningQuota, RolloutEvent::Done(_)) => self.advance(turn),
            (SendState::Confirming(message), RolloutEvent::Ended(RolloutEnd::Settled(run, read))) => {
                self.resume(*run);
                self.confirmed(read, message, turn)
            }

            (SendState::ReadingBack, RolloutEvent::Ended(RolloutEnd::Settled(run, read))) => {
                self.resume(*run);
                match read {
                    Ok(read) => self.last_read = Some(*read),
                    Err(failure) => self.stop(failure),
                }
                self.mark(SendState::MarkingAtTheEnd, self.run.marks_at_the_end())
            }
            (SendState::MarkingAtTheEnd, RolloutEvent::Ended(RolloutEnd::Marked(run))) => {
                self.run = *run;
                self.await_others()
            }
            (SendState::AwaitingOthers, RolloutEvent::Passed(_)) => self.stage_leftovers(),
            (SendState::StagingLeftovers, RolloutEvent::Done(saved)) => {
                if let Err(failure) = saved {
                    self.draft_failure = Some(failure);
                }
                self.finish()
            }
            (SendState::Finishing, RolloutEvent::Recorded(recorded)) => self.report(recorded, turn),
            _ => PhaseStep::unexpected(),
        }
    }
}

/// One call of each kind for each resource. Setting tags takes a permission of its own.
fn steps_to_dry_run(payloads: &[Payload]) -> VecDeque<usize> {
    let mut seen = HashSet::new();
    let mut steps = VecDeque::new();
    for (index, Payload { call, body, .. }) in payloads.iter().enumerate() {
        let sets_tags = body.contains("TagSpecification");
        if call.can_dry_run() && seen.insert((call.action(), call.resource(), sets_tags)) {
            steps.push_back(index);
        }
    }
    steps
}
