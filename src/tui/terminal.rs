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
use ratatui::buffer::Buffer;
use rustix::process::{Signal, kill_current_process_group};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::signal::unix;
use tokio::sync::oneshot;

use super::console::Console;
use crate::present::ascii;

/// Who has the terminal.
pub enum Terminal {
    Ours(Box<RawTerminal>),
    /// A credential helper has it, until the loan ends.
    Lent(LentTerminal),
    /// The shell had it while the process was stopped, and it has not been taken over again yet.
    Suspended,
    Gone,
}

/// The time during which a credential helper has the terminal. The terminal's modes are put back when it ends, because
/// a helper that is interrupted at its prompt leaves echo off.
pub struct LentTerminal {
    returned: oneshot::Receiver<()>,
    modes: Option<Termios>,
}

impl Drop for LentTerminal {
    fn drop(&mut self) {
        if let Some(modes) = &self.modes {
            let _ = tcsetattr(io::stdout(), OptionalActions::Now, modes);
        }
    }
}

/// The terminal in raw mode and on the alternate screen. Dropping it restores the terminal.
pub struct RawTerminal {
    /// ratatui's own drop prints to stderr if the terminal is gone, which would panic after a hang-up.
    screen: ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    events: EventStream,
    /// SIGCONT. Whoever had the terminal while the process was stopped has changed its modes and its contents.
    continued: unix::Signal,
    in_ascii: bool,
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
        let display = RawTerminal {
            screen: ManuallyDrop::new(ratatui::Terminal::new(backend)?),
            events: EventStream::new(),
            continued: unix::signal(unix::SignalKind::from_raw(Signal::CONT.as_raw()))?,
            in_ascii: ascii::is_needed(),
        };
        enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste, EnableMouseCapture)?;
        Ok(Self::Ours(Box::new(display)))
    }

    pub fn size() -> (u16, u16) {
        crossterm::terminal::size().unwrap_or((80, 24))
    }

    /// The next event, or `None` once the terminal is gone. If someone else had the terminal, this takes it over again
    /// and reports a resize, so that everything is redrawn.
    pub async fn next(&mut self) -> Option<Event> {
        match self {
            Self::Ours(display) => tokio::select! {
                biased;
                _ = display.continued.recv() => {}
                event = display.events.next() => return event?.ok(),
            },
            Self::Lent(loan) => {
                // The loan also ends when the sender is dropped.
                let _ = (&mut loan.returned).await;
            }
            Self::Suspended => {}
            Self::Gone => std::future::pending().await,
        }

        // Dropping the old state restores the terminal, so that must happen before it is taken over again.
        *self = Self::Gone;
        *self = Self::enter().ok()?;
        let (width, height) = Self::size();
        Some(Event::Resize(width, height))
    }

    /// Stops the process, as Ctrl-Z does. Returns when it is continued, or at once if no shell could continue it.
    pub fn suspend(&mut self) {
        if matches!(self, Self::Ours(_)) {
            *self = Self::Suspended;
            let _ = kill_current_process_group(Signal::TSTP);
        }
    }

    /// Gives the terminal to a credential helper or an editor until `returned` resolves.
    pub fn lend(&mut self, returned: oneshot::Receiver<()>, purpose: &str) {
        if !matches!(self, Self::Gone) {
            // Dropping the display restores the terminal, before anything is printed on it.
            *self = Self::Gone;
            let _ = writeln!(io::stdout(), "sgtui: {purpose}");
            *self = Self::Lent(LentTerminal { returned, modes: tcgetattr(io::stdout()).ok() });
        }
    }

    pub fn draw(&mut self, console: &Console) {
        if let Self::Ours(display) = self {
            let _ = display.screen.draw(|frame| {
                console.draw(frame);
                if display.in_ascii {
                    replace_non_ascii(frame.buffer_mut());
                }
            });
        }
    }

    /// OSC 52 reaches the user's own clipboard through SSH.
    pub fn copy(&self, text: &str) {
        let _ = execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text));
    }
}

fn replace_non_ascii(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        if !cell.symbol().is_ascii() {
            let substitute = cell.symbol().chars().next().map_or(' ', ascii::of);
            cell.set_char(substitute);
        }
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        restore();
    }
}
