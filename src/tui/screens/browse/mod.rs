//! The main screen's panes: what they list and where their cursors are. Cursors follow IDs, so they survive a refresh.

mod attention;
mod details;
mod groups;
mod keys;
mod map;
mod rules;
mod search;

use std::sync::Arc;

use ratatui::layout::Rect;
use search::{GroupsPaneRow, Matches, SectionedRows};
pub use search::{SearchJob, SearchResults};

use crate::analysis::query::Query;
use crate::engine::{RowId, RowRef, rows};
use crate::model::{Group, GroupId, Interface, RuleId};
use crate::tui::context::{PaneTarget, Request, ScreenContext};
use crate::tui::keymap::Motion;
use crate::tui::layout::{THIRD_PANE, WIDE, split_bottom, split_left, split_top};
use crate::tui::screens::prompt::{FooterPrompt, PromptKind};
use crate::tui::state::AppState;
use crate::tui::table::TableState;

/// Narrower than this, one pane shows at a time.
const TWO_PANES: u16 = 72;
/// Narrower than this, the groups' rule counts give way to the rules pane while that has the focus.
const ROOMY: u16 = 110;
/// The rules pane keeps this height however few rules it has, so that the panes below seldom move.
const LEAST_RULES: u16 = 18;
/// The map of neighbours shows only if this many rows are left over.
const LEAST_MAP: u16 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum BrowsePane {
    #[default]
    Groups,
    Rules,
}

/// What is selected, for a command to work on.
#[derive(Clone, Debug, Default)]
pub struct BrowseSelection {
    pub group: Option<GroupId>,
    /// The marked rows, or else the one under the cursor.
    pub targets: Vec<RowRef>,
    pub query: String,
}

/// Where each pane is drawn. A pane that does not show has an empty area.
struct BrowseAreas {
    attention: Rect,
    groups: Rect,
    rules: Rect,
    details: Rect,
    map: Rect,
    surroundings: Rect,
}

/// The main screen: one site's groups on the left, and rules on the right.
#[derive(Clone, Debug, Default)]
pub struct Browse {
    pane: BrowsePane,
    is_zoomed: bool,
    query_text: String,
    query: Option<Query>,
    results: SearchResults,
    /// The matches on screen are still those of the search before.
    pub is_outdated: bool,
    /// What is selected in the left pane. It may be set before that pane lists it.
    entry: GroupsPaneRow,
    groups: TableState<GroupsPaneRow>,
    rules: TableState<RowRef>,
    /// The rules whose references were followed, for going back.
    trail: Vec<RowRef>,
    /// The width that the rules pane needs to show its addresses whole.
    least_rules_width: u16,
}

impl Browse {
    fn shows_matches(&self) -> bool {
        self.entry == GroupsPaneRow::Matches && self.query.is_some()
    }

    /// The results of the search, if the rules pane shows them.
    fn shown_matches(&self) -> Option<&Matches> {
        if self.shows_matches() { self.results.matches.as_ref() } else { None }
    }

    /// The interfaces whose rules are shown, if the search was for an instance.
    fn shown_interfaces(&self) -> &[Interface] {
        self.shown_matches().map_or(&[], |matches| &matches.interfaces)
    }

    /// The row under the cursor of the rules pane.
    pub fn row(&self) -> Option<&RowRef> {
        self.rules.current()
    }

    /// The row under the cursor, if the rules pane has the focus.
    pub fn selected_row(&self) -> Option<&RowRef> {
        if self.pane == BrowsePane::Rules { self.row() } else { None }
    }

    #[cfg(test)]
    pub fn rows(&self) -> &[RowRef] {
        self.rules.rows()
    }

    pub fn unmark(&mut self) {
        self.rules.marks.clear();
    }

    /// The group that an action concerns.
    pub fn group(&self) -> Option<&GroupId> {
        match &self.entry {
            GroupsPaneRow::Group(id) => Some(id),
            GroupsPaneRow::Matches => self.row().map(|(group, _)| group),
        }
    }

    /// The other groups with a rule that names this one.
    fn referrers(&self, group: &GroupId) -> &[GroupId] {
        self.results.stats.referrers.get(group).map_or(&[], Vec::as_slice)
    }

