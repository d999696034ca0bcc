//! One run over many sites. Each site has a rollout and a journal of its own, and they keep in step at three gates.

use jiff::Timestamp;

use super::{Decision, Run};
use crate::model::{Failure, FleetRunId, SiteName};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    /// Its plan is still the one reviewed. No journal is begun until that holds everywhere.
    Checked,
    /// Its journal is begun and its dry runs have passed. It goes on when all have, and the sites before it are done.
    Rehearsed,
    /// It will send no more. It waits for the others, so that all the countdowns start together.
    Sent { is_whole: bool },
}

/// How far the sites of a run have got.
#[derive(Debug, Default)]
pub struct Turns {
    checked: usize,
    journals: usize,
    rehearsed: usize,
    has_sent: Vec<bool>,
    sent: usize,
    has_failed: bool,
}

impl Turns {
    pub fn new(sites: usize) -> Self {
        Self { has_sent: vec![false; sites], ..Self::default() }
    }

    /// Only the first `Sent` of a site counts, so one that ends in any way can safely be said to have failed.
    pub fn arrive(&mut self, place: usize, gate: Gate) {
        match gate {
            Gate::Checked => self.checked += 1,
            Gate::Rehearsed => self.rehearsed += 1,
            Gate::Sent { .. } if std::mem::replace(&mut self.has_sent[place], true) => {}
            Gate::Sent { is_whole } => (self.sent, self.has_failed) = (self.sent + 1, self.has_failed || !is_whole),
        }
    }

    /// Counts a site's journal, and says whether it was the last.
    pub fn completes_journals(&mut self) -> bool {
        self.journals += 1;
        self.journals == self.has_sent.len()
    }

    /// `None` for as long as the site must wait.
    pub fn may_pass(&self, place: usize, gate: Gate) -> Option<bool> {
        let sites = self.has_sent.len();
        match gate {
            Gate::Sent { .. } => (self.sent == sites).then_some(true),
            _ if self.has_failed => Some(false),
            Gate::Checked => (self.checked == sites).then_some(true),
            Gate::Rehearsed => (self.rehearsed == sites && self.sent == place).then_some(true),
        }
    }
}

/// Why a site sent nothing, when the fault is another's.
pub const CALLED_OFF: &str = "the run stopped at another site";

/// A run over a fleet, as the journals of its sites tell it.
#[derive(Clone, Debug, Default)]
pub struct FleetRun {
    pub id: FleetRunId,
    pub started: Timestamp,
    pub digest: String,
    /// In the order of sending.
    pub parts: Vec<FleetPart>,
}

#[derive(Clone, Debug)]
pub struct FleetPart {
    pub name: SiteName,
    /// `None` if it was never begun there, and an error if it could not be, or its journal cannot be read.
    pub run: Result<Option<Run>, Failure>,
}

impl FleetPart {
    pub fn run(&self) -> Option<&Run> {
        self.run.as_ref().ok()?.as_ref()
    }
}

impl FleetRun {
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.parts.iter().filter_map(FleetPart::run)
    }

    pub fn is_complete(&self) -> bool {
        self.parts.iter().all(|part| part.run().is_some_and(Run::is_complete))
    }

    pub fn may_have_changed_anything(&self) -> bool {
        self.runs().any(Run::may_have_changed_anything)
    }

    /// If it is the same wherever something was changed.
    pub fn decision(&self) -> Option<Decision> {
        let mut decisions = self.runs().filter(|run| run.may_have_changed_anything()).map(Run::decision);
        decisions.next()?.filter(|first| decisions.all(|other| other == Some(*first)))
    }
}
