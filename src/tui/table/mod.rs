//! The one table behind every list: which rows it has, in which order and sections, and where its cursor and marks
//! are. Its rows are keys, and only those on screen are ever turned into cells.

mod view;
mod widths;

use std::collections::BTreeSet;
use std::sync::Arc;

use ratatui::layout::{Position, Rect};
pub use view::{CursorStyle, TableContent};

use super::keymap::{Action, Motion};
use super::layout::{moved, scrolled};

/// The lines that stay in view around the cursor.
const MARGIN: usize = 3;

/// How a table is sorted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortOrder {
    /// Without a column, the rows are in the list's own order.
    pub column: Option<usize>,
    pub is_reversed: bool,
}

impl SortOrder {
    pub const OWN: Self = Self { column: None, is_reversed: false };

    /// The order after a sort or reverse action. Sorting goes through `columns` in turn, and then back to the list's
    /// own order.
    pub fn after(self, action: Action, columns: &[usize]) -> Self {
        if action == Action::Reverse {
            return Self { is_reversed: !self.is_reversed, ..self };
        }
        let current = columns.iter().position(|column| Some(*column) == self.column);
        let next = current.map_or(0, |index| index + 1);
        Self { column: columns.get(next).copied(), is_reversed: false }
    }
}

/// What one line below the header shows: a section's heading or a row, by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum TableLine {
    Heading(usize),
    Row(usize),
}

/// The state of a table whose rows are identified by keys of type `K`.
#[derive(Clone, Debug)]
pub struct TableState<K> {
    rows: Arc<Vec<K>>,
    /// The index of each section's first row. A section may be empty, and rows may come before the first.
    sections: Vec<usize>,
    cursor: usize,
    /// How many lines are scrolled off the top. Both rows and headings count as lines.
    offset: usize,
    /// Where the table is drawn, including its header.
    area: Rect,
    pub marks: BTreeSet<K>,
    pub order: SortOrder,
}

impl<K> Default for TableState<K> {
    fn default() -> Self {
        Self {
            rows: Arc::default(),
            sections: Vec::new(),
            cursor: 0,
            offset: 0,
            area: Rect::default(),
            marks: BTreeSet::new(),
            order: SortOrder::OWN,
        }
    }
}

impl<K: Clone + Ord> TableState<K> {
    pub fn rows(&self) -> &[K] {
        &self.rows
    }

    pub fn current(&self) -> Option<&K> {
        self.rows.get(self.cursor)
    }

    /// What an action is meant for: the marked rows, or else the one under the cursor.
    pub fn chosen(&self) -> Vec<K> {
        if self.marks.is_empty() {
            return self.current().into_iter().cloned().collect();
        }
        self.marks.iter().cloned().collect()
    }

    /// The number of lines in the whole table: rows, headings and the header.
    pub fn height(&self) -> usize {
        self.rows.len() + self.sections.len() + 1
    }

    /// Replaces the rows. The cursor goes to `wanted` if that is among them, and otherwise stays where it is.
    pub fn set_rows(&mut self, rows: Arc<Vec<K>>, sections: Vec<usize>, wanted: Option<&K>) {
        self.rows = rows;
        self.sections = sections;
        self.cursor = self.cursor.min(self.rows.len().saturating_sub(1));
        if let Some(wanted) = wanted {
            self.go_to(wanted);
        }
    }

    pub fn go_to(&mut self, wanted: &K) {
        if self.current() != Some(wanted) {
            self.cursor = self.rows.iter().position(|row| row == wanted).unwrap_or(self.cursor);
        }
    }

    pub fn move_cursor(&mut self, motion: Motion) {
        let page = usize::from(self.area.height).saturating_sub(2).max(1);
        self.cursor = moved(self.cursor, motion, page, self.rows.len());
    }

    /// Marks or unmarks the row under the cursor, and moves down.
    pub fn toggle_mark(&mut self) {
        if let Some(row) = self.rows.get(self.cursor) {
            let was_marked = self.marks.remove(row);
            if !was_marked {
                self.marks.insert(row.clone());
            }
        }
        self.move_cursor(Motion::Down);
    }

    /// Marks every row, or clears the marks if there are any.
    pub fn toggle_all_marks(&mut self) {
        if self.marks.is_empty() {
            self.marks = self.rows.iter().cloned().collect();
        } else {
            self.marks.clear();
        }
    }

    /// Handles the mouse: a motion is a turn of the wheel, and no motion is a click.
    pub fn handle_mouse(&mut self, at: Position, motion: Option<Motion>) {
        if let Some(motion) = motion {
            self.move_cursor(motion);
        } else if let Some(TableLine::Row(row)) = self.slot_under(at) {
            self.cursor = row;
        }
    }

    fn slot_under(&self, at: Position) -> Option<TableLine> {
        let below_header = at.y.checked_sub(self.area.y + 1)?;
        self.visible_slots().nth(below_header.into())
    }

    /// Takes this area, and scrolls the cursor into it.
    pub fn fit(&mut self, area: Rect) {
        let cursor_line = self.cursor + self.sections_before(self.cursor);
        let visible_lines = usize::from(area.height).saturating_sub(1);
        let total_lines = self.height() - 1;

        // The margin also keeps the cursor off the top line, where its section's heading is pinned.
        let margin = MARGIN.min(visible_lines.saturating_sub(1) / 2);
        let first = cursor_line.saturating_sub(margin);
        let last = (cursor_line + margin).min(total_lines.saturating_sub(1));
        self.offset = scrolled(self.offset, first, last, visible_lines, total_lines);
        self.area = area;
    }

    /// How many sections start at or before this row.
    fn sections_before(&self, row: usize) -> usize {
        self.sections.partition_point(|first| *first <= row)
    }

    /// What a line shows, or `None` past the end of the table.
    fn slot_on_line(&self, line: usize) -> Option<TableLine> {
        let mut headings_above = 0;
        for (section, first_row) in self.sections.iter().enumerate() {
            let heading_line = first_row + section;
            if heading_line == line {
                return Some(TableLine::Heading(section));
            }
            if heading_line > line {
                break;
            }
            headings_above += 1;
        }
        let row = line - headings_above;
        (row < self.rows.len()).then_some(TableLine::Row(row))
    }

    /// What the lines on screen show. A section's heading stays on the top line for as long as its rows show.
    fn visible_slots(&self) -> impl Iterator<Item = TableLine> {
        let visible_lines = usize::from(self.area.height).saturating_sub(1);
        let slots = (self.offset..self.offset + visible_lines).map_while(|line| self.slot_on_line(line));
        slots.enumerate().map(|(index, slot)| if index == 0 { self.pinned_heading(slot) } else { slot })
    }

    /// The heading that takes the place of a row on the top line. The row stays if it has the cursor or no section.
    fn pinned_heading(&self, top: TableLine) -> TableLine {
        if let TableLine::Row(row) = top
            && row != self.cursor
            && let Some(section) = self.sections_before(row).checked_sub(1)
        {
            return TableLine::Heading(section);
        }
        top
    }
}
