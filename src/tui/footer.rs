//! The bottom of the screen: the keys that work here and now, or the line being typed, and any notice above it.

use ratatui::layout::Rect;

use super::canvas::{Canvas, FocusState};
use super::document::wrapped;
use super::input::TextField;
use super::keymap::{Action, Keymap};
use super::layout::{split_bottom, split_left};
use crate::present::{Line, Tone, line};

/// What a screen shows on the last row.
pub enum Footer<'a> {
    /// Each key with what it does.
    Hints(Vec<(&'a str, &'static str)>),
    /// A list's filter, with hints to the right of it.
    Filter { field: &'a TextField, hints: Vec<(&'a str, &'static str)> },
    /// A prompt, with help in a box above it.
    Typing { sign: &'static str, field: &'a TextField, help: Vec<Line> },
}

impl<'a> Footer<'a> {
    /// Hints for the actions that apply and are bound to a key. Each is given as whether it applies, the action and
    /// its label.
    pub fn of(keymap: &'a Keymap, hints: &[(bool, Action, &'static str)]) -> Self {
        let mut shown = Vec::new();
        for &(applies, action, label) in hints {
            if !applies {
                continue;
            }
            let key = keymap.key(action);
            if !key.is_empty() {
                shown.push((key, label));
            }
        }
        Self::Hints(shown)
    }

    /// Draws the footer in `area`, and the notice or a prompt's help over the bottom of `body`.
    pub fn draw(self, canvas: &mut Canvas, notice: &[Line], body: Rect, area: Rect) {
        let box_width = body.width.saturating_sub(4);
        let box_rows = match self {
            Self::Typing { sign, field, help } => {
                canvas.field(area, &line(Tone::Strong, sign), field, FocusState::Focused);
                wrapped(&help, box_width)
            }
            Self::Hints(hints) => {
                canvas.row(area, 0, &fit_hints(hints, area.width.into()));
                wrapped(notice, box_width)
            }
            Self::Filter { field, hints } => {
                draw_filter(canvas, area, field, hints);
                wrapped(notice, box_width)
            }
        };

        if !box_rows.is_empty() {
            let box_height = u16::try_from(box_rows.len()).unwrap_or(u16::MAX).saturating_add(2);
            let (_, box_area) = split_bottom(body, box_height);
            let inner = canvas.panel(box_area, Line::default(), FocusState::Focused);
            canvas.rows(inner, &box_rows);
        }
    }
}

fn draw_filter(canvas: &mut Canvas, area: Rect, field: &TextField, mut hints: Vec<(&str, &str)>) {
    hints.retain(|(_, label)| !label.is_empty());
    let hints = fit_hints(hints, usize::from(area.width) * 3 / 5);
    let hints_width = u16::try_from(hints.width()).unwrap_or_default();

    let (field_area, hints_area) = split_left(area, area.width.saturating_sub(hints_width));
    canvas.field(field_area, &line(Tone::Strong, " /"), field, FocusState::Focused);
    canvas.row(hints_area, 0, &hints);
}

/// A line with as many hints as fit. The last hint is always among them.
fn fit_hints(mut hints: Vec<(&str, &str)>, width: usize) -> Line {
    // The space after the last label may fall off the edge.
    while hints.len() > 1 && join_hints(&hints).width() > width + 1 {
        hints.remove(hints.len() - 2);
    }
    join_hints(&hints)
}

fn join_hints(hints: &[(&str, &str)]) -> Line {
    let mut joined = Line::default();
    for (key, label) in hints {
        joined = joined.and(Tone::Accent, format!(" {key}")).and(Tone::Dim, format!(" {label} "));
    }
    joined
}
