//! The store: a short line of JSON that says what is where, and then parts that are each read only when needed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ledger::{LoadLedger, LogExtent};
use super::{rows, version_1};
use crate::analysis::flows::ages::{Age, AgeKey, Ages};
use crate::analysis::flows::hours::second_of;
use crate::analysis::flows::{Coverage, Evidence, Hours, InterfaceLogs, LazyEvidence, Window, instant};
use crate::model::{Interface, InterfaceId};
use crate::store::files::{self, cannot};
use crate::store::network_shapes::{InterfaceShape, each};
use crate::store::{FileLock, StoreError, locks};

const VERSION: u64 = 2;

/// The path of one site's store.
#[derive(Clone, Debug)]
pub struct FlowFile(pub(in crate::store) PathBuf);

#[derive(Serialize, Deserialize)]
struct FlowHeaderShape {
    version: u64,
    /// The length of all the parts together.
    length: u64,
    interface_count: usize,
    /// The first and the last second that was observed, and the number of hours.
    window: Option<[u32; 3]>,
    unfinished: BTreeMap<String, LogExtent>,
    formats: Vec<UsedFormat>,
    trail_read_at: Option<u32>,
    index: FilePart,
    roster: FilePart,
    ages: FilePart,
    ledger: FilePart,
}

/// The format with which a flow log has written to a log group. AWS forgets it when the flow log is deleted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UsedFormat {
    pub log_group: String,
    /// When the flow log was created, in Unix seconds.
    pub since: i64,
    pub fields: String,
}

/// Where a part of the file is: its offset after the header, its length and its CRC-32.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FilePart(u64, u64, u32);

/// One interface, and where its conversations are.
pub struct InterfaceEntry {
    pub id: InterfaceId,
    pub coverage: Coverage,
    pub part: FilePart,
}

#[derive(Serialize, Deserialize)]
struct InterfaceEntryShape {
    id: String,
    observed: Vec<[u32; 2]>,
    uncounted: Vec<[u32; 2]>,
    last_skip: Option<u32>,
    accepts: bool,
    rejects: bool,
    part: FilePart,
}

/// The subject, the second and whether that is a date.
type AgeShape = ([u8; 8], u32, bool);

/// Everything in a store except the coverage and the conversations of its interfaces.
#[derive(Default)]
pub struct StoreMetadata {
    pub ledger: LoadLedger,
    pub roster: Vec<Interface>,
    pub unfinished: BTreeMap<String, LogExtent>,
    pub ages: Ages,
    pub formats: Vec<UsedFormat>,
}

/// Reads the parts of a store.
pub struct PartReader {
    file: File,
    path: Arc<Path>,
    /// Where the header ends.
    start: u64,
}

/// A store that is open, with everything but the conversations and the ledger.
pub struct OpenStore {
    pub parts: PartReader,
    pub entries: Vec<InterfaceEntry>,
    metadata: StoreMetadata,
    ledger: FilePart,
    version: u64,
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

fn damaged(path: &Path) -> StoreError {
    StoreError(format!(
        "{} is damaged, or has just changed; if this stays, run sgtui flows clear and load the logs again",
        path.display()
    ))
}

impl PartReader {
    fn open(path: Arc<Path>, start: u64) -> Result<Self, StoreError> {
        Ok(Self { file: File::open(&path).map_err(cannot("read", &path))?, path, start })
    }

    pub fn bytes(&self, FilePart(offset, length, crc): FilePart) -> Result<Vec<u8>, StoreError> {
        let size = self.file.metadata().map_err(cannot("read", &self.path))?.len();
        let position = self.start.saturating_add(offset);
        if position.saturating_add(length) > size {
            return Err(damaged(&self.path));
        }
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, position).map_err(cannot("read", &self.path))?;
        if checksum(&bytes) == crc { Ok(bytes) } else { Err(damaged(&self.path)) }
    }

    pub fn decode<T>(&self, part: FilePart, decode: impl Fn(&[u8]) -> Option<T>) -> Result<T, StoreError> {
        decode(&self.bytes(part)?).ok_or_else(|| damaged(&self.path))
    }
}

impl OpenStore {
    fn into_evidence(self) -> Evidence {
        let mut interfaces = Vec::new();
        for InterfaceEntry { id, coverage, part } in self.entries {
            let path = Arc::clone(&self.parts.path);
            let start = self.parts.start;
            // The file is not held open, since a fleet has one for each site.
            let read = move || PartReader::open(Arc::clone(&path), start)?.decode(part, rows::decode);
            let conversations = Box::new(move || read().map_err(|error| error.0));
            interfaces.push((id, InterfaceLogs { coverage, conversations }));
        }
        let StoreMetadata { roster, unfinished, ages, .. } = self.metadata;
        Evidence {
            interfaces: interfaces.into_iter().collect(),
            known_interfaces: roster,
            unfinished: unfinished.into_keys().collect(),
            ages,
        }
    }
}

