//! The commands. Results go to stdout; progress, notes and errors go to stderr.

mod add;
mod apply;
mod args;
mod attend;
mod audit;
mod blame;
mod compare;
mod completion;
mod confirm;
mod demo;
mod diff;
mod discard;
mod doctor;
mod edit;
mod export;
mod fleet;
mod flows;
mod graph;
mod group;
mod help;
mod history;
mod keeper;
mod list;
mod manual;
mod output;
mod plan;
mod prefix_list;
mod progress;
mod prompt;
mod reach;
mod replace;
mod resolve;
mod sites;
mod staging;
mod usage;

use std::process::ExitCode;
use std::sync::Arc;

use args::{Cli, Command, Global};
use output::Output;
use sites::{Estate, Sites};
use tokio::sync::OnceCell;

use crate::analysis::Policy;
use crate::aws::Target;
use crate::model::{Failure, FailureKind};
use crate::present::payload::Destination;
use crate::present::{self};
use crate::store::{peer_file, rules_file, snapshot_file};
use crate::workflow::{self, Environment, Options, Session, Source};

/// The exit codes are part of the contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Refused = 3,
    Incomplete = 4,
    Differences = 5,
}

impl Exit {
    fn differences_if(found: bool) -> Self {
        if found { Self::Differences } else { Self::Done }
    }
}

/// With `--exit-code`, finding nothing is a success only if nothing could have been missed.
fn unless_blind(cause: Option<String>, is_of_file: bool) -> Outcome {
    let kind = if is_of_file { FailureKind::Refused } else { FailureKind::Failed };
    cause.map_or(Ok(Exit::Done), |cause| Err(Failure::new(kind, format!("nothing was found, but {cause}"))))
}

type Outcome = Result<Exit, Failure>;

/// What every command works with.
struct Context {
    session: Arc<Session>,
    out: Output,
    recovered: OnceCell<()>,
}

/// Runs sgtui with the process's arguments.
pub fn run() -> ExitCode {
    if keeper::is_asked_for() {
        return keeper::run();
    }
    completion::answer_if_asked();
    let cli = help::parse();
    let out = Output::new(cli.global.output);
    let outcome = match tokio::runtime::Runtime::new() {
        Ok(runtime) => {
            let outcome = runtime.block_on(dispatch(cli, out.clone()));
            // Waiting for reads that nobody needs any more would only delay the exit.
            runtime.shutdown_background();
            outcome
        }
        Err(error) => Err(Failure::failed(format!("cannot start: {error}"))),
    };
    let exit = outcome.and_then(|exit| out.finish().map(|()| exit)).unwrap_or_else(|failure| {
        out.error(&failure.message);
        match failure.kind {
            FailureKind::Failed | FailureKind::Connection | FailureKind::Inconsistent => Exit::Failed,
            FailureKind::Unsettled => Exit::Incomplete,
            FailureKind::Usage => Exit::Usage,
            FailureKind::Refused => Exit::Refused,
        }
    });
    ExitCode::from(exit as u8)
}

fn options(global: &Global) -> Result<Options, Failure> {
    let environment = Arc::new(Environment::of_user(global.log_file.as_deref())?);
    let target = Target {
        profile: global.profile.clone(),
        region: global.region.clone(),
        endpoint: global.endpoint_url.clone(),
        ..Target::default()
    };
    let source = match (global.demo, &global.snapshot) {
        (true, Some(_)) => return Err(Failure::usage("--demo and --snapshot cannot be used together")),
        (true, None) => Source::demo(&environment),
        (false, Some(file)) => Source::Snapshot(Arc::new(snapshot_file::load(file)?)),
        (false, None) => Source::Aws,
    };
    Ok(Options { environment, source, target, read_only: global.read_only })
}

