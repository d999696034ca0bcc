//! A list on top of the panes: a table that can be sorted, filtered and marked, with the selected row's full text.
//!
//! A command's table becomes one through [`Listing::of_table`]. The other modules here make those that only the console
//! has.

pub mod conflicts;
pub mod fleet;
mod keys;
pub mod pickers;
pub mod prefix_lists;
pub mod replacement;
mod status;
mod view;

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use memchr::memmem::Finder;

use crate::commands::table::{Column, RenderedRow, RenderedTable, RowSubject};
use crate::commands::{Format, FrontEnd, Offer, Reply, ReplyPart};
use crate::engine::{Changeset, EditId};
use crate::model::{GroupId, PrefixListId, Snapshot};
use crate::present::Line;
use crate::tui::input::TextField;
use crate::tui::keymap::{Action, KeyContext, Motion};
use crate::tui::table::TableState;
use fleet::Location;
pub use keys::waive_prompt;
use replacement::Replacement;

/// What a row stands for.
#[derive(Clone, Debug)]
pub enum ListItem {
    /// A row of a command's answer, about the site that is open.
    Answer(RowSubject),
    /// Something at a site of the fleet.
    There(Box<Location>),
    Conflict(EditId),
    Profile(String),
    Region(String),
    /// The start of a search, to go on typing.
    Term(&'static str),
    /// A `:` command that needs no arguments, by its name.
    Command(&'static str),
    /// A `:` command that needs arguments, by its name.
    Prompt(&'static str),
    Action(Action),
    /// An action that is for another screen.
    ActionOf(KeyContext),
    Demo,
}

impl ListItem {
    pub const TEXT: Self = Self::Answer(RowSubject::Nothing);

    fn subject(&self) -> &RowSubject {
        match self {
            Self::Answer(subject) => subject,
            _ => &RowSubject::Nothing,
        }
    }

    /// The group of the open site that it concerns.
    fn group(&self) -> Option<&GroupId> {
        match self.subject() {
            RowSubject::Group(group)
            | RowSubject::Reference(group)
            | RowSubject::Finding { group, .. }
            | RowSubject::Rule((group, _)) => Some(group),
            RowSubject::Denial(denial) => Some(&denial.group),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum ListKind {
    Plain,
    /// Takes what is typed as its filter, and Enter runs the row.
    Menu,
    /// A menu in place of the groups, whose keys for connecting still work.
    Start,
    Replace(Replacement),
    /// All prefix lists or one, as of this snapshot and these edits.
    PrefixLists {
        only: Option<PrefixListId>,
        snapshot: Weak<Snapshot>,
        edits: Changeset,
    },
}

#[derive(Clone, Debug)]
pub struct ListRowEntry {
    cells: Vec<Line>,
    /// Without any, the cells show in full.
    details: Vec<Line>,
    item: ListItem,
    /// The cells in lower case, each between line breaks.
    text: String,
}

impl ListRowEntry {
    pub fn new(cells: Vec<Line>, item: ListItem) -> Self {
        let mut text = "\n".to_owned();
        for cell in &cells {
            text += &cell.text().to_lowercase();
            text.push('\n');
        }
        Self { cells, details: Vec::new(), item, text }
    }

    fn of_row(row: RenderedRow) -> Self {
        let item = match (row.site, row.subject) {
            // A run may be over many sites, and opens the same way from anywhere. A row of the status knows its site.
            (None, subject) | (_, subject @ (RowSubject::Run(..) | RowSubject::Status(_))) => ListItem::Answer(subject),
            (Some(site), subject) => ListItem::There(Box::new(Location::new(site, subject))),
        };
        Self::new(row.cells, item).with_details(row.details)
    }

    fn location(&self) -> Option<&Location> {
        match &self.item {
            ListItem::There(location) => Some(location),
            _ => None,
        }
    }

    pub fn with_details(self, details: Vec<Line>) -> Self {
        Self { details, ..self }
    }
}

#[derive(Clone, Debug)]
pub struct Listing {
    title: Line,
    kind: ListKind,
    columns: Vec<Column>,
    /// They stand above the table.
    notes: Vec<Line>,
    entries: Vec<ListRowEntry>,
    /// For each column, the entries in its order, so that no key waits for a sort.
    orders: Vec<Vec<usize>>,
    if_empty: String,
    /// What the fix key stages, if that is about the whole list.
    offer: Option<Box<Offer>>,
    table: TableState<usize>,
    filter: TextField,
    is_typing: bool,
    is_zoomed: bool,
}

/// Orders `22` before `443`, and `10.0.0.9` before `10.0.0.10`, by putting its length before each number.
fn sort_key(text: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(text.len());
    for run in text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            key.extend([b'0', u8::try_from(run.len()).unwrap_or(u8::MAX)]);
        }
        key.extend(run);
    }
    key
}

fn order_by(column: usize, entries: &[ListRowEntry]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..entries.len()).collect();
    order.sort_by_cached_key(|index| entries[*index].text.split('\n').nth(column + 1).map(sort_key));
    order
}

impl Listing {
    pub fn new(
        title: Line,
        columns: &[Column],
        entries: impl IntoIterator<Item = ListRowEntry>,
        if_empty: &str,
    ) -> Self {
        let entries: Vec<ListRowEntry> = entries.into_iter().collect();
        let mut listing = Self {
            title,
            kind: ListKind::Plain,
            columns: columns.to_vec(),
            notes: Vec::new(),
            orders: (0..columns.len()).map(|column| order_by(column, &entries)).collect(),
            entries,
            if_empty: if_empty.to_owned(),
            offer: None,
            table: TableState::default(),
            filter: TextField::new(""),
            is_typing: false,
            is_zoomed: false,
        };
        listing.relist();
        listing
    }

    pub fn of_table(table: RenderedTable) -> Self {
        Self::new(table.title, &table.columns, table.rows.into_iter().map(ListRowEntry::of_row), &table.if_empty)
    }

    /// The reply's table, with all its other text above that.
    pub fn of_parts(parts: Vec<ReplyPart>, offer: Option<Offer>) -> Self {
        let mut listing = Self::new(Line::default(), &[], [], "");
        let mut notes = Vec::new();
        for part in parts {
            match part {
                ReplyPart::Note(note) => notes.push(note),
                ReplyPart::Text(lines) => notes.extend(lines),
                ReplyPart::Table(table) => listing = Self::of_table(table),
            }
        }
        Self { notes, offer: offer.map(Box::new), ..listing }
    }

    /// For a part of a command that needs no I/O.
    pub fn of_reply(show: impl FnOnce(&mut Reply)) -> Self {
        let mut no_data = std::io::sink();
        let mut reply = Reply::new(FrontEnd::Console, Format::Table, &mut no_data);
        show(&mut reply);
        Self::of_parts(reply.parts, reply.offer)
    }

    pub fn with_notes(self, notes: impl IntoIterator<Item = Line>) -> Self {
        Self { notes: notes.into_iter().collect(), ..self }
    }

    pub fn into_menu(self) -> Self {
        Self { kind: ListKind::Menu, is_typing: true, ..self }
    }

    /// Every word of the filter must be in the row. A row with a cell that is exactly the filter comes first.
    fn relist(&mut self) {
        let filter = self.filter.text().trim().to_lowercase();
        let words: Vec<Finder> = filter.split_whitespace().map(Finder::new).collect();
        let whole_cell = format!("\n{filter}\n");
        let whole_cell = Finder::new(&whole_cell);
        let mut order = match self.table.order.column {
            Some(column) => self.orders[column].clone(),
            None => (0..self.entries.len()).collect(),
        };
        if self.table.order.is_reversed {
            order.reverse();
        }
        let is_ranked = !words.is_empty() && self.table.order.column.is_none();
        let mut rows = Vec::new();
        let mut others = Vec::with_capacity(order.len());
        for index in order {
            let has = |part: &Finder| part.find(self.entries[index].text.as_bytes()).is_some();
            if !words.iter().all(has) {
                continue;
            }
            if is_ranked && has(&whole_cell) {
                rows.push(index);
            } else {
                others.push(index);
            }
        }
        rows.append(&mut others);
        self.table.set_rows(Arc::new(rows), Vec::new(), None);
        self.table.move_cursor(Motion::Top);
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

    /// Takes the rows of a newer list. In a fleet's list, the cursor and the marks stay with what they are on.
    pub fn refill(&mut self, new: Self) {
        let cursor = self.table.current().copied();
        let was_on_top = cursor.as_ref() == self.table.rows().first();
        let location = self.entry().and_then(ListRowEntry::location).cloned();
        let marked = self.locations(self.table.marks.clone());

        self.title = new.title;
        self.kind = new.kind;
        self.columns = new.columns;
        self.notes = new.notes;
        self.entries = new.entries;
        self.orders = new.orders;
        self.if_empty = new.if_empty;
        self.table.order.column.take_if(|column| *column >= self.columns.len());
        self.relist();

        self.table.marks = self.rows_at(&marked).into_iter().collect();
        // Among sites that are still coming in, a cursor that was never moved stays on top.
        let followed = location.filter(|location| location.group.is_some() || !was_on_top);
        if let Some(row) = self.rows_at(followed.as_slice()).first() {
            self.table.go_to(row);
        } else if let Some(row) = cursor
            && !was_on_top
        {
            self.table.go_to(&row);
        }
    }

    fn rows_at(&self, locations: &[Location]) -> Vec<usize> {
        if locations.is_empty() {
            return Vec::new();
        }
        let keys: BTreeSet<_> = locations.iter().map(Location::key).collect();
        let is_wanted =
            |row: &usize| self.entries[*row].location().is_some_and(|location| keys.contains(&location.key()));
        (0..self.entries.len()).filter(is_wanted).collect()
    }

    fn locations(&self, rows: impl IntoIterator<Item = usize>) -> Vec<Location> {
        rows.into_iter().filter_map(|row| self.entries[row].location().cloned()).collect()
    }

    /// The marked ones, or else the one under the cursor.
    pub fn chosen_locations(&self) -> Vec<Location> {
        self.locations(self.table.chosen())
    }

    fn entry(&self) -> Option<&ListRowEntry> {
        self.entries.get(*self.table.current()?)
    }

    pub fn item(&self) -> &ListItem {
        static NOTHING: ListItem = ListItem::TEXT;
        self.entry().map_or(&NOTHING, |entry| &entry.item)
    }

    /// The marked ones, whether or not the filter shows them, or else the one under the cursor.
    fn chosen(&self) -> impl Iterator<Item = &ListRowEntry> {
        self.table.chosen().into_iter().map(|index| &self.entries[index])
    }
}
