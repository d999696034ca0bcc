//! The line at the bottom: a search as it is typed, a command with completion, or a run's reason.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;

use super::browse::Focus;
use super::{Flow, Screen};
use crate::analysis::query::Query;
use crate::present::{Line, Tone, line};
use crate::tui::canvas::Canvas;
use crate::tui::command_line::{self, catalog};
use crate::tui::desk::{Desk, Place, Request};
use crate::tui::footer::Footer;
use crate::tui::input::{Field, Suggestions};
use crate::tui::world::{Choices, World};

/// What the line is for.
#[derive(Clone, Debug)]
pub enum PromptKind {
    /// With the query to go back to.
    Search(String),
    Command(Focus),
    Reason,
}

/// A line of input in the footer.
pub struct Prompt {
    kind: PromptKind,
    field: Field,
    suggestions: Suggestions,
    error: Option<String>,
}

impl Prompt {
    pub fn open(kind: PromptKind, text: &str, desk: &mut Desk) {
        let mut prompt = Self { kind, field: Field::new(text), suggestions: Suggestions::default(), error: None };
        prompt.suggest(desk.world);
        desk.ask(Request::ForgetLookups);
        desk.open(prompt);
    }

    fn suggest(&mut self, world: &World) {
        let word = self.field.last_word().trim_start_matches('!');
        self.suggestions = match &self.kind {
            PromptKind::Command(focus) => command_line::suggestions(&self.field, focus, world),
            PromptKind::Search(_) if word.len() >= 2 => {
                let terms = Query::vocabulary().filter(|term| term.starts_with(word) && term != word);
                Suggestions::matching(word, terms.map(|term| (term.clone(), term, String::new())))
            }
            PromptKind::Search(_) | PromptKind::Reason => Suggestions::default(),
        };
    }

    fn text_changed(&mut self, desk: &mut Desk) {
        self.error = None;
        self.suggest(desk.world);
        if !matches!(self.kind, PromptKind::Search(_)) {
            return;
        }
        let text = self.field.text();
        match Query::parse(text) {
            Ok(_) => desk.ask(Request::Show(Place::Matches(text.to_owned()))),
            // Half a term is not yet a mistake.
            Err(_) if !self.suggestions.choices.is_empty() || text.ends_with(':') => {}
            Err(problem) => self.error = Some(problem.message),
        }
    }

    /// On an error the line stays open, so nothing typed is lost.
    fn submit(&mut self, desk: &mut Desk) -> Flow {
        let text = self.field.text();
        let done = match &self.kind {
            PromptKind::Search(_) => match Query::parse(text) {
                Ok(_) => {
                    desk.ask(Request::Show(Place::Id(text.to_owned())));
                    Ok(())
                }
                Err(problem) => Err(problem.into()),
            },
            PromptKind::Command(focus) => command_line::run(text, focus, desk),
            PromptKind::Reason => {
                let reason = Some(text.trim().to_owned()).filter(|reason| !reason.is_empty());
                desk.ask(Request::Choose(Choices { reason, ..desk.world.choices.clone() }));
                Ok(())
            }
        };
        self.error = done.err().map(|failure| crate::tui::hints::message(&failure));
        if self.error.is_none() { Flow::Close } else { Flow::Stay }
    }

    fn help(&self) -> Vec<Line> {
        if let Some(error) = &self.error {
            return error.lines().map(|text| line(Tone::Danger, "error: ").and(Tone::Plain, text)).collect();
        }
        let text = self.field.text();
        let mut help: Vec<Line> = self.suggestions.lines().collect();
        match self.kind {
            PromptKind::Command(_) => {
                let name = text.split_once(' ').map(|(name, _)| name);
                if let Some(command) = catalog().iter().find(|command| Some(command.name.as_str()) == name) {
                    help.push(line(Tone::Strong, command.usage()).and(Tone::Dim, format!("  {}", command.help)));
                }
            }
            PromptKind::Search(_) if text.is_empty() => {
                help.push(line(Tone::Dim, "A name, an address, or terms: port:22 dir:in is:world peer:app !is:stale"));
            }
            PromptKind::Search(_) | PromptKind::Reason => {}
        }
        help
    }
}

impl Screen for Prompt {
    fn key(&mut self, key: KeyEvent, desk: &mut Desk) -> Flow {
        let text = self.field.text().to_owned();
        match (key.code, &self.kind) {
            _ if self.suggestions.key(key, &mut self.field) => {}
            (KeyCode::Esc, PromptKind::Search(earlier)) => {
                desk.ask(Request::Show(Place::Matches(earlier.clone())));
                return Flow::Close;
            }
            (KeyCode::Esc, _) => return Flow::Close,
            (KeyCode::Backspace, PromptKind::Command(_) | PromptKind::Search(_)) if text.is_empty() => {
                return Flow::Close;
            }
            (KeyCode::Enter, _) => return self.submit(desk),
            _ => self.field.key(key),
        }
        if self.field.text() != text {
            self.text_changed(desk);
        }
        Flow::Stay
    }

    fn paste(&mut self, text: &str, desk: &mut Desk) {
        self.field.paste(text, " ");
        self.text_changed(desk);
    }

    /// It is all in the footer.
    fn draw(&self, _: &mut Canvas, _: Rect) {}

    fn footer<'a>(&'a self, _: &'a World) -> Footer<'a> {
        let sign = match self.kind {
            PromptKind::Search(_) => " /",
            PromptKind::Command(_) => " :",
            PromptKind::Reason => " Reason, for the journal: ",
        };
        Footer::Typing { sign, field: &self.field, help: self.help() }
    }
}
