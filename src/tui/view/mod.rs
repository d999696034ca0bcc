//! Draws the state. Only the rows that are on screen are ever formatted.

mod details;
mod dialogs;
mod footer;
mod groups;
mod header;
mod review;
mod rules;

pub use header::header_lines;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::widgets::{Block, BorderType, Clear};
pub use review::running_areas;
pub use rules::{Slot, slots};

use super::document::{Document, wrap};
use super::input::{Field, Suggestions};
use super::keymap::Action;
use super::layout::{Areas, centered, inside};
use super::overlay::Overlay;
use super::state::{Freshness, State};
use crate::present::{Line, Tone, line, plain};

/// The frame with the state, and the few ways in which everything is drawn.
struct Canvas<'a, 'f> {
    state: &'a State,
    frame: &'a mut Frame<'f>,
}

pub fn draw(state: &State, frame: &mut Frame) {
    // The terminal was resized, and the event that says so is on its way.
    if (frame.area().width, frame.area().height) != state.size {
        return;
    }
    let (areas, mut canvas) = (Areas::of(state), Canvas { state, frame });
    canvas.header(areas.header);
    let covering = state.overlays.iter().rposition(|overlay| {
        matches!(overlay, Overlay::List(_) | Overlay::Review(_) | Overlay::Editor(_) | Overlay::Running(_))
    });
    match (&state.freshness, covering) {
        (_, Some(_)) => {}
        (Freshness::Failed(cause), None) if state.snapshot().groups.is_empty() => {
            let advice = format!("{} tries again. :profile and :region switch.", state.keymap.key(Action::Refresh));
            canvas.dialog(
                areas.body,
                "Cannot read the groups",
                &[plain(cause), Line::default(), line(Tone::Dim, advice)],
                0,
            );
        }
        (_, None) => {
            canvas.groups(areas.groups);
            canvas.rules(areas.rules);
            canvas.details(areas.details);
        }
    }
    for overlay in &state.overlays[covering.unwrap_or_default()..] {
        match overlay {
            Overlay::Prompt(_) => {}
            Overlay::Form(form) => canvas.form(form, areas.body),
            Overlay::Editor(editor) => canvas.editor(editor, areas.body),
            Overlay::List(listing) => {
                let inner = canvas.panel(areas.body, line(Tone::Strong, &listing.title), true);
                canvas.document(&listing.document, &listing.marks, inner, true);
            }
            Overlay::Review(review) => canvas.review(review, &areas),
            Overlay::Confirm(field) => canvas.confirm(field.as_deref(), areas.body),
            Overlay::Running(running) => canvas.running(running, areas.body),
            Overlay::Waiting(what) => {
                canvas.dialog(centered(areas.body, 36, 3), "", &[plain(format!("{what}…"))], 0);
            }
        }
    }
    canvas.footer(&areas);
}

impl Canvas<'_, '_> {
    fn row(&mut self, area: Rect, index: usize, line: &Line) {
        if let Some(area) = nth_row(area, index) {
            self.frame.render_widget(self.state.theme.paint(line), area);
        }
    }

