//! What the machine asks to have done, and what it is told.

use std::sync::Arc;
use std::time::Duration;

use super::{
    Decision, Gate, JournalEntry, JournalTail, Liveness, Prepared, PreparedRevert, RecentRuns, Recovery, RevertTime,
    Run, RunRecord, SendReport, SiteOutcome, WatchResult,
};
use crate::engine::{Call, Changeset, Edit, ReadSet, Receipt};
use crate::model::{AwsError, Failure, FleetRunId, GroupId, RunId, Site, SiteName, Snapshot};

/// What the driver is to do. The comment on each names the event that answers it.
#[derive(Debug)]
pub enum RolloutEffect {
    /// No answer.
    Show(RunNotice),
    /// No answer.
    Unlock,
    /// No answer. Lets go of the run, and stops start-up from looking at it unless it needs attention.
    Close(RunId),
    /// `Locked`, at once.
    Lock(SiteLock),
    /// `Journals`: the open runs, the recent ones, and all from this one or from the oldest that waits.
    ReadJournals(Option<RunId>),
    /// `Begun`. The run is this process's until it is closed.
    Begin(Box<Run>),
    /// `JournalTail`, with every line from byte `from` on, whoever wrote it.
    Record {
        run: RunId,
        from: u64,
        entries: Vec<JournalEntry>,
    },
    /// `JournalTail`.
    ReadJournalTail {
        run: RunId,
        from: u64,
    },
    /// `Done`.
    Amend(DraftUpdate),
    /// `Read`.
    Read(ReadSet),
    /// `Prepared`: these edits, on the terms of that plan and from a new read.
    PrepareAgain(Arc<Prepared>, Changeset),
    /// `PreparedRevert`.
    PrepareRevert(RunId),
    /// `PreparedRevert`, or a failure after a few seconds.
    PreviewRevert(RunId),
    /// `Answered`.
    DryRun(Box<ApiWrite>),
    /// `Answered`.
    Send(Box<ApiWrite>),
    /// `Done`, once the watchdog stands on its own.
    StartWatchdog {
        run: RunId,
        time: RevertTime,
    },
    /// `Done`. Picks up a new login, if there is one.
    SignInAgain,
    /// `Passed`, once the other sites of the run allow.
    Gate(Gate),
    /// `Agreed`, with the first decision that any site of the run has proposed.
    Agree {
        run: FleetRunId,
        proposal: Option<Decision>,
    },
    /// `Woke`.
    Sleep(Duration),
    End(RolloutEnd),
}

/// A call for one site, with the only body that it may be sent with.
#[derive(Debug)]
pub struct ApiWrite {
    pub site: Site,
    pub call: Call,
    pub body: String,
}

/// The answer to the last effect.
#[derive(Debug)]
pub enum RolloutEvent {
    Start,
    Locked(Result<bool, Failure>),
    Journals(RecentRuns),
    Begun(Result<(RunId, u64), Failure>),
    Recorded(JournalTail),
    JournalTail(JournalTail, Liveness),
    /// With what the user should hear of it.
    Done(Result<Vec<String>, Failure>),
    Read(Result<Box<Snapshot>, Failure>),
    Prepared(Result<Box<Prepared>, Failure>),
    PreparedRevert(Result<Box<PreparedRevert>, Failure>),
    Answered(Result<Receipt, AwsError>),
    /// False if the run has stopped at another site.
    Passed(bool),
    Agreed(Result<Option<Decision>, Failure>),
    Woke,
    Ended(RolloutEnd),
}

/// How a phase or a whole rollout ended.
#[derive(Debug)]
pub enum RolloutEnd {
    /// Nothing was sent.
    Failed(Failure),
    /// Nothing was sent, because another site of the same run failed first.
    CalledOff,
    Applied(SiteOutcome),
    Sent(Box<SendReport>),
    /// With the last read.
    Settled(Box<Run>, Result<Box<Snapshot>, Failure>),
    Marked(Box<Run>),
    Recovered(Recovery),
    Watched(Box<WatchResult>),
    /// The run is kept or reverted, or has nothing to revert.
    Decided,
}

impl RolloutEnd {
    /// For any ending but the one that was hoped for.
    pub fn into_failure(self) -> Failure {
        match self {
            Self::Failed(failure) => failure,
            _ => lost_track(),
        }
    }
}

pub(super) fn lost_track() -> Failure {
    Failure::failed("sgtui lost track of the run. To see what was sent, run sgtui history")
}

/// A lock on one site, shared by the processes of this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteLock {
    /// One process sends at a time.
    Apply,
    /// One watchdog reverts at a time. Nothing that has a terminal takes this, so nothing can stop while holding it.
    Revert,
}

/// A change to the draft.
#[derive(Debug)]
pub enum DraftUpdate {
    /// Leaves staged what the run did not get done.
    Leftovers(Box<Run>),
    /// Unstages edits that the run's request replaces.
    Unstage(Vec<Edit>),
    /// Unstages what a reverted run never sent, and moves edits of the groups that it deleted to their replacements.
    TakenBack(RunId),
    LearnQuota(GroupId, u32),
}

/// What the user wants of a rollout that is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// Stop before the next call.
    Halt,
    Decide(Decision),
    /// Halt, and revert what was to be kept. A second time, stop waiting for that.
    Quit,
    /// Stop watching, and leave the run to its watchdog.
    Leave,
}

/// What a rollout is busy with. Steps count from zero.
#[derive(Clone, Debug)]
pub enum RunProgress {
    Rereading,
    CheckingPermissions,
    Sending { step: usize, of: usize, action: &'static str },
    Throttled { wait: Duration },
    Reading { again: bool },
    Retrying { cause: String },
}

/// What a rollout tells whoever shows it.
#[derive(Clone, Debug)]
pub enum RunNotice {
    Progress(RunProgress),
    /// Sending is over.
    Ran(Arc<SendReport>),
    /// What the revert would send now.
    Preview(Result<Arc<Prepared>, Failure>),
    /// The run can be kept or reverted.
    Waiting(Box<Run>, Liveness),
    Reverting,
    /// What one site of a fleet tells.
    At(Box<(SiteName, RunNotice)>),
    /// Sending is over at every site.
    FleetRan(Arc<RunRecord>),
}

impl From<RunProgress> for RunNotice {
    fn from(progress: RunProgress) -> Self {
        Self::Progress(progress)
    }
}
