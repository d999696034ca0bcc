//! A one-line text field, and completing the word that is being typed in it.

use std::cmp::Reverse;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use nucleo_matcher::pattern::{Atom, AtomKind, CaseMatching, Normalization};
use nucleo_matcher::{Matcher, Utf32Str};
use ratatui::style::Style;
use tui_textarea::{CursorMove, TextArea};

use crate::model::line::NameResolver;
use crate::model::text::steers_terminal;
use crate::model::{Group, Peer, PeerSpec, Snapshot};
use crate::present::{self, Line, Tone, line};

/// The longest paste. It is far more than the peers of a full group, and little enough to check on every key.
pub const MOST_CHARACTERS: usize = 200_000;
const MOST_SUGGESTIONS: usize = 5;
/// Where the words about a suggestion start, unless its name is too long for that.
const ABOUT_COLUMN: usize = 15;

/// A text field of one line.
#[derive(Clone, Debug)]
pub struct TextField(pub TextArea<'static>);

/// Pasted text without anything that could steer a terminal, with `newline` between its lines.
pub fn clean(text: &str, newline: &str) -> String {
    let lines = text.split(['\r', '\n']).map(|line| line.replace('\t', " ").replace(steers_terminal, ""));
    let lines: Vec<String> = lines.filter(|line| !line.trim().is_empty()).collect();
    lines.join(newline)
}

pub fn text_area(lines: Vec<String>) -> TextArea<'static> {
    let mut area = TextArea::new(lines);
    area.set_cursor_line_style(Style::new());
    area
}

/// Passes on a key, unless it is a character that could steer a terminal.
pub fn type_into(area: &mut TextArea, key: KeyEvent) {
    match (key.code, key.modifiers) {
        (KeyCode::Char(c), _) if steers_terminal(c) => {}
        (KeyCode::Char('u'), KeyModifiers::CONTROL) => {
            area.delete_line_by_head();
        }
        (KeyCode::Char('z'), KeyModifiers::CONTROL) => {
            area.undo();
        }
        _ => {
            area.input(key);
        }
    }
}

impl TextField {
    pub fn new(text: &str) -> Self {
        let mut area = text_area(vec![clean(text, " ")]);
        area.move_cursor(CursorMove::End);
        Self(area)
    }

    pub fn text(&self) -> &str {
        self.0.lines().first().map_or("", String::as_str)
    }

    pub fn handle_key(&mut self, key: KeyEvent) {
        let breaks_line = key.code == KeyCode::Enter
            || (key.modifiers == KeyModifiers::CONTROL && matches!(key.code, KeyCode::Char('m' | 'j')));
        if !breaks_line && key.code != KeyCode::Tab {
            type_into(&mut self.0, key);
        }
    }

    pub fn paste(&mut self, text: &str, newline: &str) {
        self.0.insert_str(clean(text, newline));
    }

    pub fn last_word(&self) -> &str {
        self.text().rsplit([' ', ',']).next().unwrap_or_default()
    }
}

/// One way to complete a word: the text to insert, and the line that offers it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suggestion {
    pub text: String,
    pub hint: Line,
}

/// What could replace one word of a field.
#[derive(Clone, Debug, Default)]
pub struct Suggestions {
    pub word: String,
    pub choices: Vec<Suggestion>,
    /// `None` until the user picks one with the arrows.
    pub picked: Option<usize>,
}

/// A word that may be offered, if its name matches what is being typed.
#[derive(Clone)]
pub struct Completion {
    pub name: String,
    /// What is inserted.
    pub text: String,
    /// A few words to show beside the name.
    pub about: String,
}

impl Completion {
    /// One that is inserted as it is shown.
    pub fn word(name: &str, about: &str) -> Self {
        Self { name: name.to_owned(), text: name.to_owned(), about: about.to_owned() }
    }

    fn into_suggestion(self) -> Suggestion {
        let padding = ABOUT_COLUMN.saturating_sub(self.name.len()).max(2);
        let about = line(Tone::Dim, self.about).indented(padding);
        Suggestion { text: self.text, hint: present::name(Tone::Plain, &self.name).then(about) }
    }
}

