//! Reads records that AWS's consoles, its CLI and Firehose have wrapped in something else.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::fields::Cells;
use super::interpreter::{Interpreter, RecordSink};
use super::layout::column_named;
use super::log::{self, LogError};

/// The CLI writes a whole page of events, up to 1 MB, on one line.
const LONGEST_ITEM: usize = 4 << 20;
const MESSAGE_KEYS: [&str; 2] = ["message", "@message"];
/// Of the CLI's `filter-log-events`, of a subscription, and of `get-query-results`.
const LIST_KEYS: [&str; 3] = ["events", "logEvents", "results"];

/// What the records are wrapped in.
#[derive(Clone, Copy)]
pub enum EnvelopeKind {
    Json,
    /// CSV with this delimiter, in which one cell holds a whole record.
    Table(u8),
}

/// `start` is the first few kilobytes. `None` if the records are not wrapped.
pub fn kind_of(start: &[u8], first_line: &[u8]) -> Option<EnvelopeKind> {
    if matches!(first_line.first(), Some(b'{' | b'[')) {
        return Some(EnvelopeKind::Json);
    }
    let is_message_column = |cell: &[u8]| {
        let name = String::from_utf8_lossy(cell).to_lowercase();
        MESSAGE_KEYS.contains(&name.trim_matches(['"', ' ']))
    };
    for delimiter in *b",;\t" {
        if first_line.split(|byte| *byte == delimiter).any(is_message_column) {
            return Some(EnvelopeKind::Table(delimiter));
        }
    }
    // The CLI's text output has no header, and may begin with a line of tokens.
    let has_wrapped_record = |line: &[u8]| line.contains(&b'\t') && line.split(|byte| *byte == b'\t').any(is_record);
    start.split(|byte| *byte == b'\n').take(3).any(has_wrapped_record).then_some(EnvelopeKind::Table(b'\t'))
}

fn is_record(cell: &[u8]) -> bool {
    let cell = cell.trim_ascii();
    cell.contains(&b' ') && cell.split(|byte| *byte == b' ').any(|word| word.starts_with(b"eni-"))
}

pub fn read(
    kind: EnvelopeKind,
    stream: &mut dyn Read,
    interpreter: &mut Interpreter<impl RecordSink>,
) -> Result<(), LogError> {
    match kind {
        EnvelopeKind::Json => json(stream, interpreter)?,
        EnvelopeKind::Table(delimiter) => table(stream, delimiter, interpreter)?,
    }
    if !interpreter.has_had_a_line && interpreter.width().is_none() {
        return Err(LogError::NoLog("it has no record of a VPC flow log".to_owned()));
    }
    Ok(())
}

fn table(stream: &mut dyn Read, delimiter: u8, interpreter: &mut Interpreter<impl RecordSink>) -> Result<(), LogError> {
    log::each_csv_row(stream, delimiter, LONGEST_ITEM, interpreter, |row, interpreter| {
        let line_before = interpreter.row_number;
        for cell in row.iter().filter(|cell| is_record(cell)) {
            interpreter.row_number = line_before;
            interpreter.take_line(cell)?;
        }
        Ok(())
    })
}

/// Several documents may follow each other, on lines of their own or not.
fn json(stream: &mut dyn Read, interpreter: &mut Interpreter<impl RecordSink>) -> Result<(), LogError> {
    interpreter.row_name = "record";
    let allowance = Cell::new(LONGEST_ITEM);
    let mut reader = BufReader::new(LimitedReader { stream, allowance: &allowance });
    let mut visitor = EventVisitor { interpreter, allowance: &allowance, columns: Vec::new(), fault: None };
    while skip_blanks(&mut reader)? {
        let outcome = (&mut visitor).deserialize(&mut serde_json::Deserializer::from_reader(&mut reader));
        if let Err(error) = outcome {
            return Err(match visitor.fault {
                Some(fault) => fault,
                None if allowance.get() == 0 => visitor.interpreter.too_long(LONGEST_ITEM),
                None if error.is_io() => io::Error::from(error).into(),
                None if error.is_eof() => visitor.interpreter.fault_of_the_log("its JSON is cut short".to_owned()),
                None => visitor.interpreter.fault_of_the_log(format!("it is not the JSON of log events: {error}")),
            });
        }
    }
    Ok(())
}

