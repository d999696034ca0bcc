//! What the console and the commands both show, as lines of toned text. Pure, and free of any terminal library.

pub mod ascii;
pub mod audit;
pub mod blame;
pub mod edits;
pub mod fleet;
pub mod fleet_run;
pub mod flows;
pub mod gist;
pub mod graph;
pub mod json;
pub mod likeness;
pub mod lists;
pub mod neighbours;
pub mod ownership;
pub mod payload;
pub mod plan_review;
pub mod reach;
pub mod report;
pub mod review;
pub mod run;
pub mod sarif;
pub mod status;
pub mod usage;
pub mod verdict;
mod wrap;

use unicode_width::UnicodeWidthStr;
pub use wrap::wrap;

use crate::analysis::Severity;
use crate::analysis::exposure::is_world;
use crate::model::text::printable;
use crate::model::{Direction, GroupId, LabelColor, Peer, Rule, Snapshot};

/// What a piece of text means. Words or signs always say the same, so colour is never needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Dim,
    Strong,
    Added,
    Changed,
    Removed,
    Danger,
    Warning,
    /// A peer that is a group.
    Group,
    /// A peer that is a prefix list.
    List,
    /// A key to press, or where keys go.
    Accent,
    /// An account, in the colour that the config gives it.
    Label(LabelColor),
}

impl From<Severity> for Tone {
    fn from(severity: Severity) -> Self {
        if severity == Severity::Warning { Self::Warning } else { Self::Danger }
    }
}

/// A run of text in one tone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TextSpan {
    pub tone: Tone,
    pub text: String,
    /// Where room is short, a name is abbreviated so that it stays distinct from similar names.
    pub is_name: bool,
}

/// One line of toned text. It holds no character that could steer a terminal, whatever it was given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line(Vec<TextSpan>);

pub fn line(tone: Tone, text: impl AsRef<str>) -> Line {
    Line::default().and(tone, text)
}

pub fn plain(text: impl AsRef<str>) -> Line {
    line(Tone::Plain, text)
}

/// A line that is one name. See [`TextSpan::is_name`].
pub fn name(tone: Tone, text: impl AsRef<str>) -> Line {
    let mut name = line(tone, text);
    if let Some(piece) = name.0.first_mut() {
        piece.is_name = true;
    }
    name
}

impl Line {
    /// Appends text in a tone.
    pub fn and(mut self, tone: Tone, text: impl AsRef<str>) -> Self {
        let text = text.as_ref();
        if !text.is_empty() {
            // Most lines are table cells of one piece, and a vector's first growth would make room for four.
            if self.0.is_empty() {
                self.0.reserve_exact(1);
            }
            self.0.push(TextSpan { tone, text: printable(text).into_owned(), is_name: false });
        }
        self
    }

    /// An empty line, with room for this many pieces.
    pub fn with_capacity(pieces: usize) -> Self {
        Self(Vec::with_capacity(pieces))
    }

    /// Appends another line.
    pub fn then(mut self, rest: Line) -> Self {
        self.0.extend(rest.0);
        self
    }

    /// Appends spaces.
    pub fn padded(mut self, columns: usize) -> Self {
        if columns > 0 {
            self.0.push(TextSpan { tone: Tone::Plain, text: " ".repeat(columns), is_name: false });
        }
        self
    }

    pub fn indented(self, columns: usize) -> Self {
        Self::default().padded(columns).then(self)
    }

    pub fn in_tone(mut self, tone: Tone) -> Self {
        for piece in &mut self.0 {
            piece.tone = tone;
        }
        self
    }

    /// The same tones, with each piece of text rewritten.
    pub fn with_text(&self, rewrite: impl Fn(&str) -> String) -> Self {
        self.0.iter().fold(Self::default(), |line, piece| line.and(piece.tone, rewrite(&piece.text)))
    }

    pub fn pieces(&self) -> &[TextSpan] {
        &self.0
    }

    pub fn width(&self) -> usize {
        // A line has no control characters, so each ASCII character takes one column.
        let width_of = |text: &str| if text.is_ascii() { text.len() } else { text.width() };
        self.0.iter().map(|piece| width_of(&piece.text)).sum()
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|piece| piece.text.as_str()).collect()
    }
}

/// The peer by name where it has one, in the tone of its kind.
pub fn peer(rule: &Rule, own: &GroupId, snapshot: &Snapshot) -> Line {
    let tone = match &rule.key.peer {
        Peer::Group(_) => Tone::Group,
        Peer::PrefixList(_) => Tone::List,
        Peer::Net(net) if rule.key.direction == Direction::In && is_world(net) => Tone::Warning,
        Peer::Net(_) | Peer::Unreadable(_) => Tone::Plain,
    };
    name(tone, snapshot.peer_label(rule, own))
}

/// `error:` and the message, which may have several lines.
pub fn error_lines(message: &str) -> Vec<Line> {
    let (first, rest) = message.split_once('\n').unwrap_or((message, ""));
    let mut lines = vec![line(Tone::Danger, "error: ").and(Tone::Plain, first)];
    lines.extend(rest.lines().map(plain));
    lines
}

/// A dim name, and its value.
pub fn fact(name: &str, value: impl AsRef<str>) -> Line {
    line(Tone::Dim, format!("{name} ")).and(Tone::Plain, value)
}

pub fn as_text(lines: &[Line]) -> String {
    lines.iter().map(|line| line.text() + "\n").collect()
}
