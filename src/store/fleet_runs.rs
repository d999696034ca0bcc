//! What ties the journals of a run over many sites together: `N.json` names its sites, `N.begun` shows that each has
//! its journal, and `N.decision` says whether it is kept. Each is written once.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Folders;
use super::files::{self, StoreError};
use super::shapes::SiteShape;
use crate::model::{FleetRunId, SiteName};
use crate::rollout::{Decision, FleetPart, FleetRun};

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u64,
    started: Timestamp,
    digest: String,
    sites: Vec<NamedSite>,
}

#[derive(Serialize, Deserialize)]
struct NamedSite {
    #[serde(flatten)]
    site: SiteShape,
    profile: Option<String>,
    label: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Decided {
    version: u64,
    decision: Decision,
}

pub struct FleetRuns<'a>(pub(super) PathBuf, pub(super) &'a Folders);

impl FleetRuns<'_> {
    fn path(&self, id: FleetRunId, extension: &str) -> PathBuf {
        self.0.join(format!("{}.{extension}", id.0))
    }

    /// Oldest first.
    pub fn ids(&self) -> Vec<FleetRunId> {
        let names = std::fs::read_dir(&self.0)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        let mut ids: Vec<_> =
            names.filter_map(|name| name.strip_suffix(".json")?.parse().ok()).map(FleetRunId).collect();
        ids.sort_unstable();
        ids
    }

    /// Gives the run the next number.
    pub fn begin(&self, run: &FleetRun) -> Result<FleetRunId, StoreError> {
        let site = |FleetPart { name, .. }: &FleetPart| NamedSite {
            site: (&name.site).into(),
            profile: name.profile.clone(),
            label: name.label.clone(),
        };
        let record = Record {
            version: VERSION,
            started: run.started,
            digest: run.digest.clone(),
            sites: run.parts.iter().map(site).collect(),
        };
        let mut id = self.ids().pop().unwrap_or_default();
        loop {
            id.0 += 1;
            if files::create(&self.path(id, "json"), &record)? {
                return Ok(id);
            }
        }
    }

    /// Without the journals of its sites.
    pub fn outline(&self, id: FleetRunId) -> Result<FleetRun, StoreError> {
        let path = self.path(id, "json");
        let bytes = std::fs::read(&path).map_err(files::cannot("read", &path))?;
        let Record { started, digest, sites, .. } =
            files::parse_versioned(&bytes, VERSION, &path, |record: &Record| record.version)?;
        let part = |NamedSite { site, profile, label }| FleetPart {
            name: SiteName { site: site.read(), profile, label, color: None },
            run: Ok(None),
        };
        Ok(FleetRun { id, started, digest, parts: sites.into_iter().map(part).collect() })
    }

    pub fn read(&self, id: FleetRunId) -> Result<FleetRun, StoreError> {
        let mut fleet_run = self.outline(id)?;
        for part in &mut fleet_run.parts {
            let runs = self.1.scope(part.name.site.clone()).runs();
            for run in runs.ids().into_iter().rev().map(|id| runs.read(id)) {
                match run {
                    Ok(run) if run.fleet == Some(id) => {
                        part.run = Ok(Some(run));
                        break;
                    }
                    Ok(run) if run.started < fleet_run.started && run.fleet.is_some() => break,
                    Ok(_) => {}
                    // It may be the very one.
                    Err(error) => part.run = Err(error.into()),
                }
            }
        }
        Ok(fleet_run)
    }

    pub fn mark_begun(&self, id: FleetRunId) -> Result<(), StoreError> {
        files::replace(&self.path(id, "begun"), |_| Ok(()))
    }

    pub fn has_begun(&self, id: FleetRunId) -> bool {
        self.path(id, "begun").exists()
    }

    /// The first decision stands.
    pub fn agree(&self, id: FleetRunId, proposal: Option<Decision>) -> Result<Option<Decision>, StoreError> {
        let path = self.path(id, "decision");
        if let Some(decision) = proposal.filter(|_| !path.exists()) {
            files::create(&path, &Decided { version: VERSION, decision })?;
        }
        let parse =
            |bytes: Vec<u8>| files::parse_versioned(&bytes, VERSION, &path, |decided: &Decided| decided.version);
        Ok(files::read_if_present(&path)?.map(parse).transpose()?.map(|decided| decided.decision))
    }
}
