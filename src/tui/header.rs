//! The bar at the top of the screen, which always names the account and region that edits would go to.

use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::state::{AppState, Freshness};
use crate::model::Site;
use crate::model::text::count;
use crate::model::time;
use crate::present::{Line, Tone, line, plain};

/// From this age on, the header says how old the rules on screen are.
const OLD_AFTER_MINUTES: i64 = 5;

pub fn draw(canvas: &mut Canvas, area: Rect) {
    let app = canvas.app;
    let color = match &app.workspace {
        Some(workspace) if !app.fleet_state.is_shown => workspace.settings.color,
        _ => None,
    };
    canvas.frame.buffer_mut().set_style(area, app.theme.header(color));
    canvas.rows(area, &lines(app));
}

pub fn lines(app: &AppState) -> Vec<Line> {
    if app.fleet_state.is_shown { vec![fleet_line(app)] } else { site_lines(app) }
}

/// One line if possible, even if that means dropping the program's name and then the caller. Otherwise two lines.
fn site_lines(app: &AppState) -> Vec<Line> {
    let width = usize::from(app.size.0);
    let place = site_place(app);
    let caller_name = app.workspace.as_ref().and_then(|workspace| workspace.identity.short_name());
    let caller = segments(Tone::Plain, [caller_name.as_deref()]);
    let endpoint = segments(Tone::Strong, [app.destination.endpoint.as_deref()]);
    let status = site_status(app);

    let essential = place.clone().then(endpoint.clone());
    let longest_first = [
        plain(" sgtui ").then(essential.clone()).then(caller.clone()),
        essential.clone().then(caller.clone()),
        essential,
    ];
    match longest_first.into_iter().find(|left| left.width() + status.width() <= width) {
        Some(left) => vec![justified(left, status, width)],
        None => vec![place.then(caller), justified(endpoint, status, width)],
    }
}

/// The modes, the account's label and number, and the region.
fn site_place(app: &AppState) -> Line {
    let workspace = app.workspace.as_ref();
    let is_snapshot = app.options.source.is_snapshot();

    let source = if is_snapshot { Some("SNAPSHOT") } else { app.options.source.is_demo().then_some("DEMO") };
    let read_only = (app.is_read_only() && !is_snapshot).then_some("READ-ONLY");
    let configured_label = workspace.and_then(|workspace| workspace.settings.label.as_deref());
    let label = configured_label.or(app.destination.profile.as_deref());
    let account = workspace.map(|workspace| {
        let is_unverified = workspace.identity.arn.is_none() && !is_snapshot;
        let remark = if is_unverified { " (unverified)" } else { "" };
        format!("{}{remark}", workspace.identity.account)
    });
    let region = app.destination.region.as_str();

    segments(Tone::Strong, [source, read_only, label]).then(segments(Tone::Plain, [account.as_deref(), Some(region)]))
}

/// How fresh the rules are, and how many conflicts and staged edits there are.
fn site_status(app: &AppState) -> Line {
    let freshness = freshness_text(app);
    let conflicts = (!app.conflicts.is_empty()).then(|| count(app.conflicts.len(), "conflict"));
    let staged = staged_text(app.changeset.len());
    let counts = segments(Tone::Strong, [conflicts.as_deref(), staged.as_deref()]);
    segments(Tone::Plain, [freshness.as_deref()]).then(counts)
}

/// `None` while the rules are fresh.
fn freshness_text(app: &AppState) -> Option<String> {
    let snapshot = &app.snapshot;
    let age = snapshot.taken_at.map(|taken| time::between(taken, app.now));
    let is_old = snapshot.taken_at.is_some_and(|taken| taken.duration_until(app.now).as_mins() >= OLD_AFTER_MINUTES);
    match (&app.freshness, age) {
        (Freshness::Loading, Some(age)) => Some(format!("{age} old, refreshing…")),
        (Freshness::Loading, None) if snapshot.groups.is_empty() => Some("loading…".to_owned()),
        (Freshness::Loading, None) => {
            let read = snapshot.groups().filter(|group| group.rules.is_read()).count();
            Some(format!("loading {read}/{}", snapshot.groups.len()))
        }
        (Freshness::Failed(_), Some(age)) => Some(format!("OFFLINE, {age} old")),
        (Freshness::Failed(_), None) => Some("OFFLINE".to_owned()),
        (Freshness::Live, Some(age)) if is_old => Some(format!("{age} old")),
        (Freshness::Live, _) => None,
    }
}

fn staged_text(staged: usize) -> Option<String> {
    (staged > 0).then(|| format!("{staged} staged"))
}

fn fleet_line(app: &AppState) -> Line {
    let sites = &app.fleet_state.site_states;
    let demo = app.options.source.is_demo().then_some("DEMO");
    let read_only = app.is_read_only().then_some("READ-ONLY");
    let extent = Site::count(sites.keys());
    let place = plain(" sgtui ")
        .then(segments(Tone::Strong, [demo, read_only, Some("FLEET")]))
        .then(segments(Tone::Plain, [Some(extent.as_str())]));

    let progress = app.fleet_state.is_reading.then(|| {
        let read = sites.values().filter(|site| site.summary.is_read()).count();
        format!("reading {read}/{}", sites.len())
    });
    let staged = staged_text(app.fleet_state.staged());
    let status = segments(Tone::Plain, [progress.as_deref()]).then(segments(Tone::Strong, [staged.as_deref()]));

    justified(place, status, usize::from(app.size.0))
}

/// The parts that are there, each with a space on either side.
fn segments<'a>(tone: Tone, parts: impl IntoIterator<Item = Option<&'a str>>) -> Line {
    let present = parts.into_iter().flatten().filter(|part| !part.is_empty());
    let text: String = present.map(|part| format!(" {part} ")).collect();
    line(tone, text)
}

/// Puts `right` at the right edge.
fn justified(left: Line, right: Line, width: usize) -> Line {
    let padding = width.saturating_sub(left.width() + right.width());
    left.then(right.indented(padding))
}
