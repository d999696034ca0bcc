//! The bottom of the screen: the keys that work here and now, or the line being typed, and any notice above it.

use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::document::wrapped;
use super::input::Field;
use super::keymap::{Action, Keymap};
use super::layout::{split_bottom, split_left};
use crate::present::{Line, Tone, line};

const MOST_NOTICE_ROWS: usize = 5;

pub enum Footer<'a> {
    /// Each key with what it does.
    Hints(Vec<(&'a str, &'static str)>),
    Filter {
        field: &'a Field,
        hints: Vec<(&'a str, &'static str)>,
    },
    Typing {
        sign: &'static str,
        field: &'a Field,
        help: Vec<Line>,
    },
}

impl<'a> Footer<'a> {
    /// The actions that apply, by whatever keys they are bound to.
    pub fn of(keymap: &'a Keymap, hints: &[(bool, Action, &'static str)]) -> Self {
        Self::Hints(
            hints
                .iter()
                .filter(|(applies, action, _)| *applies && !keymap.key(*action).is_empty())
                .map(|(_, action, label)| (keymap.key(*action), *label))
                .collect(),
        )
    }

    pub fn draw(self, canvas: &mut Canvas, notice: &[Line], body: Rect, area: Rect) {
        let width = body.width.saturating_sub(4);
        let mut notice = wrapped(notice, width);
        if notice.len() > MOST_NOTICE_ROWS {
            notice.splice(MOST_NOTICE_ROWS - 1.., [line(Tone::Dim, "… and more")]);
        }
        let above = match self {
            Self::Typing { sign, field, help } => {
                canvas.field(area, &line(Tone::Strong, sign), field, true);
                wrapped(&help, width)
            }
            Self::Hints(hints) => {
                canvas.row(area, 0, &fitted(hints, area.width.into()));
                notice
            }
            Self::Filter { field, mut hints } => {
                hints.retain(|(_, label)| !label.is_empty());
                let hints = fitted(hints, usize::from(area.width) * 3 / 5);
                let (typed, rest) =
                    split_left(area, area.width.saturating_sub(u16::try_from(hints.width()).unwrap_or_default()));
                canvas.field(typed, &line(Tone::Strong, " /"), field, true);
                canvas.row(rest, 0, &hints);
                notice
            }
        };
        if !above.is_empty() {
            let area = split_bottom(body, u16::try_from(above.len()).unwrap_or(u16::MAX).saturating_add(2)).1;
            let inner = canvas.panel(area, Line::default(), true);
            canvas.rows(inner, &above);
        }
    }
}

/// As many hints as fit, and always the last.
fn fitted(mut hints: Vec<(&str, &str)>, width: usize) -> Line {
    let joined = |hints: &[(&str, &str)]| {
        hints.iter().fold(Line::default(), |all, (key, label)| {
            all.and(Tone::Accent, format!(" {key}")).and(Tone::Dim, format!(" {label} "))
        })
    };
    while hints.len() > 1 && joined(&hints).width() > width + 1 {
        hints.remove(hints.len() - 2);
    }
    joined(&hints)
}
