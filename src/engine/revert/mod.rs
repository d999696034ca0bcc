//! Plans the revert of a run. Nobody is there to ask, so where an undo would ask the user, a revert takes the safe side.
//!
//! It starts from the reverse of the whole run. [`obstacles`] leaves out what cannot be done, and [`reliance`] keeps
//! whatever traffic from before the run now relies on. [`forecast`] tells the run's review what to expect.

mod builder;
mod forecast;
mod obstacles;
mod reliance;

use std::collections::BTreeSet;

use builder::RevertBuilder;
pub use forecast::{RevertForecast, foresee, is_about_the_revert};
use jiff::Timestamp;
use reliance::Baseline;

use super::reversal::reversal;
use super::{Change, Changeset, IdBinding, Lag, Landed, ReadSet, merge};
use crate::analysis::access::Unconfirmed;
use crate::analysis::access_path::AccessPart;
use crate::analysis::{ReviewContext, quota};
use crate::model::{Dataset, GroupId, ResourceId, Rule, RuleId, Snapshot};

/// What the journals tell of a run that is to be reverted.
#[derive(Clone, Debug, Default)]
pub struct RunToRevert {
    /// When the run began. Every attempt gives its edits this date, so that a list that it makes has the same token.
    pub started: Timestamp,
    pub landed: Vec<Landed>,
    pub forecast: RevertForecast,
    /// The run's groups and lists that were deleted since and made again.
    pub remade: Vec<IdBinding>,
    /// What earlier attempts have taken back already.
    pub taken_back: Vec<Landed>,
    /// What AWS keeps refusing, and why.
    pub refused: Vec<(Change, String)>,
    /// What later runs did, each after a review of its own.
    pub since: Vec<Change>,
    /// What the reverts of earlier runs did meanwhile.
    pub reverted_since: Vec<Change>,
    /// The rules that this machine made since, in reverts too.
    pub own_rule_ids_since: Vec<RuleId>,
}

/// As much of a revert as can be done.
#[derive(Clone, Debug)]
pub struct RevertPlan {
    pub edits: Changeset,
    /// What is left as it is, and why.
    pub skipped: Vec<String>,
    /// Where the revert lacks room, or takes room that the revert of a later run may need.
    pub lacks_room: BTreeSet<ResourceId>,
}

impl RunToRevert {
    /// The reverse of all that earlier attempts have not taken back.
    fn reversal(&self, snapshot: &Snapshot) -> Changeset {
        let mut edits = reversal(&self.landed, snapshot, self.started);
        for binding in &self.remade {
            edits = edits.bound(binding);
        }
        edits.left_after(&self.taken_back)
    }

    /// What must be read to plan the revert.
    pub fn read_set(&self) -> ReadSet {
        let mut read_set = ReadSet::to_check(&self.reversal(&Snapshot::default())).with_revert();
        // Only a verdict needs those, and a revert must not wait for them.
        read_set.datasets.remove(&Dataset::PeerGroups);
        for part in &self.forecast.relied {
            match part {
                AccessPart::Rule { group, rule } => {
                    read_set.add_id(group);
                    read_set.add_peer(&rule.key.peer);
                }
                AccessPart::Attachment { group, .. } => read_set.add_id(group),
                // The list is the peer of one of those rules, and the reversal reads its own ACLs.
                AccessPart::Entry { .. } | AccessPart::Deny { .. } => {}
            }
        }
        read_set
    }

    pub fn plan(&self, snapshot: &Snapshot, review_context: &ReviewContext, now: Timestamp) -> RevertPlan {
        let mut builder = self.reduce(&self.reversal(snapshot), snapshot, review_context, now);
        let contested = self.room_that_later_runs_need(&builder, review_context);
        builder.lacks_room.extend(contested);
        builder.finish()
    }

    /// Leaves out of `reversal` whatever is impossible or would cut traffic.
    fn reduce(
        &self,
        reversal: &Changeset,
        snapshot: &Snapshot,
        review_context: &ReviewContext,
        now: Timestamp,
    ) -> RevertBuilder {
        let merged = merge(reversal, snapshot);
        let baseline = Baseline::new(self, &merged.changeset, snapshot);
        let mut builder = RevertBuilder::new(&merged.changeset, snapshot);
        for conflict in &merged.conflicts {
            builder.skip(&conflict.edit, conflict.cause);
        }
        obstacles::keep_rules_of_others(&mut builder, reversal, &self.own_rule_ids_since);

        // Each step says whether it left an edit out, which can put another edit in question.
        while obstacles::skip_impossible(&mut builder, &self.refused)
            || baseline.keep_what_is_relied_on(&mut builder, review_context, now)
            || obstacles::avoid_dangers(&mut builder, &self.forecast, review_context, now)
        {}
        builder
    }

    /// The plan that counts on no rule that `read` lacks, if that is another plan. A colleague may have removed the rule.
    pub fn wary_plan(
        &self,
        read: &Snapshot,
        lag: &Lag,
        review_context: &ReviewContext,
        now: Timestamp,
    ) -> Option<RevertPlan> {
        let brought_back: Vec<&Change> = self.taken_back.iter().map(|landed| &landed.change).collect();
        let mut wary = review_context.clone();
        for (run, group, rule) in lag.unseen(read) {
            let results_in_it = |change: &&Change| {
                change.resource().group() == Some(group) && change.after().is_some_and(|after| after.key == rule.key)
            };
            if !brought_back.iter().any(results_in_it) {
                wary.unconfirmed.add_rule(group, &rule.key, Unconfirmed::Unseen(run));
            }
        }

        let wary_plan = self.plan(&lag.expected, &wary, now);
        let trusting_plan = self.plan(&lag.expected, review_context, now);
        (wary_plan.edits != trusting_plan.edits).then_some(wary_plan)
    }

    /// The resources that the revert fills so far that what later runs took out might not fit back in.
    fn room_that_later_runs_need(&self, builder: &RevertBuilder, review_context: &ReviewContext) -> Vec<ResourceId> {
        let after = builder.edits.projected(&builder.snapshot);
        let changes_since = self.since.iter().chain(&self.reverted_since);
        let removed_since: Vec<AccessPart> = changes_since.flat_map(Change::parts_removed).collect();
        let mut contested = Vec::new();
        for change in builder.edits.changes() {
            let is_contested = match change {
                Change::Rule(change) => change
                    .op
                    .arrival()
                    .is_some_and(|new| is_too_full_for(&removed_since, &change.group, new, &after, review_context)),
                Change::List(change) => removed_since
                    .iter()
                    .any(|part| matches!(part, AccessPart::Entry { list, .. } if *list == change.list)),
                Change::Group(_) | Change::Attachment(_) | Change::Acl(_) | Change::Mark(_) => false,
            };
            if is_contested {
                contested.push(change.resource());
            }
        }
        contested
    }
}

/// Whether the group's rules among `removed` would no longer fit into it, in the direction of `new`.
fn is_too_full_for(
    removed: &[AccessPart],
    id: &GroupId,
    new: &Rule,
    after: &Snapshot,
    review_context: &ReviewContext,
) -> bool {
    let mut returning = Vec::new();
    for part in removed {
        if let AccessPart::Rule { group, rule } = part
            && group == id
        {
            returning.push(rule);
        }
    }
    if returning.is_empty() {
        return false;
    }
    let Some(group) = after.group(id) else { return false };
    let needed = quota::fullest(group.plain_rules().chain(returning), new.key.direction, after);
    needed > quota::limit(group, after, review_context).rules
}
