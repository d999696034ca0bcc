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
use crate::commands::ask::status::StatusArgs;
use crate::commands::run::history::HistoryArgs;
use crate::engine::{Intent, RowId, RuleRef};
use crate::model::Site;
use crate::model::line::NameResolver;
use crate::tui::canvas::Canvas;
use crate::tui::context::{PaneTarget, Request, ScreenContext};
use crate::tui::fleet_state::{FleetChoice, FleetState};
use crate::tui::footer::Footer;
use crate::tui::jobs::Job;
use crate::tui::keymap::{Action, KeyContext, Motion};
use crate::tui::state::AppState;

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
fn can_go_back_to_site(app: &AppState) -> bool {
    app.fleet_state.breadth != Some(FleetChoice::Flags)
}

fn is_staged_to_go(location: &Location, app: &AppState) -> bool {
    let (Some(group), Some(row), Some(site_state)) =
        (&location.group, &location.row, app.fleet_state.site_states.get(&location.site))
    else {
        return false;
    };
    site_state.staged.of(group).iter().any(|edit| edit.change.after().is_none() && row.is_changed_by(edit))
}

/// The peer of a live rule, as it would be typed.
fn peer_at(location: &Location, app: &AppState) -> Option<String> {
    let Some(RowId::Live(id)) = &location.row else { return None };
    let snapshot = &app.fleet_state.site_states.get(&location.site)?.summary.get()?.reading.snapshot;
    let group = snapshot.group(location.group.as_ref()?)?;
    let names = NameResolver { snapshot, my_ip: None };
    Some(names.spelling(&group.rule(id)?.rule, group))
}

impl Overview {
    fn query(&self) -> &str {
        if let OverviewMode::Rules(text) | OverviewMode::Audit(text) = &self.view { text } else { "" }
    }

    pub fn focus(&self) -> BrowseSelection {
        let group = match self.listing.item() {
            ListItem::There(location) => location.group.clone(),
            _ => None,
        };
        BrowseSelection { group, targets: Vec::new(), query: self.query().to_owned() }
    }

    /// Whether the rows on screen are still those of another view.
    pub fn is_outdated(&self) -> bool {
        self.view != self.listed
    }

