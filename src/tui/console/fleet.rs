//! The console's part in a fleet: reading it, going to a site and back, and what staging and applying come to.

use std::sync::Arc;

use super::Console;
use crate::engine::Delta;
use crate::model::text::count;
use crate::model::{Failure, Known, Site};
use crate::present::{self, Tone, fleet_run, plain, verdict};
use crate::rollout::Decision;
use crate::store::config::Span;
use crate::tui::desk::{Place, Request};
use crate::tui::estate::{Breadth, Estate, Post};
use crate::tui::fleet_jobs::FleetNews;
use crate::tui::keymap::Action;
use crate::tui::message::Effect;
use crate::tui::reviewed::Reviewed;
use crate::tui::screens::list::Listing;
use crate::tui::screens::list::fleet::Spot;
use crate::tui::screens::page::Page;
use crate::workflow::Staged;
use crate::workflow::fleet::{Fleet, FleetApplied};

impl Console {
    pub(super) fn show_fleet(&mut self, heeds_flags: bool) {
        let account =
            self.world.workspace.as_ref().map(|workspace| Breadth::RegionsOf(workspace.identity.account.clone()));
        let Some(breadth) = self.flags.as_ref().filter(|_| heeds_flags).map(|_| Breadth::Flags).or(account) else {
            return self.complain(&Failure::refused("the account is not known yet"));
        };
        if self.world.options.source.is_snapshot() {
            return self.complain(&Failure::refused("a snapshot holds one account and region"));
        }
        let estate = &mut self.world.estate;
        let overview = self.screens.overview.take().or(self.hidden_overview.take());
        let is_known = estate.breadth.replace(breadth.clone()) == Some(breadth);
        estate.is_shown = true;
        self.screens.overview = Some(overview.filter(|_| is_known).unwrap_or_default());
        let visited = std::mem::take(&mut estate.visited);
        if let Some(workspace) = &self.world.workspace
            && visited.contains(workspace.site())
        {
            estate.set_staged(workspace.site(), |_| self.world.changeset.clone());
        }
        if is_known { self.read_sites(|post| visited.contains(&post.member.name.site)) } else { self.read_fleet() }
    }

    pub(super) fn read_fleet(&mut self) {
        let Estate { breadth, revision, .. } = std::mem::take(&mut self.world.estate);
        let own = || (self.world.options.clone(), Span { all_regions: true, ..Span::default() });
        let (options, span) = self.flags.clone().filter(|_| breadth == Some(Breadth::Flags)).unwrap_or_else(own);
        self.world.estate =
            Estate { breadth, revision: revision + 1, is_reading: true, is_shown: true, ..Estate::default() };
        self.fleet_reading = self.ticket();
        self.effects.push(Effect::ReadFleet(self.fleet_reading, options, span));
    }

    pub(super) fn read_sites(&mut self, is_wanted: impl Fn(&Post) -> bool) {
        self.effects.push(Effect::ReadSites(self.fleet_reading, self.world.estate.only(is_wanted)));
    }

    pub(super) fn hear_of_fleet(&mut self, news: FleetNews) {
        let estate = &mut self.world.estate;
        estate.revision += 1;
        estate.is_reading = estate.is_reading && !matches!(news, FleetNews::Done(_));
        match news {
            FleetNews::Found(member) => {
                estate.posts.insert(
                    member.name.site.clone(),
                    Post { member: member.into(), survey: Known::Unread, staged: Arc::default() },
                );
            }
            FleetNews::Answered(site, survey, staged) => {
                estate.posts.entry(site).and_modify(|post| (post.survey, post.staged) = (survey.into(), staged.into()));
            }
            FleetNews::Missed(miss) => estate.missed.push(miss),
            FleetNews::Done(Err(failure)) => {
                estate.missed.push(crate::workflow::fleet::Miss { place: "the fleet".to_owned(), failure })
            }
            FleetNews::Done(Ok(lines)) if lines.is_empty() || !estate.is_shown || !self.screens.are_only_panes() => {}
            FleetNews::Done(Ok(lines)) => self.screens.stack.push(Box::new(Page::new("Since last time", lines))),
        }
    }

    /// One list is worked out at a time, however fast the answers come.
    pub(super) fn keep_listing(&mut self) {
        if let Some(work) =
            self.screens.overview.as_mut().filter(|_| !self.is_listing).and_then(|overview| overview.work(&self.world))
        {
            self.effects.push(Effect::List(work));
            self.is_listing = true;
        }
    }

    pub(super) fn listed(&mut self, listing: Listing) {
        self.is_listing = false;
        if let Some(overview) = self.screens.overview.as_mut().or(self.hidden_overview.as_mut()) {
            overview.take(listing);
        }
    }

