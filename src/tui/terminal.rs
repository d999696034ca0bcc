//! Takes over the terminal, and gives it back on every way out, a panic included.

use std::io::{self, BufWriter, Stdout, Write};
use std::mem::ManuallyDrop;
use std::sync::Once;

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, Event, EventStream,
};
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use crossterm::{cursor, execute};
use futures_util::StreamExt;
use ratatui::backend::CrosstermBackend;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::sync::oneshot;

use super::console::Console;

pub enum Terminal {
    Ours(Box<Display>),
    /// To a credential helper, until this closes.
    Lent(Loan),
    Gone,
}

/// Puts the terminal's modes back when it ends: a helper that is interrupted at its prompt leaves echo off.
pub struct Loan {
    returned: oneshot::Receiver<()>,
    modes: Option<Termios>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        let _ = self.modes.as_ref().map(|modes| tcsetattr(io::stdout(), OptionalActions::Now, modes));
    }
}

pub struct Display {
    /// ratatui's own drop prints to stderr if the terminal is gone, which would panic after a hang-up.
    screen: ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    events: EventStream,
}

/// Errors are ignored here and below: a terminal that is gone arrives as a hang-up.
fn restore() {
    let _ = execute!(io::stdout(), DisableMouseCapture, DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
    let _ = disable_raw_mode();
}

fn restore_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        restore();
        report(panic);
        // A background task's panic would otherwise leave the console running without its screen.
        std::process::exit(101);
    }));
}

impl Terminal {
    pub fn enter() -> io::Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(restore_on_panic);
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let display =
            Display { screen: ManuallyDrop::new(ratatui::Terminal::new(backend)?), events: EventStream::new() };
        enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste, EnableMouseCapture)?;
        Ok(Self::Ours(Box::new(display)))
    }

    pub fn size() -> (u16, u16) {
        crossterm::terminal::size().unwrap_or((80, 24))
    }

    /// `None` once the terminal is gone. When it comes back from a loan, its size counts as new.
    pub async fn next(&mut self) -> Option<Event> {
        match self {
            Self::Ours(display) => display.events.next().await?.ok(),
            Self::Lent(loan) => {
                let _ = (&mut loan.returned).await;
                *self = Self::Gone;
                *self = Self::enter().ok()?;
                let (width, height) = Self::size();
                Some(Event::Resize(width, height))
            }
            Self::Gone => std::future::pending().await,
        }
    }

    pub fn lend(&mut self, returned: oneshot::Receiver<()>) {
        if !matches!(self, Self::Gone) {
            *self = Self::Gone;
            let _ = writeln!(io::stdout(), "sgtui: signing in with the profile's credential_process");
            *self = Self::Lent(Loan { returned, modes: tcgetattr(io::stdout()).ok() });
        }
    }

    pub fn draw(&mut self, console: &Console) {
        if let Self::Ours(display) = self {
            let _ = display.screen.draw(|frame| console.draw(frame));
        }
    }

    /// OSC 52 reaches the user's own clipboard through SSH.
    pub fn copy(&self, text: &str) {
        let _ = execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text));
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        restore();
    }
}
