//! The left pane.

use ratatui::layout::Rect;

use super::Canvas;
use crate::engine::Change;
use crate::model::{Direction, Group};
use crate::present::{Line, Tone, line, plain};
use crate::tui::browse::{Entry, Pane};
use crate::tui::document::fit_text;

impl Canvas<'_, '_> {
    pub(super) fn groups(&mut self, area: Rect) {
        let (state, browse) = (self.state, &self.state.browse);
        let (entries, has_focus) = (&browse.results.entries, browse.pane == Pane::Groups);
        let shown = browse
            .results
            .matches
            .as_ref()
            .map(|_| format!("{} of ", entries.len().saturating_sub(1)))
            .unwrap_or_default();
        let inner = self.panel(
            area,
            line(Tone::Strong, "Groups").and(Tone::Dim, format!(" {shown}{}", state.snapshot().groups.len())),
            has_focus,
        );
        let width = usize::from(inner.width);
        for (index, entry) in entries.iter().skip(browse.entry_offset).take(inner.height.into()).enumerate() {
            let text = match entry {
                Entry::Matches => line(Tone::Strong, "  All matches"),
                Entry::Group(id) => {
                    state.snapshot().group(id).map(|group| self.group_line(group, width)).unwrap_or_default()
                }
            };
            if *entry == browse.entry {
                self.selected_row(inner, index, &text, has_focus)
            } else {
                self.row(inner, index, &text)
            }
        }
        self.position(inner, browse.entry_offset, entries.len());
    }

    fn group_line(&self, group: &Group, width: usize) -> Line {
        let state = self.state;
        let edits = state.account.changeset.of(&group.id);
        let sign = match edits.first().map(|edit| &edit.change) {
            _ if group.id.is_staged() => line(Tone::Added, "+ "),
            Some(Change::DeleteGroup(_)) => line(Tone::Removed, "- "),
            Some(_) => line(Tone::Changed, "* "),
            None if state.browse.results.risky.contains(&group.id) => line(Tone::Danger, "! "),
            None => plain("  "),
        };
        let rules = |direction| {
            group.rules.get().map_or("…".to_owned(), |_| {
                group.plain_rules().filter(|rule| rule.key.direction == direction).count().to_string()
            })
        };
        let counts = format!("{:>3}{:>2}", rules(Direction::In), format!(" {}", rules(Direction::Out)));
        let room = width.saturating_sub(2 + counts.chars().count());
        // Every VPC has a default group, so that name alone says nothing.
        let vpc = if width >= 36 || group.is_default() { state.snapshot().vpc_label(group) } else { "" };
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
}
