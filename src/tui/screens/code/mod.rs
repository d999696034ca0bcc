//! Asks for an MFA code. Whatever needs the sign-in waits meanwhile.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use tokio::sync::oneshot;

use super::{Flow, Screen};
use crate::model::text::is_mfa_code;
use crate::present::{Line, Tone, line, plain};
use crate::tui::canvas::Canvas;
use crate::tui::desk::Desk;
use crate::tui::footer::Footer;
use crate::tui::input::Field;
use crate::tui::world::World;

pub struct Code {
    profile: String,
    device: String,
    field: Field,
    /// Closing the screen drops it, which declines.
    answer: Option<oneshot::Sender<String>>,
}

impl Code {
    pub fn new(profile: String, device: String, answer: oneshot::Sender<String>) -> Self {
        Self { profile, device, field: Field::new(""), answer: Some(answer) }
    }
}

impl Screen for Code {
    fn key(&mut self, key: KeyEvent, desk: &mut Desk) -> Flow {
        match key.code {
            KeyCode::Esc => return Flow::Close,
            KeyCode::Enter if is_mfa_code(self.field.text()) => {
                self.answer.take().map(|answer| answer.send(self.field.text().to_owned()));
                return Flow::Close;
            }
            KeyCode::Enter => desk.say("A code has six digits."),
            // The dialog can come up in the middle of other typing.
            KeyCode::Char(c) if !c.is_ascii_digit() && key.modifiers.is_empty() => {}
            _ => self.field.key(key),
        }
        Flow::Stay
    }

    fn paste(&mut self, text: &str, _: &mut Desk) {
        self.field.paste(text, "");
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        let needs = plain("Profile ").and(Tone::Strong, &self.profile).and(Tone::Plain, " needs an MFA code, from");
        let last = canvas.dialog(body, "Sign in", &[needs, line(Tone::Dim, &self.device), Line::default()], 1);
        canvas.field(last, &line(Tone::Strong, "MFA code: "), &self.field, true);
    }

    fn footer<'a>(&'a self, _: &'a World) -> Footer<'a> {
        Footer::Hints(vec![("enter", "sign in"), ("esc", "cancel")])
    }
}
