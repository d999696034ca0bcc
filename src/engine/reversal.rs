//! The reverse of what took effect, as an ordinary changeset.

use std::sync::Arc;

use jiff::Timestamp;

use super::kinds::{Kind, ListOp, creation, list_creation};
use super::{Binding, Change, Changeset, Edit, GroupOp, Landed};
use crate::model::{Group, GroupId, Known, PrefixList, RuleId, Snapshot};

/// Collects what each kind says of its own changes.
pub struct Reversal<'a> {
    changeset: Changeset,
    /// The groups and lists that were created, with what was done to them since.
    created: Snapshot,
    recreated: Vec<Binding>,
    unnamed: usize,
    snapshot: &'a Snapshot,
    now: Timestamp,
}

impl Reversal<'_> {
    pub fn push(&mut self, change: Option<Change>) {
        if let Some(change) = change {
            self.changeset.push(Edit::new(change, self.now));
        }
    }

    /// Takes out a reverse that an earlier call on the same thing led to.
    pub fn take(&mut self, group: &GroupId, is_wanted: impl Fn(&Change) -> bool) -> Option<Change> {
        self.changeset.take(group, |edit| is_wanted(&edit.change)).map(|edit| edit.change)
    }

    pub fn unused_rule_id(&mut self) -> RuleId {
        self.unnamed += 1;
        RuleId::Unnamed(self.unnamed)
    }

    /// Deleting what was created takes back whatever else was done to it.
    pub fn delete_as_left(&mut self, creation: &dyn Kind) {
        creation.land(None, &mut self.created);
    }

    pub fn recreate_list(&mut self, image: &PrefixList) {
        let (blank, edits) = list_creation(image, self.snapshot, self.now);
        for edit in edits.edits() {
            self.changeset.push(edit.clone());
        }
        self.recreated.push(Binding::new(&image.id, &blank));
    }

    pub fn recreate(&mut self, image: &Group) {
        // Rules that went ahead of their group come back with it.
        let mut whole = image.clone();
        while let Some(reverse) = self.take(&image.id, |change| change.rule().is_some()) {
            if let Some(rule) = reverse.after() {
                whole.put_rule(crate::model::LiveRule::new(self.unused_rule_id(), rule.clone()));
            }
        }
        let (blank, edits) = creation(&whole, self.snapshot, self.now);
        for edit in edits.edits() {
            self.changeset.push(edit.clone());
        }
        self.recreated.push(Binding::new(&image.id, &blank));
    }
}

/// `landed` is in the order in which it took effect.
pub fn reversal(landed: &[Landed], snapshot: &Snapshot, now: Timestamp) -> Changeset {
    let (changeset, recreated) = Default::default();
    let created = Snapshot { prefix_lists: Known::Read(Arc::default()), ..Snapshot::default() };
    let mut reversal = Reversal { changeset, created, recreated, unnamed: 0, snapshot, now };
    for Landed { change, rule_id } in landed {
        let resource = change.resource();
        let created = &reversal.created;
        if resource.group().and_then(|id| created.group(id)).is_some()
            || resource.list().and_then(|id| created.prefix_list(id)).is_some()
        {
            change.kind().land(rule_id.as_ref(), &mut reversal.created);
        } else {
            change.kind().reverse(rule_id.as_ref(), &mut reversal);
        }
    }
    let created = std::mem::take(&mut reversal.created);
    for list in created.lists() {
        reversal.push(Some(Change::of_list(&list.id, ListOp::Delete(ListOp::image(list)))));
    }
    for group in created.groups() {
        reversal.push(Some(Change::of_group(&group.id, GroupOp::Delete(Box::new(group.clone())))));
    }
    reversal.recreated.iter().fold(reversal.changeset, |changeset, binding| changeset.bound(binding))
}
