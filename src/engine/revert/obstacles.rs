//! Leaves out of a revert what AWS would refuse, what is someone else's, and what would need consent.

use std::collections::HashSet;

use jiff::Timestamp;

use super::RevertForecast;
use super::draft::RevertDraft;
use crate::analysis::{Finding, ReviewContext, Severity, quota};
use crate::engine::kinds::RemainingChange;
use crate::engine::validate::{ACCESS_GAP, LIST_FULL, OVER_QUOTA};
use crate::engine::{Change, ChangeVerb, Changeset, Edit, ListChange, ListOp, Merged, assess};
use crate::model::{Family, ResourceId, Rule, RuleId, Snapshot};

/// A rule that someone removed and then added again is theirs, however like the run's rule it is.
pub fn keep_rules_of_others(draft: &mut RevertDraft, reversal: &Changeset, made_since: &[RuleId]) {
    let mut own_ids: HashSet<&RuleId> = made_since.iter().collect();
    // If a reply was lost, the journal has the rule but not its ID.
    let mut own_keys = HashSet::new();
    for live in reversal.changes().filter_map(Change::before) {
        if live.id.aws_id().is_some() {
            own_ids.insert(&live.id);
        } else {
            own_keys.insert(&live.rule.key);
        }
    }

    for edit in draft.edits.clone().edits() {
        let leaving = match &edit.change {
            Change::Rule(change) => change.op.departure(),
            // The merge tells a new group or list by its ID. The rest have no ID to tell them by.
            Change::Group(_) | Change::List(_) | Change::Attachment(_) | Change::Acl(_) => None,
        };
        if let Some(live) = leaving
            && live.id.aws_id().is_some()
            && !own_ids.contains(&live.id)
            && !own_keys.contains(&live.rule.key)
        {
            draft.keep(edit, "someone else has made it anew");
        }
    }
}

/// Skips the edits that need something that is gone, or that AWS keeps refusing. Says whether there were any.
pub fn skip_impossible(draft: &mut RevertDraft, refused: &[(Change, String)]) -> bool {
    let mut impossible = Vec::new();
    for edit in draft.edits.edits() {
        if let Some(cause) = missing_peer(&edit.change, &draft.snapshot).or_else(|| refusal(&edit.change, refused)) {
            impossible.push((edit.clone(), cause));
        }
    }
    for (edit, cause) in &impossible {
        draft.skip(edit, cause);
    }
    !impossible.is_empty()
}

fn missing_peer(change: &Change, snapshot: &Snapshot) -> Option<&'static str> {
    let rule = match change {
        Change::Rule(change) => change.op.arrival()?,
        // The merge has found any group to attach that is gone.
        Change::Group(_) | Change::List(_) | Change::Attachment(_) | Change::Acl(_) => return None,
    };
    let peer = &rule.key.peer;
    if rule.peer_account.is_none() && peer.group().is_some_and(|group| snapshot.lacks(group)) {
        Some("its peer group is gone")
    } else if peer.prefix_list().is_some_and(|list| snapshot.lacks_list(list)) {
        Some("its prefix list is gone")
    } else {
        None
    }
}

/// AWS's reason for refusing a call that this change needs.
fn refusal<'a>(change: &Change, refused: &'a [(Change, String)]) -> Option<&'a str> {
    let is_needed = |effect: &Change| {
        effect.resource() == change.resource()
            && effect.rule().is_some() == change.rule().is_some()
            && !matches!(change.kind().left_after(effect), RemainingChange::All)
    };
    let (_, cause) = refused.iter().find(|(effect, _)| is_needed(effect))?;
    Some(cause)
}

/// Nobody can consent, so this leaves out one edit that would be refused, or that has a gap which the run's review did
/// not name. Says whether there was one.
pub fn avoid_dangers(
    draft: &mut RevertDraft,
    outlook: &RevertForecast,
    review_context: &ReviewContext,
    now: Timestamp,
) -> bool {
    let merged = Merged { changeset: draft.edits.clone(), ..Merged::default() };
    for finding in assess(&merged, &draft.snapshot, review_context, now).findings {
        if finding.code == ACCESS_GAP && !outlook.has_gap && avoid_gap(draft, &finding) {
            return true;
        }
        if let Some(edit) = refused_edit(draft, &finding, review_context) {
            if [OVER_QUOTA, LIST_FULL].contains(&finding.code) {
                draft.crowded.insert(finding.resource);
            }
            draft.skip(&edit, &finding.message);
            return true;
        }
    }
    false
}

/// Keeps what would go before its replacement comes. Says whether it found the edit.
fn avoid_gap(draft: &mut RevertDraft, gap: &Finding) -> bool {
    let opens_the_gap = |edit: &Edit| match &edit.change {
        Change::Rule(change) => change.op.before().map(|before| &before.rule) == gap.rule.as_ref(),
        Change::List(_) => edit.change.verb() == ChangeVerb::Remove,
        Change::Attachment(_) | Change::Acl(_) => edit.change.verb() != ChangeVerb::Add,
        Change::Group(_) => false,
    };
    let Some(edit) = draft.find(&gap.resource, opens_the_gap) else { return false };
    let cause = match gap.resource {
        ResourceId::Group(_) => "the group has filled up, and making room would cut its traffic for a moment",
        ResourceId::List(_) | ResourceId::Interface(_) | ResourceId::Acl(_) => {
            "taking it away would cut traffic for a moment"
        }
    };
    draft.crowded.insert(gap.resource.clone());
    draft.keep(&edit, cause);
    true
}

/// The edit to blame, if the finding says that the plan would be refused.
fn refused_edit(draft: &RevertDraft, finding: &Finding, review_context: &ReviewContext) -> Option<Edit> {
    let resource = &finding.resource;
    match finding.code {
        OVER_QUOTA => {
            let after = draft.edits.projected(&draft.snapshot);
            draft.find(resource, |edit| overfills(&edit.change, &draft.snapshot, &after, review_context))
        }
        LIST_FULL => {
            let shrinking = draft.find(resource, |edit| shrinks_a_list(&edit.change));
            shrinking.or_else(|| draft.find(resource, |edit| edit.change.verb() == ChangeVerb::Add))
        }
        _ if finding.severity == Severity::Error => {
            draft.find(resource, |edit| finding.rule.is_none() || edit.change.rule() == finding.rule.as_ref())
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
        Change::Group(_) | Change::List(_) | Change::Attachment(_) | Change::Acl(_) => return false,
    };
    let Some(new) = change.op.arrival() else { return false };
    let Some(group_before) = before.group(&change.group) else { return false };
    let Some(group_after) = after.group(&change.group) else { return false };

    let direction = new.key.direction;
    let limit = quota::limit(group_before, before, review_context).rules;
    Family::BOTH.into_iter().any(|family| {
        let weight = |rule: &Rule| quota::used([rule].into_iter(), direction, family, before);
        let old_weight = change.op.before().map_or(0, |old| weight(&old.rule));
        weight(new) > old_weight && quota::used(group_after.plain_rules(), direction, family, before) > limit
    })
}
