//! What the console knows of the sites of a fleet. It fills as they answer, and holds no connection to them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::analysis::{Severity, audit, unknown};
use crate::engine::{Changeset, Delta};
use crate::model::{AccountId, Failure, Known, Site, SiteName};
use crate::workflow::fleet::SiteError;
use crate::workflow::{FleetData, SiteData, Spread, Workspace};

/// Which sites were asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FleetChoice {
    Flags,
    RegionsOf(AccountId),
}

/// A read of one site, with the numbers that the fleet's screen shows for it.
#[derive(Debug)]
pub struct SiteSummary {
    pub reading: SiteData,
    pub dangers: usize,
    pub overdue: usize,
    /// What could hide a danger.
    pub doubt: Option<String>,
    pub has_waiting_run: bool,
}

impl SiteSummary {
    pub fn of(reading: SiteData, workspace: &Workspace, now: Timestamp) -> Self {
        let SiteData { snapshot, review_context, .. } = &reading;
        let mut dangers = 0;
        let mut overdue = 0;
        for group in snapshot.groups() {
            for issue in audit::of_rules(group, snapshot, review_context, now) {
                if issue.waiver.is_none() {
                    dangers += usize::from(issue.finding.severity == Severity::Danger);
                    overdue += usize::from(issue.finding.is_overdue());
                }
            }
        }
        let has_waiting_run = workspace.ledger(now).waiting().next().is_some();
        Self { dangers, overdue, doubt: unknown::in_audit(snapshot, review_context), has_waiting_run, reading }
    }
}

/// One site of the fleet.
#[derive(Clone, Debug)]
pub struct SiteState {
    pub name: SiteName,
    pub workspace: Arc<Workspace>,
    pub summary: Known<Arc<SiteSummary>>,
    pub staged: Arc<Changeset>,
}

#[derive(Clone, Debug, Default)]
pub struct FleetState {
    pub breadth: Option<FleetChoice>,
    pub site_states: BTreeMap<Site, SiteState>,
    /// The accounts of which not even the sites are known.
    pub missed: Vec<SiteError>,
    pub is_reading: bool,
    /// It is on screen in place of one site's groups.
    pub is_shown: bool,
    /// Counts the changes to what it would show.
    pub revision: u64,
    /// The sites that were opened since they were last read.
    pub visited: BTreeSet<Site>,
    /// What each staging did at each site, the last at the end.
    pub undo: Vec<Vec<(Site, Delta)>>,
}

impl FleetState {
    pub fn staged(&self) -> usize {
        self.site_states.values().map(|site_state| site_state.staged.len()).sum()
    }

    pub fn set_staged(&mut self, site: &Site, staged: Changeset) {
        if let Some(site_state) = self.site_states.get_mut(site) {
            site_state.staged = Arc::new(staged);
        }
        self.revision += 1;
    }

    /// In the order of their names.
    pub fn ranked(&self) -> Vec<&SiteState> {
        let mut site_states: Vec<_> = self.site_states.values().collect();
        site_states.sort_by_cached_key(|site_state| site_state.name.rank());
        site_states
    }

    /// Whatever an answer about the whole fleet would lack.
    pub fn site_errors(&self) -> Vec<SiteError> {
        const PENDING: &str = "no answer yet";
        let site_error = |place: String, cause: &str| SiteError { place, failure: Failure::failed(cause) };
        let mut site_errors = self.missed.clone();
        for site_state in self.ranked() {
            if !site_state.summary.is_read() {
                site_errors
                    .push(site_error(site_state.name.to_string(), site_state.summary.failure().unwrap_or(PENDING)));
            }
        }
        let awaits_a_known_site =
            self.site_states.values().any(|site_state| matches!(site_state.summary, Known::Unread));
        if self.is_reading && !awaits_a_known_site {
            site_errors.push(site_error("some account".to_owned(), PENDING));
        }
        site_errors
    }

    /// What has been read so far, with the staged edits.
    pub fn data(&self) -> FleetData {
        let mut sites = Vec::new();
        for site_state in self.ranked() {
            if let Some(summary) = site_state.summary.get() {
                sites.push(SiteData { staged: Changeset::clone(&site_state.staged), ..summary.reading.clone() });
            }
        }
        FleetData { sites, missed: self.site_errors(), spread: Spread::Accounts }
    }
}
