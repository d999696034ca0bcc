//! `history`, `undo` and `confirm` on a fleet.

use super::{apply, staging};
use crate::cli::args::{Format, ThenApply};
use crate::cli::attend::attend;
use crate::cli::confirm::ConfirmArgs;
use crate::cli::prompt::Prompt;
use crate::cli::sites::{Estate, Sites};
use crate::cli::{Exit, Outcome};
use crate::model::text::count;
use crate::model::{SiteName, time};
use crate::present::{self, fleet_run, json, plain};
use crate::rollout::{Decision, Role, Run};
use crate::workflow::Destination;
use crate::workflow::fleet::{self, RunHistory, RunList, RunScope};

fn csv_row((name, run): &(SiteName, Run)) -> [String; 10] {
    let reason = run.reason.clone().unwrap_or_default();
    let profile = name.profile.clone().unwrap_or_default();
    let status = present::run::status(run).1.to_owned();
    let fleet_run = run.fleet.map(|id| id.to_string()).unwrap_or_default();
    [
        run.id.to_string(),
        time::rfc3339(run.started),
        status,
        run.actor.clone(),
        reason,
        run.digest.clone(),
        fleet_run,
        run.site.account.to_string(),
        profile,
        run.site.region.clone(),
    ]
}

pub async fn history(estate: &Estate, name: Option<&str>) -> Outcome {
    let out = &estate.out;
    let sites = estate.recovered().await?;
    let history = RunHistory::new(&estate.options, &sites, RunScope::Fleet);
    let one = name.map(|name| history.find(name)).transpose()?;
    let list = one.clone().map_or_else(|| history.list(), |run| RunList(vec![Ok(run)]));
    let runs = list.site_runs();
    for failure in list.unreadable() {
        out.error(&failure.message);
    }
    match (out.format, &one) {
        (Format::Table, Some(run)) => out.lines(fleet_run::summary(run)),
        (Format::Table, None) if runs.is_empty() => out.note(plain("No runs yet at these sites.")),
        (Format::Table, None) => out.table(
            fleet_run::HISTORY,
            fleet_run::by_run(&runs).iter().map(|parts| fleet_run::history_row(parts)).collect(),
        ),
        (Format::Json, Some(run)) => out.json(|| json::FleetRun::new(Some(run))),
        (Format::Json, None) => {
            out.json(|| runs.iter().map(|(name, run)| json::RunAtSite::new(name, run)).collect::<Vec<_>>())
        }
        (Format::Csv, _) => out.csv(
            ["run", "started", "status", "actor", "reason", "digest", "fleet_run", "account_id", "profile", "region"],
            runs.iter().map(csv_row),
        ),
    }
    Ok(out.missed(&sites.missed, "looked at"))
}

pub async fn undo(estate: &Estate, name: Option<&str>, then: &ThenApply) -> Outcome {
    let destination = then.destination()?;
    let sites = estate.recovered().await?;
    let undoing = RunHistory::new(&estate.options, &sites, RunScope::Fleet).undoing(name)?;
    estate.out.notes(undoing.runs.iter().map(|run| {
        let sites = count(run.parts.len(), "site");
        let status = fleet_run::status_of(run).1;
        plain(format!("Undoing run {} of {}, at {sites}: {status}", run.id, time::rfc3339(run.started)))
    }));
    estate.out.notes(undoing.notes.iter().map(plain));
    if destination == Destination::Alone {
        let plan = estate.showing(fleet::prepare_alone(undoing.intents, then.consent.confirm)).await?;
        return apply::review_and_apply(estate, plan, &then.consent).await;
    }
    staging::stage(estate, undoing.intents).await
}

pub async fn confirm(estate: &Estate, args: ConfirmArgs) -> Outcome {
    let out = estate.out.detached();
    let sites = estate.recovered().await?;
    let run = RunHistory::new(&estate.options, &sites, RunScope::Fleet).waiting(args.run.as_deref())?;
    let wanted = if args.revert { Decision::Reverted } else { Decision::Kept };
    // A site that cannot be reached has a keeper of its own, which follows the decision.
    let watch = |link| fleet::watch(run, &sites.sites, Role::Messenger(wanted), link);
    let verdict = attend(Sites::Many(estate), &mut Prompt::new()?, watch).await.0?;
    out.prose(fleet_run::verdict(&verdict));
    if let Some(decision) = verdict.run.decision() {
        let skipped = verdict.run.runs().flat_map(|run| run.skipped.clone()).collect();
        out.json(|| json::Confirmed { run: verdict.run.id.to_string(), decision, skipped });
    }
    let has_all = out.missed(&sites.missed, "reached") == Exit::Done;
    Ok(if verdict.run.decision() == Some(wanted) && has_all { Exit::Done } else { Exit::Incomplete })
}
