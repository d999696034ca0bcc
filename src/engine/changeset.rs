//! The staged edits of one account and region.
//!
//! No edit's result has the identity that another starts from: staging untangles swaps and chains. That
//! makes the edits independent, so any of them can be merged, applied or dropped alone.

use std::collections::{BTreeMap, HashSet};

use super::{Change, Edit, EditId, rows};
use crate::model::{Group, GroupId, LiveRule, Peer, Rule, RuleId, Snapshot};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changeset(BTreeMap<GroupId, Vec<Edit>>);

impl Changeset {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    pub fn edits(&self) -> impl Iterator<Item = &Edit> {
        self.0.values().flatten()
    }

    pub fn by_group(&self) -> impl Iterator<Item = (&GroupId, &[Edit])> {
        self.0.iter().map(|(group, edits)| (group, edits.as_slice()))
    }

    pub fn of(&self, group: &GroupId) -> &[Edit] {
        self.0.get(group).map_or(&[], Vec::as_slice)
    }

    pub fn push(&mut self, edit: Edit) {
        self.0.entry(edit.group.clone()).or_default().push(edit);
    }

    /// Removes and returns the first of the group's edits that `is_wanted` accepts.
    pub fn take(&mut self, group: &GroupId, is_wanted: impl Fn(&Edit) -> bool) -> Option<Edit> {
        let edits = self.0.get_mut(group)?;
        let taken = edits.remove(edits.iter().position(is_wanted)?);
        if edits.is_empty() {
            self.0.remove(group);
        }
        Some(taken)
    }

    pub fn only(&self, keep: impl Fn(&Edit) -> bool) -> Self {
        self.edits().filter(|edit| keep(edit)).cloned().collect()
    }

    /// Drops some edits, and with a staged group everything that needs it.
    pub fn without(&self, drop: impl Fn(&Edit) -> bool) -> Self {
        let creates = |edit: &&Edit| matches!(edit.change, Change::CreateGroup(_));
        let dropped: Vec<&GroupId> =
            self.edits().filter(creates).filter(|edit| drop(edit)).map(|edit| &edit.group).collect();
        self.only(|edit| {
            let peer = edit.change.after().and_then(|after| after.key.peer.group());
            !(drop(edit) || dropped.contains(&&edit.group) || peer.is_some_and(|peer| dropped.contains(&peer)))
        })
    }

    pub fn new_groups(&self) -> impl Iterator<Item = &Group> {
        let placeholders = self.0.iter().filter(|(group, _)| group.is_staged()).flat_map(|(_, edits)| edits);
        placeholders
            .filter_map(|edit| if let Change::CreateGroup(group) = &edit.change { Some(&**group) } else { None })
    }

    /// The snapshot with the staged groups in it as EC2 will create them, so that they can be edited.
    pub fn with_new_groups(&self, snapshot: &Snapshot) -> Snapshot {
        let mut working = snapshot.clone();
        working.groups.retain(|id, _| !id.is_staged());
        self.new_groups().for_each(|group| working.insert(group.clone()));
        working
    }

    /// The snapshot as it will be once everything is applied.
    pub fn projected(&self, snapshot: &Snapshot) -> Snapshot {
        let mut projected = self.with_new_groups(snapshot);
        for (id, edits) in self.by_group() {
            let Some(group) = projected.groups.remove(id) else { continue };
            if !edits.iter().any(|edit| matches!(edit.change, Change::DeleteGroup(_))) {
                projected.insert(edited(&group, edits));
            }
        }
        projected
    }

    /// Makes every edit of, or reference to, one group concern another.
    pub fn rebound(&self, old: &GroupId, new: &GroupId) -> Self {
        let swap = |id: &GroupId| if id == old { new.clone() } else { id.clone() };
        let rule = |rule: &Rule| {
            let mut rule = rule.clone();
            if let Peer::Group(peer) = &mut rule.key.peer {
                *peer = swap(peer);
            }
            rule
        };
        let rebind = |edit: &Edit| {
            let change = match &edit.change {
                Change::Add(after) => Change::Add(rule(after)),
                Change::Update { before, after } => Change::Update { before: before.clone(), after: rule(after) },
                other => other.clone(),
            };
            edit.revised(swap(&edit.group), change)
        };
        self.edits().map(rebind).collect()
    }
}

fn edited(group: &Group, edits: &[Edit]) -> Group {
    let rules = rows(group, edits).into_iter().enumerate().filter_map(|(index, row)| match (row.edit, row.live) {
        (None, live) => live.cloned(),
        (Some(_), live) => {
            let id = live.map_or_else(|| RuleId::Unnamed(index), |live| live.id.clone());
            Some(LiveRule::new(id, row.result()?.clone()))
        }
    });
    let retagged = edits
        .iter()
        .find_map(|edit| if let Change::TagGroup { after, .. } = &edit.change { Some(after) } else { None });
    let header = Group { tags: retagged.unwrap_or(&group.tags).clone(), ..group.clone() };
    if group.rules.is_read() { header.with_rules(rules.collect()) } else { header }
}

impl FromIterator<Edit> for Changeset {
    fn from_iter<I: IntoIterator<Item = Edit>>(edits: I) -> Self {
        let mut changeset = Self::default();
        edits.into_iter().for_each(|edit| changeset.push(edit));
        changeset
    }
}

/// What one action did to a changeset. Saving and undoing go by deltas, so they leave alone whatever
/// another process has staged meanwhile.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delta {
    pub removed: Vec<Edit>,
    pub added: Vec<Edit>,
}

impl Delta {
    pub fn between(old: &Changeset, new: &Changeset) -> Self {
        let only_in = |one: &Changeset, other: &Changeset| {
            let others: HashSet<EditId> = other.edits().map(Edit::id).collect();
            one.edits().filter(|edit| !others.contains(&edit.id())).cloned().collect()
        };
        Self { removed: only_in(old, new), added: only_in(new, old) }
    }

    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty()
    }

    pub fn reversed(&self) -> Self {
        Self { removed: self.added.clone(), added: self.removed.clone() }
    }

    pub fn applied_to(&self, changeset: &Changeset) -> Changeset {
        let replaced: HashSet<EditId> = self.removed.iter().chain(&self.added).map(Edit::id).collect();
        changeset.edits().filter(|edit| !replaced.contains(&edit.id())).chain(&self.added).cloned().collect()
    }
}