/// Skips whitespace, and returns whether anything follows it.
fn skip_blanks(reader: &mut impl BufRead) -> io::Result<bool> {
    loop {
        match reader.fill_buf()?.first() {
            Some(byte) if byte.is_ascii_whitespace() => reader.consume(1),
            next => return Ok(next.is_some()),
        }
    }
}

/// Ends when one item has used up its allowance, so that no value takes the whole file into memory.
struct LimitedReader<'a> {
    stream: &'a mut dyn Read,
    allowance: &'a Cell<usize>,
}

impl Read for LimitedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(self.allowance.get());
        if most == 0 {
            return Err(io::Error::other("an item is too long"));
        }
        let length = self.stream.read(&mut buffer[..most])?;
        self.allowance.set(self.allowance.get() - length);
        Ok(length)
    }
}

/// Goes through a list of events, or through an object that has one, without holding more than one event.
struct EventVisitor<'r, 'a, S> {
    interpreter: &'r mut Interpreter<'a, S>,
    allowance: &'r Cell<usize>,
    /// The columns of the last header that the interpreter was given.
    columns: Vec<String>,
    fault: Option<LogError>,
}

impl<S: RecordSink> EventVisitor<'_, '_, S> {
    fn item<E: de::Error>(&mut self, item: Value) -> Result<(), E> {
        self.allowance.set(LONGEST_ITEM);
        let taken = match item {
            Value::String(line) => self.message(&line),
            Value::Object(fields) => self.object(&fields),
            Value::Array(pairs) => self.object(&pairs.iter().filter_map(field_and_value).collect()),
            _ => Ok(()),
        };
        taken.map_err(|fault| {
            self.fault = Some(fault);
            E::custom("a record is wrong")
        })
    }

    fn message(&mut self, text: &str) -> Result<(), LogError> {
        // A subscription begins with a message that only tests the destination.
        let line = if text.starts_with("CWL CONTROL MESSAGE") { "" } else { text };
        self.interpreter.take_line(line.as_bytes())
    }

    fn object(&mut self, fields: &Map<String, Value>) -> Result<(), LogError> {
        if let Some(message) = MESSAGE_KEYS.iter().find_map(|key| fields.get(*key)?.as_str()) {
            return self.message(message);
        }
        // Logs Insights leaves out the fields that an event lacks, so a row may have fewer than the one before.
        let is_new = |name: &&String| column_named(name.as_bytes()).is_some() && !self.columns.contains(name);
        let new: Vec<String> = fields.keys().filter(is_new).cloned().collect();
        let mut cells = Cells::default();
        if !new.is_empty() {
            self.columns.extend(new);
            for name in &self.columns {
                cells.push(name.as_bytes());
            }
            self.interpreter.take_header(cells.fields())?;
            cells.clear();
        }

        if self.columns.iter().all(|name| !fields.contains_key(name)) {
            return Ok(());
        }
        for name in &self.columns {
            match fields.get(name) {
                Some(Value::String(text)) => cells.push(text.as_bytes()),
                None | Some(Value::Null) => cells.push(b""),
                Some(other) => cells.push_number(other),
            }
        }
        self.interpreter.take(cells.fields())
    }
}

/// A cell of the CLI's `get-query-results`.
fn field_and_value(pair: &Value) -> Option<(String, Value)> {
    Some((pair.get("field")?.as_str()?.to_owned(), pair.get("value")?.clone()))
}

impl<'de, S: RecordSink> DeserializeSeed<'de> for &mut EventVisitor<'_, '_, S> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, S: RecordSink> Visitor<'de> for &mut EventVisitor<'_, '_, S> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            self.item(item)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut fields = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if LIST_KEYS.contains(&key.as_str()) {
                entries.next_value_seed(&mut *self)?;
            } else {
                fields.insert(key, entries.next_value()?);
            }
        }
        self.item(Value::Object(fields))
    }
}
