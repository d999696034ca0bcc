//! Works out what the panes list. That takes a pass over all rules, so it is done off the drawing thread.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use jiff::{SignedDuration, Timestamp};

use super::attention::StatusCounts;
use super::{groups, rules};
use crate::analysis::query::{Matcher, NameMatching, Query};
use crate::analysis::{ReviewContext, exposure, unknown};
use crate::engine::{Changeset, Conflict, RowId, RowRef, RuleRow, merge, search};
use crate::model::{Direction, Group, GroupId, Interface, Rule, Snapshot};
use crate::tui::table::SortOrder;

/// The statistics are worked out again after this long even if the snapshot is the same, because a rule may have become overdue.
const SUMMARY_LIFETIME: SignedDuration = SignedDuration::from_secs(20);

/// A line of the left pane.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum GroupsPaneRow {
    #[default]
    Matches,
    Group(GroupId),
}

/// A table's rows, and where its sections start.
#[derive(Clone, Debug)]
pub struct SectionedRows<K> {
    pub keys: Arc<Vec<K>>,
    /// The index of each section's first row.
    pub sections: Vec<usize>,
}

impl<K> Default for SectionedRows<K> {
    fn default() -> Self {
        Self { keys: Arc::default(), sections: Vec::new() }
    }
}

/// What a search found.
#[derive(Clone, Debug, Default)]
pub struct Matches {
    pub rows: SectionedRows<RowRef>,
    pub by_group: HashMap<GroupId, Vec<RowId>>,
    /// No name matched exactly, so similar names were taken.
    pub is_guess: bool,
    /// The interfaces that the query named, if every group that it found is on one of them.
    pub interfaces: Vec<Interface>,
}

/// What holds for the whole account, whatever is searched.
#[derive(Clone, Debug, Default)]
pub struct RuleStats {
    pub risky_groups: BTreeSet<GroupId>,
    pub risky_rules: usize,
    pub status: StatusCounts,
    /// What could hide a risky rule.
    pub doubt: Option<String>,
    /// For each group, the others with a rule that names it.
    pub referrers: HashMap<GroupId, Vec<GroupId>>,
    pub longest_name: usize,
    /// The snapshot that it was made from.
    snapshot: Weak<Snapshot>,
    made_at: Timestamp,
}

/// What a [`SearchJob`] works out.
#[derive(Clone, Debug, Default)]
pub struct SearchResults {
    pub query_text: String,
    pub entries: SectionedRows<GroupsPaneRow>,
    /// Absent when there is no search.
    pub matches: Option<Matches>,
    pub stats: Arc<RuleStats>,
    pub conflicts: Vec<Conflict>,
}

/// Everything that is needed to work out the panes' contents on another thread.
#[derive(Clone, Debug)]
pub struct SearchJob {
    pub query_text: String,
    pub query: Option<Query>,
    pub group_order: SortOrder,
    pub rule_order: SortOrder,
    pub snapshot: Arc<Snapshot>,
    pub changeset: Changeset,
    pub review_context: ReviewContext,
    pub now: Timestamp,
    pub last_summary: Arc<RuleStats>,
}

impl RuleStats {
    fn new(snapshot: &Arc<Snapshot>, review_context: &ReviewContext, now: Timestamp) -> Self {
        let mut summary = Self {
            doubt: unknown::in_audit(snapshot, review_context),
            snapshot: Arc::downgrade(snapshot),
            made_at: now,
            status: StatusCounts::of(snapshot, now),
            ..Self::default()
        };
        for group in snapshot.groups() {
            summary.longest_name = summary.longest_name.max(group.name.len());
            for rule in group.plain_rules() {
                summary.add_rule(group, rule, snapshot, review_context);
            }
        }
        summary
    }

    fn add_rule(&mut self, group: &Group, rule: &Rule, snapshot: &Snapshot, review_context: &ReviewContext) {
        if !rule.is_readable() && rule.key.direction == Direction::In && self.doubt.is_none() {
            self.doubt = Some(format!("sgtui cannot read a rule of {}", snapshot.group_label(&group.id)));
        }
        if exposure::is_risky(&rule.key, snapshot, review_context) {
            self.risky_rules += 1;
            self.risky_groups.insert(group.id.clone());
        }
        if let Some(peer) = rule.key.peer.group()
            && *peer != group.id
        {
            // A group's rules come one after another, so only the last referrer can be a duplicate.
            let referrers = self.referrers.entry(peer.clone()).or_default();
            if referrers.last() != Some(&group.id) {
                referrers.push(group.id.clone());
            }
        }
    }

    fn is_current(&self, snapshot: &Arc<Snapshot>, now: Timestamp) -> bool {
        let is_same_snapshot = self.snapshot.ptr_eq(&Arc::downgrade(snapshot));
        is_same_snapshot && self.made_at.duration_until(now).abs() < SUMMARY_LIFETIME
    }
}

impl SearchJob {
    pub fn run(&self) -> SearchResults {
        let matches = self.query.as_ref().map(|query| self.best_matches(query));
        SearchResults {
            query_text: self.query_text.clone(),
            entries: groups::arranged(&self.snapshot, matches.as_ref(), self.group_order),
            matches,
            stats: self.summary(),
            conflicts: merge(&self.changeset, &self.snapshot).conflicts,
        }
    }

    fn summary(&self) -> Arc<RuleStats> {
        if self.last_summary.is_current(&self.snapshot, self.now) {
            return Arc::clone(&self.last_summary);
        }
        Arc::new(RuleStats::new(&self.snapshot, &self.review_context, self.now))
    }

    /// Matches names more loosely only while nothing is found, which keeps an exact search exact.
    fn best_matches(&self, query: &Query) -> Matches {
        for naming in [NameMatching::Exact, NameMatching::Partial, NameMatching::Fuzzy] {
            if naming == NameMatching::Partial && !query.has_words() {
                continue;
            }
            let matches = self.matches(query, naming);
            if !matches.by_group.is_empty() {
                return matches;
            }
        }
        Matches::default()
    }

    fn matches(&self, query: &Query, naming: NameMatching) -> Matches {
        let snapshot = &*self.snapshot;
        let matcher = Matcher::new(query, snapshot, &self.review_context, self.now, naming);
        let found: Vec<_> = search(&matcher, snapshot, &self.changeset).collect();

        let named_interfaces = query.interfaces(snapshot);
        let is_attached = |group: &Group| named_interfaces.iter().any(|eni| eni.groups.contains(&group.id));
        let is_about_interfaces = found.iter().all(|(group, _)| is_attached(group));

        let row_count = found.iter().map(|(_, group_rows)| group_rows.len()).sum();
        let mut rows: Vec<(&Group, RuleRow)> = Vec::with_capacity(row_count);
        let mut by_group = HashMap::with_capacity(found.len());
        for (group, group_rows) in found {
            by_group.insert(group.id.clone(), group_rows.iter().map(RuleRow::id).collect());
            rows.extend(group_rows.into_iter().map(|row| (group, row)));
        }
        match self.rule_order.column {
            // To an instance it makes no difference which of its groups has a rule.
            None if is_about_interfaces => rows.sort_by_key(|(_, row)| &row.rule.key),
            None => rows.sort_by_cached_key(|(group, row)| query.breadth(group, &row.rule.key, snapshot)),
            Some(_) => {}
        }

        Matches {
            rows: rules::arranged(rows, self.rule_order),
            by_group,
            is_guess: naming != NameMatching::Exact,
            interfaces: if is_about_interfaces { named_interfaces.into_iter().cloned().collect() } else { Vec::new() },
        }
    }
}
