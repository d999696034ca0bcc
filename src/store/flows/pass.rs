//! One pass over some logs, on every core, into tables of bounded size.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use rustc_hash::FxHashMap;

use super::LoadProgress;
use super::activity::{self, InterfaceActivity, InterfaceHours};
use super::combiner::Combiner;
use super::fields::PackedId;
use super::interpreter::{RECORDS_AT_ONCE, RecordSink};
use super::layout::{LogRecord, RecordBody};
use super::ledger::{self, LoadLedger, LogExtent};
use super::log::{self, Inflating, LogError};
use super::pipeline;
use super::shards::{ConversationShards, ShardWriter};
use super::source::Log;
use crate::analysis::flows::FlowAction;
use crate::analysis::flows::hours::{DAY, HOUR};
use crate::model::InterfaceId;
use crate::model::text::grouped;
use crate::threads::{cores, locked, on_every_core};

const MOST_INTERFACES: usize = 250_000;
/// A log of fewer bytes is not worth more threads.
const SMALL_LOG: u64 = 64 << 10;

/// The result of reading a batch of logs.
pub struct Pass {
    pub shards: ConversationShards,
    pub shared: Mutex<PassState>,
}

/// What the workers of a pass add to whenever they finish a log.
#[derive(Default)]
pub struct PassState {
    /// The number by which the tables know each interface.
    pub interfaces: BTreeMap<InterfaceId, u32>,
    /// The observed hours, indexed by that number.
    pub gathered: Vec<InterfaceHours>,
    /// The sampled fingerprints, each with the index of the first log that has it.
    pub prints: FxHashMap<u64, usize>,
    pub level: u32,
    /// For a log and an earlier one, how many fingerprints they share.
    pub clashes: BTreeMap<(usize, usize), usize>,
    pub readings: BTreeMap<usize, LogOutcome>,
}

/// What came of one log.
#[derive(Default)]
pub struct LogOutcome {
    pub extent: LogExtent,
    /// How many records had been loaded before. It is an estimate if the ledger has only a sample.
    pub repeated: u64,
    pub passed_over: u64,
    pub sampled: usize,
    pub is_summary: bool,
    pub fault: Option<LogError>,
}

/// An interface that the current log has named.
struct SeenInterface {
    number: u32,
    fingerprint: u64,
    activity: InterfaceActivity,
}

/// One core's part of a pass. It reads one log at a time.
struct Worker<'a> {
    pass: &'a Pass,
    ledger: &'a LoadLedger,
    since: u32,
    /// The size of all the logs of the pass.
    total_bytes: u64,
    progress: &'a LoadProgress,
    combiner: Combiner,
    writer: ShardWriter<'a>,
    interfaces: Vec<SeenInterface>,
    /// The index of each interface in `interfaces`.
    indices: FxHashMap<PackedId, u32>,
    /// How often each fingerprint has occurred in the current log.
    prints: FxHashMap<u64, u32>,
    level: u32,
    reading: LogOutcome,
}

impl Pass {
    pub fn over(logs: &[Log], ledger: &LoadLedger, since: u32, progress: &LoadProgress) -> Self {
        let pass = Self {
            shards: ConversationShards::new(),
            shared: Mutex::new(PassState { level: ledger.level, ..PassState::default() }),
        };
        let total_bytes = logs.iter().map(|log| log.content.size()).sum();
        on_every_core(logs.len(), |indices| {
            let mut worker = Worker {
                pass: &pass,
                ledger,
                since,
                total_bytes,
                progress,
                combiner: Combiner::default(),
                writer: pass.shards.writer(),
                interfaces: Vec::new(),
                indices: FxHashMap::default(),
                prints: FxHashMap::default(),
                level: ledger.level,
                reading: LogOutcome::default(),
            };
            for index in indices {
                worker.read(index, &logs[index]);
            }
            worker.flush_combiner();
            worker.writer.finish();
        });
        pass
    }
}

impl PassState {
    pub fn number_of(&mut self, id: InterfaceId) -> u32 {
        let next = self.interfaces.len() as u32;
        let number = *self.interfaces.entry(id).or_insert(next);
        self.gathered.resize_with(self.interfaces.len(), InterfaceHours::default);
        number
    }

