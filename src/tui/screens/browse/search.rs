//! What the two panes list, which takes a pass over all rules and is worked out off the drawing thread.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use crate::analysis::query::{Matcher, Naming, Query};
use crate::analysis::{Policy, exposure};
use crate::engine::{Changeset, Conflict, Row, RowId, RowRef, merge, search};
use crate::model::{Group, GroupId, Snapshot};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sort {
    #[default]
    Group,
    Port,
    Peer,
    Description,
}

impl Sort {
    pub fn next(self) -> Self {
        match self {
            Self::Group => Self::Port,
            Self::Port => Self::Peer,
            Self::Peer => Self::Description,
            Self::Description => Self::Group,
        }
    }
}

/// A line of the left pane.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Entry {
    #[default]
    Matches,
    Group(GroupId),
}

#[derive(Clone, Debug, Default)]
pub struct Results {
    pub query_text: String,
    pub entries: Vec<Entry>,
    /// Absent when there is no search.
    pub matches: Option<Arc<Vec<RowRef>>>,
    pub matches_by_group: HashMap<GroupId, Vec<RowId>>,
    pub is_fuzzy: bool,
    pub risky: BTreeSet<GroupId>,
    pub overdue: usize,
    pub conflicts: Vec<Conflict>,
}

#[derive(Clone, Debug)]
pub struct SearchJob {
    pub query_text: String,
    pub query: Option<Query>,
    pub sort: Sort,
    pub snapshot: Arc<Snapshot>,
    pub changeset: Changeset,
    pub policy: Policy,
    pub now: Timestamp,
}

impl SearchJob {
    pub fn run(&self) -> Results {
        let Self { snapshot, policy, now, .. } = self;
        let conflicts = merge(&self.changeset, snapshot).conflicts;
        let mut results = Results { query_text: self.query_text.clone(), conflicts, ..Results::default() };
        for group in snapshot.groups() {
            results.overdue += group.plain_rules().filter(|rule| rule.is_overdue(*now)).count();
            if group.plain_rules().any(|rule| exposure::is_risky(&rule.key, snapshot, policy)) {
                results.risky.insert(group.id.clone());
            }
        }
        let Some(query) = &self.query else {
            results.entries =
                snapshot.groups_by_name().into_iter().map(|group| Entry::Group(group.id.clone())).collect();
            return results;
        };
        // Guessing only when nothing matches keeps an exact search exact.
        for naming in [Naming::Exact, Naming::Partial, Naming::Fuzzy] {
            let matcher = Matcher::new(query, snapshot, policy, *now, naming);
            let found: Vec<_> = search(&matcher, snapshot, &self.changeset).collect();
            results.is_fuzzy = naming != Naming::Exact && !found.is_empty();
            results.entries = [Entry::Matches]
                .into_iter()
                .chain(found.iter().map(|(group, _)| Entry::Group(group.id.clone())))
                .collect();
            results.matches_by_group =
                found.iter().map(|(group, rows)| (group.id.clone(), rows.iter().map(Row::id).collect())).collect();
            results.matches = Some(Arc::new(self.sorted(&found)));
            if !found.is_empty() {
                break;
            }
        }
        results
    }

    fn sorted(&self, found: &[(&Group, Vec<Row>)]) -> Vec<RowRef> {
        let mut rows: Vec<(&Group, &Row)> =
            found.iter().flat_map(|(group, rows)| rows.iter().map(move |row| (*group, row))).collect();
        match self.sort {
            Sort::Group => {}
            Sort::Port => rows.sort_by_key(|(_, row)| row.rule.key.traffic),
            Sort::Peer => rows.sort_by_key(|(_, row)| &row.rule.key.peer),
            Sort::Description => rows.sort_by_cached_key(|(_, row)| row.rule.description_text().to_lowercase()),
        }
        // Nearly every group lets everything out, and those rules match most searches.
        rows.sort_by_key(|(_, row)| row.rule.key.direction);
        rows.into_iter().map(|(group, row)| (group.id.clone(), row.id())).collect()
    }
}
