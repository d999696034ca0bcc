//! Terraform's and OpenTofu's files: code, state and plans. Pure: `store` reads and writes them.
//!
//! [`code`] parses and evaluates the code, and [`state`] keeps what sgtui needs of the state. [`reading`] puts the two
//! together as an [`Ownership`](crate::analysis::ownership::Ownership). [`backport`] edits the code until it agrees with
//! AWS, and [`plan`] turns a plan into changes for the engine. [`attributes`] knows the provider's resource types for all.

mod attributes;
pub mod backend;
pub mod backport;
pub mod code;
pub mod export;
mod json;
pub mod plan;
pub mod reading;
mod render;
pub mod state;

/// The largest state or plan that sgtui reads.
pub const MOST_JSON_BYTES: u64 = 300 << 20;
