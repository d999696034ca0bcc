//! A plan for people: the changes, the findings, the effect on access, and the calls.

use jiff::Timestamp;

use super::payload::{Destination, View};
use super::{Line, Tone, line, plain};
use crate::analysis::Finding;
use crate::analysis::access::Cover;
use crate::analysis::effect::{AccessChange, Connections, Shift};
use crate::engine::{Change, Conflict, Edit, GroupEffect, GroupOp, RuleOp, Verb};
use crate::model::text::{count, some_of};
use crate::model::{EXPIRES_TAG, GroupId, ResourceId, Rule, RuleKey, Snapshot, Tags, time};
use crate::rollout::Prepared;

fn quoted(rule: &Rule) -> String {
    rule.description.as_ref().map(|text| format!(" \"{text}\"")).unwrap_or_default()
}

/// A whole rule, with its peer by name.
pub fn rule_text(rule: &Rule, group: &GroupId, snapshot: &Snapshot) -> String {
    snapshot.rule_label(rule, group) + &quoted(rule)
}

fn tag_changes(before: &Tags, after: &Tags) -> String {
    let change = |key| after.get(key).map_or_else(|| format!("-{key}"), |value| format!("{key}={value}"));
    before.differing_keys(after).into_iter().map(change).collect::<Vec<_>>().join(", ")
}

/// What becomes of the tags, with an expiry in words.
fn retagging(before: &Tags, after: &Tags) -> String {
    match (Vec::from_iter(before.differing_keys(after)), after.expiry()) {
        (keys, None) if keys.is_empty() => String::new(),
        (keys, None) if keys == [EXPIRES_TAG] => "  becomes permanent".to_owned(),
        (keys, Some(expiry)) if keys.is_empty() || keys == [EXPIRES_TAG] => {
            format!("  until {}", time::rfc3339(expiry))
        }
        _ => format!("  tags: {}", tag_changes(before, after)),
    }
}

fn rule_change(op: &RuleOp, group: &GroupId, snapshot: &Snapshot) -> String {
    let text = |rule| rule_text(rule, group, snapshot);
    match op {
        RuleOp::Add(rule) => text(rule) + &retagging(&Tags::default(), &rule.tags),
        RuleOp::Remove(before) => text(&before.rule),
        RuleOp::Update { before, after } => {
            let result = match (before.rule.key == after.key, before.rule.description == after.description) {
                (true, true) => String::new(),
                (true, false) => format!(" -> \"{}\"", after.description_text()),
                (false, _) => format!(" -> {}", text(after)),
            };
            text(&before.rule) + &result + &retagging(&before.rule.tags, &after.tags)
        }
    }
}

fn group_change(op: &GroupOp, snapshot: &Snapshot) -> String {
    match op {
        GroupOp::Create(new) => {
            let tags = retagging(&Tags::default(), &new.tags);
            format!("group {} in {} \"{}\"{tags}", new.name, snapshot.vpc_label(new), new.description)
        }
        GroupOp::Delete(image) => format!("group {} with {}", image.name, count(image.live_rules().len(), "rule")),
        GroupOp::Tag { before, after } => format!("group tags: {}", tag_changes(before, after)),
    }
}

/// One line that starts with `+`, `~` or `-`.
pub fn change(change: &Change, snapshot: &Snapshot) -> Line {
    let text = match change {
        Change::Rule(change) => rule_change(&change.op, &change.group, snapshot),
        Change::Group(change) => group_change(&change.op, snapshot),
    };
    match change.verb() {
        Verb::Add => line(Tone::Added, format!("+ {text}")),
        Verb::Change => line(Tone::Changed, format!("~ {text}")),
        Verb::Remove => line(Tone::Removed, format!("- {text}")),
    }
}

/// The same, after the name of its resource.
pub fn named_change(made: &Change, snapshot: &Snapshot) -> Line {
    line(Tone::Strong, format!("{}  ", snapshot.label_of(&made.resource()))).then(change(made, snapshot))
}

/// With the edit's ID and age, so that an old experiment stands out.
pub fn edit(edit: &Edit, snapshot: &Snapshot, now: Timestamp) -> Line {
    let is_old = edit.staged_at.duration_until(now).as_hours() >= 1;
    let age = format!("  {} {} ago", edit.id(), time::between(edit.staged_at, now));
    change(&edit.change, snapshot).and(if is_old { Tone::Warning } else { Tone::Dim }, age)
}

