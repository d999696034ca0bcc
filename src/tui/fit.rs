//! Makes a line fit one row: its names are shortened first, and then its end is cut.

use std::cell::LazyCell;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::lexicon::{GAP, Lexicon};
use super::world::World;
use crate::present::{Line, Piece, Tone};

/// A name is not made shorter than this to save the words after it.
const READABLE: usize = 20;
/// Unless those are as few as in `1h59 left`, which cut short would read as something else.
const SHORT_TAIL: usize = 20;

/// Shares out `room` so that nobody gets more than it needs, and the rest get the same.
pub fn shares(needs: &[usize], mut room: usize) -> Vec<usize> {
    let mut modest_first = Vec::from_iter(0..needs.len());
    let mut shares = vec![0; needs.len()];
    modest_first.sort_by_key(|index| needs[*index]);
    for (served, index) in modest_first.into_iter().enumerate() {
        shares[index] = needs[index].min(room / (needs.len() - served));
        room -= shares[index];
    }
    shares
}

/// For lines that stand in one column, each with its width. What the account does not name, such as an address, is
/// kept apart from the others in these lines.
pub fn column(lines: &[(&Line, usize)], world: &World) -> Vec<Line> {
    let pieces = || lines.iter().flat_map(|(line, _)| line.pieces());
    let here = LazyCell::new(|| Lexicon::new(pieces().filter(|piece| piece.is_name).map(|piece| piece.text.as_str())));
    let shorten = |name: &str, width| world.names().shorten(name, width).or_else(|| here.shorten(name, width));
    lines.iter().map(|(line, width)| cut(&with_short_names(line, *width, shorten), *width)).collect()
}

pub fn one(line: &Line, width: usize, world: &World) -> Line {
    column(&[(line, width)], world).pop().unwrap_or_default()
}

fn with_short_names(line: &Line, width: usize, shorten: impl Fn(&str, usize) -> Option<String>) -> Line {
    let pieces = line.pieces();
    let Some(last) = pieces.iter().rposition(|piece| piece.is_name).filter(|_| line.width() > width) else {
        return line.clone();
    };
    let words = |pieces: &[Piece]| pieces.iter().filter(|piece| !piece.is_name).map(|piece| piece.text.width()).sum();
    let before: usize = words(&pieces[..last]);
    let after: usize = words(&pieces[last..]);
    let needs: Vec<usize> = pieces.iter().filter(|piece| piece.is_name).map(|piece| piece.text.width()).collect();
    let least = if after <= SHORT_TAIL { READABLE / 3 } else { READABLE };
    let readable: usize = needs.iter().map(|need| least.min(*need)).sum();
    let room = width.saturating_sub(before + after).max(readable.min(width.saturating_sub(before + after.min(1))));
    let mut widths = shares(&needs, room).into_iter();
    pieces.iter().fold(Line::default(), |line, Piece { tone, text, is_name }| {
        let width = is_name.then(|| widths.next()).flatten().filter(|width| *width < text.width());
        line.and(*tone, width.and_then(|width| shorten(text, width)).as_ref().unwrap_or(text))
    })
}

fn cut(line: &Line, width: usize) -> Line {
    if line.width() <= width {
        return line.clone();
    }
    let mut used = 1;
    let kept = line.pieces().iter().fold(Line::default(), |kept, piece| {
        let characters = piece.text.chars().take_while(|character| {
            used += character.width().unwrap_or_default();
            used <= width
        });
        kept.and(piece.tone, characters.collect::<String>())
    });
    if width == 0 { kept } else { kept.and(Tone::Dim, GAP.to_string()) }
}
