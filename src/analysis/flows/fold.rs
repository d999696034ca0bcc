//! Makes fewer conversations of many, by giving up the peer's address or the port of those that matter least.

use std::cmp::Reverse;

use ipnet::IpNet;
use rustc_hash::FxHashMap;

use super::conversation::{ConversationStats, FlowAction, address_digest, is_host};
use super::table::{ConversationKey, hash};
use crate::analysis::exposure::is_private;

/// A scanner sends little to any one port.
const LIGHT: u64 = 8;

/// What to give up of some conversations.
#[derive(Clone, Copy)]
struct Fold {
    takes_accepted: bool,
    takes_heavy: bool,
    takes_private: bool,
    /// How much of the peer's address stays, for IPv4. For IPv6 it is twice that.
    prefix: Option<u8>,
    keeps_port: bool,
}

/// What matters least goes first.
const FOLDS: [Fold; 8] = {
    let scans =
        Fold { takes_accepted: false, takes_heavy: false, takes_private: false, prefix: Some(0), keeps_port: true };
    let visitors = Fold { takes_accepted: true, prefix: Some(8), ..scans };
    let anyone = Fold { takes_heavy: true, takes_private: true, ..visitors };
    [
        scans,
        Fold { keeps_port: false, takes_private: true, ..scans },
        visitors,
        Fold { takes_heavy: true, ..visitors },
        Fold { prefix: None, keeps_port: false, takes_private: true, ..visitors },
        Fold { prefix: Some(16), ..anyone },
        Fold { prefix: Some(0), ..anyone },
        Fold { prefix: Some(0), keeps_port: false, ..anyone },
    ]
};

struct FoldRow {
    key: ConversationKey,
    tally: ConversationStats,
    /// Which end is not the interface's.
    peer: usize,
    is_peer_private: bool,
}

/// Folds the rows until there are only `wanted`, or no fold is left to try.
pub fn down_to(
    wanted: usize,
    rows: Vec<(ConversationKey, ConversationStats)>,
) -> impl Iterator<Item = (ConversationKey, ConversationStats)> {
    let mut rows = with_peers(rows);
    for fold in FOLDS {
        if rows.len() <= wanted {
            break;
        }
        fold.apply(rows.len() - wanted, &mut rows);
    }
    rows.into_iter().map(|row| (row.key, row.tally))
}

/// The interface's own address is in all its conversations, so the rarer end is the peer.
fn with_peers(rows: Vec<(ConversationKey, ConversationStats)>) -> Vec<FoldRow> {
    let mut counts: FxHashMap<(u32, u64), u32> = FxHashMap::default();
    counts.reserve(rows.len());
    for ((interface, talk), _) in &rows {
        for end in &talk.ends {
            *counts.entry((*interface, address_digest(end))).or_default() += 1;
        }
    }
    let with_peer = |(key, tally): (ConversationKey, ConversationStats)| {
        let (interface, talk) = &key;
        let likeness_to_own =
            |end: &IpNet| (is_host(end), counts.get(&(*interface, address_digest(end))), is_private(end));
        let ends = [likeness_to_own(&talk.ends[0]), likeness_to_own(&talk.ends[1])];
        let peer = usize::from(ends[1] <= ends[0]);
        let (.., is_peer_private) = ends[peer];
        FoldRow { key, tally, peer, is_peer_private }
    };
    rows.into_iter().map(with_peer).collect()
}

/// The size of the smallest bucket that must be folded to be rid of `excess` rows. The largest go first, so a lone peer
/// keeps its address the longest.
fn smallest_to_fold(sizes: impl Iterator<Item = usize>, mut excess: usize) -> Option<usize> {
    let mut sizes: Vec<usize> = sizes.filter(|size| *size > 1).collect();
    sizes.sort_unstable_by_key(|size| Reverse(*size));
    let mut smallest = None;
    for size in sizes {
        if excess == 0 {
            break;
        }
        excess = excess.saturating_sub(size - 1);
        smallest = Some(size);
    }
    smallest
}

impl Fold {
    /// Folds until `excess` rows are gone, if it can. The rows that would become the same one form a bucket.
    fn apply(self, excess: usize, rows: &mut Vec<FoldRow>) {
        let buckets: Vec<Option<u64>> = rows.iter().map(|row| self.wider(row).as_ref().map(hash)).collect();
        let mut sizes: FxHashMap<u64, usize> = FxHashMap::default();
        sizes.reserve(rows.len());
        for bucket in buckets.iter().flatten() {
            *sizes.entry(*bucket).or_default() += 1;
        }
        let Some(smallest) = smallest_to_fold(sizes.values().copied(), excess) else { return };

        // `extract_if` visits the rows in order, so this iterator keeps in step with it.
        let mut is_folded = buckets.iter().map(|bucket| bucket.is_some_and(|bucket| sizes[&bucket] >= smallest));
        let mut folded: FxHashMap<ConversationKey, FoldRow> = FxHashMap::default();
        for row in rows.extract_if(.., |_| is_folded.next() == Some(true)) {
            let key = self.wider(&row).unwrap_or(row.key);
            folded.entry(key).and_modify(|wide| wide.tally.add(&row.tally)).or_insert_with(|| {
                let is_peer_private = is_private(&key.1.ends[row.peer]);
                FoldRow { key, is_peer_private, ..row }
            });
        }
        rows.extend(folded.into_values());
    }

    /// `None` if this fold leaves the row alone.
    #[inline]
    fn wider(self, row: &FoldRow) -> Option<ConversationKey> {
        let (interface, mut talk) = row.key;
        let net = talk.ends[row.peer];
        let is_taken = (self.takes_accepted || talk.outcome != FlowAction::Accepted)
            && (self.takes_heavy || row.tally.total() <= LIGHT || !is_host(&net))
            && (self.takes_private || !row.is_peer_private);
        if !is_taken {
            return None;
        }
        if let Some(prefix) = self.prefix {
            let prefix = if net.addr().is_ipv4() { prefix } else { 2 * prefix };
            talk.ends[row.peer] = IpNet::new(net.addr(), prefix.min(net.prefix_len())).ok()?.trunc();
        }
        if !self.keeps_port {
            talk.port = None;
        }
        Some((interface, talk))
    }
}
