//! One run's journal: an append-only file of JSON lines, synced before anything that it announces is sent.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::files::{self, cannot};
use super::relied::ReliedShape;
use super::shapes::{ChangeShape, EditShape, SiteShape, is_default};
use super::{StoreError, locks};
use crate::engine::revert::Outlook;
use crate::engine::{Change, Changeset};
use crate::model::{AccountId, FleetRunId, RunId, Site};
use crate::rollout::{Entry, Hold, Line, Purpose, Recorded, Run, Step};

const VERSION: u64 = 2;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u64,
    run: String,
    started: Timestamp,
    actor: String,
    #[serde(flatten)]
    site: SiteShape,
    reason: Option<String>,
    digest: String,
    confirm_seconds: Option<i64>,
    #[serde(flatten)]
    relied: ReliedShape,
    #[serde(default, skip_serializing_if = "is_default")]
    revert_has_gap: bool,
    reverts: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fleet_run: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    blind: bool,
    unstaged: Vec<EditShape>,
    steps: Vec<StepShape>,
}

#[derive(Serialize, Deserialize)]
struct StepShape {
    action: String,
    body: String,
    /// The ID of the resource, of whatever kind.
    group: String,
    group_name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    effects: Vec<ChangeShape>,
}

impl From<&Run> for Header {
    fn from(run: &Run) -> Self {
        let step = |step: &Step| StepShape {
            action: step.action.clone(),
            body: step.body.clone(),
            group: step.resource.to_string(),
            group_name: step.name.clone(),
            label: (step.label != step.name).then(|| step.label.clone()),
            effects: step.effects.iter().map(Into::into).collect(),
        };
        let outlook = run.hold.as_ref().map(|hold| &hold.outlook);
        let relied = outlook.into_iter().flat_map(|outlook| &outlook.relied);
        Self {
            version: VERSION,
            run: run.id.to_string(),
            started: run.started,
            actor: run.actor.clone(),
            site: (&run.site).into(),
            reason: run.reason.clone(),
            digest: run.digest.clone(),
            confirm_seconds: run.hold.as_ref().map(|hold| hold.window.as_secs()),
            relied: ReliedShape::new(relied),
            revert_has_gap: outlook.is_some_and(|outlook| outlook.has_gap),
            reverts: run.reverts().map(|of| of.to_string()),
            blind: run.is_blind,
            fleet_run: run.fleet.map(|fleet| fleet.0),
            unstaged: if let Purpose::Alone(edits) = &run.purpose {
                edits.edits().map(Into::into).collect()
            } else {
                Vec::new()
            },
            steps: run.steps.iter().map(step).collect(),
        }
    }
}

impl Header {
    fn read(self, id: RunId, site: &Site) -> Run {
        let step = |StepShape { action, body, group, group_name: name, label, effects }| {
            let effects: Vec<Change> = effects.into_iter().map(|effect| effect.read(&group)).collect();
            let resource = effects.first().map(Change::resource).unwrap_or_default();
            Step {
                action,
                body,
                resource,
                label: label.unwrap_or_else(|| name.clone()),
                name,
                effects,
                ..Step::default()
            }
        };
        let relied = self.relied.read();
        // Version 1 promised a revert whatever order that takes.
        let outlook = Outlook { relied, has_gap: self.revert_has_gap || self.version == 1 };
        let mut run = Run::default();
        run.id = id;
        run.started = self.started;
        run.actor = self.actor;
        run.reason = self.reason;
        run.digest = self.digest;
        run.site = Site::new(AccountId::new(self.site.account), &self.site.region, site.endpoint.as_deref());
        run.hold = self.confirm_seconds.map(|seconds| Hold { window: SignedDuration::from_secs(seconds), outlook });
        run.steps = self.steps.into_iter().map(step).collect();
        run.is_blind = self.blind;
        run.fleet = self.fleet_run.map(FleetRunId);
        run.purpose = match self.reverts.and_then(|of| of.parse().ok()) {
            Some(of) => Purpose::Revert(RunId(of)),
            None if self.unstaged.is_empty() => Purpose::Staged,
            None => Purpose::Alone(self.unstaged.into_iter().map(Into::into).collect::<Changeset>()),
        };
        run
    }
}

