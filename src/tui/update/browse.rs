//! Keys and the mouse in the two panes.

use ratatui::layout::Position;

use super::Update;
use crate::analysis::query::Query;
use crate::engine::{RowId, Status};
use crate::model::{GroupId, Problem};
use crate::tui::browse::{Entry, Pane};
use crate::tui::input;
use crate::tui::keymap::{Action, Motion};
use crate::tui::layout::{Areas, inside, moved, scrolled};
use crate::tui::overlay::PromptKind;
use crate::tui::view::{Slot, slots};

impl Update<'_> {
    pub(super) fn browse_action(&mut self, action: Action) {
        let browse = &mut self.state.browse;
        let has_marks = !browse.marks.is_empty();
        match action {
            Action::Move(motion) => self.travel(motion),
            Action::Left => browse.pane = Pane::Groups,
            Action::Right => browse.pane = Pane::Rules,
            Action::SwitchPane => browse.pane = if browse.pane == Pane::Groups { Pane::Rules } else { Pane::Groups },
            Action::Open if browse.pane == Pane::Groups => browse.pane = Pane::Rules,
            Action::Open => self.follow(),
            Action::Back => self.back(),
            Action::Search => {
                let query = browse.query_text.clone();
                self.open_prompt(PromptKind::Search(query.clone()), &query);
            }
            Action::Command => self.open_prompt(PromptKind::Command, ""),
            Action::Sort if browse.shows_matches() => {
                browse.sort = browse.sort.next();
                self.search();
            }
            Action::Sort => self.say("Sorting is for matches across groups: search first, or use :rules."),
            Action::Mark | Action::Edit | Action::Delete | Action::Duplicate | Action::Replace
                if browse.pane == Pane::Groups && !has_marks =>
            {
                browse.pane = Pane::Rules;
                self.say("Pick a rule first.");
            }
            Action::Mark => {
                if let Some(row) = browse.row().cloned() {
                    super::toggle(&mut browse.marks, row);
                }
                self.travel(Motion::Down);
            }
            Action::MarkAll => {
                browse.marks = if has_marks { Default::default() } else { browse.rows.iter().cloned().collect() }
            }
            Action::Edit if has_marks => self.open_prompt(PromptKind::Command, "describe "),
            Action::Duplicate if has_marks => self.open_prompt(PromptKind::Command, "copy "),
            Action::Add | Action::Edit | Action::Duplicate => self.open_form(action),
            Action::EditText => self.open_editor(),
            Action::Delete => self.delete(),
            Action::Replace => {
                let peer = self
                    .state
                    .browse
                    .row()
                    .and_then(|row| self.state.find(row))
                    .map(|(_, row)| format!("{} ", row.rule.key.peer));
                self.open_prompt(PromptKind::Command, &format!("replace {}", peer.unwrap_or_default()));
            }
            Action::Reach => self.open_prompt(PromptKind::Command, "reach "),
            Action::Copy => self.copy_selection(),
            Action::Undo | Action::Redo => self.undo_or_redo(action),
            Action::Refresh => self.connect(false),
            Action::Review => self.review(self.state.account.changeset.clone()),
            Action::Usage => self.run_command("usage"),
            Action::Audit => self.run_command("audit"),
            Action::History => self.run_command("history"),
            Action::Conflicts => self.run_command("conflicts"),
            Action::Quit => self.quit(),
            _ => {}
        }
    }

    pub(super) fn relist(&mut self) {
        let state = &mut *self.state;
        let current = state.browse.row().cloned();
        state.browse.relist(&state.account.snapshot, &state.account.changeset, current);
        let mut marks = std::mem::take(&mut state.browse.marks);
        marks.retain(|row| state.find(row).is_some());
        state.browse.marks = marks;
    }

    fn select(&mut self, entry: Entry, row: Option<RowId>) {
        let state = &mut *self.state;
        let wanted = if let Entry::Group(group) = &entry { row.map(|row| (group.clone(), row)) } else { None };
        (state.browse.entry, state.browse.cursor, state.browse.row_offset) = (entry, 0, 0);
        state.browse.relist(&state.account.snapshot, &state.account.changeset, wanted);
    }

    /// Shows all the rules of a group, ending any search.
    pub(super) fn go_to(&mut self, group: &GroupId, row: Option<RowId>) {
        let browse = &mut self.state.browse;
        browse.query_text.clear();
        browse.pane = Pane::Rules;
        if browse.query.take().is_some() {
            self.search();
        }
        self.select(Entry::Group(group.clone()), row);
    }

    fn travel(&mut self, motion: Motion) {
        let page = usize::from(inside(Areas::of(self.state).rules).height).max(1);
        let browse = &mut self.state.browse;
        if browse.pane == Pane::Rules {
            browse.cursor = moved(browse.cursor, motion, page, browse.rows.len());
        } else if let Some(entry) =
            browse.results.entries.get(moved(browse.entry_index(), motion, page, browse.results.entries.len())).cloned()
        {
            self.select(entry, None);
        }
    }

    pub(super) fn scroll_panes(&mut self, areas: &Areas) {
        let (line, total) = slots(self.state).line_of(self.state.browse.cursor);
        let browse = &mut self.state.browse;
        let entry = browse.entry_index();
        browse.entry_offset = scrolled(
            browse.entry_offset,
            entry,
            entry,
            inside(areas.groups).height.into(),
            browse.results.entries.len(),
        );
        // The line above stays in view too, since it may be the row's heading.
        browse.row_offset =
            scrolled(browse.row_offset, line.saturating_sub(1), line, inside(areas.rules).height.into(), total);
    }

    /// Gives the pane under the pointer the focus, and on a click selects the line there.
    pub(super) fn browse_point(&mut self, areas: &Areas, at: Position, is_click: bool) {
        let line_in = |area| {
            at.y.checked_sub(inside(area).y)
                .map(usize::from)
                .filter(|line| is_click && *line < inside(area).height.into())
        };
        if areas.groups.contains(at) {
            let browse = &mut self.state.browse;
            browse.pane = Pane::Groups;
            if let Some(entry) =
                line_in(areas.groups).and_then(|line| browse.results.entries.get(browse.entry_offset + line).cloned())
            {
                self.select(entry, None);
            }
        } else if areas.rules.contains(at) {
            self.state.browse.pane = Pane::Rules;
            if let Some(Slot::Row(index)) =
                line_in(areas.rules).and_then(|line| slots(self.state).at(self.state.browse.row_offset + line))
            {
                self.state.browse.cursor = index;
            }
        }
    }

    /// From a match to its group; from a rule to the group that it names; otherwise into the form.
    fn follow(&mut self) {
        let Some((here, (group, row))) =
            self.state.browse.row().and_then(|here| Some((here.clone(), self.state.find(here)?)))
        else {
            return;
        };
        let peer = row
            .rule
            .key
            .peer
            .group()
            .filter(|peer| **peer != group.id && self.state.snapshot().group(peer).is_some())
            .cloned();
        match peer {
            _ if self.state.browse.shows_matches() => self.select(Entry::Group(here.0), Some(here.1)),
            Some(peer) => {
                self.state.browse.trail.push(here);
                self.go_to(&peer, None);
            }
            None => self.open_form(Action::Edit),
        }
    }

    fn back(&mut self) {
        let browse = &mut self.state.browse;
        if !browse.marks.is_empty() {
            browse.marks.clear();
        } else if let Some((group, row)) = browse.trail.pop() {
            self.go_to(&group, Some(row));
        } else if browse.query.is_some() {
            self.end_search();
        } else {
            browse.pane = Pane::Groups;
        }
    }

    /// Stays on the group and rule that the cursor was on.
    fn end_search(&mut self) {
        let browse = &mut self.state.browse;
        let (pane, row) = (browse.pane, browse.row().map(|(_, row)| row.clone()));
        match browse.group().cloned() {
            Some(group) => self.go_to(&group, row),
            None => {
                (browse.query, browse.query_text) = (None, String::new());
                self.search();
            }
        }
        self.state.browse.pane = pane;
    }

    pub(super) fn set_query(&mut self, text: &str) -> Result<(), Problem> {
        let query = Query::parse(text)?;
        if query.is_empty() {
            self.end_search();
        } else {
            self.show_matches(query, text);
        }
        Ok(())
    }

    pub(super) fn show_matches(&mut self, query: Query, text: &str) {
        let browse = &mut self.state.browse;
        (browse.query, browse.query_text, browse.pane) = (Some(query), text.trim().to_owned(), Pane::Rules);
        // Rows that a new search hides must not be swept up by a bulk action.
        browse.marks.clear();
        browse.trail.clear();
        (browse.entry, browse.rows, browse.cursor) =
            (Entry::Matches, browse.results.matches.clone().unwrap_or_default(), 0);
        self.search();
    }

    /// An ID goes straight to its group or rule. Anything else is a search.
    pub(super) fn jump_to(&mut self, text: &str) -> bool {
        let (word, snapshot) = (text.trim(), self.state.snapshot());
        let by_group = GroupId::parse(word).filter(|id| snapshot.group(id).is_some()).map(|id| (id, None));
        let by_rule = || {
            crate::model::RuleId::parse(word)
                .and_then(|id| Some((snapshot.find_rule(&id)?.0.id.clone(), Some(RowId::Live(id)))))
        };
        by_group.or_else(by_rule).map(|(group, row)| self.go_to(&group, row)).is_some()
    }

    pub(super) fn search_for_pasted(&mut self, text: &str) {
        let text = input::clean(text, " ");
        if text.len() > 200 {
            self.say("That is too long for a search. To paste rules, open the form or the text editor first.");
        } else if !self.jump_to(&text) {
            self.set_query(&text).unwrap_or_else(|problem| self.complain(problem));
        }
    }

    fn delete(&mut self) {
        let targets = self.state.browse.targets();
        let restores = targets
            .iter()
            .all(|target| self.state.find(target).is_some_and(|(_, row)| row.status() == Status::Removed));
        let staged = self.stage(|stager| {
            targets.iter().try_for_each(
                |(group, row)| if restores { stager.restore(group, row) } else { stager.remove(group, row) },
            )
        });
        if staged {
            self.state.browse.marks.clear();
        }
    }

    fn copy_selection(&mut self) {
        let state = &*self.state;
        let rules: Vec<_> = state
            .browse
            .targets()
            .iter()
            .filter_map(|row| state.find(row))
            .map(|(_, row)| crate::present::plain(row.rule.to_string()).text())
            .collect();
        match state.group() {
            _ if !rules.is_empty() => self.copy(&crate::model::text::count(rules.len(), "rule"), rules.join("\n")),
            Some(group) => self.copy("the group's ID", group.id.to_string()),
            None => {}
        }
    }
}
