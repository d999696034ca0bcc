//! The tables that all the threads of a load fill. Each has a lock of its own.

use std::sync::Mutex;

use crate::analysis::flows::{Conversation, ConversationStats, ConversationTable, Conversations, FlowAction};
use crate::threads::{locked, on_every_core};

/// Rejected traffic is kept apart, so that scans crowd out nothing that was accepted.
const ACCEPTED_SHARDS: usize = 64;
const REJECTED_SHARDS: usize = 16;
const SHARDS: usize = ACCEPTED_SHARDS + REJECTED_SHARDS;
/// As many as a hash table of 2^15 slots holds.
const ROWS_IN_A_SHARD: usize = 28_672;
const ROWS_AT_ONCE: usize = 64;

/// The number of an interface, and one of its conversations.
type ShardRow = ((u32, Conversation), ConversationStats);

/// The conversations of a pass, spread over tables by their hash.
pub struct ConversationShards(Vec<Mutex<ConversationTable>>);

/// Buffers one thread's rows, so that it takes a shard's lock once for many. Call `finish` at the end.
pub struct ShardWriter<'a> {
    shards: &'a ConversationShards,
    pending: Vec<Vec<ShardRow>>,
}

/// The hash ignores which end is the client, so both readings of a conversation land in the same shard.
#[inline]
fn shard_of(interface: u32, conversation: &Conversation) -> usize {
    let hash = (conversation.pair().wrapping_add(interface.into()).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
    if conversation.outcome == FlowAction::Accepted {
        hash % ACCEPTED_SHARDS
    } else {
        ACCEPTED_SHARDS + hash % REJECTED_SHARDS
    }
}

impl ConversationShards {
    pub fn new() -> Self {
        Self((0..SHARDS).map(|_| Mutex::new(ConversationTable::new(ROWS_IN_A_SHARD))).collect())
    }

    pub fn writer(&self) -> ShardWriter<'_> {
        ShardWriter { shards: self, pending: vec![Vec::new(); SHARDS] }
    }

    pub fn find_high_servers(&self) {
        on_every_core(SHARDS, |shards| {
            for shard in shards {
                locked(&self.0[shard]).find_high_servers();
            }
        });
    }

    /// For conversations from the store. `merge` is for those that are here already.
    pub fn put_back(
        &self,
        interface: u32,
        stored: Conversations,
        merge: fn(&mut ConversationStats, &ConversationStats),
    ) {
        for (conversation, tally) in stored {
            locked(&self.0[shard_of(interface, &conversation)]).put((interface, conversation), &tally, merge);
        }
    }

    /// Calls `take` on every core.
    pub fn drain(self, take: impl Fn(ShardRow) + Sync) {
        on_every_core(SHARDS, |shards| {
            for shard in shards {
                let table = std::mem::replace(&mut *locked(&self.0[shard]), ConversationTable::new(0));
                for row in table.into_rows() {
                    take(row);
                }
            }
        });
    }
}

impl ShardWriter<'_> {
    pub fn add(&mut self, interface: u32, conversation: Conversation, tally: ConversationStats) {
        let shard = shard_of(interface, &conversation);
        self.pending[shard].push(((interface, conversation), tally));
        if self.pending[shard].len() == ROWS_AT_ONCE {
            self.flush(shard);
        }
    }

    fn flush(&mut self, shard: usize) {
        locked(&self.shards.0[shard]).add_all(&self.pending[shard]);
        self.pending[shard].clear();
    }

    pub fn finish(mut self) {
        for shard in 0..SHARDS {
            self.flush(shard);
        }
    }
}
