//! `history` and `undo`.

use clap::Args;

use super::args::{Format, ThenApply};
use super::{Context, Exit, Outcome};
use crate::model::time;
use crate::present::{self, json, plain};
use crate::rollout::Run;
use crate::workflow::fleet::{Fleet, RunHistory, RunScope};

#[derive(Debug, Args)]
pub struct HistoryArgs {
    /// A run's number, or for one over many sites its name, such as f1
    pub run: Option<String>,
}

pub async fn run(context: &Context, args: HistoryArgs) -> Outcome {
    let out = &context.out;
    context.recover().await?;
    let sites = Fleet::of_session(&context.session).await?;
    let history = RunHistory::new(&context.session.options, &sites, RunScope::OneSite);
    let runs: Vec<Run> = match &args.run {
        Some(name) => history.find(name)?.runs().cloned().collect(),
        None => {
            let list = history.list();
            for failure in list.unreadable() {
                out.error(&failure.message);
            }
            list.site_runs().into_iter().map(|(_, run)| run).collect()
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
    let sites = Fleet::of_session(&context.session).await?;
    let undoing = RunHistory::new(&context.session.options, &sites, RunScope::OneSite).undoing(id)?;
    context.out.notes(undoing.notes.iter().map(plain));
    for run in undoing.runs.iter().flat_map(|run| run.runs()) {
        context.out.note(plain("Undoing run").then(present::run::headline(run)));
    }
    let Some((_, intent)) = undoing.intents.sites.first() else { return Ok(Exit::Done) };
    context.stage(intent, then).await
}
