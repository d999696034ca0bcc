//! Changes to the staged edits. Each is saved as a delta, told to the user, and can be undone.

use std::sync::Arc;

use super::Ui;
use super::site::OpenSite;
use crate::commands::edit::new_findings;
use crate::engine::{Change, Changeset, Delta, RowId, RowRef, RuleOp, StagingResult};
use crate::model::Site;
use crate::model::text::count;
use crate::present::{self, Line, edits, fleet_run, verdict};
use crate::tui::keymap::Action;
use crate::tui::message::Effect;
use crate::workflow::StagedIntent;
use crate::workflow::fleet::Fleet;

const TAKEN_BACK: &str = "Your last staging step is taken back. Nothing was sent.";

pub fn set_changeset(changeset: Changeset, ui: &mut Ui) {
    let app = &mut ui.app;
    let has_other_resources =
        changeset.new_groups().ne(app.changeset.new_groups()) || changeset.new_lists().ne(app.changeset.new_lists());
    app.changeset = changeset;
    if has_other_resources {
        app.set_snapshot(&Arc::clone(&app.snapshot));
    }
    ui.screens.browse.relist(app);
    ui.search_again();
}

fn save(delta: &Delta, ui: &mut Ui) {
    if let Some(workspace) = &ui.app.workspace
        && !delta.is_empty()
    {
        ui.perform(Effect::Save(workspace.scope.clone(), delta.clone()));
        set_changeset(delta.applied_to(&ui.app.changeset), ui);
    }
}

/// Saves what a screen has staged at the open site.
pub fn commit(staging: StagingResult, ui: &mut Ui) {
    let remarks = ui.app.remarks(&staging);
    save(&staging.delta, ui);
    announce(staging.delta, remarks, ui);
}

/// Takes in what a job has staged, which is saved already.
pub fn take_staged(staged: Fleet<StagedIntent>, site: &mut OpenSite, ui: &mut Ui) {
    match &staged.sites[..] {
        [(member, StagedIntent { staging, read, .. })]
            if !ui.app.fleet_state.is_shown && ui.app.site() == Some(&member.name.site) =>
        {
            site.absorb(&read.snapshot, ui);
            set_changeset(staging.changeset.clone(), ui);
            announce(staging.delta.clone(), ui.app.remarks(staging), ui);
        }
        _ => announce_at_sites(&staged, ui),
    }
}

fn next_keys(ui: &Ui) -> String {
    let keymap = &ui.app.keymap;
    format!("{} opens the review, {} unstages.", keymap.key(Action::Review), keymap.key(Action::Undo))
}

/// Tells what was staged at the open site, and puts the cursor on it.
fn announce(delta: Delta, remarks: Vec<Line>, ui: &mut Ui) {
    match (delta.added.len(), delta.removed.len()) {
        (0, 0) => ui.say("Nothing to change."),
        (0, dropped) => ui.say(format!("Unstaged {}.", count(dropped, "edit"))),
        (staged, _) => ui.say(format!("Staged {}. Nothing is sent yet. {}", count(staged, "edit"), next_keys(ui))),
    }
    let browse = &mut ui.screens.browse;
    let out_of_sight = delta.added.iter().filter(|edit| edit.change.resource().group() != browse.group());
    for edit in out_of_sight.take(2) {
        ui.notices.push(edits::named_change(&edit.change, &ui.app.snapshot));
    }
    ui.notices.extend(remarks);
    if let Some(row) = delta.added.iter().find_map(|edit| added_row(&edit.change)) {
        browse.list_rows(&ui.app, Some(row));
    }
    if !delta.is_empty() {
        ui.app.undo.push(delta);
        ui.app.redo.clear();
    }
}

fn added_row(change: &Change) -> Option<RowRef> {
    let Change::Rule(change) = change else { return None };
    let RuleOp::Add(rule) = &change.op else { return None };
    Some((change.group.clone(), RowId::added(&rule.key)))
}