    fn rows<'l>(&mut self, area: Rect, lines: impl IntoIterator<Item = &'l Line>) {
        lines.into_iter().take(area.height.into()).enumerate().for_each(|(index, line)| self.row(area, index, line));
    }

    /// The cursor's bar has one colour, and reaches into the padding.
    fn selected_row(&mut self, area: Rect, index: usize, line: &Line, has_focus: bool) {
        self.row(area, index, &if has_focus { plain(line.text()) } else { line.clone() });
        if let Some(row) = nth_row(area, index) {
            let bar = if has_focus { Rect { x: row.x.saturating_sub(1), width: row.width + 2, ..row } } else { row };
            self.frame.buffer_mut().set_style(bar, self.state.theme.cursor(has_focus));
        }
    }

    /// A sign in the padding, left of a row.
    fn margin_sign(&mut self, area: Rect, index: usize, sign: &Line) {
        self.row(Rect { x: area.x.saturating_sub(1), width: area.width.min(1), ..area }, index, sign);
    }

    /// Clears the area, frames it, and returns the inside.
    fn panel(&mut self, area: Rect, title: Line, has_focus: bool) -> Rect {
        let theme = self.state.theme;
        let title = if title.width() == 0 { title } else { title.indented(1).and(Tone::Plain, " ") };
        let title =
            theme.paint(&title).style(ratatui::style::Style::new().remove_modifier(ratatui::style::Modifier::DIM));
        self.frame.render_widget(Clear, area);
        self.frame.render_widget(
            Block::bordered().border_type(BorderType::Rounded).border_style(theme.border(has_focus)).title(title),
            area,
        );
        inside(area)
    }

    /// Writes on the bottom border, at the right, of the panel around `inner`.
    fn caption(&mut self, inner: Rect, caption: Line) {
        let caption = caption.indented(1).and(Tone::Plain, " ");
        let width = u16::try_from(caption.width()).unwrap_or(u16::MAX).min(inner.width);
        if inner.height > 0 {
            let area = Rect { x: inner.right() - width, y: inner.bottom(), width, height: 1 };
            self.frame.render_widget(Clear, area);
            self.row(area, 0, &caption);
        }
    }

    /// Says where the view is, if there is more than it shows.
    fn position(&mut self, inner: Rect, offset: usize, total: usize) {
        let last = (offset + usize::from(inner.height)).min(total);
        if offset > 0 || last < total {
            self.caption(
                inner,
                plain(format!("{}-{last} of {total}{}", offset + 1, if last < total { " ↓" } else { "" })),
            );
        }
    }

    fn document(
        &mut self,
        document: &Document,
        marks: &std::collections::BTreeSet<usize>,
        inner: Rect,
        has_focus: bool,
    ) {
        for (index, (source, row)) in document.rows.iter().skip(document.offset).take(inner.height.into()).enumerate() {
            if has_focus && document.cursor == Some(*source) {
                self.selected_row(inner, index, row, true)
            } else {
                self.row(inner, index, row)
            }
            if marks.contains(source) {
                self.margin_sign(inner, index, &line(Tone::Strong, "●"));
            }
        }
        self.position(inner, document.offset, document.rows.len());
    }

    /// A centred box as tall as its text and `spare` more rows, which it returns.
    fn dialog(&mut self, within: Rect, title: &str, lines: &[Line], spare: u16) -> Rect {
        let width = within.width.min(76);
        let rows = wrapped(lines, width.saturating_sub(4));
        let height = u16::try_from(rows.len()).unwrap_or(u16::MAX).saturating_add(spare + 2);
        let (text, rest) = super::layout::split_bottom(
            self.panel(centered(within, width, height), line(Tone::Strong, title), true),
            spare,
        );
        self.rows(text, &rows);
        rest
    }

    fn field(&mut self, area: Rect, label: &Line, field: &Field, has_focus: bool) {
        let (label_area, area) = super::layout::split_left(area, u16::try_from(label.width()).unwrap_or(u16::MAX));
        self.row(label_area, 0, label);
        match nth_row(area, 0).filter(|area| area.width > 1) {
            Some(area) if has_focus => self.frame.render_widget(&field.0, area),
            _ => self.row(area, 0, &plain(field.text())),
        }
    }
}

fn nth_row(area: Rect, index: usize) -> Option<Rect> {
    u16::try_from(index).ok().filter(|index| *index < area.height).map(|index| Rect {
        y: area.y + index,
        height: 1,
        ..area
    })
}

fn wrapped(lines: &[Line], width: u16) -> Vec<Line> {
    lines.iter().take(50).flat_map(|line| wrap(line, width.into())).collect()
}

fn suggestion_lines(suggestions: &Suggestions) -> impl Iterator<Item = Line> {
    suggestions.choices.iter().enumerate().map(|(index, choice)| match suggestions.picked.unwrap_or(0) == index {
        true => line(Tone::Changed, "▸ ").and(Tone::Strong, &choice.hint),
        false => line(Tone::Dim, format!("  {}", choice.hint)),
    })
}
