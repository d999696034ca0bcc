//! Carries out a command's task in a shell.

use std::io::BufWriter;
use std::sync::atomic::Ordering::Relaxed;

use super::apply::{confirm, review_and_apply};
use super::output::Output;
use super::progress::ReadingBar;
use super::{load_flows, try_writes};
use crate::commands::edit::{self, EditRequest, ThenApply, expire};
use crate::commands::run::undo::{self, UndoArgs};
use crate::commands::{CommandResult, Exit, FollowUp, FrontEnd, Reply, Task};
use crate::engine::Intent;
use crate::model::Failure;
use crate::present::fleet_run;
use crate::workflow::{Sites, fleet};

/// The sites that the flags name, and where to print.
pub struct Shell {
    pub sites: Sites,
    pub out: Output,
}

impl Shell {
    pub async fn run(&self, task: Task) -> CommandResult {
        let sites = &self.sites;
        match task {
            Task::Ask(question) => self.show(async |reply| question.ask(sites, reply).await).await,
            Task::Edit(request) if matches!(request.intent, Intent::Expire) => {
                Box::pin(self.expire(&request.then)).await
            }
            Task::Edit(request) => self.edit(&request.intent, &request.then).await,
            Task::Import(args) => {
                let EditRequest { intent, then } = args.read()?;
                self.edit(&intent, &then).await
            }
            Task::Undo(args) => Box::pin(self.undo(args)).await,
            Task::Plan(args) => self.show(async |reply| args.run(sites, reply).await).await,
            Task::Apply(args) => {
                let (plan, flags) = self.working(args.prepare(sites)).await?;
                Box::pin(review_and_apply(self, plan, &flags)).await
            }
            Task::Discard(args) => self.show(async |reply| args.run(sites, reply).await).await,
            Task::Resolve(args) => self.show(async |reply| args.run(sites, reply).await).await,
            Task::Confirm(args) => Box::pin(confirm(self, &args)).await,
            Task::LoadFlows(args) => Box::pin(load_flows::run(self, *args)).await,
            Task::TryWrites(trial) => Box::pin(try_writes::run(self, trial)).await,
            Task::Setup(_) => Err(Failure::usage("this command takes no account")),
        }
    }

    /// Shows a progress bar during the work, and afterwards says what has become of interrupted runs.
    pub async fn working<T>(&self, work: impl Future<Output = T>) -> T {
        self.working_under(&ReadingBar::new(), work).await
    }

    async fn working_under<T>(&self, bar: &ReadingBar, work: impl Future<Output = T>) -> T {
        let tally = &self.sites.tally;
        let state = || (tally.answered.load(Relaxed), tally.sites.load(Relaxed), "regions".to_owned());
        let done = bar.during(&self.sites.options, state, work).await;
        self.report_recoveries();
        done
    }

    pub fn report_recoveries(&self) {
        self.out.notes(fleet_run::recoveries(&self.sites, self.sites.take_recoveries()));
    }

    /// Prints what the command has put into its reply, even if it then failed.
    async fn show(&self, command: impl AsyncFnOnce(&mut Reply) -> CommandResult) -> CommandResult {
        let bar = ReadingBar::new();
        let mut stdout = BufWriter::new(bar.stdout());
        let mut reply = Reply::new(FrontEnd::Shell, self.out.format, &mut stdout);
        reply.width = self.out.review_width();
        let outcome = self.working_under(&bar, command(&mut reply)).await;
        let follow_up = reply.follow_up.take();
        self.out.print(reply);
        match follow_up {
            Some(follow_up) if outcome.is_ok() => Box::pin(self.follow_up(follow_up)).await,
            _ => outcome,
        }
    }

    async fn follow_up(&self, FollowUp { sites, intent, then }: FollowUp) -> CommandResult {
        let there = Self { sites, out: self.out.clone() };
        there.edit(&intent, &then).await
    }

    async fn edit(&self, intent: &Intent, then: &ThenApply) -> CommandResult {
        then.check()?;
        if then.apply {
            let plan = self.working(edit::prepare_alone(&self.sites, intent, then.consent.confirm)).await?;
            return Box::pin(review_and_apply(self, plan, &then.consent)).await;
        }
        let staged = self.working(edit::stage(&self.sites, intent)).await?;
        self.out.reply(|reply| edit::show_staged(&staged, &self.sites, reply))
    }

    /// From cron it also sends the reverts that a restart of the machine has cut off.
    async fn expire(&self, then: &ThenApply) -> CommandResult {
        let mut reverts = Exit::Done;
        if then.apply {
            reverts = self.show(async |reply| expire::resume_countdowns(&self.sites, reply).await).await?;
        }
        let exit = self.edit(&Intent::Expire, then).await?;
        Ok(if exit == Exit::Done { reverts } else { exit })
    }

    async fn undo(&self, UndoArgs { run, then }: UndoArgs) -> CommandResult {
        then.check()?;
        self.working(undo::check_site_is_clear(&self.sites, run.as_deref())).await?;
        let (intents, lines) = self.working(undo::intents(&self.sites, run.as_deref())).await?;
        self.out.notes(lines);
        if then.apply {
            let plan = self.working(fleet::prepare_alone(intents, then.consent.confirm)).await?;
            return Box::pin(review_and_apply(self, plan, &then.consent)).await;
        }
        let staged = self.working(fleet::stage(intents)).await?;
        self.out.reply(|reply| edit::show_staged(&staged, &self.sites, reply))
    }
}
