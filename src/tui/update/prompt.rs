//! The line at the bottom: a search as it is typed, a command with completion, or a run's reason.

use crossterm::event::{KeyCode, KeyEvent};

use super::Update;
use crate::analysis::query::Query;
use crate::tui::input::{Field, Suggestions};
use crate::tui::overlay::{Overlay, Prompt, PromptKind};
use crate::tui::state::MyIp;

impl Update<'_> {
    pub(super) fn open_prompt(&mut self, kind: PromptKind, text: &str) {
        self.state.my_ip = MyIp::Unasked;
        let mut prompt =
            Box::new(Prompt { kind, field: Field::new(text), suggestions: Suggestions::default(), error: None });
        self.suggest(&mut prompt);
        self.open(Overlay::Prompt(prompt));
    }

    pub(super) fn prompt_key(&mut self, mut prompt: Box<Prompt>, key: KeyEvent) {
        let text = prompt.field.text().to_owned();
        if !prompt.suggestions.key(key, &mut prompt.field) {
            match (key.code, &prompt.kind) {
                (KeyCode::Esc, PromptKind::Search(earlier)) => return self.set_query(earlier).unwrap_or_default(),
                (KeyCode::Esc, _) => return,
                (KeyCode::Backspace, PromptKind::Command | PromptKind::Search(_)) if text.is_empty() => return,
                (KeyCode::Enter, PromptKind::Search(_)) => match Query::parse(&text) {
                    Ok(_) => {
                        self.jump_to(&text);
                        return;
                    }
                    Err(problem) => prompt.error = Some(problem.message),
                },
                (KeyCode::Enter, PromptKind::Command) => match self.try_command(&text) {
                    Ok(()) => return,
                    Err(problem) => prompt.error = Some(problem.message),
                },
                (KeyCode::Enter, PromptKind::Reason) => {
                    self.state.choices.reason = Some(text.trim().to_owned()).filter(|reason| !reason.is_empty());
                    return;
                }
                _ => prompt.field.key(key),
            }
        }
        if prompt.field.text() == text { self.open(Overlay::Prompt(prompt)) } else { self.prompt_changed(prompt) }
    }

    pub(super) fn prompt_changed(&mut self, mut prompt: Box<Prompt>) {
        prompt.error = None;
        self.suggest(&mut prompt);
        if matches!(prompt.kind, PromptKind::Search(_)) {
            // Half a term is not yet a mistake.
            let is_unfinished = !prompt.suggestions.choices.is_empty() || prompt.field.text().ends_with(':');
            prompt.error =
                self.set_query(prompt.field.text()).err().filter(|_| !is_unfinished).map(|problem| problem.message);
        }
        self.open(Overlay::Prompt(prompt));
    }

    fn suggest(&self, prompt: &mut Prompt) {
        let word = prompt.field.last_word().trim_start_matches('!');
        prompt.suggestions = match prompt.kind {
            PromptKind::Command => self.complete_command(&prompt.field),
            PromptKind::Search(_) if word.len() >= 2 => {
                let terms = Query::vocabulary().filter(|term| term.starts_with(word) && term != word);
                Suggestions::matching(word, terms.map(|term| (term.clone(), term, String::new())))
            }
            PromptKind::Search(_) | PromptKind::Reason => Suggestions::default(),
        };
    }
}
