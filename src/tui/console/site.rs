//! The site whose groups are on screen: connecting to it, and taking in what is read there.

use std::sync::Arc;

use super::{Ui, staging};
use crate::analysis::ReviewContext;
use crate::model::{Failure, Snapshot};
use crate::present::payload::CliTarget;
use crate::present::{Tone, line};
use crate::store::SiteFiles;
use crate::tui::context::{ERROR, PaneTarget, Request};
use crate::tui::message::{ConnectStart, Effect, SiteNews};
use crate::tui::screens::list::pickers;
use crate::tui::state::Freshness;
use crate::workflow::{LocalState, SessionOptions, Workspace};

pub struct OpenSite {
    /// Counts changes of region or profile, so that a late reply about an earlier site is dropped.
    pub epoch: u64,
    /// The group to open once it is loaded.
    pub wanted_group: Option<String>,
}

impl OpenSite {
    pub fn new(wanted_group: Option<String>) -> Self {
        Self { epoch: 0, wanted_group }
    }

    pub fn connect(&self, start: ConnectStart, ui: &mut Ui) {
        ui.app.freshness = Freshness::Loading;
        let options = ui.app.options.clone();
        ui.perform(Effect::Connect { epoch: self.epoch, options, focus: self.wanted_group.clone(), start });
    }

    pub fn switch(&mut self, options: SessionOptions, start: ConnectStart, ui: &mut Ui) {
        forget_site(ui);
        ui.app.options = options;
        ui.app.destination = CliTarget::default();
        self.wanted_group = None;
        self.epoch += 1;
        self.connect(start, ui);
    }

    pub fn hear(&mut self, news: SiteNews, ui: &mut Ui) {
        let is_here = |scope: &SiteFiles| ui.app.workspace.as_ref().is_some_and(|known| known.scope == *scope);
        match news {
            SiteNews::Opened(destination) => ui.app.destination = destination,
            SiteNews::Workspace(workspace) => enter(workspace, ui),
            SiteNews::Memory(scope, memory) if is_here(&scope) => remember(memory, ui),
            SiteNews::LastChanges(changes) => ui.app.last_changes = changes,
            SiteNews::Regions(regions) => ui.app.regions = regions,
            SiteNews::Profiles(profiles) => ui.app.profiles = profiles,
            SiteNews::Cached(scope, mut cached) if ui.app.freshness != Freshness::Live && is_here(&scope) => {
                cached.absorb(&ui.app.snapshot);
                self.set_snapshot(&cached, ui);
            }
            SiteNews::Partial(partial) => self.set_snapshot(&with_partial_read(&ui.app.snapshot, &partial), ui),
            SiteNews::Loaded(Ok((snapshot, notes))) => {
                ui.app.freshness = Freshness::Live;
                ui.app.histories.clear();
                for note in notes.iter().chain(&snapshot.gaps()) {
                    ui.say(note);
                }
                self.set_snapshot(&snapshot, ui);
            }
            SiteNews::Loaded(Err(failure)) => report_failed_read(&failure, ui),
            SiteNews::Draft(changeset) if ui.app.changeset != changeset => staging::set_changeset(changeset, ui),
            SiteNews::Memory(..) | SiteNews::Cached(..) | SiteNews::Draft(_) => {}
        }
    }

    pub fn set_snapshot(&mut self, snapshot: &Snapshot, ui: &mut Ui) {
        let app = &mut ui.app;
        app.set_snapshot(snapshot);
        app.review_context = app.memory.review_context_for(snapshot, app.now);
        ui.screens.browse.relist(app);
        ui.search_again();

        let Some(word) = &self.wanted_group else { return };
        match snapshot.find_group(word) {
            Ok(group) => ui.ask(Request::Show(PaneTarget::Group(group.id.clone(), None))),
            Err(problem) if ui.app.freshness == Freshness::Live => ui.ask(Request::Complain(ERROR, problem.into())),
            // It may still come.
            Err(_) => return,
        }
        self.wanted_group = None;
    }

    /// Takes in a newer read of some groups.
    pub fn absorb(&mut self, newer: &Snapshot, ui: &mut Ui) {
        let mut snapshot = Snapshot::clone(&ui.app.snapshot);
        snapshot.absorb(newer);
        self.set_snapshot(&snapshot, ui);
    }
}

fn forget_site(ui: &mut Ui) {
    ui.app.forget_site();
    ui.screens.browse.forget_site();
    ui.screens.stack.clear();
    ui.screens.waiting = None;
    ui.search_again();
}

fn enter(workspace: Workspace, ui: &mut Ui) {
    if ui.app.workspace.as_ref().is_some_and(|known| known.scope != workspace.scope) {
        forget_site(ui);
        let account = &workspace.identity.account;
        ui.notices.push(line(Tone::Warning, format!("The credentials are now for account {account}.")));
    }
    ui.app.fleet_state.visited.insert(workspace.site().clone());
    ui.app.workspace = Some(workspace);
    ui.search_again();
}

fn remember(memory: LocalState, ui: &mut Ui) {
    let stamp = |review_context: &ReviewContext| review_context.evidence.get().map(|evidence| evidence.stamp);
    let code = |review_context: &ReviewContext| review_context.code.get().map(Arc::as_ptr);
    let [old, new] = [&ui.app.review_context, &memory.review_context];
    if stamp(new) != stamp(old) || code(new) != code(old) {
        ui.search_again();
    }
    let app = &mut ui.app;
    app.review_context = memory.review_context_for(&app.snapshot, app.now);
    app.memory = memory;
}

fn with_partial_read(known: &Snapshot, partial: &Snapshot) -> Snapshot {
    let mut snapshot = known.clone();
    for group in partial.groups.values() {
        snapshot.insert_if_new(Arc::clone(group));
    }
    snapshot.absorb(partial);
    if partial.vpcs.is_read() {
        snapshot.vpcs = partial.vpcs.clone();
    }
    if partial.has_every_group() {
        snapshot.extent = partial.extent.clone();
    }
    snapshot
}

fn report_failed_read(failure: &Failure, ui: &mut Ui) {
    ui.app.freshness = Freshness::Failed(failure.message.clone());
    // With nothing to browse, the panes give way to the message instead.
    if !ui.app.snapshot.groups.is_empty() {
        ui.complain(ERROR, failure);
    } else if let Some(lack) = failure.lack
        && !ui.app.options.source.is_demo()
    {
        ui.screens.stack = vec![Box::new(pickers::start(lack, failure, &ui.app))];
    }
}
