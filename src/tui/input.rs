//! A one-line text field, and completing the word that is being typed in it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use nucleo_matcher::pattern::{Atom, AtomKind, CaseMatching, Normalization};
use ratatui::style::Style;
use tui_textarea::{CursorMove, TextArea};

use crate::model::line::Names;
use crate::model::text::steers_terminal;
use crate::model::{Group, Peer, PeerSpec, Snapshot};
use crate::present::{self, Line, Tone, line};

/// Far more than a full group of peers, and little enough to check on every key.
pub const MOST_CHARACTERS: usize = 200_000;
const MOST_SUGGESTIONS: usize = 5;

#[derive(Clone, Debug)]
pub struct Field(pub TextArea<'static>);

/// Pasted text without anything that could steer a terminal, with `newline` between its lines.
pub fn clean(text: &str, newline: &str) -> String {
    let lines = text.split(['\r', '\n']).map(|line| line.replace('\t', " ").replace(steers_terminal, ""));
    lines.filter(|line| !line.trim().is_empty()).collect::<Vec<_>>().join(newline)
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
        (KeyCode::Char('u'), KeyModifiers::CONTROL) => _ = area.delete_line_by_head(),
        (KeyCode::Char('z'), KeyModifiers::CONTROL) => _ = area.undo(),
        _ => _ = area.input(key),
    }
}

impl Field {
    pub fn new(text: &str) -> Self {
        let mut area = text_area(vec![clean(text, " ")]);
        area.move_cursor(CursorMove::End);
        Self(area)
    }

    pub fn text(&self) -> &str {
        self.0.lines().first().map_or("", String::as_str)
    }

    pub fn key(&mut self, key: KeyEvent) {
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

impl Suggestions {
    /// Takes each candidate as its name, the text to insert, and a few words about it.
    pub fn matching(word: &str, candidates: impl IntoIterator<Item = (String, String, String)>) -> Self {
        // Tab also moves to the next field, so a loose match would be taken by accident.
        let atom = Atom::new(word, CaseMatching::Ignore, Normalization::Smart, AtomKind::Substring, false);
        let mut matcher = nucleo_matcher::Matcher::default();
        let mut buffer = Vec::new();
        let mut scored: Vec<_> = candidates
            .into_iter()
            .filter_map(|candidate| {
                Some((atom.score(nucleo_matcher::Utf32Str::new(&candidate.0, &mut buffer), &mut matcher)?, candidate))
            })
            .collect();
        if scored.iter().any(|(_, (_, text, _))| text.eq_ignore_ascii_case(word)) {
            scored.clear();
        }
        scored.sort_by_key(|(score, (name, ..))| {
            (std::cmp::Reverse(*score), if word.is_empty() { 0 } else { name.len() })
        });
        let choices = scored.into_iter().take(MOST_SUGGESTIONS).map(|(_, (name, text, about))| Suggestion {
            text,
            hint: present::name(Tone::Plain, &name)
                .then(line(Tone::Dim, about).indented(15_usize.saturating_sub(name.len()).max(2))),
        });
        Self { word: word.to_owned(), choices: choices.collect(), picked: None }
    }

    pub fn lines(&self) -> impl Iterator<Item = Line> {
        self.choices.iter().enumerate().map(|(index, choice)| match self.picked.unwrap_or(0) == index {
            true => line(Tone::Accent, "▸ ").then(choice.hint.clone().in_tone(Tone::Strong)),
            false => choice.hint.clone().indented(2),
        })
    }

    /// Every name that a rule of `group` can have as its peer.
    pub fn of_peers(word: &str, group: &Group, snapshot: &Snapshot) -> Self {
        if !matches!(PeerSpec::parse(word), Ok(PeerSpec::Name(_))) || word.bytes().all(|byte| byte.is_ascii_digit()) {
            return Self::default();
        }
        let names = Names { snapshot, my_ip: None };
        let qualified = snapshot.groups().filter(|_| word.contains('/'));
        let qualified = qualified.map(|other| (snapshot.qualified_name(other), Peer::Group(other.id.clone())));
        let named =
            names.candidates(group).map(|(name, peer)| (name.to_owned(), peer)).chain(qualified).map(|(name, peer)| {
                let text = if Names::can_be_written(&name) { name.clone() } else { peer.to_string() };
                (name, text, peer.to_string())
            });
        let keywords = [("self", "this group"), ("myip", "this machine's public address")];
        Self::matching(
            word,
            named.chain(keywords.map(|(word, about)| (word.to_owned(), word.to_owned(), about.to_owned()))),
        )
    }

    /// Handles the keys that pick or accept a suggestion, and says whether this was one.
    pub fn key(&mut self, key: KeyEvent, field: &mut Field) -> bool {
        let total = self.choices.len();
        match key.code {
            _ if total == 0 => return false,
            KeyCode::Down => self.picked = Some(self.picked.map_or(0, |picked| (picked + 1) % total)),
            KeyCode::Up => self.picked = Some(self.picked.map_or(total - 1, |picked| (picked + total - 1) % total)),
            KeyCode::Enter if self.picked.is_none() => return false,
            KeyCode::Tab | KeyCode::Enter => {
                let (before, after) = field.text().rsplit_once(&self.word).unwrap_or((field.text(), ""));
                *field = Field::new(&format!("{before}{}{after}", self.choices[self.picked.unwrap_or(0)].text));
                *self = Self::default();
            }
            _ => return false,
        }
        true
    }
}
