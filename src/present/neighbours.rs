//! A group and its neighbours, as lists and as a drawing.

use std::collections::BTreeSet;

use super::{Line, Tone, line, name, peer};
use crate::analysis::exposure::is_world;
use crate::analysis::neighbours::links;
use crate::model::text::{count, some_of};
use crate::model::{Direction, Group, GroupId, Peer, Rule, RuleKey, Snapshot, Traffic};

/// More address ranges than this are one neighbour.
const MOST_RANGES: usize = 3;

pub struct Neighbour {
    pub label: Line,
    pub traffic: String,
}

/// The world first, then groups, prefix lists and other addresses.
pub fn of(group: &Group, direction: Direction, referrers: &[GroupId], snapshot: &Snapshot) -> Vec<Neighbour> {
    let words = |traffic: &BTreeSet<Traffic>| {
        let more = if traffic.len() > 2 { format!(" +{}", traffic.len() - 2) } else { String::new() };
        some_of(traffic.iter().take(2), 2) + &more
    };
    let neighbour = |(other, traffic): &(Peer, BTreeSet<Traffic>)| {
        let rule = Rule::new(RuleKey { direction, traffic: Traffic::All, peer: other.clone() });
        Neighbour { label: peer(&rule, &group.id, snapshot), traffic: words(traffic) }
    };
    let all = links(group, direction, referrers, snapshot).into_iter();
    let (ranges, others): (Vec<_>, Vec<_>) =
        all.partition(|(peer, _)| matches!(peer, Peer::Net(net) if !is_world(net)));
    let mut neighbours: Vec<_> = others.iter().map(neighbour).collect();
    neighbours.sort_by_cached_key(|Neighbour { label, .. }| {
        let tone = label.pieces().first().map(|piece| piece.tone);
        (tone == Some(Tone::List), tone == Some(Tone::Group), label.text().to_lowercase())
    });
    if ranges.len() > MOST_RANGES {
        let traffic = words(&ranges.iter().flat_map(|(_, traffic)| traffic).copied().collect());
        neighbours.push(Neighbour { label: line(Tone::Plain, count(ranges.len(), "address range")), traffic });
    } else {
        neighbours.extend(ranges.iter().map(neighbour));
    }
    neighbours
}

/// The whole drawing, as wide as it needs to be.
pub fn around(group: &Group, snapshot: &Snapshot) -> Vec<Line> {
    let names_it = |other: &&Group| {
        other.id != group.id && other.plain_rules().any(|rule| rule.key.peer.group() == Some(&group.id))
    };
    let referrers = Vec::from_iter(snapshot.groups().filter(names_it).map(|other| other.id.clone()));
    let label = snapshot.group_label(&group.id);
    let [callers, called] = Direction::BOTH.map(|direction| of(group, direction, &referrers, snapshot));
    let width = need(&callers).max(label.len() / 2) + need(&called).max(label.len() / 2 + 1) + 1;
    drawing([&callers, &called], &label, width, |line, _| line.clone())
}

fn need(side: &[Neighbour]) -> usize {
    side.iter().map(|one| one.label.width() + one.traffic.len() + 8).max().unwrap_or_default()
}

/// Those that call it above on the left, and those that it calls below on the right. `fit` makes a line that narrow.
pub fn drawing(
    [callers, called]: [&[Neighbour]; 2],
    label: &str,
    width: usize,
    fit: impl Fn(&Line, usize) -> Line,
) -> Vec<Line> {
    let left = need(callers).max(label.len() / 2);
    let right = need(called);
    let spine =
        if left + right < width { left + (width - left - right) / 2 } else { width * left / (left + right + 1) };
    let start = spine.saturating_sub(left);
    let caller = |(index, one): (usize, &Neighbour)| {
        let label = fit(&one.label, (spine - start).saturating_sub(one.traffic.len() + 5));
        let dashes = (spine - start).saturating_sub(label.width() + one.traffic.len() + 4);
        let wire = label.and(Tone::Dim, format!(" {} ", "─".repeat(dashes))).and(Tone::Plain, &one.traffic);
        wire.and(Tone::Dim, if index == 0 { " ─╮" } else { " ─┤" }).indented(start)
    };
    let widest = called.iter().map(|one| one.traffic.len()).max().unwrap_or_default();
    let callee = |(index, one): (usize, &Neighbour)| {
        let wire = line(Tone::Dim, if index + 1 == called.len() { "╰─ " } else { "├─ " })
            .and(Tone::Plain, &one.traffic)
            .and(Tone::Dim, format!(" {}▸ ", "─".repeat(1 + widest - one.traffic.len())));
        let label = fit(&one.label, width.saturating_sub(spine + wire.width()));
        wire.then(label).indented(spine)
    };
    let middle = fit(&name(Tone::Strong, label), width);
    let margin = spine.saturating_sub(middle.width() / 2).min(width.saturating_sub(middle.width()));
    let arrow = (!callers.is_empty()).then(|| line(Tone::Dim, "▾").indented(spine));
    let above = callers.iter().enumerate().map(caller).chain(arrow);
    above.chain([middle.indented(margin)]).chain(called.iter().enumerate().map(callee)).collect()
}
