//! A list's table with its notes, and the selected row's full text below or beside it.

use ratatui::layout::Rect;

use super::{ListItem, ListRowEntry, Listing};
use crate::analysis::audit::Fix;
use crate::commands::table::{Column, RowSubject};
use crate::engine::{Changeset, Edit, RowId};
use crate::model::GroupId;
use crate::model::text::count;
use crate::present::{Line, Tone, edits, line};
use crate::tui::canvas::{Canvas, FocusState};
use crate::tui::document::wrapped;
use crate::tui::layout::{THIRD_PANE, inside, split_bottom, split_left, split_top};
use crate::tui::state::AppState;
use crate::tui::surroundings;
use crate::tui::table::{CursorStyle, TableContent};

/// The rows of the full text, when the rest of the third pane tells of the row's group.
const DETAILS_BESIDE: u16 = 10;

/// Where the parts of a list's screen go.
pub struct ListAreas {
    panel: Rect,
    notes: Rect,
    pub table: Rect,
    details: Rect,
}

fn rows(number: usize) -> u16 {
    u16::try_from(number).unwrap_or(u16::MAX)
}

pub fn areas(listing: &Listing, body: Rect) -> ListAreas {
    let notes_height = |panel: Rect| rows(wrapped(&listing.notes, inside(panel).width).len()).min(body.height / 3);
    let (panel, details) = if listing.is_zoomed || listing.entries.is_empty() || body.height < 14 {
        split_bottom(body, 0)
    } else if body.width >= THIRD_PANE {
        let details_width = (body.width / 3).min(64);
        split_left(body, body.width - details_width)
    } else {
        // The borders and the titles take three rows.
        let wanted = rows(listing.entries.len() + 3).saturating_add(notes_height(body));
        split_top(body, wanted.clamp(body.height - 11, body.height - 6))
    };
    let (notes, table) = split_top(inside(panel), notes_height(panel));
    ListAreas { panel, notes, table, details }
}

fn full_text(entry: &ListRowEntry, columns: &[Column]) -> Vec<Line> {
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
fn staged_fix<'a>(group: &GroupId, row: Option<&RowId>, fix: Option<&Fix>, staged: &'a Changeset) -> Option<&'a Edit> {
    let first_to_remove = match fix {
        Some(Fix::RemoveRules(ids)) => ids.first().cloned().map(RowId::Live),
        _ => None,
    };
    match first_to_remove.as_ref().or(row) {
        Some(row) => staged.of(group).iter().find(|edit| row.is_changed_by(edit)),
        None if staged.deletes(group) => staged.of(group).last(),
        None => None,
    }
}

/// A finding whose rule or group has a staged edit is dimmed, and shows that edit's sign.
fn cells(entry: &ListRowEntry, app: &AppState) -> Vec<Line> {
    let edit = match &entry.item {
        ListItem::Answer(RowSubject::Finding { group, row, fix, .. }) => {
            staged_fix(group, row.as_ref(), fix.as_ref(), &app.changeset)
        }
        ListItem::There(location) if location.code.is_some() => {
            match (&location.group, app.fleet_state.site_states.get(&location.site)) {
                (Some(group), Some(site_state)) => {
                    staged_fix(group, location.row.as_ref(), location.fix.as_ref(), &site_state.staged)
                }
                _ => None,
            }
        }
        _ => None,
    };
    let Some(edit) = edit else { return entry.cells.clone() };
    let mut cells = vec![edits::sign(edit.change.verb())];
    cells.extend(entry.cells.iter().skip(1).map(|cell| cell.clone().in_tone(Tone::Dim)));
    cells
}

pub fn draw(listing: &Listing, canvas: &mut Canvas, body: Rect) {
    let ListAreas { panel, notes, table, details } = areas(listing, body);
    let filter = listing.filter.text().trim();
    let app = canvas.app;
    let title = match filter {
        "" => listing.title.clone(),
        _ => {
            let shown = format!("  {} of {}", listing.table.rows().len(), count(listing.entries.len(), "row"));
            listing.title.clone().and(Tone::Accent, format!("  /{filter}")).and(Tone::Dim, shown)
        }
    };
    canvas.panel(panel, title, FocusState::Focused);
    canvas.text(notes, &listing.notes);
    if listing.table.rows().is_empty() {
        let why = if listing.entries.is_empty() { &listing.if_empty } else { "No row matches." };
        canvas.text(table, &[line(Tone::Dim, why)]);
    } else {
        let cells = |index: &usize| cells(&listing.entries[*index], app);
        let heading = |_| Line::default();
        listing.table.draw(
            canvas,
            TableContent { columns: &listing.columns, cells: &cells, heading: &heading, cursor: CursorStyle::Focused },
        );
    }

    let is_beside = details.x > panel.x;
    let group = if is_beside { listing.item().group().and_then(|id| app.snapshot.group(id)) } else { None };
    let (details, below) = split_top(details, if group.is_some() { DETAILS_BESIDE } else { details.height });
    if let Some(group) = group {
        surroundings::draw(canvas, below, group, None);
    }
    let inner = canvas.panel(details, Line::default(), FocusState::Unfocused);
    let text = listing.entry().map(|entry| full_text(entry, &listing.columns)).unwrap_or_default();
    canvas.text(inner, &text);
}
