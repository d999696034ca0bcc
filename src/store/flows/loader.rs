//! Adds logs to the store, a batch at a time, so that a load that is cut off goes on where it was.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::activity::InterfaceHours;
use super::file::{FlowFile, InterfaceEntry, OpenStore, PartReader, StoreMetadata, UsedFormat};
use super::ledger::LogExtent;
use super::log::LogError;
use super::pass::{LogOutcome, Pass, PassState};
use super::rows;
use super::shards::ConversationShards;
use super::source::{Log, LogKey};
use crate::analysis::flows::ages::{Ages, RecordedChanges};
use crate::analysis::flows::{ConversationStats, Coverage, Hours, Window};
use crate::model::{Interface, InterfaceId, Snapshot};
use crate::store::{FileLock, StoreError};
use crate::threads::{locked, on_every_core};

/// In a sample, logs that share less than one record in this many may do so by chance.
const BY_CHANCE: usize = 1000;

/// Counters that another thread can show while a load runs.
#[derive(Debug, Default)]
pub struct LoadProgress {
    pub expected_logs: AtomicUsize,
    pub logs: AtomicUsize,
    pub records: AtomicU64,
}

/// What a load did, and what the store holds after it.
#[derive(Clone, Debug, Default)]
pub struct LoadReport {
    pub logs: usize,
    /// Those that had been read before, and were not again.
    pub known_logs: usize,
    pub records: u64,
    /// Of those, the ones that had been loaded before.
    pub repeated: u64,
    /// Lines in the format of a flow log that was deleted before any load.
    pub passed_over: u64,
    /// Each log that was left out, with the cause.
    pub refused: Vec<(String, String)>,
    /// The rest is of the whole store.
    pub interfaces: usize,
    pub window: Option<Window>,
    pub unfinished: Vec<String>,
    /// None of its interfaces is or was at this site.
    pub is_foreign: bool,
}

/// One load. It holds the store's lock for as long as it lives.
pub struct Loader {
    file: FlowFile,
    _held: FileLock,
    metadata: StoreMetadata,
    since: u32,
    progress: Arc<LoadProgress>,
    loaded: LoadReport,
    unsaved: Option<Unsaved>,
    has_changes: bool,
    /// The VPCs, subnets and interfaces that have a flow log of rejected traffic only.
    pub reject_logs_of: Vec<String>,
}

/// An interface with its coverage and its encoded conversations.
type StoredInterface = (InterfaceId, Coverage, Vec<u8>);

/// A pass whose results are not in the file yet.
struct Unsaved {
    pass: Pass,
    /// It may count records that the store has.
    overlaps: bool,
}

impl Loader {
    /// Records that end before `since` are left out.
    pub fn new(file: FlowFile, since: u32, progress: Arc<LoadProgress>) -> Result<Self, StoreError> {
        let held = file.lock()?;
        let metadata = file.metadata()?;
        let loaded = LoadReport::default();
        Ok(Self {
            file,
            _held: held,
            metadata,
            since,
            progress,
            loaded,
            unsaved: None,
            has_changes: false,
            reject_logs_of: Vec::new(),
        })
    }

    /// Whether a log still has to be read. If not, it is counted as known.
    pub fn read_set(&mut self, name: &str, key: Option<LogKey>) -> bool {
        let is_known = key.is_some_and(|key| self.metadata.ledger.has(key, self.since));
        if is_known {
            self.loaded.known_logs += 1;
            self.mark_finished(name);
        }
        !is_known
    }

    /// Records that a load or a source is incomplete, so that the gap is not taken for a time without traffic.
    pub fn mark_unfinished(&mut self, name: &str) {
        self.has_changes |= self.metadata.unfinished.insert(name.to_owned(), LogExtent::default()).is_none();
    }

    pub fn mark_finished(&mut self, name: &str) {
        self.has_changes |= self.metadata.unfinished.remove(name).is_some();
    }

    /// For a source that cannot be read at all.
    pub fn leave_out(&mut self, name: String, cause: String) {
        self.loaded.refused.push((name, cause));
    }

