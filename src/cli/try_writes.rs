//! `doctor --write`: shows the calls of the trial, asks, makes them in a scratch group, and cleans up.

use super::prompt::{Agreement, TerminalPrompt};
use super::shell::Shell;
use crate::commands::ask::doctor::{self, TrialRequest};
use crate::commands::{CommandResult, Exit};
use crate::model::Failure;
use crate::model::text::count;
use crate::present::payload::{CliTarget, PayloadView};
use crate::present::{Line, Tone, fleet_run, line, plain};
use crate::workflow::Spread;
use crate::workflow::doctor::WriteTrial;

pub async fn run(shell: &Shell, args: TrialRequest) -> CommandResult {
    let sites = shell.working(shell.sites.only_one(None)).await?;
    let member = sites.member().await?;
    let session = &member.session;
    if let Some(cause) = member.workspace.policy().failure() {
        return Err(Failure::refused(format!("nothing is sent until the policy can be read: {cause}")));
    }
    let mut trial = WriteTrial::prepare(session, &args.vpc).await?;
    let out = shell.out.detached();
    // The review names the account's IDs, so it stays out of the table that gets pasted.
    out.review_on_stderr(review(&trial, &fleet_run::destination(&member)));
    if !out.is_intact() {
        return Ok(Exit::Failed);
    }
    let mut prompt = TerminalPrompt::new()?;
    let target = fleet_run::target(&member);
    if args.is_unattended {
        out.note(plain(format!("Target: {target}")));
    } else {
        prompt.consent(&format!("Run this test in {target}?"), Agreement::Yes).await?;
    }

    let tried = try_each(&mut trial, &mut prompt).await;
    let cleaned = trial.clean_up().await;
    let is_aws = session.endpoint().is_none() && !session.options.source.is_demo();
    let server = if is_aws { "AWS" } else { "a stand-in or another endpoint" };
    out.prose([plain(format!("sgtui {} against {server}, {}", env!("CARGO_PKG_VERSION"), session.region()))]);
    let checks = [(member.name.clone(), trial.checks.clone())];
    let exit = out.reply(|reply| doctor::show(&checks, Spread::OneSite, reply));
    match (tried, cleaned) {
        (Ok(()), Ok(())) => Ok(exit),
        (Err(failure), Ok(())) => Err(Failure::failed(format!("{failure}. No scratch group is left"))),
        (tried, Err(left_behind)) => {
            if let Err(failure) = tried {
                out.failure(&failure);
            }
            out.failure(&left_behind);
            Ok(Exit::Incomplete)
        }
    }
}

fn review(trial: &WriteTrial, destination: &CliTarget) -> Vec<Line> {
    let mut lines = Vec::new();
    for (payload, number) in trial.payloads.iter().zip(1..) {
        lines.push(line(Tone::Strong, format!("{number}. {}", payload.call.action())));
        lines.extend(PayloadView::Body.lines(&payload.body, destination));
    }
    let name = trial.scratch_name();
    let calls = count(trial.payloads.len(), "call");
    lines.push(Line::default());
    lines.push(plain(format!(
        "This creates a group and a prefix list named {name}, tries {calls} on them, and deletes them. Nothing uses them."
    )));
    lines
}

async fn try_each(trial: &mut WriteTrial<'_>, prompt: &mut TerminalPrompt) -> Result<(), Failure> {
    // Creating is not interrupted, so that the group's ID is known when it has to go.
    trial.create().await?;
    tokio::select! {
        biased;
        _ = prompt.signal() => Err(Failure::failed("stopped on request")),
        tried = trial.run_probes() => tried,
    }
}
