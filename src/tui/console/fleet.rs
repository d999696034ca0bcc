//! The fleet's screen: reading its sites, and going to one of them and back. The sessions are kept here, out of the
//! screens' reach.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::site::OpenSite;
use super::{Ui, staging};
use crate::engine::Changeset;
use crate::model::{Failure, Known, Site};
use crate::store::config::TargetSelector;
use crate::tui::context::{ERROR, PaneTarget, Request};
use crate::tui::fleet_state::{FleetChoice, FleetState, SiteState};
use crate::tui::jobs::Job;
use crate::tui::message::{ConnectStart, Effect, FleetNews, Ticket};
use crate::tui::screens::list::Listing;
use crate::tui::screens::list::fleet::Location;
use crate::tui::screens::overview::Overview;
use crate::tui::screens::page::Page;
use crate::workflow::SessionOptions;
use crate::workflow::fleet::{Fleet, Member, SiteError};

#[derive(Default)]
pub struct FleetView {
    /// The fleet that the flags name, and how to reach it.
    pub flags: Option<(SessionOptions, TargetSelector)>,
    members: BTreeMap<Site, Member>,
    /// Of the read whose news is wanted.
    reading: Ticket,
    /// The screen as it was left for a site.
    hidden: Option<Overview>,
    is_listing: bool,
}

impl FleetView {
    pub fn new(flags: Option<(SessionOptions, TargetSelector)>) -> Self {
        Self { flags, ..Self::default() }
    }

    /// Shows the fleet that the flags name, or without those the account's regions.
    pub fn show(&mut self, ui: &mut Ui) {
        if self.flags.is_some() { self.open(FleetChoice::Flags, ui) } else { self.show_regions(ui) }
    }

    pub fn show_regions(&mut self, ui: &mut Ui) {
        match &ui.app.workspace {
            Some(workspace) => self.open(FleetChoice::RegionsOf(workspace.identity.account.clone()), ui),
            None => ui.complain(ERROR, &Failure::refused("the account is not known yet")),
        }
    }

    fn open(&mut self, breadth: FleetChoice, ui: &mut Ui) {
        if ui.app.options.source.is_snapshot() {
            return ui.complain(ERROR, &Failure::refused("a snapshot holds one account and region"));
        }
        let earlier = ui.screens.overview.take().or(self.hidden.take());
        let fleet_state = &mut ui.app.fleet_state;
        let was_read = fleet_state.breadth.as_ref() == Some(&breadth);
        fleet_state.breadth = Some(breadth);
        fleet_state.is_shown = true;
        if !was_read {
            ui.screens.overview = Some(Overview::default());
            return self.read(ui);
        }
        ui.screens.overview = Some(earlier.unwrap_or_default());
        let visited = std::mem::take(&mut fleet_state.visited);
        if let Some(workspace) = &ui.app.workspace
            && visited.contains(workspace.site())
        {
            fleet_state.set_staged(workspace.site(), ui.app.changeset.clone());
        }
        self.read_again(|site_state| visited.contains(&site_state.name.site), ui);
    }

    pub fn hide(&mut self, ui: &mut Ui) {
        ui.app.fleet_state.is_shown = false;
        if let Some(overview) = ui.screens.overview.take() {
            self.hidden = Some(overview);
        }
    }

    /// Finds and reads every site afresh.
    pub fn read(&mut self, ui: &mut Ui) {
        let FleetState { breadth, revision, .. } = std::mem::take(&mut ui.app.fleet_state);
        let (options, span) = match (&breadth, &self.flags) {
            (Some(FleetChoice::Flags), Some(flags)) => flags.clone(),
            _ => (ui.app.options.clone(), TargetSelector { all_regions: true, ..TargetSelector::default() }),
        };
        ui.app.fleet_state =
            FleetState { breadth, revision: revision + 1, is_reading: true, is_shown: true, ..FleetState::default() };
        self.members.clear();
        self.reading = ui.ticket();
        ui.perform(Effect::ReadFleet(self.reading, options, span));
    }

    pub fn read_again(&self, is_wanted: impl Fn(&SiteState) -> bool, ui: &mut Ui) {
        let members = self.members(&ui.app.fleet_state, is_wanted);
        ui.perform(Effect::ReadSites(self.reading, Fleet::known(members, Vec::new())));
    }

