//! A list on top of the panes: a table that can be sorted, filtered and marked, with the selected row's full text.
//! [`answers`], [`pickers`] and [`prefix_lists`] fill one.

pub mod answers;
pub mod fleet;
pub mod flows;
mod keys;
pub mod pickers;
pub mod prefix_lists;
mod view;

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use ipnet::IpNet;
use memchr::memmem::Finder;

use crate::analysis::audit::Fix;
use crate::analysis::flows::denied::Denial;
use crate::engine::{Changeset, Difference, EditId, RowId, RowRef};
use crate::model::{GroupId, PeerSpec, PrefixListId, Snapshot};
use crate::present::Line;
use crate::tui::input::Field;
use crate::tui::keymap::{Action, Context, Motion};
use crate::tui::table::{Column, Table};

/// What a row stands for.
#[derive(Clone, Debug)]
pub enum Item {
    Text,
    /// To ask what uses it.
    Usage(GroupId),
    Group(GroupId),
    Issue {
        group: GroupId,
        row: Option<RowId>,
        code: &'static str,
        fix: Option<Fix>,
    },
    /// By the name that `undo` takes, with its summary.
    Run(String, Vec<Line>),
    Conflict(EditId),
    Difference(Box<Difference>),
    Row(RowRef),
    Denial(Box<Denial>),
    PrefixList(PrefixListId),
    ListEntry(IpNet),
    There(Box<fleet::Spot>),
    Search(String),
    /// The start of a search, to go on typing.
    Term(&'static str),
    Command(String),
    /// The start of a command, to go on typing.
    Prompt(String),
    Action(Action),
    /// An action that is for another screen.
    ActionOf(Context),
    Demo,
}

impl Item {
    /// The group of this site that it concerns.
    fn group(&self) -> Option<&GroupId> {
        match self {
            Self::Usage(group) | Self::Group(group) | Self::Issue { group, .. } | Self::Row((group, _)) => Some(group),
            Self::Denial(denial) => Some(&denial.group),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Kind {
    Plain,
    /// Takes what is typed as its filter, and Enter runs the row.
    Menu,
    /// A menu in place of the groups, whose keys for connecting still work.
    Start,
    Replace {
        /// The old and the new.
        peers: [PeerSpec; 2],
        keep_old: bool,
    },
    /// All prefix lists or one, as of this snapshot and these edits.
    PrefixLists {
        only: Option<PrefixListId>,
        snapshot: Weak<Snapshot>,
        edits: Changeset,
    },
}

#[derive(Clone, Debug)]
pub struct Entry {
    cells: Vec<Line>,
    /// Without any, the cells show in full.
    details: Vec<Line>,
    item: Item,
    /// The cells in lower case, each between line breaks.
    text: String,
}

impl Entry {
    pub fn new(cells: Vec<Line>, item: Item) -> Self {
        let text = cells.iter().fold("\n".to_owned(), |text, cell| text + &cell.text().to_lowercase() + "\n");
        Self { cells, details: Vec::new(), item, text }
    }

    fn spot(&self) -> Option<&fleet::Spot> {
        if let Item::There(spot) = &self.item { Some(spot) } else { None }
    }

    pub fn with_details(self, details: Vec<Line>) -> Self {
        Self { details, ..self }
    }
}

#[derive(Clone, Debug)]
pub struct Listing {
    title: Line,
    kind: Kind,
    columns: &'static [Column],
    /// Stand above the table.
    notes: Vec<Line>,
    entries: Vec<Entry>,
    /// For each column, the entries in its order, so that no key waits for a sort.
    orders: Vec<Vec<usize>>,
    if_empty: String,
    table: Table<usize>,
    filter: Field,
    is_typing: bool,
    is_zoomed: bool,
}

/// Orders `22` before `443`, and `10.0.0.9` before `10.0.0.10`.
fn sort_key(text: &str) -> Vec<u8> {
    let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let length = |run: &[u8]| run[0].is_ascii_digit().then(|| [b'0', u8::try_from(run.len()).unwrap_or(u8::MAX)]);
    runs.flat_map(|run| length(run).into_iter().flatten().chain(run.iter().copied())).collect()
}

impl Listing {
    pub fn new(
        title: Line,
        columns: &'static [Column],
        entries: impl IntoIterator<Item = Entry>,
        if_empty: &str,
    ) -> Self {
        let entries = Vec::from_iter(entries);
        let order = |column: usize| {
            let mut order = Vec::from_iter(0..entries.len());
            order.sort_by_cached_key(|index| entries[*index].text.split('\n').nth(column + 1).map(sort_key));
            order
        };
        let mut listing = Self {
            title,
            kind: Kind::Plain,
            columns,
            notes: Vec::new(),
            orders: (0..columns.len()).map(order).collect(),
            entries,
            if_empty: if_empty.to_owned(),
            table: Table::default(),
            filter: Field::new(""),
            is_typing: false,
            is_zoomed: false,
        };
        listing.relist();
        listing
    }

    pub fn with_notes(self, notes: impl IntoIterator<Item = Line>) -> Self {
        Self { notes: notes.into_iter().collect(), ..self }
    }

    pub fn into_menu(self) -> Self {
        Self { kind: Kind::Menu, is_typing: true, ..self }
    }

    /// Every word of the filter must be in the row, and a row with a cell that is just that comes first.
    fn relist(&mut self) {
        let filter = self.filter.text().trim().to_lowercase();
        let words: Vec<_> = filter.split_whitespace().map(Finder::new).collect();
        let whole = Finder::new(&format!("\n{filter}\n")).into_owned();
        let mut rows = self
            .table
            .order
            .column
            .map_or_else(|| (0..self.entries.len()).collect(), |column| self.orders[column].clone());
        if self.table.order.is_reversed {
            rows.reverse();
        }
        // One pass, since fetching each row's text is most of the time.
        let mut first = Vec::new();
        let is_ranked = !words.is_empty() && self.table.order.column.is_none();
        rows.retain(|index| {
            let has = |part: &Finder| part.find(self.entries[*index].text.as_bytes()).is_some();
            let matches = words.iter().all(has);
            let is_first = matches && is_ranked && has(&whole);
            first.extend(is_first.then_some(*index));
            matches && !is_first
        });
        rows.splice(..0, first);
        self.table.set_rows(Arc::new(rows), Vec::new(), None);
        self.table.travel(Motion::Top);
    }

    pub fn is_typing(&self) -> bool {
        self.is_typing
    }

    pub fn has_marks(&self) -> bool {
        !self.table.marks.is_empty()
    }

    pub fn unmark(&mut self) {
        self.table.marks.clear();
    }

    pub fn is_filtered(&self) -> bool {
        !self.filter.text().is_empty()
    }

    /// Takes the rows of a newer list. The cursor and the marks stay with the spots of a fleet that they are on.
    pub fn refill(&mut self, new: Self) {
        let cursor = self.table.current().copied();
        let spot = self.entry().and_then(Entry::spot).cloned();
        let marked = self.spots(self.table.marks.clone());
        let is_on_top = cursor.as_ref() == self.table.rows().first();
        let Self { title, kind, columns, notes, entries, orders, if_empty, .. } = new;
        self.title = title;
        self.kind = kind;
        self.columns = columns;
        self.notes = notes;
        self.entries = entries;
        self.orders = orders;
        self.if_empty = if_empty;
        self.table.order.column.take_if(|column| *column >= columns.len());
        self.relist();
        let marked: BTreeSet<_> = marked.iter().map(fleet::Spot::key).collect();
        let places = || self.entries.iter().enumerate();
        self.table.marks = places()
            .filter(|(_, entry)| entry.spot().is_some_and(|spot| marked.contains(&spot.key())))
            .map(|(row, _)| row)
            .collect();
        // Among sites that are still coming in, a cursor that was never moved stays on top.
        let same = spot
            .filter(|spot| spot.group.is_some() || !is_on_top)
            .and_then(|spot| places().find(|(_, entry)| entry.spot().is_some_and(|other| other.key() == spot.key())))
            .map(|(row, _)| row);
        same.or(cursor.filter(|_| !is_on_top)).iter().for_each(|row| self.table.go_to(row));
    }

    fn spots(&self, rows: impl IntoIterator<Item = usize>) -> Vec<fleet::Spot> {
        rows.into_iter().filter_map(|row| self.entries[row].spot().cloned()).collect()
    }

    /// The marked ones, or else the one under the cursor.
    pub fn chosen_spots(&self) -> Vec<fleet::Spot> {
        self.spots(self.table.chosen())
    }

    fn entry(&self) -> Option<&Entry> {
        self.entries.get(*self.table.current()?)
    }

    pub fn item(&self) -> &Item {
        self.entry().map_or(&Item::Text, |entry| &entry.item)
    }

    /// The marked ones, whether or not the filter shows them, or else the one under the cursor.
    fn chosen(&self) -> impl Iterator<Item = &Entry> {
        self.table.chosen().into_iter().map(|index| &self.entries[index])
    }
}
