//! Routes each message and each request to the part of the console that it is for. Nothing here does I/O: it returns
//! effects.

mod fleet;
mod runs;
mod searches;
mod site;
mod stack;
mod staging;
mod ui;

use std::collections::VecDeque;
use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use jiff::Timestamp;
use ratatui::Frame;
use ratatui::layout::Position;

use self::fleet::FleetView;
use self::runs::RunReports;
use self::searches::Searches;
use self::site::OpenSite;
pub use self::ui::Ui;
use super::context::{ERROR, PaneTarget, Request};
use super::input::MOST_CHARACTERS;
use super::jobs::{Job, JobAnswer, JobTarget};
use super::keymap::Motion;
use super::lookups::{LookupState, PeerLookup};
use super::message::{ConnectStart, Effect, Message, TaskReply, Ticket};
use super::screens::page::Page;
use super::screens::waiting::Waiting;
use super::state::AppState;
use super::{Farewell, command_line};
use crate::model::text::count;
use crate::model::{Failure, PeerSpec, Problem};
use crate::present::plain;
use crate::rollout::Control;
use crate::signals::Interruption;
use crate::store::config::TargetSelector;
use crate::workflow::SessionOptions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Lifecycle {
    Running,
    /// Ends as soon as nothing is being sent, reverting what was not kept.
    Quitting,
    /// The terminal is gone. Ends once any countdown has run its course.
    Detached,
}

pub struct Console {
    pub ui: Ui,
    pub site: OpenSite,
    fleet: FleetView,
    searches: Searches,
    runs: RunReports,
    lifecycle: Lifecycle,
    /// What was typed ahead of a search's results, and is meant for them.
    typed_ahead: VecDeque<Event>,
}

impl Console {
    pub fn new(
        options: SessionOptions,
        span: Option<TargetSelector>,
        wanted_group: Option<String>,
    ) -> Result<Self, Failure> {
        Ok(Self {
            fleet: FleetView::new(span.map(|span| (options.clone(), span))),
            ui: Ui::new(AppState::new(options)?),
            site: OpenSite::new(wanted_group),
            searches: Searches::default(),
            runs: RunReports::default(),
            lifecycle: Lifecycle::Running,
            typed_ahead: VecDeque::new(),
        })
    }

    pub fn start(&mut self, size: (u16, u16)) -> Vec<Effect> {
        self.ui.app.size = size;
        if self.fleet.flags.is_some() {
            self.ui.ask(Request::Fleet);
            if let Some(name) = self.site.wanted_group.take() {
                self.ui.ask(Request::Show(PaneTarget::Matches(format!("group:\"{name}\""))));
            }
        } else {
            self.site.connect(ConnectStart::FromCache, &mut self.ui);
        }
        self.serve_requests();
        self.ui.take_effects()
    }

    pub fn update(&mut self, message: Message, now: Timestamp) -> Vec<Effect> {
        self.ui.app.now = now;
        self.receive(message);
        loop {
            self.serve_requests();
            self.searches.start_if_needed(&mut self.ui);
            self.ui.page_long_notices();
            self.ui.screens.fit(&self.ui.app);
            if self.ui.screens.awaits_results() {
                break;
            }
            let Some(event) = self.typed_ahead.pop_front() else { break };
            input(event, &mut self.ui);
        }
        self.fleet.keep_listing(&mut self.ui);
        self.searches.ask_for_history(&mut self.ui);
        self.ui.take_effects()
    }

    fn receive(&mut self, message: Message) {
        let ui = &mut self.ui;
        let is_running = self.lifecycle == Lifecycle::Running;
        match message {
            Message::Input(Event::Key(key)) if is_ctrl_c(key) => ui.ask(Request::Quit),
            Message::Input(Event::Resize(width, height)) => ui.app.size = (width, height),
            Message::Input(event) => self.typed_ahead.push_back(event),
            Message::Interrupted(Interruption::Quit) => ui.ask(Request::Quit),
            Message::Interrupted(Interruption::Hangup) if is_running => {
                self.lifecycle = Lifecycle::Detached;
                ui.screens.code = None;
            }
            Message::CodeNeeded(code) if is_running => ui.screens.code = Some(*code),
            // A rule may have become overdue.
            Message::Tick if !ui.screens.is_busy() && ui.app.has_temporary_rules() => ui.search_again(),
            Message::Reply { epoch, reply } if epoch == self.site.epoch => self.take_reply(*reply),
            Message::Fleet(ticket, news) => self.fleet.hear(ticket, news, ui),
            Message::Listed(listing) => self.fleet.take_listing(*listing, ui),
            Message::Interrupted(_) | Message::CodeNeeded(_) | Message::Tick | Message::Reply { .. } => {}
        }
    }

