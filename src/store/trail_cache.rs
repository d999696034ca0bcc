//! What was read from CloudTrail, in a file for each thing that was looked up. One that cannot be used is read again.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{files, short_hash};

const VERSION: u64 = 1;

/// The result of one CloudTrail lookup.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TrailLookup {
    pub until: Timestamp,
    /// If there were too many events to read them all, the time of the oldest that was.
    pub cut_at: Option<Timestamp>,
    /// Each with its time, newest first.
    pub records: Vec<(Timestamp, String)>,
}

#[derive(Serialize, Deserialize)]
struct LookupShape<T> {
    version: u64,
    lookup: T,
}

/// The folder that holds the lookups of one site.
pub struct TrailCache(pub(super) PathBuf);

impl TrailCache {
    fn path(&self, value: &str) -> PathBuf {
        self.0.join(format!("{}.json", short_hash(value)))
    }

    pub fn load(&self, value: &str) -> Option<TrailLookup> {
        let path = self.path(value);
        let bytes = std::fs::read(&path).ok()?;
        let shape =
            files::parse_versioned(&bytes, VERSION, &path, |shape: &LookupShape<TrailLookup>| shape.version).ok()?;
        Some(shape.lookup)
    }

    pub fn save(&self, value: &str, lookup: &TrailLookup) {
        let shape = LookupShape { version: VERSION, lookup };
        // If the file cannot be written, the lookup is only made again next time.
        let _ = files::replace(&self.path(value), |file| Ok(serde_json::to_writer(file, &shape)?));
    }

    /// When any process last finished a lookup.
    pub fn last_saved(&self) -> Option<Timestamp> {
        self.0.metadata().ok()?.modified().ok()?.try_into().ok()
    }
}
