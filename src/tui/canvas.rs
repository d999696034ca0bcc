//! The few ways in which everything is drawn. Only the rows that are on screen are ever formatted.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::widgets::{Block, BorderType, Clear};

use super::document::{Document, wrapped};
use super::fit;
use super::input::Field;
use super::layout::{centered, inside, nth_row, split_bottom, split_left};
use super::world::World;
use crate::present::{Line, Tone, line, plain};

pub struct Canvas<'a, 'f> {
    pub world: &'a World,
    pub frame: &'a mut Frame<'f>,
}

impl Canvas<'_, '_> {
    pub fn row(&mut self, area: Rect, index: usize, line: &Line) {
        if let Some(area) = nth_row(area, index) {
            self.frame.render_widget(self.world.theme.paint(line), area);
        }
    }

    pub fn rows<'l>(&mut self, area: Rect, lines: impl IntoIterator<Item = &'l Line>) {
        for (index, line) in lines.into_iter().take(area.height.into()).enumerate() {
            self.row(area, index, line);
        }
    }

    /// Wraps the lines, and says so if they do not all show.
    pub fn text(&mut self, area: Rect, lines: &[Line]) {
        let mut rows = wrapped(lines, area.width);
        if let Some(last) = usize::from(area.height).checked_sub(1).filter(|last| last + 1 < rows.len()) {
            rows[last] = fit::one(&rows[last].clone().and(Tone::Dim, " …"), area.width.into(), self.world);
        }
        self.rows(area, &rows);
    }

    /// The cursor's bar reaches into the padding, where a sign tells it without colour.
    pub fn selected_row(&mut self, area: Rect, index: usize, line: &Line, has_focus: bool) {
        self.row(area, index, line);
        if let Some(row) = nth_row(area, index) {
            self.margin_sign(area, index, "▸");
            let bar = Rect { x: row.x.saturating_sub(1), width: row.width + 2, ..row };
            self.frame.buffer_mut().set_style(bar, self.world.theme.cursor(has_focus));
        }
    }

    /// A sign in the padding, left of a row.
    pub fn margin_sign(&mut self, area: Rect, index: usize, sign: &str) {
        self.row(Rect { x: area.x.saturating_sub(1), width: area.width.min(1), ..area }, index, &plain(sign));
    }

    /// Clears the area, frames it, and returns the inside.
    pub fn panel(&mut self, area: Rect, title: Line, has_focus: bool) -> Rect {
        let frame = Block::bordered().border_type(BorderType::Rounded).border_style(self.world.theme.border(has_focus));
        self.frame.render_widget(Clear, area);
        self.frame.render_widget(frame, area);
        let inner = inside(area);
        if area.height > 1 {
            let title = fit::one(&title, usize::from(area.width).saturating_sub(4), self.world);
            self.label(area.x + 1, area.y, title);
        }
        inner
    }

    /// Writes on a border, without taking on its style.
    fn label(&mut self, x: u16, y: u16, text: Line) {
        if let Ok(width @ 1..) = u16::try_from(text.width()) {
            let area = Rect { x, y, width: width + 2, height: 1 }.intersection(self.frame.area());
            self.frame.render_widget(Clear, area);
            self.row(area, 0, &text.indented(1));
        }
    }

    /// Writes on the bottom border, at the right, of the panel around `inner`.
    pub fn caption(&mut self, inner: Rect, caption: Line) {
        let width = u16::try_from(caption.width() + 2).unwrap_or(u16::MAX);
        if inner.height > 0 && width <= inner.width {
            self.label(inner.right() - width, inner.bottom(), caption);
        }
    }

    /// Says where the view is, if there is more than it shows.
    pub fn document(&mut self, Document { rows, offset, .. }: &Document, inner: Rect) {
        self.rows(inner, rows.iter().skip(*offset));
        let last = (offset + usize::from(inner.height)).min(rows.len());
        if *offset > 0 || last < rows.len() {
            let more = if last < rows.len() { " ↓" } else { "" };
            self.caption(inner, line(Tone::Dim, format!("{}-{last} of {}{more}", offset + 1, rows.len())));
        }
    }

    /// A centred box as tall as its text and `spare` more rows, which it returns.
    pub fn dialog(&mut self, within: Rect, title: &str, lines: &[Line], spare: u16) -> Rect {
        let width = within.width.min(80);
        let rows = wrapped(lines, width.saturating_sub(4));
        let height = u16::try_from(rows.len()).unwrap_or(u16::MAX).saturating_add(spare + 2);
        let (text, rest) =
            split_bottom(self.panel(centered(within, width, height), line(Tone::Strong, title), true), spare);
        self.rows(text, &rows);
        rest
    }

    pub fn field(&mut self, area: Rect, label: &Line, field: &Field, has_focus: bool) {
        let (label_area, area) = split_left(area, u16::try_from(label.width()).unwrap_or(u16::MAX));
        self.row(label_area, 0, label);
        match nth_row(area, 0).filter(|area| area.width > 1) {
            Some(area) if has_focus => self.frame.render_widget(&field.0, area),
            _ => self.row(area, 0, &plain(field.text())),
        }
    }
}
