//! `update(state, message) -> effects`. Nothing here does I/O.

mod browse;
mod command;
mod editor;
mod form;
mod list;
mod prompt;
mod replies;
mod review;
mod running;
mod staging;

pub use command::COMMANDS;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::browse::SearchJob;
use super::input::MOST_CHARACTERS;
use super::keymap::{Action, Context, Motion};
use super::layout::{self, Areas};
use super::message::{Effect, Message};
use super::overlay::{Listing, Overlay};
use super::state::{Freshness, Life, State};
use super::{listings, view};
use crate::present::{Tone, line, plain};
use crate::signals::Interruption;

/// One message being handled.
struct Update<'a> {
    state: &'a mut State,
    effects: Vec<Effect>,
}

pub fn start(state: &mut State, size: (u16, u16)) -> Vec<Effect> {
    state.size = size;
    let mut update = Update { state, effects: Vec::new() };
    update.connect(true);
    update.effects
}

pub fn update(state: &mut State, message: Message) -> Vec<Effect> {
    let mut update = Update { state, effects: Vec::new() };
    match message {
        Message::Input(Event::Key(key)) if key.kind != KeyEventKind::Release => update.key(key),
        Message::Input(Event::Paste(text)) => update.paste(&text),
        Message::Input(Event::Mouse(mouse)) => update.mouse(mouse),
        Message::Input(Event::Resize(width, height)) => update.state.size = (width, height),
        Message::Input(_) => {}
        Message::Interrupted(Interruption::Quit) => update.quit(),
        Message::Interrupted(Interruption::Hangup) if update.state.life == Life::Running => {
            update.state.life = Life::Detached
        }
        Message::Interrupted(Interruption::Hangup) => {}
        // A rule may have become overdue.
        Message::Tick if update.state.phase().is_none() && update.has_temporary_rules() => update.search(),
        Message::Tick => {}
        Message::Reply { epoch, reply } if epoch == update.state.epoch => update.reply(*reply),
        Message::Reply { .. } => {}
    }
    update.fit();
    update.effects
}

