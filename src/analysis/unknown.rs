//! What a snapshot does not tell, where that could turn "nothing found" into a false all-clear.

use super::{Policy, exposure};
use crate::model::text::some_of;
use crate::model::{Extent, Rule, Snapshot};

pub fn has_no_rules(snapshot: &Snapshot) -> bool {
    !snapshot.has_every_group() && snapshot.groups().all(|group| !group.rules.is_read())
}

/// What could hide a danger from the audit.
pub fn in_audit(snapshot: &Snapshot, policy: &Policy) -> Option<String> {
    rules(snapshot).or_else(|| entries(snapshot, |rule| exposure::is_not_for_the_public(&rule.key, policy)))
}

/// What could hide a difference from another snapshot.
pub fn in_comparison(snapshot: &Snapshot) -> Option<String> {
    rules(snapshot).or_else(|| entries(snapshot, |_| true))
}

fn rules(snapshot: &Snapshot) -> Option<String> {
    let unread = some_of(
        snapshot.groups().filter(|group| !group.rules.is_read()).map(|group| snapshot.group_label(&group.id)),
        3,
    );
    match snapshot.extent {
        _ if !unread.is_empty() => Some(format!("the rules of {unread} are unknown")),
        Extent::CutShort | Extent::FirstPages => Some("it is only a part of the listing".to_owned()),
        Extent::Everything | Extent::Part { .. } => None,
    }
}

/// Names the prefix lists, of the rules that matter, whose entries are unknown.
pub fn entries(snapshot: &Snapshot, matters: impl Fn(&Rule) -> bool) -> Option<String> {
    let rules = snapshot.groups().flat_map(|group| group.plain_rules());
    let blind =
        rules.filter(|rule| rule.key.peer.prefix_list().is_some() && snapshot.nets_of(&rule.key.peer).is_none());
    let lists: std::collections::BTreeSet<_> = blind.filter(|rule| matters(rule)).map(|rule| &rule.key.peer).collect();
    (!lists.is_empty()).then(|| format!("the entries of {} are unknown", some_of(lists, 3)))
}
