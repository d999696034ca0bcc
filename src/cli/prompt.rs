//! Asking on the terminal without going deaf to signals.

use std::io::{IsTerminal, Write};

use tokio::sync::mpsc;

use crate::signals::{Interruption, Signals};
use crate::workflow::Failure;

pub enum Heard {
    Line(String),
    /// Input ended, as it does when the terminal closes.
    Nothing,
    Signal(Interruption),
}

pub struct Prompt {
    pub signals: Signals,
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

    /// Sees the work through whatever signals come, and tells `on_quit` of those that ask to end.
    pub async fn until_done<T>(&mut self, work: impl Future<Output = T>, mut on_quit: impl FnMut()) -> T {
        let mut work = Box::pin(work);
        loop {
            tokio::select! {
                result = &mut work => return result,
                signal = self.signals.next() => if signal == Interruption::Quit { on_quit() },
            }
        }
    }

    pub async fn ask(&mut self, question: &str) -> Heard {
        let _ = write!(std::io::stderr(), "{}", crate::model::text::printable(question));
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