impl FlowFile {
    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    pub(super) fn lock(&self) -> Result<FileLock, StoreError> {
        let busy =
            || StoreError("another sgtui is loading flow logs for this account and region; wait for it".to_owned());
        locks::take(&self.0.with_extension("lock"), Duration::from_secs(2))?.ok_or_else(busy)
    }

    fn open(&self) -> Result<Option<BufReader<File>>, StoreError> {
        match File::open(&self.0) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            opened => Ok(Some(BufReader::new(opened.map_err(cannot("read", &self.0))?))),
        }
    }

    fn first_line(&self, reader: &mut BufReader<File>) -> Result<Vec<u8>, StoreError> {
        let mut line = Vec::new();
        reader.read_until(b'\n', &mut line).map_err(cannot("read", &self.0))?;
        if line.ends_with(b"\n") { Ok(line) } else { Err(damaged(&self.0)) }
    }

    fn header(&self, line: &[u8], file: &File) -> Result<FlowHeaderShape, StoreError> {
        let header = files::parse_versioned(line, VERSION, &self.0, |header: &FlowHeaderShape| header.version)?;
        let size = file.metadata().map_err(cannot("read", &self.0))?.len();
        if size < header.length.saturating_add(line.len() as u64) {
            return Err(damaged(&self.0));
        }
        Ok(header)
    }

    pub(super) fn contents(&self) -> Result<Option<OpenStore>, StoreError> {
        let Some(mut reader) = self.open()? else { return Ok(None) };
        let line = self.first_line(&mut reader)?;
        let parts = PartReader { file: reader.into_inner(), path: self.0.as_path().into(), start: line.len() as u64 };
        if line.starts_with(version_1::START) {
            return self.contents_of_version_1(&line, parts).map(Some);
        }

        let header = self.header(&line, &parts.file)?;
        let index: Vec<InterfaceEntryShape> = parts.decode(header.index, |bytes| postcard::from_bytes(bytes).ok())?;
        let roster: Vec<InterfaceShape> = parts.decode(header.roster, |bytes| serde_json::from_slice(bytes).ok())?;
        let ages: Vec<AgeShape> = parts.decode(header.ages, |bytes| postcard::from_bytes(bytes).ok())?;
        let age = |(subject, since, is_dated)| (AgeKey(u64::from_le_bytes(subject)), Age { since, is_dated });
        let metadata = StoreMetadata {
            ledger: LoadLedger::default(),
            roster: each(roster, Interface::from),
            unfinished: header.unfinished,
            ages: Ages { subjects: each(ages, age), trail_read_at: header.trail_read_at },
            formats: header.formats,
        };
        Ok(Some(OpenStore {
            parts,
            entries: each(index, InterfaceEntry::from),
            metadata,
            ledger: header.ledger,
            version: VERSION,
        }))
    }

    fn contents_of_version_1(&self, first_line: &[u8], parts: PartReader) -> Result<OpenStore, StoreError> {
        let header =
            files::parse_versioned(first_line, 1, &self.0, |header: &version_1::FlowHeaderV1Shape| header.version)?;
        let roster = each(header.roster, Interface::from);
        let metadata = StoreMetadata { roster, unfinished: header.unfinished, ..StoreMetadata::default() };
        let entries = each(header.interfaces, version_1::entry);
        Ok(OpenStore { parts, entries, metadata, ledger: header.ledger, version: 1 })
    }

    /// `None` if nothing has been loaded. It reads only the start of the file.
    pub fn read(&self) -> Result<Option<LazyEvidence>, StoreError> {
        let Some(mut reader) = self.open()? else { return Ok(None) };
        let start = reader.fill_buf().map_err(cannot("read", &self.0))?;
        let stamp = checksum(start);
        if start.starts_with(version_1::START_IF_EMPTY) {
            return Ok(None);
        }

        let window = if start.starts_with(version_1::START) {
            None
        } else {
            let line = self.first_line(&mut reader)?;
            let header = self.header(&line, reader.get_ref())?;
            if header.interface_count == 0 {
                return Ok(None);
            }
            header.window.map(|[from, to, hours]| Window { from: instant(from), to: instant(to), hours })
        };
        let file = self.clone();
        let whole = move || file.evidence().map_err(|error| error.0);
        Ok(Some(LazyEvidence { window, stamp, whole: LazyLock::new(Box::new(whole)) }))
    }

    pub(super) fn evidence(&self) -> Result<Evidence, StoreError> {
        Ok(self.contents()?.map(OpenStore::into_evidence).unwrap_or_default())
    }

    pub(super) fn metadata(&self) -> Result<StoreMetadata, StoreError> {
        let Some(OpenStore { parts, metadata, ledger, version, .. }) = self.contents()? else {
            return Ok(StoreMetadata::default());
        };
        let mut ledger: LoadLedger = parts.decode(ledger, |bytes| postcard::from_bytes(bytes).ok())?;
        if version == 1 {
            // Version 1 did not count observed hours, so its logs have to be read again.
            ledger.forget_logs();
        }
        Ok(StoreMetadata { ledger, ..metadata })
    }

    /// Empties the store, and returns whether it had any evidence. The file stays, so that the demo does not fill it
    /// again.
    pub fn clear(&self) -> Result<bool, StoreError> {
        let _held = self.lock()?;
        let had_any = !matches!(self.read(), Ok(None));
        // The interfaces, the rule ages and the formats are not traffic, and could not be read again.
        let StoreMetadata { roster, ages, formats, .. } = self.metadata().unwrap_or_default();
        self.write(&StoreMetadata { roster, ages, formats, ..StoreMetadata::default() }, Vec::new())?;
        Ok(had_any)
    }

    pub(super) fn write(
        &self,
        metadata: &StoreMetadata,
        interfaces: Vec<(InterfaceId, Coverage, Vec<u8>)>,
    ) -> Result<(), StoreError> {
        let (header, parts) = lay_out(metadata, interfaces).map_err(cannot("write", &self.0))?;
        files::replace(&self.0, |file| {
            serde_json::to_writer(&mut *file, &header)?;
            file.write_all(b"\n")?;
            for part in &parts {
                file.write_all(part)?;
            }
            Ok(())
        })
    }
}

