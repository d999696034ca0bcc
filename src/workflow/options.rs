//! What a session is opened with.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::watchdog::{ProcessLauncher, WatchdogLauncher};
use super::{CodeLibrary, PolicySource};
use crate::aws::{ConnectOptions, ConnectionPools, RequestLog, SignIns};
use crate::clock::Clock;
use crate::demo::StandIn;
use crate::model::{Failure, Pacing, Snapshot};
use crate::store::Folders;
use crate::store::config::Config;

/// What lasts for the whole process.
#[derive(Debug)]
pub struct Environment {
    pub folders: Folders,
    pub config: Config,
    /// The name that the user logs in to this machine with.
    pub user: Option<String>,
    pub log: RequestLog,
    /// Where the log goes, if that is a plain file that a watchdog may add to.
    pub log_file: Option<PathBuf>,
    pub pacing: Pacing,
    pub clock: Clock,
    pub launcher: Arc<dyn WatchdogLauncher>,
    pub sign_ins: SignIns,
    pub connections: ConnectionPools,
    pub code: CodeLibrary,
    pub policy: PolicySource,
}

impl Environment {
    /// Reads the user's config, and opens the request log if one is named.
    pub fn of_user(log_file: Option<&Path>) -> Result<Self, Failure> {
        let folders = Folders::of_user()?;
        let config = Config::load(&folders.config_file)?;
        let log = match log_file {
            Some(path) => RequestLog::also_to(crate::store::open_log(path)?),
            None => RequestLog::default(),
        };
        let log_file = log_file.and_then(|path| path.canonicalize().ok()).filter(|path| path.is_file());
        let pacing = Pacing {
            reply_timeout: Duration::from_secs(config.reply_timeout_seconds.get().into()),
            read_back: Duration::from_secs(config.read_back_seconds.into()),
            ..Pacing::default()
        };
        Ok(Self {
            folders,
            config,
            user: crate::aws::local_user(),
            log,
            log_file,
            pacing,
            clock: Clock::of_system(),
            launcher: Arc::new(ProcessLauncher),
            sign_ins: SignIns::default(),
            connections: ConnectionPools::default(),
            code: CodeLibrary::default(),
            policy: PolicySource::default(),
        })
    }
}

/// What answers a session's reads.
#[derive(Clone, Debug)]
pub enum DataSource {
    Aws,
    Demo(Arc<StandIn>),
    Snapshot(Arc<Snapshot>),
}

impl DataSource {
    pub fn demo(environment: &Environment) -> Self {
        let stand_in = StandIn::stored_in(environment.folders.demo_account(), environment.clock);
        Self::Demo(Arc::new(stand_in))
    }

    pub fn is_snapshot(&self) -> bool {
        matches!(self, Self::Snapshot(_))
    }

    pub fn is_demo(&self) -> bool {
        matches!(self, Self::Demo(_))
    }
}

/// Where a session connects to, and whether it may write there.
#[derive(Clone, Debug)]
pub struct SessionOptions {
    pub environment: Arc<Environment>,
    pub source: DataSource,
    pub target: ConnectOptions,
    pub read_only: bool,
}

impl SessionOptions {
    pub fn in_region(&self, region: &str) -> Self {
        let target = ConnectOptions { region: Some(region.to_owned()), ..self.target.clone() };
        Self { target, ..self.clone() }
    }

    pub fn with_profile(&self, profile: &str) -> Self {
        let target = ConnectOptions { profile: Some(profile.to_owned()), member: None, ..self.target.clone() };
        Self { target, ..self.clone() }
    }

    /// The profile that was asked for, whether or not its credentials are used.
    pub fn named_profile(&self) -> Option<String> {
        match self.source {
            DataSource::Aws => self.target.named_profile(),
            DataSource::Demo(_) | DataSource::Snapshot(_) => None,
        }
    }

    pub fn profile_names(&self) -> Vec<String> {
        match &self.source {
            DataSource::Aws => crate::aws::profile_names(),
            DataSource::Demo(stand_in) => stand_in.accounts().into_iter().map(|(_, name)| name).collect(),
            DataSource::Snapshot(_) => Vec::new(),
        }
    }

    pub(super) fn folders(&self) -> Folders {
        if self.source.is_demo() { self.environment.folders.of_demo() } else { self.environment.folders.clone() }
    }
}