impl Update<'_> {
    fn key(&mut self, key: KeyEvent) {
        self.state.notice.clear();
        if key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL {
            return self.quit();
        }
        // Each handler owns its overlay for the moment, and puts it back unless the key closes it.
        match self.state.overlays.pop() {
            Some(Overlay::Prompt(prompt)) => self.prompt_key(prompt, key),
            Some(Overlay::Form(form)) => self.form_key(form, key),
            Some(Overlay::Editor(editor)) => self.editor_key(editor, key),
            Some(Overlay::Confirm(field)) => self.confirm_key(field, key),
            Some(Overlay::Running(running)) => self.running_key(running, key),
            top => {
                let context = match top {
                    None => Context::Browse,
                    Some(Overlay::Review(_)) => Context::Review,
                    Some(_) => Context::List,
                };
                self.state.overlays.extend(top);
                if let Some(action) = self.state.keymap.action(context, key) {
                    self.act(action);
                }
            }
        }
    }

    fn act(&mut self, action: Action) {
        match (self.state.overlays.pop(), action) {
            (Some(Overlay::Review(_) | Overlay::List(_) | Overlay::Waiting(_)), Action::Back | Action::Quit) => {}
            (Some(Overlay::List(listing)), Action::Help) if listing.title == "Help" => {}
            (top @ (None | Some(Overlay::Review(_) | Overlay::List(_))), Action::Help) => {
                self.state.overlays.extend(top);
                self.show(listings::help(&self.state.keymap));
            }
            (None, action) => self.browse_action(action),
            (Some(Overlay::Review(review)), action) => self.review_action(review, action),
            (Some(Overlay::List(listing)), action) => self.list_action(listing, action),
            (Some(Overlay::Running(mut running)), Action::Move(motion)) => {
                running.log.travel(motion);
                self.open(Overlay::Running(running));
            }
            (Some(other), _) => self.open(other),
        }
    }

    /// Pasted text is text, never keys.
    fn paste(&mut self, text: &str) {
        if text.len() > MOST_CHARACTERS {
            return self
                .complain(format!("that paste is beyond the limit of {MOST_CHARACTERS} characters; use :import FILE"));
        }
        match self.state.overlays.pop() {
            None => self.search_for_pasted(text),
            Some(Overlay::Prompt(mut prompt)) => {
                prompt.field.paste(text, " ");
                self.prompt_changed(prompt);
            }
            Some(Overlay::Form(form)) => self.form_paste(form, text),
            Some(Overlay::Editor(editor)) => self.editor_paste(editor, text),
            Some(other) => self.open(other),
        }
    }

    fn mouse(&mut self, mouse: MouseEvent) {
        let (at, areas) = (Position::new(mouse.column, mouse.row), Areas::of(self.state));
        let motion = match mouse.kind {
            MouseEventKind::ScrollUp => Some(Motion::Up),
            MouseEventKind::ScrollDown => Some(Motion::Down),
            MouseEventKind::Down(MouseButton::Left) => None,
            _ => return,
        };
        let row_in = |area| {
            Some(layout::inside(area))
                .filter(|inner| motion.is_none() && inner.contains(at))
                .map(|inner| usize::from(at.y - inner.y))
        };
        match self.state.overlays.last_mut() {
            None => self.browse_point(&areas, at, motion.is_none()),
            Some(Overlay::List(listing)) => row_in(areas.body).into_iter().for_each(|row| listing.document.click(row)),
            Some(Overlay::Review(review)) => {
                let (changes, payloads) = areas.review(review.changes.rows.len(), review.payloads.rows.len());
                review.payloads_have_focus = payloads.contains(at);
                row_in(changes).into_iter().for_each(|row| review.changes.click(row));
            }
            Some(_) => {}
        }
        if let Some(motion) = motion {
            self.act(Action::Move(motion));
        }
    }

    /// Wraps and scrolls whatever is on screen to the space that it has.
    fn fit(&mut self) {
        let areas = Areas::of(self.state);
        self.scroll_panes(&areas);
        for overlay in &mut self.state.overlays {
            match overlay {
                Overlay::List(listing) => listing.document.fit(layout::inside(areas.body)),
                Overlay::Running(running) => {
                    running.log.fit(layout::inside(view::running_areas(running, areas.body).1))
                }
                Overlay::Review(review) => {
                    let (changes, payloads) = areas.review(usize::from(u16::MAX), usize::from(u16::MAX));
                    review.changes.wrap_to(layout::inside(changes).width);
                    review.payloads.wrap_to(layout::inside(payloads).width);
                    let (changes, payloads) = areas.review(review.changes.rows.len(), review.payloads.rows.len());
                    review.changes.fit(layout::inside(changes));
                    review.payloads.fit(layout::inside(payloads));
                }
                _ => {}
            }
        }
    }

    fn open(&mut self, overlay: Overlay) {
        self.state.overlays.push(overlay);
    }

    fn show(&mut self, listing: Listing) {
        self.open(Overlay::List(Box::new(listing)));
    }

    fn wait_for(&mut self, what: &'static str, effect: Effect) {
        self.open(Overlay::Waiting(what));
        self.effects.push(effect);
    }

    /// Closes the waiting notice, and says whether there was one.
    fn stop_waiting(&mut self) -> bool {
        self.state.overlays.pop_if(|overlay| matches!(overlay, Overlay::Waiting(_))).is_some()
    }

    fn say(&mut self, text: impl AsRef<str>) {
        self.state.notice.push(plain(text));
    }

    fn complain(&mut self, message: impl std::fmt::Display) {
        let message = message.to_string();
        let mut lines = message.lines().map(plain);
        let first = line(Tone::Danger, "error: ").then(lines.next().unwrap_or_default());
        match lines.next() {
            None => self.state.notice.insert(0, first),
            Some(second) => self.show(Listing::page(
                "Nothing was staged",
                super::overlay::ListKind::Page,
                [first, second].into_iter().chain(lines).collect(),
            )),
        }
    }

    fn copy(&mut self, what: &str, text: String) {
        self.effects.push(Effect::Copy(text));
        self.say(format!("Copied {what}, if the terminal allows it."));
    }

    fn has_temporary_rules(&self) -> bool {
        self.state.snapshot().groups().flat_map(|group| group.plain_rules()).any(|rule| rule.tags.expiry().is_some())
    }

    fn search(&mut self) {
        let State { browse, account, now, .. } = &mut *self.state;
        browse.generation += 1;
        let (snapshot, changeset, policy) =
            (account.snapshot.clone(), account.changeset.clone(), account.policy.clone());
        let job = SearchJob { query: browse.query.clone(), sort: browse.sort, snapshot, changeset, policy, now: *now };
        self.effects.retain(|effect| !matches!(effect, Effect::Search(..)));
        self.effects.push(Effect::Search(browse.generation, job));
    }

    fn connect(&mut self, from_cache: bool) {
        let state = &mut *self.state;
        state.freshness = Freshness::Loading;
        self.effects.push(Effect::Connect {
            epoch: state.epoch,
            options: state.options.clone(),
            focus: state.wanted_group.clone(),
            from_cache,
        });
    }
}

fn toggle<T: Ord>(marks: &mut std::collections::BTreeSet<T>, mark: T) {
    if !marks.remove(&mark) {
        marks.insert(mark);
    }
}
