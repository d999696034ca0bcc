//! The past runs of a fleet: recovering them, finding one, and taking it back.

use std::collections::BTreeSet;

use super::{Fleet, Member};
use crate::engine::{Edit, Intent, Undo};
use crate::model::{Failure, FleetRunId, RunId, SiteName};
use crate::rollout::{FleetRun, Purpose, Recovery, Run};
use crate::store::Scope;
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
    let mut ids = BTreeSet::new();
    let mut sites = Vec::new();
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
    let ids: BTreeSet<_> =
        ledgers.flat_map(|ledger| ledger.waiting().filter_map(|run| run.fleet).collect::<Vec<_>>()).collect();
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
    let mut runs = Vec::new();
    let mut failures = Vec::new();
    for (member, ()) in &fleet.sites {
        for run in member.workspace.history() {
            run.map_or_else(|failure| failures.push(failure), |run| runs.push((member.name.clone(), run)))
        }
    }
    runs.sort_by_key(|(_, run)| std::cmp::Reverse(run.started));
    (runs, failures)
}

/// Whether `later` did nothing but what `earlier` had left staged.
fn finishes(later: &FleetRun, earlier: &FleetRun) -> bool {
    let is_its_rest = |part: &Run| {
        let rest = earlier.runs().find(|own| own.site == part.site).map(Run::unsent).unwrap_or_default();
        matches!(part.purpose, Purpose::Staged)
            && part.steps.iter().flat_map(|step| &step.effects).all(|change| rest.contains(change))
    };
    later.runs().all(is_its_rest) && !earlier.runs().any(Run::is_taken_back)
}

/// Taking back runs over many sites.
pub struct Undoing {
    /// Oldest first.
    pub runs: Vec<FleetRun>,
    members: Vec<(Member, ())>,
}

impl Undoing {
    /// Of the run with this name, or else of the last with those that it finished. With the intent for each site.
    pub fn of(options: &Options, fleet: Fleet<()>, name: Option<&str>) -> Result<(Self, Fleet<Intent>), Failure> {
        let mut runs = vec![find_run(options, &fleet, name)?];
        for earlier in runs_at(options, &fleet).skip(1).map_while(|run| run.ok().filter(|_| name.is_none())) {
            if !finishes(&runs[0], &earlier) {
                break;
            }
            runs.insert(0, earlier);
        }
        runs.iter()
            .flat_map(|run| &run.parts)
            .try_for_each(|part| part.run.as_ref().map(drop).map_err(Failure::clone))?;
        let sites =
            Vec::from_iter(runs.iter().flat_map(FleetRun::runs).map(|part| &part.site).collect::<BTreeSet<_>>());
        let fleet = fleet.exactly(&sites, &format!("run {}", runs[0].id))?;
        let undoing = Self { runs, members: fleet.sites.clone() };
        let intents = fleet.filter_map(|member, ()| {
            let parts = undoing.parts_at(member).filter(|part| part.may_have_changed_anything());
            let undos = parts
                .map(|part| member.workspace.scope.runs().ledger(Some(part.id), member.session.now().wall).undo(part));
            undos.reduce(|first, next| Undo { landed: [first.landed, next.landed].concat(), ..first }).map(Intent::Undo)
        });
        Ok((undoing, intents))
    }

    fn parts_at<'a>(&'a self, member: &'a Member) -> impl Iterator<Item = &'a Run> {
        self.runs.iter().flat_map(FleetRun::runs).filter(|part| part.site == member.name.site)
    }

    /// Returns how many edits that was.
    pub fn drop_the_rest(&self) -> Result<usize, Failure> {
        self.members
            .iter()
            .flat_map(|(member, ())| self.parts_at(member).map(|part| drop_rest(&member.workspace.scope, part)))
            .sum()
    }
}

/// Unstages what the run never got to. The next apply would send that, and so make the change at some sites only.
fn drop_rest(scope: &Scope, run: &Run) -> Result<usize, Failure> {
    let mut dropped = 0;
    let is_older = |edit: &Edit| edit.staged_at <= run.started;
    if !run.is_complete() {
        scope.draft().update(|draft| {
            let left = draft.changeset.only(is_older).left_after(&run.rest());
            let later = draft.changeset.only(|edit| !is_older(edit));
            dropped = draft.changeset.len() - left.len() - later.len();
            draft.changeset = left.edits().chain(later.edits()).cloned().collect();
        })?;
    }
    Ok(dropped)
}

/// Sites that a run never reached have no keeper, so that of the first site sees to them. A revert does not fail over it.
pub(in crate::workflow) fn drop_rest_of_reverted(options: &Options, scope: &Scope, run: RunId) -> Option<()> {
    let folders = options.folders();
    let id = scope.runs().read(run).ok()?.fleet?;
    folders.fleet_runs().outline(id).ok()?.parts.first().filter(|first| first.name.site == scope.site)?;
    for part in folders.fleet_runs().read(id).ok()?.runs() {
        drop(drop_rest(&folders.scope(part.site.clone()), part));
    }
    Some(())
}
