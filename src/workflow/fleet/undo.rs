//! What `undo` means: which runs it takes back, and what each site is to stage for that.

use super::act::is_same_run;
use super::{Fleet, Member, RunHistory, RunList, SiteError};
use crate::engine::{Intent, RunCause, Undo};
use crate::model::text::some_of;
use crate::model::{Failure, FailureKind, FleetRunId, RunId, Site, time};
use crate::rollout::{Decision, Run, RunName, RunRecord};

const ONLY_UNSTAGES: &str = "Your last run changed nothing, so undo only unstages its edits. \
                             To take back the run before it, run undo again.";

/// The runs that an `undo` takes back. Working this out changes nothing.
pub struct Undoing {
    /// Oldest first. There are several if later runs only finished the first.
    pub runs: Vec<RunRecord>,
    /// Which newer runs were passed over, and what the undo cannot cover.
    pub notes: Vec<String>,
    /// For every site of those runs. Staging or applying an intent also unstages what the runs never sent there.
    pub intents: Fleet<Intent>,
}

impl RunHistory<'_> {
    /// The undo of the run that is called `name`, or else of the user's last act.
    pub fn undoing(&self, name: Option<&str>) -> Result<Undoing, Failure> {
        let mut notes = Vec::new();
        let runs = match name {
            Some(name) => self.whole_act(self.find(name)?)?,
            None => self.last_act(&mut notes)?,
        };
        let names_the_part = matches!(name.and_then(RunName::parse), Some(RunName::Own(_)));
        for run in &runs {
            check_journals(run)?;
            let Some(whole) = self.wider_run(run) else { continue };
            let id = run.id;
            let flags =
                run.site_runs().next().map(|part| self.flags_for_own(&part.site, &Site::default())).unwrap_or_default();
            if !names_the_part {
                return Err(Failure::refused(format!(
                    "run {whole} also changed other accounts or regions. To undo all of it, repeat this command \
                     with the same --org or --profiles and region flags as that run. To undo it only here, run \
                     undo {id}{flags}"
                )));
            }
            notes.push(format!(
                "Run {id} is part of run {whole}. This undo does not touch the other accounts and regions of \
                 that run."
            ));
        }
        notes.extend(check_unknown_calls(&runs)?);

        let parts: Vec<&Run> = runs.iter().flat_map(RunRecord::site_runs).collect();
        let mut sites: Vec<&Site> = parts.iter().map(|part| &part.site).collect();
        sites.sort();
        sites.dedup();
        let names = some_of(runs.iter().map(|run| run.id), 5);
        let members = self.fleet.clone().exactly(&sites, &format!("run {names}"))?;
        notes.extend(self.check_was_not_made_again(&runs, &names)?);
        let intents = members.filter_map(|member, ()| undo_at(member, &parts).map(Intent::Undo));
        Ok(Undoing { runs, notes, intents })
    }

    /// Undoing a run that was repeated would take back the later run instead. If only a part was repeated, that is a
    /// note, because leaving the part out could remove a new rule without restoring the old one.
    fn check_was_not_made_again(&self, runs: &[RunRecord], names: &str) -> Result<Option<String>, Failure> {
        let Some(later) = self.made_again(runs) else { return Ok(None) };
        let later_names = some_of(&later.ids, 5);
        if later.cover_all {
            return Err(Failure::refused(format!(
                "run {names} has already been taken back, and run {later_names} made the same change again. If you \
                 mean that later run, give its number"
            )));
        }
        Ok(Some(format!("Run {later_names} made some of the same changes again. This undo takes those back too.")))
    }

    /// The user's last run that changed anything or left edits staged, after the runs that it finished.
    fn last_act(&self, notes: &mut Vec<String>) -> Result<Vec<RunRecord>, Failure> {
        // The last run may have been at a site that was missed.
        SiteError::any(&self.fleet.missed, "sgtui cannot tell which run was your last, so give its number")?;
        let list = self.list();
        let position = self.position_of_last_act(&list)?;
        let (newer, rest) = list.0.split_at(position);
        notes.extend(self.notes_on_passed_over(newer));

        let mut older = rest.iter().flatten();
        let Some(last) = older.next() else { return Ok(Vec::new()) };
        self.check_no_newer_run_elsewhere(last)?;
        let runs = list.act_of(last);
        if let Some(earlier) = older.find(|run| is_user_change(run) && !runs.iter().any(|own| is_same_run(own, run))) {
            self.check_is_no_unfinished_undo(last, &list.act_of(earlier))?;
            if self.is_undo_of(last, earlier) {
                notes.push(format!(
                    "Run {} took back run {1}, so this puts the change of run {1} back.",
                    last.id, earlier.id
                ));
            } else if !earlier.is_complete() && earlier.decision() != Some(Decision::Reverted) {
                let name = self.full_name(earlier);
                notes.push(format!("The earlier run {name} was only partly applied. This undo does not change that."));
            }
        }
        if !runs.iter().any(RunRecord::may_have_changed_anything) {
            notes.push(ONLY_UNSTAGES.to_owned());
        }
        runs.iter().map(|run| self.whole(run)).collect()
    }

    fn is_undo_of(&self, run: &RunRecord, earlier: &RunRecord) -> bool {
        let is_by_it = |id: &RunId| run.site_runs().any(|part| part.id == *id);
        self.taken_back(earlier).is_some_and(|later| later.cover_all && later.ids.iter().all(is_by_it))
    }

    fn whole_act(&self, named: RunRecord) -> Result<Vec<RunRecord>, Failure> {
        let runs = self.list().act_of(&named);
        if runs.len() == 1 { Ok(vec![named]) } else { runs.iter().map(|run| self.whole(run)).collect() }
    }

    /// Whoever repeats an `undo` that failed wants it finished. Taking it back would do the opposite.
    fn check_is_no_unfinished_undo(&self, last: &RunRecord, earlier_act: &[RunRecord]) -> Result<(), Failure> {
        let Some(earlier) = earlier_act.iter().find(|earlier| was_to_reverse(last, earlier)) else { return Ok(()) };
        if !self.has_leftovers(last) {
            return Ok(());
        }
        Err(Failure::refused(format!(
            "your last run, {0}, was undoing run {1} and did not finish. To finish it, run apply --only run:{0}. \
             To take back run {0} instead, run undo {0}. Use the same account and region flags",
            last.id, earlier.id
        )))
    }

    /// The run over several sites that `run` is only one part of.
    fn wider_run(&self, run: &RunRecord) -> Option<FleetRunId> {
        let RunName::Own(_) = run.id else { return None };
        let id = run.site_runs().next()?.fleet?;
        let whole = self.options.folders().fleet_runs().outline(id);
        let is_the_only_part = whole.is_ok_and(|whole| whole.parts.len() == 1);
        if is_the_only_part { None } else { Some(id) }
    }

    fn position_of_last_act(&self, list: &RunList) -> Result<usize, Failure> {
        for (position, entry) in list.0.iter().enumerate() {
            // A damaged journal may be the run that is meant, so it is not skipped.
            let run = entry.as_ref().map_err(Failure::clone)?;
            if run.cause() != RunCause::User {
                continue;
            }
            if run.decision() == Some(Decision::Reverted) {
                return Err(self.already_reverted(run));
            }
            // After a run that failed, `undo` must not reach past it to a good one.
            if run.may_have_changed_anything() || self.has_leftovers(run) {
                return Ok(position);
            }
        }
        let message = if list.runs().any(RunRecord::may_have_changed_anything) {
            "the only runs here were made by expire, follow or a revert. To undo one of those, give its number \
             from history"
                .to_owned()
        } else {
            format!(
                "no run from this machine has changed anything in {}, so there is nothing to undo. If you made the \
                 change in another account or region, add its --profile and --region",
                self.place()
            )
        };
        Err(Failure::refused(message))
    }

    fn has_leftovers(&self, run: &RunRecord) -> bool {
        self.fleet.sites.iter().any(|(member, ())| {
            let Some(part) = run.site_runs().find(|part| part.site == member.name.site) else { return false };
            let draft = member.workspace.staged().unwrap_or_default();
            draft.without_unsent(&[part.unsent()]).0 != draft
        })
    }

    fn already_reverted(&self, run: &RunRecord) -> Failure {
        let name = self.full_name(run);
        let advice = if run.site_runs().all(|part| part.skipped.is_empty()) {
            "To undo another run, give its number from history".to_owned()
        } else {
            format!("The revert skipped some changes. To take those back too, run undo {} with the same flags", run.id)
        };
        Failure::refused(format!("your last run, {name}, was not kept and has already been reverted. {advice}"))
    }

    fn notes_on_passed_over(&self, newer: &[Result<RunRecord, Failure>]) -> Vec<String> {
        let mut notes = Vec::new();
        let mut automatic = Vec::new();
        for run in newer.iter().flatten() {
            match run.cause() {
                RunCause::User => notes.push(format!("Run {} changed nothing, so undo skips it.", self.full_name(run))),
                RunCause::Expiry | RunCause::Follow if run.may_have_changed_anything() => {
                    automatic.push(self.full_name(run));
                }
                RunCause::Expiry | RunCause::Follow | RunCause::Revert => {}
            }
        }
        if !automatic.is_empty() {
            let names = some_of(automatic, 5);
            notes
                .push(format!("Undo skips automatic runs, such as an expiry ({names}). To undo one, give its number."));
        }
        notes
    }
}

