//! The shell's front end: printing, prompts and completion. Results go to stdout, and progress, notes and errors to
//! stderr. What the commands do is in `commands`.

mod apply;
mod args;
mod attend;
mod completion;
mod demo;
mod expiry_job;
mod help;
mod load_flows;
mod manual;
mod output;
mod progress;
mod prompt;
mod shell;
mod try_writes;
mod watchdog;

use std::process::ExitCode;
use std::sync::Arc;

use args::{Cli, Global, OutputChoice};
use output::Output;
use shell::Shell;

use crate::aws::ConnectOptions;
use crate::commands::ask::review::ReviewDocument;
use crate::commands::setup::SetupCommand;
use crate::commands::{Command, CommandResult, Exit, Task};
use crate::model::{Failure, FailureKind};
use crate::store::{peer_file, snapshot_file};
use crate::workflow::{CodeLibrary, CodeSource, DataSource, Environment, PolicySource, SessionOptions, Sites};

/// Runs sgtui with the process's arguments.
pub fn run() -> ExitCode {
    if watchdog::is_asked_for() {
        return watchdog::run();
    }
    completion::answer_if_asked();
    let cli = help::parse();
    let out = Output::new(cli.global.output.into());
    let exit = run_to_end(cli, &out).unwrap_or_else(|failure| {
        out.failure(&failure);
        match failure.kind {
            FailureKind::Failed | FailureKind::Connection | FailureKind::Inconsistent => Exit::Failed,
            FailureKind::Unsettled => Exit::Incomplete,
            FailureKind::Usage => Exit::Usage,
            FailureKind::Refused => Exit::Refused,
        }
    });
    ExitCode::from(exit as u8)
}

fn run_to_end(cli: Cli, out: &Output) -> CommandResult {
    let runtime = tokio::runtime::Runtime::new().map_err(|error| Failure::failed(format!("cannot start: {error}")))?;
    let outcome = runtime.block_on(dispatch(cli, out));
    // Waiting for reads that nobody needs any more would only delay the exit.
    runtime.shutdown_background();
    let exit = outcome?;
    out.finish()?;
    Ok(exit)
}

async fn dispatch(Cli { group, command, global }: Cli, out: &Output) -> CommandResult {
    let mut command = match (command, group) {
        (None, group) => return open_console(&global, group, out).await,
        (Some(_), Some(group)) => {
            return Err(Failure::usage(format!(
                "there is no command {group}. If it is a group's name, put it after the command"
            )));
        }
        (Some(command), None) => command,
    };
    match (&mut command, global.output) {
        (Command::Review(args), OutputChoice::Markdown) => args.document = Some(ReviewDocument::Markdown),
        (Command::Review(args), OutputChoice::Sarif) => args.document = Some(ReviewDocument::Sarif),
        (Command::Audit(args), OutputChoice::Sarif) => args.is_sarif = true,
        (_, OutputChoice::Sarif) => return Err(Failure::usage("--output sarif works only with audit and review")),
        (_, OutputChoice::Markdown) => return Err(Failure::usage("--output markdown works only with review")),
        _ => {}
    }
    let task = command.into_task(&mut peer_file::read)?;
    // These work even if the config is broken.
    if let Task::Setup(command) = task {
        return set_up(command, &global, out).await;
    }
    let options = options(&global)?;
    let span = global.span(&options.environment.config)?;
    // Reading the code goes on while AWS is read.
    if matches!(task, Task::Edit(_) | Task::Apply(_) | Task::Undo(_)) && !global.code.is_empty() {
        CodeSource::new(&options, None, None).begin();
    }
    let shell = Shell { sites: Sites::new(options, span), out: out.clone() };
    Box::pin(shell.run(task)).await
}

async fn open_console(global: &Global, group: Option<String>, out: &Output) -> CommandResult {
    let options = options(global)?;
    let span = global.span(&options.environment.config)?;
    let farewell = crate::tui::run(options, span, group).await?;
    out.notes(farewell.lines);
    Ok(if farewell.is_incomplete { Exit::Incomplete } else { Exit::Done })
}

async fn set_up(command: SetupCommand, global: &Global, out: &Output) -> CommandResult {
    match command {
        SetupCommand::Completions { shell } => completion::script(shell, out),
        SetupCommand::ExpiryJob => expiry_job::print(out),
        SetupCommand::Man => manual::man(out),
        SetupCommand::Reset | SetupCommand::Serve(_) if !global.demo => {
            Err(Failure::usage("this command needs --demo"))
        }
        SetupCommand::Reset => demo::reset(out),
        SetupCommand::Serve(args) => demo::serve(args, out).await,
    }
}

fn options(global: &Global) -> Result<SessionOptions, Failure> {
    let code = CodeLibrary::new(global.code.clone(), global.state.clone());
    let of_user = Environment::of_user(global.log_file.as_deref())?;
    let policy = PolicySource::new(global.policy.clone(), &of_user.config, &of_user.folders.config_file);
    let environment = Arc::new(Environment { code, policy, ..of_user });
    let target = ConnectOptions {
        profile: global.profile.clone(),
        region: global.region.clone(),
        endpoint: global.endpoint_url.clone(),
        ..ConnectOptions::default()
    };
    let source = match (global.demo, &global.snapshot) {
        (true, Some(_)) => return Err(Failure::usage("--demo and --snapshot cannot be used together")),
        (true, None) => DataSource::demo(&environment),
        (false, Some(file)) => {
            let snapshot = Arc::new(snapshot_file::load(file)?);
            // It is needed until the end, and freeing it rule by rule would only delay the exit.
            std::mem::forget(Arc::clone(&snapshot));
            DataSource::Snapshot(snapshot)
        }
        (false, None) => DataSource::Aws,
    };
    Ok(SessionOptions { environment, source, target, read_only: global.read_only })
}
