//! What comes into the console, and what it asks to have done.

use std::collections::HashMap;
use std::sync::Arc;

use crossterm::event::Event;

use super::fleet_state::SiteSummary;
use super::jobs::{Job, JobAnswer, JobTarget};
use super::lookups::PeerLookup;
use super::screens::browse::{SearchJob, SearchResults};
use super::screens::code::MfaDialog;
use super::screens::list::Listing;
use super::state::LastChange;
use crate::analysis::ReviewContext;
use crate::analysis::blame::History;
use crate::analysis::flows::Verdicts;
use crate::analysis::ownership::SourceLine;
use crate::engine::{Changeset, Delta};
use crate::model::{Failure, Group, GroupId, PeerSpec, ResourceId, Site, Snapshot};
use crate::present::Line;
use crate::present::payload::CliTarget;
use crate::rollout::{Consent, Control, Recovery, Run, RunNotice, WatchResult};
use crate::signals::Interruption;
use crate::store::SiteFiles;
use crate::store::config::TargetSelector;
use crate::workflow::fleet::{Fleet, FleetPlan, Member, RunOutcome, SiteError};
use crate::workflow::{LocalState, SessionOptions, Workspace};

pub enum Message {
    Input(Event),
    Interrupted(Interruption),
    Tick,
    CodeNeeded(Box<MfaDialog>),
    /// The ticket is that of reading the fleet.
    Fleet(Ticket, FleetNews),
    Listed(Box<Listing>),
    /// `epoch` counts changes of region or profile. A reply from an earlier one is dropped.
    Reply {
        epoch: u64,
        reply: Box<TaskReply>,
    },
}

/// Ties a reply to what asked for it, so that one that nobody waits for any more is dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ticket(pub u64);

pub enum TaskReply {
    Site(Box<SiteNews>),
    Run(Ticket, RunNews),
    Recovered(Recovery),
    /// What has become of runs that were interrupted.
    SinceLastTime(Vec<Line>),
    Found(Ticket, SearchResults),
    Judged(Ticket, Verdicts),
    History(GroupId, History),
    Answer(Ticket, Result<JobAnswer, Failure>),
    LookedUp(PeerLookup, Result<Vec<PeerSpec>, Failure>),
    Failed(Failure),
}

/// What connecting to the open site, and reading it, finds out.
pub enum SiteNews {
    Opened(CliTarget),
    Workspace(Workspace),
    Memory(SiteFiles, LocalState),
    LastChanges(HashMap<ResourceId, LastChange>),
    Regions(Vec<String>),
    Profiles(Vec<String>),
    Cached(SiteFiles, Snapshot),
    Partial(Snapshot),
    /// With what merging the draft with it did.
    Loaded(Result<(Snapshot, Vec<String>), Failure>),
    Draft(Changeset),
}

/// How a run gets on.
pub enum RunNews {
    Told(RunNotice),
    Applied(Result<Box<RunOutcome>, Failure>),
    Watched(Result<Box<WatchResult>, Failure>),
}

/// How reading the fleet gets on.
pub enum FleetNews {
    Found(Box<Member>),
    Answered(Site, Result<Arc<SiteSummary>, Failure>, Changeset),
    Missed(SiteError),
    /// With what has become of interrupted runs.
    Done(Result<Vec<Line>, Failure>),
}

/// What connecting to a site starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConnectStart {
    /// Shows the rules that were cached last time, until fresh ones come.
    FromCache,
    /// Keeps what is on screen until then.
    FromScreen,
}

pub enum Effect {
    /// Connects afresh and reads everything, `focus` first.
    Connect {
        epoch: u64,
        options: SessionOptions,
        focus: Option<String>,
        start: ConnectStart,
    },
    Search(Ticket, Box<SearchJob>),
    /// Works out which rules are used, which takes too long for a search to wait.
    Analyze(Ticket, Arc<Snapshot>, Box<ReviewContext>, jiff::Timestamp),
    Save(SiteFiles, Delta),
    Copy(String),
    Suspend,
    OpenEditor(SourceLine),
    Job(Ticket, Job, Box<JobTarget>),
    /// Looks for runs that wait to be kept.
    Recover,
    LookUp(PeerLookup),
    Apply(Ticket, Box<FleetPlan>, Consent),
    ReadFleet(Ticket, SessionOptions, TargetSelector),
    ReadSites(Ticket, Fleet<()>),
    /// Works out what the fleet's screen lists.
    List(Box<dyn FnOnce() -> Listing + Send>),
    /// In place of the last that was asked for.
    History(Arc<Group>),
    /// Looks on at a run that another process made.
    Watch(Ticket, Box<Run>),
    /// To the last rollout that was started.
    Control(Control),
}
