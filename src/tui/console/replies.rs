//! Takes in what the background has found out.

use std::sync::Arc;

use super::Console;
use crate::analysis::Policy;
use crate::model::text::count;
use crate::model::{Failure, Problem, Snapshot};
use crate::present::{self, Tone, line, plain};
use crate::rollout::{Applied, Decision, Notice, Recovery, Report, Verdict};
use crate::tui::desk::{Place, Request};
use crate::tui::keymap::Action;
use crate::tui::lookups::Progress;
use crate::tui::message::{Answer, Effect, Reply, Ticket};
use crate::tui::reviewed::Reviewed;
use crate::tui::screens::browse::Results;
use crate::tui::screens::list::pickers;
use crate::tui::screens::page::Page;
use crate::tui::screens::review::Review;
use crate::tui::screens::run::Running;
use crate::tui::world::{Freshness, LastChange};
use crate::workflow::{Staged, Workspace};

impl Console {
    pub(super) fn reply(&mut self, reply: Reply) {
        let is_here = |scope| self.world.workspace.as_ref().is_some_and(|known| known.scope == scope);
        let is_shown = |ticket: Ticket| self.screens.run.as_ref().is_some_and(|(shown, _)| *shown == ticket);
        match reply {
            Reply::Opened(destination) => self.world.destination = destination,
            Reply::Workspace(workspace) => self.enter(workspace),
            Reply::Memory(scope, memory) if is_here(scope.clone()) => {
                let stamp = |policy: &Policy| policy.evidence.get().map(|evidence| evidence.stamp);
                let has_news = stamp(&memory.policy) != stamp(&self.world.policy);
                self.world.policy = memory.policy_for(&self.world.snapshot, self.world.now);
                self.world.memory = memory;
                if has_news {
                    self.search();
                }
            }
            Reply::Judged(ticket, verdicts) if self.judging.as_ref().is_some_and(|(wanted, ..)| *wanted == ticket) => {
                self.world.verdicts = verdicts
            }
            Reply::LastChanges(changes) => self.world.last_changes = changes,
            Reply::Regions(regions) => self.world.regions = regions,
            Reply::Profiles(profiles) => self.world.profiles = profiles,
            Reply::Cached(scope, mut cached) if self.world.freshness != Freshness::Live && is_here(scope.clone()) => {
                cached.absorb(&self.world.snapshot);
                self.set_snapshot(cached);
            }
            Reply::Partial(partial) => {
                let mut snapshot = Snapshot::clone(&self.world.snapshot);
                for group in partial.groups.values() {
                    snapshot.insert_if_new(Arc::clone(group));
                }
                snapshot.absorb(&partial);
                if partial.vpcs.is_read() {
                    snapshot.vpcs = partial.vpcs.clone();
                }
                if partial.has_every_group() {
                    snapshot.extent = partial.extent;
                }
                self.set_snapshot(snapshot);
            }
            Reply::Loaded(loaded) => self.loaded(loaded),
            Reply::Draft(changeset) if self.world.changeset != changeset => self.set_changeset(changeset),
            Reply::Recovered(recovery) if self.screens.run.is_none() && !self.world.estate.is_shown => {
                self.recovered(recovery)
            }
            Reply::Found(ticket, results) if ticket == self.search => self.found(results),
            Reply::Answer(ticket, answer) => self.answered(ticket, answer),
            Reply::LookedUp(lookup, found) => {
                let known = Progress::Known(found.map_err(|failure| Problem::new(failure.message)));
                match self.world.lookups.0.insert(lookup, known) {
                    Some(Progress::Asking(Some(command))) => self.serve(Request::Command(command)),
                    _ => self.on_top(|screen, desk| screen.review_again(desk)),
                }
            }
            Reply::Told(ticket, notice) if is_shown(ticket) => self.told(notice),
            Reply::Applied(ticket, applied) if is_shown(ticket) => self.applied(applied),
            Reply::Watched(ticket, verdict) if is_shown(ticket) => match verdict {
                Ok(verdict) => self.decided(&verdict),
                Err(failure) => {
                    self.screens.run = None;
                    self.complain(&failure);
                }
            },
            Reply::AppliedAcross(ticket, applied) if is_shown(ticket) => self.applied_across(applied),
            Reply::History(group, history) if self.blamed.as_ref() == Some(&group) => {
                _ = self.world.histories.insert(group, history)
            }
            Reply::Failed(failure) => self.complain(&failure),
            // Nobody waits for these any more.
            Reply::Memory(..) | Reply::Cached(..) | Reply::Draft(_) | Reply::Recovered(_) | Reply::Found(..) => {}
            Reply::Told(..)
            | Reply::Applied(..)
            | Reply::Watched(..)
            | Reply::AppliedAcross(..)
            | Reply::History(..)
            | Reply::Judged(..) => {}
        }
    }

