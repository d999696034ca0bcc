//! What the console and the commands both show, as lines of toned text. Pure, and free of any terminal library.

pub mod answers;
pub mod ascii;
pub mod json;
pub mod payload;
pub mod review;
pub mod run;
pub mod terraform;

use unicode_width::UnicodeWidthStr;

use crate::analysis::Severity;
use crate::model::text::printable;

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
}

impl From<Severity> for Tone {
    fn from(severity: Severity) -> Self {
        if severity == Severity::Warning { Self::Warning } else { Self::Danger }
    }
}

/// Holds no character that could steer a terminal, whatever it was given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line(Vec<(Tone, String)>);

pub fn line(tone: Tone, text: impl AsRef<str>) -> Line {
    Line::default().and(tone, text)
}

pub fn plain(text: impl AsRef<str>) -> Line {
    line(Tone::Plain, text)
}

impl Line {
    pub fn and(mut self, tone: Tone, text: impl AsRef<str>) -> Self {
        if !text.as_ref().is_empty() {
            self.0.push((tone, printable(text.as_ref()).into_owned()));
        }
        self
    }

    pub fn then(mut self, rest: Line) -> Self {
        self.0.extend(rest.0);
        self
    }

    pub fn indented(self, columns: usize) -> Self {
        plain(" ".repeat(columns)).then(self)
    }

    pub fn pieces(&self) -> impl Iterator<Item = (Tone, &str)> {
        self.0.iter().map(|(tone, text)| (*tone, text.as_str()))
    }

    pub fn width(&self) -> usize {
        self.pieces().map(|(_, text)| text.width()).sum()
    }

    pub fn text(&self) -> String {
        self.pieces().map(|(_, text)| text).collect()
    }
}

pub fn as_text(lines: &[Line]) -> String {
    lines.iter().map(|line| line.text() + "\n").collect()
}
