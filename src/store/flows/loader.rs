//! Adds logs to the store, a batch at a time, so that a load that is cut off goes on where it was.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::file::{Books, Contents, FlowFile, UsedFormat};
use super::ledger::Extent;
use super::log::Fault;
use super::pass::{Pass, Reading, Shared};
use super::rows;
use super::sighting::Gathered;
use super::source::{Key, Log};
use crate::analysis::flows::ages::{Ages, Changes};
use crate::analysis::flows::{Coverage, Hours, Tally, Window};
use crate::model::{Interface, InterfaceId, Snapshot};
use crate::store::{Held, StoreError};
use crate::threads::{locked, on_every_core};

/// In a sample, logs that share less than one record in this many may do so by chance.
const BY_CHANCE: usize = 1000;

#[derive(Debug, Default)]
pub struct Progress {
    pub expected_logs: AtomicUsize,
    pub logs: AtomicUsize,
    pub records: AtomicU64,
}

#[derive(Clone, Debug, Default)]
pub struct Loaded {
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

pub struct Loader {
    file: FlowFile,
    _held: Held,
    books: Books,
    since: u32,
    progress: Arc<Progress>,
    loaded: Loaded,
    unsaved: Option<Unsaved>,
    has_news: bool,
    /// The VPCs, subnets and interfaces that have a flow log of rejected traffic only.
    pub reject_logs_of: Vec<String>,
}

/// With its encoded conversations.
type StoredInterface = (InterfaceId, Coverage, Vec<u8>);

struct Unsaved {
    pass: Pass,
    /// It may count records that the store has.
    overlaps: bool,
}

impl Loader {
    /// Records that end before `since` are left out.
    pub fn new(file: FlowFile, since: u32, progress: Arc<Progress>) -> Result<Self, StoreError> {
        let held = file.lock()?;
        let books = file.books()?;
        let loaded = Loaded::default();
        Ok(Self {
            file,
            _held: held,
            books,
            since,
            progress,
            loaded,
            unsaved: None,
            has_news: false,
            reject_logs_of: Vec::new(),
        })
    }

    /// Whether it is still to be read. One that is not is counted as known.
    pub fn wants(&mut self, name: &str, key: Option<Key>) -> bool {
        let is_known = key.is_some_and(|key| self.books.ledger.has(key, self.since));
        self.loaded.known_logs += usize::from(is_known);
        self.has_news |= is_known && self.books.unfinished.remove(name).is_some();
        !is_known
    }

    /// What a load or a source has saved so far may have a hole that would pass for silence.
    pub fn mark_unfinished(&mut self, name: &str) {
        self.has_news |= self.books.unfinished.insert(name.to_owned(), Extent::default()).is_none();
    }

    pub fn mark_finished(&mut self, name: &str) {
        self.has_news |= self.books.unfinished.remove(name).is_some();
    }

    /// For a source that cannot be read at all.
    pub fn leave_out(&mut self, name: String, cause: String) {
        self.loaded.refused.push((name, cause));
    }

    pub fn ages(&self) -> &Ages {
        &self.books.ages
    }

    /// In the order of their log groups and their times.
    pub fn formats(&self) -> &[UsedFormat] {
        &self.books.formats
    }

    pub fn note_format(&mut self, format: UsedFormat) {
        if let Err(index) = self.books.formats.binary_search(&format) {
            self.books.formats.insert(index, format);
            self.has_news = true;
        }
    }

    /// For a caller that wants to know the store again.
    pub fn set_flag(&mut self, flag: Key) {
        self.has_news |= !self.has_flag(flag);
        self.books.ledger.note(flag, 0);
    }

    pub fn has_flag(&self, flag: Key) -> bool {
        self.books.ledger.has(flag, 0)
    }

    /// Takes note of the rules and the interfaces that are there at `now`.
    pub fn enrol(&mut self, snapshot: &Snapshot, changes: &Changes, now: u32) {
        let ages = self.books.ages.updated(snapshot, &self.books.roster, changes, now);
        self.has_news |= ages.subjects != self.books.ages.subjects;
        self.books.ages = ages;
        // Those that have gone stay, since a log may yet speak of them.
        let mut roster: BTreeMap<_, _> = self.books.roster.drain(..).map(|old| (old.id.clone(), old)).collect();
        for interface in snapshot.all_interfaces() {
            let earlier = roster.remove(&interface.id);
            let updated = with_earlier_addresses(interface, earlier.as_ref());
            self.has_news |= earlier.as_ref() != Some(&updated);
            roster.insert(interface.id.clone(), updated);
        }
        self.books.roster = roster.into_values().collect();
    }

    /// Reads those of the logs that share no records with each other, and gives back the rest. `save` must follow.
    pub fn reduce(&mut self, mut logs: Vec<Log>) -> Vec<Log> {
        let mut keys = HashSet::new();
        let mut later = Vec::from_iter(logs.extract_if(.., |log| log.key.is_some_and(|key| !keys.insert(key))));
        logs.retain(|log| self.wants(&log.name, log.key));
        while !logs.is_empty() {
            let before = (self.progress.logs.load(Ordering::Relaxed), self.progress.records.load(Ordering::Relaxed));
            let mut pass = Pass::over(&logs, &self.books.ledger, self.since, &self.progress);
            let shared = pass.shared.get_mut().unwrap_or_else(PoisonError::into_inner);
            let put_off = clashing(shared);
            let mut kept = Vec::new();
            let mut is_spoiled = false;
            for (log, (place, reading)) in
                std::mem::take(&mut logs).into_iter().zip(std::mem::take(&mut shared.readings))
            {
                is_spoiled |= put_off.contains(&place) || (reading.fault.is_some() && reading.extent.records > 0);
                match reading.fault {
                    Some(fault) => self.refuse(log.name, fault, reading.extent),
                    None if put_off.contains(&place) => later.push(log),
                    None => kept.push((log, reading)),
                }
            }
            if is_spoiled {
                // What went into the tables cannot be taken out again.
                logs = kept.into_iter().map(|(log, _)| log).collect();
                self.progress.logs.store(before.0, Ordering::Relaxed);
                self.progress.records.store(before.1, Ordering::Relaxed);
            } else if !kept.is_empty() {
                self.accept(pass, kept);
            }
        }
        later
    }

