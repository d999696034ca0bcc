//! Draws a table: a header, and columns that share the width by what they hold.

use super::{Slot, Table};
use crate::present::{Line, Tone, line};
use crate::tui::canvas::Canvas;
use crate::tui::fit;

/// Widths follow from a block of rows around the screen, so that they hold still while it scrolls.
const BLOCK: usize = 64;
/// An IPv4 CIDR.
const LEAST_NAME: usize = 18;
const BESIDE_MAIN: usize = 22;
/// Gaps are narrow, and no spare column shows, while another column is cut to less than this.
const COMFORTABLE_NAME: usize = 30;
const COMFORTABLE_TEXT: usize = 56;
const COMFORTABLE_SPARE: usize = 42;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// Never cut.
    Whole,
    /// The same, to the right.
    Number,
    /// Is served before text.
    Name,
    Text,
    /// Is served whole before the others get more than they must.
    Main,
    /// Left out unless there is room for it.
    Spare,
    /// The same, but then its few cells stand at the end of their rows, in room taken from the cell before.
    Aside,
}

/// One without a title cannot be sorted by.
#[derive(Clone, Copy, Debug)]
pub struct Column(pub &'static str, pub Width);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cursor {
    Focused,
    /// The keys go elsewhere, but the row is what other panes tell of.
    Resting,
    Hidden,
}

/// What a table's keys stand for.
pub struct Sheet<'a, K> {
    pub columns: &'a [Column],
    pub cells: &'a dyn Fn(&K) -> Vec<Line>,
    pub heading: &'a dyn Fn(usize) -> Line,
    pub cursor: Cursor,
}

/// For each column its width and the space after it. Those of a column that is left out are zero.
fn widths(columns: &[Column], mut needs: Vec<usize>, room: usize) -> Vec<(usize, usize)> {
    let comfort = |needs: &[usize], gap: usize| {
        let shown = columns.iter().zip(needs).filter(|(_, need)| **need > 0);
        let most = |width| match width {
            Width::Name => COMFORTABLE_NAME,
            Width::Text => COMFORTABLE_TEXT,
            Width::Spare => COMFORTABLE_SPARE,
            _ => usize::MAX,
        };
        shown.map(|(column, need)| gap + most(column.1).min(*need)).sum::<usize>()
    };
    let aside = columns.iter().position(|column| column.1 == Width::Aside);
    for spare in (0..columns.len()).rev().filter(|index| columns[*index].1 == Width::Spare).chain(aside) {
        if comfort(&needs, 2) > room + 2 {
            needs[spare] = 0;
        }
    }
    let gap = if comfort(&needs, 2) <= room + 2 { 2 } else { 1 };
    let mut gaps: Vec<usize> = needs.iter().map(|need| if *need > 1 { gap } else { *need }).collect();
    if let Some(last) = gaps.iter_mut().rfind(|gap| **gap > 0) {
        *last = 0;
    }
    let mut widths = vec![0; needs.len()];
    let mut room = room.saturating_sub(gaps.iter().sum());
    let has_main = columns.iter().any(|column| column.1 == Width::Main);
    let rounds: [&dyn Fn(&Column) -> usize; 6] = [
        &|column| match column.1 {
            Width::Name | Width::Text | Width::Main => column.0.len().min(8),
            Width::Spare => COMFORTABLE_SPARE,
            _ => usize::MAX,
        },
        &|column| if column.1 == Width::Name { LEAST_NAME } else { 0 },
        &|_| LEAST_NAME,
        &|_| if has_main { BESIDE_MAIN } else { 0 },
        &|column| if column.1 == Width::Main { usize::MAX } else { 0 },
        &|_| usize::MAX,
    ];
    for most in rounds {
        let lacks = (0..needs.len()).map(|index| needs[index].min(most(&columns[index])).saturating_sub(widths[index]));
        for (index, share) in fit::shares(&Vec::from_iter(lacks), room).into_iter().enumerate() {
            widths[index] += share;
            room -= share;
        }
    }
    widths.into_iter().zip(gaps).collect()
}

