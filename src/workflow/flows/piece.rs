//! The parts of a load, and fetching them.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use crate::aws::{AthenaQuery, Aws, StoredObject};
use crate::model::{AwsError, ErrorKind, Failure};
use crate::store::flows::{Content, Key, Layout, Log, TableName};
use crate::workflow::{Session, Workspace};

/// So many bytes of files are reduced between two saves.
const BATCH: u64 = 512 << 20;
const AT_ONCE: usize = 16;

pub enum Piece {
    Local(Box<Log>),
    Object { bucket: Arc<Bucket>, object: StoredObject, key: Key },
    Events { group: Arc<LogGroup>, seconds: Range<i64>, key: Option<Key> },
    Query(TableName, AthenaQuery),
}

pub struct Bucket {
    /// In the bucket's region.
    pub aws: Aws,
    pub name: String,
    pub format: Option<Layout>,
}

pub struct LogGroup {
    pub name: String,
    pub format: Option<Layout>,
}

impl Bucket {
    pub fn name_of(&self, object: &StoredObject) -> String {
        format!("s3://{}/{}", self.name, object.key)
    }
}

impl LogGroup {
    pub fn name_of(&self, seconds: &Range<i64>) -> String {
        let start = jiff::Timestamp::from_second(seconds.start).unwrap_or_default();
        format!("logs:{} from {}", self.name, start.strftime("%F %R UTC"))
    }
}

impl Piece {
    /// Its share of a batch. Objects are held in memory, and slices of a log group are slow to come.
    fn weight(&self) -> u64 {
        match self {
            Self::Local(log) => log.content.size(),
            Self::Object { object, .. } => 8 * object.size.max(32 << 10),
            Self::Events { .. } => BATCH / 8,
            Self::Query(..) => BATCH,
        }
    }

    async fn fetch(self, session: &Session, workspace: &Workspace) -> Result<Log, Failure> {
        let of = |name: &str, error: AwsError| Failure::from(AwsError { message: format!("{name}: {error}"), ..error });
        let no_room = |error: io::Error| Failure::failed(format!("cannot write a temporary file: {error}"));
        match self {
            Self::Local(log) => Ok(*log),
            Self::Object { bucket, object, key } => {
                let name = bucket.name_of(&object);
                let content = match bucket.aws.object(&bucket.name, &object).await {
                    Ok(bytes) => Content::Held(bytes),
                    // It is archived, gone or too large, and must not hold up the rest for ever.
                    Err(error) if error.kind == ErrorKind::Rejected => Content::Lost(error.message),
                    Err(error) => return Err(of(&name, error)),
                };
                Ok(Log { key: Some(key), format: bucket.format.clone(), ..Log::new(name, content) })
            }
            Self::Events { group, seconds, key } => {
                let (name, mut spool, mut written) =
                    (group.name_of(&seconds), Content::spool().map_err(no_room)?, Ok(()));
                let keep = |page: String| {
                    written = spool.write_all(page.as_bytes()).and(std::mem::replace(&mut written, Ok(())))
                };
                session.aws.log_events(&group.name, &seconds, keep).await.map_err(|error| of(&name, error))?;
                written.map_err(no_room)?;
                Ok(Log {
                    name,
                    key,
                    format: group.format.clone(),
                    logged: Logged::Unknown,
                    content: Content::Spooled(spool),
                })
            }
            Self::Query(table, query) => {
                let (name, mut written) = (format!("athena:{table}"), Ok(()));
                let mut csv = csv::WriterBuilder::new().flexible(true).from_writer(Content::spool().map_err(no_room)?);
                let keep =
                    |row: Vec<String>| written = csv.write_record(row).and(std::mem::replace(&mut written, Ok(())));
                session
                    .aws
                    .query(&query, &workspace.write_access()?, workspace.site(), keep)
                    .await
                    .map_err(|error| of(&name, error))?;
                written.map_err(|error| no_room(error.into()))?;
                let spool = csv.into_inner().map_err(|error| no_room(error.into_error()))?;
                Ok(Log::new(name, Content::Spooled(spool)))
            }
        }
    }
}

pub fn in_batches(pieces: Vec<Piece>) -> Vec<Vec<Piece>> {
    let (mut batches, mut weight) = (Vec::<Vec<Piece>>::new(), 0);
    for piece in pieces {
        weight += piece.weight();
        match batches.last_mut().filter(|_| weight <= BATCH) {
            Some(batch) => batch.push(piece),
            None => {
                weight = piece.weight();
                batches.push(vec![piece]);
            }
        }
    }
    batches
}

/// In order, and only up to the first failure: a hole would pass for a time without traffic.
pub async fn fetch(session: &Session, workspace: &Workspace, batch: Vec<Piece>) -> (Vec<Log>, Option<Failure>) {
    let requests = Vec::from_iter(batch.into_iter().map(|piece| Box::pin(piece.fetch(session, workspace))));
    let (mut logs, mut fetched) = (Vec::new(), stream::iter(requests).buffered(AT_ONCE));
    while let Some(log) = fetched.next().await {
        match log {
            Ok(log) => logs.push(log),
            Err(failure) => return (logs, Some(failure)),
        }
    }
    (logs, None)
}
