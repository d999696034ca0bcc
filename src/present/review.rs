//! A plan for people: the changes, the findings, the effect on access, and the calls.

use jiff::Timestamp;

use super::payload::{Destination, View};
use super::{Line, Tone, line, plain};
use crate::analysis::Finding;
use crate::analysis::effect::{AccessChange, Connections, Shift};
use crate::engine::{Change, Conflict, Edit, GroupEffect};
use crate::model::text::{count, some_of};
use crate::model::{EXPIRES_TAG, GroupId, Rule, Snapshot, Tags, time};
use crate::workflow::Prepared;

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

/// One line that starts with `+`, `~` or `-`.
pub fn change(change: &Change, group: &GroupId, snapshot: &Snapshot) -> Line {
    let text = |rule| rule_text(rule, group, snapshot);
    let tags = |before: &Tags, after: &Tags| match (
        before.differing_keys(after).into_iter().collect::<Vec<_>>(),
        after.expiry(),
    ) {
        (keys, None) if keys.is_empty() => String::new(),
        (keys, None) if keys == [EXPIRES_TAG] => "  becomes permanent".to_owned(),
        (keys, Some(expiry)) if keys.is_empty() || keys == [EXPIRES_TAG] => {
            format!("  until {}", time::rfc3339(expiry))
        }
        _ => format!("  tags: {}", tag_changes(before, after)),
    };
    match change {
        Change::Add(rule) => line(Tone::Added, format!("+ {}{}", text(rule), tags(&Tags::default(), &rule.tags))),
        Change::Remove(before) => line(Tone::Removed, format!("- {}", text(&before.rule))),
        Change::Update { before, after } => {
            let result = match (before.rule.key == after.key, before.rule.description == after.description) {
                (true, true) => String::new(),
                (true, false) => format!(" -> \"{}\"", after.description_text()),
                (false, _) => format!(" -> {}", text(after)),
            };
            line(Tone::Changed, format!("~ {}{result}{}", text(&before.rule), tags(&before.rule.tags, &after.tags)))
        }
        Change::CreateGroup(new) => line(
            Tone::Added,
            format!(
                "+ group {} in {} \"{}\"{}",
                new.name,
                snapshot.vpc_label(new),
                new.description,
                tags(&Tags::default(), &new.tags)
            ),
        ),
        Change::DeleteGroup(image) => {
            line(Tone::Removed, format!("- group {} with {}", image.name, count(image.live_rules().len(), "rule")))
        }
        Change::TagGroup { before, after } => {
            line(Tone::Changed, format!("~ group tags: {}", tag_changes(before, after)))
        }
    }
}

pub fn change_in_group(made: &Change, group: &GroupId, snapshot: &Snapshot) -> Line {
    line(Tone::Strong, format!("{}  ", snapshot.group_name(group))).then(change(made, group, snapshot))
}

/// With the edit's ID and age, so that an old experiment stands out.
pub fn edit(edit: &Edit, snapshot: &Snapshot, now: Timestamp) -> Line {
    let is_old = edit.staged_at.duration_until(now).as_hours() >= 1;
    let age = format!("  {} {} ago", edit.id(), time::between(edit.staged_at, now));
    change(&edit.change, &edit.group, snapshot).and(if is_old { Tone::Warning } else { Tone::Dim }, age)
}

pub fn group_heading(group: &GroupId, snapshot: &Snapshot) -> Line {
    let place = snapshot.group(group).map(|group| snapshot.vpc_label(group)).unwrap_or_default();
    line(Tone::Strong, snapshot.group_name(group)).and(Tone::Dim, format!("  {group}  {place}"))
}

pub fn finding(finding: &Finding, snapshot: &Snapshot) -> Line {
    let rule = finding
        .rule
        .as_ref()
        .map(|rule| format!("{}: ", snapshot.rule_label(rule, &finding.group)))
        .unwrap_or_default();
    line(finding.severity.into(), format!("{}: ", finding.severity))
        .and(Tone::Plain, format!("{}: {rule}{}", snapshot.group_name(&finding.group), finding.message))
        .and(Tone::Dim, format!(" [{}]", finding.code))
}

pub fn conflict(conflict: &Conflict, snapshot: &Snapshot) -> Vec<Line> {
    let group = &conflict.edit.group;
    let theirs =
        conflict.theirs.as_ref().map_or(conflict.cause.to_owned(), |live| rule_text(&live.rule, group, snapshot));
    vec![
        line(Tone::Danger, "conflict: ")
            .and(Tone::Plain, format!("{}: {}", snapshot.group_name(group), conflict.cause))
            .and(Tone::Dim, format!("  {}", conflict.edit.id())),
        line(Tone::Strong, "  mine:   ").then(change(&conflict.edit.change, group, snapshot)),
        line(Tone::Strong, "  theirs: ").and(Tone::Plain, theirs),
    ]
}

