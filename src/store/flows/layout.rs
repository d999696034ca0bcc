//! Which field of a log is where, and what a record says.

use super::fields::{Cells, Field, Fields};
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
    PacketSource,
    PacketTarget,
    Flags,
    Direction,
    RejectReason,
    Account,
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
    "pkt-srcaddr",
    "pkt-dstaddr",
    "tcp-flags",
    "flow-direction",
    "reject-reason",
    "account-id",
    "region",
    "records",
    "srcport-max",
    "dstport-max",
    "ports",
    "hours",
];

/// Either of each pair will do.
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// By column. `usize::MAX` for one that is not there.
    places: [usize; NAMES.len()],
    pub(super) count: usize,
}

pub struct Record<'a> {
    pub interface: Field<'a>,
    /// `None` only if it tells of no packets.
    pub times: Option<[u32; 2]>,
    pub news: News,
}

pub enum News {
    Packets(Packets),
    Quiet,
    /// From a query: a bit for each hour of that day in which the interface has records.
    Hours(u32),
    /// There was traffic, or may have been, and the log does not say what.
    Skipped,
}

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

/// Its place in `NAMES`, however it is spelled: `${log-status}`, `log_status`, `logStatus`.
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
        words.filter(|name| !name.is_empty()).for_each(|name| names.push(name.as_bytes()));
        Self::of(names.fields())
    }

    pub(super) fn of(names: Fields) -> Self {
        let mut layout = Self { places: [usize::MAX; NAMES.len()], count: names.count() };
        for (place, column) in names.all().enumerate().filter_map(|(place, name)| Some((place, column_named(name)?))) {
            layout.places[column] = place.min(layout.places[column]);
        }
        layout
    }

    /// Whether the line that it was made of was a header.
    pub(super) fn has_any(&self) -> bool {
        self.places.iter().any(|place| *place < self.count)
    }

    pub(super) fn has(&self, column: Column) -> bool {
        self.places[column as usize] < self.count
    }

    pub(super) fn complete(self) -> Result<Self, Problem> {
        let lacking = NEEDED.iter().filter(|pair| !pair.iter().any(|column| self.has(*column)));
        match &Vec::from_iter(lacking.map(|[column, _]| column.name()))[..] {
            [] => Ok(self),
            [one] => refuse!("the format lacks the field {one}, and nothing can be judged without it"),
            several => {
                refuse!("the format lacks the fields {}, and nothing can be judged without them", several.join(", "))
            }
        }
    }

    /// Whether a line in one of the two could be misread in the other.
    pub fn can_pass_for(&self, other: &Self) -> bool {
        let is_at_the_same_places =
            |[column, _]: &[Column; 2]| self.places[*column as usize] == other.places[*column as usize];
        let has_interface_there = is_at_the_same_places(&[Column::Interface; 2]);
        self.count == other.count && has_interface_there && !NEEDED.iter().all(is_at_the_same_places)
    }

    /// The same for two that read a line alike.
    pub(super) fn signature(&self) -> String {
        format!("{:?}", self.places.map(|place| place.min(self.count)))
    }

    pub(super) fn text_of(&self, column: Column, fields: Fields) -> String {
        let bytes = fields.get(self.places[column as usize]).map(Field::bytes).unwrap_or_default();
        String::from_utf8_lossy(&bytes[..bytes.len().min(60)]).into_owned()
    }

    /// `None` for one that is of no interface.
    #[inline]
    pub(super) fn record<'a>(&self, fields: Fields<'a>) -> Result<Option<Record<'a>>, Flaw> {
        if fields.count() != self.count {
            return Err(Flaw::Count);
        }
        let line = Line(self, fields);
        let times = match [line.number(Column::Start)?.unwrap_or(0), line.number(Column::End)?.unwrap_or(0)] {
            [0, 0] => None,
            [0, time] | [time, 0] => Some([time; 2]),
            [start, end] => Some([u32::min(start, end), start.max(end)]),
        };
        let news = match line.field(Column::Status).map(Field::bytes) {
            _ if let Some(hours) = line.number(Column::Hours)? => News::Hours(hours),
            Some(b"OK") | None => line.packets(times)?.map_or(News::Skipped, News::Packets),
            Some(b"NODATA") => News::Quiet,
            Some(b"SKIPDATA") => News::Skipped,
            Some(_) => return Err(Flaw::In(Column::Status)),
        };
        let interface = line.read(Column::Interface, |id| id.bytes().starts_with(b"eni-").then_some(id))?;
        Ok(interface.map(|interface| Record { interface, times, news }))
    }
}

/// Its methods give `None` for a field that is `-` or not logged.
#[derive(Clone, Copy)]
struct Line<'l, 'a>(&'l Layout, Fields<'a>);

impl<'a> Line<'_, 'a> {
    #[inline(always)]
    fn field(self, column: Column) -> Option<Field<'a>> {
        self.1.get(self.0.places[column as usize]).filter(|field| !field.is_dash())
    }

    #[inline(always)]
    fn read<T>(self, column: Column, read: impl FnOnce(Field<'a>) -> Option<T>) -> Result<Option<T>, Flaw> {
        self.field(column).map(|field| read(field).ok_or(Flaw::In(column))).transpose()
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
    fn packets(self, times: Option<[u32; 2]>) -> Result<Option<Packets>, Flaw> {
        let logged = [self.address(Column::Source)?, self.address(Column::Target)?];
        let carried = [self.address(Column::PacketSource)?, self.address(Column::PacketTarget)?];
        let (ports, protocol) =
            ([self.number(Column::SourcePort)?, self.number(Column::TargetPort)?], self.number(Column::Protocol)?);
        let outcome = self.read(Column::Action, |action| match action.bytes() {
            b"ACCEPT" => Some(Outcome::Accepted),
            b"REJECT" if self.field(Column::RejectReason).is_some() => Some(Outcome::Barred),
            b"REJECT" => Some(Outcome::Rejected),
            _ => None,
        })?;
        let own = self.read(Column::Direction, |direction| match direction.bytes() {
            b"egress" => Some(Own::Logged(0)),
            b"ingress" => Some(Own::Logged(1)),
            _ => None,
        })?;
        let (Some(source), Some(target), Some(protocol), Some(outcome), Some(times)) =
            (carried[0].or(logged[0]), carried[1].or(logged[1]), protocol, outcome, times)
        else {
            return Ok(None);
        };
        let [source_port, target_port] = match ports {
            [Some(source), Some(target)] => [source, target],
            _ if matches!(protocol, 6 | 17) => return Ok(None),
            _ => [0; 2],
        };
        let up_to = |first: u16, last: Column| Ok([first, self.number(last)?.unwrap_or(first).max(first)]);
        let implied = || match [logged[0].is_some_and(|own| own != source), logged[1].is_some_and(|own| own != target)]
        {
            [true, false] => Own::Implied(0),
            [false, true] => Own::Implied(1),
            _ => Own::Unknown,
        };
        Ok(Some(Packets {
            addresses: [source, target],
            ports: [up_to(source_port, Column::LastSourcePort)?, up_to(target_port, Column::LastTargetPort)?],
            has_more_ports: self.number::<u32>(Column::Ports)? > Some(2),
            protocol,
            outcome,
            own: own.unwrap_or_else(implied),
            tcp_flags: self.number(Column::Flags)?.unwrap_or_default(),
            records: self.number::<u64>(Column::Records)?.map_or(1, |records| records.clamp(1, u32::MAX.into()) as u32),
            times,
        }))
    }
}
