//! What comes into [`super::update`], and what it asks to have done.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use crossterm::event::Event;

use super::browse::{Results, SearchJob};
use super::overlay::Listing;
use crate::analysis::Policy;
use crate::analysis::query::Query;
use crate::engine::{Changeset, Delta};
use crate::model::{Snapshot, Traffic};
use crate::present::Line;
use crate::present::payload::Destination;
use crate::signals::Interruption;
use crate::store::{Decision, Draft, Run, Scope};
use crate::workflow::{Applied, Approved, Failure, Options, Prepared, Progress, Recovery, Reverted, Staged, Workspace};

pub enum Message {
    Input(Event),
    Interrupted(Interruption),
    Tick,
    /// `epoch` counts changes of region or profile. A reply from an earlier one is dropped.
    Reply {
        epoch: u64,
        reply: Box<Reply>,
    },
}

pub enum Reply {
    Opened(Destination),
    Workspace(Workspace, Policy),
    Choices {
        regions: Vec<String>,
        profiles: Vec<String>,
    },
    Cached(Scope, Snapshot),
    Partial(Snapshot),
    Loaded(Result<(Snapshot, Vec<String>), Failure>),
    Draft(Draft),
    Recovered(Recovery),
    Found(u64, Results),
    Listing(Result<Listing, Failure>),
    Staged(Result<Staged, Failure>),
    MyIp(Result<IpAddr, Failure>),
    Prepared(Result<Prepared, Failure>),
    Progress(Progress),
    Applied(Result<Applied, Failure>),
    RevertPreview(Vec<Line>),
    /// The countdown ran out, or another process decided.
    CountdownEnded(Option<Decision>),
    Kept(Result<Decision, Failure>),
    Reverted(Result<Reverted, Failure>),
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
    Search(u64, SearchJob),
    Save(Scope, Delta),
    Copy(String),
    List(ListJob),
    Import(Vec<PathBuf>),
    StageUndo(Option<String>),
    AskMyIp,
    Prepare(Changeset),
    Apply(Box<Approved>),
    StopApplying,
    /// Previews the run's revert, and if `counts_down` says when it is due.
    Watch {
        run: Box<Run>,
        counts_down: bool,
    },
    Keep(String),
    Revert(String),
}

/// A list that takes I/O or a pass over every rule.
pub enum ListJob {
    Audit(Arc<Snapshot>, Policy, jiff::Timestamp),
    Reach { source: String, target: String, traffic: Traffic, snapshot: Arc<Snapshot>, staged: Changeset },
    Diff(PathBuf, Arc<Snapshot>),
    AllRegions(Query, Policy),
    History,
    Log,
}
