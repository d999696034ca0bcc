//! Text to read on top of the panes: an answer, a run's summary, a long error.

use crossterm::event::KeyEvent;
use ratatui::layout::{Position, Rect};

use super::{Flow, Screen};
use crate::commands::Offer;
use crate::engine::{Intent, RowId};
use crate::present::{Line, Tone, as_text, line};
use crate::tui::canvas::{Canvas, FocusState};
use crate::tui::desk::{Desk, Place, Request};
use crate::tui::document::Document;
use crate::tui::footer::Footer;
use crate::tui::keymap::{Action, Context, Motion};
use crate::tui::layout::inside;
use crate::tui::world::World;

/// What the page lets one act on.
pub enum Subject {
    Nothing,
    Run(String),
    Offer(Box<Offer>),
}

pub struct Page {
    title: String,
    document: Document,
    subject: Subject,
}

impl Page {
    pub fn new(title: impl Into<String>, lines: Vec<Line>) -> Self {
        Self { title: title.into(), document: Document::new(lines), subject: Subject::Nothing }
    }

    pub fn about(self, subject: Subject) -> Self {
        Self { subject, ..self }
    }
}

/// Stages the edits. If they add rules, it goes to the last of those.
fn accept(offer: &Offer, desk: &mut Desk) -> Flow {
    if desk.stage(&offer.intent).is_none() {
        return Flow::Stay;
    }
    if let Intent::Admit(rules) = &offer.intent
        && let Some((group, rule)) = rules.last()
    {
        desk.ask(Request::CloseAll);
        desk.ask(Request::Show(Place::Group(group.clone(), Some(RowId::Added(rule.key.clone())))));
    }
    Flow::Close
}

impl Screen for Page {
    fn key(&mut self, key: KeyEvent, desk: &mut Desk) -> Flow {
        desk.world.keymap.action(Context::List, key).map_or(Flow::Stay, |action| self.act(action, desk))
    }

    fn act(&mut self, action: Action, desk: &mut Desk) -> Flow {
        match (action, &self.subject) {
            (Action::Back | Action::Quit, _) | (Action::Open, Subject::Nothing) => return Flow::Close,
            (Action::Move(motion), _) => self.document.travel(motion),
            (Action::Copy, _) => desk.ask(Request::Copy("the text".to_owned(), as_text(&self.document.lines))),
            (Action::UndoRun, Subject::Run(id)) => desk.undo_run(id),
            (Action::Fix, Subject::Offer(offer)) => return accept(offer, desk),
            _ => desk.act_anywhere(action, Context::List),
        }
        Flow::Stay
    }

    fn point(&mut self, _: Position, motion: Option<Motion>, _: &World) {
        if let Some(motion) = motion {
            self.document.travel(motion);
        }
    }

    fn fit(&mut self, world: &World) {
        self.document.fit(inside(world.body()));
    }

    fn covers_all(&self) -> bool {
        true
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        let inner = canvas.panel(body, line(Tone::Strong, &self.title), FocusState::Focused);
        canvas.document(&self.document, inner);
    }

    fn footer<'a>(&'a self, world: &'a World) -> Footer<'a> {
        let offer = match &self.subject {
            Subject::Offer(offer) => offer.label,
            Subject::Nothing | Subject::Run(_) => "",
        };
        Footer::of(
            &world.keymap,
            &[
                (!offer.is_empty(), Action::Fix, offer),
                (matches!(self.subject, Subject::Run(_)), Action::UndoRun, "take it back"),
                (true, Action::Copy, "copy"),
                (true, Action::Back, "back"),
            ],
        )
    }
}
