//! Reads the records of one log: text or CSV, as it is or in gzip, or Parquet.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};

use flate2::bufread::MultiGzDecoder;
use parquet::file::reader::ChunkReader;

use super::fields::{self, Cells, PADDING};
use super::interpreter::{Interpreter, RecordSink};
use super::source::{Content, GZIP, Log};
use super::{columnar, envelope, pipeline};

/// How much text is read at once. It is also the limit on the length of a line.
const CHUNK: usize = 256 << 10;
const BOM: &[u8] = "\u{feff}".as_bytes();
/// PNG, JPEG, GIF and PDF.
const PICTURE_SIGNATURES: [&[u8]; 4] = [b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"%PDF"];

/// Why a log could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogError {
    /// The file is not a usable flow log, so no evidence is missing.
    NoLog(String),
    /// The file may hold records that could not be read.
    Damage(String),
}

/// On which thread a gzip file is inflated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Inflating {
    Inline,
    Ahead,
}

impl From<io::Error> for LogError {
    fn from(error: io::Error) -> Self {
        Self::Damage(match error.kind() {
            io::ErrorKind::UnexpectedEof => "it is cut short".to_owned(),
            io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => format!("it is damaged: {error}"),
            _ => format!("it cannot be read: {error}"),
        })
    }
}

/// Hands the records to `sink`. Returns how many lines were skipped because their format is no longer known.
pub fn read(log: &Log, inflating: Inflating, sink: &mut impl RecordSink) -> Result<u64, LogError> {
    let mut interpreter = Interpreter::new(log, sink);
    let outcome = open(log, inflating, &mut interpreter);
    interpreter.flush()?;
    outcome.map(|()| interpreter.passed_over)
}

fn open(log: &Log, inflating: Inflating, interpreter: &mut Interpreter<impl RecordSink>) -> Result<(), LogError> {
    match &log.content {
        Content::Lost(cause) => Err(LogError::Damage(cause.clone())),
        content if has_binary_extension(log) && content.size() == 0 => {
            Err(io::Error::from(io::ErrorKind::UnexpectedEof).into())
        }
        Content::Path(path) => unpack(File::open(path)?, log, inflating, interpreter),
        Content::Held(bytes) => unpack(bytes.clone(), log, inflating, interpreter),
        Content::Spooled(spool) => {
            let mut file = spool.try_clone()?;
            file.rewind()?;
            unpack(file, log, inflating, interpreter)
        }
    }
}

fn has_binary_extension(log: &Log) -> bool {
    log.name.ends_with(".gz") || log.name.ends_with(".parquet")
}

fn unpack(
    content: impl ChunkReader<T: Send> + 'static,
    log: &Log,
    inflating: Inflating,
    interpreter: &mut Interpreter<impl RecordSink>,
) -> Result<(), LogError> {
    let mut bytes = BufReader::with_capacity(64 << 10, content.get_read(0).map_err(io::Error::other)?);
    match bytes.fill_buf()? {
        [b'P', b'A', b'R', b'1', ..] => columnar::read(content, interpreter),
        start if start.starts_with(GZIP) => {
            let mut inflated = inflate(bytes)?;
            match inflating {
                Inflating::Inline => text(&mut inflated, interpreter),
                Inflating::Ahead => pipeline::read_ahead(inflated, |inflated| text(inflated, interpreter)),
            }
        }
        start if has_binary_extension(log) && start.contains(&0) => {
            Err(LogError::Damage("it is damaged at its start".to_owned()))
        }
        _ => text(&mut bytes, interpreter),
    }
}

fn inflate<'a>(gzip: impl BufRead + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
    let mut inflated = BufReader::new(MultiGzDecoder::new(gzip));
    // Firehose compresses once more what a CloudWatch subscription has compressed.
    if inflated.fill_buf()?.starts_with(GZIP) {
        return Ok(Box::new(MultiGzDecoder::new(inflated)));
    }
    Ok(Box::new(inflated))
}

