//! All that a screen can do beyond its own state: look at the [`World`], and make [`Request`]s of the console.

use std::collections::BTreeSet;

use super::fleet_jobs::FleetJob;
use super::keymap::{Action, Context};
use super::lookups::{Lookup, Progress};
use super::message::Job;
use super::screens::Screen;
use super::screens::list::fleet::Spot;
use super::screens::list::pickers;
use super::world::{Choices, World};
use crate::engine::{Changeset, Delta, EditId, Intent, RowId, Staging};
use crate::model::line::RuleLine;
use crate::model::{Failure, GroupId, PeerSpec, Problem, Site};
use crate::present::{Line, plain};
use crate::rollout::{Approved, Consent, Wish};
use crate::workflow::Options;
use crate::workflow::fleet::FleetPlan;

pub enum Request {
    Say(Line),
    Complain(Failure),
    /// What it is, and the text.
    Copy(String, String),
    Open(Box<dyn Screen>),
    CloseAll,
    /// On the screen that is then on top.
    Act(Action),
    /// Runs a `:` line on the current selection.
    Command(String),
    Show(Place),
    /// Works out the panes' contents again.
    Search,
    Commit(Staging),
    Unmark,
    Undo,
    Redo,
    /// Says what is being done until the job's answer comes.
    WaitFor(&'static str, Job),
    ForgetLookups,
    /// With the command to run again once it is known.
    LookUp(Lookup, Option<String>),
    Choose(Choices),
    Apply(Box<Approved>),
    ApplyAcross(FleetPlan, Consent),
    CommitAcross(Vec<(Site, Delta)>),
    /// Shows the fleet that the flags name, or without those the account's regions.
    Fleet,
    /// The account's regions in any case.
    AllRegions,
    /// Leaves the fleet for a site of it, or without one for the site that is open.
    Visit(Option<Spot>),
    Wish(Wish),
    Refresh,
    /// Opens the countdown of a run that waits.
    Recover,
    Switch(Options),
    Suspend,
    Quit,
}

/// What the panes can be told to show.
pub enum Place {
    Group(GroupId, Option<RowId>),
    /// An empty query ends the search.
    Matches(String),
    /// The group or rule with this ID, if there is one.
    Id(String),
    EveryRule,
    /// The right pane, as it is.
    Rules,
    /// The search line, or the command line, with this typed.
    Search(&'static str),
    Command(String),
    /// Of a fleet.
    Audit,
}

pub struct Desk<'a> {
    pub world: &'a World,
    pub requests: Vec<Request>,
}

impl Desk<'_> {
    pub fn ask(&mut self, request: Request) {
        self.requests.push(request);
    }

    pub fn say(&mut self, text: impl AsRef<str>) {
        self.ask(Request::Say(plain(text)));
    }

    pub fn complain(&mut self, failure: impl Into<Failure>) {
        self.ask(Request::Complain(failure.into()));
    }

    pub fn open(&mut self, screen: impl Screen + 'static) {
        self.ask(Request::Open(Box::new(screen)));
    }

    /// Works out a screen off the drawing thread.
    pub fn work_out<S: Screen + 'static>(
        &mut self,
        doing: &'static str,
        work: impl FnOnce() -> Result<S, Problem> + Send + 'static,
    ) {
        self.ask(Request::WaitFor(doing, Job::Screen(Box::new(|| Ok(Box::new(work()?))))));
    }

    /// The actions that a screen leaves to the console.
    pub fn act_anywhere(&mut self, action: Action, context: Context) {
        match action {
            Action::Help => self.open(pickers::actions(&self.world.keymap, context)),
            Action::Review => {
                self.requests.extend((self.world.staged() > 0).then_some(Request::CloseAll));
                if self.world.estate.is_shown {
                    self.review_across(None)
                } else {
                    self.review(self.world.changeset.clone())
                }
            }
            Action::UndoRun => self.ask(Request::Undo),
            Action::Suspend => self.ask(Request::Suspend),
            _ => {}
        }
    }

    /// Starts the lookup if need be, and until it is done says so. `then` is the command to run again.
    pub fn look_up(&mut self, lookup: Lookup, then: Option<&str>) -> Result<Vec<PeerSpec>, Problem> {
        let waiting = if lookup == Lookup::MyIp { "myip is being looked up" } else { "the file is being read" };
        match self.world.lookups.0.get(&lookup) {
            Some(Progress::Known(found)) => return found.clone(),
            Some(Progress::Asking(_)) => {}
            None => self.ask(Request::LookUp(lookup, then.map(str::to_owned))),
        }
        Err(Problem::new(waiting))
    }

    pub fn await_my_ip(&mut self, peers: &[&PeerSpec], then: Option<&str>) -> Result<(), Problem> {
        if peers.contains(&&PeerSpec::MyIp) { self.look_up(Lookup::MyIp, then).map(drop) } else { Ok(()) }
    }

    pub fn await_files(&mut self, line: RuleLine, then: Option<&str>) -> Result<RuleLine, Problem> {
        line.with_files(|path| self.look_up(Lookup::File(path.to_owned()), then))
    }

    pub fn trial(&mut self, intent: &Intent) -> Result<Staging, Failure> {
        self.await_my_ip(&intent.peers(), None)?;
        self.world.trial(intent)
    }

    pub fn commit(&mut self, staging: Staging) -> Result<(), Failure> {
        self.world
            .workspace
            .as_ref()
            .ok_or_else(|| Failure::refused("the account is not known yet, so nothing can be staged"))?;
        self.ask(Request::Commit(staging));
        Ok(())
    }

    /// Returns all that is staged afterwards. If that fails, the user is told why.
    pub fn stage(&mut self, intent: &Intent) -> Option<Changeset> {
        let staged = self.trial(intent).and_then(|staging| {
            let changeset = staging.changeset.clone();
            self.commit(staging).map(|()| changeset)
        });
        staged.map_err(|failure| self.complain(failure)).ok()
    }

    pub fn wait_for_fleet(&mut self, doing: &'static str, job: FleetJob) {
        self.ask(Request::WaitFor(doing, Job::Fleet(Box::new(self.world.options.clone()), Box::new(job))));
    }

    /// Of these edits, or of all that the fleet has.
    pub fn review_across(&mut self, only: Option<BTreeSet<(Site, EditId)>>) {
        if only.as_ref().map_or(self.world.staged(), BTreeSet::len) == 0 {
            return self.say("Nothing is staged.");
        }
        self.wait_for_fleet("Reading the sites again", FleetJob::Prepare(self.world.estate.only(|_| true), only));
    }

    pub fn review(&mut self, edits: Changeset) {
        if edits.is_empty() {
            return self.say(format!("Nothing is staged. {} adds a rule.", self.world.keymap.key(Action::Add)));
        }
        self.ask(Request::WaitFor("Reading the groups again", Job::Prepare(edits)));
    }
}
