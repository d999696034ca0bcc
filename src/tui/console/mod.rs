//! The stack of screens, and who gets each message. Nothing here does I/O: it returns effects.

mod fleet;
mod replies;
mod requests;

use std::collections::VecDeque;
use std::sync::Weak;
use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use jiff::Timestamp;
use ratatui::Frame;
use ratatui::layout::Position;

use super::canvas::Canvas;
use super::desk::{Desk, Place, Request};
use super::input::MOST_CHARACTERS;
use super::keymap::Motion;
use super::message::{Effect, Message, Ticket};
use super::screens::browse::Browse;
use super::screens::code::Code;
use super::screens::overview::Overview;
use super::screens::run::Running;
use super::screens::waiting::Waiting;
use super::screens::{Flow, Screen};
use super::world::{Freshness, World};
use super::{Farewell, header};
use crate::model::text::count;
use crate::model::{Failure, GroupId, Snapshot};
use crate::present::{Line, plain};
use crate::signals::Interruption;
use crate::store::config::Span;
use crate::workflow::Options;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Life {
    Running,
    /// Ends as soon as nothing is being sent, reverting what was not kept.
    Quitting,
    /// The terminal is gone. Ends once any countdown has run its course.
    Detached,
}

/// From the bottom up. The top one has the keys.
#[derive(Default)]
pub struct Screens {
    pub browse: Browse,
    /// In place of the panes, while it is shown.
    pub overview: Option<Overview>,
    pub stack: Vec<Box<dyn Screen>>,
    pub waiting: Option<(Ticket, Waiting)>,
    /// Nothing can cover a run but the sign-in that it waits for.
    pub run: Option<(Ticket, Running)>,
    pub code: Option<Code>,
}

impl Screens {
    fn all(&self) -> impl DoubleEndedIterator<Item = &dyn Screen> {
        let waiting = self.waiting.iter().map(|(_, waiting)| waiting as &dyn Screen);
        let run = self.run.iter().map(|(_, run)| run as &dyn Screen);
        let stack = self.stack.iter().map(AsRef::as_ref);
        let code = self.code.iter().map(|code| code as &dyn Screen);
        [self.overview.as_ref().map_or(&self.browse as &dyn Screen, |overview| overview)]
            .into_iter()
            .chain(stack)
            .chain(waiting)
            .chain(run)
            .chain(code)
    }

    fn all_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut (dyn Screen + 'static)> {
        let waiting = self.waiting.iter_mut().map(|(_, waiting)| waiting as &mut dyn Screen);
        let run = self.run.iter_mut().map(|(_, run)| run as &mut dyn Screen);
        [self.overview.as_mut().map_or(&mut self.browse as &mut dyn Screen, |overview| overview)]
            .into_iter()
            .chain(self.stack.iter_mut().map(AsMut::as_mut))
            .chain(waiting)
            .chain(run)
            .chain(self.code.iter_mut().map(|code| code as &mut dyn Screen))
    }

    fn close_top(&mut self) {
        if self.code.take().is_none() && self.run.take().is_none() && self.waiting.take().is_none() {
            self.stack.pop();
        }
    }

    fn are_only_panes(&self) -> bool {
        self.all().count() == 1
    }
}

pub struct Console {
    pub world: World,
    pub screens: Screens,
    life: Life,
    pub epoch: u64,
    last_ticket: Ticket,
    /// The search whose results are wanted.
    search: Ticket,
    /// The verdicts that are wanted, with the rules and the stamp of the evidence that they are of.
    judging: Option<(Ticket, Weak<Snapshot>, u32)>,
    /// The group to open once it is loaded.
    wanted_group: Option<String>,
    /// Shown until the next key.
    notice: Vec<Line>,
    last_report: Farewell,
    effects: Vec<Effect>,
    /// What was typed ahead of a search's results, and is meant for them.
    typed_ahead: VecDeque<Event>,
    /// The fleet that the flags name, and how to reach it.
    flags: Option<(Options, Span)>,
    fleet_reading: Ticket,
    /// As it was left for a site.
    hidden_overview: Option<Overview>,
    is_listing: bool,
    /// The group whose history was last asked for.
    blamed: Option<GroupId>,
}

