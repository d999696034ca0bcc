//! Takes over the terminal, and gives it back on every way out, a panic included.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture};
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use crossterm::{cursor, execute};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;

use super::console::Console;

/// ratatui's own drop prints to stderr if the terminal is gone, which would panic after a hang-up.
pub struct Display(ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>);

/// Errors are ignored here and below: a terminal that is gone arrives as a hang-up.
fn restore() {
    let _ = execute!(io::stdout(), DisableMouseCapture, DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
    let _ = disable_raw_mode();
}

impl Display {
    pub fn enter() -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
            // A background task's panic would otherwise leave the console running without its screen.
            std::process::exit(101);
        }));
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let screen = Self(ManuallyDrop::new(Terminal::new(backend)?));
        enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste, EnableMouseCapture)?;
        Ok(screen)
    }

    pub fn size(&self) -> (u16, u16) {
        self.0.size().map_or((80, 24), |size| (size.width, size.height))
    }

    pub fn draw(&mut self, console: &Console) {
        let _ = self.0.draw(|frame| console.draw(frame));
    }

    /// OSC 52 reaches the user's own clipboard through SSH.
    pub fn copy(&mut self, text: &str) {
        let _ = execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text));
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        restore();
    }
}
