//! Findings on live rules, each with its obvious fix where it has one.

mod acls;
mod controls;
mod policy;

pub use acls::ACL_ADMIN_PORTS;
pub use controls::{Control, ControlResult};
use jiff::Timestamp;

use super::access::{Access, Grant, Remainder, RuleLifetime};
use super::coverage;
use super::exposure::Exposure;
use super::flows::{self, Verdicts};
use super::policy::{POLICY, POLICY_UNCHECKED};
use super::query::{Candidate, Matcher};
use super::reach::exposed::ExposedRules;
use super::usage::{GroupVerdict, NOT_CHECKED, UsageIndex};
use super::waiver::Waiver;
use super::{Finding, ReviewContext, Severity, exposure, quota};
use crate::model::text::{count, some_of};
use crate::model::{Direction, FOLLOWS_TAG, Group, LiveRule, ResourceId, RuleId, Snapshot, time};
use crate::threads::map_on_every_core;

/// The edit that would clear a finding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fix {
    RemoveRules(Vec<RuleId>),
    /// Needs the user's words, so the console opens the form.
    EditRule(RuleId),
    DeleteGroup,
}

/// A finding of the audit, with what it takes to rank, fix or waive it.
#[derive(Clone, Debug)]
pub struct AuditIssue {
    pub finding: Finding,
    pub rule_id: Option<RuleId>,
    pub fix: Option<Fix>,
    pub exposure: Exposure,
    pub waiver: Option<Waiver>,
    /// Those that it makes fail.
    pub controls: Vec<Control>,
    /// The other default network ACLs, where one finding stands for them all.
    pub also_on: Vec<ResourceId>,
}

impl AuditIssue {
    pub fn new(finding: Finding, exposure: Exposure) -> Self {
        Self { finding, rule_id: None, fix: None, exposure, waiver: None, controls: Vec::new(), also_on: Vec::new() }
    }

    pub fn control_ids(&self) -> Vec<&'static str> {
        self.controls.iter().flat_map(|control| control.ids()).copied().collect()
    }

    /// Dangers first, and of each severity what is nearest to the internet.
    pub fn rank(&self) -> (Severity, Exposure, Option<usize>) {
        (self.finding.severity, self.exposure, CODES.iter().position(|code| *code == self.finding.code))
    }

    /// `None` for a finding on a network ACL, or on the policy as a whole.
    pub fn group<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a Group> {
        snapshot.group(self.finding.resource.group()?)
    }

    /// A finding on a whole group is among the matches if the group is.
    pub fn matches(&self, matcher: &Matcher, snapshot: &Snapshot) -> bool {
        let Some(group) = self.group(snapshot) else { return false };
        match self.rule_id.as_ref().and_then(|id| group.rule(id)) {
            Some(live) => {
                let matches = matcher.within(group);
                matches(&Candidate { rule: &live.rule, live: Some(live), is_staged: false })
            }
            None => matcher.matches_group_alone(group),
        }
    }
}

/// Whether a tag can accept a finding with this code. An exception to the policy belongs in the policy.
pub fn can_be_waived(code: &str) -> bool {
    ![POLICY, POLICY_UNCHECKED, ACL_ADMIN_PORTS, acls::UNUSED_ACL].contains(&code)
}

/// The code of the finding on a rule that the flow logs show to be unused.
pub const IDLE: &str = "idle";

/// Among findings that are equally exposed, what exposes something comes before housekeeping.
pub const CODES: [&str; 17] = [
    POLICY,
    POLICY_UNCHECKED,
    "open-to-world",
    Finding::OVERDUE,
    exposure::WIDE_RANGE,
    exposure::PUBLIC_PORT,
    "stale-reference",
    IDLE,
    "unreadable-rule",
    "nearly-full",
    "default-group-rules",
    ACL_ADMIN_PORTS,
    "covered",
    "unused-group",
    "maybe-unused-group",
    acls::UNUSED_ACL,
    Finding::NO_DESCRIPTION,
];

