//! The left pane.

use ratatui::layout::Rect;

use super::{Browse, Entry, Pane};
use crate::model::{Direction, Group};
use crate::present::{Line, Tone, line, plain};
use crate::tui::canvas::Canvas;
use crate::tui::document::fit_text;
use crate::tui::world::World;

pub fn draw(browse: &Browse, canvas: &mut Canvas, area: Rect) {
    let world = canvas.world;
    let (entries, has_focus) = (&browse.results.entries, browse.pane == Pane::Groups);
    let shown =
        browse.results.matches.as_ref().map(|_| format!("{} of ", entries.len().saturating_sub(1))).unwrap_or_default();
    let inner = canvas.panel(
        area,
        line(Tone::Strong, "Groups").and(Tone::Dim, format!(" {shown}{}", world.snapshot.groups.len())),
        has_focus,
    );
    let width = usize::from(inner.width);
    for (index, entry) in entries.iter().skip(browse.entry_offset).take(inner.height.into()).enumerate() {
        let text = match entry {
            Entry::Matches => line(Tone::Strong, "  All matches"),
            Entry::Group(id) => {
                world.snapshot.group(id).map(|group| group_line(browse, world, group, width)).unwrap_or_default()
            }
        };
        if *entry == browse.entry {
            canvas.selected_row(inner, index, &text, has_focus)
        } else {
            canvas.row(inner, index, &text)
        }
    }
    canvas.position(inner, browse.entry_offset, entries.len());
}

fn group_line(browse: &Browse, world: &World, group: &Group, width: usize) -> Line {
    let edits = world.changeset.of(&group.id);
    let sign = match edits.first() {
        _ if group.id.is_staged() => line(Tone::Added, "+ "),
        Some(_) if world.changeset.deletes(&group.id) => line(Tone::Removed, "- "),
        Some(_) => line(Tone::Changed, "* "),
        None if browse.results.risky.contains(&group.id) => line(Tone::Danger, "! "),
        None => plain("  "),
    };
    let rules = |direction| group.rule_count(direction).map_or("…".to_owned(), |number| number.to_string());
    let counts = format!("{:>3}{:>2}", rules(Direction::In), format!(" {}", rules(Direction::Out)));
    let room = width.saturating_sub(2 + counts.chars().count());
    // Every VPC has a default group, so that name alone says nothing.
    let vpc = if width >= 36 || group.is_default() { world.snapshot.vpc_label(group) } else { "" };
    let name_width = if width >= 36 {
        room - 11
    } else if vpc.is_empty() {
        room
    } else {
        room.min(group.name.len() + 1)
    };
    sign.and(Tone::Plain, fit_text(&group.name, name_width))
        .and(Tone::Dim, fit_text(vpc, room - name_width))
        .and(Tone::Dim, counts)
}
