//! Makes a line fit one row: its names are shortened first, and then its end is cut.

use std::cell::LazyCell;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::abbreviate::{Abbreviator, GAP};
use super::state::AppState;
use crate::present::{Line, TextSpan, Tone};

/// A name is not made shorter than this to save the words after it.
const READABLE_NAME: usize = 20;
/// Words after a name that are no wider than this, such as `1h59 left`, would read as something else if they were cut.
const SHORT_TAIL: usize = 20;
/// To save such a short tail, a name may be made this short.
const SQUEEZED_NAME: usize = READABLE_NAME / 3;

/// Shares out `room` so that nobody gets more than it needs, and the rest get the same.
pub fn shares(needs: &[usize], mut room: usize) -> Vec<usize> {
    let mut smallest_first: Vec<usize> = (0..needs.len()).collect();
    smallest_first.sort_by_key(|index| needs[*index]);

    let mut shares = vec![0; needs.len()];
    for (served, index) in smallest_first.into_iter().enumerate() {
        let equal_share = room / (needs.len() - served);
        shares[index] = needs[index].min(equal_share);
        room -= shares[index];
    }
    shares
}

/// Fits the lines of one column, each to its own width.
///
/// The name of a group, list or VPC stays distinct from all others in the account. Any other name, such as an address,
/// stays distinct from the others in these lines.
pub fn fit_column(lines: &[(&Line, usize)], app: &AppState) -> Vec<Line> {
    let names_in_column = LazyCell::new(|| {
        let pieces = lines.iter().flat_map(|(line, _)| line.pieces());
        Abbreviator::new(pieces.filter(|piece| piece.is_name).map(|piece| piece.text.as_str()))
    });
    let shorten = |name: &str, width| {
        let account_name = app.names().shorten(name, width);
        account_name.or_else(|| names_in_column.shorten(name, width))
    };
    lines.iter().map(|(line, width)| truncate(&with_short_names(line, *width, shorten), *width)).collect()
}

/// Fits a single line to the width.
pub fn fit_line(line: &Line, width: usize, app: &AppState) -> Line {
    fit_column(&[(line, width)], app).pop().unwrap_or_default()
}

fn with_short_names(line: &Line, width: usize, shorten: impl Fn(&str, usize) -> Option<String>) -> Line {
    let pieces = line.pieces();
    let Some(last_name) = pieces.iter().rposition(|piece| piece.is_name) else {
        return line.clone();
    };
    if line.width() <= width {
        return line.clone();
    }

    let mut name_widths = name_widths(pieces, last_name, width).into_iter();
    let mut shortened = Line::default();
    for piece in pieces {
        let mut short_name = None;
        if piece.is_name
            && let Some(name_width) = name_widths.next()
            && name_width < piece.text.width()
        {
            short_name = shorten(&piece.text, name_width);
        }
        shortened = shortened.and(piece.tone, short_name.as_ref().unwrap_or(&piece.text));
    }
    shortened
}

/// The width that each name among the pieces may take. `last_name` is the index of the last of them.
fn name_widths(pieces: &[TextSpan], last_name: usize, width: usize) -> Vec<usize> {
    let words_before = width_without_names(&pieces[..last_name]);
    let tail = width_without_names(&pieces[last_name..]);
    let needs: Vec<usize> = pieces.iter().filter(|piece| piece.is_name).map(|piece| piece.text.width()).collect();

    let least_name = if tail <= SHORT_TAIL { SQUEEZED_NAME } else { READABLE_NAME };
    let least_total: usize = needs.iter().map(|need| least_name.min(*need)).sum();
    let room_with_tail = width.saturating_sub(words_before + tail);
    // A tail that is cut off still takes one column, for the ellipsis.
    let room_without_tail = width.saturating_sub(words_before + tail.min(1));
    let room = room_with_tail.max(least_total.min(room_without_tail));
    shares(&needs, room)
}

fn width_without_names(pieces: &[TextSpan]) -> usize {
    pieces.iter().filter(|piece| !piece.is_name).map(|piece| piece.text.width()).sum()
}

/// Cuts off the end of a line that is too wide, and puts an ellipsis there.
fn truncate(line: &Line, width: usize) -> Line {
    if line.width() <= width {
        return line.clone();
    }
    if width == 0 {
        return Line::default();
    }

    // The ellipsis takes one column.
    let mut used = 1;
    let mut kept = Line::default();
    for piece in line.pieces() {
        let mut text = String::new();
        for character in piece.text.chars() {
            used += character.width().unwrap_or_default();
            if used > width {
                break;
            }
            text.push(character);
        }
        kept = kept.and(piece.tone, text);
    }
    kept.and(Tone::Dim, GAP.to_string())
}
