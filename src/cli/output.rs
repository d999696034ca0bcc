//! Writing to stdout and stderr. A failed write never panics and never interrupts what is being done.

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};

use crossterm::style::{StyledContent, Stylize};
use serde::Serialize;

use crate::commands::{Format, FrontEnd, Reply, ReplyPart, caveat};
use crate::model::{Failure, Hint, LabelColor};
use crate::present::{Line, TextSpan, Tone, ascii, error_lines, plain, wrap};

#[derive(Clone)]
pub struct Output {
    pub format: Format,
    /// The first write that failed.
    write_error: Arc<OnceLock<io::Error>>,
}

fn styled(text: &str, tone: Tone) -> StyledContent<&str> {
    match tone {
        Tone::Plain | Tone::Group | Tone::List => text.stylize(),
        Tone::Dim => text.dim(),
        Tone::Strong | Tone::Accent => text.bold(),
        Tone::Added => text.dark_green(),
        Tone::Changed => text.dark_cyan(),
        Tone::Removed => text.dark_red(),
        Tone::Danger => text.dark_red().bold(),
        Tone::Label(LabelColor::Red) => text.dark_red().reverse(),
        Tone::Label(LabelColor::Yellow) => text.dark_yellow().reverse(),
        Tone::Label(LabelColor::Green) => text.dark_green().reverse(),
        Tone::Label(LabelColor::Blue) => text.dark_blue().reverse(),
        Tone::Label(LabelColor::Magenta) => text.dark_magenta().reverse(),
        Tone::Label(LabelColor::Cyan) => text.dark_cyan().reverse(),
        Tone::Warning => text.dark_magenta(),
    }
}

/// `None` unless the stream is a terminal. A terminal would break a long line anywhere, even within an address.
pub fn terminal_width(stream: impl AsFd) -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(stream).ok()?;
    (size.ws_col > 0).then_some(size.ws_col.into())
}

fn write_lines(to: impl Write + IsTerminal, lines: impl IntoIterator<Item = Line>) -> io::Result<()> {
    let in_colour = to.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let in_ascii = to.is_terminal() && ascii::is_needed();
    let mut to = BufWriter::with_capacity(1 << 16, to);
    for line in lines {
        for TextSpan { tone, text, .. } in line.pieces() {
            let text: Cow<str> = if in_ascii { text.chars().map(ascii::of).collect() } else { text.into() };
            if in_colour {
                write!(to, "{}", styled(&text, *tone))?;
            } else {
                to.write_all(text.as_bytes())?;
            }
        }
        to.write_all(b"\n")?;
    }
    to.flush()
}

impl Output {
    pub fn new(format: Format) -> Self {
        Self { format, write_error: Arc::default() }
    }

    /// Once something was sent, the exit code must tell how that went, whatever became of the output.
    pub fn detached(&self) -> Self {
        Self::new(self.format)
    }

    fn remember(&self, written: io::Result<()>) {
        if let Err(error) = written {
            self.write_error.get_or_init(|| error);
        }
    }

    /// Whether all that had to be seen so far could be written.
    pub fn is_intact(&self) -> bool {
        self.write_error.get().is_none()
    }

    /// A closed pipe is no failure, but a full disk is.
    pub fn finish(&self) -> Result<(), Failure> {
        match self.write_error.get() {
            Some(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::failed(format!("cannot write the output: {error}")))
            }
            _ => Ok(()),
        }
    }

    pub fn write(&self, write: impl FnOnce(&mut BufWriter<io::StdoutLock>) -> io::Result<()>) {
        let mut stdout = BufWriter::new(io::stdout().lock());
        self.remember(write(&mut stdout).and_then(|()| stdout.flush()));
    }

    pub fn lines(&self, lines: impl IntoIterator<Item = Line>) {
        self.remember(write_lines(io::stdout().lock(), lines));
    }

    /// For people: on stdout, unless that is kept for JSON or CSV.
    pub fn prose(&self, lines: impl IntoIterator<Item = Line>) {
        if self.format == Format::Table { self.lines(lines) } else { self.notes(lines) }
    }

    /// Like [`Self::prose`], for a review. Nothing may be sent unless it was seen, wherever it went.
    pub fn review(&self, lines: impl IntoIterator<Item = Line>) {
        if self.format == Format::Table { self.lines(lines) } else { self.review_on_stderr(lines) }
    }

    /// The width of the terminal on which a review is shown.
    pub fn review_width(&self) -> Option<usize> {
        if self.format == Format::Table { terminal_width(io::stdout()) } else { terminal_width(io::stderr()) }
    }

    pub fn review_on_stderr(&self, lines: impl IntoIterator<Item = Line>) {
        self.remember(write_lines(io::stderr().lock(), lines));
    }

    pub fn notes(&self, lines: impl IntoIterator<Item = Line>) {
        // There is nowhere left to report a failure of stderr.
        write_lines(io::stderr().lock(), lines).ok();
    }

    pub fn note(&self, line: Line) {
        self.notes([line]);
    }

    pub fn caveats(&self, caveats: &[String]) {
        self.notes(caveats.iter().cloned().map(caveat));
    }

    pub fn error(&self, message: &str) {
        let width = terminal_width(io::stderr()).unwrap_or(usize::MAX);
        self.notes(error_lines(message).iter().flat_map(|line| wrap(line, width)));
    }

    /// What went wrong, and what to do about it in a shell.
    pub fn failure(&self, failure: &Failure) {
        match failure.hint {
            Some(Hint::ChooseOneSite) => {
                self.error(&format!(
                    "{failure}. To choose one, add --accounts NAME --regions REGION, and leave out --all-regions"
                ));
            }
            Some(Hint::OverridePolicy) => self.error(&format!("{failure} In an emergency, add --override-policy WHY.")),
            None => self.error(&failure.message),
        }
    }

    /// Does nothing unless JSON was asked for.
    pub fn json<T: Serialize>(&self, document: impl FnOnce() -> T) {
        self.reply(|reply| reply.json(document));
    }

    /// Prints what `fill` puts into a reply.
    pub fn reply<T>(&self, fill: impl FnOnce(&mut Reply) -> T) -> T {
        let mut stdout = BufWriter::new(io::stdout());
        let mut reply = Reply::new(FrontEnd::Shell, self.format, &mut stdout);
        let outcome = fill(&mut reply);
        self.print(reply);
        outcome
    }

    pub fn print(&self, reply: Reply) {
        if let Some(error) = reply.write_error {
            self.remember(Err(error));
        }
        for part in reply.parts {
            match part {
                ReplyPart::Note(note) => self.note(note),
                ReplyPart::Text(lines) => self.prose(lines),
                ReplyPart::Table(table) if !table.rows.is_empty() => self.lines(table.into_lines()),
                ReplyPart::Table(table) if !table.if_empty.is_empty() => self.note(plain(table.if_empty)),
                ReplyPart::Table(_) => {}
            }
        }
    }
}
