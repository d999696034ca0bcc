//! The fleet's screen: reading its sites, and going to one of them and back. The sessions are kept here, out of the
//! screens' reach.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::site::OpenSite;
use super::{Ui, staging};
use crate::engine::Changeset;
use crate::model::{Failure, Known, Site};
use crate::store::config::TargetSelector;
use crate::tui::desk::{ERROR, PaneTarget, Request};
use crate::tui::estate::{FleetChoice, FleetState, SiteState};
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
        match &ui.world.workspace {
            Some(workspace) => self.open(FleetChoice::RegionsOf(workspace.identity.account.clone()), ui),
            None => ui.complain(ERROR, &Failure::refused("the account is not known yet")),
        }
    }

    fn open(&mut self, breadth: FleetChoice, ui: &mut Ui) {
        if ui.world.options.source.is_snapshot() {
            return ui.complain(ERROR, &Failure::refused("a snapshot holds one account and region"));
        }
        let earlier = ui.screens.overview.take().or(self.hidden.take());
        let estate = &mut ui.world.estate;
        let was_read = estate.breadth.as_ref() == Some(&breadth);
        estate.breadth = Some(breadth);
        estate.is_shown = true;
        if !was_read {
            ui.screens.overview = Some(Overview::default());
            return self.read(ui);
        }
        ui.screens.overview = Some(earlier.unwrap_or_default());
        let visited = std::mem::take(&mut estate.visited);
        if let Some(workspace) = &ui.world.workspace
            && visited.contains(workspace.site())
        {
            estate.set_staged(workspace.site(), ui.world.changeset.clone());
        }
        self.read_again(|post| visited.contains(&post.name.site), ui);
    }

    pub fn hide(&mut self, ui: &mut Ui) {
        ui.world.estate.is_shown = false;
        if let Some(overview) = ui.screens.overview.take() {
            self.hidden = Some(overview);
        }
    }

    /// Finds and reads every site afresh.
    pub fn read(&mut self, ui: &mut Ui) {
        let FleetState { breadth, revision, .. } = std::mem::take(&mut ui.world.estate);
        let (options, span) = match (&breadth, &self.flags) {
            (Some(FleetChoice::Flags), Some(flags)) => flags.clone(),
            _ => (ui.world.options.clone(), TargetSelector { all_regions: true, ..TargetSelector::default() }),
        };
        ui.world.estate =
            FleetState { breadth, revision: revision + 1, is_reading: true, is_shown: true, ..FleetState::default() };
        self.members.clear();
        self.reading = ui.ticket();
        ui.perform(Effect::ReadFleet(self.reading, options, span));
    }

    pub fn read_again(&self, is_wanted: impl Fn(&SiteState) -> bool, ui: &mut Ui) {
        let members = self.members(&ui.world.estate, is_wanted);
        ui.perform(Effect::ReadSites(self.reading, Fleet::known(members, Vec::new())));
    }

    fn members(&self, estate: &FleetState, is_wanted: impl Fn(&SiteState) -> bool) -> Vec<Member> {
        let wanted = estate.posts.values().filter(|post| is_wanted(post));
        wanted.filter_map(|post| self.members.get(&post.name.site)).cloned().collect()
    }

    /// A job about staged edits goes to every site that is known. Any other goes to those that have answered, and names
    /// the rest as missed.
    pub fn members_for(&self, job: &Job, estate: &FleetState) -> Fleet<()> {
        if matches!(job, Job::Review(_) | Job::StageAt(_)) {
            return Fleet::known(self.members(estate, |_| true), Vec::new());
        }
        Fleet::known(self.members(estate, |post| post.survey.is_read()), estate.misses())
    }

    pub fn hear(&mut self, ticket: Ticket, news: FleetNews, ui: &mut Ui) {
        if ticket != self.reading {
            return;
        }
        let estate = &mut ui.world.estate;
        estate.revision += 1;
        match news {
            FleetNews::Found(member) => {
                let post = SiteState {
                    name: member.name.clone(),
                    workspace: Arc::new(member.workspace.clone()),
                    survey: Known::Unread,
                    staged: Arc::default(),
                };
                estate.posts.insert(member.name.site.clone(), post);
                self.members.insert(member.name.site.clone(), *member);
            }
            FleetNews::Answered(site, survey, staged) => {
                if let Some(post) = estate.posts.get_mut(&site) {
                    post.survey = survey.into();
                    post.staged = Arc::new(staged);
                }
            }
            FleetNews::Missed(miss) => estate.missed.push(miss),
            FleetNews::Done(Err(failure)) => {
                estate.is_reading = false;
                estate.missed.push(SiteError { place: "the fleet".to_owned(), failure });
            }
            FleetNews::Done(Ok(recovered)) => {
                estate.is_reading = false;
                if !recovered.is_empty() && estate.is_shown && ui.screens.are_only_panes() {
                    ui.open(Page::new("Since last time", recovered));
                }
            }
        }
    }

    /// One list is worked out at a time, however fast the answers come.
    pub fn keep_listing(&mut self, ui: &mut Ui) {
        if !self.is_listing
            && let Some(overview) = &mut ui.screens.overview
            && let Some(work) = overview.work(&ui.world)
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
    pub fn visit(&mut self, spot: Option<Location>, site: &mut OpenSite, ui: &mut Ui) {
        let elsewhere = spot.as_ref().map(|spot| &spot.site).filter(|wanted| ui.world.site() != Some(wanted));
        let post = elsewhere.and_then(|wanted| ui.world.estate.posts.get(wanted)).cloned();
        let member = elsewhere.and_then(|wanted| self.members.get(wanted)).cloned();
        if post.is_none() && ui.world.workspace.is_none() {
            return;
        }
        self.hide(ui);
        if let (Some(post), Some(member)) = (post, member) {
            // What the fleet has read there shows at once.
            site.switch(member.session.options.clone(), ConnectStart::FromScreen, ui);
            ui.with_desk(|screens, desk| screens.show(PaneTarget::Matches(String::new()), desk));
            ui.world.workspace = Some(member.workspace);
            staging::set_changeset(Changeset::clone(&post.staged), ui);
            if let Some(survey) = post.survey.get() {
                site.set_snapshot(&survey.reading.snapshot, ui);
            }
        }
        let opened = ui.world.site().cloned();
        ui.world.estate.visited.extend(opened);
        if let Some(Location { group: Some(group), row, .. }) = spot {
            ui.ask(Request::Show(PaneTarget::Group(group, row)));
        }
    }
}
