//! Tones as terminal styles. No theme sets the screen's background, so each suits the terminal's own.

use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;

use crate::model::LabelColor;
use crate::present::{Line, Tone};
use crate::store::config::ThemeName;

/// The configured theme, as far as the terminal can show it.
#[derive(Clone, Copy, Debug)]
pub struct Theme {
    name: ThemeName,
    has_256_colors: bool,
}

/// The colours that one tone can have. The numbers are indexes into the palette of 256 colours.
struct ToneColors {
    /// One of the terminal's own 16 colours.
    ansi: Color,
    /// For an unknown background, if `ansi` will not do: yellow cannot be read on white, nor blue on black.
    on_any: Option<u8>,
    on_dark: u8,
    on_light: u8,
}

impl ToneColors {
    fn of(tone: Tone) -> Option<Self> {
        let colors = match tone {
            Tone::Plain | Tone::Dim | Tone::Strong | Tone::Label(_) => return None,
            Tone::Added => Self { ansi: Color::Green, on_any: None, on_dark: 114, on_light: 28 },
            Tone::Changed => Self { ansi: Color::Cyan, on_any: None, on_dark: 80, on_light: 30 },
            Tone::Removed => Self { ansi: Color::Red, on_any: None, on_dark: 210, on_light: 124 },
            Tone::Danger => Self { ansi: Color::Red, on_any: None, on_dark: 203, on_light: 160 },
            Tone::Warning => Self { ansi: Color::Yellow, on_any: Some(172), on_dark: 221, on_light: 130 },
            Tone::Group | Tone::Accent => Self { ansi: Color::LightBlue, on_any: Some(33), on_dark: 111, on_light: 26 },
            Tone::List => Self { ansi: Color::Magenta, on_any: None, on_dark: 183, on_light: 90 },
        };
        Some(colors)
    }
}

impl Theme {
    pub fn new(name: ThemeName) -> Self {
        let no_color = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self {
            name: if no_color { ThemeName::None } else { name },
            has_256_colors: crossterm::style::available_color_count() >= 256,
        }
    }

    fn color(self, tone: Tone) -> Option<Color> {
        let colors = ToneColors::of(tone)?;
        match (self.name, self.has_256_colors) {
            (ThemeName::None, _) => None,
            (ThemeName::Auto, true) => Some(colors.on_any.map_or(colors.ansi, Color::Indexed)),
            (ThemeName::Dark, true) => Some(Color::Indexed(colors.on_dark)),
            (ThemeName::Light, true) => Some(Color::Indexed(colors.on_light)),
            (ThemeName::Light, false) if colors.ansi == Color::Yellow => Some(Color::Magenta),
            (_, false) => Some(colors.ansi),
        }
    }

    pub fn style(self, tone: Tone) -> Style {
        let style = match self.color(tone) {
            Some(color) => Style::new().fg(color),
            None => Style::new(),
        };
        match tone {
            Tone::Dim => style.add_modifier(Modifier::DIM),
            Tone::Label(color) => self.header(Some(color)),
            Tone::Strong | Tone::Danger | Tone::Accent => style.add_modifier(Modifier::BOLD),
            _ => style,
        }
    }

    /// The cursor's bar in the pane that has the focus. It is laid over the row's own styles, and only a known
    /// background has a shade that leaves their colours readable.
    pub fn focused_cursor(self) -> Style {
        let bold = Style::new().add_modifier(Modifier::BOLD).remove_modifier(Modifier::DIM);
        match (self.name, self.has_256_colors) {
            (ThemeName::Dark, true) => bold.bg(Color::Indexed(238)),
            (ThemeName::Light, true) => bold.bg(Color::Indexed(189)),
            _ => {
                let accent = self.color(Tone::Accent).unwrap_or(Color::Reset);
                bold.fg(accent).add_modifier(Modifier::REVERSED)
            }
        }
    }

    /// The cursor's bar in a pane that does not have the focus.
    pub fn unfocused_cursor(self) -> Style {
        let bold = Style::new().add_modifier(Modifier::BOLD).remove_modifier(Modifier::DIM);
        match (self.name, self.has_256_colors) {
            (ThemeName::Dark, true) => bold.bg(Color::Indexed(235)),
            (ThemeName::Light, true) => bold.bg(Color::Indexed(255)),
            _ => bold,
        }
    }

    /// The whole header bar takes the account's colour, so that production cannot be mistaken.
    pub fn header(self, color: Option<LabelColor>) -> Style {
        let reversed = Style::new().add_modifier(Modifier::REVERSED);
        if self.name == ThemeName::None {
            return reversed;
        }
        match color {
            None => reversed,
            Some(LabelColor::Red) => Style::new().bg(Color::Red).fg(Color::White),
            Some(LabelColor::Blue) => Style::new().bg(Color::Blue).fg(Color::White),
            Some(LabelColor::Magenta) => Style::new().bg(Color::Magenta).fg(Color::White),
            Some(LabelColor::Yellow) => Style::new().bg(Color::Yellow).fg(Color::Black),
            Some(LabelColor::Green) => Style::new().bg(Color::Green).fg(Color::Black),
            Some(LabelColor::Cyan) => Style::new().bg(Color::Cyan).fg(Color::Black),
        }
    }

    pub fn paint(self, line: &Line) -> ratatui::text::Line<'static> {
        line.pieces().iter().map(|piece| Span::styled(piece.text.clone(), self.style(piece.tone))).collect()
    }
}
