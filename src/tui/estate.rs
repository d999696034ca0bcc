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
        let SiteData { snapshot, policy, .. } = &reading;
        let mut dangers = 0;
        let mut overdue = 0;
        for group in snapshot.groups() {
            for issue in audit::of_rules(group, snapshot, policy, now) {
                if issue.waiver.is_none() {
                    dangers += usize::from(issue.finding.severity == Severity::Danger);
                    overdue += usize::from(issue.finding.is_overdue());
                }
            }
        }
        let has_waiting_run = workspace.ledger(now).waiting().next().is_some();
        Self { dangers, overdue, doubt: unknown::in_audit(snapshot, policy), has_waiting_run, reading }
    }
}

/// One site of the fleet.
#[derive(Clone, Debug)]
pub struct SiteState {
    pub name: SiteName,
    pub workspace: Arc<Workspace>,
    pub survey: Known<Arc<SiteSummary>>,
    pub staged: Arc<Changeset>,
}

#[derive(Clone, Debug, Default)]
pub struct FleetState {
    pub breadth: Option<FleetChoice>,
    pub posts: BTreeMap<Site, SiteState>,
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
        self.posts.values().map(|post| post.staged.len()).sum()
    }

    pub fn set_staged(&mut self, site: &Site, staged: Changeset) {
        if let Some(post) = self.posts.get_mut(site) {
            post.staged = Arc::new(staged);
        }
        self.revision += 1;
    }

    /// In the order of their names.
    pub fn ranked(&self) -> Vec<&SiteState> {
        let mut posts: Vec<_> = self.posts.values().collect();
        posts.sort_by_cached_key(|post| post.name.rank());
        posts
    }

    /// Whatever an answer about the whole fleet would lack.
    pub fn misses(&self) -> Vec<SiteError> {
        const PENDING: &str = "no answer yet";
        let miss = |place: String, cause: &str| SiteError { place, failure: Failure::failed(cause) };
        let mut misses = self.missed.clone();
        for post in self.ranked() {
            if !post.survey.is_read() {
                misses.push(miss(post.name.to_string(), post.survey.failure().unwrap_or(PENDING)));
            }
        }
        let awaits_a_known_site = self.posts.values().any(|post| matches!(post.survey, Known::Unread));
        if self.is_reading && !awaits_a_known_site {
            misses.push(miss("some account".to_owned(), PENDING));
        }
        misses
    }

    /// What has been read so far, with the staged edits.
    pub fn data(&self) -> FleetData {
        let mut sites = Vec::new();
        for post in self.ranked() {
            if let Some(survey) = post.survey.get() {
                sites.push(SiteData { staged: Changeset::clone(&post.staged), ..survey.reading.clone() });
            }
        }
        FleetData { sites, missed: self.misses(), spread: Spread::Accounts }
    }
}
