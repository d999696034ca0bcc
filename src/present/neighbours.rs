//! A group and its neighbours, as lists and as a drawing.

use std::collections::BTreeSet;

use super::{Line, Tone, line, name, peer};
use crate::analysis::exposure::is_world;
use crate::analysis::neighbours::links;
use crate::model::text::{count, some_of};
use crate::model::{Direction, Group, GroupId, Peer, Rule, RuleKey, Snapshot, Traffic};

/// More address ranges than this are shown as one neighbour.
const MOST_RANGES: usize = 3;
/// Further kinds of traffic are only counted.
const MOST_TRAFFIC: usize = 2;

/// A peer that may talk to a group, or that the group may talk to.
pub struct Neighbour {
    pub label: Line,
    pub traffic: String,
}

/// The group's neighbours in one direction: the world first, then groups, prefix lists and other addresses.
pub fn of(group: &Group, direction: Direction, referrers: &[GroupId], snapshot: &Snapshot) -> Vec<Neighbour> {
    let to_neighbour = |(other, traffic): &(Peer, BTreeSet<Traffic>)| {
        let rule = Rule::new(RuleKey { direction, traffic: Traffic::All, peer: other.clone() });
        Neighbour { label: peer(&rule, &group.id, snapshot), traffic: traffic_text(traffic) }
    };
    let links = links(group, direction, referrers, snapshot);
    let (ranges, others): (Vec<_>, Vec<_>) =
        links.into_iter().partition(|(peer, _)| matches!(peer, Peer::Net(net) if !is_world(net)));

    let mut neighbours: Vec<_> = others.iter().map(to_neighbour).collect();
    neighbours.sort_by_cached_key(|neighbour| (kind_rank(&neighbour.label), neighbour.label.text().to_lowercase()));

    if ranges.len() > MOST_RANGES {
        let all_traffic = ranges.iter().flat_map(|(_, traffic)| traffic).copied().collect();
        let label = line(Tone::Plain, count(ranges.len(), "address range"));
        neighbours.push(Neighbour { label, traffic: traffic_text(&all_traffic) });
    } else {
        neighbours.extend(ranges.iter().map(to_neighbour));
    }
    neighbours
}

/// Sorts the world before groups, and groups before prefix lists. A label's tone tells its kind.
fn kind_rank(label: &Line) -> u8 {
    match label.pieces().first().map(|piece| piece.tone) {
        Some(Tone::List) => 2,
        Some(Tone::Group) => 1,
        _ => 0,
    }
}

/// `tcp 22, tcp 443 +3`.
fn traffic_text(traffic: &BTreeSet<Traffic>) -> String {
    let named = some_of(traffic.iter().take(MOST_TRAFFIC), MOST_TRAFFIC);
    if traffic.len() > MOST_TRAFFIC { format!("{named} +{}", traffic.len() - MOST_TRAFFIC) } else { named }
}

/// The drawing of a group and all its neighbours, as wide as it needs to be.
pub fn around(group: &Group, snapshot: &Snapshot) -> Vec<Line> {
    let mut referrers = Vec::new();
    for other in snapshot.groups() {
        if other.id != group.id && other.plain_rules().any(|rule| rule.key.peer.group() == Some(&group.id)) {
            referrers.push(other.id.clone());
        }
    }
    let callers = of(group, Direction::In, &referrers, snapshot);
    let called = of(group, Direction::Out, &referrers, snapshot);

    let label = snapshot.group_label(&group.id);
    let left_width = side_width(&callers).max(label.len() / 2);
    let right_width = side_width(&called).max(label.len() / 2 + 1);
    drawing([&callers, &called], &label, left_width + 1 + right_width, |line, _| line.clone())
}

/// The width that one side of the drawing takes uncut.
fn side_width(side: &[Neighbour]) -> usize {
    side.iter().map(|neighbour| neighbour.label.width() + neighbour.traffic.len() + 8).max().unwrap_or_default()
}

/// Draws a group between its neighbours. `fit` cuts a line to a width.
///
/// ```text
/// bastion ─── tcp 22 ─╮
/// web ───── tcp 8080 ─┤
///                     ▾
///                    app
///                     ╰─ tcp 5432 ─▸ db
/// ```
pub fn drawing(
    [callers, called]: [&[Neighbour]; 2],
    label: &str,
    width: usize,
    fit: impl Fn(&Line, usize) -> Line,
) -> Vec<Line> {
    // The spine is the column of the vertical line. If the two sides do not fit, they shrink in proportion.
    let left = side_width(callers).max(label.len() / 2);
    let right = side_width(called);
    let spine =
        if left + right < width { left + (width - left - right) / 2 } else { width * left / (left + right + 1) };
    let mut lines = Vec::with_capacity(callers.len() + called.len() + 2);

    let left_margin = spine.saturating_sub(left);
    let left_room = spine - left_margin;
    for (index, caller) in callers.iter().enumerate() {
        let caller_label = fit(&caller.label, left_room.saturating_sub(caller.traffic.len() + 5));
        let dashes = "─".repeat(left_room.saturating_sub(caller_label.width() + caller.traffic.len() + 4));
        let joint = if index == 0 { " ─╮" } else { " ─┤" };
        let wire = caller_label.and(Tone::Dim, format!(" {dashes} ")).and(Tone::Plain, &caller.traffic);
        lines.push(wire.and(Tone::Dim, joint).indented(left_margin));
    }
    if !callers.is_empty() {
        lines.push(line(Tone::Dim, "▾").indented(spine));
    }

    let group_name = fit(&name(Tone::Strong, label), width);
    let centred = spine.saturating_sub(group_name.width() / 2);
    let name_margin = centred.min(width.saturating_sub(group_name.width()));
    lines.push(group_name.indented(name_margin));

    let widest_traffic = called.iter().map(|callee| callee.traffic.len()).max().unwrap_or_default();
    for (index, callee) in called.iter().enumerate() {
        let joint = if index + 1 == called.len() { "╰─ " } else { "├─ " };
        let dashes = "─".repeat(1 + widest_traffic - callee.traffic.len());
        let wire = line(Tone::Dim, joint).and(Tone::Plain, &callee.traffic).and(Tone::Dim, format!(" {dashes}▸ "));
        let callee_label = fit(&callee.label, width.saturating_sub(spine + wire.width()));
        lines.push(wire.then(callee_label).indented(spine));
    }
    lines
}
