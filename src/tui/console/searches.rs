//! What the panes have worked out in the background: the matches, the use of each rule, and who changed a group.

use std::sync::{Arc, Weak};

use super::Ui;
use crate::analysis::blame::History;
use crate::analysis::flows::Verdicts;
use crate::model::text::count;
use crate::model::{GroupId, Snapshot};
use crate::present::{Tone, line};
use crate::tui::keymap::Action;
use crate::tui::message::{Effect, Ticket};
use crate::tui::screens::browse::SearchResults;
use crate::tui::state::Freshness;

/// The verdicts that were asked for, and what they are about.
struct Judging {
    ticket: Ticket,
    snapshot: Weak<Snapshot>,
    evidence_stamp: u32,
}

/// Only the answers to the newest questions are taken.
#[derive(Default)]
pub struct Searches {
    search: Ticket,
    judging: Option<Judging>,
    blamed: Option<GroupId>,
}

impl Searches {
    pub fn start_if_needed(&mut self, ui: &mut Ui) {
        if !std::mem::take(&mut ui.needs_search) {
            return;
        }
        self.search = ui.ticket();
        let job = ui.screens.browse.search_job(&ui.app);
        ui.perform(Effect::Search(self.search, Box::new(job)));
        self.analyzer(ui);
    }

    pub fn take_results(&self, ticket: Ticket, mut results: SearchResults, ui: &mut Ui) {
        if ticket != self.search {
            return;
        }
        if results.conflicts.len() > ui.app.conflicts.len() && ui.screens.are_only_panes() {
            let conflicts = count(results.conflicts.len(), "conflict");
            let key = ui.app.keymap.key(Action::Conflicts);
            let warning = format!(
                "Someone else has changed the same things, which gives {conflicts}. Press {key} to choose what \
                 to keep."
            );
            ui.notices.insert(0, line(Tone::Danger, warning));
        }
        ui.app.conflicts = std::mem::take(&mut results.conflicts);
        ui.screens.browse.take_results(results, &ui.app);
    }

    /// Asks for verdicts if the rules or the flow logs have changed. None may come from a part of the account.
    fn analyzer(&mut self, ui: &mut Ui) {
        let (Some(evidence), Ok(snapshot)) = (ui.app.review_context.evidence.get(), ui.app.whole_snapshot()) else {
            self.judging = None;
            ui.app.verdicts = Verdicts::default();
            return;
        };
        let evidence_stamp = evidence.stamp;
        let read = Arc::downgrade(&snapshot);
        let is_current = |asked: &Judging| asked.snapshot.ptr_eq(&read) && asked.evidence_stamp == evidence_stamp;
        if self.judging.as_ref().is_some_and(is_current) {
            return;
        }
        let ticket = ui.ticket();
        self.judging = Some(Judging { ticket, snapshot: read, evidence_stamp });
        ui.perform(Effect::Analyze(ticket, snapshot, Box::new(ui.app.review_context.clone()), ui.app.now));
    }

    pub fn take_verdicts(&self, ticket: Ticket, verdicts: Verdicts, ui: &mut Ui) {
        if self.judging.as_ref().is_some_and(|asked| asked.ticket == ticket) {
            ui.app.verdicts = verdicts;
        }
    }

    /// Of the group whose rule the cursor is on.
    pub fn ask_for_history(&mut self, ui: &mut Ui) {
        let app = &ui.app;
        let can_ask = app.freshness == Freshness::Live
            && !app.options.source.is_snapshot()
            && !app.fleet_state.is_shown
            && ui.screens.run.is_none();
        let wanted = match ui.screens.browse.selected_row() {
            Some((id, _)) if can_ask && !id.is_staged() && !app.histories.contains_key(id) => Some(id.clone()),
            _ => None,
        };
        if self.blamed == wanted {
            return;
        }
        self.blamed = wanted;
        if let Some(group) = self.blamed.as_ref().and_then(|id| app.snapshot.groups.get(id)) {
            ui.perform(Effect::History(Arc::clone(group)));
        }
    }

    pub fn take_history(&self, group: GroupId, history: History, ui: &mut Ui) {
        if self.blamed.as_ref() == Some(&group) {
            ui.app.histories.insert(group, history);
        }
    }
}
