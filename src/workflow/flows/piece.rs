//! The parts of a load, and fetching them.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use futures_util::{StreamExt, stream};

use super::catalog::FlowLogCatalog;
use super::log_group::LogGroupReader;
use crate::aws::{AthenaQuery, Aws, S3Object};
use crate::model::{AwsError, ErrorKind, Failure};
use crate::store::flows::{Content, Layout, Log, LogKey, TableName};
use crate::workflow::{Session, Workspace};

/// So many bytes of files are reduced between two saves.
const BATCH_WEIGHT: u64 = 2 << 30;
const FETCHES_AT_ONCE: usize = 16;

/// What one fetch brings: a local file, an S3 object, a slice of a log group, or the result of a query.
pub enum LoadPart {
    Local(Box<Log>),
    Object { bucket: Arc<BucketReader>, object: S3Object, key: LogKey },
    Events { group: Arc<LogGroupReader>, seconds: Range<i64>, key: Option<LogKey> },
    Query(TableName, AthenaQuery),
}

/// A bucket or a log group. One that cannot be read does not hold up the others.
#[derive(Debug)]
pub struct RemoteLogSource {
    pub name: String,
    /// Why some of it could not be read.
    pub denial: OnceLock<String>,
    was_any_read: AtomicBool,
}

/// An S3 bucket that logs are fetched from.
pub struct BucketReader {
    pub destination: Arc<RemoteLogSource>,
    /// A client in the bucket's region.
    pub aws: Aws,
    pub name: String,
    pub format: Option<Layout>,
    pub catalog: Arc<FlowLogCatalog>,
}

/// The logs of a batch, as far as its first failure.
pub struct FetchedBatch {
    pub logs: Vec<Log>,
    pub failure: Option<Failure>,
}

pub fn no_room(error: io::Error) -> Failure {
    Failure::failed(format!("cannot write a temporary file: {error}"))
}

impl RemoteLogSource {
    pub fn new(name: String) -> Self {
        Self { name, denial: OnceLock::new(), was_any_read: AtomicBool::new(false) }
    }

    /// Whether some of it was read and some was not, so that the missing part could pass for silence.
    pub fn is_partly_read(&self) -> bool {
        self.denial.get().is_some() && self.was_any_read.load(Ordering::Relaxed)
    }

    fn is_wholly_denied(&self) -> bool {
        self.denial.get().is_some() && !self.is_partly_read()
    }

    /// A denial is noted here, and gives `None`.
    pub fn unless_denied<T>(&self, answer: Result<T, AwsError>) -> Result<Option<T>, Failure> {
        match answer {
            Ok(found) => Ok(Some(found)),
            Err(error) if error.kind == ErrorKind::Denied => {
                self.denial.get_or_init(|| error.message);
                Ok(None)
            }
            Err(error) => Err(AwsError { message: format!("{}: {error}", self.name), ..error }.into()),
        }
    }

    fn note_answer(&self, answer: Result<Vec<Log>, AwsError>) -> Result<Vec<Log>, Failure> {
        if answer.is_ok() {
            self.was_any_read.store(true, Ordering::Relaxed);
        }
        Ok(self.unless_denied(answer)?.unwrap_or_default())
    }
}

impl BucketReader {
    pub fn name_of(&self, object: &S3Object) -> String {
        format!("s3://{}/{}", self.name, object.key)
    }

    async fn fetch(&self, object: &S3Object, key: LogKey) -> Result<Vec<Log>, AwsError> {
        let content = match self.aws.object(&self.name, object).await {
            Ok(bytes) => Content::Held(bytes),
            // It is archived, gone or too large, and must not hold up the rest for ever.
            Err(error) if error.kind == ErrorKind::Rejected => Content::Lost(error.message),
            Err(error) => return Err(error),
        };
        let log = Log { key: Some(key), format: self.format.clone(), ..Log::new(self.name_of(object), content) };
        Ok(vec![self.catalog.annotate(log)])
    }
}

impl LoadPart {
    /// Its share of a batch. Objects are held in memory, and slices of a log group are slow to come.
    fn weight(&self) -> u64 {
        match self {
            Self::Local(log) => log.content.size(),
            Self::Object { object, .. } => 32 * object.size.max(32 << 10),
            Self::Events { .. } => BATCH_WEIGHT / 8,
            Self::Query(..) => BATCH_WEIGHT,
        }
    }

    async fn fetch(self, session: &Session, workspace: &Workspace) -> Result<Vec<Log>, Failure> {
        match self {
            Self::Local(log) => Ok(vec![*log]),
            Self::Object { bucket, .. } if bucket.destination.is_wholly_denied() => Ok(Vec::new()),
            Self::Object { bucket, object, key } => {
                let answer = bucket.fetch(&object, key).await;
                bucket.destination.note_answer(answer)
            }
            Self::Events { group, .. } if group.destination.is_wholly_denied() => Ok(Vec::new()),
            Self::Events { group, seconds, key } => {
                let answer = group.fetch(&session.aws, &seconds, key).await?;
                group.destination.note_answer(answer)
            }
            Self::Query(table, query) => Ok(vec![run_query(&table, &query, session, workspace).await?]),
        }
    }
}

async fn run_query(
    table: &TableName,
    query: &AthenaQuery,
    session: &Session,
    workspace: &Workspace,
) -> Result<Log, Failure> {
    let name = format!("athena:{table}");
    let spool = Content::spool().map_err(no_room)?;
    let mut csv = csv::WriterBuilder::new().flexible(true).from_writer(spool);
    let mut written = Ok(());
    let keep = |row: Vec<String>| {
        if written.is_ok() {
            written = csv.write_record(row);
        }
    };
    let answer = session.aws.query(query, &workspace.write_access()?, workspace.site(), keep).await;
    answer.map_err(|error| AwsError { message: format!("{name}: {error}"), ..error })?;
    written.map_err(|error| no_room(error.into()))?;

    let spool = csv.into_inner().map_err(|error| no_room(error.into_error()))?;
    Ok(Log::new(name, Content::Spooled(spool)))
}

pub fn in_batches(pieces: Vec<LoadPart>) -> Vec<Vec<LoadPart>> {
    let mut batches: Vec<Vec<LoadPart>> = Vec::new();
    let mut weight = 0;
    for piece in pieces {
        weight += piece.weight();
        match batches.last_mut() {
            Some(batch) if weight <= BATCH_WEIGHT => batch.push(piece),
            _ => {
                weight = piece.weight();
                batches.push(vec![piece]);
            }
        }
    }
    batches
}

/// Keeps the order and stops at the first failure, because a missing piece would pass for a time without traffic.
pub async fn fetch_batch(session: &Session, workspace: &Workspace, batch: Vec<LoadPart>) -> FetchedBatch {
    let requests: Vec<_> = batch.into_iter().map(|piece| Box::pin(piece.fetch(session, workspace))).collect();
    let mut fetched = stream::iter(requests).buffered(FETCHES_AT_ONCE);
    let mut logs = Vec::new();
    while let Some(answer) = fetched.next().await {
        match answer {
            Ok(more) => logs.extend(more),
            Err(failure) => return FetchedBatch { logs, failure: Some(failure) },
        }
    }
    FetchedBatch { logs, failure: None }
}