    fn take_reply(&mut self, reply: TaskReply) {
        let ui = &mut self.ui;
        match reply {
            TaskReply::Site(news) => self.site.hear(*news, ui),
            TaskReply::Run(ticket, news) => self.runs.hear(ticket, news, &mut self.site, &self.fleet, ui),
            TaskReply::Recovered(recovery) => runs::show_recovery(recovery, ui),
            TaskReply::SinceLastTime(lines) => ui.open(Page::new("Since last time", lines)),
            TaskReply::Found(ticket, results) => self.searches.take_results(ticket, results, ui),
            TaskReply::Judged(ticket, verdicts) => self.searches.take_verdicts(ticket, verdicts, ui),
            TaskReply::History(group, history) => self.searches.take_history(group, history, ui),
            TaskReply::Answer(ticket, answer) => self.take_answer(ticket, answer),
            TaskReply::LookedUp(lookup, found) => take_lookup(lookup, found, ui),
            TaskReply::Failed(failure) => ui.complain(ERROR, &failure),
        }
    }

    fn take_answer(&mut self, ticket: Ticket, answer: Result<JobAnswer, Failure>) {
        let ui = &mut self.ui;
        let waiting = ui.screens.waiting.take_if(|(awaited, _)| *awaited == ticket);
        match (answer, waiting) {
            // These edits are saved, whether or not anybody still waits.
            (Ok(JobAnswer::Staged(staged, notes)), _) => {
                staging::take_staged(staged, &mut self.site, ui);
                ui.notices.splice(..0, notes);
            }
            (Ok(JobAnswer::Said(lines)), _) => ui.notices = lines,
            (Ok(JobAnswer::Decided(lines)), _) => {
                ui.open(Page::new("Result", lines));
                ui.ask(Request::Refresh);
            }
            (_, None) => {}
            (Ok(JobAnswer::Screen(screen)), Some(_)) => ui.screens.stack.push(screen),
            (Ok(JobAnswer::Review(plan)), Some(_)) => runs::open_review(*plan, &mut self.site, &self.fleet, ui),
            (Ok(JobAnswer::NewTerms(plan)), Some(_)) => {
                for screen in &mut ui.screens.stack {
                    screen.take_plan(&plan, &ui.app);
                }
            }
            (Err(failure), Some((_, waiting))) => ui.complain(waiting.if_it_fails, &failure),
        }
    }

    /// What serving a request asks for in turn is served before the next one.
    fn serve_requests(&mut self) {
        for request in self.ui.take_requests() {
            self.serve(request);
            self.serve_requests();
        }
    }

    fn serve(&mut self, request: Request) {
        let ui = &mut self.ui;
        let shows_fleet = ui.app.fleet_state.is_shown;
        match request {
            Request::Say(line) => ui.notices.push(line),
            Request::Complain(title, failure) => ui.complain(title, &failure),
            Request::Copy(what, text) => {
                ui.perform(Effect::Copy(text));
                ui.say(format!("Copied {what}, if the terminal allows it."));
            }
            Request::Open(screen) => ui.screens.stack.push(screen),
            Request::CloseAll => ui.screens.stack.clear(),
            Request::Act(action) => ui.press(|screen, ctx| screen.act(action, ctx)),
            Request::RunLine(line) => ui.with_context(|screens, ctx| {
                if let Err(failure) = command_line::run(&line, &screens.focus(), ctx) {
                    ctx.complain(failure);
                }
            }),
            Request::Show(place) => ui.with_context(|screens, ctx| screens.show(place, ctx)),
            Request::Search => ui.search_again(),
            Request::Commit(staged) => staging::commit(staged, ui),
            Request::Unstage(deltas) => staging::commit_at_sites(deltas, ui),
            Request::Unmark => ui.screens.browse.unmark(),
            Request::Undo if shows_fleet => staging::undo_at_sites(ui),
            Request::Undo => staging::undo(ui),
            Request::Redo => staging::redo(ui),
            Request::Start(job) => self.start_job(job),
            Request::ForgetLookups => ui.app.lookups.0.clear(),
            Request::LookUp(lookup, then) => {
                if ui.app.lookups.0.insert(lookup.clone(), LookupState::Asking(then)).is_none() {
                    ui.perform(Effect::LookUp(lookup));
                }
            }
            Request::Choose(choices) => ui.app.choices = choices,
            Request::Apply(plan, consent) => runs::send(plan, consent, ui),
            Request::Fleet => self.fleet.show(ui),
            Request::AllRegions => self.fleet.show_regions(ui),
            Request::Visit(location) => self.fleet.visit(location, &mut self.site, ui),
            Request::Control(control) => ui.perform(Effect::Control(control)),
            Request::Recover => ui.perform(Effect::Recover),
            Request::Refresh if shows_fleet => self.fleet.read(ui),
            Request::Refresh => self.site.connect(ConnectStart::FromScreen, ui),
            Request::Switch(options) => {
                self.fleet.hide(ui);
                self.site.switch(options, ConnectStart::FromCache, ui);
            }
            Request::OpenEditor(line) => ui.perform(Effect::OpenEditor(line)),
            Request::Suspend => ui.perform(Effect::Suspend),
            Request::Quit => {
                self.lifecycle = Lifecycle::Quitting;
                ui.screens.code = None;
                if ui.screens.run.is_some() {
                    ui.perform(Effect::Control(Control::Quit));
                }
            }
        }
    }

