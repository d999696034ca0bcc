//! What a plan comes to, in the order that matters: what blocks it, its dangers, the access lost and gained, whom
//! that affects, and the warnings.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::access::{MOST_NAMED, affected, extent, has_no_effect, of_denies, rule_line, subject};
use super::edits::{change, entries_of, folded, retagging, rule_text};
use super::{Line, Tone, line, name, plain};
use crate::analysis::access_path::PathScope;
use crate::analysis::effect::{AccessChange, AccessShift, OpenConnections};
use crate::analysis::{Finding, Severity, exposure};
use crate::engine::{AclChange, Change, ChangeVerb, Conflict, Precondition, TRACKED};
use crate::model::text::{count, some_of};
use crate::model::{ResourceId, Snapshot, Tags};
use crate::rollout::Prepared;

/// The width of the longest label, with its colon and a space.
pub const LABEL_WIDTH: usize = 9;
/// The labels of the parts, in the order in which they are shown.
pub const ORDER: [&str; 7] = ["error", "danger", "loses", "gains", "affects", "warning", "note"];
pub const NOTHING: &str = "nothing";
pub const EXPIRY: &str = "AWS expires nothing itself: a temporary rule stays until you run sgtui expire.";

/// The same warning is said only once if it holds for at least this many rules of a resource.
const CONDENSED_FROM: usize = 4;
/// A resource's rules that make no difference to access are only counted if there are at least this many.
const COUNTED_FROM: usize = 3;

/// One statement of the verdict.
#[derive(Clone, Debug, Default)]
pub struct VerdictItem {
    pub line: Line,
    /// The finding's code, for scripts and the manual.
    pub code: Option<&'static str>,
    /// Further lines, which a brief verdict may have no room for.
    pub more: Vec<Line>,
}

/// The points under one label of the verdict, such as `danger` or `loses`.
#[derive(Clone, Debug)]
pub struct VerdictSection {
    pub label: Line,
    /// Whether it gets room before the others.
    pub is_urgent: bool,
    /// Whether it may wait for room until the others have all that they need.
    pub is_minor: bool,
    pub points: Vec<VerdictItem>,
}

impl VerdictItem {
    fn of(line: Line) -> Self {
        Self { line, ..Self::default() }
    }
}

impl VerdictSection {
    fn new(label: &str, tone: Tone, points: Vec<VerdictItem>) -> Self {
        let is_grave = tone == Tone::Danger || points.iter().any(|point| point.code == Some(TRACKED));
        let is_aside = matches!(tone, Tone::Warning | Tone::Dim) && !is_grave;
        let label = format!("{label}: ");
        Self { label: line(tone, format!("{label:>LABEL_WIDTH$}")), is_urgent: is_grave, is_minor: is_aside, points }
    }

    pub fn lines(&self) -> impl Iterator<Item = Line> {
        self.points.iter().flat_map(|point| self.lines_of(point))
    }

    fn lines_of(&self, point: &VerdictItem) -> Vec<Line> {
        let mut first = self.label.clone().then(point.line.clone());
        if let Some(code) = point.code {
            first = first.and(Tone::Dim, format!(" [{code}]"));
        }
        let mut lines = vec![first];
        lines.extend(point.more.iter().map(|line| line.clone().indented(LABEL_WIDTH)));
        lines
    }
}

/// A finding's message, after its rule if it has one.
fn statement(finding: &Finding, snapshot: &Snapshot) -> Line {
    let Some(rule) = &finding.rule else { return plain(&finding.message) };
    let group = finding.resource.group().cloned().unwrap_or_default();
    rule_line(rule, &group, snapshot).and(Tone::Plain, ": ").and(Tone::Plain, &finding.message)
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
            let message = format!("{rules} rules: {}", finding.message);
            condensed.push(Finding { rule: None, message, ..finding.clone() });
        }
    }
    condensed
}

/// A finding as one line, with its severity, resource and code.
pub fn finding(finding: &Finding, snapshot: &Snapshot) -> Line {
    line(finding.severity.into(), format!("{}: ", finding.severity))
        .and(Tone::Plain, format!("{}: ", snapshot.label_of(&finding.resource)))
        .then(statement(finding, snapshot))
        .and(Tone::Dim, format!(" [{}]", finding.code))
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
        more.push(line(Tone::Dim, format!("  in {}", some_of(&labels, MOST_NAMED))));
        line(Tone::Strong, count(labels.len(), resource.noun()))
    };
    Some(VerdictItem { line: subject.and(Tone::Plain, ": ").then(point.line.clone()), code: point.code, more })
}

/// The part with a plan's findings of one severity. Conflicts come first among the errors.
pub fn findings(prepared: &Prepared, severity: Severity) -> VerdictSection {
    let snapshot = &prepared.snapshot;
    let mut points = Vec::new();
    if severity == Severity::Error {
        for found in &prepared.merged.conflicts {
            let mut lines = conflict(found, snapshot).into_iter();
            let first = lines.next().unwrap_or_default();
            points.push(VerdictItem { line: first, code: None, more: lines.collect() });
        }
    }

    let other_findings = prepared.assessment.with(severity).filter(|finding| !finding.is_conflict());
    let mut by_resource = Vec::new();
    for finding in condensed(other_findings) {
        let point = VerdictItem { line: statement(&finding, snapshot), code: Some(finding.code), more: Vec::new() };
        by_resource.push((finding.resource, point));
    }
    points.extend(with_resource_names(by_resource, snapshot));

    VerdictSection::new(&severity.to_string(), severity.into(), points)
}

