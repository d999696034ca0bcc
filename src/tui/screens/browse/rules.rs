//! The middle pane: one group's rules, the matches across all groups, or all that guards an instance.

use std::collections::BTreeSet;
use std::sync::Arc;

use ratatui::layout::Rect;

use super::search::Rows;
use super::{Browse, Pane};
use crate::analysis::{exposure, quota};
use crate::engine::{Row, RowRef, Status, Verb, rows};
use crate::model::text::{count, some_of};
use crate::model::{Direction, Group, Interface, time};
use crate::present::{self, Line, Tone, edits, line, name, plain};
use crate::tui::canvas::Canvas;
use crate::tui::fit;
use crate::tui::keymap::Action;
use crate::tui::layout::{inside, split_top};
use crate::tui::table::{Column, Cursor, Order, Sheet, Width};
use crate::tui::world::World;

const COLUMNS: [Column; 9] = [
    Column("", Width::Whole),
    Column("GROUP", Width::Name),
    Column("TRAFFIC", Width::Whole),
    Column("", Width::Spare),
    Column("PEER", Width::Name),
    Column("SEEN", Width::Whole),
    Column("DESCRIPTION", Width::Text),
    Column("", Width::Aside),
    Column("ID", Width::Spare),
];
const GROUP: usize = 1;
const TRAFFIC: usize = 2;
const PEER: usize = 4;
const DESCRIPTION: usize = 6;

pub fn sorted_by(browse: &Browse) -> &'static [usize] {
    if browse.shows_matches() { &[TRAFFIC, PEER, DESCRIPTION, GROUP] } else { &[TRAFFIC, PEER, DESCRIPTION] }
}

/// Inbound comes first in any order: nearly every group lets everything out, and that matches most searches.
pub fn arranged(mut rows: Vec<(&Group, Row)>, order: Order) -> Rows<RowRef> {
    match order.column {
        Some(TRAFFIC) => rows.sort_by_key(|(_, row)| row.rule.key.traffic),
        Some(PEER) => rows.sort_by_key(|(_, row)| &row.rule.key.peer),
        Some(DESCRIPTION) => rows.sort_by_cached_key(|(_, row)| row.rule.description_text().to_lowercase()),
        _ => {}
    }
    if order.is_reversed {
        rows.reverse();
    }
    rows.sort_by_key(|(_, row)| row.rule.key.direction);
    let inbound = rows.partition_point(|(_, row)| row.rule.key.direction == Direction::In);
    (Arc::new(rows.into_iter().map(|(group, row)| (group.id.clone(), row.id())).collect()), vec![0, inbound])
}

/// The line about an instance, which is empty unless one is shown, and the table.
pub fn areas(browse: &Browse, area: Rect) -> (Rect, Rect) {
    split_top(inside(area), u16::from(!browse.guarded().is_empty()))
}

pub fn draw(browse: &Browse, canvas: &mut Canvas, area: Rect) {
    let world = canvas.world;
    let has_focus = browse.pane == Pane::Rules;
    let (above, table) = areas(browse, area);
    canvas.panel(area, title(browse, world), has_focus);
    canvas.row(above, 0, &fit::one(&about_interfaces(browse.guarded(), world), above.width.into(), world));
    if browse.rules.height() == 1 {
        let why = if browse.shows_matches() { "No rule matches." } else { "The rules are not read yet." };
        return canvas.row(table, 0, &line(Tone::Dim, if world.snapshot.groups.is_empty() { "" } else { why }));
    }
    let cells = |row: &RowRef| match world.find(row) {
        Some((group, row)) => cells(browse, world, group, &row),
        None => vec![Line::default(); COLUMNS.len()],
    };
    let cursor = if has_focus { Cursor::Focused } else { Cursor::Hidden };
    let heading = |section| heading(browse, world, Direction::BOTH[section]);
    browse.rules.draw(canvas, Sheet { columns: &COLUMNS, cells: &cells, heading: &heading, cursor });
}

fn title(browse: &Browse, world: &World) -> Line {
    let search = line(
        Tone::Accent,
        if browse.query_text.is_empty() { String::new() } else { format!("  /{}", browse.query_text) },
    );
    if let Some(first) = browse.guarded().first() {
        return line(Tone::Strong, "What guards ")
            .then(name(Tone::Strong, world.snapshot.holder_of(first)))
            .then(search);
    }
    if let Some(found) = browse.results.matches.as_ref().filter(|_| browse.shows_matches()) {
        let sum = format!("{} in {}", count(browse.rules.rows().len(), "rule"), count(found.by_group.len(), "group"));
        return line(Tone::Strong, sum)
            .then(search)
            .and(Tone::Dim, if found.is_guess { "  by similar names" } else { "" });
    }
    let Some(group) = browse.group_in(world) else { return line(Tone::Strong, "Rules") };
    let id = if group.id.is_staged() { "new" } else { group.id.as_str() };
    name(Tone::Strong, world.snapshot.group_label(&group.id)).then(search).and(Tone::Dim, format!("  {id}"))
}

