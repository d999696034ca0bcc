//! One run over many sites. Each site has a rollout and a journal of its own, and they keep in step at three gates.

use std::fmt;

use jiff::Timestamp;

use super::{Decision, Run};
use crate::engine::RunCause;
use crate::model::{Failure, FleetRunId, RunId, SiteName};

/// A point at which a site waits for the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    /// Its plan is still the one reviewed. No journal is begun until that holds everywhere.
    Checked,
    /// Its journal is begun and its dry runs have passed. It goes on when all have, and the sites before it are done.
    DryRunsPassed,
    /// It will send no more. It waits for the others, so that all the countdowns start together.
    Sent { is_whole: bool },
}

/// What a run does when a call or a site fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnFailure {
    #[default]
    Stop,
    /// Send whatever does not depend on the failed call. For reverts and expiry, half is better than none.
    GoOn,
}

/// The last gate that a site has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reached {
    Nothing,
    Checked,
    DryRunsPassed,
    Sent,
}

/// How far the sites of a run have got. A site is known by its place in the order of sending.
#[derive(Debug)]
pub struct FleetProgress {
    reached: Vec<Reached>,
    journals: usize,
    on_failure: OnFailure,
    is_called_off: bool,
}

impl FleetProgress {
    pub fn new(sites: usize, on_failure: OnFailure) -> Self {
        Self { reached: vec![Reached::Nothing; sites], journals: 0, on_failure, is_called_off: false }
    }

    /// Only the first `Sent` of a site counts, so a site that ends in any way can safely be reported as failed.
    pub fn arrive(&mut self, place: usize, gate: Gate) {
        if self.reached[place] == Reached::Sent {
            return;
        }
        self.reached[place] = match gate {
            Gate::Checked => Reached::Checked,
            Gate::DryRunsPassed => Reached::DryRunsPassed,
            Gate::Sent { .. } => Reached::Sent,
        };
        if gate == (Gate::Sent { is_whole: false }) && self.on_failure == OnFailure::Stop {
            self.is_called_off = true;
        }
    }

    pub fn count_journal(&mut self) {
        self.journals += 1;
    }

    pub fn has_all_journals(&self) -> bool {
        self.journals == self.reached.len()
    }

    /// Whether the site may go on. `None` for as long as it must wait.
    pub fn may_pass(&self, place: usize, gate: Gate) -> Option<bool> {
        let have_reached = |sites: &[Reached], wanted: Reached| sites.iter().all(|reached| *reached >= wanted);
        let is_open = match gate {
            Gate::Sent { .. } => have_reached(&self.reached, Reached::Sent),
            _ if self.is_called_off => return Some(false),
            Gate::Checked => have_reached(&self.reached, Reached::Checked),
            Gate::DryRunsPassed => {
                have_reached(&self.reached[..place], Reached::Sent)
                    && have_reached(&self.reached, Reached::DryRunsPassed)
            }
        };
        is_open.then_some(true)
    }
}

/// What a run is called: `7` for a site's own run, and `f2` for a run over many sites.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RunName {
    Own(RunId),
    Fleet(FleetRunId),
}

impl RunName {
    /// The name that covers all of the run that a site's run belongs to.
    pub fn of(id: RunId, fleet: Option<FleetRunId>) -> Self {
        fleet.map_or(Self::Own(id), Self::Fleet)
    }

    pub fn parse(text: &str) -> Option<Self> {
        match FleetRunId::parse(text) {
            Some(id) => Some(Self::Fleet(id)),
            None => text.parse().ok().map(|number| Self::Own(RunId(number))),
        }
    }
}

impl Default for RunName {
    fn default() -> Self {
        Self::Own(RunId::default())
    }
}

impl fmt::Display for RunName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Own(id) => id.fmt(f),
            Self::Fleet(id) => id.fmt(f),
        }
    }
}

/// A run at one site or many, as the journals of its sites tell it.
#[derive(Clone, Debug, Default)]
pub struct RunRecord {
    pub id: RunName,
    pub started: Timestamp,
    pub digest: String,
    /// In the order of sending.
    pub parts: Vec<SitePart>,
}

/// One site of a run.
#[derive(Clone, Debug)]
pub struct SitePart {
    pub name: SiteName,
    /// `None` if the run was never begun there. An error if it could not be begun, or its journal cannot be read.
    pub run: Result<Option<Run>, Failure>,
}

impl SitePart {
    pub fn run(&self) -> Option<&Run> {
        self.run.as_ref().ok()?.as_ref()
    }
}

impl RunRecord {
    /// One site's run by itself, under its number.
    pub fn of_site(name: SiteName, run: Run) -> Self {
        Self {
            id: RunName::Own(run.id),
            started: run.started,
            digest: run.digest.clone(),
            parts: vec![SitePart { name, run: Ok(Some(run)) }],
        }
    }

    pub fn site_runs(&self) -> impl Iterator<Item = &Run> {
        self.parts.iter().filter_map(SitePart::run)
    }

    pub fn cause(&self) -> RunCause {
        self.site_runs().next().map(|run| run.cause).unwrap_or_default()
    }

    pub fn is_complete(&self) -> bool {
        self.parts.iter().all(|part| part.run().is_some_and(Run::is_complete))
    }

    pub fn may_have_changed_anything(&self) -> bool {
        self.site_runs().any(Run::may_have_changed_anything)
    }

    /// Whether it was sent under confirm-or-revert.
    pub fn has_window(&self) -> bool {
        self.site_runs().any(|run| run.confirm_window.is_some())
    }

    /// The decision, if it is the same at every site where something was changed.
    pub fn decision(&self) -> Option<Decision> {
        let mut changed = self.site_runs().filter(|run| run.may_have_changed_anything());
        let Some(first) = changed.next() else { return self.site_runs().find_map(Run::decision) };
        let is_unanimous = changed.all(|other| other.decision() == first.decision());
        if is_unanimous { first.decision() } else { None }
    }
}
