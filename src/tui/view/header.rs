//! The bar that always says where edits would go.

use ratatui::layout::Rect;

use super::Canvas;
use crate::model::text::count;
use crate::model::time;
use crate::present::{Line, Tone, line, plain};
use crate::tui::state::{Freshness, State};
use crate::workflow::Source;

fn joined(tone: Tone, parts: impl IntoIterator<Item = Option<String>>) -> Line {
    line(
        tone,
        parts.into_iter().flatten().filter(|part| !part.is_empty()).map(|part| format!(" {part} ")).collect::<String>(),
    )
}

fn status(state: &State) -> Line {
    let (snapshot, results, staged) = (state.snapshot(), &state.browse.results, state.account.changeset.len());
    let age = snapshot.taken_at.map(|taken| time::between(taken, state.now));
    let is_old = snapshot.taken_at.is_some_and(|taken| taken.duration_until(state.now).as_mins() >= 5);
    let freshness = match (&state.freshness, age) {
        (Freshness::Loading, Some(age)) => Some(format!("{age} old, refreshing…")),
        (Freshness::Loading, None) if snapshot.groups.is_empty() => Some("loading…".to_owned()),
        (Freshness::Loading, None) => Some(format!(
            "loading {}/{}",
            snapshot.groups().filter(|group| group.rules.is_read()).count(),
            snapshot.groups.len()
        )),
        (Freshness::Failed(_), age) => {
            Some(format!("OFFLINE{}", age.map(|age| format!(", {age} old")).unwrap_or_default()))
        }
        (Freshness::Live, age) => age.filter(|_| is_old).map(|age| format!("{age} old")),
    };
    let overdue = (results.overdue > 0).then(|| format!("{} overdue", results.overdue));
    let conflicts = (!results.conflicts.is_empty()).then(|| count(results.conflicts.len(), "conflict"));
    joined(Tone::Plain, [freshness, overdue])
        .then(joined(Tone::Strong, [conflicts, (staged > 0).then(|| format!("{staged} staged"))]))
}

/// One line if it can be, dropping the program's name and the caller to make it so; otherwise two.
pub fn header_lines(state: &State) -> Vec<Line> {
    let (workspace, width) = (state.account.workspace.as_ref(), usize::from(state.size.0));
    let is_snapshot = matches!(state.options.source, Source::Snapshot(_));
    let label = workspace.and_then(|workspace| workspace.settings.label.clone()).or(state.destination.profile.clone());
    let account = workspace.map(|workspace| {
        let is_doubted = workspace.identity.arn.is_none() && !is_snapshot;
        format!("{}{}", workspace.identity.account, if is_doubted { " (unverified)" } else { "" })
    });
    let source =
        if is_snapshot { Some("SNAPSHOT") } else { matches!(state.options.source, Source::Demo(_)).then_some("DEMO") };
    let modes =
        [source, (state.is_read_only() && !is_snapshot).then_some("READ-ONLY")].map(|mode| mode.map(str::to_owned));
    let place = joined(Tone::Strong, modes.into_iter().chain([label]))
        .then(joined(Tone::Plain, [account, Some(state.destination.region.clone())]));
    let caller = joined(Tone::Plain, [workspace.and_then(|workspace| workspace.identity.short_name())]);
    let (endpoint, status) = (joined(Tone::Strong, [state.destination.endpoint.clone()]), status(state));
    let spread = |left: Line| {
        let room = width.saturating_sub(left.width() + status.width());
        left.then(status.clone().indented(room))
    };
    let essential = place.clone().then(endpoint.clone());
    let choices = [
        plain(" sgtui ").then(essential.clone()).then(caller.clone()),
        essential.clone().then(caller.clone()),
        essential,
    ];
    match choices.into_iter().find(|left| left.width() + status.width() <= width) {
        Some(left) => vec![spread(left)],
        None => vec![place.then(caller), spread(endpoint)],
    }
}

impl Canvas<'_, '_> {
    pub(super) fn header(&mut self, area: Rect) {
        let color = self.state.account.workspace.as_ref().and_then(|workspace| workspace.settings.color);
        self.frame.buffer_mut().set_style(area, self.state.theme.header(color));
        self.rows(area, &header_lines(self.state));
    }
}
