//! Staging many rows of a group at once, in time that grows with their count and not with its square.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Stager, inherit};
use crate::engine::{Change, Edit, Origin, RowId, RuleOp};
use crate::model::{GroupId, Rule, RuleId, RuleKey};

/// A rule that is to be there.
pub struct Successor {
    pub rule: Rule,
    /// The live rules that may be changed into it, which takes no room.
    pub of: Vec<RuleId>,
    pub origin: Origin,
}

impl Stager<'_> {
    /// Makes the `old` rows give way to `new`, of which no other row has the identity.
    pub(super) fn succeed(
        &mut self,
        id: &GroupId,
        old: &HashSet<RowId>,
        mut new: Vec<Successor>,
        removal: impl Fn(&Rule) -> Origin,
    ) {
        let Some(group) = self.snapshot.group(id) else { return };
        let keys: HashSet<RuleKey> = new.iter().map(|successor| successor.rule.key.clone()).collect();
        let mut free = BTreeMap::new();
        let mut dropped = HashSet::new();
        for row in self.rows(group) {
            let before = row.edit.and_then(|edit| edit.change.before()).or(row.live);
            // No edit may end with the identity that another starts from.
            let vacates = row.edit.is_some() && before.is_some_and(|before| keys.contains(&before.rule.key));
            if old.contains(&row.id()) || vacates {
                let displaced = row.result().filter(|_| !old.contains(&row.id()));
                new.extend(displaced.map(|rule| Successor {
                    rule: rule.clone(),
                    of: Vec::new(),
                    origin: Origin::Asked,
                }));
                free.extend(before.map(|before| (before.id.clone(), before.clone())));
                dropped.extend(row.edit.map(Edit::id));
            }
        }
        self.changeset = self.changeset.only(|edit| !dropped.contains(&edit.id()));
        let by_key: HashMap<RuleKey, RuleId> =
            free.values().map(|live| (live.rule.key.clone(), live.id.clone())).collect();
        // Those that are there already go first, so that no other takes their place.
        new.sort_by_key(|successor| !by_key.contains_key(&successor.rule.key));
        for Successor { rule, of, origin } in new {
            let before = by_key.get(&rule.key).into_iter().chain(&of).find_map(|id| free.remove(id));
            let after = before
                .as_ref()
                .filter(|live| live.rule.key == rule.key)
                .map_or(rule.clone(), |live| inherit(&live.rule, &rule));
            if let Some(change) = Change::between(id, before, Some(after)) {
                self.stage(change, origin);
            }
        }
        for live in free.into_values() {
            let origin = removal(&live.rule);
            self.stage(Change::of_rule(id, RuleOp::Remove(live)), origin);
        }
    }
}