    fn raise_level(&mut self, level: u32) {
        if level > self.level {
            self.level = level;
            self.prints.retain(|fingerprint, _| ledger::is_sampled(*fingerprint, level));
        }
    }

    /// Adds the fingerprints of the log with this index to the sample, and counts those that another log has too.
    /// Returns how many were sampled.
    fn add_fingerprints(&mut self, log: usize, counts: FxHashMap<u64, u32>, ledger: &LoadLedger) -> usize {
        let mut sampled = 0;
        for (fingerprint, count) in counts {
            // Each repetition of a record gets a fingerprint of its own.
            for repetition in 0..u64::from(count) {
                let fingerprint = fingerprint ^ repetition;
                let is_known = ledger.level == 0 && ledger.prints.contains(&fingerprint);
                if is_known || !ledger::is_sampled(fingerprint, self.level) {
                    continue;
                }
                let first_log = self.prints.entry(fingerprint).or_insert(log);
                if *first_log != log {
                    let earlier = log.min(*first_log);
                    let later = log.max(*first_log);
                    *self.clashes.entry((later, earlier)).or_default() += 1;
                    *first_log = earlier;
                }
                sampled += 1;
            }
        }
        ledger::thin(&mut self.prints, &mut self.level);
        sampled
    }
}

impl Worker<'_> {
    fn read(&mut self, index: usize, log: &Log) {
        let outcome = if self.would_finish_last(log) {
            pipeline::read(log, self)
        } else {
            log::read(log, Inflating::Inline, self)
        };
        self.reading.passed_over = outcome.clone().unwrap_or_default();
        let fault = outcome.err();
        let mut reading = std::mem::take(&mut self.reading);

        let mut shared = locked(&self.pass.shared);
        let counts = std::mem::take(&mut self.prints);
        let activities = self.interfaces.drain(..).map(|seen| (seen.number, seen.activity)).collect();
        self.indices.clear();
        if fault.is_none() {
            // Fingerprints that the rest of a large load would crowd out are not worth taking.
            let expected = reading.extent.records.saturating_mul(self.total_bytes / log.content.size().max(1));
            if reading.extent.records > ledger::MOST_FINGERPRINTS as u64 / 4 && !reading.is_summary {
                self.level = self.level.max((expected / ledger::MOST_FINGERPRINTS as u64).max(1).ilog2());
            }
            shared.raise_level(self.level);
            reading.sampled += shared.add_fingerprints(index, counts, self.ledger);
            activity::gather(activities, log.logged, &mut shared.gathered);
        }

        self.level = shared.level;
        shared.readings.insert(index, LogOutcome { fault, ..reading });
        self.progress.logs.fetch_add(1, Ordering::Relaxed);
    }

    /// Whether the other cores would have to wait for this log.
    fn would_finish_last(&self, log: &Log) -> bool {
        let size = log.content.size();
        size > SMALL_LOG && size * cores() as u64 > self.total_bytes
    }

    fn flush_combiner(&mut self) {
        for (interface, conversation, tally) in self.combiner.drain() {
            self.writer.add(interface, conversation.into(), tally);
        }
    }

    #[cold]
    fn add_interface(&mut self, id: PackedId) -> Result<u32, String> {
        let name = id.text();
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(format!("{name:?} cannot be the ID of an interface"));
        }
        let mut shared = locked(&self.pass.shared);
        if shared.interfaces.len() >= MOST_INTERFACES {
            return Err(format!("one load is limited to {} interfaces", grouped(MOST_INTERFACES as u64)));
        }
        let number = shared.number_of(InterfaceId::new(name));
        let fingerprint = ledger::mix(ledger::mix(id.0, id.1), id.2);
        let index = self.interfaces.len() as u32;
        self.interfaces.push(SeenInterface { number, fingerprint, activity: InterfaceActivity::default() });
        self.indices.insert(id, index);
        Ok(index)
    }

    /// Whether it is certain that the record was loaded before. Equal records in one log are as many records.
    #[inline(never)]
    fn is_repeated(&mut self, fingerprint: u64) -> bool {
        let times = self.prints.entry(fingerprint).or_default();
        let is_known = self.ledger.prints.contains(&(fingerprint ^ u64::from(*times)));
        *times = (*times + 1).min(ledger::MOST_FINGERPRINTS as u32);
        if is_known {
            // In a sample, one record stands for many.
            let weight = if self.ledger.level == 0 { 1 } else { 1 << self.level.min(40) };
            self.reading.repeated += weight;
        }
        if self.prints.len() > 2 * ledger::MOST_FINGERPRINTS {
            self.level += 1;
            self.prints.retain(|fingerprint, _| {
                ledger::is_sampled(*fingerprint, self.level)
                    || (self.ledger.level == 0 && self.ledger.prints.contains(fingerprint))
            });
        }
        is_known && self.ledger.level == 0
    }
}

