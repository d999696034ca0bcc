//! What the journals of several runs say together: what was written lately, what waits, and what builds on what.

use jiff::Timestamp;

use super::{Decision, Fate, Run, Standing, Step};
use crate::analysis::Policy;
use crate::analysis::access::Doubt;
use crate::engine::revert::Revert;
use crate::engine::{AttachmentChange, Binding, Change, ListOp, OwnWrite, OwnWrites, Request, Undo};
use crate::model::{ErrorKind, ResourceId, Rule, RunId};

/// Which processes are at work on a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Presence {
    /// If one is sending it, its last sign of life. A process that was stopped gives no new one.
    pub sender: Option<Timestamp>,
    pub has_keeper: bool,
}

#[derive(Clone, Debug)]
pub struct Sighting {
    pub run: Run,
    /// `None` once the run needs no more attention.
    pub presence: Option<Presence>,
}

/// Tells whether a run has come between two looks at the journals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mark {
    /// The last run, when none was being sent.
    Quiet(Option<RunId>),
    #[default]
    Busy,
}

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// Oldest first.
    pub sightings: Vec<Sighting>,
    pub mark: Mark,
    /// Journals that could not be read.
    pub warnings: Vec<String>,
}

impl Ledger {
    pub fn new(mut sightings: Vec<Sighting>, last: Option<RunId>, warnings: Vec<String>) -> Self {
        // Version 1 journals do not say when a revert has begun.
        let attempts = sightings.iter().map(|sighting| &sighting.run).filter(|run| run.may_have_changed_anything());
        let begun: Vec<RunId> = attempts.filter_map(Run::reverts).collect();
        for Sighting { run, .. } in sightings.iter_mut().filter(|sighting| begun.contains(&sighting.run.id)) {
            if run.standing == Standing::Undecided {
                run.standing = Standing::Reverting;
            }
        }
        let is_busy = sightings.iter().any(|sighting| sighting.run.needs_recovery());
        Self { sightings, mark: if is_busy { Mark::Busy } else { Mark::Quiet(last) }, warnings }
    }

    fn runs(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.sightings.iter().map(|sighting| &sighting.run)
    }