pub fn group_heading(group: &GroupId, snapshot: &Snapshot) -> Line {
    let place = snapshot.group(group).map(|group| snapshot.vpc_label(group)).unwrap_or_default();
    line(Tone::Strong, snapshot.group_label(group)).and(Tone::Dim, format!("  {group}  {place}"))
}

fn heading(resource: &ResourceId, snapshot: &Snapshot) -> Line {
    match resource {
        ResourceId::Group(id) => group_heading(id, snapshot),
    }
}

pub fn finding(finding: &Finding, snapshot: &Snapshot) -> Line {
    let rule = finding.rule.as_ref().zip(finding.resource.group());
    let rule = rule.map(|(rule, group)| format!("{}: ", snapshot.rule_label(rule, group))).unwrap_or_default();
    line(finding.severity.into(), format!("{}: ", finding.severity))
        .and(Tone::Plain, format!("{}: {rule}{}", snapshot.label_of(&finding.resource), finding.message))
        .and(Tone::Dim, format!(" [{}]", finding.code))
}

/// With what each choice yields, which for mine need not be the edit as it was staged.
pub fn conflict(conflict: &Conflict, snapshot: &Snapshot) -> Vec<Line> {
    let (staged, resource) = (&conflict.edit.change, conflict.edit.change.resource());
    let side = |name: &str| line(Tone::Strong, format!("  {name:<8}"));
    let mine = match conflict.if_mine.as_deref() {
        None => vec![side("mine:").and(Tone::Plain, "not possible")],
        Some([]) => vec![side("mine:").and(Tone::Plain, "nothing is left to change")],
        Some(changes) => changes.iter().map(|made| side("mine:").then(change(made, snapshot))).collect(),
    };
    let theirs = match conflict.theirs.as_ref().zip(resource.group()) {
        Some((live, group)) => {
            rule_text(&live.rule, group, snapshot) + &retagging(&Tags::default(), &live.rule.tags) + " stays"
        }
        None => "the edit is dropped".to_owned(),
    };
    let opening = line(Tone::Danger, "conflict: ")
        .and(Tone::Plain, format!("{}: {}", snapshot.label_of(&resource), conflict.cause))
        .and(Tone::Dim, format!("  {}", conflict.edit.id()));
    let head = [opening, side("staged:").then(change(staged, snapshot))];
    head.into_iter().chain(mine).chain([side("theirs:").and(Tone::Plain, theirs)]).collect()
}

pub fn access_change(change: &AccessChange, group: &GroupId, snapshot: &Snapshot) -> Line {
    let label = |rule: &Rule| snapshot.rule_label(rule, group);
    let others = some_of(change.shared_with.iter().map(|cover| cover.label(group, snapshot)), 2);
    let (verb, tone, tense) = if change.shift == Shift::Gained {
        ("gains", Tone::Added, "already")
    } else {
        ("loses", Tone::Removed, "still")
    };
    if change.zones.is_empty() && !change.shared_with.is_empty() {
        return line(Tone::Dim, format!("{verb} nothing by {}: {others} {tense} admits it", label(&change.rule)));
    }
    let pieces: Option<Vec<_>> = change.zones.iter().map(|zone| zone.as_rules()).collect();
    let extent = match pieces.map(|pieces| pieces.concat()).filter(|pieces| pieces.len() <= 2) {
        _ if change.shared_with.is_empty() => label(&change.rule),
        Some(mut pieces) => {
            pieces.dedup();
            let piece =
                |(traffic, peer)| label(&Rule::new(RuleKey { direction: change.rule.key.direction, traffic, peer }));
            some_of(pieces.into_iter().map(piece), 2)
        }
        None => format!("{}, except what {others} {tense} admits", label(&change.rule)),
    };
    let connections = match change.connections {
        Some(Connections::CutAtOnce) => "; open connections are cut at once",
        Some(Connections::LiveOn) => "; open connections live on",
        None => "",
    };
    let stopgap = |cover: &Cover| cover.label(group, snapshot);
    let stopgaps = (!change.stopgaps.is_empty())
        .then(|| format!("; {} admits it only for now", some_of(change.stopgaps.iter().map(stopgap), 2)));
    let spared = (change.spared > 0)
        .then(|| format!("; not on {} where another group admits it", count(change.spared, "interface")));
    let remarks: String = stopgaps.into_iter().chain(spared).collect();
    line(tone, verb).and(Tone::Plain, format!(" {extent}{remarks}{connections}"))
}

