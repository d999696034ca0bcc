//! What a plan comes to, in the order that matters: what blocks it, its dangers, the access lost and gained, whom
//! that affects, and the warnings.

use std::collections::BTreeSet;

use super::edits::{change, entries_of, folded, retagging, rule_text};
use super::{Line, Tone, answers, line, name, plain};
use crate::analysis::access::Cover;
use crate::analysis::effect::{AccessChange, Connections, Shift};
use crate::analysis::{Finding, Severity, exposure};
use crate::engine::{Change, Conflict, Verb};
use crate::model::text::{count, some_of};
use crate::model::{GroupId, ResourceId, Rule, RuleKey, Snapshot, Tags};
use crate::rollout::Prepared;

/// That of the longest label, with its colon and a space.
pub const LABEL_WIDTH: usize = 9;
pub const EXPIRY: &str = "AWS expires nothing itself: a temporary rule stays until you run sgtui expire.";
const MOST_NAMED: usize = 40;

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
        let is_aside = [Tone::Warning, Tone::Dim].contains(&tone);
        Self { label: line(tone, format!("{:>LABEL_WIDTH$}", format!("{label}: "))), is_aside, points }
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

fn rule_line(rule: &Rule, group: &GroupId, snapshot: &Snapshot) -> Line {
    plain(format!("{} {} ", rule.key.direction, rule.key.traffic))
        .then(name(Tone::Plain, snapshot.peer_label(rule, group)))
}

fn statement(finding: &Finding, snapshot: &Snapshot) -> Line {
    let rule = finding.rule.as_ref().zip(finding.resource.group());
    let rule = rule.map(|(rule, group)| rule_line(rule, group, snapshot).and(Tone::Plain, ": "));
    rule.unwrap_or_default().and(Tone::Plain, &finding.message)
}