impl Suggestions {
    /// The candidates whose names contain the word, best first.
    pub fn matching(word: &str, candidates: impl IntoIterator<Item = Completion>) -> Self {
        // Tab also moves to the next field, so a fuzzy match would be taken by accident.
        let pattern = Atom::new(word, CaseMatching::Ignore, Normalization::Smart, AtomKind::Substring, false);
        let mut matcher = Matcher::default();
        let mut buffer = Vec::new();
        let mut matches = Vec::new();
        for candidate in candidates {
            if let Some(score) = pattern.score(Utf32Str::new(&candidate.name, &mut buffer), &mut matcher) {
                matches.push((score, candidate));
            }
        }

        let is_complete = matches.iter().any(|(_, candidate)| candidate.text.eq_ignore_ascii_case(word));
        if is_complete {
            matches.clear();
        }

        matches.sort_by_key(|(score, candidate)| {
            // Until something is typed, the candidates keep their own order.
            let length = if word.is_empty() { 0 } else { candidate.name.len() };
            (Reverse(*score), length)
        });
        matches.truncate(MOST_SUGGESTIONS);
        let choices = matches.into_iter().map(|(_, candidate)| candidate.into_suggestion()).collect();
        Self { word: word.to_owned(), choices, picked: None }
    }

    pub fn lines(&self) -> impl Iterator<Item = Line> {
        self.choices.iter().enumerate().map(|(index, choice)| {
            let hint = choice.hint.clone();
            if index == self.picked.unwrap_or(0) {
                line(Tone::Accent, "▸ ").then(hint.in_tone(Tone::Strong))
            } else {
                hint.indented(2)
            }
        })
    }

    /// Completes the word with the names that a rule of `group` can have as its peer.
    pub fn of_peers(word: &str, group: &Group, snapshot: &Snapshot) -> Self {
        let is_name = matches!(PeerSpec::parse(word), Ok(PeerSpec::Name(_)));
        let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
        if !is_name || is_number {
            return Self::default();
        }

        let names = NameResolver { snapshot, my_ip: None };
        let mut candidates: Vec<_> =
            names.candidates(group).map(|(name, peer)| peer_candidate(name.to_owned(), &peer)).collect();
        if word.contains('/') {
            for other in snapshot.groups() {
                candidates.push(peer_candidate(snapshot.qualified_name(other), &Peer::Group(other.id.clone())));
            }
        }
        for (keyword, about) in [("self", "this group"), ("myip", "this machine's public address")] {
            candidates.push(Completion::word(keyword, about));
        }
        Self::matching(word, candidates)
    }

    /// Handles the keys that pick or accept a suggestion. Returns whether the key was one of those.
    pub fn handle_key(&mut self, key: KeyEvent, field: &mut TextField) -> bool {
        let total = self.choices.len();
        if total == 0 {
            return false;
        }
        match (key.code, self.picked) {
            (KeyCode::Down, None) => self.picked = Some(0),
            (KeyCode::Down, Some(picked)) => self.picked = Some((picked + 1) % total),
            (KeyCode::Up, None) => self.picked = Some(total - 1),
            (KeyCode::Up, Some(picked)) => self.picked = Some((picked + total - 1) % total),
            (KeyCode::Tab, None) => self.accept(0, field),
            (KeyCode::Tab | KeyCode::Enter, Some(picked)) => self.accept(picked, field),
            _ => return false,
        }
        true
    }

    /// Puts a choice in place of the word, and closes the suggestions.
    fn accept(&mut self, index: usize, field: &mut TextField) {
        let (before, after) = field.text().rsplit_once(&self.word).unwrap_or((field.text(), ""));
        *field = TextField::new(&format!("{before}{}{after}", self.choices[index].text));
        *self = Self::default();
    }
}

/// A candidate for [`Suggestions::matching`]. A name that a rule line cannot hold is inserted as its ID.
fn peer_candidate(name: String, peer: &Peer) -> Completion {
    let text = if NameResolver::can_be_written(&name) { name.clone() } else { peer.to_string() };
    Completion { name, text, about: peer.to_string() }
}