    /// It shows at once what the fleet has read there.
    pub(super) fn visit(&mut self, spot: Option<Spot>) {
        let post = spot.as_ref().and_then(|spot| self.world.estate.posts.get(&spot.site)).cloned();
        let own = self.world.workspace.as_ref();
        match post.filter(|post| own.is_none_or(|own| *own.site() != post.member.name.site)) {
            Some(Post { member, survey, staged }) => {
                self.switch(member.session.options.clone(), false);
                self.serve(Request::Show(Place::Matches(String::new())));
                self.world.workspace = Some(member.workspace.clone());
                self.set_changeset((*staged).clone());
                if let Some(survey) = survey.get() {
                    self.set_snapshot(survey.reading.snapshot.clone());
                }
            }
            None if own.is_none() => return,
            None => self.hide_fleet(),
        }
        self.world.estate.visited.extend(self.world.workspace.as_ref().map(|workspace| workspace.site().clone()));
        if let Some(Spot { group: Some(group), row, .. }) = spot {
            self.serve(Request::Show(Place::Group(group, row)));
        }
    }

    pub(super) fn hide_fleet(&mut self) {
        self.world.estate.is_shown = false;
        self.hidden_overview = self.screens.overview.take().or(self.hidden_overview.take());
    }

    pub(super) fn save_across(&mut self, deltas: &[(Site, Delta)]) {
        for (site, delta) in deltas {
            let scope = self.world.estate.posts.get(site).map(|post| post.member.workspace.scope.clone());
            self.effects.extend(scope.map(|scope| Effect::Save(scope, delta.clone())));
            self.world.estate.set_staged(site, |staged| delta.applied_to(staged));
        }
    }

    pub(super) fn undo_across(&mut self) {
        let Some(deltas) = self.world.estate.undo.pop() else { return self.say("Nothing to undo.") };
        let is_intact = |(site, delta): &(Site, Delta)| {
            self.world.estate.posts.get(site).is_some_and(|post| delta.can_be_applied_to(&post.staged))
        };
        let reversed: Vec<_> = deltas.into_iter().map(|(site, delta)| (site, delta.reversed())).collect();
        if !reversed.iter().all(is_intact) {
            return self.say("Cannot undo that step: its edits were applied or changed since.");
        }
        self.save_across(&reversed);
        self.say("Undone.");
    }

    /// These edits are saved already.
    pub(super) fn staged_across(&mut self, staged: Fleet<Staged>) {
        let estate = &mut self.world.estate;
        let mut deltas = Vec::new();
        let mut remarks = Vec::new();
        for (member, Staged { staging, read, policy, .. }) in &staged.sites {
            estate.set_staged(&member.name.site, |_| staging.changeset.clone());
            deltas.extend((!staging.delta.is_empty()).then(|| (member.name.site.clone(), staging.delta.clone())));
            let snapshot = staging.changeset.with_new_resources(&read.snapshot);
            let findings = crate::engine::news(&staging.delta, &staging.changeset, &snapshot, policy, self.world.now);
            remarks.extend(
                findings.iter().map(|finding| fleet_run::at(&member.name, verdict::finding(finding, &snapshot))),
            );
        }
        let edits = deltas.iter().map(|(_, delta)| delta.added.len().max(delta.removed.len())).sum();
        let keymap = &self.world.keymap;
        let keys = format!("{} reviews, {} undoes.", keymap.key(Action::Review), keymap.key(Action::Undo));
        self.notice.push(plain(match deltas.len() {
            0 => "Nothing to change.".to_owned(),
            sites => {
                format!("Staged {} at {}; nothing is sent yet. {keys}", count(edits, "edit"), count(sites, "site"))
            }
        }));
        estate.undo.extend((!deltas.is_empty()).then_some(deltas));
        let notes = fleet_run::notes(&staged.notes(|staged| &staged.staging.notes));
        self.notice.extend([present::fleet::missed(&staged.missed, "changed"), remarks, notes].concat());
    }

    pub(super) fn applied_across(&mut self, applied: Result<FleetApplied, Failure>) {
        match applied {
            Ok(FleetApplied::Ran(ending)) => {
                self.read_sites(|post| {
                    ending.run.runs().any(|part| part.site == post.member.name.site && part.hold.is_some())
                });
                let run = &ending.run;
                let decided = fleet_run::verdict(&ending);
                let is_done = run.is_complete() && (decided.is_empty() || run.decision() == Some(Decision::Kept));
                let lines = (!decided.is_empty()).then(|| [decided, fleet_run::report(run)].concat());
                self.last_report.lines = lines.clone().unwrap_or_else(|| fleet_run::report(run));
                self.last_report.is_incomplete = !is_done && run.may_have_changed_anything();
                if run.is_complete() {
                    self.world.choices.reason = None;
                    self.world.choices.window = None;
                }
                self.world.estate.undo.clear();
                for (_, shown) in self.screens.run.iter_mut() {
                    shown.finish(lines.clone());
                }
                if self.world.workspace.as_ref().is_some_and(|own| run.runs().any(|part| part.site == *own.site())) {
                    self.connect(false);
                }
            }
            Ok(FleetApplied::NothingToDo) => self.screens.run = None,
            Ok(FleetApplied::NeedsReview(plan, _)) => {
                self.screens.run = None;
                self.notice.push(present::run::review_again(None).and(Tone::Warning, " Review it again."));
                self.open_review(Reviewed::Fleet(plan));
            }
            Err(failure) => self.applied(Err(failure)),
        }
    }
}
