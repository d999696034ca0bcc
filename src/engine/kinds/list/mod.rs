//! Changes to a prefix list: its entries, its size, and the list itself.

mod calls;

use ipnet::IpNet;
use jiff::Timestamp;

use super::{ChangeKind, EditedPart, RemainingChange};
use crate::analysis::access_path::AccessPart;
use crate::engine::merge::MergeOutcome;
use crate::engine::reversal::Reversal;
use crate::engine::{Change, ChangeVerb, Changeset, Edit, IdBinding, ReadSet, Receipt};
use crate::model::{Known, ListEntry, ListState, PrefixList, PrefixListId, ResourceId, RuleId, Snapshot};

pub use calls::{calls, wait_for_sizes};

/// A change to one prefix list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ListChange {
    pub list: PrefixListId,
    pub op: ListOp,
    /// As the effect of a call on entries, the version that the call makes. It tells for certain whether a read lags.
    pub version: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ListOp {
    /// It is staged empty. As a call's effect it has the entries that go with that call.
    Create(Box<PrefixList>),
    /// The list as it was when staged.
    Delete(Box<PrefixList>),
    Resize {
        before: u32,
        after: u32,
    },
    Add(ListEntry),
    Remove(ListEntry),
}

impl ListOp {
    pub fn entry(&self) -> Option<&ListEntry> {
        if let Self::Add(entry) | Self::Remove(entry) = self { Some(entry) } else { None }
    }

    pub fn added(&self) -> Option<&ListEntry> {
        if let Self::Add(entry) = self { Some(entry) } else { None }
    }

    pub fn removed(&self) -> Option<&ListEntry> {
        if let Self::Remove(entry) = self { Some(entry) } else { None }
    }

    /// Only what is stored of a list, so that an edit is the same when it is read back.
    pub fn image(list: &PrefixList) -> Box<PrefixList> {
        Box::new(PrefixList { version: None, state: ListState::Ready, other_users: Known::Unread, ..list.clone() })
    }
}

/// The real list with the name of a staged one.
pub fn twin_list<'a>(new: &PrefixList, snapshot: &'a Snapshot) -> Option<&'a PrefixList> {
    snapshot.lists().find(|live| !live.id.is_staged() && new.has_same_name_as(live))
}

/// The edits that create a list like `wanted`, with its entries.
pub fn list_creation(wanted: &PrefixList, snapshot: &Snapshot, now: Timestamp) -> (PrefixListId, Changeset) {
    let id = PrefixListId::staged(&wanted.name, crate::engine::fingerprint::of_new_list(wanted));
    let tags = wanted.tags.settable();
    let owner = snapshot.account.clone();
    let new = ListOp::image(&PrefixList { id: id.clone(), tags, owner, ..wanted.clone() }.with_entries([]));
    let ops = [ListOp::Create(new)].into_iter().chain(wanted.all_entries().map(ListOp::Add));
    let edits = ops.map(|op| Edit::new(Change::of_list(&id, op), now)).collect();
    (id, edits)
}

impl ListChange {
    fn with(&self, op: ListOp) -> Change {
        Change::of_list(&self.list, op)
    }

    fn net(&self) -> Option<IpNet> {
        self.op.entry().map(|entry| entry.net)
    }

    /// `None` if that is not known.
    fn is_made_in(&self, snapshot: &Snapshot) -> Option<bool> {
        let list = snapshot.prefix_list(&self.list);
        let has = |entry: &ListEntry| list.filter(|list| list.entries.is_read()).map(|list| list.has(&entry.net));
        match &self.op {
            ListOp::Create(_) => snapshot.prefix_lists.get().map(|_| list.is_some()),
            ListOp::Delete(_) => snapshot.prefix_lists.get().map(|_| list.is_none()),
            ListOp::Resize { after, .. } => list.map(|list| list.size() == *after),
            ListOp::Add(entry) => has(entry),
            ListOp::Remove(entry) => has(entry).map(|has| !has),
        }
    }

    /// The real list that it concerns.
    fn live_in<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a PrefixList> {
        match &self.op {
            ListOp::Create(new) if self.list.is_staged() => twin_list(new, snapshot),
            _ => snapshot.prefix_list(&self.list),
        }
    }

