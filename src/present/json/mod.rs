//! The JSON of plans, runs and flow logs. That of a question is in its file under `commands/ask`.
//!
//! Fields may be added, but never renamed or removed. `docs/schema.json` is generated from these types.

mod effect_summary;
mod fleet;
mod flows;
mod plan;
mod run;

pub use fleet::{AnyPlan, AtSite, FleetRunJson, FleetStaged, RunAtSite};
#[cfg(test)]
pub use fleet::{FleetAppliedJson, FleetPlanJson};
pub use flows::{FlowsCleared, FlowsLoaded, FlowsQuery};
pub use plan::{Applied, ChangeJson, Discarded, PlanJson, Resolved, ReviewJson, Staged};
pub use run::{Confirmed, RunJson};
