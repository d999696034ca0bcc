//! Text to read on top of the panes: an answer, a run's summary, a long error.

use crossterm::event::KeyEvent;
use ratatui::layout::{Position, Rect};

use super::{Screen, ScreenFlow};
use crate::commands::Offer;
use crate::engine::{Intent, RowId};
use crate::present::{Line, Tone, as_text, line};
use crate::tui::canvas::{Canvas, FocusState};
use crate::tui::context::{PaneTarget, Request, ScreenContext};
use crate::tui::document::Document;
use crate::tui::footer::Footer;
use crate::tui::keymap::{Action, KeyContext, Motion};
use crate::tui::layout::inside;
use crate::tui::state::AppState;

/// What the page lets one act on.
pub enum PageSubject {
    Nothing,
    Run(String),
    Offer(Box<Offer>),
}

pub struct Page {
    title: String,
    document: Document,
    subject: PageSubject,
}

impl Page {
    pub fn new(title: impl Into<String>, lines: Vec<Line>) -> Self {
        Self { title: title.into(), document: Document::new(lines), subject: PageSubject::Nothing }
    }

    pub fn about(self, subject: PageSubject) -> Self {
        Self { subject, ..self }
    }
}

/// Stages the edits. If they add rules, it goes to the last of those.
fn accept(offer: &Offer, ctx: &mut ScreenContext) -> ScreenFlow {
    if ctx.stage(&offer.intent).is_none() {
        return ScreenFlow::Stay;
    }
    if let Intent::Admit(rules) = &offer.intent
        && let Some((group, rule)) = rules.last()
    {
        ctx.ask(Request::CloseAll);
        ctx.ask(Request::Show(PaneTarget::Group(group.clone(), Some(RowId::added(&rule.key)))));
    }
    ScreenFlow::Close
}

impl Screen for Page {
    fn key(&mut self, key: KeyEvent, ctx: &mut ScreenContext) -> ScreenFlow {
        ctx.app.keymap.action(KeyContext::List, key).map_or(ScreenFlow::Stay, |action| self.act(action, ctx))
    }

    fn act(&mut self, action: Action, ctx: &mut ScreenContext) -> ScreenFlow {
        match (action, &self.subject) {
            (Action::Back | Action::Quit, _) | (Action::Open, PageSubject::Nothing) => return ScreenFlow::Close,
            (Action::Move(motion), _) => self.document.scroll(motion),
            (Action::Copy, _) => ctx.ask(Request::Copy("the text".to_owned(), as_text(&self.document.lines))),
            (Action::UndoRun, PageSubject::Run(id)) => ctx.undo_run(id),
            (Action::Undo, PageSubject::Run(_)) => ctx.say_how_to_undo_a_run(),
            (Action::Fix, PageSubject::Offer(offer)) => return accept(offer, ctx),
            _ => ctx.act_anywhere(action, KeyContext::List),
        }
        ScreenFlow::Stay
    }

    fn point(&mut self, _: Position, motion: Option<Motion>, _: &AppState) {
        if let Some(motion) = motion {
            self.document.scroll(motion);
        }
    }

    fn fit(&mut self, app: &AppState) {
        self.document.fit(inside(app.body()));
    }

    fn covers_all(&self) -> bool {
        true
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        let inner = canvas.panel(body, line(Tone::Strong, &self.title), FocusState::Focused);
        canvas.document(&self.document, inner);
    }

    fn footer<'a>(&'a self, app: &'a AppState) -> Footer<'a> {
        let offer = match &self.subject {
            PageSubject::Offer(offer) => offer.label,
            PageSubject::Nothing | PageSubject::Run(_) => "",
        };
        Footer::of(
            &app.keymap,
            &[
                (!offer.is_empty(), Action::Fix, offer),
                (matches!(self.subject, PageSubject::Run(_)), Action::UndoRun, "undo this run"),
                (true, Action::Copy, "copy"),
                (true, Action::Back, "back"),
            ],
        )
    }
}
