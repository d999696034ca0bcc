//! The bar that always says where edits would go.

use std::collections::BTreeSet;

use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::world::{Freshness, World};
use crate::model::text::count;
use crate::model::time;
use crate::present::{Line, Tone, line, plain};

fn joined(tone: Tone, parts: impl IntoIterator<Item = Option<String>>) -> Line {
    line(
        tone,
        parts.into_iter().flatten().filter(|part| !part.is_empty()).map(|part| format!(" {part} ")).collect::<String>(),
    )
}

fn status(world: &World) -> Line {
    let snapshot = &world.snapshot;
    let staged = world.changeset.len();
    let age = snapshot.taken_at.map(|taken| time::between(taken, world.now));
    let is_old = snapshot.taken_at.is_some_and(|taken| taken.duration_until(world.now).as_mins() >= 5);
    let freshness = match (&world.freshness, age) {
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
    let conflicts = (!world.conflicts.is_empty()).then(|| count(world.conflicts.len(), "conflict"));
    joined(Tone::Plain, [freshness])
        .then(joined(Tone::Strong, [conflicts, (staged > 0).then(|| format!("{staged} staged"))]))
}

fn of_fleet(world: &World) -> Line {
    let posts = &world.estate.posts;
    let staged = world.estate.staged();
    let accounts = count(posts.keys().map(|site| &site.account).collect::<BTreeSet<_>>().len(), "account");
    let modes =
        [world.options.source.is_demo().then_some("DEMO"), world.is_read_only().then_some("READ-ONLY"), Some("FLEET")];
    let place = plain(" sgtui ").then(joined(Tone::Strong, modes.map(|mode| mode.map(str::to_owned))));
    let place = place.then(joined(Tone::Plain, [Some(format!("{accounts}, {}", count(posts.len(), "site")))]));
    let reading = format!("reading {}/{}", posts.values().filter(|post| post.survey.is_read()).count(), posts.len());
    let status = joined(Tone::Plain, [world.estate.is_reading.then_some(reading)])
        .then(joined(Tone::Strong, [(staged > 0).then(|| format!("{staged} staged"))]));
    let room = usize::from(world.size.0).saturating_sub(place.width() + status.width());
    place.then(status.indented(room))
}

/// One line if it can be, dropping the program's name and the caller to make it so; otherwise two.
pub fn lines(world: &World) -> Vec<Line> {
    if world.estate.is_shown {
        return vec![of_fleet(world)];
    }
    let workspace = world.workspace.as_ref();
    let width = usize::from(world.size.0);
    let is_snapshot = world.options.source.is_snapshot();
    let label = workspace.and_then(|workspace| workspace.settings.label.clone()).or(world.destination.profile.clone());
    let account = workspace.map(|workspace| {
        let is_doubted = workspace.identity.arn.is_none() && !is_snapshot;
        format!("{}{}", workspace.identity.account, if is_doubted { " (unverified)" } else { "" })
    });
    let source = if is_snapshot { Some("SNAPSHOT") } else { world.options.source.is_demo().then_some("DEMO") };
    let modes =
        [source, (world.is_read_only() && !is_snapshot).then_some("READ-ONLY")].map(|mode| mode.map(str::to_owned));
    let place = joined(Tone::Strong, modes.into_iter().chain([label]))
        .then(joined(Tone::Plain, [account, Some(world.destination.region.clone())]));
    let caller = joined(Tone::Plain, [workspace.and_then(|workspace| workspace.identity.short_name())]);
    let endpoint = joined(Tone::Strong, [world.destination.endpoint.clone()]);
    let status = status(world);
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

pub fn draw(canvas: &mut Canvas, area: Rect) {
    let color = canvas
        .world
        .workspace
        .as_ref()
        .filter(|_| !canvas.world.estate.is_shown)
        .and_then(|workspace| workspace.settings.color);
    canvas.frame.buffer_mut().set_style(area, canvas.world.theme.header(color));
    canvas.rows(area, &lines(canvas.world));
}
