//! The past runs of a fleet: recovering them, finding one, and taking it back.

use std::collections::BTreeSet;

use super::{Fleet, Member};
use crate::engine::Intent;
use crate::model::{Failure, FleetRunId, SiteName};
use crate::rollout::{FleetRun, Recovery, Run};
use crate::workflow::Options;

/// What starting up found at the sites.
#[derive(Debug, Default)]
pub struct Recovered {
    /// Without the parts of runs over many sites.
    pub sites: Vec<(SiteName, Recovery)>,
    /// Those that were interrupted, or wait to be kept.
    pub runs: Vec<FleetRun>,
    /// Whether some part of those waits although its keeper is gone.
    pub lacks_keeper: bool,
}

/// Gathers what recovering each site came to.
pub fn recover(options: &Options, fleet: Fleet<Recovery>) -> (Fleet<()>, Recovered) {
    let (mut ids, mut sites) = (BTreeSet::new(), Vec::new());
    for (member, recovery) in &fleet.sites {
        let mut recovery = recovery.clone();
        let mut is_its_own = |run: &Run| run.fleet.map(|id| ids.insert(id)).is_none();
        recovery.recovered.retain(&mut is_its_own);
        recovery.waiting.retain(|(run, _)| is_its_own(run));
        sites.push((member.name.clone(), recovery));
    }
    let runs = ids.into_iter().filter_map(|id| options.folders().fleet_runs().read(id).ok()).collect();
    let lacks_keeper = fleet
        .sites
        .iter()
        .flat_map(|(_, found)| &found.waiting)
        .any(|(run, presence)| run.fleet.is_some() && !presence.has_keeper);
    (fleet.filter_map(|_, _| Some(())), Recovered { sites, runs, lacks_keeper })
}

/// The runs over many sites that concern some of these, newest first.
fn runs_at<'a>(options: &Options, fleet: &'a Fleet<()>) -> impl Iterator<Item = Result<FleetRun, Failure>> + use<'a> {
    let folders = options.folders();
    let is_here = |run: &FleetRun| {
        run.parts.iter().any(|part| fleet.sites.iter().any(|(member, ())| member.name.site == part.name.site))
    };
    folders.fleet_runs().ids().into_iter().rev().filter_map(move |id| match folders.fleet_runs().outline(id) {
        Ok(outline) if !is_here(&outline) => None,
        _ => Some(folders.fleet_runs().read(id).map_err(Failure::from))
            .filter(|run| run.as_ref().ok().is_none_or(|run| run.runs().next().is_some())),
    })
}

/// The one with this name, or else the last.
pub fn find_run(options: &Options, fleet: &Fleet<()>, name: Option<&str>) -> Result<FleetRun, Failure> {
    let folders = options.folders();
    match name.map(|name| (name, FleetRunId::parse(name).filter(|id| folders.fleet_runs().ids().contains(id)))) {
        Some((_, Some(id))) => Ok(folders.fleet_runs().read(id)?),
        Some((name, None)) => Err(Failure::refused(format!(
            "there is no run {name} over many sites; those have names like f1, and a site's own run is found at that site"
        ))),
        None => {
            // The site that was missed may be where the last run was.
            super::Miss::any(&fleet.missed, "which run was the last is not known; name it")?;
            runs_at(options, fleet)
                .next()
                .unwrap_or_else(|| Err(Failure::refused("there has been no run over these sites")))
        }
    }
}

/// The same, but by default the one that waits to be kept.
pub fn waiting(options: &Options, fleet: &Fleet<()>, name: Option<&str>) -> Result<FleetRun, Failure> {
    let ledgers = fleet.sites.iter().map(|(member, ())| member.workspace.ledger(member.session.now().wall));
    let ids =
        BTreeSet::from_iter(ledgers.flat_map(|ledger| Vec::from_iter(ledger.waiting().filter_map(|run| run.fleet))));
    if name.is_none() && ids.len() > 1 {
        return Err(Failure::refused(format!("runs {} wait; name one", crate::model::text::some_of(ids, 20))));
    }
    let run = find_run(options, fleet, name.or(ids.first().map(ToString::to_string).as_deref()))?;
    if run.runs().all(|part| part.hold.is_none()) {
        return Err(Failure::refused(format!(
            "run {0} does not wait to be kept; to take it back, use sgtui undo {0}",
            run.id
        )));
    }
    Ok(run)
}

/// Every run of these sites, newest first, with the journals that cannot be read.
pub fn history(fleet: &Fleet<()>) -> (Vec<(SiteName, Run)>, Vec<Failure>) {
    let (mut runs, mut failures) = (Vec::new(), Vec::new());
    for (member, ()) in &fleet.sites {
        member.workspace.history().for_each(|run| {
            run.map_or_else(|failure| failures.push(failure), |run| runs.push((member.name.clone(), run)))
        });
    }
    runs.sort_by_key(|(_, run)| std::cmp::Reverse(run.started));
    (runs, failures)
}

/// Taking back a run over many sites.
pub struct Undoing(Vec<(Member, Run)>);

impl Undoing {
    /// With the intent for each site.
    pub fn of(run: &FleetRun, fleet: Fleet<()>) -> Result<(Self, Fleet<Intent>), Failure> {
        run.parts.iter().try_for_each(|part| part.run.as_ref().map(drop).map_err(Failure::clone))?;
        let sites = Vec::from_iter(run.runs().map(|part| &part.site));
        let fleet = fleet
            .exactly(&sites, &format!("run {}", run.id))?
            .filter_map(|member, ()| run.runs().find(|part| part.site == member.name.site).cloned());
        let undoing = Self(fleet.sites.clone());
        Ok((
            undoing,
            fleet.filter_map(|member, part| {
                part.may_have_changed_anything().then(|| member.workspace.undo_of(&part, member.session.now().wall))
            }),
        ))
    }

    /// Unstages what the run never got to, which the next apply would send while it takes back the rest. Returns how
    /// many edits that was.
    pub fn drop_the_rest(&self) -> Result<usize, Failure> {
        let mut dropped = 0;
        for (member, run) in &self.0 {
            member.workspace.scope.draft().update(|draft| {
                let (before, is_older) =
                    (draft.changeset.len(), |edit: &crate::engine::Edit| edit.staged_at <= run.started);
                let (left, later) = (
                    draft.changeset.only(is_older).left_after(&run.rest()),
                    draft.changeset.only(|edit| !is_older(edit)),
                );
                draft.changeset = left.edits().chain(later.edits()).cloned().collect();
                dropped += before - draft.changeset.len();
            })?;
        }
        Ok(dropped)
    }
}
