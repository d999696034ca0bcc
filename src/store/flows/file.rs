//! The store: a line of JSON that says what is where, then each interface's conversations and the ledger in postcard.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::ledger::{Extent, Ledger};
use crate::analysis::flows::{Conversation, Conversations, Coverage, Evidence, Observed, Outcome, Own, Tally};
use crate::model::{Interface, InterfaceId};
use crate::store::files::{self, cannot};
use crate::store::network_shapes::{InterfaceShape, each};
use crate::store::{Held, StoreError, locks};

const VERSION: u64 = 1;
const OUTCOMES: [Outcome; 3] = [Outcome::Accepted, Outcome::Rejected, Outcome::Barred];
const OWNS: [Own; 5] = [Own::Unknown, Own::Logged(0), Own::Logged(1), Own::Implied(0), Own::Implied(1)];

#[derive(Clone, Debug)]
pub struct FlowFile(pub(in crate::store) PathBuf);

#[derive(Default, Serialize, Deserialize)]
struct Header {
    version: u64,
    interfaces: BTreeMap<String, Entry>,
    roster: Vec<InterfaceShape>,
    unfinished: BTreeMap<String, Extent>,
    ledger: Part,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    spans: Vec<[u32; 2]>,
    accepts: bool,
    rejects: bool,
    skips: bool,
    part: Part,
}

/// Its offset after the header, its length and its CRC-32.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Part(u64, u64, u32);

#[derive(Serialize, Deserialize)]
struct RowShape {
    ends: [(IpAddr, u8); 2],
    port: Option<u16>,
    protocol: u8,
    outcome: usize,
    own: usize,
    records: [u32; 2],
    times: [u32; 2],
    partners: [u16; 2],
    has_more_partners: bool,
    is_sure: bool,
}

/// All of a store but its conversations.
#[derive(Default)]
pub struct Books {
    pub ledger: Ledger,
    pub roster: Vec<Interface>,
    pub unfinished: BTreeMap<String, Extent>,
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

pub fn encode(talk: &Conversation, tally: &Tally, bytes: &mut Vec<u8>) {
    let row = RowShape {
        ends: talk.ends.map(|end| (end.addr(), end.prefix_len())),
        port: talk.port,
        protocol: talk.protocol,
        outcome: OUTCOMES.iter().position(|outcome| *outcome == talk.outcome).unwrap_or_default(),
        own: OWNS.iter().position(|own| *own == talk.own).unwrap_or_default(),
        records: tally.records,
        times: [tally.first, tally.last],
        partners: tally.partners,
        has_more_partners: tally.has_more_partners,
        is_sure: tally.is_sure,
    };
    bytes.extend_from_slice(postcard::to_slice(&row, &mut [0; 96]).map(|row| &*row).unwrap_or_default());
}

/// In order, and each once: those that were folded may have been written several times.
fn decode(mut bytes: &[u8]) -> Option<Conversations> {
    let mut rows = Conversations::new();
    while !bytes.is_empty() {
        let row: RowShape;
        (row, bytes) = postcard::take_from_bytes(bytes).ok()?;
        let RowShape { port, protocol, records, times: [first, last], partners, has_more_partners, is_sure, .. } = row;
        let [one, other] = row.ends.map(|(address, length)| IpNet::new(address, length).ok());
        let talk = Conversation {
            ends: [one?, other?],
            port,
            protocol,
            outcome: *OUTCOMES.get(row.outcome)?,
            own: *OWNS.get(row.own)?,
        };
        rows.push((talk, Tally { records, first, last, partners, has_more_partners, is_sure }));
    }
    rows.sort_unstable_by_key(|(talk, _)| *talk);
    rows.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1.add(&next.1)).is_some());
    Some(rows)
}

