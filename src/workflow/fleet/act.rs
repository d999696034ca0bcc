//! A failed run and the runs that finished it are one act of the user, and `undo` takes back the whole act.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::RunList;
use crate::engine::{Change, RunCause};
use crate::rollout::{Decision, Run, RunRecord};

/// After this long, sending what a run left over by a new command counts as a new decision.
const LONGEST_RETRY: SignedDuration = SignedDuration::from_hours(24);

impl RunList {
    /// The runs of the act that `run` belongs to, oldest first. Other runs may have come between them.
    pub(super) fn act_of(&self, run: &RunRecord) -> Vec<RunRecord> {
        let newest_first: Vec<&RunRecord> = self.runs().collect();
        let Some(start) = newest_first.iter().position(|other| is_same_run(other, run)) else {
            return vec![run.clone()];
        };
        let mut members = BTreeSet::from([start]);
        let mut to_visit = vec![start];
        while let Some(member) = to_visit.pop() {
            for other in 0..newest_first.len() {
                if members.contains(&other) {
                    continue;
                }
                let later = member.min(other);
                let earlier = member.max(other);
                if finishes(newest_first[later], newest_first[earlier], &newest_first[later + 1..earlier]) {
                    members.insert(other);
                    to_visit.push(other);
                }
            }
        }
        members.into_iter().rev().map(|position| newest_first[position].clone()).collect()
    }
}

/// Each site numbers its own runs, so the name alone does not tell.
pub(super) fn is_same_run(one: &RunRecord, other: &RunRecord) -> bool {
    one.id == other.id && one.started == other.started
}

/// Whether the user made `later` only to send what `earlier` had left staged.
fn finishes(later: &RunRecord, earlier: &RunRecord, between: &[&RunRecord]) -> bool {
    let is_standing = later.cause() == RunCause::User && later.decision() != Some(Decision::Reverted);
    if !is_standing || earlier.cause() == RunCause::Revert || earlier.site_runs().any(Run::revert_has_begun) {
        return false;
    }
    later.site_runs().all(|part| {
        let Some(earlier) = earlier.site_runs().find(|earlier| earlier.site == part.site) else { return false };
        part.finishes == Some(earlier.id) || is_retry_of(part, earlier, between)
    })
}

/// A repeated command does not say which run it finishes, and neither does a journal of version 1 or 2.
fn is_retry_of(run: &Run, earlier: &Run, between: &[&RunRecord]) -> bool {
    let has_another_reason = run.reason.is_some() && earlier.reason.is_some() && run.reason != earlier.reason;
    if earlier.is_complete() || has_another_reason || earlier.started.duration_until(run.started) > LONGEST_RETRY {
        return false;
    }
    let mut rest = earlier.unsent().changes;
    let runs_between = between.iter().flat_map(|record| record.site_runs()).filter(|other| other.site == run.site);
    for settled in runs_between.flat_map(Run::landed) {
        rest.retain(|unsent| !settled.change.supersedes(&unsent.change));
    }
    let was_left = |effect: &Change| rest.iter().any(|unsent| effect.repeats(&unsent.change));
    run.steps.iter().flat_map(|step| &step.effects).all(was_left)
}
