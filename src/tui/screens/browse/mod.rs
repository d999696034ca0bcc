//! The main screen's panes: what they list and where their cursors are. Cursors follow IDs, so they survive a refresh.

mod attention;
mod details;
mod groups;
mod keys;
mod map;
mod rules;
mod search;

use std::sync::Arc;

use ratatui::layout::Rect;
use search::Entry;
pub use search::{Results, SearchJob};

use crate::analysis::query::Query;
use crate::engine::{RowId, RowRef, rows};
use crate::model::{Group, GroupId, Interface, RuleId};
use crate::tui::desk::{Desk, Place, Request};
use crate::tui::keymap::Motion;
use crate::tui::layout::{THIRD_PANE, WIDE, split_bottom, split_left, split_top};
use crate::tui::screens::prompt::{Prompt, PromptKind};
use crate::tui::table::Table;
use crate::tui::world::World;

/// Narrower than this, one pane shows at a time.
const TWO_PANES: u16 = 72;
/// Narrower than this, the rules take the room of the groups' counts when they have the keys.
const ROOMY: u16 = 110;
/// The rules keep this many rows however few they are, so that the panes below seldom move.
const LEAST_RULES: u16 = 18;
const LEAST_MAP: u16 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Pane {
    #[default]
    Groups,
    Rules,
}

/// What is selected, for a command to work on.
#[derive(Clone, Debug, Default)]
pub struct Focus {
    pub group: Option<GroupId>,
    /// The marked rows, or else the one under the cursor.
    pub targets: Vec<RowRef>,
    pub query: String,
}

/// A pane that does not show has an empty one.
struct Areas {
    attention: Rect,
    groups: Rect,
    rules: Rect,
    details: Rect,
    map: Rect,
    surroundings: Rect,
}

#[derive(Clone, Debug, Default)]
pub struct Browse {
    pane: Pane,
    is_zoomed: bool,
    query_text: String,
    query: Option<Query>,
    results: Results,
    /// The matches on screen are still those of the search before.
    pub is_outdated: bool,
    /// It may be chosen before the left pane lists it.
    entry: Entry,
    groups: Table<Entry>,
    rules: Table<RowRef>,
    /// Where following references has come from.
    trail: Vec<RowRef>,
}

impl Browse {
    fn shows_matches(&self) -> bool {
        self.entry == Entry::Matches && self.query.is_some()
    }

    /// The interfaces whose rules these are, if the search was for an instance.
    fn guarded(&self) -> &[Interface] {
        self.results.matches.as_ref().filter(|_| self.shows_matches()).map_or(&[], |found| &found.guarded)
    }

    pub fn row(&self) -> Option<&RowRef> {
        self.rules.current()
    }

    /// The row, if the details are about it.
    pub fn selected_row(&self) -> Option<&RowRef> {
        self.row().filter(|_| self.pane == Pane::Rules)
    }

    #[cfg(test)]
    pub fn rows(&self) -> &[RowRef] {
        self.rules.rows()
    }

    pub fn unmark(&mut self) {
        self.rules.marks.clear();
    }

    /// The group that an action concerns.
    pub fn group(&self) -> Option<&GroupId> {
        match &self.entry {
            Entry::Group(id) => Some(id),
            Entry::Matches => self.row().map(|(group, _)| group),
        }
    }

    /// The other groups with a rule that names this one.
    fn referrers(&self, group: &GroupId) -> &[GroupId] {
        self.results.survey.referrers.get(group).map_or(&[], Vec::as_slice)
    }

