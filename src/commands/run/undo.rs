//! `undo`: stages the reverse of a run.

use clap::Args;

use super::{history_of, sites_of_run};
use crate::commands::edit::ThenApply;
use crate::engine::Intent;
use crate::model::text::count;
use crate::model::{Failure, time};
use crate::present::{self, Line, fleet_run, plain};
use crate::rollout::{RunName, RunRecord};
use crate::workflow::Sites;
use crate::workflow::fleet::Fleet;

#[derive(Debug, Args)]
pub struct UndoArgs {
    /// The run's number or name; by default your last run
    pub run: Option<String>,
    #[command(flatten)]
    pub then: ThenApply,
}

/// What each site is to stage, and the lines that say which runs that takes back.
pub async fn intents(sites: &Sites, run: Option<&str>) -> Result<(Fleet<Intent>, Vec<Line>), Failure> {
    let members = sites_of_run(sites, run).await?;
    let undoing = history_of(sites, &members).undoing(run)?;
    let mut lines: Vec<Line> = undoing.notes.iter().map(plain).collect();
    lines.extend(undoing.runs.iter().map(heading));
    Ok((undoing.intents, lines))
}

fn heading(run: &RunRecord) -> Line {
    if let (RunName::Own(_), Some(own)) = (run.id, run.site_runs().next()) {
        return plain("Undoing run").then(present::run::headline(own));
    }
    let sites = count(run.parts.len(), "site");
    let status = fleet_run::status_of(run).word();
    plain(format!("Undoing run {} of {}, at {sites}: {status}", run.id, time::rfc3339(run.started)))
}
