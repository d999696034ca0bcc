//! Refuses a request that holds only because of a run that waits to be kept.
//!
//! Such a request needs no edit now, so it would pass for done, and then the run's revert would undo it. To find out,
//! the request is staged once more, against the state that the revert would leave.

use std::collections::BTreeMap;

use super::reversal::reversal;
use super::{Change, Changeset, Intent, Landed, StagingContext};
use crate::model::{Problem, RunId, refuse};

/// `staged` is all that is staged once the intent is.
pub fn check_outlasts_reverts(intent: &Intent, basis: StagingContext, staged: &Changeset) -> Result<(), Problem> {
    if !asks_for_a_state(intent) {
        return Ok(());
    }
    let mut runs: BTreeMap<RunId, Vec<Landed>> = BTreeMap::new();
    for (run, change) in &basis.own.waiting {
        runs.entry(*run).or_default().push(Landed { change: change.clone(), rule_id: None });
    }

    for (run, landed) in &runs {
        let reverted = reversal(landed, basis.snapshot, basis.now).projected(basis.snapshot);
        let nothing = Changeset::default();
        let Ok(needed) = intent.stage_on(StagingContext { snapshot: &reverted, staged: &nothing, ..basis }) else {
            continue;
        };

        for change in needed.changeset.changes() {
            let is_done_by_the_run = landed.iter().any(|landed| landed.change.clashes_with(change));
            // An edit that is staged gets a review, which speaks of the run.
            let is_staged = staged.of(change.resource()).iter().any(|edit| edit.change.clashes_with(change));
            if is_done_by_the_run && !is_staged {
                refuse!(
                    "{}: {} is as you ask only because of run {run}, which will be reverted unless you keep it. \
                     Keep that run with confirm, in the same account and region, or repeat this command after the revert",
                    basis.snapshot.label_of(&change.resource()),
                    subject(change)
                );
            }
        }
    }
    Ok(())
}

/// Whether the user names what is to be there, or gone. Files, sources and `expire` are left out, because they are
/// applied again and again, and one rule in doubt must not hold up the rest.
fn asks_for_a_state(intent: &Intent) -> bool {
    matches!(
        intent,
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
            | Intent::Block { .. }
            | Intent::Unblock { .. }
            | Intent::WhereThereAreAcls(..)
    )
}

fn subject(change: &Change) -> String {
    match change {
        Change::Attachment(_) => "the set of groups".to_owned(),
        Change::Rule(_) | Change::Group(_) | Change::List(_) | Change::Acl(_) => change.subject(),
    }
}
