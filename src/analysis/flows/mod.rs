//! Evidence from flow logs. It is kept without regard to any rule, and judged against the rules at the time of asking.
//!
//! | File | Job |
//! |---|---|
//! | [`conversation`], [`table`] | Reduce records to a bounded number of conversations |
//! | [`hours`], [`observation`], [`ages`] | Say how long an interface and a rule were observed |
//! | [`directory`], [`departed`] | Say who held an address |
//! | [`filter`], [`opening`], [`bearing`] | Say which end opened a conversation, and which rules admit it |
//! | [`verdict`], [`unlogged`], [`standby`], [`newcomers`], [`other_half`] | Call a rule used, idle or unknown |
//! | [`denied`], [`cuts`], [`narrow`] | What was rejected, what a plan would cut, and what a rule could shrink to |

pub mod ages;
mod conversation;
pub mod cuts;
pub mod denied;
mod departed;
mod directory;
mod filter;
mod fold;
pub mod hours;
pub mod narrow;
mod needed;
mod newcomers;
mod observation;
mod opening;
mod other_half;
mod relevance;
mod replacement;
mod standby;
mod table;
mod unlogged;
mod verdict;

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::LazyLock;

use ages::Ages;
pub use conversation::{
    Conversation, ConversationStats, FlowAction, FlowRecord, HostConversation, LocalEnd, PackedAddress,
};
pub use hours::{Hours, Window, instant};
pub use observation::why_no_verdicts;
pub use table::ConversationTable;
pub use verdict::{RuleUsage, RuleVerdict, UsageAnalyzer, Verdicts};

use crate::model::{GroupId, Interface, InterfaceId, Snapshot};

pub type Conversations = Vec<(Conversation, ConversationStats)>;

/// All that the loaded flow logs of one site have shown.
#[derive(Debug, Default)]
pub struct Evidence {
    pub interfaces: BTreeMap<InterfaceId, InterfaceLogs>,
    /// In the order of their IDs: the interfaces that any load found, each with every address that it was found with.
    pub known_interfaces: Vec<Interface>,
    /// The files and the loads that were not read to their end.
    pub unfinished: Vec<String>,
    pub ages: Ages,
}

type ReadEvidence = Box<dyn FnOnce() -> Result<Evidence, String> + Send>;

/// Evidence that is read only if something needs it. An urgent addition does not.
#[derive(Debug)]
pub struct LazyEvidence {
    /// Of all the interfaces together.
    pub window: Option<Window>,
    /// Changes whenever the evidence does.
    pub stamp: u32,
    pub whole: LazyLock<Result<Evidence, String>, ReadEvidence>,
}

/// What the logs have of one interface.
pub struct InterfaceLogs {
    pub coverage: Coverage,
    /// Most questions are about a few interfaces, so each is read when it is asked for.
    pub conversations: Box<dyn Fn() -> Result<Conversations, String> + Send + Sync>,
}

impl fmt::Debug for InterfaceLogs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.coverage.fmt(f)
    }
}

/// How well one interface was observed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// When it has records in a log that would have shown accepted traffic.
    pub observed: Hours,
    /// From a version 1 store, which kept only the first and the last record of each file.
    pub uncounted: Hours,
    /// When AWS last reported that it had lost records.
    pub last_skip: Option<u32>,
    pub has_accepts: bool,
    /// It has rejects in a log that may capture nothing else.
    pub has_doubtful_rejects: bool,
}

impl Coverage {
    pub fn add(&mut self, other: &Self) {
        self.observed = Hours::union([&self.observed, &other.observed]);
        self.uncounted = Hours::union([&self.uncounted, &other.uncounted]);
        self.last_skip = self.last_skip.max(other.last_skip);
        self.has_accepts |= other.has_accepts;
        self.has_doubtful_rejects |= other.has_doubtful_rejects;
    }

    /// For showing the extent of the evidence, and not for judging.
    pub fn extent(&self) -> &Hours {
        if self.observed.is_empty() { &self.uncounted } else { &self.observed }
    }
}

impl LazyEvidence {
    pub fn get(&self) -> Result<&Evidence, &str> {
        self.whole.as_ref().map_err(String::as_str)
    }
}

impl Evidence {
    /// Why silence proves nothing, at any interface.
    pub fn why_incomplete(&self) -> Option<String> {
        self.unfinished.first().map(|name| format!("{name} was not read to its end, so records may be missing"))
    }

    /// From the first record of any interface to the last.
    pub fn window(&self) -> Option<Window> {
        Hours::union(self.interfaces.values().map(|seen| seen.coverage.extent())).window()
    }

    /// So many days before the last record, in Unix seconds.
    pub fn days_before_the_end(&self, days: u16) -> u32 {
        let last_records = self.interfaces.values().filter_map(|observed| observed.coverage.extent().last());
        let end = last_records.max().unwrap_or_default();
        end.saturating_sub(u32::from(days) * hours::DAY)
    }

    /// The groups of the interfaces that have gone, and that had traffic in the last 30 days of the logs.
    pub fn groups_of_deleted_interfaces(&self, snapshot: &Snapshot) -> HashSet<&GroupId> {
        let last_record = |observed: &InterfaceLogs| observed.coverage.extent().last();
        let start = self.days_before_the_end(30);
        let is_recent = |last: u32| last >= start;
        let mut groups = HashSet::new();
        for interface in self.known_interfaces.iter().filter(|interface| snapshot.interface(&interface.id).is_none()) {
            if self.interfaces.get(&interface.id).and_then(last_record).is_some_and(is_recent) {
                groups.extend(&interface.groups);
            }
        }
        groups
    }

    /// The interface as the loads found it.
    pub fn as_loaded(&self, id: &InterfaceId) -> Option<&Interface> {
        let index = self.known_interfaces.binary_search_by(|interface| interface.id.cmp(id)).ok()?;
        self.known_interfaces.get(index)
    }
}
