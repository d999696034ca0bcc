//! The staged edits on disk, shared by every console and command of one account and region.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::shapes::{EditShape, SiteShape, is_default};
use super::{StoreError, files, locks};
use crate::engine::{Changeset, Delta};
use crate::model::{GroupId, Site};

const VERSION: u64 = 4;
/// Far longer than any process that is running holds the lock.
const LOCK_WAIT: Duration = Duration::from_secs(10);

/// The staged edits of one site, and the quotas that refusals by AWS have shown there.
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

impl DraftShape {
    fn new(draft: &Draft, site: &Site) -> Self {
        Self {
            version: VERSION,
            site: Some(site.into()),
            edits: draft.changeset.edits().map(EditShape::for_draft).collect(),
            learned_quotas: draft.learned_quotas.iter().map(|(group, limit)| (group.to_string(), *limit)).collect(),
        }
    }

    fn read(self) -> Draft {
        let quotas = self.learned_quotas.into_iter().map(|(group, limit)| (GroupId::new(group), limit));
        Draft { changeset: self.edits.into_iter().map(Into::into).collect(), learned_quotas: quotas.collect() }
    }
}

/// The site and edits of the draft at `path`, if that can be read and has edits.
pub(super) fn edits_at(path: &Path) -> Option<(Site, Changeset)> {
    let bytes = std::fs::read(path).ok()?;
    let mut shape = files::parse_versioned(&bytes, VERSION, path, |shape: &DraftShape| shape.version).ok()?;
    let site = shape.site.take()?.read();
    if shape.edits.is_empty() { None } else { Some((site, shape.read().changeset)) }
}

/// Where a site's draft is kept.
#[derive(Clone, Debug)]
pub struct DraftFile {
    path: PathBuf,
    site: Site,
}

impl DraftFile {
    pub(super) fn new(path: PathBuf, site: Site) -> Self {
        Self { path, site }
    }

    pub fn load(&self) -> Result<Draft, StoreError> {
        let Some(bytes) = files::read_if_present(&self.path)? else { return Ok(Draft::default()) };
        let shape = files::parse_versioned(&bytes, VERSION, &self.path, |shape: &DraftShape| shape.version)?;
        if let Some(site) = &shape.site {
            site.check(&self.site, &self.path)?;
        }
        Ok(shape.read())
    }

    /// Changes when the file does, so that a console can notice a command's edits cheaply.
    pub fn stamp(&self) -> Option<(SystemTime, u64)> {
        let metadata = self.path.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len()))
    }

    pub fn save(&self, delta: &Delta) -> Result<Draft, StoreError> {
        if delta.is_empty() {
            return self.load();
        }
        self.update(|draft| draft.changeset = delta.applied_to(&draft.changeset))
    }

    /// Reads, changes and writes under a lock. A file that cannot be read is never written.
    pub fn update(&self, change: impl FnOnce(&mut Draft)) -> Result<Draft, StoreError> {
        let Some(_lock) = locks::take(&self.path.with_extension("lock"), LOCK_WAIT)? else {
            return Err(StoreError(
                "another sgtui is suspended in the middle of saving the staged edits. Resume it or end it".to_owned(),
            ));
        };
        let old = self.load()?;
        let mut draft = old.clone();
        change(&mut draft);
        if draft != old {
            let shape = DraftShape::new(&draft, &self.site);
            files::replace(&self.path, |file| Ok(serde_json::to_writer(file, &shape)?))?;
        }
        Ok(draft)
    }
}
