//! What a plan comes to, in the order that matters: what blocks it, its dangers, the access lost and gained, whom
//! that affects, and the warnings.

use std::collections::{BTreeSet, HashMap};

use super::access::{MOST_NAMED, affected, extent, is_moot, of_denies, rule_line, subject};
use super::edits::{change, entries_of, folded, retagging, rule_text};
use super::{Line, Tone, line, name, plain};
use crate::analysis::effect::{Connections, Shift};
use crate::analysis::passage::Via;
use crate::analysis::{Finding, Severity, exposure};
use crate::engine::{AclChange, Change, Conflict, Fact, TRACKED, Verb};
use crate::model::text::{count, some_of};
use crate::model::{ResourceId, Snapshot, Tags};
use crate::rollout::Prepared;

/// That of the longest label, with its colon and a space.
pub const LABEL_WIDTH: usize = 9;
/// The labels of the parts.
pub const ORDER: [&str; 7] = ["error", "danger", "loses", "gains", "affects", "warning", "note"];
pub const NOTHING: &str = "nothing";
pub const EXPIRY: &str = "AWS expires nothing itself: a temporary rule stays until you run sgtui expire.";

/// One thing to know.
#[derive(Clone, Debug, Default)]
pub struct Point {
    pub line: Line,
    /// A finding's, for scripts and the manual.
    pub code: Option<&'static str>,
    /// What only the whole verdict has room for.
    pub more: Vec<Line>,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub label: Line,
    /// Whether it gets room before the others.
    pub is_grave: bool,
    /// Whether it may wait for room until the others have all that they need.
    pub is_aside: bool,
    pub points: Vec<Point>,
}

impl Point {
    fn of(line: Line) -> Self {
        Self { line, ..Self::default() }
    }
}

impl Part {
    fn new(label: &str, tone: Tone, points: Vec<Point>) -> Self {
        let is_grave = tone == Tone::Danger || points.iter().any(|point| point.code == Some(TRACKED));
        let is_aside = [Tone::Warning, Tone::Dim].contains(&tone) && !is_grave;
        Self { label: line(tone, format!("{:>LABEL_WIDTH$}", format!("{label}: "))), is_grave, is_aside, points }
    }

    pub fn lines(&self) -> impl Iterator<Item = Line> {
        self.points.iter().flat_map(|Point { line, code, more }| {
            let first = self
                .label
                .clone()
                .then(line.clone())
                .and(Tone::Dim, code.map(|code| format!(" [{code}]")).unwrap_or_default());
            [first].into_iter().chain(more.iter().map(|line| line.clone().indented(LABEL_WIDTH)))
        })
    }
}

fn statement(finding: &Finding, snapshot: &Snapshot) -> Line {
    let group = finding.resource.group().cloned().unwrap_or_default();
    let rule = finding.rule.as_ref().map(|rule| rule_line(rule, &group, snapshot).and(Tone::Plain, ": "));
    rule.unwrap_or_default().and(Tone::Plain, &finding.message)
}

/// Says only once a warning that holds, in the same words, for many rules of one resource.
pub fn condensed<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Finding> {
    let findings = Vec::from_iter(findings);
    let mut alike = HashMap::new();
    for found in findings.iter() {
        *alike.entry((&found.resource, &found.message)).or_insert(0) += 1;
    }
    let once = |found: &'a Finding| match alike
        .get_mut(&(&found.resource, &found.message))
        .filter(|_| found.severity == Severity::Warning)
    {
        Some(0) => None,
        Some(rules @ 4..) => Some(Finding {
            rule: None,
            message: format!("{} rules: {}", std::mem::take(rules), found.message),
            ..found.clone()
        }),
        _ => Some(found.clone()),
    };
    findings.into_iter().filter_map(once).collect()
}

pub fn finding(finding: &Finding, snapshot: &Snapshot) -> Line {
    line(finding.severity.into(), format!("{}: ", finding.severity))
        .and(Tone::Plain, format!("{}: ", snapshot.label_of(&finding.resource)))
        .then(statement(finding, snapshot))
        .and(Tone::Dim, format!(" [{}]", finding.code))
}

/// With what each choice yields, which for mine need not be the edit as it was staged.
pub fn conflict(conflict: &Conflict, snapshot: &Snapshot) -> Vec<Line> {
    let staged = &conflict.edit.change;
    let resource = conflict.edit.change.resource();
    let side = |name: &str| line(Tone::Strong, format!("  {name:<8}"));
    let mine = match conflict.if_mine.as_deref() {
        None => vec![side("mine:").and(Tone::Plain, "not possible")],
        Some([]) => vec![side("mine:").and(Tone::Plain, "nothing is left to change")],
        Some(changes) => changes.iter().map(|made| side("mine:").then(change(made, snapshot))).collect(),
    };
    let theirs = match conflict.theirs.as_ref().zip(resource.group()) {
        Some((live, group)) => {
            rule_text(&live.rule, group, snapshot) + &retagging(&Tags::default(), &live.rule.tags, None) + " stays"
        }
        None => "the edit is dropped".to_owned(),
    };
    let opening = line(Tone::Danger, "conflict: ")
        .and(Tone::Plain, format!("{}: {}", snapshot.label_of(&resource), conflict.cause))
        .and(Tone::Dim, format!("  {}", conflict.edit.id()));
    let head = [opening, side("staged:").then(change(staged, snapshot))];
    head.into_iter().chain(mine).chain([side("theirs:").and(Tone::Plain, theirs)]).collect()
}

