//! All that a screen can do beyond its own state: look at the [`AppState`], and make [`Request`]s of the console.

use std::collections::BTreeSet;

use super::command_line::{self, ConsoleCommand};
use super::jobs::Job;
use super::keymap::{Action, KeyContext};
use super::lookups::{LookupState, PeerLookup};
use super::screens::Screen;
use super::screens::browse::BrowseSelection;
use super::screens::list::fleet::Location;
use super::screens::list::pickers;
use super::state::{AppState, ReviewChoices};
use crate::analysis::ownership::SourceLine;
use crate::commands::Command;
use crate::commands::ask::explain::ExplainArgs;
use crate::engine::{Changeset, Delta, EditId, Intent, RowId, StagingResult};
use crate::model::line::RuleLine;
use crate::model::{Failure, GroupId, PeerSpec, Problem, Site};
use crate::present::{Line, plain};
use crate::rollout::{Consent, Control};
use crate::workflow::SessionOptions;
use crate::workflow::fleet::FleetPlan;

pub enum Request {
    Say(Line),
    /// The title is that of the page which a long message gets.
    Complain(&'static str, Failure),
    /// What it is, and the text.
    Copy(String, String),
    Open(Box<dyn Screen>),
    CloseAll,
    /// On the screen that is then on top.
    Act(Action),
    /// Runs a `:` line on the current selection.
    RunLine(String),
    Show(PaneTarget),
    /// Works out the panes' contents again.
    Search,
    /// Saves what was staged at the open site.
    Commit(StagingResult),
    /// Takes these edits out of the drafts of the fleet's sites.
    Unstage(Vec<(Site, Delta)>),
    Unmark,
    Undo,
    Redo,
    /// Says what is being done until the job's answer comes.
    Start(Job),
    ForgetLookups,
    /// With the line to run again once it is known.
    LookUp(PeerLookup, Option<String>),
    Choose(ReviewChoices),
    Apply(Box<FleetPlan>, Consent),
    /// Shows the fleet that the flags name, or without those the account's regions.
    Fleet,
    /// The account's regions in any case.
    AllRegions,
    /// Leaves the fleet for a site of it, or without one for the site that is open.
    Visit(Option<Location>),
    Control(Control),
    Refresh,
    /// Opens the countdown of a run that waits.
    Recover,
    Switch(SessionOptions),
    Suspend,
    OpenEditor(SourceLine),
    Quit,
}

/// Titles for [`Request::Complain`].
pub const ERROR: &str = "Error";
pub const NOT_STAGED: &str = "Nothing was staged";
pub const NOT_SENT: &str = "Nothing was sent";

/// What the panes can be told to show.
pub enum PaneTarget {
    Group(GroupId, Option<RowId>),
    /// An empty query ends the search.
    Matches(String),
    /// The group or rule with this ID, if there is one.
    Id(String),
    EveryRule,
    /// The right pane, as it is.
    Rules,
    /// The search line, with this typed.
    Search(&'static str),
    /// The command line, with this typed.
    Command(String),
    /// The fleet's findings.
    Audit,
}

pub struct ScreenContext<'a> {
    pub app: &'a AppState,
    pub requests: Vec<Request>,
}

impl ScreenContext<'_> {
    pub fn ask(&mut self, request: Request) {
        self.requests.push(request);
    }

    pub fn say(&mut self, text: impl AsRef<str>) {
        self.ask(Request::Say(plain(text)));
    }

    pub fn complain(&mut self, failure: impl Into<Failure>) {
        self.ask(Request::Complain(ERROR, failure.into()));
    }

    pub fn open(&mut self, screen: impl Screen + 'static) {
        self.ask(Request::Open(Box::new(screen)));
    }

    /// Runs a command for a key. Its arguments name what it is about, so it needs no selection.
    pub fn run(&mut self, command: impl Into<ConsoleCommand>) {
        if let Err(failure) = command_line::execute(command.into(), None, &BrowseSelection::default(), self) {
            self.complain(failure);
        }
    }

    /// Stages the reverse of a run, and goes back to the panes to show it.
    pub fn undo_run(&mut self, name: &str) {
        self.ask(Request::CloseAll);
        self.ask(Request::Start(Job::Undo(Some(name.to_owned()))));
    }

    /// For the key that unstages, pressed on a run. Doing nothing is safer than guessing which of the two was meant.
    pub fn say_how_to_undo_a_run(&mut self) {
        let keymap = &self.app.keymap;
        self.say(format!(
            "To undo this run, press {}. {} only unstages edits.",
            keymap.key(Action::UndoRun),
            keymap.key(Action::Undo)
        ));
    }