    pub fn ages(&self) -> &Ages {
        &self.metadata.ages
    }

    /// In the order of their log groups and their times.
    pub fn formats(&self) -> &[UsedFormat] {
        &self.metadata.formats
    }

    pub fn note_format(&mut self, format: UsedFormat) {
        if let Err(index) = self.metadata.formats.binary_search(&format) {
            self.metadata.formats.insert(index, format);
            self.has_changes = true;
        }
    }

    /// Stores a marker, by which the caller can recognise this store later.
    pub fn set_flag(&mut self, flag: LogKey) {
        self.has_changes |= !self.has_flag(flag);
        self.metadata.ledger.note(flag, 0);
    }

    pub fn has_flag(&self, flag: LogKey) -> bool {
        self.metadata.ledger.has(flag, 0)
    }

    /// Takes note of the rules and the interfaces that are there at `now`.
    pub fn record_inventory(&mut self, snapshot: &Snapshot, changes: &RecordedChanges, now: u32) {
        let ages = self.metadata.ages.updated(snapshot, &self.metadata.roster, changes, now);
        self.has_changes |= ages.subjects != self.metadata.ages.subjects;
        self.metadata.ages = ages;
        // Deleted interfaces stay in the roster, because a later log may still name them.
        let mut roster: BTreeMap<_, _> = self.metadata.roster.drain(..).map(|old| (old.id.clone(), old)).collect();
        for interface in snapshot.all_interfaces() {
            let earlier = roster.remove(&interface.id);
            let updated = with_earlier_addresses(interface, earlier.as_ref());
            self.has_changes |= earlier.as_ref() != Some(&updated);
            roster.insert(interface.id.clone(), updated);
        }
        self.metadata.roster = roster.into_values().collect();
    }

    /// Reads those of the logs that share no records with each other, and gives back the rest. `save` must follow.
    pub fn reduce(&mut self, mut logs: Vec<Log>) -> Vec<Log> {
        let mut keys = HashSet::new();
        let is_duplicate = |log: &mut Log| log.key.is_some_and(|key| !keys.insert(key));
        let mut later: Vec<Log> = logs.extract_if(.., is_duplicate).collect();
        logs.retain(|log| self.read_set(&log.name, log.key));

        while !logs.is_empty() {
            let logs_before = self.progress.logs.load(Ordering::Relaxed);
            let records_before = self.progress.records.load(Ordering::Relaxed);
            let mut pass = Pass::over(&logs, &self.metadata.ledger, self.since, &self.progress);
            let shared = pass.shared.get_mut().unwrap_or_else(PoisonError::into_inner);
            let deferred = overlapping_logs(shared);
            let readings = std::mem::take(&mut shared.readings);

            let mut kept = Vec::new();
            let mut must_repeat = false;
            for (log, (index, reading)) in std::mem::take(&mut logs).into_iter().zip(readings) {
                let is_deferred = deferred.contains(&index);
                let failed_midway = reading.fault.is_some() && reading.extent.records > 0;
                must_repeat |= is_deferred || failed_midway;
                match reading.fault {
                    Some(fault) => self.refuse(log.name, fault, reading.extent),
                    None if is_deferred => later.push(log),
                    None => kept.push((log, reading)),
                }
            }

            if must_repeat {
                // Records cannot be taken out of the tables, so the pass is repeated with only the logs that are kept.
                logs = kept.into_iter().map(|(log, _)| log).collect();
                self.progress.logs.store(logs_before, Ordering::Relaxed);
                self.progress.records.store(records_before, Ordering::Relaxed);
            } else if !kept.is_empty() {
                self.accept(pass, kept);
            }
        }
        later
    }

    fn refuse(&mut self, name: String, fault: LogError, extent: LogExtent) {
        let cause = match fault {
            LogError::NoLog(cause) => cause,
            LogError::Damage(cause) => {
                self.metadata.unfinished.insert(name.clone(), extent);
                self.has_changes = true;
                cause
            }
        };
        self.loaded.refused.push((name, cause));
    }

