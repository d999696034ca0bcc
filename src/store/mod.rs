//! Files: the ones sgtui keeps and the ones users bring. Every format has a version, and its own serde
//! shape apart from the model, so that the model can change without breaking what users have stored.

mod aws_json;
pub mod change_file;
pub mod config;
pub mod csv_file;
mod draft;
mod expirer;
mod files;
mod fleet_runs;
pub mod flows;
mod folders;
mod journal;
mod json;
mod locks;
mod network_shapes;
pub mod peer_file;
pub mod policy_file;
pub mod ranges_file;
mod relied;
mod reserve;
pub mod rules_file;
mod runs;
mod shapes;
pub mod snapshot_file;
pub mod terraform;
pub mod terraform_environments;
pub mod terraform_neighbours;
mod trail_cache;
pub mod trail_change;
pub mod trail_event;

#[cfg(test)]
mod tests;

pub use draft::DraftFile;
pub use expirer::{ExpirerFiles, ExpirerState, SiteExpirers};
pub use files::{StoreError, is_stdout, open_log, write_output};
pub use folders::{Folders, SiteFiles, short_hash};
pub use json::write_json;
pub use locks::FileLock;
pub use runs::{BegunRun, Journals};
pub use trail_cache::{TrailCache, TrailLookup};
