//! A plan's way through the console: its review, its run, and the report that is left when the console ends.

use super::Ui;
use super::fleet::FleetView;
use super::site::OpenSite;
use crate::model::Failure;
use crate::present::{self, Line, Tone, fleet_run, line, plain};
use crate::rollout::{Consent, Decision, Recovery, RunName, RunNotice, SendReport, WatchResult};
use crate::tui::Farewell;
use crate::tui::context::{ERROR, NOT_SENT};
use crate::tui::message::{ConnectStart, Effect, RunNews, Ticket};
use crate::tui::screens::page::Page;
use crate::tui::screens::review::Review;
use crate::tui::screens::run::RunScreen;
use crate::tui::state::{Freshness, LastChange};
use crate::workflow::fleet::{FinishedRun, FleetPlan, RunOutcome, RunStatus};

pub fn open_review(plan: FleetPlan, site: &mut OpenSite, fleet: &FleetView, ui: &mut Ui) {
    match plan.only_site() {
        Some((_, prepared)) => site.absorb(&prepared.snapshot, ui),
        // Merging may have dropped the edits of the sites that are not in the plan.
        None => fleet.read_again(
            |site_state| {
                !site_state.staged.is_empty() && plan.plans().all(|prepared| prepared.site != site_state.name.site)
            },
            ui,
        ),
    }
    let notes = fleet_run::notes(&plan.notes, plan.spread);
    if plan.parts.is_empty() {
        ui.say("No edit is left to send.");
        ui.notices.extend(notes);
        return;
    }
    ui.notices.extend(plan.remarks.iter().map(plain));
    ui.open(Review::new(plan, &ui.app));
}

pub fn send(plan: Box<FleetPlan>, consent: Consent, ui: &mut Ui) {
    let ticket = ui.ticket();
    ui.screens.stack.clear();
    ui.screens.run = Some((ticket, RunScreen::sending()));
    ui.perform(Effect::Apply(ticket, plan, consent));
}

/// Tells of interrupted runs, and opens the countdown of a run that waits.
pub fn show_recovery(recovery: Recovery, ui: &mut Ui) {
    if ui.screens.run.is_some() || ui.app.fleet_state.is_shown {
        return;
    }
    let lines = present::run::recovery(&recovery);
    if !lines.is_empty() {
        ui.open(Page::new("Since last time", lines));
    }
    if let Some((run, presence)) = recovery.waiting.into_iter().next() {
        let ticket = ui.ticket();
        ui.perform(Effect::Watch(ticket, Box::new(run.clone())));
        ui.screens.run = Some((ticket, RunScreen::visiting(run, presence)));
    }
}

#[derive(Default)]
pub struct RunReports {
    pub last_report: Farewell,
}

impl RunReports {
    pub fn hear(&mut self, ticket: Ticket, news: RunNews, site: &mut OpenSite, fleet: &FleetView, ui: &mut Ui) {
        if ui.screens.run.as_ref().is_none_or(|(shown, _)| *shown != ticket) {
            return;
        }
        match news {
            RunNews::Told(notice) => self.take_notice(&notice, site, fleet, ui),
            RunNews::Watched(Ok(verdict)) => self.end_own_run(Some(&verdict), site, ui),
            RunNews::Watched(Err(failure)) => {
                ui.screens.run = None;
                ui.complain(ERROR, &failure);
            }
            RunNews::Applied(Ok(applied)) => self.take_outcome(*applied, site, fleet, ui),
            RunNews::Applied(Err(failure)) => self.refused(&failure, ui),
        }
    }

    fn take_outcome(&mut self, applied: RunOutcome, site: &mut OpenSite, fleet: &FleetView, ui: &mut Ui) {
        match applied {
            RunOutcome::Ran(ending) => match ending.run.id {
                RunName::Own(_) => self.end_own_run(ending.verdicts.first().map(|(_, verdict)| verdict), site, ui),
                RunName::Fleet(_) => self.end_fleet_run(&ending, site, fleet, ui),
            },
            RunOutcome::NothingToDo => {
                ui.screens.run = None;
                ui.say("No edit is left to send.");
            }
            RunOutcome::NeedsReview(plan, overtaken) => {
                ui.screens.run = None;
                let why = present::run::review_again(overtaken.as_ref().map(|report| &report.run));
                ui.notices.push(why.and(Tone::Warning, " Review it again."));
                if let Some(report) = overtaken {
                    self.take_report(&report, site, ui);
                }
                open_review(plan, site, fleet, ui);
            }
        }
    }

