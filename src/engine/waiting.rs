//! Finds the parts of a request that hold only because of a run that waits to be kept.
//!
//! Such a part needs no edit now, so it would pass for done, and then the run's revert would undo it. To find out,
//! the request is staged once more, against the state that the revert would leave.

use std::collections::BTreeMap;

use super::reversal::reversal;
use super::{Change, Changeset, Intent, Landed, StagingContext, StagingResult};
use crate::model::text::some_of;
use crate::model::{Problem, RunId, refuse};

/// What to do about a request that a revert would undo in part.
enum IfReverted {
    Refuse,
    /// Files and sources are applied again and again, so one rule in doubt must not hold up the rest.
    GoOnAndReport,
    /// The request names no state that should hold afterwards.
    Ignore,
}

/// Returns a message for each waiting run whose revert would undo a part of the request, or refuses the request.
/// `staging` has those for the runs of colleagues already, since this machine cannot work out their reverts.
pub fn undone_by_reverts(
    intent: &Intent,
    basis: StagingContext,
    staging: &StagingResult,
) -> Result<Vec<String>, Problem> {
    let if_reverted = if_reverted(intent);
    if matches!(if_reverted, IfReverted::Ignore) {
        return Ok(Vec::new());
    }
    let mut runs: BTreeMap<RunId, Vec<Landed>> = BTreeMap::new();
    for (run, change) in &basis.own.waiting {
        runs.entry(*run).or_default().push(Landed { change: change.clone(), rule_id: None });
    }

    let mut messages = staging.shortfalls.clone();
    // Only the colleague can keep that run, so a refusal would hold up the rest of an emergency change for nothing.
    let has_more_to_do = !staging.delta.added.is_empty() || matches!(intent, Intent::WhereThereAreAcls(..));
    if let (IfReverted::Refuse, Some(message)) = (&if_reverted, messages.first())
        && !has_more_to_do
    {
        refuse!("{message}");
    }
    for (run, landed) in &runs {
        let parts = parts_done_by(landed, intent, basis, &staging.changeset);
        if parts.is_empty() {
            continue;
        }
        let message = format!(
            "{} {} already as you want, but only because of run {run}. That run will be reverted unless you keep \
             it. Keep it with confirm, or repeat this command after the revert",
            some_of(&parts, 3),
            if parts.len() == 1 { "is" } else { "are" }
        );
        if matches!(if_reverted, IfReverted::Refuse) {
            refuse!("{message}");
        }
        messages.push(message);
    }
    Ok(messages)
}

/// Names what the intent would have to change if `landed` were reverted, and for which no edit is staged.
fn parts_done_by(landed: &[Landed], intent: &Intent, basis: StagingContext, staged: &Changeset) -> Vec<String> {
    let reverted = reversal(landed, basis.snapshot, basis.now).projected(basis.snapshot);
    let nothing = Changeset::default();
    let Ok(needed) = intent.stage_on(StagingContext { snapshot: &reverted, staged: &nothing, ..basis }) else {
        return Vec::new();
    };

    let mut parts = Vec::new();
    for change in needed.changeset.changes() {
        let is_done_by_the_run = landed.iter().any(|landed| landed.change.clashes_with(change));
        // An edit that is staged gets a review, which speaks of the run.
        let is_staged = staged.of(change.resource()).iter().any(|edit| edit.change.clashes_with(change));
        if is_done_by_the_run && !is_staged {
            parts.push(format!("{}: {}", basis.snapshot.label_of(&change.resource()), subject(change)));
        }
    }
    parts
}

fn if_reverted(intent: &Intent) -> IfReverted {
    match intent {
        Intent::Add { .. }
        | Intent::Admit(_)
        | Intent::Edit(..)
        | Intent::Resemble(_)
        | Intent::Compact { .. }
        | Intent::TagGroup { .. }
        | Intent::Waive(_)
        | Intent::Copy { .. }
        | Intent::RemoveLines { .. }
        | Intent::RemoveMatching(_)
        | Intent::Replace { .. }
        | Intent::EditList { .. }
        | Intent::Attach { .. }
        | Intent::Isolate { .. }
        | Intent::Release(_)
        | Intent::Block { .. }
        | Intent::Unblock { .. }
        | Intent::WhereThereAreAcls(..) => IfReverted::Refuse,
        Intent::Import(_) | Intent::Follow(_) => IfReverted::GoOnAndReport,
        _ => IfReverted::Ignore,
    }
}

fn subject(change: &Change) -> String {
    match change {
        Change::Attachment(_) => "the set of groups".to_owned(),
        Change::Rule(_) | Change::Group(_) | Change::List(_) | Change::Acl(_) | Change::Mark(_) => change.subject(),
    }
}
