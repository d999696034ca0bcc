//! The `:` line. It takes the same commands as a shell, and a few that only make sense on a screen.
//!
//! [`shorthand`] turns a line into a shell's arguments, clap parses those, and [`execute`] makes the requests.

mod catalog;
mod complete;
mod execute;
mod shorthand;

use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};

use super::context::{Request, ScreenContext};
use super::keymap::Action;
use super::lookups::PeerLookup;
use super::screens::browse::BrowseSelection;
use super::state::AppState;
use crate::commands::Command;
use crate::model::{Failure, Problem, refuse};
pub use catalog::{catalog, find};
pub use complete::suggestions;
pub use execute::{execute, stage};

/// The flags that say how to send a plan. In the console the review does that.
const SENDING_FLAGS: [&str; 7] = ["apply", "yes", "accept-risk", "expect", "reason", "confirm", "override-policy"];
/// The flags that are about a shell's input, output and exit code.
const SCRIPTING_FLAGS: [&str; 6] = ["exit-code", "script", "out", "view", "file", "write"];
/// The flags that choose accounts and regions. In the console a command is about those on screen.
const SITE_FLAGS: [&str; 8] =
    ["--profile", "--profiles", "--org", "--accounts", "--region", "--regions", "--all-regions", "--fleet"];

#[derive(Debug, Parser)]
#[command(no_binary_name = true, disable_help_flag = true, disable_help_subcommand = true)]
pub enum ConsoleCommand {
    #[command(flatten)]
    Shared(Box<Command>),
    /// Switch region
    Region { name: Option<String> },
    /// Switch AWS profile
    Profile { name: Option<String> },
    /// What guards an instance, interface or address
    Instance { name: Option<String> },
    /// Every rule of every group
    Rules,
    /// Search every enabled region
    AllRegions { query: Option<String> },
    /// Show or search the accounts and regions that sgtui was started with
    Fleet { query: Option<String> },
    /// Describe the rule or the marked ones
    Describe { text: Option<String> },
    /// Copy the rule or the marked ones to other groups
    Copy {
        #[arg(required = true, value_name = "GROUP", value_delimiter = ',')]
        groups: Vec<String>,
    },
    /// Tag the group, or in the right pane the rules
    Tag {
        #[arg(value_name = "KEY=VALUE|KEY-")]
        tag: String,
    },
    /// Stage a new group in this group's VPC
    Create { name: String, description: Option<String> },
    /// Stage a copy of this group
    Clone { name: String, description: Option<String> },
    /// Stage deleting this group, or another
    DeleteGroup { group: Option<String> },
    /// Settle conflicts
    Conflicts,
    /// Every request made
    Log,
    /// Quit
    Quit,
}

impl From<Command> for ConsoleCommand {
    fn from(command: Command) -> Self {
        Self::Shared(Box::new(command))
    }
}

/// Runs a line as it was typed. If it needs `myip` or a file, it is run again once that is known.
pub fn run(line: &str, focus: &BrowseSelection, ctx: &mut ScreenContext) -> Result<(), Failure> {
    let line = line.trim();
    if line.is_empty() {
        return Ok(());
    }
    let command = parse(line, focus, ctx.app)?;
    let outcome = execute(command, Some(line), focus, ctx);
    match ctx.requests.last() {
        Some(Request::LookUp(PeerLookup::MyIp, _)) => ctx.say("Looking up myip…"),
        Some(Request::LookUp(..)) => {}
        _ => return outcome,
    }
    Ok(())
}

fn parse(line: &str, focus: &BrowseSelection, app: &AppState) -> Result<ConsoleCommand, Problem> {
    let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
    let rest = rest.trim();
    let entry = find(word)?;
    if rest.is_empty() && entry.needs_arguments() {
        refuse!("write {}", entry.usage());
    }
    let mut words = vec![entry.name.clone()];
    words.extend(shorthand::arguments(&entry.name, rest, focus, app)?);
    if words.iter().any(|word| word == "-") {
        refuse!("the console cannot read from stdin or write to stdout; name a file");
    }
    if let Some(flag) = words.iter().take_while(|word| *word != "--").find(|word| SITE_FLAGS.contains(&word.as_str())) {
        refuse!("{flag} works only in a shell. To choose accounts and regions here, use :profile, :region or :fleet");
    }
    let mut grammar = ConsoleCommand::command();
    let matches = grammar.try_get_matches_from_mut(words).map_err(|error| in_one_line(&error))?;
    refuse_shell_flags(&grammar, &matches, app)?;
    ConsoleCommand::from_arg_matches(&matches).map_err(|error| in_one_line(&error))
}

/// No argument is ever ignored, so one that has no meaning here is refused.
fn refuse_shell_flags(grammar: &clap::Command, matches: &ArgMatches, app: &AppState) -> Result<(), Problem> {
    if let Some((name, inner)) = matches.subcommand()
        && let Some(subcommand) = grammar.find_subcommand(name)
    {
        return refuse_shell_flags(subcommand, inner, app);
    }
    for argument in grammar.get_arguments() {
        let Some(flag) = argument.get_long() else { continue };
        if matches.value_source(argument.get_id().as_str()) != Some(ValueSource::CommandLine) {
            continue;
        }
        if SENDING_FLAGS.contains(&flag) {
            let key = app.keymap.key(Action::Review);
            refuse!(
                "--{flag} works only in a shell. Here, stage the edit without it, and press {key} to review and \
                 send. The review can set a timer and a reason, and override the policy"
            );
        }
        if SCRIPTING_FLAGS.contains(&flag) {
            refuse!("--{flag} works only in a shell");
        }
    }
    Ok(())
}

/// clap's message without its usage and its tips, which are about a shell.
fn in_one_line(error: &clap::Error) -> Problem {
    let text = error.to_string();
    let cause = text.strip_prefix("error: ").and_then(|text| text.split("\n\n").next());
    let words: Vec<&str> =
        cause.unwrap_or("press ? to see the commands and their arguments").split_whitespace().collect();
    Problem::new(words.join(" "))
}
