//! Which field of a log is where, and what a record says.

use super::fields::{Cells, Field, Fields, PackedId};
use crate::analysis::flows::{Address, Outcome, Own, Packets};
use crate::model::{Problem, refuse};

/// The fields that are read. The last five are those that `flows sql` adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Interface,
    Source,
    Target,
    SourcePort,
    TargetPort,
    Protocol,
    Action,
    Start,
    End,
    Status,
    Account,
    PacketSource,
    PacketTarget,
    Flags,
    Direction,
    RejectReason,
    Region,
    Records,
    LastSourcePort,
    LastTargetPort,
    Ports,
    Hours,
}

/// In the order of [`Column`].
const NAMES: [&str; 22] = [
    "interface-id",
    "srcaddr",
    "dstaddr",
    "srcport",
    "dstport",
    "protocol",
    "action",
    "start",
    "end",
    "log-status",
    "account-id",
    "pkt-srcaddr",
    "pkt-dstaddr",
    "tcp-flags",
    "flow-direction",
    "reject-reason",
    "region",
    "records",
    "srcport-max",
    "dstport-max",
    "ports",
    "hours",
];

/// This many of the first columns are in AWS's default format. The others are extras.
const DEFAULT_COLUMNS: usize = 11;

/// A log must have at least one column of each pair.
const NEEDED: [[Column; 2]; 8] = [
    [Column::Interface; 2],
    [Column::Source, Column::PacketSource],
    [Column::Target, Column::PacketTarget],
    [Column::SourcePort; 2],
    [Column::TargetPort; 2],
    [Column::Protocol; 2],
    [Column::Action; 2],
    [Column::Start, Column::End],
];

/// The format of a log: the position of each column among the fields of a row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// By column. `usize::MAX` for one that is not there.
    positions: [usize; NAMES.len()],
    pub(super) count: usize,
    has_extras: bool,
}

/// One row of a log, parsed.
#[derive(Clone, Copy)]
pub struct Record {
    pub interface: PackedId,
    /// A query has summed up many records in it.
    pub is_summary: bool,
    /// `None` only if it tells of no packets.
    pub times: Option<[u32; 2]>,
    pub news: News,
}

/// What a record reports.
#[derive(Clone, Copy)]
pub enum News {
    Packets(Packets),
    Quiet,
    /// From a query: a bit for each hour of that day in which the interface has records.
    Hours(u32),
    /// There was traffic, or may have been, and the log does not say what.
    Skipped,
}

/// Why a row is not a record: it has the wrong number of fields, or one field cannot be parsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Count,
    In(Column),
}

impl Column {
    pub fn name(self) -> &'static str {
        NAMES[self as usize]
    }
}

/// The index of a column in `NAMES`, however it is spelled: `${log-status}`, `log_status`, `logStatus`.
pub fn column_named(name: &[u8]) -> Option<usize> {
    fn letters(name: &[u8]) -> impl Iterator<Item = u8> {
        name.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase)
    }
    NAMES.iter().position(|known| letters(known.as_bytes()).eq(letters(name)))
}

impl Default for Layout {
    fn default() -> Self {
        Self::of_words(Self::DEFAULT)
    }
}

impl Layout {
    pub const DEFAULT: &str = "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status";

    /// From names with spaces or commas between them.
    pub fn parse(format: &str) -> Result<Self, Problem> {
        Self::of_words(format).complete()
    }

    fn of_words(format: &str) -> Self {
        let mut names = Cells::default();
        let words = format.split(|letter: char| letter.is_whitespace() || letter == ',');
        for name in words.filter(|name| !name.is_empty()) {
            names.push(name.as_bytes());
        }
        Self::of(names.fields())
    }

    pub(super) fn of(names: Fields) -> Self {
        let mut layout = Self { positions: [usize::MAX; NAMES.len()], count: names.count(), has_extras: false };
        for (position, name) in names.all().enumerate() {
            if let Some(column) = column_named(name) {
                layout.positions[column] = position.min(layout.positions[column]);
            }
        }
        layout.has_extras = layout.positions[DEFAULT_COLUMNS..].iter().any(|position| *position < layout.count);
        layout
    }

    /// Whether the line that it was made of was a header.
    pub(super) fn has_any(&self) -> bool {
        self.positions.iter().any(|position| *position < self.count)
    }

    pub(super) fn has(&self, column: Column) -> bool {
        self.positions[column as usize] < self.count
    }

    pub(super) fn complete(self) -> Result<Self, Problem> {
        let lacking = NEEDED.iter().filter(|pair| !pair.iter().any(|column| self.has(*column)));
        let names: Vec<&str> = lacking.map(|[column, _]| column.name()).collect();
        match &names[..] {
            [] => Ok(self),
            [one] => refuse!("the format lacks the field {one}, and nothing can be judged without it"),
            several => {
                refuse!("the format lacks the fields {}, and nothing can be judged without them", several.join(", "))
            }
        }
    }

    /// Whether a line in one of the two could be misread in the other.
    pub fn can_pass_for(&self, other: &Self) -> bool {
        let has_same_position = |column: Column| self.positions[column as usize] == other.positions[column as usize];
        let reads_alike = NEEDED.iter().all(|[column, _]| has_same_position(*column));
        self.count == other.count && has_same_position(Column::Interface) && !reads_alike
    }

    /// A text that is equal for two layouts that read a line the same way.
    pub(super) fn signature(&self) -> String {
        format!("{:?}", self.positions.map(|position| position.min(self.count)))
    }

    pub(super) fn text_of(&self, column: Column, fields: Fields) -> String {
        let bytes = fields.get(self.positions[column as usize]).map(Field::bytes).unwrap_or_default();
        String::from_utf8_lossy(&bytes[..bytes.len().min(60)]).into_owned()
    }

