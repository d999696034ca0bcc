//! The logs that a load is given, and how one that was read before is known again.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::Layout;
use crate::model::{Problem, refuse};
use crate::store::files::cannot;

pub const GZIP: &[u8] = &[0x1f, 0x8b];
const STDIN: &str = "stdin";
/// How many bytes at each end of a file go into its identity.
const IDENTITY_BYTES: u64 = 4096;

/// One file, object or stream of records to load.
pub struct Log {
    pub name: String,
    /// The same only for the same bytes. Without one it is read each time.
    pub key: Option<LogKey>,
    /// The format to use if the log has no header.
    pub format: Option<Layout>,
    pub fallback: Fallback,
    pub logged: LoggedTraffic,
    pub content: Content,
}

/// For the lines of a log without a header that its own format does not fit.
#[derive(Clone, Default)]
pub struct Fallback {
    /// To try in turn.
    pub formats: Arc<[Layout]>,
    /// A flow log that has been deleted may have written some, in a format that nobody knows any more.
    pub may_be_forgotten: bool,
}

/// What the flow log behind some records was set to capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoggedTraffic {
    /// With or without the rejected traffic.
    AcceptedTraffic,
    RejectsOnly,
    Unknown,
}

/// A file that has no name. A stream is kept in one, since a log may be read twice.
pub type Spool = File;

/// Where the bytes of a log are.
pub enum Content {
    Path(PathBuf),
    Held(Bytes),
    Spooled(Spool),
    /// The log could not be fetched, for this reason.
    Lost(String),
}

/// A hash by which a log that was loaded before is recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LogKey(pub(super) u64);

impl LogKey {
    pub fn of(identity: impl AsRef<[u8]>, format: Option<&Layout>) -> Self {
        let digest =
            Sha256::new().chain_update(identity).chain_update(format.map(Layout::signature).unwrap_or_default());
        Self(digest.finalize().first_chunk().copied().map_or(0, u64::from_le_bytes))
    }
}

impl Log {
    pub fn new(name: String, content: Content) -> Self {
        Self { name, key: None, format: None, fallback: Fallback::default(), logged: LoggedTraffic::Unknown, content }
    }

    pub(super) fn is_stream(&self) -> bool {
        self.name == STDIN || self.name.starts_with("/dev/")
    }
}

impl Content {
    pub fn spool() -> io::Result<Spool> {
        tempfile::tempfile()
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Path(path) => path.metadata().map_or(0, |meta| meta.len()),
            Self::Held(bytes) => bytes.len() as u64,
            Self::Lost(_) => 0,
            Self::Spooled(file) => file.metadata().map_or(0, |meta| meta.len()),
        }
    }
}

/// A gzip file ends in a checksum, so its start and its end identify it. Any other file may have changed in the middle,
/// so its path and modification time count too.
fn identity(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let mut identity = Vec::new();
    let meta = file.metadata()?;
    (&file).take(IDENTITY_BYTES).read_to_end(&mut identity)?;
    file.seek(SeekFrom::Start(meta.len().saturating_sub(IDENTITY_BYTES)))?;
    file.take(IDENTITY_BYTES).read_to_end(&mut identity)?;
    let changed = if identity.starts_with(GZIP) { None } else { Some((path, meta.modified()?)) };
    identity.extend(format!("{} {changed:?}", meta.len()).bytes());
    Ok(identity)
}

/// A file, every file under a folder but the hidden ones, or stdin for `-`.
pub fn logs_at(path: &Path, format: Option<&Layout>) -> Result<Vec<Log>, Problem> {
    let unreadable = |error| Problem::new(cannot("read", path)(error).0);
    let spooled = |name: String, stream: &mut dyn Read| {
        let mut file = Content::spool()?;
        io::copy(stream, &mut file)?;
        Ok(vec![Log { format: format.cloned(), ..Log::new(name, Content::Spooled(file)) }])
    };
    if path == "-" {
        return spooled(STDIN.to_owned(), &mut io::stdin()).map_err(unreadable);
    }
    let meta = path.metadata().map_err(unreadable)?;
    if !meta.is_file() && !meta.is_dir() {
        let mut pipe = File::open(path).map_err(unreadable)?;
        return spooled(path.display().to_string(), &mut pipe).map_err(unreadable);
    }

    let root = std::path::absolute(path).map_err(unreadable)?;
    let walk = walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name();
    let is_shown =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut logs = Vec::new();
    for entry in walk.into_iter().filter_entry(is_shown) {
        let entry = entry.map_err(|error| Problem::new(format!("cannot read {}: {error}", path.display())))?;
        if entry.file_type().is_file() {
            let key = identity(entry.path()).ok().map(|identity| LogKey::of(identity, format));
            let name = entry.path().display().to_string();
            logs.push(Log { key, format: format.cloned(), ..Log::new(name, Content::Path(entry.into_path())) });
        }
    }
    if logs.is_empty() {
        refuse!("there are no files in {}", path.display());
    }
    Ok(logs)
}
