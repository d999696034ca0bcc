//! Reading and writing files safely: private, atomic, bounded and versioned.

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::{Failure, Problem, refuse};

/// A file could not be read or written. The message names it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::failed(error.0)
    }
}

pub fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    let what = format!("cannot {verb} {}", path.display());
    move |error| StoreError(format!("{what}: {error}"))
}

pub fn private_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

pub fn make_folder(folder: &Path) -> Result<(), StoreError> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).map_err(cannot("create", folder))
}

pub fn open_log(path: &Path) -> Result<File, StoreError> {
    private_options().append(true).create(true).open(path).map_err(cannot("write", path))
}

/// Replaces the file whole or not at all, and returns once that would survive a power cut.
pub fn replace(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<(), StoreError> {
    put(path, IfPresent::Replace, write)?;
    Ok(())
}

/// Writes the file unless it exists, and returns whether it did. Of two processes that race, only one writes it.
pub fn create(path: &Path, content: &impl serde::Serialize) -> Result<bool, StoreError> {
    put(path, IfPresent::Keep, |file| Ok(serde_json::to_writer(file, content)?))
}

#[derive(Clone, Copy)]
enum IfPresent {
    Replace,
    Keep,
}

fn put(
    path: &Path,
    if_present: IfPresent,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<bool, StoreError> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    make_folder(folder)?;
    let attempt = || {
        let new = tempfile::NamedTempFile::new_in(folder)?;
        let mut writer = BufWriter::new(new.as_file());
        write(&mut writer)?;
        writer.into_inner().map_err(io::IntoInnerError::into_error)?.sync_all()?;
        let persisted = match if_present {
            IfPresent::Replace => new.persist(path),
            IfPresent::Keep => new.persist_noclobber(path),
        };
        match persisted {
            Err(refusal) if refusal.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(refusal) => Err(refusal.error),
            Ok(_) => File::open(folder)?.sync_all().map(|()| true),
        }
    };
    attempt().map_err(cannot("write", path))
}

/// Writes to a place that the user named. `-` is stdout, and a link, a pipe or a device is written through.
pub fn write_output(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), StoreError> {
    if is_stdout(path) {
        return stream(io::stdout().lock(), write).map_err(cannot("write", Path::new("to stdout")));
    }
    if path.symlink_metadata().is_err() {
        return replace(path, |file| write(file));
    }
    // A descriptor may lead to a file that the shell holds open, which must stay the same file.
    let is_descriptor = path == "/dev/stderr" || path.starts_with("/dev/fd") || path.starts_with("/proc");
    match path.canonicalize() {
        Ok(target) if target.is_file() && !is_descriptor => replace(&target, |file| write(file)),
        _ => {
            let opened = private_options().append(true).create(true).open(path);
            opened.and_then(|file| stream(file, write)).map_err(cannot("write", path))
        }
    }
}

pub fn is_stdout(path: &Path) -> bool {
    path == "-" || path == "/dev/stdout"
}

fn stream(target: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut writer = BufWriter::new(target);
    write(&mut writer)?;
    writer.flush()
}

/// Best effort: every reader of the time has a safe answer if it is old.
pub fn touch(file: &File, now: jiff::Timestamp) {
    if let Ok(now) = now.try_into() {
        let _ = file.set_modified(now);
    }
}

pub fn modified_at(metadata: io::Result<Metadata>) -> Option<jiff::Timestamp> {
    metadata.ok()?.modified().ok()?.try_into().ok()
}

/// The numbers of the files in a folder that are called `NUMBER.EXTENSION`, each with its extension. Lowest first.
pub fn numbered_files(folder: &Path) -> Vec<(u64, String)> {
    let Ok(entries) = std::fs::read_dir(folder) else { return Vec::new() };
    let mut found = Vec::new();
    for entry in entries.flatten() {
        if let Some(name) = entry.file_name().to_str()
            && let Some((number, extension)) = name.split_once('.')
            && let Ok(number) = number.parse()
        {
            found.push((number, extension.to_owned()));
        }
    }
    found.sort_unstable();
    found
}

pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>, StoreError> {
    match std::fs::read(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        read => read.map(Some).map_err(cannot("read", path)),
    }
}

/// Reads a file that a user brings, or stdin for `-`. A BOM selects UTF-16.
pub fn read_text(path: &Path, most_bytes: u64) -> Result<String, Problem> {
    let unreadable = |error| Problem::new(cannot("read", path)(error).0);
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ if path.metadata().map_err(unreadable)?.len() > most_bytes => return Err(too_large(path, most_bytes)),
        _ => Box::new(File::open(path).map_err(unreadable)?),
    };
    let mut bytes = Vec::new();
    source.take(most_bytes + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    decode(&bytes, path, most_bytes)
}

fn too_large(path: &Path, most_bytes: u64) -> Problem {
    Problem::new(format!("{} is larger than the limit of {} MB", path.display(), most_bytes >> 20))
}

pub fn decode(bytes: &[u8], path: &Path, most_bytes: u64) -> Result<String, Problem> {
    if bytes.len() as u64 > most_bytes {
        return Err(too_large(path, most_bytes));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        let line = 1 + text.chars().take_while(|c| !['\u{fffd}', '\0'].contains(c)).filter(|c| *c == '\n').count();
        refuse!("{}:{line}: this is not UTF-8 text; save the file as UTF-8", path.display());
    }
    Ok(text.into_owned())
}

pub fn check_version(version: u64, supported: u64, path: &Path) -> Result<(), StoreError> {
    if version > supported {
        return Err(StoreError(format!(
            "{} has version {version}, and this sgtui reads up to {supported}; upgrade sgtui",
            path.display()
        )));
    }
    Ok(())
}

/// Parses JSON that has a `version` field. A newer version is named as such, whether or not it parses.
pub fn parse_versioned<T: DeserializeOwned>(
    bytes: &[u8],
    supported: u64,
    path: &Path,
    version: impl Fn(&T) -> u64,
) -> Result<T, StoreError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    match serde_json::from_slice::<T>(bytes) {
        Ok(value) => check_version(version(&value), supported, path).map(|()| value),
        Err(error) => {
            if let Ok(Versioned { version }) = serde_json::from_slice(bytes) {
                check_version(version, supported, path)?;
            }
            Err(damaged(path, &Problem::new(error.to_string())))
        }
    }
}

pub fn damaged(path: &Path, cause: &dyn std::fmt::Display) -> StoreError {
    StoreError(format!("{} is damaged ({cause}). It was left as it is: repair it or move it away", path.display()))
}
