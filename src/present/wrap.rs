//! Breaks long lines into rows.

use unicode_width::UnicodeWidthChar;

use super::{Line, Tone, plain};

/// Text is not wrapped to fewer columns than this.
const LEAST_WRAP_WIDTH: usize = 8;

struct TonedChar {
    tone: Tone,
    character: char,
}

impl TonedChar {
    fn is_space(&self) -> bool {
        self.character == ' '
    }
}

/// Breaks a line at spaces, and indents the continuation rows. A line without spaces, such as a request body, breaks
/// anywhere and is not indented.
pub fn wrap(line: &Line, width: usize) -> Vec<Line> {
    if line.width() <= width || width < LEAST_WRAP_WIDTH {
        return vec![line.clone()];
    }

    let mut characters = Vec::new();
    for piece in line.pieces() {
        characters.extend(piece.text.chars().map(|character| TonedChar { tone: piece.tone, character }));
    }
    let has_spaces = characters.iter().any(TonedChar::is_space);
    let continuation_indent = if has_spaces { (leading_spaces(&characters) + 2).min(width / 3) } else { 0 };

    let mut rows = Vec::new();
    let mut rest = &characters[..];
    while !rest.is_empty() {
        let indent = if rows.is_empty() { 0 } else { continuation_indent };
        let (row, after) = rest.split_at(row_length(rest, width - indent));
        rows.push(indented_row(row, indent));
        rest = &after[leading_spaces(after)..];
    }
    rows
}

fn leading_spaces(characters: &[TonedChar]) -> usize {
    characters.iter().take_while(|toned| toned.is_space()).count()
}

/// How many characters go on the next row. It ends at the last space, so that no address is split, unless the word
/// after that is too long for any row.
fn row_length(characters: &[TonedChar], width: usize) -> usize {
    let mut used = 0;
    let mut fitting = 0;
    for toned in characters {
        used += toned.character.width().unwrap_or_default();
        if used > width {
            break;
        }
        fitting += 1;
    }
    let fitting = fitting.max(1);
    if fitting >= characters.len() {
        return fitting;
    }

    let Some(last_space) = characters[..=fitting].iter().rposition(TonedChar::is_space) else { return fitting };
    let next_word = characters[last_space + 1..].iter().take_while(|toned| !toned.is_space()).count();
    let has_words_before = last_space > leading_spaces(characters);
    if last_space > fitting / 2 || (has_words_before && next_word < width) { last_space } else { fitting }
}

fn indented_row(characters: &[TonedChar], indent: usize) -> Line {
    let mut row = plain(" ".repeat(indent));
    for same_tone in characters.chunk_by(|a, b| a.tone == b.tone) {
        let text: String = same_tone.iter().map(|toned| toned.character).collect();
        row = row.and(same_tone[0].tone, text);
    }
    row
}
