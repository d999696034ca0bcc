//! Sums up the accepted IPv4 records of one thread. Most records repeat a conversation, and these rows are smaller
//! than those of the shared tables and need no lock.

use std::hint::black_box;
use std::net::{IpAddr, Ipv4Addr};

use hashbrown::HashTable;

use super::ledger::mix;
use crate::analysis::flows::{ConversationStats, FlowAction, HostConversation, LocalEnd};

/// A little under what a hash table of 2^18 slots holds.
const MOST_ROWS: usize = 220_000;

#[derive(Clone, Copy, PartialEq, Eq)]
struct RowKey {
    interface: u32,
    ends: [u32; 2],
    port: u16,
    protocol: u8,
    own: u8,
}

/// One thread's sums, until they are moved to the shared tables.
#[derive(Default)]
pub struct Combiner {
    rows: HashTable<(RowKey, ConversationStats)>,
    /// The records that `settle` has yet to add, each with the hash of its key.
    pending: Vec<(u64, RowKey, ConversationStats)>,
}

impl RowKey {
    #[inline(always)]
    fn of(interface: u32, conversation: &HostConversation) -> Option<Self> {
        if conversation.outcome != FlowAction::Accepted {
            return None;
        }
        let ends = [conversation.ends[0].ipv4()?.to_bits(), conversation.ends[1].ipv4()?.to_bits()];
        Some(Self {
            interface,
            ends,
            port: conversation.port,
            protocol: conversation.protocol,
            own: conversation.own.code(),
        })
    }

    #[inline(always)]
    fn hash(&self) -> u64 {
        let ends = u64::from(self.ends[0]) << 32 | u64::from(self.ends[1]);
        mix(ends, u64::from(self.interface) << 32 | u64::from(self.port) << 8 | u64::from(self.protocol))
    }

    fn conversation(self) -> HostConversation {
        HostConversation {
            ends: self.ends.map(|bits| IpAddr::V4(Ipv4Addr::from_bits(bits)).into()),
            port: self.port,
            protocol: self.protocol,
            outcome: FlowAction::Accepted,
            own: LocalEnd::ALL[usize::from(self.own)],
        }
    }
}

impl Combiner {
    /// Returns whether it took the record. Call `settle` after each batch.
    #[inline(always)]
    pub fn offer(&mut self, interface: u32, conversation: &HostConversation, tally: ConversationStats) -> bool {
        let Some(key) = RowKey::of(interface, conversation) else { return false };
        self.pending.push((key.hash(), key, tally));
        true
    }

    /// Adds the pending records to the rows. Most of the time goes on cache misses, so it first touches every row,
    /// which lets the processor fetch them in parallel.
    pub fn settle(&mut self) {
        let touched = self.pending.iter().filter_map(|(hash, ..)| self.rows.find(*hash, |_| true));
        black_box(touched.fold(0, |sum, (key, tally)| sum ^ key.interface ^ u32::from(tally.is_sure)));
        for (hash, key, tally) in &self.pending {
            match self.rows.find_mut(*hash, |(known, _)| known == key) {
                Some((_, known)) => known.add(tally),
                None => {
                    self.rows.insert_unique(*hash, (*key, *tally), |(key, _)| key.hash());
                }
            }
        }
        self.pending.clear();
    }

    pub fn is_full(&self) -> bool {
        self.rows.len() >= MOST_ROWS
    }

    /// Each conversation comes with the number of its interface.
    pub fn drain(&mut self) -> impl Iterator<Item = (u32, HostConversation, ConversationStats)> {
        self.rows.drain().map(|(key, tally)| (key.interface, key.conversation(), tally))
    }
}