impl RecordSink for Worker<'_> {
    fn take(&mut self, records: &[LogRecord]) -> Result<(), String> {
        let counted_before = self.reading.extent.records;
        for records in records.chunks(RECORDS_AT_ONCE) {
            let mut indices = [None; RECORDS_AT_ONCE];
            for (record, index) in records.iter().zip(&mut indices) {
                *index = self.interface_index(record)?;
            }
            // Touching every interface first lets the processor fetch them in parallel. `count` would wait for each.
            let touched = indices.iter().flatten().fold(0, |sum, index| sum ^ self.interfaces[*index as usize].number);
            black_box(touched);
            for (record, index) in records.iter().zip(indices) {
                if let Some(index) = index {
                    self.count(record, index);
                }
            }
            self.combiner.settle();
            if self.combiner.is_full() {
                self.flush_combiner();
            }
        }
        self.progress.records.fetch_add(self.reading.extent.records - counted_before, Ordering::Relaxed);
        Ok(())
    }
}

impl Worker<'_> {
    /// The index of the record's interface in `interfaces`. `None` for a record that is too old.
    #[inline(always)]
    fn interface_index(&mut self, record: &LogRecord) -> Result<Option<u32>, String> {
        if record.times.is_some_and(|[_, end]| end < self.since) {
            return Ok(None);
        }
        match self.indices.get(&record.interface) {
            Some(index) => Ok(Some(*index)),
            None => self.add_interface(record.interface).map(Some),
        }
    }

    #[inline(always)]
    fn count(&mut self, record: &LogRecord, index: u32) {
        let LogRecord { is_summary, times, body: news, .. } = record;
        let seen = &mut self.interfaces[index as usize];
        self.reading.is_summary |= is_summary;
        let RecordBody::Packets(packets) = news else {
            note_status(&mut seen.activity, news, *times);
            return;
        };

        let [start, end] = packets.times;
        seen.activity.hours.note(start);
        let extremes = if packets.outcome == FlowAction::Accepted {
            &mut seen.activity.accepts
        } else {
            &mut seen.activity.rejects
        };
        extremes.note([start, end]);
        self.reading.extent.records += u64::from(packets.records);

        let number = seen.number;
        let fingerprint = ledger::fingerprint_of(seen.fingerprint, packets);
        self.reading.extent.first.get_or_insert(fingerprint);
        let may_be_known = ledger::is_sampled(fingerprint, self.level)
            || (self.ledger.level == 0 && self.ledger.prints.contains(&fingerprint));
        let (conversation, mut tally) = packets.conversation();
        if may_be_known && !is_summary && self.is_repeated(fingerprint) {
            // This copy may have the flags that the first lacked.
            if !tally.is_sure {
                return;
            }
            tally.records = [0; 2];
        }

        if !self.combiner.offer(number, &conversation, tally) {
            self.writer.add(number, conversation.into(), tally);
        }
    }
}

/// For a record that tells of no packets.
#[inline(never)]
fn note_status(activity: &mut InterfaceActivity, news: &RecordBody, times: Option<[u32; 2]>) {
    match (news, times) {
        (RecordBody::NoData, Some([start, _])) => activity.hours.note(start),
        (RecordBody::Skipped, Some([_, end])) => activity.last_skip = activity.last_skip.max(Some(end)),
        (RecordBody::Skipped, None) => activity.has_undated_skip = true,
        (RecordBody::Hours(bits), Some([first, last])) => {
            let midnight = first - first % DAY;
            for hour in (0..24).filter(|hour| bits >> hour & 1 == 1) {
                activity.hours.note(midnight.saturating_add(hour * HOUR).clamp(first, last));
            }
            activity.hours.note(last);
        }
        (RecordBody::NoData | RecordBody::Hours(_), None) | (RecordBody::Packets(_), _) => {}
    }
}