fn lay_out(
    metadata: &StoreMetadata,
    interfaces: Vec<(InterfaceId, Coverage, Vec<u8>)>,
) -> io::Result<(FlowHeaderShape, Vec<Vec<u8>>)> {
    let mut parts = Vec::new();
    let mut length = 0;
    let mut append = |bytes: Vec<u8>| {
        let part = FilePart(length, bytes.len() as u64, checksum(&bytes));
        length += part.1;
        parts.push(bytes);
        part
    };

    let window = Hours::union(interfaces.iter().map(|(_, coverage, _)| coverage.extent())).window();
    let mut entries = Vec::new();
    for (id, coverage, bytes) in interfaces {
        entries.push(InterfaceEntryShape::from(InterfaceEntry { id, coverage, part: append(bytes) }));
    }
    let ages: Vec<AgeShape> =
        each(&metadata.ages.subjects, |(subject, age)| (subject.0.to_le_bytes(), age.since, age.is_dated));
    let roster: Vec<InterfaceShape> = each(metadata.roster.iter().cloned(), InterfaceShape::from);

    let header = FlowHeaderShape {
        version: VERSION,
        interface_count: entries.len(),
        window: window.map(|window| [second_of(window.from), second_of(window.to), window.hours]),
        unfinished: metadata.unfinished.clone(),
        formats: metadata.formats.clone(),
        trail_read_at: metadata.ages.trail_read_at,
        index: append(postcard::to_stdvec(&entries).map_err(io::Error::other)?),
        roster: append(serde_json::to_vec(&roster)?),
        ages: append(postcard::to_stdvec(&ages).map_err(io::Error::other)?),
        ledger: append(postcard::to_stdvec(&metadata.ledger).map_err(io::Error::other)?),
        length,
    };
    Ok((header, parts))
}

impl From<InterfaceEntry> for InterfaceEntryShape {
    fn from(InterfaceEntry { id, coverage, part }: InterfaceEntry) -> Self {
        Self {
            id: id.to_string(),
            observed: coverage.observed.spans().to_vec(),
            uncounted: coverage.uncounted.spans().to_vec(),
            last_skip: coverage.last_skip,
            accepts: coverage.has_accepts,
            rejects: coverage.has_doubtful_rejects,
            part,
        }
    }
}

impl From<InterfaceEntryShape> for InterfaceEntry {
    fn from(shape: InterfaceEntryShape) -> Self {
        let coverage = Coverage {
            observed: Hours::from_spans(shape.observed),
            uncounted: Hours::from_spans(shape.uncounted),
            last_skip: shape.last_skip,
            has_accepts: shape.accepts,
            has_doubtful_rejects: shape.rejects,
        };
        Self { id: InterfaceId::new(shape.id), coverage, part: shape.part }
    }
}
