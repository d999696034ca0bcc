//! The third pane: what there is to know of a group, and what surrounds it.

use std::cmp::Reverse;
use std::collections::HashSet;

use ratatui::layout::Rect;

use crate::analysis::audit;
use crate::model::text::some_of;
use crate::model::{AccountId, Direction, Group, Interface, time};
use crate::present::neighbours::Neighbour;
use crate::present::{Line, Tone, edits, flows, line, name, plain};
use crate::tui::canvas::Canvas;
use crate::tui::document::wrapped;
use crate::tui::fit;
use crate::tui::world::World;

/// More than a pane can show.
const MOST_ITEMS: usize = 60;
const TOP_PEERS: usize = 5;

struct Section {
    title: Line,
    rows: Vec<Line>,
}

/// What the sections are made with.
struct Surroundings<'a> {
    world: &'a World,
    width: u16,
}

/// `neighbours` are those that call the group and those that it calls, if they are at hand.
pub fn draw(canvas: &mut Canvas, area: Rect, group: &Group, neighbours: Option<[Vec<Neighbour>; 2]>) {
    let world = canvas.world;
    let inner = canvas.panel(area, name(Tone::Strong, world.snapshot.group_label(&group.id)), false);
    if inner.is_empty() {
        return;
    }
    let around = Surroundings { world, width: inner.width };
    let mut sections = vec![
        Section { title: Line::default(), rows: wrapped(&about_group(world, group), inner.width) },
        around.interfaces(group),
        around.findings(group),
        around.last_change(group),
    ];
    sections.splice(2..2, around.traffic(group));
    if let Some([callers, called]) = neighbours {
        let sides = [("Neighbours that call it", callers), ("Neighbours that it calls", called)];
        sections.splice(2..2, sides.map(|(title, side)| around.neighbours(title, side)));
    }
    let room = usize::from(inner.height).saturating_sub(2 * (sections.len() - 1));
    let heights = fit::shares(&sections.iter().map(|section| section.rows.len()).collect::<Vec<_>>(), room);
    let rows = sections.into_iter().zip(heights).flat_map(|(Section { title, mut rows }, height)| {
        if rows.len() > height {
            rows.splice(height.saturating_sub(1).., (height > 0).then(|| line(Tone::Dim, "…")));
        }
        let heading = (title.width() > 0).then(|| [Line::default(), title]);
        heading.into_iter().flatten().chain(rows)
    });
    canvas.rows(inner, &Vec::from_iter(rows));
}

