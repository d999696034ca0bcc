//! Guards against a forgotten flag. Each site numbers its own runs, so without the flags of the run that the user has
//! in mind, `undo` and `confirm` would find another run and report success.

use jiff::Timestamp;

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

    /// The user's runs at other sites that changed something and began after `here`, newest first.
    fn newer_runs_elsewhere(&self, here: Option<&RunRecord>) -> Vec<Run> {
        let since = here.map_or(Timestamp::MIN, |run| run.started);
        let whole = here.and_then(|run| run.site_runs().next()?.fleet);
        let mut runs = Vec::new();
        for site in self.other_sites() {
            let journals = self.options.folders().scope(site).runs();
            let newest_first = journals.ids().into_iter().rev().filter_map(|id| journals.read(id).ok());
            runs.extend(newest_first.take_while(|run| run.started > since));
        }
        runs.retain(|run| run.cause == RunCause::User && run.may_have_changed_anything());
        runs.retain(|run| whole.is_none() || run.fleet != whole);
        runs.sort_by_key(|run| std::cmp::Reverse(run.started));
        runs
    }

    /// Whether the user may have had this run at another site in mind. A flag that names a site says that they had not,
    /// but a fleet's flags are easily forgotten in part.
    fn may_be_meant(&self, run: &Run) -> bool {
        let target = &self.options.target;
        let is_aimed = self.fleet.spread.is_fleet() || target.profile.is_some() || target.region.is_some();
        run.fleet.is_some() || !is_aimed
    }

    /// For a bare `undo` that would take back `last`.
    pub(super) fn check_no_newer_run_elsewhere(&self, last: &RunRecord) -> Result<(), Failure> {
        let newer = self.newer_runs_elsewhere(Some(last));
        let Some(run) = newer.iter().find(|run| self.may_be_meant(run)) else { return Ok(()) };
        Err(Failure::refused(format!(
            "your last run, {}, was in {}. To undo that run, use the same account and region flags as it had. \
             To undo your older run here, run undo {}",
            run.title(),
            run.site,
            last.id
        )))
    }

    /// For a `confirm` that has found `here`, by its `name` or without one.
    pub(super) fn check_no_newer_timer_elsewhere(
        &self,
        here: Option<&RunRecord>,
        name: Option<&str>,
    ) -> Result<(), Failure> {
        let waits_here = here.is_some_and(|run| run.site_runs().any(|part| part.revert_due().is_some()));
        if waits_here && name.is_some() {
            return Ok(());
        }
        for run in self.newer_runs_elsewhere(here) {
            let has_the_name = name.is_none_or(|name| name == run.title().to_string());
            let is_unkept = run.confirm_window.is_some() && run.decision() != Some(Decision::Kept);
            if !has_the_name || !is_unkept || (waits_here && !self.may_be_meant(&run)) {
                continue;
            }
            let title = run.title();
            let site = &run.site;
            let mut message = if run.revert_due().is_some() {
                format!(
                    "run {title} waits to be kept in {site}, but this command is not for that account and region. \
                     Repeat it with the same flags as that run had"
                )
            } else {
                format!("your newest run with a timer, {title} in {site}, has already been reverted")
            };
            if let Some(older) = here.filter(|_| waits_here) {
                message += &format!(". If you mean the older run here, name it: confirm {}", older.id);
            }
            return Err(Failure::refused(message));
        }
        Ok(())
    }
}
