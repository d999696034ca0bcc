//! Prefix lists as text.

use std::collections::HashMap;

use super::{Line, Tone, edits, line, plain, review};
use crate::model::text::count;
use crate::model::{Group, Known, ListState, PrefixList, PrefixListId, Snapshot};

/// How full the list is, such as `3 of 10`.
pub fn fill(list: &PrefixList) -> String {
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
pub fn standing(list: &PrefixList, snapshot: &Snapshot) -> Line {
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

/// Everything about one list: its state, its entries and what uses it.
pub fn whole(list: &PrefixList, snapshot: &Snapshot) -> Vec<Line> {
    let version = list.version.map(|version| format!(", version {version}")).unwrap_or_default();
    let heading = review::heading(&(&list.id).into(), snapshot).and(Tone::Dim, format!(", {}{version}", list.family));
    let mut lines = vec![heading];

    let state = standing(list, snapshot);
    if state.width() > 0 {
        lines.push(state);
    }

    lines.push(line(Tone::Strong, format!("Entries: {}", fill(list))));
    lines.extend(list.all_entries().map(|entry| plain(entry.to_string()).indented(2)));

    lines.extend(rules_using(list, snapshot));
    match &list.other_users {
        Known::Read(users) if !users.is_empty() => {
            lines.push(line(Tone::Strong, "Also used by ").and(Tone::Plain, users.join(", ")))
        }
        Known::Failed(cause) => lines.push(line(Tone::Warning, format!("What else uses it is unknown: {cause}"))),
        _ => {}
    }
    lines
}

/// A heading, and then each rule that has the list as its peer.
fn rules_using(list: &PrefixList, snapshot: &Snapshot) -> Vec<Line> {
    let rules: Vec<_> = snapshot.rules_using(&list.id).collect();
    let at_least = if snapshot.has_every_rule() { "" } else { "at least " };

    let mut lines = vec![line(Tone::Strong, format!("Used by {at_least}{}", count(rules.len(), "rule")))];
    for (group, live) in rules {
        let rule = edits::rule_text(&live.rule, &group.id, snapshot);
        lines.push(plain(snapshot.group_label(&group.id)).and(Tone::Dim, format!("  {rule}")).indented(2));
    }
    lines
}
