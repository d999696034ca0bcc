//! The bar at the top of the screen, which always names the account and region that edits would go to.

use std::collections::BTreeSet;

use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::world::{AppState, Freshness};
use crate::model::text::count;
use crate::model::time;
use crate::present::{Line, Tone, line, plain};

/// From this age on, the header says how old the rules on screen are.
const OLD_AFTER_MINUTES: i64 = 5;

pub fn draw(canvas: &mut Canvas, area: Rect) {
    let world = canvas.world;
    let color = match &world.workspace {
        Some(workspace) if !world.estate.is_shown => workspace.settings.color,
        _ => None,
    };
    canvas.frame.buffer_mut().set_style(area, world.theme.header(color));
    canvas.rows(area, &lines(world));
}

pub fn lines(world: &AppState) -> Vec<Line> {
    if world.estate.is_shown { vec![fleet_line(world)] } else { site_lines(world) }
}

/// One line if possible, even if that means dropping the program's name and then the caller. Otherwise two lines.
fn site_lines(world: &AppState) -> Vec<Line> {
    let width = usize::from(world.size.0);
    let place = site_place(world);
    let caller_name = world.workspace.as_ref().and_then(|workspace| workspace.identity.short_name());
    let caller = segments(Tone::Plain, [caller_name.as_deref()]);
    let endpoint = segments(Tone::Strong, [world.destination.endpoint.as_deref()]);
    let status = site_status(world);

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
fn site_place(world: &AppState) -> Line {
    let workspace = world.workspace.as_ref();
    let is_snapshot = world.options.source.is_snapshot();

    let source = if is_snapshot { Some("SNAPSHOT") } else { world.options.source.is_demo().then_some("DEMO") };
    let read_only = (world.is_read_only() && !is_snapshot).then_some("READ-ONLY");
    let configured_label = workspace.and_then(|workspace| workspace.settings.label.as_deref());
    let label = configured_label.or(world.destination.profile.as_deref());
    let account = workspace.map(|workspace| {
        let is_unverified = workspace.identity.arn.is_none() && !is_snapshot;
        let remark = if is_unverified { " (unverified)" } else { "" };
        format!("{}{remark}", workspace.identity.account)
    });
    let region = world.destination.region.as_str();

    segments(Tone::Strong, [source, read_only, label]).then(segments(Tone::Plain, [account.as_deref(), Some(region)]))
}

/// How fresh the rules are, and how many conflicts and staged edits there are.
fn site_status(world: &AppState) -> Line {
    let freshness = freshness_text(world);
    let conflicts = (!world.conflicts.is_empty()).then(|| count(world.conflicts.len(), "conflict"));
    let staged = staged_text(world.changeset.len());
    let counts = segments(Tone::Strong, [conflicts.as_deref(), staged.as_deref()]);
    segments(Tone::Plain, [freshness.as_deref()]).then(counts)
}

/// `None` while the rules are fresh.
fn freshness_text(world: &AppState) -> Option<String> {
    let snapshot = &world.snapshot;
    let age = snapshot.taken_at.map(|taken| time::between(taken, world.now));
    let is_old = snapshot.taken_at.is_some_and(|taken| taken.duration_until(world.now).as_mins() >= OLD_AFTER_MINUTES);
    match (&world.freshness, age) {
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

fn fleet_line(world: &AppState) -> Line {
    let sites = &world.estate.posts;
    let demo = world.options.source.is_demo().then_some("DEMO");
    let read_only = world.is_read_only().then_some("READ-ONLY");
    let accounts: BTreeSet<_> = sites.keys().map(|site| &site.account).collect();
    let extent = format!("{}, {}", count(accounts.len(), "account"), count(sites.len(), "site"));
    let place = plain(" sgtui ")
        .then(segments(Tone::Strong, [demo, read_only, Some("FLEET")]))
        .then(segments(Tone::Plain, [Some(extent.as_str())]));

    let progress = world.estate.is_reading.then(|| {
        let read = sites.values().filter(|site| site.survey.is_read()).count();
        format!("reading {read}/{}", sites.len())
    });
    let staged = staged_text(world.estate.staged());
    let status = segments(Tone::Plain, [progress.as_deref()]).then(segments(Tone::Strong, [staged.as_deref()]));

    justified(place, status, usize::from(world.size.0))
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
