//! The details pane: everything about the selected rule or group that its row has no room for.

use ratatui::layout::Rect;

use super::Browse;
use crate::analysis::audit;
use crate::analysis::flows::RuleUsage;
use crate::analysis::ownership::{PartKey, SourceLine};
use crate::engine::{RuleRow, findings_while_staging};
use crate::model::text::some_of;
use crate::model::{Group, LiveRule, Peer, Problem, Rule, Snapshot, refuse, time};
use crate::present::{self, Line, Tone, edits, fact, line, plain, review, usage};
use crate::tui::canvas::{Canvas, FocusState};
use crate::tui::keymap::Action;
use crate::tui::state::AppState;
use crate::tui::surroundings::about_group;

/// What the pane tells of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DetailScope {
    RuleAndGroup,
    /// The third pane tells of the group.
    RuleOnly,
}

pub fn draw(browse: &Browse, canvas: &mut Canvas, area: Rect, scope: DetailScope) {
    let app = canvas.app;
    let mut title = "Details";
    let mut lines = Vec::new();

    if let Some((group, row)) = browse.selected_row().and_then(|row| app.find(row)) {
        title = row.live.and_then(|live| live.id.aws_id()).unwrap_or("Rule");
        if browse.shows_matches() {
            lines.push(review::group_heading(&group.id, &app.snapshot));
        }
        lines.extend(about_rule(app, group, &row));
        if scope == DetailScope::RuleAndGroup {
            lines.push(used_by(app, group));
        }
    } else if scope == DetailScope::RuleOnly {
        lines.push(line(
            Tone::Dim,
            format!("Press {} and pick a rule to see its details.", app.keymap.key(Action::Open)),
        ));
    } else if let Some(group) = browse.group_in(app) {
        title = "Group";
        lines.push(line(Tone::Strong, &group.name));
        lines.extend(about_group(app, group));
        // The pane is short, so the users come straight after the name and the first line about the group.
        lines.insert(2, used_by(app, group));
    }

    let inner = canvas.panel(area, line(Tone::Dim, title), FocusState::Unfocused);
    canvas.text(inner, &lines);
}

/// The codes of the findings on the staged edits, and then on the selected rule, or without one on the whole group.
pub fn finding_codes(browse: &Browse, app: &AppState) -> Vec<&'static str> {
    let AppState { snapshot, review_context, changeset, now, .. } = app;
    let staged = findings_while_staging(changeset, snapshot, review_context, *now);
    let mut codes: Vec<&str> = staged.iter().map(|finding| finding.code).collect();

    let Some(group) = browse.group_in(app) else { return codes };
    let mut issues = audit::of_rules(group, snapshot, review_context, *now);
    issues.extend(audit::idle(group, &app.verdicts, snapshot, *now));
    if let Some((_, row)) = browse.selected_row().and_then(|row| app.find(row)) {
        issues.retain(|issue| issue.rule_id.as_ref() == row.live.map(|live| &live.id));
    }
    codes.extend(issues.iter().map(|issue| issue.finding.code));
    codes
}

/// The line that declares the selected rule, or else its group.
pub fn line_in_code(browse: &Browse, app: &AppState) -> Result<SourceLine, Problem> {
    let code = app.review_context.code_or_why()?;
    let selected = browse.selected_row().and_then(|row| app.find(row));
    let Some(group) = selected.as_ref().map(|(group, _)| *group).or(browse.group_in(app)) else {
        refuse!("pick a group first")
    };
    let live = selected.and_then(|(_, row)| row.live);
    let of_rule = live.and_then(|live| code.line_of_rule(group, live, &app.snapshot));
    let line = of_rule.or_else(|| code.line_of(&(&group.id).into()));
    line.ok_or_else(|| Problem::new(format!("the code does not have the group {}", group.name)))
}

