//! Rules in a spreadsheet: columns go by header name, and a cell never becomes a formula.

use std::borrow::Cow;
use std::sync::Arc;

use csv::StringRecord;

use crate::engine::{Entry, Mode, Place, RulesFiles};
use crate::model::line::{RuleLine, parse_peers};
use crate::model::text::printable;
use crate::model::{Direction, Problem, Traffic, refuse, traffic_syntax};

const FORMULA_STARTS: [char; 4] = ['=', '+', '-', '@'];

/// Puts a quote before text that a spreadsheet would run. AWS allows no quote in a name or description,
/// so reading can take it off again.
pub fn harmless(cell: &str) -> Cow<'_, str> {
    let cell = printable(cell);
    if cell.trim_start().starts_with(FORMULA_STARTS) && cell != "-1" { format!("'{cell}").into() } else { cell }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Column {
    GroupId,
    GroupName,
    Vpc,
    Direction,
    IsEgress,
    Protocol,
    Service,
    Ports,
    FromPort,
    ToPort,
    Peer,
    Source,
    Destination,
    Description,
}

/// Header names, without case, spaces or punctuation.
const NAMES: [(Column, &[&str]); 14] = [
    (Column::GroupId, &["groupid", "securitygroupid", "sgid"]),
    (Column::GroupName, &["groupname", "group", "securitygroup", "securitygroupname", "sg", "sgname"]),
    (Column::Vpc, &["vpc", "vpcid"]),
    (Column::Direction, &["direction", "dir", "inout"]),
    (Column::IsEgress, &["isegress", "egress"]),
    (Column::Protocol, &["protocol", "proto", "ipprotocol"]),
    (Column::Service, &["service", "type", "traffic"]),
    (Column::Ports, &["port", "ports", "portrange"]),
    (Column::FromPort, &["fromport", "portfrom", "startport"]),
    (Column::ToPort, &["toport", "portto", "endport"]),
    (
        Column::Peer,
        &[
            "peer",
            "cidr",
            "cidrs",
            "cidrip",
            "cidrblock",
            "cidripv4",
            "cidripv6",
            "iprange",
            "ipranges",
            "ipv6ranges",
            "ip",
            "address",
            "prefixlistid",
            "referencedgroupid",
            "sourcedestination",
        ],
    ),
    (Column::Source, &["source", "sourcecidr", "src"]),
    (Column::Destination, &["destination", "destinationcidr", "dest"]),
    (Column::Description, &["description", "desc", "ruledescription"]),
];

fn squeezed(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

struct Header(Vec<Option<Column>>);

impl Header {
    fn of(record: &StringRecord) -> Self {
        let column = |name: &str| {
            NAMES.iter().find(|(_, names)| names.contains(&squeezed(name).as_str())).map(|(column, _)| *column)
        };
        Self(record.iter().map(column).collect())
    }

    fn has(&self, columns: &[Column]) -> bool {
        self.0.iter().flatten().any(|column| columns.contains(column))
    }

    /// What keeps the columns from describing rules beyond doubt.
    fn faults(&self, record: &StringRecord) -> Vec<String> {
        use Column::*;
        let needs: [(&[Column], &str); 4] = [
            (&[GroupId, GroupName], "group_id or group_name"),
            (&[Direction, IsEgress, Source, Destination, Service], "direction"),
            (&[Protocol, Service], "protocol"),
            (&[Peer, Source, Destination], "peer, source or cidr"),
        ];
        let mut faults: Vec<String> = needs
            .iter()
            .filter(|(columns, _)| !self.has(columns))
            .map(|(_, name)| format!("the header has no column {name}"))
            .collect();
        for (index, (name, column)) in record.iter().zip(&self.0).enumerate() {
            // Other columns are the user's own, but a mistyped one of ours would silently lose its data.
            let is_typo = |known: &&str| known.len() > 5 && strsim::damerau_levenshtein(&squeezed(name), known) == 1;
            let meant = NAMES
                .iter()
                .filter(|(column, _)| !self.has(&[*column]))
                .find_map(|(_, names)| names.iter().copied().find(is_typo));
            match (column, meant) {
                (None, Some(meant)) => faults.push(format!("the column {name} is unknown; did you mean {meant}?")),
                (Some(column), _) if *column != Peer && self.0[..index].contains(&Some(*column)) => {
                    faults.push(format!("{name} repeats another column"))
                }
                _ => {}
            }
        }
        faults
    }

    fn cells<'a>(&'a self, record: &'a StringRecord, column: Column) -> impl Iterator<Item = &'a str> {
        let cells =
            self.0.iter().zip(record).filter(move |(own, _)| **own == Some(column)).map(|(_, cell)| cell.trim());
        cells
            .map(|cell| cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS)).unwrap_or(cell))
            .filter(|cell| !cell.is_empty())
    }
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let (mut line, mut counted) = (1, 0);
    // The text is valid and rows may differ in length, so reading cannot fail.
    reader.into_records().map_while(Result::ok).map(move |record| {
        // A record's position is before any line ends that lead up to it.
        let position = record.position().map_or(counted, |position| position.byte() as usize);
        let start = position + text.as_bytes()[position..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        line += text.as_bytes()[counted..start].iter().filter(|byte| **byte == b'\n').count();
        counted = start;
        (line, record)
    })
}

