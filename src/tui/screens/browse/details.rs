//! Everything about the selected rule or group that its row has no room for.

use ratatui::layout::Rect;

use super::Browse;
use crate::analysis::audit;
use crate::engine::Row;
use crate::model::text::some_of;
use crate::model::{Group, Peer, time};
use crate::present;
use crate::present::{Line, Tone, answers, edits, line, plain, review};
use crate::tui::canvas::Canvas;
use crate::tui::surroundings::{about_group, fact};
use crate::tui::world::World;

pub fn draw(browse: &Browse, canvas: &mut Canvas, area: Rect) {
    let world = canvas.world;
    let selected = browse.selected_row().and_then(|row| world.find(row));
    let (title, lines) = match (selected, browse.group_in(world)) {
        (Some((group, row)), _) => {
            let mut lines = about_rule(world, group, &row);
            lines.splice(..0, browse.shows_matches().then(|| review::group_heading(&group.id, &world.snapshot)));
            lines.push(used_by(world, group));
            (row.live.and_then(|live| live.id.named()).unwrap_or("Rule"), lines)
        }
        (None, Some(group)) => {
            let mut lines = about_group(world, group);
            lines.insert(1, used_by(world, group));
            lines.insert(0, line(Tone::Strong, &group.name));
            ("Group", lines)
        }
        (None, None) => ("Details", Vec::new()),
    };
    let inner = canvas.panel(area, line(Tone::Dim, title), false);
    canvas.text(inner, &lines);
}

fn about_rule(world: &World, group: &Group, row: &Row) -> Vec<Line> {
    let rule = row.rule;
    let snapshot = &*world.snapshot;
    let whole = || {
        plain(edits::rule_text(rule, &group.id, snapshot))
            .and(Tone::Dim, rule.key.traffic.common_name().map(|name| format!("  {name}")).unwrap_or_default())
    };
    let mut lines = vec![row.edit.map_or_else(whole, |edit| edits::change(&edit.change, snapshot))];
    let conflicts = world.conflicts.iter().filter(|conflict| Some(&conflict.edit) == row.edit);
    lines.extend(conflicts.map(|conflict| line(Tone::Danger, "conflict: ").and(Tone::Plain, conflict.cause)));
    if let Some(live) = row.live.filter(|_| row.edit.is_none()) {
        let issues = audit::of_rules(group, snapshot, &world.policy, world.now);
        let own = issues
            .iter()
            .filter(|issue| issue.rule_id.as_ref() == Some(&live.id) && issue.finding.code != "no-description");
        lines.extend(own.map(|issue| present::audit::remark(issue, &issue.finding.message)));
    }
    if let Some(usage) = world.use_of(group, row) {
        let peers = present::flows::top_peers(usage.top_peers.iter().copied(), snapshot);
        let peers: Vec<_> = peers.iter().map(|(peer, records)| format!("{peer} {records}×")).collect();
        lines.push(present::flows::use_sentence(usage, world.now));
        lines.extend((!peers.is_empty()).then(|| fact("top peers", peers.join(", "))));
    }
    let history = row.live.filter(|_| row.edit.is_none()).zip(world.histories.get(&group.id));
    lines.extend(history.map(|(live, history)| present::blame::sentence(live, history, world.now)));
    lines.extend(match &rule.key.peer {
        Peer::Group(id) => snapshot.group(id).map(|peer| fact("peer", format!("{id} {}", peer.description))),
        Peer::PrefixList(id) => Some(fact(
            "peer",
            format!(
                "{id}: {}",
                snapshot.nets_of(&rule.key.peer).map_or("entries unknown".to_owned(), |nets| some_of(nets, 6))
            ),
        )),
        Peer::Net(_) | Peer::Unreadable(_) => None,
    });
    lines.extend(
        rule.tags.expiry().map(|expiry| {
            fact("expires", format!("{}, {}", time::rfc3339(expiry), time::time_left(expiry, world.now)))
        }),
    );
    let other_tags = rule.tags.expiring(None);
    lines.extend((!other_tags.is_empty()).then(|| fact("tags", other_tags.to_string())));
    lines.extend(
        rule.automation().map(str::to_owned).or_else(|| group.automation()).map(|tool| fact("managed by", tool)),
    );
    lines
}

fn used_by(world: &World, group: &Group) -> Line {
    match world.snapshot.interfaces_of(&group.id) {
        None => fact("used by", "unknown"),
        Some(found) if found.is_empty() => fact("used by", "no interface"),
        Some(found) => fact("used by", answers::holders(&found, &world.snapshot, 2)),
    }
}