fn about_rule(app: &AppState, group: &Group, row: &RuleRow) -> Vec<Line> {
    let snapshot = &*app.snapshot;
    let unedited = if row.edit.is_none() { row.live } else { None };

    let mut lines = vec![rule_or_edit(group, row, snapshot)];
    for conflict in &app.conflicts {
        if Some(&conflict.edit) == row.edit {
            lines.push(line(Tone::Danger, "conflict: ").and(Tone::Plain, conflict.cause));
        }
    }
    if let Some(live) = unedited {
        lines.extend(findings(app, group, live));
    }
    if let Some((live, outlook)) = unedited.zip(app.outlook_of(group, row)) {
        lines.push(present::ownership::in_full(&outlook, &PartKey::Rule(live.rule.key.clone())));
    }
    if let Some(usage) = app.use_of(group, row) {
        lines.extend(about_traffic(app, usage));
    }
    if let Some(live) = unedited
        && let Some(history) = app.histories.get(&group.id)
    {
        lines.push(present::blame::sentence(live, history, app.now));
    }
    if let Some(peer) = about_peer(&row.rule.key.peer, snapshot) {
        lines.push(peer);
    }
    lines.extend(about_tags(app, row.rule));
    if let Some(tool) = row.rule.automation().map(str::to_owned).or_else(|| group.automation())
        && app.outlook_of(group, row).is_none()
    {
        lines.push(fact("managed by", tool));
    }
    lines
}

/// The row's staged edit, or else its whole rule.
fn rule_or_edit(group: &Group, row: &RuleRow, snapshot: &Snapshot) -> Line {
    if let Some(edit) = row.edit {
        return edits::change(&edit.change, snapshot);
    }
    let rule = plain(edits::rule_text(row.rule, &group.id, snapshot));
    match row.rule.key.traffic.common_name() {
        Some(service) => rule.and(Tone::Dim, format!("  {service}")),
        None => rule,
    }
}

fn findings(app: &AppState, group: &Group, live: &LiveRule) -> Vec<Line> {
    audit::of_rules(group, &app.snapshot, &app.review_context, app.now)
        .iter()
        .filter(|issue| issue.rule_id.as_ref() == Some(&live.id) && !issue.finding.is_missing_description())
        .map(|issue| present::audit::remark(issue, &issue.finding.message))
        .collect()
}

fn about_traffic(app: &AppState, usage: &RuleUsage) -> Vec<Line> {
    let mut lines = vec![present::flows::use_sentence(usage, app.now)];
    let top_peers = present::flows::top_peers(usage.top_peers.iter().copied(), &app.snapshot);
    if !top_peers.is_empty() {
        let peers: Vec<_> = top_peers.iter().map(|(peer, records)| format!("{peer} {records}×")).collect();
        lines.push(fact("top peers", peers.join(", ")));
    }
    lines
}

/// The description of a peer that is a group, or the entries of one that is a prefix list.
fn about_peer(peer: &Peer, snapshot: &Snapshot) -> Option<Line> {
    match peer {
        Peer::Group(id) => {
            let group = snapshot.group(id)?;
            Some(fact("peer", format!("{id} {}", group.description)))
        }
        Peer::PrefixList(id) => {
            let entries = match snapshot.nets_of(peer) {
                Some(nets) => some_of(nets, 6),
                None => "entries unknown".to_owned(),
            };
            Some(fact("peer", format!("{id}: {entries}")))
        }
        Peer::Net(_) | Peer::Unreadable(_) => None,
    }
}

fn about_tags(app: &AppState, rule: &Rule) -> Vec<Line> {
    let mut lines = Vec::new();
    if let Some(expiry) = rule.tags.expiry() {
        let time_left = time::time_left(expiry, app.now);
        lines.push(fact("expires", format!("{}, {time_left}", time::rfc3339(expiry))));
    }
    let other_tags = rule.tags.expiring(None);
    if !other_tags.is_empty() {
        lines.push(fact("tags", other_tags.to_string()));
    }
    lines
}

fn used_by(app: &AppState, group: &Group) -> Line {
    match app.snapshot.interfaces_of(&group.id) {
        None => fact("used by", "unknown"),
        Some(found) if found.is_empty() => fact("used by", "no interface"),
        Some(found) => fact("used by", usage::holders(&found, &app.snapshot, 2)),
    }
}
