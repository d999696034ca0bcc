//! Loads flow logs into a site's store: finds what is new, says how much that is, and then fetches and reduces it.

mod athena;
mod bucket;
mod catalog;
pub(super) mod demo;
mod discover;
mod inventory;
mod log_group;
mod piece;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use athena::stop_queries;
use catalog::FlowLogCatalog;

use futures_util::future::OptionFuture;
use inventory::{Inventory, RuleAgeSource};
use jiff::{SignedDuration, Timestamp};
use piece::{FetchedBatch, LoadPart, RemoteLogSource, fetch_batch, in_batches};

use super::{DataSource, Session, Workspace};
pub use crate::aws::AthenaQuery;
use crate::model::time::parse_duration;
use crate::model::{AwsError, Failure, Problem, VpcId, refuse};
use crate::store::StoreError;
use crate::store::flows::{Layout, LoadProgress, LoadReport, Loader, Log, Partitions, TableName, logs_at};

/// How far back logs are read from AWS, unless the user gives `--since`.
const DEFAULT_SINCE: SignedDuration = SignedDuration::from_hours(30 * 24);
const LARGE_DOWNLOAD_BYTES: u64 = 1_000_000_000;

/// A place that flow logs can be loaded from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FlowLogSource {
    Path(PathBuf),
    Bucket { name: String, prefix: String },
    LogGroup(String),
    Athena(TableName),
}

// What the user asked to load. This is no doc comment, because clap would put that into --help.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct FlowLoadOptions {
    /// A file, a folder, -, s3://BUCKET/PREFIX, logs:GROUP or athena:DATABASE.TABLE; by default the VPCs' own logs
    #[arg(value_name = "SOURCE", value_parser = FlowLogSource::parse)]
    pub origins: Vec<FlowLogSource>,
    /// How far back to read, such as 7d; by default whole files, or 30d from AWS
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub since: Option<SignedDuration>,
    /// The fields of logs that have no header, or the columns of the Athena table
    #[arg(long, value_name = "FIELDS", value_parser = Layout::parse)]
    pub format: Option<Layout>,
    /// Take the rules to be older than the logs, where CloudTrail cannot tell
    #[arg(long)]
    pub assume_old_rules: bool,
    /// The Athena table's partition keys, such as day or year,month,day, or none; by default Athena is asked
    #[arg(long, value_name = "KEYS", value_parser = Partitions::parse)]
    pub partitions: Option<Partitions>,
    /// The Athena workgroup to run in
    #[arg(long, value_name = "NAME")]
    pub workgroup: Option<String>,
    /// Where Athena writes its result, unless the workgroup says
    #[arg(long, value_name = "S3-URL")]
    pub results: Option<String>,
}

/// What a load will take from AWS.
#[derive(Clone, Debug, Default)]
pub struct DownloadEstimate {
    pub objects: usize,
    pub object_bytes: u64,
    /// The name of each log group, with an estimate of its compressed bytes if there is one.
    pub log_groups: Vec<(String, Option<u64>)>,
    pub queries: Vec<AthenaQuery>,
}

/// The outcome of [`plan`].
pub enum FlowLoadPlan<'a> {
    Ready(Box<FlowLoad<'a>>),
    /// The site has no flow logs. These are its VPCs.
    NoFlowLogs(Vec<VpcId>),
}

/// A load that knows what it will fetch, and has downloaded nothing yet.
pub struct FlowLoad<'a> {
    session: &'a Session,
    workspace: &'a Workspace,
    order: FlowLoadOptions,
    /// The command line. The store remembers under this name whether the load has finished.
    name: String,
    loader: Loader,
    catalog: Arc<FlowLogCatalog>,
    /// Why the catalog is empty.
    catalog_failure: Option<AwsError>,
    destinations: Vec<Arc<RemoteLogSource>>,
    pieces: Vec<LoadPart>,
    /// The time from which logs are read from AWS, in Unix seconds.
    earliest: i64,
    pub download: DownloadEstimate,
    pub notes: Vec<String>,
}

impl FlowLogSource {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        match text.split_once(':') {
            Some(("s3", rest)) => match rest.strip_prefix("//") {
                Some(place) if !place.is_empty() && !place.starts_with('/') => Ok(Self::in_bucket(place)),
                _ => refuse!("{text} names no bucket; write it like s3://BUCKET/PREFIX"),
            },
            Some(("logs", "")) => refuse!("logs: names no log group; write it like logs:GROUP"),
            Some(("logs", group)) => Ok(Self::LogGroup(group.to_owned())),
            Some(("athena", table)) => TableName::parse(table).map(Self::Athena),
            _ => Ok(Self::Path(text.into())),
        }
    }

    fn in_bucket(place: &str) -> Self {
        let (name, prefix) = place.split_once('/').unwrap_or((place, ""));
        Self::Bucket { name: name.to_owned(), prefix: prefix.to_owned() }
    }
}

