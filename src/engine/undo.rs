//! The reverse of what a run did, as an ordinary changeset.

use std::collections::HashMap;

use jiff::Timestamp;

use super::stage::creation;
use super::{Change, Changeset, Edit};
use crate::model::{GroupId, LiveRule, Rule, RuleId, Snapshot};

/// `landed` holds each change that took effect, in order, with the ID that it gave a new rule where that is known.
pub fn reversal(landed: &[(GroupId, Change, Option<RuleId>)], snapshot: &Snapshot, now: Timestamp) -> Changeset {
    let mut changeset = Changeset::default();
    let mut recreated = Vec::new();
    // One rule can be changed by several calls: it goes back from its last state to its first.
    let mut first_states: HashMap<&RuleId, &Rule> = HashMap::new();
    for (index, (group, change, new_id)) in landed.iter().enumerate() {
        let reverse = match change {
            Change::Add(rule) => {
                let id = new_id.clone().unwrap_or(RuleId::Unnamed(index));
                Some(Change::Remove(LiveRule::new(id, rule.clone())))
            }
            Change::Remove(before) => Some(Change::Add(before.rule.tagged(before.rule.tags.settable()))),
            Change::Update { before, after } => {
                let first = *first_states.entry(&before.id).or_insert(&before.rule);
                changeset.take(group, |edit| edit.change.before().is_some_and(|other| other.id == before.id));
                Change::between(Some(LiveRule::new(before.id.clone(), after.clone())), Some(first.clone()))
            }
            Change::TagGroup { before, after } => {
                let earlier = changeset.take(group, |edit| matches!(edit.change, Change::TagGroup { .. }));
                let first = match earlier.map(|edit| edit.change) {
                    Some(Change::TagGroup { after: first, .. }) => first,
                    _ => before.clone(),
                };
                Some(Change::TagGroup { before: after.clone(), after: first })
            }
            Change::CreateGroup(new) => Some(Change::DeleteGroup(new.clone())),
            Change::DeleteGroup(image) => {
                let (placeholder, edits) = creation(image, snapshot, now);
                edits.edits().for_each(|edit| changeset.push(edit.clone()));
                recreated.push((group, placeholder));
                None
            }
        };
        if let Some(reverse) = reverse {
            changeset.push(Edit::new(group.clone(), reverse, now));
        }
    }
    recreated.into_iter().fold(changeset, |changeset, (old, placeholder)| changeset.rebound(old, &placeholder))
}
