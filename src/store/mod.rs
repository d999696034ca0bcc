//! Files: the ones sgtui keeps and the ones users bring. Every format has a version, and its own serde
//! shape apart from the model, so that the model can change without breaking what users have stored.

mod aws_json;
pub mod config;
pub mod csv_file;
mod draft;
mod files;
mod folders;
pub mod journal;
pub mod rules_file;
mod run;
mod shapes;
pub mod snapshot_file;

#[cfg(test)]
mod tests;

pub use draft::{Draft, DraftFile};
pub use files::{ApplyLock, StoreError, open_log};
pub use folders::{Folders, Scope};
pub use run::{Decision, Event, Outcome, Run, Step};
