//! Writing to stdout and stderr. A failed write never panics and never interrupts what is being done.

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::{Arc, OnceLock};

use crossterm::style::Stylize;
use serde::Serialize;

use super::args::Format;
use crate::model::text::steers_terminal;
use crate::present::{Line, Tone, line, plain};
use crate::store::csv_file;
use crate::workflow::Failure;

#[derive(Clone)]
pub struct Output {
    pub format: Format,
    failure: Arc<OnceLock<io::Error>>,
}

/// A value in a record.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Cell<'a> {
    Text(Option<Cow<'a, str>>),
    Number(Option<i64>),
}

pub fn text<'a>(text: impl Into<Cow<'a, str>>) -> Cell<'a> {
    Cell::Text(Some(text.into()))
}

pub fn optional<'a>(text: Option<impl Into<Cow<'a, str>>>) -> Cell<'a> {
    Cell::Text(text.map(Into::into))
}

pub fn number<'a>(number: Option<impl TryInto<i64>>) -> Cell<'a> {
    Cell::Number(number.and_then(|number| number.try_into().ok()))
}

struct Record<'a, const N: usize>(&'a [&'a str; N], [Cell<'a>; N]);

impl<const N: usize> Serialize for Record<'_, N> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().zip(&self.1))
    }
}

/// JSON escapes only some of the characters that can steer a terminal.
struct SafeJson;

impl serde_json::ser::Formatter for SafeJson {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        if fragment.bytes().all(|byte| byte < 0x7f) {
            return writer.write_all(fragment.as_bytes());
        }
        fragment.chars().try_for_each(|c| {
            if steers_terminal(c) { write!(writer, "\\u{:04x}", u32::from(c)) } else { write!(writer, "{c}") }
        })
    }
}

fn write_json(to: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(to, SafeJson))?)
}

fn write_lines(to: &mut impl Write, lines: impl IntoIterator<Item = Line>, is_terminal: bool) -> io::Result<()> {
    let in_colour = is_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    for line in lines {
        for (tone, text) in line.pieces() {
            let styled = match tone {
                _ if !in_colour => {
                    to.write_all(text.as_bytes())?;
                    continue;
                }
                Tone::Plain => text.stylize(),
                Tone::Dim => text.dim(),
                Tone::Strong => text.bold(),
                Tone::Added => text.dark_green(),
                Tone::Changed => text.dark_cyan(),
                Tone::Removed => text.dark_red(),
                Tone::Danger => text.dark_red().bold(),
                Tone::Warning => text.dark_magenta(),
            };
            write!(to, "{styled}")?;
        }
        to.write_all(b"\n")?;
    }
    Ok(())
}

impl Output {
    pub fn new(format: Format) -> Self {
        Self { format, failure: Arc::default() }
    }

    pub fn write(&self, write: impl FnOnce(&mut BufWriter<io::StdoutLock>) -> io::Result<()>) {
        let mut stdout = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        if let Err(error) = write(&mut stdout).and_then(|()| stdout.flush()) {
            self.failure.get_or_init(|| error);
        }
    }

    pub fn is_broken(&self) -> bool {
        self.failure.get().is_some()
    }

    /// Once something was sent, the exit code must tell how that went, whatever became of the output.
    pub fn detached(&self) -> Self {
        Self::new(self.format)
    }

    /// A closed pipe is no failure, but a full disk is.
    pub fn finish(&self) -> Result<(), Failure> {
        let failure = self.failure.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
        failure.map_or(Ok(()), |error| Err(Failure::failed(format!("cannot write the output: {error}"))))
    }

    pub fn lines(&self, lines: impl IntoIterator<Item = Line>) {
        self.write(|stdout| write_lines(stdout, lines, io::stdout().is_terminal()));
    }

    /// For people: on stdout, unless that is kept for JSON or CSV.
    pub fn prose(&self, lines: impl IntoIterator<Item = Line>) {
        if self.format == Format::Table { self.lines(lines) } else { self.notes(lines) }
    }

    pub fn notes(&self, lines: impl IntoIterator<Item = Line>) {
        let _ = write_lines(&mut BufWriter::new(io::stderr().lock()), lines, io::stderr().is_terminal());
    }

    pub fn note(&self, line: Line) {
        self.notes([line]);
    }

    pub fn gaps(&self, gaps: &[String]) {
        self.notes(gaps.iter().map(|gap| line(Tone::Warning, "note: ").and(Tone::Plain, gap)));
    }

    pub fn error(&self, message: &str) {
        let mut lines = message.lines();
        let first = line(Tone::Danger, "error: ").and(Tone::Plain, lines.next().unwrap_or_default());
        self.notes([first].into_iter().chain(lines.map(plain)));
    }

    /// Does nothing unless JSON was asked for.
    pub fn json(&self, value: impl FnOnce() -> serde_json::Value) {
        if self.format == Format::Json {
            self.write(|stdout| write_json(stdout, &value()).and_then(|()| stdout.write_all(b"\n")));
        }
    }

    /// JSON or CSV, a record a line, as they come.
    pub fn records<'a, const N: usize>(&self, columns: &'a [&'a str; N], rows: impl Iterator<Item = [Cell<'a>; N]>) {
        self.write(|stdout| {
            if self.format == Format::Json {
                stdout.write_all(b"[")?;
                for (index, row) in rows.enumerate() {
                    stdout.write_all(if index == 0 { b"\n" } else { b",\n" })?;
                    write_json(stdout, &Record(columns, row))?;
                }
                return stdout.write_all(b"\n]\n");
            }
            let as_io = |error: csv::Error| {
                if let csv::ErrorKind::Io(error) = error.into_kind() { error } else { io::ErrorKind::Other.into() }
            };
            let mut csv = csv::Writer::from_writer(stdout);
            csv.write_record(columns).map_err(as_io)?;
            for row in rows {
                let cells = row.iter().map(|cell| match cell {
                    Cell::Text(text) => csv_file::harmless(text.as_deref().unwrap_or_default()).into_owned(),
                    Cell::Number(number) => number.map(|number| number.to_string()).unwrap_or_default(),
                });
                csv.write_record(cells).map_err(as_io)?;
            }
            csv.flush()
        });
    }

    /// Aligned columns. One without any content is left out.
    pub fn table<const N: usize>(&self, headings: [&str; N], rows: Vec<[Line; N]>) {
        let widths: [usize; N] =
            std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or_default());
        let aligned = |cells: [Line; N]| {
            let shown = cells.into_iter().zip(widths.iter().zip(headings)).filter(|(_, (width, _))| **width > 0);
            let (row, _) = shown.fold((Line::default(), 0), |(row, padding), (cell, (width, heading))| {
                let room = (*width).max(heading.len()) + 2;
                if cell.width() == 0 {
                    (row, padding + room)
                } else {
                    (row.then(cell.clone().indented(padding)), room - cell.width())
                }
            });
            row
        };
        if !rows.is_empty() {
            self.lines([headings.map(|heading| line(Tone::Strong, heading))].into_iter().chain(rows).map(aligned));
        }
    }
}