fn about_interfaces(interfaces: &[Interface], world: &World) -> Line {
    let sets: BTreeSet<_> = interfaces.iter().map(|eni| BTreeSet::from_iter(&eni.groups)).collect();
    let groups = count(sets.first().map_or(0, BTreeSet::len), "group");
    match interfaces {
        [only] => {
            let public = some_of(only.public_addresses.iter().map(|address| format!("  public {address}")), 1);
            plain(format!("{groups} on {}", some_of(&only.addresses, 1)))
                .and(Tone::Warning, public)
                .and(Tone::Dim, format!("  {}", only.instance.as_deref().unwrap_or(only.id.as_str())))
        }
        _ if sets.len() <= 1 => plain(format!("The same {groups} on {}", count(interfaces.len(), "interface"))),
        _ => {
            let key = world.keymap.key(Action::Instances);
            line(
                Tone::Warning,
                format!("{} interfaces, not all with the same groups; {key} picks one", interfaces.len()),
            )
        }
    }
}

/// With how full a group's direction will be once the staged edits are applied.
fn heading(browse: &Browse, world: &World, direction: Direction) -> Line {
    let title = line(Tone::Strong, direction.pick("Inbound", "Outbound"));
    if let Some((rows, sections)) =
        browse.results.matches.as_ref().filter(|_| browse.shows_matches()).map(|found| &found.rows)
    {
        let inbound = sections.last().copied().unwrap_or_default();
        return title.and(Tone::Dim, format!(" {}", direction.pick(inbound, rows.len() - inbound)));
    }
    let Some(group) = browse.group_in(world) else { return title };
    let rows = rows(group, world.changeset.of(&group.id));
    let used = quota::fullest(rows.iter().filter_map(Row::result), direction, &world.snapshot);
    let limit = quota::limit(group, &world.snapshot, &world.policy);
    let (tone, word) = match u64::from(used) * 10 / u64::from(limit.rules.max(1)) {
        _ if used > limit.rules => (Tone::Danger, " over the quota; :compact may help"),
        9.. => (Tone::Warning, " nearly full"),
        _ => (Tone::Dim, ""),
    };
    let has_list = rows
        .iter()
        .filter_map(Row::result)
        .any(|rule| rule.key.direction == direction && rule.key.peer.prefix_list().is_some());
    title
        .and(tone, format!(" {used}/{}{}{word}", limit.rules, if limit.is_known { "" } else { " assumed" }))
        .and(Tone::Dim, if has_list { "  a list counts as its size" } else { "" })
}

fn cells(browse: &Browse, world: &World, group: &Group, row: &Row) -> Vec<Line> {
    let rule = row.rule;
    let snapshot = &*world.snapshot;
    let is_in_conflict =
        row.edit.is_some_and(|edit| world.conflicts.iter().any(|conflict| conflict.edit.id() == edit.id()));
    let is_risky = row.result().is_some() && exposure::is_risky(&rule.key, snapshot, &world.policy);
    let (tone, sign) = match row.status() {
        _ if is_in_conflict => (Tone::Danger, line(Tone::Danger, "×")),
        Status::Unchanged => (Tone::Plain, line(Tone::Danger, if is_risky { "!" } else { " " })),
        Status::Added => (Tone::Added, edits::sign(Verb::Add)),
        Status::Changed => (Tone::Changed, edits::sign(Verb::Change)),
        Status::Removed => (Tone::Removed, edits::sign(Verb::Remove)),
    };
    let peer = match present::peer(rule, &group.id, snapshot) {
        peer if is_risky => peer.in_tone(Tone::Danger),
        peer if tone == Tone::Plain => peer,
        peer => peer.in_tone(tone),
    };
    let state = match rule.tags.expiry() {
        Some(expiry) if expiry <= world.now => line(Tone::Danger, "overdue"),
        Some(expiry) => line(Tone::Warning, time::time_left(expiry, world.now)),
        None if row.live.is_some_and(|live| live.rule.key == rule.key && snapshot.is_stale(live)) => {
            line(Tone::Warning, "stale")
        }
        None => Line::default(),
    };
    vec![
        sign,
        if browse.shows_matches() { name(tone, snapshot.group_label(&group.id)) } else { Line::default() },
        line(tone, rule.key.traffic.to_string()),
        line(Tone::Dim, rule.key.traffic.common_name().unwrap_or_default()),
        peer,
        world.use_of(group, row).map(|usage| present::flows::seen(usage, world.now)).unwrap_or_default(),
        line(tone, rule.description_text()),
        state.and(Tone::Danger, if is_risky && row.edit.is_some() { "!" } else { "" }),
        line(Tone::Dim, row.live.and_then(|live| live.id.named()).unwrap_or_default()),
    ]
}
