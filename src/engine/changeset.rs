//! The staged edits of one site.
//!
//! No edit's result has the identity that another starts from, because staging untangles swaps and chains. That makes
//! the edits independent, so any of them can be merged, applied or dropped alone.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::kinds::RemainingChange;
use super::{
    AclChange, Change, Edit, EditId, GroupChange, GroupOp, IdBinding, Landed, ListChange, ListOp, Provenance,
    UnfinishedRun,
};
use crate::model::text::some_of;
use crate::model::{Group, InterfaceId, PrefixList, Problem, ResourceId, Snapshot, refuse};

/// Edits, grouped by the resource that they change.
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
        let position = edits.iter().position(is_wanted)?;
        let taken = edits.remove(position);
        if edits.is_empty() {
            self.0.remove(&resource);
        }
        Some(taken)
    }

    pub fn only(&self, keep: impl Fn(&Edit) -> bool) -> Self {
        self.edits().filter(|edit| keep(edit)).cloned().collect()
    }

    /// Keeps some edits, and with them each staged group or list that they need.
    pub fn only_with_needs(&self, keep: impl Fn(&Edit) -> bool) -> Self {
        let mut needed: BTreeSet<ResourceId> = BTreeSet::new();
        loop {
            let kept = self.only(|edit| keep(edit) || needed.contains(&edit.change.resource()));
            let is_missing = |creation: &&Change| {
                creation.creates() && !needed.contains(&creation.resource()) && kept.builds_on(creation)
            };
            let Some(creation) = self.changes().find(is_missing) else { return kept };
            needed.insert(creation.resource());
        }
    }

    fn builds_on(&self, creation: &Change) -> bool {
        self.changes().any(|change| change.kind().builds_on(creation))
    }

    /// Drops some edits, and with a staged group or list everything that needs it.
    pub fn without(&self, drop: impl Fn(&Edit) -> bool) -> Self {
        let dropped_creations: Vec<&Edit> = self.edits().filter(|edit| edit.change.creates() && drop(edit)).collect();
        let is_orphaned =
            |edit: &Edit| dropped_creations.iter().any(|creation| edit.change.kind().builds_on(&creation.change));
        self.only(|edit| !drop(edit) && !is_orphaned(edit))
    }

    /// The same edits, of which those with these IDs have another provenance.
    pub fn marked(&self, ids: &HashSet<EditId>, provenance: &Provenance) -> Self {
        let mut marked = self.clone();
        for edit in marked.0.values_mut().flatten() {
            if ids.contains(&edit.id()) {
                edit.provenance = provenance.clone();
            }
        }
        marked
    }

    /// Who wrote the change files that its edits came from.
    pub fn authors(&self) -> Vec<String> {
        let authors: BTreeSet<&String> = self.edits().filter_map(|edit| edit.author.as_ref()).collect();
        authors.into_iter().cloned().collect()
    }

    pub fn ids(&self) -> HashSet<EditId> {
        self.edits().map(Edit::id).collect()
    }

    /// The edits that `words` name, each by its ID, the start of it, or the ID of its rule. `run:3` names the
    /// edits that run 3 left over. No words name them all.
    pub fn named(&self, words: &[String]) -> Result<BTreeSet<EditId>, Problem> {
        if words.is_empty() {
            return Ok(self.edits().map(Edit::id).collect());
        }
        let mut named = BTreeSet::new();
        for word in words {
            let mut found = self.with_id_prefix(word);
            if found.len() > 1 {
                refuse!("several edits have an ID that starts with {word}. Give one of {}", some_of(found, 5));
            }
            if let Some(run) = word.strip_prefix("run:") {
                found.extend(self.left_over_by(run)?);
            }
            for edit in self.edits() {
                if edit.change.before().is_some_and(|before| before.id.aws_id() == Some(word)) {
                    found.insert(edit.id());
                }
            }
            if found.is_empty() {
                refuse!("no staged edit has the ID {word}. Run plan to see the IDs");
            }
            named.extend(found);
        }
        Ok(named)
    }

    /// Each site numbers its own runs, so among the edits of many sites a number can mean several.
    fn left_over_by(&self, name: &str) -> Result<Vec<EditId>, Problem> {
        let mut ids = Vec::new();
        let mut first_run: Option<&UnfinishedRun> = None;
        for edit in self.edits() {
            let Some(run) = edit.provenance.unfinished_run().filter(|run| run.is_called(name)) else { continue };
            let first = *first_run.get_or_insert(run);
            let is_same_run = first == run || (first.fleet.is_some() && first.fleet == run.fleet);
            if !is_same_run {
                refuse!(
                    "several accounts or regions have edits left from a run {name}. Choose one with --accounts and --regions"
                );
            }
            ids.push(edit.id());
        }
        Ok(ids)
    }

    fn with_id_prefix(&self, prefix: &str) -> BTreeSet<EditId> {
        if prefix.len() < Edit::SHORTEST_ID {
            return BTreeSet::new();
        }
        self.edits().map(Edit::id).filter(|id| id.to_string().starts_with(prefix)).collect()
    }

    /// The changes to groups and lists that do not exist yet.
    fn changes_to_new_resources(&self) -> impl Iterator<Item = &Change> {
        let new_resources = self.by_resource().filter(|(resource, _)| resource.is_staged());
        new_resources.flat_map(|(_, edits)| edits).map(|edit| &edit.change)
    }

    pub fn new_groups(&self) -> impl Iterator<Item = &Group> {
        self.changes_to_new_resources().filter_map(|change| match change {
            Change::Group(GroupChange { op: GroupOp::Create(group), .. }) => Some(&**group),
            Change::Group(_)
            | Change::Rule(_)
            | Change::List(_)
            | Change::Attachment(_)
            | Change::Acl(_)
            | Change::Mark(_) => None,
        })
    }

    pub fn new_lists(&self) -> impl Iterator<Item = &PrefixList> {
        self.changes_to_new_resources().filter_map(|change| match change {
            Change::List(ListChange { op: ListOp::Create(list), .. }) => Some(&**list),
            Change::List(_)
            | Change::Rule(_)
            | Change::Group(_)
            | Change::Attachment(_)
            | Change::Acl(_)
            | Change::Mark(_) => None,
        })
    }

    pub fn moved_interfaces(&self) -> Vec<InterfaceId> {
        let moved = |change: &Change| match change {
            Change::Attachment(change) => Some(change.interface.clone()),
            Change::Rule(_) | Change::Group(_) | Change::List(_) | Change::Acl(_) | Change::Mark(_) => None,
        };
        self.changes().filter_map(moved).collect()
    }

    /// The denies that come or go. They make no access path, so a review shows and checks them apart.
    pub fn acl_changes(&self) -> impl Iterator<Item = &AclChange> {
        self.changes().filter_map(|change| match change {
            Change::Acl(change) => Some(change),
            Change::Rule(_) | Change::Group(_) | Change::List(_) | Change::Attachment(_) | Change::Mark(_) => None,
        })
    }

    /// The snapshot with the staged groups and lists in it as EC2 will create them, so that they can be edited.
    pub fn with_new_resources(&self, snapshot: &Snapshot) -> Snapshot {
        let mut working = snapshot.clone();
        working.groups.retain(|id, _| !id.is_staged());
        // Snapshots share their lists, and asking for them mutably copies them all.
        let has_staged_lists = snapshot.lists().any(|list| list.id.is_staged());
        if has_staged_lists && let Some(lists) = working.lists_mut() {
            lists.retain(|id, _| !id.is_staged());
        }
        for change in self.changes_to_new_resources().filter(|change| change.creates()) {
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
    pub fn bound(&self, binding: &IdBinding) -> Self {
        self.edits().map(|edit| edit.revised(edit.change.bound(binding))).collect()
    }

    /// The same for several bindings, in order.
    pub fn bound_all(&self, bindings: &[IdBinding]) -> Self {
        bindings.iter().fold(self.clone(), |edits, binding| edits.bound(binding))
    }

    /// What is left of these edits once a run of them has got as far as `landed`. It takes no read, so a read that
    /// lags cannot mislead it, and an edit that is half made is not taken for someone else's doing.
    pub fn left_after(&self, landed: &[Landed]) -> Self {
        let mut by_resource: HashMap<ResourceId, Vec<&Change>> = HashMap::new();
        for Landed { change, .. } in landed {
            by_resource.entry(change.resource()).or_default().push(change);
        }
        let mut left = Self::default();
        for (resource, edits) in self.by_resource() {
            let landed_here = by_resource.remove(resource).unwrap_or_default();
            for edit in edits {
                if let Some(rest) = rest_of(&edit.change, &landed_here) {
                    left.push(edit.revised(rest));
                }
            }
        }
        left
    }

    /// The edits that these effects of calls carry out, in whole or in part.
    pub fn covered_by(&self, effects: &[Landed]) -> HashSet<EditId> {
        &self.ids() - &self.left_after(effects).ids()
    }
}

fn rest_of(change: &Change, landed: &[&Change]) -> Option<Change> {
    let mut rest = change.clone();
    for effect in landed {
        match rest.kind().left_after(effect) {
            RemainingChange::All => {}
            RemainingChange::Part(part) => rest = *part,
            RemainingChange::Nothing => return None,
        }
    }
    Some(rest)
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

/// What one action did to a changeset. Saving and undoing go by deltas, so they leave alone whatever another process
/// has staged meanwhile.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delta {
    pub removed: Vec<Edit>,
    pub added: Vec<Edit>,
}

impl Delta {
    pub fn between(old: &Changeset, new: &Changeset) -> Self {
        Self { removed: edits_only_in(old, new), added: edits_only_in(new, old) }
    }

    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty()
    }

    pub fn reversed(&self) -> Self {
        Self { removed: self.added.clone(), added: self.removed.clone() }
    }

    /// Whether every edit that it takes away is there.
    pub fn can_be_applied_to(&self, changeset: &Changeset) -> bool {
        let staged = changeset.ids();
        self.removed.iter().all(|edit| staged.contains(&edit.id()))
    }

    pub fn applied_to(&self, changeset: &Changeset) -> Changeset {
        let replaced: HashSet<EditId> = self.removed.iter().chain(&self.added).map(Edit::id).collect();
        let untouched = changeset.edits().filter(|edit| !replaced.contains(&edit.id()));
        untouched.chain(&self.added).cloned().collect()
    }
}

fn edits_only_in(one: &Changeset, other: &Changeset) -> Vec<Edit> {
    let other_ids = other.ids();
    one.edits().filter(|edit| !other_ids.contains(&edit.id())).cloned().collect()
}
