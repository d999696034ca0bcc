//! Which field of a log is where, and what a record says.

use super::fields::{Cells, LogField, LogFields, PackedId};
use crate::analysis::flows::{FlowAction, FlowRecord, LocalEnd, PackedAddress};
use crate::model::{Problem, refuse};

/// The fields that are read. The last five are those that `flows sql` adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogColumn {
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

/// In the order of [`LogColumn`].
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
const NEEDED: [[LogColumn; 2]; 8] = [
    [LogColumn::Interface; 2],
    [LogColumn::Source, LogColumn::PacketSource],
    [LogColumn::Target, LogColumn::PacketTarget],
    [LogColumn::SourcePort; 2],
    [LogColumn::TargetPort; 2],
    [LogColumn::Protocol; 2],
    [LogColumn::Action; 2],
    [LogColumn::Start, LogColumn::End],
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
pub struct LogRecord {
    pub interface: PackedId,
    /// A query has summed up many records in it.
    pub is_summary: bool,
    /// `None` only if it tells of no packets.
    pub times: Option<[u32; 2]>,
    pub body: RecordBody,
}

/// What a record reports.
#[derive(Clone, Copy)]
pub enum RecordBody {
    Packets(FlowRecord),
    NoData,
    /// From a query: a bit for each hour of that day in which the interface has records.
    Hours(u32),
    /// There was traffic, or may have been, and the log does not say what.
    Skipped,
}

/// Why a row is not a record: it has the wrong number of fields, or one field cannot be parsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowError {
    Count,
    In(LogColumn),
}

impl LogColumn {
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

