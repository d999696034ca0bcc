//! Journals: one append-only file of JSON lines for each run, synced before anything that it announces is sent.
//!
//! Beside a run that still needs attention lies an empty `.open` file, so starting up never reads old journals.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::files::{self, cannot};
use super::shapes::{ChangeShape, EditShape};
use super::{Event, Run, Step, StoreError};
use crate::model::GroupId;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u64,
    run: String,
    started: Timestamp,
    actor: String,
    account: String,
    region: String,
    reason: Option<String>,
    digest: String,
    confirm_seconds: Option<i64>,
    reverts: Option<String>,
    unstaged: Vec<EditShape>,
    steps: Vec<StepShape>,
}

#[derive(Serialize, Deserialize)]
struct StepShape {
    action: String,
    body: String,
    group: String,
    group_name: String,
    effects: Vec<ChangeShape>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    at: Timestamp,
    #[serde(flatten)]
    event: Event,
}

impl From<&Run> for Header {
    fn from(run: &Run) -> Self {
        let step = |step: &Step| StepShape {
            action: step.action.clone(),
            body: step.body.clone(),
            group: step.group.to_string(),
            group_name: step.group_name.clone(),
            effects: step.effects.iter().map(Into::into).collect(),
        };
        Self {
            version: VERSION,
            run: run.id.clone(),
            started: run.started,
            actor: run.actor.clone(),
            account: run.account.clone(),
            region: run.region.clone(),
            reason: run.reason.clone(),
            digest: run.digest.clone(),
            confirm_seconds: run.confirm_within.map(|window| window.as_secs()),
            reverts: run.reverts.clone(),
            unstaged: run.unstaged.edits().map(Into::into).collect(),
            steps: run.steps.iter().map(step).collect(),
        }
    }
}

impl From<Header> for Run {
    fn from(header: Header) -> Self {
        let step = |StepShape { action, body, group, group_name, effects }| Step {
            action,
            body,
            group: GroupId::new(group),
            group_name,
            effects: effects.into_iter().map(Into::into).collect(),
            ..Step::default()
        };
        let Header { run: id, started, actor, account, region, reason, digest, reverts, .. } = header;
        Self {
            confirm_within: header.confirm_seconds.map(SignedDuration::from_secs),
            unstaged: header.unstaged.into_iter().map(Into::into).collect(),
            steps: header.steps.into_iter().map(step).collect(),
            ..Self { id, started, actor, account, region, reason, digest, reverts, ..Self::default() }
        }
    }
}

/// The folder of journals. Runs are numbered from 1.
#[derive(Clone, Debug)]
pub struct Runs(pub(super) PathBuf);

impl Runs {
    fn path(&self, id: &str) -> PathBuf {
        self.0.join(format!("{id}.jsonl"))
    }

    fn numbers(&self, extension: &str) -> Vec<u64> {
        let names = std::fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let mut numbers: Vec<u64> =
            names.filter_map(|name| name.to_str()?.strip_suffix(extension)?.parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }

    /// Oldest first.
    pub fn ids(&self) -> Vec<String> {
        self.numbers(".jsonl").iter().map(ToString::to_string).collect()
    }

    /// The runs that may need recovery, or wait to be kept.
    pub fn open_ids(&self) -> Vec<String> {
        self.numbers(".open").iter().map(ToString::to_string).filter(|id| self.path(id).exists()).collect()
    }

    pub fn read(&self, id: &str) -> Result<Run, StoreError> {
        read(&self.path(id)).map(|(run, _)| run)
    }

    /// Gives the run the next number. The caller holds the apply lock.
    pub fn begin(&self, mut run: Run) -> Result<Journal, StoreError> {
        run.id = (self.numbers(".jsonl").last().unwrap_or(&0) + 1).to_string();
        let path = self.path(&run.id);
        files::open_lock(&path.with_extension("open"))?;
        files::replace(&path, |file| {
            serde_json::to_writer(&mut *file, &Header::from(&run))?;
            file.write_all(b"\n")
        })?;
        Ok(Journal { file: files::open_log(&path)?, path, run })
    }

    /// Opens a journal to add to it. The caller holds the apply lock.
    pub fn reopen(&self, id: &str) -> Result<Journal, StoreError> {
        let path = self.path(id);
        let (run, whole_bytes) = read(&path)?;
        let file = files::open_log(&path)?;
        // A torn last line was never synced, so nothing was done on the strength of it.
        file.set_len(whole_bytes).map_err(cannot("write", &path))?;
        Ok(Journal { file, path, run })
    }
}

/// The run, and the length of its whole lines.
fn read(path: &Path) -> Result<(Run, u64), StoreError> {
    let bytes = std::fs::read(path).map_err(cannot("read", path))?;
    let whole = &bytes[..bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1)];
    let mut lines = whole.split(|byte| *byte == b'\n').zip(1..).filter(|(line, _)| !line.trim_ascii().is_empty());
    let first = lines.next().map_or(&[][..], |(line, _)| line);
    let mut run = Run::from(files::parse_versioned(first, VERSION, path, |header: &Header| header.version)?);
    for (line, number) in lines {
        let folded = serde_json::from_slice(line).ok().and_then(|Entry { at, event }| run.fold(at, event));
        folded.ok_or_else(|| files::damaged(path, &format!("line {number} is no event")))?;
    }
    Ok((run, whole.len() as u64))
}

pub struct Journal {
    file: File,
    path: PathBuf,
    run: Run,
}

impl Journal {
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Returns once the events are on disk.
    pub fn record(&mut self, events: impl IntoIterator<Item = Event>) -> Result<(), StoreError> {
        let at = Timestamp::now();
        let entries: Vec<Entry> = events.into_iter().map(|event| Entry { at, event }).collect();
        let written = self.append(&entries).map_err(cannot("write", &self.path));
        // What happened is true whether or not it could be written. What was only about to happen now will not.
        for Entry { event, .. } in
            entries.into_iter().filter(|entry| written.is_ok() || !matches!(entry.event, Event::Sending { .. }))
        {
            self.run.fold(at, event);
        }
        written
    }

    fn append(&mut self, entries: &[Entry]) -> std::io::Result<()> {
        let mut lines = Vec::new();
        for entry in entries {
            serde_json::to_writer(&mut lines, entry)?;
            lines.push(b'\n');
        }
        let length = self.file.metadata()?.len();
        // A part of a line would spoil the next one, if the disk has room again by then.
        self.file
            .write_all(&lines)
            .and_then(|()| self.file.sync_data())
            .inspect_err(|_| drop(self.file.set_len(length)))
    }

    /// Stops start-up from looking at the run, unless what is on disk still needs attention.
    pub fn close(self) -> Run {
        if read(&self.path).is_ok_and(|(run, _)| !run.needs_recovery() && run.revert_due().is_none()) {
            // A marker that stays only costs the next start a look.
            let _ = std::fs::remove_file(self.path.with_extension("open"));
        }
        self.run
    }
}
