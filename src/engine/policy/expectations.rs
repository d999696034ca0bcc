//! Checks the expectations now, whenever a temporary rule or block ends, and once isolated hosts are released.
//!
//! The policy has no say in those endings. So a breach could otherwise be prepared now, and take effect then.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::isolation::once_released;
use crate::analysis::policy::{Expectation, ExpectationOutcome, Policy};
use crate::analysis::reach::{Network, Reachability};
use crate::analysis::{Finding, ReviewContext, Severity};
use crate::model::{Acl, Group, Snapshot, time};

pub fn check(policy: &Policy, before: &Snapshot, after: &Snapshot, review_context: &ReviewContext) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut unbroken = Vec::new();
    let [old, new] = [before, after].map(|state| Network::of_one(state, review_context));
    for (section, expectation) in policy.expectations() {
        // `reach` imagines a member in every subnet for an empty group, which says nothing about these edits.
        let outcome = match emptied_end(expectation, before, after) {
            Some(_) if expectation.answer == Reachability::No => ExpectationOutcome::Holds,
            Some(group) => ExpectationOutcome::Broken(format!("The group {} will have no members left.", group.name)),
            None => expectation.judge(&new, Some(&old)),
        };
        match outcome {
            ExpectationOutcome::Holds => unbroken.push((section, expectation)),
            ExpectationOutcome::Broken(detail) => {
                findings.push(section.breach(Severity::Error, Policy::as_resource(), &detail));
            }
            ExpectationOutcome::Unchecked(cause) => {
                findings.push(section.unchecked(Severity::Danger, Policy::as_resource(), &cause));
                unbroken.push((section, expectation));
            }
        }
    }

    let mut check_later = |when: &str, [before, after]: [&Snapshot; 2]| {
        let [old, new] = [before, after].map(|state| Network::of_one(state, review_context));
        unbroken.retain(|(section, expectation)| {
            if emptied_end(expectation, before, after).is_some() {
                return true;
            }
            let ExpectationOutcome::Broken(detail) = expectation.judge(&new, Some(&old)) else { return true };
            let detail = format!("It does so {when}. {detail}");
            findings.push(section.breach(Severity::Error, Policy::as_resource(), &detail));
            false
        });
    };
    let ends: BTreeSet<Timestamp> = ends_in(before).chain(ends_in(after)).collect();
    for end in &ends {
        let when = format!("after {}, when something temporary was to end", time::rfc3339(*end));
        check_later(&when, [before, after].map(|state| as_of(state, *end)).each_ref());
    }
    if let Some(released) = once_released(before, after) {
        let when = "once the isolated instances are released";
        check_later(when, released.each_ref());
        for end in ends {
            check_later(when, released.each_ref().map(|state| as_of(state, end)).each_ref());
        }
    }
    findings
}

/// The group at either end that loses its last member.
fn emptied_end<'a>(expectation: &Expectation, before: &'a Snapshot, after: &Snapshot) -> Option<&'a Group> {
    let loses_its_members = |group: &&Group| {
        let had_members = before.interfaces_of(&group.id).is_some_and(|members| !members.is_empty());
        had_members && after.interfaces_of(&group.id).is_some_and(|members| members.is_empty())
    };
    [&expectation.from, &expectation.to].into_iter().flat_map(|end| before.groups_called(end)).find(loses_its_members)
}

fn ends_in(snapshot: &Snapshot) -> impl Iterator<Item = Timestamp> {
    let of_rules = snapshot.groups().flat_map(Group::plain_rules).filter_map(|rule| rule.tags.expiry());
    let of_blocks = snapshot.all_acls().iter().flat_map(Acl::marked_blocks).filter_map(|block| block.until);
    of_rules.chain(of_blocks)
}

/// Without the rules and blocks that have ended by then.
fn as_of(snapshot: &Snapshot, moment: Timestamp) -> Snapshot {
    let mut later = snapshot.clone();
    for group in snapshot.groups() {
        for live in group.live_rules().iter().filter(|live| live.rule.is_overdue(moment)) {
            if let Some(group) = later.group_mut(&group.id) {
                group.take_rule(&live.id);
            }
        }
    }
    for acl in later.acls.get_mut().into_iter().flat_map(Arc::make_mut) {
        let ended: Vec<_> = acl.block_marks().filter(|block| block.is_overdue(moment)).collect();
        acl.entries.retain(|entry| !ended.iter().any(|block| block.claims(entry)));
    }
    later
}
