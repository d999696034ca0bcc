//! One run, as its journal tells it. Its state is nothing but its entries, folded.
//!
//! Several processes append to one journal, so the fold also settles their races: the first decision stands, and
//! nothing is sent once a revert has begun.

use jiff::{SignedDuration, Timestamp};

use super::{Decision, JournalEntry, JournalLine, JournalTail, Outcome, RolloutEffect, RunMark, RunName, StopCause};
use crate::engine::policy::PolicyOverride;
use crate::engine::revert::RevertForecast;
use crate::engine::{
    Change, Changeset, Expiring, GroupChange, GroupOp, IdBinding, Landed, OwnWrites, RunCause, UnsentChanges,
};
use crate::model::marks::BlockMark;
use crate::model::{Failure, FleetRunId, GroupId, PrefixListId, ResourceId, RuleId, RunId, Site, time};

/// What is known of one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CallStatus {
    #[default]
    NotSent,
    /// Sent, or about to be, with no answer.
    Unknown,
    /// AWS reported success, and no read has shown it yet.
    Accepted,
    Confirmed,
    Rejected,
    /// Unknown at first; reading showed that it had no effect.
    NotApplied,
}

impl CallStatus {
    pub fn has_landed(self) -> bool {
        matches!(self, Self::Accepted | Self::Confirmed)
    }

    pub fn may_have_landed(self) -> bool {
        self.has_landed() || self == Self::Unknown
    }

    /// Whether reading could still tell more about it.
    pub fn is_unsettled(self) -> bool {
        matches!(self, Self::Unknown | Self::Accepted)
    }

    pub fn outcome(self) -> Outcome {
        match self {
            Self::NotSent => Outcome::NotSent,
            Self::Unknown => Outcome::Unknown,
            Self::Accepted | Self::Confirmed => Outcome::Applied,
            Self::Rejected => Outcome::Rejected,
            Self::NotApplied => Outcome::NotApplied,
        }
    }
}

/// One call of a run.
#[derive(Clone, Debug, Default)]
pub struct RunStep {
    pub action: String,
    /// With its blanks filled, as far as they are known. So are the resource and the effects.
    pub body: String,
    pub resource: ResourceId,
    pub name: String,
    /// The name for people, with the VPC if the name alone was ambiguous at the time.
    pub label: String,
    pub effects: Vec<Change>,
    pub status: CallStatus,
    pub answered_at: Timestamp,
    pub request_id: Option<String>,
    pub error: Option<String>,
    pub code: Option<String>,
    pub rule_ids: Vec<Option<RuleId>>,
}

impl RunStep {
    /// In place of an error code, for a call that AWS accepted and then gave up on.
    pub const FAILED_LATER: &str = "FailedLater";

    /// Its effects, each with the ID of the rule that it made.
    pub fn landed(&self) -> impl Iterator<Item = Landed> {
        self.effects.iter().enumerate().map(|(index, change)| {
            let rule_id = self.rule_ids.get(index).cloned().flatten();
            Landed { change: change.clone(), rule_id }
        })
    }

    /// Whether a read or a refusal shows that its change holds. AWS accepting the call does not show that.
    pub fn is_verified(&self) -> bool {
        self.status == CallStatus::Confirmed || self.was_noop()
    }

    /// Whether AWS refused its one change because that change was already in place. Such an answer never lags.
    pub fn was_noop(&self) -> bool {
        match (&self.effects[..], &self.code) {
            ([effect], Some(code)) => self.status == CallStatus::Rejected && effect.is_noop_error(code),
            _ => false,
        }
    }

    /// Whether it removes rules and got no answer. A revert can add those rules without knowing the outcome, because
    /// AWS refuses a duplicate.
    pub fn is_unanswered_removal(&self) -> bool {
        let removes_a_rule = |effect: &Change| effect.before().is_some() && effect.after().is_none();
        self.status == CallStatus::Unknown && self.effects.iter().all(removes_a_rule)
    }

