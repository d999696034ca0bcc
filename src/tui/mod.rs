//! The console. Each of the [`screens`] has its own state, keys and view, [`console`] routes messages to them and
//! serves their requests, and [`effects`] does the I/O in the background. This file connects all that to a terminal.

mod canvas;
mod console;
mod desk;
mod document;
mod effects;
mod footer;
mod header;
mod input;
mod keymap;
mod layout;
mod message;
mod screens;
mod terminal;
mod theme;
mod world;

#[cfg(test)]
mod tests;

use std::io::IsTerminal;

use console::Console;
use crossterm::event::{Event, EventStream};
use effects::Runner;
use futures_util::{FutureExt, StreamExt};
use message::{Effect, Message};

use crate::model::Failure;
use crate::present::Line;
use crate::signals::{Interruption, Signals};
use crate::workflow::Options;

#[derive(Clone, Debug, Default)]
pub struct Farewell {
    /// What the user should still see once the screen is gone.
    pub lines: Vec<Line>,
    /// Whether the last run was partly applied, unconfirmed or reverted.
    pub is_incomplete: bool,
}

pub async fn run(options: Options, group: Option<String>) -> Result<Farewell, Failure> {
    if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        let hint =
            group.map(|word| format!(" If {word} was meant as a command, see sgtui --help.")).unwrap_or_default();
        return Err(Failure::usage(format!(
            "the console needs a terminal; in scripts use sgtui list, add, plan or apply.{hint}"
        )));
    }
    let unusable = |error| Failure::failed(format!("cannot use the terminal: {error}"));
    let (clock, mut console) = (options.environment.clock, Console::new(options, group)?);
    let mut signals = Signals::take_over().map_err(unusable)?;
    let mut display = terminal::Display::enter().map_err(unusable)?;
    let (mut runner, mut replies) = Runner::new();
    let mut events = Some(EventStream::new());
    let mut effects = console.start(display.size());
    loop {
        // Drawing comes before saving, so that a slow disk never delays what a key shows.
        if events.is_some() {
            display.draw(&console);
        }
        for effect in effects.drain(..) {
            match effect {
                Effect::Copy(text) => display.copy(&text),
                effect => runner.perform(effect),
            }
        }
        if console.has_ended() {
            return Ok(console.farewell());
        }
        let input =
            async { if let Some(events) = &mut events { events.next().await } else { std::future::pending().await } };
        let mut message = tokio::select! {
            biased;
            signal = signals.next() => Some(Message::Interrupted(signal)),
            event = input => Some(as_message(event)),
            reply = replies.recv() => reply,
            () = tokio::time::sleep(console.tick()) => Some(Message::Tick),
        };
        while let Some(current) = message {
            if matches!(current, Message::Interrupted(Interruption::Hangup)) {
                events = None;
            }
            effects.extend(console.update(current, clock.wall()));
            message = replies.recv().now_or_never().flatten();
        }
        // A draft read now would lack what is about to be saved.
        if let Some(reply) =
            effects.is_empty().then(|| runner.changed_draft(console.world.workspace.as_ref())).flatten()
        {
            effects.extend(console.update(reply, clock.wall()));
        }
    }
}

fn as_message(event: Option<std::io::Result<Event>>) -> Message {
    event.and_then(Result::ok).map_or(Message::Interrupted(Interruption::Hangup), Message::Input)
}
