//! Reads Terraform's code and state in the background. Nothing urgent waits for it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::{DataSource, Session, SessionOptions};
use crate::analysis::ownership::{Ownership, SourceLine};
use crate::aws::ConnectOptions;
use crate::model::{AccountId, Failure, Known, Problem, refuse};
use crate::store::peer_file;
use crate::store::terraform::{self, CodeReader};
use crate::terraform::backend::{S3State, StateLocation};
use crate::terraform::code::{Project, Root, with_deep_stack};
use crate::terraform::reading;
use crate::terraform::state::State;
use crate::threads::locked;

/// Unread where no code is named.
pub type Code = Known<Arc<Ownership>>;

/// How long after the reading began a caller still waits for it.
#[derive(Clone, Copy)]
pub enum Patience {
    /// For `--apply`. It is about as long as reading AWS takes meanwhile.
    Emergency,
    Review,
    Question,
}

impl Patience {
    fn limit(self) -> Duration {
        match self {
            Self::Emergency => Duration::from_millis(300),
            Self::Review => Duration::from_secs(1),
            Self::Question => Duration::from_secs(120),
        }
    }
}

#[derive(Clone, Debug)]
struct Reading {
    began: Instant,
    result: watch::Receiver<Option<Code>>,
}

/// The flags `--code` and `--state`, and each set of folders that this process has read.
#[derive(Debug, Default)]
pub struct CodeLibrary {
    pub folders: Vec<PathBuf>,
    /// One for each folder, or none.
    pub states: Vec<PathBuf>,
    readings: Mutex<HashMap<Vec<PathBuf>, Reading>>,
}

/// The code of one account.
#[derive(Clone, Debug)]
pub struct CodeSource {
    options: Arc<SessionOptions>,
    folders: Vec<PathBuf>,
}

impl CodeLibrary {
    pub fn new(folders: Vec<PathBuf>, states: Vec<PathBuf>) -> Self {
        Self { folders, states, readings: Mutex::default() }
    }

    fn readings(&self) -> MutexGuard<'_, HashMap<Vec<PathBuf>, Reading>> {
        locked(&self.readings)
    }

    /// Where each of these resources is written. It reads the folders of `--code`, and no state.
    pub async fn lines_of(&self, addresses: Vec<String>) -> Result<Vec<Option<SourceLine>>, Failure> {
        let folders = self.folders.clone();
        let find = move || {
            let mut reader = CodeReader::default();
            let mut roots = Vec::new();
            for folder in &folders {
                roots.push(reader.read_root(folder)?.0);
            }
            let line_of =
                |address: &String| roots.iter().find_map(|root| reader.project.line_of_address(*root, address));
            Ok(addresses.iter().map(line_of).collect())
        };
        off_thread(find).await
    }

    /// The next caller reads the files again.
    pub fn forget(&self) {
        self.readings().clear();
    }
}

impl CodeSource {
    /// The flags go before the config. The demo has code of its own.
    pub fn new(options: &SessionOptions, account: Option<&AccountId>, profile: Option<&str>) -> Self {
        let environment = &options.environment;
        let folders = match &options.source {
            _ if !environment.code.folders.is_empty() => environment.code.folders.clone(),
            DataSource::Demo(stand_in) if stand_in.is_stored() => vec![environment.folders.demo_code()],
            _ => environment.config.code(account, profile).iter().map(|folder| peer_file::with_home(folder)).collect(),
        };
        Self { options: Arc::new(options.clone()), folders }
    }

    pub fn is_named(&self) -> bool {
        !self.folders.is_empty()
    }

    /// What is known at this moment.
    pub fn current(&self) -> Code {
        let Some(reading) = self.options.environment.code.readings().get(&self.folders).cloned() else {
            return Known::Unread;
        };
        let result = reading.result.borrow().clone();
        result.unwrap_or_else(|| Known::Failed("it is still reading the code and the state".into()))
    }

