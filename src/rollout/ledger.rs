//! What the journals of several runs say together: what was written lately, what waits, and what builds on what.

use jiff::Timestamp;

use super::{CallStatus, ConfirmState, Decision, Run, RunStep};
use crate::analysis::ReviewContext;
use crate::analysis::access::Unconfirmed;
use crate::engine::revert::RunToRevert;
use crate::engine::{ApiRequest, Change, IdBinding, ListOp, OwnWrite, OwnWrites, RuleOp, Undo};
use crate::model::{ErrorKind, ResourceId, Rule, RunId};

/// Which processes are at work on a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Liveness {
    /// The last heartbeat of the process that is sending it, if there is one. A stopped process gives no new one.
    pub sender: Option<Timestamp>,
    pub has_watchdog: bool,
}

/// A run, and who was at work on it when its journal was read.
#[derive(Clone, Debug)]
pub struct RunState {
    pub run: Run,
    /// `None` once the run needs no more attention.
    pub presence: Option<Liveness>,
}

/// Tells whether a run has come between two looks at the journals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JournalVersion {
    /// The last run, when none was being sent.
    Quiet(Option<RunId>),
    #[default]
    Busy,
}

/// The recent and the open runs of one site.
#[derive(Clone, Debug, Default)]
pub struct RecentRuns {
    /// Oldest first.
    pub states: Vec<RunState>,
    pub mark: JournalVersion,
    /// Journals that could not be read.
    pub warnings: Vec<String>,
}

impl RecentRuns {
    pub fn new(mut run_states: Vec<RunState>, last: Option<RunId>, warnings: Vec<String>) -> Self {
        // Version 1 journals do not say when a revert has begun, so that is told by the revert's own journal.
        let attempts = run_states.iter().map(|run_state| &run_state.run).filter(|run| run.may_have_changed_anything());
        let being_reverted: Vec<RunId> = attempts.filter_map(Run::reverts).collect();
        for RunState { run, .. } in &mut run_states {
            if run.confirm_state == ConfirmState::Undecided && being_reverted.contains(&run.id) {
                run.confirm_state = ConfirmState::Reverting;
            }
        }
        let is_busy = run_states.iter().any(|run_state| run_state.run.needs_recovery());
        let mark = if is_busy { JournalVersion::Busy } else { JournalVersion::Quiet(last) };
        Self { states: run_states, mark, warnings }
    }

    fn runs(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.states.iter().map(|run_state| &run_state.run)
    }

    fn runs_after(&self, id: RunId) -> impl DoubleEndedIterator<Item = &Run> {
        self.runs().filter(move |run| run.id > id)
    }

    pub fn run(&self, id: RunId) -> Option<&Run> {
        self.runs().find(|run| run.id == id)
    }

    /// The runs that are neither kept nor reverted.
    pub fn waiting(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.runs().filter(|run| run.revert_due().is_some())
    }

    /// The runs that reverted this one, or tried to.
    pub fn attempts_on(&self, id: RunId) -> impl Iterator<Item = &Run> {
        self.runs().filter(move |run| run.reverts() == Some(id))
    }

    /// The mark for a read that began at `began`, before these journals were read.
    pub fn mark_as_of(&self, began: Timestamp) -> JournalVersion {
        let overlaps_the_read = |run: &Run| run.ended_at.is_some_and(|ended| ended >= began);
        if self.runs().any(overlaps_the_read) { JournalVersion::Busy } else { self.mark }
    }

    /// The unknown steps of a run whose subject a later run may have changed too. A read cannot tell whose work it shows.
    pub(super) fn repeated_steps(&self, run: &Run) -> Vec<usize> {
        let later_runs = self.runs_after(run.id).filter(|later| later.reverts() != Some(run.id));
        let later_steps = later_runs.flat_map(|later| &later.steps).filter(|step| step.status.may_have_landed());
        let later_effects: Vec<&Change> = later_steps.flat_map(|step| &step.effects).collect();
        let is_repeated = |effect: &Change| later_effects.iter().any(|later| later.supersedes(effect));

        let mut repeated = Vec::new();
        for (index, step) in run.steps.iter().enumerate() {
            if step.status == CallStatus::Unknown && step.effects.iter().any(is_repeated) {
                repeated.push(index);
            }
        }
        repeated
    }

    pub fn own_writes(&self) -> OwnWrites {
        self.writes_where(is_known_write)
    }