    fn accept(&mut self, pass: Pass, logs: Vec<(Log, LogOutcome)>) {
        let ledger = &mut self.metadata.ledger;
        let is_exact = ledger.level == 0;
        let mut overlaps = ledger.has_summaries;
        for (log, reading) in logs {
            if let Some(key) = log.key {
                ledger.note(key, self.since);
            }
            // Streams share their names, so this one does not make up for an earlier one that was cut short.
            if !log.is_stream() {
                self.metadata.unfinished.remove(&log.name);
            }
            ledger.note_extent(reading.extent);
            ledger.has_summaries |= reading.is_summary;
            overlaps |= reading.is_summary || (reading.repeated > 0 && !is_exact);
            self.loaded.logs += 1;
            self.loaded.passed_over += reading.passed_over;
            self.loaded.records += reading.extent.records;
            self.loaded.repeated += reading.repeated.min(reading.extent.records);
        }

        let mut shared = locked(&pass.shared);
        ledger.add(std::mem::take(&mut shared.prints).into_keys(), shared.level);
        drop(shared);
        self.unsaved = Some(Unsaved { pass, overlaps });
        self.has_changes = true;
    }

    pub fn save(&mut self) -> Result<(), StoreError> {
        if !std::mem::take(&mut self.has_changes) {
            return Ok(());
        }
        let old = self.file.contents()?;
        let interfaces = match self.unsaved.take() {
            Some(unsaved) => self.merged(unsaved, old)?,
            None => unchanged(old)?,
        };
        let StoreMetadata { ledger, unfinished, .. } = &mut self.metadata;
        // Nothing is lost with a cut copy of a log that was loaded whole.
        unfinished.retain(|_, extent| !ledger.has_more_than(*extent));
        self.file.write(&self.metadata, interfaces)
    }

    fn merged(&self, unsaved: Unsaved, old: Option<OpenStore>) -> Result<Vec<StoredInterface>, StoreError> {
        let Pass { shards, shared } = unsaved.pass;
        let mut shared = shared.into_inner().unwrap_or_else(PoisonError::into_inner);
        let mut earlier: BTreeMap<u32, Coverage> = BTreeMap::new();
        if let Some(OpenStore { parts, entries, .. }) = old {
            let numbers: Vec<u32> = entries.iter().map(|entry| shared.number_of(entry.id.clone())).collect();
            let merge = if unsaved.overlaps { ConversationStats::join } else { ConversationStats::add };
            restore_conversations(&shards, &parts, &entries, &numbers, merge)?;
            for (number, entry) in numbers.into_iter().zip(entries) {
                earlier.insert(number, entry.coverage);
            }
        }

        let encoded: Vec<_> = shared.interfaces.iter().map(|_| Mutex::new(Vec::new())).collect();
        shards.drain(|((number, conversation), tally)| {
            rows::encode(&conversation, &tally, &mut locked(&encoded[number as usize]))
        });

        let mut interfaces = Vec::new();
        for (id, number) in shared.interfaces {
            let gathered = std::mem::take(&mut shared.gathered[number as usize]);
            let mut coverage = self.coverage(&id, gathered);
            if let Some(earlier) = earlier.get(&number) {
                coverage.add(earlier);
            }
            let conversations = std::mem::take(&mut *locked(&encoded[number as usize]));
            interfaces.push((id, coverage, conversations));
        }
        Ok(interfaces)
    }

    fn coverage(&self, id: &InterfaceId, gathered: InterfaceHours) -> Coverage {
        let mut observed = gathered.certain.into_hours();
        if !self.may_have_a_reject_log(id) {
            observed = Hours::union([&observed, &gathered.presumed.into_hours()]);
        }
        Coverage {
            observed,
            uncounted: Hours::default(),
            last_skip: gathered.last_skip,
            has_accepts: gathered.has_accepts,
            has_doubtful_rejects: gathered.has_doubtful_rejects,
        }
    }

