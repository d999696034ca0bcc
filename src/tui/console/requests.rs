//! Serves what screens ask for. Every change of the staged edits can be undone, and is saved as a delta.

use std::sync::Arc;

use super::{Console, Life};
use crate::engine::{Changeset, Delta, RowId, Staging, Verb};
use crate::model::text::count;
use crate::model::{Failure, FailureKind};
use crate::present::{Line, Tone, edits, line, plain};
use crate::rollout::Wish;
use crate::tui::desk::Request;
use crate::tui::keymap::Action;
use crate::tui::lookups::Progress;
use crate::tui::message::Job;
use crate::tui::message::{Effect, Ticket};
use crate::tui::screens::overview::Overview;
use crate::tui::screens::page::Page;
use crate::tui::screens::prompt::commands;
use crate::tui::screens::run::Running;
use crate::tui::screens::waiting::Waiting;
use crate::tui::world::Freshness;
use crate::workflow::Options;

impl Console {
    pub(super) fn serve(&mut self, request: Request) {
        match request {
            Request::Say(line) => self.notice.push(line),
            Request::Complain(failure) => self.complain(&failure),
            Request::Copy(what, text) => {
                self.effects.push(Effect::Copy(text));
                self.say(format!("Copied {what}, if the terminal allows it."));
            }
            Request::Open(screen) => self.screens.stack.push(screen),
            Request::CloseAll => self.screens.stack.clear(),
            Request::Act(action) => self.press(|screen, desk| screen.act(action, desk)),
            Request::Command(text) => self.with_desk(|screens, desk| {
                commands::run(
                    &text,
                    &screens.overview.as_ref().map_or_else(|| screens.browse.focus(), Overview::focus),
                    desk,
                )
                .unwrap_or_else(|failure| desk.complain(failure));
            }),
            Request::Show(place) => self.with_desk(|screens, desk| match &mut screens.overview {
                Some(overview) => overview.show(place, desk),
                None => screens.browse.show(place, desk),
            }),
            Request::Search => self.search(),
            Request::Commit(staging) => {
                let remarks = self.world.remarks(&staging);
                self.save(&staging.delta);
                self.record(staging, remarks);
            }
            Request::Unmark => self.screens.browse.unmark(),
            Request::Undo if self.world.estate.is_shown => self.undo_across(),
            Request::Undo => self.step_back(true),
            Request::Redo => self.step_back(false),
            Request::WaitFor(what, job) => {
                let ticket = self.ticket();
                let progress = if let Job::LoadFlows(_, progress) = &job { Some(progress.clone()) } else { None };
                self.screens.waiting = Some((ticket, Waiting(what, progress)));
                self.effects.push(Effect::Job(ticket, job));
            }
            Request::ForgetLookups => self.world.lookups.0.clear(),
            Request::LookUp(lookup, then) => {
                if self.world.lookups.0.insert(lookup.clone(), Progress::Asking(then)).is_none() {
                    self.effects.push(Effect::LookUp(lookup));
                }
            }
            Request::Choose(choices) => self.world.choices = choices,
            Request::Apply(approved) => self.send(|ticket| Effect::Apply(ticket, approved)),
            Request::ApplyAcross(plan, consent) => self.send(|ticket| Effect::ApplyAcross(ticket, plan, consent)),
            Request::CommitAcross(deltas) => {
                self.save_across(&deltas);
                self.world.estate.undo.push(deltas);
            }
            Request::Fleet => self.show_fleet(true),
            Request::AllRegions => self.show_fleet(false),
            Request::Visit(spot) => self.visit(spot),
            Request::Wish(wish) => self.effects.push(Effect::Wish(wish)),
            Request::Recover => self.effects.push(Effect::Recover),
            Request::Refresh if self.world.estate.is_shown => self.read_fleet(),
            Request::Refresh => self.connect(false),
            Request::Switch(options) => self.switch(options, true),
            Request::Suspend => self.effects.push(Effect::Suspend),
            Request::Quit => {
                self.life = Life::Quitting;
                self.screens.code = None;
                self.effects.extend(self.screens.run.as_ref().map(|_| Effect::Wish(Wish::Quit)));
            }
        }
    }

    fn send(&mut self, effect: impl FnOnce(Ticket) -> Effect) {
        let ticket = self.ticket();
        self.screens.stack.clear();
        self.screens.run = Some((ticket, Running::sending()));
        self.effects.push(effect(ticket));
    }

    pub(super) fn switch(&mut self, options: Options, from_cache: bool) {
        self.hide_fleet();
        self.forget_site();
        self.world.options = options;
        self.world.destination = Default::default();
        self.wanted_group = None;
        self.epoch += 1;
        self.connect(from_cache);
    }

    pub(super) fn ticket(&mut self) -> Ticket {
        self.last_ticket.0 += 1;
        self.last_ticket
    }

    pub(super) fn say(&mut self, text: impl AsRef<str>) {
        self.notice.push(plain(text));
    }

