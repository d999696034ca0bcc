//! The left pane: the groups under their VPCs.

use std::sync::Arc;

use ratatui::layout::Rect;

use super::search::{Matches, SectionedRows};
use super::{Browse, BrowsePane, GroupsPaneRow};
use crate::commands::table::{Column, Width};
use crate::model::text::some_of;
use crate::model::{Direction, Group, Snapshot};
use crate::present::{Line, Tone, line, name, plain};
use crate::tui::canvas::{Canvas, FocusState};
use crate::tui::state::AppState;
use crate::tui::table::{CursorStyle, SortOrder, TableContent};

const COLUMNS: [Column; 4] =
    [Column("", Width::Whole), Column("NAME", Width::Name), Column("IN", Width::Number), Column("OUT", Width::Number)];
const INBOUND: usize = 2;
const OUTBOUND: usize = 3;
pub const SORTED_BY: [usize; 2] = [INBOUND, OUTBOUND];
/// The width that the pane takes besides the names.
pub const FRAME_WIDTH: usize = 16;
/// How much of that the rule counts take.
pub const COUNTS_WIDTH: u16 = 7;

/// The pane's rows, with a section for each VPC. A search lists only the groups that it found, after a row for all
/// matches.
pub fn arranged(snapshot: &Snapshot, matches: Option<&Matches>, order: SortOrder) -> SectionedRows<GroupsPaneRow> {
    let mut groups = snapshot.groups_by_name();
    let mut entries = Vec::new();
    if let Some(matches) = matches {
        groups.retain(|group| matches.by_group.contains_key(&group.id));
        entries.push(GroupsPaneRow::Matches);
    }

    if let Some(column) = order.column {
        let direction = if column == INBOUND { Direction::In } else { Direction::Out };
        groups.sort_by_cached_key(|group| group.rule_count(direction));
    }
    if order.is_reversed {
        groups.reverse();
    }
    groups.sort_by_cached_key(|group| (snapshot.vpc_label(group).to_lowercase(), &group.vpc));

    let mut sections = Vec::new();
    for same_vpc in groups.chunk_by(|a, b| a.vpc == b.vpc) {
        sections.push(entries.len());
        entries.extend(same_vpc.iter().map(|group| GroupsPaneRow::Group(group.id.clone())));
    }
    SectionedRows { keys: Arc::new(entries), sections }
}

pub fn draw(browse: &Browse, canvas: &mut Canvas, area: Rect) {
    if area.is_empty() {
        return;
    }
    let app = canvas.app;
    let focus = FocusState::of(BrowsePane::Groups, browse.pane);
    canvas.panel(area, title(browse, app), focus);

    let shows_counts = browse.shows_counts(app.body());
    let cells = |entry: &GroupsPaneRow| {
        let Some(group) = group_of(entry, app) else {
            let label = if *entry == GroupsPaneRow::Matches { "All matches" } else { "" };
            return vec![plain(" "), line(Tone::Strong, label), Line::default(), Line::default()];
        };
        let [sign, name] = sign_and_name(browse, app, group);
        if shows_counts {
            vec![sign, name, rule_count(group, Direction::In), rule_count(group, Direction::Out)]
        } else {
            vec![sign, name, Line::default(), Line::default()]
        }
    };
    let heading = |section| vpc_heading(browse, app, section, area.width.into());
    let cursor = if focus.is_focused() { CursorStyle::Focused } else { CursorStyle::Unfocused };
    browse.groups.draw(canvas, TableContent { columns: &COLUMNS, cells: &cells, heading: &heading, cursor });
}

fn title(browse: &Browse, app: &AppState) -> Line {
    let total = app.snapshot.groups.len();
    let numbers = match &browse.results.matches {
        Some(matches) => format!(" {} of {total}", matches.by_group.len()),
        None => format!(" {total}"),
    };
    line(Tone::Strong, "Groups").and(Tone::Dim, numbers)
}

fn group_of<'a>(entry: &GroupsPaneRow, app: &'a AppState) -> Option<&'a Group> {
    match entry {
        GroupsPaneRow::Group(id) => app.snapshot.group(id),
        GroupsPaneRow::Matches => None,
    }
}

/// The VPC's name, and its first CIDR if the pane has room for it.
fn vpc_heading(browse: &Browse, app: &AppState, section: usize, pane_width: usize) -> Line {
    let entries = &browse.results.entries;
    let first_entry = &entries.keys[entries.sections[section]];
    let Some(group) = group_of(first_entry, app) else { return Line::default() };

    let label = name(Tone::Strong, app.snapshot.vpc_label(group));
    let cidr = app.snapshot.vpc_of(group).map(|vpc| some_of(vpc.cidrs.first(), 1)).unwrap_or_default();
    // The border, the padding and the gap take six columns.
    let has_room = label.width() + cidr.len() + 6 <= pane_width;
    if has_room { label.and(Tone::Dim, format!("  {cidr}")) } else { label }
}

fn sign_and_name(browse: &Browse, app: &AppState, group: &Group) -> [Line; 2] {
    let has_edits = !app.changeset.of(&group.id).is_empty();
    let cells = |tone, sign| [line(tone, sign), name(tone, &group.name)];
    if group.id.is_staged() {
        cells(Tone::Added, "+")
    } else if has_edits && app.changeset.deletes(&group.id) {
        cells(Tone::Removed, "-")
    } else if has_edits {
        cells(Tone::Changed, "*")
    } else if browse.results.stats.risky_groups.contains(&group.id) {
        [line(Tone::Danger, "!"), name(Tone::Plain, &group.name)]
    } else {
        cells(Tone::Plain, " ")
    }
}

fn rule_count(group: &Group, direction: Direction) -> Line {
    match group.rule_count(direction) {
        Some(number) => line(Tone::Dim, number.to_string()),
        None => line(Tone::Dim, "…"),
    }
}
