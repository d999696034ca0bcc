//! `undo`: stages the reverse of a run.

use std::collections::BTreeSet;

use clap::Args;

use super::{history_of, sites_of_run};
use crate::commands::edit::ThenApply;
use crate::engine::Intent;
use crate::model::text::{count, some_of};
use crate::model::{Failure, Site, time};
use crate::present::run::RunStatusLabel;
use crate::present::{Line, fleet_run, plain};
use crate::rollout::RunRecord;
use crate::workflow::Sites;
use crate::workflow::fleet::Fleet;

#[derive(Debug, Args)]
pub struct UndoArgs {
    /// The run's number or name; by default your last run
    pub run: Option<String>,
    #[command(flatten)]
    pub then: ThenApply,
}

/// For a shell, where a forgotten flag leads to another site. The console shows which site it is at.
pub async fn check_site_is_clear(sites: &Sites, run: Option<&str>) -> Result<(), Failure> {
    let Some(name) = run else { return Ok(()) };
    if sites.spread().is_fleet() {
        return Ok(());
    }
    let members = sites.members().await?;
    history_of(sites, &members).check_number_is_clear(name)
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
    let steps = || run.site_runs().flat_map(|part| &part.steps);
    let changes = count(steps().map(|step| step.effects.len()).sum(), "change");
    let resources: BTreeSet<&str> = steps().map(|step| step.label.as_str()).collect();
    let mut heading =
        format!("This undoes run {} of {}: {changes} to {}", run.id, time::rfc3339(run.started), some_of(resources, 3));
    if run.parts.len() > 1 {
        heading += &format!(", in {}", Site::count(run.parts.iter().map(|part| &part.name.site)));
    }
    if let Some(reason) = run.site_runs().find_map(|part| part.reason.as_ref()) {
        heading += &format!(" ({reason})");
    }
    let status = fleet_run::status_of(run);
    if status != RunStatusLabel::Applied {
        heading += &format!(". Its status is: {}", status.word());
    }
    plain(heading + ".")
}
