//! The reduction as a query, for logs that are too large to fetch. Its result is a log with a few more fields.

use std::fmt;

use jiff::tz::Offset;

use super::layout::{Layout, LogColumn};
use super::partitions::Partitions;
use crate::analysis::flows::instant;
use crate::model::{Problem, Site, refuse};

/// The columns that matter of the table in Athena's manual.
const DOCUMENTED: &str = "account-id interface-id srcaddr dstaddr srcport dstport protocol start end action log-status \
                          tcp-flags pkt-srcaddr pkt-dstaddr region flow-direction";

const TEXT_COLUMNS: [LogColumn; 9] = [
    LogColumn::Interface,
    LogColumn::Source,
    LogColumn::Target,
    LogColumn::PacketSource,
    LogColumn::PacketTarget,
    LogColumn::Direction,
    LogColumn::Action,
    LogColumn::RejectReason,
    LogColumn::Status,
];

/// The name of an Athena table. Its parts are plain names, so they are safe to put in SQL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName(Vec<String>);

impl TableName {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let parts: Vec<_> = text.split('.').map(str::to_owned).collect();
        let is_name = |part: &String| {
            (1..=255).contains(&part.len()) && part.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        };
        if parts.len() > 3 || !parts.iter().all(is_name) {
            refuse!("{text:?} is not the name of a table; write it like DATABASE.TABLE, in letters, digits, _ and -");
        }
        Ok(Self(parts))
    }

    /// The catalog, the database and the table, with Athena's defaults for those that were left out.
    pub fn parts(&self) -> [&str; 3] {
        let from_the_end = |index: usize, default| self.0.iter().rev().nth(index).map_or(default, String::as_str);
        [from_the_end(2, "AwsDataCatalog"), from_the_end(1, "default"), from_the_end(0, "")]
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

fn sql_name(column: LogColumn) -> String {
    column.name().replace('-', "_")
}

/// The SQL names of those of `columns` that the table has.
fn logged_names(layout: &Layout, columns: &[LogColumn]) -> Vec<String> {
    columns.iter().copied().filter(|column| layout.has(*column)).map(sql_name).collect()
}

/// What a row must meet to be read. `end` is the SQL expression for its end time.
fn row_conditions(
    layout: &Layout,
    partitions: &Partitions,
    end: &str,
    since: Option<u32>,
    site: Option<&Site>,
) -> Vec<String> {
    let mut conditions = Vec::new();
    if let Some(since) = since {
        conditions.push(format!("{end} >= {since}"));
        let first_day = Offset::UTC.to_datetime(instant(since)).date();
        conditions.extend(partitions.since(first_day));
    }
    if let Some(site) = site {
        conditions.extend(partitions.of_site(site));
        for (column, value) in [(LogColumn::Account, site.account.as_str()), (LogColumn::Region, site.region.as_str())]
        {
            if layout.has(column) {
                let column = sql_name(column);
                let value = value.replace('\'', "''");
                conditions.push(format!("({column} IN ('{value}', 'unknown', '-') OR {column} IS NULL)"));
            }
        }
    }
    conditions
}

/// The query runs on Athena, Trino and DuckDB. With a site, it leaves out the records that name another account or region.
///
/// Each record counts twice, so that one scan gives a row for each conversation, and one with the hours of each day.
pub fn reduction(
    table: &TableName,
    columns: Option<&Layout>,
    partitions: &Partitions,
    since: Option<u32>,
    site: Option<&Site>,
) -> String {
    let layout = columns.cloned().or_else(|| Layout::parse(DOCUMENTED).ok()).unwrap_or_default();

    let number = |column: LogColumn| {
        if layout.has(column) { format!("TRY_CAST(\"{}\" AS bigint)", sql_name(column)) } else { "0".to_owned() }
    };
    let time = |column, otherwise| number(if layout.has(column) { column } else { otherwise });
    let start = time(LogColumn::Start, LogColumn::End);
    let end = time(LogColumn::End, LogColumn::Start);
    let texts = logged_names(&layout, &TEXT_COLUMNS).join(", ");
    let [source, target, protocol, flags] =
        [LogColumn::SourcePort, LogColumn::TargetPort, LogColumn::Protocol, LogColumn::Flags].map(number);

    let conditions = row_conditions(&layout, partitions, &end, since, site);
    let condition =
        if conditions.is_empty() { String::new() } else { format!("\n    WHERE {}", conditions.join("\n      AND ")) };
    let table = table.0.iter().map(|part| format!("\"{part}\"")).collect::<Vec<_>>().join(".");
    let of_conversations = |name: String| format!("CASE WHEN kind = 0 THEN {name} END AS {name}");
    let split_texts: Vec<_> = logged_names(&layout, &TEXT_COLUMNS[1..]).into_iter().map(of_conversations).collect();
    let split_texts = split_texts.join(",\n    ");
    let not_skipped = if layout.has(LogColumn::Status) { " AND coalesce(log_status, '') <> 'SKIPDATA'" } else { "" };
    format!(
        "\
SELECT {texts}, protocol, tcp_flags,
  min(srcport) AS srcport, max(srcport) AS srcport_max, min(dstport) AS dstport, max(dstport) AS dstport_max,
  count(DISTINCT srcport + dstport) AS ports, min(began) AS \"start\", max(ended) AS \"end\", count(*) AS records,
  CAST(sum(DISTINCT hour_bit) AS bigint) AS hours
FROM (
  SELECT kind, interface_id, began, CASE WHEN kind = 0 THEN ended ELSE began END AS ended,
    {split_texts},
    CASE WHEN kind = 0 THEN protocol END AS protocol,
    CASE WHEN kind = 0 THEN srcport END AS srcport, CASE WHEN kind = 0 THEN dstport END AS dstport,
    CASE WHEN kind = 0 AND protocol = 6 AND flags IN (2, 3, 6, 7) THEN 2
      WHEN kind = 0 AND protocol = 6 AND flags IN (18, 19, 22, 23) THEN 18 ELSE 0 END AS tcp_flags,
    CASE WHEN kind = 1 THEN began - began % 86400 END AS day_start,
    CASE WHEN kind = 1 THEN CAST(power(2, floor(began % 86400 / 3600)) AS bigint) END AS hour_bit
  FROM (
    SELECT {texts},
      {protocol} AS protocol, {flags} AS flags,
      {source} AS srcport, {target} AS dstport,
      nullif({start}, 0) AS began, nullif({end}, 0) AS ended
    FROM {table}{condition}
  ) AS typed
  CROSS JOIN (VALUES (0), (1)) AS kinds (kind)
  WHERE kind = 0 OR (began IS NOT NULL{not_skipped})
) AS sided
GROUP BY kind, day_start, {texts}, protocol, tcp_flags,
  CASE tcp_flags WHEN 2 THEN dstport WHEN 18 THEN srcport ELSE least(srcport, dstport) END,
  CASE tcp_flags WHEN 0 THEN sign(srcport - dstport) END, srcport + dstport IS NULL"
    )
}