impl fmt::Display for FlowLoadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("flows load")?;
        for origin in &self.origins {
            match origin {
                FlowLogSource::Path(path) => write!(f, " {}", path.display())?,
                FlowLogSource::Bucket { name, prefix } => write!(f, " s3://{name}/{prefix}")?,
                FlowLogSource::LogGroup(name) => write!(f, " logs:{name}")?,
                FlowLogSource::Athena(table) => write!(f, " athena:{table}")?,
            }
        }
        if let Some(since) = self.since {
            write!(f, " --since {since:#}")?;
        }
        Ok(())
    }
}

/// The time that lies `since` before `now`, in Unix seconds.
pub fn second_before(now: Timestamp, since: SignedDuration) -> u32 {
    u32::try_from(now.as_second().saturating_sub(since.as_secs())).unwrap_or(0)
}

impl DownloadEstimate {
    pub fn is_large(&self) -> bool {
        let log_group_bytes: u64 = self.log_groups.iter().filter_map(|(_, bytes)| *bytes).sum();
        self.object_bytes + log_group_bytes > LARGE_DOWNLOAD_BYTES
    }
}

/// Runs slow work where it does not hold up the runtime.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Failure::failed(format!("the load was interrupted: {error}")))
}

/// Finds out what there is to load. It downloads nothing yet.
pub async fn plan(
    session: &Session,
    mut order: FlowLoadOptions,
    progress: Arc<LoadProgress>,
) -> Result<FlowLoadPlan<'_>, Failure> {
    let flow_logs =
        async { if session.options.source.is_snapshot() { Ok(Vec::new()) } else { session.aws.flow_logs().await } };
    let (workspace, flow_logs) = tokio::join!(session.workspace(), flow_logs);
    let workspace = workspace?;
    let catalog_failure = flow_logs.as_ref().err().cloned();
    let catalog = Arc::new(FlowLogCatalog::new(flow_logs.unwrap_or_default()));

    let since_second = order.since.map_or(0, |since| second_before(session.now().wall, since));
    let mut loader = Loader::new(workspace.scope.flows(), since_second, Arc::clone(&progress))?;
    loader.reject_logs_of = catalog.resources_with_reject_logs();

    let earliest = second_before(session.now().wall, order.since.unwrap_or(DEFAULT_SINCE)).into();
    let name = order.to_string();
    let origins = std::mem::take(&mut order.origins);
    let mut load = FlowLoad {
        session,
        workspace,
        order,
        name,
        loader,
        catalog,
        catalog_failure,
        destinations: Vec::new(),
        pieces: Vec::new(),
        earliest,
        download: DownloadEstimate::default(),
        notes: Vec::new(),
    };

    if origins.is_empty() {
        match &session.options.source {
            DataSource::Demo(_) => {
                load.add_local(demo::log(session, workspace));
                load.loader.set_flag(demo::flag());
            }
            DataSource::Snapshot(_) => {
                return Err(Failure::usage("a snapshot has no flow logs of its own; name the files"));
            }
            DataSource::Aws => {
                if let Some(vpcs) = load.discover().await? {
                    return Ok(FlowLoadPlan::NoFlowLogs(vpcs));
                }
            }
        }
    }
    for origin in origins {
        load.add(origin).await?;
    }
    progress.expected_logs.store(load.pieces.len(), Relaxed);
    Ok(FlowLoadPlan::Ready(Box::new(load)))
}

