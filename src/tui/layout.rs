//! Where things are on the screen. Drawing, scrolling and the mouse all ask here.

use ratatui::layout::{Margin, Rect};

use super::browse::Pane;
use super::state::State;

/// Narrower than this, one pane shows at a time.
const TWO_PANES: u16 = 72;
/// From this width the review's panes are side by side, and matches across groups leave room for the groups.
const WIDE: u16 = 130;

pub struct Areas {
    pub header: Rect,
    pub body: Rect,
    pub footer: Rect,
    pub groups: Rect,
    pub rules: Rect,
    pub details: Rect,
}

pub fn split_top(area: Rect, height: u16) -> (Rect, Rect) {
    let height = height.min(area.height);
    (Rect { height, ..area }, Rect { y: area.y + height, height: area.height - height, ..area })
}

pub fn split_bottom(area: Rect, height: u16) -> (Rect, Rect) {
    split_top(area, area.height.saturating_sub(height))
}

pub fn split_left(area: Rect, width: u16) -> (Rect, Rect) {
    let width = width.min(area.width);
    (Rect { width, ..area }, Rect { x: area.x + width, width: area.width - width, ..area })
}

/// Within the border and a space of padding.
pub fn inside(area: Rect) -> Rect {
    area.inner(Margin::new(2, 1))
}

pub fn centered(area: Rect, width: u16, height: u16) -> Rect {
    let (width, height) = (width.min(area.width), height.min(area.height));
    Rect { x: area.x + (area.width - width) / 2, y: area.y + (area.height - height) / 2, width, height }
}

impl Areas {
    pub fn of(state: &State) -> Self {
        let (width, height) = state.size;
        let (header, rest) = split_top(Rect::new(0, 0, width, height), super::view::header_lines(state).len() as u16);
        let (body, footer) = split_bottom(rest, 1);
        let needs_the_width = width < TWO_PANES || (state.browse.shows_matches() && width < WIDE);
        let groups_width = match state.browse.pane {
            Pane::Groups if width < TWO_PANES => width,
            Pane::Rules if needs_the_width => 0,
            _ => (width / 4).clamp(24, 44),
        };
        let (groups, right) = split_left(body, groups_width);
        let (rules, details) = split_bottom(right, if body.height < 12 { 0 } else { (body.height / 4 + 2).min(11) });
        Self { header, body, footer, groups, rules, details }
    }

    /// The changes and the payloads. The payloads always keep a share of the screen.
    pub fn review(&self, change_rows: usize, payload_rows: usize) -> (Rect, Rect) {
        if self.body.width >= WIDE {
            return split_left(self.body, self.body.width / 2);
        }
        let needed = |rows: usize| u16::try_from(rows + 2).unwrap_or(u16::MAX);
        let for_payloads = needed(payload_rows).min(self.body.height * 2 / 5);
        split_top(self.body, needed(change_rows).min(self.body.height - for_payloads))
    }
}

/// The first visible row, moved no more than it takes to show rows `first..=last`.
pub fn scrolled(offset: usize, first: usize, last: usize, height: usize, total: usize) -> usize {
    offset.min(total.saturating_sub(height)).max((last + 1).saturating_sub(height)).min(first)
}

/// Where a motion takes a cursor among `total` positions.
pub fn moved(cursor: usize, motion: super::keymap::Motion, page: usize, total: usize) -> usize {
    use super::keymap::Motion;
    let target = match motion {
        Motion::Up => cursor.saturating_sub(1),
        Motion::Down => cursor + 1,
        Motion::PageUp => cursor.saturating_sub(page),
        Motion::PageDown => cursor + page,
        Motion::Top => 0,
        Motion::Bottom => usize::MAX,
    };
    target.min(total.saturating_sub(1))
}
