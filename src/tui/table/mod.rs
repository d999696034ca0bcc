//! The one table behind every list: which rows it has, in which order and sections, and where its cursor and marks
//! are. Its rows are keys, and only those on screen are ever turned into cells.

mod view;

use std::collections::BTreeSet;
use std::sync::Arc;

use ratatui::layout::{Position, Rect};
pub use view::{Column, Cursor, Sheet, Width};

use super::keymap::{Action, Motion};
use super::layout::{moved, scrolled};

/// The lines that stay in view around the cursor.
const MARGIN: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    /// Without one, the rows are in the list's own order.
    pub column: Option<usize>,
    pub is_reversed: bool,
}

impl Order {
    pub const OWN: Self = Self { column: None, is_reversed: false };

    /// What a sorting key makes of it, going through `columns` in turn.
    pub fn after(self, action: Action, columns: &[usize]) -> Self {
        let later = columns.iter().position(|column| Some(*column) == self.column).map_or(0, |at| at + 1);
        match action {
            Action::Reverse => Self { is_reversed: !self.is_reversed, ..self },
            _ => Self { column: columns.get(later).copied(), is_reversed: false },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Slot {
    Heading(usize),
    Row(usize),
}

#[derive(Clone, Debug)]
pub struct Table<K> {
    rows: Arc<Vec<K>>,
    /// The index of each section's first row. A section may be empty, and rows may come before the first.
    sections: Vec<usize>,
    cursor: usize,
    /// In lines, which are rows and headings.
    offset: usize,
    /// With the header.
    area: Rect,
    pub marks: BTreeSet<K>,
    pub order: Order,
}

impl<K> Default for Table<K> {
    fn default() -> Self {
        let (rows, sections, cursor, offset, area, marks) = Default::default();
        Self { rows, sections, cursor, offset, area, marks, order: Order::OWN }
    }
}

impl<K: Clone + Ord> Table<K> {
    pub fn rows(&self) -> &[K] {
        &self.rows
    }

    pub fn current(&self) -> Option<&K> {
        self.rows.get(self.cursor)
    }

    /// What an action is meant for: the marked rows, or else the one under the cursor.
    pub fn chosen(&self) -> Vec<K> {
        self.marks.iter().chain(self.current().filter(|_| self.marks.is_empty())).cloned().collect()
    }

    /// Rows and headings, and the header.
    pub fn height(&self) -> usize {
        self.rows.len() + self.sections.len() + 1
    }

    /// The cursor goes to `wanted` if that is among them, and otherwise stays where it is.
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

    pub fn travel(&mut self, motion: Motion) {
        let page = usize::from(self.area.height).saturating_sub(2).max(1);
        self.cursor = moved(self.cursor, motion, page, self.rows.len());
    }

    pub fn mark(&mut self) {
        if let Some(row) = self.current().cloned().filter(|row| !self.marks.contains(row)) {
            self.marks.insert(row);
        } else if let Some(row) = self.rows.get(self.cursor) {
            self.marks.remove(row);
        }
        self.travel(Motion::Down);
    }

    pub fn mark_all(&mut self) {
        self.marks = self.rows.iter().filter(|_| self.marks.is_empty()).cloned().collect();
    }

    /// The wheel was turned, or without a motion the button was pressed.
    pub fn point(&mut self, at: Position, motion: Option<Motion>) {
        let line = at.y.checked_sub(self.area.y + 1).filter(|_| at.y < self.area.bottom());
        match (motion, line.and_then(|line| self.visible().nth(line.into()))) {
            (Some(motion), _) => self.travel(motion),
            (None, Some(Slot::Row(row))) => self.cursor = row,
            (None, _) => {}
        }
    }

    /// Takes this area, and scrolls the cursor into it.
    pub fn fit(&mut self, area: Rect) {
        let line = self.cursor + self.sections_before(self.cursor);
        let lines = usize::from(area.height).saturating_sub(1);
        // This also keeps the cursor off the top line, which gives way to its section's heading.
        let margin = MARGIN.min(lines.saturating_sub(1) / 2);
        let total = self.height() - 1;
        let last = (line + margin).min(total.saturating_sub(1));
        self.offset = scrolled(self.offset, line.saturating_sub(margin), last, lines, total);
        self.area = area;
    }

    fn sections_before(&self, row: usize) -> usize {
        self.sections.partition_point(|first| *first <= row)
    }

    fn slot(&self, line: usize) -> Option<Slot> {
        let passed = self.sections.iter().zip(0..).take_while(|(first, number)| *first + number <= line).count();
        match passed.checked_sub(1) {
            Some(last) if self.sections[last] + last == line => Some(Slot::Heading(last)),
            _ => (line - passed < self.rows.len()).then_some(Slot::Row(line - passed)),
        }
    }

    /// A section's heading stays on top for as long as its rows show.
    fn visible(&self) -> impl Iterator<Item = Slot> {
        let slots =
            (self.offset..).take(usize::from(self.area.height).saturating_sub(1)).map_while(|line| self.slot(line));
        slots.enumerate().map(|(index, slot)| match slot {
            Slot::Row(row) if index == 0 && row != self.cursor => {
                self.sections_before(row).checked_sub(1).map_or(slot, Slot::Heading)
            }
            _ => slot,
        })
    }
}
