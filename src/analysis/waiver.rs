//! A finding that someone has accepted. It is kept in a tag, so that the whole team shares it.

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::model::{GroupId, RuleKey, Tags, time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiver {
    pub why: String,
    pub until: Option<Timestamp>,
}

/// What a waiver was given for. A rule that is changed or copied elsewhere keeps its tags, but not this.
fn subject(group: &GroupId, rule: Option<&RuleKey>) -> String {
    let rule = rule.map(ToString::to_string).unwrap_or_default();
    hex::encode(&Sha256::digest(format!("{group} {rule}"))[..8])
}

impl Waiver {
    /// What a tag's value leaves for the reason.
    pub const LONGEST_REASON: usize = 200;

    pub fn tag_key(code: &str) -> String {
        format!("sgtui:waived:{code}")
    }

    pub fn tag_value(&self, group: &GroupId, rule: Option<&RuleKey>) -> String {
        let until = self.until.map(|until| format!(" until={}", time::rfc3339(until))).unwrap_or_default();
        format!("v1={}{until} why={}", subject(group, rule), self.why)
    }

    /// The one that is in force. A tag that cannot be read waives nothing.
    pub fn find(tags: &Tags, code: &str, group: &GroupId, rule: Option<&RuleKey>, now: Timestamp) -> Option<Self> {
        let (terms, why) =
            Some(tags).filter(|tags| !tags.is_empty())?.get(&Self::tag_key(code))?.split_once(" why=")?;
        let until = match terms.strip_prefix("v1=")?.strip_prefix(&subject(group, rule))? {
            "" => None,
            rest => Some(rest.strip_prefix(" until=")?.parse().ok().filter(|until| *until > now)?),
        };
        Some(Self { why: why.to_owned(), until })
    }
}
