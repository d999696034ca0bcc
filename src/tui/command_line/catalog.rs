//! The list of `:` commands, for help and completion. It is made from clap's definitions, so it cannot miss one.

use std::sync::LazyLock;

use clap::{Arg, CommandFactory, Subcommand};

use super::{ConsoleCommand, SCRIPTING_FLAGS, SENDING_FLAGS, shorthand};
use crate::commands::setup::SetupCommand;
use crate::model::text::suggestion;
use crate::model::{Problem, refuse};

#[derive(Debug)]
pub struct CatalogEntry {
    pub name: String,
    /// Optional ones are in brackets.
    pub arguments: String,
    pub help: String,
    pub subcommands: Vec<String>,
}

impl CatalogEntry {
    pub fn needs_arguments(&self) -> bool {
        self.arguments.starts_with(char::is_alphabetic)
    }

    /// Such as `:block CIDR [--vpc VPC]`.
    pub fn usage(&self) -> String {
        format!(":{} {}", self.name, self.arguments).trim_end().to_owned()
    }
}

/// In the order of their names.
pub fn catalog() -> &'static [CatalogEntry] {
    static CATALOG: LazyLock<Vec<CatalogEntry>> = LazyLock::new(|| {
        let grammar = ConsoleCommand::command();
        let commands = grammar.get_subcommands().filter(|command| !SetupCommand::has_subcommand(command.get_name()));
        let mut entries: Vec<CatalogEntry> = commands.map(entry).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries
    });
    &CATALOG
}

/// By its name, or by a start that no other name has.
pub fn find(word: &str) -> Result<&'static CatalogEntry, Problem> {
    if let Some(exact) = catalog().iter().find(|entry| entry.name == word) {
        return Ok(exact);
    }
    if SetupCommand::has_subcommand(word) {
        refuse!("this command works only in a shell. There, run: sgtui {word}");
    }
    let candidates: Vec<&CatalogEntry> = catalog().iter().filter(|entry| entry.name.starts_with(word)).collect();
    match candidates[..] {
        [only] => Ok(only),
        [] => refuse!(
            "there is no command called {word}{}",
            suggestion(word, catalog().iter().map(|entry| entry.name.as_str()))
        ),
        _ => {
            let names: Vec<&str> = candidates.iter().map(|entry| entry.name.as_str()).collect();
            refuse!("several commands start with {word}: {}", names.join(", "))
        }
    }
}

fn entry(command: &clap::Command) -> CatalogEntry {
    let name = command.get_name();
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    let subcommands: Vec<String> = command.get_subcommands().map(|inner| inner.get_name().to_owned()).collect();
    let arguments = match shorthand::syntax(name) {
        Some(syntax) => syntax.to_owned(),
        None if !subcommands.is_empty() => format!("{} ...", subcommands.join("|")),
        None => command.get_arguments().filter_map(spelling).collect::<Vec<_>>().join(" "),
    };
    // What follows "; with" tells of a flag that is for a shell.
    let help = about.split("; with --").next().unwrap_or_default().to_owned();
    CatalogEntry { name: name.to_owned(), arguments, help, subcommands }
}

/// `None` for a flag that is only for a shell.
fn spelling(argument: &Arg) -> Option<String> {
    let value = argument.get_value_names().and_then(<[_]>::first).map(ToString::to_string).unwrap_or_default();
    let spelling = match argument.get_long() {
        Some(flag) if SENDING_FLAGS.contains(&flag) || SCRIPTING_FLAGS.contains(&flag) => return None,
        Some(flag) if argument.get_action().takes_values() => format!("--{flag} {value}"),
        Some(flag) => format!("--{flag}"),
        None if matches!(argument.get_action(), clap::ArgAction::Append) => format!("{value}..."),
        None => value.replace(" | ", "|"),
    };
    Some(if argument.is_required_set() { spelling } else { format!("[{spelling}]") })
}