impl Surroundings<'_> {
    /// `total` counts the items, of which the rows may show only the first.
    fn section(&self, title: &str, total: usize, rows: Vec<Line>, if_none: &str) -> Section {
        let title =
            line(Tone::Strong, title).and(Tone::Dim, if total > 0 { format!(" {total}") } else { String::new() });
        Section { title, rows: if rows.is_empty() { vec![line(Tone::Dim, if_none)] } else { rows } }
    }

    /// Names on the left, and a remark on each at the right.
    fn pairs(&self, pairs: Vec<(Line, Line)>) -> Vec<Line> {
        let width = usize::from(self.width);
        let right = pairs.iter().map(|(_, remark)| remark.width()).max().unwrap_or_default().min(width / 2);
        let left = width.saturating_sub(right + 2);
        let names = fit::column(&pairs.iter().map(|(name, _)| (name, left)).collect::<Vec<_>>(), self.world);
        let join = |(name, (_, remark)): (Line, &(Line, Line))| {
            let remark = fit::one(remark, right, self.world);
            let padding = width.saturating_sub(name.width() + remark.width());
            name.then(remark.indented(padding))
        };
        names.into_iter().zip(&pairs).map(join).collect()
    }

    fn interfaces(&self, group: &Group) -> Section {
        let snapshot = &self.world.snapshot;
        let found = self.world.snapshot.interfaces_of(&group.id);
        let pair = |interface: &&Interface| {
            let address = match interface.public_addresses.first() {
                Some(public) => line(Tone::Warning, format!("public {public}")),
                None => line(Tone::Dim, some_of(interface.addresses.first(), 1)),
            };
            (name(Tone::Plain, snapshot.holder_of(interface)), address)
        };
        let mut pairs: Vec<_> = found.iter().flatten().take(MOST_ITEMS).map(pair).collect();
        pairs.sort_by_cached_key(|(name, address)| (name.text(), address.text()));
        let if_none = if found.is_some() { "none" } else { "unknown" };
        self.section("Instances and interfaces", found.map_or(0, |found| found.len()), self.pairs(pairs), if_none)
    }

    fn neighbours(&self, title: &str, neighbours: Vec<Neighbour>) -> Section {
        let pairs = neighbours.into_iter().take(MOST_ITEMS).map(|one| (one.label, line(Tone::Dim, one.traffic)));
        self.section(title, 0, self.pairs(pairs.collect()), "nobody")
    }

    /// Those that opened the most, by the rule that admitted the most of each.
    fn traffic(&self, group: &Group) -> Option<Section> {
        let seen = self.world.verdicts.0.get(&group.id)?;
        let inbound = group.live_rules().iter().filter(|live| live.rule.key.direction == Direction::In);
        let mut peers: Vec<_> =
            inbound.filter_map(|live| seen.get(&live.id)).flat_map(|usage| usage.top_peers.iter().copied()).collect();
        peers.sort_by_key(|(peer, records)| (Reverse(*records), *peer));
        let mut shown = HashSet::new();
        let top = flows::top_peers(
            peers.into_iter().filter(|(peer, _)| shown.insert(*peer)).take(TOP_PEERS),
            &self.world.snapshot,
        );
        let pairs = top.into_iter().map(|(peer, records)| (plain(peer), line(Tone::Dim, records)));
        let window = seen.values().filter_map(|usage| usage.window).max_by_key(|window| window.hours)?;
        let title = format!("Top callers in {}", window.length_text());
        Some(self.section(&title, 0, self.pairs(pairs.collect()), "none were seen"))
    }

    fn findings(&self, group: &Group) -> Section {
        let World { snapshot, policy, now, .. } = self.world;
        let mut issues = audit::of_rules(group, snapshot, policy, *now);
        issues.extend(audit::idle(group, &self.world.verdicts, snapshot, *now));
        issues.sort_by_key(|issue| audit::CODES.iter().position(|code| *code == issue.finding.code));
        let lines = issues.iter().take(MOST_ITEMS).map(|issue| {
            let rule = issue.finding.rule.as_ref().map(|rule| format!("{}: ", snapshot.rule_label(rule, &group.id)));
            crate::present::audit::remark(issue, &(rule.unwrap_or_default() + &issue.finding.message))
        });
        let if_none = if group.rules.is_read() { "none in its rules" } else { "unknown" };
        self.section("Findings", issues.len(), wrapped(&Vec::from_iter(lines), self.width), if_none)
    }

    fn last_change(&self, group: &Group) -> Section {
        let lines = self.world.last_changes.get(&(&group.id).into()).map(|last| {
            let reason = last.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            let run = plain(format!("Run {}, {} ago{reason}", last.run, time::between(last.at, self.world.now)));
            let changes =
                last.changes.iter().take(MOST_ITEMS).map(|change| edits::change(change, &self.world.snapshot));
            wrapped(&[run].into_iter().chain(changes).collect::<Vec<_>>(), self.width)
        });
        self.section("Last run", 0, lines.unwrap_or_default(), "none from this machine")
    }
}

pub fn fact(name: &str, value: impl AsRef<str>) -> Line {
    line(Tone::Dim, format!("{name} ")).and(Tone::Plain, value)
}

pub fn about_group(world: &World, group: &Group) -> Vec<Line> {
    let snapshot = &*world.snapshot;
    let edits = world.changeset.of(&group.id).iter().filter(|edit| edit.change.group_op().is_some());
    let mut lines: Vec<Line> = edits.map(|edit| edits::change(&edit.change, snapshot)).collect();
    lines.push(plain(&group.description));
    let is_foreign = |owner: &&AccountId| snapshot.account.as_ref().is_some_and(|account| account != *owner);
    lines.extend(
        group
            .owner
            .as_ref()
            .filter(is_foreign)
            .map(|owner| line(Tone::Warning, format!("owned by account {owner}, so it cannot be edited here"))),
    );
    lines.extend(group.automation().map(|tool| fact("managed by", tool)));
    lines.extend((!group.tags.is_empty()).then(|| fact("tags", group.tags.to_string())));
    lines.extend(group.vpc.as_ref().map(|vpc| {
        fact(
            "in",
            format!("{vpc} {}", snapshot.vpc_of(group).map(|vpc| some_of(vpc.cidrs.first(), 1)).unwrap_or_default()),
        )
    }));
    lines
}
