//! The files through which the processes of one machine see a site's expirer. All of them are empty.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use super::{FileLock, StoreError, files, locks};

const DUTY: &str = "expirer.lock";
const SUCCESSOR: &str = "expirer.next";
const SENDING: &str = "expirer.sending";
const FAILING: &str = "expirer.failing";
/// Its time of modification is when the expirer's credentials end.
const SIGNED_IN: &str = "expirer.signed-in";

/// Whether this machine is seeing to its temporary rules and blocks at a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExpirerState {
    Absent,
    Working,
    /// Its last attempt failed, and it will try again.
    Failing,
}

#[derive(Clone, Debug)]
pub struct ExpirerFiles(pub(super) PathBuf);

impl ExpirerFiles {
    pub fn state(&self) -> ExpirerState {
        if self.has_successor() {
            ExpirerState::Working
        } else if locks::pulse_of(&self.0.join(DUTY)).is_none() {
            ExpirerState::Absent
        } else if self.0.join(FAILING).exists() {
            ExpirerState::Failing
        } else {
            ExpirerState::Working
        }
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

    /// When the credentials of the expirer end. `None` if there is no expirer, or AWS has refused it.
    pub fn end_of_credentials(&self) -> Option<Timestamp> {
        if self.state() == ExpirerState::Absent {
            return None;
        }
        files::modified_at(self.0.join(SIGNED_IN).metadata())
    }

    pub fn note_end_of_credentials(&self, end: Timestamp) -> Result<(), StoreError> {
        files::touch(&locks::open(&self.0.join(SIGNED_IN))?, end);
        Ok(())
    }

    /// Lets any other credentials take over.
    pub fn note_refusal(&self) {
        let _ = std::fs::remove_file(self.0.join(SIGNED_IN));
    }

    pub fn announce_sending(&self) -> Result<FileLock, StoreError> {
        locks::share(&self.0.join(SENDING))
    }

    pub fn is_sending(&self) -> bool {
        locks::is_shared(&self.0.join(SENDING))
    }

    /// Best effort, like [`Self::note_success`]: it only decides whether the next command starts another expirer.
    pub fn note_failure(&self) {
        let _ = locks::open(&self.0.join(FAILING));
    }

    pub fn note_success(&self) {
        let _ = std::fs::remove_file(self.0.join(FAILING));
    }
}
