//! One apply, as its journal tells it. A run's state is nothing but its events, folded.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::engine::{Change, Changeset};
use crate::model::{GroupId, RuleId, time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    NotSent,
    /// Sent, or about to be, with no answer.
    Unknown,
    Applied,
    Rejected,
    /// Unknown at first; reading showed that it had no effect.
    NotApplied,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Kept,
    Reverted,
}

/// A line of the journal after its first. Steps count from zero.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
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
        new_group: Option<String>,
    },
    /// A read showed the step's effects. `rule_ids` has an entry for each effect.
    Confirmed {
        step: usize,
        rule_ids: Vec<Option<String>>,
        new_group: Option<String>,
    },
    NotApplied {
        step: usize,
    },
    /// Sending is over, for `cause` if it ended early.
    Finished {
        cause: Option<String>,
    },
    Recovered,
    Decided {
        decision: Decision,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Step {
    pub action: String,
    pub body: String,
    pub group: GroupId,
    pub group_name: String,
    pub effects: Vec<Change>,
    pub outcome: Outcome,
    pub is_confirmed: bool,
    pub request_id: Option<String>,
    pub error: Option<String>,
    pub rule_ids: Vec<Option<RuleId>>,
    pub new_group: Option<GroupId>,
}

impl Step {
    /// Whether reading could still tell more about it.
    pub fn is_unsettled(&self) -> bool {
        self.outcome == Outcome::Unknown || (self.outcome == Outcome::Applied && !self.is_confirmed)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Run {
    pub id: String,
    pub started: Timestamp,
    /// The caller's ARN and the local user.
    pub actor: String,
    pub account: String,
    pub region: String,
    pub reason: Option<String>,
    pub digest: String,
    /// How long the user has to keep the run before it is reverted.
    pub confirm_within: Option<SignedDuration>,
    /// The run that this one reverts.
    pub reverts: Option<String>,
    /// Edits that were applied without being staged. Whatever of them does not land gets staged.
    pub unstaged: Changeset,
    pub steps: Vec<Step>,
    pub last_sent: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    pub stop_cause: Option<String>,
    pub is_recovered: bool,
    pub decision: Option<Decision>,
}

impl Run {
    /// `None` if the event names a step that the run does not have.
    pub(super) fn fold(&mut self, at: Timestamp, event: Event) -> Option<()> {
        match event {
            Event::DryRun { .. } => {}
            Event::Sending { step } => {
                self.steps.get_mut(step)?.outcome = Outcome::Unknown;
                self.last_sent = Some(at);
            }
            Event::Answered { step, outcome, request_id, error, new_group } => {
                let step = self.steps.get_mut(step)?;
                (step.outcome, step.request_id, step.error, step.new_group) =
                    (outcome, request_id, error, new_group.map(GroupId::new));
                self.last_sent = Some(at);
            }
            Event::Confirmed { step, rule_ids, new_group } => {
                let step = self.steps.get_mut(step)?;
                (step.outcome, step.is_confirmed, step.new_group) =
                    (Outcome::Applied, true, new_group.map(GroupId::new));
                step.rule_ids = rule_ids.into_iter().map(|id| id.map(RuleId::new)).collect();
            }
            Event::NotApplied { step } => self.steps.get_mut(step)?.outcome = Outcome::NotApplied,
            Event::Finished { cause } => (self.finished, self.stop_cause) = (Some(at), cause),
            Event::Recovered => self.is_recovered = true,
            Event::Decided { decision } => self.decision = Some(decision),
        }
        Some(())
    }

    pub fn is_complete(&self) -> bool {
        self.steps.iter().all(|step| step.is_confirmed)
    }

    pub fn may_have_changed_anything(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.outcome, Outcome::Applied | Outcome::Unknown))
    }

    pub fn needs_recovery(&self) -> bool {
        !self.is_recovered && (self.finished.is_none() || self.steps.iter().any(Step::is_unsettled))
    }

    /// When the run is due to be reverted, for as long as it is neither kept nor reverted.
    pub fn revert_due(&self) -> Option<Timestamp> {
        let window = self.confirm_within.filter(|_| self.decision.is_none() && self.may_have_changed_anything())?;
        Some(time::after(self.finished.or(self.last_sent)?, window))
    }

    /// The changes that took effect, in order, each with its group and the ID that it gave a new rule.
    pub fn landed(&self) -> Vec<(GroupId, Change, Option<RuleId>)> {
        let applied = self.steps.iter().filter(|step| step.outcome == Outcome::Applied);
        let effects = applied.flat_map(|step| {
            let group = step.new_group.as_ref().unwrap_or(&step.group);
            step.effects.iter().enumerate().map(move |(index, change)| {
                (group.clone(), change.clone(), step.rule_ids.get(index).cloned().flatten())
            })
        });
        effects.collect()
    }
}
