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
use catalog::Catalog;
use futures_util::future::OptionFuture;
use inventory::{Dating, Inventory};
use jiff::{SignedDuration, Timestamp};
use piece::{Destination, Piece, fetch, in_batches};

use super::{Session, Source, Workspace};
pub use crate::aws::AthenaQuery;
use crate::model::time::parse_duration;
use crate::model::{AwsError, Failure, Problem, VpcId, refuse};
use crate::store::flows::{Layout, Loaded, Loader, Log, Partitions, Progress, TableName, logs_at};

/// How far back AWS is asked, unless the user says.
const USUAL_REACH: SignedDuration = SignedDuration::from_hours(30 * 24);
const LARGE_DOWNLOAD: u64 = 1_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Path(PathBuf),
    Bucket { name: String, prefix: String },
    LogGroup(String),
    Athena(TableName),
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Order {
    /// A file, a folder, -, s3://BUCKET/PREFIX, logs:GROUP or athena:DATABASE.TABLE; by default the VPCs' own logs
    #[arg(value_name = "SOURCE", value_parser = Origin::parse)]
    pub origins: Vec<Origin>,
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
pub struct Download {
    pub objects: usize,
    pub object_bytes: u64,
    /// Each with an estimate of its compressed bytes, if there is one.
    pub log_groups: Vec<(String, Option<u64>)>,
    pub queries: Vec<AthenaQuery>,
}

pub enum Planned<'a> {
    Ready(Box<Load<'a>>),
    /// The site has no flow logs. These are its VPCs.
    Unlogged(Vec<VpcId>),
}

pub struct Load<'a> {
    session: &'a Session,
    workspace: &'a Workspace,
    order: Order,
    /// The same when the same command is given again.
    name: String,
    loader: Loader,
    catalog: Arc<Catalog>,
    /// Why the catalog is empty.
    catalog_failure: Option<AwsError>,
    destinations: Vec<Arc<Destination>>,
    pieces: Vec<Piece>,
    /// In Unix seconds.
    earliest: i64,
    pub download: Download,
    pub notes: Vec<String>,
}

impl Origin {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        match text.split_once(':') {
            Some(("s3", place)) => {
                match place.strip_prefix("//").filter(|place| !place.is_empty() && !place.starts_with('/')) {
                    Some(place) => Ok(Self::in_bucket(place)),
                    None => refuse!("{text} names no bucket; write it like s3://BUCKET/PREFIX"),
                }
            }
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

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("flows load")?;
        for origin in &self.origins {
            match origin {
                Origin::Path(path) => write!(f, " {}", path.display()),
                Origin::Bucket { name, prefix } => write!(f, " s3://{name}/{prefix}"),
                Origin::LogGroup(name) => write!(f, " logs:{name}"),
                Origin::Athena(table) => write!(f, " athena:{table}"),
            }?;
        }
        self.since.map_or(Ok(()), |since| write!(f, " --since {since:#}"))
    }
}

/// In Unix seconds.
pub fn second_before(now: Timestamp, since: SignedDuration) -> u32 {
    u32::try_from(now.as_second().saturating_sub(since.as_secs())).unwrap_or(0)
}

impl Download {
    pub fn is_large(&self) -> bool {
        self.object_bytes + self.log_groups.iter().filter_map(|(_, bytes)| *bytes).sum::<u64>() > LARGE_DOWNLOAD
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Failure::failed(format!("the load broke off: {error}")))
}

/// Downloads nothing yet.
pub async fn plan(session: &Session, mut order: Order, progress: Arc<Progress>) -> Result<Planned<'_>, Failure> {
    let flow_logs =
        async { if session.options.source.is_snapshot() { Ok(Vec::new()) } else { session.aws.flow_logs().await } };
    let (workspace, flow_logs) = tokio::join!(session.workspace(), flow_logs);
    let workspace = workspace?;
    let catalog_failure = flow_logs.as_ref().err().cloned();
    let catalog = Arc::new(Catalog::new(flow_logs.unwrap_or_default()));
    let before = |since| second_before(session.now().wall, since);
    let mut loader = Loader::new(workspace.scope.flows(), order.since.map_or(0, before), Arc::clone(&progress))?;
    loader.reject_logs_of = catalog.with_reject_logs();
    let earliest = before(order.since.unwrap_or(USUAL_REACH)).into();
    let name = order.to_string();
    let origins = std::mem::take(&mut order.origins);
    let mut load = Load {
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
        download: Download::default(),
        notes: Vec::new(),
    };
    match &session.options.source {
        _ if !origins.is_empty() => {}
        Source::Demo(_) => {
            load.add_local(demo::log(session, workspace));
            load.loader.set_flag(demo::flag());
        }
        Source::Snapshot(_) => return Err(Failure::usage("a snapshot has no flow logs of its own; name the files")),
        Source::Aws => {
            if let Some(vpcs) = load.discover().await? {
                return Ok(Planned::Unlogged(vpcs));
            }
        }
    }
    for origin in origins {
        load.add(origin).await?;
    }
    progress.expected_logs.store(load.pieces.len(), Relaxed);
    Ok(Planned::Ready(Box::new(load)))
}

