//! Text that wraps and scrolls.

use ratatui::layout::Rect;
use unicode_width::UnicodeWidthChar;

use super::keymap::Motion;
use super::layout::moved;
use crate::present::{Line, Tone, plain};

#[derive(Clone, Debug, Default)]
pub struct Document {
    pub lines: Vec<Line>,
    /// The lines as wrapped.
    pub rows: Vec<Line>,
    pub offset: usize,
    width: Option<u16>,
    height: usize,
}

impl Document {
    pub fn new(lines: Vec<Line>) -> Self {
        Self { lines, ..Self::default() }
    }

    pub fn fit(&mut self, area: Rect) {
        if !area.is_empty() && self.width.replace(area.width) != Some(area.width) {
            self.rows = self.lines.iter().flat_map(|line| wrap(line, area.width.into())).collect();
        }
        self.height = area.height.into();
        self.offset = self.offset.min(self.rows.len().saturating_sub(self.height));
    }

    pub fn travel(&mut self, motion: Motion) {
        self.offset = moved(self.offset, motion, self.height.saturating_sub(1).max(1), self.rows.len());
    }
}

pub fn wrapped(lines: &[Line], width: u16) -> Vec<Line> {
    lines.iter().take(50).flat_map(|line| wrap(line, width.into())).collect()
}

/// Breaks at spaces, indenting what continues. A line without any, such as a request body, breaks anywhere.
pub fn wrap(line: &Line, width: usize) -> Vec<Line> {
    if line.width() <= width || width < 8 {
        return vec![line.clone()];
    }
    let characters: Vec<(Tone, char)> =
        line.pieces().iter().flat_map(|piece| piece.text.chars().map(|c| (piece.tone, c))).collect();
    let is_space = |(_, c): &(Tone, char)| *c == ' ';
    let margin = characters.iter().take_while(|c| is_space(c)).count();
    let indent = if characters.iter().any(is_space) { (margin + 2).min(width / 3) } else { 0 };
    let mut rows = Vec::new();
    let mut rest = &characters[..];
    while !rest.is_empty() {
        let lead = if rows.is_empty() { 0 } else { indent };
        let mut used = lead;
        let fits = rest.iter().take_while(|(_, c)| {
            used += c.width().unwrap_or_default();
            used <= width
        });
        let fits = fits.count().max(1);
        let at_space =
            rest.get(..=fits).and_then(|start| start.iter().rposition(is_space)).filter(|space| *space > fits / 2);
        let (row, next) = rest.split_at(at_space.unwrap_or(fits));
        let pieces = row.chunk_by(|a, b| a.0 == b.0);
        rows.push(pieces.fold(plain(" ".repeat(lead)), |row, piece| {
            row.and(piece[0].0, piece.iter().map(|(_, c)| c).collect::<String>())
        }));
        rest = &next[next.iter().take_while(|c| is_space(c)).count()..];
    }
    rows
}
