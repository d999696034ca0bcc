//! Rules in a spreadsheet: columns go by header name, and a cell never becomes a formula.

mod header;
mod row;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use csv::StringRecord;
use header::{CsvColumn, CsvHeader};
use row::CsvRow;

use crate::engine::{DeclareMode, FileLine, GroupDeclaration, GroupLocator, RulesFiles};
use crate::model::text::{printable, some_of};
use crate::model::{Traffic, traffic_syntax};

const FORMULA_STARTS: [char; 4] = ['=', '+', '-', '@'];
const MOST_COLUMNS: usize = 200;

/// Puts a quote before text that a spreadsheet would run. AWS allows no quote in a name or description,
/// so reading can take it off again.
pub fn escape_formula(cell: &str) -> Cow<'_, str> {
    let cell = printable(cell);
    if cell.trim_start().starts_with(FORMULA_STARTS) && cell != "-1" { format!("'{cell}").into() } else { cell }
}

/// The rows, each with its line number.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    // The text is valid and rows may differ in length, so reading cannot fail.
    reader.into_records().map_while(Result::ok).map(|record| {
        // A record's position is before any empty lines that lead up to it.
        let (line, byte) = record.position().map_or((1, 0), |at| (at.line() as usize, at.byte() as usize));
        let empty_lines = text.as_bytes()[byte..].iter().take_while(|byte| **byte == b'\n').count();
        (line + empty_lines, record)
    })
}

/// The header, and what finding it has shown about the file.
struct FoundHeader {
    line: usize,
    delimiter: u8,
    header: CsvHeader,
}

/// Tries each delimiter on the first rows, and takes the row with the most known column names.
fn find_header(text: &str) -> Result<FoundHeader, String> {
    let start = &text[..text.floor_char_boundary(super::rules_file::LONGEST_LINE * 2)];
    let mut best: Option<FoundHeader> = None;
    let mut excessive_width = None;
    for delimiter in *b",;\t|" {
        for (line, record) in records(start, delimiter).take(50) {
            if record.len() > MOST_COLUMNS {
                excessive_width.get_or_insert(record.len());
                continue;
            }
            let header = CsvHeader::of(record);
            let is_best = best.as_ref().is_none_or(|best| header.known() > best.header.known());
            if header.known() >= 2 && is_best {
                best = Some(FoundHeader { line, delimiter, header });
            }
        }
    }

    best.ok_or_else(|| match excessive_width {
        Some(width) => format!("{width} columns are beyond the limit of {MOST_COLUMNS}"),
        None => "this is neither a TOML rules file nor CSV with a header such as group,direction,protocol,port,peer"
            .to_owned(),
    })
}

fn looks_like_a_rule<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let cells: Vec<String> = cells.take(MOST_COLUMNS).map(|cell| cell.trim().to_lowercase()).collect();
    let is_traffic = |cell: &String| {
        cell.starts_with(char::is_alphabetic)
            && (Traffic::named_protocol(cell).is_some() || traffic_syntax::parse(cell).is_ok())
    };
    cells.len() > 2 && cells.iter().any(|cell| is_traffic(cell) || cell == "-1" || header::starts_with_peer(cell))
}

/// Whether a cell has further lines that look like rows, which means that a quote was left open.
fn has_swallowed_rows(record: &StringRecord, delimiter: u8) -> bool {
    let is_row = |line: &str| {
        let cells = || line.split(char::from(delimiter));
        let is_list_of_peers = cells().all(|cell| cell.trim().is_empty() || header::starts_with_peer(cell));
        looks_like_a_rule(cells()) && !is_list_of_peers
    };
    record.iter().flat_map(|cell| cell.lines().skip(1)).any(is_row)
}

/// `text` has only `\n` between its lines.
pub(super) fn parse(text: &str, file: &Arc<str>, parsed: &mut RulesFiles) {
    let place = |line| FileLine { file: Arc::clone(file), line };
    let FoundHeader { line: header_line, delimiter, header } = match find_header(text) {
        Ok(found) => found,
        Err(cause) => return parsed.report_error(&place(1), cause),
    };
    let faults = header.faults();
    if !faults.is_empty() {
        for fault in faults {
            parsed.report_error(&place(header_line), fault);
        }
        return;
    }

    let mut unknown_columns = header.unknown_columns();
    let mut entries = HashMap::<GroupLocator, usize>::new();
    let is_filler = |record: &StringRecord| record.iter().all(|cell| cell.trim().is_empty()) || *record == header.names;
    for (line, record) in records(text, delimiter).filter(|(_, record)| !is_filler(record)) {
        let row = CsvRow { header: &header, record: &record };
        let place = place(line);
        if has_swallowed_rows(&record, delimiter) {
            parsed.report_error(&place, "a quote in this row is never closed, so it swallows the rows below");
            return;
        }
        if line < header_line && looks_like_a_rule(record.iter()) {
            parsed.report_error(&place, "this looks like a rule, but is above the header; keep one table in a file");
            return;
        }
        if line <= header_line {
            continue;
        }

        for unknown in unknown_columns.extract_if(.., |unknown| unknown.could_matter(&record)) {
            let name = header.label(unknown.index);
            let cell = record[unknown.index].trim();
            let remedy = "take it out, or start its name with # if it does not matter";
            parsed.report_error(
                &place,
                format!("the column {name} is unknown, and \"{cell}\" could change what the row means; {remedy}"),
            );
        }
        declare_row(&row, place, &mut entries, parsed);
        if parsed.should_stop_reading() {
            return;
        }
    }

    let left_out = unknown_columns.iter().filter(|unknown| !header.names[unknown.index].trim().is_empty());
    let left_out = some_of(left_out.map(|unknown| header.label(unknown.index)), 10);
    if !left_out.is_empty() {
        parsed.notes.push(format!("{file}: these columns were not read: {left_out}"));
    }
}

/// Adds a row's rules to the entry of its group. `entries` has the index in `parsed` of each group of this file.
fn declare_row(row: &CsvRow, place: FileLine, entries: &mut HashMap<GroupLocator, usize>, parsed: &mut RulesFiles) {
    let Some(address) = address(row) else {
        parsed.report_error(&place, "the row names no group");
        return;
    };
    let lines = match row.lines(&place) {
        Ok(lines) => lines,
        Err(problem) => {
            parsed.report_error(&place, problem.message);
            return;
        }
    };

    let index = *entries.entry(address).or_insert_with_key(|address| {
        parsed.entries.push(GroupDeclaration {
            place,
            address: address.clone(),
            mode: DeclareMode::Additive,
            lines: Vec::new(),
        });
        parsed.entries.len() - 1
    });
    for line in lines {
        parsed.declare(index, line);
    }
}

fn address(row: &CsvRow) -> Option<GroupLocator> {
    let cell = |column| row.cell(column).map(str::to_owned);
    let (group, name) = match cell(CsvColumn::GroupId) {
        Some(id) => (id, cell(CsvColumn::GroupName)),
        None => (cell(CsvColumn::GroupName)?, None),
    };
    Some(GroupLocator {
        group,
        name,
        vpcs: row.header.cells(row.record, CsvColumn::Vpc).map(str::to_owned).collect(),
        region: cell(CsvColumn::Region),
        account: cell(CsvColumn::Account),
    })
}