    /// The job that builds the listing, unless that has been requested already.
    pub fn work(&mut self, app: &AppState) -> Option<Box<dyn FnOnce() -> Listing + Send>> {
        let wanted = Some((self.view.clone(), app.fleet_state.revision));
        if self.requested == wanted {
            return None;
        }
        self.requested = wanted;

        let view = self.view.clone();
        let fleet_state = app.fleet_state.clone();
        let query = Query::parse(self.query()).unwrap_or_default();
        let now = app.now;
        Some(Box::new(move || match view {
            OverviewMode::Sites => fleet::sites(&fleet_state),
            OverviewMode::Rules(text) => fleet::matches(&fleet_state, &text, query, now),
            OverviewMode::Audit(text) => fleet::audit(&fleet_state, &text, query, now),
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

    pub fn show(&mut self, place: PaneTarget, ctx: &mut ScreenContext) {
        match place {
            PaneTarget::Matches(text) if let Err(problem) = Query::parse(&text) => ctx.complain(problem),
            PaneTarget::Matches(text) if matches!(self.view, OverviewMode::Audit(_)) => {
                self.view = OverviewMode::Audit(text.trim().to_owned())
            }
            PaneTarget::Matches(text) if text.trim().is_empty() => self.view = OverviewMode::Sites,
            PaneTarget::Matches(text) => self.view = OverviewMode::Rules(text.trim().to_owned()),
            PaneTarget::EveryRule => self.view = OverviewMode::Rules(String::new()),
            PaneTarget::Audit => self.view = OverviewMode::Audit(self.query().to_owned()),
            PaneTarget::Search(start) => FooterPrompt::open(PromptKind::Search(self.query().to_owned()), start, ctx),
            PaneTarget::Command(start) => FooterPrompt::open(PromptKind::Command(self.focus()), &start, ctx),
            PaneTarget::Group(..) | PaneTarget::Id(_) | PaneTarget::Rules => {}
        }
    }

    fn location(&self) -> Option<&Location> {
        if let ListItem::There(location) = self.listing.item() { Some(location) } else { None }
    }

    /// Stages at each site what `intent` makes of the chosen rows there.
    fn stage(&mut self, intent: impl Fn(Vec<Location>) -> Option<Intent>, ctx: &mut ScreenContext) {
        let mut by_site: BTreeMap<Site, Vec<Location>> = BTreeMap::new();
        for location in self.listing.chosen_locations() {
            by_site.entry(location.site.clone()).or_default().push(location);
        }
        let intents: Vec<(Site, Intent)> =
            by_site.into_iter().filter_map(|(site, locations)| Some((site, intent(locations)?))).collect();
        if intents.is_empty() {
            return ctx.say("That works on a rule or a finding. Search or audit first, and pick a row.");
        }
        self.listing.unmark();
        ctx.ask(Request::Start(Job::StageAt(intents)));
    }

    /// Rules that are all staged to go are restored instead.
    fn delete(&mut self, ctx: &mut ScreenContext) {
        let restores = self.listing.chosen_locations().iter().all(|location| is_staged_to_go(location, ctx.app));
        let intent = |locations: Vec<Location>| {
            let rows: Vec<_> = locations.into_iter().filter_map(|location| location.group.zip(location.row)).collect();
            if rows.is_empty() {
                None
            } else if restores {
                Some(Intent::Unstage(rows))
            } else {
                Some(Intent::Remove(rows.into_iter().map(RuleRef::Row).collect()))
            }
        };
        self.stage(intent, ctx);
    }

    fn fix(&mut self, ctx: &mut ScreenContext) {
        let intent = |locations: Vec<Location>| {
            let fixes: Vec<_> = locations.into_iter().filter_map(|location| location.group.zip(location.fix)).collect();
            (!fixes.is_empty()).then_some(Intent::Fix(fixes))
        };
        self.stage(intent, ctx);
    }

    fn replace(&mut self, ctx: &mut ScreenContext) {
        let start = match self.location().and_then(|location| peer_at(location, ctx.app)) {
            Some(peer) => format!("replace {peer} "),
            None => "replace ".to_owned(),
        };
        self.show(PaneTarget::Command(start), ctx);
    }

    fn back(&mut self, ctx: &mut ScreenContext) {
        match std::mem::take(&mut self.view) {
            OverviewMode::Audit(text) if !text.is_empty() => self.view = OverviewMode::Rules(text),
            OverviewMode::Sites if can_go_back_to_site(ctx.app) => ctx.ask(Request::Visit(None)),
            OverviewMode::Sites | OverviewMode::Rules(_) | OverviewMode::Audit(_) => {}
        }
    }
}

impl Screen for Overview {
    fn key(&mut self, key: KeyEvent, ctx: &mut ScreenContext) -> ScreenFlow {
        if self.listing.is_typing() {
            return self.listing.key(key, ctx);
        }
        let Some(action) = ctx.app.keymap.action(KeyContext::Fleet, key) else { return ScreenFlow::Stay };
        self.act(action, ctx)
    }

    fn act(&mut self, action: Action, ctx: &mut ScreenContext) -> ScreenFlow {
        let location = self.location().cloned().unwrap_or_default();
        let has_marks = self.listing.has_marks();
        let needs_form = action == Action::Edit
            || (action == Action::Fix && !has_marks && matches!(location.fix, Some(Fix::EditRule(_))));
        match action {
            _ if needs_form && location.row.is_some() => {
                ctx.requests.extend([Request::Visit(Some(location)), Request::Act(Action::Edit)])
            }
            Action::Back if has_marks => self.listing.unmark(),
            Action::Back if !self.listing.is_filtered() => self.back(ctx),
            Action::Fleet => self.view = OverviewMode::Sites,
            Action::Quit => ctx.ask(Request::Quit),
            Action::Search => FooterPrompt::open(PromptKind::Search(self.query().to_owned()), self.query(), ctx),
            Action::Filter => return self.listing.act(Action::Search, ctx),
            Action::Command => self.show(PaneTarget::Command(String::new()), ctx),
            Action::Exposed => self.view = OverviewMode::Rules("is:risky".to_owned()),
            Action::Overdue => self.view = OverviewMode::Rules("is:expired".to_owned()),
            Action::Audit => self.show(PaneTarget::Audit, ctx),
            Action::Status => ctx.run(Command::Status(StatusArgs::default())),
            Action::History => ctx.run(Command::History(HistoryArgs { run: None })),
            Action::Refresh => ctx.ask(Request::Refresh),
            Action::Undo => ctx.ask(Request::Undo),
            Action::Delete => self.delete(ctx),
            Action::Replace => self.replace(ctx),
            Action::Fix => self.fix(ctx),
            Action::Waive => {
                if let (Some(group), Some(code)) = (&location.group, location.code) {
                    ctx.ask(waive_prompt(group, location.row.as_ref(), code));
                }
            }
            Action::Explain => ctx.explain(location.code),
            Action::Help => ctx.act_anywhere(action, KeyContext::Fleet),
            // The fleet's screen stays open whatever its list says.
            _ => {
                self.listing.act(action, ctx);
            }
        }
        ScreenFlow::Stay
    }

    fn paste(&mut self, text: &str, ctx: &mut ScreenContext) {
        if self.listing.is_typing() {
            self.listing.paste(text, ctx)
        } else {
            self.show(PaneTarget::Matches(crate::tui::input::clean(text, " ")), ctx)
        }
    }

    fn point(&mut self, at: Position, motion: Option<Motion>, app: &AppState) {
        self.listing.point(at, motion, app);
    }

    fn fit(&mut self, app: &AppState) {
        self.listing.fit(app);
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        self.listing.draw(canvas, body);
    }

    fn footer<'a>(&'a self, app: &'a AppState) -> Footer<'a> {
        if self.listing.is_typing() {
            return self.listing.footer(app);
        }
        let location = self.location().cloned().unwrap_or_default();
        let is_top = self.view == OverviewMode::Sites;
        let on_rule = location.row.is_some() && location.code.is_none();
        Footer::of(
            &app.keymap,
            &[
                (app.staged() > 0, Action::Review, "review"),
                (self.location().is_some(), Action::Open, "go there"),
                (location.fix.is_some(), Action::Fix, "fix"),
                (location.code.is_some(), Action::Waive, "waive"),
                (location.code.is_some(), Action::Explain, "explain"),
                (on_rule, Action::Delete, "delete"),
                (on_rule, Action::Edit, "edit"),
                (on_rule, Action::Replace, "replace peer"),
                (!app.fleet_state.undo.is_empty(), Action::Undo, "unstage"),
                (true, Action::Search, if is_top { "search all" } else { "search" }),
                (location.code.is_none(), Action::Audit, "audit"),
                (!is_top, Action::Mark, "mark"),
                (!is_top || can_go_back_to_site(app), Action::Back, "back"),
                (is_top, Action::Status, "status"),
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
