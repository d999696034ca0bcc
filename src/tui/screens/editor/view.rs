//! The text, with line numbers, and its errors or its summary below.

use ratatui::layout::Rect;

use super::Editor;
use crate::present::{Line, Tone, line, name};
use crate::tui::canvas::Canvas;
use crate::tui::document::wrapped;
use crate::tui::layout::{split_bottom, split_left};

pub fn draw(editor: &Editor, canvas: &mut Canvas, body: Rect) {
    let title = name(Tone::Strong, canvas.world.snapshot.group_label(&editor.group))
        .and(Tone::Dim, "  one rule a line; a line taken out is removed");
    let (top, bottom) = split_bottom(body, 5);
    let inner = canvas.panel(top, title, true);
    let (gutter, text) = split_left(inner, 5);
    if text.width > 1 && text.height > 0 {
        canvas.frame.render_widget(&editor.area, text);
    }
    let first = usize::from(editor.area.scroll_offset().0);
    for (row, index) in (first..editor.area.lines().len()).take(gutter.height.into()).enumerate() {
        let is_wrong = editor.errors.iter().any(|(wrong, _)| *wrong == index);
        canvas.row(
            gutter,
            row,
            &if is_wrong {
                line(Tone::Danger, format!("{:>3}×", index + 1))
            } else {
                line(Tone::Dim, format!("{:>3}", index + 1))
            },
        );
    }
    // The error on the cursor's line comes first.
    let mut errors: Vec<_> = editor.errors.iter().collect();
    errors.sort_by_key(|(index, _)| *index != editor.area.cursor().0);
    let errors = errors
        .into_iter()
        .map(|(index, message)| line(Tone::Danger, format!("line {}: ", index + 1)).and(Tone::Plain, message));
    let example = line(Tone::Dim, "in|out TRAFFIC PEER[, PEER] \"description\"    in tcp 22 192.0.2.0/24 \"office\"");
    let lines: Vec<Line> =
        if editor.errors.is_empty() { vec![editor.summary.clone(), example] } else { errors.take(3).collect() };
    let inner = canvas.panel(bottom, Line::default(), false);
    canvas.rows(inner, &wrapped(&lines, inner.width));
}
