//! Findings and conflicts, in words.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::access::isolated_interfaces;
use super::{MOST_NAMED, VerdictItem};
use crate::analysis::{Finding, Severity};
use crate::engine::{CUTS_TRAFFIC, Conflict};
use crate::model::text::{and_list, count, some_of};
use crate::model::{ResourceId, Snapshot, Tags};
use crate::present::edits::{change, folded, retagging, rule_text};
use crate::present::{Line, Tone, line, name, plain};
use crate::rollout::Prepared;

/// The same warning is said only once if it holds for at least this many rules of a resource.
const CONDENSED_FROM: usize = 4;
/// The traffic that is cut is summed up in one danger if at least this many rules allow it now.
const SUMMED_UP_FROM: usize = 3;

/// What follows the name of a finding's resource: its rule if it has one, and its message.
fn statement(finding: &Finding, snapshot: &Snapshot) -> Line {
    let group = finding.resource.group().cloned().unwrap_or_default();
    let rule = finding.rule.as_ref().map(|rule| format!(", rule \"{}\"", snapshot.rule_label(rule, &group)));
    plain(format!("{}: {}", rule.unwrap_or_default(), finding.message))
}

/// Replaces the warnings that have the same words for many rules of one resource with a single warning.
pub fn condensed<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Finding> {
    let findings: Vec<&Finding> = findings.into_iter().collect();
    let mut repeats: HashMap<_, usize> = HashMap::new();
    for finding in &findings {
        *repeats.entry((&finding.resource, &finding.message)).or_default() += 1;
    }

    let mut condensed = Vec::new();
    let mut already_said = HashSet::new();
    for finding in findings {
        let key = (&finding.resource, &finding.message);
        let rules = repeats[&key];
        if finding.severity != Severity::Warning || rules < CONDENSED_FROM {
            condensed.push(finding.clone());
        } else if already_said.insert(key) {
            let message = format!("For each of {rules} rules: {}", finding.message);
            condensed.push(Finding { rule: None, message, ..finding.clone() });
        }
    }
    condensed
}

/// A finding as one line, with its severity, resource and code.
pub fn finding(finding: &Finding, snapshot: &Snapshot) -> Line {
    line(finding.severity.into(), format!("{}: ", finding.severity))
        .and(Tone::Plain, snapshot.label_of(&finding.resource))
        .then(statement(finding, snapshot))
        .and(Tone::Dim, format!(" [{}]", finding.code))
}

/// For a notice, which has little room: the lines of a few findings, or else their number. The review has them all.
pub fn in_brief(findings: Vec<(Severity, Line)>) -> Vec<Line> {
    const MOST_LISTED: usize = 2;
    if findings.len() <= MOST_LISTED {
        return findings.into_iter().map(|(_, line)| line).collect();
    }
    let mut by_severity: BTreeMap<Severity, usize> = BTreeMap::new();
    for (severity, _) in findings {
        *by_severity.entry(severity).or_default() += 1;
    }
    let tone = by_severity.keys().next().map_or(Tone::Warning, |severity| (*severity).into());
    let counts: Vec<String> =
        by_severity.iter().map(|(severity, found)| count(*found, &severity.to_string())).collect();
    vec![line(tone, format!("The review will show {}.", and_list(&counts, 3)))]
}

/// A conflict, with what each choice would do. Choosing mine need not give the edit as it was staged.
pub fn conflict(conflict: &Conflict, snapshot: &Snapshot) -> Vec<Line> {
    let resource = conflict.edit.change.resource();
    let label = |name: &str| line(Tone::Strong, format!("  {name:<8}"));

    let opening = line(Tone::Danger, "conflict: ")
        .and(Tone::Plain, format!("{}: {}", snapshot.label_of(&resource), conflict.cause))
        .and(Tone::Dim, format!("  {}", conflict.edit.id()));
    let mut lines = vec![opening, label("staged:").then(change(&conflict.edit.change, snapshot))];

    match conflict.if_mine.as_deref() {
        None => lines.push(label("mine:").and(Tone::Plain, "not possible")),
        Some([]) => lines.push(label("mine:").and(Tone::Plain, "nothing is left to change")),
        Some(changes) => lines.extend(changes.iter().map(|mine| label("mine:").then(change(mine, snapshot)))),
    }

    let theirs = match (&conflict.theirs, resource.group()) {
        (Some(live), Some(group)) => {
            let rule = rule_text(&live.rule, group, snapshot);
            let tags = retagging(&Tags::default(), &live.rule.tags, None);
            format!("{rule}{tags} stays")
        }
        _ => "the edit is dropped".to_owned(),
    };
    lines.push(label("theirs:").and(Tone::Plain, theirs));
    lines
}

