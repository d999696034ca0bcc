//! The line above the panes: what needs attention, each with the key that goes there.

use std::collections::BTreeSet;

use super::search::RuleStats;
use crate::model::text::count;
use crate::present::{Line, Tone, line};
use crate::tui::keymap::Action;
use crate::tui::state::AppState;

pub fn summary(stats: &RuleStats, app: &AppState) -> Line {
    let alerts = alerts(stats, app);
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

fn alerts(stats: &RuleStats, app: &AppState) -> Line {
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
    if stats.overdue > 0 {
        let text = format!("{} overdue", stats.overdue);
        alerts = alerts.then(alert(Tone::Warning, Action::Overdue, text));
    }
    alerts
}
