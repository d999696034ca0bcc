//! Leaves out of a revert what AWS would refuse, what is someone else's, and what would need consent.

use std::collections::HashSet;

use jiff::Timestamp;

use super::RevertForecast;
use super::builder::RevertBuilder;
use crate::analysis::{Finding, ReviewContext, Severity, quota};
use crate::engine::kinds::RemainingChange;
use crate::engine::validate::{ACCESS_GAP, LIST_FULL, OVER_QUOTA};
use crate::engine::{Change, ChangeVerb, Changeset, Edit, ListChange, ListOp, Merged, assess};
use crate::model::{Family, ResourceId, Rule, RuleId, Snapshot};

/// A rule that someone removed and then added again is theirs, however like the run's rule it is.
pub fn keep_rules_of_others(builder: &mut RevertBuilder, reversal: &Changeset, own_rule_ids_since: &[RuleId]) {
    let mut own_ids: HashSet<&RuleId> = own_rule_ids_since.iter().collect();
    // If a reply was lost, the journal has the rule but not its ID.
    let mut own_keys = HashSet::new();
    for live in reversal.changes().filter_map(Change::before) {
        if live.id.aws_id().is_some() {
            own_ids.insert(&live.id);
        } else {
            own_keys.insert(&live.rule.key);
        }
    }

    for edit in builder.edits.clone().edits() {
        let leaving = match &edit.change {
            Change::Rule(change) => change.op.departure(),
            // The merge has already handled a group or list that someone made anew, since it has another ID.
            // Attachments and ACL entries have no ID that would show who made them.
            Change::Group(_) | Change::List(_) | Change::Attachment(_) | Change::Acl(_) | Change::Mark(_) => None,
        };
        if let Some(live) = leaving
            && live.id.aws_id().is_some()
            && !own_ids.contains(&live.id)
            && !own_keys.contains(&live.rule.key)
        {
            builder.drop_removals(edit, "someone else has removed it and added it again");
        }
    }
}

/// Skips the edits that need something that is gone, or that AWS keeps refusing. Says whether there were any.
pub fn skip_impossible(builder: &mut RevertBuilder, refused: &[(Change, String)]) -> bool {
    let mut impossible = Vec::new();
    for edit in builder.edits.edits() {
        if let Some(cause) = missing_peer(&edit.change, &builder.snapshot).or_else(|| refusal(&edit.change, refused)) {
            impossible.push((edit.clone(), cause));
        }
    }
    for (edit, cause) in &impossible {
        builder.skip(edit, cause);
    }
    !impossible.is_empty()
}

fn missing_peer(change: &Change, snapshot: &Snapshot) -> Option<&'static str> {
    let rule = match change {
        Change::Rule(change) => change.op.arrival()?,
        // Only rules have peers. The merge has already handled an attachment whose group is gone.
        Change::Group(_) | Change::List(_) | Change::Attachment(_) | Change::Acl(_) | Change::Mark(_) => return None,
    };
    let peer = &rule.key.peer;
    if rule.peer_account.is_none() && peer.group().is_some_and(|group| snapshot.lacks(group)) {
        Some("the group that it names has been deleted")
    } else if peer.prefix_list().is_some_and(|list| snapshot.lacks_list(list)) {
        Some("the prefix list that it names has been deleted")
    } else {
        None
    }
}

/// AWS's reason for refusing a call that this change needs.
fn refusal<'a>(change: &Change, refused: &'a [(Change, String)]) -> Option<&'a str> {
    let (_, cause) = refused.iter().find(|(effect, _)| carries_out_part_of(effect, change))?;
    Some(cause)
}

/// Whether a call with this effect would make some or all of the change.
fn carries_out_part_of(effect: &Change, change: &Change) -> bool {
    let is_same_resource = effect.resource() == change.resource();
    // A change to a rule and a change to its group have the same resource.
    let both_or_neither_are_rules = effect.rule().is_some() == change.rule().is_some();
    is_same_resource && both_or_neither_are_rules && !matches!(change.kind().left_after(effect), RemainingChange::All)
}

