//! A finding that someone has accepted. It is kept in a tag, so that the whole team shares it.

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::audit::IDLE;
use crate::model::marks::Note;
use crate::model::{GroupId, Rule, RuleKey, Tags, time};

const TAG_PREFIX: &str = "sgtui:waived:";

/// Why a finding is accepted, and for how long.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiver {
    pub why: String,
    pub until: Option<Timestamp>,
    /// Who gave it, going by the note beside its tag.
    pub by: Option<String>,
}

/// A hash of the group and the rule that a waiver was given for. A rule that is changed or copied keeps its tags, and
/// this stops the waiver from going with them.
fn subject_hash(group: &GroupId, rule: Option<&RuleKey>) -> String {
    let rule = rule.map(ToString::to_string).unwrap_or_default();
    hex::encode(&Sha256::digest(format!("{group} {rule}"))[..8])
}

impl Waiver {
    /// What a tag's value leaves for the reason.
    pub const LONGEST_REASON: usize = 200;

    pub fn tag_key(code: &str) -> String {
        format!("{TAG_PREFIX}{code}")
    }

    /// The code of the finding that a tag with this key waives.
    pub fn code_in_key(key: &str) -> Option<&str> {
        key.strip_prefix(TAG_PREFIX)
    }

    pub fn tag_value(&self, group: &GroupId, rule: Option<&RuleKey>) -> String {
        let until = self.until.map(|until| format!(" until={}", time::rfc3339(until))).unwrap_or_default();
        format!("v1={}{until} why={}", subject_hash(group, rule), self.why)
    }

    /// Whether this finding may be waived before it is made. A rule that is busy today may serve a rare job too.
    pub fn can_be_given_in_advance(code: &str) -> bool {
        code == IDLE
    }

    /// The waiver that keeps a rule although it is idle.
    pub fn for_idle_rule(rule: &Rule, group: &GroupId, now: Timestamp) -> Option<Self> {
        Self::find(&rule.tags, IDLE, group, Some(&rule.key), now)
    }

    /// The one that is in force. A tag that cannot be read waives nothing.
    pub fn find(tags: &Tags, code: &str, group: &GroupId, rule: Option<&RuleKey>, now: Timestamp) -> Option<Self> {
        // Most rules have no tags, and this spares them building the key.
        if tags.is_empty() {
            return None;
        }
        let value = tags.get(&Self::tag_key(code))?;
        let (terms, why) = value.split_once(" why=")?;
        let after_subject = terms.strip_prefix("v1=")?.strip_prefix(&subject_hash(group, rule))?;
        let by = Note::find(tags.marks(), &Note::key_for_waiver(code)).map(|note| note.by);
        if after_subject.is_empty() {
            return Some(Self { why: why.to_owned(), until: None, by });
        }
        let until: Timestamp = after_subject.strip_prefix(" until=")?.parse().ok()?;
        (until > now).then(|| Self { why: why.to_owned(), until: Some(until), by })
    }
}
