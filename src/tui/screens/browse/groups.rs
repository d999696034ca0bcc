//! The left pane: the groups under their VPCs.

use std::sync::Arc;

use ratatui::layout::Rect;

use super::search::Rows;
use super::{Browse, Entry, Pane};
use crate::model::text::some_of;
use crate::model::{Direction, Group, Snapshot};
use crate::present::{Line, Tone, line, name, plain};
use crate::tui::canvas::Canvas;
use crate::tui::table::{Column, Cursor, Order, Sheet, Width};
use crate::tui::world::World;

const COLUMNS: [Column; 4] =
    [Column("", Width::Whole), Column("NAME", Width::Name), Column("IN", Width::Number), Column("OUT", Width::Number)];
pub const SORTED_BY: [usize; 2] = [2, 3];
/// What the pane takes besides the names.
pub const FRAME: usize = 16;
/// What the counts take of that.
pub const COUNTS: u16 = 7;

/// `groups` are in the order of their names.
pub fn arranged(mut groups: Vec<&Group>, has_matches: bool, order: Order, snapshot: &Snapshot) -> Rows<Entry> {
    if let Some(column) = order.column {
        let direction = if column == SORTED_BY[0] { Direction::In } else { Direction::Out };
        groups.sort_by_cached_key(|group| group.rule_count(direction));
    }
    if order.is_reversed {
        groups.reverse();
    }
    groups.sort_by_cached_key(|group| (snapshot.vpc_label(group).to_lowercase(), &group.vpc));
    let mut entries = Vec::from_iter(has_matches.then_some(Entry::Matches));
    let mut sections = Vec::new();
    for of_vpc in groups.chunk_by(|a, b| a.vpc == b.vpc) {
        sections.push(entries.len());
        entries.extend(of_vpc.iter().map(|group| Entry::Group(group.id.clone())));
    }
    (Arc::new(entries), sections)
}

pub fn draw(browse: &Browse, canvas: &mut Canvas, area: Rect) {
    let world = canvas.world;
    let has_focus = browse.pane == Pane::Groups;
    let shown =
        browse.results.matches.as_ref().map(|found| format!("{} of ", found.by_group.len())).unwrap_or_default();
    let title = line(Tone::Strong, "Groups").and(Tone::Dim, format!(" {shown}{}", world.snapshot.groups.len()));
    canvas.panel(area, title, has_focus);
    let group_of = |entry: &Entry| if let Entry::Group(id) = entry { world.snapshot.group(id) } else { None };
    let cells = |entry: &Entry| match group_of(entry) {
        Some(group) => cells(browse, world, group, browse.shows_counts(world.body())),
        None => vec![
            plain(" "),
            line(Tone::Strong, if *entry == Entry::Matches { "All matches" } else { "" }),
            plain(""),
            plain(""),
        ],
    };
    let heading = |section: usize| {
        let (entries, sections) = &browse.results.entries;
        let Some(group) = group_of(&entries[sections[section]]) else { return Line::default() };
        let ranges = world.snapshot.vpc_of(group).map(|vpc| some_of(vpc.cidrs.first(), 1)).unwrap_or_default();
        let label = name(Tone::Strong, world.snapshot.vpc_label(group));
        if label.width() + ranges.len() + 6 <= area.width.into() {
            label.and(Tone::Dim, format!("  {ranges}"))
        } else {
            label
        }
    };
    let cursor = if has_focus { Cursor::Focused } else { Cursor::Resting };
    browse.groups.draw(canvas, Sheet { columns: &COLUMNS, cells: &cells, heading: &heading, cursor });
}

fn cells(browse: &Browse, world: &World, group: &Group, with_counts: bool) -> Vec<Line> {
    let (tone, sign) = match world.changeset.of(&group.id) {
        _ if group.id.is_staged() => (Tone::Added, "+"),
        [_, ..] if world.changeset.deletes(&group.id) => (Tone::Removed, "-"),
        [_, ..] => (Tone::Changed, "*"),
        [] if browse.results.survey.risky_groups.contains(&group.id) => (Tone::Danger, "!"),
        [] => (Tone::Plain, " "),
    };
    let rules = |direction| match group.rule_count(direction) {
        _ if !with_counts => Line::default(),
        number => line(Tone::Dim, number.map_or("…".to_owned(), |number| number.to_string())),
    };
    let label = name(if tone == Tone::Danger { Tone::Plain } else { tone }, &group.name);
    vec![line(tone, sign), label, rules(Direction::In), rules(Direction::Out)]
}
