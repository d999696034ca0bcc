//! Asking on the terminal without going deaf to signals.

use std::io::{IsTerminal, Write};

use tokio::sync::mpsc;

use crate::model::Failure;
use crate::signals::{Interruption, Signals};

pub enum Heard {
    Line(String),
    /// Input ended, as it does when the terminal closes.
    Nothing,
    Signal(Interruption),
}

pub struct Prompt {
    signals: Signals,
    /// A read that is still waiting, after something else ended the last question.
    pending: Option<mpsc::Receiver<Option<String>>>,
}

impl Prompt {
    pub fn new() -> Result<Self, Failure> {
        let signals =
            Signals::take_over().map_err(|error| Failure::failed(format!("cannot handle signals: {error}")))?;
        Ok(Self { signals, pending: None })
    }

    pub fn is_possible() -> bool {
        std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }

    pub fn put(question: &str) {
        let _ = write!(std::io::stderr(), "{}", crate::model::text::printable(question));
    }

    /// `needs_word` if there is a danger to accept.
    pub async fn consent(&mut self, question: &str, needs_word: bool) -> Result<(), Failure> {
        if !Self::is_possible() {
            return Err(Failure::refused("there is no terminal to ask on, so nothing was sent; add --yes to apply"));
        }
        let (how, answers) = if needs_word {
            ("There is a danger. Type accept to go ahead:", &["accept"][..])
        } else {
            ("[y/N]", &["y", "yes"][..])
        };
        Self::put(&format!("{question} {how} "));
        match self.listen(true).await {
            Heard::Line(answer) if answers.contains(&answer.as_str()) => Ok(()),
            _ => Err(Failure::refused("not confirmed; nothing was sent")),
        }
    }

    /// Waits for a signal, and if `for_a_line` for that too.
    pub async fn listen(&mut self, for_a_line: bool) -> Heard {
        if !for_a_line {
            return Heard::Signal(self.signals.next().await);
        }
        let answer = self.pending.get_or_insert_with(|| {
            let (sender, receiver) = mpsc::channel(1);
            std::thread::spawn(move || sender.blocking_send(std::io::stdin().lines().next().and_then(Result::ok)));
            receiver
        });
        tokio::select! {
            line = answer.recv() => {
                self.pending = None;
                line.flatten().map_or(Heard::Nothing, |line| Heard::Line(line.trim().to_lowercase()))
            }
            signal = self.signals.next() => Heard::Signal(signal),
        }
    }
}