/// Fits the cells to their columns and joins them. A row's last cell may run on into the empty ones after it.
fn aligned(rows: &[&[Line]], columns: &[Column], widths: &[(usize, usize)], room: usize, canvas: &Canvas) -> Vec<Line> {
    let aside = (0..columns.len()).find(|index| columns[*index].1 == Width::Aside && widths[*index].0 == 0);
    let asides: Vec<_> =
        rows.iter().map(|row| aside.map(|index| &row[index]).filter(|cell| cell.width() > 0)).collect();
    let ends: Vec<_> =
        asides.iter().map(|aside| room.saturating_sub(aside.map_or(0, |cell| cell.width() + 1))).collect();
    let put = |line: &mut Line, start: usize, cell: Line| {
        let padding = start.saturating_sub(line.width());
        *line = std::mem::take(line).then(cell.indented(padding));
    };
    let mut lines = vec![Line::default(); rows.len()];
    let mut left = 0;
    for (index, (width, gap)) in widths.iter().enumerate().filter(|(_, (width, _))| *width > 0) {
        let is_last = |row: &[Line]| {
            row.iter().zip(widths).skip(index + 1).all(|(cell, (width, _))| *width == 0 || cell.width() == 0)
        };
        let cells = rows
            .iter()
            .zip(&ends)
            .map(|(row, end)| (&row[index], if is_last(row) { end.saturating_sub(left) } else { *width }));
        for (line, cell) in lines.iter_mut().zip(fit::column(&Vec::from_iter(cells), canvas.world)) {
            put(
                line,
                left + if columns[index].1 == Width::Number { width.saturating_sub(cell.width()) } else { 0 },
                cell,
            );
        }
        left += width + gap;
    }
    for ((line, end), aside) in lines.iter_mut().zip(ends).zip(asides) {
        if let Some(aside) = aside {
            put(line, end + 1, aside.clone());
        }
    }
    lines
}

impl<K: Clone + Ord> Table<K> {
    fn header(&self, columns: &[Column]) -> Vec<Line> {
        let title = |(index, Column(title, _)): (usize, &Column)| match self.order.column == Some(index) {
            true => line(Tone::Accent, format!("{title}{}", if self.order.is_reversed { "↓" } else { "↑" })),
            false => line(Tone::Dim, title),
        };
        columns.iter().enumerate().map(title).collect()
    }

    /// In the area that it was last fitted to.
    pub fn draw(&self, canvas: &mut Canvas, Sheet { columns, cells, heading, cursor }: Sheet<K>) {
        let area = self.area;
        let slots = Vec::from_iter(self.visible());
        if area.is_empty() {
            return;
        }
        let shown: Vec<_> =
            slots.iter().filter_map(|slot| if let Slot::Row(row) = slot { Some(*row) } else { None }).collect();
        let start = shown.first().map_or(0, |first| first / BLOCK * BLOCK);
        let end = self.rows.len().min(start + BLOCK + usize::from(area.height));
        let block: Vec<_> = self.rows[start..end].iter().map(cells).collect();
        let header = self.header(columns);
        let need = |(index, title): (usize, &Line)| match block.iter().map(|row| row[index].width()).max() {
            Some(0) => 0,
            widest => widest.unwrap_or_default().max(title.width()),
        };
        let widths = widths(columns, header.iter().enumerate().map(need).collect(), area.width.into());
        let rows: Vec<_> = [&header[..]].into_iter().chain(shown.iter().map(|row| &block[row - start][..])).collect();
        let mut lines = aligned(&rows, columns, &widths, area.width.into(), canvas).into_iter();
        canvas.row(area, 0, &lines.next().unwrap_or_default());
        for (slot, index) in slots.into_iter().zip(1..) {
            match slot {
                Slot::Heading(section) => {
                    canvas.row(area, index, &fit::one(&heading(section), area.width.into(), canvas.world))
                }
                Slot::Row(row) => {
                    let text = lines.next().unwrap_or_default();
                    if row == self.cursor && cursor != Cursor::Hidden {
                        canvas.selected_row(area, index, &text, cursor == Cursor::Focused)
                    } else {
                        canvas.row(area, index, &text)
                    }
                    if self.marks.contains(&self.rows[row]) {
                        canvas.margin_sign(area, index, if row == self.cursor { "◉" } else { "●" });
                    }
                }
            }
        }
        let position =
            (self.height() > area.height.into()).then(|| format!("{} of {}", self.cursor + 1, self.rows.len()));
        let marked = (!self.marks.is_empty()).then(|| format!("{} marked", self.marks.len()));
        canvas.caption(area, line(Tone::Dim, marked.into_iter().chain(position).collect::<Vec<_>>().join(", ")));
    }
}
