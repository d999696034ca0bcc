//! Completion in the shell. The script that `completions` prints asks sgtui at each Tab, and sgtui answers from its
//! cache and the AWS config files. It sends no request and signs in nowhere.

use std::collections::BTreeSet;
use std::io::Write;

use clap::{Arg, Command, CommandFactory, FromArgMatches};
use clap_complete::env::Shells;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell};

use super::args::{Cli, Global};
use super::output::Output;
use crate::aws;
use crate::commands::{CommandResult, Exit};
use crate::engine::ReadSet;
use crate::model::text::printable;
use crate::model::{Group, Snapshot, regions};
use crate::workflow::{DataSource, Session, load};

const VARIABLE: &str = "SGTUI_COMPLETE";
/// The arguments that take a group, by how the help calls them.
const TAKE_A_GROUP: [&str; 3] = ["GROUP", "SOURCE", "TARGET"];
/// Loaded from a folder in `$fpath`, the script is itself the first call.
const ZSH_AUTOLOAD: &str = "[[ $funcstack[1] != _sgtui ]] || _clap_dynamic_completer_sgtui \"$@\"";

pub fn script(shell: Shell, out: &Output) -> CommandResult {
    out.write(|stdout| {
        if let Some(completer) = Shells::builtins().completer(&shell.to_string()) {
            completer.write_registration(VARIABLE, "sgtui", "sgtui", "sgtui", stdout)?;
        }
        if shell == Shell::Zsh {
            writeln!(stdout, "{ZSH_AUTOLOAD}")?;
        }
        Ok(())
    });
    Ok(Exit::Done)
}

/// If a shell is asking, this answers and ends the process.
pub fn answer_if_asked() {
    CompleteEnv::with_factory(|| with_candidates(Cli::command())).var(VARIABLE).complete();
}

fn with_candidates(command: Command) -> Command {
    let offer = |arg: Arg| {
        let names = arg.get_value_names().unwrap_or_default();
        let takes_a_group = names.iter().flat_map(|name| name.split(' ')).any(|word| TAKE_A_GROUP.contains(&word));
        match arg.get_id().as_str() {
            "profile" => arg.add(ArgValueCandidates::new(profiles)),
            "region" => arg.add(ArgValueCandidates::new(|| regions().map(|(name, _)| name.into()).collect())),
            "list" => arg.add(ArgValueCandidates::new(lists)),
            _ if names.iter().any(|name| name == "INSTANCE") => arg.add(ArgValueCandidates::new(instances)),
            _ if takes_a_group => arg.add(ArgValueCandidates::new(groups)),
            _ => arg,
        }
    };
    command.mut_args(offer).mut_subcommands(with_candidates)
}

/// Bash puts a candidate on the line as it is, where any other character could be taken for syntax.
fn is_shell_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/+@".contains(c))
}

fn profiles() -> Vec<CompletionCandidate> {
    aws::profile_names().into_iter().filter(|name| is_shell_word(name)).map(Into::into).collect()
}

fn groups() -> Vec<CompletionCandidate> {
    let snapshot = cached_snapshot().unwrap_or_default();
    let is_qualified = std::env::args_os().next_back().is_some_and(|word| word.to_string_lossy().contains('/'));
    // A name that the shell could misread is offered as the ID, with the name as its help.
    let word_and_help = |group: &Group| {
        let label = if is_qualified { snapshot.qualified_name(group) } else { snapshot.group_label(&group.id).into() };
        if is_shell_word(&label) {
            (label, printable(&group.description).into_owned())
        } else {
            (group.id.to_string(), printable(&label).into_owned())
        }
    };
    let words: BTreeSet<_> = snapshot.groups().map(word_and_help).filter(|(word, _)| is_shell_word(word)).collect();
    words.into_iter().map(|(word, about)| CompletionCandidate::new(word).help(Some(about.into()))).collect()
}

fn candidates<'a>(names: impl Iterator<Item = &'a str>) -> Vec<CompletionCandidate> {
    let sorted: BTreeSet<_> = names.filter(|name| is_shell_word(name)).collect();
    sorted.into_iter().map(Into::into).collect()
}

fn lists() -> Vec<CompletionCandidate> {
    candidates(cached_snapshot().unwrap_or_default().lists().map(|list| list.name.as_str()))
}

fn instances() -> Vec<CompletionCandidate> {
    let snapshot = cached_snapshot().unwrap_or_default();
    candidates(
        snapshot.all_interfaces().iter().filter_map(|eni| snapshot.instance_name(eni).or(eni.instance.as_deref())),
    )
}

/// What is known of the site that the line typed so far would reach.
fn cached_snapshot() -> Option<Snapshot> {
    let mut options = super::options(&Global { log_file: None, ..flags_so_far()? }).ok()?;
    options.target.is_offline = true;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
    runtime.block_on(async {
        let session = Session::open(options).await.ok()?;
        match session.options.source {
            DataSource::Aws => session.last_workspace()?.cached(),
            DataSource::Demo(_) | DataSource::Snapshot(_) => load::load(&session, &ReadSet::to_edit_any()).await.ok(),
        }
    })
}

fn flags_so_far() -> Option<Global> {
    let mut words: Vec<String> = Vec::new();
    for word in std::env::args_os().skip_while(|word| word != "--").skip(1) {
        // Bash splits `--region=x` and `http://host` at the sign.
        match (words.last_mut(), word.to_string_lossy()) {
            (Some(last), word) if last.ends_with(['=', ':']) || word == "=" || word == ":" => last.push_str(&word),
            (_, word) => words.push(word.into_owned()),
        }
    }
    let mut matches = Cli::command().ignore_errors(true).try_get_matches_from(words).ok()?;
    Global::from_arg_matches_mut(&mut matches).ok()
}
