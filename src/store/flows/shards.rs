//! The tables that all the threads of a load fill. Each has a lock of its own.

use std::sync::Mutex;

use crate::analysis::flows::{Conversation, Conversations, Outcome, Table, Tally};
use crate::threads::{locked, on_every_core};

/// Rejected traffic is kept apart, so that scans crowd out nothing that was accepted.
const ACCEPTED_SHARDS: usize = 64;
const REJECTED_SHARDS: usize = 16;
const SHARDS: usize = ACCEPTED_SHARDS + REJECTED_SHARDS;
/// As many as a hash table of 2^15 slots holds.
const ROWS_IN_A_SHARD: usize = 28_672;
const ROWS_AT_ONCE: usize = 64;

/// The number of an interface, and one of its conversations.
type Row = ((u32, Conversation), Tally);

pub struct Shards(Vec<Mutex<Table>>);

/// One thread's way to the shards. It takes a lock only once for many rows. `finish` must follow.
pub struct ShardWriter<'a> {
    shards: &'a Shards,
    waiting: Vec<Vec<Row>>,
}

/// Both ways of reading a conversation are in the same one.
#[inline]
fn shard_of(interface: u32, talk: &Conversation) -> usize {
    let hash = (talk.pair().wrapping_add(interface.into()).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
    if talk.outcome == Outcome::Accepted { hash % ACCEPTED_SHARDS } else { ACCEPTED_SHARDS + hash % REJECTED_SHARDS }
}

impl Shards {
    pub fn new() -> Self {
        Self((0..SHARDS).map(|_| Mutex::new(Table::new(ROWS_IN_A_SHARD))).collect())
    }

    pub fn writer(&self) -> ShardWriter<'_> {
        ShardWriter { shards: self, waiting: vec![Vec::new(); SHARDS] }
    }

    pub fn find_high_servers(&self) {
        on_every_core(SHARDS, |shards| {
            for shard in shards {
                locked(&self.0[shard]).find_high_servers();
            }
        });
    }

    /// For conversations from the store. `merge` is for those that are here already.
    pub fn put_back(&self, interface: u32, stored: Conversations, merge: fn(&mut Tally, &Tally)) {
        for (talk, tally) in stored {
            locked(&self.0[shard_of(interface, &talk)]).put((interface, talk), &tally, merge);
        }
    }

    /// Calls `take` on every core.
    pub fn drain(self, take: impl Fn(Row) + Sync) {
        on_every_core(SHARDS, |shards| {
            for shard in shards {
                let table = std::mem::replace(&mut *locked(&self.0[shard]), Table::new(0));
                for row in table.into_rows() {
                    take(row);
                }
            }
        });
    }
}

impl ShardWriter<'_> {
    pub fn add(&mut self, interface: u32, talk: Conversation, tally: Tally) {
        let shard = shard_of(interface, &talk);
        self.waiting[shard].push(((interface, talk), tally));
        if self.waiting[shard].len() == ROWS_AT_ONCE {
            self.flush(shard);
        }
    }

    fn flush(&mut self, shard: usize) {
        locked(&self.shards.0[shard]).add_all(&self.waiting[shard]);
        self.waiting[shard].clear();
    }

    pub fn finish(mut self) {
        for shard in 0..SHARDS {
            self.flush(shard);
        }
    }
}