pub(super) fn parse(text: &str, file: &Arc<str>, parsed: &mut RulesFiles) {
    let place = |line| Place { file: Arc::clone(file), line };
    let candidates = [b',', b';', b'\t', b'|'].into_iter().flat_map(|delimiter| {
        records(text, delimiter)
            .take(50)
            .enumerate()
            .map(move |(index, (line, record))| (delimiter, index, line, record))
    });
    let known_columns = |record: &StringRecord| Header::of(record).0.iter().flatten().count();
    let best = candidates
        .filter(|(.., record)| known_columns(record) >= 2)
        .min_by_key(|(.., record)| std::cmp::Reverse(known_columns(record)));
    let Some((delimiter, index, line, names)) = best else {
        return parsed.complain(
            &place(1),
            "this is neither a TOML rules file nor CSV with a header such as group,direction,protocol,port,peer",
        );
    };
    let header = Header::of(&names);
    let faults = header.faults(&names);
    if !faults.is_empty() {
        return faults.into_iter().for_each(|fault| parsed.complain(&place(line), fault));
    }
    let is_filler = |record: &StringRecord| record.iter().all(|cell| cell.trim().is_empty()) || *record == names;
    for (line, record) in records(text, delimiter).skip(index + 1).filter(|(_, record)| !is_filler(record)) {
        let cell = |column| header.cells(&record, column).next();
        let name = cell(Column::GroupId).and(cell(Column::GroupName));
        match (cell(Column::GroupId).or(cell(Column::GroupName)), read_row(&header, &record)) {
            (None, _) => parsed.complain(&place(line), "the row names no group"),
            (_, Err(problem)) => parsed.complain(&place(line), problem.message),
            (Some(group), Ok(rule)) => match parsed.entries.last_mut() {
                Some(last)
                    if last.place.file == *file
                        && last.group == group
                        && last.name.as_deref() == name
                        && last.vpc.as_deref() == cell(Column::Vpc)
                        && last.mode == Mode::Additive =>
                {
                    last.lines.push((place(line), rule));
                }
                _ => parsed.entries.push(Entry {
                    place: place(line),
                    group: group.to_owned(),
                    name: name.map(str::to_owned),
                    vpc: cell(Column::Vpc).map(str::to_owned),
                    mode: Mode::Additive,
                    lines: vec![(place(line), rule)],
                }),
            },
        }
    }
}

fn read_row(header: &Header, record: &StringRecord) -> Result<RuleLine, Problem> {
    if record.iter().skip(header.0.len()).any(|cell| !cell.trim().is_empty()) {
        refuse!("the row has more cells than the header; put double quotes around a cell that holds the separator");
    }
    let cell = |column| header.cells(record, column).next();
    // Terraform calls the direction "type", and the AWS console calls the service that.
    let typed_direction = cell(Column::Service).and_then(Direction::parse);
    let direction = match (cell(Column::Direction), cell(Column::IsEgress).map(str::to_lowercase).as_deref()) {
        (Some(word), _) => {
            Direction::parse(word).ok_or_else(|| Problem::new(format!("the direction is in or out, not {word}")))?
        }
        (None, Some("true" | "yes" | "1")) => Direction::Out,
        (None, Some("false" | "no" | "0")) => Direction::In,
        (None, Some(other)) => refuse!("egress is true or false, not {other}"),
        (None, None) => match (typed_direction, cell(Column::Source), cell(Column::Destination)) {
            (Some(direction), ..) => direction,
            _ if header.has(&[Column::Direction, Column::IsEgress]) => refuse!("the direction is missing"),
            (None, Some(_), None) => Direction::In,
            (None, None, Some(_)) => Direction::Out,
            _ => refuse!("the direction is missing; add a direction column"),
        },
    };
    let side = cell(direction.pick(Column::Source, Column::Destination))
        .or(cell(direction.pick(Column::Destination, Column::Source)));
    let peers =
        header.cells(record, Column::Peer).chain(side).flat_map(|cell| cell.split([',', ';', '\n'])).map(str::trim);
    let number =
        |column| cell(column).map(|text| text.replace('–', "-").replace(" - ", "-").trim_end_matches(".0").to_owned());
    let protocol = number(Column::Protocol).map(|name| name.to_lowercase().replace("all traffic", "all"));
    let service = cell(Column::Service).filter(|_| typed_direction.is_none());
    let traffic = read_traffic(
        protocol.as_deref(),
        service,
        number(Column::Ports),
        number(Column::FromPort),
        number(Column::ToPort),
    )?;
    let description = cell(Column::Description).map(str::to_owned);
    Ok(RuleLine { direction, traffic, peers: parse_peers(peers.filter(|peer| !peer.is_empty()))?, description })
}

fn read_traffic(
    protocol: Option<&str>,
    service: Option<&str>,
    ports: Option<String>,
    from: Option<String>,
    to: Option<String>,
) -> Result<Traffic, Problem> {
    let Some(word) = protocol.or(service) else { refuse!("the protocol is missing") };
    let whole = Traffic::named_protocol(word);
    let detail = match (ports, from, to) {
        (Some(_), Some(_), _) | (Some(_), _, Some(_)) => {
            refuse!("the row has both a port and a from or to port; keep one")
        }
        (_, None, Some(_)) => refuse!("the row has a to port but no from port"),
        (_, Some(from), Some(to)) if matches!(whole, Some(Traffic::Icmp(_) | Traffic::IcmpV6(_))) => {
            Some(format!("{from}/{to}"))
        }
        (_, Some(from), Some(to)) if from != to => Some(format!("{from}-{to}")),
        (ports, from, _) => ports.or(from),
    };
    match (whole, detail) {
        (Some(whole), detail) => traffic_syntax::narrowed(whole, detail.as_deref()),
        (None, None) => traffic_syntax::parse(word),
        (None, Some(detail)) => match traffic_syntax::parse(word)? {
            named if named.ports() == Some(traffic_syntax::parse_ports(&detail)?) => Ok(named),
            named => refuse!("{word} is {named}, but the row says port {detail}"),
        },
    }
}
