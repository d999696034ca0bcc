//! Asks for an MFA code. Whatever needs the sign-in waits meanwhile.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use tokio::sync::oneshot;

use super::{Screen, ScreenFlow};
use crate::model::text::is_mfa_code;
use crate::present::{Line, Tone, line, plain};
use crate::tui::canvas::{Canvas, FocusState};
use crate::tui::context::ScreenContext;
use crate::tui::footer::Footer;
use crate::tui::input::TextField;
use crate::tui::state::AppState;

/// The dialog that asks for an MFA code.
pub struct MfaDialog {
    profile: String,
    device: String,
    field: TextField,
    /// Closing the screen drops this sender, which cancels the sign-in.
    answer: Option<oneshot::Sender<String>>,
}

impl MfaDialog {
    pub fn new(profile: String, device: String, answer: oneshot::Sender<String>) -> Self {
        Self { profile, device, field: TextField::new(""), answer: Some(answer) }
    }
}

impl Screen for MfaDialog {
    fn key(&mut self, key: KeyEvent, ctx: &mut ScreenContext) -> ScreenFlow {
        match key.code {
            KeyCode::Esc => return ScreenFlow::Close,
            KeyCode::Enter if is_mfa_code(self.field.text()) => {
                if let Some(answer) = self.answer.take() {
                    // Sending fails only if the sign-in no longer waits for the code.
                    let _ = answer.send(self.field.text().to_owned());
                }
                return ScreenFlow::Close;
            }
            KeyCode::Enter => ctx.say("A code has six digits."),
            // The dialog can come up in the middle of other typing.
            KeyCode::Char(c) if !c.is_ascii_digit() && key.modifiers.is_empty() => {}
            _ => self.field.handle_key(key),
        }
        ScreenFlow::Stay
    }

    fn paste(&mut self, text: &str, _: &mut ScreenContext) {
        self.field.paste(text, "");
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        let request = plain("Profile ").and(Tone::Strong, &self.profile).and(Tone::Plain, " needs an MFA code, from");
        let lines = [request, line(Tone::Dim, &self.device), Line::default()];
        let input_row = canvas.dialog(body, "Sign in", &lines, 1);
        canvas.field(input_row, &line(Tone::Strong, "MFA code: "), &self.field, FocusState::Focused);
    }

    fn footer<'a>(&'a self, _: &'a AppState) -> Footer<'a> {
        Footer::Hints(vec![("enter", "sign in"), ("esc", "cancel")])
    }
}
