//! One run, as its journal tells it. Its state is nothing but its entries, folded.
//!
//! Several processes append to one journal, so the fold also settles their races: the first decision stands, and
//! nothing is sent once a revert has begun.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Effect;
use crate::engine::revert::Outlook;
use crate::engine::{Binding, Change, Changeset, Edit, GroupOp, Landed, Receipt};
use crate::model::{Failure, FleetRunId, GroupId, PrefixListId, ResourceId, RuleId, RunId, Site, time};

/// What came of sending a call, as the journal and the JSON spell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    NotSent,
    Unknown,
    Applied,
    Rejected,
    NotApplied,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Kept,
    Reverted,
}

/// A line of the journal after its first. Steps count from zero.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Entry {
    /// The step's body went out with `DryRun=true`.
    DryRun {
        step: usize,
        answer: String,
    },
    Sending {
        step: usize,
    },
    Answered {
        step: usize,
        outcome: Outcome,
        request_id: Option<String>,
        error: Option<String>,
        #[serde(rename = "new_group")]
        made: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        code: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        rule_ids: Vec<Option<String>>,
    },
    /// A read showed the step's effects.
    Confirmed {
        step: usize,
        rule_ids: Vec<Option<String>>,
        #[serde(rename = "new_group")]
        made: Option<String>,
    },
    NotApplied {
        step: usize,
    },
    /// Sending is over, for `cause` if it ended early.
    Finished {
        cause: Option<String>,
    },
    Recovered,
    Reverting,
    /// The keeper will try again. `is_lasting` if AWS refused, rather than could not be reached.
    RevertFailed {
        cause: String,
        is_lasting: bool,
    },
    Decided {
        decision: Decision,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        skipped: Vec<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        notes: Vec<String>,
    },
}

impl Entry {
    pub fn kept() -> Self {
        Self::Decided { decision: Decision::Kept, skipped: Vec::new(), notes: Vec::new() }
    }

    pub fn confirmed(step: usize, receipt: Receipt) -> Self {
        let (rule_ids, made) = ids_in(&receipt);
        Self::Confirmed { step, rule_ids, made }
    }

    pub fn accepted(step: usize, receipt: Receipt) -> Self {
        let (rule_ids, made) = ids_in(&receipt);
        let request_id = receipt.request_id;
        Self::Answered { step, outcome: Outcome::Applied, request_id, error: None, made, code: None, rule_ids }
    }

    /// Whether it tells what has happened, which is true even if it cannot be written, or what is going to.
    pub fn is_news(&self) -> bool {
        !matches!(self, Self::Sending { .. } | Self::Reverting | Self::Decided { .. })
    }
}

fn ids_in(receipt: &Receipt) -> (Vec<Option<String>>, Option<String>) {
    let rule_ids = receipt.rule_ids.iter().map(|id| id.as_ref().map(ToString::to_string));
    (rule_ids.collect(), receipt.made.as_ref().map(ToString::to_string))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub at: Timestamp,
    #[serde(flatten)]
    pub entry: Entry,
}

