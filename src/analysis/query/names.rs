//! The terms of a query that refer to something by its name. With a mistake in one, the query silently matches less.

use jiff::Timestamp;

use super::matcher::matches_pattern;
use super::{Candidate, Condition, Matcher, NameMatching, Predicate, Query, Term, is_a_port};
use crate::analysis::ReviewContext;
use crate::model::{Group, Snapshot};

/// One such term.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueryName(Predicate);

impl Predicate {
    pub(super) fn is_a_name(&self) -> bool {
        match self {
            Self::Word(word) => !is_a_port(word),
            // sgtui's own tags come and go.
            Self::Tag(key, _) => !key.starts_with("sgtui:"),
            Self::Group(_) | Self::Vpc(_) | Self::Resource(_) | Self::PeerNamed(_) => true,
            _ => false,
        }
    }
}

impl Query {
    pub fn names(&self) -> impl Iterator<Item = QueryName> {
        // A mistake in a term with `!` makes the query match more, which shows.
        let tests = self.terms.iter().filter(|term| !term.negated).map(|term| &term.test);
        tests.filter(|test| test.is_a_name()).cloned().map(QueryName)
    }

    /// The query as if every rule had these names.
    pub fn taking_for_granted(&self, names: &[QueryName]) -> Self {
        let mut query = self.clone();
        for term in &mut query.terms {
            if !term.negated && names.iter().any(|name| name.0 == term.test) {
                term.test = Predicate::Group("*".to_owned());
            }
        }
        query
    }
}

impl QueryName {
    /// The name, if it is that of a group or a prefix list.
    pub fn of_group_or_list(&self) -> Option<&str> {
        match &self.0 {
            Predicate::Group(name) | Predicate::PeerNamed(name) => Some(name),
            _ => None,
        }
    }

    /// Whether it can stand for an instance of this name. `None` is for any name.
    pub fn may_be_instance(&self, name: Option<&str>) -> bool {
        match &self.0 {
            Predicate::Resource(pattern) => name.is_none_or(|name| matches_pattern(name, pattern)),
            Predicate::Word(word) => name.is_none_or(|name| name.eq_ignore_ascii_case(word)),
            _ => false,
        }
    }

    /// `None` if something in the snapshot has the name.
    pub fn why_unknown<'a>(
        &self,
        snapshot: &'a Snapshot,
        review_context: &ReviewContext,
        now: Timestamp,
    ) -> Option<String> {
        let term = Term { negated: false, test: self.0.clone() };
        let query = Query { terms: vec![term], condition: Condition::Term(0), spans_sites: false };
        let matcher = Matcher::new(&query, snapshot, review_context, now, NameMatching::Exact);
        let what = match &self.0 {
            Predicate::Word(word) => format!("mentions {word}"),
            Predicate::Tag(key, Some(value)) => format!("has the tag {key}={value}"),
            Predicate::Tag(key, None) => format!("has the tag {key}"),
            _ => return matcher.unknown_names().pop(),
        };
        let has_a_matching_rule = |group: &'a Group| {
            let matches = matcher.within(group);
            group
                .live_rules()
                .iter()
                .any(|live| matches(&Candidate { rule: &live.rule, live: Some(live), is_staged: false }))
        };
        let is_known = snapshot.groups().any(|group| matcher.matches_group_alone(group))
            || snapshot.groups().any(has_a_matching_rule);
        (!is_known).then(|| format!("no group or rule {what}"))
    }
}