fn announce_at_sites(staged: &Fleet<StagedIntent>, ui: &mut Ui) {
    let mut deltas = Vec::new();
    let mut remarks = Vec::new();
    for (member, staged) in &staged.sites {
        let StagingResult { changeset, delta, .. } = &staged.staging;
        ui.app.fleet_state.set_staged(&member.name.site, changeset.clone());
        if !delta.is_empty() {
            deltas.push((member.name.site.clone(), delta.clone()));
        }
        let findings = new_findings(staged, ui.app.now);
        remarks
            .extend(findings.lines().into_iter().map(|(severity, line)| (severity, fleet_run::at(&member.name, line))));
    }

    let added: usize = deltas.iter().map(|(_, delta)| delta.added.len()).sum();
    let changed = deltas.iter().map(|(_, delta)| delta.added.len().max(delta.removed.len())).sum();
    let edits = count(changed, "edit");
    let sites = Site::count(deltas.iter().map(|(site, _)| site));
    match &deltas[..] {
        [] => ui.say("Nothing to change."),
        [(site, _)] if !ui.app.fleet_state.is_shown => {
            ui.say(format!(
                "Staged {edits} in {site}. Nothing is sent yet. Switch to that account and region to review and \
                 send."
            ));
        }
        _ if added == 0 => ui.say(format!("Unstaged {edits} in {sites}.")),
        _ => ui.say(format!("Staged {edits} in {sites}. Nothing is sent yet. {}", next_keys(ui))),
    }
    if !deltas.is_empty() && ui.app.fleet_state.is_shown {
        ui.app.fleet_state.undo.push(deltas);
    }
    ui.notices.extend(present::fleet::missed(&staged.missed, "changed"));
    ui.notices.extend(fleet_run::notes(&staged.notes(|staged| &staged.staging.shortfalls), staged.spread));
    ui.notices.extend(verdict::in_brief(remarks));
    ui.notices.extend(fleet_run::notes(&staged.notes(|staged| &staged.staging.notes), staged.spread));
}

pub fn undo(ui: &mut Ui) {
    let Some(step) = ui.app.undo.pop() else {
        return ui.say("There is no staging step to take back. To undo a run that was sent, use :undo.");
    };
    let delta = step.reversed();
    if !delta.can_be_applied_to(&ui.app.changeset) {
        return ui.say("That staging step cannot be taken back, because its edits have been sent or changed since.");
    }
    save(&delta, ui);
    ui.app.redo.push(delta);
    ui.say(TAKEN_BACK);
}

pub fn redo(ui: &mut Ui) {
    let Some(step) = ui.app.redo.pop() else { return ui.say("Nothing to redo.") };
    let delta = step.reversed();
    if !delta.can_be_applied_to(&ui.app.changeset) {
        return ui.say("That staging step cannot be repeated, because its edits have been sent or changed since.");
    }
    save(&delta, ui);
    ui.app.undo.push(delta);
    ui.say("The staging step is repeated. Nothing was sent.");
}

fn save_at_sites(deltas: &[(Site, Delta)], ui: &mut Ui) {
    for (site, delta) in deltas {
        let Some(site_state) = ui.app.fleet_state.site_states.get(site) else { continue };
        let staged = delta.applied_to(&site_state.staged);
        ui.perform(Effect::Save(site_state.workspace.scope.clone(), delta.clone()));
        ui.app.fleet_state.set_staged(site, staged);
    }
}

pub fn commit_at_sites(deltas: Vec<(Site, Delta)>, ui: &mut Ui) {
    save_at_sites(&deltas, ui);
    ui.app.fleet_state.undo.push(deltas);
}

pub fn undo_at_sites(ui: &mut Ui) {
    let Some(step) = ui.app.fleet_state.undo.pop() else {
        return ui.say("There is no staging step to take back. To undo a run that was sent, use :undo.");
    };
    let deltas: Vec<(Site, Delta)> = step.into_iter().map(|(site, delta)| (site, delta.reversed())).collect();
    let site_states = &ui.app.fleet_state.site_states;
    let is_intact =
        |(site, delta): &(Site, Delta)| site_states.get(site).is_some_and(|at| delta.can_be_applied_to(&at.staged));
    if !deltas.iter().all(is_intact) {
        return ui.say("That staging step cannot be taken back, because its edits have been sent or changed since.");
    }
    save_at_sites(&deltas, ui);
    ui.say(TAKEN_BACK);
}