/// The lines that a journal has gained.
#[derive(Debug)]
pub struct Recorded {
    pub lines: Vec<Line>,
    pub length: u64,
    /// If they could not be written, `lines` has those that are news.
    pub result: Result<(), Failure>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fate {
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

impl Fate {
    pub fn has_landed(self) -> bool {
        matches!(self, Self::Accepted | Self::Confirmed)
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

#[derive(Clone, Debug, Default)]
pub struct Step {
    pub action: String,
    /// With its blanks filled, as far as they are known. So are the resource and the effects.
    pub body: String,
    pub resource: ResourceId,
    pub name: String,
    /// For people: with the VPC, if the name was not enough at the time.
    pub label: String,
    pub effects: Vec<Change>,
    pub fate: Fate,
    pub answered_at: Timestamp,
    pub request_id: Option<String>,
    pub error: Option<String>,
    pub code: Option<String>,
    pub rule_ids: Vec<Option<RuleId>>,
}

impl Step {
    pub fn landed(&self) -> impl Iterator<Item = Landed> {
        let rule_id = |index: usize| self.rule_ids.get(index).cloned().flatten();
        self.effects
            .iter()
            .enumerate()
            .map(move |(index, change)| Landed { change: change.clone(), rule_id: rule_id(index) })
    }

    /// In place of an error code, for a call that AWS accepted and then gave up on.
    pub const FAILED_LATER: &str = "FailedLater";

    /// Whether a read or a refusal shows that its change holds. AWS accepting the call does not show that.
    pub fn is_borne_out(&self) -> bool {
        self.fate == Fate::Confirmed || self.was_moot()
    }

    /// Whether AWS refused its one change because that is so already. Unlike a read, such an answer never lags.
    pub fn was_moot(&self) -> bool {
        let ([effect], Fate::Rejected, Some(code)) = (&self.effects[..], self.fate, self.code.as_deref()) else {
            return false;
        };
        effect.is_moot_by(code)
    }
}

/// Where a run's edits came from, which decides what becomes of any that do not land.
#[derive(Clone, Debug, Default)]
pub enum Purpose {
    /// They stay in the draft.
    #[default]
    Staged,
    /// They are put in the draft.
    Alone(Changeset),
    /// The keeper plans again.
    Revert(RunId),
}

#[derive(Clone, Debug)]
pub struct Setback {
    pub cause: String,
    /// AWS refused, rather than could not be reached.
    pub is_lasting: bool,
}

/// The terms of confirm-or-revert.
#[derive(Clone, Debug)]
pub struct Hold {
    pub window: SignedDuration,
    pub outlook: Outlook,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Sending,
    Finished,
    Recovered,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Undecided,
    Reverting,
    Decided(Decision),
}

#[derive(Clone, Debug, Default)]
pub struct Run {
    pub id: RunId,
    pub site: Site,
    pub started: Timestamp,
    /// The caller's ARN and the local user.
    pub actor: String,
    pub reason: Option<String>,
    pub digest: String,
    pub purpose: Purpose,
    /// The run over many sites that it is a part of.
    pub fleet: Option<FleetRunId>,
    /// It was planned on reads that lagged. What later ones show may be an earlier run's work, so they cannot tell
    /// whether a lost call landed.
    pub is_blind: bool,
    pub hold: Option<Hold>,
    pub steps: Vec<Step>,
    /// The blanks that were filled.
    pub bindings: Vec<Binding>,
    pub standing: Standing,
    /// When it finished, or else last sent something.
    pub ended_at: Option<Timestamp>,
    pub stop_cause: Option<String>,
    /// Why the last attempt to revert it failed.
    pub revert_failure: Option<Setback>,
    /// What its revert left as it was, and what else that did.
    pub skipped: Vec<String>,
    pub notes: Vec<String>,
    /// How many bytes of its journal are folded in.
    pub length: u64,
    stage: Stage,
}

impl Run {
    /// `None` if the entry names a step that the run does not have.
    pub fn fold(&mut self, Line { at, entry }: Line) -> Option<()> {
        match entry {
            Entry::DryRun { .. } => {}
            Entry::Sending { .. } if self.is_taken_back() => {}
            Entry::Sending { step } => {
                let step = self.steps.get_mut(step)?;
                step.fate = Fate::Unknown;
                step.answered_at = at;
                self.ended_at = Some(at);
            }
            Entry::Answered { step: index, outcome, request_id, error, made, code, rule_ids } => {
                let step = self.steps.get_mut(index)?;
                step.request_id = request_id;
                step.error = error;
                step.code = code;
                step.answered_at = at;
                self.ended_at = Some(at);
                match outcome {
                    _ if step.fate == Fate::Confirmed => {}
                    Outcome::Applied => self.land(index, Fate::Accepted, made, rule_ids),
                    // Its keeper found that out while the sender was stopped. Later reads would show the revert's work.
                    Outcome::Unknown if step.fate == Fate::NotApplied => {}
                    Outcome::Unknown => step.fate = Fate::Unknown,
                    Outcome::Rejected => step.fate = Fate::Rejected,
                    Outcome::NotSent | Outcome::NotApplied => step.fate = Fate::NotSent,
                }
            }
            // Two processes may settle one run. The first verdict stands, since others act on it.
            Entry::Confirmed { step, .. } | Entry::NotApplied { step }
                if !self.steps.get(step)?.fate.is_unsettled() => {}
            Entry::Confirmed { step, rule_ids, made } => self.land(step, Fate::Confirmed, made, rule_ids),
            Entry::NotApplied { step } if self.steps[step].fate == Fate::Unknown => {
                self.steps[step].fate = Fate::NotApplied
            }
            Entry::NotApplied { .. } => {}
            Entry::Finished { cause } => {
                (self.stage, self.ended_at, self.stop_cause) = (Stage::Finished, Some(at), cause)
            }
            Entry::Recovered => self.stage = Stage::Recovered,
            Entry::Reverting if self.standing == Standing::Undecided => self.standing = Standing::Reverting,
            Entry::Reverting => {}
            Entry::RevertFailed { cause, is_lasting } => self.revert_failure = Some(Setback { cause, is_lasting }),
            Entry::Decided { decision, skipped, notes } => match (self.standing, decision) {
                (Standing::Decided(_), _) | (Standing::Reverting, Decision::Kept) => {}
                _ => (self.standing, self.skipped, self.notes) = (Standing::Decided(decision), skipped, notes),
            },
        }
        Some(())
    }

    fn land(&mut self, index: usize, fate: Fate, made: Option<String>, rule_ids: Vec<Option<String>>) {
        let step = &mut self.steps[index];
        // A sender that was stopped can land a call after its run was reverted, and that must go back as well.
        if !step.fate.has_landed() && self.standing == Standing::Decided(Decision::Reverted) {
            self.standing = Standing::Reverting;
        }
        step.fate = fate;
        let rule_ids = rule_ids.into_iter().map(|id| id.map(RuleId::new));
        match (step.effects.first(), made) {
            (Some(creation), Some(id)) if creation.creates() && creation.list_op().is_some() => {
                let binding = Binding::new(creation.resource(), &PrefixListId::new(id));
                self.bind(binding);
            }
            (Some(creation), Some(id)) if let Some(GroupOp::Create(new)) = creation.group_op() => {
                let rules = new.live_rules().iter().zip(rule_ids).filter_map(|(live, id)| Some((live.id.clone(), id?)));
                let binding = Binding { rules: rules.collect(), ..Binding::new(&new.id, &GroupId::new(id)) };
                self.bind(binding);
            }
            // The reply's IDs come first, because a read that lags may show an earlier rule of the same identity.
            _ => {
                step.rule_ids =
                    rule_ids.enumerate().map(|(index, id)| step.rule_ids.get(index).cloned().flatten().or(id)).collect()
            }
        }
    }

    fn bind(&mut self, binding: Binding) {
        let old = &binding.old;
        for step in self.steps.iter_mut().filter(|step| step.resource == *old || step.body.contains(old.as_str())) {
            step.body = binding.body(&step.resource, &step.body);
            step.effects = step.effects.iter().map(|effect| effect.bound(&binding)).collect();
            step.resource = step.effects.first().map(Change::resource).unwrap_or_default();
        }
        self.bindings.push(binding);
    }

    pub(super) fn record(&self, entries: impl IntoIterator<Item = Entry>) -> Effect {
        Effect::Record { run: self.id, from: self.length, entries: entries.into_iter().collect() }
    }

    pub(super) fn look(&self) -> Effect {
        Effect::Look { run: self.id, from: self.length }
    }

    pub(super) fn absorb(&mut self, Recorded { lines, length, result }: Recorded) -> Result<(), Failure> {
        lines.into_iter().for_each(|line| _ = self.fold(line));
        self.length = length;
        result
    }

    /// What to call it in a command that is to cover all of it.
    pub fn title(&self) -> String {
        self.fleet.map_or(self.id.to_string(), |fleet| fleet.to_string())
    }

    /// What it was to do and has not.
    pub fn rest(&self) -> Vec<Landed> {
        self.steps.iter().filter(|step| !step.fate.has_landed()).flat_map(Step::landed).collect()
    }

    pub fn decision(&self) -> Option<Decision> {
        if let Standing::Decided(decision) = self.standing { Some(decision) } else { None }
    }

    /// Whether its revert has begun.
    pub fn is_taken_back(&self) -> bool {
        matches!(self.standing, Standing::Reverting | Standing::Decided(Decision::Reverted))
    }

    pub fn reverts(&self) -> Option<RunId> {
        if let Purpose::Revert(of) = self.purpose { Some(of) } else { None }
    }

    pub fn is_complete(&self) -> bool {
        self.steps.iter().all(|step| step.fate == Fate::Confirmed)
    }

    pub fn is_unfinished(&self) -> bool {
        self.stage == Stage::Sending
    }

    pub fn is_recovered(&self) -> bool {
        self.stage == Stage::Recovered
    }

    pub fn is_unsettled(&self) -> bool {
        self.steps.iter().any(|step| step.fate.is_unsettled())
    }

    pub fn may_have_changed_anything(&self) -> bool {
        self.steps.iter().any(|step| step.fate.has_landed() || step.fate == Fate::Unknown)
    }

    pub fn needs_recovery(&self) -> bool {
        self.is_unfinished() || (self.stage == Stage::Finished && self.is_unsettled())
    }

    /// When the run is due to be reverted, for as long as it is neither kept nor reverted.
    pub fn revert_due(&self) -> Option<Timestamp> {
        let hold = self.hold.as_ref().filter(|_| self.decision().is_none() && self.may_have_changed_anything())?;
        Some(time::after(self.ended_at?, hold.window))
    }

    pub fn needs_attention(&self) -> bool {
        self.needs_recovery() || self.revert_due().is_some()
    }

    /// The changes that took effect, in order.
    pub fn landed(&self) -> Vec<Landed> {
        self.steps.iter().filter(|step| step.fate.has_landed()).flat_map(Step::landed).collect()
    }

    /// The same, as far as reads have shown them.
    pub fn confirmed(&self) -> Vec<Landed> {
        self.steps.iter().filter(|step| step.fate == Fate::Confirmed).flat_map(Step::landed).collect()
    }

    /// The rules that it added, or gave another identity.
    pub fn rules_made(&self) -> Vec<RuleId> {
        let made = |Landed { change, rule_id }: Landed| {
            let (_, op) = change.rule_op().filter(|(_, op)| op.arrival().is_some())?;
            op.before().map(|before| before.id.clone()).or(rule_id)
        };
        let defaults = self.bindings.iter().flat_map(|binding| &binding.rules).map(|(_, id)| id.clone());
        self.landed().into_iter().filter_map(made).chain(defaults).collect()
    }

    /// The changes that it never got to.
    pub fn unsent(&self) -> Vec<Change> {
        self.rest().into_iter().map(|landed| landed.change).collect()
    }

    /// The draft once this run's confirmed calls are taken off it, and any edits that it held alone are put on.
    pub fn leftovers(&self, draft: &Changeset) -> Changeset {
        let staged_at: HashSet<Timestamp> = match &self.purpose {
            Purpose::Alone(edits) => edits.edits().map(|edit| edit.staged_at).collect(),
            _ => HashSet::new(),
        };
        let is_own = |edit: &Edit| match &self.purpose {
            Purpose::Staged => edit.staged_at <= self.started,
            Purpose::Alone(_) => staged_at.contains(&edit.staged_at),
            Purpose::Revert(_) => false,
        };
        let own = match &self.purpose {
            // A run that has finished has staged its rest already, and the user may have discarded that since.
            Purpose::Alone(edits) if self.is_unfinished() => edits.clone(),
            _ => draft.only(is_own),
        };
        let bind = |edits: Changeset| self.bindings.iter().fold(edits, |edits, binding| edits.bound(binding));
        let left = bind(own).left_after(&self.confirmed());
        bind(draft.only(|edit| !is_own(edit))).edits().chain(left.edits()).cloned().collect()
    }
}