    fn enter(&mut self, workspace: Workspace) {
        if self.world.workspace.as_ref().is_some_and(|known| known.scope != workspace.scope) {
            self.forget_site();
            self.notice.push(line(
                Tone::Warning,
                format!("The credentials are now for account {}.", workspace.identity.account),
            ));
        }
        self.world.estate.visited.insert(workspace.site().clone());
        self.world.workspace = Some(workspace);
        self.search();
    }

    pub(super) fn set_snapshot(&mut self, snapshot: Snapshot) {
        let world = &mut self.world;
        world.set_snapshot(&snapshot);
        world.policy = world.memory.policy_for(&snapshot, world.now);
        let found = self.wanted_group.as_ref().map(|word| snapshot.find_group(word));
        if let Some(found) = found.filter(|found| found.is_ok() || world.freshness == Freshness::Live) {
            self.wanted_group = None;
            self.serve(found.map_or_else(
                |problem| Request::Complain(problem.into()),
                |group| Request::Show(Place::Group(group.id.clone(), None)),
            ));
        }
        self.screens.browse.relist(&self.world);
        self.search();
    }

    fn absorb(&mut self, newer: &Snapshot) {
        let mut snapshot = Snapshot::clone(&self.world.snapshot);
        snapshot.absorb(newer);
        self.set_snapshot(snapshot);
    }

    fn loaded(&mut self, loaded: Result<(Snapshot, Vec<String>), Failure>) {
        match loaded {
            Ok((snapshot, notes)) => {
                self.world.freshness = Freshness::Live;
                self.world.histories = Default::default();
                for note in notes.iter().chain(&snapshot.gaps()) {
                    self.say(note);
                }
                self.set_snapshot(snapshot);
            }
            Err(failure) => {
                self.world.freshness = Freshness::Failed(failure.message.clone());
                // With nothing to browse, the panes give way to the message instead.
                if !self.world.snapshot.groups.is_empty() {
                    self.complain(&failure);
                } else if let Some(lack) = failure.lack.filter(|_| !self.world.options.source.is_demo()) {
                    self.screens.stack = vec![Box::new(pickers::start(lack, &failure, &self.world))];
                }
            }
        }
    }

    fn recovered(&mut self, recovery: Recovery) {
        let lines = present::run::recovery(&recovery);
        if !lines.is_empty() {
            self.screens.stack.push(Box::new(Page::new("Since last time", lines)));
        }
        if let Some((run, presence)) = recovery.waiting.into_iter().next() {
            let ticket = self.ticket();
            self.effects.push(Effect::Watch(ticket, Box::new(run.clone())));
            self.screens.run = Some((ticket, Running::visiting(run, presence)));
        }
    }

    fn found(&mut self, mut results: Results) {
        let world = &mut self.world;
        let is_idle = self.screens.are_only_panes();
        if results.conflicts.len() > world.conflicts.len() && is_idle {
            let conflicts = count(results.conflicts.len(), "conflict");
            let key = world.keymap.key(Action::Conflicts);
            self.notice.insert(
                0,
                line(Tone::Danger, format!("{conflicts} with what is live now. {key} shows mine and theirs.")),
            );
        }
        world.conflicts = std::mem::take(&mut results.conflicts);
        self.screens.browse.take_results(results, world);
    }

