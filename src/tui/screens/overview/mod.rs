//! The fleet's screen: its sites, or the rules or findings at all of them, with the keys that edit from there.

use std::collections::BTreeMap;

use crossterm::event::KeyEvent;
use ratatui::layout::{Position, Rect};

use super::browse::BrowseSelection;
use super::list::fleet::{self, Location};
use super::list::{ListItem, Listing, waive_prompt};
use super::prompt::{FooterPrompt, PromptKind};
use super::{Screen, ScreenFlow};
use crate::analysis::audit::Fix;
use crate::analysis::query::Query;
use crate::commands::Command;
use crate::commands::run::history::HistoryArgs;
use crate::engine::{Intent, RowId, RuleRef};
use crate::model::Site;
use crate::model::line::NameResolver;
use crate::tui::canvas::Canvas;
use crate::tui::desk::{PaneTarget, Request, ScreenContext};
use crate::tui::estate::{FleetChoice, FleetState};
use crate::tui::footer::Footer;
use crate::tui::jobs::Job;
use crate::tui::keymap::{Action, KeyContext, Motion};
use crate::tui::world::AppState;

/// What the screen lists. Rules and findings come with the text of their query.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum OverviewMode {
    #[default]
    Sites,
    Rules(String),
    Audit(String),
}

/// The main screen of a fleet.
pub struct Overview {
    view: OverviewMode,
    listing: Listing,
    /// What the listing is of.
    listed: OverviewMode,
    /// The view and the fleet's revision for which a listing was last requested.
    requested: Option<(OverviewMode, u64)>,
}

impl Default for Overview {
    fn default() -> Self {
        Self {
            view: OverviewMode::Sites,
            listing: fleet::sites(&FleetState { is_reading: true, ..Default::default() }),
            listed: OverviewMode::Sites,
            requested: None,
        }
    }
}

/// Whoever started on a fleet must not slip into one site, and take it for all.
fn can_go_back_to_site(world: &AppState) -> bool {
    world.estate.breadth != Some(FleetChoice::Flags)
}

fn is_staged_to_go(spot: &Location, world: &AppState) -> bool {
    let (Some(group), Some(row), Some(post)) = (&spot.group, &spot.row, world.estate.posts.get(&spot.site)) else {
        return false;
    };
    post.staged.of(group).iter().any(|edit| edit.change.after().is_none() && row.is_changed_by(edit))
}

/// The peer of a live rule, as it would be typed.
fn peer_at(spot: &Location, world: &AppState) -> Option<String> {
    let Some(RowId::Live(id)) = &spot.row else { return None };
    let snapshot = &world.estate.posts.get(&spot.site)?.survey.get()?.reading.snapshot;
    let group = snapshot.group(spot.group.as_ref()?)?;
    let names = NameResolver { snapshot, my_ip: None };
    Some(names.spelling(&group.rule(id)?.rule, group))
}

impl Overview {
    fn query(&self) -> &str {
        if let OverviewMode::Rules(text) | OverviewMode::Audit(text) = &self.view { text } else { "" }
    }

    pub fn focus(&self) -> BrowseSelection {
        BrowseSelection { query: self.query().to_owned(), ..BrowseSelection::default() }
    }

    /// Whether the rows on screen are still those of another view.
    pub fn is_outdated(&self) -> bool {
        self.view != self.listed
    }

    /// The job that builds the listing, unless that has been requested already.
    pub fn work(&mut self, world: &AppState) -> Option<Box<dyn FnOnce() -> Listing + Send>> {
        let wanted = Some((self.view.clone(), world.estate.revision));
        if self.requested == wanted {
            return None;
        }
        self.requested = wanted;

        let view = self.view.clone();
        let estate = world.estate.clone();
        let query = Query::parse(self.query()).unwrap_or_default();
        let now = world.now;
        Some(Box::new(move || match view {
            OverviewMode::Sites => fleet::sites(&estate),
            OverviewMode::Rules(text) => fleet::matches(&estate, &text, query, now),
            OverviewMode::Audit(text) => fleet::audit(&estate, &text, query, now),
        }))
    }