    /// When a read that does not show this call can no longer be put down to lag.
    pub fn visible_by(&self) -> Timestamp {
        time::after(self.answered_at, OwnWrites::LONGEST_LAG)
    }
}

/// Where a run's edits came from, which decides what becomes of any that do not land.
#[derive(Clone, Debug, Default)]
pub enum RunSource {
    /// From the draft, where they stay.
    #[default]
    Staged,
    /// From a command with `--apply`. They are put in the draft.
    Alone(Changeset),
    /// From the revert of this run. Its watchdog plans again.
    Revert(RunId),
}

/// Why an attempt at a revert failed.
#[derive(Clone, Debug)]
pub struct RevertFailure {
    pub cause: String,
    /// AWS refused, rather than could not be reached.
    pub is_lasting: bool,
}

/// The terms of confirm-or-revert.
#[derive(Clone, Debug)]
pub struct ConfirmWindow {
    pub window: SignedDuration,
    pub forecast: RevertForecast,
}

/// How far the journal goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum JournalStage {
    #[default]
    Sending,
    Finished,
    Recovered,
    /// The run is over, but the journal has lost its end.
    CutShort,
}

/// Where a run stands under confirm-or-revert.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ConfirmState {
    #[default]
    Undecided,
    Reverting,
    Decided(Decision),
}

/// A plan that was sent to one site, and what came of it.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub id: RunId,
    pub site: Site,
    pub started: Timestamp,
    /// The caller's ARN and the local user.
    pub actor: String,
    /// The name under which colleagues know the sender. Older journals lack it.
    pub person: Option<String>,
    /// Who wrote the change files that it sent.
    pub authors: Vec<String>,
    pub reason: Option<String>,
    pub policy_override: Option<PolicyOverride>,
    pub digest: String,
    pub purpose: RunSource,
    pub cause: RunCause,
    /// The earlier run whose leftover edits were all that this one set out to send.
    pub finishes: Option<RunId>,
    /// The run over many sites that it is a part of.
    pub fleet: Option<FleetRunId>,
    /// It was planned on reads that lagged. What later reads show may be an earlier run's work, so they cannot tell
    /// whether a lost call landed.
    pub read_was_stale: bool,
    pub confirm_window: Option<ConfirmWindow>,
    pub steps: Vec<RunStep>,
    /// The calls for its marks. They have no bearing on whether the run is complete.
    pub marks: Vec<RunMark>,
    /// The blanks that were filled.
    pub bindings: Vec<IdBinding>,
    pub confirm_state: ConfirmState,
    /// When it finished, or else last sent something.
    pub ended_at: Option<Timestamp>,
    pub stop_cause: Option<StopCause>,
    pub revert_failure: Option<RevertFailure>,
    /// What its revert left as it was, and why.
    pub skipped: Vec<String>,
    /// What its revert did to the draft.
    pub notes: Vec<String>,
    /// How many bytes of its journal are folded in.
    pub length: u64,
    stage: JournalStage,
}

