//! The screens that are open, from the bottom up. The top one has the keys.

use crate::tui::context::{PaneTarget, ScreenContext};
use crate::tui::message::Ticket;
use crate::tui::screens::Screen;
use crate::tui::screens::browse::{Browse, BrowseSelection};
use crate::tui::screens::code::MfaDialog;
use crate::tui::screens::overview::Overview;
use crate::tui::screens::run::RunScreen;
use crate::tui::screens::waiting::Waiting;
use crate::tui::state::AppState;

#[derive(Default)]
pub struct Screens {
    pub browse: Browse,
    /// In place of the panes, while the fleet is shown.
    pub overview: Option<Overview>,
    pub stack: Vec<Box<dyn Screen>>,
    pub waiting: Option<(Ticket, Waiting)>,
    /// Nothing can cover a run but the sign-in that it waits for.
    pub run: Option<(Ticket, RunScreen)>,
    pub code: Option<MfaDialog>,
}

impl Screens {
    /// The top one, and those below it that still show.
    pub fn visible(&self) -> Vec<&dyn Screen> {
        let mut all: Vec<&dyn Screen> = match &self.overview {
            Some(overview) => vec![overview],
            None => vec![&self.browse],
        };
        all.extend(self.stack.iter().map(AsRef::as_ref));
        if let Some((_, waiting)) = &self.waiting {
            all.push(waiting);
        }
        if let Some((_, run)) = &self.run {
            all.push(run);
        }
        if let Some(code) = &self.code {
            all.push(code);
        }
        let lowest = all.iter().rposition(|screen| screen.covers_all()).unwrap_or_default();
        all.split_off(lowest)
    }

    pub fn top(&mut self) -> &mut dyn Screen {
        if let Some(code) = &mut self.code {
            code
        } else if let Some((_, run)) = &mut self.run {
            run
        } else if let Some((_, waiting)) = &mut self.waiting {
            waiting
        } else if let Some(screen) = self.stack.last_mut() {
            screen.as_mut()
        } else if let Some(overview) = &mut self.overview {
            overview
        } else {
            &mut self.browse
        }
    }

    pub fn close_top(&mut self) {
        if self.code.is_some() {
            self.code = None;
        } else if self.run.is_some() {
            self.run = None;
        } else if self.waiting.is_some() {
            self.waiting = None;
        } else {
            self.stack.pop();
        }
    }

    pub fn fit(&mut self, app: &AppState) {
        match &mut self.overview {
            Some(overview) => overview.fit(app),
            None => self.browse.fit(app),
        }
        for screen in &mut self.stack {
            screen.fit(app);
        }
        if let Some((_, run)) = &mut self.run {
            run.fit(app);
        }
    }

    pub fn are_only_panes(&self) -> bool {
        self.stack.is_empty() && !self.is_busy() && self.code.is_none()
    }

    /// Whether a job or a run is on screen.
    pub fn is_busy(&self) -> bool {
        self.waiting.is_some() || self.run.is_some()
    }

    /// Whether a countdown or a progress count is on screen.
    pub fn is_counting(&self) -> bool {
        let counts_down = self.run.as_ref().is_some_and(|(_, run)| run.is_holding());
        counts_down || self.waiting.as_ref().is_some_and(|(_, waiting)| waiting.shows_progress())
    }

    /// Whether a key would now act on the rows of an earlier search.
    pub fn awaits_results(&self) -> bool {
        let is_outdated = self.overview.as_ref().map_or(self.browse.is_outdated, Overview::is_outdated);
        let keeps_keys = self.waiting.as_ref().is_some_and(|(_, waiting)| waiting.keeps_keys);
        keeps_keys || (is_outdated && self.are_only_panes())
    }

    pub fn focus(&self) -> BrowseSelection {
        match &self.overview {
            Some(overview) => overview.focus(),
            None => self.browse.focus(),
        }
    }

    pub fn show(&mut self, place: PaneTarget, ctx: &mut ScreenContext) {
        match &mut self.overview {
            Some(overview) => overview.show(place, ctx),
            None => self.browse.show(place, ctx),
        }
    }
}
