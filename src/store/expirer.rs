//! The files through which the processes of one machine see a site's expirers. All of them are empty.
//!
//! Each set of credentials has an expirer of its own, because nobody can tell which of them will still work later.

use std::path::PathBuf;
use std::time::Duration;

use super::{FileLock, StoreError, locks};

const SENDING: &str = "expirer.sending";
const EXPIRERS: &str = "expirers";
const DUTY: &str = "duty.lock";
const SUCCESSOR: &str = "next.lock";
const FAILING: &str = "failing";

/// Whether this machine is seeing to its temporary rules and blocks at a site. The best comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExpirerState {
    Absent,
    /// Its last attempt failed, and it will try again.
    Failing,
    Working,
}

/// The expirers of one site.
#[derive(Clone, Debug)]
pub struct SiteExpirers(pub(super) PathBuf);

impl SiteExpirers {
    pub fn with_credentials(&self, fingerprint: &str) -> ExpirerFiles {
        ExpirerFiles(self.0.join(EXPIRERS).join(fingerprint))
    }

    fn states(&self) -> impl Iterator<Item = ExpirerState> {
        let folders = std::fs::read_dir(self.0.join(EXPIRERS)).into_iter().flatten().flatten();
        folders.map(|folder| ExpirerFiles(folder.path()).state())
    }

    /// That of the expirer that is doing best.
    pub fn state(&self) -> ExpirerState {
        self.states().max().unwrap_or(ExpirerState::Absent)
    }

    pub fn count_working(&self) -> usize {
        self.states().filter(|state| *state == ExpirerState::Working).count()
    }

    pub fn announce_sending(&self) -> Result<FileLock, StoreError> {
        locks::share(&self.0.join(SENDING))
    }

    pub fn is_sending(&self) -> bool {
        locks::is_shared(&self.0.join(SENDING))
    }
}

/// The expirer that has one set of credentials.
#[derive(Clone, Debug)]
pub struct ExpirerFiles(PathBuf);

impl ExpirerFiles {
    pub fn state(&self) -> ExpirerState {
        if !self.has_successor() {
            if locks::pulse_of(&self.0.join(DUTY)).is_none() {
                return ExpirerState::Absent;
            }
            if self.0.join(FAILING).exists() {
                return ExpirerState::Failing;
            }
        }
        ExpirerState::Working
    }

    /// `None` while another expirer is on duty.
    pub fn try_to_take_over(&self) -> Result<Option<FileLock>, StoreError> {
        locks::take(&self.0.join(DUTY), Duration::ZERO)
    }

    /// Asks the expirer that is on duty to make way.
    pub fn announce_successor(&self) -> Result<FileLock, StoreError> {
        locks::share(&self.0.join(SUCCESSOR))
    }

    pub fn has_successor(&self) -> bool {
        locks::is_shared(&self.0.join(SUCCESSOR))
    }

    /// Best effort, like [`Self::note_success`]: it only decides whether the next command starts another expirer.
    pub fn note_failure(&self) {
        let _ = locks::open(&self.0.join(FAILING));
    }

    pub fn note_success(&self) {
        let _ = std::fs::remove_file(self.0.join(FAILING));
    }
}
