//! Reads a Parquet log as the rows that a text log would have.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook, take_hook};
use std::sync::Once;

use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, SerializedFileReader};

use super::fields::Cells;
use super::interpreter::{Interpreter, RecordSink, is_of_a_transit_gateway};
use super::layout::column_named;
use super::log::LogError;

const ROWS_AT_ONCE: usize = 4096;

impl From<ParquetError> for LogError {
    fn from(error: ParquetError) -> Self {
        Self::Damage(format!("it is cut short or damaged: {error}"))
    }
}

pub fn read(
    content: impl ChunkReader + 'static,
    interpreter: &mut Interpreter<impl RecordSink>,
) -> Result<(), LogError> {
    // The decoders trust some of the lengths in a file, and panic. That means a damaged file, not a crash to report.
    silence_panics_while_decoding();
    IS_DECODING.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(|| read_groups(&SerializedFileReader::new(content)?, interpreter)));
    IS_DECODING.set(false);
    outcome.unwrap_or_else(|_| Err(LogError::Damage("it is damaged".to_owned())))
}

thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });

fn silence_panics_while_decoding() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = take_hook();
        set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                report(panic)
            }
        }));
    });
}

fn read_groups(file: &dyn FileReader, interpreter: &mut Interpreter<impl RecordSink>) -> Result<(), LogError> {
    let columns =
        file.metadata().file_metadata().schema_descr().columns().iter().map(|column| column.name().as_bytes());
    if columns.clone().any(is_of_a_transit_gateway) {
        return Ok(());
    }
    let wanted: Vec<_> = columns.enumerate().filter(|(_, name)| column_named(name).is_some()).collect();

    if wanted.is_empty() {
        return Err(LogError::NoLog("it has none of the columns of a flow log, such as interface_id".to_owned()));
    }

    let mut row = Cells::default();
    for (_, name) in &wanted {
        row.push(name);
    }
    interpreter.take_header(row.fields())?;
    interpreter.row_name = "row";

    for group in 0..file.num_row_groups() {
        let group = file.get_row_group(group)?;
        let mut readers =
            wanted.iter().map(|(index, _)| group.get_column_reader(*index)).collect::<Result<Vec<_>, _>>()?;
        let mut left = usize::try_from(group.metadata().num_rows()).unwrap_or_default();
        while left > 0 {
            let count = left.min(ROWS_AT_ONCE);
            let mut columns = readers.iter_mut().map(|reader| column(reader, count)).collect::<Result<Vec<_>, _>>()?;
            let columns: Vec<_> = columns.iter_mut().map(Cells::fields).collect();
            for index in 0..count {
                row.clear();
                for cell in columns.iter().filter_map(|column| column.get(index)) {
                    row.push(cell.bytes());
                }
                interpreter.take(row.fields())?;
            }
            left -= count;
        }
    }
    Ok(())
}

fn column(reader: &mut ColumnReader, count: usize) -> Result<Cells, ParquetError> {
    match reader {
        ColumnReader::Int32ColumnReader(reader) => cells(reader, count, |cells, number| cells.push_number(*number)),
        ColumnReader::Int64ColumnReader(reader) => cells(reader, count, |cells, number| cells.push_number(*number)),
        // A table that has been through a data frame has these where a number may be missing.
        ColumnReader::DoubleColumnReader(reader) => cells(reader, count, |cells, number| cells.push_number(*number)),
        ColumnReader::ByteArrayColumnReader(reader) => cells(reader, count, |cells, text| cells.push(text.data())),
        _ => Err(ParquetError::General("a column is neither text nor a whole number".to_owned())),
    }
}

fn cells<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    count: usize,
    push: impl Fn(&mut Cells, &T::T),
) -> Result<Cells, ParquetError> {
    let mut levels = Vec::new();
    let mut values = Vec::new();
    let mut cells = Cells::default();
    let (records_read, ..) = reader.read_records(count, Some(&mut levels), None, &mut values)?;
    if records_read < count {
        return Err(ParquetError::General("a column is shorter than the others".to_owned()));
    }

    let mut values = values.iter();
    for index in 0..count {
        // A definition level of 0 marks a null, for which there is no value.
        let is_null = levels.get(index) == Some(&0);
        let value = if is_null { None } else { values.next() };
        match value {
            Some(value) => push(&mut cells, value),
            None => cells.push(b""),
        }
    }
    Ok(cells)
}