    fn merge_resize(&self, before: u32, after: u32, list: &PrefixList, siblings: &[Edit]) -> MergeOutcome {
        let live = list.size();
        let resize_to = |size| self.with(ListOp::Resize { before: live, after: size });
        if live == before {
            return MergeOutcome::Keep(resize_to(after));
        }
        if live < before || after <= before {
            return if live == after {
                MergeOutcome::Done
            } else {
                MergeOutcome::conflict(
                    "someone has resized the prefix list since you staged this",
                    None,
                    [resize_to(after)],
                )
            };
        }

        // Both have made the list larger, each for their own entries.
        let ops = || siblings.iter().filter_map(|edit| edit.change.list_op());
        let coming = ops().filter_map(ListOp::added).filter(|entry| !list.has(&entry.net)).count();
        let going = ops().filter_map(ListOp::removed).filter(|entry| list.has(&entry.net)).count();
        let needed = (list.nets().len() + coming).saturating_sub(going) as u32;
        let size = after.max(needed);
        if size > live { MergeOutcome::Combined(vec![resize_to(size)]) } else { MergeOutcome::Done }
    }

    fn part(&self, entry: &ListEntry) -> AccessPart {
        AccessPart::Entry { list: self.list.clone(), net: entry.net }
    }
}

impl ChangeKind for ListChange {
    fn resource(&self) -> ResourceId {
        (&self.list).into()
    }

    fn verb(&self) -> ChangeVerb {
        match self.op {
            ListOp::Create(_) | ListOp::Add(_) => ChangeVerb::Add,
            ListOp::Delete(_) | ListOp::Remove(_) => ChangeVerb::Remove,
            ListOp::Resize { .. } => ChangeVerb::Change,
        }
    }

    fn subject(&self) -> String {
        match &self.op {
            ListOp::Add(entry) | ListOp::Remove(entry) => format!("the entry {}", entry.net),
            ListOp::Resize { after, .. } => format!("the size {after}"),
            ListOp::Create(_) | ListOp::Delete(_) => "the list change".to_owned(),
        }
    }

    fn want(&self, read_set: &mut ReadSet) {
        read_set.add(ReadSet::to_edit_any());
        self.want_seen(read_set);
    }

    fn want_seen(&self, read_set: &mut ReadSet) {
        match &self.op {
            ListOp::Create(new) if self.list.is_staged() => read_set.add_list(&new.name),
            _ => read_set.add_list(self.list.as_str()),
        }
    }

    fn merge(&self, siblings: &[Edit], snapshot: &Snapshot) -> MergeOutcome {
        let keep = || MergeOutcome::Keep(self.with(self.op.clone()));
        let list = match (&self.op, snapshot.prefix_list(&self.list)) {
            (ListOp::Delete(_) | ListOp::Remove(_), None) if snapshot.lacks_list(&self.list) => {
                return MergeOutcome::Done;
            }
            (_, None) if snapshot.lacks_list(&self.list) => {
                return MergeOutcome::dead_end("the prefix list has been deleted");
            }
            (_, Some(list)) if list.entries.is_read() => list,
            _ => return keep(),
        };
        match (&self.op, self.net().and_then(|net| list.entry(&net))) {
            // A run that made the same list has filled its blank.
            (ListOp::Create(_), _) if !self.list.is_staged() => MergeOutcome::Done,
            (ListOp::Create(new), _) if twin_list(new, snapshot).is_some() => {
                MergeOutcome::dead_end("another list has that name now")
            }
            (ListOp::Create(_), _) | (ListOp::Add(_), None) => keep(),
            (ListOp::Add(entry), Some(live)) if entry.description.is_some() && *entry != live => {
                MergeOutcome::dead_end("the entry already exists, with another description")
            }
            (ListOp::Add(_), Some(_)) | (ListOp::Remove(_), None) => MergeOutcome::Done,
            (ListOp::Remove(entry), Some(live)) if *entry == live => keep(),
            (ListOp::Remove(_), Some(live)) => MergeOutcome::conflict(
                "someone has removed the entry and added it again since you staged this",
                None,
                [self.with(ListOp::Remove(live))],
            ),
            (ListOp::Resize { before, after }, _) => self.merge_resize(*before, *after, list, siblings),
            (ListOp::Delete(image), _) => {
                let delete = self.with(ListOp::Delete(ListOp::image(list)));
                if list.nets().iter().all(|net| image.has(net)) {
                    MergeOutcome::Keep(delete)
                } else {
                    MergeOutcome::conflict(
                        "someone has added entries to the prefix list since you staged this",
                        None,
                        [delete],
                    )
                }
            }
        }
    }

    fn parts_added(&self) -> Vec<AccessPart> {
        self.op.added().map(|entry| self.part(entry)).into_iter().collect()
    }

    fn parts_removed(&self) -> Vec<AccessPart> {
        self.op.removed().map(|entry| self.part(entry)).into_iter().collect()
    }

    fn claims(&self) -> Vec<EditedPart> {
        vec![match &self.op {
            ListOp::Create(_) | ListOp::Delete(_) => EditedPart::Existence,
            ListOp::Resize { .. } => EditedPart::Size,
            ListOp::Add(entry) | ListOp::Remove(entry) => EditedPart::Entry(entry.net),
        }]
    }

