//! One pass over some logs, on every core, into tables of bounded size.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use rustc_hash::FxHashMap;

use super::Progress;
use super::combiner::Combiner;
use super::fields::PackedId;
use super::interpreter::{RECORDS_AT_ONCE, Sink};
use super::layout::{News, Record};
use super::ledger::{self, Extent, Ledger};
use super::log::{self, Fault, Inflating};
use super::pipeline;
use super::shards::{ShardWriter, Shards};
use super::sighting::{self, Gathered, Sighting};
use super::source::Log;
use crate::analysis::flows::Outcome;
use crate::analysis::flows::hours::{DAY, HOUR};
use crate::model::InterfaceId;
use crate::model::text::grouped;
use crate::threads::{cores, locked, on_every_core};

const MOST_INTERFACES: usize = 250_000;
/// A log of fewer bytes is not worth more threads.
const SMALL_LOG: u64 = 64 << 10;

pub struct Pass {
    pub shards: Shards,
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
    combiner: Combiner,
    writer: ShardWriter<'a>,
    named: Vec<Named>,
    /// Where each is in `named`.
    places: FxHashMap<PackedId, u32>,
    /// How often each has come in this log.
    prints: FxHashMap<u64, u32>,
    level: u32,
    reading: Reading,
}

impl Pass {
    pub fn over(logs: &[Log], ledger: &Ledger, since: u32, progress: &Progress) -> Self {
        let pass =
            Self { shards: Shards::new(), shared: Mutex::new(Shared { level: ledger.level, ..Shared::default() }) };
        let bytes = logs.iter().map(|log| log.content.size()).sum();
        on_every_core(logs.len(), |places| {
            let mut worker = Worker {
                pass: &pass,
                ledger,
                since,
                bytes,
                progress,
                combiner: Combiner::default(),
                writer: pass.shards.writer(),
                named: Vec::new(),
                places: FxHashMap::default(),
                prints: FxHashMap::default(),
                level: ledger.level,
                reading: Reading::default(),
            };
            for place in places {
                worker.read(place, &logs[place]);
            }
            worker.empty_combiner();
            worker.writer.finish();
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
        let outcome = if self.would_finish_last(log) {
            pipeline::read(log, self)
        } else {
            log::read(log, Inflating::Inline, self)
        };
        self.reading.passed_over = outcome.clone().unwrap_or_default();
        let fault = outcome.err();
        let mut reading = std::mem::take(&mut self.reading);
        let mut shared = locked(&self.pass.shared);
        let is_new = |print: &u64| self.ledger.level > 0 || !self.ledger.prints.contains(print);
        let counted = std::mem::take(&mut self.prints).into_iter();
        let prints = counted.flat_map(|(print, times)| (0..u64::from(times)).map(move |time| print ^ time));
        let sightings = self.named.drain(..).map(|named| (named.number, named.sighting)).collect();
        self.places.clear();
        if fault.is_none() {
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
            sighting::gather(sightings, log.logged, &mut shared.gathered);
        }
        self.level = shared.level;
        shared.readings.insert(place, Reading { fault, ..reading });
        self.progress.logs.fetch_add(1, Ordering::Relaxed);
    }

    /// Whether the other cores would have to wait for this log.
    fn would_finish_last(&self, log: &Log) -> bool {
        let size = log.content.size();
        size > SMALL_LOG && size * cores() as u64 > self.bytes
    }

    fn empty_combiner(&mut self) {
        for (interface, talk, tally) in self.combiner.drain() {
            self.writer.add(interface, talk.into(), tally);
        }
    }

    #[cold]
    fn first_sighting(&mut self, id: PackedId) -> Result<u32, String> {
        let name = id.text();
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(format!("{name:?} cannot be the ID of an interface"));
        }
        let mut shared = locked(&self.pass.shared);
        if shared.interfaces.len() >= MOST_INTERFACES {
            return Err(format!("one load is limited to {} interfaces", grouped(MOST_INTERFACES as u64)));
        }
        let number = shared.number_of(InterfaceId::new(name));
        let print = ledger::mix(ledger::mix(id.0, id.1), id.2);
        let place = self.named.len() as u32;
        self.named.push(Named { number, print, sighting: Sighting::default() });
        self.places.insert(id, place);
        Ok(place)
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
    fn take(&mut self, records: &[Record]) -> Result<(), String> {
        let counted_before = self.reading.extent.records;
        for records in records.chunks(RECORDS_AT_ONCE) {
            let mut places = [None; RECORDS_AT_ONCE];
            for (record, place) in records.iter().zip(&mut places) {
                *place = self.place_of(record)?;
            }
            // The processor fetches these together, where `count` would wait for each.
            black_box(places.iter().flatten().fold(0, |sum, place| sum ^ self.named[*place as usize].number));
            for (record, place) in records.iter().zip(places) {
                if let Some(place) = place {
                    self.count(record, place);
                }
            }
            self.combiner.settle();
            if self.combiner.is_full() {
                self.empty_combiner();
            }
        }
        self.progress.records.fetch_add(self.reading.extent.records - counted_before, Ordering::Relaxed);
        Ok(())
    }
}

impl Worker<'_> {
    /// Where its interface is in `named`. `None` for a record that is too old.
    #[inline(always)]
    fn place_of(&mut self, record: &Record) -> Result<Option<u32>, String> {
        if record.times.is_some_and(|[_, end]| end < self.since) {
            return Ok(None);
        }
        match self.places.get(&record.interface) {
            Some(place) => Ok(Some(*place)),
            None => self.first_sighting(record.interface).map(Some),
        }
    }

    #[inline(always)]
    fn count(&mut self, record: &Record, place: u32) {
        let Record { is_summary, times, news, .. } = record;
        let seen = &mut self.named[place as usize];
        self.reading.is_summary |= is_summary;
        let News::Packets(packets) = news else {
            note_status(&mut seen.sighting, news, *times);
            return;
        };
        let [start, end] = packets.times;
        seen.sighting.hours.note(start);
        let extremes =
            if packets.outcome == Outcome::Accepted { &mut seen.sighting.accepts } else { &mut seen.sighting.rejects };
        extremes.note([start, end]);
        self.reading.extent.records += u64::from(packets.records);
        let number = seen.number;
        let print = ledger::print_of(seen.print, packets);
        self.reading.extent.first.get_or_insert(print);
        let may_be_known =
            ledger::is_sampled(print, self.level) || (self.ledger.level == 0 && self.ledger.prints.contains(&print));
        let (talk, mut tally) = packets.conversation();
        if may_be_known && !is_summary && self.is_repeated(print) {
            // This copy may have the flags that the first lacked.
            if !tally.is_sure {
                return;
            }
            tally.records = [0; 2];
        }
        if !self.combiner.offer(number, &talk, tally) {
            self.writer.add(number, talk.into(), tally);
        }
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