/// Nobody can consent, so this leaves out one edit that would be refused, or that has a gap which the run's review did
/// not name. A gap is a moment in which traffic is cut, between a removal and the addition that replaces it. Says
/// whether there was such an edit.
pub fn avoid_dangers(
    builder: &mut RevertBuilder,
    forecast: &RevertForecast,
    review_context: &ReviewContext,
    now: Timestamp,
) -> bool {
    let merged = Merged { changeset: builder.edits.clone(), ..Merged::default() };
    for finding in assess(&merged, &builder.snapshot, review_context, now).findings {
        if finding.code == ACCESS_GAP && !forecast.gap_was_reviewed && avoid_gap(builder, &finding) {
            return true;
        }
        if let Some(edit) = refused_edit(builder, &finding, review_context) {
            if [OVER_QUOTA, LIST_FULL].contains(&finding.code) {
                builder.lacks_room.insert(finding.resource);
            }
            builder.skip(&edit, &finding.message);
            return true;
        }
    }
    false
}

/// Keeps what would go before its replacement comes. Says whether it found the edit.
fn avoid_gap(builder: &mut RevertBuilder, gap: &Finding) -> bool {
    let opens_the_gap = |edit: &Edit| match &edit.change {
        Change::Rule(change) => change.op.before().map(|before| &before.rule) == gap.rule.as_ref(),
        Change::List(_) => edit.change.verb() == ChangeVerb::Remove,
        Change::Attachment(_) | Change::Acl(_) | Change::Mark(_) => edit.change.verb() != ChangeVerb::Add,
        Change::Group(_) => false,
    };
    let Some(edit) = builder.find(&gap.resource, opens_the_gap) else { return false };
    let cause = match gap.resource {
        ResourceId::Group(_) => "the group has filled up, and making room would cut its traffic for a moment",
        ResourceId::List(_) | ResourceId::Interface(_) | ResourceId::Acl(_) => {
            "taking it away would cut traffic for a moment"
        }
    };
    builder.lacks_room.insert(gap.resource.clone());
    builder.drop_removals(&edit, cause);
    true
}

/// The edit to blame, if the finding says that the plan would be refused.
fn refused_edit(builder: &RevertBuilder, finding: &Finding, review_context: &ReviewContext) -> Option<Edit> {
    let resource = &finding.resource;
    match finding.code {
        OVER_QUOTA => {
            let after = builder.edits.projected(&builder.snapshot);
            builder.find(resource, |edit| overfills(&edit.change, &builder.snapshot, &after, review_context))
        }
        LIST_FULL => {
            let shrinking = builder.find(resource, |edit| shrinks_a_list(&edit.change));
            shrinking.or_else(|| builder.find(resource, |edit| edit.change.verb() == ChangeVerb::Add))
        }
        _ if finding.severity == Severity::Error => {
            builder.find(resource, |edit| finding.rule.is_none() || edit.change.rule() == finding.rule.as_ref())
        }
        _ => None,
    }
}

fn shrinks_a_list(change: &Change) -> bool {
    matches!(change, Change::List(ListChange { op: ListOp::Resize { before, after }, .. }) if after < before)
}

/// Whether the change adds to a direction and family of its group that is past the quota in `after`.
fn overfills(change: &Change, before: &Snapshot, after: &Snapshot, review_context: &ReviewContext) -> bool {
    let change = match change {
        Change::Rule(change) => change,
        Change::Group(_) | Change::List(_) | Change::Attachment(_) | Change::Acl(_) | Change::Mark(_) => return false,
    };
    let Some(new) = change.op.arrival() else { return false };
    let Some(group_before) = before.group(&change.group) else { return false };
    let Some(group_after) = after.group(&change.group) else { return false };

    let direction = new.key.direction;
    let limit = quota::limit(group_before, before, review_context).rules;
    // `quota::used` takes a snapshot only for the sizes of prefix lists. With the sizes in `before`, a rule is not blamed
    // for room that a list takes by growing in the same revert.
    Family::BOTH.into_iter().any(|family| {
        let weight = |rule: &Rule| quota::used([rule].into_iter(), direction, family, before);
        let old_weight = change.op.before().map_or(0, |old| weight(&old.rule));
        weight(new) > old_weight && quota::used(group_after.plain_rules(), direction, family, before) > limit
    })
}
