//! Reads the records of one log: text or CSV, as it is or in gzip, or Parquet.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};

use flate2::bufread::MultiGzDecoder;
use parquet::file::reader::ChunkReader;

use super::columnar;
use super::fields::{self, Cells, Fields, PADDING};
use super::layout::{Column, Flaw, Layout, Record};
use super::source::{Content, GZIP, Log};
use crate::model::text::count;

/// Also the limit for a line.
const CHUNK: usize = 256 << 10;
const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It could never have told anything.
    NoLog(String),
    /// Records are lost with it.
    Damage(String),
}

/// Whatever takes the records.
pub trait Sink {
    fn take(&mut self, record: Record, is_summary: bool) -> Result<(), String>;
}

pub struct Rows<'a, S> {
    layout: Layout,
    /// By the user.
    is_told: bool,
    /// There has been a header or a record.
    has_begun: bool,
    /// What a row is called, and the number of this one.
    pub place: (&'static str, u64),
    sink: &'a mut S,
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Damage(match error.kind() {
            io::ErrorKind::UnexpectedEof => "it is cut short".to_owned(),
            io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => format!("it is damaged: {error}"),
            _ => format!("it cannot be read: {error}"),
        })
    }
}

pub fn read(log: &Log, sink: &mut impl Sink) -> Result<(), Fault> {
    let layout = log.format.clone().unwrap_or_default();
    let rows = &mut Rows { layout, is_told: log.format.is_some(), has_begun: false, place: ("line", 0), sink };
    let is_packed = [".gz", ".parquet"].iter().any(|ending| log.name.ends_with(ending));
    match &log.content {
        Content::Lost(cause) => Err(Fault::Damage(cause.clone())),
        content if is_packed && content.size() == 0 => Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
        Content::Path(path) => unpack(File::open(path)?, is_packed, rows),
        Content::Held(bytes) => unpack(bytes.clone(), is_packed, rows),
        Content::Spooled(file) => {
            unpack(file.try_clone().and_then(|mut file| file.rewind().map(|()| file))?, is_packed, rows)
        }
    }
}

/// `is_packed` is what its name says.
fn unpack(content: impl ChunkReader + 'static, is_packed: bool, rows: &mut Rows<impl Sink>) -> Result<(), Fault> {
    let mut bytes = BufReader::with_capacity(64 << 10, content.get_read(0).map_err(io::Error::other)?);
    match bytes.fill_buf()? {
        [b'P', b'A', b'R', b'1', ..] => columnar::read(content, rows),
        start if start.starts_with(GZIP) => text(&mut MultiGzDecoder::new(bytes), rows),
        start if is_packed && start.contains(&0) => Err(Fault::Damage("it is damaged at its start".to_owned())),
        _ => text(&mut bytes, rows),
    }
}

fn text(stream: &mut dyn Read, rows: &mut Rows<impl Sink>) -> Result<(), Fault> {
    let mut start = Vec::new();
    stream.take(4096).read_to_end(&mut start)?;
    let start = start.strip_prefix(BOM).unwrap_or(&start);
    let first_line = start.trim_ascii_start().split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    if first_line.contains(&0) || str::from_utf8(first_line).is_err_and(|error| error.error_len().is_some()) {
        return Err(Fault::NoLog("it is not UTF-8 text, gzip or Parquet; save it as one of those".to_owned()));
    }
    match b",;\t".iter().find(|mark| memchr::memchr_iter(**mark, first_line).count() >= 3) {
        Some(delimiter) => table(&mut start.chain(stream), *delimiter, rows),
        None => lines(&mut start.chain(stream), rows),
    }
}

