//! One run's journal: an append-only file of JSON lines, synced before anything that it announces is sent.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::files::{self, cannot};
use super::relied::ReliedShape;
use super::shapes::{ChangeShape, EditShape, RunCauseShape, SiteShape, is_default};
use super::{StoreError, locks};
use crate::engine::marking::MarkTiming;
use crate::engine::policy::PolicyOverride;
use crate::engine::revert::RevertForecast;
use crate::engine::{Change, Changeset, Edit, RunCause};
use crate::model::{AccountId, FleetRunId, RunId, Site};
use crate::rollout::{ConfirmWindow, JournalLine, JournalTail, Run, RunMark, RunSource, RunStep};

const VERSION: u64 = 3;
const LOCK_WAIT: Duration = Duration::from_secs(2);

/// The first line of a journal.
#[derive(Serialize, Deserialize)]
struct HeaderShape {
    version: u64,
    run: String,
    started: Timestamp,
    actor: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    person: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    authors: Vec<String>,
    #[serde(flatten)]
    site: SiteShape,
    reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    policy_override: Option<PolicyOverrideShape>,
    digest: String,
    confirm_seconds: Option<i64>,
    #[serde(flatten)]
    relied: ReliedShape,
    #[serde(default, skip_serializing_if = "is_default")]
    revert_has_gap: bool,
    reverts: Option<String>,
    /// Since version 3.
    cause: Option<RunCauseShape>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    finishes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fleet_run: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    blind: bool,
    unstaged: Vec<EditShape>,
    steps: Vec<StepShape>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    marks: Vec<MarkShape>,
}

#[derive(Serialize, Deserialize)]
struct PolicyOverrideShape {
    why: String,
    breaches: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct MarkShape {
    #[serde(with = "MarkTimingShape")]
    when: MarkTiming,
    call: StepShape,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "MarkTiming", rename_all = "snake_case")]
enum MarkTimingShape {
    Before(usize),
    After(Vec<usize>),
    WhenDecided,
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

impl From<&RunStep> for StepShape {
    fn from(step: &RunStep) -> Self {
        Self {
            action: step.action.clone(),
            body: step.body.clone(),
            group: step.resource.to_string(),
            group_name: step.name.clone(),
            label: (step.label != step.name).then(|| step.label.clone()),
            effects: step.effects.iter().map(ChangeShape::from).collect(),
        }
    }
}

impl StepShape {
    fn read(self) -> RunStep {
        let effects: Vec<Change> = self.effects.into_iter().map(|effect| effect.read(&self.group)).collect();
        RunStep {
            action: self.action,
            body: self.body,
            resource: effects.first().map(Change::resource).unwrap_or_default(),
            label: self.label.unwrap_or_else(|| self.group_name.clone()),
            name: self.group_name,
            effects,
            ..RunStep::default()
        }
    }
}

impl From<&Run> for HeaderShape {
    fn from(run: &Run) -> Self {
        let forecast = run.confirm_window.as_ref().map(|hold| &hold.forecast);
        let relied = forecast.into_iter().flat_map(|forecast| &forecast.relied);
        Self {
            version: VERSION,
            run: run.id.to_string(),
            started: run.started,
            actor: run.actor.clone(),
            site: (&run.site).into(),
            person: run.person.clone(),
            authors: run.authors.clone(),
            reason: run.reason.clone(),
            policy_override: run
                .policy_override
                .clone()
                .map(|PolicyOverride { why, breaches }| PolicyOverrideShape { why, breaches }),
            digest: run.digest.clone(),
            confirm_seconds: run.confirm_window.as_ref().map(|hold| hold.window.as_secs()),
            relied: ReliedShape::new(relied),
            revert_has_gap: forecast.is_some_and(|forecast| forecast.gap_was_reviewed),
            reverts: run.reverts().map(|of| of.to_string()),
            cause: Some(run.cause.into()),
            finishes: run.finishes.map(|earlier| earlier.0),
            blind: run.read_was_stale,
            fleet_run: run.fleet.map(|fleet| fleet.0),
            unstaged: match &run.purpose {
                RunSource::Alone(edits) => edits.edits().map(EditShape::from).collect(),
                RunSource::Staged | RunSource::Revert(_) => Vec::new(),
            },
            steps: run.steps.iter().map(StepShape::from).collect(),
            marks: run
                .marks
                .iter()
                .map(|mark| MarkShape { when: mark.timing.clone(), call: (&mark.step).into() })
                .collect(),
        }
    }
}

impl HeaderShape {
    fn read(self, id: RunId, site: &Site) -> Run {
        let relied = self.relied.read();
        // Version 1 promised a revert whatever order that takes.
        let forecast = RevertForecast { relied, gap_was_reviewed: self.revert_has_gap || self.version == 1 };
        let mut run = Run::default();
        run.id = id;
        run.started = self.started;
        run.actor = self.actor;
        run.person = self.person;
        run.authors = self.authors;
        run.reason = self.reason;
        run.policy_override =
            self.policy_override.map(|PolicyOverrideShape { why, breaches }| PolicyOverride { why, breaches });
        run.digest = self.digest;
        run.site = Site::new(AccountId::new(self.site.account), &self.site.region, site.endpoint.as_deref());
        run.confirm_window =
            self.confirm_seconds.map(|seconds| ConfirmWindow { window: SignedDuration::from_secs(seconds), forecast });
        run.steps = self.steps.into_iter().map(StepShape::read).collect();
        run.marks = self.marks.into_iter().map(|mark| RunMark { step: mark.call.read(), timing: mark.when }).collect();
        run.read_was_stale = self.blind;
        run.fleet = self.fleet_run.map(FleetRunId);
        run.purpose = match self.reverts.and_then(|of| of.parse().ok()) {
            Some(of) => RunSource::Revert(RunId(of)),
            None if self.unstaged.is_empty() => RunSource::Staged,
            None => RunSource::Alone(self.unstaged.into_iter().map(Into::into).collect::<Changeset>()),
        };
        run.cause = match self.cause {
            Some(cause) => cause.into(),
            None => likely_cause(&run),
        };
        run.finishes = self.finishes.map(RunId);
        run
    }
}

/// Versions 1 and 2 do not record why a run was made, but its edits mostly show it.
fn likely_cause(run: &Run) -> RunCause {
    let is_followed = |edit: &Edit| edit.origin.is_added_by_a_source() || edit.origin.is_removed_by_a_source();
    let removes_overdue_rule = |change: &Change| {
        change.after().is_none() && change.before().is_some_and(|before| before.rule.is_overdue(run.started))
    };
    match &run.purpose {
        RunSource::Revert(_) => RunCause::Revert,
        RunSource::Alone(edits) if edits.edits().any(is_followed) => RunCause::Follow,
        RunSource::Alone(edits) if edits.changes().all(removes_overdue_rule) => RunCause::Expiry,
        RunSource::Alone(_) | RunSource::Staged => RunCause::User,
    }
}

pub fn first_line(run: &Run) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(&HeaderShape::from(run))?;
    line.push(b'\n');
    Ok(line)
}