    fn group_in<'a>(&self, world: &'a World) -> Option<&'a Group> {
        world.snapshot.group(self.group()?)
    }

    pub fn focus(&self) -> Focus {
        let is_on_rules = self.pane == Pane::Rules || !self.rules.marks.is_empty();
        Focus {
            group: self.group().cloned(),
            targets: if is_on_rules { self.rules.chosen() } else { Vec::new() },
            query: self.query_text.clone(),
        }
    }

    fn shows_counts(&self, body: Rect) -> bool {
        self.pane == Pane::Groups || body.width >= ROOMY
    }

    fn areas(&self, body: Rect) -> Areas {
        let (attention, body) = split_top(body, u16::from(body.height >= 10));
        let is_alone = self.is_zoomed || body.width < TWO_PANES;
        let has_third = body.width >= THIRD_PANE && !is_alone;
        let (body, surroundings) =
            split_left(body, body.width - if has_third { (body.width * 2 / 7).min(60) } else { 0 });
        let needed = u16::try_from(self.results.survey.longest_name + groups::FRAME).unwrap_or(u16::MAX);
        let groups_width = match self.pane {
            Pane::Groups if is_alone => body.width,
            Pane::Rules if is_alone || (self.shows_matches() && body.width < WIDE) => 0,
            _ => {
                needed.max(24).min(body.width * 3 / 8).min(56)
                    - if self.shows_counts(body) { 0 } else { groups::COUNTS }
            }
        };
        let (groups, right) = split_left(body, groups_width);
        let for_details = if body.height < 12 { 0 } else { (body.height / 4 + 2).min(8) };
        let for_rules = u16::try_from(self.rules.height() + 3).unwrap_or(u16::MAX).max(LEAST_RULES);
        let spare = right.height.saturating_sub(for_rules.saturating_add(for_details));
        let (right, map) =
            split_bottom(right, if spare >= LEAST_MAP && self.entry != Entry::Matches { spare } else { 0 });
        let (rules, details) = split_bottom(right, for_details);
        Areas { attention, groups, rules, details, map, surroundings }
    }

    /// Only the search carries over to another site.
    pub fn forget_site(&mut self) {
        *self = Self { query: self.query.take(), query_text: std::mem::take(&mut self.query_text), ..Self::default() };
    }

    pub fn search_job(&self, world: &World) -> SearchJob {
        let snapshot = Arc::clone(&world.snapshot);
        let changeset = world.changeset.clone();
        let policy = world.policy.clone();
        let query_text = self.query_text.clone();
        let query = self.query.clone();
        let group_order = self.groups.order;
        let rule_order = self.rules.order;
        let last_survey = Arc::clone(&self.results.survey);
        SearchJob {
            query_text,
            query,
            group_order,
            rule_order,
            snapshot,
            changeset,
            policy,
            now: world.now,
            last_survey,
        }
    }

    pub fn take_results(&mut self, results: Results, world: &World) {
        // The row under the cursor belongs to the search before, and may come last in this one.
        if self.shows_matches() && results.query_text != self.results.query_text {
            self.rules.set_rows(Arc::default(), Vec::new(), None);
        }
        self.results = results;
        self.is_outdated = false;
        let (entries, sections) = self.results.entries.clone();
        self.groups.set_rows(entries, sections, Some(&self.entry));
        self.entry = self.groups.current().cloned().unwrap_or_default();
        // A search for a group that has no matching rule should still land on that group.
        let is_empty =
            self.results.matches.as_ref().is_some_and(|found| found.rows.0.is_empty() && found.guarded.is_empty());
        if let ([Entry::Matches, only], true) = (self.groups.rows(), is_empty) {
            self.entry = only.clone();
            self.pane = Pane::Groups;
        }
        self.relist(world);
    }

    /// After the rules or the edits have changed.
    pub fn relist(&mut self, world: &World) {
        self.list_rows(world, self.row().cloned());
        self.rules.marks.retain(|row| world.find(row).is_some());
    }

    /// Lists the current entry's rows, with the cursor on `wanted` if that is among them.
    pub fn list_rows(&mut self, world: &World, wanted: Option<RowRef>) {
        let matches = self.results.matches.as_ref().filter(|_| self.query.is_some());
        let listed = match &self.entry {
            Entry::Matches => matches.map(|found| found.rows.clone()),
            Entry::Group(id) => world.snapshot.group(id).filter(|group| group.rules.is_read()).map(|group| {
                let matching = matches.and_then(|found| found.by_group.get(id));
                let rows = rows(group, world.changeset.of(id)).into_iter();
                let shown = rows.filter(|row| row.edit.is_some() || matching.is_none_or(|ids| ids.contains(&row.id())));
                rules::arranged(shown.map(|row| (group, row)).collect(), self.rules.order)
            }),
        };
        let (rows, sections) = listed.unwrap_or_default();
        self.rules.set_rows(rows, sections, wanted.as_ref());
    }

    fn select(&mut self, entry: Entry, row: Option<RowId>, world: &World) {
        let wanted = if let Entry::Group(group) = &entry { row.map(|row| (group.clone(), row)) } else { None };
        self.entry = entry;
        self.rules.travel(Motion::Top);
        self.list_rows(world, wanted);
    }

    pub fn show(&mut self, place: Place, desk: &mut Desk) {
        match place {
            Place::Group(group, row) => {
                self.end_search(desk);
                self.pane = Pane::Rules;
                self.select(Entry::Group(group), row, desk.world);
            }
            Place::Id(text) => {
                if let Some(place) = locate(&text, desk.world) {
                    self.show(place, desk);
                }
            }
            Place::Search(start) => Prompt::open(PromptKind::Search(self.query_text.clone()), start, desk),
            Place::Command(start) => Prompt::open(PromptKind::Command(self.focus()), &start, desk),
            Place::Rules | Place::Audit => self.pane = Pane::Rules,
            Place::EveryRule => self.show_matches(Query::default(), "", desk),
            Place::Matches(text) => match Query::parse(&text) {
                Err(problem) => desk.complain(problem),
                Ok(query) if !query.is_empty() => self.show_matches(query, &text, desk),
                // It stays on the group and rule that the cursor was on.
                Ok(_) => {
                    let group = self.group().cloned();
                    let row = self.row().map(|(_, row)| row.clone());
                    self.end_search(desk);
                    if let Some(group) = group {
                        self.select(Entry::Group(group), row.clone(), desk.world);
                    }
                }
            },
        }
    }

    fn end_search(&mut self, desk: &mut Desk) {
        self.query_text.clear();
        if self.query.take().is_some() {
            desk.ask(Request::Search);
        }
    }

    fn show_matches(&mut self, query: Query, text: &str, desk: &mut Desk) {
        self.query = Some(query);
        self.query_text = text.trim().to_owned();
        self.pane = Pane::Rules;
        // Rows that a new search hides must not be swept up by a bulk action.
        self.unmark();
        self.trail.clear();
        self.is_outdated = true;
        self.select(Entry::Matches, None, desk.world);
        desk.ask(Request::Search);
    }
}

/// The group or the rule with this ID.
fn locate(text: &str, world: &World) -> Option<Place> {
    let group = GroupId::parse(text.trim()).filter(|id| world.snapshot.group(id).is_some());
    group.map(|id| Place::Group(id, None)).or_else(|| {
        let id = RuleId::parse(text.trim())?;
        Some(Place::Group(world.snapshot.find_rule(&id)?.0.id.clone(), Some(RowId::Live(id))))
    })
}
