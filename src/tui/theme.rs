//! Tones as terminal styles. No theme sets the screen's background, so each suits the terminal's own.

use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;

use crate::model::LabelColor;
use crate::present::{Line, Tone};
use crate::store::config::ThemeName;

#[derive(Clone, Copy, Debug)]
pub struct Theme {
    name: ThemeName,
    has_256_colors: bool,
}

impl Theme {
    pub fn new(name: ThemeName) -> Self {
        let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self {
            name: if is_refused { ThemeName::None } else { name },
            has_256_colors: crossterm::style::available_color_count() >= 256,
        }
    }

    /// The terminal's own yellow cannot be read on white, nor its blue on black. So where the background is not known
    /// those two have a shade that suits `either`.
    fn color(self, tone: Tone) -> Option<Color> {
        let (own, either, on_dark, on_light) = match tone {
            Tone::Plain | Tone::Dim | Tone::Strong | Tone::Label(_) => return None,
            Tone::Added => (Color::Green, None, 114, 28),
            Tone::Changed => (Color::Cyan, None, 80, 30),
            Tone::Removed => (Color::Red, None, 210, 124),
            Tone::Danger => (Color::Red, None, 203, 160),
            Tone::Warning => (Color::Yellow, Some(172), 221, 130),
            Tone::Group | Tone::Accent => (Color::LightBlue, Some(33), 111, 26),
            Tone::List => (Color::Magenta, None, 183, 90),
        };
        match (self.name, self.has_256_colors) {
            (ThemeName::None, _) => None,
            (ThemeName::Auto, true) => Some(either.map_or(own, Color::Indexed)),
            (ThemeName::Dark, true) => Some(Color::Indexed(on_dark)),
            (ThemeName::Light, true) => Some(Color::Indexed(on_light)),
            (ThemeName::Light, false) if own == Color::Yellow => Some(Color::Magenta),
            (_, false) => Some(own),
        }
    }

    pub fn style(self, tone: Tone) -> Style {
        let style = self.color(tone).map_or(Style::new(), |color| Style::new().fg(color));
        match tone {
            Tone::Dim => style.add_modifier(Modifier::DIM),
            Tone::Label(color) => self.header(Some(color)),
            Tone::Strong | Tone::Danger | Tone::Accent => style.add_modifier(Modifier::BOLD),
            _ => style,
        }
    }

    pub fn border(self, has_focus: bool) -> Style {
        self.style(if has_focus { Tone::Group } else { Tone::Dim })
    }

    /// Goes over the row's own styles. Only a known background has a shade that leaves their colours readable.
    pub fn cursor(self, has_focus: bool) -> Style {
        let shade = |index| Style::new().bg(Color::Indexed(index)).add_modifier(Modifier::BOLD);
        match (self.name, self.has_256_colors) {
            (ThemeName::Dark, true) => shade(if has_focus { 238 } else { 235 }),
            (ThemeName::Light, true) => shade(if has_focus { 189 } else { 255 }),
            _ if has_focus => {
                let bar = Style::new().fg(self.color(Tone::Accent).unwrap_or(Color::Reset));
                bar.add_modifier(Modifier::REVERSED | Modifier::BOLD)
            }
            _ => Style::new().add_modifier(Modifier::BOLD),
        }
        .remove_modifier(Modifier::DIM)
    }

    /// The whole header bar takes the account's colour, so that production cannot be mistaken.
    pub fn header(self, color: Option<LabelColor>) -> Style {
        let (background, text) = match color.filter(|_| self.name != ThemeName::None) {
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
        line.pieces().iter().map(|piece| Span::styled(piece.text.clone(), self.style(piece.tone))).collect()
    }
}