    fn may_have_a_reject_log(&self, id: &InterfaceId) -> bool {
        let roster = &self.metadata.roster;
        let Ok(index) = roster.binary_search_by(|interface| interface.id.cmp(id)) else {
            return !self.reject_logs_of.is_empty();
        };
        let Interface { vpc, subnet, .. } = &roster[index];
        let resources = [Some(id.as_str()), subnet.as_deref(), vpc.as_ref().map(|vpc| vpc.as_str())];
        self.reject_logs_of.iter().any(|resource| resources.contains(&Some(resource)))
    }

    pub fn load(&mut self, mut logs: Vec<Log>) -> Result<(), StoreError> {
        while !logs.is_empty() {
            logs = self.reduce(logs);
            self.save()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<LoadReport, StoreError> {
        self.save()?;
        let evidence = self.file.evidence()?;
        let knows_an_interface = evidence.known_interfaces.iter().any(|own| evidence.interfaces.contains_key(&own.id));
        Ok(LoadReport {
            interfaces: evidence.interfaces.len(),
            window: evidence.window(),
            is_foreign: !evidence.known_interfaces.is_empty() && !knows_an_interface,
            unfinished: evidence.unfinished,
            ..self.loaded
        })
    }
}

/// Puts the stored conversations into the tables. `numbers` has the number in the tables of each entry's interface.
fn restore_conversations(
    shards: &ConversationShards,
    parts: &PartReader,
    entries: &[InterfaceEntry],
    numbers: &[u32],
    merge: fn(&mut ConversationStats, &ConversationStats),
) -> Result<(), StoreError> {
    let first_error = OnceLock::new();
    shards.find_high_servers();
    on_every_core(entries.len(), |indices| {
        for index in indices {
            match parts.decode(entries[index].part, rows::decode) {
                Ok(stored) => shards.put_back(numbers[index], stored, merge),
                Err(error) => {
                    first_error.get_or_init(|| error);
                }
            }
        }
    });
    match first_error.into_inner() {
        Some(error) => Err(error),
        None => Ok(()),
    }
}

fn unchanged(old: Option<OpenStore>) -> Result<Vec<StoredInterface>, StoreError> {
    let Some(OpenStore { parts, entries, .. }) = old else { return Ok(Vec::new()) };
    entries.into_iter().map(|entry| Ok((entry.id, entry.coverage, parts.bytes(entry.part)?))).collect()
}

/// A secondary address may move to another interface, and the logs still have it at this one.
fn with_earlier_addresses(interface: &Interface, earlier: Option<&Interface>) -> Interface {
    let mut all = interface.clone();
    if let Some(earlier) = earlier {
        all.addresses.extend(earlier.addresses.iter().filter(|old| !interface.addresses.contains(old)));
        all.prefixes.extend(earlier.prefixes.iter().filter(|old| !interface.prefixes.contains(old)));
        all.public_addresses
            .extend(earlier.public_addresses.iter().filter(|old| !interface.public_addresses.contains(old)));
    }
    all
}

/// The logs that must wait for a later pass, because an earlier one in this has some of their records.
fn overlapping_logs(shared: &PassState) -> BTreeSet<usize> {
    let mut sound = shared.readings.iter().filter(|(_, reading)| reading.fault.is_none());
    let is_first_a_summary = sound.next().is_some_and(|(_, first)| first.is_summary);
    // A query's sums have no fingerprints to compare, so they never share a pass with another log.
    let mut deferred = BTreeSet::new();
    for (index, reading) in sound {
        if reading.is_summary || is_first_a_summary {
            deferred.insert(*index);
        }
    }

    for ((index, earlier), prints) in &shared.clashes {
        let smaller_sample = shared.readings[index].sampled.min(shared.readings[earlier].sampled);
        let is_real_overlap = shared.level == 0 || prints * BY_CHANCE >= smaller_sample;
        if is_real_overlap && !deferred.contains(earlier) {
            deferred.insert(*index);
        }
    }
    deferred
}
