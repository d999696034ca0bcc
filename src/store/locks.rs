//! File locks. The system lets go of one when its process dies, but not when that is stopped, so nothing here waits
//! for long.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::StoreError;
use super::files::{self, cannot};

/// A lock, until this is dropped.
#[derive(Debug)]
pub struct FileLock(pub(super) File);

impl FileLock {
    /// Tells whoever looks that the holder is still at work.
    pub fn heartbeat(&self, now: Timestamp) {
        files::touch(&self.0, now);
    }
}

pub fn open(path: &Path) -> Result<File, StoreError> {
    if let Some(folder) = path.parent() {
        files::make_folder(folder)?;
    }
    files::private_options().write(true).create(true).truncate(false).open(path).map_err(cannot("write", path))
}

/// Whether `attempt` got its lock within `patience`.
pub fn within(patience: Duration, attempt: impl Fn() -> Result<(), TryLockError>) -> io::Result<bool> {
    let began = Instant::now();
    loop {
        match attempt() {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if began.elapsed() >= patience => return Ok(false),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

/// `None` if another process still has it after `patience`.
pub fn take(path: &Path, patience: Duration) -> Result<Option<FileLock>, StoreError> {
    let file = open(path)?;
    let is_taken = within(patience, || file.try_lock()).map_err(cannot("lock", path))?;
    Ok(is_taken.then_some(FileLock(file)))
}

/// A lock that several may hold, to show that they are there.
pub fn share(path: &Path) -> Result<FileLock, StoreError> {
    let file = open(path)?;
    within(Duration::from_secs(1), || file.try_lock_shared()).map_err(cannot("lock", path))?;
    Ok(FileLock(file))
}

/// If a process has taken the lock, its last pulse.
pub fn pulse_of(path: &Path) -> Option<Timestamp> {
    let file = File::open(path).ok()?;
    let is_taken = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    if !is_taken {
        return None;
    }
    Some(files::modified_at(file.metadata()).unwrap_or_default())
}

/// Whether some process shares the lock. Another process that is asking the same holds it exclusively for a moment,
/// and does not count.
pub fn is_shared(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| file.try_lock().is_err() && file.try_lock_shared().is_ok())
}