    /// Parses a row. `None` for a record that names no interface.
    #[inline(always)]
    pub(super) fn record(&self, fields: Fields) -> Result<Option<Record>, Flaw> {
        if fields.count() != self.count {
            return Err(Flaw::Count);
        }
        if self.has_extras {
            RowParser::<true> { layout: self, fields }.record()
        } else {
            RowParser::<false> { layout: self, fields }.record()
        }
    }
}

/// Its methods give `None` for a field that is `-` or not logged. `HAS_EXTRAS` is a constant so that the compiler makes
/// a faster copy for logs without extra columns.
#[derive(Clone, Copy)]
struct RowParser<'l, 'a, const HAS_EXTRAS: bool> {
    layout: &'l Layout,
    fields: Fields<'a>,
}

impl<'a, const HAS_EXTRAS: bool> RowParser<'_, 'a, HAS_EXTRAS> {
    #[inline(always)]
    fn record(self) -> Result<Option<Record>, Flaw> {
        let start = self.number(Column::Start)?.unwrap_or(0);
        let end = self.number(Column::End)?.unwrap_or(0);
        let times = match [start, end] {
            [0, 0] => None,
            [0, time] | [time, 0] => Some([time; 2]),
            [start, end] => Some([u32::min(start, end), start.max(end)]),
        };
        let interface = self.field(Column::Interface).map(|id| id.packed().filter(PackedId::is_of_an_interface));
        let is_summary = HAS_EXTRAS && self.layout.has(Column::Records);
        let news = match self.field(Column::Status).map(Field::bytes) {
            _ if let Some(hours) = self.number(Column::Hours)? => News::Hours(hours),
            Some(b"OK") | None => self.packets(times)?,
            Some(b"NODATA") => News::Quiet,
            Some(b"SKIPDATA") => News::Skipped,
            Some(_) => return Err(Flaw::In(Column::Status)),
        };
        match interface {
            Some(Some(interface)) => Ok(Some(Record { interface, is_summary, times, news })),
            Some(None) => Err(Flaw::In(Column::Interface)),
            None => Ok(None),
        }
    }

    #[inline(always)]
    fn field(self, column: Column) -> Option<Field<'a>> {
        if !HAS_EXTRAS && column as usize >= DEFAULT_COLUMNS {
            return None;
        }
        self.fields.get(self.layout.positions[column as usize]).filter(|field| !field.is_dash())
    }

    #[inline(always)]
    fn number<T: TryFrom<u64>>(self, column: Column) -> Result<Option<T>, Flaw> {
        let Some(field) = self.field(column) else { return Ok(None) };
        field.number().ok_or(Flaw::In(column)).map(Some)
    }

    #[inline(always)]
    fn address(self, column: Column) -> Result<Option<Address>, Flaw> {
        let Some(field) = self.field(column) else { return Ok(None) };
        field.address().ok_or(Flaw::In(column)).map(Some)
    }

    #[inline(always)]
    fn packets(self, times: Option<[u32; 2]>) -> Result<News, Flaw> {
        let logged = [self.address(Column::Source)?, self.address(Column::Target)?];
        let of_packet = [self.address(Column::PacketSource)?, self.address(Column::PacketTarget)?];
        let ports = [self.number(Column::SourcePort)?, self.number(Column::TargetPort)?];
        let protocol = self.number(Column::Protocol)?;
        let outcome = match self.field(Column::Action).map(Field::bytes) {
            Some(b"ACCEPT") => Some(Outcome::Accepted),
            Some(b"REJECT") if self.field(Column::RejectReason).is_some() => Some(Outcome::Barred),
            Some(b"REJECT") => Some(Outcome::Rejected),
            Some(_) => return Err(Flaw::In(Column::Action)),
            None => None,
        };
        let own = match self.field(Column::Direction).map(Field::bytes) {
            Some(b"egress") => Own::Logged(0),
            Some(b"ingress") => Own::Logged(1),
            Some(_) => return Err(Flaw::In(Column::Direction)),
            None => match [differ(logged[0], of_packet[0]), differ(logged[1], of_packet[1])] {
                [true, false] => Own::Implied(0),
                [false, true] => Own::Implied(1),
                _ => Own::Unknown,
            },
        };

        let Some(source) = of_packet[0].or(logged[0]) else { return Ok(News::Skipped) };
        let Some(target) = of_packet[1].or(logged[1]) else { return Ok(News::Skipped) };
        let Some(protocol) = protocol else { return Ok(News::Skipped) };
        let Some(outcome) = outcome else { return Ok(News::Skipped) };
        let Some(times) = times else { return Ok(News::Skipped) };

        let [source_port, target_port] = match ports {
            [Some(source), Some(target)] => [source, target],
            // A TCP or UDP record is of no use without its ports.
            _ if matches!(protocol, 6 | 17) => return Ok(News::Skipped),
            _ => [0; 2],
        };
        let last_source_port = self.number(Column::LastSourcePort)?.unwrap_or(0).max(source_port);
        let last_target_port = self.number(Column::LastTargetPort)?.unwrap_or(0).max(target_port);
        Ok(News::Packets(Packets {
            addresses: [source, target],
            ports: [[source_port, last_source_port], [target_port, last_target_port]],
            has_more_ports: self.number::<u32>(Column::Ports)? > Some(2),
            protocol,
            outcome,
            own,
            tcp_flags: self.number(Column::Flags)?.unwrap_or_default(),
            records: self.number::<u64>(Column::Records)?.map_or(1, |records| records.clamp(1, u32::MAX.into()) as u32),
            times,
        }))
    }
}

#[inline(always)]
fn differ(logged: Option<Address>, of_packet: Option<Address>) -> bool {
    logged.is_some() && of_packet.is_some() && logged != of_packet
}