fn access_changes(prepared: &Prepared) -> impl Iterator<Item = &AccessChange> {
    prepared.assessment.effects.iter().flat_map(|effect| &effect.changes)
}

/// The access that a plan loses or gains, with what matters most first.
fn sorted_access_changes(prepared: &Prepared, shift: AccessShift) -> Vec<&AccessChange> {
    let mut changes: Vec<_> = access_changes(prepared).filter(|change| change.shift == shift).collect();
    changes.sort_by_cached_key(|change| {
        let is_cut = change.connections == Some(OpenConnections::CutAtOnce);
        let is_sensitive = exposure::is_sensitive(&change.rule.key, &prepared.review_context);
        let subject = subject(change);
        let is_of_group = subject.group().is_some();
        let subject_name = prepared.snapshot.label_of(&subject).to_lowercase();
        // False sorts before true.
        (has_no_effect(change), !is_cut, is_of_group, !is_sensitive, subject_name)
    });
    changes
}

fn access_points(prepared: &Prepared, shift: AccessShift) -> Vec<VerdictItem> {
    let snapshot = &prepared.snapshot;
    let mut by_resource = Vec::new();
    for (acl, line) in of_denies(prepared, shift) {
        by_resource.push((acl, VerdictItem::of(line)));
    }

    let changes = sorted_access_changes(prepared, shift);
    for chunk in changes.chunk_by(|a, b| has_no_effect(a) && has_no_effect(b) && subject(a) == subject(b)) {
        if chunk.len() >= COUNTED_FROM {
            let text = format!("nothing by {} rules: others admit all of that", chunk.len());
            by_resource.push((subject(chunk[0]), VerdictItem::of(line(Tone::Dim, text))));
            continue;
        }
        for change in chunk {
            by_resource.push((subject(change), VerdictItem::of(extent(change, snapshot))));
        }
    }

    if by_resource.is_empty() {
        return vec![VerdictItem::of(line(Tone::Dim, NOTHING))];
    }
    with_resource_names(by_resource, snapshot)
}

fn notes(prepared: &Prepared) -> Vec<VerdictItem> {
    let snapshot = &prepared.snapshot;
    let replays = prepared.assessment.replayed.iter();
    let mut notes: Vec<String> =
        replays.filter_map(|replayed| super::flows::basis(replayed, prepared.read_at.wall)).collect();
    notes.extend(prepared.merged.notes.iter().cloned());
    notes.extend(snapshot.gaps());
    notes.extend(reminders(prepared).into_iter().map(str::to_owned));

    let whole_rules = access_changes(prepared).filter(|change| change.via == PathScope::Whole);
    let peers: BTreeSet<_> = whole_rules.map(|change| &change.rule.key.peer).collect();
    notes.extend(peers.into_iter().filter_map(|peer| entries_of(peer, snapshot)));

    notes.into_iter().map(|note| VerdictItem::of(plain(note))).collect()
}

/// The fixed remarks that apply to this plan.
fn reminders(prepared: &Prepared) -> Vec<&'static str> {
    let changeset = &prepared.merged.changeset;
    let mut reminders = Vec::new();
    if changeset.changes().any(adds_expiry) {
        reminders.push(EXPIRY);
    }
    if access_changes(prepared).any(|change| change.connections == Some(OpenConnections::LiveOn)) {
        reminders.push("Where access is lost, open connections live on.");
    }
    if blanks(prepared).any(|blank| blank.group().is_some()) {
        reminders.push("In the payloads, new-… is a blank for an ID that AWS gives with the new group.");
    }
    if blanks(prepared).any(|blank| blank.list().is_some()) {
        reminders.push("In the payloads, newlist-… is a blank for the ID that AWS gives the new list.");
    }
    if changeset.acl_changes().any(AclChange::adds) {
        reminders.push("A network ACL does not filter traffic that stays within one subnet.");
    }
    reminders
}

/// The resources that calls refer to before AWS has given them an ID.
fn blanks(prepared: &Prepared) -> impl Iterator<Item = &ResourceId> {
    let needs = prepared.payloads.iter().flat_map(|payload| &payload.call.needs);
    needs.filter_map(|fact| match fact {
        Precondition::Exists(resource) => Some(resource),
        _ => None,
    })
}

/// Whether the change adds a temporary rule.
pub fn adds_expiry(change: &Change) -> bool {
    change.verb() == ChangeVerb::Add && change.after().is_some_and(|rule| rule.tags.expiry().is_some())
}

/// The parts of a plan's verdict that have something to say.
pub fn parts(prepared: &Prepared) -> Vec<VerdictSection> {
    let parts = [
        findings(prepared, Severity::Error),
        findings(prepared, Severity::Danger),
        VerdictSection::new("loses", Tone::Removed, access_points(prepared, AccessShift::Lost)),
        VerdictSection::new("gains", Tone::Added, access_points(prepared, AccessShift::Gained)),
        VerdictSection::new("affects", Tone::Strong, affected(prepared).into_iter().map(VerdictItem::of).collect()),
        findings(prepared, Severity::Warning),
        VerdictSection::new("note", Tone::Dim, notes(prepared)),
    ];
    parts.into_iter().filter(|part| !part.points.is_empty()).collect()
}
