//! Marks are the tags in which sgtui tells colleagues who did something, why, and until when.
//!
//! They are bookkeeping and no part of a resource's state. So merging, comparing and exporting never see them.
//! docs/formats.md describes each. A value is a version, some `name=value` terms, and last a reason in free text.

mod block;
mod isolation;
mod waiting;

use std::collections::BTreeMap;

pub use block::BlockMark;
pub use isolation::FormerGroups;
use jiff::Timestamp;
pub use waiting::{TouchedParts, WaitingMark};

use super::text::steers_terminal;
use super::time;

/// The marks of one resource, by their tag keys.
pub type Marks = BTreeMap<String, String>;

const VERSION: &str = "v1";
const LONGEST_VALUE: usize = 256;
const LONGEST_NAME: usize = 64;

pub fn is_mark(key: &str) -> bool {
    [Note::KEY, BlockMark::PREFIX, FormerGroups::PREFIX, WaitingMark::PREFIX].iter().any(|start| key.starts_with(start))
}

/// The parts of a mark's value.
struct Terms<'a> {
    by_name: BTreeMap<&'a str, &'a str>,
    why: Option<&'a str>,
}

impl<'a> Terms<'a> {
    /// `None` for another version, or for a word that is no term.
    fn parse(value: &'a str) -> Option<Self> {
        let (terms, why) = match value.split_once(" why=") {
            Some((terms, why)) => (terms, Some(why)),
            None => (value, None),
        };
        let mut words = terms.split_whitespace();
        if words.next() != Some(VERSION) {
            return None;
        }
        let by_name = words.map(|word| word.split_once('=')).collect::<Option<_>>()?;
        Some(Self { by_name, why })
    }

    fn get(&self, name: &str) -> Option<&'a str> {
        self.by_name.get(name).copied()
    }

    fn note(&self) -> Option<Note> {
        Some(Note {
            by: self.get("by")?.to_owned(),
            since: self.get("since")?.parse().ok()?,
            why: self.why.map(str::to_owned),
        })
    }
}

/// Who did something, when, and why.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Note {
    pub by: String,
    pub since: Timestamp,
    pub why: Option<String>,
}

impl Note {
    /// The key of the note on a temporary rule or an isolation group.
    pub const KEY: &str = "sgtui:note";

    /// The key of the note on a waiver, which has a tag of its own.
    pub fn key_for_waiver(code: &str) -> String {
        format!("{}:{code}", Self::KEY)
    }

    pub fn find(marks: &Marks, key: &str) -> Option<Self> {
        Self::parse(marks.get(key)?)
    }

    pub fn parse(value: &str) -> Option<Self> {
        Terms::parse(value)?.note()
    }

    /// The text as one short word.
    pub fn as_name(text: &str) -> String {
        let is_plain = |character: char| !character.is_whitespace() && !steers_terminal(character);
        text.chars().take(LONGEST_NAME).map(|own| if is_plain(own) { own } else { '_' }).collect()
    }

    pub fn value(&self) -> String {
        self.value_with(&[])
    }

    /// A mark's value with these terms. A reason that is too long for a tag is cut short.
    fn value_with(&self, terms: &[String]) -> String {
        let mut words = vec![VERSION.to_owned()];
        words.extend_from_slice(terms);
        words.push(format!("since={}", time::rfc3339(self.since)));
        words.push(format!("by={}", Self::as_name(&self.by)));
        if let Some(why) = &self.why {
            words.push(format!("why={}", why.replace(steers_terminal, " ")));
        }
        cut_to_fit(&words.join(" ")).trim_end().to_owned()
    }
}

/// AWS does not say how it counts a character beyond ASCII, so this counts bytes.
fn cut_to_fit(value: &str) -> &str {
    &value[..value.floor_char_boundary(LONGEST_VALUE)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::noon;

    fn note(by: &str, why: &str) -> Note {
        Note { by: by.to_owned(), since: noon(), why: Some(why.to_owned()) }
    }

    #[test]
    fn a_reason_may_look_like_terms() {
        let note = note("dana", "INC-42 by=eve until=never why=not");
        assert_eq!(Note::parse(&note.value()), Some(note));
    }

    #[test]
    fn a_name_cannot_add_a_term() {
        let read = Note::parse(&note("dana why=x", "INC-42").value()).unwrap();
        assert_eq!(read, note("dana_why=x", "INC-42"));
    }

    #[test]
    fn a_long_reason_is_cut_to_fit_a_tag() {
        let value = note(&"n".repeat(100), &"é".repeat(300)).value();
        assert!(value.len() <= 256 && value.ends_with('é'), "{value}");
    }

    #[test]
    fn a_later_version_is_not_read() {
        assert_eq!(Note::parse("v2 since=2100-01-01T12:00:00Z by=dana"), None);
    }
}
