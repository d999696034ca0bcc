//! One pass over some logs, on every core, into tables of bounded size.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::Progress;
use super::fields::Field;
use super::interpreter::Sink;
use super::layout::{News, Record};
use super::ledger::{self, Extent, Ledger};
use super::log::{self, Fault};
use super::sighting::{self, Gathered, Sighting};
use super::source::Log;
use crate::analysis::flows::hours::{DAY, HOUR};
use crate::analysis::flows::{Conversation, Outcome, Table, Tally};
use crate::model::InterfaceId;
use crate::model::text::grouped;

/// Each has a lock of its own, and is small enough for a core's cache.
const SHARDS: usize = 64;
/// As many as a hash table of 2^15 slots holds.
const ROWS_IN_A_SHARD: usize = 28_672;
const ROWS_AT_ONCE: usize = 256;
const MOST_INTERFACES: usize = 250_000;

type Row = ((u32, Conversation), Tally);

pub struct Pass {
    pub shards: Vec<Mutex<Table>>,
    pub shared: Mutex<Shared>,
}

#[derive(Default)]
pub struct Shared {
    /// Each with its number in the tables.
    pub interfaces: BTreeMap<InterfaceId, u32>,
    /// By that number.
    pub gathered: Vec<Gathered>,
    /// Each with the first log that has it.
    pub prints: FxHashMap<u64, usize>,
    pub level: u32,
    /// For a log and an earlier one, how many fingerprints they share.
    pub clashes: BTreeMap<(usize, usize), usize>,
    pub readings: BTreeMap<usize, Reading>,
}

/// What came of one log.
#[derive(Default)]
pub struct Reading {
    pub extent: Extent,
    /// Those that had been loaded before. An estimate if the ledger has only a sample.
    pub repeated: u64,
    pub passed_over: u64,
    pub sampled: usize,
    pub is_summary: bool,
    pub fault: Option<Fault>,
}

/// An interface that the log at hand has named.
struct Named {
    number: u32,
    print: u64,
    sighting: Sighting,
}

struct Worker<'a> {
    pass: &'a Pass,
    ledger: &'a Ledger,
    since: u32,
    /// Of all the logs of the pass.
    bytes: u64,
    progress: &'a Progress,
    waiting: Vec<Vec<Row>>,
    sightings: FxHashMap<[u64; 3], Named>,
    /// How often each has come in this log.
    prints: FxHashMap<u64, u32>,
    level: u32,
    reading: Reading,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Both ways of reading a conversation are in the same one.
#[inline]
pub fn shard_of(interface: u32, pair: u64) -> usize {
    (pair.wrapping_add(interface.into()).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % SHARDS
}

/// Calls `work` on each core, with the numbers below `count` that fall to it.
pub fn on_every_core(count: usize, work: impl Fn(&mut dyn Iterator<Item = usize>) + Sync) {
    let (next, cores) = (AtomicUsize::new(0), std::thread::available_parallelism().map_or(1, usize::from));
    let share = || {
        work(&mut std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|taken| *taken < count))
    };
    std::thread::scope(|scope| (0..cores.min(count).min(16)).for_each(|_| _ = scope.spawn(share)));
}

impl Pass {
    pub fn over(logs: &[Log], ledger: &Ledger, since: u32, progress: &Progress) -> Self {
        let shards = (0..SHARDS).map(|_| Mutex::new(Table::new(ROWS_IN_A_SHARD))).collect();
        let pass = Self { shards, shared: Mutex::new(Shared { level: ledger.level, ..Shared::default() }) };
        let bytes = logs.iter().map(|log| log.content.size()).sum();
        on_every_core(logs.len(), |places| {
            let (waiting, sightings, prints, reading) =
                (vec![Vec::new(); SHARDS], FxHashMap::default(), FxHashMap::default(), Reading::default());
            let mut worker = Worker {
                pass: &pass,
                ledger,
                since,
                bytes,
                progress,
                waiting,
                sightings,
                prints,
                level: ledger.level,
                reading,
            };
            places.for_each(|place| worker.read(place, &logs[place]));
            (0..SHARDS).for_each(|shard| worker.flush(shard));
        });
        pass
    }
}

impl Shared {
    pub fn number_of(&mut self, id: InterfaceId) -> u32 {
        let next = self.interfaces.len() as u32;
        let number = *self.interfaces.entry(id).or_insert(next);
        self.gathered.resize_with(self.interfaces.len(), Gathered::default);
        number
    }
}

