//! The staged edits of one site.
//!
//! No edit's result has the identity that another starts from: staging untangles swaps and chains. That
//! makes the edits independent, so any of them can be merged, applied or dropped alone.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::kinds::Left;
use super::{Binding, Change, Edit, EditId, GroupOp, Landed, ListOp};
use crate::model::text::some_of;
use crate::model::{Group, InterfaceId, PrefixList, Problem, ResourceId, Snapshot, refuse};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changeset(BTreeMap<ResourceId, Vec<Edit>>);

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

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.edits().map(|edit| &edit.change)
    }

    pub fn by_resource(&self) -> impl Iterator<Item = (&ResourceId, &[Edit])> {
        self.0.iter().map(|(resource, edits)| (resource, edits.as_slice()))
    }

    pub fn of(&self, resource: impl Into<ResourceId>) -> &[Edit] {
        self.0.get(&resource.into()).map_or(&[], Vec::as_slice)
    }

    pub fn deletes(&self, resource: impl Into<ResourceId>) -> bool {
        self.of(resource).iter().any(|edit| edit.change.deletes())
    }

    pub fn push(&mut self, edit: Edit) {
        self.0.entry(edit.change.resource()).or_default().push(edit);
    }

    /// Removes and returns the first of the resource's edits that `is_wanted` accepts.
    pub fn take(&mut self, resource: impl Into<ResourceId>, is_wanted: impl Fn(&Edit) -> bool) -> Option<Edit> {
        let resource = resource.into();
        let edits = self.0.get_mut(&resource)?;
        let taken = edits.remove(edits.iter().position(is_wanted)?);
        if edits.is_empty() {
            self.0.remove(&resource);
        }
        Some(taken)
    }

    pub fn only(&self, keep: impl Fn(&Edit) -> bool) -> Self {
        self.edits().filter(|edit| keep(edit)).cloned().collect()
    }

    /// Drops some edits, and with a staged group or list everything that needs it.
    pub fn without(&self, drop: impl Fn(&Edit) -> bool) -> Self {
        let creations = self.edits().filter(|edit| edit.change.creates());
        let dropped: Vec<&Edit> = creations.filter(|edit| drop(edit)).collect();
        self.only(|edit| !drop(edit) && !dropped.iter().any(|creation| edit.change.kind().builds_on(&creation.change)))
    }

    /// The edits that `words` name, each by its ID, the start of it, or the ID of its rule. No words name them all.
    pub fn named(&self, words: &[String]) -> Result<BTreeSet<EditId>, Problem> {
        let ids: Vec<(String, &Edit)> = self.edits().map(|edit| (edit.id().to_string(), edit)).collect();
        let mut named: BTreeSet<EditId> = self.edits().filter(|_| words.is_empty()).map(Edit::id).collect();
        for word in words {
            let by_id = ids.iter().filter(|(id, _)| word.len() >= Edit::SHORTEST_ID && id.starts_with(word.as_str()));
            let by_id: BTreeSet<EditId> = by_id.map(|(_, edit)| edit.id()).collect();
            if by_id.len() > 1 {
                refuse!("{word} is the start of several edits' IDs; give one of {}", some_of(by_id, 5));
            }
            let has_rule = |edit: &&Edit| edit.change.before().is_some_and(|before| before.id.named() == Some(word));
            let found: Vec<EditId> = by_id.into_iter().chain(self.edits().filter(has_rule).map(Edit::id)).collect();
            if found.is_empty() {
                refuse!("no staged edit is called {word}; sgtui plan shows their IDs");
            }
            named.extend(found);
        }
        Ok(named)
    }

    fn of_blanks(&self) -> impl Iterator<Item = &Change> {
        self.0.iter().filter(|(resource, _)| resource.is_staged()).flat_map(|(_, edits)| edits).map(|edit| &edit.change)
    }

    pub fn new_groups(&self) -> impl Iterator<Item = &Group> {
        self.of_blanks()
            .filter_map(|change| if let GroupOp::Create(new) = change.group_op()? { Some(&**new) } else { None })
    }

    pub fn new_lists(&self) -> impl Iterator<Item = &PrefixList> {
        self.of_blanks()
            .filter_map(|change| if let ListOp::Create(new) = change.list_op()? { Some(&**new) } else { None })
    }

    pub fn moved_interfaces(&self) -> Vec<InterfaceId> {
        self.changes().filter_map(|change| Some(change.attachment()?.interface.clone())).collect()
    }

    /// The snapshot with the staged groups and lists in it as EC2 will create them, so that they can be edited.
    pub fn with_new_resources(&self, snapshot: &Snapshot) -> Snapshot {
        let mut working = snapshot.clone();
        working.groups.retain(|id, _| !id.is_staged());
        if snapshot.lists().any(|list| list.id.is_staged()) {
            if let Some(lists) = working.lists_mut() {
                lists.retain(|id, _| !id.is_staged());
            }
        }
        for change in self.of_blanks().filter(|change| change.creates()) {
            change.kind().land(None, &mut working);
        }
        working
    }

    /// The snapshot as it will be once everything is applied.
    pub fn projected(&self, snapshot: &Snapshot) -> Snapshot {
        let mut projected = self.with_new_resources(snapshot);
        for change in self.changes() {
            change.kind().land(None, &mut projected);
        }
        projected
    }

    /// Makes every edit of, or reference to, one resource concern another.
    pub fn bound(&self, binding: &Binding) -> Self {
        self.edits().map(|edit| edit.revised(edit.change.bound(binding))).collect()
    }

    /// Unstages the removals that a partly sent run never got to, and says so. They counted on additions that
    /// taking the run back removes again, so on their own they would cut traffic.
    pub fn without_unsent(&self, unsent: &[Change]) -> (Self, Vec<String>) {
        let withdrawn = |change: &Change| {
            let rest = || unsent.iter().filter(|other| other.resource() == change.resource());
            match change {
                Change::Rule(_) if change.after().is_none() => {
                    let old = change.before()?;
                    rest()
                        .any(|other| other.before().is_some_and(|before| before.id == old.id))
                        .then(|| old.rule.key.to_string())
                }
                Change::List(list) => list
                    .op
                    .removed()
                    .filter(|entry| {
                        rest().filter_map(|other| other.list_op()?.removed()).any(|other| other.net == entry.net)
                    })
                    .map(|entry| entry.net.to_string()),
                Change::Attachment(moved) if moved.attached().next().is_none() => {
                    rest().next().map(|_| format!("{} from {}", some_of(moved.detached(), 5), moved.interface))
                }
                _ => None,
            }
        };
        let notes = self
            .changes()
            .filter_map(withdrawn)
            .map(|what| format!("Unstaged the removal of {what}, the rest of that run"));
        (self.only(|edit| withdrawn(&edit.change).is_none()), notes.collect())
    }

    /// What is left of these edits once a run of them has got as far as `landed`. It takes no read, so a read that
    /// lags cannot mislead it, and an edit that is half made is not taken for someone else's doing.
    pub fn left_after(&self, landed: &[Landed]) -> Self {
        let mut by_resource: HashMap<ResourceId, Vec<&Change>> = HashMap::new();
        for Landed { change, .. } in landed.iter() {
            by_resource.entry(change.resource()).or_default().push(change);
        }
        let left = |edit: &Edit| {
            let mut own = by_resource.get(&edit.change.resource()).into_iter().flatten();
            let change = own.try_fold(edit.change.clone(), |change, landed| match change.kind().left_after(landed) {
                Left::All => Some(change),
                Left::Part(rest) => Some(*rest),
                Left::Nothing => None,
            });
            Some(edit.revised(change?))
        };
        self.edits().filter_map(left).collect()
    }
}

impl FromIterator<Edit> for Changeset {
    fn from_iter<I: IntoIterator<Item = Edit>>(edits: I) -> Self {
        let mut changeset = Self::default();
        for edit in edits {
            changeset.push(edit);
        }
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

    /// Whether every edit that it takes away is there.
    pub fn can_be_applied_to(&self, changeset: &Changeset) -> bool {
        let staged: HashSet<_> = changeset.edits().map(Edit::id).collect();
        self.removed.iter().all(|edit| staged.contains(&edit.id()))
    }

    pub fn applied_to(&self, changeset: &Changeset) -> Changeset {
        let replaced: HashSet<EditId> = self.removed.iter().chain(&self.added).map(Edit::id).collect();
        changeset.edits().filter(|edit| !replaced.contains(&edit.id())).chain(&self.added).cloned().collect()
    }
}
