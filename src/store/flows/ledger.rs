//! What has been loaded, so that nothing is counted twice.
//!
//! A log is known by its key. The same records under another key are known by their fingerprints: all of them up to
//! [`MOST_FINGERPRINTS`], and beyond that a sample, which shows that two loads overlap but not in which records.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::source::LogKey;
use crate::analysis::flows::{FlowAction, FlowRecord, PackedAddress};

pub const MOST_FINGERPRINTS: usize = 1 << 18;

/// The logs and the records that the store already has.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LoadLedger {
    /// By its key, the time from which each log's records were taken.
    logs: BTreeMap<u64, u32>,
    /// By the fingerprint of its first record, how many each log had.
    lengths: BTreeMap<u64, u64>,
    /// The sample is of the fingerprints that begin with this many zero bits.
    pub level: u32,
    pub prints: FxHashSet<u64>,
    /// A query's sums have no fingerprints, so they may overlap with anything.
    pub has_summaries: bool,
}

/// How far a log could be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogExtent {
    /// The fingerprint of its first record.
    pub first: Option<u64>,
    pub records: u64,
}

/// Hashes two numbers into one. The results are stored, so this must never change.
#[inline]
pub fn mix(one: u64, other: u64) -> u64 {
    let product = u128::from(one ^ 0x243f_6a88_85a3_08d3) * u128::from(other ^ 0x1319_8a2e_0370_7344);
    product as u64 ^ (product >> 64) as u64
}

/// The fingerprint of a record. It uses only the fields that every format has, so that it is the same in all of them.
#[inline]
pub fn fingerprint_of(interface: u64, packets: &FlowRecord) -> u64 {
    let [source, target] = packets.addresses.map(PackedAddress::digest);
    let ports = u64::from(packets.ports[0][0]) << 32 | u64::from(packets.ports[1][0]) << 16;
    let traffic = ports | u64::from(packets.protocol) << 8 | u64::from(packets.outcome == FlowAction::Accepted);
    let times = u64::from(packets.times[0]) << 32 | u64::from(packets.times[1]);
    mix(mix(source, target) ^ interface, mix(traffic, times))
}

#[inline]
pub fn is_sampled(fingerprint: u64, level: u32) -> bool {
    fingerprint <= u64::MAX.unbounded_shr(level)
}

/// Raises the level until the sample fits.
pub fn thin<T>(prints: &mut FxHashMap<u64, T>, level: &mut u32) {
    while prints.len() > MOST_FINGERPRINTS {
        *level += 1;
        prints.retain(|fingerprint, _| is_sampled(*fingerprint, *level));
    }
}

impl LoadLedger {
    pub fn has(&self, key: LogKey, since: u32) -> bool {
        self.logs.get(&key.0).is_some_and(|taken| *taken <= since)
    }

    /// The logs will be read again, and their records still count once.
    pub fn forget_logs(&mut self) {
        self.logs.clear();
    }

    pub fn note(&mut self, key: LogKey, since: u32) {
        self.logs.insert(key.0, since);
    }

    pub fn add(&mut self, prints: impl Iterator<Item = u64>, level: u32) {
        self.level = self.level.max(level);
        let all = self.prints.drain().chain(prints).filter(|fingerprint| is_sampled(*fingerprint, self.level));
        let mut all: FxHashMap<u64, ()> = all.map(|fingerprint| (fingerprint, ())).collect();
        thin(&mut all, &mut self.level);
        self.prints = all.into_keys().collect();
    }

    pub fn note_extent(&mut self, LogExtent { first, records }: LogExtent) {
        if let Some(first) = first {
            let most = self.lengths.entry(first).or_default();
            *most = records.max(*most);
        }
    }

    /// Whether a sound log began with the same record, and went on for longer.
    pub fn has_more_than(&self, LogExtent { first, records }: LogExtent) -> bool {
        first.and_then(|first| self.lengths.get(&first)).is_some_and(|most| *most > records)
    }
}
