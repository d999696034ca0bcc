//! What ties the journals of a run over many sites together: `N.json` names its sites, `N.begun` shows that each has
//! its journal, and `N.decision` says whether it is kept. Each is written once.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Folders;
use super::files::{self, StoreError};
use super::shapes::SiteShape;
use crate::model::{FleetRunId, Site, SiteName};
use crate::rollout::{Decision, Run, RunName, RunRecord, SitePart};

const VERSION: u64 = 1;

const RECORD: &str = "json";
const BEGUN: &str = "begun";
const DECISION: &str = "decision";

#[derive(Serialize, Deserialize)]
struct FleetRunShape {
    version: u64,
    started: Timestamp,
    digest: String,
    sites: Vec<SiteNameShape>,
}

#[derive(Serialize, Deserialize)]
struct SiteNameShape {
    #[serde(flatten)]
    site: SiteShape,
    profile: Option<String>,
    label: Option<String>,
}

impl SiteNameShape {
    fn new(name: &SiteName) -> Self {
        Self { site: (&name.site).into(), profile: name.profile.clone(), label: name.label.clone() }
    }

    fn read(self) -> SiteName {
        SiteName { site: self.site.read(), profile: self.profile, label: self.label, color: None }
    }
}

#[derive(Serialize, Deserialize)]
struct DecisionShape {
    version: u64,
    decision: Decision,
}

/// The records of all runs over many sites.
pub struct FleetRuns<'a> {
    folder: PathBuf,
    folders: &'a Folders,
}

impl<'a> FleetRuns<'a> {
    pub(super) fn new(folder: PathBuf, folders: &'a Folders) -> Self {
        Self { folder, folders }
    }

    fn path(&self, id: FleetRunId, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", id.0))
    }

    /// Oldest first.
    pub fn ids(&self) -> Vec<FleetRunId> {
        let records = files::numbered_files(&self.folder).into_iter().filter(|(_, extension)| extension == RECORD);
        records.map(|(number, _)| FleetRunId(number)).collect()
    }

    /// Records the run under the next number, and returns that number.
    pub fn begin(&self, run: &RunRecord) -> Result<FleetRunId, StoreError> {
        let record = FleetRunShape {
            version: VERSION,
            started: run.started,
            digest: run.digest.clone(),
            sites: run.parts.iter().map(|part| SiteNameShape::new(&part.name)).collect(),
        };
        let mut id = self.ids().pop().unwrap_or_default();
        loop {
            id.0 += 1;
            if files::create(&self.path(id, RECORD), &record)? {
                return Ok(id);
            }
        }
    }

    /// The run without the journals of its sites.
    pub fn outline(&self, id: FleetRunId) -> Result<RunRecord, StoreError> {
        let path = self.path(id, RECORD);
        let bytes = std::fs::read(&path).map_err(files::cannot("read", &path))?;
        let record = files::parse_versioned(&bytes, VERSION, &path, |record: &FleetRunShape| record.version)?;
        let parts = record.sites.into_iter().map(|site| SitePart { name: site.read(), run: Ok(None) });
        Ok(RunRecord { id: RunName::Fleet(id), started: record.started, digest: record.digest, parts: parts.collect() })
    }

    pub fn read(&self, id: FleetRunId) -> Result<RunRecord, StoreError> {
        let mut fleet_run = self.outline(id)?;
        for part in &mut fleet_run.parts {
            part.run = self.part_at(&part.name.site, id, fleet_run.started).map_err(Into::into);
        }
        Ok(fleet_run)
    }

    fn part_at(&self, site: &Site, id: FleetRunId, started: Timestamp) -> Result<Option<Run>, StoreError> {
        let runs = self.folders.scope(site.clone()).runs();
        let mut unreadable = None;
        for run_id in runs.ids().into_iter().rev() {
            match runs.read(run_id) {
                Ok(run) if run.fleet == Some(id) => return Ok(Some(run)),
                Ok(run) if run.started < started && run.fleet.is_some() => break,
                Ok(_) => {}
                Err(error) => unreadable = Some(error),
            }
        }
        // A journal that cannot be read may be the one that was looked for.
        match unreadable {
            Some(error) => Err(error),
            None => Ok(None),
        }
    }

    /// Whether its revert has begun. Sites are changed in order, so the first site has always changed something.
    pub fn is_taken_back(&self, id: FleetRunId) -> bool {
        if matches!(self.agree(id, None), Ok(Some(Decision::Reverted))) {
            return true;
        }
        let Ok(outline) = self.outline(id) else { return false };
        let Some(first) = outline.parts.first() else { return false };
        matches!(self.part_at(&first.name.site, id, outline.started), Ok(Some(run)) if run.revert_has_begun())
    }

    pub fn mark_begun(&self, id: FleetRunId) -> Result<(), StoreError> {
        files::replace(&self.path(id, BEGUN), |_| Ok(()))
    }

    pub fn has_begun(&self, id: FleetRunId) -> bool {
        self.path(id, BEGUN).exists()
    }

    /// Returns the decision that stands, which is the first that any site has proposed.
    pub fn agree(&self, id: FleetRunId, proposal: Option<Decision>) -> Result<Option<Decision>, StoreError> {
        let path = self.path(id, DECISION);
        if let Some(decision) = proposal
            && !path.exists()
        {
            files::create(&path, &DecisionShape { version: VERSION, decision })?;
        }
        let Some(bytes) = files::read_if_present(&path)? else { return Ok(None) };
        let stored = files::parse_versioned(&bytes, VERSION, &path, |stored: &DecisionShape| stored.version)?;
        Ok(Some(stored.decision))
    }
}
