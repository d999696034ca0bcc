//! The right pane: one group's rules under their directions, or the matches across all groups.

use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::{Browse, Pane};
use crate::analysis::{exposure, quota};
use crate::engine::{Row, Status, rows};
use crate::model::text::count;
use crate::model::{Direction, Group, Traffic, time};
use crate::present::{Line, Tone, line, plain};
use crate::tui::canvas::Canvas;
use crate::tui::document::fit_text;
use crate::tui::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Heading(Direction),
    Row(usize),
}

/// Maps between rows and the pane's lines, some of which are headings.
pub struct Slots {
    rows: usize,
    /// How many rows are inbound, when there are headings.
    inbound: Option<usize>,
}

impl Slots {
    pub fn of(browse: &Browse, world: &World) -> Self {
        let has_headings = !browse.shows_matches() && browse.group_in(world).is_some_and(|group| group.rules.is_read());
        let is_inbound = |row: &_| world.find(row).is_some_and(|(_, row)| row.rule.key.direction == Direction::In);
        Self { rows: browse.rows.len(), inbound: has_headings.then(|| browse.rows.partition_point(is_inbound)) }
    }

    pub fn at(&self, line: usize) -> Option<Slot> {
        let row = match self.inbound {
            None => line,
            Some(_) if line == 0 => return Some(Slot::Heading(Direction::In)),
            Some(inbound) if line == inbound + 1 => return Some(Slot::Heading(Direction::Out)),
            Some(inbound) => line - if line <= inbound { 1 } else { 2 },
        };
        (row < self.rows).then_some(Slot::Row(row))
    }

    /// The line of a row, and how many lines there are.
    pub fn line_of(&self, row: usize) -> (usize, usize) {
        self.inbound.map_or((row, self.rows), |inbound| (row + if row < inbound { 1 } else { 2 }, self.rows + 2))
    }
}

