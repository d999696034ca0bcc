//! Draws a table: its header, the rows and headings that are on screen, and its caption.

use super::widths::{ColumnNeed, ColumnSize, column_sizes};
use super::{TableLine, TableState};
use crate::commands::table::{Column, Width};
use crate::present::{Line, Tone, line};
use crate::tui::canvas::Canvas;
use crate::tui::fit;
use crate::tui::state::AppState;

/// Column widths follow from a block of this many rows around the screen, so that they hold still while it scrolls.
const BLOCK: usize = 64;

/// How the row under the cursor is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CursorStyle {
    Focused,
    /// Another pane has the focus, but other panes show details of this row.
    Unfocused,
    Hidden,
}

/// What a table needs in order to turn its keys into text.
pub struct TableContent<'a, K> {
    pub columns: &'a [Column],
    /// A row's cells, one for each column.
    pub cells: &'a dyn Fn(&K) -> Vec<Line>,
    /// A section's heading, by the section's index.
    pub heading: &'a dyn Fn(usize) -> Line,
    pub cursor: CursorStyle,
}

impl<K: Clone + Ord> TableState<K> {
    /// Draws the table in the area that it was last fitted to.
    pub fn draw(&self, canvas: &mut Canvas, sheet: TableContent<K>) {
        let area = self.area;
        if area.is_empty() {
            return;
        }
        let slots: Vec<TableLine> = self.visible_slots().collect();
        let mut lines = self.header_and_rows(&slots, &sheet, canvas.app).into_iter();

        let header = lines.next().unwrap_or_default();
        canvas.row(area, 0, &header);
        for (slot, screen_row) in slots.into_iter().zip(1..) {
            match slot {
                TableLine::Heading(section) => {
                    let heading = fit::fit_line(&(sheet.heading)(section), area.width.into(), canvas.app);
                    canvas.row(area, screen_row, &heading);
                }
                TableLine::Row(row) => {
                    let text = lines.next().unwrap_or_default();
                    self.draw_row(canvas, row, screen_row, &text, sheet.cursor);
                }
            }
        }
        canvas.caption(area, self.caption());
    }

    /// The header and then the rows among the slots, laid out in columns.
    fn header_and_rows(&self, slots: &[TableLine], sheet: &TableContent<K>, app: &AppState) -> Vec<Line> {
        let visible_rows = slots.iter().filter_map(|slot| match slot {
            TableLine::Row(row) => Some(*row),
            TableLine::Heading(_) => None,
        });
        let first_row = visible_rows.clone().next().unwrap_or(0);
        let block_start = first_row / BLOCK * BLOCK;
        let block_end = self.rows.len().min(block_start + BLOCK + usize::from(self.area.height));
        let block: Vec<Vec<Line>> = self.rows[block_start..block_end].iter().map(sheet.cells).collect();

        let room = usize::from(self.area.width);
        let mut header = self.header(sheet.columns);
        let sizes = column_sizes(sheet.columns, &column_needs(&header, &block), room);
        // A column that is left out has no title, even if a few of its cells stand at the end of their rows.
        for (title, size) in header.iter_mut().zip(&sizes) {
            if size.width == 0 {
                *title = Line::default();
            }
        }

        let mut rows = Vec::with_capacity(slots.len() + 1);
        rows.push(header.as_slice());
        rows.extend(visible_rows.map(|row| block[row - block_start].as_slice()));
        join_cells(&rows, sheet.columns, &sizes, room, app)
    }

    fn header(&self, columns: &[Column]) -> Vec<Line> {
        let arrow = if self.order.is_reversed { "↓" } else { "↑" };
        let mut titles = Vec::with_capacity(columns.len());
        for (index, Column(title, _)) in columns.iter().enumerate() {
            if self.order.column == Some(index) {
                titles.push(line(Tone::Accent, format!("{title}{arrow}")));
            } else {
                titles.push(line(Tone::Dim, title));
            }
        }
        titles
    }

    fn draw_row(&self, canvas: &mut Canvas, row: usize, screen_row: usize, text: &Line, cursor: CursorStyle) {
        let area = self.area;
        let theme = canvas.app.theme;
        let has_cursor = row == self.cursor;
        match cursor {
            CursorStyle::Focused if has_cursor => canvas.selected_row(area, screen_row, text, theme.focused_cursor()),
            CursorStyle::Unfocused if has_cursor => {
                canvas.selected_row(area, screen_row, text, theme.unfocused_cursor())
            }
            _ => canvas.row(area, screen_row, text),
        }
        if self.marks.contains(&self.rows[row]) {
            canvas.margin_sign(area, screen_row, if has_cursor { "◉" } else { "●" });
        }
    }

