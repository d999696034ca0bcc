//! The I/O around the pure core, for the console and the commands alike.
//!
//! An intent is [`stage`]d, edits are [`prepare`]d against a fresh read, consent makes that an `Approved`, and
//! [`apply`] drives its rollout.

pub mod blame;
mod choose;
mod code;
pub mod doctor;
mod draft;
mod drive;
mod early_read;
mod expirer;
mod feed;
pub mod fleet;
pub mod flows;
mod identity;
pub mod load;
mod locate;
mod options;
mod plan_review;
mod policy;
mod prepare;
mod recall;
mod session;
mod sign;
mod site_data;
mod site_flags;
mod sites;
mod stage;
mod status;
mod timeline;
mod watchdog;
mod workspace;

#[cfg(test)]
mod tests;

pub use choose::{choose_edits, staged_elsewhere};
pub use code::{CodeLibrary, CodeSource, Patience, off_thread};
pub use drive::{RolloutChannel, RolloutHandle, apply, recover, start_up, watch};
pub use early_read::EarlyRead;
pub use feed::with_ranges;
pub use load::LiveRead;
pub use locate::locate;
pub use options::{DataSource, Environment, SessionOptions};
pub use plan_review::{PlanReview, Refresh, review_plan};
pub use policy::PolicySource;
pub use prepare::prepare;
pub use session::Session;
pub use sign::{consequence_of_missing, ready_to_send};
pub use site_data::{FleetData, SiteData, StagedEdits};
pub use sites::{Sites, Spread};
pub use stage::{StageTarget, StagedIntent, refresh, stage};
pub use status::SiteStatus;
pub use timeline::timeline;
#[cfg(test)]
pub use watchdog::WatchdogLauncher;
pub use watchdog::{WATCHDOG_COMMAND, Watchdog, WatchdogOrder};
pub use workspace::{LocalState, Workspace};

pub use crate::aws::PromptRequest;
