//! The audit's findings on what breaks the team's policy today.

use jiff::Timestamp;

use super::{AuditIssue, Fix};
use crate::analysis::exposure::Exposure;
use crate::analysis::policy::{Demand, ExpectationOutcome, POLICY_UNCHECKED, Policy, RuleTest, Section};
use crate::analysis::reach::Network;
use crate::analysis::reach::exposed::{is_much_of_the_internet, openings};
use crate::analysis::{Finding, ReviewContext, Severity};
use crate::model::{Group, Known, LiveRule, Snapshot, time};
use crate::threads::map_on_every_core;

pub fn audit(
    groups: &[&Group],
    snapshot: &Snapshot,
    review_context: &ReviewContext,
    now: Timestamp,
) -> Vec<AuditIssue> {
    let policy = match &review_context.policy {
        Known::Unread => return Vec::new(),
        Known::Read(policy) => policy,
        Known::Failed(cause) => {
            let message = format!("sgtui cannot read the policy: {cause}.");
            let finding = Finding::new(Severity::Danger, POLICY_UNCHECKED, Policy::as_resource(), message);
            return vec![AuditIssue::new(finding, Exposure::Unknown)];
        }
    };
    let by_section =
        map_on_every_core(&policy.sections, |section| of_rules(section, groups, snapshot, review_context, now));
    let mut issues: Vec<AuditIssue> = by_section.into_iter().flatten().collect();
    for unknown in policy.unknown_names(snapshot, review_context, now) {
        issues.push(AuditIssue::new(unknown.finding(), Exposure::Unknown));
    }
    issues.extend(of_expectations(policy, snapshot, review_context));
    issues
}

fn of_rules(
    section: &Section,
    groups: &[&Group],
    snapshot: &Snapshot,
    review_context: &ReviewContext,
    now: Timestamp,
) -> Vec<AuditIssue> {
    let test = RuleTest::of(section, snapshot, review_context, now);
    let mut issues = Vec::new();
    let mut doubt = None;
    for group in groups {
        let mut report = |live: &LiveRule, detail: &str| {
            let finding = section.breach(Severity::Danger, &group.id, detail).on(&live.rule);
            let issue = AuditIssue::new(finding, Exposure::without_a_path(&group.id, snapshot));
            issues.push(AuditIssue {
                rule_id: Some(live.id.clone()),
                fix: Some(Fix::EditRule(live.id.clone())),
                ..issue
            });
        };
        match (&section.demand, &test) {
            (_, Some(test)) => {
                for (live, detail) in test.explained(&test.forbidden_in(group)) {
                    report(live, &detail);
                }
                doubt = doubt.or_else(|| test.doubt(group, group.live_rules().iter()));
            }
            (Demand::MaxTemporary(longest), _) => {
                let latest = time::after(now, *longest);
                for live in group.live_rules().iter().filter(|live| live.rule.tags.expiry() > Some(latest)) {
                    report(live, &format!("Nothing temporary may last longer than {longest:#}."));
                }
            }
            _ => {}
        }
    }
    let unchecked = doubt.map(|cause| section.unchecked(Severity::Danger, Policy::as_resource(), &cause));
    issues.extend(unchecked.map(|finding| AuditIssue::new(finding, Exposure::Unknown)));
    issues
}

fn of_expectations(policy: &Policy, snapshot: &Snapshot, review_context: &ReviewContext) -> Vec<AuditIssue> {
    if policy.expectations().next().is_none() {
        return Vec::new();
    }
    let network = Network::of_one(snapshot, review_context);
    let mut issues = Vec::new();
    for (section, expectation) in policy.expectations() {
        let finding = match expectation.judge(&network, None) {
            ExpectationOutcome::Holds => continue,
            ExpectationOutcome::Broken(detail) => section.breach(Severity::Danger, Policy::as_resource(), &detail),
            ExpectationOutcome::Unchecked(cause) => section.unchecked(Severity::Danger, Policy::as_resource(), &cause),
        };
        issues.push(AuditIssue::new(finding, Exposure::Unknown));
    }
    if policy.expectations_against_the_internet().next().is_some() {
        let mut wide = openings(snapshot, review_context);
        wide.retain(|opening| is_much_of_the_internet(&opening.peer, snapshot));
        let findings = policy.breaches_among(&wide, snapshot, Severity::Danger);
        issues.extend(findings.into_iter().map(|finding| AuditIssue::new(finding, Exposure::Unknown)));
    }
    issues
}