impl FlowLoad<'_> {
    async fn add(&mut self, origin: FlowLogSource) -> Result<(), Failure> {
        match origin {
            FlowLogSource::Path(path) => {
                let format = self.order.format.clone();
                let logs = blocking(move || logs_at(&path, format.as_ref())).await?;
                let logs = logs.map_err(|problem| Failure::failed(problem.message))?;
                let catalog = Arc::clone(&self.catalog);
                let wanted = logs.into_iter().filter(|log| !catalog.is_irrelevant(&log.name));
                self.add_local(wanted.map(|log| catalog.annotate(log)));
            }
            _ if !matches!(self.session.options.source, DataSource::Aws) => {
                return Err(Failure::usage("the demo and a snapshot never reach AWS, so they load only files"));
            }
            FlowLogSource::Bucket { name, prefix } => self.add_bucket(&name, &prefix).await?,
            FlowLogSource::LogGroup(name) => self.add_log_group(&name).await?,
            FlowLogSource::Athena(table) => self.add_query(table).await?,
        }
        Ok(())
    }

    fn add_local(&mut self, logs: impl IntoIterator<Item = Log>) {
        for log in logs {
            if self.loader.read_set(&log.name, log.key) {
                self.pieces.push(LoadPart::Local(Box::new(log)));
            }
        }
    }

    fn add_destination(&mut self, name: String) -> Arc<RemoteLogSource> {
        let destination = Arc::new(RemoteLogSource::new(name));
        self.destinations.push(Arc::clone(&destination));
        destination
    }

    /// Fetches and stores the logs, and returns what was loaded along with notes for the user.
    ///
    /// Each batch is reduced while the next is fetched. What came before a failure is kept.
    pub async fn run(self) -> Result<(LoadReport, Vec<String>), Failure> {
        let Self { session, workspace, name, mut loader, pieces, order, destinations, .. } = self;
        let dating = if order.assume_old_rules { RuleAgeSource::AssumeOld } else { RuleAgeSource::CloudTrail };
        // The inventory is taken once, while the first batch is reduced.
        let mut pending_inventory =
            Some(Box::pin(Inventory::take(session, workspace, dating, loader.ages().trail_read_at)));
        let mut notes = Vec::new();

        let mut batches = in_batches(pieces).into_iter();
        let mut fetched = fetch_batch(session, workspace, batches.next().unwrap_or_default()).await;
        let failure = loop {
            let FetchedBatch { logs, failure } = fetched;
            let next_batch = if failure.is_none() { batches.next() } else { None };
            let is_last = next_batch.is_none();
            let has_logs = !logs.is_empty();

            let (reduced, next_fetched, inventory) = tokio::join!(
                blocking(move || {
                    let deferred_logs = loader.reduce(logs);
                    (loader, deferred_logs)
                }),
                fetch_batch(session, workspace, next_batch.unwrap_or_default()),
                OptionFuture::from(pending_inventory.take()),
            );
            let (returned_loader, deferred_logs) = reduced?;
            loader = returned_loader;

            if is_last && failure.is_none() && deferred_logs.is_empty() {
                loader.mark_finished(&name);
            } else if has_logs {
                loader.mark_unfinished(&name);
            }
            for destination in &destinations {
                if destination.is_partly_read() {
                    loader.mark_unfinished(&destination.name);
                }
            }
            match inventory {
                Some(Ok(inventory)) => notes.extend(inventory.enrol(&mut loader)),
                Some(Err(failure)) => {
                    notes.push(format!("the rules could not be read, so their ages are unknown: {failure}"))
                }
                None => {}
            }

            loader = blocking(move || save_and_load(loader, deferred_logs)).await??;
            if is_last {
                break failure;
            }
            fetched = next_fetched;
        };

        for destination in &destinations {
            match destination.denial.get() {
                Some(cause) => loader.leave_out(destination.name.clone(), cause.clone()),
                None if failure.is_none() => loader.mark_finished(&destination.name),
                None => {}
            }
        }
        if failure.is_none() {
            loader.mark_finished(&name);
        }
        let loaded = blocking(|| loader.finish()).await??;

        match failure {
            Some(Failure { message, kind, .. }) if loaded.logs > 0 => {
                let message =
                    format!("{message}\nWhat was loaded before this is kept. Run flows load again to continue.");
                Err(Failure::new(kind, message))
            }
            Some(failure) => Err(failure),
            None => {
                fail_if_all_denied(&loaded, &destinations)?;
                Ok((loaded, notes))
            }
        }
    }
}

/// Saves what has been reduced, and then loads the logs that the loader had put off.
fn save_and_load(mut loader: Loader, deferred_logs: Vec<Log>) -> Result<Loader, StoreError> {
    loader.save()?;
    loader.load(deferred_logs)?;
    Ok(loader)
}

/// A denial fails the load only if no log at all could be read.
fn fail_if_all_denied(loaded: &LoadReport, destinations: &[Arc<RemoteLogSource>]) -> Result<(), Failure> {
    let mut denials = Vec::new();
    for destination in destinations {
        if let Some(cause) = destination.denial.get() {
            denials.push(format!("{}: {cause}", destination.name));
        }
    }
    if loaded.logs + loaded.known_logs == 0 && !denials.is_empty() {
        return Err(Failure::failed(denials.join("\n")));
    }
    Ok(())
}
