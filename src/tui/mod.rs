//! The console. [`update`] turns a message into a new state and effects, [`view`] draws the state, and
//! [`effects`] does the I/O in the background. This file only connects them to a terminal.

mod browse;
mod document;
mod effects;
mod input;
mod keymap;
mod layout;
mod listings;
mod message;
mod overlay;
mod state;
mod terminal;
mod theme;
mod update;
mod view;

#[cfg(test)]
mod tests;

use std::io::IsTerminal;

use crossterm::event::{Event, EventStream};
use effects::Runner;
use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;
use message::{Effect, Message};
use state::State;

use crate::present::Line;
use crate::signals::{Interruption, Signals};
use crate::workflow::{Failure, Options};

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
    let mut state = State::new(options, group, Timestamp::now())?;
    let mut signals = Signals::take_over().map_err(unusable)?;
    let mut screen = terminal::Screen::enter().map_err(unusable)?;
    let (mut runner, mut replies) = Runner::new();
    let mut events = Some(EventStream::new());
    let mut effects = update::start(&mut state, screen.size());
    loop {
        // Drawing comes before saving, so that a slow disk never delays what a key shows.
        if events.is_some() {
            screen.draw(&state);
        }
        for effect in effects.drain(..) {
            match effect {
                Effect::Copy(text) => screen.copy(&text),
                effect => runner.perform(effect),
            }
        }
        if state.has_ended() {
            return Ok(state.farewell());
        }
        let input =
            async { if let Some(events) = &mut events { events.next().await } else { std::future::pending().await } };
        let mut message = tokio::select! {
            biased;
            signal = signals.next() => Some(Message::Interrupted(signal)),
            event = input => Some(as_message(event)),
            reply = replies.recv() => reply,
            () = tokio::time::sleep(state.tick()) => Some(Message::Tick),
        };
        while let Some(current) = message {
            if matches!(current, Message::Interrupted(Interruption::Hangup)) {
                events = None;
            }
            state.now = Timestamp::now();
            effects.extend(update::update(&mut state, current));
            message = replies.recv().now_or_never().flatten();
        }
        // A draft read now would lack what is about to be saved.
        if let Some(reply) = effects.is_empty().then(|| runner.changed_draft(&state)).flatten() {
            effects.extend(update::update(&mut state, reply));
        }
    }
}

fn as_message(event: Option<std::io::Result<Event>>) -> Message {
    event.and_then(Result::ok).map_or(Message::Interrupted(Interruption::Hangup), Message::Input)
}
