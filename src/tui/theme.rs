//! Tones as terminal styles. No theme sets a background, so each suits the terminal's own.

use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;

use crate::present::{Line, Tone};
use crate::store::config::{LabelColor, ThemeName};

#[derive(Clone, Copy, Debug)]
pub struct Theme(ThemeName);

impl Theme {
    pub fn new(name: ThemeName) -> Self {
        Self(if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) { ThemeName::None } else { name })
    }

    /// Yellow cannot be read on white, so the terminal's own palette warns in magenta.
    fn colored(self, own: Color, on_dark: u8, on_light: u8) -> Style {
        match self.0 {
            ThemeName::Auto => Style::new().fg(own),
            ThemeName::Dark => Style::new().fg(Color::Indexed(on_dark)),
            ThemeName::Light => Style::new().fg(Color::Indexed(on_light)),
            ThemeName::None => Style::new(),
        }
    }

    pub fn style(self, tone: Tone) -> Style {
        match tone {
            Tone::Plain => Style::new(),
            Tone::Dim => Style::new().add_modifier(Modifier::DIM),
            Tone::Strong => Style::new().add_modifier(Modifier::BOLD),
            Tone::Added => self.colored(Color::Green, 114, 28),
            Tone::Changed => self.colored(Color::Cyan, 117, 25),
            Tone::Removed => self.colored(Color::Red, 210, 124),
            Tone::Danger => self.colored(Color::Red, 203, 160).add_modifier(Modifier::BOLD),
            Tone::Warning => self.colored(Color::Magenta, 221, 130),
        }
    }

    pub fn border(self, has_focus: bool) -> Style {
        self.style(if has_focus { Tone::Plain } else { Tone::Dim })
    }

    pub fn cursor(self, has_focus: bool) -> Style {
        Style::new().add_modifier(if has_focus { Modifier::REVERSED } else { Modifier::BOLD | Modifier::UNDERLINED })
    }

    /// The whole header bar takes the account's colour, so that production cannot be mistaken.
    pub fn header(self, color: Option<LabelColor>) -> Style {
        let (background, text) = match color.filter(|_| self.0 != ThemeName::None) {
            None => return Style::new().add_modifier(Modifier::REVERSED),
            Some(LabelColor::Red) => (Color::Red, Color::White),
            Some(LabelColor::Blue) => (Color::Blue, Color::White),
            Some(LabelColor::Magenta) => (Color::Magenta, Color::White),
            Some(LabelColor::Yellow) => (Color::Yellow, Color::Black),
            Some(LabelColor::Green) => (Color::Green, Color::Black),
            Some(LabelColor::Cyan) => (Color::Cyan, Color::Black),
        };
        Style::new().bg(background).fg(text)
    }

    pub fn paint(self, line: &Line) -> ratatui::text::Line<'static> {
        line.pieces().map(|(tone, text)| Span::styled(text.to_owned(), self.style(tone))).collect()
    }
}
