//! Room on the disk that is set aside for the journals of a revert.
//!
//! Nothing is sent without a journal, so a disk that fills during a countdown would otherwise stop the revert. The room
//! is given back a piece at a time, because whatever filled the disk will take any that stays free.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use super::StoreError;
use super::files::{self, cannot};

/// Enough for an hour of failed attempts at a small revert, each with a journal of its own.
const BASE_SIZE: usize = 512 << 10;
/// A revert's journal is about as long as that of its run.
const JOURNALS: usize = 8;
/// Several blocks on any common file system.
const FIRST_PIECE: u64 = 16 << 10;

pub struct Reserve {
    path: PathBuf,
}

impl Reserve {
    pub fn at(path: PathBuf) -> Self {
        Self { path }
    }

    /// Takes room for the revert of a run whose journal starts with this many bytes.
    pub fn create(&self, journal_length: usize) -> Result<(), StoreError> {
        // Zeros would take no room on a file system that compresses.
        let mut block = vec![0; 64 << 10];
        fastrand::Rng::with_seed(0).fill(&mut block);
        let blocks = (BASE_SIZE + JOURNALS * journal_length).div_ceil(block.len());

        let fill = || -> io::Result<()> {
            let mut file = files::private_options().write(true).create(true).truncate(true).open(&self.path)?;
            for _ in 0..blocks {
                file.write_all(&block)?;
            }
            Ok(())
        };
        fill().map_err(cannot("reserve disk space for the revert in", &self.path))
    }

    /// Tries a write that has just failed again and again, with more room each time, until it works or the reserve is
    /// used up. Returns whether it worked.
    pub fn spend_on(&self, mut write: impl FnMut() -> bool) -> bool {
        let mut piece = FIRST_PIECE;
        while self.release(piece) {
            if write() {
                return true;
            }
            piece *= 2;
        }
        false
    }

    /// Returns whether there was anything to release.
    fn release(&self, bytes: u64) -> bool {
        let Ok(file) = File::options().write(true).open(&self.path) else { return false };
        let length = file.metadata().map_or(0, |metadata| metadata.len());
        if length > bytes && file.set_len(length - bytes).is_ok() {
            return true;
        }
        // The last piece also frees an inode.
        std::fs::remove_file(&self.path).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reserve() -> (tempfile::TempDir, Reserve) {
        let folder = tempfile::TempDir::new().unwrap();
        let reserve = Reserve::at(folder.path().join("1.reserve"));
        reserve.create(1000).unwrap();
        (folder, reserve)
    }

    #[test]
    fn a_full_disk_gets_back_only_about_as_much_room_as_the_write_needs() {
        let (_folder, reserve) = reserve();
        let length = || reserve.path.metadata().unwrap().len();
        let whole = length();
        assert!(reserve.spend_on(|| whole - length() >= 40_000));
        assert_eq!(whole - length(), 48 << 10);
    }

    #[test]
    fn a_write_that_never_works_uses_up_the_reserve_and_fails() {
        let (_folder, reserve) = reserve();
        assert!(!reserve.spend_on(|| false));
        assert!(!reserve.path.exists());
    }
}
