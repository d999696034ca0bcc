//! A group's rules with the staged edits laid over them.

use std::collections::HashMap;

use super::{ChangeVerb, Changeset, Edit};
use crate::analysis::query::{Candidate, Matcher};
use crate::model::{Group, GroupId, LiveRule, Rule, RuleId, RuleKey, Snapshot};

/// Names a row within its group, across edits and refreshes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum RowId {
    Live(RuleId),
    /// Boxed, because a search holds an ID for each rule of the account, and few are staged.
    Added(Box<RuleKey>),
}

/// A row of any group.
pub type RowRef = (GroupId, RowId);

impl RowId {
    pub fn added(key: &RuleKey) -> Self {
        Self::Added(Box::new(key.clone()))
    }

    pub fn is_changed_by(&self, edit: &Edit) -> bool {
        match (self, edit.change.before()) {
            (Self::Live(id), Some(before)) => before.id == *id,
            (Self::Added(key), None) => edit.change.after().is_some_and(|rule| rule.key == **key),
            _ => false,
        }
    }

    pub fn find<'a>(&self, group: &'a Group, edits: &'a [Edit]) -> Option<RuleRow<'a>> {
        let edit = edits.iter().find(|edit| self.is_changed_by(edit));
        let live = match self {
            Self::Added(_) => None,
            Self::Live(id) => {
                let before_edit = edit.and_then(|edit| edit.change.before());
                let Some(live) = group.rule(id).or(before_edit) else {
                    // The rule is gone from AWS, and no edit remembers it.
                    return None;
                };
                Some(live)
            }
        };
        let staged_rule = edit.and_then(|edit| edit.change.after());
        let rule = staged_rule.or(live.map(|live| &live.rule))?;
        Some(RuleRow { rule, live, edit })
    }
}

/// What is staged for a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowStatus {
    Unchanged,
    Added,
    Changed,
    Removed,
}

/// A live or staged rule, with its edit if it has one.
#[derive(Clone, Copy, Debug)]
pub struct RuleRow<'a> {
    /// The rule as it will be, or as it last was if it is being removed.
    pub rule: &'a Rule,
    /// The rule at AWS, or `None` for a staged addition. If an edited rule no longer exists at AWS, this is the rule as
    /// it was when the edit was staged.
    pub live: Option<&'a LiveRule>,
    pub edit: Option<&'a Edit>,
}

impl<'a> RuleRow<'a> {
    pub fn id(&self) -> RowId {
        match self.live {
            Some(live) => RowId::Live(live.id.clone()),
            None => RowId::added(&self.rule.key),
        }
    }

    pub fn status(&self) -> RowStatus {
        match self.edit.map(|edit| edit.change.verb()) {
            None => RowStatus::Unchanged,
            Some(ChangeVerb::Add) => RowStatus::Added,
            Some(ChangeVerb::Remove) => RowStatus::Removed,
            Some(ChangeVerb::Change) => RowStatus::Changed,
        }
    }

    /// The rule that will exist, if one will.
    pub fn result(&self) -> Option<&'a Rule> {
        (self.status() != RowStatus::Removed).then_some(self.rule)
    }

    pub fn as_query_candidate(&self) -> Candidate<'a> {
        Candidate { rule: self.rule, live: self.live, is_staged: self.edit.is_some() }
    }
}

/// In rule order. An edit whose live rule has vanished still gets a row.
pub fn rows<'a>(group: &'a Group, edits: &'a [Edit]) -> Vec<RuleRow<'a>> {
    let untouched = |live: &'a LiveRule| RuleRow { rule: &live.rule, live: Some(live), edit: None };
    if edits.is_empty() {
        return group.live_rules().iter().map(untouched).collect();
    }
    let mut unedited: HashMap<&RuleId, &LiveRule> = group.live_rules().iter().map(|live| (&live.id, live)).collect();
    let mut rows = Vec::new();
    for edit in edits {
        let live = edit.change.before().map(|before| unedited.remove(&before.id).unwrap_or(before));
        if let Some(rule) = edit.change.rule() {
            rows.push(RuleRow { rule, live, edit: Some(edit) });
        }
    }
    rows.extend(unedited.into_values().map(untouched));
    rows.sort_by_key(|row| (&row.rule.key, row.live.map(|live| &live.id)));
    rows
}

/// The groups that match, sorted by name, each with its matching rows.
pub fn search<'a>(
    matcher: &'a Matcher,
    snapshot: &'a Snapshot,
    changeset: &'a Changeset,
) -> impl Iterator<Item = (&'a Group, Vec<RuleRow<'a>>)> {
    snapshot.groups_by_name().into_iter().filter_map(|group| {
        let matches = matcher.within(group);
        let mut rows = rows(group, changeset.of(&group.id));
        // A rule does not vanish from a search by being edited.
        let matched_before_its_edit = |row: &RuleRow<'a>| {
            row.edit.is_some()
                && row.live.is_some_and(|live| matches(&Candidate { rule: &live.rule, ..row.as_query_candidate() }))
        };
        rows.retain(|row| matches(&row.as_query_candidate()) || matched_before_its_edit(row));
        (!rows.is_empty() || matcher.matches_group_alone(group)).then_some((group, rows))
    })
}
