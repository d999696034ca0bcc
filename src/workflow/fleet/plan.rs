//! Staging one intent at many sites, and the one plan that their edits make.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::{Fleet, Member, Miss};
use crate::analysis::Severity;
use crate::analysis::query::unknown_everywhere;
use crate::engine::{Changeset, Delta, Edit, EditId, Intent};
use crate::model::{Failure, FailureKind, Site};
use crate::rollout::{self, Prepared, Selection};
use crate::workflow::{self, Destination, Staged};

const NOT_ALL: &str = "not every site could be read and checked, so nothing was sent";

#[derive(Clone, Debug, Default)]
pub struct FleetPlan {
    /// The sites with edits, in the order of sending.
    pub parts: Vec<(Member, Prepared)>,
    /// The sites without edits. The request may still make staged edits obsolete there.
    pub idle: Vec<(Member, Prepared)>,
    /// Of whatever needed no edit, each with its site.
    pub notes: Vec<(String, String)>,
}

impl FleetPlan {
    pub(super) fn of(sites: Vec<(Member, Prepared)>) -> Self {
        let (idle, parts): (Vec<_>, Vec<_>) =
            sites.into_iter().partition(|(_, prepared)| prepared.merged.changeset.is_empty());
        let notes = idle.iter().flat_map(|(member, prepared)| {
            prepared.merged.notes.iter().map(|note| (member.name.to_string(), note.clone()))
        });
        Self { notes: notes.collect(), parts, idle }
    }

    pub fn plans(&self) -> impl Iterator<Item = &Prepared> {
        self.parts.iter().map(|(_, prepared)| prepared)
    }

    pub fn digest(&self) -> String {
        rollout::joint_digest(self.plans().map(|prepared| (&prepared.site, prepared.digest())))
    }

    pub fn has(&self, severity: Severity) -> bool {
        self.plans().any(|prepared| prepared.assessment.has(severity))
    }

    /// What stands in the way whatever the user says.
    pub fn check(&self, expected_digest: Option<&str>) -> Result<(), Failure> {
        self.parts
            .iter()
            .try_for_each(|(member, prepared)| prepared.check(None).map_err(|failure| member.blame(failure)))?;
        rollout::check_digest(&self.digest(), expected_digest)
    }

    pub fn check_writable(&self) -> Result<(), Failure> {
        self.parts.iter().try_for_each(|(member, _)| {
            let advice = |failure| {
                Failure::refused(format!("{failure}. To change only the other sites, choose those with --accounts"))
            };
            member.workspace.write_access().map(drop).map_err(|failure| {
                member.blame(if member.session.options.read_only { failure } else { advice(failure) })
            })
        })
    }
}

/// The same intent for every site.
pub async fn with_intent(fleet: Fleet<()>, intent: &Intent) -> Result<Fleet<Intent>, Failure> {
    let my_ip = match fleet.sites.first().filter(|_| intent.needs_my_ip()) {
        Some((member, ())) => Some(member.session.my_ip().await?),
        None => None,
    };
    let intent = intent.clone().spanning_sites(my_ip);
    Ok(fleet.filter_map(|_, ()| Some(intent.clone())))
}

/// It saves nothing. A name that no site has is refused, and so is the whole if any site refuses it.
async fn try_at_each(
    fleet: Fleet<Intent>,
    destination: Destination,
    window: Option<SignedDuration>,
) -> Result<Fleet<(Intent, Staged)>, Failure> {
    let tried = fleet
        .then(|member, intent| async move {
            let wants = intent.wants(&Changeset::default()).with_revert_if(window.is_some());
            let staged = workflow::stage(&member.session, &intent, &wants, destination, async { Ok(()) }).await?;
            Ok((intent, staged))
        })
        .await;
    let is_refusal = |miss: &&Miss| miss.failure.kind == FailureKind::Refused;
    Miss::any(&tried.missed.iter().filter(is_refusal).cloned().collect::<Vec<_>>(), "nothing was staged")?;
    let unknown = |(member, (intent, staged)): &(Member, (Intent, Staged))| {
        intent.unknown_names(&staged.read.snapshot, &staged.policy, member.session.now().wall)
    };
    match unknown_everywhere(tried.sites.iter().map(unknown)).first() {
        Some(unknown) => Err(Failure::refused(format!("at every site that was read, {unknown}"))),
        None => Ok(tried),
    }
}

/// Stages into the draft of every site that can be read.
pub async fn stage(fleet: Fleet<Intent>) -> Result<Fleet<Staged>, Failure> {
    let tried = try_at_each(fleet, Destination::Trial, None).await?;
    Ok(
        tried
            .then(|member, (_, staged)| async move {
                Ok(member.workspace.scope.draft().save(&staged.to_save).map(|_| staged)?)
            })
            .await,
    )
}

/// The edits, at any site, that these words name. `None` if there are no words.
pub fn named_edits(fleet: &Fleet<()>, words: &[String]) -> Result<Option<BTreeSet<EditId>>, Failure> {
    let drafts = fleet.sites.iter().filter_map(|(member, ())| member.workspace.staged().ok());
    let all = || Changeset::from_iter(drafts.flat_map(|draft| Vec::from_iter(draft.edits().cloned())));
    Ok((!words.is_empty()).then(|| all().named(words)).transpose()?)
}

/// Returns how many edits each site lost, and how many it has left.
pub async fn discard(fleet: Fleet<()>, goes: impl Fn(&Edit) -> bool) -> Fleet<(usize, usize)> {
    let goes = &goes;
    fleet
        .then(|member, ()| async move {
            let staged = member.workspace.staged()?;
            let delta = Delta::between(&staged, &staged.without(goes));
            Ok((delta.removed.len(), member.workspace.scope.draft().save(&delta)?.changeset.len()))
        })
        .await
}

pub async fn prepare_alone(fleet: Fleet<Intent>, window: Option<SignedDuration>) -> Result<FleetPlan, Failure> {
    let tried = try_at_each(fleet, Destination::Alone, window).await?;
    let notes = tried.notes(|(_, staged)| &staged.staging.notes);
    let prepared = tried.then(|member, (_, Staged { staging, read, selection, .. })| async move {
        workflow::prepare(&member.session, &staging.changeset, selection, window, Some(read)).await
    });
    let plan = FleetPlan::of(prepared.await.whole(NOT_ALL)?);
    Ok(FleetPlan { notes: [notes, plan.notes].concat(), ..plan })
}

/// Of the staged edits that `pick` chooses.
pub async fn prepare_staged(
    fleet: Fleet<()>,
    pick: impl Fn(&Site, &Edit) -> bool,
    window: Option<SignedDuration>,
) -> Result<FleetPlan, Failure> {
    let pick = &pick;
    let prepared = fleet.then(|member, ()| async move {
        let edits = member.workspace.staged()?.only(|edit| pick(&member.name.site, edit));
        workflow::prepare(&member.session, &edits, Selection::Staged, window, None).await
    });
    Ok(FleetPlan::of(prepared.await.whole(NOT_ALL)?))
}