    fn refuse(&mut self, name: String, fault: Fault, extent: Extent) {
        let (Fault::NoLog(cause) | Fault::Damage(cause)) = fault.clone();
        if let Fault::Damage(_) = fault {
            self.books.unfinished.insert(name.clone(), extent);
            self.has_news = true;
        }
        self.loaded.refused.push((name, cause));
    }

    fn accept(&mut self, pass: Pass, logs: Vec<(Log, Reading)>) {
        let ledger = &mut self.books.ledger;
        let is_exact = ledger.level == 0;
        let mut overlaps = ledger.has_summaries;
        for (log, reading) in logs {
            if let Some(key) = log.key {
                ledger.note(key, self.since);
            }
            // Another stream has the same name.
            if !log.is_stream() {
                self.books.unfinished.remove(&log.name);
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
        self.has_news = true;
    }

    pub fn save(&mut self) -> Result<(), StoreError> {
        if !std::mem::take(&mut self.has_news) {
            return Ok(());
        }
        let old = self.file.contents()?;
        let interfaces = match self.unsaved.take() {
            Some(unsaved) => self.merged(unsaved, old)?,
            None => unchanged(old)?,
        };
        let Books { ledger, unfinished, .. } = &mut self.books;
        // Nothing is lost with a cut copy of a log that was loaded whole.
        unfinished.retain(|_, extent| !ledger.has_more_than(*extent));
        self.file.write(&self.books, interfaces)
    }

    fn merged(&self, unsaved: Unsaved, old: Option<Contents>) -> Result<Vec<StoredInterface>, StoreError> {
        let Pass { shards, shared } = unsaved.pass;
        let mut shared = shared.into_inner().unwrap_or_else(PoisonError::into_inner);
        let mut earlier: BTreeMap<u32, Coverage> = BTreeMap::new();
        if let Some(Contents { parts, entries, .. }) = old {
            let numbers: Vec<u32> = entries.iter().map(|entry| shared.number_of(entry.id.clone())).collect();
            let merge = if unsaved.overlaps { Tally::join } else { Tally::add };
            let damage = OnceLock::new();
            shards.find_high_servers();
            on_every_core(entries.len(), |places| {
                for place in places {
                    match parts.decode(entries[place].part, rows::decode) {
                        Ok(stored) => shards.put_back(numbers[place], stored, merge),
                        Err(error) => drop(damage.set(error)),
                    }
                }
            });
            if let Some(error) = damage.into_inner() {
                return Err(error);
            }
            earlier.extend(numbers.into_iter().zip(entries.into_iter().map(|entry| entry.coverage)));
        }
        let encoded: Vec<_> = shared.interfaces.iter().map(|_| Mutex::new(Vec::new())).collect();
        shards.drain(|((number, talk), tally)| rows::encode(&talk, &tally, &mut locked(&encoded[number as usize])));
        let mut interfaces = Vec::new();
        for (id, number) in shared.interfaces {
            let mut coverage = self.coverage(&id, std::mem::take(&mut shared.gathered[number as usize]));
            if let Some(earlier) = earlier.get(&number) {
                coverage.add(earlier);
            }
            interfaces.push((id, coverage, std::mem::take(&mut *locked(&encoded[number as usize]))));
        }
        Ok(interfaces)
    }

    fn coverage(&self, id: &InterfaceId, gathered: Gathered) -> Coverage {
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
        let roster = &self.books.roster;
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

    pub fn finish(mut self) -> Result<Loaded, StoreError> {
        self.save()?;
        let evidence = self.file.evidence()?;
        Ok(Loaded {
            interfaces: evidence.interfaces.len(),
            window: evidence.window(),
            is_foreign: !evidence.roster.is_empty()
                && evidence.roster.iter().all(|own| !evidence.interfaces.contains_key(&own.id)),
            unfinished: evidence.unfinished,
            ..self.loaded
        })
    }
}

fn unchanged(old: Option<Contents>) -> Result<Vec<StoredInterface>, StoreError> {
    let Some(Contents { parts, entries, .. }) = old else { return Ok(Vec::new()) };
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
fn clashing(shared: &Shared) -> BTreeSet<usize> {
    let mut sound = shared.readings.iter().filter(|(_, reading)| reading.fault.is_none());
    let is_first_a_summary = sound.next().is_some_and(|(_, first)| first.is_summary);
    let mut put_off = BTreeSet::from_iter(
        sound.filter(|(_, reading)| reading.is_summary || is_first_a_summary).map(|(place, _)| *place),
    );
    for ((place, earlier), prints) in &shared.clashes {
        let smaller =
            [place, earlier].map(|place| shared.readings[place].sampled).into_iter().min().unwrap_or_default();
        if !put_off.contains(earlier) && (shared.level == 0 || prints * BY_CHANCE >= smaller) {
            put_off.insert(*place);
        }
    }
    put_off
}