    fn answered(&mut self, ticket: Ticket, answer: Result<Answer, Failure>) {
        let is_awaited = self.screens.waiting.take_if(|(awaited, _)| *awaited == ticket).is_some();
        match answer {
            // These edits are saved, whether or not anybody still waits.
            Ok(Answer::Staged(staged)) => {
                let Staged { staging, read, .. } = *staged;
                self.absorb(&read.snapshot);
                self.set_changeset(staging.changeset.clone());
                let remarks = self.world.remarks(&staging);
                self.record(staging, remarks);
            }
            Ok(Answer::StagedAcross(staged)) => self.staged_across(staged),
            Ok(Answer::Said(lines)) => self.notice = lines,
            _ if !is_awaited => {}
            Ok(Answer::Screen(screen)) => self.screens.stack.push(screen),
            Ok(Answer::Prepared(reviewed)) => self.open_review(reviewed),
            Err(failure) => self.complain(&failure),
        }
    }

    pub(super) fn open_review(&mut self, reviewed: Reviewed) {
        let notes = match &reviewed {
            Reviewed::Site(prepared) => {
                self.absorb(&prepared.snapshot);
                prepared.merged.notes.iter().map(plain).collect()
            }
            Reviewed::Fleet(plan) => {
                // Merging may have dropped edits.
                self.read_sites(|post| {
                    !post.staged.is_empty() && plan.plans().all(|prepared| prepared.site != post.member.name.site)
                });
                present::fleet_run::notes(&plan.notes)
            }
        };
        if reviewed.plans().iter().all(|prepared| prepared.merged.changeset.is_empty()) {
            self.say("Nothing is left to do.");
            return self.notice.extend::<Vec<_>>(notes);
        }
        self.screens.stack.push(Box::new(Review::new(reviewed, &self.world)));
    }

    fn told(&mut self, notice: Notice) {
        if let Notice::Ran(report) = &notice {
            let Report { run, snapshot, .. } = &**report;
            self.last_report.lines = present::run::report(run);
            self.last_report.is_incomplete = !run.is_complete() && run.may_have_changed_anything();
            (self.world.undo, self.world.redo, self.world.histories) = Default::default();
            self.world.last_changes.extend(LastChange::of(run));
            // A timer left on would revert the next run, which nobody asked for.
            if run.is_complete() {
                self.world.choices.reason = None;
                self.world.choices.window = None;
            }
            for snapshot in snapshot.iter() {
                self.absorb(snapshot);
            }
        }
        match notice {
            Notice::FleetRan(_) => self.read_sites(|post| !post.staged.is_empty()),
            Notice::Reverting => self.notice.clear(),
            _ => {}
        }
        for (_, run) in self.screens.run.iter_mut() {
            run.hear(&notice, &self.world);
        }
    }

    pub(super) fn applied(&mut self, applied: Result<Applied, Failure>) {
        match applied {
            Ok(Applied::Ran(_, Some(verdict))) => self.decided(&verdict),
            Ok(Applied::Ran(_, None)) => self.finish_run(None, false),
            Ok(Applied::NeedsReview(prepared, overtaken)) => {
                self.screens.run = None;
                let why = present::run::review_again(overtaken.as_ref().map(|report| &report.run));
                self.notice.push(why.and(Tone::Warning, " Review it again."));
                if let Some(report) = overtaken {
                    self.told(Notice::Ran(report));
                }
                self.open_review(Reviewed::Site(prepared));
            }
            Err(failure) => {
                self.screens.run = None;
                self.last_report.lines = vec![plain(format!("Nothing was sent: {failure}"))];
                self.complain(&failure);
            }
        }
    }

    fn decided(&mut self, verdict: &Verdict) {
        let error = |message| vec![line(Tone::Danger, "error: ").and(Tone::Plain, message)];
        let lines = present::run::verdict(verdict).unwrap_or_else(error);
        let is_kept = verdict.run.decision() == Some(Decision::Kept);
        self.last_report.lines = lines.clone();
        self.last_report.is_incomplete |= !is_kept;
        self.finish_run(Some(lines), !is_kept);
    }

    fn finish_run(&mut self, lines: Option<Vec<present::Line>>, has_changed_again: bool) {
        if let Some((_, run)) = &mut self.screens.run {
            run.finish(lines);
        }
        // A refresh that began before the run would bring the old rules back.
        if has_changed_again || self.world.freshness == Freshness::Loading {
            self.connect(false);
        }
    }
}
