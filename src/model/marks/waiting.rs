//! The mark on each resource that a run has changed, for as long as that run waits to be kept.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use super::{Marks, Note, Terms};
use crate::model::time;

/// A tag has room for this many hashes beside its other terms.
const MOST_PARTS: usize = 8;
/// The timer starts only once the run has ended, and then its revert takes a moment.
const GRACE: SignedDuration = SignedDuration::from_mins(2);

/// The rules, entries or attached groups of one resource that a run has added or removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TouchedParts {
    /// By the hashes of their names.
    These(BTreeSet<String>),
    /// There are too many to list, so any part may be one of them.
    Any,
}

impl TouchedParts {
    pub fn named(names: &[String]) -> Self {
        let hashes: BTreeSet<String> = names.iter().map(|name| hash(name)).collect();
        if hashes.len() <= MOST_PARTS { Self::These(hashes) } else { Self::Any }
    }

    /// Whether it may have a part that is none of these.
    pub fn may_go_beyond(&self, names: &[String]) -> bool {
        match self {
            Self::These(hashes) => !hashes.is_subset(&names.iter().map(|name| hash(name)).collect()),
            Self::Any => true,
        }
    }

    pub fn may_include(&self, name: &str) -> bool {
        match self {
            Self::These(hashes) => hashes.contains(&hash(name)),
            Self::Any => true,
        }
    }

    fn parse(text: &str) -> Self {
        if text == "*" { Self::Any } else { Self::These(text.split_terminator(',').map(str::to_owned).collect()) }
    }

    fn text(&self) -> String {
        match self {
            Self::These(hashes) => hashes.iter().cloned().collect::<Vec<_>>().join(","),
            Self::Any => "*".to_owned(),
        }
    }
}

fn hash(name: &str) -> String {
    hex::encode(&Sha256::digest(name)[..3])
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WaitingMark {
    /// The same on every resource of one run.
    pub key: String,
    /// When the run is reverted unless it is kept.
    pub until: Timestamp,
    pub parts: TouchedParts,
    pub note: Note,
}

impl WaitingMark {
    pub const PREFIX: &str = "sgtui:waiting:";
    /// The review cannot know when the timer will start. This is as long as the time that takes its place.
    pub const DEADLINE_BLANK: &str = "time-of-the-deadline";

    /// The value as it is reviewed, with a blank for the deadline.
    pub fn value(parts: &TouchedParts, note: &Note) -> String {
        note.value_with(&[format!("until={}", Self::DEADLINE_BLANK), format!("parts={}", parts.text())])
    }

    pub fn all_in(marks: &Marks) -> impl Iterator<Item = Self> {
        marks.iter().filter_map(|(key, value)| Self::parse(key, value))
    }

    fn parse(key: &str, value: &str) -> Option<Self> {
        key.strip_prefix(Self::PREFIX)?;
        let terms = Terms::parse(value)?;
        Some(Self {
            key: key.to_owned(),
            until: terms.get("until")?.parse().ok()?,
            parts: TouchedParts::parse(terms.get("parts")?),
            note: terms.note()?,
        })
    }

    /// Whether the run should have been kept or reverted by now, so that its machine seems to be gone.
    pub fn overdue_at(&self) -> Timestamp {
        time::after(self.until, GRACE)
    }

    pub fn is_overdue(&self, now: Timestamp) -> bool {
        self.overdue_at() <= now
    }
}
