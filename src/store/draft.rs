//! The staged edits on disk, shared by every console and command of one account and region.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::shapes::{EditShape, SiteShape, is_default};
use super::{StoreError, files, locks};
use crate::engine::{Changeset, Delta};
use crate::model::{GroupId, Site};

const VERSION: u64 = 3;
/// Far longer than any process that is running holds the lock.
const LOCK_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Draft {
    pub changeset: Changeset,
    pub learned_quotas: BTreeMap<GroupId, u32>,
}

#[derive(Serialize, Deserialize)]
struct DraftShape {
    version: u64,
    /// Version 1 has none.
    site: Option<SiteShape>,
    edits: Vec<EditShape>,
    #[serde(default, skip_serializing_if = "is_default")]
    learned_quotas: BTreeMap<String, u32>,
}

#[derive(Clone, Debug)]
pub struct DraftFile(pub(super) PathBuf, pub(super) Site);

impl DraftFile {
    pub fn load(&self) -> Result<Draft, StoreError> {
        let Some(bytes) = files::read_if_present(&self.0)? else { return Ok(Draft::default()) };
        let shape = files::parse_versioned(&bytes, VERSION, &self.0, |shape: &DraftShape| shape.version)?;
        shape.site.map_or(Ok(()), |site| site.check(&self.1, &self.0))?;
        Ok(Draft {
            changeset: shape.edits.into_iter().map(Into::into).collect(),
            learned_quotas: shape
                .learned_quotas
                .into_iter()
                .map(|(group, limit)| (GroupId::new(group), limit))
                .collect(),
        })
    }

    /// Changes when the file does, so that a console can notice a command's edits cheaply.
    pub fn stamp(&self) -> Option<(SystemTime, u64)> {
        self.0.metadata().ok().and_then(|meta| Some((meta.modified().ok()?, meta.len())))
    }

    pub fn save(&self, delta: &Delta) -> Result<Draft, StoreError> {
        if delta.is_empty() {
            self.load()
        } else {
            self.update(|draft| draft.changeset = delta.applied_to(&draft.changeset))
        }
    }

    /// Reads, changes and writes under a lock. A file that cannot be read is never written.
    pub fn update(&self, change: impl FnOnce(&mut Draft)) -> Result<Draft, StoreError> {
        let Some(_lock) = locks::take(&self.0.with_extension("lock"), LOCK_WAIT)? else {
            return Err(StoreError("another sgtui was stopped while it saved the draft; resume or end it".to_owned()));
        };
        let old = self.load()?;
        let mut draft = old.clone();
        change(&mut draft);
        if draft == old {
            return Ok(draft);
        }
        let shape = DraftShape {
            version: VERSION,
            site: Some((&self.1).into()),
            edits: draft.changeset.edits().map(Into::into).collect(),
            learned_quotas: draft.learned_quotas.iter().map(|(group, limit)| (group.to_string(), *limit)).collect(),
        };
        files::replace(&self.0, |file| Ok(serde_json::to_writer(file, &shape)?))?;
        Ok(draft)
    }
}
