//! Conversations in bounded room. What does not fit is folded into a wider one, and never dropped.

use std::hash::BuildHasher;
use std::hint::black_box;

use hashbrown::HashTable;
use ipnet::IpNet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::conversation::{Conversation, Outcome, Tally, has_ports};
use crate::analysis::exposure::is_private;

/// With this many lower ports to one higher, the higher is taken for the server's.
const STEADY: usize = 16;
/// A scanner sends little to any one port.
const LIGHT: u64 = 8;

/// An interface by some number, and a conversation of it.
pub type Key = (u32, Conversation);

pub struct Table {
    rows: HashTable<(Key, Tally)>,
    most: usize,
}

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

#[inline]
fn hash(key: &Key) -> u64 {
    FxBuildHasher.hash_one(key)
}

impl Table {
    pub fn new(most: usize) -> Self {
        Self { rows: HashTable::new(), most }
    }

    /// Waiting for memory is most of this, so it first touches several rows at once, which the processor fetches together.
    pub fn add_all(&mut self, rows: &[(Key, Tally)]) {
        let mut hashes = [0; 32];
        for rows in rows.chunks(hashes.len()) {
            hashes.iter_mut().zip(rows).for_each(|(slot, (key, _))| *slot = hash(key));
            let touched = hashes[..rows.len()].iter().filter_map(|hash| self.rows.find(*hash, |_| true));
            black_box(touched.fold(0, |sum, ((interface, _), tally)| sum ^ interface ^ tally.last));
            for ((key, tally), hash) in rows.iter().zip(hashes) {
                self.merge(hash, key, tally, Tally::add);
                self.keep_bound();
            }
        }
    }

    /// `merge` is for a conversation that is there already.
    pub fn put(&mut self, key: Key, tally: &Tally, merge: impl Fn(&mut Tally, &Tally)) {
        self.merge(hash(&key), &key, tally, merge);
        self.keep_bound();
    }

    #[inline]
    fn merge(&mut self, keys_hash: u64, key: &Key, tally: &Tally, merge: impl Fn(&mut Tally, &Tally)) {
        match self.rows.find_mut(keys_hash, |(known, _)| known == key) {
            Some((_, known)) => merge(known, tally),
            None => _ = self.rows.insert_unique(keys_hash, (*key, *tally), |(key, _)| hash(key)),
        }
    }

    #[inline]
    fn keep_bound(&mut self) {
        if self.rows.len() >= self.most {
            self.make_room();
        }
    }

    pub fn into_rows(mut self) -> impl Iterator<Item = (Key, Tally)> {
        self.find_high_servers();
        self.rows.into_iter()
    }

    /// A server on a high port has the lower port of some of its conversations at its clients.
    pub fn find_high_servers(&mut self) {
        let flipped = |((interface, talk), tally): &(Key, Tally)| {
            let may_be_client = has_ports(talk.protocol)
                && talk.port >= Some(1024)
                && !tally.is_sure
                && tally.partners[0] == tally.partners[1];
            may_be_client
                .then(|| talk.flipped(tally))
                .filter(|(other, _)| other.port > talk.port)
                .map(|(talk, tally)| ((*interface, talk), tally))
        };
        let mut clients: FxHashMap<Key, usize> = FxHashMap::default();
        self.rows.iter().filter_map(flipped).for_each(|(key, _)| *clients.entry(key).or_default() += 1);
        clients.retain(|key, clients| {
            *clients >= STEADY
                || self.rows.find(hash(key), |(known, _)| known == key).is_some_and(|(_, server)| server.is_sure)
        });
        if !clients.is_empty() {
            self.remap(|key, tally| flipped(&(*key, *tally)).filter(|(server, _)| clients.contains_key(server)));
        }
    }

    fn remap(&mut self, to: impl Fn(&Key, &Tally) -> Option<(Key, Tally)>) {
        // Emptied and filled again, since a table that only loses rows would grow for their tombstones.
        for (key, tally) in Vec::from_iter(self.rows.drain()) {
            let (key, tally) = to(&key, &tally).unwrap_or((key, tally));
            self.merge(hash(&key), &key, &tally, Tally::add);
        }
    }

