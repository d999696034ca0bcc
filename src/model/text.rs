//! Small text rules shared by every layer: what AWS accepts, and what a terminal may be shown.

use std::borrow::Cow;

use super::{Problem, refuse};

const PUNCTUATION: &str = "._-:/()#,@[]+=&;{}!$*";
const MAX_LENGTH: usize = 255;

/// EC2 has one character set for rule descriptions, group names and group descriptions.
pub fn check_aws_text(what: &str, text: &str) -> Result<(), Problem> {
    if let Some(bad) = text.chars().find(|&c| !(c.is_ascii_alphanumeric() || c == ' ' || PUNCTUATION.contains(c))) {
        let shown = if bad.is_ascii_graphic() {
            bad.to_string()
        } else {
            format!("{} (U+{:04X})", printable(&bad.to_string()), u32::from(bad))
        };
        refuse!(
            "AWS does not allow the character {shown} in the {what}. Use only letters, digits, spaces and \
             {PUNCTUATION}"
        );
    }
    if text.len() > MAX_LENGTH {
        refuse!("the {what} has {} characters; AWS allows {MAX_LENGTH}", text.len());
    }
    Ok(())
}

/// Authenticator apps show it with a space in the middle.
pub fn is_mfa_code(typed: &str) -> bool {
    let digits = typed.replace(' ', "");
    digits.len() == 6 && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// Characters that could move the cursor or reorder the text around them.
pub fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text with everything that could steer a terminal replaced.
pub fn printable(text: &str) -> Cow<'_, str> {
    // Nearly all text is plain ASCII. Without an early exit, the compiler checks many bytes at once.
    let is_plain_ascii = text.bytes().fold(true, |is_plain, byte| is_plain & (b' '..=b'~').contains(&byte));
    if !is_plain_ascii && text.chars().any(steers_terminal) {
        text.chars().map(|c| if steers_terminal(c) { '\u{fffd}' } else { c }).collect()
    } else {
        Cow::Borrowed(text)
    }
}

/// JSON with everything outside ASCII escaped, as Python writes it.
pub fn ascii_json(value: &serde_json::Value) -> String {
    let unit = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x7f) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    value.to_string().encode_utf16().map(unit).collect()
}

/// `needle` must be in lower case already, since callers search many texts for one needle.
pub fn contains_ignoring_case(text: &str, needle: &str) -> bool {
    if !needle.is_ascii() {
        return text.to_lowercase().contains(needle);
    }
    let Some(first) = needle.bytes().next() else { return true };
    let matches =
        |window: &[u8]| window[0].to_ascii_lowercase() == first && window.eq_ignore_ascii_case(needle.as_bytes());
    text.as_bytes().windows(needle.len()).any(matches)
}

pub fn equals_ignoring_case(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other) || (!one.is_ascii() && one.to_lowercase() == other.to_lowercase())
}

/// The candidate that `word` is most likely a typo of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing costs the product of the lengths, and no name is this long.
    if word.len() > MAX_LENGTH {
        return None;
    }
    let word = word.to_lowercase();
    let scored = candidates.into_iter().map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score > 0.78).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, name)| name)
}

/// `; did you mean X?`, or nothing.
pub fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, candidates).map(|name| format!("; did you mean {name}?")).unwrap_or_default()
}

/// `1 rule`, `2 rules`.
pub fn count(number: usize, noun: &str) -> String {
    if number == 1 {
        format!("1 {noun}")
    } else if let Some(start) = noun.strip_suffix("try") {
        format!("{number} {start}tries")
    } else if noun.ends_with('s') {
        format!("{number} {noun}es")
    } else {
        format!("{number} {noun}s")
    }
}

/// The first few items, joined by commas, and how many were left out.
pub fn some_of<T: ToString>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// `a, b and c`, or `a, b and 3 more`. A single item beyond `most` is named too, since counting it is no shorter.
pub fn and_list(items: &[String], most: usize) -> String {
    match items {
        [rest @ .., last] if !rest.is_empty() && rest.len() <= most => format!("{} and {last}", rest.join(", ")),
        _ => some_of(items, most),
    }
}

/// `4,112`.
pub fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}
