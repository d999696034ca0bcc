//! The checks on a prefix list, and on every group that uses it.

use std::collections::BTreeSet;

use super::{Checks, LIST_FULL};
use crate::analysis::Severity;
use crate::engine::{Change, Edit, EditOrigin, ListChange, ListOp};
use crate::model::text::{count, some_of};
use crate::model::{FOLLOWS_TAG, GroupId, Known, ListState, PrefixList, PrefixListId, Snapshot};

/// What keeps a list from being deleted, as far as is known.
pub fn list_holders(list: &PrefixList, snapshot: &Snapshot) -> Option<String> {
    let rules = snapshot.rules_using(&list.id).map(|(group, live)| {
        format!("{} ({} {})", snapshot.group_label(&group.id), live.rule.key.direction, live.rule.key.traffic)
    });
    let holders = some_of(rules.chain(list.other_users.get().into_iter().flatten().cloned()), 5);
    (!holders.is_empty()).then(|| format!("it is used by {holders}"))
}

impl Checks<'_> {
    pub(super) fn list(&mut self, id: &PrefixListId, edits: &[Edit]) {
        let Some(before) = self.snapshot.prefix_list(id).filter(|list| list.entries.is_read()) else {
            return self.report(
                Severity::Error,
                "not-loaded",
                id,
                None,
                "sgtui has not read this prefix list's entries. Refresh, and try again.",
            );
        };
        if let Some(cause) = before.why_read_only(self.caller()) {
            let message = format!("You cannot change this prefix list, because {cause}.");
            return self.report(Severity::Error, "read-only-list", id, None, message);
        }
        if before.state == ListState::Busy {
            self.report(
                Severity::Warning,
                "list-busy",
                id,
                None,
                "AWS is still making an earlier change to this prefix list. sgtui will wait for that.",
            );
        }
        let Some(after) = self.projected.prefix_list(id) else {
            if let Some(holders) = list_holders(before, self.projected) {
                self.report(
                    Severity::Error,
                    "list-in-use",
                    id,
                    None,
                    format!("The prefix list cannot be deleted, because {holders}."),
                );
            }
            return;
        };
        if after.nets().len() > after.size() as usize {
            let message = format!(
                "The prefix list would have {}, but its size is {}. Make it larger with prefix-list resize.",
                count(after.nets().len(), "entry"),
                after.size()
            );
            self.report(Severity::Error, LIST_FULL, id, None, message);
        }
        self.other_users(before, edits);

        let users: BTreeSet<&GroupId> = self.snapshot.rules_using(id).map(|(group, _)| &group.id).collect();
        // A group with edits of its own has had these checks.
        for group in users.into_iter().filter(|group| self.changeset.of(*group).is_empty()) {
            if let Some((was, is)) = self.snapshot.group(group).zip(self.projected.group(group)) {
                self.quota(was, is);
                self.emptied(was, is);
            }
        }
        self.access(&id.into(), edits);
        self.followed(&id.into(), edits);
        for edit in edits {
            if let EditOrigin::Widened { by } = edit.origin
                && let Change::List(ListChange { op: ListOp::Add(entry), .. }) = &edit.change
            {
                let message = format!(
                    "To save entries, {} lets in {by} addresses that the source does not list. Use a larger \
                     prefix list instead.",
                    entry.net
                );
                self.report(Severity::Danger, "widens", id, None, message);
            }
        }
    }

    /// sgtui cannot see what an entry does in a route table or in another account.
    fn other_users(&mut self, list: &PrefixList, edits: &[Edit]) {
        // Whoever made the list follow a source meant all its users to follow it.
        let mut by_hand = Vec::new();
        for edit in edits {
            if let Change::List(change) = &edit.change
                && change.op.entry().is_some_and(|entry| !entry.description_text().starts_with(FOLLOWS_TAG))
            {
                by_hand.push(&change.op);
            }
        }
        match &list.other_users {
            Known::Read(users) if !users.is_empty() => {
                let message = format!(
                    "This prefix list is also used by {}, where sgtui cannot check what the change does. \
                         Check there first.",
                    some_of(users, 5)
                );
                let severity = if by_hand.is_empty() { Severity::Warning } else { Severity::Danger };
                self.report(severity, "other-users", &list.id, None, message);
            }
            Known::Failed(cause) => {
                let message = format!(
                    "Route tables and other accounts may use this prefix list too, so check them first. sgtui \
                     could not: {cause}"
                );
                let removes_by_hand = by_hand.iter().any(|op| op.removed().is_some());
                let severity = if removes_by_hand { Severity::Danger } else { Severity::Warning };
                self.report(severity, "usage-unknown", &list.id, None, message);
            }
            Known::Read(_) | Known::Unread => {}
        }
    }
}