/// A torn last line was never synced, so nothing was done on the strength of it.
fn whole_lines(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memrchr(b'\n', bytes).map_or(0, |last| last + 1)]
}

/// The lines that are not blank, each with its number.
fn numbered_lines(bytes: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    bytes.split(|byte| *byte == b'\n').zip(1..).filter(|(line, _)| !line.trim_ascii().is_empty())
}

/// The site that the journal names, if its first line can be read.
pub fn site_of(path: &Path) -> Option<Site> {
    let mut first_line = String::new();
    io::BufReader::new(File::open(path).ok()?).read_line(&mut first_line).ok()?;
    let site: SiteShape = serde_json::from_str(&first_line).ok()?;
    Some(site.read())
}

pub fn read(path: &Path, id: RunId, site: &Site) -> Result<Run, StoreError> {
    let bytes = std::fs::read(path).map_err(cannot("read", path))?;
    let whole = whole_lines(&bytes);
    let mut lines = numbered_lines(whole);

    let (first_line, _) = lines.next().unwrap_or_default();
    let header = files::parse_versioned(first_line, VERSION, path, |header: &HeaderShape| header.version)?;
    // Version 1 does not name the endpoint.
    if header.version > 1 {
        header.site.check(site, path)?;
    }

    let mut run = header.read(id, site);
    for (line, number) in lines {
        let folded = serde_json::from_slice(line).ok().and_then(|line| run.fold(line));
        if folded.is_none() {
            return Err(files::damaged(path, &format!("line {number} cannot be read")));
        }
    }
    run.length = whole.len() as u64;
    Ok(run)
}

/// The whole lines from byte `from` on, and where they end.
fn lines_from(mut file: &File, from: u64) -> io::Result<(Vec<JournalLine>, u64)> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(from))?;
    file.read_to_end(&mut bytes)?;
    let whole = whole_lines(&bytes);
    let mut lines = Vec::new();
    for (line, _) in numbered_lines(whole) {
        lines.push(serde_json::from_slice(line)?);
    }
    Ok((lines, from + whole.len() as u64))
}

/// What has been appended from byte `from` on.
pub fn look(path: &Path, from: u64) -> JournalTail {
    match File::open(path).and_then(|file| lines_from(&file, from)) {
        Ok((lines, length)) => JournalTail { lines, length, result: Ok(()) },
        Err(error) => JournalTail { lines: Vec::new(), length: from, result: Err(cannot("read", path)(error).into()) },
    }
}

/// Returns once the lines are on disk. `from` is the end of any whole line.
pub fn append(path: &Path, from: u64, lines: &[JournalLine]) -> io::Result<()> {
    let Some(last) = lines.last() else { return Ok(()) };
    let mut bytes = Vec::new();
    for line in lines {
        serde_json::to_writer(&mut bytes, line)?;
        bytes.push(b'\n');
    }

    let mut file = File::options().read(true).append(true).open(path)?;
    // A process that was stopped must not hold up a revert. Appending is safe without the lock, and truncating is not.
    let has_lock = locks::within(LOCK_WAIT, || file.try_lock())?;
    let (_, length) = lines_from(&file, from)?;
    if has_lock {
        truncate(&file, length)?;
    }
    if let Err(error) = file.write_all(&bytes).and_then(|()| file.sync_data()) {
        // A part of a line would spoil the next one, if the disk has room again by then.
        if has_lock {
            let _ = truncate(&file, length);
        }
        return Err(error);
    }
    // The modification time tells which journals are recent, so it goes by the same clock as their lines.
    files::touch(&file, last.at);
    Ok(())
}

fn truncate(file: &File, length: u64) -> io::Result<()> {
    if file.metadata()?.len() > length { file.set_len(length) } else { Ok(()) }
}