fn is_user_change(run: &RunRecord) -> bool {
    run.cause() == RunCause::User && run.may_have_changed_anything()
}

/// Whether a change that `later` did not send would reverse a change of `earlier`.
fn was_to_reverse(later: &RunRecord, earlier: &RunRecord) -> bool {
    later.site_runs().any(|part| {
        let Some(earlier) = earlier.site_runs().find(|earlier| earlier.site == part.site) else { return false };
        let landed = earlier.landed();
        part.unsent().changes.iter().any(|unsent| landed.iter().any(|done| unsent.change.reverses(&done.change)))
    })
}

fn check_journals(run: &RunRecord) -> Result<(), Failure> {
    for part in &run.parts {
        if let Some(run) = part.run.as_ref().map_err(Failure::clone)?
            && run.is_cut_short()
        {
            return Err(Failure::refused(format!(
                "the record of run {0} in {1} is incomplete, so sgtui does not know what the run changed. To see \
                 what it planned, run history {0}",
                run.id, run.site
            )));
        }
    }
    Ok(())
}

/// An undo cannot cover a call whose outcome is unknown. That is a note, or a failure if there is nothing else to undo.
fn check_unknown_calls(runs: &[RunRecord]) -> Result<Option<String>, Failure> {
    let parts = || runs.iter().flat_map(RunRecord::site_runs);
    let Some(step) = parts().filter(|part| part.needs_recovery()).flat_map(Run::unknown_steps).last() else {
        return Ok(None);
    };
    let message = format!(
        "{} on {} got no answer, and AWS does not show its change. It may still appear, so run undo again after {}",
        step.action,
        step.label,
        time::rfc3339(step.visible_by())
    );
    if parts().all(|part| part.landed().is_empty()) {
        return Err(Failure::new(FailureKind::Unsettled, message));
    }
    Ok(Some(message))
}

/// `parts` are those of all sites, oldest first.
fn undo_at(member: &Member, parts: &[&Run]) -> Option<Undo> {
    let mut own_parts = parts.iter().filter(|part| part.site == member.name.site);
    let mut undo = member.workspace.undo_of(own_parts.next()?, member.session.now().wall);
    for later in own_parts {
        let rest = member.workspace.undo_of(later, member.session.now().wall);
        undo.landed.extend(rest.landed);
        undo.ended = rest.ended;
        undo.unsent.push(later.unsent());
    }
    Some(undo)
}
