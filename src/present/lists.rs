//! Prefix lists for people.

use std::collections::HashMap;

use super::{Line, Tone, edits, line, plain, review};
use crate::model::text::count;
use crate::model::{Group, Known, ListState, PrefixList, PrefixListId, Snapshot};

/// `3 of 10`.
pub fn fill(list: &PrefixList) -> String {
    let held = list.entries.get().map_or("?".to_owned(), |nets| nets.len().to_string());
    list.max_entries.map_or(held.clone(), |size| format!("{held} of {size}"))
}

/// What keeps it from being edited, or how its last change stands.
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

/// Those that can be edited first.
pub fn by_name(snapshot: &Snapshot) -> Vec<&PrefixList> {
    let mut lists = Vec::from_iter(snapshot.lists());
    lists
        .sort_by_cached_key(|list| (list.why_read_only(snapshot.account.as_ref()).is_some(), list.name.to_lowercase()));
    lists
}

pub fn whole(list: &PrefixList, snapshot: &Snapshot) -> Vec<Line> {
    let version = list.version.map(|version| format!(", version {version}")).unwrap_or_default();
    let mut lines =
        vec![review::heading(&(&list.id).into(), snapshot).and(Tone::Dim, format!(", {}{version}", list.family))];
    lines.extend(Some(standing(list, snapshot)).filter(|standing| standing.width() > 0));
    lines.push(line(Tone::Strong, format!("Entries: {}", fill(list))));
    lines.extend(list.all_entries().map(|entry| plain(entry.to_string()).indented(2)));
    let rules = Vec::from_iter(snapshot.rules_using(&list.id).map(|(group, live)| {
        plain(snapshot.group_label(&group.id))
            .and(Tone::Dim, format!("  {}", edits::rule_text(&live.rule, &group.id, snapshot)))
            .indented(2)
    }));
    let at_least = if snapshot.has_every_rule() { "" } else { "at least " };
    lines.push(line(Tone::Strong, format!("Used by {at_least}{}", count(rules.len(), "rule"))));
    lines.extend(rules);
    match &list.other_users {
        Known::Read(users) if !users.is_empty() => {
            lines.push(line(Tone::Strong, "Also used by ").and(Tone::Plain, users.join(", ")))
        }
        Known::Failed(cause) => lines.push(line(Tone::Warning, format!("What else uses it is unknown: {cause}"))),
        _ => {}
    }
    lines
}
