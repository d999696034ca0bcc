//! The two things that signing in can need of a person. They are asked for one at a time.

use std::io::{IsTerminal, Write};
use std::sync::OnceLock;

use tokio::sync::{Mutex, MutexGuard, mpsc, oneshot};

use crate::model::text::{is_mfa_code, printable};

const TYPING_ATTEMPTS: usize = 3;

/// A request to the console, which has the terminal and so must do the prompting.
#[derive(Debug)]
pub enum PromptRequest {
    /// Dropping `answer` declines.
    Code { profile: String, device: String, answer: oneshot::Sender<String> },
    /// A credential helper may prompt, from when `lent` is dropped until `returned` is closed.
    Terminal { lent: oneshot::Sender<()>, returned: oneshot::Receiver<()> },
}

/// Asks for MFA codes and lends the terminal to credential helpers, directly or through the console.
#[derive(Debug, Default)]
pub struct Prompts {
    console: OnceLock<mpsc::UnboundedSender<PromptRequest>>,
    turn: Mutex<()>,
    /// The start URLs that some profile has signed in with.
    pub(super) sso_sessions: Mutex<std::collections::HashSet<String>>,
}

/// A credential helper has the terminal for as long as this lives.
pub struct TerminalLoan<'a> {
    _returned: oneshot::Sender<()>,
    _turn: MutexGuard<'a, ()>,
}

impl Prompts {
    /// From now on nothing is asked on the terminal itself.
    pub fn through_console(&self) -> mpsc::UnboundedReceiver<PromptRequest> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.console.get_or_init(|| sender);
        receiver
    }

    /// Nothing else may draw on the terminal meanwhile.
    pub fn is_asking(&self) -> bool {
        self.turn.try_lock().is_err()
    }

    async fn take_turn(&self) -> MutexGuard<'_, ()> {
        let turn = self.turn.lock().await;
        // A progress bar may be on the line.
        if self.console.get().is_none() && std::io::stderr().is_terminal() {
            let _ = write!(std::io::stderr(), "\r\x1b[K");
        }
        turn
    }

    fn can_prompt(&self) -> bool {
        self.console.get().is_some() || std::io::stdin().is_terminal() || std::io::stderr().is_terminal()
    }

    /// Asks for an MFA code. The error says why there is none.
    pub(super) async fn code(&self, profile: &str, device: &str) -> Result<String, &'static str> {
        if !self.can_prompt() {
            return Err("there is no terminal to ask on. Sign in on a terminal first, with sgtui or the AWS CLI");
        }
        let _turn = self.take_turn().await;
        let code = if let Some(console) = self.console.get() {
            let (answer, code) = oneshot::channel();
            let _ =
                console.send(PromptRequest::Code { profile: profile.to_owned(), device: device.to_owned(), answer });
            code.await.ok()
        } else {
            let question = printable(&format!("MFA code for profile {profile} ({device}): ")).into_owned();
            tokio::task::spawn_blocking(move || read_code_from_terminal(&question)).await.ok().flatten()
        };
        code.map(|code| code.replace(' ', "")).ok_or("none was given")
    }

    /// Lends the terminal to a credential helper. `None` if there is no terminal.
    pub(super) async fn lend(&self) -> Option<TerminalLoan<'_>> {
        if !self.can_prompt() {
            return None;
        }
        let turn = self.take_turn().await;
        let (on_return, returned) = oneshot::channel();
        if let Some(console) = self.console.get() {
            let (lent, is_lent) = oneshot::channel();
            // The console drops `lent` once it has left the terminal. If it has ended, the failed send drops it.
            let _ = console.send(PromptRequest::Terminal { lent, returned });
            let _ = is_lent.await;
        }
        Some(TerminalLoan { _returned: on_return, _turn: turn })
    }
}

/// An empty answer declines.
fn read_code_from_terminal(question: &str) -> Option<String> {
    for attempt in 0..TYPING_ATTEMPTS {
        let hint = if attempt == 0 { "" } else { "A code has six digits.\n" };
        let typed = rpassword::prompt_password(format!("{hint}{question}")).ok()?;
        if typed.is_empty() {
            return None;
        }
        if is_mfa_code(&typed) {
            return Some(typed);
        }
    }
    None
}
