//! The line above the panes: what needs attention, each with the key that goes there.

use std::collections::BTreeSet;

use super::search::RuleStats;
use crate::model::text::count;
use crate::present::{Line, Tone, line};
use crate::tui::keymap::Action;
use crate::tui::world::AppState;

pub fn summary(survey: &RuleStats, world: &AppState) -> Line {
    let alerts = alerts(survey, world);
    let is_loaded = world.whole_snapshot().is_ok() && !world.snapshot.groups.is_empty();
    if !is_loaded {
        return alerts;
    }
    if let Some(doubt) = &survey.doubt {
        return alerts.and(Tone::Warning, format!(" Not all could be checked: {doubt}"));
    }
    if alerts.width() == 0 {
        return line(Tone::Dim, " No sensitive port is open to the world, and nothing is overdue.");
    }
    alerts
}

fn alerts(survey: &RuleStats, world: &AppState) -> Line {
    let waiting_runs: BTreeSet<_> = world.memory.own.waiting.iter().map(|(run, _)| run).collect();
    let alert = |tone: Tone, action: Action, text: String| {
        line(Tone::Accent, format!(" [{}] ", world.keymap.key(action))).and(tone, text + "  ")
    };

    let mut alerts = Line::default();
    if !waiting_runs.is_empty() {
        let text = format!("{} waiting", count(waiting_runs.len(), "run"));
        alerts = alerts.then(alert(Tone::Danger, Action::Waiting, text));
    }
    if !world.conflicts.is_empty() {
        let text = count(world.conflicts.len(), "conflict");
        alerts = alerts.then(alert(Tone::Danger, Action::Conflicts, text));
    }
    if survey.risky_rules > 0 {
        let text = format!("{} open to the world", survey.risky_rules);
        alerts = alerts.then(alert(Tone::Danger, Action::Exposed, text));
    }
    if survey.overdue > 0 {
        let text = format!("{} overdue", survey.overdue);
        alerts = alerts.then(alert(Tone::Warning, Action::Overdue, text));
    }
    alerts
}
