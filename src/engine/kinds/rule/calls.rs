//! Turns changes of rules into batched calls, each saying what it needs and gives.

use std::collections::BTreeMap;

use super::{RuleOp, fit, overlap};
use crate::analysis::ReviewContext;
use crate::engine::plan::{CallPhase, tag_calls};
use crate::engine::{ApiRequest, Call, Change, Plan, Precondition};
use crate::model::{Direction, GroupId, LiveRule, Peer, Rule, Snapshot, Tags};

/// The size at which AWS's own controller batches.
const RULES_PER_CALL: usize = 1000;

/// When a rule may be changed with one Modify, and not with an Authorize and a Revoke.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InPlace {
    WhereSafe,
    OnlyToWiden,
}

/// A change of a rule that keeps its ID.
#[derive(Clone, Debug)]
pub struct Rewrite {
    pub before: LiveRule,
    pub after: Rule,
}

impl Rewrite {
    /// Tags go in calls of their own.
    pub fn without_retagging(&self) -> RuleOp {
        RuleOp::Update { before: self.before.clone(), after: self.after.tagged(self.before.rule.tags.clone()) }
    }
}

/// What changes the access of one group in one direction.
#[derive(Default)]
pub struct RuleWork {
    /// Modifications that take nothing away, and that the early removals count on.
    pub widenings: Vec<Rewrite>,
    pub early_removals: Vec<LiveRule>,
    pub additions: Vec<Rule>,
    pub modifications: Vec<Rewrite>,
    pub removals: Vec<LiveRule>,
}

impl RuleWork {
    /// Makes some modifications as an addition and a removal instead.
    pub fn split_those(&mut self, should_split: impl Fn(&Rewrite) -> bool) {
        for Rewrite { before, after } in self.modifications.extract_if(.., |rewrite| should_split(rewrite)) {
            self.additions.push(after.tagged(after.tags.settable()));
            self.removals.push(before);
        }
    }
}

pub type WorkByGroup = BTreeMap<(GroupId, Direction), RuleWork>;

/// Modify cannot change the direction or the kind of peer, and cannot name another account.
pub fn can_modify(before: &Rule, after: &Rule) -> bool {
    before.is_readable()
        && before.key.direction == after.key.direction
        && before.key.peer.kind() == after.key.peer.kind()
        && (after.peer_account.is_none() || before.key.peer == after.key.peer)
}

pub fn calls<'a>(
    changes: impl Iterator<Item = &'a Change>,
    in_place: InPlace,
    snapshot: &Snapshot,
    review_context: &ReviewContext,
    plan: &mut Plan,
) {
    let mut works = WorkByGroup::new();
    let mut relabelled: BTreeMap<&GroupId, Vec<Rewrite>> = BTreeMap::new();
    for (group, op) in changes.filter_map(Change::rule_op) {
        let slot = |rule: &Rule| (group.clone(), rule.key.direction);
        match op.clone() {
            RuleOp::Add(rule) => works.entry(slot(&rule)).or_default().additions.push(rule),
            RuleOp::Remove(live) => works.entry(slot(&live.rule)).or_default().removals.push(live),
            RuleOp::Update { before, after } if before.rule.key == after.key => {
                relabelled.entry(group).or_default().push(Rewrite { before, after });
            }
            RuleOp::Update { before, after } if can_modify(&before.rule, &after) => {
                works.entry(slot(&after)).or_default().modifications.push(Rewrite { before, after });
            }
            RuleOp::Update { before, after } => {
                works.entry(slot(&after)).or_default().additions.push(after.tagged(after.tags.settable()));
                works.entry(slot(&before.rule)).or_default().removals.push(before);
            }
        }
    }
    overlap::split_entangled(&mut works);
    if in_place == InPlace::OnlyToWiden {
        for work in works.values_mut() {
            work.split_those(|rewrite| !overlap::only_widens(rewrite));
        }
    }
    fit::within_quotas(&mut works, plan, snapshot, review_context);

    let mut modified: BTreeMap<&GroupId, Vec<Rewrite>> = BTreeMap::new();
    for ((group, direction), work) in &works {
        plan.calls.extend(additions_and_removals(group, *direction, work));
        modified.entry(group).or_default().extend(work.modifications.iter().cloned());
    }
    for (group, rewrites) in &modified {
        for call in batches(ApiRequest::Modify, CallPhase::Adjust, group, without_retagging(rewrites)) {
            plan.calls.push(call.needing([Precondition::Room((*group).into())]).in_step());
        }
    }
    for (group, rewrites) in &relabelled {
        descriptions(group, rewrites, plan);
    }
    for (group, rewrites) in modified.iter().chain(&relabelled) {
        plan.calls.extend(rewrites.iter().flat_map(|rewrite| rule_tags(group, rewrite)));
    }
}