    pub(super) fn of(names: LogFields) -> Self {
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

    pub(super) fn has(&self, column: LogColumn) -> bool {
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
    pub fn is_ambiguous_with(&self, other: &Self) -> bool {
        let has_same_position = |column: LogColumn| self.positions[column as usize] == other.positions[column as usize];
        let reads_alike = NEEDED.iter().all(|[column, _]| has_same_position(*column));
        self.count == other.count && has_same_position(LogColumn::Interface) && !reads_alike
    }

    /// A text that is equal for two layouts that read a line the same way.
    pub(super) fn signature(&self) -> String {
        format!("{:?}", self.positions.map(|position| position.min(self.count)))
    }

    pub(super) fn text_of(&self, column: LogColumn, fields: LogFields) -> String {
        let bytes = fields.get(self.positions[column as usize]).map(LogField::bytes).unwrap_or_default();
        String::from_utf8_lossy(&bytes[..bytes.len().min(60)]).into_owned()
    }

    /// Parses a row. `None` for a record that names no interface.
    #[inline(always)]
    pub(super) fn record(&self, fields: LogFields) -> Result<Option<LogRecord>, RowError> {
        if fields.count() != self.count {
            return Err(RowError::Count);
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
    fields: LogFields<'a>,
}

impl<'a, const HAS_EXTRAS: bool> RowParser<'_, 'a, HAS_EXTRAS> {
    #[inline(always)]
    fn record(self) -> Result<Option<LogRecord>, RowError> {
        let start = self.number(LogColumn::Start)?.unwrap_or(0);
        let end = self.number(LogColumn::End)?.unwrap_or(0);
        let times = match [start, end] {
            [0, 0] => None,
            [0, time] | [time, 0] => Some([time; 2]),
            [start, end] => Some([u32::min(start, end), start.max(end)]),
        };
        let interface = self.field(LogColumn::Interface).map(|id| id.packed().filter(PackedId::is_of_an_interface));
        let is_summary = HAS_EXTRAS && self.layout.has(LogColumn::Records);
        let news = match self.field(LogColumn::Status).map(LogField::bytes) {
            _ if let Some(hours) = self.number(LogColumn::Hours)? => RecordBody::Hours(hours),
            Some(b"OK") | None => self.packets(times)?,
            Some(b"NODATA") => RecordBody::NoData,
            Some(b"SKIPDATA") => RecordBody::Skipped,
            Some(_) => return Err(RowError::In(LogColumn::Status)),
        };
        match interface {
            Some(Some(interface)) => Ok(Some(LogRecord { interface, is_summary, times, body: news })),
            Some(None) => Err(RowError::In(LogColumn::Interface)),
            None => Ok(None),
        }
    }

    #[inline(always)]
    fn field(self, column: LogColumn) -> Option<LogField<'a>> {
        if !HAS_EXTRAS && column as usize >= DEFAULT_COLUMNS {
            return None;
        }
        self.fields.get(self.layout.positions[column as usize]).filter(|field| !field.is_dash())
    }

    #[inline(always)]
    fn number<T: TryFrom<u64>>(self, column: LogColumn) -> Result<Option<T>, RowError> {
        let Some(field) = self.field(column) else { return Ok(None) };
        field.number().ok_or(RowError::In(column)).map(Some)
    }

    #[inline(always)]
    fn address(self, column: LogColumn) -> Result<Option<PackedAddress>, RowError> {
        let Some(field) = self.field(column) else { return Ok(None) };
        field.address().ok_or(RowError::In(column)).map(Some)
    }

    #[inline(always)]
    fn packets(self, times: Option<[u32; 2]>) -> Result<RecordBody, RowError> {
        let logged = [self.address(LogColumn::Source)?, self.address(LogColumn::Target)?];
        let of_packet = [self.address(LogColumn::PacketSource)?, self.address(LogColumn::PacketTarget)?];
        let ports = [self.number(LogColumn::SourcePort)?, self.number(LogColumn::TargetPort)?];
        let protocol = self.number(LogColumn::Protocol)?;
        let outcome = match self.field(LogColumn::Action).map(LogField::bytes) {
            Some(b"ACCEPT") => Some(FlowAction::Accepted),
            Some(b"REJECT") if self.field(LogColumn::RejectReason).is_some() => Some(FlowAction::Barred),
            Some(b"REJECT") => Some(FlowAction::Rejected),
            Some(_) => return Err(RowError::In(LogColumn::Action)),
            None => None,
        };
        let own = match self.field(LogColumn::Direction).map(LogField::bytes) {
            Some(b"egress") => LocalEnd::Logged(0),
            Some(b"ingress") => LocalEnd::Logged(1),
            Some(_) => return Err(RowError::In(LogColumn::Direction)),
            None => match [differ(logged[0], of_packet[0]), differ(logged[1], of_packet[1])] {
                [true, false] => LocalEnd::Implied(0),
                [false, true] => LocalEnd::Implied(1),
                _ => LocalEnd::Unknown,
            },
        };

        let Some(source) = of_packet[0].or(logged[0]) else { return Ok(RecordBody::Skipped) };
        let Some(target) = of_packet[1].or(logged[1]) else { return Ok(RecordBody::Skipped) };
        let Some(protocol) = protocol else { return Ok(RecordBody::Skipped) };
        let Some(outcome) = outcome else { return Ok(RecordBody::Skipped) };
        let Some(times) = times else { return Ok(RecordBody::Skipped) };

        let [source_port, target_port] = match ports {
            [Some(source), Some(target)] => [source, target],
            // A TCP or UDP record is of no use without its ports.
            _ if matches!(protocol, 6 | 17) => return Ok(RecordBody::Skipped),
            _ => [0; 2],
        };
        let last_source_port = self.number(LogColumn::LastSourcePort)?.unwrap_or(0).max(source_port);
        let last_target_port = self.number(LogColumn::LastTargetPort)?.unwrap_or(0).max(target_port);
        Ok(RecordBody::Packets(FlowRecord {
            addresses: [source, target],
            ports: [[source_port, last_source_port], [target_port, last_target_port]],
            has_more_ports: self.number::<u32>(LogColumn::Ports)? > Some(2),
            protocol,
            outcome,
            own,
            tcp_flags: self.number(LogColumn::Flags)?.unwrap_or_default(),
            records: self
                .number::<u64>(LogColumn::Records)?
                .map_or(1, |records| records.clamp(1, u32::MAX.into()) as u32),
            times,
        }))
    }
}

#[inline(always)]
fn differ(logged: Option<PackedAddress>, of_packet: Option<PackedAddress>) -> bool {
    logged.is_some() && of_packet.is_some() && logged != of_packet
}
