//! The process that reverts a run unless it is kept, or removes what is temporary. It is sgtui again, with no terminal
//! and the sender's credentials.

use std::fmt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::task::JoinHandle;

use super::drive::drive;
use super::expirer::Expirer;
use super::identity::Identity;
use super::{DataSource, Environment, RolloutChannel, Session, SessionOptions, Workspace};
use crate::aws::{ConnectOptions, Keys, OrgMember};
use crate::model::{AccountId, Failure, RunId};
use crate::rollout::{RevertTime, Rollout};
use crate::store::{ExpirerFiles, FileLock};

/// The hidden command that a watchdog is started with. Its order comes on stdin, and it answers in one line.
pub const WATCHDOG_COMMAND: &str = "--keeper";
const READY: &str = "ready";
const TIME_TO_START: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum WatchdogTask {
    Revert {
        run: u64,
        at_once: bool,
    },
    /// See [`super::expirer`].
    Expire,
}

impl WatchdogTask {
    pub fn revert(run: RunId, time: RevertTime) -> Self {
        Self::Revert { run: run.0, at_once: time == RevertTime::AtOnce }
    }

    /// For the list of processes.
    fn name(self) -> String {
        match self {
            Self::Revert { run, .. } => run.to_string(),
            Self::Expire => "expiry".to_owned(),
        }
    }

    fn purpose(self) -> &'static str {
        match self {
            Self::Revert { .. } => "revert the run",
            Self::Expire => "remove what is temporary",
        }
    }
}

/// All that a watchdog needs to know to find its work and sign in.
#[derive(Debug, Serialize, Deserialize)]
pub struct WatchdogOrder {
    task: WatchdogTask,
    account: String,
    arn: Option<String>,
    region: String,
    endpoint: Option<String>,
    /// As the flags had them, for signing in again.
    profile: Option<String>,
    endpoint_flag: Option<String>,
    member: Option<OrgMember>,
    keys: Option<Keys>,
    /// The fingerprint of the sender's credentials.
    credentials: String,
    is_demo: bool,
    log_file: Option<PathBuf>,
}

impl WatchdogOrder {
    pub(super) fn new(session: &Session, workspace: &Workspace, task: WatchdogTask, keys: Option<Keys>) -> Self {
        let options = &session.options;
        let site = workspace.site();
        Self {
            task,
            account: site.account.to_string(),
            arn: workspace.identity.arn.clone(),
            region: site.region.clone(),
            endpoint: site.endpoint.clone(),
            profile: options.target.profile.clone(),
            endpoint_flag: options.target.endpoint.clone(),
            member: options.target.member.clone(),
            keys,
            credentials: session.aws.credentials_fingerprint(),
            is_demo: options.source.is_demo(),
            log_file: options.environment.log_file.clone().filter(|path| path.to_str().is_some()),
        }
    }

    fn options(&self) -> Result<SessionOptions, Failure> {
        let environment = Arc::new(Environment::of_user(self.log_file.as_deref())?);
        let source = if self.is_demo { DataSource::demo(&environment) } else { DataSource::Aws };
        let target = ConnectOptions {
            profile: self.profile.clone(),
            region: Some(self.region.clone()),
            endpoint: self.endpoint_flag.clone(),
            member: self.member.clone(),
            keys: self.keys.clone(),
            is_offline: false,
        };
        Ok(SessionOptions { environment, source, target, read_only: false })
    }
}

/// Starts watchdogs. Tests run them as tasks.
pub trait WatchdogLauncher: fmt::Debug + Send + Sync {
    /// Returns once the watchdog stands on its own, with a task that ends when it does.
    fn launch<'a>(
        &'a self,
        session: &'a Session,
        order: WatchdogOrder,
    ) -> BoxFuture<'a, Result<JoinHandle<()>, Failure>>;
}

/// Starts each watchdog as a process of its own.
#[derive(Debug)]
pub struct ProcessLauncher;

