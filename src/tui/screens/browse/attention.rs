//! The line above the panes: what needs attention, each with the key that goes there.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::search::RuleStats;
use crate::analysis::status::{self, Measure};
use crate::model::Snapshot;
use crate::model::text::count;
use crate::present::{Line, Tone, line};
use crate::tui::keymap::Action;
use crate::tui::state::AppState;

/// How many rows of each kind the status has. Waivers need no attention.
#[derive(Clone, Debug, Default)]
pub struct StatusCounts {
    overdue: usize,
    waiting: usize,
    isolated: usize,
    blocked: usize,
    temporary: usize,
}

impl StatusCounts {
    pub fn of(snapshot: &Snapshot, now: Timestamp) -> Self {
        let mut counts = Self::default();
        for item in status::by_vpc(status::all(snapshot, now), snapshot) {
            match item.measure {
                _ if item.is_overdue => counts.overdue += 1,
                Measure::WaitingRun { .. } => counts.waiting += 1,
                Measure::Isolation { .. } => counts.isolated += 1,
                Measure::Block { .. } | Measure::UnreadableBlock { .. } => counts.blocked += 1,
                Measure::Rule { .. } => counts.temporary += 1,
                Measure::Waiver { .. } => {}
            }
        }
        counts
    }

    /// Names as many kinds as fit into `width`, and sums up the rest.
    fn text(&self, own_waiting_runs: usize, width: usize) -> String {
        let mut kinds = vec![
            (self.overdue, "overdue"),
            (self.waiting.saturating_sub(own_waiting_runs), "waiting"),
            (self.isolated, "isolated"),
            (self.blocked, "blocked"),
            (self.temporary, "temporary"),
        ];
        kinds.retain(|(number, _)| *number > 0);
        let mut text = String::new();
        for named in (1..=kinds.len()).rev() {
            let mut parts: Vec<String> =
                kinds[..named].iter().map(|(number, kind)| format!("{number} {kind}")).collect();
            let rest: usize = kinds[named..].iter().map(|(number, _)| number).sum();
            parts.extend((rest > 0).then(|| format!("{rest} more")));
            text = parts.join(", ");
            if text.len() <= width {
                break;
            }
        }
        text
    }
}

pub fn summary(stats: &RuleStats, width: usize, app: &AppState) -> Line {
    let alerts = alerts(stats, width, app);
    let is_loaded = app.whole_snapshot().is_ok() && !app.snapshot.groups.is_empty();
    if !is_loaded {
        return alerts;
    }
    if let Some(doubt) = &stats.doubt {
        return alerts.and(Tone::Warning, format!(" Some rules could not be checked: {doubt}"));
    }
    if alerts.width() == 0 {
        return line(Tone::Dim, " No sensitive port is open to the world, and nothing is overdue.");
    }
    alerts
}

fn alerts(stats: &RuleStats, width: usize, app: &AppState) -> Line {
    let waiting_runs: BTreeSet<_> = app.memory.own.waiting.iter().map(|(run, _)| run).collect();
    let alert = |tone: Tone, action: Action, text: String| {
        line(Tone::Accent, format!(" [{}] ", app.keymap.key(action))).and(tone, text + "  ")
    };

    let mut alerts = Line::default();
    if !waiting_runs.is_empty() {
        let text = format!("{} waiting", count(waiting_runs.len(), "run"));
        alerts = alerts.then(alert(Tone::Danger, Action::Waiting, text));
    }
    if !app.conflicts.is_empty() {
        let text = count(app.conflicts.len(), "conflict");
        alerts = alerts.then(alert(Tone::Danger, Action::Conflicts, text));
    }
    if stats.risky_rules > 0 {
        let text = format!("{} open to the world", stats.risky_rules);
        alerts = alerts.then(alert(Tone::Danger, Action::Exposed, text));
    }
    let room = width.saturating_sub(alerts.width() + alert(Tone::Plain, Action::Status, String::new()).width());
    let text = stats.status.text(waiting_runs.len(), room);
    if !text.is_empty() {
        alerts = alerts.then(alert(Tone::Warning, Action::Status, text));
    }
    alerts
}
