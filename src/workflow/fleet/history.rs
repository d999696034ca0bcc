//! The one history of a command's sites. An entry is a site's own run, or a run over many sites.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Fleet, Member, SiteError};
use crate::engine::RunCause;
use crate::model::text::some_of;
use crate::model::{Failure, FleetRunId, RunId, SiteName};
use crate::rollout::{Decision, Run, RunName, RunRecord, SitePart};
use crate::workflow::{SessionOptions, Spread};

/// The past runs of some sites. Each question reads the journals afresh.
///
/// Unless a fleet was asked for, only this site's part of a run over many sites is seen, under its own number.
#[derive(Clone, Copy)]
pub struct RunHistory<'a> {
    pub(super) options: &'a SessionOptions,
    pub(super) fleet: &'a Fleet<()>,
}

/// Runs, newest first. A journal that cannot be read is an error in its place.
#[derive(Clone, Debug, Default)]
pub struct RunList(pub Vec<Result<RunRecord, Failure>>);

impl RunList {
    pub fn runs(&self) -> impl Iterator<Item = &RunRecord> {
        self.0.iter().flatten()
    }

    pub fn unreadable(&self) -> impl Iterator<Item = &Failure> {
        self.0.iter().filter_map(|entry| entry.as_ref().err())
    }

    /// Each site's part of each run.
    pub fn site_runs(&self) -> Vec<(SiteName, Run)> {
        let parts = self.runs().flat_map(|run| &run.parts);
        parts.filter_map(|part| Some((part.name.clone(), part.run()?.clone()))).collect()
    }
}

/// One journal, and where it belongs in the history.
struct DatedJournal<'a> {
    member: &'a Member,
    time: Timestamp,
    run: Result<Run, Failure>,
}

impl<'a> RunHistory<'a> {
    pub fn new(options: &'a SessionOptions, fleet: &'a Fleet<()>) -> Self {
        Self { options, fleet }
    }

    fn members(&self) -> impl Iterator<Item = &'a Member> + use<'a> {
        self.fleet.sites.iter().map(|(member, ())| member)
    }

    /// Every run, reverts included. A run over many sites has only its parts at these sites.
    pub fn list(&self) -> RunList {
        let mut entries: Vec<Result<RunRecord, Failure>> = Vec::new();
        let mut positions: BTreeMap<FleetRunId, usize> = BTreeMap::new();
        for DatedJournal { member, run, .. } in self.journals() {
            let run = match run {
                Ok(run) => run,
                Err(failure) => {
                    entries.push(Err(failure));
                    continue;
                }
            };
            let RunName::Fleet(id) = self.name_of(&run) else {
                entries.push(Ok(RunRecord::of_site(member.name.clone(), run)));
                continue;
            };
            let position = *positions.entry(id).or_insert_with(|| {
                entries.push(Ok(self.without_parts(id, &run)));
                entries.len() - 1
            });
            if let Ok(entry) = &mut entries[position] {
                entry.parts.push(SitePart { name: member.name.clone(), run: Ok(Some(run)) });
            }
        }
        for entry in entries.iter_mut().flatten() {
            entry.parts.sort_by_cached_key(|part| part.name.rank());
        }
        RunList(entries)
    }

