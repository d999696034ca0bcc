//! Splitting the screen, and moving and scrolling within it.

use ratatui::layout::{Margin, Rect};

use super::keymap::Motion;

/// From this width the review's panes are side by side, and matches across groups leave room for the groups.
pub const WIDE: u16 = 130;
/// From this width, a third pane beside the selection tells more about it.
pub const THIRD_PANE: u16 = 140;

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

/// The part of a panel that is within its border and one column of padding.
pub fn inside(area: Rect) -> Rect {
    area.inner(Margin::new(2, 1))
}

pub fn centered(area: Rect, width: u16, height: u16) -> Rect {
    let width = width.min(area.width);
    let height = height.min(area.height);
    Rect { x: area.x + (area.width - width) / 2, y: area.y + (area.height - height) / 2, width, height }
}

pub fn nth_row(area: Rect, index: usize) -> Option<Rect> {
    let index = u16::try_from(index).ok()?;
    if index >= area.height {
        return None;
    }
    Some(Rect { y: area.y + index, height: 1, ..area })
}

/// The first visible row, moved no more than it takes to show rows `first..=last`.
pub fn scrolled(offset: usize, first: usize, last: usize, height: usize, total: usize) -> usize {
    let within_rows = offset.min(total.saturating_sub(height));
    let showing_last = within_rows.max((last + 1).saturating_sub(height));
    showing_last.min(first)
}

/// Where a motion takes a cursor among `total` positions.
pub fn moved(cursor: usize, motion: Motion, page: usize, total: usize) -> usize {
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
