//! What a command has to show. The command fills it in, and the shell or the console then shows it.

use std::borrow::Cow;
use std::io::{self, Write};

use clap::ValueEnum;
use serde::Serialize;

use super::edit::ThenApply;
use super::record::Record;
use super::table::{Caption, RenderedTable, TableRow};
use super::{Exit, FrontEnd};
use crate::engine::Intent;
use crate::model::SiteName;
use crate::present::json::AtSite;
use crate::present::{self, Line, Tone, line};
use crate::store::csv_file::escape_formula;
use crate::store::write_json;
use crate::workflow::fleet::SiteError;
use crate::workflow::{Sites, Spread};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

pub enum ReplyPart {
    /// A remark for people. A shell prints it on stderr, and the console above the answer.
    Note(Line),
    /// Text for people. A shell prints it on stdout, unless that is kept for JSON or CSV.
    Text(Vec<Line>),
    Table(RenderedTable),
}

/// Edits that the console stages if the user presses the fix key on the answer.
#[derive(Clone, Debug)]
pub struct Offer {
    /// What the footer calls it.
    pub label: &'static str,
    pub intent: Intent,
}

/// Edits that a question ends in, as `reach --fix` does.
pub struct FollowUp {
    pub sites: Sites,
    pub intent: Intent,
    pub then: ThenApply,
}

pub struct Reply<'a> {
    pub format: Format,
    pub front_end: FrontEnd,
    /// The columns of the shell's terminal, if it prints to one.
    pub width: Option<usize>,
    /// In the order in which they are shown.
    pub parts: Vec<ReplyPart>,
    /// The console's title for an answer that is no table.
    pub title: String,
    pub offer: Option<Offer>,
    pub follow_up: Option<FollowUp>,
    /// Why `data` could not be written, if it could not.
    pub write_error: Option<io::Error>,
    /// JSON, CSV and exports go here at once, so that a large answer is never held in memory.
    data: &'a mut (dyn Write + Send),
}

const SITE_COLUMNS: [&str; 3] = ["account_id", "profile", "region"];

impl<'a> Reply<'a> {
    pub fn new(front_end: FrontEnd, format: Format, data: &'a mut (dyn Write + Send)) -> Self {
        Self {
            format,
            front_end,
            width: None,
            parts: Vec::new(),
            title: String::new(),
            offer: None,
            follow_up: None,
            write_error: None,
            data,
        }
    }

    pub fn note(&mut self, note: Line) {
        self.parts.push(ReplyPart::Note(note));
    }

    pub fn notes(&mut self, notes: impl IntoIterator<Item = Line>) {
        self.parts.extend(notes.into_iter().map(ReplyPart::Note));
    }

    /// For a failure that does not end the command.
    pub fn error(&mut self, message: &str) {
        self.notes(present::error_lines(message));
    }

    /// Notes on whatever could make the answer incomplete.
    pub fn caveats(&mut self, caveats: impl IntoIterator<Item = String>) {
        self.notes(caveats.into_iter().map(caveat));
    }

    /// Names the sites at which something was not done, such as `searched`. Returns a failing exit code if there is any.
    pub fn fail_if_missed(&mut self, missed: &[SiteError], undone: &str) -> Exit {
        self.notes(present::fleet::missed(missed, undone));
        if missed.is_empty() { Exit::Done } else { Exit::Failed }
    }

    pub fn text(&mut self, lines: Vec<Line>) {
        self.parts.push(ReplyPart::Text(lines));
    }

    /// Writes bytes that are meant for a file or another program.
    pub fn write(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        let written = write(&mut *self.data).and_then(|()| self.data.flush());
        if let Err(error) = written {
            self.write_error.get_or_insert(error);
        }
    }

    /// Does nothing unless JSON was asked for.
    pub fn json<T: Serialize>(&mut self, document: impl FnOnce() -> T) {
        if self.format == Format::Json {
            self.write(|mut data| {
                write_json(&mut data, &document())?;
                data.write_all(b"\n")
            });
        }
    }

    /// One JSON document for one site. For a fleet, an array of them, each with its account and region.
    pub fn json_by_site<T: Serialize>(&mut self, spread: Spread, documents: Vec<(&SiteName, T)>) {
        if spread.is_fleet() {
            self.json(|| documents.into_iter().map(|(site, document)| AtSite::new(site, document)).collect::<Vec<_>>());
        } else if let Some((_, document)) = documents.into_iter().next() {
            self.json(|| document);
        }
    }

    /// Shows the rows in whichever format was asked for.
    pub fn table<R: TableRow>(&mut self, spread: Spread, caption: Caption, rows: impl IntoIterator<Item = R>) {
        if self.format == Format::Table {
            self.parts.push(ReplyPart::Table(RenderedTable::new(caption, rows, spread, self.front_end)));
            return;
        }
        let rows = rows.into_iter();
        let names_its_site = R::Record::columns().contains(&SITE_COLUMNS[0]);
        if spread.is_fleet() && !names_its_site {
            self.records(rows.map(|row| AtSite::new(row.site(), row.record())));
        } else {
            self.records(rows.map(|row| row.record()));
        }
    }

    /// For an answer whose text is no table. On a fleet, each record also gets its account and region.
    pub fn records_by_site<R: Record>(&mut self, spread: Spread, records: Vec<(&SiteName, R)>) {
        if spread.is_fleet() {
            self.records(records.into_iter().map(|(site, record)| AtSite::new(site, record)));
        } else {
            self.records(records.into_iter().map(|(_, record)| record));
        }
    }

    /// As JSON or CSV, one record to a line.
    pub fn records<R: Record>(&mut self, records: impl Iterator<Item = R>) {
        if self.format == Format::Json {
            self.write(|data| write_json_array(data, records));
        } else {
            self.write(|data| write_csv(data, records));
        }
    }
}

pub fn caveat(text: String) -> Line {
    line(Tone::Warning, "note: ").and(Tone::Plain, text)
}

impl<R: Record> Record for AtSite<R> {
    fn columns() -> Vec<&'static str> {
        let mut columns = R::columns();
        columns.extend(SITE_COLUMNS);
        columns
    }

    fn cells(&self) -> Vec<Cow<'_, str>> {
        let mut cells = self.there.cells();
        cells.push(escape_formula(&self.account_id));
        cells.push(escape_formula(self.profile.as_deref().unwrap_or_default()));
        cells.push(escape_formula(&self.region));
        cells
    }
}

fn write_json_array<R: Record>(data: &mut dyn Write, records: impl Iterator<Item = R>) -> io::Result<()> {
    // The serializer writes a few bytes at a time, which is slow through a trait object.
    let mut data = io::BufWriter::with_capacity(1 << 16, data);
    data.write_all(b"[")?;
    for (index, record) in records.enumerate() {
        data.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        write_json(&mut data, &record)?;
    }
    data.write_all(b"\n]\n")?;
    data.flush()
}

fn write_csv<R: Record>(data: &mut dyn Write, records: impl Iterator<Item = R>) -> io::Result<()> {
    // The cause is kept, because a closed pipe is no failure.
    let as_io = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        _ => io::ErrorKind::Other.into(),
    };
    let mut csv = csv::Writer::from_writer(data);
    csv.write_record(R::columns()).map_err(as_io)?;
    for record in records {
        let cells = record.cells();
        csv.write_record(cells.iter().map(|cell| cell.as_bytes())).map_err(as_io)?;
    }
    csv.flush()
}