pub fn access_change(change: &AccessChange, group: &GroupId, snapshot: &Snapshot) -> Line {
    let label = |rule: &Rule| snapshot.rule_label(rule, group);
    let others = some_of(change.shared_with.iter().map(label), 2);
    let (verb, tone, tense) = if change.shift == Shift::Gained {
        ("gains", Tone::Added, "already")
    } else {
        ("loses", Tone::Removed, "still")
    };
    if change.zones.is_empty() && !change.shared_with.is_empty() {
        return line(Tone::Dim, format!("{verb} nothing by {}: {others} {tense} admits it", label(&change.rule)));
    }
    let pieces: Option<Vec<_>> = change.zones.iter().map(|zone| zone.as_rule()).collect();
    let extent = match pieces.filter(|pieces| pieces.len() <= 2) {
        _ if change.shared_with.is_empty() => label(&change.rule),
        Some(mut pieces) => {
            pieces.dedup();
            let piece = |(traffic, peer)| {
                label(&Rule::new(crate::model::RuleKey { direction: change.rule.key.direction, traffic, peer }))
            };
            some_of(pieces.into_iter().map(piece), 2)
        }
        None => format!("{}, except what {others} {tense} admits", label(&change.rule)),
    };
    let connections = match change.connections {
        Some(Connections::CutAtOnce) => "; open connections are cut at once",
        Some(Connections::LiveOn) => "; open connections live on",
        None => "",
    };
    line(tone, verb).and(Tone::Plain, format!(" {extent}{connections}"))
}

fn effect(effect: &GroupEffect, snapshot: &Snapshot) -> Vec<Line> {
    let reach = effect.interfaces.map_or("interfaces unknown".to_owned(), |number| count(number, "interface"));
    let unchanged = if effect.changes.is_empty() { ": no change in access" } else { "" };
    let heading = plain(format!("{} ({reach}){unchanged}", snapshot.group_name(&effect.group)));
    [heading]
        .into_iter()
        .chain(effect.changes.iter().map(|change| access_change(change, &effect.group, snapshot).indented(2)))
        .collect()
}

fn section(title: &str, body: impl IntoIterator<Item = Line>) -> Vec<Line> {
    let body: Vec<Line> = body.into_iter().map(|line| line.indented(2)).collect();
    if body.is_empty() { body } else { [Line::default(), line(Tone::Strong, title)].into_iter().chain(body).collect() }
}

/// The edits by group, each line with the edit that it shows.
pub fn changes(prepared: &Prepared, now: Timestamp) -> Vec<(Line, Option<&Edit>)> {
    let snapshot = &prepared.snapshot;
    let mut groups: Vec<_> = prepared.merged.changeset.by_group().collect();
    groups.sort_by_key(|(group, _)| snapshot.group_name(group));
    let lines = groups.into_iter().flat_map(|(group, edits)| {
        let mut edits: Vec<&Edit> = edits.iter().collect();
        edits.sort_by_key(|edit| edit.change.rule().map(|rule| &rule.key));
        let edits = edits.into_iter().map(move |staged| (edit(staged, snapshot, now).indented(2), Some(staged)));
        [(group_heading(group, snapshot), None)].into_iter().chain(edits)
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
    let deferred = prepared.assessment.plan.deferred;
    let has_expiry = prepared
        .merged
        .changeset
        .edits()
        .any(|edit| matches!(&edit.change, Change::Add(rule) if rule.tags.expiry().is_some()));
    let remarks = [
        (deferred > 0).then(|| {
            format!("{} need the new group's ID, and get their own review once it exists.", count(deferred, "edit"))
        }),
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
            .and(Tone::Dim, format!("  {}", prepared.snapshot.group_name(&payload.call.group)));
        [heading].into_iter().chain(view.lines(&payload.body, destination))
    });
    numbered.collect()
}

/// `2 to add, 1 to remove, in 2 calls`.
pub fn counts(prepared: &Prepared) -> String {
    let kinds = ["to add", "to change", "to remove"];
    let kind = |edit: &Edit| match edit.change {
        Change::Add(_) | Change::CreateGroup(_) => kinds[0],
        Change::Update { .. } | Change::TagGroup { .. } => kinds[1],
        Change::Remove(_) | Change::DeleteGroup(_) => kinds[2],
    };
    let number = |wanted: &str| {
        prepared.merged.changeset.edits().filter(|edit| !edit.awaits_group() && kind(edit) == wanted).count()
    };
    let parts: String =
        kinds.into_iter().filter(|kind| number(kind) > 0).map(|kind| format!("{} {kind}, ", number(kind))).collect();
    let later = Some(prepared.assessment.plan.deferred)
        .filter(|later| *later > 0)
        .map(|later| format!("; {later} in a second review"));
    format!("{parts}in {}{}", count(prepared.payloads.len(), "call"), later.unwrap_or_default())
}

/// The whole review as one document.
pub fn whole(prepared: &Prepared, view: View, destination: &Destination, now: Timestamp) -> Vec<Line> {
    let changes = changes(prepared, now).into_iter().map(|(line, _)| line).collect();
    let total = vec![Line::default(), line(Tone::Strong, format!("Plan {}: {}", prepared.digest, counts(prepared)))];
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
