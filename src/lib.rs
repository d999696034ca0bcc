//! A terminal editor for AWS EC2 security groups.
//!
//! The stable surface is the commands, their JSON, the config and the files, so the library exports [`run`] alone.
//! `docs/architecture.md` describes the layers.

mod analysis;
mod aws;
mod cli;
mod clock;
mod commands;
mod demo;
mod engine;
mod model;
mod present;
mod rollout;
mod signals;
mod store;
mod terraform;
#[cfg(test)]
mod testing;
mod threads;
mod tui;
mod workflow;

pub use cli::run;
