//! The three-way merge of one rule. Identity, description and each tag merge on their own.

use super::{RuleChange, RuleOp};
use crate::engine::merge::{MergeOutcome, merge_tags, three_way};
use crate::engine::{Change, Edit};
use crate::model::{EXPIRES_TAG, Group, LiveRule, Rule, Snapshot, Tags};

const CHANGED: &str = "someone has changed the rule since you staged this";

pub fn merge(change: &RuleChange, siblings: &[Edit], snapshot: &Snapshot) -> MergeOutcome {
    let peer = change.op.after().and_then(|after| after.key.peer.group());
    if peer.is_some_and(|peer| peer.is_staged() && snapshot.lacks(peer)) {
        return MergeOutcome::dead_end("the rule names a new group that is no longer staged");
    }
    let list = change.op.arrival().and_then(|after| after.key.peer.prefix_list());
    if list.is_some_and(|list| list.is_staged() && snapshot.lacks_list(list)) {
        return MergeOutcome::dead_end("the rule names a new prefix list that is no longer staged");
    }
    let group = match snapshot.group(&change.group) {
        None if snapshot.lacks(&change.group) => return MergeOutcome::dead_end("the group has been deleted"),
        Some(group) if group.rules.is_read() => group,
        _ => return MergeOutcome::Keep(Change::Rule(change.clone())),
    };
    let find = |before| find_live(before, change, siblings, group);
    match &change.op {
        RuleOp::Add(rule) => addition(rule, group),
        RuleOp::Update { before, after } => update(&before.rule, after, find(before), group),
        RuleOp::Remove(before) => match find(before) {
            None => MergeOutcome::Done,
            Some(live) if live.rule.same_as(&before.rule) => MergeOutcome::Keep(removal(live, group)),
            Some(live) => MergeOutcome::conflict(CHANGED, Some(live), [removal(live, group)]),
        },
    }
}

/// The live rule that the change starts from, found by identity or else by ID.
fn find_live<'a>(before: &LiveRule, change: &RuleChange, siblings: &[Edit], group: &'a Group) -> Option<&'a LiveRule> {
    // In a full group, one rule's ID is reused for another edit's result. The old rule is then simply gone.
    let is_reused = |live: &LiveRule| {
        let mut others = siblings.iter().filter_map(|other| other.change.rule_op()).filter(|(_, op)| **op != change.op);
        live.rule.key != before.rule.key
            && others.any(|(_, op)| op.after().is_some_and(|after| after.key == live.rule.key))
    };
    let by_id = group.rule(&before.id).filter(|live| before.id.aws_id().is_some() && !is_reused(live));
    if by_id.is_some_and(|live| live.rule.key == before.rule.key) {
        return by_id;
    }
    // Fitting a later run into the quota can also make two rules trade IDs.
    group.remade(before).or(by_id)
}

fn removal(live: &LiveRule, group: &Group) -> Change {
    Change::of_rule(&group.id, RuleOp::Remove(live.clone()))
}

/// The edit that makes a rule that someone else added all that `wanted` would have been: as long-lived, and with its
/// description and tags.
fn topping_up(live: &LiveRule, wanted: &Rule, group: &Group) -> Option<Change> {
    let longer = match (live.rule.tags.expiry(), wanted.tags.expiry()) {
        (Some(theirs), mine) if mine.is_none_or(|mine| mine > theirs) => wanted,
        _ => &live.rule,
    };
    let tags: Tags = live.rule.tags.iter().chain(wanted.tags.settable().iter()).collect();
    let mut result = live.rule.tagged(tags.with(EXPIRES_TAG, longer.tags.get(EXPIRES_TAG)));
    if wanted.description.is_some() && !live.rule.could_have_description_of(wanted) {
        result.description = wanted.description.clone();
    }
    Change::between(&group.id, Some(live.clone()), Some(result))
}

fn addition(rule: &Rule, group: &Group) -> MergeOutcome {
    let Some(live) = group.rule_with_key(&rule.key) else {
        return MergeOutcome::Keep(Change::of_rule(&group.id, RuleOp::Add(rule.clone())));
    };
    let Some(change) = topping_up(live, rule, group) else { return MergeOutcome::Done };
    let has_other_value = |(key, value)| key != EXPIRES_TAG && live.rule.tags.get(key).is_some_and(|own| own != value);
    let cause = if live.rule.tags.expiry().is_some() && rule.tags.expiry().is_none() {
        "someone has added the same rule as a temporary rule"
    } else if change.after().is_some_and(|result| result.description != live.rule.description) {
        "someone has added the same rule with another description"
    } else if rule.tags.iter().any(has_other_value) {
        "someone has added the same rule with other tags"
    } else {
        return MergeOutcome::Combined(vec![change]);
    };
    MergeOutcome::conflict(cause, Some(live), [change])
}

fn update(before: &Rule, after: &Rule, live: Option<&LiveRule>, group: &Group) -> MergeOutcome {
    let arrived = group
        .rule_with_key(&after.key)
        .filter(|new| before.key != after.key && live.is_none_or(|old| old.id != new.id));
    match (live, arrived) {
        (None, Some(_)) => addition(after, group),
        (None, None) => MergeOutcome::conflict(
            "the rule has been removed",
            None,
            [Change::of_rule(&group.id, RuleOp::Add(after.clone()))],
        ),
        (Some(live), Some(new)) => {
            let rest = topping_up(new, after, group).into_iter().chain([removal(live, group)]);
            if !live.rule.same_as(before) {
                return MergeOutcome::conflict(CHANGED, Some(live), rest);
            }
            match addition(after, group) {
                MergeOutcome::Conflict { cause, .. } => MergeOutcome::conflict(cause, Some(new), rest),
                _ => MergeOutcome::Combined(rest.collect()),
            }
        }
        (Some(live), None) => {
            let (result, clashes) = combined(before, after, &live.rule);
            match Change::between(&group.id, Some(live.clone()), Some(result)) {
                change if clashes => MergeOutcome::conflict(CHANGED, Some(live), change),
                None => MergeOutcome::Done,
                Some(change) if live.rule.same_as(before) => MergeOutcome::Keep(change),
                Some(change) => MergeOutcome::Combined(vec![change]),
            }
        }
    }
}

/// `theirs` with what `mine` changed of `base`, and whether both changed some part differently.
pub fn combined(base: &Rule, mine: &Rule, theirs: &Rule) -> (Rule, bool) {
    let (key, key_clashes) = three_way(&base.key, &mine.key, &theirs.key);
    let (description, description_clashes) = three_way(&base.description, &mine.description, &theirs.description);
    let (tags, tags_clash) = merge_tags(&base.tags, &mine.tags, &theirs.tags);
    let peer_account = if *key == mine.key { &mine.peer_account } else { &theirs.peer_account };
    let result = Rule { key: key.clone(), description: description.clone(), peer_account: peer_account.clone(), tags };
    (result, key_clashes || description_clashes || tags_clash)
}