impl Worker<'_> {
    fn read(&mut self, place: usize, log: &Log) {
        let outcome = log::read(log, self);
        self.reading.passed_over = outcome.clone().unwrap_or_default();
        let fault = outcome.err();
        let (mut reading, mut shared) = (std::mem::take(&mut self.reading), locked(&self.pass.shared));
        let is_new = |print: &u64| self.ledger.level > 0 || !self.ledger.prints.contains(print);
        let prints = self.prints.drain().flat_map(|(print, times)| (0..u64::from(times)).map(move |time| print ^ time));
        if fault.is_some() {
            self.sightings.clear();
        } else {
            let Shared { prints: all, level, clashes, .. } = &mut *shared;
            // Fingerprints that the rest of a large load would crowd out are not worth taking.
            let expected = reading.extent.records.saturating_mul(self.bytes / log.content.size().max(1));
            if reading.extent.records > ledger::MOST_PRINTS as u64 / 4 && !reading.is_summary {
                self.level = self.level.max((expected / ledger::MOST_PRINTS as u64).max(1).ilog2());
            }
            if self.level > *level {
                *level = self.level;
                all.retain(|print, _| ledger::is_sampled(*print, *level));
            }
            for print in prints.filter(is_new).filter(|print| ledger::is_sampled(*print, *level)) {
                let first = all.entry(print).or_insert(place);
                if *first != place {
                    *clashes.entry((place.max(*first), place.min(*first))).or_default() += 1;
                    *first = place.min(*first);
                }
                reading.sampled += 1;
            }
            ledger::thin(all, level);
            let sightings = self.sightings.drain().map(|(_, named)| (named.number, named.sighting)).collect();
            sighting::gather(sightings, log.logged, &mut shared.gathered);
        }
        self.level = shared.level;
        shared.readings.insert(place, Reading { fault, ..reading });
        self.progress.logs.fetch_add(1, Ordering::Relaxed);
    }

    fn flush(&mut self, shard: usize) {
        let mut table = locked(&self.pass.shards[shard]);
        self.progress.records.fetch_add(self.waiting[shard].len() as u64, Ordering::Relaxed);
        table.add_all(&self.waiting[shard]);
        self.waiting[shard].clear();
    }

    #[cold]
    fn first_sighting(&mut self, id: Field) -> Result<(), String> {
        let name = String::from_utf8_lossy(id.bytes());
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let words = id
            .words()
            .filter(|_| is_plain)
            .ok_or_else(|| format!("{:?} cannot be its interface-id", &name[..name.floor_char_boundary(60)]))?;
        let mut shared = locked(&self.pass.shared);
        if shared.interfaces.len() >= MOST_INTERFACES {
            return Err(format!("one load is limited to {} interfaces", grouped(MOST_INTERFACES as u64)));
        }
        let (number, print) =
            (shared.number_of(InterfaceId::new(name)), ledger::mix(ledger::mix(words[0], words[1]), words[2]));
        self.sightings.insert(words, Named { number, print, sighting: Sighting::default() });
        Ok(())
    }

    /// Whether it is certain that the record was loaded before. Equal records in one log are as many records.
    #[inline(never)]
    fn is_repeated(&mut self, print: u64) -> bool {
        let times = self.prints.entry(print).or_default();
        let is_known = self.ledger.prints.contains(&(print ^ u64::from(*times)));
        *times = (*times + 1).min(ledger::MOST_PRINTS as u32);
        self.reading.repeated +=
            if is_known { 1 << if self.ledger.level == 0 { 0 } else { self.level.min(40) } } else { 0 };
        if self.prints.len() > 2 * ledger::MOST_PRINTS {
            self.level += 1;
            self.prints.retain(|print, _| {
                ledger::is_sampled(*print, self.level) || (self.ledger.level == 0 && self.ledger.prints.contains(print))
            });
        }
        is_known && self.ledger.level == 0
    }
}

impl Sink for Worker<'_> {
    #[inline]
    fn take(&mut self, record: Record, is_summary: bool) -> Result<(), String> {
        let Record { interface, times, news } = &record;
        if times.is_some_and(|[_, end]| end < self.since) {
            return Ok(());
        }
        let Some(seen) = interface.words().and_then(|words| self.sightings.get_mut(&words)) else {
            return self.first_sighting(*interface).and_then(|()| self.take(record, is_summary));
        };
        self.reading.is_summary |= is_summary;
        let News::Packets(packets) = news else {
            note_status(&mut seen.sighting, news, *times);
            return Ok(());
        };
        let [start, end] = packets.times;
        seen.sighting.hours.note(start);
        let extremes =
            if packets.outcome == Outcome::Accepted { &mut seen.sighting.accepts } else { &mut seen.sighting.rejects };
        extremes.note(start);
        extremes.note(end);
        self.reading.extent.records += u64::from(packets.records);
        let (number, print) = (seen.number, ledger::print_of(seen.print, packets));
        self.reading.extent.first.get_or_insert(print);
        let may_be_known =
            ledger::is_sampled(print, self.level) || (self.ledger.level == 0 && self.ledger.prints.contains(&print));
        let (talk, mut tally) = packets.conversation();
        if may_be_known && !is_summary && self.is_repeated(print) {
            // This copy may have the flags that the first lacked.
            if !tally.is_sure {
                return Ok(());
            }
            tally.records = [0; 2];
        }
        let shard = shard_of(number, packets.pair());
        self.waiting[shard].push(((number, talk), tally));
        if self.waiting[shard].len() == ROWS_AT_ONCE {
            self.flush(shard);
        }
        Ok(())
    }
}

/// For a record that tells of no packets.
#[inline(never)]
fn note_status(sighting: &mut Sighting, news: &News, times: Option<[u32; 2]>) {
    match (news, times) {
        (News::Quiet, Some([start, _])) => sighting.hours.note(start),
        (News::Skipped, Some([_, end])) => sighting.last_skip = sighting.last_skip.max(Some(end)),
        (News::Skipped, None) => sighting.has_undated_skip = true,
        (News::Hours(bits), Some([first, last])) => {
            let midnight = first - first % DAY;
            for hour in (0..24).filter(|hour| bits >> hour & 1 == 1) {
                sighting.hours.note(midnight.saturating_add(hour * HOUR).clamp(first, last));
            }
            sighting.hours.note(last);
        }
        (News::Quiet | News::Hours(_), None) | (News::Packets(_), _) => {}
    }
}