    pub(super) fn complain(&mut self, failure: &Failure) {
        let mut lines = failure.message.lines().map(plain);
        let first = line(Tone::Danger, "error: ").then(lines.next().unwrap_or_default());
        match lines.collect::<Vec<_>>() {
            rest if rest.is_empty() => self.notice.insert(0, first),
            rest => self.screens.stack.push(Box::new(Page::new("Nothing was staged", [vec![first], rest].concat()))),
        }
        let key = self.world.keymap.key(Action::Refresh);
        if failure.kind == FailureKind::Connection {
            self.say(format!("Staged edits are safe. Press {key} to connect again."));
        } else if failure.kind.may_be_lag() {
            self.say(format!("Press {key} to read again."));
        }
    }

    pub(super) fn connect(&mut self, from_cache: bool) {
        self.world.freshness = Freshness::Loading;
        let options = self.world.options.clone();
        let focus = self.wanted_group.clone();
        self.effects.push(Effect::Connect { epoch: self.epoch, options, focus, from_cache });
    }

    pub(super) fn forget_site(&mut self) {
        self.world.forget_site();
        self.screens.browse.forget_site();
        self.judge();
        (self.screens.stack, self.screens.waiting) = Default::default();
        self.search = self.ticket();
    }

    pub(super) fn search(&mut self) {
        self.search = self.ticket();
        self.effects.retain(|effect| !matches!(effect, Effect::Search(..)));
        self.effects.push(Effect::Search(self.search, Box::new(self.screens.browse.search_job(&self.world))));
        self.judge();
    }

    /// Asks for verdicts if the rules or the evidence have changed. None may come from a part of the account.
    pub(super) fn judge(&mut self) {
        let world = &mut self.world;
        let Some((evidence, snapshot)) = world.policy.evidence.get().zip(world.whole_snapshot().ok()) else {
            (self.judging, world.verdicts) = Default::default();
            return;
        };
        let stamp = evidence.stamp;
        let read = Arc::downgrade(&snapshot);
        if !self
            .judging
            .as_ref()
            .is_some_and(|(_, last_read, last_stamp)| last_read.ptr_eq(&read) && *last_stamp == stamp)
        {
            let ticket = self.ticket();
            self.judging = Some((ticket, read, stamp));
            self.effects.retain(|effect| !matches!(effect, Effect::Judge(..)));
            self.effects.push(Effect::Judge(ticket, snapshot, Box::new(self.world.policy.clone()), self.world.now));
        }
    }

    pub(super) fn set_changeset(&mut self, changeset: Changeset) {
        let world = &mut self.world;
        if changeset.new_groups().ne(world.changeset.new_groups())
            || changeset.new_lists().ne(world.changeset.new_lists())
        {
            world.changeset = changeset;
            world.set_snapshot(&Arc::clone(&world.snapshot));
        } else {
            world.changeset = changeset;
        }
        self.screens.browse.relist(world);
        self.search();
    }

    fn save(&mut self, delta: &Delta) {
        if let Some(workspace) = self.world.workspace.as_ref().filter(|_| !delta.is_empty()) {
            self.effects.push(Effect::Save(workspace.scope.clone(), delta.clone()));
            self.set_changeset(delta.applied_to(&self.world.changeset));
        }
    }

    /// Tells what was staged, and puts the cursor on it.
    pub(super) fn record(&mut self, Staging { delta, .. }: Staging, remarks: Vec<Line>) {
        let keymap = &self.world.keymap;
        let keys = format!("{} reviews, {} undoes.", keymap.key(Action::Review), keymap.key(Action::Undo));
        match (delta.added.len(), delta.removed.len()) {
            (0, 0) => self.say("Nothing to change."),
            (0, dropped) => self.say(format!("Unstaged {}.", count(dropped, "edit"))),
            (staged, _) => self.say(format!("Staged {}; nothing is sent yet. {keys}", count(staged, "edit"))),
        }
        let browse = &mut self.screens.browse;
        let added = || delta.added.iter().map(|edit| &edit.change);
        let elsewhere = added().filter(|change| change.resource().group() != browse.group()).take(2);
        self.notice.extend(elsewhere.map(|change| edits::named_change(change, &self.world.snapshot)).chain(remarks));
        let new_rule = added()
            .filter(|change| change.verb() == Verb::Add)
            .find_map(|change| Some((change.rule_op()?.0, change.after()?)));
        if let Some((group, rule)) = new_rule {
            browse.list_rows(&self.world, Some((group.clone(), RowId::Added(rule.key.clone()))));
        }
        if !delta.is_empty() {
            self.world.undo.push(delta);
            self.world.redo.clear();
        }
    }

    fn step_back(&mut self, is_undo: bool) {
        let world = &mut self.world;
        let (from, to, word) = if is_undo {
            (&mut world.undo, &mut world.redo, "undo")
        } else {
            (&mut world.redo, &mut world.undo, "redo")
        };
        let Some(delta) = from.pop().map(|delta| delta.reversed()) else {
            return self.say(format!("Nothing to {word}."));
        };
        if !delta.can_be_applied_to(&world.changeset) {
            return self.say(format!("Cannot {word} that step: its edits were applied or changed since."));
        }
        to.push(delta.clone());
        self.save(&delta);
        self.say(if is_undo { "Undone." } else { "Redone." });
    }
}