/// All the findings, waived ones included, in the order of their rank.
pub fn audit(snapshot: &Snapshot, review_context: &ReviewContext, now: Timestamp) -> Vec<AuditIssue> {
    let usage = UsageIndex::with_evidence(snapshot, review_context);
    let verdicts = review_context.verdicts(snapshot, now);
    let mut groups = snapshot.groups_by_name();
    groups.retain(|group| !group.id.is_staged());
    // Checking the rules is most of the work.
    let rule_issues = map_on_every_core(&groups, |group| of_rules(group, snapshot, review_context, now));
    let mut issues = Vec::with_capacity(rule_issues.iter().map(Vec::len).sum::<usize>() + groups.len());
    issues.extend(policy::audit(&groups, snapshot, review_context, now));
    issues.extend(acls::audit(snapshot));
    for (group, rule_issues) in groups.into_iter().zip(rule_issues) {
        issues.extend(rule_issues);
        issues.extend(of_group(group, &usage, snapshot, review_context, now));
        issues.extend(idle(group, &verdicts, snapshot, now));
    }
    let exposed = ExposedRules::of(snapshot, review_context);
    for issue in issues.iter_mut().filter(|issue| is_exposed(issue, &exposed)) {
        issue.exposure = Exposure::Public;
    }
    issues.sort_by_cached_key(AuditIssue::rank);
    issues
}

/// An inbound rule is as exposed as the traffic that it lets in. Anything else is as exposed as its group.
fn is_exposed(issue: &AuditIssue, exposed: &ExposedRules) -> bool {
    let Some(group) = issue.finding.resource.group() else { return false };
    let is_inbound = issue.finding.rule.as_ref().is_some_and(|rule| rule.key.direction == Direction::In);
    match &issue.rule_id {
        Some(rule) if is_inbound => exposed.has_rule(group, rule),
        _ => exposed.has_group(group),
    }
}

/// The findings on the rules of one group that need no flow logs.
pub fn of_rules(group: &Group, snapshot: &Snapshot, review_context: &ReviewContext, now: Timestamp) -> Vec<AuditIssue> {
    let mut issues = Vec::new();
    // Other groups do not count: the rule goes with its group to whatever that is attached to next.
    let access = Access::of_groups([&group.id], snapshot, review_context);
    // Nobody should lean on a list or a source that others can edit, or on a rule that ought to go.
    let is_reliable = |grant: &Grant| {
        let key = &grant.live.rule.key;
        grant.lifetime == RuleLifetime::Permanent
            && key.peer.prefix_list().is_none()
            && grant.live.rule.tags.get(FOLLOWS_TAG).is_none()
            && !exposure::is_risky(key, snapshot, review_context)
    };
    let overlapping = access.overlapping();
    let exposure = Exposure::without_a_path(&group.id, snapshot);
    let mut covered: Vec<&LiveRule> = Vec::new();
    for live in group.live_rules() {
        let rule = &live.rule;
        let key = &live.rule.key;
        let remove = || Fix::RemoveRules(vec![live.id.clone()]);
        let edit = || Fix::EditRule(live.id.clone());
        let mut report = |severity, code, message: String, fix: Option<Fix>| {
            let finding = Finding::new(severity, code, &group.id, message).on(rule);
            let waiver = Waiver::find(&rule.tags, code, &group.id, Some(key), now);
            let is_about_exposure = ["open-to-world", exposure::WIDE_RANGE, exposure::PUBLIC_PORT].contains(&code);
            let controls = if is_about_exposure { Control::failed_by(key, snapshot) } else { Vec::new() };
            let issue = AuditIssue::new(finding, exposure);
            issues.push(AuditIssue { rule_id: Some(live.id.clone()), fix, waiver, controls, ..issue });
        };

        if !rule.is_readable() {
            let message = "sgtui does not understand this rule, so it could not check it. Look at the rule in the AWS \
                 console."
                .to_owned();
            report(Severity::Warning, "unreadable-rule", message, None);
            continue;
        }
        if let Some(what) = exposure::exposed(key, &coverage::zones(key, group, snapshot), snapshot, review_context) {
            let message = format!(
                "Anyone on the internet can reach {what}. Remove the rule, or allow only the addresses that need \
                 it."
            );
            report(Severity::Danger, "open-to-world", message, Some(remove()));
        } else if let Some((code, how)) = exposure::public_access(key, snapshot) {
            report(Severity::Warning, code, format!("{how} If that is meant, waive this finding."), Some(edit()));
        }
        if let Some(expiry) = rule.tags.expiry().filter(|expiry| *expiry <= now) {
            let message = format!(
                "This temporary rule expired {} ago, and still allows traffic. Run expire to remove it.",
                time::between(expiry, now)
            );
            report(Severity::Warning, Finding::OVERDUE, message, Some(remove()));
        }
        if snapshot.is_stale(live) {
            let message = "The group that this rule names is gone, or its VPC is no longer connected. Remove the rule."
                .to_owned();
            report(Severity::Warning, "stale-reference", message, Some(remove()));
        }
        // Rules already reported do not count as cover, so that every suggested removal can be made together.
        if overlapping.contains(&live.id) {
            let is_other =
                |grant: &Grant| grant.live.id != live.id && covered.iter().all(|reported| reported.id != grant.live.id);
            let whole = Remainder::whole(key, group, snapshot);
            let left = whole.subtract(&access, |grant| is_reliable(grant) && is_other(grant));
            if left.is_covered() {
                let wider = some_of(left.shared_with.iter().map(|other| other.label(&group.id, snapshot)), 2);
                report(
                    Severity::Warning,
                    "covered",
                    format!("The rule {wider} already allows all of this traffic, so you can remove this one."),
                    Some(remove()),
                );
                covered.push(live);
            }
        }
        if rule.description.is_none() && key.direction == Direction::In && !group.is_default() {
            let message = "This rule has no description. Add one that says who needs it.".to_owned();
            report(Severity::Warning, Finding::NO_DESCRIPTION, message, Some(edit()));
        }
    }
    issues
}

