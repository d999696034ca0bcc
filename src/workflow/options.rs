//! What a session is opened with.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::keeper::{Detached, Launcher};

use crate::aws::{Connections, RequestLog, SignIns, Target};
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
    pub log: RequestLog,
    /// Where the log goes, if that is a plain file that a keeper may add to.
    pub log_file: Option<PathBuf>,
    pub pacing: Pacing,
    pub clock: Clock,
    pub launcher: Arc<dyn Launcher>,
    pub sign_ins: SignIns,
    pub connections: Connections,
}

impl Environment {
    pub fn of_user(log_file: Option<&Path>) -> Result<Self, Failure> {
        let folders = Folders::of_user()?;
        let config = Config::load(&folders.config_file)?;
        let log = log_file.map(crate::store::open_log).transpose()?.map(RequestLog::also_to).unwrap_or_default();
        let log_file = log_file.and_then(|path| path.canonicalize().ok()).filter(|path| path.is_file());
        let pacing = Pacing {
            reply_timeout: Duration::from_secs(config.reply_timeout_seconds.get().into()),
            read_back: Duration::from_secs(config.read_back_seconds.into()),
            ..Pacing::default()
        };
        let clock = Clock::of_system();
        let launcher = Arc::new(Detached);
        let sign_ins = SignIns::default();
        Ok(Self {
            folders,
            config,
            log,
            log_file,
            pacing,
            clock,
            launcher,
            sign_ins,
            connections: Connections::default(),
        })
    }
}

#[derive(Clone, Debug)]
pub enum Source {
    Aws,
    Demo(Arc<StandIn>),
    Snapshot(Arc<Snapshot>),
}

impl Source {
    pub fn demo(environment: &Environment) -> Self {
        Self::Demo(Arc::new(StandIn::kept_in(environment.folders.demo_account(), environment.clock)))
    }

    pub fn is_snapshot(&self) -> bool {
        matches!(self, Self::Snapshot(_))
    }

    pub fn is_demo(&self) -> bool {
        matches!(self, Self::Demo(_))
    }
}

#[derive(Clone, Debug)]
pub struct Options {
    pub environment: Arc<Environment>,
    pub source: Source,
    pub target: Target,
    pub read_only: bool,
}

impl Options {
    pub fn in_region(&self, region: &str) -> Self {
        Self { target: Target { region: Some(region.to_owned()), ..self.target.clone() }, ..self.clone() }
    }

    pub fn with_profile(&self, profile: &str) -> Self {
        Self {
            target: Target { profile: Some(profile.to_owned()), member: None, ..self.target.clone() },
            ..self.clone()
        }
    }

    /// The profile that was asked for, whether or not its credentials are used.
    pub fn named_profile(&self) -> Option<String> {
        self.target.named_profile().filter(|_| matches!(self.source, Source::Aws))
    }

    pub fn profile_names(&self) -> Vec<String> {
        match &self.source {
            Source::Aws => crate::aws::profile_names(),
            Source::Demo(stand_in) => stand_in.accounts().into_iter().map(|(_, name)| name).collect(),
            Source::Snapshot(_) => Vec::new(),
        }
    }

    pub(super) fn folders(&self) -> Folders {
        if self.source.is_demo() { self.environment.folders.of_demo() } else { self.environment.folders.clone() }
    }
}
