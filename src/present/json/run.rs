//! Runs, and decisions on them.

use schemars::JsonSchema;
use serde::Serialize;

use super::ChangeJson;
use crate::model::time;
use crate::present::run::status;
use crate::rollout::{self, CallStatus, Decision, Outcome, RunStep};

#[derive(Serialize, JsonSchema)]
struct SentCall {
    action: String,
    body: String,
    outcome: Outcome,
    /// Whether a read has shown it.
    confirmed: bool,
    request_id: Option<String>,
    error: Option<String>,
    changes: Vec<ChangeJson>,
}

#[derive(Serialize, JsonSchema)]
pub struct RunJson {
    run: String,
    /// `applied`, `partly applied`, `not confirmed`, `unknown`, `nothing changed`, `waiting to be kept`,
    /// `being reverted` or `reverted`.
    status: &'static str,
    started: String,
    actor: String,
    /// Who wrote the change files that it sent.
    authors: Vec<String>,
    account: String,
    region: String,
    reason: Option<String>,
    /// Why the team's policy was overridden, if it was.
    policy_override: Option<String>,
    digest: String,
    /// The run that this one reverts.
    reverts: Option<String>,
    /// What this run's revert left as it was, and why.
    skipped: Vec<String>,
    calls: Vec<SentCall>,
    /// The calls for the tags that tell colleagues of the change.
    marks: Vec<SentCall>,
    /// The run over many sites that it is a part of, such as `f1`.
    fleet_run: Option<String>,
}

impl RunJson {
    pub fn new(run: &rollout::Run) -> Self {
        let call = |step: &RunStep| SentCall {
            action: step.action.clone(),
            body: step.body.clone(),
            outcome: step.status.outcome(),
            confirmed: step.status == CallStatus::Confirmed,
            request_id: step.request_id.clone(),
            error: step.error.clone(),
            changes: step.effects.iter().map(|change| ChangeJson::new(change, &step.name)).collect(),
        };
        Self {
            run: run.id.to_string(),
            status: status(run).word(),
            started: time::rfc3339(run.started),
            actor: run.actor.clone(),
            authors: run.authors.clone(),
            account: run.site.account.to_string(),
            region: run.site.region.clone(),
            reason: run.reason.clone(),
            policy_override: run.policy_override.as_ref().map(|own| own.why.clone()),
            digest: run.digest.clone(),
            reverts: run.reverts().map(|of| of.to_string()),
            skipped: run.skipped.clone(),
            calls: run.steps.iter().map(call).collect(),
            marks: run.marks.iter().map(|mark| call(&mark.step)).collect(),
            fleet_run: run.fleet.map(|id| id.to_string()),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Confirmed {
    pub run: String,
    pub decision: Decision,
    /// What the revert left as it was, and why.
    pub skipped: Vec<String>,
}