impl WatchdogLauncher for ProcessLauncher {
    fn launch<'a>(&'a self, _: &'a Session, order: WatchdogOrder) -> BoxFuture<'a, Result<JoinHandle<()>, Failure>> {
        Box::pin(async move {
            let started = tokio::time::timeout(TIME_TO_START, spawn(&order)).await;
            let started = started.unwrap_or_else(|late| Err(late.into()));
            started.map_err(|cause| {
                let purpose = order.task.purpose();
                Failure::failed(format!("the background process that would {purpose} did not start: {cause}"))
            })
        })
    }
}

async fn spawn(order: &WatchdogOrder) -> std::io::Result<JoinHandle<()>> {
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    command
        .args([WATCHDOG_COMMAND, &order.task.name()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = command.spawn()?;
    let mut stdin = child.stdin.take().ok_or(std::io::ErrorKind::BrokenPipe)?;
    let stdout = child.stdout.take().ok_or(std::io::ErrorKind::BrokenPipe)?;

    stdin.write_all(&serde_json::to_vec(order)?).await?;
    drop(stdin);
    match BufReader::new(stdout).lines().next_line().await? {
        Some(answer) if answer == READY => Ok(tokio::spawn(async move { drop(child.wait().await) })),
        answer => Err(std::io::Error::other(answer.unwrap_or_else(|| "it ended at once".to_owned()))),
    }
}

/// A watchdog that is ready for its task.
pub struct Watchdog {
    session: Session,
    task: WatchdogTask,
    /// Shows other processes that it is there.
    presence: FileLock,
    expirer_files: ExpirerFiles,
}

impl Watchdog {
    /// Leaves the terminal's session, so that no key, hang-up or job control reaches this process.
    pub async fn detach() -> Result<Self, Failure> {
        rustix::process::setsid().map_err(|error| Failure::failed(error.to_string()))?;
        let order: WatchdogOrder = serde_json::from_reader(std::io::stdin())
            .map_err(|_| Failure::failed("it could not read its instructions"))?;
        Self::new(order.options()?, &order).await
    }

    /// What the process that started this one is waiting to hear.
    pub fn answer(watchdog: &Result<Self, Failure>) -> &str {
        match watchdog {
            Ok(_) => READY,
            Err(failure) => &failure.message,
        }
    }

    /// Asks AWS nothing: the keys are those with which the sender was told the account.
    pub async fn new(options: SessionOptions, order: &WatchdogOrder) -> Result<Self, Failure> {
        let session = Session::open(options).await?;
        let identity = Identity::new(AccountId::new(&order.account), order.arn.clone());
        let workspace = session.enter(async { Ok(identity) }).await?;
        workspace.write_access()?;
        if workspace.site().endpoint != order.endpoint {
            return Err(Failure::failed("the endpoint has changed"));
        }
        let expirer_files = workspace.scope.expirers().with_credentials(&order.credentials);
        let presence = match order.task {
            WatchdogTask::Revert { run, .. } => workspace.scope.runs().watch(RunId(run))?,
            WatchdogTask::Expire => expirer_files.announce_successor()?,
        };
        Ok(Self { session, task: order.task, presence, expirer_files })
    }

    #[cfg(test)]
    pub fn is_expirer(&self) -> bool {
        matches!(self.task, WatchdogTask::Expire)
    }

    /// Returns once the task is done or given up.
    pub async fn work(self, mut link: RolloutChannel) -> Result<(), Failure> {
        let workspace = self.session.workspace().await?.clone();
        match self.task {
            WatchdogTask::Revert { run, at_once } => {
                let time = if at_once { RevertTime::AtOnce } else { RevertTime::WhenDue };
                let rollout = Rollout::count_down(RunId(run), time, workspace.actor(), self.session.aws.pacing);
                drive(&self.session, rollout, link).await?;
                workspace.scope.runs().close(RunId(run));
                Ok(())
            }
            // A run that this cuts short is recovered like any other.
            WatchdogTask::Expire => tokio::select! {
                ended = Expirer::new(self.session, workspace, self.expirer_files).run(self.presence) => ended,
                Some(_) = link.controls.recv() => Ok(()),
            },
        }
    }
}