    fn builds_on(&self, earlier: &Change) -> bool {
        let Change::List(other) = earlier else { return false };
        match (&self.op, &other.op) {
            (ListOp::Create(new), ListOp::Delete(old)) => new.has_same_name_as(old),
            _ if other.list != self.list => false,
            (ListOp::Add(_), ListOp::Resize { .. }) => true,
            _ => earlier.creates() || earlier.deletes() || self.claims() == other.claims(),
        }
    }

    fn seen_in(&self, snapshot: &Snapshot) -> Option<Receipt> {
        let live = self.live_in(snapshot);
        // The next call needs the list to be at rest.
        if live.is_some_and(|list| list.state == ListState::Busy) {
            return None;
        }
        match &self.op {
            ListOp::Create(_) => {
                let made = live.filter(|list| list.state == ListState::Ready)?;
                Some(Receipt { made: Some((&made.id).into()), ..Receipt::default() })
            }
            _ => self.is_made_in(snapshot)?.then(Receipt::default),
        }
    }

    fn is_lacking(&self, _: Option<&RuleId>, read: &Snapshot, known: &Snapshot) -> bool {
        let version_read = read.prefix_list(&self.list).and_then(|list| list.version);
        if let (Some(seen), Some(made)) = (version_read, self.version) {
            return seen < made;
        }
        match &self.op {
            ListOp::Resize { before, .. } => known.prefix_list(&self.list).is_some_and(|list| list.size() == *before),
            _ => self.is_made_in(known) == Some(false),
        }
    }

    fn land(&self, _: Option<&RuleId>, snapshot: &mut Snapshot) {
        let Some(lists) = snapshot.lists_mut() else { return };
        if let Some(list) = lists.get_mut(&self.list) {
            list.version = list.version.max(self.version);
        }
        match (&self.op, lists.get_mut(&self.list)) {
            (ListOp::Create(new), None) => {
                lists.insert(self.list.clone(), (**new).clone());
            }
            (ListOp::Create(new), Some(list)) => {
                list.max_entries = new.max_entries;
                for entry in new.all_entries() {
                    list.put(&entry);
                }
            }
            (ListOp::Delete(_), _) => {
                lists.remove(&self.list);
            }
            (ListOp::Resize { after, .. }, Some(list)) => list.max_entries = Some(*after),
            (ListOp::Add(entry), Some(list)) => list.put(entry),
            (ListOp::Remove(entry), Some(list)) => list.take(&entry.net),
            (_, None) => {}
        }
    }

    fn left_after(&self, landed: &Change) -> RemainingChange {
        let is_done = match (&self.op, landed.list_op()) {
            (_, Some(ListOp::Delete(_))) | (ListOp::Create(_), Some(ListOp::Create(_))) => true,
            (ListOp::Add(entry), Some(ListOp::Create(new))) => new.has(&entry.net),
            (ListOp::Resize { after, .. }, Some(ListOp::Create(new))) => *after == new.size(),
            (ListOp::Resize { after, .. }, Some(ListOp::Resize { after: reached, .. })) => after == reached,
            (ListOp::Add(own), Some(ListOp::Add(other))) | (ListOp::Remove(own), Some(ListOp::Remove(other))) => {
                own.net == other.net
            }
            _ => false,
        };
        if is_done { RemainingChange::Nothing } else { RemainingChange::All }
    }

    fn reverse(&self, _: Option<&RuleId>, reversal: &mut Reversal) {
        let reverse = match self.op.clone() {
            ListOp::Create(_) => return reversal.delete_as_left(self),
            ListOp::Delete(image) => return reversal.recreate_list(&image),
            ListOp::Resize { before, after } => ListOp::Resize { before: after, after: before },
            ListOp::Add(entry) => ListOp::Remove(entry),
            ListOp::Remove(entry) => ListOp::Add(entry),
        };
        reversal.push(Some(self.with(reverse)));
    }

    fn bound(&self, binding: &IdBinding) -> Change {
        let list = binding.list(&self.list);
        let mut op = self.op.clone();
        if let ListOp::Create(image) | ListOp::Delete(image) = &mut op {
            image.id = list.clone();
        }
        Change::List(Self { list, op, version: self.version })
    }

    fn noop_error_codes(&self) -> &'static [&'static str] {
        match self.op {
            ListOp::Delete(_) => &["InvalidPrefixListID.NotFound", "InvalidPrefixListId.NotFound"],
            _ => &[],
        }
    }

    fn failure_in(&self, read: &Snapshot) -> Option<String> {
        if let ListState::Failed(cause) = &self.live_in(read)?.state { Some(cause.clone()) } else { None }
    }
}
