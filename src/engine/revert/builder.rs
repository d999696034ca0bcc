//! The edits of a revert while some are being left out, with the reason for each.

use std::collections::BTreeSet;

use super::RevertPlan;
use crate::engine::{Change, Changeset, Edit};
use crate::model::text::some_of;
use crate::model::{ResourceId, Snapshot};

pub struct RevertBuilder {
    pub edits: Changeset,
    /// What is live, with the groups and lists that the revert makes again.
    pub snapshot: Snapshot,
    /// What is left as it is in each resource, and why.
    pub skipped: Vec<(ResourceId, String)>,
    /// See [`RevertPlan::lacks_room`].
    pub lacks_room: BTreeSet<ResourceId>,
}

impl RevertBuilder {
    pub fn new(edits: &Changeset, snapshot: &Snapshot) -> Self {
        Self {
            edits: edits.clone(),
            snapshot: edits.with_new_resources(snapshot),
            skipped: Vec::new(),
            lacks_room: BTreeSet::new(),
        }
    }

    /// Leaves out the whole edit.
    pub fn skip(&mut self, edit: &Edit, cause: &str) {
        let change = &edit.change;
        let text = match change {
            Change::Group(_) => cause.to_owned(),
            Change::Rule(_) | Change::List(_) | Change::Attachment(_) | Change::Acl(_) | Change::Mark(_) => {
                format!("{}: {cause}", change.subject())
            }
        };
        self.skipped.push((change.resource(), text));
        self.edits = self.edits.without(|other| other.id() == edit.id());
    }

    /// Leaves in place what the edit would take away, and still brings back what it would add.
    pub fn drop_removals(&mut self, edit: &Edit, cause: &str) {
        let change = &edit.change;
        let kept = match change {
            Change::Rule(rule) => rule.op.before().map_or_else(|| change.subject(), |live| live.rule.key.to_string()),
            Change::Attachment(moved) => some_of(moved.detached().map(|group| self.snapshot.group_label(group)), 5),
            Change::Group(_) | Change::List(_) | Change::Acl(_) | Change::Mark(_) => change.subject(),
        };
        self.skipped.push((change.resource(), format!("{kept} stays: {cause}")));
        self.edits.take(change.resource(), |other| other.id() == edit.id());
        if let Some(rest) = change.kind().without_removals() {
            self.edits.push(edit.revised(rest));
        }
    }

    /// The last edit of the resource that `is_wanted` accepts.
    pub fn find(&self, resource: &ResourceId, is_wanted: impl Fn(&Edit) -> bool) -> Option<Edit> {
        self.edits.of(resource.clone()).iter().rfind(|edit| is_wanted(edit)).cloned()
    }

    pub fn finish(self) -> RevertPlan {
        let mut skipped = Vec::new();
        for (resource, text) in &self.skipped {
            skipped.push(format!("{}: {text}", self.snapshot.label_of(resource)));
        }
        RevertPlan { edits: self.edits, skipped, lacks_room: self.lacks_room }
    }
}
