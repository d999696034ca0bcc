//! What the panes list, which takes a pass over all rules and is worked out off the drawing thread.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use jiff::{SignedDuration, Timestamp};

use super::{groups, rules};
use crate::analysis::query::{Matcher, Naming, Query};
use crate::analysis::{Policy, exposure, unknown};
use crate::engine::{Changeset, Conflict, Row, RowId, RowRef, merge, search};
use crate::model::{Direction, Group, GroupId, Interface, Snapshot};
use crate::tui::table::Order;

/// A rule may become overdue meanwhile.
const SURVEY_KEEPS: SignedDuration = SignedDuration::from_secs(20);

/// A line of the left pane.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entry {
    #[default]
    Matches,
    Group(GroupId),
}

/// A table's rows, and where its sections start.
pub type Rows<K> = (Arc<Vec<K>>, Vec<usize>);

/// What a search found.
#[derive(Clone, Debug, Default)]
pub struct Matches {
    pub rows: Rows<RowRef>,
    pub by_group: HashMap<GroupId, Vec<RowId>>,
    pub is_guess: bool,
    /// The interfaces that it named, if it found no group but theirs.
    pub guarded: Vec<Interface>,
}

/// What holds for the whole account, whatever is searched.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub risky_groups: BTreeSet<GroupId>,
    pub risky_rules: usize,
    pub overdue: usize,
    /// What could hide a risky rule.
    pub doubt: Option<String>,
    /// For each group, the others with a rule that names it.
    pub referrers: HashMap<GroupId, Vec<GroupId>>,
    pub longest_name: usize,
    /// What it was made of, and when.
    source: (Weak<Snapshot>, Timestamp),
}

#[derive(Clone, Debug, Default)]
pub struct Results {
    pub query_text: String,
    pub entries: Rows<Entry>,
    /// Absent when there is no search.
    pub matches: Option<Matches>,
    pub survey: Arc<Survey>,
    pub conflicts: Vec<Conflict>,
}

#[derive(Clone, Debug)]
pub struct SearchJob {
    pub query_text: String,
    pub query: Option<Query>,
    pub group_order: Order,
    pub rule_order: Order,
    pub snapshot: Arc<Snapshot>,
    pub changeset: Changeset,
    pub policy: Policy,
    pub now: Timestamp,
    pub last_survey: Arc<Survey>,
}

impl SearchJob {
    pub fn run(&self) -> Results {
        // Guessing only when nothing matches keeps an exact search exact.
        let namings = [Naming::Exact, Naming::Partial, Naming::Fuzzy];
        let matches = self.query.as_ref().map(|query| {
            let mut attempts = namings
                .into_iter()
                .filter(|naming| *naming != Naming::Partial || query.has_words())
                .map(|naming| self.matches(query, naming));
            attempts.find(|found| !found.by_group.is_empty()).unwrap_or_default()
        });
        let is_listed = |group: &&Group| matches.as_ref().is_none_or(|found| found.by_group.contains_key(&group.id));
        let listed = self.snapshot.groups_by_name().into_iter().filter(is_listed).collect();
        Results {
            query_text: self.query_text.clone(),
            entries: groups::arranged(listed, matches.is_some(), self.group_order, &self.snapshot),
            matches,
            survey: self.survey(),
            conflicts: merge(&self.changeset, &self.snapshot).conflicts,
        }
    }

    fn survey(&self) -> Arc<Survey> {
        let Self { snapshot, policy, now, last_survey: last, .. } = self;
        let source = (Arc::downgrade(snapshot), *now);
        if last.source.0.ptr_eq(&source.0) && last.source.1.duration_until(*now).abs() < SURVEY_KEEPS {
            return Arc::clone(last);
        }
        let mut survey = Survey { source, doubt: unknown::in_audit(snapshot, policy), ..Survey::default() };
        for group in snapshot.groups() {
            survey.longest_name = survey.longest_name.max(group.name.len());
            for rule in group.plain_rules() {
                if !rule.is_readable() && rule.key.direction == Direction::In {
                    survey.doubt.get_or_insert_with(|| {
                        format!("sgtui cannot read a rule of {}", snapshot.group_label(&group.id))
                    });
                }
                survey.overdue += usize::from(rule.is_overdue(*now));
                if exposure::is_risky(&rule.key, snapshot, policy) {
                    survey.risky_rules += 1;
                    survey.risky_groups.insert(group.id.clone());
                }
                if let Some(peer) = rule.key.peer.group().filter(|peer| **peer != group.id) {
                    let referrers = survey.referrers.entry(peer.clone()).or_default();
                    referrers.extend((referrers.last() != Some(&group.id)).then(|| group.id.clone()));
                }
            }
        }
        Arc::new(survey)
    }

    fn matches(&self, query: &Query, naming: Naming) -> Matches {
        let snapshot = &*self.snapshot;
        let matcher = Matcher::new(query, snapshot, &self.policy, self.now, naming);
        let found: Vec<_> = search(&matcher, snapshot, &self.changeset).collect();
        let mut rows: Vec<(&Group, Row)> =
            found.iter().flat_map(|(group, rows)| rows.iter().map(move |row| (*group, *row))).collect();
        let named = query.interfaces(snapshot);
        let are_all_theirs = found.iter().all(|(group, _)| named.iter().any(|eni| eni.groups.contains(&group.id)));
        match self.rule_order.column {
            // To an instance it makes no difference which of its groups has a rule.
            None if are_all_theirs => rows.sort_by_key(|(_, row)| &row.rule.key),
            None => rows.sort_by_cached_key(|(group, row)| query.breadth(group, &row.rule.key, snapshot)),
            Some(_) => {}
        }
        Matches {
            rows: rules::arranged(rows, self.rule_order),
            by_group: found
                .iter()
                .map(|(group, rows)| (group.id.clone(), rows.iter().map(Row::id).collect()))
                .collect(),
            is_guess: naming != Naming::Exact,
            guarded: named.into_iter().filter(|_| are_all_theirs).cloned().collect(),
        }
    }
}
