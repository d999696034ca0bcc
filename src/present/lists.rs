//! Prefix lists as text.

use std::collections::HashMap;

use super::{Line, Tone, line};
use crate::model::{Group, ListState, PrefixList, PrefixListId, Snapshot};

/// How full the list is, such as `3 of 10`.
pub fn fullness(list: &PrefixList) -> String {
    let entries = match list.entries.get() {
        Some(nets) => nets.len().to_string(),
        None => "?".to_owned(),
    };
    match list.max_entries {
        Some(size) => format!("{entries} of {size}"),
        None => entries,
    }
}

/// Why the list cannot be edited, or that its last change is unfinished or failed. Otherwise the line is empty.
pub fn state_note(list: &PrefixList, snapshot: &Snapshot) -> Line {
    match (list.why_read_only(snapshot.account.as_ref()), &list.state) {
        (Some(cause), _) => line(Tone::Dim, format!("read-only: {cause}")),
        (None, ListState::Busy) => line(Tone::Warning, "AWS is still changing it"),
        (None, ListState::Failed(cause)) => line(Tone::Warning, format!("its last change failed: {cause}")),
        (None, ListState::Ready) => Line::default(),
    }
}

/// How many rules use each list.
pub fn uses(snapshot: &Snapshot) -> HashMap<&PrefixListId, usize> {
    let mut uses = HashMap::new();
    for list in snapshot.groups().flat_map(Group::plain_rules).filter_map(|rule| rule.key.peer.prefix_list()) {
        *uses.entry(list).or_default() += 1;
    }
    uses
}

/// The lists in the order of their names, with those that can be edited first.
pub fn by_name(snapshot: &Snapshot) -> Vec<&PrefixList> {
    let mut lists: Vec<_> = snapshot.lists().collect();
    lists.sort_by_cached_key(|list| {
        let is_read_only = list.why_read_only(snapshot.account.as_ref()).is_some();
        (is_read_only, list.name.to_lowercase())
    });
    lists
}