pub fn finding(finding: &Finding, snapshot: &Snapshot) -> Line {
    line(finding.severity.into(), format!("{}: ", finding.severity))
        .and(Tone::Plain, format!("{}: ", snapshot.label_of(&finding.resource)))
        .then(statement(finding, snapshot))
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

fn is_moot(change: &AccessChange) -> bool {
    change.zones.is_empty() && !change.shared_with.is_empty()
}

/// What is gained or lost, to follow that verb.
fn extent(change: &AccessChange, group: &GroupId, snapshot: &Snapshot) -> Line {
    let label = |rule: &Rule| rule_line(rule, group, snapshot);
    let others = some_of(change.shared_with.iter().map(|cover| cover.label(group, snapshot)), 2);
    let tense = if change.shift == Shift::Gained { "already" } else { "still" };
    if is_moot(change) {
        let line =
            plain("nothing by ").then(label(&change.rule)).and(Tone::Plain, format!(": {others} {tense} admits it"));
        return line.in_tone(Tone::Dim);
    }
    let pieces: Option<Vec<_>> = change.zones.iter().map(|zone| zone.as_rules()).collect();
    let extent = match pieces.map(|pieces| pieces.concat()).filter(|pieces| pieces.len() <= 2) {
        _ if change.shared_with.is_empty() => label(&change.rule),
        Some(mut pieces) => {
            pieces.dedup();
            let piece = |(traffic, peer)| Rule::new(RuleKey { direction: change.rule.key.direction, traffic, peer });
            plain(some_of(pieces.into_iter().map(|one| label(&piece(one)).text()), 2))
        }
        None => label(&change.rule).and(Tone::Plain, format!(", except what {others} {tense} admits")),
    };
    let stopgap = |cover: &Cover| cover.label(group, snapshot);
    let stopgaps = (!change.stopgaps.is_empty())
        .then(|| format!("; {} admits it only for now", some_of(change.stopgaps.iter().map(stopgap), 2)));
    let spared = (change.spared > 0)
        .then(|| format!("; not on {} where another group admits it", count(change.spared, "interface")));
    let cut =
        if change.connections == Some(Connections::CutAtOnce) { "; open connections are cut at once" } else { "" };
    extent.and(Tone::Plain, String::from_iter(stopgaps.into_iter().chain(spared))).and(Tone::Warning, cut)
}

/// As a sentence that stands alone.
pub fn access_change(change: &AccessChange, group: &GroupId, snapshot: &Snapshot) -> String {
    let verb = if change.shift == Shift::Gained { "gains" } else { "loses" };
    let outlive = change.connections == Some(Connections::LiveOn) && !is_moot(change);
    format!(
        "{verb} {}{}",
        extent(change, group, snapshot).text(),
        if outlive { "; open connections live on" } else { "" }
    )
}

/// Puts each resource's name before what is said of it, and says only once what holds for many.
fn points(said: Vec<(ResourceId, Point)>, snapshot: &Snapshot) -> Vec<Point> {
    let folds = folded(said, |(resource, point)| (point.line.text(), resource.clone()));
    let point = |fold: Vec<(ResourceId, Point)>| {
        let labels = BTreeSet::from_iter(fold.iter().map(|(resource, _)| snapshot.label_of(resource)));
        let (subject, more) = match labels.first() {
            Some(only) if labels.len() == 1 => (name(Tone::Strong, only), None),
            _ => (
                line(Tone::Strong, count(labels.len(), "group")),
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
    let found = prepared.assessment.with(severity).filter(|found| found.code != "conflict");
    let said = found.map(|found| {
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
    let all = prepared
        .assessment
        .effects
        .iter()
        .flat_map(|effect| effect.changes.iter().map(|change| (&effect.group, change)));
    let mut changes = Vec::from_iter(all.filter(|(_, change)| change.shift == shift));
    changes.sort_by_cached_key(|(group, change)| {
        let is_cut = change.connections == Some(Connections::CutAtOnce);
        (
            is_moot(change),
            !is_cut,
            !exposure::is_sensitive(&change.rule.key, &prepared.policy),
            snapshot.group_label(group).to_lowercase(),
        )
    });
    let said = changes.into_iter().map(|(group, change)| (group.into(), Point::of(extent(change, group, snapshot))));
    let points = points(said.collect(), snapshot);
    if points.is_empty() { vec![Point::of(line(Tone::Dim, "nothing"))] } else { points }
}

fn affected(prepared: &Prepared) -> Vec<Point> {
    let snapshot = &prepared.snapshot;
    let felt = prepared.assessment.effects.iter().filter(|effect| !effect.changes.iter().all(is_moot));
    let (known, unknown): (Vec<_>, Vec<_>) =
        felt.map(|effect| &effect.group).partition(|group| snapshot.interfaces_of(group).is_some());
    let mut interfaces = Vec::from_iter(known.iter().flat_map(|group| snapshot.interfaces_of(group)).flatten());
    interfaces.sort_by_key(|interface| &interface.id);
    interfaces.dedup_by_key(|interface| interface.id.clone());
    let unknown = (!unknown.is_empty()).then(|| {
        let groups = some_of(unknown.iter().map(|group| snapshot.group_label(group)), 3);
        line(Tone::Warning, format!("interfaces unknown, of {groups}"))
    });
    let named = match (&interfaces[..], &known[..], &unknown) {
        ([_, ..], ..) => Some(plain(answers::holders(&interfaces, snapshot, MOST_NAMED))),
        ([], _, Some(_)) => None,
        ([], [], None) => Some(line(Tone::Dim, "nobody: no change in access")),
        ([], _, None) => Some(line(Tone::Dim, "nobody yet: 0 interfaces")),
    };
    unknown.into_iter().chain(named).map(Point::of).collect()
}

fn notes(prepared: &Prepared) -> Vec<Point> {
    let (snapshot, changes) = (&prepared.snapshot, || prepared.merged.changeset.changes());
    let access = || prepared.assessment.effects.iter().flat_map(|effect| &effect.changes);
    let remarks = [
        (changes().any(adds_expiry), EXPIRY),
        (
            access().any(|change| change.connections == Some(Connections::LiveOn)),
            "Where access is lost, open connections live on.",
        ),
        (prepared.has_blanks(), "In the payloads, new-… is a blank for an ID that AWS gives with the new group."),
    ];
    let remarks = remarks.into_iter().filter(|(holds, _)| *holds).map(|(_, remark)| remark.to_owned());
    let peers = BTreeSet::from_iter(access().map(|change| &change.rule.key.peer));
    let lists = peers.into_iter().filter_map(|peer| entries_of(peer, snapshot));
    let notes = prepared.merged.notes.iter().cloned().chain(snapshot.gaps()).chain(remarks).chain(lists);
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
        Part::new("affects", Tone::Strong, affected(prepared)),
        findings(prepared, Severity::Warning),
        Part::new("note", Tone::Dim, notes(prepared)),
    ];
    parts.into_iter().filter(|part| !part.points.is_empty()).collect()
}
