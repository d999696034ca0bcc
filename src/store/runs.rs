//! The folder of a site's runs.
//!
//! Beside `N.jsonl` lies `N.open` for as long as the run needs attention, so starting up never reads old journals.
//! The run's sender holds a lock on that file, and its watchdogs share one on `N.watch`. Under confirm-or-revert,
//! `N.reserve` holds disk space for the revert. `N.expires` lies there while something that the run made temporary is
//! still in AWS.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::files::{self, cannot};
use super::reserve::Reserve;
use super::{FileLock, StoreError, journal, locks};
use crate::engine::OwnWrites;
use crate::model::{RunId, Site};
use crate::rollout::{JournalEntry, JournalLine, JournalTail, Liveness, RecentRuns, Run, RunState};

const JOURNAL: &str = "jsonl";
const OPEN: &str = "open";
const WATCH: &str = "watch";
const EXPIRES: &str = "expires";
const RESERVE: &str = "reserve";

/// The journals of one site.
#[derive(Clone, Debug)]
pub struct Journals {
    folder: PathBuf,
    site: Site,
}

/// A run whose journal has its first line.
pub struct BegunRun {
    pub id: RunId,
    pub journal_length: u64,
    /// Shows that this process is sending the run.
    pub lock: FileLock,
}

/// What is in the folder. Oldest first.
#[derive(Default)]
struct RunFiles {
    journals: Vec<RunId>,
    open: Vec<RunId>,
}

/// The site whose journals are in `folder`, going by the newest of them.
pub(super) fn site_of(folder: &Path) -> Option<Site> {
    let (newest, _) = files::numbered_files(folder).into_iter().rfind(|(_, extension)| extension == JOURNAL)?;
    journal::site_of(&folder.join(format!("{newest}.{JOURNAL}")))
}

impl Journals {
    pub(super) fn new(folder: PathBuf, site: Site) -> Self {
        Self { folder, site }
    }

    fn path(&self, id: RunId, extension: &str) -> PathBuf {
        self.folder.join(format!("{id}.{extension}"))
    }

    fn list(&self) -> RunFiles {
        let mut found = RunFiles::default();
        for (number, extension) in files::numbered_files(&self.folder) {
            match extension.as_str() {
                JOURNAL => found.journals.push(RunId(number)),
                OPEN => found.open.push(RunId(number)),
                _ => {}
            }
        }
        found
    }

    /// Oldest first.
    pub fn ids(&self) -> Vec<RunId> {
        self.list().journals
    }

    /// The runs that have made something temporary which may still be there.
    pub fn expiring(&self) -> Vec<RunId> {
        let markers = files::numbered_files(&self.folder).into_iter().filter(|(_, extension)| extension == EXPIRES);
        markers.map(|(number, _)| RunId(number)).collect()
    }

    /// A marker that cannot be removed only costs another look at AWS.
    pub fn forget_expiring(&self, id: RunId) {
        let _ = std::fs::remove_file(self.path(id, EXPIRES));
    }

    pub fn is_being_sent(&self) -> bool {
        self.list().open.into_iter().any(|id| self.presence(id).sender.is_some())
    }

    pub fn has_open(&self) -> bool {
        let found = self.list();
        found.open.iter().any(|id| found.journals.contains(id))
    }

    pub fn read(&self, id: RunId) -> Result<Run, StoreError> {
        // The marker is looked at first, since a run that is closed in between has by then finished its journal.
        let was_open = self.path(id, OPEN).exists();
        let mut run = journal::read(&self.path(id, JOURNAL), id, &self.site)?;
        // A crash leaves the marker behind. Without one, the run did end, and the journal has lost that part.
        if run.is_unfinished() && !was_open {
            run.mark_cut_short();
        }
        Ok(run)
    }

    fn is_recent(&self, id: RunId, now: Timestamp) -> bool {
        let written_at = files::modified_at(self.path(id, JOURNAL).metadata());
        written_at.is_some_and(|at| OwnWrites::is_recent(at, now))
    }

    /// The open runs, the recent ones, and all from `from` or from the oldest that needs attention.
    pub fn ledger(&self, from: Option<RunId>, now: Timestamp) -> RecentRuns {
        let RunFiles { journals, open } = self.list();
        let recent = journals.iter().rev().copied().take_while(|id| self.is_recent(*id, now));
        let mut from = recent.chain(from).min();

        let mut sightings = Vec::new();
        let mut warnings = Vec::new();
        for &id in &journals {
            let is_open = open.contains(&id);
            if !is_open && from.is_none_or(|from| id < from) {
                continue;
            }
            // This comes first: a sender that ends in between has then finished its journal.
            let presence = is_open.then(|| self.presence(id));
            match self.read(id) {
                Ok(run) => {
                    if run.needs_attention() {
                        from = Some(id);
                    }
                    sightings.push(RunState { run, presence });
                }
                Err(error) if is_open => warnings.push(error.0),
                Err(_) => {}
            }
        }
        RecentRuns::new(sightings, journals.last().copied(), warnings)
    }

