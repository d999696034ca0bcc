//! The folder of a site's runs.
//!
//! Beside `N.jsonl` lies `N.open` for as long as the run needs attention, so starting up never reads old journals.
//! The run's sender holds a lock on that, and its keepers share one on `N.watch`.

use std::io;
use std::path::PathBuf;

use jiff::Timestamp;

use super::files::{self, cannot};
use super::{Held, StoreError, journal, locks};
use crate::engine::OwnWrites;
use crate::model::{RunId, Site};
use crate::rollout::{Entry, Ledger, Presence, Recorded, Run, Sighting};

const JOURNAL: &str = "jsonl";
const OPEN: &str = "open";
const WATCH: &str = "watch";

#[derive(Clone, Debug)]
pub struct Runs(pub(super) PathBuf, pub(super) Site);

impl Runs {
    fn path(&self, id: RunId, extension: &str) -> PathBuf {
        self.0.join(format!("{id}.{extension}"))
    }

    /// The runs that have a journal, and those that are open. Oldest first.
    fn list(&self) -> [Vec<RunId>; 2] {
        let entries = std::fs::read_dir(&self.0).into_iter().flatten().flatten();
        let names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        [JOURNAL, OPEN].map(|extension| {
            let number = |name: &String| name.strip_suffix(extension)?.strip_suffix('.')?.parse().ok();
            let mut ids: Vec<RunId> = names.iter().filter_map(number).map(RunId).collect();
            ids.sort_unstable();
            ids
        })
    }

    /// Oldest first.
    pub fn ids(&self) -> Vec<RunId> {
        let [ids, _] = self.list();
        ids
    }

    pub fn has_open(&self) -> bool {
        let [ids, open] = self.list();
        open.iter().any(|id| ids.contains(id))
    }

    pub fn read(&self, id: RunId) -> Result<Run, StoreError> {
        journal::read(&self.path(id, JOURNAL), id, &self.1)
    }

    /// The open runs, the recent ones, and all from `from` or from the oldest that waits.
    pub fn ledger(&self, from: Option<RunId>, now: Timestamp) -> Ledger {
        let [ids, open] = self.list();
        let is_recent = |id: &&RunId| {
            let written = self.path(**id, JOURNAL).metadata().and_then(|meta| meta.modified());
            written.ok().and_then(|time| time.try_into().ok()).is_some_and(|at| OwnWrites::is_recent(at, now))
        };
        let mut from = ids.iter().rev().take_while(is_recent).copied().chain(from).min();
        let mut sightings = Vec::new();
        let mut warnings = Vec::new();
        for &id in &ids {
            let is_open = open.contains(&id);
            if !is_open && from.is_none_or(|from| id < from) {
                continue;
            }
            // This comes first: a sender that ends in between has then finished its journal.
            let presence = is_open.then(|| self.presence(id));
            match self.read(id) {
                Ok(run) => {
                    if run.hold.is_some() && run.needs_attention() {
                        from = Some(id);
                    }
                    sightings.push(Sighting { run, presence });
                }
                Err(error) => warnings.extend(is_open.then_some(error.0)),
            }
        }
        Ledger::new(sightings, ids.last().copied(), warnings)
    }

    /// Gives the run the next number, and returns that with its journal's length and the sender's lock.
    pub fn begin(&self, mut run: Run) -> Result<(RunId, u64, Held), StoreError> {
        files::make_folder(&self.0)?;
        run.id = self.list().into_iter().flatten().max().unwrap_or_default();
        let marker = loop {
            run.id.0 += 1;
            let path = self.path(run.id, OPEN);
            // A revert may begin a run while a process that was stopped holds the apply lock.
            match files::private_options().write(true).create_new(true).open(&path) {
                Ok(marker) if !self.path(run.id, JOURNAL).exists() => break marker,
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(cannot("write", &path)(error));
                }
                _ => {}
            }
        };
        let path = self.path(run.id, OPEN);
        let length = marker
            .lock()
            .map_err(cannot("lock", &path))
            .and_then(|()| journal::create(&self.path(run.id, JOURNAL), &run));
        Ok((run.id, length.inspect_err(|_| drop(std::fs::remove_file(path)))?, Held(marker)))
    }

    pub fn record(&self, id: RunId, from: u64, entries: Vec<Entry>, at: Timestamp) -> Recorded {
        journal::append(&self.path(id, JOURNAL), from, entries, at)
    }

    pub fn look(&self, id: RunId, from: u64) -> (Recorded, Presence) {
        let presence = self.presence(id);
        (journal::look(&self.path(id, JOURNAL), from), presence)
    }

    fn presence(&self, id: RunId) -> Presence {
        Presence { sender: locks::pulse_of(&self.path(id, OPEN)), has_keeper: locks::is_shared(&self.path(id, WATCH)) }
    }

    /// Shows that this process is a keeper of the run.
    pub fn watch(&self, id: RunId) -> Result<Held, StoreError> {
        locks::share(&self.path(id, WATCH))
    }

    /// Stops start-up from looking at the run unless what is on disk still needs attention, and says whether it did.
    pub fn close(&self, id: RunId) -> bool {
        let is_over = self.read(id).is_ok_and(|run| !run.needs_attention());
        if is_over {
            // A marker that stays only costs the next start a look.
            for extension in [OPEN, WATCH] {
                drop(std::fs::remove_file(self.path(id, extension)));
            }
        } else if self.path(id, JOURNAL).exists() {
            // A sender that was taken for dead finds its run closed.
            drop(locks::open(&self.path(id, OPEN)));
        }
        is_over
    }
}
