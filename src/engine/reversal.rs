//! The reverse of what took effect, as an ordinary changeset.

use std::sync::Arc;

use jiff::Timestamp;

use super::kinds::{ChangeKind, ListOp, creation, list_creation};
use super::{Change, Changeset, Edit, GroupOp, IdBinding, Landed};
use crate::model::{Group, GroupId, Known, LiveRule, PrefixList, ResourceId, RuleId, Snapshot};

/// Collects the reverse edits, which each kind of change works out for itself.
pub struct Reversal<'a> {
    changeset: Changeset,
    /// The groups and lists that were created, with what was done to them since.
    created: Snapshot,
    recreated: Vec<IdBinding>,
    unnamed_rules: usize,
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
        self.unnamed_rules += 1;
        RuleId::Unnamed(self.unnamed_rules)
    }

    /// Deleting what was created takes back whatever else was done to it.
    pub fn delete_as_left(&mut self, creation: &dyn ChangeKind) {
        creation.land(None, &mut self.created);
    }

    pub fn recreate_list(&mut self, image: &PrefixList) {
        let (blank, edits) = list_creation(image, self.snapshot, self.now);
        for edit in edits.edits() {
            self.changeset.push(edit.clone());
        }
        self.recreated.push(IdBinding::new(&image.id, &blank));
    }

    pub fn recreate(&mut self, image: &Group) {
        // Rules that went ahead of their group come back with it.
        let mut whole = image.clone();
        while let Some(reverse) = self.take(&image.id, |change| change.rule().is_some()) {
            if let Some(rule) = reverse.after() {
                whole.put_rule(LiveRule::new(self.unused_rule_id(), rule.clone()));
            }
        }
        let (blank, edits) = creation(&whole, self.snapshot, self.now);
        for edit in edits.edits() {
            self.changeset.push(edit.clone());
        }
        self.recreated.push(IdBinding::new(&image.id, &blank));
    }

    fn was_created(&self, resource: &ResourceId) -> bool {
        match resource {
            ResourceId::Group(id) => self.created.group(id).is_some(),
            ResourceId::List(id) => self.created.prefix_list(id).is_some(),
            ResourceId::Interface(_) | ResourceId::Acl(_) => false,
        }
    }
}

/// `landed` is in the order in which it took effect.
pub fn reversal(landed: &[Landed], snapshot: &Snapshot, now: Timestamp) -> Changeset {
    let mut reversal = Reversal {
        changeset: Changeset::default(),
        created: Snapshot { prefix_lists: Known::Read(Arc::default()), ..Snapshot::default() },
        recreated: Vec::new(),
        unnamed_rules: 0,
        snapshot,
        now,
    };
    for Landed { change, rule_id } in landed {
        if reversal.was_created(&change.resource()) {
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
    reversal.changeset.bound_all(&reversal.recreated)
}