    #[cold]
    fn make_room(&mut self) {
        self.find_high_servers();
        // The interface's own address is in all its conversations, so the rarer end is the peer.
        let mut counts: FxHashMap<(u32, IpNet), usize> = FxHashMap::default();
        self.rows.iter().for_each(|((interface, talk), _)| {
            talk.ends.iter().for_each(|end| *counts.entry((*interface, *end)).or_default() += 1)
        });
        let peer_of = |(interface, talk): &Key| {
            let [first, second] =
                talk.ends.map(|end| (is_host(&end), counts.get(&(*interface, end)), is_private(&end)));
            usize::from(second <= first)
        };
        let wanted = self.most * 5 / 8;
        for fold in FOLDS {
            let Some(mut excess) = self.rows.len().checked_sub(wanted) else { return };
            let folded = |key: &Key, tally: &Tally| fold.of(key, tally, peer_of(key));
            let mut crowds: FxHashMap<Key, usize> = FxHashMap::default();
            self.rows
                .iter()
                .filter_map(|(key, tally)| folded(key, tally))
                .for_each(|crowd| *crowds.entry(crowd).or_default() += 1);
            let mut sizes = Vec::from_iter(crowds.values().copied().filter(|size| *size > 1));
            sizes.sort_unstable_by(|a, b| b.cmp(a));
            // The largest crowds go first, so a lone peer keeps its address for as long as can be.
            let enough = sizes.into_iter().take_while(|size| {
                let is_needed = excess > 0;
                excess = excess.saturating_sub(size - 1);
                is_needed
            });
            if let Some(least) = enough.last() {
                self.remap(|key, tally| Some((folded(key, tally).filter(|crowd| crowds[crowd] >= least)?, *tally)));
            }
        }
        // Nothing folds across interfaces or protocols.
        self.most = self.most.max(self.rows.len() * 3 / 2);
    }
}

pub fn is_host(net: &IpNet) -> bool {
    net.prefix_len() == net.max_prefix_len()
}

impl Fold {
    fn of(self, &(interface, mut talk): &Key, tally: &Tally, peer: usize) -> Option<Key> {
        let net = talk.ends[peer];
        let is_taken = (self.takes_accepted || talk.outcome != Outcome::Accepted)
            && (self.takes_heavy || tally.total() <= LIGHT || !is_host(&net))
            && (self.takes_private || !is_private(&net));
        let prefix = self.prefix.map_or(u8::MAX, |prefix| if net.addr().is_ipv4() { prefix } else { 2 * prefix });
        talk.ends[peer] = IpNet::new(net.addr(), prefix.min(net.prefix_len())).ok().filter(|_| is_taken)?.trunc();
        talk.port = talk.port.filter(|_| self.keeps_port);
        Some((interface, talk))
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use super::super::{Own, Packets};
    use super::*;

    const MOST: usize = 512;
    const OWN: [u8; 4] = [10, 0, 0, 10];

    fn call(peer: u32, port: u16, outcome: Outcome) -> (Conversation, Tally) {
        let (addresses, ports) =
            ([peer.to_be_bytes(), OWN].map(|octets| IpAddr::from(octets).into()), [[50_000; 2], [port; 2]]);
        let (own, times) = (Own::Unknown, [1, 2]);
        Packets { addresses, ports, has_more_ports: false, protocol: 6, outcome, own, tcp_flags: 2, records: 1, times }
            .conversation()
    }

    /// It must stay within its bound all the while.
    fn reduced(calls: &[(Conversation, Tally)]) -> Vec<(Conversation, Tally)> {
        let mut table = Table::new(MOST);
        for (talk, tally) in calls {
            table.add_all(&[((0, *talk), *tally)]);
            assert!(table.rows.len() < MOST);
        }
        table.into_rows().map(|((_, talk), tally)| (talk, tally)).collect()
    }

    #[test]
    fn a_scan_leaves_the_accepted_conversations_as_they_are() {
        let mut rng = fastrand::Rng::with_seed(1);
        let regulars = Vec::from_iter((0..100).map(|host| call(0x0a01_0000 + host, 443, Outcome::Accepted)));
        let scan = (0..30_000).map(|_| call(rng.u32(..), rng.u16(..), Outcome::Rejected));
        let rows = reduced(&Vec::from_iter(regulars.iter().copied().chain(scan)));
        assert!(regulars.iter().all(|regular| rows.contains(regular)));
    }

    #[test]
    fn whatever_is_folded_stays_within_a_wider_conversation_with_its_records() {
        let mut rng = fastrand::Rng::with_seed(2);
        let outcomes = [Outcome::Accepted, Outcome::Rejected];
        let calls = Vec::from_iter(
            (0..10_000).map(|_| call(rng.u32(..), rng.u16(..) >> rng.u8(..16), outcomes[rng.usize(..2)])),
        );
        let rows = reduced(&calls);
        for (talk, _) in &calls {
            let holds = |wide: &Conversation| {
                (0..2).all(|end| wide.ends[end].contains(&talk.ends[end]))
                    && wide.outcome == talk.outcome
                    && wide.port.is_none_or(|port| Some(port) == talk.port)
            };
            assert!(rows.iter().any(|(wide, _)| holds(wide)), "{talk:?}");
        }
        assert_eq!(rows.iter().map(|(_, tally)| tally.total()).sum::<u64>(), 10_000);
    }
}
