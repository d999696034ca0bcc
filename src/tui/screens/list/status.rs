//! What the keys do in the list of `status`.

use super::Listing;
use super::fleet::Location;
use crate::commands::ask::status::{RowAction, StatusActions};
use crate::commands::table::RowSubject;
use crate::model::time;
use crate::present::{as_text, plain};
use crate::tui::context::{PaneTarget, Request, ScreenContext};
use crate::tui::jobs::Job;

pub fn act(actions: &StatusActions, action: &RowAction, ctx: &mut ScreenContext) {
    match action {
        RowAction::Stage(_, intent) => {
            ctx.ask(Request::Start(Job::StageAt(vec![(actions.site.clone(), intent.clone())])));
        }
        RowAction::Offer(_, command) => ctx.ask(Request::Show(PaneTarget::Command(command.clone()))),
        RowAction::Explain(why_not) => ctx.say(why_not),
    }
}

pub fn go_to_its_group(actions: &StatusActions, ctx: &mut ScreenContext) {
    let StatusActions { site, group: Some(group), row, .. } = actions.clone() else { return };
    ctx.ask(Request::CloseAll);
    if ctx.app.fleet_state.is_shown {
        ctx.ask(Request::Visit(Some(Location { site, group: Some(group), row, ..Location::default() })));
    } else {
        ctx.ask(Request::Show(PaneTarget::Group(group, row)));
    }
}

impl Listing {
    /// Copies these rows, with the notes above the list, since those say what could not be read.
    pub(super) fn copy_handover(&self, rows: &[usize], ctx: &mut ScreenContext) {
        let mut lines = vec![plain(format!("Handover, as of {}", time::rfc3339(ctx.app.now)))];
        for row in rows {
            if let RowSubject::Status(actions) = self.entries[*row].item.subject() {
                lines.extend_from_slice(&actions.handover);
            }
        }
        if rows.len() < self.entries.len() {
            lines.push(plain(format!(
                "This note has {} of the {} rows of sgtui status.",
                rows.len(),
                self.entries.len()
            )));
        }
        lines.extend_from_slice(&self.notes);
        ctx.ask(Request::Copy("the handover note".to_owned(), as_text(&lines)));
    }
}
