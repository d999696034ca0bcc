//! The demands on single rules and blocks: what is forbidden, how long it may last, and what its description says.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use crate::analysis::policy::{Demand, ForbiddenAccess, Policy, RuleTest, Section};
use crate::analysis::{Finding, ReviewContext, Severity};
use crate::engine::{AttachmentChange, Change, Changeset};
use crate::model::{Group, GroupId, Interfaces, LiveRule, ResourceId, Snapshot, time};

/// The two states are those before and after the edits.
pub fn check(
    policy: &Policy,
    edits: &Changeset,
    states: [&Snapshot; 2],
    review_context: &ReviewContext,
    now: Timestamp,
) -> Vec<Finding> {
    let groups = groups_concerned(edits, states[1]);
    let [before, after] = states.map(|state| narrowed(state, &groups, policy));
    let mut findings = Vec::new();
    for section in &policy.sections {
        match &section.demand {
            Demand::MaxTemporary(longest) => {
                findings.extend(edits.changes().filter_map(|change| check_lifetime(section, *longest, change, now)));
            }
            Demand::Description(pattern) => {
                findings.extend(edits.changes().filter_map(|change| check_description(section, pattern, change)));
            }
            _ => {}
        }
        let tests = [&before, &after].map(|state| RuleTest::of(section, state, review_context, now));
        let [Some(test_before), Some(test_after)] = tests else { continue };
        let comparison = Comparison { section, before: &before, after: &after, test_before, test_after };
        for group in groups.iter().filter_map(|id| after.group(id)) {
            findings.extend(comparison.of_group(group));
        }
        for attachment in edits.changes().filter_map(Change::attachment) {
            findings.extend(comparison.of_attachment(attachment));
        }
    }
    findings
}

fn groups_concerned(edits: &Changeset, after: &Snapshot) -> BTreeSet<GroupId> {
    let mut groups = BTreeSet::new();
    for (resource, _) in edits.by_resource() {
        match resource {
            ResourceId::Group(id) => groups.extend([id.clone()]),
            ResourceId::List(id) => groups.extend(after.rules_using(id).map(|(group, _)| group.id.clone())),
            ResourceId::Interface(_) | ResourceId::Acl(_) => {}
        }
    }
    for attachment in edits.changes().filter_map(Change::attachment) {
        groups.extend(attachment.before.iter().chain(&attachment.after).cloned());
    }
    groups
}

/// Preparing a query takes a pass over every group and interface, which would be felt while typing.
fn narrowed(snapshot: &Snapshot, groups: &BTreeSet<GroupId>, policy: &Policy) -> Snapshot {
    let mut part = Snapshot { groups: Default::default(), ..snapshot.clone() };
    let rules = groups.iter().filter_map(|id| snapshot.group(id)).flat_map(Group::plain_rules);
    let peers = rules.filter_map(|rule| rule.key.peer.group());
    for group in groups.iter().chain(peers).filter_map(|id| snapshot.groups.get(id)) {
        part.insert_if_new(Arc::clone(group));
    }
    if policy.queries().any(|(_, query)| query.needs_usage() || query.has_words()) {
        let mut known = BTreeSet::new();
        let mut members = Vec::new();
        for id in groups {
            let Some(own) = snapshot.interfaces_of(id) else { continue };
            known.insert(id.clone());
            members.extend(own.into_iter().cloned());
        }
        part.interfaces = part.interfaces.map(|_| Arc::new(Interfaces::new(members, Some(known))));
    }
    part
}

/// One section's test, before and after the edits.
struct Comparison<'a> {
    section: &'a Section,
    before: &'a Snapshot,
    after: &'a Snapshot,
    test_before: RuleTest<'a>,
    test_after: RuleTest<'a>,
}

