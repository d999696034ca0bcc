//! A list's table with its notes, and the selected row's full text below or beside it.

use ratatui::layout::Rect;

use super::{Entry, Item, Listing};
use crate::analysis::audit::Fix;
use crate::engine::{Changeset, Edit, RowId};
use crate::model::GroupId;
use crate::model::text::count;
use crate::present::{Line, Tone, edits, line};
use crate::tui::canvas::Canvas;
use crate::tui::document::wrapped;
use crate::tui::layout::{THIRD_PANE, inside, split_bottom, split_left, split_top};
use crate::tui::surroundings;
use crate::tui::table::{Column, Cursor, Sheet};
use crate::tui::world::World;

/// The rows of the full text, when the rest of the third pane tells of the row's group.
const DETAILS_BESIDE: u16 = 10;

pub struct Areas {
    panel: Rect,
    notes: Rect,
    pub table: Rect,
    details: Rect,
}

pub fn areas(listing: &Listing, body: Rect) -> Areas {
    let rows = |number: usize| u16::try_from(number).unwrap_or(u16::MAX);
    let notes = |panel: Rect| rows(wrapped(&listing.notes, inside(panel).width).len()).min(body.height / 3);
    let (panel, details) = if listing.is_zoomed || listing.entries.is_empty() || body.height < 14 {
        split_bottom(body, 0)
    } else if body.width >= THIRD_PANE {
        split_left(body, body.width - (body.width / 3).min(64))
    } else {
        split_top(
            body,
            rows(listing.entries.len() + 3).saturating_add(notes(body)).clamp(body.height - 11, body.height - 6),
        )
    };
    let (notes, table) = split_top(inside(panel), notes(panel));
    Areas { panel, notes, table, details }
}

fn full_text(entry: &Entry, columns: &[Column]) -> Vec<Line> {
    if !entry.details.is_empty() {
        return entry.details.clone();
    }
    let width = columns.iter().map(|Column(title, _)| title.len()).max().unwrap_or_default();
    let fact = |(Column(title, _), cell): (&Column, &Line)| {
        line(Tone::Dim, format!("{:<width$}  ", title.to_lowercase())).then(cell.clone())
    };
    columns.iter().zip(&entry.cells).filter(|(_, cell)| cell.width() > 1).map(fact).collect()
}

/// The edit that is staged for a finding's rule or group.
pub fn staged_fix<'a>(
    group: &GroupId,
    row: Option<&RowId>,
    fix: Option<&Fix>,
    staged: &'a Changeset,
) -> Option<&'a Edit> {
    let first = if let Some(Fix::RemoveRules(ids)) = fix { ids.first().cloned().map(RowId::Live) } else { None };
    match first.as_ref().or(row) {
        Some(row) => staged.of(group).iter().find(|edit| row.is_changed_by(edit)),
        None => staged.of(group).last().filter(|_| staged.deletes(group)),
    }
}

/// A finding whose rule or group has a staged edit recedes, with that edit's sign.
fn cells(entry: &Entry, world: &World) -> Vec<Line> {
    let Item::Issue { group, row, fix, .. } = &entry.item else { return entry.cells.clone() };
    let Some(edit) = staged_fix(group, row.as_ref(), fix.as_ref(), &world.changeset) else {
        return entry.cells.clone();
    };
    let rest = entry.cells.iter().skip(1).map(|cell| cell.clone().in_tone(Tone::Dim));
    [edits::sign(edit.change.verb())].into_iter().chain(rest).collect()
}

pub fn draw(listing: &Listing, canvas: &mut Canvas, body: Rect) {
    let Areas { panel, notes, table, details } = areas(listing, body);
    let filter = listing.filter.text().trim();
    let world = canvas.world;
    let title = match filter {
        "" => listing.title.clone(),
        _ => {
            let shown = format!("  {} of {}", listing.table.rows().len(), count(listing.entries.len(), "row"));
            listing.title.clone().and(Tone::Accent, format!("  /{filter}")).and(Tone::Dim, shown)
        }
    };
    canvas.panel(panel, title, true);
    canvas.text(notes, &listing.notes);
    if listing.table.rows().is_empty() {
        let why = if listing.entries.is_empty() { &listing.if_empty } else { "No row matches." };
        canvas.text(table, &[line(Tone::Dim, why)]);
    } else {
        let cells = |index: &usize| cells(&listing.entries[*index], world);
        let heading = |_| Line::default();
        listing.table.draw(
            canvas,
            Sheet { columns: listing.columns, cells: &cells, heading: &heading, cursor: Cursor::Focused },
        );
    }
    let is_beside = details.x > panel.x;
    let group = listing.item().group().and_then(|id| world.snapshot.group(id)).filter(|_| is_beside);
    let (details, below) = split_top(details, if group.is_some() { DETAILS_BESIDE } else { details.height });
    if let Some(group) = group {
        surroundings::draw(canvas, below, group, None);
    }
    let inner = canvas.panel(details, Line::default(), false);
    canvas.text(inner, &listing.entry().map(|entry| full_text(entry, listing.columns)).unwrap_or_default());
}
