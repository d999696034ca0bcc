//! What was read from CloudTrail, in a file for each thing that was looked up. One that cannot be used is read again.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{files, short_hash};

const VERSION: u64 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LookedUp {
    pub until: Timestamp,
    /// If there were too many events to read them all, the time of the oldest that was.
    pub cut_at: Option<Timestamp>,
    /// Each with its time, newest first.
    pub records: Vec<(Timestamp, String)>,
}

#[derive(Serialize, Deserialize)]
struct Shape<T> {
    version: u64,
    lookup: T,
}

pub struct TrailCache(pub(super) PathBuf);

impl TrailCache {
    fn path(&self, value: &str) -> PathBuf {
        self.0.join(format!("{}.json", short_hash(value)))
    }

    pub fn load(&self, value: &str) -> Option<LookedUp> {
        let path = self.path(value);
        let shape = files::parse_versioned(&std::fs::read(&path).ok()?, VERSION, &path, |shape: &Shape<LookedUp>| {
            shape.version
        });
        shape.ok().map(|shape| shape.lookup)
    }

    pub fn save(&self, value: &str, lookup: &LookedUp) {
        let _ = files::replace(&self.path(value), |file| {
            Ok(serde_json::to_writer(file, &Shape { version: VERSION, lookup })?)
        });
    }

    /// When any process last finished a lookup.
    pub fn last_saved(&self) -> Option<Timestamp> {
        self.0.metadata().ok()?.modified().ok()?.try_into().ok()
    }
}
