//! Evidence from flow logs. It is kept without regard to any rule, and judged against the rules at the time of asking.
//!
//! | File | Job |
//! |---|---|
//! | [`conversation`], [`table`] | Reduce records to a bounded number of conversations |
//! | [`filter`], [`opening`] | Say which rules admit one, and which end opened it |
//! | [`verdict`], [`unlogged`], [`strangers`] | Call a rule used, idle or unknown |
//! | [`denied`], [`cuts`], [`narrow`] | What was rejected, what a plan would cut, and what a rule could shrink to |

mod conversation;
pub mod cuts;
pub mod denied;
mod filter;
pub mod narrow;
mod opening;
mod strangers;
mod table;
mod unlogged;
mod verdict;

use std::collections::BTreeMap;
use std::fmt;

pub use conversation::{Address, Conversation, Outcome, Own, Packets, Tally};
use jiff::{SignedDuration, Timestamp};
pub use table::Table;
pub use verdict::{Judge, Usage, Verdict, Verdicts};

use crate::model::{Interface, InterfaceId, time};

/// Files that are further apart than this leave a gap in what was observed.
pub const BRIDGED_SECONDS: u32 = 26 * 3600;

pub type Conversations = Vec<(Conversation, Tally)>;

#[derive(Debug, Default)]
pub struct Evidence {
    pub interfaces: BTreeMap<InterfaceId, Observed>,
    /// The interfaces as they were at the last load that found each, for those that have gone or are not read.
    pub roster: Vec<Interface>,
    /// The files and the loads that were not read to their end.
    pub unfinished: Vec<String>,
    /// Changes whenever the rest does.
    pub stamp: u32,
}

pub struct Observed {
    pub coverage: Coverage,
    /// Most questions are about a few interfaces, so each is read when it is asked for.
    pub conversations: Box<dyn Fn() -> Result<Conversations, String> + Send + Sync>,
}

impl fmt::Debug for Observed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.coverage.fmt(f)
    }
}

/// How well one interface was observed. Times are Unix seconds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// In order, from files that show accepted traffic.
    pub spans: Vec<[u32; 2]>,
    pub has_accepts: bool,
    pub has_rejects: bool,
    pub has_skips: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub from: Timestamp,
    pub to: Timestamp,
    /// Without its gaps.
    pub length: SignedDuration,
}

pub fn instant(second: u32) -> Timestamp {
    Timestamp::from_second(second.into()).unwrap_or_default()
}

impl Coverage {
    pub fn add(&mut self, other: Self) {
        self.spans.extend(other.spans);
        self.spans.sort_unstable();
        self.spans.dedup_by(|next, kept| {
            let joins = next[0] <= kept[1].saturating_add(BRIDGED_SECONDS);
            kept[1] = if joins { kept[1].max(next[1]) } else { kept[1] };
            joins
        });
        self.has_accepts |= other.has_accepts;
        self.has_rejects |= other.has_rejects;
        self.has_skips |= other.has_skips;
    }

    pub fn window(&self) -> Option<Window> {
        let length = SignedDuration::from_secs(self.spans.iter().map(|[from, to]| i64::from(to - from)).sum());
        Some(Window { from: instant(self.spans.first()?[0]), to: instant(self.spans.last()?[1]), length })
    }
}

impl Evidence {
    /// Why silence proves nothing, at any interface.
    pub fn hole(&self) -> Option<String> {
        self.unfinished.first().map(|name| format!("{name} was not read to its end, so records may be missing"))
    }

    /// From the first record of any interface to the last.
    pub fn window(&self) -> Option<Window> {
        let mut all = Coverage::default();
        all.add(Coverage {
            spans: self.interfaces.values().flat_map(|seen| &seen.coverage.spans).copied().collect(),
            ..Coverage::default()
        });
        all.window()
    }
}

impl Window {
    pub fn length_text(&self) -> String {
        time::between(self.from, time::after(self.from, self.length))
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = self.length_text();
        let gaps = if self.length < self.from.duration_until(self.to) { ", with gaps," } else { "" };
        write!(f, "{length}{gaps} from {} to {}", self.from.strftime("%F %R"), self.to.strftime("%F %R UTC"))
    }
}
