//! Draws the editor: the text with its line numbers, and its errors or its summary below.

use ratatui::layout::Rect;

use super::Editor;
use crate::present::{Line, Tone, line, name};
use crate::tui::canvas::{Canvas, FocusState};
use crate::tui::document::wrapped;
use crate::tui::layout::{split_bottom, split_left};

const MOST_ERRORS: usize = 3;

pub fn draw(editor: &Editor, canvas: &mut Canvas, body: Rect) {
    let title = name(Tone::Strong, canvas.app.snapshot.group_label(&editor.group))
        .and(Tone::Dim, "  one rule a line; delete a line to remove its rule");
    let (top, bottom) = split_bottom(body, 5);

    let inner = canvas.panel(top, title, FocusState::Focused);
    let (gutter, text) = split_left(inner, 5);
    if text.width > 1 && text.height > 0 {
        canvas.frame.render_widget(&editor.area, text);
    }
    // The text area works out its scroll position as it is drawn, so the numbers must come after it.
    draw_line_numbers(editor, canvas, gutter);

    let inner = canvas.panel(bottom, Line::default(), FocusState::Unfocused);
    canvas.rows(inner, &wrapped(&status_lines(editor), inner.width));
}

fn draw_line_numbers(editor: &Editor, canvas: &mut Canvas, gutter: Rect) {
    let first = usize::from(editor.area.scroll_offset().0);
    let visible = (first..editor.area.lines().len()).take(gutter.height.into());
    for (row, index) in visible.enumerate() {
        let has_error = editor.errors.iter().any(|error| error.line_index == index);
        let number = if has_error {
            line(Tone::Danger, format!("{:>3}×", index + 1))
        } else {
            line(Tone::Dim, format!("{:>3}", index + 1))
        };
        canvas.row(gutter, row, &number);
    }
}

/// The first errors, or else the summary and an example.
fn status_lines(editor: &Editor) -> Vec<Line> {
    if editor.errors.is_empty() {
        let example = "in|out TRAFFIC PEER[, PEER] \"description\"    in tcp 22 192.0.2.0/24 \"office\"";
        return vec![editor.summary.clone(), line(Tone::Dim, example)];
    }

    // The error on the cursor's line comes first.
    let cursor_line = editor.area.cursor().0;
    let mut errors: Vec<_> = editor.errors.iter().collect();
    errors.sort_by_key(|error| error.line_index != cursor_line);
    errors
        .into_iter()
        .take(MOST_ERRORS)
        .map(|error| line(Tone::Danger, format!("line {}: ", error.line_index + 1)).and(Tone::Plain, &error.message))
        .collect()
}
