//! Makes a line fit one row: its names are shortened first, and then its end is cut. A part of an address, a port or a
//! count would read as another, so those show whole or not at all.

use std::cell::LazyCell;
use std::net::IpAddr;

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

fn is_address(word: &str) -> bool {
    let address = word.split_once('/').map_or(word, |(address, _)| address);
    address.contains(['.', ':']) && address.parse::<IpAddr>().is_ok()
}

fn ends_a_word(character: char) -> bool {
    matches!(character, ' ' | '[' | ']' | '(' | ')' | ',' | ';' | '"')
}

/// How many columns it takes to show every address in the line, and the numbers after them. One in a quoted description does not count.
pub fn end_of_addresses(line: &Line) -> usize {
    let text = line.text();
    let before_description = text.split('"').next().unwrap_or_default();
    let mut start = 0;
    let mut end = 0;
    for word in before_description.split(ends_a_word) {
        let is_later_number = end > 0 && word.parse::<u32>().is_ok();
        if is_address(word) || is_later_number {
            end = start + word.width();
        }
        start += word.width() + 1;
    }
    // Text after an address needs up to two columns, for a bracket and an ellipsis.
    if end > 0 { text.width().min(end + 2) } else { 0 }
}

/// Fits the lines of one column, each to its own width.
///
/// The name of a group, list or VPC stays distinct from all others in the account. Any other name stays
/// distinct from the others in these lines.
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

fn can_be_shortened(piece: &TextSpan) -> bool {
    piece.is_name && !is_address(&piece.text)
}

fn with_short_names(line: &Line, width: usize, shorten: impl Fn(&str, usize) -> Option<String>) -> Line {
    let pieces = line.pieces();
    if line.width() <= width {
        return line.clone();
    }
    let Some(last_name) = pieces.iter().rposition(can_be_shortened) else {
        return line.clone();
    };

    let mut name_widths = name_widths(pieces, last_name, width).into_iter();
    let mut shortened = Line::default();
    for piece in pieces {
        let mut short_name = None;
        if can_be_shortened(piece)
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
    let needs: Vec<usize> =
        pieces.iter().filter(|piece| can_be_shortened(piece)).map(|piece| piece.text.width()).collect();

    let least_name = if tail <= SHORT_TAIL { SQUEEZED_NAME } else { READABLE_NAME };
    let least_total: usize = needs.iter().map(|need| least_name.min(*need)).sum();
    let room_with_tail = width.saturating_sub(words_before + tail);
    // A tail that is cut off still takes one column, for the ellipsis.
    let room_without_tail = width.saturating_sub(words_before + tail.min(1));
    let room = room_with_tail.max(least_total.min(room_without_tail));
    shares(&needs, room)
}

fn width_without_names(pieces: &[TextSpan]) -> usize {
    pieces.iter().filter(|piece| !can_be_shortened(piece)).map(|piece| piece.text.width()).sum()
}

/// Cuts off the end of a line that is too wide, and puts an ellipsis there.
fn truncate(line: &Line, width: usize) -> Line {
    if line.width() <= width {
        return line.clone();
    }
    if width == 0 {
        return Line::default();
    }

    let mut remaining = characters_to_keep(&line.text(), width);
    let mut kept = Line::default();
    for piece in line.pieces() {
        let text: String = piece.text.chars().take(remaining).collect();
        remaining -= text.chars().count();
        kept = kept.and(piece.tone, text);
    }
    kept.and(Tone::Dim, GAP.to_string())
}

/// How many characters fit before an ellipsis, without a part of an address or a number.
fn characters_to_keep(text: &str, width: usize) -> usize {
    // The ellipsis takes one column.
    let mut used = 1;
    let overflows = |(_, character): &(usize, char)| {
        used += character.width().unwrap_or_default();
        used > width
    };
    let cut = text.char_indices().find(overflows).map_or(text.len(), |(index, _)| index);

    let word_start = text[..cut].rfind(ends_a_word).map_or(0, |index| index + 1);
    let word_end = text[cut..].find(ends_a_word).map_or(text.len(), |index| cut + index);
    let word = &text[word_start..word_end];
    let is_number = word.chars().all(|character| character.is_ascii_digit() || "-/:.".contains(character));
    let splits_a_figure = cut < word_end && (is_number || is_address(word));
    text[..if splits_a_figure { word_start } else { cut }].chars().count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::present::plain;

    #[test]
    fn no_width_shows_a_part_of_an_address_or_a_port() {
        let whole = "in tcp 8000-8100 [192.0.2.0/26 -> 2001:db8::/32] x";
        let words: Vec<&str> = whole.split(ends_a_word).collect();
        for width in 1..whole.len() {
            let shown = truncate(&plain(whole), width).text();
            let figures =
                shown.trim_end_matches(GAP).split(ends_a_word).filter(|word| word.contains(['0', '1', '2', '8']));
            for figure in figures {
                assert!(words.contains(&figure), "{shown}");
            }
        }
    }
}
