//! What the console knows of the sites of a fleet. It fills as they answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::analysis::{Severity, audit, unknown};
use crate::engine::{Changeset, Delta};
use crate::model::{AccountId, Failure, Known, Site};
use crate::workflow::fleet::{Fleet, Member, Miss, Reading};

/// Which sites were asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Breadth {
    Flags,
    RegionsOf(AccountId),
}

#[derive(Debug)]
pub struct Survey {
    pub reading: Reading,
    pub dangers: usize,
    pub overdue: usize,
    /// What could hide a danger.
    pub doubt: Option<String>,
    pub has_waiting_run: bool,
}

#[derive(Clone, Debug)]
pub struct Post {
    pub member: Arc<Member>,
    pub survey: Known<Arc<Survey>>,
    pub staged: Arc<Changeset>,
}

#[derive(Clone, Debug, Default)]
pub struct Estate {
    pub breadth: Option<Breadth>,
    pub posts: BTreeMap<Site, Post>,
    /// The accounts of which not even the sites are known.
    pub missed: Vec<Miss>,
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

impl Survey {
    pub fn of(reading: Reading, has_waiting_run: bool, now: Timestamp) -> Self {
        let Reading { snapshot, policy, .. } = &reading;
        let issues: Vec<_> = snapshot
            .groups()
            .flat_map(|group| audit::of_rules(group, snapshot, policy, now))
            .filter(|issue| issue.waiver.is_none())
            .collect();
        Self {
            dangers: issues.iter().filter(|issue| issue.finding.severity == Severity::Danger).count(),
            overdue: issues.iter().filter(|issue| issue.finding.code == "overdue").count(),
            doubt: unknown::in_audit(snapshot, policy),
            has_waiting_run,
            reading,
        }
    }
}

impl Estate {
    pub fn staged(&self) -> usize {
        self.posts.values().map(|post| post.staged.len()).sum()
    }

    pub fn set_staged(&mut self, site: &Site, staged: impl Fn(&Changeset) -> Changeset) {
        if let Some(post) = self.posts.get_mut(site) {
            post.staged = Arc::new(staged(&post.staged));
        }
        self.revision += 1;
    }

    /// In the order of their names.
    pub fn ranked(&self) -> Vec<&Post> {
        let mut posts: Vec<_> = self.posts.values().collect();
        posts.sort_by_cached_key(|post| post.member.name.rank());
        posts
    }

    /// Whatever an answer about the whole would lack.
    pub fn misses(&self) -> Vec<Miss> {
        let miss = |place: String, cause: &str| Miss { place, failure: Failure::failed(cause) };
        let unread = self.ranked().into_iter().filter(|post| !post.survey.is_read());
        let unread = Vec::from_iter(
            unread.map(|post| miss(post.member.name.to_string(), post.survey.failure().unwrap_or("no answer yet"))),
        );
        let is_signing_in =
            self.is_reading && self.posts.values().all(|post| post.survey.is_read() || post.survey.failure().is_some());
        [
            self.missed.clone(),
            unread,
            Vec::from_iter(is_signing_in.then(|| miss("some account".to_owned(), "no answer yet"))),
        ]
        .concat()
    }

    pub fn only(&self, is_wanted: impl Fn(&Post) -> bool) -> Fleet<()> {
        Fleet::known(
            self.posts.values().filter(|post| is_wanted(post)).map(|post| Member::clone(&post.member)),
            Vec::new(),
        )
    }

    /// The sites that have answered, with the others as missed.
    pub fn whole(&self) -> Fleet<()> {
        let mut fleet = self.only(|post| post.survey.is_read());
        fleet.missed = self.misses();
        fleet
    }
}
