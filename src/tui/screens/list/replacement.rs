//! The tick list of `replace`: the rules and prefix lists that have the old peer.

use super::{ListItem, ListKind, ListRowEntry, Listing};
use crate::commands::table::Width::{Name, Text, Whole};
use crate::commands::table::{Column, RowSubject, traffic_cell};
use crate::engine::{InLists, Intent, ReplaceScope, RowRef};
use crate::model::PeerSpec;
use crate::model::line::NameResolver;
use crate::model::text::count;
use crate::present::{self, Tone, line, name, plain};
use crate::tui::state::AppState;

const COLUMNS: &[Column] =
    &[Column("WHERE", Name), Column("TRAFFIC", Whole), Column("PEER", Name), Column("DESCRIPTION", Text)];

#[derive(Clone, Debug)]
pub struct Replacement {
    pub old: PeerSpec,
    pub new: PeerSpec,
    pub keep_old: bool,
    /// Whether the prefix lists start out ticked. The rules always do.
    pub includes_lists: bool,
}

impl Replacement {
    pub(super) fn intent<'a>(&self, ticked: impl Iterator<Item = &'a RowSubject>) -> Intent {
        let mut rows = Vec::new();
        let mut lists = Vec::new();
        for subject in ticked {
            match subject {
                RowSubject::Rule(row) => rows.push(row.clone()),
                RowSubject::PrefixList(list) => lists.push(list.clone()),
                _ => {}
            }
        }
        Intent::Replace {
            old: self.old.clone(),
            new: self.new.clone(),
            among: ReplaceScope::Rows(rows),
            keep_old: self.keep_old,
            in_lists: InLists::These(lists),
        }
    }
}

pub fn listing(title: &str, rows: Vec<RowRef>, replacement: Replacement, app: &AppState) -> Listing {
    let mut entries: Vec<ListRowEntry> = rows.into_iter().filter_map(|row| rule_entry(row, app)).collect();
    let rules = entries.len();
    entries.extend(list_entries(&replacement.old, app));
    let lists = entries.len() - rules;

    let mut title = format!("{title} in {}", count(rules, "rule"));
    if lists > 0 {
        title += &format!(" and {}", count(lists, "list"));
    }
    let mut listing = Listing::new(line(Tone::Strong, title), COLUMNS, entries, "No rule has that peer.");
    listing.table.toggle_all_marks();
    if !replacement.includes_lists && rules > 0 {
        listing.table.marks.retain(|row| *row < rules);
    }
    Listing { kind: ListKind::Replace(replacement), ..listing }
}

fn rule_entry(row: RowRef, app: &AppState) -> Option<ListRowEntry> {
    let (group, found) = app.find(&row)?;
    let cells = vec![
        name(Tone::Plain, app.snapshot.group_label(&group.id)),
        traffic_cell(found.rule),
        present::peer(found.rule, &group.id, &app.snapshot),
        plain(found.rule.description_text()),
    ];
    Some(ListRowEntry::new(cells, ListItem::Answer(RowSubject::Rule(row))))
}

/// The account's own lists that hold the old peer.
fn list_entries(old: &PeerSpec, app: &AppState) -> Vec<ListRowEntry> {
    let snapshot = &*app.snapshot;
    let names = NameResolver { snapshot, my_ip: app.lookups.my_ip() };
    let Some(net) = names.net_of(old) else { return Vec::new() };
    let mut entries = Vec::new();
    for list in snapshot.lists() {
        if list.why_read_only(snapshot.account.as_ref()).is_none()
            && let Some(entry) = list.entry(&net)
        {
            let cells = vec![
                name(Tone::List, &list.name),
                line(Tone::Dim, "list entry"),
                plain(entry.net.to_string()),
                plain(entry.description_text()),
            ];
            entries.push(ListRowEntry::new(cells, ListItem::Answer(RowSubject::PrefixList(list.id.clone()))));
        }
    }
    entries
}
