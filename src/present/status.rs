//! The items of the status, for people.

use crate::analysis::access_path::AccessPart;
use crate::analysis::status::{Measure, StatusItem};
use crate::model::text::{count, some_of};
use crate::model::{AclId, EXPIRES_TAG, Group, Interface, Snapshot, time};

/// The group, instance, VPC or other resources that it is on.
pub fn place(item: &StatusItem, snapshot: &Snapshot) -> String {
    match &item.measure {
        Measure::Rule { group, .. } | Measure::Waiver { group, .. } => snapshot.group_label(group).into_owned(),
        Measure::Block { acls, .. } => vpc_or_acls(acls, snapshot),
        Measure::UnreadableBlock { acl, .. } => acl.to_string(),
        Measure::Isolation { interface, .. } => snapshot.holder_of(interface),
        Measure::WaitingRun { resources, .. } => some_of(resources.iter().map(|id| snapshot.label_of(id)), 3),
    }
}

fn vpc_or_acls(acls: &[AclId], snapshot: &Snapshot) -> String {
    let vpc = acls.first().and_then(|id| snapshot.acl(id)?.vpc.as_ref());
    let Some(vpc) = vpc else { return some_of(acls, 3) };
    let name = snapshot.all_vpcs().find(|own| own.id == *vpc).and_then(|own| own.name.as_deref());
    format!("VPC {}", name.filter(|name| !name.is_empty()).unwrap_or(vpc.as_str()))
}

/// The rules of the interface's isolation group.
fn exceptions(interface: &Interface, snapshot: &Snapshot) -> Vec<String> {
    let Some(group) = snapshot.isolation_of(interface) else { return Vec::new() };
    group.plain_rules().map(|rule| snapshot.rule_label(rule, &group.id)).collect()
}

/// What it does there.
pub fn summary(item: &StatusItem, snapshot: &Snapshot) -> String {
    match &item.measure {
        Measure::Rule { group, live } => {
            let rule = snapshot.rule_label(&live.rule, group);
            match live.rule.tags.unreadable_expiry() {
                Some(value) => format!("{rule} never expires: its tag {EXPIRES_TAG} is \"{value}\", which is no time"),
                None => rule,
            }
        }
        Measure::Block { net, .. } => format!("deny {net}"),
        Measure::UnreadableBlock { key, .. } => format!("a block never ends: sgtui cannot read the tag {key}"),
        Measure::Isolation { interface, .. } if !snapshot.is_isolated(&interface.id) => {
            let others = interface.groups.iter().filter(|id| !snapshot.group(id).is_some_and(Group::isolates));
            format!("NOT cut off: it also has {}", some_of(others.map(|id| snapshot.group_label(id)), 5))
        }
        Measure::Isolation { interface, former } => {
            let former = match former {
                Some(former) => {
                    let names = former.0.iter().map(|id| snapshot.group_label(id));
                    format!("former groups: {}", some_of(names, usize::MAX))
                }
                None => "former groups not on record".to_owned(),
            };
            match exceptions(interface, snapshot) {
                rules if rules.is_empty() => former,
                rules => format!("still allows {}; {former}", some_of(rules, 3)),
            }
        }
        Measure::WaitingRun { added, .. } => {
            let fate = if item.is_overdue { "was never kept or reverted" } else { "reverts unless kept" };
            match some_of(added.iter().map(|part| part_label(part, snapshot)), 2) {
                parts if parts.is_empty() => fate.to_owned(),
                parts => format!("+ {parts}, {fate}"),
            }
        }
        Measure::Waiver { group, rule: Some(live), code, .. } => {
            format!("{code} on {}", snapshot.rule_label(&live.rule, group))
        }
        Measure::Waiver { code, .. } => code.clone(),
    }
}

fn part_label(part: &AccessPart, snapshot: &Snapshot) -> String {
    match part {
        AccessPart::Rule { group, rule } => snapshot.rule_label(rule, group),
        AccessPart::Attachment { group, .. } => format!("group {}", snapshot.group_label(group)),
        AccessPart::Entry { .. } | AccessPart::Deny { .. } => part.name(),
    }
}

/// The item as the subject of a sentence.
pub fn what_it_is(item: &StatusItem, snapshot: &Snapshot) -> String {
    let place = place(item, snapshot);
    let summary = summary(item, snapshot);
    match &item.measure {
        Measure::Rule { group, live } if item.until.is_some() => {
            format!("the rule \"{}\" of {place}", snapshot.rule_label(&live.rule, group))
        }
        Measure::Rule { .. } | Measure::UnreadableBlock { .. } => format!("in {place}, {summary}"),
        Measure::Block { acls, net } if snapshot.acls.is_read() => {
            format!("the block of {net} in {place} ({})", count(acls.len(), "network ACL"))
        }
        Measure::Block { net, .. } => format!("the block of {net} in {place}"),
        Measure::Isolation { .. } => format!("the isolation of {place} ({summary})"),
        Measure::WaitingRun { .. } => format!("a change to {place} ({summary})"),
        Measure::Waiver { .. } => format!("the waiver of {summary} in {place}"),
    }
}

/// A rule's description stands in for a reason that was not given.
pub fn reason(item: &StatusItem) -> Option<&str> {
    let given = item.note.as_ref().and_then(|note| note.why.as_deref());
    match &item.measure {
        Measure::Waiver { why, .. } => Some(why),
        Measure::Rule { live, .. } => given.or(live.rule.description.as_deref()),
        _ => given,
    }
}

/// Who made it, when, until when and why, in sentences. Times are absolute, because a note is read later.
pub fn facts(item: &StatusItem) -> String {
    let mut sentences = Vec::new();
    if let Some(note) = &item.note {
        sentences.push(format!("By {} at {}.", note.by, time::rfc3339(note.since)));
    }
    sentences.push(match item.until {
        Some(until) if item.is_overdue => format!("OVERDUE since {}.", time::rfc3339(until)),
        Some(until) => format!("Until {}.", time::rfc3339(until)),
        None => "It stays until someone ends it.".to_owned(),
    });
    sentences.extend(reason(item).map(|reason| format!("Why: {reason}")));
    sentences.join(" ")
}
