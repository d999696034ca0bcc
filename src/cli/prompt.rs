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

/// What the user has to type to agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agreement {
    Yes,
    /// The word `accept`, which nobody types by habit.
    AcceptDanger,
}

pub struct TerminalPrompt {
    signals: Signals,
    /// A read that is still waiting, after something else ended the last question.
    pending: Option<mpsc::Receiver<Option<String>>>,
}

impl TerminalPrompt {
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

    /// Fails unless the user agrees.
    pub async fn consent(&mut self, question: &str, agreement: Agreement) -> Result<(), Failure> {
        if !Self::is_possible() {
            return Err(Failure::refused(
                "nothing was sent, because there is no terminal on which to ask you. To apply without a \
                 question, add --yes",
            ));
        }
        let (how, answers): (&str, &[&str]) = match agreement {
            Agreement::Yes => ("[y/N]", &["y", "yes"]),
            Agreement::AcceptDanger => ("This plan has a danger. Type accept to send it anyway:", &["accept"]),
        };
        Self::put(&format!("{question} {how} "));
        match self.line_or_signal().await {
            Heard::Line(answer) if answers.contains(&answer.as_str()) => Ok(()),
            _ => Err(Failure::refused("you did not confirm, so nothing was sent")),
        }
    }

    pub async fn signal(&mut self) -> Interruption {
        self.signals.next().await
    }

    pub async fn line_or_signal(&mut self) -> Heard {
        let answer = self.pending.get_or_insert_with(|| {
            let (sender, receiver) = mpsc::channel(1);
            std::thread::spawn(move || sender.blocking_send(std::io::stdin().lines().next().and_then(Result::ok)));
            receiver
        });
        tokio::select! {
            line = answer.recv() => {
                self.pending = None;
                match line.flatten() {
                    Some(line) => Heard::Line(line.trim().to_lowercase()),
                    None => Heard::Nothing,
                }
            }
            signal = self.signals.next() => Heard::Signal(signal),
        }
    }
}
