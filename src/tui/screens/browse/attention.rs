//! The line above the panes: what needs attention, each with the key that goes there.

use std::collections::BTreeSet;

use super::search::Survey;
use crate::model::text::count;
use crate::present::{Line, Tone, line};
use crate::tui::keymap::Action;
use crate::tui::world::World;

pub fn summary(survey: &Survey, world: &World) -> Line {
    let waiting = world.memory.own.waiting.iter().map(|(run, _)| run).collect::<BTreeSet<_>>().len();
    let matters = [
        (waiting, Tone::Danger, Action::Waiting, format!("{} waiting", count(waiting, "run"))),
        (world.conflicts.len(), Tone::Danger, Action::Conflicts, count(world.conflicts.len(), "conflict")),
        (survey.risky_rules, Tone::Danger, Action::Exposed, format!("{} open to the world", survey.risky_rules)),
        (survey.overdue, Tone::Warning, Action::Overdue, format!("{} overdue", survey.overdue)),
    ];
    let matters = matters.into_iter().filter(|(number, ..)| *number > 0);
    let summary = matters.fold(Line::default(), |summary, (_, tone, action, words)| {
        summary.and(Tone::Accent, format!(" [{}] ", world.keymap.key(action))).and(tone, format!("{words}  "))
    });
    match &survey.doubt {
        _ if world.whole_snapshot().is_err() || world.snapshot.groups.is_empty() => summary,
        Some(doubt) => summary.and(Tone::Warning, format!(" Not all could be checked: {doubt}")),
        None if summary.width() == 0 => {
            line(Tone::Dim, " No sensitive port is open to the world, and nothing is overdue.")
        }
        None => summary,
    }
}