/// The calls for all of the work but its ordinary modifications, which both directions share.
fn additions_and_removals(group: &GroupId, direction: Direction, work: &RuleWork) -> Vec<Call> {
    let room = Precondition::Room(group.into());
    let widened = Precondition::Widened(group.clone());
    let removals = |rules: &[LiveRule]| rules.iter().cloned().map(RuleOp::Remove).collect();
    let mut calls = Vec::new();

    for call in batches(ApiRequest::Revoke(direction), CallPhase::MakeRoom, group, removals(&work.early_removals)) {
        calls.push(call.needing([widened.clone()]).giving([room.clone()]));
    }
    for call in batches(ApiRequest::Modify, CallPhase::Widen, group, without_retagging(&work.widenings)) {
        calls.push(call.giving([widened.clone(), Precondition::Granted]));
    }
    calls.extend(work.widenings.iter().flat_map(|rewrite| rule_tags(group, rewrite)));

    // EC2 takes one set of tags for each call.
    let mut by_tags: BTreeMap<&Tags, Vec<&Rule>> = BTreeMap::new();
    for rule in &work.additions {
        by_tags.entry(&rule.tags).or_default().push(rule);
    }
    for mut rules in by_tags.into_values() {
        rules.sort_by_key(|rule| &rule.key);
        let additions = rules.into_iter().cloned().map(RuleOp::Add).collect();
        for call in batches(ApiRequest::Authorize(direction), CallPhase::Grant, group, additions) {
            calls.push(call.needing([room.clone()]).in_step());
        }
    }

    for call in batches(ApiRequest::Revoke(direction), CallPhase::Withdraw, group, removals(&work.removals)) {
        calls.push(call.in_step());
    }
    calls
}

fn without_retagging<'a>(rewrites: impl IntoIterator<Item = &'a Rewrite>) -> Vec<RuleOp> {
    rewrites.into_iter().map(Rewrite::without_retagging).collect()
}

/// A call that takes away a rule lets go of the group or list that it names, and of its own group.
fn batches(request: ApiRequest, phase: CallPhase, group: &GroupId, ops: Vec<RuleOp>) -> Vec<Call> {
    let mut calls = Vec::new();
    for batch in ops.chunks(RULES_PER_CALL) {
        let effects = batch.iter().map(|op| Change::of_rule(group, op.clone())).collect();
        let named = batch.iter().filter_map(|op| op.departure()?.rule.key.peer.resource());
        let released = named.chain([group.into()]).map(Precondition::Released);
        calls.push(Call::new(request, phase, effects).giving(released));
    }
    calls
}

/// Naming a CIDR rule by its properties cannot relabel a rule that someone has changed meanwhile.
fn descriptions(group: &GroupId, rewrites: &[Rewrite], plan: &mut Plan) {
    for direction in Direction::BOTH {
        let mut by_properties = Vec::new();
        let mut by_id = Vec::new();
        for rewrite in rewrites {
            let Rewrite { before, after } = rewrite;
            if after.key.direction != direction || before.rule.description == after.description {
                continue;
            }
            if matches!(after.key.peer, Peer::Net(_)) && !before.has_host_bits {
                by_properties.push(rewrite.without_retagging());
            } else {
                by_id.push(rewrite.without_retagging());
            }
        }
        plan.calls.extend(batches(ApiRequest::DescribeByProperties(direction), CallPhase::Label, group, by_properties));
        plan.calls.extend(batches(ApiRequest::DescribeById(direction), CallPhase::Label, group, by_id));
    }
}

/// A change of expiry can make the cover that a removal relies on.
fn rule_tags(group: &GroupId, Rewrite { before, after }: &Rewrite) -> impl Iterator<Item = Call> {
    let effect = |old, new| {
        let before = LiveRule { rule: after.tagged(old), ..before.clone() };
        Change::of_rule(group, RuleOp::Update { before, after: after.tagged(new) })
    };
    let moves_expiry = before.rule.tags.expiry() != after.tags.expiry();
    tag_calls(&before.rule.tags, &after.tags, effect)
        .into_iter()
        .map(move |call| if moves_expiry { call.giving([Precondition::Adjusted]) } else { call })
}