    /// The job is about the site or the fleet that is on screen.
    fn start_job(&mut self, job: Job) {
        let app = &self.ui.app;
        let flags = self.fleet.flags.clone();
        let aim = if app.fleet_state.is_shown {
            JobTarget::at_fleet(app, self.fleet.members_for(&job, &app.fleet_state), flags)
        } else {
            JobTarget::at_open_site(app, flags)
        };
        let ticket = self.ui.ticket();
        self.ui.screens.waiting = Some((ticket, Waiting::for_job(&job)));
        self.ui.perform(Effect::Job(ticket, job, Box::new(aim)));
    }

    pub fn draw(&self, frame: &mut Frame) {
        self.ui.draw(frame);
    }

    pub fn has_ended(&self) -> bool {
        let is_sending = self.ui.screens.run.as_ref().is_some_and(|(_, run)| run.is_busy());
        self.lifecycle != Lifecycle::Running && !is_sending
    }

    /// How long until the screen would be out of date by itself.
    pub fn tick(&self) -> Duration {
        if self.ui.screens.is_counting() { Duration::from_millis(500) } else { Duration::from_secs(30) }
    }

    pub fn farewell(&self) -> Farewell {
        let app = &self.ui.app;
        let open_site = if app.fleet_state.is_shown { None } else { app.site() };
        let others = app.fleet_state.site_states.iter().filter(|(site, _)| Some(*site) != open_site);
        let staged_elsewhere: usize = others.map(|(_, site_state)| site_state.staged.len()).sum();
        let staged_here = if open_site.is_some() { app.changeset.len() } else { 0 };

        let mut farewell = self.runs.last_report.clone();
        if staged_here + staged_elsewhere > 0 {
            let edits = count(staged_here + staged_elsewhere, "edit");
            let flags = if staged_elsewhere > 0 { " with the flags for their accounts and regions" } else { "" };
            farewell.lines.push(plain(format!("{edits} still staged. To review, run sgtui plan{flags}")));
        }
        farewell
    }
}

fn is_ctrl_c(key: KeyEvent) -> bool {
    key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL
}

fn input(event: Event, ui: &mut Ui) {
    match event {
        Event::Key(key) if key.kind != KeyEventKind::Release => {
            ui.notices.clear();
            ui.press(|screen, ctx| screen.key(key, ctx));
        }
        Event::Paste(text) if text.len() > MOST_CHARACTERS => {
            let message = format!("that paste is beyond the limit of {MOST_CHARACTERS} characters; use :import FILE");
            ui.complain(ERROR, &Failure::refused(message));
        }
        // Pasted text is text, never keys.
        Event::Paste(text) => ui.on_top(|screen, ctx| screen.paste(&text, ctx)),
        Event::Mouse(mouse) => point(mouse, ui),
        _ => {}
    }
}

fn point(mouse: MouseEvent, ui: &mut Ui) {
    let motion = match mouse.kind {
        MouseEventKind::ScrollUp => Some(Motion::Up),
        MouseEventKind::ScrollDown => Some(Motion::Down),
        MouseEventKind::Down(MouseButton::Left) => None,
        _ => return,
    };
    ui.on_top(|screen, ctx| screen.point(Position::new(mouse.column, mouse.row), motion, ctx.app));
}

/// Goes on with the line or the screen that was waiting for it.
fn take_lookup(lookup: PeerLookup, found: Result<Vec<PeerSpec>, Failure>, ui: &mut Ui) {
    let known = LookupState::Known(found.map_err(|failure| Problem::new(failure.message)));
    match ui.app.lookups.0.insert(lookup, known) {
        Some(LookupState::Asking(Some(line))) => ui.ask(Request::RunLine(line)),
        _ => ui.on_top(|screen, ctx| screen.review_again(ctx)),
    }
}
