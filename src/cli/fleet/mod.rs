//! The commands that work on a fleet.

use std::ops::ControlFlow;

use super::args::Command;
use super::sites::{Estate, Sites};
use super::{Outcome, audit, list};

/// Hands back a command that works on one site only.
pub async fn run(estate: &Estate, command: Command) -> ControlFlow<Outcome, Command> {
    ControlFlow::Break(match command {
        Command::Groups(args) => list::groups(Sites::Many(estate), args).await,
        Command::List(args) => list::rules(Sites::Many(estate), args).await,
        Command::Audit(args) => audit::run(Sites::Many(estate), args).await,
        command => return ControlFlow::Continue(command),
    })
}