    /// Does nothing if the reading has begun already.
    pub fn begin(&self) {
        if !self.is_named() {
            return;
        }
        self.options.environment.code.readings().entry(self.folders.clone()).or_insert_with(|| {
            let (sender, result) = watch::channel(None);
            let source = self.clone();
            tokio::spawn(async move {
                let code =
                    source.ownership().await.map_or_else(|failure| Known::Failed(failure.message.into()), Known::Read);
                sender.send_replace(Some(code));
            });
            Reading { began: Instant::now(), result }
        });
    }

    pub async fn wait(&self, patience: Patience) -> Code {
        self.begin();
        let reading = self.options.environment.code.readings().get(&self.folders).cloned();
        if let Some(Reading { began, mut result }) = reading {
            let is_done = async { result.wait_for(Option::is_some).await.is_ok() };
            tokio::time::timeout_at(began + patience.limit(), is_done).await.ok();
        }
        self.current()
    }

    async fn ownership(&self) -> Result<Arc<Ownership>, Failure> {
        let project = Box::pin(self.project()).await?;
        Ok(Arc::new(off_thread(move || Ok(reading::ownership(&project))).await?))
    }

    /// The code and the state, read afresh.
    pub async fn project(&self) -> Result<Project, Failure> {
        let environment = &self.options.environment;
        let states = &environment.code.states;
        if !states.is_empty() && states.len() != self.folders.len() {
            return Err(Failure::usage("give one --state for each --code, in the same order"));
        }
        let folders = self.folders.clone();
        let demo_folder = environment.folders.demo_code();
        let read_code = move || {
            if folders.contains(&demo_folder) {
                terraform::furnish(&demo_folder, crate::demo::CODE)?;
            }
            let mut reader = CodeReader::default();
            let mut roots = Vec::new();
            for folder in &folders {
                roots.push(reader.read_root(folder)?);
            }
            Ok((reader.project, roots))
        };
        let (mut project, roots) = off_thread(read_code).await?;

        for (index, ((module, location), folder)) in roots.into_iter().zip(&self.folders).enumerate() {
            let state_file = states.get(index).cloned();
            let state = match state_file.clone() {
                Some(path) => off_thread(move || terraform::read_state(&path)).await?,
                None => self.state_at(location?, folder).await?,
            };
            project.roots.push(Root { module, state: Arc::new(state), folder: folder.clone(), state_file });
        }
        Ok(project)
    }

    async fn state_at(&self, location: StateLocation, folder: &Path) -> Result<State, Failure> {
        let object = match location {
            StateLocation::File(path) => {
                let path = folder.join(path);
                return off_thread(move || terraform::read_state(&path)).await;
            }
            StateLocation::S3(object) => object,
        };
        let place = format!("s3://{}/{}", object.bucket, object.key);
        let failed =
            |failure: Failure| Failure::failed(format!("cannot read the state at {place}: {}", failure.message));
        let bytes = Box::pin(self.download(object)).await.map_err(failed)?;
        off_thread(move || State::parse(&String::from_utf8_lossy(&bytes))).await.map_err(failed)
    }

    /// With the user's own credentials, as Terraform would, and not with a role of a fleet.
    async fn download(&self, object: S3State) -> Result<bytes::Bytes, Failure> {
        let own = &self.options.target;
        let target = ConnectOptions {
            profile: object.profile.or(own.profile.clone()),
            region: object.region.or(own.region.clone()),
            member: None,
            ..own.clone()
        };
        let session = Session::open(SessionOptions { target, ..SessionOptions::clone(&self.options) }).await?;
        if self.options.source.is_snapshot() || (object.has_own_endpoint && session.endpoint().is_none()) {
            refuse!(
                "sgtui does not connect to it. Save the output of terraform state pull, and give that file with --state"
            );
        }
        Ok(session.aws.object_at(&object.bucket, &object.key).await?)
    }
}

/// For work that reads files, or that parses or evaluates code.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Failure> {
    let done = tokio::task::spawn_blocking(move || with_deep_stack(work)).await;
    Ok(done.map_err(|error| Failure::failed(error.to_string()))??)
}
