//! The hours in which an interface has records. Only those count as observed, however far apart they are.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use crate::model::time;

pub const HOUR: u32 = 3600;
pub const DAY: u32 = 24 * HOUR;

/// Spans of Unix seconds, in order. Every clock hour of a span has a record, and an hour without one parts two spans.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hours(Vec<[u32; 2]>);

/// The time that a verdict rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub from: Timestamp,
    pub to: Timestamp,
    /// Those with records.
    pub hours: u32,
}

pub fn instant(second: u32) -> Timestamp {
    Timestamp::from_second(second.into()).unwrap_or_default()
}

pub fn second_of(instant: Timestamp) -> u32 {
    instant.as_second().clamp(0, u32::MAX.into()) as u32
}

/// Whether no whole hour lies between the two.
#[inline]
pub fn are_adjacent(earlier: u32, later: u32) -> bool {
    later / HOUR <= earlier / HOUR + 1
}

impl Hours {
    /// The spans may overlap, and come in any order.
    pub fn from_spans(mut spans: Vec<[u32; 2]>) -> Self {
        spans.sort_unstable();
        let mut joined: Vec<[u32; 2]> = Vec::new();
        for [from, to] in spans {
            match joined.last_mut() {
                Some([_, end]) if are_adjacent(*end, from) => *end = to.max(*end),
                _ => joined.push([from, to.max(from)]),
            }
        }
        Self(joined)
    }

    pub fn union<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        Self::from_spans(all.into_iter().flat_map(Self::spans).copied().collect())
    }

    pub fn spans(&self) -> &[[u32; 2]] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first(&self) -> Option<u32> {
        self.0.first().map(|[from, _]| *from)
    }

    pub fn last(&self) -> Option<u32> {
        self.0.last().map(|[_, to]| *to)
    }

    pub fn between(&self, start: u32, end: u32) -> Self {
        let clipped = self.0.iter().map(|[from, to]| [start.max(*from), end.min(*to)]);
        Self(clipped.filter(|[from, to]| from <= to).collect())
    }

    pub fn since(&self, start: u32) -> Self {
        self.between(start, u32::MAX)
    }

    /// What follows the last gap that is longer than `seconds`.
    pub fn after_last_gap_of(&self, seconds: u32) -> Self {
        let gap = self.0.windows(2).rposition(|pair| pair[1][0] - pair[0][1] > seconds);
        let start = gap.map_or(0, |index| index + 1);
        Self(self.0[start..].to_vec())
    }

    /// Whether each day of the week has records. A weekly job may run on any of them.
    pub fn has_every_weekday(&self) -> bool {
        let mut seen = [false; 7];
        for [from, to] in &self.0 {
            for day in (from / DAY..=to / DAY).take(seen.len()) {
                seen[day as usize % 7] = true;
            }
        }
        seen == [true; 7]
    }

    pub fn window(&self) -> Option<Window> {
        let hours = self.0.iter().map(|[from, to]| to / HOUR - from / HOUR + 1).sum();
        Some(Window { from: instant(self.first()?), to: instant(self.last()?), hours })
    }
}

impl Window {
    pub fn length_text(&self) -> String {
        let counted = time::after(self.from, SignedDuration::from_hours(self.hours.into()));
        // Four minutes of records should not read as an hour.
        time::between(self.from, if self.hours < 24 { counted.min(self.to) } else { counted })
    }

    fn has_gaps(&self) -> bool {
        self.hours <= second_of(self.to) / HOUR - second_of(self.from) / HOUR
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = self.length_text();
        let gaps = if self.has_gaps() { ", with gaps," } else { "" };
        write!(f, "{length}{gaps} from {} to {}", self.from.strftime("%F %R"), self.to.strftime("%F %R UTC"))
    }
}