    /// How many rows are marked, and where the cursor is if the table scrolls.
    fn caption(&self) -> Line {
        let mut parts = Vec::new();
        if !self.marks.is_empty() {
            parts.push(format!("{} marked", self.marks.len()));
        }
        if self.height() > usize::from(self.area.height) {
            parts.push(format!("{} of {}", self.cursor + 1, self.rows.len()));
        }
        line(Tone::Dim, parts.join(", "))
    }
}

/// The width that each column would take uncut. A column whose cells are all empty takes none, whatever its title.
fn column_needs(header: &[Line], rows: &[Vec<Line>]) -> Vec<ColumnNeed> {
    let mut needs = Vec::with_capacity(header.len());
    for (index, title) in header.iter().enumerate() {
        let need = match rows.iter().map(|row| row[index].width()).max() {
            None => title.width(),
            Some(0) => 0,
            Some(widest) => widest.max(title.width()),
        };
        let addresses = rows.iter().map(|row| fit::end_of_addresses(&row[index])).max().unwrap_or_default();
        needs.push(ColumnNeed { uncut: need, addresses });
    }
    needs
}

/// The right end of a row.
struct RowEnd<'a> {
    /// Where the row's ordinary cells must end.
    limit: usize,
    /// The row's cell of a [`Width::Aside`] column that was left out. It stands after the limit.
    aside: Option<&'a Line>,
}

impl<'a> RowEnd<'a> {
    fn of(row: &'a [Line], aside_column: Option<usize>, room: usize) -> Self {
        match aside_column.map(|index| &row[index]) {
            Some(cell) if cell.width() > 0 => Self { limit: room.saturating_sub(cell.width() + 1), aside: Some(cell) },
            _ => Self { limit: room, aside: None },
        }
    }
}

/// Fits the cells to their columns and joins them. A row's last cell may run on into the empty ones after it.
fn join_cells(rows: &[&[Line]], columns: &[Column], sizes: &[ColumnSize], room: usize, app: &AppState) -> Vec<Line> {
    let aside_column =
        columns.iter().zip(sizes).position(|(Column(_, kind), size)| *kind == Width::Aside && size.width == 0);
    let ends: Vec<RowEnd> = rows.iter().map(|row| RowEnd::of(row, aside_column, room)).collect();

    let mut lines = vec![Line::default(); rows.len()];
    let mut left = 0;
    for (index, (Column(_, kind), size)) in columns.iter().zip(sizes).enumerate() {
        if size.width == 0 {
            continue;
        }
        let mut cells = Vec::with_capacity(rows.len());
        for (row, end) in rows.iter().zip(&ends) {
            let width = if is_last_cell(row, index, sizes) { end.limit.saturating_sub(left) } else { size.width };
            let for_addresses =
                if end.aside.is_some() { fit::end_of_addresses(&row[index]).min(size.width) } else { 0 };
            cells.push((&row[index], width.max(for_addresses)));
        }
        for (line, cell) in lines.iter_mut().zip(fit::fit_column(&cells, app)) {
            let indent = if *kind == Width::Number { size.width.saturating_sub(cell.width()) } else { 0 };
            append_at(line, left + indent, cell);
        }
        left += size.width + size.gap;
    }

    for (line, end) in lines.iter_mut().zip(ends) {
        if let Some(aside) = end.aside
            && line.width() <= end.limit
        {
            append_at(line, end.limit + 1, aside.clone());
        }
    }
    lines
}

/// Whether every cell after this one is empty or in a column that is left out.
fn is_last_cell(row: &[Line], index: usize, sizes: &[ColumnSize]) -> bool {
    let mut later_cells = row.iter().zip(sizes).skip(index + 1);
    later_cells.all(|(cell, size)| size.width == 0 || cell.width() == 0)
}

/// Pads the line with spaces up to `start`, and appends the cell.
fn append_at(line: &mut Line, start: usize, cell: Line) {
    let padding = start.saturating_sub(line.width());
    *line = std::mem::take(line).then(cell.indented(padding));
}