impl<'a> Comparison<'a> {
    /// A new group has its default rules from the start, and those are new too.
    fn old_group(&self, id: &GroupId) -> Option<&'a Group> {
        if id.is_staged() { None } else { self.before.group(id) }
    }

    fn old_breaches(&self, ids: &[GroupId]) -> Vec<ForbiddenAccess<'a>> {
        let groups = ids.iter().filter_map(|id| self.old_group(id));
        groups.flat_map(|group| self.test_before.forbidden_in(group)).collect()
    }

    /// What is forbidden in the group, and neither was there before nor takes the place of something wider.
    ///
    /// A wider breach that stays is no excuse, because the new rule would outlive its repair.
    fn new_in_group(&self, group: &'a Group) -> Vec<ForbiddenAccess<'a>> {
        let mut forbidden = self.test_after.forbidden_in(group);
        if forbidden.is_empty() {
            return forbidden;
        }
        let remaining: BTreeSet<_> = forbidden.iter().map(ForbiddenAccess::identity).collect();
        let mut kept = BTreeMap::new();
        let mut removed = Vec::new();
        for old in self.old_breaches(std::slice::from_ref(&group.id)) {
            if remaining.contains(&old.identity()) {
                kept.insert(old.identity(), old);
            } else {
                removed.push(old);
            }
        }
        let is_unchanged = |access: &ForbiddenAccess<'a>| {
            kept.get(&access.identity()).is_some_and(|old| access.is_within(std::slice::from_ref(old)))
        };
        forbidden.retain(|access| !is_unchanged(access) && !access.is_within(&removed));
        forbidden
    }

    fn of_group(&self, group: &'a Group) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (live, detail) in self.test_after.explained(&self.new_in_group(group)) {
            findings.push(self.section.breach(Severity::Error, &group.id, &detail).on(&live.rule));
        }
        let old = self.old_group(&group.id);
        let is_new = |live: &&LiveRule| old.is_none_or(|old| old.rule_with_key(&live.rule.key).is_none());
        if let Some(cause) = self.test_after.doubt(group, group.live_rules().iter().filter(is_new)) {
            findings.push(self.section.unchecked(Severity::Danger, &group.id, &cause));
        }
        findings
    }

    /// A group's old breach is new to an interface that did not have it.
    fn of_attachment(&self, attachment: &AttachmentChange) -> Vec<Finding> {
        let mut findings = Vec::new();
        for id in attachment.attached().filter(|id| !id.is_staged()) {
            let Some(group) = self.after.group(id).filter(|group| group.rules.is_read()) else {
                let cause = format!("the rules of {id} are unknown");
                findings.push(self.section.unchecked(Severity::Danger, &attachment.interface, &cause));
                continue;
            };
            if let Some(cause) = self.test_after.doubt(group, group.live_rules().iter()) {
                findings.push(self.section.unchecked(Severity::Danger, &attachment.interface, &cause));
            }
            let old = self.old_breaches(&attachment.before);
            let mut forbidden = self.test_after.forbidden_in(group);
            forbidden.retain(|access| !access.is_within(&old));
            for (live, detail) in self.test_after.explained(&forbidden) {
                let rule = self.after.rule_label(&live.rule, id);
                let detail = format!("The group {} has the rule \"{rule}\". {detail}", group.name);
                findings.push(self.section.breach(Severity::Error, &attachment.interface, &detail));
            }
        }
        findings
    }
}

fn on_its_rule(finding: Finding, change: &Change) -> Finding {
    Finding { rule: change.after().cloned(), ..finding }
}

fn check_lifetime(section: &Section, longest: SignedDuration, change: &Change, now: Timestamp) -> Option<Finding> {
    let end = change.expiry()?;
    let old_end = match change {
        Change::Mark(mark) => mark.retimed_block().and_then(|(before, _)| before.until),
        _ => change.before().and_then(|before| before.rule.tags.expiry()),
    };
    // An expiry is rounded to the second.
    let latest = time::after(now, longest + SignedDuration::from_secs(1));
    if end <= latest || old_end.is_some_and(|old_end| end <= old_end) {
        return None;
    }
    let detail =
        format!("Nothing temporary may last longer than {longest:#}, and this ends at {}.", time::rfc3339(end));
    Some(on_its_rule(section.breach(Severity::Error, change.resource(), &detail), change))
}

fn check_description(section: &Section, pattern: &Regex, change: &Change) -> Option<Finding> {
    let is_good = pattern.is_match(change.after()?.description_text());
    let was_no_better = change.before().is_some_and(|before| !pattern.is_match(before.rule.description_text()));
    if is_good || was_no_better {
        return None;
    }
    let detail = format!("The rule needs a description that matches {pattern}.");
    Some(on_its_rule(section.breach(Severity::Error, change.resource(), &detail), change))
}
