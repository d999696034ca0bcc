//! Writing to stdout and stderr. A failed write never panics and never interrupts what is being done.

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::{Arc, OnceLock};

use crossterm::style::Stylize;
use serde::Serialize;

use super::args::Format;
use crate::model::{Failure, LabelColor};
use crate::present::json::Record;
use crate::present::{Line, Piece, Tone, ascii, line, plain};
use crate::store::{csv_file, write_json};

#[derive(Clone)]
pub struct Output {
    pub format: Format,
    failure: Arc<OnceLock<io::Error>>,
}

fn write_lines(to: &mut impl Write, lines: impl IntoIterator<Item = Line>, is_terminal: bool) -> io::Result<()> {
    let in_colour = is_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let in_ascii = is_terminal && ascii::is_needed();
    for line in lines {
        for Piece { tone, text, .. } in line.pieces() {
            let text = &*if in_ascii {
                Cow::Owned(text.chars().map(ascii::of).collect())
            } else {
                Cow::Borrowed(text.as_str())
            };
            let styled = match tone {
                _ if !in_colour => {
                    to.write_all(text.as_bytes())?;
                    continue;
                }
                Tone::Plain | Tone::Group | Tone::List => text.stylize(),
                Tone::Dim => text.dim(),
                Tone::Strong | Tone::Accent => text.bold(),
                Tone::Added => text.dark_green(),
                Tone::Changed => text.dark_cyan(),
                Tone::Removed => text.dark_red(),
                Tone::Danger => text.dark_red().bold(),
                Tone::Label(LabelColor::Red) => text.dark_red().reverse(),
                Tone::Label(LabelColor::Yellow) => text.dark_yellow().reverse(),
                Tone::Label(LabelColor::Green) => text.dark_green().reverse(),
                Tone::Label(LabelColor::Blue) => text.dark_blue().reverse(),
                Tone::Label(LabelColor::Magenta) => text.dark_magenta().reverse(),
                Tone::Label(LabelColor::Cyan) => text.dark_cyan().reverse(),
                Tone::Warning => text.dark_magenta(),
            };
            write!(to, "{styled}")?;
        }
        to.write_all(b"\n")?;
    }
    Ok(())
}

fn to_stderr(lines: impl IntoIterator<Item = Line>) -> io::Result<()> {
    let mut stderr = BufWriter::new(io::stderr().lock());
    write_lines(&mut stderr, lines, io::stderr().is_terminal()).and_then(|()| stderr.flush())
}

fn write_csv<C: AsRef<str>>(to: impl Write, columns: &[&str], rows: impl Iterator<Item = Vec<C>>) -> io::Result<()> {
    let as_io = |error: csv::Error| {
        if let csv::ErrorKind::Io(error) = error.into_kind() { error } else { io::ErrorKind::Other.into() }
    };
    let mut csv = csv::Writer::from_writer(to);
    csv.write_record(columns).map_err(as_io)?;
    for row in rows {
        csv.write_record(row.iter().map(AsRef::as_ref)).map_err(as_io)?;
    }
    csv.flush()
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

    /// Like [`Self::prose`], and says whether it could be written. So must all before it on stdout have been.
    pub fn shows(&self, lines: impl IntoIterator<Item = Line>) -> bool {
        if self.format != Format::Table {
            return self.warns(lines);
        }
        self.lines(lines);
        self.failure.get().is_none()
    }

    /// The same, always on stderr.
    pub fn warns(&self, lines: impl IntoIterator<Item = Line>) -> bool {
        if let Err(error) = to_stderr(lines) {
            self.failure.get_or_init(|| error);
        }
        self.failure.get().is_none()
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
        let _ = to_stderr(lines);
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
    pub fn json<T: Serialize>(&self, value: impl FnOnce() -> T) {
        if self.format == Format::Json {
            self.write(|stdout| write_json(stdout, &value()).and_then(|()| stdout.write_all(b"\n")));
        }
    }

    /// JSON or CSV, a record a line, as they come.
    pub fn records<R: Record>(&self, records: impl Iterator<Item = R>) {
        self.write(|stdout| {
            if self.format != Format::Json {
                let cells = |record: R| record.cells().into_iter().map(String::from).collect();
                return write_csv(stdout, &R::columns(), records.map(cells));
            }
            stdout.write_all(b"[")?;
            for (index, record) in records.enumerate() {
                stdout.write_all(if index == 0 { b"\n" } else { b",\n" })?;
                write_json(stdout, &record)?;
            }
            stdout.write_all(b"\n]\n")
        });
    }

    /// For the commands whose JSON is not flat.
    pub fn csv<const N: usize>(&self, columns: [&str; N], rows: impl Iterator<Item = [String; N]>) {
        let cells = |row: [String; N]| row.iter().map(|cell| csv_file::harmless(cell).into_owned()).collect();
        self.write(|stdout| write_csv(stdout, &columns, rows.map(cells)));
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
