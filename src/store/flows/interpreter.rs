//! Tells what each row of a log is: a record in one of its formats, a header, something to pass over, or a fault.

use super::fields::{self, Cells, LogFields, PADDING};
use super::layout::{Layout, LogRecord, RowError};
use super::log::LogError;
use super::source::{Fallback, Log};
use crate::model::text::count;

/// A sink looks up several records at once, so that the processor fetches their memory together.
pub const RECORDS_AT_ONCE: usize = 128;

/// Whatever takes the records.
pub trait RecordSink {
    fn take(&mut self, records: &[LogRecord]) -> Result<(), String>;
}

/// Turns the rows of one log into records, and hands them to a sink in batches.
pub struct Interpreter<'a, S> {
    layout: Layout,
    /// `None` once a header has said what the format is.
    fallback: Option<&'a Fallback>,
    has_given_format: bool,
    /// There has been a header or a record.
    has_begun: bool,
    /// An envelope has held some line, if only one to pass over.
    pub has_had_a_line: bool,
    /// What messages call a row.
    pub row_name: &'static str,
    pub row_number: u64,
    /// How many lines were skipped because their format is no longer known.
    pub passed_over: u64,
    /// The records that the sink has not been given yet.
    pending: Vec<LogRecord>,
    sink: &'a mut S,
}

/// A CloudWatch export puts the time before each record, and `aws logs tail` the stream's name too.
fn without_prefix(fields: LogFields) -> LogFields {
    let starts_with_time = matches!(fields.all().next(), Some([_, _, _, _, b'-', _, _, b'-', _, _, b'T', ..]));
    if !starts_with_time {
        return fields;
    }
    let rest = fields.without_first();
    let is_stream = |name: &[u8]| [&b"-all"[..], b"-accept", b"-reject"].iter().any(|ending| name.ends_with(ending));
    if rest.all().next().is_some_and(is_stream) { rest.without_first() } else { rest }
}

/// A transit gateway's flow log may share a bucket or a log group with a VPC's, and says nothing of security groups.
pub fn is_of_a_transit_gateway(field: &[u8]) -> bool {
    field.starts_with(b"TransitGateway") || field.starts_with(b"tgw-") || field.starts_with(b"tgw_")
}

impl<'a, S: RecordSink> Interpreter<'a, S> {
    pub fn new(log: &'a Log, sink: &'a mut S) -> Self {
        Self {
            layout: log.format.clone().unwrap_or_default(),
            fallback: Some(&log.fallback),
            has_given_format: log.format.is_some(),
            has_begun: false,
            has_had_a_line: false,
            row_name: "line",
            row_number: 0,
            passed_over: 0,
            pending: Vec::with_capacity(RECORDS_AT_ONCE),
            sink,
        }
    }

    /// How many fields a row has, once that is known.
    pub fn width(&self) -> Option<usize> {
        self.has_begun.then_some(self.layout.count)
    }

    #[inline]
    pub fn take(&mut self, fields: LogFields) -> Result<(), LogError> {
        self.row_number += 1;
        match self.layout.record(fields) {
            Ok(record) => self.queue(record),
            Err(_) => self.take_irregular(fields),
        }
    }

    /// For a line that came inside something else.
    pub fn take_line(&mut self, line: &[u8]) -> Result<(), LogError> {
        self.has_had_a_line = true;
        let mut padded = Vec::with_capacity(line.len() + 1 + PADDING);
        padded.extend_from_slice(line);
        padded.resize(padded.capacity(), b' ');
        self.take(fields::split(&padded, line.len(), &mut Cells::default()))
    }

    #[inline(always)]
    fn queue(&mut self, record: Option<LogRecord>) -> Result<(), LogError> {
        self.has_begun = true;
        self.pending.extend(record);
        if self.pending.len() == RECORDS_AT_ONCE { self.flush() } else { Ok(()) }
    }

    /// Hands the pending records to the sink. Call it after the last row.
    pub fn flush(&mut self) -> Result<(), LogError> {
        let taken = self.sink.take(&self.pending);
        self.pending.clear();
        taken.map_err(LogError::Damage)
    }

    /// Handles a row that is not a record in the current layout.
    #[inline(never)]
    fn take_irregular(&mut self, fields: LogFields) -> Result<(), LogError> {
        let fields = without_prefix(fields);
        if fields.count() == 0 {
            return Ok(());
        }
        let flaw = match self.layout.record(fields) {
            Ok(record) => return self.queue(record),
            Err(flaw) => flaw,
        };
        if let Some(fallback) = self.fallback {
            for layout in fallback.formats.iter() {
                if let Ok(record) = layout.record(fields) {
                    return self.queue(record);
                }
            }
        }

        if fields.all().any(is_of_a_transit_gateway) {
            return Ok(());
        }
        if Layout::of(fields).has_any() {
            return self.take_header(fields);
        }
        if self.fallback.is_some_and(|fallback| fallback.may_be_forgotten) {
            self.passed_over += 1;
            return Ok(());
        }
        Err(self.unreadable_row(fields, flaw))
    }

    fn unreadable_row(&mut self, fields: LogFields, flaw: RowError) -> LogError {
        let cause = match flaw {
            RowError::Count => {
                format!("it has {}, where {} were expected", count(fields.count(), "field"), self.layout.count)
            }
            RowError::In(column) => {
                format!("{:?} is not a valid {}", self.layout.text_of(column, fields), column.name())
            }
        };
        let is_a_record = fields.all().any(|field| field.starts_with(b"eni-"))
            && fields.all().any(|field| field.iter().all(u8::is_ascii_digit));
        let may_be_another_format = is_a_record && !self.has_given_format && !self.has_begun;
        let advice = if may_be_another_format { "; give the fields of its flow log with --format" } else { "" };
        // An unreadable record makes the log damaged. Otherwise the missing traffic would look like none.
        self.has_begun |= is_a_record;
        self.fault(self.row_number, cause + advice)
    }

    pub fn take_header(&mut self, names: LogFields) -> Result<(), LogError> {
        self.layout = Layout::of(names).complete().map_err(|problem| self.fault_of_the_log(problem.message))?;
        self.fallback = None;
        self.has_begun = true;
        Ok(())
    }

    pub fn too_long(&self, limit: usize) -> LogError {
        self.fault(self.row_number + 1, format!("it is longer than the limit of {} kB", limit >> 10))
    }

    pub fn fault(&self, number: u64, cause: String) -> LogError {
        self.fault_of_the_log(format!("{} {number}: {cause}", self.row_name))
    }

    pub fn fault_of_the_log(&self, cause: String) -> LogError {
        if self.has_begun { LogError::Damage(cause) } else { LogError::NoLog(cause) }
    }
}
