//! Tags of a rule or a group. Most rules have none, so an empty set costs one word.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use jiff::Timestamp;

use super::marks::{Marks, is_mark};
use super::{Problem, refuse, time};

pub const EXPIRES_TAG: &str = "sgtui:expires";
pub const FOLLOWS_TAG: &str = "sgtui:follows";

/// Keys with their values, in the order of the keys.
///
/// sgtui's own [marks](super::marks) are carried along, but only [`Tags::marks`] shows them. Two sets of tags that differ
/// only in their marks are equal.
#[derive(Clone, Debug, Default)]
pub struct Tags(Option<Arc<TagsAndMarks>>);

#[derive(Debug)]
struct TagsAndMarks {
    tags: BTreeMap<String, String>,
    marks: Marks,
}

static NOTHING: TagsAndMarks = TagsAndMarks { tags: BTreeMap::new(), marks: Marks::new() };

impl Tags {
    pub fn has_any_of_sgtuis(&self) -> bool {
        self.with_marks().any(|(key, _)| key.starts_with("sgtui:"))
    }

    fn content(&self) -> &TagsAndMarks {
        self.0.as_deref().unwrap_or(&NOTHING)
    }

    pub fn is_empty(&self) -> bool {
        self.content().tags.is_empty()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.content().tags.get(key).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.content().tags.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn marks(&self) -> &Marks {
        &self.content().marks
    }

    /// Every tag that AWS has, marks included.
    pub fn with_marks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().chain(self.marks().iter().map(|(key, value)| (key.as_str(), value.as_str())))
    }

    /// A copy with `key` set, or removed for `None`.
    pub fn with(&self, key: &str, value: Option<&str>) -> Self {
        let others = self.with_marks().filter(|(other, _)| *other != key);
        let new = value.map(|value| (key, value));
        others.chain(new).collect()
    }

    /// Without the `aws:` tags, which only AWS may set.
    pub fn settable(&self) -> Self {
        self.with_marks().filter(|(key, _)| !is_reserved(key)).collect()
    }

    pub fn differing_keys<'a>(&'a self, other: &'a Tags) -> BTreeSet<&'a str> {
        self.iter().chain(other.iter()).map(|(key, _)| key).filter(|key| self.get(key) != other.get(key)).collect()
    }

    /// Whether these tags show the change from `old` to `new`, whatever other keys they have.
    pub fn shows(&self, old: &Tags, new: &Tags) -> bool {
        old.differing_keys(new).into_iter().all(|key| self.get(key) == new.get(key))
    }

    pub fn edited_by(&self, edits: &[String]) -> Result<Self, Problem> {
        let mut tags = self.clone();
        for edit in edits {
            tags = tags.edited(edit)?;
        }
        Ok(tags)
    }

    pub fn expiry(&self) -> Option<Timestamp> {
        self.get(EXPIRES_TAG)?.parse().ok()
    }

    /// The value of the expiry tag, if that is no time. Such a rule never expires.
    pub fn unreadable_expiry(&self) -> Option<&str> {
        self.get(EXPIRES_TAG).filter(|_| self.expiry().is_none())
    }

    pub fn expiring(&self, expiry: Option<Timestamp>) -> Self {
        self.with(EXPIRES_TAG, expiry.map(time::rfc3339).as_deref())
    }

    /// Applies `KEY=VALUE` to set a tag, or `KEY-` to remove one.
    pub fn edited(&self, edit: &str) -> Result<Self, Problem> {
        let (key, value) = if let Some((key, value)) = edit.split_once('=') {
            (key.trim(), Some(value.trim()))
        } else if let Some(key) = edit.strip_suffix('-') {
            (key.trim(), None)
        } else {
            refuse!("{edit} is not a tag: write KEY=VALUE to set one, or KEY- to remove it")
        };
        if key.is_empty() || key.chars().count() > 128 || value.is_some_and(|value| value.chars().count() > 256) {
            refuse!("a tag needs a key of 1 to 128 characters and a value of at most 256");
        }
        if edit.chars().any(char::is_control) {
            refuse!("the tag {key} has a control character");
        }
        if is_reserved(key) {
            refuse!("{key}: only AWS can change tags that start with aws:");
        }
        if is_mark(key) {
            refuse!("{key}: sgtui sets and removes this tag by itself");
        }
        if key == EXPIRES_TAG && value.is_some_and(|value| value.parse::<Timestamp>().is_err()) {
            refuse!("{EXPIRES_TAG} takes a time like 2030-01-31T18:00:00Z");
        }
        let edited = self.with(key, value);
        if edited.settable().iter().count() > 50 {
            refuse!("AWS allows 50 tags on one resource");
        }
        Ok(edited)
    }
}

fn is_reserved(key: &str) -> bool {
    key.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("aws:"))
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Tags {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter().map(|(key, value)| (key.into(), value.into()));
        let (marks, tags): (Marks, BTreeMap<String, String>) = pairs.partition(|(key, _): &(String, _)| is_mark(key));
        if tags.is_empty() && marks.is_empty() {
            return Self(None);
        }
        Self(Some(Arc::new(TagsAndMarks { tags, marks })))
    }
}

impl PartialEq for Tags {
    fn eq(&self, other: &Self) -> bool {
        self.content().tags == other.content().tags
    }
}

impl Eq for Tags {}

impl PartialOrd for Tags {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Tags {
    fn cmp(&self, other: &Self) -> Ordering {
        self.content().tags.cmp(&other.content().tags)
    }
}

impl Hash for Tags {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.content().tags.hash(state);
    }
}

impl std::fmt::Display for Tags {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", "))
    }
}
