//! Finds the team's policy file, and reads it again whenever it has changed.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use crate::analysis::policy::Policy;
use crate::model::{AccountId, Known};
use crate::store::config::Config;
use crate::store::{peer_file, policy_file};
use crate::threads::locked;

const VARIABLE: &str = "SGTUI_POLICY";

/// Tells whether a file has changed. A pipe has none, and is read only once.
type FileStamp = Option<(SystemTime, u64)>;

/// The policy file, if one is named. A console can stay open while someone pulls a new version of it.
#[derive(Debug, Default)]
pub struct PolicySource {
    path: Option<PathBuf>,
    /// Whether `--policy` named it, so that a later command needs that flag too.
    pub is_from_flag: bool,
    last_read: Mutex<Option<(FileStamp, Known<Arc<Policy>>)>>,
}

impl PolicySource {
    /// The flag goes before the environment, and that before the config.
    pub fn new(flag: Option<PathBuf>, config: &Config, config_file: &Path) -> Self {
        let is_from_flag = flag.is_some();
        let from_variable = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let config_folder = config_file.parent().unwrap_or(config_file);
        let from_config = config.policy.as_ref().map(|path| config_folder.join(peer_file::with_home(path)));
        Self { path: flag.or(from_variable).or(from_config), is_from_flag, last_read: Mutex::default() }
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The whole policy, as the file has it now.
    pub fn read(&self) -> Known<Arc<Policy>> {
        let Some(path) = &self.path else { return Known::Unread };
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file());
        let stamp = metadata.and_then(|metadata| Some((metadata.modified().ok()?, metadata.len())));
        let mut last_read = locked(&self.last_read);
        if let Some((last_stamp, policy)) = &*last_read
            && *last_stamp == stamp
        {
            return policy.clone();
        }
        let policy = match policy_file::load(path) {
            Ok(policy) => Known::Read(Arc::new(policy)),
            Err(problem) => Known::Failed(problem.message.into()),
        };
        *last_read = Some((stamp, policy.clone()));
        policy
    }

    pub fn at(&self, account: Option<&AccountId>, region: Option<&str>) -> Known<Arc<Policy>> {
        self.read().map(|policy| Arc::new(policy.at(account, region)))
    }
}
