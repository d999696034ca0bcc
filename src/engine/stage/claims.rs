//! Who wants a followed rule. It is kept in the rule's tags, and the rule stays while any claim does.

use jiff::Timestamp;

use crate::model::{FOLLOWS_TAG, Rule, Tags, time};

/// Holds the expiry of a temporary rule for as long as a source wants that rule too.
const WANTED_UNTIL_TAG: &str = "sgtui:wanted-until";
/// How the description that `follow` makes up begins.
pub const FOLLOWS: &str = "Follows ";

/// The sources, and the person, that want a rule to stay.
#[derive(Clone, Debug, Default)]
pub struct Claims {
    /// The labels of the sources.
    pub sources: Vec<String>,
    /// A person wants the rule until then.
    pub until: Option<Timestamp>,
}

/// The first source is in `sgtui:follows`, the second in `sgtui:follows:2`, and so on.
fn is_source_tag(key: &str) -> bool {
    key.strip_prefix(FOLLOWS_TAG).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
}

impl Claims {
    /// Reads the claims from a rule's tags.
    pub fn on(rule: &Rule) -> Self {
        let sources = rule.tags.iter().filter(|(key, _)| is_source_tag(key)).map(|(_, label)| label.to_owned());
        let wanted_until = rule.tags.get(WANTED_UNTIL_TAG).and_then(|time| time.parse().ok());
        Self { sources: sources.collect(), until: wanted_until.max(rule.tags.expiry()) }
    }

    pub fn is_followed(&self) -> bool {
        !self.sources.is_empty()
    }

    pub fn has_source(&self, label: &str) -> bool {
        self.sources.iter().any(|source| source == label)
    }

    /// The rule with these claims in its tags. With no claim at all, it is an ordinary permanent rule.
    pub fn written_on(&self, rule: &Rule) -> Rule {
        let others = rule.tags.iter().filter(|(key, _)| !is_source_tag(key) && *key != WANTED_UNTIL_TAG);
        let mut tags: Tags = others.collect();
        for (label, number) in self.sources.iter().zip(1..) {
            let key = if number == 1 { FOLLOWS_TAG.to_owned() } else { format!("{FOLLOWS_TAG}:{number}") };
            tags = tags.with(&key, Some(label));
        }
        if !self.is_followed() {
            return rule.tagged(tags.expiring(self.until));
        }
        let until = self.until.map(time::rfc3339);
        rule.tagged(tags.expiring(None).with(WANTED_UNTIL_TAG, until.as_deref()))
    }
}

/// Drops the claims from a rule that a person has copied or edited from a followed one. No source wants the new rule,
/// so the next `follow` would otherwise remove it.
pub fn unfollowed(rule: Rule) -> Rule {
    if Claims::on(&rule).is_followed() { Claims::default().written_on(&rule) } else { rule }
}
