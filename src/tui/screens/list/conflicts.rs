//! The list of staged edits that clash with what is live.

use super::{ListItem, ListRowEntry, Listing};
use crate::commands::table::Column;
use crate::commands::table::Width::{Main, Name, Text};
use crate::engine::Conflict;
use crate::model::Snapshot;
use crate::model::text::count;
use crate::present::{Tone, edits, line, name, plain, verdict};

const COLUMNS: &[Column] = &[Column("GROUP", Name), Column("STAGED", Main), Column("CAUSE", Text)];

pub fn listing(conflicts: &[Conflict], snapshot: &Snapshot) -> Listing {
    let entry = |conflict: &Conflict| {
        let change = &conflict.edit.change;
        let cells = vec![
            name(Tone::Plain, snapshot.label_of(&change.resource())),
            edits::change(change, snapshot),
            plain(conflict.cause),
        ];
        ListRowEntry::new(cells, ListItem::Conflict(conflict.edit.id()))
            .with_details(verdict::conflict(conflict, snapshot))
    };
    let title = line(Tone::Strong, count(conflicts.len(), "conflict"));
    Listing::new(title, COLUMNS, conflicts.iter().map(entry), "No staged edit is in conflict.")
}
