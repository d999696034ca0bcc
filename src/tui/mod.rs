//! The console. Each of the [`screens`] has its own state, keys and view, [`console`] routes messages to them and
//! serves their requests, and [`effects`] does the I/O in the background. This file connects all that to a terminal.

mod abbreviate;
mod canvas;
mod command_line;
mod console;
mod context;
mod document;
mod editor_process;
mod effects;
mod fit;
mod fleet_state;
mod footer;
mod header;
mod hints;
mod input;
mod jobs;
mod keymap;
mod layout;
mod lookups;
mod message;
mod screens;
mod state;
mod surroundings;
mod table;
mod terminal;
mod theme;

#[cfg(test)]
mod tests;

use std::io::IsTerminal;

use console::Console;
use effects::Runner;
use futures_util::FutureExt;
use message::{Effect, Message};
use screens::code::MfaDialog;
use terminal::Terminal;

use crate::model::Failure;
use crate::model::text::printable;
use crate::present::Line;
use crate::signals::{Interruption, Signals};
use crate::store::config::TargetSelector;
use crate::workflow::{PromptRequest, SessionOptions};

#[derive(Clone, Debug, Default)]
pub struct Farewell {
    /// What the user should still see once the screen is gone.
    pub lines: Vec<Line>,
    /// Whether the last run was partly applied, unconfirmed or reverted.
    pub is_incomplete: bool,
}

/// With a span it opens on that fleet.
pub async fn run(
    options: SessionOptions,
    span: Option<TargetSelector>,
    group: Option<String>,
) -> Result<Farewell, Failure> {
    if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        let hint =
            group.map(|word| format!(" If {word} was meant as a command, see sgtui --help.")).unwrap_or_default();
        return Err(Failure::usage(format!(
            "the console needs a terminal; in scripts use sgtui list, add, plan or apply.{hint}"
        )));
    }
    if std::env::var_os("TERM").is_some_and(|name| name == "dumb") {
        return Err(Failure::usage(
            "the console needs a terminal that can move its cursor, and TERM is dumb; use sgtui list, add, plan or apply",
        ));
    }
    let unusable = |error| Failure::failed(format!("cannot use the terminal: {error}"));
    let mut needs = options.environment.sign_ins.prompts.through_console();
    let clock = options.environment.clock;
    let mut console = Console::new(options, span, group)?;
    let mut signals = Signals::take_over().map_err(unusable)?;
    let mut terminal = Terminal::enter().map_err(unusable)?;
    let (mut runner, mut replies) = Runner::new();
    let mut effects = console.start(Terminal::size());
    loop {
        // Drawing comes before saving, so that a slow disk never delays what a key shows.
        terminal.draw(&console);
        for effect in effects.drain(..) {
            match effect {
                Effect::Copy(text) => terminal.copy(&text),
                Effect::Suspend => terminal.suspend(),
                Effect::OpenEditor(line) => {
                    let (done, returned) = tokio::sync::oneshot::channel();
                    terminal.lend(returned, &format!("opening {}", printable(&line.to_string())));
                    runner.open_editor(line, done);
                }
                effect => runner.perform(effect),
            }
        }
        if console.has_ended() {
            return Ok(console.farewell());
        }
        let mut message = tokio::select! {
            biased;
            signal = signals.next() => Some(Message::Interrupted(signal)),
            event = terminal.next() => Some(event.map_or(Message::Interrupted(Interruption::Hangup), Message::Input)),
            Some(need) = needs.recv() => meet(need, &mut terminal),
            reply = replies.recv() => reply,
            () = tokio::time::sleep(console.tick()) => Some(Message::Tick),
        };
        while let Some(current) = message {
            if matches!(current, Message::Interrupted(Interruption::Hangup)) {
                terminal = Terminal::Gone;
            }
            effects.extend(console.update(current, clock.wall()));
            message = replies.recv().now_or_never().flatten();
        }
        // A draft read now would lack what is about to be saved.
        if effects.is_empty()
            && let Some(reply) = runner.changed_draft(console.ui.app.workspace.as_ref())
        {
            effects.extend(console.update(reply, clock.wall()));
        }
    }
}

fn meet(need: PromptRequest, terminal: &mut Terminal) -> Option<Message> {
    match need {
        PromptRequest::Code { profile, device, answer } => {
            Some(Message::CodeNeeded(Box::new(MfaDialog::new(profile, device, answer))))
        }
        PromptRequest::Terminal { lent, returned } => {
            terminal.lend(returned, "signing in with the profile's credential_process");
            drop(lent);
            None
        }
    }
}