impl Console {
    pub fn new(options: Options, span: Option<Span>, wanted_group: Option<String>) -> Result<Self, Failure> {
        let (screens, epoch, last_ticket, search, notice, last_report, effects, typed_ahead) = Default::default();
        let (fleet_reading, hidden_overview, is_listing, blamed, judging) = Default::default();
        let flags = span.map(|span| (options.clone(), span));
        let world = World::new(options)?;
        let life = Life::Running;
        Ok(Self {
            world,
            screens,
            life,
            epoch,
            last_ticket,
            search,
            wanted_group,
            notice,
            last_report,
            effects,
            typed_ahead,
            flags,
            fleet_reading,
            hidden_overview,
            is_listing,
            blamed,
            judging,
        })
    }

    pub fn start(&mut self, size: (u16, u16)) -> Vec<Effect> {
        self.world.size = size;
        if self.flags.is_some() {
            self.serve(Request::Fleet);
            let search =
                self.wanted_group.take().map(|name| Request::Show(Place::Matches(format!("group:\"{name}\""))));
            if let Some(search) = search {
                self.serve(search);
            }
        } else {
            self.connect(true);
        }
        std::mem::take(&mut self.effects)
    }

    pub fn update(&mut self, message: Message, now: Timestamp) -> Vec<Effect> {
        self.world.now = now;
        match message {
            Message::Input(Event::Key(key))
                if key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL =>
            {
                self.serve(Request::Quit)
            }
            Message::Input(Event::Resize(width, height)) => self.world.size = (width, height),
            Message::Input(event) => self.typed_ahead.push_back(event),
            Message::Interrupted(Interruption::Quit) => self.serve(Request::Quit),
            Message::Interrupted(Interruption::Hangup) if self.life == Life::Running => {
                self.life = Life::Detached;
                self.screens.code = None;
            }
            Message::CodeNeeded(code) if self.life == Life::Running => self.screens.code = Some(*code),
            // A rule may have become overdue.
            Message::Tick
                if self.screens.run.is_none() && self.screens.waiting.is_none() && self.has_temporary_rules() =>
            {
                self.search()
            }
            Message::Reply { epoch, reply } if epoch == self.epoch => self.reply(*reply),
            Message::Fleet(ticket, news) if ticket == self.fleet_reading => self.hear_of_fleet(news),
            Message::Listed(listing) => self.listed(*listing),
            Message::Fleet(..)
            | Message::Interrupted(_)
            | Message::CodeNeeded(_)
            | Message::Tick
            | Message::Reply { .. } => {}
        }
        loop {
            for screen in self.screens.all_mut() {
                screen.fit(&self.world);
            }
            let is_outdated =
                self.screens.overview.as_ref().map_or(self.screens.browse.is_outdated, Overview::is_outdated);
            let must_wait = self.screens.are_only_panes() && is_outdated;
            match self.typed_ahead.pop_front_if(|_| !must_wait) {
                Some(event) => self.input(event),
                None => break,
            }
        }
        self.keep_listing();
        self.ask_for_history();
        std::mem::take(&mut self.effects)
    }

    fn ask_for_history(&mut self) {
        let World { snapshot, histories, freshness, options, estate, .. } = &self.world;
        let can_ask = *freshness == Freshness::Live
            && !options.source.is_snapshot()
            && !estate.is_shown
            && self.screens.run.is_none();
        let wanted = self
            .screens
            .browse
            .selected_row()
            .map(|(id, _)| id)
            .filter(|id| can_ask && !id.is_staged() && !histories.contains_key(id));
        if std::mem::replace(&mut self.blamed, wanted.cloned()).as_ref() != wanted {
            self.effects.extend(wanted.and_then(|id| snapshot.groups.get(id)).cloned().map(Effect::History));
        }
    }

