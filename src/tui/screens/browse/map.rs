//! The selected group drawn among its neighbours, where a tall screen has room left.

use ratatui::layout::Rect;

use super::Browse;
use crate::model::{Direction, Group};
use crate::present::neighbours::{self, Neighbour};
use crate::present::{Tone, line};
use crate::tui::canvas::Canvas;
use crate::tui::fit;
use crate::tui::world::World;

/// A group that very many others name would take a pass over all their rules for each frame.
const MOST_REFERRERS: usize = 100;

/// Those that call it and those that it calls, and whether that is all of them.
pub fn neighbours_of(browse: &Browse, group: &Group, world: &World) -> ([Vec<Neighbour>; 2], bool) {
    let all = browse.referrers(&group.id);
    let some = &all[..all.len().min(MOST_REFERRERS)];
    (Direction::BOTH.map(|direction| neighbours::of(group, direction, some, &world.snapshot)), some.len() == all.len())
}

pub fn draw(canvas: &mut Canvas, area: Rect, group: &Group, [callers, called]: &[Vec<Neighbour>; 2], are_all: bool) {
    let world = canvas.world;
    let inner =
        canvas.panel(area, line(Tone::Strong, "Neighbours").and(Tone::Dim, "  by a live rule at either end"), false);
    let shown = fit::shares(&[callers.len(), called.len()], usize::from(inner.height).saturating_sub(2));
    let sides = [&callers[..shown[0]], &called[..shown[1]]];
    let label = world.snapshot.group_label(&group.id);
    let lines = neighbours::drawing(sides, &label, inner.width.into(), |line, width| fit::one(line, width, world));
    let margin = usize::from(inner.height).saturating_sub(lines.len()) / 2;
    for (line, index) in lines.iter().zip(margin..) {
        canvas.row(inner, index, line);
    }
    if !are_all || shown != [callers.len(), called.len()] {
        canvas.caption(inner, line(Tone::Dim, "and more"));
    }
}
