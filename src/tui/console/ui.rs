//! What is on screen, and what the console has yet to do. Every other part of the console works on this.

use ratatui::Frame;

use super::stack::Screens;
use crate::model::{Failure, FailureKind};
use crate::present::{Line, error_lines, plain};
use crate::tui::canvas::Canvas;
use crate::tui::context::{Request, ScreenContext};
use crate::tui::document::wrapped;
use crate::tui::keymap::Action;
use crate::tui::layout::inside;
use crate::tui::message::{Effect, Ticket};
use crate::tui::screens::page::Page;
use crate::tui::screens::{Screen, ScreenFlow};
use crate::tui::state::AppState;
use crate::tui::{header, hints};

pub struct Ui {
    pub app: AppState,
    pub screens: Screens,
    /// Shown until the next key.
    pub notices: Vec<Line>,
    /// Whether what the panes list may have changed.
    pub needs_search: bool,
    requests: Vec<Request>,
    effects: Vec<Effect>,
    last_ticket: Ticket,
}

impl Ui {
    pub fn new(app: AppState) -> Self {
        Self {
            app,
            screens: Screens::default(),
            notices: Vec::new(),
            needs_search: false,
            requests: Vec::new(),
            effects: Vec::new(),
            last_ticket: Ticket::default(),
        }
    }

    pub fn ask(&mut self, request: Request) {
        self.requests.push(request);
    }

    pub fn take_requests(&mut self) -> Vec<Request> {
        std::mem::take(&mut self.requests)
    }

    /// Of several searches in a row only the last is made, and so it is with judging the rules.
    pub fn perform(&mut self, effect: Effect) {
        if matches!(effect, Effect::Search(..) | Effect::Analyze(..)) {
            self.effects.retain(|earlier| std::mem::discriminant(earlier) != std::mem::discriminant(&effect));
        }
        self.effects.push(effect);
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    pub fn ticket(&mut self) -> Ticket {
        self.last_ticket.0 += 1;
        self.last_ticket
    }

    pub fn search_again(&mut self) {
        self.needs_search = true;
    }

    pub fn open(&mut self, screen: impl Screen + 'static) {
        self.screens.stack.push(Box::new(screen));
    }

    pub fn say(&mut self, text: impl AsRef<str>) {
        self.notices.push(plain(text));
    }

    /// A message of several lines gets a page with this title.
    pub fn complain(&mut self, title: &str, failure: &Failure) {
        let lines = error_lines(&hints::message(failure));
        match &lines[..] {
            [only] => self.notices.insert(0, only.clone()),
            _ => self.open(Page::new(title, lines)),
        }
        let key = self.app.keymap.key(Action::Refresh);
        if failure.kind == FailureKind::Connection {
            self.say(format!("Staged edits are safe. Press {key} to connect again."));
        } else if failure.kind.may_be_lag() {
            self.say(format!("Press {key} to read again."));
        }
    }

    /// Notices are never cut, so those that are too long for the box above the footer get a page that scrolls.
    pub fn page_long_notices(&mut self) {
        let area = inside(self.app.body());
        if wrapped(&self.notices, area.width).len() > usize::from(area.height) && !area.is_empty() {
            let lines = std::mem::take(&mut self.notices);
            self.open(Page::new("Messages", lines));
        }
    }

    /// Lets the screens look at the world and make requests.
    pub fn with_context(&mut self, work: impl FnOnce(&mut Screens, &mut ScreenContext)) {
        let mut ctx = ScreenContext { app: &self.app, requests: Vec::new() };
        work(&mut self.screens, &mut ctx);
        self.requests.extend(ctx.requests);
    }

    pub fn on_top(&mut self, work: impl FnOnce(&mut dyn Screen, &mut ScreenContext)) {
        self.with_context(|screens, ctx| work(screens.top(), ctx));
    }

    /// Like [`Self::on_top`], for what may close the screen.
    pub fn press(&mut self, work: impl FnOnce(&mut dyn Screen, &mut ScreenContext) -> ScreenFlow) {
        self.with_context(|screens, ctx| {
            if work(screens.top(), ctx) == ScreenFlow::Close {
                screens.close_top();
            }
        });
    }

    pub fn draw(&self, frame: &mut Frame) {
        // The terminal was resized, and the event that says so is on its way.
        if (frame.area().width, frame.area().height) != self.app.size {
            return;
        }
        let [top, body, bottom] = self.app.areas();
        let canvas = &mut Canvas { app: &self.app, frame };
        header::draw(canvas, top);
        let visible = self.screens.visible();
        for screen in &visible {
            screen.draw(canvas, body);
        }
        if let Some(top) = visible.last() {
            top.footer(&self.app).draw(canvas, &self.notices, body, bottom);
        }
    }
}