    /// The writes as the revert of one run sees them.
    pub fn writes_to_revert(&self, id: RunId) -> OwnWrites {
        self.writes_where(|run, step| {
            if run.id == id && step.is_unanswered_removal() {
                return true;
            }
            // A revert does not take AWS's word for its own calls. It goes on until a read or a refusal bears them out.
            let is_unverified_attempt = run.reverts() == Some(id) && step.status == CallStatus::Accepted;
            is_known_write(run, step) && !is_unverified_attempt
        })
    }

    fn writes_where(&self, counts: impl Fn(&Run, &RunStep) -> bool) -> OwnWrites {
        let mut writes = OwnWrites::default();
        for run in self.runs() {
            for step in run.steps.iter().filter(|step| counts(run, step)) {
                writes.landed.extend(step.landed().map(|landed| OwnWrite {
                    run: run.id,
                    at: step.answered_at,
                    landed,
                }));
            }
        }
        writes.waiting = self.waiting_changes().map(|(run, change)| (run, change.clone())).collect();
        writes
    }

    /// What the runs that wait may have done.
    fn waiting_changes(&self) -> impl Iterator<Item = (RunId, &Change)> {
        self.waiting().flat_map(|run| {
            let sent = run.steps.iter().filter(|step| step.status.may_have_landed());
            sent.flat_map(|step| &step.effects).map(|change| (run.id, change))
        })
    }

    /// Tells the policy that what a waiting run has added, or made to last longer, may not last. What the revert of
    /// `except` leaves in place will last.
    pub fn mark_unconfirmed(&self, except: Option<RunId>, review_context: &mut ReviewContext) {
        for (run, change) in self.waiting_changes() {
            if Some(run) == except {
                continue;
            }
            let doubt = Unconfirmed::Waiting(run);
            match change {
                Change::Rule(change) => {
                    if let Some(rule) = new_or_extended_rule(&change.op) {
                        review_context.unconfirmed.add_rule(&change.group, &rule.key, doubt);
                    }
                }
                Change::List(change) => {
                    if let ListOp::Add(entry) = &change.op {
                        review_context.unconfirmed.add_entry(&change.list, entry.net, doubt);
                    }
                }
                Change::Attachment(change) => {
                    review_context
                        .unconfirmed
                        .attachments
                        .extend(change.attached().map(|group| (group.clone(), doubt)));
                }
                Change::Group(_) | Change::Acl(_) | Change::Mark(_) => {}
            }
        }
    }

    /// The groups and lists that were deleted after this run and then made again, under another ID.
    fn remade_after(&self, id: RunId) -> Vec<IdBinding> {
        remade_by(self.runs_after(id))
    }

    /// The same, with those that the run itself deleted.
    pub fn remade_from(&self, id: RunId) -> Vec<IdBinding> {
        remade_by(self.runs().filter(|run| run.id >= id))
    }

    pub fn undo(&self, run: &Run) -> Undo {
        Undo {
            landed: run.landed(),
            remade: self.remade_after(run.id),
            unsent: vec![run.unsent()],
            ended: run.ended_at.unwrap_or(run.started),
        }
    }

    pub fn revert(&self, run: &Run) -> RunToRevert {
        let attempted: Vec<&RunStep> = self.attempts_on(run.id).flat_map(|attempt| &attempt.steps).collect();
        let taken_back = attempted.iter().filter(|step| step.is_verified()).flat_map(|step| step.landed());

        let later_runs = self
            .runs_after(run.id)
            .filter(|later| later.reverts().is_none() && later.decision() != Some(Decision::Reverted));
        let reverts_of_earlier_runs =
            self.runs_after(run.id).filter(|later| later.reverts().is_some_and(|reverted| reverted < run.id));
        let since = later_runs.flat_map(Run::landed).map(|landed| landed.change);
        let reverted_since = reverts_of_earlier_runs.flat_map(Run::landed).map(|landed| landed.change);

        RunToRevert {
            started: run.started,
            landed: run.effects_where(|step| step.status.has_landed() || step.is_unanswered_removal()),
            forecast: run.confirm_window.as_ref().map(|hold| hold.forecast.clone()).unwrap_or_default(),
            remade: self.remade_after(run.id),
            taken_back: taken_back.collect(),
            refused: refused_for_good(&attempted),
            since: since.collect(),
            reverted_since: reverted_since.collect(),
            own_rule_ids_since: self.runs_after(run.id).flat_map(Run::rules_made).collect(),
        }
    }

    /// Whether AWS has refused a call of this run's revert.
    pub fn was_refused(&self, id: RunId) -> bool {
        let mut attempted = self.attempts_on(id).flat_map(|attempt| &attempt.steps);
        attempted.any(|step| matches!(refusal_of(step), Some(ErrorKind::Rejected | ErrorKind::Denied)))
    }

