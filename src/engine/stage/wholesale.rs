//! Staging many rows of a group at once, in time that grows with their count and not with its square.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Stager, inherit};
use crate::engine::{Change, EditOrigin, RowId, RuleOp};
use crate::model::{GroupId, LiveRule, Rule, RuleId, RuleKey};

/// A rule that the group is to have in place of some others.
pub struct ReplacementRule {
    pub rule: Rule,
    /// The live rules that may be modified into it. Unlike an addition, that needs no room in the quota.
    pub replaces: Vec<RuleId>,
    pub origin: EditOrigin,
}

impl Stager<'_> {
    /// Replaces the `old` rows with the `new` rules, none of which may have the identity of a row that stays.
    pub(super) fn replace_rows(
        &mut self,
        id: &GroupId,
        old: &HashSet<RowId>,
        mut new: Vec<ReplacementRule>,
        origin_of_removal: impl Fn(&Rule) -> EditOrigin,
    ) {
        if self.snapshot.group(id).is_none() {
            return;
        }
        let mut released = self.release_rows(id, old, &mut new);
        let by_key: HashMap<RuleKey, RuleId> =
            released.values().map(|live| (live.rule.key.clone(), live.id.clone())).collect();

        // Rules that are live already go first, so that no other is modified out of them.
        new.sort_by_key(|successor| !by_key.contains_key(&successor.rule.key));
        for ReplacementRule { rule, replaces, origin } in new {
            let mut candidates = by_key.get(&rule.key).into_iter().chain(&replaces);
            let before = candidates.find_map(|id| released.remove(id));
            let after = match &before {
                Some(live) if live.rule.key == rule.key => inherit(&live.rule, &rule),
                _ => rule,
            };
            if let Some(change) = Change::between(id, before, Some(after)) {
                self.stage(change, origin);
            }
        }

        for live in released.into_values() {
            let origin = origin_of_removal(&live.rule);
            self.stage(Change::of_rule(id, RuleOp::Remove(live)), origin);
        }
    }

    /// Unstages the edits of the `old` rows, and returns their live rules.
    ///
    /// No edit may end with the identity that another starts from. So a row that is edited away from the identity of a
    /// new rule is released too, and what it was to become joins `new`.
    fn release_rows(
        &mut self,
        id: &GroupId,
        old: &HashSet<RowId>,
        new: &mut Vec<ReplacementRule>,
    ) -> BTreeMap<RuleId, LiveRule> {
        let new_keys: HashSet<RuleKey> = new.iter().map(|successor| successor.rule.key.clone()).collect();
        let rows = self.snapshot.group(id).map(|group| self.rows(group)).unwrap_or_default();
        let mut released = BTreeMap::new();
        let mut unstaged = HashSet::new();
        for row in rows {
            let before = row.edit.and_then(|edit| edit.change.before()).or(row.live);
            let is_old = old.contains(&row.id());
            let is_in_the_way = row.edit.is_some() && before.is_some_and(|before| new_keys.contains(&before.rule.key));
            if !is_old && !is_in_the_way {
                continue;
            }
            if !is_old && let Some(displaced) = row.result() {
                new.push(ReplacementRule { rule: displaced.clone(), replaces: Vec::new(), origin: EditOrigin::Asked });
            }
            if let Some(before) = before {
                released.insert(before.id.clone(), before.clone());
            }
            if let Some(edit) = row.edit {
                unstaged.insert(edit.id());
            }
        }
        self.changeset = self.changeset.only(|edit| !unstaged.contains(&edit.id()));
        released
    }
}