fn text(stream: &mut dyn Read, interpreter: &mut Interpreter<impl RecordSink>) -> Result<(), LogError> {
    let mut start = Vec::new();
    stream.take(4096).read_to_end(&mut start)?;
    let start = start.strip_prefix(BOM).unwrap_or(&start);
    let first_line = start.trim_ascii_start().split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    // A character that is only cut off at the end has no `error_len`.
    let has_invalid_utf8 = str::from_utf8(first_line).is_err_and(|error| error.error_len().is_some());
    if first_line.contains(&0) || has_invalid_utf8 {
        // Anything but a stray picture may hold records, as an archive or a text in UTF-16 does.
        let is_picture = PICTURE_SIGNATURES.iter().any(|magic| start.starts_with(magic));
        let fault = if is_picture { LogError::NoLog } else { LogError::Damage };
        return Err(fault("it is not UTF-8 text, gzip or Parquet; save it as one of those".to_owned()));
    }

    if let Some(kind) = envelope::kind_of(start, first_line) {
        return envelope::read(kind, &mut start.chain(stream), interpreter);
    }
    match b",;\t".iter().find(|mark| memchr::memchr_iter(**mark, first_line).count() >= 3) {
        Some(delimiter) => table(&mut start.chain(stream), *delimiter, interpreter),
        None => lines(&mut start.chain(stream), interpreter),
    }
}

fn lines(stream: &mut dyn Read, interpreter: &mut Interpreter<impl RecordSink>) -> Result<(), LogError> {
    let mut buffer = vec![0; CHUNK + 1 + PADDING];
    let mut cells = Cells::default();
    // The bytes of a line whose end has not come yet.
    let mut held = 0;
    let mut follows_cr = false;
    loop {
        let read = stream.read(&mut buffer[held..CHUNK])?;
        // The last line may lack its end.
        buffer[held + read] = b'\n';
        let filled = held + read.max(1);
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', &buffer[held..filled]).map(|end| held + end) {
            let is_rest_of_crlf = follows_cr && start == end && buffer[end] == b'\n';
            if !is_rest_of_crlf {
                interpreter.take(fields::split(&buffer[start..], end - start, &mut cells))?;
            }
            start = end + 1;
            follows_cr = buffer[end] == b'\r';
        }

        buffer.copy_within(start..filled, 0);
        held = filled - start;
        if read == 0 {
            return Ok(());
        }
        if held == CHUNK {
            return Err(interpreter.too_long(CHUNK));
        }
    }
}

fn table(stream: &mut dyn Read, delimiter: u8, interpreter: &mut Interpreter<impl RecordSink>) -> Result<(), LogError> {
    let mut cells = Cells::default();
    each_csv_row(stream, delimiter, CHUNK, interpreter, |row, interpreter| {
        // A spreadsheet adds empty rows and columns.
        let filled = row.iter().rposition(|cell| !cell.trim_ascii().is_empty()).map_or(0, |last| last + 1);
        let width = if filled == 0 { 0 } else { filled.max(interpreter.width().unwrap_or_default()) };
        cells.clear();
        for cell in row.iter().take(width) {
            cells.push(cell);
        }
        interpreter.take(cells.fields())
    })
}

pub fn each_csv_row<S: RecordSink>(
    stream: &mut dyn Read,
    delimiter: u8,
    longest_row: usize,
    interpreter: &mut Interpreter<S>,
    mut take: impl FnMut(&csv::ByteRecord, &mut Interpreter<S>) -> Result<(), LogError>,
) -> Result<(), LogError> {
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(stream.take(0));
    let mut row = csv::ByteRecord::new();
    loop {
        // An open quote would take the rest of the file into memory.
        reader.get_mut().set_limit(longest_row as u64);
        let has_row = reader.read_byte_record(&mut row).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => LogError::from(error),
            other => LogError::Damage(format!("{other:?}")),
        })?;
        interpreter.row_number = row.position().map_or(0, |position| position.line() - 1);
        if reader.get_ref().limit() == 0 {
            return Err(interpreter.too_long(longest_row));
        }
        if !has_row {
            return Ok(());
        }
        take(&row, interpreter)?;
    }
}
