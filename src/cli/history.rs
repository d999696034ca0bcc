//! `history` and `undo`.

use clap::Args;
use serde_json::{Value, json};

use super::args::{Format, ThenApply};
use super::output::{optional, text};
use super::{Context, Exit, Outcome, plan};
use crate::model::time;
use crate::present::{self, plain};
use crate::store::Run;

#[derive(Debug, Args)]
pub struct HistoryArgs {
    /// A run's number
    run: Option<String>,
}

pub fn run_json(run: &Run) -> Value {
    let calls = run.steps.iter().map(|step| {
        json!({
            "action": step.action,
            "body": step.body,
            "outcome": step.outcome,
            "confirmed": step.is_confirmed,
            "request_id": step.request_id,
            "error": step.error,
            "changes": step.effects.iter().map(|change| plan::change_json(change, step.new_group.as_ref().unwrap_or(&step.group), &step.group_name)).collect::<Vec<_>>(),
        })
    });
    json!({
        "run": run.id,
        "status": present::run::status(run).1,
        "started": time::rfc3339(run.started),
        "actor": run.actor,
        "account": run.account,
        "region": run.region,
        "reason": run.reason,
        "digest": run.digest,
        "reverts": run.reverts,
        "calls": calls.collect::<Vec<_>>(),
    })
}

pub async fn run(context: &Context, args: HistoryArgs) -> Outcome {
    let out = &context.out;
    context.recover().await?;
    let workspace = context.session.workspace().await?;
    let runs: Vec<Run> = match &args.run {
        Some(id) => vec![workspace.find_run(Some(id))?],
        None => {
            workspace.history().filter_map(|run| run.inspect_err(|failure| out.error(&failure.message)).ok()).collect()
        }
    };
    match (out.format, &args.run) {
        (Format::Table, Some(_)) => out.lines(runs.iter().flat_map(present::run::summary)),
        (Format::Table, None) if runs.is_empty() => out.note(plain("No runs yet in this account and region.")),
        (Format::Table, None) => out.lines(runs.iter().map(present::run::headline)),
        (Format::Json, Some(_)) => out.json(|| run_json(&runs[0])),
        (Format::Json, None) => out.json(|| runs.iter().map(run_json).collect()),
        (Format::Csv, _) => {
            let records = runs.iter().map(|run| {
                [
                    text(&run.id),
                    text(time::rfc3339(run.started)),
                    text(present::run::status(run).1),
                    text(&run.actor),
                    optional(run.reason.as_ref()),
                    text(&run.digest),
                ]
            });
            out.records(&["run", "started", "status", "actor", "reason", "digest"], records);
        }
    }
    Ok(Exit::Done)
}

pub async fn undo(context: &Context, id: Option<&str>, then: &ThenApply) -> Outcome {
    context.recover().await?;
    let run = context.session.workspace().await?.find_run(id)?;
    context.out.note(plain("Undoing run").then(present::run::headline(&run)));
    context.conclude(context.session.stage_undo(&run, then.destination()?).await?, then).await
}