impl Run {
    /// Takes in one line of the journal. Returns `None` if the line names a step that the run does not have.
    pub fn fold(&mut self, JournalLine { at, entry }: JournalLine) -> Option<()> {
        match entry {
            JournalEntry::DryRun { .. } => {}
            JournalEntry::Sending { .. } if self.revert_has_begun() => {}
            JournalEntry::Sending { step } => {
                let step = self.steps.get_mut(step)?;
                step.status = CallStatus::Unknown;
                step.answered_at = at;
                self.ended_at = Some(at);
            }
            JournalEntry::Answered { step: index, outcome, request_id, error, made, code, rule_ids } => {
                let step = self.steps.get_mut(index)?;
                step.request_id = request_id;
                step.error = error;
                step.code = code;
                step.answered_at = at;
                self.ended_at = Some(at);
                match outcome {
                    _ if step.status == CallStatus::Confirmed => {}
                    Outcome::Applied => self.land(index, CallStatus::Accepted, made, rule_ids),
                    // Its watchdog found that out while the sender was stopped. Later reads would show the revert's work.
                    Outcome::Unknown if step.status == CallStatus::NotApplied => {}
                    Outcome::Unknown => step.status = CallStatus::Unknown,
                    Outcome::Rejected => step.status = CallStatus::Rejected,
                    Outcome::NotSent | Outcome::NotApplied => step.status = CallStatus::NotSent,
                }
            }
            // Two processes may settle one run. The first verdict stands, since others act on it.
            JournalEntry::Confirmed { step, rule_ids, made } => {
                if self.steps.get(step)?.status.is_unsettled() {
                    self.land(step, CallStatus::Confirmed, made, rule_ids);
                }
            }
            JournalEntry::NotApplied { step } => {
                let step = self.steps.get_mut(step)?;
                if step.status == CallStatus::Unknown {
                    step.status = CallStatus::NotApplied;
                }
            }
            JournalEntry::Marking { mark } => self.marks.get_mut(mark)?.step.status = CallStatus::Unknown,
            JournalEntry::Marked { mark, error } => {
                let step = &mut self.marks.get_mut(mark)?.step;
                step.status = if error.is_some() { CallStatus::Rejected } else { CallStatus::Accepted };
                step.answered_at = at;
                step.error = error;
            }
            JournalEntry::Finished { cause } => {
                self.stage = JournalStage::Finished;
                self.ended_at = Some(at);
                self.stop_cause = cause;
            }
            JournalEntry::Recovered => self.stage = JournalStage::Recovered,
            JournalEntry::Reverting => {
                if self.confirm_state == ConfirmState::Undecided {
                    self.confirm_state = ConfirmState::Reverting;
                }
            }
            JournalEntry::RevertFailed { cause, is_lasting } => {
                self.revert_failure = Some(RevertFailure { cause, is_lasting })
            }
            JournalEntry::Decided { decision, skipped, notes } => self.decide(decision, skipped, notes),
        }
        Some(())
    }

    fn decide(&mut self, decision: Decision, skipped: Vec<String>, notes: Vec<String>) {
        let is_too_late = match self.confirm_state {
            ConfirmState::Undecided => false,
            ConfirmState::Reverting => decision == Decision::Kept,
            ConfirmState::Decided(_) => true,
        };
        if !is_too_late {
            self.confirm_state = ConfirmState::Decided(decision);
            self.skipped = skipped;
            self.notes = notes;
        }
    }

    fn land(&mut self, index: usize, fate: CallStatus, made: Option<String>, rule_ids: Vec<Option<String>>) {
        let step = &mut self.steps[index];
        // A sender that was stopped can land a call after its run was reverted, and that must go back as well.
        if !step.status.has_landed() && self.confirm_state == ConfirmState::Decided(Decision::Reverted) {
            self.confirm_state = ConfirmState::Reverting;
        }
        step.status = fate;

        let mut rule_ids: Vec<Option<RuleId>> = rule_ids.into_iter().map(|id| id.map(RuleId::new)).collect();
        if let Some(made) = made
            && let Some(creation) = step.effects.first()
            && creation.creates()
        {
            let binding = binding_for(creation, &made, rule_ids);
            self.bind(binding);
            return;
        }
        // The reply's IDs win, because a read that lags may show an earlier rule of the same identity.
        for (id, from_reply) in rule_ids.iter_mut().zip(&step.rule_ids) {
            if from_reply.is_some() {
                id.clone_from(from_reply);
            }
        }
        step.rule_ids = rule_ids;
    }

    fn bind(&mut self, binding: IdBinding) {
        let blank = &binding.old;
        let mark_steps = self.marks.iter_mut().map(|mark| &mut mark.step);
        for step in self.steps.iter_mut().chain(mark_steps) {
            if step.resource == *blank || step.body.contains(blank.as_str()) {
                step.body = binding.body(&step.resource, &step.body);
                step.effects = step.effects.iter().map(|effect| effect.bound(&binding)).collect();
                step.resource = step.effects.first().map(Change::resource).unwrap_or_default();
            }
        }
        self.bindings.push(binding);
    }

