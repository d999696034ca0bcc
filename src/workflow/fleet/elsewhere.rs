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

    /// `--region` says where the user means. `--profile` alone leaves open the other regions of its account.
    fn flags_rule_out(&self, site: &Site) -> bool {
        let target = &self.options.target;
        let is_same_account = self.fleet.sites.iter().any(|(member, ())| member.name.site.account == site.account);
        target.region.is_some() || (target.profile.is_some() && !is_same_account)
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
        let flags = match (run.site.account == own.site.account, run.site.region == own.site.region) {
            (true, _) => format!("--region {}", run.site.region),
            (false, true) => "the --profile of that account".to_owned(),
            (false, false) => format!("the --profile of that account, and --region {}", run.site.region),
        };
        Err(Failure::refused(format!(
            "nothing was undone, because there is a run {name} in {}, and a newer run {name} in {}. For the newer \
             run, add {flags}. For the older run, add only --region {}",
            own.site, run.site, own.site.region
        )))
    }

    /// For a bare `undo` that would take back `last`.
    pub(super) fn check_no_newer_run_elsewhere(&self, last: &RunRecord) -> Result<(), Failure> {
        let newer = self.newer_runs_elsewhere(last);
        let Some(run) = newer.iter().find(|run| self.may_be_meant(run)) else { return Ok(()) };
        let own_site = last.site_runs().next().map(|part| &part.site);
        let here = own_site.map(|site| format!(" in {site}")).unwrap_or_default();
        let own_flags = match own_site {
            Some(site) if !self.fleet.spread.is_fleet() => format!(" --region {}", site.region),
            _ => String::new(),
        };
        let flags = if run.fleet.is_some() {
            "the same account and region flags as it had".to_owned()
        } else {
            format!("--region {}, and with any --profile that you used then", run.site.region)
        };
        Err(Failure::refused(format!(
            "nothing was undone, because your last run was in {}. To undo that one, repeat this command with {flags}. \
             To undo your older run{here} instead, run `undo {}{own_flags}`",
            run.site, last.id
        )))
    }

    /// For a `confirm` that has found `here`, by its `name` or without one.
    pub(super) fn check_no_timer_elsewhere(&self, here: Option<&RunRecord>, name: Option<&str>) -> Result<(), Failure> {
        let waiting_here = here.and_then(|run| run.site_runs().find(|part| part.revert_due().is_some()));
        let may_be_meant = |run: &Run| match (name, waiting_here) {
            (Some(name), None) => name == run.title() && !(here.is_some() && self.flags_rule_out(&run.site)),
            (Some(name), Some(_)) => {
                name == run.title() && !self.fleet.spread.is_fleet() && !self.flags_rule_out(&run.site)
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
            format!("run {title} waits to be kept in {site}. If you mean that run, use the same flags as it had")
        } else {
            format!("your newer run {title} in {site} has already been reverted")
        };
        if let Some(own) = waiting_here {
            let region = &own.site.region;
            let flags = if self.fleet.spread.is_fleet() { String::new() } else { format!(" --region {region}") };
            message += &format!(". If you mean the run that waits in {}, run confirm {}{flags}", own.site, own.title());
        }
        Err(Failure::refused(message))
    }
}

fn is_part_of(run: &Run, whole: &RunRecord) -> bool {
    run.fleet.is_some() && whole.site_runs().any(|part| part.fleet == run.fleet)
}
