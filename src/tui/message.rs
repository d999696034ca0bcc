//! What comes into the console, and what it asks to have done.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use crossterm::event::Event;

use super::fleet_jobs::{FleetJob, FleetNews};
use super::lookups::Lookup;
use super::reviewed::Reviewed;
use super::screens::Screen;
use super::screens::browse::{Results, SearchJob};
use super::screens::code::Code;
use super::screens::list::Listing;
use super::world::LastChange;
use crate::analysis::Policy;
use crate::analysis::blame::History;
use crate::analysis::flows::Verdicts;
use crate::engine::{Changeset, Delta, Intent};
use crate::model::{Failure, Group, GroupId, PeerSpec, Problem, ResourceId, Snapshot};
use crate::present::Line;
use crate::present::payload::Destination;
use crate::rollout::{Applied, Approved, Consent, Notice, Recovery, Run, Verdict, Wish};
use crate::signals::Interruption;
use crate::store::Scope;
use crate::store::config::Span;
use crate::store::flows::Progress;
use crate::workflow::fleet::{Fleet, FleetApplied, FleetPlan};
use crate::workflow::flows;
use crate::workflow::{Memory, Options, Staged, Workspace};

pub enum Message {
    Input(Event),
    Interrupted(Interruption),
    Tick,
    CodeNeeded(Box<Code>),
    /// The ticket is that of reading the fleet.
    Fleet(Ticket, FleetNews),
    Listed(Box<Listing>),
    /// `epoch` counts changes of region or profile. A reply from an earlier one is dropped.
    Reply {
        epoch: u64,
        reply: Box<Reply>,
    },
}

/// Ties a reply to what asked for it, so that one that nobody waits for any more is dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ticket(pub u64);

pub enum Reply {
    Opened(Destination),
    Workspace(Workspace),
    Memory(Scope, Memory),
    LastChanges(HashMap<ResourceId, LastChange>),
    Regions(Vec<String>),
    Profiles(Vec<String>),
    Cached(Scope, Snapshot),
    Partial(Snapshot),
    Loaded(Result<(Snapshot, Vec<String>), Failure>),
    Draft(Changeset),
    Recovered(Recovery),
    Found(Ticket, Results),
    Answer(Ticket, Result<Answer, Failure>),
    LookedUp(Lookup, Result<Vec<PeerSpec>, Failure>),
    Told(Ticket, Notice),
    Applied(Ticket, Result<Applied, Failure>),
    Watched(Ticket, Result<Verdict, Failure>),
    AppliedAcross(Ticket, Result<FleetApplied, Failure>),
    History(GroupId, History),
    Judged(Ticket, Verdicts),
    Failed(Failure),
}

pub enum Effect {
    /// Connects afresh and reads everything, `focus` first.
    Connect {
        epoch: u64,
        options: Options,
        focus: Option<String>,
        from_cache: bool,
    },
    Search(Ticket, Box<SearchJob>),
    /// Works out which rules are used, which takes too long for a search to wait.
    Judge(Ticket, Arc<Snapshot>, Box<Policy>, jiff::Timestamp),
    Save(Scope, Delta),
    Copy(String),
    Suspend,
    Job(Ticket, Job),
    /// Looks for runs that wait to be kept.
    Recover,
    LookUp(Lookup),
    Apply(Ticket, Box<Approved>),
    ApplyAcross(Ticket, FleetPlan, Consent),
    ReadFleet(Ticket, Options, Span),
    ReadSites(Ticket, Fleet<()>),
    /// Works out what the fleet's screen lists.
    List(Box<dyn FnOnce() -> Listing + Send>),
    /// In place of the last that was asked for.
    History(Arc<Group>),
    /// Looks on at a run that another process made.
    Watch(Ticket, Box<Run>),
    /// To the last rollout that was started.
    Wish(Wish),
}

pub type Work = dyn FnOnce() -> Result<Box<dyn Screen>, Problem> + Send;

/// Whatever takes I/O or a pass over every rule, while the user waits.
pub enum Job {
    Screen(Box<Work>),
    Fleet(Box<Options>, Box<FleetJob>),
    Blame(Arc<Snapshot>, GroupId),
    /// The other group as it was typed.
    Compare(Arc<Snapshot>, GroupId, String),
    History(Arc<Snapshot>),
    /// With the group to dry-run writes on.
    Doctor(Option<String>),
    Log,
    Import(PathBuf),
    LoadFlows(Box<flows::Order>, Arc<Progress>),
    ClearFlows,
    /// An intent that has a source to read.
    Stage(Box<Intent>),
    Undo(Option<String>),
    Prepare(Changeset),
}

pub enum Answer {
    Screen(Box<dyn Screen>),
    Staged(Box<Staged>),
    StagedAcross(Fleet<Staged>),
    Prepared(Reviewed),
    /// Shown even if nobody waits any more.
    Said(Vec<Line>),
}