    /// Shows the listing that was last requested. A new listing of the same view keeps the cursor.
    pub fn take(&mut self, listing: Listing) {
        let Some((view, _)) = &self.requested else { return };
        if *view == self.listed {
            self.listing.refill(listing);
        } else {
            self.listed = view.clone();
            self.listing = listing;
        }
    }

    pub fn show(&mut self, place: PaneTarget, desk: &mut ScreenContext) {
        match place {
            PaneTarget::Matches(text) if let Err(problem) = Query::parse(&text) => desk.complain(problem),
            PaneTarget::Matches(text) if matches!(self.view, OverviewMode::Audit(_)) => {
                self.view = OverviewMode::Audit(text.trim().to_owned())
            }
            PaneTarget::Matches(text) if text.trim().is_empty() => self.view = OverviewMode::Sites,
            PaneTarget::Matches(text) => self.view = OverviewMode::Rules(text.trim().to_owned()),
            PaneTarget::EveryRule => self.view = OverviewMode::Rules(String::new()),
            PaneTarget::Audit => self.view = OverviewMode::Audit(self.query().to_owned()),
            PaneTarget::Search(start) => FooterPrompt::open(PromptKind::Search(self.query().to_owned()), start, desk),
            PaneTarget::Command(start) => FooterPrompt::open(PromptKind::Command(self.focus()), &start, desk),
            PaneTarget::Group(..) | PaneTarget::Id(_) | PaneTarget::Rules => {}
        }
    }

    fn spot(&self) -> Option<&Location> {
        if let ListItem::There(spot) = self.listing.item() { Some(spot) } else { None }
    }

    /// Stages at each site what `intent` makes of the chosen rows there.
    fn stage(&mut self, intent: impl Fn(Vec<Location>) -> Option<Intent>, desk: &mut ScreenContext) {
        let mut by_site: BTreeMap<Site, Vec<Location>> = BTreeMap::new();
        for spot in self.listing.chosen_spots() {
            by_site.entry(spot.site.clone()).or_default().push(spot);
        }
        let intents: Vec<(Site, Intent)> =
            by_site.into_iter().filter_map(|(site, spots)| Some((site, intent(spots)?))).collect();
        if intents.is_empty() {
            return desk.say("That does not apply here. Search or audit, and pick a row.");
        }
        self.listing.unmark();
        desk.ask(Request::Start(Job::StageAt(intents)));
    }

    /// Rules that are all staged to go are restored instead.
    fn delete(&mut self, desk: &mut ScreenContext) {
        let restores = self.listing.chosen_spots().iter().all(|spot| is_staged_to_go(spot, desk.world));
        let intent = |spots: Vec<Location>| {
            let rows: Vec<_> = spots.into_iter().filter_map(|spot| spot.group.zip(spot.row)).collect();
            if rows.is_empty() {
                None
            } else if restores {
                Some(Intent::Unstage(rows))
            } else {
                Some(Intent::Remove(rows.into_iter().map(RuleRef::Row).collect()))
            }
        };
        self.stage(intent, desk);
    }

    fn fix(&mut self, desk: &mut ScreenContext) {
        let intent = |spots: Vec<Location>| {
            let fixes: Vec<_> = spots.into_iter().filter_map(|spot| spot.group.zip(spot.fix)).collect();
            (!fixes.is_empty()).then_some(Intent::Fix(fixes))
        };
        self.stage(intent, desk);
    }

    fn replace(&mut self, desk: &mut ScreenContext) {
        let start = match self.spot().and_then(|spot| peer_at(spot, desk.world)) {
            Some(peer) => format!("replace {peer} "),
            None => "replace ".to_owned(),
        };
        self.show(PaneTarget::Command(start), desk);
    }

    fn back(&mut self, desk: &mut ScreenContext) {
        match std::mem::take(&mut self.view) {
            OverviewMode::Audit(text) if !text.is_empty() => self.view = OverviewMode::Rules(text),
            OverviewMode::Sites if can_go_back_to_site(desk.world) => desk.ask(Request::Visit(None)),
            OverviewMode::Sites | OverviewMode::Rules(_) | OverviewMode::Audit(_) => {}
        }
    }
}