/// The texts of a row's columns.
struct Cells {
    sign: (Tone, &'static str),
    place: String,
    traffic: String,
    service: &'static str,
    peer: String,
    description: String,
    flag: (Tone, String),
}

pub fn draw(browse: &Browse, canvas: &mut Canvas, area: Rect) {
    let world = canvas.world;
    let has_focus = browse.pane == Pane::Rules;
    let inner = canvas.panel(area, rules_title(browse, world), has_focus);
    let slots = Slots::of(browse, world);
    let visible: Vec<Slot> = (browse.row_offset..).take(inner.height.into()).map_while(|line| slots.at(line)).collect();
    let cells_of = |slot: &Slot| {
        if let Slot::Row(index) = slot {
            world.find(&browse.rows[*index]).map(|(group, row)| cells(browse, world, group, &row))
        } else {
            None
        }
    };
    let cells: Vec<Option<Cells>> = visible.iter().map(cells_of).collect();
    let lines = table(&cells, inner.width.into());
    for (index, (slot, text)) in visible.into_iter().zip(&lines).enumerate() {
        match slot {
            Slot::Heading(direction) => canvas.row(inner, index, &heading(browse, world, direction)),
            Slot::Row(row) if row == browse.cursor && has_focus => canvas.selected_row(inner, index, text, true),
            Slot::Row(_) => canvas.row(inner, index, text),
        }
        if matches!(slot, Slot::Row(row) if browse.marks.contains(&browse.rows[row])) {
            canvas.margin_sign(inner, index, &line(Tone::Strong, "●"));
        }
    }
    if lines.is_empty() {
        let why = if browse.shows_matches() { "No rule matches." } else { "The rules are not read yet." };
        canvas.row(inner, 0, &line(Tone::Dim, if world.snapshot.groups.is_empty() { "" } else { why }));
    }
    canvas.position(inner, browse.row_offset, slots.line_of(0).1);
}

fn rules_title(browse: &Browse, world: &World) -> Line {
    let search = if browse.query_text.is_empty() { String::new() } else { format!("  /{}", browse.query_text) };
    if browse.shows_matches() {
        let how = format!("  by {:?}{}", browse.sort, if browse.results.is_fuzzy { ", similar names" } else { "" })
            .to_lowercase();
        let groups = count(browse.results.entries.len().saturating_sub(1), "group");
        return line(Tone::Strong, format!("{} in {groups}", count(browse.rows.len(), "rule")))
            .and(Tone::Changed, search)
            .and(Tone::Dim, how);
    }
    let Some(group) = browse.group_in(world) else { return line(Tone::Strong, "Rules") };
    let id = if group.id.is_staged() { "new" } else { group.id.as_str() };
    line(Tone::Strong, &group.name)
        .and(Tone::Changed, search)
        .and(Tone::Dim, format!("  {id}  {}", world.snapshot.vpc_label(group)))
}

/// With how full the direction will be once the staged edits are applied.
fn heading(browse: &Browse, world: &World, direction: Direction) -> Line {
    let title = line(Tone::Strong, direction.pick("Inbound", "Outbound"));
    let Some(group) = browse.group_in(world) else { return title };
    let rows = rows(group, world.changeset.of(&group.id));
    let used = quota::fullest(rows.iter().filter_map(Row::result), direction, &world.snapshot);
    let limit = quota::limit(group, &world.snapshot, &world.policy);
    let (tone, word) = match u64::from(used) * 10 / u64::from(limit.rules.max(1)) {
        _ if used > limit.rules => (Tone::Danger, " over the quota"),
        9.. => (Tone::Warning, " nearly full"),
        _ => (Tone::Dim, ""),
    };
    title.and(tone, format!(" {used}/{}{}{word}", limit.rules, if limit.is_known { "" } else { " assumed" }))
}

fn cells(browse: &Browse, world: &World, group: &Group, row: &Row) -> Cells {
    let rule = row.rule;
    let is_in_conflict =
        row.edit.is_some_and(|edit| world.conflicts.iter().any(|conflict| conflict.edit.id() == edit.id()));
    let sign = match row.status() {
        _ if is_in_conflict => (Tone::Danger, "× "),
        Status::Unchanged => (Tone::Plain, "  "),
        Status::Added => (Tone::Added, "+ "),
        Status::Changed => (Tone::Changed, "~ "),
        Status::Removed => (Tone::Removed, "- "),
    };
    let old_description = row
        .live
        .map(|live| live.rule.description_text())
        .filter(|old| *old != rule.description_text() && !old.is_empty());
    let risk = if exposure::is_risky(&rule.key, &world.snapshot, &world.policy) { "!" } else { "" };
    let flag = match rule.tags.expiry() {
        Some(expiry) if expiry <= world.now => (Tone::Danger, format!("overdue{risk}")),
        Some(expiry) => (Tone::Warning, time::time_left(expiry, world.now) + risk),
        None if row.live.is_some_and(|live| live.rule.key == rule.key && world.snapshot.is_stale(live)) => {
            (Tone::Warning, "stale".to_owned())
        }
        None => (Tone::Danger, risk.to_owned()),
    };
    Cells {
        sign,
        place: if browse.shows_matches() { format!("{:<3} {}", rule.key.direction, group.name) } else { String::new() },
        traffic: if rule.key.traffic == Traffic::All { "all traffic".to_owned() } else { rule.key.traffic.to_string() },
        service: rule.key.traffic.common_name().unwrap_or_default(),
        peer: world.snapshot.peer_label(rule, &group.id),
        description: old_description.map(|old| format!("{old} -> ")).unwrap_or_default() + rule.description_text(),
        flag,
    }
}

/// Columns as wide as their widest visible cell. When that is too wide, service names go first, then the peer is cut.
fn table(cells: &[Option<Cells>], width: usize) -> Vec<Line> {
    let widest = |of: fn(&Cells) -> &str| {
        cells
            .iter()
            .flatten()
            .map(|cells| of(cells).width())
            .max()
            .filter(|width| *width > 0)
            .map_or(0, |width| width + 1)
    };
    let gap = usize::from(width > 70);
    let (place, traffic) = (widest(|cells| &cells.place).min(width / 4 + 2), widest(|cells| &cells.traffic));
    let remarks = cells
        .iter()
        .flatten()
        .map(|cells| cells.description.width() + cells.flag.1.width() + 1)
        .max()
        .unwrap_or_default();
    let room = width.saturating_sub(2 + place + traffic + remarks.min(width * 2 / 5));
    let peer = (widest(|cells| &cells.peer) + gap).min(room.max(19));
    let service =
        Some(widest(|cells| cells.service) + gap).filter(|service| service + peer <= room).unwrap_or_default();
    let column = |text: &str, width: usize| if width == 0 { String::new() } else { fit_text(text, width - 1) + " " };
    let row = |cells: &Cells| {
        let (tone, flag) = (cells.sign.0, &cells.flag.1);
        let rest = width.saturating_sub(2 + place + traffic + service + peer + flag.width());
        plain("")
            .and(tone, cells.sign.1)
            .and(tone, column(&cells.place, place) + &column(&cells.traffic, traffic))
            .and(Tone::Dim, column(cells.service, service))
            .and(
                tone,
                column(&cells.peer, peer)
                    + &if flag.is_empty() {
                        fit_text(&cells.description, rest)
                    } else {
                        column(&cells.description, rest)
                    },
            )
            .and(cells.flag.0, flag)
    };
    cells.iter().map(|cells| cells.as_ref().map(row).unwrap_or_default()).collect()
}
