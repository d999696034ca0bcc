//! Turns a changeset into ordered, batched calls.
//!
//! Across the whole plan, what adds access comes before what removes it. So traffic that is allowed before
//! and after is allowed between any two calls, except where [`Plan::gaps`] says otherwise.

mod call;
mod fit;
mod overlap;

use std::collections::BTreeMap;

pub use call::{Call, Request, Rewrite};

use super::{Change, Changeset};
use crate::analysis::Policy;
use crate::model::{Direction, Group, GroupId, LiveRule, Peer, Rule, Snapshot, Tags};

/// The size at which AWS's own controller batches.
const RULES_PER_CALL: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub calls: Vec<Call>,
    /// Rules that a full group forces out before whatever replaces them is in.
    pub gaps: Vec<(GroupId, Rule)>,
    /// Groups that briefly hold more rules than the assumed quota.
    pub tight: Vec<(GroupId, Direction)>,
    /// How many edits wait for a new group's ID.
    pub deferred: usize,
}

/// What changes the access of one group in one direction.
#[derive(Default)]
struct Work {
    early_removals: Vec<LiveRule>,
    additions: Vec<Rule>,
    modifications: Vec<Rewrite>,
    removals: Vec<LiveRule>,
}

impl Work {
    /// Makes a modification as an addition and a removal instead.
    fn split(&mut self, rewrite: Rewrite) {
        self.additions.push(rewrite.after.tagged(rewrite.after.tags.settable()));
        self.removals.push(rewrite.before);
    }

    fn split_those(&mut self, should_split: impl Fn(&Rewrite) -> bool) {
        let (split, kept): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.modifications).into_iter().partition(should_split);
        self.modifications = kept;
        split.into_iter().for_each(|rewrite| self.split(rewrite));
    }
}

type Works = BTreeMap<(GroupId, Direction), Work>;

impl Plan {
    /// The changeset must have been merged with this snapshot.
    pub fn new(changeset: &Changeset, snapshot: &Snapshot, policy: &Policy) -> Self {
        let mut plan = Plan::default();
        let mut works = Works::new();
        let mut relabelled: BTreeMap<&GroupId, Vec<Rewrite>> = BTreeMap::new();
        let (mut group_tag_calls, mut deleted) = (Vec::new(), Vec::new());
        for edit in changeset.edits() {
            if edit.awaits_group() {
                plan.deferred += 1;
                continue;
            }
            let group = &edit.group;
            let slot = |rule: &Rule| (group.clone(), rule.key.direction);
            match edit.change.clone() {
                Change::Add(rule) => works.entry(slot(&rule)).or_default().additions.push(rule),
                Change::Remove(live) => works.entry(slot(&live.rule)).or_default().removals.push(live),
                Change::Update { before, after } if before.rule.key == after.key => {
                    relabelled.entry(group).or_default().push(Rewrite { before, after });
                }
                Change::Update { before, after } if can_modify(&before.rule, &after) => {
                    works.entry(slot(&after)).or_default().modifications.push(Rewrite { before, after });
                }
                Change::Update { before, after } => {
                    works.entry(slot(&after)).or_default().additions.push(after.tagged(after.tags.settable()));
                    works.entry(slot(&before.rule)).or_default().removals.push(before);
                }
                Change::CreateGroup(new) => plan.push(group, Request::CreateGroup(new)),
                Change::DeleteGroup(image) => deleted.push(*image),
                Change::TagGroup { before, after } => {
                    let effect = |before, after| Change::TagGroup { before, after };
                    group_tag_calls
                        .extend(tag_requests(group.as_str(), &before, &after, effect).map(|request| (group, request)));
                }
            }
        }
        overlap::split_entangled(&mut works);
        fit::within_quotas(&mut works, &mut plan, snapshot, policy);

        plan.push_revokes(&works, |work| &work.early_removals);
        plan.push_authorizes(&works);
        let mut modified: BTreeMap<&GroupId, Vec<Rewrite>> = BTreeMap::new();
        for ((group, _), work) in &works {
            modified.entry(group).or_default().extend(work.modifications.iter().cloned());
        }
        for (group, rewrites) in &modified {
            let keeping_tags: Vec<Rewrite> = rewrites.iter().map(without_retagging).collect();
            keeping_tags.chunks(RULES_PER_CALL).for_each(|batch| plan.push(group, Request::Modify(batch.to_vec())));
        }
        relabelled.iter().for_each(|(group, rewrites)| plan.push_descriptions(group, rewrites));
        for (group, rewrites) in modified.iter().chain(&relabelled) {
            rewrites.iter().for_each(|rewrite| plan.push_rule_tags(group, rewrite));
        }
        group_tag_calls.into_iter().for_each(|(group, request)| plan.push(group, request));
        plan.push_revokes(&works, |work| &work.removals);
        for group in deletion_order(deleted) {
            plan.push(&group.id.clone(), Request::DeleteGroup(Box::new(group)));
        }
        plan
    }

