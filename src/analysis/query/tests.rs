use super::{Candidate, Matcher, NameMatching, Query};
use crate::analysis::ReviewContext;
use crate::model::Snapshot;
use crate::testing::{assert_says, group_of, noon, rule};

/// The descriptions of the rules that match.
fn matches(query: &str) -> String {
    let mut snapshot = Snapshot::default();
    snapshot.insert(group_of("web", ["in ssh 0.0.0.0/0 \"A\"", "in rdp 10.0.0.0/8 \"B\""].map(rule)));
    snapshot.insert(group_of("app", ["out ssh 10.0.0.0/8 \"C\"", "in https 0.0.0.0/0 \"D or E\""].map(rule)));
    let query = Query::parse(query).unwrap();
    let review_context = ReviewContext::default();
    let matcher = Matcher::new(&query, &snapshot, &review_context, noon(), NameMatching::Exact);
    let mut found = Vec::new();
    for group in snapshot.groups() {
        for live in group.live_rules() {
            if matcher.within(group)(&Candidate { rule: &live.rule, live: Some(live), is_staged: false }) {
                found.push(&live.rule.description_text()[..1]);
            }
        }
    }
    found.sort_unstable();
    found.concat()
}

#[test]
fn every_way_to_write_either_finds_both() {
    for query in [
        "port:22 OR port:3389",
        "port:22 or port:3389",
        "port:22 | port:3389",
        "port:22,3389",
        "port:22, 3389",
        "port:22 , port:3389",
        "port:ssh,port:rdp",
        "22,3389",
    ] {
        assert_eq!(matches(query), "ABC", "{query}");
    }
}

#[test]
fn other_terms_apply_to_both_values_of_a_field() {
    assert_eq!(matches("dir:in port:22 OR port:3389"), "AB");
    assert_eq!(matches("port:22 OR port:3389 AND group:web"), "AB");
}

#[test]
fn parentheses_say_what_an_or_joins() {
    assert_eq!(matches("(group:web port:22) OR (group:app port:443)"), "AD");
    assert_eq!(matches("dir:in (port:3389 OR is:world) !group:app"), "AB");
}

#[test]
fn negating_a_choice_excludes_all_of_it() {
    for query in ["!port:22,3389", "!(port:22 OR port:3389)", "NOT port:22 not port:3389"] {
        assert_eq!(matches(query), "D", "{query}");
    }
}

#[test]
fn an_or_with_two_readings_is_refused() {
    for query in ["group:web port:22 OR group:app port:443", "dir:in port:22 OR port:80 dir:out", "dir:in ssh OR rdp"] {
        assert_says(Query::parse(query).unwrap_err().message, "Add parentheses");
    }
}

#[test]
fn an_unfinished_query_is_refused() {
    for query in ["port:22 OR", "OR port:22", "(port:22", "port:22)", "()", "port:,", &"(".repeat(10_000)] {
        assert!(Query::parse(query).is_err(), "{query}");
    }
}

#[test]
fn an_operator_in_quotes_is_text() {
    assert_eq!(matches("\"or\" dir:in"), "D");
}

#[test]
fn a_group_that_is_only_one_choice_does_not_confine_the_read() {
    assert_eq!(Query::parse("group:web port:22,80").unwrap().only_group(), Some("web"));
    assert_eq!(Query::parse("group:web OR port:22").unwrap().only_group(), None);
}
