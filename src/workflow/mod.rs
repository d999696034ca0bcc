//! The I/O around the pure core, for the console and the commands alike.
//!
//! An intent is [`stage`]d, edits are [`prepare`]d against a fresh read, consent makes that an `Approved`, and
//! [`apply`] drives its rollout.

pub mod blame;
mod choose;
pub mod doctor;
mod draft;
mod drive;
mod feed;
pub mod fleet;
pub mod flows;
mod identity;
mod keeper;
pub mod load;
mod locate;
mod options;
mod prepare;
mod session;
mod site_data;
mod sites;
mod stage;
mod workspace;

#[cfg(test)]
mod tests;

pub use choose::choose_edits;
pub use drive::{Link, Remote, apply, recover, watch};
pub use feed::with_ranges;
#[cfg(test)]
pub use keeper::Launcher;
pub use keeper::{KEEPER_COMMAND, Keeper, Order};
pub use load::Read;
pub use locate::{Located, locate};
pub use options::{Environment, Options, Source};
pub use prepare::prepare;
pub use session::Session;
pub use site_data::{FleetData, Reading, StagedEdits};
pub use sites::{Sites, Spread};
pub use stage::{Destination, Staged, refresh, stage};
pub use workspace::{Memory, Workspace};

pub use crate::aws::Need;
