//! The remarks at the end of a verdict.

use std::collections::BTreeSet;

use super::access::access_changes;
use super::{SitePlan, VerdictItem, across_sites, temporary};
use crate::analysis::access_path::PathScope;
use crate::analysis::effect::{AccessShift, OpenConnections};
use crate::engine::Change;
use crate::engine::marking::MarkTiming;
use crate::engine::next_apply::UNDONE_BY_CODE;
use crate::engine::{AclChange, CUTS_TRAFFIC, Precondition};
use crate::model::ResourceId;
use crate::present::edits::entries_of;
use crate::present::{flows, plain};
use crate::rollout::Prepared;
use crate::terraform::plan::is_doubt;

const NO_FLOW_LOGS: &str = "No flow logs are loaded, so sgtui cannot tell whether anyone uses the access that closes.";

/// The reminders are true anywhere, so they name no site.
pub fn points(plans: &[SitePlan]) -> Vec<VerdictItem> {
    let mut said = Vec::new();
    for reminder in plans.iter().flat_map(|plan| reminders(plan.prepared)) {
        if !said.contains(&reminder) {
            said.push(reminder);
        }
    }
    let authors: BTreeSet<String> = plans.iter().flat_map(|plan| plan.prepared.merged.changeset.authors()).collect();
    let by_author = authors.iter().map(|author| plain(format!("The change file names {author} as its author.")));
    let mut points: Vec<VerdictItem> = by_author.chain(said.into_iter().map(plain)).map(VerdictItem::of).collect();
    points.extend(across_sites(plans, of_site));
    points
}

fn about_the_policy(prepared: &Prepared) -> Option<String> {
    if let Some(overridden) = prepared.overridden_policy() {
        return Some(format!("You are overriding the policy: {}. The history will show that.", overridden.why));
    }
    let policy = prepared.review_context.policy.get()?;
    let has_findings =
        prepared.assessment.findings.iter().any(|finding| finding.is_about_policy() || is_doubt(finding));
    let is_judged = prepared.judged_edits().is_some() && !policy.sections.is_empty();
    (is_judged && !has_findings).then(|| format!("These edits pass the policy in {}.", policy.file))
}

fn of_site(prepared: &Prepared) -> Vec<VerdictItem> {
    let snapshot = &prepared.snapshot;
    let mut notes: Vec<String> = temporary::who_removes(prepared).into_iter().collect();
    notes.extend(temporary::overdue(prepared));
    notes.extend(kept_by_code(prepared));
    notes.extend(about_the_policy(prepared));
    notes.extend(flow_log_basis(prepared));
    notes.extend(prepared.merged.notes.iter().cloned());
    notes.extend(snapshot.gaps());

    let whole_rules = access_changes(prepared).filter(|change| change.via == PathScope::Whole);
    let peers: BTreeSet<_> = whole_rules.map(|change| &change.rule.key.peer).collect();
    let list_edits = prepared.merged.changeset.only(|edit| matches!(edit.change, Change::List(_)));
    let with_new_entries = list_edits.projected(snapshot);
    for peer in peers {
        let now = entries_of(peer, snapshot);
        let after = entries_of(peer, &with_new_entries);
        if after != now {
            notes.extend(after.map(|text| format!("{text} That includes this plan's changes to the list.")));
        } else {
            notes.extend(now);
        }
    }

    notes.into_iter().map(|note| VerdictItem::of(plain(note))).collect()
}

/// What an apply undoes has a warning instead.
fn kept_by_code(prepared: &Prepared) -> Option<String> {
    let code = prepared.review_context.code.get()?;
    let is_undone = prepared.assessment.findings.iter().any(|finding| finding.code == UNDONE_BY_CODE);
    // Code that only adds rules to a group cannot speak for the code that has the group.
    let known: Vec<_> = prepared.merged.changeset.by_resource().filter(|(resource, _)| code.knows(resource)).collect();
    let is_in_code = !known.is_empty() && known.iter().all(|(resource, _)| code.owner(resource).is_some());
    (is_in_code && !is_undone).then(|| "Terraform's next apply will keep this change.".to_owned())
}

/// Flow logs have a bearing only on a plan that takes access away.
fn flow_log_basis(prepared: &Prepared) -> Option<String> {
    let closes = access_changes(prepared).any(|change| change.shift == AccessShift::Lost && !change.has_no_effect());
    if !closes && !prepared.merged.changeset.acl_changes().any(AclChange::adds) {
        return None;
    }
    match &prepared.assessment.replayed {
        Some(replayed) => {
            let cuts_traffic = prepared.assessment.findings.iter().any(|finding| finding.code == CUTS_TRAFFIC);
            let is_complete = replayed.failure.is_none() && replayed.unobserved.is_empty();
            let is_all_clear = is_complete && replayed.window.is_some() && !replayed.is_inconclusive && !cuts_traffic;
            let result = if is_all_clear { " They show no traffic that this would cut." } else { "" };
            Some(flows::basis(replayed, prepared.read_at.wall)? + result)
        }
        None => Some(NO_FLOW_LOGS.to_owned()),
    }
}

/// The fixed remarks that apply to this plan.
fn reminders(prepared: &Prepared) -> Vec<&'static str> {
    let changeset = &prepared.merged.changeset;
    let mut reminders = Vec::new();
    let real_changes = || access_changes(prepared).filter(|change| change.full_covers().is_empty());
    let happens = |fate| real_changes().any(|change| change.connections == Some(fate));
    if happens(OpenConnections::LiveOn) && happens(OpenConnections::CutAtOnce) {
        reminders.push("Except where it says that they are cut at once, connections that are already open stay open.");
    } else if happens(OpenConnections::LiveOn) {
        reminders.push("This stops only new connections. Those that are already open stay open.");
    }
    if blanks(prepared).any(|blank| blank.group().is_some()) {
        reminders.push("In the payloads, new-… stands for the ID that AWS will give the new group.");
    }
    if blanks(prepared).any(|blank| blank.list().is_some()) {
        reminders.push("In the payloads, newlist-… stands for the ID that AWS will give the new prefix list.");
    }
    if prepared.marks.iter().any(|mark| mark.timing == MarkTiming::WhenDecided) {
        reminders.push("In the payloads, time-of-the-deadline stands for the time at which the timer runs out.");
    }
    if changeset.acl_changes().any(AclChange::adds) {
        reminders.push("A network ACL does not filter traffic that stays within one subnet.");
    }
    reminders
}

/// The resources that calls refer to before AWS has given them an ID.
fn blanks(prepared: &Prepared) -> impl Iterator<Item = &ResourceId> {
    let needs = prepared.payloads.iter().flat_map(|payload| &payload.call.needs);
    needs.filter_map(|fact| match fact {
        Precondition::Exists(resource) => Some(resource),
        _ => None,
    })
}