/// The file is not held open, since a fleet has one for each site.
fn read_part<T>(
    path: &Path,
    start: u64,
    Part(offset, length, crc): Part,
    decode: impl Fn(&[u8]) -> Option<T>,
) -> Result<T, StoreError> {
    let read = || {
        let (mut file, mut bytes) = (File::open(path)?, Vec::with_capacity(length.min(1 << 24) as usize));
        file.seek(SeekFrom::Start(start.saturating_add(offset)))?;
        file.take(length).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = read().map_err(cannot("read", path))?;
    (checksum(&bytes) == crc).then(|| decode(&bytes)).flatten().ok_or_else(|| {
        StoreError(format!(
            "{} has just changed, or is damaged; if this stays, run sgtui flows clear and load again",
            path.display()
        ))
    })
}

impl FlowFile {
    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    pub(super) fn lock(&self) -> Result<Held, StoreError> {
        let busy =
            || StoreError("another sgtui is loading flow logs for this account and region; wait for it".to_owned());
        locks::take(&self.0.with_extension("lock"), Duration::from_secs(2))?.ok_or_else(busy)
    }

    /// With its length, and a checksum that changes whenever the store does.
    fn header(&self) -> Result<Option<(Header, u64, u32)>, StoreError> {
        let mut line = Vec::new();
        match File::open(&self.0).and_then(|file| BufReader::new(file).read_until(b'\n', &mut line)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            read => read.map_err(cannot("read", &self.0))?,
        };
        let header = files::parse_versioned(&line, VERSION, &self.0, |header: &Header| header.version)?;
        Ok(Some((header, line.len() as u64, checksum(&line))))
    }

    fn evidence(&self, header: Header, start: u64, stamp: u32) -> Evidence {
        let path = Arc::<Path>::from(self.0.as_path());
        let observed = |(id, Entry { spans, accepts, rejects, skips, part }): (String, Entry)| {
            let (path, coverage) =
                (path.clone(), Coverage { spans, has_accepts: accepts, has_rejects: rejects, has_skips: skips });
            let conversations = Box::new(move || read_part(&path, start, part, decode).map_err(|error| error.0));
            (InterfaceId::new(id), Observed { coverage, conversations })
        };
        Evidence {
            interfaces: each(header.interfaces, observed),
            roster: each(header.roster, Interface::from),
            unfinished: header.unfinished.into_keys().collect(),
            stamp,
        }
    }

    /// `None` if nothing has been loaded.
    pub fn read(&self) -> Result<Option<Evidence>, StoreError> {
        let evidence = self.header()?.map(|(header, start, stamp)| self.evidence(header, start, stamp));
        Ok(evidence.filter(|evidence| !evidence.interfaces.is_empty()))
    }

    pub(super) fn books(&self) -> Result<Books, StoreError> {
        let Some((header, start, _)) = self.header()? else { return Ok(Books::default()) };
        let ledger = read_part(&self.0, start, header.ledger, |bytes| postcard::from_bytes(bytes).ok())?;
        Ok(Books { ledger, roster: each(header.roster, Interface::from), unfinished: header.unfinished })
    }

    /// Says whether there was anything. An empty store is left, so that the demo does not fill it again.
    pub fn clear(&self) -> Result<bool, StoreError> {
        let (_held, had_any) = (self.lock()?, !matches!(self.read(), Ok(None)));
        self.write(&Books::default(), Vec::new()).map(|()| had_any)
    }

    pub(super) fn write(
        &self,
        books: &Books,
        interfaces: Vec<(InterfaceId, Coverage, Vec<u8>)>,
    ) -> Result<(), StoreError> {
        let (mut parts, mut end) = (Vec::new(), 0);
        let mut place = |bytes: Vec<u8>| {
            let part = Part(end, bytes.len() as u64, checksum(&bytes));
            end += part.1;
            parts.push(bytes);
            part
        };
        let entry = |(id, coverage, bytes): (InterfaceId, Coverage, Vec<u8>)| {
            let Coverage { spans, has_accepts: accepts, has_rejects: rejects, has_skips: skips } = coverage;
            (id.to_string(), Entry { spans, accepts, rejects, skips, part: place(bytes) })
        };
        let header = Header {
            version: VERSION,
            interfaces: each(interfaces, entry),
            roster: each(books.roster.iter().cloned(), InterfaceShape::from),
            unfinished: books.unfinished.clone(),
            ledger: place(
                postcard::to_stdvec(&books.ledger).map_err(io::Error::other).map_err(cannot("write", &self.0))?,
            ),
        };
        files::replace(&self.0, |file| {
            serde_json::to_writer(&mut *file, &header)?;
            file.write_all(b"\n")?;
            parts.iter().try_for_each(|part| file.write_all(part))
        })
    }
}