fn effect(effect: &GroupEffect, snapshot: &Snapshot) -> Vec<Line> {
    let reach = effect.interfaces.map_or("interfaces unknown".to_owned(), |number| count(number, "interface"));
    let unchanged = if effect.changes.is_empty() { ": no change in access" } else { "" };
    let heading = plain(format!("{} ({reach}){unchanged}", snapshot.group_label(&effect.group)));
    [heading]
        .into_iter()
        .chain(effect.changes.iter().map(|change| access_change(change, &effect.group, snapshot).indented(2)))
        .collect()
}

fn section(title: &str, body: impl IntoIterator<Item = Line>) -> Vec<Line> {
    let body: Vec<Line> = body.into_iter().map(|line| line.indented(2)).collect();
    if body.is_empty() { body } else { [Line::default(), line(Tone::Strong, title)].into_iter().chain(body).collect() }
}

/// The edits by resource, each line with the edit that it shows.
pub fn changes(prepared: &Prepared, now: Timestamp) -> Vec<(Line, Option<&Edit>)> {
    let snapshot = &prepared.snapshot;
    let mut resources: Vec<_> = prepared.merged.changeset.by_resource().collect();
    resources.sort_by_key(|(resource, _)| snapshot.label_of(resource));
    let lines = resources.into_iter().flat_map(|(resource, edits)| {
        let mut edits: Vec<&Edit> = edits.iter().collect();
        edits.sort_by_key(|edit| edit.change.rule().map(|rule| &rule.key));
        let edits = edits.into_iter().map(move |staged| (edit(staged, snapshot, now).indented(2), Some(staged)));
        [(heading(resource, snapshot), None)].into_iter().chain(edits)
    });
    lines.collect()
}

pub fn findings(prepared: &Prepared) -> Vec<Line> {
    let snapshot = &prepared.snapshot;
    let conflicts = prepared.merged.conflicts.iter().flat_map(|found| conflict(found, snapshot));
    let others = prepared
        .assessment
        .findings
        .iter()
        .filter(|found| found.code != "conflict")
        .map(|found| finding(found, snapshot));
    section("Findings", conflicts.chain(others))
}

pub fn effects_and_notes(prepared: &Prepared) -> Vec<Line> {
    let has_expiry =
        prepared.merged.changeset.changes().any(|change| {
            change.verb() == Verb::Add && change.after().is_some_and(|rule| rule.tags.expiry().is_some())
        });
    let remarks = [
        prepared
            .has_blanks()
            .then(|| "In the payloads, new-… is a blank for an ID that AWS gives with the new group.".to_owned()),
        has_expiry
            .then(|| "AWS expires nothing itself: a temporary rule stays until sgtui expire removes it.".to_owned()),
    ];
    let gaps = prepared.snapshot.gaps();
    let notes = prepared.merged.notes.iter().chain(&gaps).chain(remarks.iter().flatten());
    let effects = prepared.assessment.effects.iter().flat_map(|found| effect(found, &prepared.snapshot));
    [section("Effect", effects), section("Notes", notes.map(plain))].concat()
}

pub fn calls(prepared: &Prepared, view: View, destination: &Destination) -> Vec<Line> {
    let numbered = prepared.payloads.iter().zip(1..).flat_map(|(payload, number)| {
        let heading = line(Tone::Strong, format!("{number}. {}", payload.call.action()))
            .and(Tone::Dim, format!("  {}", prepared.snapshot.label_of(&payload.call.resource())));
        [heading].into_iter().chain(view.lines(&payload.body, destination))
    });
    numbered.collect()
}

/// `2 to add, 1 to remove, in 2 calls`.
pub fn counts(prepared: &Prepared) -> String {
    let part = |(verb, words)| {
        let number = prepared.merged.changeset.changes().filter(|change| change.verb() == verb).count();
        (number > 0).then(|| format!("{number} {words}, "))
    };
    let verbs = [(Verb::Add, "to add"), (Verb::Change, "to change"), (Verb::Remove, "to remove")];
    format!("{}in {}", verbs.into_iter().filter_map(part).collect::<String>(), count(prepared.payloads.len(), "call"))
}

/// The whole review as one document.
pub fn whole(prepared: &Prepared, view: View, destination: &Destination, now: Timestamp) -> Vec<Line> {
    let changes = changes(prepared, now).into_iter().map(|(line, _)| line).collect();
    let total = vec![Line::default(), line(Tone::Strong, format!("Plan {}: {}", prepared.digest(), counts(prepared)))];
    [
        changes,
        findings(prepared),
        effects_and_notes(prepared),
        vec![Line::default()],
        calls(prepared, view, destination),
        total,
    ]
    .concat()
}