    fn input(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => {
                self.notice.clear();
                self.press(|screen, desk| screen.key(key, desk));
            }
            Event::Paste(text) if text.len() > MOST_CHARACTERS => self.complain(&Failure::refused(format!(
                "that paste is beyond the limit of {MOST_CHARACTERS} characters; use :import FILE"
            ))),
            // Pasted text is text, never keys.
            Event::Paste(text) => self.on_top(|screen, desk| screen.paste(&text, desk)),
            Event::Mouse(mouse) => self.mouse(mouse),
            _ => {}
        }
    }

    /// Hands the screens a desk, and then serves what they asked for.
    fn with_desk(&mut self, work: impl FnOnce(&mut Screens, &mut Desk)) {
        let mut desk = Desk { world: &self.world, requests: Vec::new() };
        work(&mut self.screens, &mut desk);
        for request in desk.requests {
            self.serve(request);
        }
    }

    fn on_top(&mut self, work: impl FnOnce(&mut dyn Screen, &mut Desk)) {
        self.with_desk(|screens, desk| screens.all_mut().next_back().map(|top| work(top, desk)).unwrap_or_default());
    }

    /// Like [`Self::on_top`], for what may close the screen.
    fn press(&mut self, work: impl FnOnce(&mut dyn Screen, &mut Desk) -> Flow) {
        self.with_desk(|screens, desk| {
            if screens.all_mut().next_back().is_some_and(|top| work(top, desk) == Flow::Close) {
                screens.close_top();
            }
        });
    }

    fn mouse(&mut self, mouse: MouseEvent) {
        let motion = match mouse.kind {
            MouseEventKind::ScrollUp => Some(Motion::Up),
            MouseEventKind::ScrollDown => Some(Motion::Down),
            MouseEventKind::Down(MouseButton::Left) => None,
            _ => return,
        };
        self.on_top(|screen, desk| screen.point(Position::new(mouse.column, mouse.row), motion, desk.world));
    }

    fn has_temporary_rules(&self) -> bool {
        self.world.snapshot.groups().flat_map(|group| group.plain_rules()).any(|rule| rule.tags.expiry().is_some())
    }

    pub fn draw(&self, frame: &mut Frame) {
        // The terminal was resized, and the event that says so is on its way.
        if (frame.area().width, frame.area().height) != self.world.size {
            return;
        }
        let [top, body, bottom] = self.world.areas();
        let canvas = &mut Canvas { world: &self.world, frame };
        header::draw(canvas, top);
        let screens: Vec<_> = self.screens.all().collect();
        let visible = &screens[screens.iter().rposition(|screen| screen.covers_all()).unwrap_or_default()..];
        for screen in visible.iter() {
            screen.draw(canvas, body);
        }
        visible.last().inspect(|top| top.footer(&self.world).draw(canvas, &self.notice, body, bottom));
    }

    pub fn has_ended(&self) -> bool {
        self.life != Life::Running && !self.screens.run.as_ref().is_some_and(|(_, run)| run.is_busy())
    }

    /// How long until the screen would be out of date by itself.
    pub fn tick(&self) -> Duration {
        let counts_down = self.screens.run.as_ref().is_some_and(|(_, run)| run.is_holding());
        let shows_progress = self.screens.waiting.as_ref().is_some_and(|(_, waiting)| waiting.1.is_some());
        if counts_down || shows_progress { Duration::from_millis(500) } else { Duration::from_secs(30) }
    }

    pub fn farewell(&self) -> Farewell {
        let Farewell { mut lines, is_incomplete } = self.last_report.clone();
        let own =
            self.world.workspace.as_ref().map(|workspace| workspace.site()).filter(|_| !self.world.estate.is_shown);
        let elsewhere: usize = self
            .world
            .estate
            .posts
            .iter()
            .filter(|(site, _)| Some(*site) != own)
            .map(|(_, post)| post.staged.len())
            .sum();
        let staged = elsewhere + own.map_or(0, |_| self.world.changeset.len());
        let flags = if elsewhere > 0 { ", with the flags for their sites," } else { "" };
        lines.extend(
            (staged > 0)
                .then(|| plain(format!("{} still staged; sgtui plan{flags} shows what.", count(staged, "edit")))),
        );
        Farewell { lines, is_incomplete }
    }
}