    /// Newest first. The runs of one site keep the order of their numbers, even if the clock has stepped back.
    fn journals(&self) -> Vec<DatedJournal<'a>> {
        let mut journals = Vec::new();
        for member in self.members() {
            // A journal that cannot be read may be as new as the one after it.
            let mut time = Timestamp::MAX;
            for run in member.workspace.history() {
                if let Ok(run) = &run {
                    time = time.min(run.started);
                }
                journals.push(DatedJournal { member, time, run });
            }
        }
        journals.sort_by_key(|journal| Reverse(journal.time));
        journals
    }

    fn name_of(&self, run: &Run) -> RunName {
        match self.fleet.spread {
            Spread::OneSite => RunName::Own(run.id),
            Spread::Regions | Spread::Accounts => RunName::of(run.id, run.fleet),
        }
    }

    /// If the record of the whole run is gone, one of its parts stands in for it.
    fn without_parts(&self, id: FleetRunId, part: &Run) -> RunRecord {
        let (started, digest) = match self.options.folders().fleet_runs().outline(id) {
            Ok(outline) => (outline.started, outline.digest),
            Err(_) => (part.started, part.digest.clone()),
        };
        RunRecord { id: RunName::Fleet(id), started, digest, parts: Vec::new() }
    }

    /// An entry of the list, with its parts at every site, also outside this fleet.
    pub(super) fn whole(&self, entry: &RunRecord) -> Result<RunRecord, Failure> {
        match entry.id {
            RunName::Own(_) => Ok(entry.clone()),
            RunName::Fleet(id) => Ok(self.options.folders().fleet_runs().read(id)?),
        }
    }

    /// The run that is called `name`, such as `7` or `f2`.
    pub fn find(&self, name: &str) -> Result<RunRecord, Failure> {
        let found = match RunName::parse(name) {
            Some(RunName::Own(id)) => self.find_own(id)?,
            Some(RunName::Fleet(id)) => self.find_over_many(id)?,
            None => None,
        };
        found.ok_or_else(|| {
            Failure::refused(format!("there is no run {name} in {}. Run history to see the runs", self.place()))
        })
    }

    fn find_own(&self, id: RunId) -> Result<Option<RunRecord>, Failure> {
        SiteError::any(
            &self.fleet.missed,
            &format!("sgtui cannot tell which run {id} you mean, because some accounts or regions could not be read"),
        )?;
        let mut holders: Vec<&Member> =
            self.members().filter(|member| member.workspace.scope.runs().ids().contains(&id)).collect();
        // A fleet's history lists a part of a run over many sites under that run's name, so no number means it.
        let is_own_run =
            |member: &&Member| !member.workspace.scope.runs().read(id).is_ok_and(|run| run.fleet.is_some());
        if holders.iter().any(is_own_run) {
            holders.retain(is_own_run);
        }
        match holders[..] {
            [] => Ok(None),
            [member] => Ok(Some(RunRecord::of_site(member.name.clone(), member.workspace.scope.runs().read(id)?))),
            _ => Err(Failure::usage(format!(
                "every account and region numbers its own runs, and there is a run {id} in {}. Choose one with \
                 --accounts and --regions",
                some_of(holders.iter().map(|member| &member.name), 5)
            ))),
        }
    }

    fn find_over_many(&self, id: FleetRunId) -> Result<Option<RunRecord>, Failure> {
        if !self.fleet.spread.is_fleet() {
            let is_its_part = |entry: &&RunRecord| entry.site_runs().any(|run| run.fleet == Some(id));
            return Ok(self.list().runs().find(is_its_part).cloned());
        }
        let folders = self.options.folders();
        if !folders.fleet_runs().ids().contains(&id) {
            return Ok(None);
        }
        Ok(Some(folders.fleet_runs().read(id)?))
    }

    /// The run that `confirm` means: the one that is called `name`, or else the one that waits to be kept.
    pub fn waiting(&self, name: Option<&str>, wanted: Decision) -> Result<RunRecord, Failure> {
        let found = self.waiting_here(name);
        // With a run that waits here, the failure says which one to name.
        if found.is_err() && !self.all_waiting().is_empty() {
            return found;
        }
        self.check_no_timer_elsewhere(found.as_ref().ok(), name, wanted)?;
        let found = found?;
        if name.is_none() {
            self.check_no_newer_run_is_meant(&found, wanted)?;
        }
        Ok(found)
    }

    fn waiting_here(&self, name: Option<&str>) -> Result<RunRecord, Failure> {
        let mut waiting = self.all_waiting();
        let Some(name) = name else {
            return match &waiting[..] {
                [] => self.just_decided(),
                [only] => self.whole(only),
                several => {
                    let names = some_of(several.iter().map(|run| self.full_name(run)), 20);
                    Err(Failure::refused(format!(
                        "several runs wait to be kept: {names}. Give the number of the one you mean"
                    )))
                }
            };
        };

        let run = self.find(name)?;
        if !run.has_window() {
            let id = run.id;
            return Err(Failure::refused(format!(
                "run {id} has no timer, so there is nothing to keep or revert. To take it back, run undo {id} \
                 with the same flags"
            )));
        }
        // Only the ledger can tell whether the revert of a version 1 run has begun.
        waiting.retain(|other| other.id == run.id && matches!(run.id, RunName::Own(_)));
        Ok(waiting.pop().unwrap_or(run))
    }

    /// A bare `confirm` is meant for the user's newest run, so it must not decide or report an older run in its place.
    /// Only a run with a timer can be kept, but any run may be the one that the user wants reverted.
    fn check_no_newer_run_is_meant(&self, found: &RunRecord, wanted: Decision) -> Result<(), Failure> {
        let list = self.list();
        let mut newer = list.runs().filter(|run| run.cause() == RunCause::User && run.started > found.started);
        let may_be_meant = |run: &&RunRecord| match wanted {
            Decision::Kept => run.has_window(),
            Decision::Reverted => true,
        };
        let Some(newest) = newer.find(may_be_meant) else { return Ok(()) };

        let name = self.full_name(newest);
        let mut message = if newest.decision() == Some(Decision::Reverted) {
            format!("run {name} has already been reverted")
        } else if newest.decision() == Some(Decision::Kept) {
            format!("run {name} is already kept. To take it back, run undo {} with the same flags", newest.id)
        } else if newest.may_have_changed_anything() {
            format!("your last run, {name}, has no timer running. To take it back, run undo with the same flags")
        } else {
            format!("your last run, {name}, changed nothing")
        };
        if found.site_runs().any(|part| part.revert_due().is_some()) {
            let id = found.id;
            let flag = if wanted == Decision::Reverted { " --revert" } else { "" };
            message += &format!(
                ". An older run, {id}, still waits. If you mean the older run, run confirm {id}{flag} with the same flags"
            );
        }
        Err(Failure::refused(message))
    }

    /// A run over many sites comes once, with only the first of its parts.
    fn all_waiting(&self) -> Vec<RunRecord> {
        let mut waiting: Vec<RunRecord> = Vec::new();
        for member in self.members() {
            for run in member.workspace.ledger(member.session.now().wall).waiting() {
                let id = self.name_of(run);
                let is_listed = matches!(id, RunName::Fleet(_)) && waiting.iter().any(|other| other.id == id);
                if !is_listed {
                    waiting.push(RunRecord { id, ..RunRecord::of_site(member.name.clone(), run.clone()) });
                }
            }
        }
        waiting
    }

    /// Silence must not pass for "kept" when the countdown has just run out.
    fn just_decided(&self) -> Result<RunRecord, Failure> {
        SiteError::any(&self.fleet.missed, "sgtui cannot tell whether a run waits to be kept")?;
        let list = self.list();
        let mut recent = list.runs().filter(|run| run.cause() == RunCause::User || run.has_window()).take(2);
        match recent.find(|run| run.decision().is_some()) {
            Some(run) => self.whole(run),
            None => Err(Failure::refused(format!(
                "no run waits to be kept in {}. A colleague's run can be kept only on their machine",
                self.place()
            ))),
        }
    }

    /// On a fleet, a site's own run is named with its site.
    pub(super) fn full_name(&self, run: &RunRecord) -> String {
        match (self.fleet.spread, run.id, run.parts.first()) {
            (Spread::Regions | Spread::Accounts, RunName::Own(id), Some(part)) => format!("{id} of {}", part.name),
            _ => run.id.to_string(),
        }
    }

    pub(super) fn place(&self) -> &'static str {
        match self.fleet.spread {
            Spread::OneSite => "this account and region",
            Spread::Regions | Spread::Accounts => "these accounts and regions",
        }
    }
}