    fn refused(&mut self, failure: &Failure, ui: &mut Ui) {
        ui.screens.run = None;
        self.last_report.lines = vec![plain(format!("Nothing was sent: {failure}"))];
        ui.complain(NOT_SENT, failure);
    }

    fn take_notice(&mut self, notice: &RunNotice, site: &mut OpenSite, fleet: &FleetView, ui: &mut Ui) {
        match notice {
            RunNotice::Ran(report) => self.take_report(report, site, ui),
            RunNotice::FleetRan(_) => fleet.read_again(|site_state| !site_state.staged.is_empty(), ui),
            RunNotice::Reverting => ui.notices.clear(),
            _ => {}
        }
        if let Some((_, shown)) = &mut ui.screens.run {
            shown.handle_notice(notice, &ui.app);
        }
    }

    fn take_report(&mut self, SendReport { run, snapshot, .. }: &SendReport, site: &mut OpenSite, ui: &mut Ui) {
        self.last_report.lines = present::run::report(run);
        self.last_report.is_incomplete = !run.is_complete() && run.may_have_changed_anything();
        let app = &mut ui.app;
        app.undo.clear();
        app.redo.clear();
        app.histories.clear();
        app.last_changes.extend(LastChange::of(run));
        if run.is_complete() {
            app.choices.forget_terms();
        }
        if let Some(snapshot) = snapshot {
            site.absorb(snapshot, ui);
        }
    }

    /// There is a verdict if the run waited to be kept.
    fn end_own_run(&mut self, verdict: Option<&WatchResult>, site: &OpenSite, ui: &mut Ui) {
        let as_error = |message| vec![line(Tone::Danger, "error: ").and(Tone::Plain, message)];
        let lines = verdict.map(|verdict| present::run::verdict(verdict).unwrap_or_else(as_error));
        let was_not_kept = verdict.is_some_and(|verdict| verdict.run.decision() != Some(Decision::Kept));
        if let Some(lines) = &lines {
            self.last_report.lines = lines.clone();
        }
        self.last_report.is_incomplete |= was_not_kept;
        finish(lines, ui);
        // Deciding a run changes its rules or its marks. A refresh that began before it would bring the old rules back.
        if verdict.is_some() || ui.app.freshness == Freshness::Loading {
            site.connect(ConnectStart::FromScreen, ui);
        }
    }

    fn end_fleet_run(&mut self, ending: &FinishedRun, site: &OpenSite, fleet: &FleetView, ui: &mut Ui) {
        let run = &ending.run;
        fleet.read_again(
            |site_state| run.site_runs().any(|part| part.site == site_state.name.site && part.confirm_window.is_some()),
            ui,
        );
        let mut lines = fleet_run::verdict(ending);
        lines.extend(fleet_run::report(run));
        lines.extend(ending.warnings.iter().map(|warning| line(Tone::Warning, warning)));
        self.last_report = Farewell { lines: lines.clone(), is_incomplete: ending.status() == RunStatus::Incomplete };
        if run.is_complete() {
            ui.app.choices.forget_terms();
        }
        ui.app.fleet_state.undo.clear();
        let has_news = !ending.verdicts.is_empty() || !ending.warnings.is_empty();
        finish(has_news.then_some(lines), ui);
        if run.site_runs().any(|part| ui.app.site() == Some(&part.site)) {
            site.connect(ConnectStart::FromScreen, ui);
        }
    }
}

fn finish(lines: Option<Vec<Line>>, ui: &mut Ui) {
    if let Some((_, shown)) = &mut ui.screens.run {
        shown.finish(lines);
    }
}