    /// Opens the explanations of these findings, each once.
    pub fn explain<'c>(&mut self, findings: impl IntoIterator<Item = &'c str>) {
        let mut codes: Vec<String> = Vec::new();
        for code in findings {
            if !codes.iter().any(|known| known == code) {
                codes.push(code.to_owned());
            }
        }
        if codes.is_empty() {
            self.say("There is no finding here. To read about any finding, type :explain and its code.");
        } else {
            self.run(Command::Explain(ExplainArgs { codes }));
        }
    }

    /// Works out a screen off the drawing thread.
    pub fn work_out<S: Screen + 'static>(&mut self, work: impl FnOnce() -> Result<S, Problem> + Send + 'static) {
        self.ask(Request::Start(Job::Screen(Box::new(|| Ok(Box::new(work()?))))));
    }

    /// The actions that a screen leaves to the console.
    pub fn act_anywhere(&mut self, action: Action, context: KeyContext) {
        match action {
            Action::Help => self.open(pickers::actions(&self.app.keymap, context)),
            Action::Review => {
                if self.app.staged() > 0 {
                    self.ask(Request::CloseAll);
                }
                self.review();
            }
            Action::Undo => self.ask(Request::Undo),
            Action::Explain => self.explain([]),
            Action::Suspend => self.ask(Request::Suspend),
            _ => {}
        }
    }

    /// Starts the lookup if need be, and until it is done says so. `then` is the line to run again.
    pub fn look_up(&mut self, lookup: PeerLookup, then: Option<&str>) -> Result<Vec<PeerSpec>, Problem> {
        let waiting = if lookup == PeerLookup::MyIp { "myip is being looked up" } else { "the file is being read" };
        // A line waits for one lookup at a time, so that it is run again only once.
        let is_line_waiting = matches!(self.requests.last(), Some(Request::LookUp(_, Some(_))));
        match self.app.lookups.0.get(&lookup) {
            Some(LookupState::Known(found)) => return found.clone(),
            None if !is_line_waiting => self.ask(Request::LookUp(lookup, then.map(str::to_owned))),
            Some(LookupState::Asking(_)) | None => {}
        }
        Err(Problem::new(waiting))
    }

    pub fn await_my_ip(&mut self, peers: &[&PeerSpec], then: Option<&str>) -> Result<(), Problem> {
        if peers.contains(&&PeerSpec::MyIp) {
            self.look_up(PeerLookup::MyIp, then)?;
        }
        Ok(())
    }

    pub fn await_files(&mut self, line: RuleLine, then: Option<&str>) -> Result<RuleLine, Problem> {
        line.with_files(|path| self.look_up(PeerLookup::File(path.to_owned()), then))
    }

    pub fn trial(&mut self, intent: &Intent) -> Result<StagingResult, Failure> {
        self.await_my_ip(&intent.peers(), None)?;
        self.app.trial(intent)
    }

    pub fn commit(&mut self, staging: StagingResult) -> Result<(), Failure> {
        if self.app.workspace.is_none() {
            return Err(Failure::refused("the account is not known yet, so nothing can be staged"));
        }
        self.ask(Request::Commit(staging));
        Ok(())
    }

    /// Stages at the open site, and returns all that is staged afterwards. If that fails, the user is told why.
    pub fn stage(&mut self, intent: &Intent) -> Option<Changeset> {
        match self.try_to_stage(intent) {
            Ok(staged) => Some(staged),
            Err(failure) => {
                self.ask(Request::Complain(NOT_STAGED, failure));
                None
            }
        }
    }

    fn try_to_stage(&mut self, intent: &Intent) -> Result<Changeset, Failure> {
        let staging = self.trial(intent)?;
        let staged = staging.changeset.clone();
        self.commit(staging)?;
        Ok(staged)
    }

    /// Stages an intent of its own at each of some sites that are on screen.
    pub fn stage_at(&mut self, intents: Vec<(Site, Intent)>) -> Result<(), Failure> {
        if intents.is_empty() {
            self.say("Nothing is staged.");
        } else if self.app.fleet_state.is_shown {
            self.ask(Request::Start(Job::StageAt(intents)));
        } else {
            for (_, intent) in &intents {
                self.try_to_stage(intent)?;
            }
        }
        Ok(())
    }

    /// Reviews what a plain `apply` would send.
    pub fn review(&mut self) {
        if self.app.staged() == 0 {
            self.say_nothing_is_staged();
        } else {
            self.ask(Request::Start(Job::Review(None, self.app.choices.terms())));
        }
    }

    pub fn review_only(&mut self, edits: BTreeSet<(Site, EditId)>) {
        if edits.is_empty() {
            self.say_nothing_is_staged();
        } else {
            self.ask(Request::Start(Job::Review(Some(edits), self.app.choices.terms())));
        }
    }

    fn say_nothing_is_staged(&mut self) {
        if self.app.fleet_state.is_shown {
            self.say("Nothing is staged.");
        } else {
            self.say(format!("Nothing is staged. {} adds a rule.", self.app.keymap.key(Action::Add)));
        }
    }
}
