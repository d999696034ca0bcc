//! The selected group drawn among its neighbours, where a tall screen has room left.

use ratatui::layout::Rect;

use super::Browse;
use crate::model::{Direction, Group};
use crate::present::neighbours::{self, Neighbour};
use crate::present::{Tone, line};
use crate::tui::canvas::{Canvas, FocusState};
use crate::tui::fit;
use crate::tui::state::AppState;

/// Every frame takes a pass over the rules of the groups that name the selected one, so only this many are looked at.
const MOST_REFERRERS: usize = 100;

/// The neighbours of one group.
pub struct Neighbourhood {
    /// Those that call the group, and those that it calls.
    pub sides: [Vec<Neighbour>; 2],
    /// False if too many groups name it for all of them to be looked at.
    is_complete: bool,
}

pub fn neighbours_of(browse: &Browse, group: &Group, app: &AppState) -> Neighbourhood {
    let all_referrers = browse.referrers(&group.id);
    let is_complete = all_referrers.len() <= MOST_REFERRERS;
    let referrers = if is_complete { all_referrers } else { &all_referrers[..MOST_REFERRERS] };
    let sides = Direction::BOTH.map(|direction| neighbours::of(group, direction, referrers, &app.snapshot));
    Neighbourhood { sides, is_complete }
}

pub fn draw(canvas: &mut Canvas, area: Rect, group: &Group, neighbourhood: &Neighbourhood) {
    let app = canvas.app;
    let title = line(Tone::Strong, "Neighbours").and(Tone::Dim, "  going by the rules of either group");
    let inner = canvas.panel(area, title, FocusState::Unfocused);
    let height = usize::from(inner.height);

    // The group's name and the arrow above it take two rows.
    let [callers, called] = &neighbourhood.sides;
    let totals = [callers.len(), called.len()];
    let shown = fit::shares(&totals, height.saturating_sub(2));
    let shown_sides = [&callers[..shown[0]], &called[..shown[1]]];
    let label = app.snapshot.group_label(&group.id);
    let lines =
        neighbours::drawing(shown_sides, &label, inner.width.into(), |line, width| fit::fit_line(line, width, app));

    let top_margin = height.saturating_sub(lines.len()) / 2;
    for (index, line) in lines.iter().enumerate() {
        canvas.row(inner, top_margin + index, line);
    }
    if !neighbourhood.is_complete || shown != totals {
        canvas.caption(inner, line(Tone::Dim, "and more"));
    }
}
