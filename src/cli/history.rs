//! `history` and `undo`.

use clap::Args;

use super::args::{Format, ThenApply};
use super::{Context, Exit, Outcome};
use crate::model::time;
use crate::present::{self, json, plain};
use crate::rollout::Run;

#[derive(Debug, Args)]
pub struct HistoryArgs {
    /// A run's number, or for one over many sites its name, such as f1
    pub run: Option<String>,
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
        (Format::Json, Some(_)) => out.json(|| json::Run::new(&runs[0])),
        (Format::Json, None) => out.json(|| runs.iter().map(json::Run::new).collect::<Vec<_>>()),
        (Format::Csv, _) => {
            let row = |run: &Run| {
                let status = present::run::status(run).1.to_owned();
                let reason = run.reason.clone().unwrap_or_default();
                [run.id.to_string(), time::rfc3339(run.started), status, run.actor.clone(), reason, run.digest.clone()]
            };
            out.csv(["run", "started", "status", "actor", "reason", "digest"], runs.iter().map(row));
        }
    }
    Ok(Exit::Done)
}

pub async fn undo(context: &Context, id: Option<&str>, then: &ThenApply) -> Outcome {
    context.recover().await?;
    let workspace = context.session.workspace().await?;
    let run = workspace.find_run(id)?;
    context.out.note(plain("Undoing run").then(present::run::headline(&run)));
    context.stage(&workspace.undo_of(&run, context.session.now().wall), then).await
}