async fn dispatch(cli: Cli, out: Output) -> Outcome {
    let command = match (cli.command, cli.group) {
        (None, group) => {
            let options = options(&cli.global)?;
            let span = cli.global.span(&options.environment.config)?;
            let farewell = crate::tui::run(options, span, group).await?;
            out.notes(farewell.lines);
            return Ok(if farewell.is_incomplete { Exit::Incomplete } else { Exit::Done });
        }
        (Some(_), Some(group)) => {
            return Err(Failure::usage(format!("{group} is no command; put a group after the command")));
        }
        (Some(Command::Completions { shell }), _) => return completion::script(shell, &out),
        (Some(Command::Man), _) => return manual::man(&out),
        (Some(Command::Reset | Command::Serve(_)), _) if !cli.global.demo => {
            return Err(Failure::usage("this command needs --demo"));
        }
        (Some(Command::Reset), _) => return demo::reset(&out),
        (Some(Command::Serve(args)), _) => return demo::serve(args, &out).await,
        (Some(Command::Diff(args)), _) if args.is_between_files() => return diff::between_files(&args, &out),
        (Some(Command::Flows(flows::FlowsCommand::Sql(args))), _) => return Ok(flows::sql(&args, &out)),
        (Some(command), _) => command,
    };
    let mut options = options(&cli.global)?;
    let span = cli.global.span(&options.environment.config)?;
    if let Command::Compare(args) = command {
        return Box::pin(compare::run(&options, span.as_ref(), args, out)).await;
    }
    match span {
        Some(span) if fleet::takes(&command) => {
            return Box::pin(fleet::run(&Estate { options, span, out, tally: Arc::default() }, command)).await;
        }
        Some(span) => options = workflow::fleet::only_site(&options, &span, fleet::target(&command)).await?,
        None => {}
    }
    let session = match Session::open(options).await {
        Err(failure) if matches!(command, Command::Doctor(_)) => return doctor::cannot_connect(&failure, &out),
        session => session?,
    };
    let context = &Context::new(session, out);
    match command {
        Command::Groups(args) => context.meanwhile_recovering(list::groups(Sites::One(context), args)).await,
        Command::List(args) => context.meanwhile_recovering(list::rules(Sites::One(context), args)).await,
        Command::Audit(args) => context.meanwhile_recovering(audit::run(Sites::One(context), args)).await,
        Command::Usage { group } => context.meanwhile_recovering(usage::run(context, &group)).await,
        Command::Export(args) => context.meanwhile_recovering(export::run(context, args)).await,
        Command::Snapshot { file } => context.meanwhile_recovering(export::snapshot(context, &file)).await,
        Command::Blame(args) => context.meanwhile_recovering(blame::run(context, args)).await,
        Command::Graph(args) => context.meanwhile_recovering(graph::run(context, args)).await,
        Command::Flows(command) => Box::pin(flows::run(context, command)).await,
        Command::Add(args) => add::run(context, args).await,
        Command::Edit(args) => edit::edit(context, args).await,
        Command::Remove(args) => context.take(edit::removal(args)?).await,
        Command::Replace(args) => context.take(replace::intent(args)?).await,
        Command::Group(command) => group::run(context, command).await,
        Command::PrefixList(command) => prefix_list::run(context, command).await,
        Command::Verb(verb) => context.take(verb.intent(&mut peer_file::read)?).await,
        Command::Import { files, then } => context.stage(&rules_file::read(&files)?, &then).await,
        Command::Undo { run, then } => history::undo(context, run.as_deref(), &then).await,
        Command::Expire(then) => staging::expire(context, then).await,
        Command::Plan(args) => plan::run(context, args).await,
        Command::Apply(args) => apply::run(context, args).await,
        Command::Discard(args) => discard::run(context, args).await,
        Command::Resolve(args) => resolve::run(context, args).await,
        Command::History(args) => history::run(context, args).await,
        Command::Confirm(args) => confirm::run(context, args).await,
        Command::Reach(args) => reach::run(context, args).await,
        Command::Diff(args) => diff::against_live(context, args).await,
        Command::Doctor(args) => Box::pin(doctor::run(context, args)).await,
        Command::Reset | Command::Serve(_) | Command::Completions { .. } | Command::Man | Command::Compare(_) => {
            Ok(Exit::Done)
        }
    }
}

impl Context {
    fn new(session: Session, out: Output) -> Self {
        Self { session: Arc::new(session), out, recovered: OnceCell::new() }
    }

    /// Settles interrupted runs and says what happened to them, and names runs that wait to be kept. Only once.
    async fn recover(&self) -> Result<(), Failure> {
        self.recovered.get_or_try_init(|| self.report_recovery()).await.copied()
    }

    async fn report_recovery(&self) -> Result<(), Failure> {
        let recovery = workflow::recover(&self.session).await?;
        let identity = &self.session.workspace().await?.identity;
        if identity.arn.is_none() && !self.session.options.source.is_snapshot() {
            let account = &identity.account;
            self.out.gaps(&[format!(
                "STS did not name the account; using the draft and history of {account} (unverified)"
            )]);
        }
        self.out.notes(present::run::recovery(&recovery));
        let now = self.session.now().wall;
        self.out.notes(
            recovery.waiting.iter().map(|(run, presence)| present::run::reminder(run, presence.has_keeper, now)),
        );
        Ok(())
    }

    /// For commands that only read, which neither depend on recovery nor fail with it.
    async fn meanwhile_recovering(&self, command: impl Future<Output = Outcome>) -> Outcome {
        tokio::try_join!(command, async { self.recover().await.or(Ok(())) }).map(|(exit, ())| exit)
    }

    /// Works without an account too, for commands that only read.
    async fn policy(&self) -> Policy {
        let memory = self.session.workspace().await.map(|workspace| workspace.memory(self.session.now().wall));
        memory.map_or_else(|_| self.session.config().policy(), |memory| memory.policy)
    }

    fn destination(&self) -> Destination {
        Destination::of(&self.session)
    }
}
