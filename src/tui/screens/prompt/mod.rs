//! The line at the bottom: a search as it is typed, a command with completion, or a run's reason.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;

use super::browse::BrowseSelection;
use super::{Screen, ScreenFlow};
use crate::analysis::query::Query;
use crate::engine::RunTerms;
use crate::present::{Line, Tone, line};
use crate::tui::canvas::Canvas;
use crate::tui::command_line::{self, catalog};
use crate::tui::context::{PaneTarget, Request, ScreenContext};
use crate::tui::footer::Footer;
use crate::tui::input::{Completion, Suggestions, TextField};
use crate::tui::jobs::Job;
use crate::tui::state::{AppState, ReviewChoices};
use crate::workflow::fleet::FleetPlan;

/// What the line is for.
#[derive(Clone, Debug)]
pub enum PromptKind {
    /// With the query to go back to.
    Search(String),
    Command(BrowseSelection),
    /// With the plan under review.
    Reason(Arc<FleetPlan>),
    /// Asks why the policy is to be overridden for this plan.
    Override(Arc<FleetPlan>),
}

/// A line of input in the footer.
pub struct FooterPrompt {
    kind: PromptKind,
    field: TextField,
    suggestions: Suggestions,
    error: Option<String>,
}

impl FooterPrompt {
    pub fn open(kind: PromptKind, text: &str, ctx: &mut ScreenContext) {
        let mut prompt = Self { kind, field: TextField::new(text), suggestions: Suggestions::default(), error: None };
        prompt.suggest(ctx.app);
        ctx.ask(Request::ForgetLookups);
        ctx.open(prompt);
    }

    fn suggest(&mut self, app: &AppState) {
        let word = self.field.last_word().trim_start_matches('!');
        self.suggestions = match &self.kind {
            PromptKind::Command(focus) => command_line::suggestions(&self.field, focus, app),
            PromptKind::Search(_) if word.len() >= 2 => {
                let terms = Query::vocabulary().filter(|term| term.starts_with(word) && term != word);
                Suggestions::matching(word, terms.map(|term| Completion::word(&term, "")))
            }
            PromptKind::Search(_) | PromptKind::Reason(_) | PromptKind::Override(_) => Suggestions::default(),
        };
    }

    fn text_changed(&mut self, ctx: &mut ScreenContext) {
        self.error = None;
        self.suggest(ctx.app);
        if !matches!(self.kind, PromptKind::Search(_)) {
            return;
        }
        let text = self.field.text();
        match Query::parse(text) {
            Ok(_) => ctx.ask(Request::Show(PaneTarget::Matches(text.to_owned()))),
            // Half a term is not yet a mistake.
            Err(_) if !self.suggestions.choices.is_empty() || text.ends_with(':') => {}
            Err(problem) => self.error = Some(problem.message),
        }
    }

    /// On an error the line stays open, so nothing typed is lost.
    fn submit(&mut self, ctx: &mut ScreenContext) -> ScreenFlow {
        let text = self.field.text();
        let done = match &self.kind {
            PromptKind::Search(_) => match Query::parse(text) {
                Ok(_) => {
                    ctx.ask(Request::Show(PaneTarget::Id(text.to_owned())));
                    Ok(())
                }
                Err(problem) => Err(problem.into()),
            },
            PromptKind::Command(focus) => command_line::run(text, focus, ctx),
            PromptKind::Reason(plan) => {
                let reason = Some(text.trim().to_owned()).filter(|reason| !reason.is_empty());
                let terms =
                    RunTerms { window: plan.window(), reason: reason.clone(), policy_override: plan.policy_override() };
                ctx.ask(Request::Choose(ReviewChoices { reason, ..ctx.app.choices.clone() }));
                ctx.ask(Request::Start(Job::SetTerms(Arc::clone(plan), terms)));
                Ok(())
            }
            PromptKind::Override(plan) => {
                let policy_override = Some(text.trim().to_owned()).filter(|why| !why.is_empty());
                let terms = RunTerms { window: plan.window(), reason: ctx.app.choices.reason.clone(), policy_override };
                ctx.ask(Request::Start(Job::SetTerms(Arc::clone(plan), terms)));
                Ok(())
            }
        };
        self.error = done.err().map(|failure| crate::tui::hints::message(&failure));
        if self.error.is_none() { ScreenFlow::Close } else { ScreenFlow::Stay }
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
            PromptKind::Search(_) | PromptKind::Reason(_) | PromptKind::Override(_) => {}
        }
        help
    }
}

impl Screen for FooterPrompt {
    fn key(&mut self, key: KeyEvent, ctx: &mut ScreenContext) -> ScreenFlow {
        let text = self.field.text().to_owned();
        match (key.code, &self.kind) {
            _ if self.suggestions.handle_key(key, &mut self.field) => {}
            (KeyCode::Esc, PromptKind::Search(earlier)) => {
                ctx.ask(Request::Show(PaneTarget::Matches(earlier.clone())));
                return ScreenFlow::Close;
            }
            (KeyCode::Esc, _) => return ScreenFlow::Close,
            (KeyCode::Backspace, PromptKind::Command(_) | PromptKind::Search(_)) if text.is_empty() => {
                return ScreenFlow::Close;
            }
            (KeyCode::Enter, _) => return self.submit(ctx),
            _ => self.field.handle_key(key),
        }
        if self.field.text() != text {
            self.text_changed(ctx);
        }
        ScreenFlow::Stay
    }

    fn paste(&mut self, text: &str, ctx: &mut ScreenContext) {
        self.field.paste(text, " ");
        self.text_changed(ctx);
    }

    /// It is all in the footer.
    fn draw(&self, _: &mut Canvas, _: Rect) {}

    fn footer<'a>(&'a self, _: &'a AppState) -> Footer<'a> {
        let sign = match self.kind {
            PromptKind::Search(_) => " /",
            PromptKind::Command(_) => " :",
            PromptKind::Reason(_) => " Reason, for the history: ",
            PromptKind::Override(_) => " Why override the policy? ",
        };
        Footer::Typing { sign, field: &self.field, help: self.help() }
    }
}