    fn members(&self, fleet_state: &FleetState, is_wanted: impl Fn(&SiteState) -> bool) -> Vec<Member> {
        let wanted = fleet_state.site_states.values().filter(|site_state| is_wanted(site_state));
        wanted.filter_map(|site_state| self.members.get(&site_state.name.site)).cloned().collect()
    }

    /// A job about staged edits goes to every site that is known. Any other goes to those that have answered, and names
    /// the rest as missed.
    pub fn members_for(&self, job: &Job, fleet_state: &FleetState) -> Fleet<()> {
        if matches!(job, Job::Review(..) | Job::StageAt(_)) {
            return Fleet::known(self.members(fleet_state, |_| true), Vec::new());
        }
        Fleet::known(self.members(fleet_state, |site_state| site_state.summary.is_read()), fleet_state.site_errors())
    }

    pub fn hear(&mut self, ticket: Ticket, news: FleetNews, ui: &mut Ui) {
        if ticket != self.reading {
            return;
        }
        let fleet_state = &mut ui.app.fleet_state;
        fleet_state.revision += 1;
        match news {
            FleetNews::Found(member) => {
                let site_state = SiteState {
                    name: member.name.clone(),
                    workspace: Arc::new(member.workspace.clone()),
                    summary: Known::Unread,
                    staged: Arc::default(),
                };
                fleet_state.site_states.insert(member.name.site.clone(), site_state);
                self.members.insert(member.name.site.clone(), *member);
            }
            FleetNews::Answered(site, summary, staged) => {
                if let Some(site_state) = fleet_state.site_states.get_mut(&site) {
                    site_state.summary = summary.into();
                    site_state.staged = Arc::new(staged);
                }
            }
            FleetNews::Missed(site_error) => fleet_state.missed.push(site_error),
            FleetNews::Done(Err(failure)) => {
                fleet_state.is_reading = false;
                fleet_state.missed.push(SiteError { place: "the fleet".to_owned(), failure });
            }
            FleetNews::Done(Ok(recovered)) => {
                fleet_state.is_reading = false;
                if !recovered.is_empty() && fleet_state.is_shown && ui.screens.are_only_panes() {
                    ui.open(Page::new("Since last time", recovered));
                }
            }
        }
    }

    /// One list is worked out at a time, however fast the answers come.
    pub fn keep_listing(&mut self, ui: &mut Ui) {
        if !self.is_listing
            && let Some(overview) = &mut ui.screens.overview
            && let Some(work) = overview.work(&ui.app)
        {
            ui.perform(Effect::List(work));
            self.is_listing = true;
        }
    }

    pub fn take_listing(&mut self, listing: Listing, ui: &mut Ui) {
        self.is_listing = false;
        if let Some(overview) = ui.screens.overview.as_mut().or(self.hidden.as_mut()) {
            overview.take(listing);
        }
    }

    /// Leaves the fleet for one of its sites, or without a spot for the site that was open.
    pub fn visit(&mut self, location: Option<Location>, site: &mut OpenSite, ui: &mut Ui) {
        let elsewhere = location.as_ref().map(|location| &location.site).filter(|wanted| ui.app.site() != Some(wanted));
        let site_state = elsewhere.and_then(|wanted| ui.app.fleet_state.site_states.get(wanted)).cloned();
        let member = elsewhere.and_then(|wanted| self.members.get(wanted)).cloned();
        if site_state.is_none() && ui.app.workspace.is_none() {
            return;
        }
        self.hide(ui);
        if let (Some(site_state), Some(member)) = (site_state, member) {
            // What the fleet has read there shows at once.
            site.switch(member.session.options.clone(), ConnectStart::FromScreen, ui);
            ui.with_context(|screens, ctx| screens.show(PaneTarget::Matches(String::new()), ctx));
            ui.app.workspace = Some(member.workspace);
            staging::set_changeset(Changeset::clone(&site_state.staged), ui);
            if let Some(summary) = site_state.summary.get() {
                site.set_snapshot(&summary.reading.snapshot, ui);
            }
        }
        let opened = ui.app.site().cloned();
        ui.app.fleet_state.visited.extend(opened);
        if let Some(Location { group: Some(group), row, .. }) = location {
            ui.ask(Request::Show(PaneTarget::Group(group, row)));
        }
    }
}
