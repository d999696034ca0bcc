//! Everything that the console and the commands call for I/O.
//!
//! One type per stage: edits and a snapshot become [`Prepared`], consent makes that [`Approved`], and only
//! that can be applied, which gives a [`Report`].

mod apply;
mod failure;
mod hold;
mod import;
mod load;
mod prepare;
mod recover;
mod session;
mod settle;
mod shards;
mod stage;
mod wants;

#[cfg(test)]
mod tests;

pub use apply::{Applied, Observer, Progress, Report, Stop};
pub use failure::{Failure, FailureKind};
pub use hold::Reverted;
pub use import::RulesFiles;
pub use load::Read;
pub use prepare::{Approved, Consent, Payload, Prepared, Selection};
pub use recover::Recovery;
pub use session::{Environment, Options, Session, Source, Workspace};
pub use stage::{Destination, Staged};
pub use wants::Wants;