    /// For a journal that has lost its end. Any call without a final answer may have been sent in the lost part.
    pub fn mark_cut_short(&mut self) {
        self.stage = JournalStage::CutShort;
        for step in &mut self.steps {
            if matches!(step.status, CallStatus::NotSent | CallStatus::Rejected) {
                step.status = CallStatus::Unknown;
            }
        }
    }

    /// The effect that appends these entries to the journal.
    pub(super) fn record(&self, entries: impl IntoIterator<Item = JournalEntry>) -> RolloutEffect {
        RolloutEffect::Record { run: self.id, from: self.length, entries: entries.into_iter().collect() }
    }

    /// The effect that reads what others have appended.
    pub(super) fn look(&self) -> RolloutEffect {
        RolloutEffect::ReadJournalTail { run: self.id, from: self.length }
    }

    /// Folds in the answer to either of those effects.
    pub(super) fn absorb(&mut self, recorded: JournalTail) -> Result<(), Failure> {
        for line in recorded.lines {
            self.fold(line);
        }
        self.length = recorded.length;
        recorded.result
    }

    pub fn sender(&self) -> &str {
        self.person.as_deref().unwrap_or(&self.actor)
    }

    /// What to call it in a command that is to cover all of its sites.
    pub fn title(&self) -> String {
        RunName::of(self.id, self.fleet).to_string()
    }

    pub fn decision(&self) -> Option<Decision> {
        match self.confirm_state {
            ConfirmState::Decided(decision) => Some(decision),
            ConfirmState::Undecided | ConfirmState::Reverting => None,
        }
    }

    /// Whether its revert has begun.
    pub fn revert_has_begun(&self) -> bool {
        matches!(self.confirm_state, ConfirmState::Reverting | ConfirmState::Decided(Decision::Reverted))
    }

    /// The run that this one reverts.
    pub fn reverts(&self) -> Option<RunId> {
        match self.purpose {
            RunSource::Revert(run) => Some(run),
            RunSource::Staged | RunSource::Alone(_) => None,
        }
    }

    pub fn is_complete(&self) -> bool {
        self.steps.iter().all(|step| step.status == CallStatus::Confirmed)
    }

    pub fn makes_something_temporary(&self) -> bool {
        self.steps.iter().flat_map(|step| &step.effects).any(|change| change.expiry().is_some())
    }

    /// The rules and blocks that it may have given an end.
    pub fn expiring(&self) -> Vec<Expiring> {
        self.effects_where(|step| step.status.may_have_landed()).iter().filter_map(Expiring::after).collect()
    }

    /// Whether a temporary block is in place without the mark that ends it.
    pub fn has_lost_an_expiry(&self) -> bool {
        let failed = self.marks.iter().filter(|mark| mark.has_failed()).filter_map(RunMark::change);
        let mut marks = failed.flat_map(|change| &change.after);
        marks.any(|(key, value)| BlockMark::parse(key, value).is_some_and(|block| block.until.is_some()))
    }

    pub fn is_unfinished(&self) -> bool {
        self.stage == JournalStage::Sending
    }

    pub fn is_recovered(&self) -> bool {
        self.stage == JournalStage::Recovered
    }

    pub fn is_cut_short(&self) -> bool {
        self.stage == JournalStage::CutShort
    }

    pub fn is_unsettled(&self) -> bool {
        self.steps.iter().any(|step| step.status.is_unsettled())
    }

    pub fn unknown_steps(&self) -> impl Iterator<Item = &RunStep> {
        self.steps.iter().filter(|step| step.status == CallStatus::Unknown)
    }

    pub fn may_have_changed_anything(&self) -> bool {
        self.steps.iter().any(|step| step.status.may_have_landed())
    }