impl Load<'_> {
    async fn add(&mut self, origin: Origin) -> Result<(), Failure> {
        match origin {
            Origin::Path(path) => {
                let format = self.order.format.clone();
                let logs = blocking(move || logs_at(&path, format.as_ref())).await?;
                let logs = logs.map_err(|problem| Failure::failed(problem.message))?;
                let catalog = Arc::clone(&self.catalog);
                let wanted = logs.into_iter().filter(|log| !catalog.is_beside_the_point(&log.name));
                self.add_local(wanted.map(|log| catalog.annotate(log)));
            }
            _ if !matches!(self.session.options.source, Source::Aws) => {
                return Err(Failure::usage("the demo and a snapshot never reach AWS, so they load only files"));
            }
            Origin::Bucket { name, prefix } => self.add_bucket(&name, &prefix).await?,
            Origin::LogGroup(name) => self.add_log_group(&name).await?,
            Origin::Athena(table) => self.add_query(table).await?,
        }
        Ok(())
    }

    fn add_local(&mut self, logs: impl IntoIterator<Item = Log>) {
        self.pieces.extend(
            logs.into_iter().filter(|log| self.loader.wants(&log.name, log.key)).map(|log| Piece::Local(Box::new(log))),
        );
    }

    fn destination(&mut self, name: String) -> Arc<Destination> {
        let destination = Arc::new(Destination::new(name));
        self.destinations.push(Arc::clone(&destination));
        destination
    }

    /// Each batch is saved while the next is fetched. What came before a failure is kept. It also gives notes.
    pub async fn run(self) -> Result<(Loaded, Vec<String>), Failure> {
        let Self { session, workspace, name, mut loader, pieces, order, destinations, .. } = self;
        let dating = if order.assume_old_rules { Dating::AssumeOld } else { Dating::CloudTrail };
        let mut inventory = Some(Box::pin(Inventory::take(session, workspace, dating, loader.ages().trail_read_at)));
        let mut notes = Vec::new();
        let mut batches = in_batches(pieces).into_iter();
        let (mut logs, mut failure) = fetch(session, workspace, batches.next().unwrap_or_default()).await;
        loop {
            let next = if failure.is_none() { batches.next() } else { None };
            let is_last = next.is_none();
            let has_logs = !logs.is_empty();
            let (reduced, fetched, taken) = tokio::join!(
                blocking(move || (loader.reduce(logs), loader)),
                fetch(session, workspace, next.unwrap_or_default()),
                OptionFuture::from(inventory.take()),
            );
            let (later, mut busy) = reduced?;
            if is_last && failure.is_none() && later.is_empty() {
                busy.mark_finished(&name);
            } else if has_logs {
                busy.mark_unfinished(&name);
            }
            for destination in destinations.iter().filter(|destination| destination.has_a_hole()) {
                busy.mark_unfinished(&destination.name);
            }
            match taken {
                Some(Ok(inventory)) => notes.extend(inventory.enrol(&mut busy)),
                Some(Err(failure)) => {
                    notes.push(format!("the rules could not be read, so their ages are unknown: {failure}"))
                }
                None => {}
            }
            loader = blocking(move || busy.save().and_then(|()| busy.load(later)).map(|()| busy)).await??;
            if is_last {
                break;
            }
            (logs, failure) = fetched;
        }
        for destination in &destinations {
            match destination.refusal.get() {
                Some(cause) => loader.leave_out(destination.name.clone(), cause.clone()),
                None if failure.is_none() => loader.mark_finished(&destination.name),
                None => {}
            }
        }
        if failure.is_none() {
            loader.mark_finished(&name);
        }
        let loaded = blocking(|| loader.finish()).await??;
        let refusals =
            destinations.iter().filter_map(|place| Some(format!("{}: {}", place.name, place.refusal.get()?)));
        let refusals: Vec<String> = refusals.collect();
        match failure {
            Some(Failure { message, kind, .. }) if loaded.logs > 0 => Err(Failure::new(
                kind,
                format!("{message}\nWhat came before it is kept. Load again to go on from there."),
            )),
            Some(failure) => Err(failure),
            None if loaded.logs + loaded.known_logs == 0 && !refusals.is_empty() => {
                Err(Failure::failed(refusals.join("\n")))
            }
            None => Ok((loaded, notes)),
        }
    }
}
