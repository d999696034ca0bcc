//! The two panes: what they list and where their cursors are. Cursors follow IDs, so they survive a refresh.

mod details;
mod groups;
mod keys;
mod rules;
mod search;

use std::collections::BTreeSet;
use std::sync::Arc;

use ratatui::layout::Rect;
use search::{Entry, Sort};
pub use search::{Results, SearchJob};

use crate::analysis::query::Query;
use crate::engine::{RowId, RowRef, rows};
use crate::model::{Group, GroupId, RuleId};
use crate::tui::desk::{Desk, Place, Request};
use crate::tui::layout::{WIDE, split_bottom, split_left};
use crate::tui::world::World;

/// Narrower than this, one pane shows at a time.
const TWO_PANES: u16 = 72;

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

#[derive(Clone, Debug, Default)]
pub struct Browse {
    pane: Pane,
    query_text: String,
    query: Option<Query>,
    sort: Sort,
    results: Results,
    entry: Entry,
    entry_offset: usize,
    /// The right pane's rows.
    rows: Arc<Vec<RowRef>>,
    cursor: usize,
    row_offset: usize,
    pub marks: BTreeSet<RowRef>,
    /// Where following references has come from.
    trail: Vec<RowRef>,
}

impl Browse {
    fn shows_matches(&self) -> bool {
        self.entry == Entry::Matches && self.query.is_some()
    }

    fn entry_index(&self) -> usize {
        self.results.entries.iter().position(|entry| *entry == self.entry).unwrap_or_default()
    }

    pub fn row(&self) -> Option<&RowRef> {
        self.rows.get(self.cursor)
    }

    /// The group that an action concerns.
    pub fn group(&self) -> Option<&GroupId> {
        match &self.entry {
            Entry::Group(id) => Some(id),
            Entry::Matches => self.row().map(|(group, _)| group),
        }
    }

    fn group_in<'a>(&self, world: &'a World) -> Option<&'a Group> {
        world.snapshot.group(self.group()?)
    }

    pub fn focus(&self) -> Focus {
        let cursor = self.row().filter(|_| self.pane == Pane::Rules && self.marks.is_empty());
        Focus {
            group: self.group().cloned(),
            targets: self.marks.iter().chain(cursor).cloned().collect(),
            query: self.query_text.clone(),
        }
    }

    /// The groups, the rules and the details.
    fn areas(&self, body: Rect) -> [Rect; 3] {
        let needs_the_width = body.width < TWO_PANES || (self.shows_matches() && body.width < WIDE);
        let groups_width = match self.pane {
            Pane::Groups if body.width < TWO_PANES => body.width,
            Pane::Rules if needs_the_width => 0,
            _ => (body.width / 4).clamp(24, 44),
        };
        let (groups, right) = split_left(body, groups_width);
        let (rules, details) = split_bottom(right, if body.height < 12 { 0 } else { (body.height / 4 + 2).min(11) });
        [groups, rules, details]
    }

    /// Only the search carries over to another site.
    pub fn forget_site(&mut self) {
        *self = Self { query: self.query.take(), query_text: std::mem::take(&mut self.query_text), ..Self::default() };
    }

    pub fn search_job(&self, world: &World) -> SearchJob {
        let (snapshot, changeset, policy) =
            (Arc::clone(&world.snapshot), world.changeset.clone(), world.policy.clone());
        let (query_text, query) = (self.query_text.clone(), self.query.clone());
        SearchJob { query_text, query, sort: self.sort, snapshot, changeset, policy, now: world.now }
    }

    pub fn take_results(&mut self, results: Results, world: &World) {
        let index = self.entry_index();
        // The row under the cursor belongs to the search before, and may come last in this one.
        if self.shows_matches() && results.query_text != self.results.query_text {
            (self.rows, self.cursor) = Default::default();
        }
        self.results = results;
        let entries = &self.results.entries;
        if !entries.contains(&self.entry) {
            self.entry = entries.get(index).or(entries.last()).cloned().unwrap_or_default();
        }
        // A search for a group that has no matching rule should still land on that group.
        if let ([Entry::Matches, only], true) =
            (&entries[..], self.results.matches.as_ref().is_some_and(|rows| rows.is_empty()))
        {
            (self.entry, self.pane) = (only.clone(), Pane::Groups);
        }
        self.relist(world);
    }

    /// After the rules or the edits have changed.
    pub fn relist(&mut self, world: &World) {
        self.list_rows(world, self.row().cloned());
        self.marks.retain(|row| world.find(row).is_some());
    }

    /// Lists the current entry's rows, with the cursor on `wanted` if that is among them.
    pub fn list_rows(&mut self, world: &World, wanted: Option<RowRef>) {
        self.rows = match &self.entry {
            Entry::Matches => self.results.matches.clone().unwrap_or_default(),
            Entry::Group(id) => {
                let matching = self.query.as_ref().and_then(|_| self.results.matches_by_group.get(id));
                let rows =
                    world.snapshot.group(id).map(|group| rows(group, world.changeset.of(id))).unwrap_or_default();
                let shown =
                    rows.iter().filter(|row| row.edit.is_some() || matching.is_none_or(|ids| ids.contains(&row.id())));
                Arc::new(shown.map(|row| (id.clone(), row.id())).collect())
            }
        };
        let position = wanted.and_then(|wanted| self.rows.iter().position(|row| *row == wanted));
        self.cursor = position.unwrap_or(self.cursor).min(self.rows.len().saturating_sub(1));
    }

    fn select(&mut self, entry: Entry, row: Option<RowId>, world: &World) {
        let wanted = if let Entry::Group(group) = &entry { row.map(|row| (group.clone(), row)) } else { None };
        (self.entry, self.cursor, self.row_offset) = (entry, 0, 0);
        self.list_rows(world, wanted);
    }

    pub fn show(&mut self, place: Place, desk: &mut Desk) {
        match place {
            Place::Group(group, row) => {
                self.end_search(desk);
                self.pane = Pane::Rules;
                self.select(Entry::Group(group), row, desk.world);
            }
            Place::Id(text) => locate(&text, desk.world).into_iter().for_each(|place| self.show(place, desk)),
            Place::Rules => self.pane = Pane::Rules,
            Place::EveryRule => self.show_matches(Query::default(), "", desk),
            Place::Matches(text) => match Query::parse(&text) {
                Err(problem) => desk.complain(problem),
                Ok(query) if !query.is_empty() => self.show_matches(query, &text, desk),
                // It stays on the group and rule that the cursor was on.
                Ok(_) => {
                    let (group, row) = (self.group().cloned(), self.row().map(|(_, row)| row.clone()));
                    self.end_search(desk);
                    group.into_iter().for_each(|group| self.select(Entry::Group(group), row.clone(), desk.world));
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
        (self.query, self.query_text, self.pane) = (Some(query), text.trim().to_owned(), Pane::Rules);
        // Rows that a new search hides must not be swept up by a bulk action.
        self.marks.clear();
        self.trail.clear();
        (self.entry, self.rows, self.cursor) = (Entry::Matches, self.results.matches.clone().unwrap_or_default(), 0);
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