    pub fn needs_recovery(&self) -> bool {
        match self.stage {
            JournalStage::Sending => true,
            JournalStage::Finished => self.is_unsettled(),
            // A revert has dealt with the unknown calls, and reads would now show its work instead of theirs.
            JournalStage::Recovered if self.decision() == Some(Decision::Reverted) => false,
            JournalStage::Recovered => self.unknown_steps().next().is_some(),
            JournalStage::CutShort => false,
        }
    }

    /// When the run is due to be reverted, for as long as it is neither kept nor reverted.
    pub fn revert_due(&self) -> Option<Timestamp> {
        let hold = self.confirm_window.as_ref()?;
        if self.decision().is_some() || self.is_cut_short() {
            return None;
        }
        // A revert that has begun is seen through, even if the only call turns out not to have landed.
        if !self.may_have_changed_anything() && !self.is_reverting_a_lost_call() {
            return None;
        }
        Some(time::after(self.ended_at?, hold.window))
    }

    fn is_reverting_a_lost_call(&self) -> bool {
        self.confirm_state == ConfirmState::Reverting
            && self.steps.iter().any(|step| step.status == CallStatus::NotApplied)
    }

    pub fn needs_attention(&self) -> bool {
        self.needs_recovery() || self.revert_due().is_some()
    }

    /// The effects of the steps that `is_wanted` accepts, in order.
    pub(super) fn effects_where(&self, is_wanted: impl Fn(&RunStep) -> bool) -> Vec<Landed> {
        self.steps.iter().filter(|step| is_wanted(step)).flat_map(RunStep::landed).collect()
    }

    /// The changes that took effect, in order.
    pub fn landed(&self) -> Vec<Landed> {
        self.effects_where(|step| step.status.has_landed())
    }

    /// The changes that reads have shown, in order.
    pub fn confirmed(&self) -> Vec<Landed> {
        self.effects_where(|step| step.status == CallStatus::Confirmed)
    }

    /// Whether its confirm window was still open then, unless someone had ended it early.
    pub fn was_counting_down_at(&self, moment: Timestamp) -> bool {
        let Some(confirm_window) = &self.confirm_window else { return false };
        let began = self.ended_at.unwrap_or(self.started);
        began.duration_until(moment) <= confirm_window.window
    }

    pub fn unsent(&self) -> UnsentChanges {
        let changes = self.effects_where(|step| !step.status.has_landed());
        UnsentChanges { run: self.id, started: self.started, changes }
    }

    /// The rules that it added, or gave another identity.
    pub fn rules_made(&self) -> Vec<RuleId> {
        let mut made = Vec::new();
        for Landed { change, rule_id } in self.landed() {
            match change {
                Change::Rule(change) if change.op.arrival().is_some() => {
                    let modified = change.op.before().map(|before| before.id.clone());
                    made.extend(modified.or(rule_id));
                }
                // The rules that a new group comes with are in its binding.
                Change::Rule(_)
                | Change::Group(_)
                | Change::List(_)
                | Change::Attachment(_)
                | Change::Acl(_)
                | Change::Mark(_) => {}
            }
        }
        for binding in &self.bindings {
            made.extend(binding.rules.iter().map(|(_, id)| id.clone()));
        }
        made
    }
}

/// Fills the blank of a new group or list with the ID that AWS gave it. A group comes with rules, which have blanks too.
fn binding_for(creation: &Change, made: &str, rule_ids: Vec<Option<RuleId>>) -> IdBinding {
    let group = match creation {
        Change::Group(GroupChange { op: GroupOp::Create(group), .. }) => group,
        // Of these, only a list can be created.
        Change::List(_)
        | Change::Group(_)
        | Change::Rule(_)
        | Change::Attachment(_)
        | Change::Acl(_)
        | Change::Mark(_) => {
            return IdBinding::new(creation.resource(), &PrefixListId::new(made));
        }
    };
    let mut binding = IdBinding::new(&group.id, &GroupId::new(made));
    for (default_rule, id) in group.live_rules().iter().zip(rule_ids) {
        if let Some(id) = id {
            binding.rules.push((default_rule.id.clone(), id));
        }
    }
    binding
}
