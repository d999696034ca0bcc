//! Rules in a spreadsheet: columns go by header name, and a cell never becomes a formula.

mod header;
mod row;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use csv::StringRecord;
use header::{Column, Header};
use row::Row;

use crate::engine::{Address, Entry, Mode, Place, RulesFiles};
use crate::model::text::{printable, some_of};
use crate::model::{Traffic, traffic_syntax};

const FORMULA_STARTS: [char; 4] = ['=', '+', '-', '@'];
const MOST_COLUMNS: usize = 200;

/// Puts a quote before text that a spreadsheet would run. AWS allows no quote in a name or description,
/// so reading can take it off again.
pub fn harmless(cell: &str) -> Cow<'_, str> {
    let cell = printable(cell);
    if cell.trim_start().starts_with(FORMULA_STARTS) && cell != "-1" { format!("'{cell}").into() } else { cell }
}

/// Each with its line.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    // The text is valid and rows may differ in length, so reading cannot fail.
    reader.into_records().map_while(Result::ok).map(|record| {
        // A record's position is before any empty lines that lead up to it.
        let (line, byte) = record.position().map_or((1, 0), |at| (at.line() as usize, at.byte() as usize));
        (line + text.as_bytes()[byte..].iter().take_while(|byte| **byte == b'\n').count(), record)
    })
}

/// The row among the first that has the most known names, with its line and its delimiter.
fn find_header(text: &str) -> Result<(usize, u8, Header), String> {
    let start = &text[..text.floor_char_boundary(super::rules_file::LONGEST_LINE * 2)];
    let rows = |delimiter| records(start, delimiter).take(50).map(move |(line, record)| (line, delimiter, record));
    let (narrow, wide): (Vec<_>, Vec<_>) =
        [b',', b';', b'\t', b'|'].into_iter().flat_map(rows).partition(|(.., record)| record.len() <= MOST_COLUMNS);
    let headers = narrow.into_iter().map(|(line, delimiter, record)| (line, delimiter, Header::of(record)));
    let best =
        headers.filter(|(.., header)| header.known() >= 2).min_by_key(|(.., header)| std::cmp::Reverse(header.known()));
    best.ok_or_else(|| match wide.first() {
        Some((.., record)) => format!("{} columns are beyond the limit of {MOST_COLUMNS}", record.len()),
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

/// Says why a record holds a rule that would not be read as one.
fn hidden_rule(record: &StringRecord, delimiter: u8, is_above_header: bool) -> Option<&'static str> {
    let is_row = |line: &str| {
        let cells = || line.split(char::from(delimiter));
        looks_like_a_rule(cells()) && !cells().all(|cell| cell.trim().is_empty() || header::starts_with_peer(cell))
    };
    if record.iter().flat_map(|cell| cell.lines().skip(1)).any(is_row) {
        Some("a quote that opens in this row is not closed, and takes in the rows below")
    } else if is_above_header && looks_like_a_rule(record.iter()) {
        Some("this looks like a rule, but is above the header; keep one table in a file")
    } else {
        None
    }
}

/// `text` has only `\n` between its lines.
pub(super) fn parse(text: &str, file: &Arc<str>, parsed: &mut RulesFiles) {
    let place = |line| Place { file: Arc::clone(file), line };
    let (first_line, delimiter, header) = match find_header(text) {
        Ok(found) => found,
        Err(cause) => return parsed.complain(&place(1), cause),
    };
    let faults = header.faults();
    if !faults.is_empty() {
        return faults.into_iter().for_each(|fault| parsed.complain(&place(first_line), fault));
    }
    let mut strangers = header.strangers();
    let mut entries = HashMap::<Address, usize>::new();
    let is_filler = |record: &StringRecord| record.iter().all(|cell| cell.trim().is_empty()) || *record == header.names;
    for (line, record) in records(text, delimiter).filter(|(_, record)| !is_filler(record)) {
        let row = Row { header: &header, record: &record };
        let place = place(line);
        if let Some(cause) = hidden_rule(&record, delimiter, line < first_line) {
            return parsed.complain(&place, cause);
        } else if line <= first_line {
            continue;
        }
        for stranger in strangers.extract_if(.., |stranger| stranger.could_matter(&record)) {
            let name = header.label(stranger.index);
            let cell = record[stranger.index].trim();
            let remedy = "take it out, or start its name with # if it does not matter";
            parsed.complain(
                &place,
                format!("the column {name} is unknown, and \"{cell}\" could change what the row means; {remedy}"),
            );
        }
        match (address(&row), row.lines(&place)) {
            (None, _) => parsed.complain(&place, "the row names no group"),
            (_, Err(problem)) => parsed.complain(&place, problem.message),
            (Some(address), Ok(lines)) => {
                let index = *entries.entry(address).or_insert_with_key(|address| {
                    parsed.entries.push(Entry {
                        place,
                        address: address.clone(),
                        mode: Mode::Additive,
                        lines: Vec::new(),
                    });
                    parsed.entries.len() - 1
                });
                for line in lines {
                    parsed.declare(index, line);
                }
            }
        }
        if parsed.is_hopeless() {
            return;
        }
    }
    let left_out = strangers.iter().filter(|stranger| !header.names[stranger.index].trim().is_empty());
    let left_out = some_of(left_out.map(|stranger| header.label(stranger.index)), 10);
    parsed.notes.extend((!left_out.is_empty()).then(|| format!("{file}: these columns were not read: {left_out}")));
}

fn address(row: &Row) -> Option<Address> {
    let cell = |column| row.cell(column).map(str::to_owned);
    Some(Address {
        group: cell(Column::GroupId).or_else(|| cell(Column::GroupName))?,
        name: row.cell(Column::GroupId).and_then(|_| cell(Column::GroupName)),
        vpcs: row.header.cells(row.record, Column::Vpc).map(str::to_owned).collect(),
        region: cell(Column::Region),
        account: cell(Column::Account),
    })
}
