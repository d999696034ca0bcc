//! Guards against a forgotten flag. Each site numbers its own runs, so without the flags of the run that the user has
//! in mind, `undo` and `confirm` would find another run and report success.

use super::RunHistory;
use crate::engine::RunCause;
use crate::model::{Failure, Site};
use crate::rollout::{Decision, Run, RunRecord};

impl RunHistory<'_> {
    /// The sites that the command's flags leave out, and at which this user has made a run.
    fn other_sites(&self) -> Vec<Site> {
        let Some((member, ())) = self.fleet.sites.first() else { return Vec::new() };
        let is_chosen = |site: &Site| self.fleet.sites.iter().any(|(member, ())| member.name.site == *site);
        let mut sites = self.options.folders().sites_with_runs();
        sites.retain(|site| site.endpoint == member.name.site.endpoint && !is_chosen(site));
        sites
    }

    /// The user's runs at other sites that began after `here`, newest first.
    fn newer_runs_elsewhere(&self, here: &RunRecord) -> Vec<Run> {
        let mut runs = Vec::new();
        for site in self.other_sites() {
            let journals = self.options.folders().scope(site).runs();
            let newest_first = journals.ids().into_iter().rev().filter_map(|id| journals.read(id).ok());
            runs.extend(newest_first.take_while(|run| run.started > here.started));
        }
        runs.retain(|run| run.cause == RunCause::User && !is_part_of(run, here));
        runs.sort_by_key(|run| std::cmp::Reverse(run.started));
        runs
    }

    fn runs_waiting_elsewhere(&self) -> Vec<Run> {
        let now = self.options.environment.clock.now().wall;
        let mut runs = Vec::new();
        for site in self.other_sites() {
            let ledger = self.options.folders().scope(site).runs().ledger(None, now);
            runs.extend(ledger.waiting().cloned());
        }
        runs
    }

    /// `--region` rules out other regions, and `--profile` other accounts.
    fn flags_rule_out(&self, site: &Site) -> bool {
        let target = &self.options.target;
        let is_same_account = self.fleet.sites.iter().any(|(member, ())| member.name.site.account == site.account);
        let is_other_region = target.region.as_ref().is_some_and(|region| *region != site.region);
        is_other_region || (target.profile.is_some() && !is_same_account)
    }

    /// The end of some advice, with which a command can only mean `own` and not `other`.
    pub(super) fn flags_for_own(&self, own: &Site, other: &Site) -> String {
        if self.fleet.spread.is_fleet() {
            return " with the flags that you gave now".to_owned();
        }
        let region = &own.region;
        let flags = match &self.options.target.profile {
            Some(profile) => format!(" --profile {} --region {region}", shlex::try_quote(profile).unwrap_or_default()),
            None if *region == other.region => format!(" --accounts {} --regions {region}", own.account),
            None => format!(" --region {region}"),
        };
        if self.options.source.is_demo() { flags + " --demo" } else { flags }
    }

    /// Whether a command that names no run may be meant for this run at another site. A fleet takes several flags, of
    /// which one is easily forgotten.
    fn may_be_meant(&self, run: &Run) -> bool {
        run.fleet.is_some() || self.fleet.spread.is_fleet() || !self.flags_rule_out(&run.site)
    }

    /// For an `undo` in a shell that names a run by its number. Another site may have a newer run of that number.
    pub fn check_number_is_clear(&self, name: &str) -> Result<(), Failure> {
        let here = self.find(name)?;
        let Some(own) = here.site_runs().next() else { return Ok(()) };
        let newer = self.newer_runs_elsewhere(&here);
        let has_that_name = |run: &Run| run.title() == name || run.id.to_string() == name;
        let Some(run) = newer.iter().find(|run| has_that_name(run) && !self.flags_rule_out(&run.site)) else {
            return Ok(());
        };
        Err(Failure::refused(format!(
            "nothing was undone, because there is a run {name} in {}, and a newer run {name} in {}. For the newer run, \
             use {}. For the older one, use undo {name}{}",
            own.site,
            run.site,
            flags_of(run, &own.site),
            self.flags_for_own(&own.site, &run.site)
        )))
    }

    /// For a bare `undo` that would take back `last`.
    pub(super) fn check_no_newer_run_elsewhere(&self, last: &RunRecord) -> Result<(), Failure> {
        let newer = self.newer_runs_elsewhere(last);
        let Some(run) = newer.iter().find(|run| self.may_be_meant(run)) else { return Ok(()) };
        let Some(own) = last.site_runs().next() else { return Ok(()) };
        Err(Failure::refused(format!(
            "nothing was undone, because your last run was in {}. To undo that one, use {}. To undo your older run in \
             {} instead, run undo {}{}",
            run.site,
            flags_of(run, &own.site),
            own.site,
            last.id,
            self.flags_for_own(&own.site, &run.site)
        )))
    }

    /// For a `confirm` that has found `here`, by its `name` or without one.
    pub(super) fn check_no_timer_elsewhere(
        &self,
        here: Option<&RunRecord>,
        name: Option<&str>,
        wanted: Decision,
    ) -> Result<(), Failure> {
        let waiting_here = here.and_then(|run| run.site_runs().find(|part| part.revert_due().is_some()));
        let may_be_meant = |run: &Run| match (name, waiting_here) {
            (Some(name), None) => name == run.title() && !(here.is_some() && self.flags_rule_out(&run.site)),
            (Some(name), Some(_)) => {
                let says_where = self.options.target.region.is_some() || self.flags_rule_out(&run.site);
                name == run.title() && !self.fleet.spread.is_fleet() && !says_where
            }
            (None, None) => true,
            (None, Some(_)) => self.may_be_meant(run),
        };
        let mut candidates = self.runs_waiting_elsewhere();
        if let Some(here) = here {
            candidates.retain(|run| !is_part_of(run, here));
            let newer = self.newer_runs_elsewhere(here);
            candidates.extend(newer.into_iter().filter(|run| run.decision() == Some(Decision::Reverted)));
        }
        let Some(run) = candidates.iter().find(|run| may_be_meant(run)) else { return Ok(()) };

        let title = run.title();
        let site = &run.site;
        let mut message = if run.revert_due().is_some() {
            format!("run {title} waits to be kept in {site}. If you mean that run, add the flags that it had")
        } else {
            format!("your newer run {title} in {site} has already been reverted")
        };
        if let Some(own) = waiting_here {
            // For a run that waits here, the region is enough to say which is meant.
            let revert = if wanted == Decision::Reverted { " --revert" } else { "" };
            let flags = format!("{revert}{}", self.flags_for_own(&own.site, &Site::default()));
            message += &format!(". If you mean the run that waits in {}, run confirm {}{flags}", own.site, own.title());
        }
        Err(Failure::refused(message))
    }
}

/// What it takes to aim a command at a run, from the site `here`.
fn flags_of(run: &Run, here: &Site) -> String {
    let region = &run.site.region;
    match run.fleet {
        Some(_) => "the same account and region flags as that run".to_owned(),
        None if run.site.account == here.account => format!("--region {region}"),
        None => format!("that account's --profile and --region {region}"),
    }
}

fn is_part_of(run: &Run, whole: &RunRecord) -> bool {
    run.fleet.is_some() && whole.site_runs().any(|part| part.fleet == run.fleet)
}