    /// Gives the run the next number, and writes the first line of its journal.
    pub fn begin(&self, mut run: Run) -> Result<BegunRun, StoreError> {
        let mut begun = self.try_to_begin(&mut run);
        if begun.is_err()
            && let Some(reverted) = run.reverts()
        {
            self.reserve(reverted).spend_on(|| {
                begun = self.try_to_begin(&mut run);
                begun.is_ok()
            });
        }
        begun
    }

    fn try_to_begin(&self, run: &mut Run) -> Result<BegunRun, StoreError> {
        files::make_folder(&self.folder)?;
        let (id, marker) = self.claim_next_number()?;
        run.id = id;
        match self.create_journal(run, &marker) {
            Ok(journal_length) => Ok(BegunRun { id, journal_length, lock: FileLock(marker) }),
            Err(error) => {
                self.remove_markers(id);
                Err(error)
            }
        }
    }

    /// The apply lock is not enough for this, because a revert goes on while a stopped process holds that.
    fn claim_next_number(&self) -> Result<(RunId, File), StoreError> {
        let found = self.list();
        let mut id = found.journals.into_iter().chain(found.open).max().unwrap_or_default();
        loop {
            id.0 += 1;
            let path = self.path(id, OPEN);
            match files::private_options().write(true).create_new(true).open(&path) {
                Ok(marker) if !self.path(id, JOURNAL).exists() => return Ok((id, marker)),
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(cannot("write", &path)(error));
                }
                _ => {}
            }
        }
    }

    /// Returns the journal's length.
    fn create_journal(&self, run: &Run, marker: &File) -> Result<u64, StoreError> {
        marker.lock().map_err(cannot("lock", &self.path(run.id, OPEN)))?;
        let path = self.path(run.id, JOURNAL);
        let line = journal::first_line(run).map_err(cannot("write", &path))?;
        if run.confirm_window.is_some() {
            self.reserve(run.id).create(line.len())?;
        }
        if run.makes_something_temporary() {
            locks::open(&self.path(run.id, EXPIRES))?;
        }
        files::replace(&path, |file| file.write_all(&line))?;
        Ok(line.len() as u64)
    }

    fn reserve(&self, id: RunId) -> Reserve {
        Reserve::at(self.path(id, RESERVE))
    }

    /// Returns once the entries are on disk, with whatever others wrote before them.
    pub fn record(&self, id: RunId, from: u64, entries: Vec<JournalEntry>, at: Timestamp) -> JournalTail {
        let path = self.path(id, JOURNAL);
        let lines: Vec<JournalLine> = entries.into_iter().map(|entry| JournalLine { at, entry }).collect();
        let mut written = journal::append(&path, from, &lines);
        if is_out_of_room(&written) {
            let reverted = self.read(id).ok().and_then(|run| run.reverts());
            self.reserve(reverted.unwrap_or(id)).spend_on(|| {
                written = journal::append(&path, from, &lines);
                !is_out_of_room(&written)
            });
        }

        let mut recorded = journal::look(&path, from);
        if let Err(error) = written {
            recorded.lines.extend(lines.into_iter().filter(|line| line.entry.is_past_fact()));
            recorded.result = Err(cannot("write", &path)(error).into());
        }
        recorded
    }

    pub fn look(&self, id: RunId, from: u64) -> (JournalTail, Liveness) {
        let presence = self.presence(id);
        (journal::look(&self.path(id, JOURNAL), from), presence)
    }

    fn presence(&self, id: RunId) -> Liveness {
        Liveness {
            sender: locks::pulse_of(&self.path(id, OPEN)),
            has_watchdog: locks::is_shared(&self.path(id, WATCH)),
        }
    }

    /// Shows that this process is a watchdog of the run.
    pub fn watch(&self, id: RunId) -> Result<FileLock, StoreError> {
        locks::share(&self.path(id, WATCH))
    }

    /// Stops start-up from looking at the run, unless its journal still needs attention. Returns whether it is closed.
    pub fn close(&self, id: RunId) -> bool {
        let is_over = self.read(id).is_ok_and(|run| !run.needs_attention());
        if is_over {
            self.remove_markers(id);
        } else if self.path(id, JOURNAL).exists() {
            // A sender that was taken for dead finds its run closed, and opens it again.
            let _ = locks::open(&self.path(id, OPEN));
        }
        is_over
    }

    /// A marker that cannot be removed only costs the next start a look.
    fn remove_markers(&self, id: RunId) {
        for extension in [RESERVE, OPEN, WATCH] {
            let _ = std::fs::remove_file(self.path(id, extension));
        }
    }
}

fn is_out_of_room(result: &io::Result<()>) -> bool {
    result
        .as_ref()
        .is_err_and(|error| matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
}