/// The rules that the flow logs show to be idle. Temporary rules are left out, since they go in any case.
pub fn idle(group: &Group, verdicts: &Verdicts, snapshot: &Snapshot, now: Timestamp) -> Vec<AuditIssue> {
    let Some(usages) = verdicts.0.get(&group.id) else { return Vec::new() };
    let exposure = Exposure::without_a_path(&group.id, snapshot);
    let mut issues = Vec::new();
    for LiveRule { id, rule, .. } in group.live_rules().iter().filter(|live| live.rule.tags.expiry().is_none()) {
        let idle = usages.get(id).filter(|usage| usage.verdict == flows::RuleVerdict::Idle);
        let Some(window) = idle.and_then(|usage| usage.window) else { continue };
        let message = format!(
            "This rule allowed no traffic in {window}. Remove it, unless it is for rare use such as a \
                 quarterly job."
        );
        let finding = Finding::new(Severity::Warning, IDLE, &group.id, message).on(rule);
        issues.push(AuditIssue {
            rule_id: Some(id.clone()),
            fix: Some(Fix::RemoveRules(vec![id.clone()])),
            waiver: Waiver::for_idle_rule(rule, &group.id, now),
            ..AuditIssue::new(finding, exposure)
        });
    }
    issues
}

fn of_group(
    group: &Group,
    usage: &UsageIndex,
    snapshot: &Snapshot,
    review_context: &ReviewContext,
    now: Timestamp,
) -> Vec<AuditIssue> {
    let mut issues = Vec::new();
    let mut report = |code, message: String, fix, control: Option<Control>| {
        let exposure = Exposure::without_a_path(&group.id, snapshot);
        let waiver = Waiver::find(&group.tags, code, &group.id, None, now);
        let issue = AuditIssue::new(Finding::new(Severity::Warning, code, &group.id, message), exposure);
        issues.push(AuditIssue { fix, waiver, controls: control.into_iter().collect(), ..issue });
    };

    let limit = quota::limit(group, snapshot, review_context);
    for direction in Direction::BOTH {
        let used = quota::fullest(group.plain_rules(), direction, snapshot);
        let is_nine_tenths_full = u64::from(used) * 10 >= u64::from(limit.rules) * 9;
        if is_nine_tenths_full {
            let assumed = if limit.is_known { "" } else { " (assumed)" };
            let message = format!(
                "The {} rules use {used} of the quota of {}{assumed}. Remove some, move some to a second group, \
                 or ask AWS for more.",
                direction.adjective(),
                limit.rules
            );
            report("nearly-full", message, None, None);
        }
    }

    if group.is_default() {
        let ids: Vec<RuleId> = group.live_rules().iter().map(|live| live.id.clone()).collect();
        if !ids.is_empty() {
            let message = format!(
                "This default group has {}. Anything that is launched without a group gets them, so remove them.",
                count(ids.len(), "rule")
            );
            report("default-group-rules", message, Some(Fix::RemoveRules(ids)), Some(Control::DefaultGroup));
        }
        return issues;
    }

    let usage = usage.of(&group.id);
    match usage.verdict() {
        GroupVerdict::Unused => {
            let message = format!("No interface, rule or service uses this group. sgtui cannot see {NOT_CHECKED}.");
            report("unused-group", message, Some(Fix::DeleteGroup), Some(Control::UnusedGroup));
        }
        GroupVerdict::Unknown if usage.interfaces.is_some() => {
            report(
                "maybe-unused-group",
                format!("No interface uses this group, but sgtui could not check {}.", usage.unknown.join(", ")),
                None,
                None,
            );
        }
        GroupVerdict::Unknown | GroupVerdict::Used => {}
    }
    issues
}
