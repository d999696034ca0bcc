//! The one plan that the edits of 1..n sites make: one review, one digest and one consent.

use futures_util::future::try_join_all;
use jiff::SignedDuration;

use super::staging::try_at_each;
use super::{Fleet, Member, SiteError, TriedIntent};
use crate::analysis::Severity;
use crate::engine::{Changeset, Edit, Intent, RunTerms, UnfinishedRun};
use crate::model::{Failure, Site};
use crate::rollout::{self, EditSource, Prepared, RunName};
use crate::workflow::{self, EarlyRead, Spread, StageTarget};

const DONE_BY_A_WAITING_RUN: &str = "Some of this needs no change now, but only because of a run that will be reverted unless you keep it. Keep \
     that run with confirm, or repeat this command after the revert";

#[derive(Clone, Debug, Default)]
pub struct FleetPlan {
    /// The sites with edits, in the order of sending.
    pub parts: Vec<(Member, Prepared)>,
    /// The sites at which nothing is left to do.
    pub idle: Vec<(Member, Prepared)>,
    /// On whatever needed no edit, each with the name of its site.
    pub notes: Vec<(String, String)>,
    /// Why the request will not hold in full even once the plan is sent, each with the name of its site.
    pub shortfalls: Vec<(String, String)>,
    /// On the plan as a whole, such as which staged edits it leaves out.
    pub remarks: Vec<String>,
    /// The sites that an expiry goes on without. Any other plan fails with such a site.
    pub missed: Vec<SiteError>,
    pub spread: Spread,
}

impl FleetPlan {
    pub(super) fn of(sites: Vec<(Member, Prepared)>, spread: Spread) -> Self {
        let (idle, parts): (Vec<_>, Vec<_>) =
            sites.into_iter().partition(|(_, prepared)| prepared.merged.changeset.is_empty());
        let mut notes = Vec::new();
        for (member, prepared) in &idle {
            notes.extend(prepared.merged.notes.iter().map(|note| (member.name.to_string(), note.clone())));
        }
        Self { parts, idle, notes, spread, ..Self::default() }
    }

    fn of_whole(prepared: Fleet<Prepared>) -> Result<Self, Failure> {
        let spread = prepared.spread;
        Ok(Self::of(
            prepared.whole("nothing was sent, because some accounts or regions could not be read and checked")?,
            spread,
        ))
    }

    /// Overdue access must be closed wherever it can be, so one site does not hold up the others.
    fn of_what_can_be_sent(prepared: Fleet<Prepared>) -> Self {
        let mut missed = prepared.missed;
        let mut sites = Vec::new();
        for (member, prepared) in prepared.sites {
            match member.workspace.write_access() {
                Err(failure) if !prepared.payloads.is_empty() && !member.session.options.read_only => {
                    missed.push(SiteError { place: member.name.to_string(), failure });
                }
                _ => sites.push((member, prepared)),
            }
        }
        Self { missed, ..Self::of(sites, prepared.spread) }
    }

    /// The plan's site, unless a fleet was asked for.
    pub fn only_site(&self) -> Option<&(Member, Prepared)> {
        if self.spread.is_fleet() { None } else { self.parts.first().or(self.idle.first()) }
    }

    pub fn plans(&self) -> impl Iterator<Item = &Prepared> {
        self.parts.iter().map(|(_, prepared)| prepared)
    }

    pub fn has_calls(&self) -> bool {
        self.plans().any(|prepared| !prepared.payloads.is_empty())
    }

    pub fn has(&self, severity: Severity) -> bool {
        self.plans().any(|prepared| prepared.assessment.has(severity))
    }

    pub fn digest(&self) -> String {
        match self.only_site() {
            Some((_, prepared)) => prepared.digest(),
            None => rollout::joint_digest(self.plans().map(|prepared| (&prepared.site, prepared.digest()))),
        }
    }

    /// That of confirm-or-revert, which is the same at every site.
    pub fn window(&self) -> Option<SignedDuration> {
        self.plans().next()?.window()
    }

    /// The reason that the plan will be sent with.
    pub fn reason(&self) -> Option<&str> {
        self.plans().find_map(|prepared| prepared.signature.why.as_deref())
    }

    pub fn policy_override(&self) -> Option<String> {
        self.plans().find_map(|prepared| prepared.policy_override.clone())
    }

    /// See [`workflow::ready_to_send`].
    pub async fn ready_to_send(mut self, terms: &RunTerms) -> Result<Self, Failure> {
        let at_site = |(member, prepared): (Member, Prepared)| async move {
            let prepared = Box::pin(workflow::ready_to_send(&member.session, prepared, terms)).await?;
            Ok::<_, Failure>((member, prepared))
        };
        self.parts = try_join_all(std::mem::take(&mut self.parts).into_iter().map(at_site)).await?;
        Ok(self)
    }

    /// What stands in the way whatever the user says.
    pub fn check(&self, expected_digest: Option<&str>) -> Result<(), Failure> {
        for (member, prepared) in self.parts.iter().chain(&self.idle) {
            prepared.check(None).map_err(|failure| self.at(member, failure))?;
        }
        rollout::check_digest(&self.digest(), expected_digest)
    }

