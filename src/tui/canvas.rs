//! The drawing primitives that every screen uses. Only the rows that are on screen are ever formatted.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Clear};

use super::document::{Document, wrapped};
use super::fit;
use super::input::TextField;
use super::layout::{centered, inside, nth_row, split_bottom, split_left};
use super::state::AppState;
use crate::present::{Line, Tone, line, plain};

/// Whether a panel or a field is the one that takes the keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FocusState {
    Focused,
    Unfocused,
}

impl FocusState {
    /// The state of one pane or field, given the one that has the focus.
    pub fn of<T: PartialEq>(this: T, focused: T) -> Self {
        if this == focused { Self::Focused } else { Self::Unfocused }
    }

    pub fn is_focused(self) -> bool {
        self == Self::Focused
    }
}

/// The frame that is being drawn, and the state that it is drawn from.
pub struct Canvas<'a, 'f> {
    pub app: &'a AppState,
    pub frame: &'a mut Frame<'f>,
}

impl Canvas<'_, '_> {
    /// Draws the line on row `index` of the area, unless the area has no such row.
    pub fn row(&mut self, area: Rect, index: usize, line: &Line) {
        if let Some(area) = nth_row(area, index) {
            self.frame.render_widget(self.app.theme.paint(line), area);
        }
    }

    pub fn rows<'l>(&mut self, area: Rect, lines: impl IntoIterator<Item = &'l Line>) {
        for (index, line) in lines.into_iter().take(area.height.into()).enumerate() {
            self.row(area, index, line);
        }
    }

    /// Draws the lines wrapped. If they do not all fit, the last visible row ends with an ellipsis.
    pub fn text(&mut self, area: Rect, lines: &[Line]) {
        let mut rows = wrapped(lines, area.width);
        let height = usize::from(area.height);
        if height > 0 && rows.len() > height {
            let last_row = rows[height - 1].clone().and(Tone::Dim, " …");
            rows[height - 1] = fit::fit_line(&last_row, area.width.into(), self.app);
        }
        self.rows(area, &rows);
    }

    /// Draws the row under the cursor. Its bar reaches into the padding, where an arrow shows it without colour.
    pub fn selected_row(&mut self, area: Rect, index: usize, line: &Line, bar_style: Style) {
        self.row(area, index, line);
        if let Some(row) = nth_row(area, index) {
            self.margin_sign(area, index, "▸");
            let bar = Rect { x: row.x.saturating_sub(1), width: row.width + 2, ..row };
            self.frame.buffer_mut().set_style(bar, bar_style);
        }
    }

    /// Draws a sign in the padding to the left of a row.
    pub fn margin_sign(&mut self, area: Rect, index: usize, sign: &str) {
        let margin = Rect { x: area.x.saturating_sub(1), width: area.width.min(1), ..area };
        self.row(margin, index, &plain(sign));
    }

    /// Clears the area, draws a border around it, and returns the inside.
    pub fn panel(&mut self, area: Rect, title: Line, focus: FocusState) -> Rect {
        let border_tone = if focus.is_focused() { Tone::Group } else { Tone::Dim };
        let border_style = self.app.theme.style(border_tone);
        let border = Block::bordered().border_type(BorderType::Rounded).border_style(border_style);
        self.frame.render_widget(Clear, area);
        self.frame.render_widget(border, area);

        if area.height > 1 {
            let title = fit::fit_line(&title, usize::from(area.width).saturating_sub(4), self.app);
            self.border_label(area.x + 1, area.y, title);
        }
        inside(area)
    }

    /// Writes on a border, without taking on the border's style.
    fn border_label(&mut self, x: u16, y: u16, text: Line) {
        if let Ok(width @ 1..) = u16::try_from(text.width()) {
            let area = Rect { x, y, width: width + 2, height: 1 }.intersection(self.frame.area());
            self.frame.render_widget(Clear, area);
            self.row(area, 0, &text.indented(1));
        }
    }

    /// Writes at the right end of the bottom border of the panel around `inner`.
    pub fn caption(&mut self, inner: Rect, caption: Line) {
        let width = u16::try_from(caption.width() + 2).unwrap_or(u16::MAX);
        if inner.height > 0 && width <= inner.width {
            self.border_label(inner.right() - width, inner.bottom(), caption);
        }
    }

    /// Draws the visible part of a document. If that is not all of it, a caption gives the scroll position.
    pub fn document(&mut self, document: &Document, inner: Rect) {
        let offset = document.offset;
        self.rows(inner, document.rows.iter().skip(offset));

        let total = document.rows.len();
        let last = (offset + usize::from(inner.height)).min(total);
        if offset > 0 || last < total {
            let arrow = if last < total { " ↓" } else { "" };
            let position = format!("{}-{last} of {total}{arrow}", offset + 1);
            self.caption(inner, line(Tone::Dim, position));
        }
    }

    /// Draws a centred box with the text and `spare_rows` empty rows below it. Returns the area of those rows.
    pub fn dialog(&mut self, within: Rect, title: &str, lines: &[Line], spare_rows: u16) -> Rect {
        let width = within.width.min(80);
        let rows = wrapped(lines, width.saturating_sub(4));
        let height = u16::try_from(rows.len()).unwrap_or(u16::MAX).saturating_add(spare_rows + 2);

        let inner = self.panel(centered(within, width, height), line(Tone::Strong, title), FocusState::Focused);
        let (text_area, spare_area) = split_bottom(inner, spare_rows);
        self.rows(text_area, &rows);
        spare_area
    }

    /// Draws a text field after its label. Only a field with the focus shows its cursor.
    pub fn field(&mut self, area: Rect, label: &Line, field: &TextField, focus: FocusState) {
        let label_width = u16::try_from(label.width()).unwrap_or(u16::MAX);
        let (label_area, input_area) = split_left(area, label_width);
        self.row(label_area, 0, label);
        match nth_row(input_area, 0) {
            Some(row) if focus.is_focused() && row.width > 1 => self.frame.render_widget(&field.0, row),
            _ => self.row(input_area, 0, &plain(field.text())),
        }
    }
}
