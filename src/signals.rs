//! The signals that would otherwise kill the process in the middle of an apply or a countdown.

use tokio::signal::unix::{Signal, SignalKind, signal};

/// What a signal asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    /// Someone wants the program to end.
    Quit,
    /// The terminal is gone, which is just what a lock-out looks like.
    Hangup,
}

/// Once this is made, these signals never end the process by themselves again.
pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    quit: Signal,
    hangup: Signal,
    /// With this caught, a file that reaches its size limit is an error like a full disk.
    _too_large: Signal,
}

impl Signals {
    pub fn take_over() -> std::io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            quit: signal(SignalKind::quit())?,
            hangup: signal(SignalKind::hangup())?,
            _too_large: signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?,
        })
    }

    pub async fn next(&mut self) -> Interruption {
        tokio::select! {
            _ = self.interrupt.recv() => Interruption::Quit,
            _ = self.terminate.recv() => Interruption::Quit,
            _ = self.quit.recv() => Interruption::Quit,
            _ = self.hangup.recv() => Interruption::Hangup,
        }
    }
}
