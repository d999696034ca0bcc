//! Conversations in bounded room. What does not fit is folded into a wider one, and never dropped.

use std::hash::BuildHasher;
use std::hint::black_box;

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::conversation::{Conversation, ConversationStats, has_ports};
use super::fold;

/// With this many lower ports to one higher, the higher is taken for the server's.
const STEADY: usize = 16;

/// An interface by some number, and a conversation of it.
pub type ConversationKey = (u32, Conversation);

/// Sums up conversations, and folds them whenever it holds `most`.
pub struct ConversationTable {
    rows: HashTable<(ConversationKey, ConversationStats)>,
    most: usize,
}

#[inline]
pub(super) fn hash(key: &ConversationKey) -> u64 {
    FxBuildHasher.hash_one(key)
}

/// The conversation with its higher port as the server's, if it may be that way round.
#[inline]
fn with_high_server(
    (interface, talk): &ConversationKey,
    tally: &ConversationStats,
) -> Option<(ConversationKey, ConversationStats)> {
    let may_be_client =
        has_ports(talk.protocol) && talk.port >= Some(1024) && !tally.is_sure && tally.partners[0] == tally.partners[1];
    if !may_be_client {
        return None;
    }
    let (flipped, flipped_tally) = talk.flipped(tally);
    (flipped.port > talk.port).then_some(((*interface, flipped), flipped_tally))
}

impl ConversationTable {
    pub fn new(most: usize) -> Self {
        Self { rows: HashTable::new(), most }
    }

    /// Waiting for memory is most of this, so it first touches several rows at once, which the processor fetches together.
    pub fn add_all(&mut self, rows: &[(ConversationKey, ConversationStats)]) {
        let mut hashes = [0; 32];
        for rows in rows.chunks(hashes.len()) {
            for (slot, (key, _)) in hashes.iter_mut().zip(rows) {
                *slot = hash(key);
            }
            let touched = hashes[..rows.len()].iter().filter_map(|hash| self.rows.find(*hash, |_| true));
            black_box(touched.fold(0, |sum, ((interface, _), tally)| sum ^ interface ^ tally.last));
            for ((key, tally), hash) in rows.iter().zip(hashes) {
                self.merge(hash, key, tally, ConversationStats::add);
                self.keep_bound();
            }
        }
    }

    /// `merge` is for a conversation that is there already.
    pub fn put(
        &mut self,
        key: ConversationKey,
        tally: &ConversationStats,
        merge: impl Fn(&mut ConversationStats, &ConversationStats),
    ) {
        self.merge(hash(&key), &key, tally, merge);
        self.keep_bound();
    }

    #[inline]
    fn merge(
        &mut self,
        keys_hash: u64,
        key: &ConversationKey,
        tally: &ConversationStats,
        merge: impl Fn(&mut ConversationStats, &ConversationStats),
    ) {
        match self.rows.find_mut(keys_hash, |(known, _)| known == key) {
            Some((_, known)) => merge(known, tally),
            None => {
                self.rows.insert_unique(keys_hash, (*key, *tally), |(key, _)| hash(key));
            }
        }
    }

    #[inline]
    fn keep_bound(&mut self) {
        if self.rows.len() >= self.most {
            self.make_room();
        }
    }

    pub fn into_rows(mut self) -> impl Iterator<Item = (ConversationKey, ConversationStats)> {
        self.find_high_servers();
        self.rows.into_iter()
    }

    /// Turns around the conversations of servers on high ports. Those were filed under their clients' ports, which were
    /// the lower ones.
    pub fn find_high_servers(&mut self) {
        // By the hash of the server's key, since most are a scanner's and come once.
        let mut clients: FxHashMap<u64, usize> = FxHashMap::default();
        clients.reserve(self.rows.len());
        for (server, _) in self.rows.iter().filter_map(|(key, tally)| with_high_server(key, tally)) {
            *clients.entry(hash(&server)).or_default() += 1;
        }
        let sure: FxHashSet<u64> =
            self.rows.iter().filter(|(_, tally)| tally.is_sure).map(|(key, _)| hash(key)).collect();
        clients.retain(|server, clients| *clients >= STEADY || sure.contains(server));
        if !clients.is_empty() {
            self.remap(|key, tally| {
                with_high_server(key, tally).filter(|(server, _)| clients.contains_key(&hash(server)))
            });
        }
    }

    fn remap(
        &mut self,
        to: impl Fn(&ConversationKey, &ConversationStats) -> Option<(ConversationKey, ConversationStats)>,
    ) {
        // Emptied and filled again, since a table that only loses rows would grow for their tombstones.
        for (key, tally) in self.rows.drain().collect::<Vec<_>>() {
            let (key, tally) = to(&key, &tally).unwrap_or((key, tally));
            self.merge(hash(&key), &key, &tally, ConversationStats::add);
        }
    }

    #[cold]
    fn make_room(&mut self) {
        self.find_high_servers();
        let rows = self.rows.drain().collect();
        for (key, tally) in fold::down_to(self.most / 2, rows) {
            self.merge(hash(&key), &key, &tally, ConversationStats::add);
        }
        // Nothing folds across interfaces or protocols.
        self.most = self.most.max(self.rows.len() * 3 / 2);
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use super::super::{FlowAction, FlowRecord, LocalEnd};
    use super::*;

    const MOST: usize = 512;
    const OWN: [u8; 4] = [10, 0, 0, 10];

    fn call(peer: u32, port: u16, outcome: FlowAction) -> (Conversation, ConversationStats) {
        let addresses = [peer.to_be_bytes(), OWN].map(|octets| IpAddr::from(octets).into());
        let ports = [[50_000; 2], [port; 2]];
        let own = LocalEnd::Unknown;
        let times = [1, 2];
        let packets = FlowRecord {
            addresses,
            ports,
            has_more_ports: false,
            protocol: 6,
            outcome,
            own,
            tcp_flags: 2,
            records: 1,
            times,
        };
        let (talk, tally) = packets.conversation();
        (talk.into(), tally)
    }

    /// It must stay within its bound all the while.
    fn reduced(calls: &[(Conversation, ConversationStats)]) -> Vec<(Conversation, ConversationStats)> {
        let mut table = ConversationTable::new(MOST);
        for (talk, tally) in calls {
            table.add_all(&[((0, *talk), *tally)]);
            assert!(table.rows.len() < MOST);
        }
        table.into_rows().map(|((_, talk), tally)| (talk, tally)).collect()
    }

    #[test]
    fn a_scan_leaves_the_accepted_conversations_as_they_are() {
        let mut rng = fastrand::Rng::with_seed(1);
        let regulars: Vec<_> = (0..100).map(|host| call(0x0a01_0000 + host, 443, FlowAction::Accepted)).collect();
        let scan = (0..30_000).map(|_| call(rng.u32(..), rng.u16(..), FlowAction::Rejected));
        let rows = reduced(&regulars.iter().copied().chain(scan).collect::<Vec<_>>());
        assert!(regulars.iter().all(|regular| rows.contains(regular)));
    }

    #[test]
    fn whatever_is_folded_stays_within_a_wider_conversation_with_its_records() {
        let mut rng = fastrand::Rng::with_seed(2);
        let outcomes = [FlowAction::Accepted, FlowAction::Rejected];
        let calls: Vec<_> =
            (0..10_000).map(|_| call(rng.u32(..), rng.u16(..) >> rng.u8(..16), outcomes[rng.usize(..2)])).collect();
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