    /// The run to revert on the way to reverting `run`: the newest that waits and builds on it, or else itself.
    /// `lacks_room` is where its revert lacks room, which a later run may have taken.
    pub fn next_to_revert<'a>(&'a self, run: &'a Run, lacks_room: &[ResourceId]) -> &'a Run {
        let own_changes = self.changes_under_every_id(run);
        let relied_parts = run.confirm_window.iter().flat_map(|hold| &hold.forecast.relied);
        let relied: Vec<_> = relied_parts.map(|part| part.identity()).collect();
        let builds_on_it = |change: &Change| {
            lacks_room.contains(&change.resource())
                || own_changes.iter().any(|earlier| change.clashes_with(earlier))
                || change.parts_removed().iter().any(|part| relied.contains(&part.identity()))
                // What it has put back would go again with its own revert.
                || change.parts_added().iter().any(|part| relied.contains(&part.identity()))
        };
        for later in self.runs_after(run.id).rev() {
            let is_waiting = later.confirm_window.is_some() && later.decision().is_none() && later.needs_attention();
            if !is_waiting {
                continue;
            }
            // A group or list of the later run may have been deleted, and made again by a revert.
            let remade = self.changes_under_every_id(later);
            if later.steps.iter().flat_map(|step| &step.effects).chain(&remade).any(builds_on_it) {
                return self.next_to_revert(later, &[]);
            }
        }
        run
    }

    /// A group of the run may have been deleted since and made again, more than once.
    fn changes_under_every_id(&self, run: &Run) -> Vec<Change> {
        let effects = run.effects_where(|step| step.status.may_have_landed());
        let mut changes: Vec<Change> = effects.into_iter().map(|effect| effect.change).collect();
        for binding in self.remade_after(run.id) {
            let rebound = changes.iter().map(|change| change.bound(&binding));
            let new: Vec<Change> = rebound.filter(|change| !changes.contains(change)).collect();
            changes.extend(new);
        }
        changes
    }
}

fn is_known_write(run: &Run, step: &RunStep) -> bool {
    step.status.has_landed() || (step.was_noop() && run.reverts().is_some())
}

/// The rule that a change adds, or gives another expiry.
fn new_or_extended_rule(op: &RuleOp) -> Option<&Rule> {
    match op {
        RuleOp::Update { before, after } if before.rule.tags.expiry() != after.tags.expiry() => Some(after),
        _ => op.arrival(),
    }
}

fn remade_by<'a>(runs: impl Iterator<Item = &'a Run>) -> Vec<IdBinding> {
    let mut deletions: Vec<&Change> = Vec::new();
    let mut remade = Vec::new();
    let landed_steps = runs.flat_map(|run| &run.steps).filter(|step| step.status.has_landed());
    for change in landed_steps.flat_map(|step| &step.effects) {
        for deletion in deletions.extract_if(.., |deletion| change.remakes(deletion)) {
            remade.push(IdBinding::new(deletion.resource(), change.resource()));
        }
        if change.deletes() {
            deletions.push(change);
        }
    }
    remade
}

/// The changes of a revert that AWS keeps refusing, each with AWS's message.
fn refused_for_good(attempted: &[&RunStep]) -> Vec<(Change, String)> {
    let refusals: Vec<&RunStep> = attempted.iter().copied().filter(|step| is_final_refusal(step)).collect();
    let mut refused = Vec::new();
    for step in &refusals {
        // A single refusal may only have taught the quota.
        let times = refusals.iter().filter(|other| other.body == step.body).count();
        if times > 1 {
            let message = step.error.clone().unwrap_or_default();
            refused.extend(step.effects.iter().map(|effect| (effect.clone(), message.clone())));
        }
    }
    refused
}

/// A denial is never final, because the permission may yet be granted. Nor is a name that is taken, because a read that
/// no longer lags will show which group has it. A refused batch of rules does not say which rule is at fault.
fn is_final_refusal(step: &RunStep) -> bool {
    let code = step.code.as_deref().unwrap_or_default();
    let may_pass = code == "InvalidGroup.Duplicate" || ApiRequest::OVERTAKEN.contains(&code);
    let names_its_change = step.effects.len() == 1 || step.resource.list().is_some();
    refusal_of(step) == Some(ErrorKind::Rejected) && names_its_change && !step.was_noop() && !may_pass
}

/// What AWS had against a call that it refused.
fn refusal_of(step: &RunStep) -> Option<ErrorKind> {
    if step.status != CallStatus::Rejected {
        return None;
    }
    Some(ErrorKind::of_code(step.code.as_deref()?).unwrap_or(ErrorKind::Rejected))
}