/// Puts each resource's name before what is said of it, and says only once what holds for many.
fn points(said: Vec<(ResourceId, Point)>, snapshot: &Snapshot) -> Vec<Point> {
    let folds = folded(said, |(resource, point)| ((resource.noun(), point.line.text()), resource.clone()));
    let point = |fold: Vec<(ResourceId, Point)>| {
        let labels: BTreeSet<_> = fold.iter().map(|(resource, _)| snapshot.label_of(resource)).collect();
        let (subject, more) = match labels.first() {
            Some(only) if labels.len() == 1 => (name(Tone::Strong, only), None),
            _ => (
                line(Tone::Strong, count(labels.len(), fold.first()?.0.noun())),
                Some(line(Tone::Dim, format!("  in {}", some_of(&labels, MOST_NAMED)))),
            ),
        };
        let first = &fold.first()?.1;
        Some(Point {
            line: subject.and(Tone::Plain, ": ").then(first.line.clone()),
            code: first.code,
            more: Vec::from_iter(more),
        })
    };
    folds.into_iter().filter_map(point).collect()
}

pub fn findings(prepared: &Prepared, severity: Severity) -> Part {
    let snapshot = &prepared.snapshot;
    let found = condensed(prepared.assessment.with(severity).filter(|found| found.code != "conflict"));
    let said = found.iter().map(|found| {
        (found.resource.clone(), Point { code: Some(found.code), ..Point::of(statement(found, snapshot)) })
    });
    let conflicts = prepared.merged.conflicts.iter().filter(|_| severity == Severity::Error).map(|found| {
        let mut lines = conflict(found, snapshot).into_iter();
        Point { line: lines.next().unwrap_or_default(), code: None, more: lines.collect() }
    });
    Part::new(&severity.to_string(), severity.into(), conflicts.chain(points(said.collect(), snapshot)).collect())
}

fn access(prepared: &Prepared, shift: Shift) -> Vec<Point> {
    let snapshot = &prepared.snapshot;
    let all = prepared.assessment.effects.iter().flat_map(|effect| &effect.changes);
    let mut changes = Vec::from_iter(all.filter(|change| change.shift == shift));
    changes.sort_by_cached_key(|change| {
        let is_cut = change.connections == Some(Connections::CutAtOnce);
        let is_sensitive = exposure::is_sensitive(&change.rule.key, &prepared.policy);
        let subject = subject(change);
        (is_moot(change), !is_cut, subject.group().is_some(), !is_sensitive, snapshot.label_of(&subject).to_lowercase())
    });
    let alike = changes.chunk_by(|a, b| is_moot(a) && is_moot(b) && subject(a) == subject(b));
    let said = alike.flat_map(|alike| match alike {
        [first, _, _, ..] => vec![(
            subject(first),
            line(Tone::Dim, format!("nothing by {} rules: others admit all of that", alike.len())),
        )],
        few => few.iter().map(|change| (subject(change), extent(change, snapshot))).collect(),
    });
    let said = of_denies(prepared, shift).into_iter().chain(said).map(|(subject, line)| (subject, Point::of(line)));
    let points = points(said.collect(), snapshot);
    if points.is_empty() { vec![Point::of(line(Tone::Dim, NOTHING))] } else { points }
}

fn notes(prepared: &Prepared) -> Vec<Point> {
    let snapshot = &prepared.snapshot;
    let changes = || prepared.merged.changeset.changes();
    let access = || prepared.assessment.effects.iter().flat_map(|effect| &effect.changes);
    let needs = || prepared.payloads.iter().flat_map(|payload| &payload.call.needs);
    let has_blank = |is_of_kind: fn(&ResourceId) -> bool| {
        needs().any(|fact| matches!(fact, Fact::Exists(blank) if is_of_kind(blank)))
    };
    let remarks = [
        (changes().any(adds_expiry), EXPIRY),
        (
            access().any(|change| change.connections == Some(Connections::LiveOn)),
            "Where access is lost, open connections live on.",
        ),
        (
            has_blank(|blank| blank.group().is_some()),
            "In the payloads, new-… is a blank for an ID that AWS gives with the new group.",
        ),
        (
            has_blank(|blank| blank.list().is_some()),
            "In the payloads, newlist-… is a blank for the ID that AWS gives the new list.",
        ),
        (
            changes().any(|change| change.acl_change().is_some_and(AclChange::adds)),
            "A network ACL does not filter traffic that stays within one subnet.",
        ),
    ];
    let remarks = remarks.into_iter().filter(|(holds, _)| *holds).map(|(_, remark)| remark.to_owned());
    let peers =
        BTreeSet::from_iter(access().filter(|change| change.via == Via::Whole).map(|change| &change.rule.key.peer));
    let lists = peers.into_iter().filter_map(|peer| entries_of(peer, snapshot));
    let evidence =
        prepared.assessment.replayed.iter().filter_map(|replayed| super::flows::basis(replayed, prepared.read_at.wall));
    let notes =
        evidence.chain(prepared.merged.notes.iter().cloned()).chain(snapshot.gaps()).chain(remarks).chain(lists);
    notes.map(|note| Point::of(plain(note))).collect()
}

pub fn adds_expiry(change: &Change) -> bool {
    change.verb() == Verb::Add && change.after().is_some_and(|rule| rule.tags.expiry().is_some())
}

/// Those that have something to say.
pub fn parts(prepared: &Prepared) -> Vec<Part> {
    let parts = [
        findings(prepared, Severity::Error),
        findings(prepared, Severity::Danger),
        Part::new("loses", Tone::Removed, access(prepared, Shift::Lost)),
        Part::new("gains", Tone::Added, access(prepared, Shift::Gained)),
        Part::new("affects", Tone::Strong, affected(prepared).into_iter().map(Point::of).collect()),
        findings(prepared, Severity::Warning),
        Part::new("note", Tone::Dim, notes(prepared)),
    ];
    parts.into_iter().filter(|part| !part.points.is_empty()).collect()
}