/// Returns the journal's length.
pub fn create(path: &Path, run: &Run) -> Result<u64, StoreError> {
    let mut line = serde_json::to_vec(&Header::from(run)).map_err(|error| cannot("write", path)(error.into()))?;
    line.push(b'\n');
    files::replace(path, |file| file.write_all(&line))?;
    Ok(line.len() as u64)
}

/// A torn last line was never synced, so nothing was done on the strength of it.
fn whole_lines(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memrchr(b'\n', bytes).map_or(0, |last| last + 1)]
}

fn split(bytes: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    bytes.split(|byte| *byte == b'\n').zip(1..).filter(|(line, _)| !line.trim_ascii().is_empty())
}

pub fn read(path: &Path, id: RunId, site: &Site) -> Result<Run, StoreError> {
    let bytes = std::fs::read(path).map_err(cannot("read", path))?;
    let whole = whole_lines(&bytes);
    let mut lines = split(whole_lines(&bytes));
    let first = lines.next().map_or(&[][..], |(line, _)| line);
    let header = files::parse_versioned(first, VERSION, path, |header: &Header| header.version)?;
    // Version 1 does not name the endpoint.
    if header.version > 1 {
        header.site.check(site, path)?;
    }
    let mut run = header.read(id, site);
    for (line, number) in lines {
        let folded = serde_json::from_slice(line).ok().and_then(|line| run.fold(line));
        folded.ok_or_else(|| files::damaged(path, &format!("line {number} is no event")))?;
    }
    run.length = whole.len() as u64;
    Ok(run)
}

/// The whole lines from byte `from` on, and where they end.
fn lines_from(mut file: &File, from: u64) -> io::Result<(Vec<Line>, u64)> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(from))?;
    file.read_to_end(&mut bytes)?;
    let whole = whole_lines(&bytes);
    let lines = split(whole).map(|(line, _)| serde_json::from_slice(line)).collect::<Result<_, _>>()?;
    Ok((lines, from + whole.len() as u64))
}

pub fn look(path: &Path, from: u64) -> Recorded {
    match File::open(path).and_then(|file| lines_from(&file, from)) {
        Ok((lines, length)) => Recorded { lines, length, result: Ok(()) },
        Err(error) => Recorded { lines: Vec::new(), length: from, result: Err(cannot("read", path)(error).into()) },
    }
}

/// Returns once the entries are on disk, with whatever others wrote before them.
pub fn append(path: &Path, from: u64, entries: Vec<Entry>, at: Timestamp) -> Recorded {
    let lines: Vec<Line> = entries.into_iter().map(|entry| Line { at, entry }).collect();
    let written = if lines.is_empty() { Ok(()) } else { write(path, from, &lines, at) };
    let mut recorded = look(path, from);
    if let Err(error) = written {
        recorded.lines.extend(lines.into_iter().filter(|line| line.entry.is_news()));
        recorded.result = Err(cannot("write", path)(error).into());
    }
    recorded
}

fn write(path: &Path, from: u64, lines: &[Line], at: Timestamp) -> io::Result<()> {
    let mut bytes = Vec::new();
    for line in lines {
        serde_json::to_writer(&mut bytes, line)?;
        bytes.push(b'\n');
    }
    let mut file = File::options().read(true).append(true).open(path)?;
    // A process that was stopped must not hold up a revert. Appending is safe without the lock, and cutting is not.
    let may_cut = locks::within(Duration::from_secs(2), || file.try_lock())?;
    let (_, length) = lines_from(&file, from)?;
    let cut = |file: &File| if may_cut && file.metadata()?.len() > length { file.set_len(length) } else { Ok(()) };
    cut(&file)?;
    // A part of a line would spoil the next one, if the disk has room again by then.
    file.write_all(&bytes).and_then(|()| file.sync_data()).inspect_err(|_| drop(cut(&file)))?;
    // Which journals are recent is told by this, so it goes by the same clock as their lines.
    files::touch(&file, at);
    Ok(())
}
