//! Stays with a rollout: prints what it tells, and passes on what the user types and signals.

use std::time::Duration;

use super::prompt::{Heard, TerminalPrompt};
use super::shell::Shell;
use crate::present::{self, Tone, fleet_run, line, plain};
use crate::rollout::{Control, Decision, Run, RunNotice};
use crate::signals::Interruption;
use crate::workflow::{RolloutChannel, RolloutHandle};

const REMINDER: Duration = Duration::from_secs(30);

pub struct Attended<T> {
    pub result: T,
    /// Whether the user asked to quit meanwhile.
    pub has_quit: bool,
}

pub async fn attend<T, F>(
    shell: &Shell,
    prompt: &mut TerminalPrompt,
    rollout: impl FnOnce(RolloutChannel) -> F,
) -> Attended<T>
where
    F: Future<Output = T>,
{
    let (link, RolloutHandle { mut notices, controls }) = RolloutChannel::new();
    let mut rollout = Box::pin(rollout(link));
    let mut screen = Attendant {
        shell,
        waiting: None,
        is_sending: true,
        has_terminal: TerminalPrompt::is_possible(),
        has_quit: false,
    };
    loop {
        let is_asking = screen.has_terminal && screen.waiting.is_some();
        let listen =
            async { if is_asking { prompt.line_or_signal().await } else { Heard::Signal(prompt.signal().await) } };
        tokio::select! {
            biased;
            Some(notice) = notices.recv() => screen.show(notice),
            heard = listen => {
                if let Some(control) = screen.hear(heard) {
                    // The rollout may just have ended.
                    controls.send(control).ok();
                }
            }
            result = &mut rollout => {
                while let Ok(notice) = notices.try_recv() {
                    screen.show(notice);
                }
                screen.stop_asking();
                return Attended { result, has_quit: screen.has_quit };
            }
            () = tokio::time::sleep(REMINDER), if screen.waiting.is_some() => {
                screen.end_line();
                screen.ask();
            }
        }
    }
}

struct Attendant<'a> {
    shell: &'a Shell,
    /// The run, while it can be kept.
    waiting: Option<Box<Run>>,
    is_sending: bool,
    has_terminal: bool,
    has_quit: bool,
}

impl Attendant<'_> {
    fn show(&mut self, notice: RunNotice) {
        let out = self.shell.out.detached();
        self.stop_asking();
        match notice {
            RunNotice::Progress(progress) => out.note(line(Tone::Dim, present::run::progress(&progress))),
            RunNotice::Ran(report) => {
                self.is_sending = false;
                out.prose(present::run::report(&report.run));
                let flags = self.shell.sites.flags_for(&report.run.site);
                out.notes(present::run::undo_advice(&report.run, &flags));
            }
            RunNotice::Preview(revert) => out.prose(present::run::preview(&revert)),
            RunNotice::Waiting(run, _) => {
                out.note(line(Tone::Warning, present::run::TEST_AFRESH));
                self.waiting = Some(run);
                self.ask();
            }
            RunNotice::At(told) if matches!(told.1, RunNotice::Progress(_)) => {
                out.notes(fleet_run::notice_lines(&told.0, &told.1))
            }
            RunNotice::At(told) => out.prose(fleet_run::notice_lines(&told.0, &told.1)),
            RunNotice::FleetRan(run) => {
                self.is_sending = false;
                out.prose(fleet_run::report(&run));
                out.notes(fleet_run::undo_advice(&run, &self.shell.sites.flags_for_all()));
            }
            RunNotice::Reverting => {
                self.is_sending = false;
                out.note(line(Tone::Dim, "Reverting"));
            }
        }
    }

    fn ask(&self) {
        let Some(run) = &self.waiting else { return };
        let countdown = present::run::countdown(run, self.shell.sites.now());
        if self.has_terminal {
            TerminalPrompt::put(&format!("{countdown}. Type keep to keep the change, or revert to take it back now: "));
        } else {
            let sites = &self.shell.sites;
            let flags = if run.fleet.is_some() { sites.flags_for_all() } else { sites.flags_for(&run.site) };
            self.shell.out.note(plain(format!("{countdown} unless you run: sgtui confirm {}{flags}", run.title())));
        }
    }

    fn end_line(&self) {
        if self.has_terminal && self.waiting.is_some() {
            self.shell.out.note(plain(""));
        }
    }

    fn stop_asking(&mut self) {
        self.end_line();
        self.waiting = None;
    }

    /// A lost terminal wants nothing: the countdown goes on without it.
    fn hear(&mut self, heard: Heard) -> Option<Control> {
        match heard {
            Heard::Line(word) if word == "keep" || word == "revert" => {
                self.waiting = None;
                return Some(Control::Decide(if word == "keep" { Decision::Kept } else { Decision::Reverted }));
            }
            Heard::Signal(Interruption::Quit) => {
                self.stop_asking();
                if self.is_sending {
                    self.shell.out.note(plain("Stopping before the next call."));
                }
                self.has_quit = true;
                return Some(Control::Quit);
            }
            Heard::Nothing | Heard::Signal(Interruption::Hangup) => self.has_terminal = false,
            Heard::Line(_) => {}
        }
        self.ask();
        None
    }
}
