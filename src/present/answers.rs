//! Usage, reach and differences for people.

use std::collections::BTreeMap;

use super::{Line, Tone, edits, line, plain, review};
use crate::analysis::reach::{Answer, Reach};
use crate::analysis::usage::{NOT_CHECKED, UsageIndex, Verdict};
use crate::engine::Difference;
use crate::model::text::{count, some_of};
use crate::model::{Group, GroupId, Interface, Snapshot};
use crate::workflow::doctor::{Check, Health};

pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Used => "used",
        Verdict::Unused => "unused",
        Verdict::Unknown => "unknown",
    }
}

/// `4 interfaces: ledger-1, ledger-2, node ×2`, with up to `most` names.
pub fn holders(interfaces: &[&Interface], snapshot: &Snapshot, most: usize) -> String {
    const LOOKED_AT: usize = 1000;
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for eni in interfaces.iter().take(LOOKED_AT) {
        *counts.entry(snapshot.holder_of(eni)).or_default() += 1;
    }
    let named: usize = counts.values().take(most).sum();
    let names =
        counts.into_iter().take(most).map(|(name, times)| if times > 1 { format!("{name} ×{times}") } else { name });
    let more = if named < interfaces.len() { format!(" and {} more", interfaces.len() - named) } else { String::new() };
    format!("{}: {}{more}", count(interfaces.len(), "interface"), some_of(names, most))
}

/// As a tree.
pub fn usage(group: &Group, snapshot: &Snapshot, policy: &crate::analysis::Policy) -> Vec<Line> {
    let usage = UsageIndex::with_evidence(snapshot, policy).of(&group.id);
    let heading = review::group_heading(&group.id, snapshot);
    let mut tree = vec![heading.and(Tone::Plain, format!("  usage: {}", verdict(usage.verdict())))];
    let mut branch = |title: String, leaves: Vec<Line>| {
        tree.push(line(Tone::Strong, title));
        let last = leaves.len();
        let twig = |number| line(Tone::Dim, if number == last { "└─ " } else { "├─ " });
        tree.extend(leaves.into_iter().zip(1..).map(|(leaf, number)| twig(number).then(leaf)));
    };
    let interfaces = usage.interfaces.iter().flatten().map(|eni| {
        let instance = snapshot.instance_name(eni).and(eni.instance.clone());
        let addresses = eni.addresses.iter().chain(&eni.public_addresses).map(ToString::to_string);
        let facts: Vec<_> = instance.into_iter().chain([eni.id.to_string()]).chain(addresses).collect();
        plain(snapshot.holder_of(eni)).and(Tone::Dim, format!("  {}", facts.join("  ")))
    });
    let on = usage.interfaces.as_ref().map(|found| format!("On {}", count(found.len(), "interface")));
    branch(on.unwrap_or("Interfaces: unknown".to_owned()), interfaces.collect());

    let link = |other: &GroupId, text: String| plain(snapshot.group_label(other)).and(Tone::Dim, format!("  {text}"));
    let referrers = usage
        .referenced_by
        .iter()
        .map(|(other, live)| link(&other.id, edits::rule_text(&live.rule, &other.id, snapshot)));
    let at_least = if snapshot.has_every_rule() { "" } else { "at least " };
    branch(format!("Referenced by {at_least}{}", count(usage.referenced_by.len(), "rule")), referrers.collect());

    let peers: Vec<_> = group
        .plain_rules()
        .filter_map(|rule| {
            let peer = rule.key.peer.group().filter(|peer| **peer != group.id)?;
            Some(link(peer, edits::rule_text(rule, &group.id, snapshot)))
        })
        .collect();
    branch(format!("Refers to other groups in {}", count(peers.len(), "rule")), peers);
    if !usage.remote.is_empty() {
        let how = |is_association| if is_association { "associated with" } else { "referenced from" };
        let remote = usage.remote.iter().map(|remote| plain(format!("{} {}", how(remote.is_association), remote.vpc)));
        branch("Other VPCs".to_owned(), remote.collect());
    }
    if !usage.templates.is_empty() {
        branch(
            "Launch templates".to_owned(),
            usage.templates.iter().map(|template| plain(template.to_string())).collect(),
        );
    }
    if !usage.services.is_empty() {
        branch("Services".to_owned(), usage.services.iter().map(|service| plain(&service.name)).collect());
    }
    if !usage.unknown.is_empty() {
        tree.push(line(Tone::Warning, format!("Unknown: {}.", usage.unknown.join(", "))));
    }
    tree.push(line(Tone::Dim, format!("Not checked: {NOT_CHECKED}.")));
    tree
}

pub fn reach(reach: &Reach, snapshot: &Snapshot) -> Vec<Line> {
    let tone = |answer| match answer {
        Answer::Yes => Tone::Added,
        Answer::No => Tone::Danger,
        Answer::Unknown => Tone::Warning,
    };
    let mut lines =
        vec![line(tone(reach.answer), reach.answer.to_string()).and(Tone::Strong, format!(": {}", reach.question))];
    for step in &reach.steps {
        lines.push(
            line(tone(step.answer), format!("  {:<8}", step.answer))
                .and(Tone::Plain, &step.checkpoint)
                .and(Tone::Dim, format!(": {}", step.reason)),
        );
    }
    for (group, rule) in &reach.missing {
        lines.push(
            plain(format!("Missing in {}: ", snapshot.group_label(group)))
                .and(Tone::Added, edits::rule_text(rule, group, snapshot)),
        );
    }
    lines.extend(reach.notes.iter().map(|note| line(Tone::Dim, note)));
    lines
}

pub fn difference(difference: &Difference, snapshot: &Snapshot) -> Line {
    let change = &difference.landed.change;
    line(Tone::Strong, snapshot.label_or(&change.resource(), &difference.name))
        .then(edits::change(change, snapshot).indented(2))
}

pub fn health(health: Health) -> Line {
    match health {
        Health::Well => line(Tone::Added, "ok"),
        Health::Impaired => line(Tone::Warning, "note"),
        Health::Broken => line(Tone::Danger, "FAIL"),
    }
}

/// A table that stays one when it is pasted.
pub fn checks(checks: &[Check]) -> Vec<Line> {
    let width = checks.iter().map(|check| check.name.len()).max().unwrap_or_default();
    let row = |Check { name, health, detail }: &Check| {
        let word = self::health(*health);
        let padding = 6 - word.width();
        word.then(line(Tone::Strong, format!("{name:<width$}  ")).indented(padding)).and(Tone::Plain, detail)
    };
    checks.iter().map(row).collect()
}
