//! Sums up the accepted IPv4 records of one thread. Most records repeat a conversation, and these rows are smaller
//! than those of the shared tables and need no lock.

use std::hint::black_box;
use std::net::{IpAddr, Ipv4Addr};

use hashbrown::HashTable;

use super::ledger::mix;
use crate::analysis::flows::{HostConversation, Outcome, Own, Tally};

/// A little under what a hash table of 2^18 slots holds.
const MOST_ROWS: usize = 220_000;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    interface: u32,
    ends: [u32; 2],
    port: u16,
    protocol: u8,
    own: u8,
}

#[derive(Default)]
pub struct Combiner {
    rows: HashTable<(Key, Tally)>,
    /// Each with the hash of its key.
    waiting: Vec<(u64, Key, Tally)>,
}

impl Key {
    #[inline(always)]
    fn of(interface: u32, talk: &HostConversation) -> Option<Self> {
        if talk.outcome != Outcome::Accepted {
            return None;
        }
        let ends = [talk.ends[0].ipv4()?.to_bits(), talk.ends[1].ipv4()?.to_bits()];
        Some(Self { interface, ends, port: talk.port, protocol: talk.protocol, own: talk.own.code() })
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
            outcome: Outcome::Accepted,
            own: Own::ALL[usize::from(self.own)],
        }
    }
}

impl Combiner {
    /// Says whether it took the record. `settle` must follow.
    #[inline(always)]
    pub fn offer(&mut self, interface: u32, talk: &HostConversation, tally: Tally) -> bool {
        let Some(key) = Key::of(interface, talk) else { return false };
        self.waiting.push((key.hash(), key, tally));
        true
    }

    /// Waiting for memory is most of this, so it first touches all the rows, which the processor fetches together.
    pub fn settle(&mut self) {
        let touched = self.waiting.iter().filter_map(|(hash, ..)| self.rows.find(*hash, |_| true));
        black_box(touched.fold(0, |sum, (key, tally)| sum ^ key.interface ^ u32::from(tally.is_sure)));
        for (hash, key, tally) in &self.waiting {
            match self.rows.find_mut(*hash, |(known, _)| known == key) {
                Some((_, known)) => known.add(tally),
                None => drop(self.rows.insert_unique(*hash, (*key, *tally), |(key, _)| key.hash())),
            }
        }
        self.waiting.clear();
    }

    pub fn is_full(&self) -> bool {
        self.rows.len() >= MOST_ROWS
    }

    /// Each conversation comes with the number of its interface.
    pub fn drain(&mut self) -> impl Iterator<Item = (u32, HostConversation, Tally)> {
        self.rows.drain().map(|(key, tally)| (key.interface, key.conversation(), tally))
    }
}