impl Screen for Overview {
    fn key(&mut self, key: KeyEvent, desk: &mut ScreenContext) -> ScreenFlow {
        if self.listing.is_typing() {
            return self.listing.key(key, desk);
        }
        let Some(action) = desk.world.keymap.action(KeyContext::Fleet, key) else { return ScreenFlow::Stay };
        self.act(action, desk)
    }

    fn act(&mut self, action: Action, desk: &mut ScreenContext) -> ScreenFlow {
        let spot = self.spot().cloned().unwrap_or_default();
        let has_marks = self.listing.has_marks();
        let needs_form = action == Action::Edit
            || (action == Action::Fix && !has_marks && matches!(spot.fix, Some(Fix::EditRule(_))));
        match action {
            _ if needs_form && spot.row.is_some() => {
                desk.requests.extend([Request::Visit(Some(spot)), Request::Act(Action::Edit)])
            }
            Action::Back if has_marks => self.listing.unmark(),
            Action::Back if !self.listing.is_filtered() => self.back(desk),
            Action::Fleet => self.view = OverviewMode::Sites,
            Action::Quit => desk.ask(Request::Quit),
            Action::Search => FooterPrompt::open(PromptKind::Search(self.query().to_owned()), self.query(), desk),
            Action::Filter => return self.listing.act(Action::Search, desk),
            Action::Command => self.show(PaneTarget::Command(String::new()), desk),
            Action::Exposed => self.view = OverviewMode::Rules("is:risky".to_owned()),
            Action::Overdue => self.view = OverviewMode::Rules("is:expired".to_owned()),
            Action::Audit => self.show(PaneTarget::Audit, desk),
            Action::History => desk.run(Command::History(HistoryArgs { run: None })),
            Action::Refresh => desk.ask(Request::Refresh),
            Action::Undo => desk.ask(Request::Undo),
            Action::Delete => self.delete(desk),
            Action::Replace => self.replace(desk),
            Action::Fix => self.fix(desk),
            Action::Waive => {
                if let (Some(group), Some(code)) = (&spot.group, spot.code) {
                    desk.ask(waive_prompt(group, spot.row.as_ref(), code));
                }
            }
            Action::Help => desk.act_anywhere(action, KeyContext::Fleet),
            // The fleet's screen stays open whatever its list says.
            _ => {
                self.listing.act(action, desk);
            }
        }
        ScreenFlow::Stay
    }

    fn paste(&mut self, text: &str, desk: &mut ScreenContext) {
        if self.listing.is_typing() {
            self.listing.paste(text, desk)
        } else {
            self.show(PaneTarget::Matches(crate::tui::input::clean(text, " ")), desk)
        }
    }

    fn point(&mut self, at: Position, motion: Option<Motion>, world: &AppState) {
        self.listing.point(at, motion, world);
    }

    fn fit(&mut self, world: &AppState) {
        self.listing.fit(world);
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        self.listing.draw(canvas, body);
    }

    fn footer<'a>(&'a self, world: &'a AppState) -> Footer<'a> {
        if self.listing.is_typing() {
            return self.listing.footer(world);
        }
        let spot = self.spot().cloned().unwrap_or_default();
        let is_top = self.view == OverviewMode::Sites;
        let on_rule = spot.row.is_some() && spot.code.is_none();
        Footer::of(
            &world.keymap,
            &[
                (world.staged() > 0, Action::Review, "review"),
                (self.spot().is_some(), Action::Open, "go there"),
                (spot.fix.is_some(), Action::Fix, "fix"),
                (spot.code.is_some(), Action::Waive, "waive"),
                (on_rule, Action::Delete, "delete"),
                (on_rule, Action::Edit, "edit"),
                (on_rule, Action::Replace, "replace peer"),
                (!world.estate.undo.is_empty(), Action::Undo, "undo"),
                (true, Action::Search, if is_top { "search all" } else { "search" }),
                (spot.code.is_none(), Action::Audit, "audit"),
                (!is_top, Action::Mark, "mark"),
                (!is_top || can_go_back_to_site(world), Action::Back, "back"),
                (true, Action::Command, "command"),
                (true, Action::Filter, "filter"),
                (true, Action::Sort, "sort"),
                (true, Action::History, "history"),
                (true, Action::Refresh, "refresh"),
                (true, Action::Quit, "quit"),
                (true, Action::Help, "help"),
            ],
        )
    }
}
