//! What the commands print for a fleet: for each site what they would print for it alone, and where it is.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Applied, PlanJson, RunJson, Staged};
use crate::model::SiteName;
use crate::present::fleet_run::status_of;
use crate::present::run::RunStatusLabel;
use crate::rollout;
use crate::workflow;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}AtSite")]
pub struct AtSite<T> {
    pub account_id: String,
    pub profile: Option<String>,
    #[serde(flatten)]
    pub there: T,
    pub region: String,
}

impl<T> AtSite<T> {
    pub fn new(name: &SiteName, there: T) -> Self {
        Self {
            account_id: name.site.account.to_string(),
            profile: name.profile.clone(),
            there,
            region: name.site.region.clone(),
        }
    }
}

/// A run names its region itself.
#[derive(Serialize, JsonSchema)]
pub struct RunAtSite {
    account_id: String,
    profile: Option<String>,
    #[serde(flatten)]
    run: RunJson,
}

impl RunAtSite {
    pub fn new(name: &SiteName, run: &rollout::Run) -> Self {
        Self { account_id: name.site.account.to_string(), profile: name.profile.clone(), run: RunJson::new(run) }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct FleetStaged {
    pub sites: Vec<AtSite<Staged>>,
}

#[derive(Serialize, JsonSchema)]
pub struct FleetPlanJson {
    digest: String,
    /// Those with edits, in the order of sending.
    sites: Vec<AtSite<PlanJson>>,
}

impl FleetPlanJson {
    pub fn new(plan: &workflow::fleet::FleetPlan) -> Self {
        Self {
            digest: plan.digest(),
            sites: plan
                .parts
                .iter()
                .map(|(member, prepared)| AtSite::new(&member.name, PlanJson::new(prepared)))
                .collect(),
        }
    }
}

/// A plan has one shape for one site, and another if a fleet was asked for.
#[derive(Serialize)]
#[serde(untagged)]
pub enum AnyPlan {
    OfSite(PlanJson),
    OfFleet(FleetPlanJson),
}

impl AnyPlan {
    pub fn new(plan: &workflow::fleet::FleetPlan) -> Self {
        match plan.only_site() {
            Some((_, prepared)) => Self::OfSite(PlanJson::new(prepared)),
            None => Self::OfFleet(FleetPlanJson::new(plan)),
        }
    }

    /// With the runs that sending it came to. Only one site's plan can take several.
    pub fn applied(self, runs: &[rollout::RunRecord]) -> impl Serialize {
        match self {
            Self::OfSite(plan) => {
                let runs = runs.iter().flat_map(rollout::RunRecord::site_runs).map(RunJson::new).collect();
                AnyApplied::AtSite(Applied { plan, runs })
            }
            Self::OfFleet(plan) => AnyApplied::AtFleet(FleetAppliedJson { plan, run: FleetRunJson::new(runs.last()) }),
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum AnyApplied {
    AtSite(Applied),
    AtFleet(FleetAppliedJson),
}

#[derive(Serialize, JsonSchema)]
pub struct FleetRunJson {
    /// Such as `f1`.
    fleet_run: Option<String>,
    /// As that of a run.
    status: &'static str,
    /// One for each site at which it was begun.
    runs: Vec<RunAtSite>,
}

impl FleetRunJson {
    pub fn new(run: Option<&rollout::RunRecord>) -> Self {
        let Some(run) = run else {
            return Self { fleet_run: None, status: RunStatusLabel::NothingChanged.word(), runs: Vec::new() };
        };
        let runs = run.parts.iter().filter_map(|part| Some(RunAtSite::new(&part.name, part.run()?))).collect();
        Self { fleet_run: Some(run.id.to_string()), status: status_of(run).word(), runs }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct FleetAppliedJson {
    #[serde(flatten)]
    pub plan: FleetPlanJson,
    #[serde(flatten)]
    pub run: FleetRunJson,
}