fn lines(stream: &mut dyn Read, rows: &mut Rows<impl Sink>) -> Result<(), Fault> {
    let (mut buffer, mut edges, mut held, mut was_return) = (vec![0; CHUNK + 1 + PADDING], Vec::new(), 0, false);
    loop {
        let read = stream.read(&mut buffer[held..CHUNK])?;
        // The last line may lack its end.
        buffer[held + read] = b'\n';
        let (filled, mut start) = (held + read.max(1), 0);
        for end in memchr::memchr2_iter(b'\n', b'\r', &buffer[held..filled]).map(|end| held + end) {
            if !(was_return && start == end && buffer[end] == b'\n') {
                rows.take(fields::split(&buffer[start..], end - start, &mut edges))?;
            }
            (start, was_return) = (end + 1, buffer[end] == b'\r');
        }
        buffer.copy_within(start..filled, 0);
        held = filled - start;
        match (read, held) {
            (0, _) => return Ok(()),
            (_, CHUNK) => {
                return Err(rows.fault(rows.place.1 + 1, format!("it is longer than the limit of {} kB", CHUNK >> 10)));
            }
            _ => {}
        }
    }
}

fn table(stream: &mut dyn Read, delimiter: u8, rows: &mut Rows<impl Sink>) -> Result<(), Fault> {
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(stream.take(0));
    let (mut row, mut cells) = (csv::ByteRecord::new(), Cells::default());
    loop {
        // An open quote would take the rest of the file into memory.
        reader.get_mut().set_limit(CHUNK as u64);
        let has_row = reader.read_byte_record(&mut row).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => Fault::from(error),
            other => Fault::Damage(format!("{other:?}")),
        })?;
        rows.place.1 = row.position().map_or(0, |position| position.line() - 1);
        if reader.get_ref().limit() == 0 {
            return Err(rows.fault(rows.place.1 + 1, format!("it is longer than the limit of {} kB", CHUNK >> 10)));
        } else if !has_row {
            return Ok(());
        }
        // A spreadsheet adds empty rows and columns.
        let filled = row.iter().rposition(|cell| !cell.trim_ascii().is_empty()).map_or(0, |last| last + 1);
        cells.clear();
        row.iter()
            .take(if filled == 0 || !rows.has_begun { filled } else { filled.max(rows.layout.count) })
            .for_each(|cell| cells.push(cell));
        rows.take(cells.fields())?;
    }
}

impl<S: Sink> Rows<'_, S> {
    #[inline]
    pub fn take(&mut self, fields: Fields) -> Result<(), Fault> {
        self.place.1 += 1;
        match self.layout.record(fields) {
            Ok(record) => self.pass_on(record),
            Err(flaw) => self.take_odd(fields, flaw),
        }
    }

    #[inline]
    fn pass_on(&mut self, record: Option<Record>) -> Result<(), Fault> {
        self.has_begun = true;
        let taken = record.map_or(Ok(()), |record| self.sink.take(record, self.layout.has(Column::Records)));
        taken.map_err(|cause| self.fault(self.place.1, cause))
    }

    /// A blank line, a header, a record after CloudWatch's time, or a fault.
    #[inline(never)]
    fn take_odd(&mut self, fields: Fields, flaw: Flaw) -> Result<(), Fault> {
        let (fields, flaw) = match fields.all().next() {
            None => return Ok(()),
            Some([_, _, _, _, b'-', _, _, b'-', _, _, b'T', ..]) => match self.layout.record(fields.without_first()) {
                Ok(record) => return self.pass_on(record),
                Err(flaw) => (fields.without_first(), flaw),
            },
            Some(_) => (fields, flaw),
        };
        if Layout::of(fields).has_any() {
            return self.take_header(fields);
        }
        let cause = match flaw {
            Flaw::Count => {
                format!("it has {}, and its format has {}", count(fields.count(), "field"), self.layout.count)
            }
            Flaw::In(column) => format!("{:?} cannot be its {}", self.layout.text_of(column, fields), column.name()),
        };
        let advice =
            if self.is_told || self.has_begun { "" } else { "; if this is a flow log, give its fields with --format" };
        Err(self.fault(self.place.1, cause + advice))
    }

    pub fn take_header(&mut self, names: Fields) -> Result<(), Fault> {
        let lacking = if self.has_begun { Fault::Damage } else { Fault::NoLog };
        self.layout = Layout::of(names).complete().map_err(|problem| lacking(problem.message))?;
        self.has_begun = true;
        Ok(())
    }

    fn fault(&self, number: u64, cause: String) -> Fault {
        let cause = format!("{} {number}: {cause}", self.place.0);
        if self.has_begun { Fault::Damage(cause) } else { Fault::NoLog(cause) }
    }
}
