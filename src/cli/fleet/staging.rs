//! Staging at every site of a fleet, and dropping what is staged there.

use super::apply;
use crate::cli::args::ThenApply;
use crate::cli::sites::Estate;
use crate::cli::{Outcome, staging};
use crate::engine::Intent;
use crate::model::Failure;
use crate::model::text::count;
use crate::present::{fleet_run, json, plain};
use crate::workflow::Destination;
use crate::workflow::fleet::{self, Fleet};

/// What each site is to stage.
pub async fn intents(estate: &Estate, intent: &Intent) -> Result<Fleet<Intent>, Failure> {
    let sites = estate.recovered().await?;
    match intent {
        Intent::Adopt(proposal) => Ok(sites
            .exactly(&proposal.sites(), "the change")?
            .filter_map(|member, ()| Some(Intent::Adopt(proposal.at(&member.name.site).into())))),
        Intent::Import(_) if sites.sites.len() + sites.missed.len() > 1 => {
            Err(Failure::usage("a rules file is for one site; narrow them with --accounts and --regions"))
        }
        _ => fleet::with_intent(sites, intent).await,
    }
}

pub async fn run(estate: &Estate, intent: &Intent, then: &ThenApply) -> Outcome {
    let destination = then.destination()?;
    let intents = intents(estate, intent).await?;
    if destination == Destination::Alone {
        let plan = estate.showing(fleet::prepare_alone(intents, then.consent.confirm)).await?;
        return apply::review_and_apply(estate, plan, &then.consent).await;
    }
    stage(estate, intents).await
}

pub async fn stage(estate: &Estate, intents: Fleet<Intent>) -> Outcome {
    let out = &estate.out;
    let staged = estate.showing(fleet::stage(intents)).await?;
    let mut sites = Vec::new();
    out.notes(fleet_run::notes(&staged.notes(|staged| &staged.staging.notes)));
    for (member, staged) in staged.sites.iter().filter(|(_, staged)| !staged.staging.delta.is_empty()) {
        let (lines, json) = staging::told(staged, estate.now());
        out.prose(lines.into_iter().map(|told| fleet_run::at(&member.name, told)));
        sites.push(json::AtSite::new(&member.name, json));
    }
    let drafts: Vec<_> =
        staged.sites.iter().map(|(_, staged)| staged.staging.changeset.len()).filter(|edits| *edits > 0).collect();
    out.note(plain(match (sites.is_empty(), staged.missed.is_empty()) {
        (true, true) => "Nothing to do.".to_owned(),
        (true, false) => "Nothing to do at the sites that answered.".to_owned(),
        (false, _) => format!(
            "{} staged at {}; nothing was sent. With the same flags, plan reviews and apply sends.",
            count(drafts.iter().sum(), "edit"),
            count(drafts.len(), "site")
        ),
    }));
    out.json(|| json::FleetStaged { sites });
    let exit = out.missed(&staged.missed, "changed");
    for (_, staged) in &staged.sites {
        staged.check_conflicts()?;
    }
    Ok(exit)
}

pub async fn discard(estate: &Estate, ids: &[String]) -> Outcome {
    let sites = estate.recovered().await?;
    let wanted = fleet::named_edits(&sites, ids)?;
    let left = fleet::discard(sites, |edit| wanted.as_ref().is_none_or(|ids| ids.contains(&edit.id()))).await;
    let (discarded, staged) = left.sites.iter().fold((0, 0), |(gone, left), (_, own)| (gone + own.0, left + own.1));
    estate.out.prose([plain(format!("Discarded {}; {staged} left.", count(discarded, "edit")))]);
    estate.out.json(|| json::Discarded { discarded, staged });
    Ok(estate.out.missed(&left.missed, "looked at"))
}