/// Puts each resource's name before its point. A point that holds for many resources is said only once.
fn with_resource_names(points: Vec<(ResourceId, VerdictItem)>, snapshot: &Snapshot) -> Vec<VerdictItem> {
    let folds = folded(points, |(resource, point)| {
        let key = (resource.noun(), point.line.text());
        (key, resource.clone())
    });
    folds.iter().filter_map(|fold| point_of_fold(fold, snapshot)).collect()
}

fn point_of_fold(fold: &[(ResourceId, VerdictItem)], snapshot: &Snapshot) -> Option<VerdictItem> {
    let (resource, point) = fold.first()?;
    let labels: BTreeSet<_> = fold.iter().map(|(resource, _)| snapshot.label_of(resource)).collect();

    let mut more = Vec::new();
    let subject = if labels.len() == 1 {
        name(Tone::Strong, labels.first()?)
    } else {
        more.push(line(Tone::Dim, format!("  They are {}.", some_of(&labels, MOST_NAMED))));
        line(Tone::Strong, count(labels.len(), resource.noun()))
    };
    Some(VerdictItem { line: subject.then(point.line.clone()), code: point.code, more })
}

fn is_cut_by_rule(finding: &Finding) -> bool {
    finding.code == CUTS_TRAFFIC && finding.rule.is_some()
}

/// One point for the traffic that many rules will no longer allow. Each rule's own finding is in its details.
fn cuts_summed_up(prepared: &Prepared) -> Option<VerdictItem> {
    let cuts: Vec<&Finding> =
        prepared.assessment.with(Severity::Danger).filter(|found| is_cut_by_rule(found)).collect();
    let cut_in_all = prepared.assessment.replayed.as_ref()?.cut_in_all.as_ref()?;
    if cuts.len() < SUMMED_UP_FROM {
        return None;
    }
    let advice = if isolated_interfaces(prepared).is_empty() {
        "If any of that is still needed, allow it another way first."
    } else {
        "An isolation is meant to do that. To keep some of it, repeat the isolate command with --allow RULE."
    };
    let sentence = format!("This {cut_in_all}. {advice}");

    let snapshot = &prepared.snapshot;
    let mut more = Vec::new();
    for finding in cuts {
        let details = plain(snapshot.label_of(&finding.resource)).then(statement(finding, snapshot));
        more.push(details.in_tone(Tone::Dim).indented(2));
    }
    Some(VerdictItem { line: plain(sentence), code: Some(CUTS_TRAFFIC), more })
}

pub fn points(prepared: &Prepared, severity: Severity) -> Vec<VerdictItem> {
    let snapshot = &prepared.snapshot;
    let mut points = Vec::new();
    if severity == Severity::Error {
        for found in &prepared.merged.conflicts {
            let mut lines = conflict(found, snapshot).into_iter();
            let first = lines.next().unwrap_or_default();
            points.push(VerdictItem { line: first, code: None, more: lines.collect() });
        }
    }

    let mut other_findings: Vec<&Finding> =
        prepared.assessment.with(severity).filter(|finding| !finding.is_conflict()).collect();
    if severity == Severity::Danger
        && let Some(point) = cuts_summed_up(prepared)
    {
        points.push(point);
        other_findings.retain(|finding| !is_cut_by_rule(finding));
    }
    let mut by_resource = Vec::new();
    for finding in condensed(other_findings) {
        let point = VerdictItem { line: statement(&finding, snapshot), code: Some(finding.code), more: Vec::new() };
        by_resource.push((finding.resource, point));
    }
    points.extend(with_resource_names(by_resource, snapshot));
    points
}