    pub fn check_writable(&self) -> Result<(), Failure> {
        for (member, _) in &self.parts {
            let Err(mut failure) = member.workspace.write_access() else { continue };
            if self.spread.is_fleet() && !member.session.options.read_only {
                failure.message += ". To change only the other accounts, choose them with --accounts";
            }
            return Err(self.at(member, failure));
        }
        Ok(())
    }

    fn at(&self, member: &Member, failure: Failure) -> Failure {
        if self.spread.is_fleet() { member.named_in(failure) } else { failure }
    }
}

/// Of an intent of its own at each site, whatever else is staged.
pub async fn prepare_alone(intents: Fleet<Intent>, window: Option<SignedDuration>) -> Result<FleetPlan, Failure> {
    prepare_tried(Box::pin(try_at_each(intents, StageTarget::Alone, window)).await?, window).await
}

/// Of just the edits that were tried.
pub async fn prepare_tried(tried: Fleet<TriedIntent>, window: Option<SignedDuration>) -> Result<FleetPlan, Failure> {
    let notes = tried.notes(|tried| &tried.staged.staging.notes);
    let shortfalls = tried.notes(|tried| &tried.staged.staging.shortfalls);
    let is_expiry = tried.sites.iter().any(|(_, tried)| matches!(tried.intent, Intent::Expire));
    if !is_expiry {
        let repeated: Vec<(Member, Changeset)> =
            tried.sites.iter().map(|(member, tried)| (member.clone(), tried.staged.repeated.clone())).collect();
        check_their_runs_are_decided(&repeated)?;
    }
    let prepare_at = |member: Member, TriedIntent { staged, .. }| async move {
        let edits = &staged.staging.changeset;
        workflow::prepare(&member.session, edits, staged.selection, window, Some(staged.read)).await
    };
    let prepared = Box::pin(tried.then(prepare_at)).await;
    let mut plan = if is_expiry && prepared.spread.is_fleet() {
        FleetPlan::of_what_can_be_sent(prepared)
    } else {
        FleetPlan::of_whole(prepared)?
    };
    plan.notes.splice(..0, notes);
    plan.shortfalls = shortfalls;
    for (member, prepared) in plan.parts.iter().chain(&plan.idle) {
        if !prepared.merged.held.is_empty() {
            plan.shortfalls.push((member.name.to_string(), DONE_BY_A_WAITING_RUN.to_owned()));
        }
    }
    Ok(plan)
}

/// Of the staged edits that `pick` chooses. Without a `window`, edits that a run left over bring that of their run.
pub async fn prepare_staged(
    fleet: Fleet<()>,
    pick: impl Fn(&Site, &Edit) -> bool,
    window: Option<SignedDuration>,
    early: Option<&EarlyRead>,
) -> Result<FleetPlan, Failure> {
    let pick = &pick;
    let choose_at =
        |member: Member, ()| async move { Ok(member.workspace.staged()?.only(|edit| pick(&member.name.site, edit))) };
    let chosen = fleet.then(choose_at).await;
    let everywhere: Changeset = chosen.sites.iter().flat_map(|(_, edits)| edits.edits().cloned()).collect();
    check_their_runs_are_decided(&chosen.sites)?;
    let window = window.or(everywhere.terms().window);
    let prepare_at = |member: Member, edits: Changeset| async move {
        let read = match early {
            Some(early) => early.for_edits(&edits)?,
            None => None,
        };
        workflow::prepare(&member.session, &edits, EditSource::Staged, window, read).await
    };
    FleetPlan::of_whole(Box::pin(chosen.then(prepare_at)).await)
}

/// Refuses to finish a run that still waits. Each half would have a timer of its own, and keeping only the second could
/// leave neither the old rule nor the new one.
fn check_their_runs_are_decided(chosen: &[(Member, Changeset)]) -> Result<(), Failure> {
    for (member, edits) in chosen {
        let mut runs: Vec<&UnfinishedRun> = edits.edits().filter_map(|edit| edit.provenance.unfinished_run()).collect();
        runs.retain(|run| run.terms.window.is_some());
        runs.dedup_by_key(|run| run.id);
        if let Some(run) = runs.into_iter().find(|run| is_waiting(run, member)) {
            let name = RunName::of(run.id, run.fleet);
            return Err(Failure::refused(format!(
                "these edits are the rest of run {name}, whose timer is still running. First run confirm {name} to \
                 keep what it has changed so far, or confirm {name} --revert to take that back. Use the same account and \
                 region flags"
            )));
        }
    }
    Ok(())
}

/// A run over many sites may wait only at sites that the command's flags leave out.
fn is_waiting(run: &UnfinishedRun, member: &Member) -> bool {
    let Some(id) = run.fleet else {
        let recent = member.workspace.ledger(member.session.now().wall);
        return recent.waiting().any(|waiting| waiting.id == run.id);
    };
    let whole = member.session.options.folders().fleet_runs().read(id);
    whole.is_ok_and(|whole| whole.site_runs().any(|part| part.revert_due().is_some()))
}