    fn since(&self, id: RunId) -> impl DoubleEndedIterator<Item = &Run> {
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
    pub fn mark_as_of(&self, began: Timestamp) -> Mark {
        if self.runs().any(|run| run.ended_at.is_some_and(|ended| ended >= began)) { Mark::Busy } else { self.mark }
    }

    pub fn own_writes(&self) -> OwnWrites {
        self.writes_but(|_, _| false)
    }

    /// A revert does not take AWS's word for its own calls: it goes on until a read or a refusal bears them out.
    pub fn writes_to_revert(&self, id: RunId) -> OwnWrites {
        self.writes_but(|run, step| run.reverts() == Some(id) && step.fate == Fate::Accepted)
    }

    fn writes_but(&self, is_left_out: impl Fn(&Run, &Step) -> bool) -> OwnWrites {
        let steps = self.runs().flat_map(|run| run.steps.iter().map(move |step| (run, step)));
        let known = steps.filter(|(run, step)| {
            (step.fate.has_landed() || (step.was_moot() && run.reverts().is_some())) && !is_left_out(run, step)
        });
        let writes = known
            .flat_map(|(run, step)| step.landed().map(|landed| OwnWrite { run: run.id, at: step.answered_at, landed }));
        let waiting = self.at_stake().map(|(run, change)| (run, change.clone()));
        OwnWrites { landed: writes.collect(), waiting: waiting.collect() }
    }

    /// What the runs that wait may have done.
    fn at_stake(&self) -> impl Iterator<Item = (RunId, &Change)> {
        self.waiting().flat_map(|run| {
            let sent = run.steps.iter().filter(|step| step.fate.has_landed() || step.fate == Fate::Unknown);
            sent.flat_map(|step| &step.effects).map(|change| (run.id, change))
        })
    }

    /// What a run that waits has added, or made to last longer, is no lasting cover.
    /// What the revert of `except` leaves will last.
    pub fn cast_doubt(&self, except: Option<RunId>, policy: &mut Policy) {
        for (run, change) in self.at_stake().filter(|(run, _)| Some(*run) != except) {
            let doubt = Doubt::Waiting(run);
            if let Some((list, entry)) = change.resource().list().zip(change.list_op().and_then(ListOp::added)) {
                policy.doubt_entry(list, entry.net, doubt);
            }
            let attached = change.attachment().into_iter().flat_map(AttachmentChange::attached);
            policy.attachment_doubts.extend(attached.map(|group| (group.clone(), doubt)));
            let Some((group, op)) = change.rule_op() else { continue };
            let moves_expiry =
                |after: &&Rule| op.before().is_some_and(|before| before.rule.tags.expiry() != after.tags.expiry());
            if let Some(rule) = op.arrival().or(op.after().filter(moves_expiry)) {
                policy.cast_doubt(group, &rule.key, doubt);
            }
        }
    }

    /// The groups and lists that were deleted since this run and then made again, under another ID.
    fn remade(&self, id: RunId) -> Vec<Binding> {
        remade_by(self.since(id))
    }

    /// The same, with those that the run itself deleted.
    pub fn remade_from(&self, id: RunId) -> Vec<Binding> {
        remade_by(self.run(id).into_iter().chain(self.since(id)))
    }

    pub fn undo(&self, run: &Run) -> Undo {
        Undo { landed: run.landed(), remade: self.remade(run.id), unsent: run.unsent() }
    }

    pub fn revert(&self, run: &Run) -> Revert {
        let attempts: Vec<&Step> = self.attempts_on(run.id).flat_map(|attempt| &attempt.steps).collect();
        let done = attempts.iter().filter(|step| step.is_borne_out());
        // One refusal may only have taught the quota. A denial is never final: the right may yet be granted.
        // Nor is a name that is taken, since a read that no longer lags will show by what.
        let is_final = |step: &Step| {
            objection(step) == Some(ErrorKind::Rejected)
                && !step.was_moot()
                && !step
                    .code
                    .as_deref()
                    .is_some_and(|code| code == "InvalidGroup.Duplicate" || Request::OVERTAKEN.contains(&code))
        };
        let refusals = || {
            attempts.iter().filter(|step| (step.effects.len() == 1 || step.resource.list().is_some()) && is_final(step))
        };
        let refused = refusals().filter(|step| refusals().filter(|other| other.body == step.body).count() > 1);
        let standing = self
            .since(run.id)
            .filter(|later| later.reverts().is_none() && later.decision() != Some(Decision::Reverted));
        let reverts_of_earlier = self.since(run.id).filter(|later| later.reverts().is_some_and(|of| of < run.id));
        Revert {
            started: run.started,
            landed: run.landed(),
            outlook: run.hold.as_ref().map(|hold| hold.outlook.clone()).unwrap_or_default(),
            remade: self.remade(run.id),
            taken_back: done.flat_map(|step| step.landed()).collect(),
            refused: refused
                .flat_map(|step| {
                    step.effects.iter().map(|effect| (effect.clone(), step.error.clone().unwrap_or_default()))
                })
                .collect(),
            since: standing.chain(reverts_of_earlier).flat_map(Run::landed).map(|landed| landed.change).collect(),
            made_since: self.since(run.id).flat_map(Run::rules_made).collect(),
        }
    }

    /// Whether AWS has refused a call of this run's revert.
    pub fn was_refused(&self, id: RunId) -> bool {
        self.attempts_on(id)
            .flat_map(|attempt| &attempt.steps)
            .any(|step| matches!(objection(step), Some(ErrorKind::Rejected | ErrorKind::Denied)))
    }

    /// The run to revert on the way to reverting `run`: the newest that waits and builds on it, or else itself.
    /// `crowded` is where its revert lacks room, which a later run may have taken.
    pub fn next_to_revert<'a>(&'a self, run: &'a Run, crowded: &[ResourceId]) -> &'a Run {
        // A group of the run may have been deleted since and made again, more than once.
        let mut landed: Vec<Change> = run.landed().into_iter().map(|landed| landed.change).collect();
        for binding in self.remade(run.id) {
            let moved: Vec<Change> =
                landed.iter().map(|change| change.bound(&binding)).filter(|change| !landed.contains(change)).collect();
            landed.extend(moved);
        }
        let relied: Vec<_> =
            run.hold.iter().flat_map(|hold| &hold.outlook.relied).map(|part| part.identity()).collect();
        let builds_on = |change: &Change| {
            crowded.contains(&change.resource())
                || landed.iter().any(|earlier| change.clashes_with(earlier))
                || change.parts_removed().iter().any(|part| relied.contains(&part.identity()))
        };
        let mut later = self
            .since(run.id)
            .filter(|later| later.hold.is_some() && later.decision().is_none() && later.needs_attention());
        let dependent = later.rfind(|later| later.steps.iter().flat_map(|step| &step.effects).any(builds_on));
        dependent.map_or(run, |dependent| self.next_to_revert(dependent, &[]))
    }
}

fn remade_by<'a>(runs: impl Iterator<Item = &'a Run>) -> Vec<Binding> {
    let mut deleted: Vec<&Change> = Vec::new();
    let mut remade = Vec::new();
    let steps = runs.flat_map(|run| &run.steps).filter(|step| step.fate.has_landed());
    for change in steps.flat_map(|step| &step.effects) {
        let twins = deleted.extract_if(.., |old| change.remakes(old));
        remade.extend(twins.map(|old| Binding::new(old.resource(), change.resource())));
        deleted.extend(change.deletes().then_some(change));
    }
    remade
}

/// What AWS had against a call that it refused.
fn objection(step: &Step) -> Option<ErrorKind> {
    let code = step.code.as_deref().filter(|_| step.fate == Fate::Rejected)?;
    Some(ErrorKind::of_code(code).unwrap_or(ErrorKind::Rejected))
}
