//! Where sgtui keeps things: the XDG folders, with a folder for each site.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::files::{self, cannot};
use super::fleet_runs::FleetRuns;
use super::flows::FlowFile;
use super::{DraftFile, FileLock, Journals, SiteExpirers, StoreError, TrailCache, draft, locks};
use crate::engine::Changeset;
use crate::model::{AccountId, Site};
use crate::rollout::SiteLock;

const RUNS: &str = "runs";
const DRAFT: &str = "draft.json";

/// One user's folders for the config, the state and the cache.
#[derive(Clone, Debug)]
pub struct Folders {
    pub config_file: PathBuf,
    state: PathBuf,
    cache: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct LastAccount {
    version: u64,
    account: String,
}

#[derive(Serialize, Deserialize)]
struct OwnMark {
    version: u64,
    mark: String,
}

/// A name for the text that is safe in a path.
pub fn short_hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..6])
}

impl Folders {
    pub fn of_user() -> Result<Self, StoreError> {
        let xdg = etcetera::base_strategy::Xdg::new()
            .map_err(|_| StoreError("there is no home folder; set HOME".to_owned()))?;
        let state = xdg.state_dir().unwrap_or_else(|| xdg.data_dir());
        Ok(Self::at(&xdg.config_dir(), &state, &xdg.cache_dir()))
    }

    pub fn at(config: &Path, state: &Path, cache: &Path) -> Self {
        Self { config_file: config.join("sgtui/config.toml"), state: state.join("sgtui"), cache: cache.join("sgtui") }
    }

    /// Keeps everything about the demo in one folder, apart from real accounts.
    pub fn of_demo(&self) -> Self {
        let demo = self.state.join("demo");
        Self { config_file: self.config_file.clone(), cache: demo.join("cache"), state: demo }
    }

    pub fn demo_account(&self) -> PathBuf {
        self.of_demo().state.join("account.json")
    }

    pub fn demo_code(&self) -> PathBuf {
        self.of_demo().state.join("terraform")
    }

    pub fn reset_demo(&self) -> Result<(), StoreError> {
        let demo = self.of_demo().state;
        if !demo.exists() {
            return Ok(());
        }
        std::fs::remove_dir_all(&demo).map_err(cannot("remove", &demo))
    }

    pub fn scope(&self, site: Site) -> SiteFiles {
        // An emulator may call its account anything, even something that is no name for a folder.
        let account = match AccountId::parse(site.account.as_str()) {
            Some(account) => account.to_string(),
            None => short_hash(site.account.as_str()),
        };
        let name = match &site.endpoint {
            Some(url) => format!("{account}-{}-{}", site.region, short_hash(url)),
            None => format!("{account}-{}", site.region),
        };
        SiteFiles { cache_file: self.cache.join(format!("{name}.json")), folder: self.state.join(name), site }
    }

    /// The sites that have staged edits, in their order.
    pub fn all_staged_edits(&self) -> BTreeMap<Site, Changeset> {
        let Ok(folders) = std::fs::read_dir(&self.state) else { return BTreeMap::new() };
        let drafts = folders.flatten().map(|folder| folder.path().join(DRAFT));
        drafts.filter_map(|path| draft::edits_at(&path)).collect()
    }

    /// The sites at which this user has made a run.
    pub fn sites_with_runs(&self) -> Vec<Site> {
        let Ok(folders) = std::fs::read_dir(&self.state) else { return Vec::new() };
        folders.flatten().filter_map(|folder| super::runs::site_of(&folder.path().join(RUNS))).collect()
    }

    pub fn fleet_runs(&self) -> FleetRuns<'_> {
        FleetRuns::new(self.state.join("fleet"), self)
    }

    /// Tells this home from every other. It is drawn once, and reveals nothing of the machine.
    pub fn own_mark(&self) -> Result<String, StoreError> {
        let path = self.state.join("mark.json");
        if let Some(bytes) = files::read_if_present(&path)? {
            return Ok(files::parse_versioned(&bytes, 1, &path, |own: &OwnMark| own.version)?.mark);
        }
        let own = OwnMark { version: 1, mark: format!("{:08x}", fastrand::u32(..)) };
        files::replace(&path, |file| Ok(serde_json::to_writer(file, &own)?))?;
        Ok(own.mark)
    }

    fn last_account_file(&self, connection: &str) -> PathBuf {
        self.state.join("accounts").join(format!("{}.json", short_hash(connection)))
    }

    /// The account that STS last named for this way of connecting.
    pub fn last_account(&self, connection: &str) -> Option<AccountId> {
        let path = self.last_account_file(connection);
        let bytes = std::fs::read(&path).ok()?;
        let last = files::parse_versioned(&bytes, 1, &path, |last: &LastAccount| last.version).ok()?;
        AccountId::parse(&last.account)
    }

    /// Best effort: it only helps when STS is out of reach.
    pub fn remember_account(&self, connection: &str, account: &AccountId) {
        if self.last_account(connection).as_ref() != Some(account) {
            let last = LastAccount { version: 1, account: account.to_string() };
            let _ = files::replace(&self.last_account_file(connection), |file| Ok(serde_json::to_writer(file, &last)?));
        }
    }
}

/// The files of one site.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SiteFiles {
    pub site: Site,
    folder: PathBuf,
    pub cache_file: PathBuf,
}

impl SiteFiles {
    pub fn draft(&self) -> DraftFile {
        DraftFile::new(self.folder.join(DRAFT), self.site.clone())
    }

    pub fn trail(&self) -> TrailCache {
        TrailCache(self.cache_file.with_extension("trail"))
    }

    pub fn flows(&self) -> FlowFile {
        FlowFile(self.folder.join("flows.bin"))
    }

    pub fn runs(&self) -> Journals {
        Journals::new(self.folder.join(RUNS), self.site.clone())
    }

    pub fn expirers(&self) -> SiteExpirers {
        SiteExpirers(self.folder.clone())
    }

    /// `None` while another process has it.
    pub fn try_lock(&self, lock: SiteLock) -> Result<Option<FileLock>, StoreError> {
        let name = match lock {
            SiteLock::Apply => "apply.lock",
            SiteLock::Revert => "revert.lock",
        };
        locks::take(&self.folder.join(name), Duration::ZERO)
    }
}
