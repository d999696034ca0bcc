//! The commands that work on a fleet.

mod apply;
mod runs;
mod staging;

use super::args::Command;
use super::blame::BlameArgs;
use super::flows::FlowsCommand;
use super::sites::{Estate, Sites};
use super::{Outcome, audit, edit, list, replace};
use crate::model::Failure;
use crate::store::{peer_file, rules_file};
use crate::verbs::Verb;
use crate::workflow::fleet;

/// Any other command works if the flags come down to one site.
pub fn takes(command: &Command) -> bool {
    let is_of_a_site = |run: &Option<String>| run.as_ref().is_some_and(|run| run.parse::<u64>().is_ok());
    match command {
        Command::Groups(_) | Command::List(_) | Command::Audit(_) | Command::Replace(_) | Command::Expire(_) => true,
        Command::Verb(Verb::Block(_) | Verb::Unblock(_)) => true,
        Command::Import { .. } | Command::Plan(_) | Command::Apply(_) | Command::Discard(_) => true,
        Command::Flows(FlowsCommand::Rules(_)) => true,
        Command::Remove(args) => args.matching,
        Command::Undo { run, .. } => !is_of_a_site(run),
        Command::History(args) => !is_of_a_site(&args.run),
        Command::Confirm(args) => !is_of_a_site(&args.run),
        _ => false,
    }
}

/// What a command for one site is about, which may tell the site.
pub fn target(command: &Command) -> Option<&str> {
    match command {
        Command::Verb(Verb::Waive { target, .. } | Verb::Tighten { target, .. })
        | Command::Blame(BlameArgs { target, .. })
        | Command::Usage { group: target } => Some(target),
        Command::Edit(args) => Some(&args.rule_id),
        Command::Remove(args) => args.targets.first().map(String::as_str),
        Command::Add(args) => Some(&args.group),
        Command::Flows(FlowsCommand::Denied { group }) => group.as_deref(),
        _ => None,
    }
}

pub async fn run(estate: &Estate, command: Command) -> Outcome {
    let (intent, then) = match command {
        Command::Groups(args) => return list::groups(Sites::Many(estate), args).await,
        Command::List(args) => return list::rules(Sites::Many(estate), args).await,
        Command::Audit(args) => return audit::run(Sites::Many(estate), args).await,
        Command::Flows(FlowsCommand::Rules(args)) => return super::flows::rules(Sites::Many(estate), args).await,
        Command::Plan(args) => return apply::plan(estate, args).await,
        Command::Apply(args) => return apply::run(estate, args).await,
        Command::Discard(args) => return staging::discard(estate, &args.ids).await,
        Command::History(args) => return runs::history(estate, args.run.as_deref()).await,
        Command::Undo { run, then } => return runs::undo(estate, run.as_deref(), &then).await,
        Command::Confirm(args) => return runs::confirm(estate, args).await,
        Command::Replace(args) => replace::intent(args)?,
        Command::Remove(args) => edit::removal(args)?,
        Command::Expire(then) => {
            let (intent, then) = super::staging::expiry(then);
            let found = fleet::visit(&estate.options, &estate.span, Default::default(), |_| async { Ok(()) }, |_| ());
            let reverted = super::staging::revert_overdue(found.await?, &then, &estate.out).await;
            let exit = staging::run(estate, &intent, &then).await?;
            return Ok(if exit == super::Exit::Done { reverted } else { exit });
        }
        Command::Verb(verb) => verb.intent(&mut peer_file::read)?,
        Command::Import { files, then } => (rules_file::read(&files)?, then),
        _ => return Err(Failure::usage("this command works on one site")),
    };
    staging::run(estate, &intent, &then).await
}