    fn push(&mut self, group: &GroupId, request: Request) {
        self.calls.push(Call { group: group.clone(), request });
    }

    fn push_revokes(&mut self, works: &Works, which: impl Fn(&Work) -> &Vec<LiveRule>) {
        for ((group, direction), work) in works {
            which(work)
                .chunks(RULES_PER_CALL)
                .for_each(|batch| self.push(group, Request::Revoke(*direction, batch.to_vec())));
        }
    }

    fn push_authorizes(&mut self, works: &Works) {
        for ((group, direction), work) in works {
            let mut by_tags: BTreeMap<&Tags, Vec<Rule>> = BTreeMap::new();
            work.additions.iter().for_each(|rule| by_tags.entry(&rule.tags).or_default().push(rule.clone()));
            for (tags, mut rules) in by_tags {
                rules.sort_by(|a, b| a.key.cmp(&b.key));
                for batch in rules.chunks(RULES_PER_CALL) {
                    self.push(
                        group,
                        Request::Authorize { direction: *direction, rules: batch.to_vec(), tags: tags.clone() },
                    );
                }
            }
        }
    }

    /// Naming a CIDR rule by its properties cannot relabel a rule that someone has changed meanwhile.
    fn push_descriptions(&mut self, group: &GroupId, rewrites: &[Rewrite]) {
        for direction in Direction::BOTH {
            let (by_properties, by_id): (Vec<_>, Vec<_>) = rewrites
                .iter()
                .filter(|rewrite| {
                    rewrite.after.key.direction == direction
                        && rewrite.before.rule.description != rewrite.after.description
                })
                .map(without_retagging)
                .partition(|rewrite| matches!(rewrite.after.key.peer, Peer::Net(_)) && !rewrite.before.has_host_bits);
            for batch in by_properties.chunks(RULES_PER_CALL) {
                self.push(group, Request::DescribeByProperties(direction, batch.to_vec()));
            }
            by_id
                .chunks(RULES_PER_CALL)
                .for_each(|batch| self.push(group, Request::DescribeById(direction, batch.to_vec())));
        }
    }

    fn push_rule_tags(&mut self, group: &GroupId, Rewrite { before, after }: &Rewrite) {
        let effect = |old, new| Change::Update {
            before: LiveRule::new(before.id.clone(), after.tagged(old)),
            after: after.tagged(new),
        };
        tag_requests(&before.id.to_string(), &before.rule.tags, &after.tags, effect)
            .for_each(|request| self.push(group, request));
    }
}

/// Modify cannot change the direction or the kind of peer, and cannot name another account.
fn can_modify(before: &Rule, after: &Rule) -> bool {
    before.is_readable()
        && before.key.direction == after.key.direction
        && before.key.peer.kind() == after.key.peer.kind()
        && (after.peer_account.is_none() || before.key.peer == after.key.peer)
}

fn without_retagging(rewrite: &Rewrite) -> Rewrite {
    Rewrite { before: rewrite.before.clone(), after: rewrite.after.tagged(rewrite.before.rule.tags.clone()) }
}

fn tag_requests(
    resource: &str,
    before: &Tags,
    after: &Tags,
    effect: impl Fn(Tags, Tags) -> Change,
) -> impl Iterator<Item = Request> {
    let differing = before.differing_keys(after);
    let keys: Vec<String> =
        differing.iter().filter(|key| after.get(key).is_none()).map(|key| (*key).to_owned()).collect();
    let tags: Tags = after.iter().filter(|(key, _)| differing.contains(key)).collect();
    // Removing comes first, so that a resource at its limit of tags has room.
    let between: Tags = before.iter().filter(|(key, _)| after.get(key).is_some()).collect();
    let remove = (!keys.is_empty()).then(|| Request::RemoveTags {
        resource: resource.to_owned(),
        keys,
        effect: Box::new(effect(before.clone(), between.clone())),
    });
    let set = (!tags.is_empty()).then(|| Request::SetTags {
        resource: resource.to_owned(),
        tags,
        effect: Box::new(effect(between, after.clone())),
    });
    remove.into_iter().chain(set)
}

/// A group goes only after the groups that refer to it.
fn deletion_order(mut groups: Vec<Group>) -> Vec<Group> {
    let mut ordered = Vec::new();
    while !groups.is_empty() {
        let is_held = |group: &Group| {
            groups.iter().any(|other| {
                other.id != group.id && other.plain_rules().any(|rule| rule.key.peer.group() == Some(&group.id))
            })
        };
        ordered.push(groups.remove(groups.iter().position(|group| !is_held(group)).unwrap_or(0)));
    }
    ordered
}