    fn group_in<'a>(&self, app: &'a AppState) -> Option<&'a Group> {
        app.snapshot.group(self.group()?)
    }

    pub fn focus(&self) -> BrowseSelection {
        let is_on_rules = self.pane == BrowsePane::Rules || !self.rules.marks.is_empty();
        BrowseSelection {
            group: self.group().cloned(),
            targets: if is_on_rules { self.rules.chosen() } else { Vec::new() },
            query: self.query_text.clone(),
        }
    }

    fn shows_counts(&self, body: Rect) -> bool {
        let is_squeezed = body.width * 5 / 8 < self.least_rules_width;
        !is_squeezed && (self.pane == BrowsePane::Groups || body.width >= ROOMY)
    }

    fn shows_one_pane(&self, body: Rect) -> bool {
        self.is_zoomed || body.width < TWO_PANES
    }

    fn areas(&self, body: Rect) -> BrowseAreas {
        let attention_height = if body.height >= 10 { 1 } else { 0 };
        let (attention, panes) = split_top(body, attention_height);

        let has_third_pane = panes.width >= THIRD_PANE && !self.shows_one_pane(panes);
        let third_pane_width = if has_third_pane { (panes.width * 2 / 7).min(60) } else { 0 };
        let (main_panes, surroundings) = split_left(panes, panes.width - third_pane_width);
        let (groups, middle) = split_left(main_panes, self.groups_width(main_panes));

        let details_height = if panes.height < 12 { 0 } else { (panes.height / 4 + 2).min(8) };
        let rules_height = u16::try_from(self.rules.height() + 3).unwrap_or(u16::MAX).max(LEAST_RULES);
        let spare_height = middle.height.saturating_sub(rules_height.saturating_add(details_height));
        let has_map = spare_height >= LEAST_MAP && self.entry != GroupsPaneRow::Matches;
        let (above_map, map) = split_bottom(middle, if has_map { spare_height } else { 0 });
        let (rules, details) = split_bottom(above_map, details_height);

        BrowseAreas { attention, groups, rules, details, map, surroundings }
    }

    /// How much the groups pane takes of the area that it shares with the rules.
    fn groups_width(&self, area: Rect) -> u16 {
        if self.shows_one_pane(area) {
            return if self.pane == BrowsePane::Groups { area.width } else { 0 };
        }
        if self.pane == BrowsePane::Rules && self.shows_matches() && area.width < WIDE {
            return 0;
        }
        let needed = u16::try_from(self.results.stats.longest_name + groups::FRAME_WIDTH).unwrap_or(u16::MAX);
        let width = needed.max(24).min(area.width * 3 / 8).min(56);
        let width = if self.shows_counts(area) { width } else { width - groups::COUNTS_WIDTH };
        width.min(area.width.saturating_sub(self.least_rules_width))
    }

    /// Resets the screen for another site. Only the search carries over.
    pub fn forget_site(&mut self) {
        *self = Self { query: self.query.take(), query_text: std::mem::take(&mut self.query_text), ..Self::default() };
    }

    pub fn search_job(&self, app: &AppState) -> SearchJob {
        SearchJob {
            query_text: self.query_text.clone(),
            query: self.query.clone(),
            group_order: self.groups.order,
            rule_order: self.rules.order,
            snapshot: Arc::clone(&app.snapshot),
            changeset: app.changeset.clone(),
            review_context: app.review_context.clone(),
            now: app.now,
            last_summary: Arc::clone(&self.results.stats),
        }
    }

    pub fn take_results(&mut self, results: SearchResults, app: &AppState) {
        // The cursor must not follow its row into the matches of a new search, where that row may come last.
        if self.shows_matches() && results.query_text != self.results.query_text {
            self.rules.set_rows(Arc::default(), Vec::new(), None);
        }
        self.results = results;
        self.is_outdated = false;

        let entries = self.results.entries.clone();
        self.groups.set_rows(entries.keys, entries.sections, Some(&self.entry));
        self.entry = self.groups.current().cloned().unwrap_or_default();

        // A search for a group that has no matching rule should still land on that group.
        if let Some(matches) = &self.results.matches
            && matches.rows.keys.is_empty()
            && matches.interfaces.is_empty()
            && let [GroupsPaneRow::Matches, only_group] = self.groups.rows()
        {
            self.entry = only_group.clone();
            self.pane = BrowsePane::Groups;
        }
        self.relist(app);
    }

    /// Lists the rows again after the rules or the edits have changed.
    pub fn relist(&mut self, app: &AppState) {
        self.list_rows(app, self.row().cloned());
        self.rules.marks.retain(|row| app.find(row).is_some());
    }

    /// Lists the current entry's rows, with the cursor on `wanted` if that is among them.
    pub fn list_rows(&mut self, app: &AppState, wanted: Option<RowRef>) {
        // The results of a search linger for a moment after it has ended.
        let matches = if self.query.is_some() { self.results.matches.as_ref() } else { None };
        let listed = match &self.entry {
            GroupsPaneRow::Matches => matches.map(|matches| matches.rows.clone()),
            GroupsPaneRow::Group(id) => self.rows_of_group(id, matches, app),
        };
        let listed = listed.unwrap_or_default();
        self.rules.set_rows(listed.keys, listed.sections, wanted.as_ref());
        self.least_rules_width = rules::least_width(self, app);
    }

    /// During a search, only the group's matching rules and its staged edits. `None` if its rules are not read.
    fn rows_of_group(&self, id: &GroupId, matches: Option<&Matches>, app: &AppState) -> Option<SectionedRows<RowRef>> {
        let group = app.snapshot.group(id).filter(|group| group.rules.is_read())?;
        let mut shown = rows(group, app.changeset.of(id));
        if let Some(matching) = matches.and_then(|matches| matches.by_group.get(id)) {
            shown.retain(|row| row.edit.is_some() || matching.contains(&row.id()));
        }
        let shown = shown.into_iter().map(|row| (group, row)).collect();
        Some(rules::arranged(shown, self.rules.order))
    }

    fn select(&mut self, entry: GroupsPaneRow, row: Option<RowId>, app: &AppState) {
        let wanted = match (&entry, row) {
            (GroupsPaneRow::Group(group), Some(row)) => Some((group.clone(), row)),
            _ => None,
        };
        self.entry = entry;
        self.rules.move_cursor(Motion::Top);
        self.list_rows(app, wanted);
    }

    pub fn show(&mut self, place: PaneTarget, ctx: &mut ScreenContext) {
        match place {
            PaneTarget::Group(group, row) => {
                self.end_search(ctx);
                self.pane = BrowsePane::Rules;
                self.select(GroupsPaneRow::Group(group), row, ctx.app);
            }
            PaneTarget::Id(text) => {
                if let Some(place) = locate(&text, ctx.app) {
                    self.show(place, ctx);
                }
            }
            PaneTarget::Search(start) => FooterPrompt::open(PromptKind::Search(self.query_text.clone()), start, ctx),
            PaneTarget::Command(start) => FooterPrompt::open(PromptKind::Command(self.focus()), &start, ctx),
            PaneTarget::Rules | PaneTarget::Audit => self.pane = BrowsePane::Rules,
            PaneTarget::EveryRule => self.show_matches(Query::default(), "", ctx),
            PaneTarget::Matches(text) => match Query::parse(&text) {
                Err(problem) => ctx.complain(problem),
                Ok(query) if query.is_empty() => self.end_search_at_cursor(ctx),
                Ok(query) => self.show_matches(query, &text, ctx),
            },
        }
    }

    /// Ends the search, and stays on the group and rule that the cursor was on.
    fn end_search_at_cursor(&mut self, ctx: &mut ScreenContext) {
        let group = self.group().cloned();
        let row = self.row().map(|(_, row)| row.clone());
        self.end_search(ctx);
        if let Some(group) = group {
            self.select(GroupsPaneRow::Group(group), row, ctx.app);
        }
    }

    fn end_search(&mut self, ctx: &mut ScreenContext) {
        self.query_text.clear();
        if self.query.take().is_some() {
            ctx.ask(Request::Search);
        }
    }

    fn show_matches(&mut self, query: Query, text: &str, ctx: &mut ScreenContext) {
        self.query = Some(query);
        self.query_text = text.trim().to_owned();
        self.pane = BrowsePane::Rules;
        // Rows that a new search hides must not be swept up by a bulk action.
        self.unmark();
        self.trail.clear();
        self.is_outdated = true;
        self.select(GroupsPaneRow::Matches, None, ctx.app);
        ctx.ask(Request::Search);
    }
}

/// The group or the rule with this ID.
fn locate(text: &str, app: &AppState) -> Option<PaneTarget> {
    if let Some(id) = GroupId::parse(text.trim())
        && app.snapshot.group(&id).is_some()
    {
        return Some(PaneTarget::Group(id, None));
    }
    let id = RuleId::parse(text.trim())?;
    let (group, _) = app.snapshot.find_rule(&id)?;
    Some(PaneTarget::Group(group.id.clone(), Some(RowId::Live(id))))
}
