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
use crate::workflow::fleet::{self, Undoing};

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
    let one = name.map(|name| fleet::find_run(&estate.options, &sites, Some(name))).transpose()?;
    let (runs, unreadable) = match &one {
        Some(run) => {
            (run.parts.iter().filter_map(|part| Some((part.name.clone(), part.run()?.clone()))).collect(), Vec::new())
        }
        None => fleet::history(&sites),
    };
    for failure in unreadable.iter() {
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
    let (undoing, intents) = Undoing::of(&estate.options, sites, name)?;
    estate.out.notes(undoing.runs.iter().map(|run| {
        let sites = count(run.parts.len(), "site");
        let status = fleet_run::status_of(run).1;
        plain(format!("Undoing run {} of {}, at {sites}: {status}", run.id, time::rfc3339(run.started)))
    }));
    let drop_the_rest = || {
        let dropped = Some(undoing.drop_the_rest()?).filter(|dropped| *dropped > 0);
        estate
            .out
            .notes(dropped.map(|dropped| plain(format!("Unstaged {} that it never got to.", count(dropped, "edit")))));
        Ok(())
    };
    if destination == Destination::Alone {
        let plan = estate.showing(fleet::prepare_alone(intents, then.consent.confirm)).await?;
        return apply::review_and_apply(estate, plan, &then.consent, drop_the_rest).await;
    }
    drop_the_rest()?;
    staging::stage(estate, intents).await
}

pub async fn confirm(estate: &Estate, args: ConfirmArgs) -> Outcome {
    let out = estate.out.detached();
    let sites = estate.recovered().await?;
    let run = fleet::waiting(&estate.options, &sites, args.run.as_deref())?;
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
