//! Text that wraps and scrolls.

use ratatui::layout::Rect;

use super::keymap::Motion;
use super::layout::moved;
use crate::present::{Line, wrap};

/// More lines than any screen can show.
const MOST_WRAPPED_LINES: usize = 200;

/// Lines of text with a scroll position.
#[derive(Clone, Debug, Default)]
pub struct Document {
    pub lines: Vec<Line>,
    /// The lines as wrapped.
    pub rows: Vec<Line>,
    /// The index of the first visible row.
    pub offset: usize,
    /// The width that `rows` was wrapped to.
    width: Option<u16>,
    height: usize,
}

impl Document {
    pub fn new(lines: Vec<Line>) -> Self {
        Self { lines, ..Self::default() }
    }

    /// Wraps the lines again if the width has changed, and keeps the scroll position within the text.
    pub fn fit(&mut self, area: Rect) {
        if !area.is_empty() {
            self.wrap_to(area.width);
        }
        self.height = area.height.into();
        self.offset = self.offset.min(self.rows.len().saturating_sub(self.height));
    }

    pub fn wrap_to(&mut self, width: u16) {
        if self.width != Some(width) {
            self.width = Some(width);
            self.rows = self.lines.iter().flat_map(|line| wrap(line, width.into())).collect();
        }
    }

    pub fn scroll(&mut self, motion: Motion) {
        let page = self.height.saturating_sub(1).max(1);
        self.offset = moved(self.offset, motion, page, self.rows.len());
    }
}

/// Wraps the first lines of a text that does not scroll.
pub fn wrapped(lines: &[Line], width: u16) -> Vec<Line> {
    lines.iter().take(MOST_WRAPPED_LINES).flat_map(|line| wrap(line, width.into())).collect()
}
