//! What the verdict says about temporary rules and blocks: who will remove the new ones, and which are overdue.

use crate::analysis::status;
use crate::model::text::some_of;
use crate::model::time;
use crate::present::status::what_it_is;
use crate::rollout::{Prepared, Remover};

const MOST_NAMED: usize = 3;

pub fn who_removes(prepared: &Prepared) -> Option<String> {
    let temporary = prepared.merged.changeset.changes().find(|change| change.expiry().is_some())?;
    // A block's end is in its mark, and the review has a warning if that cannot be set.
    if temporary.acl_change().is_some() && prepared.may_tag.get(temporary.resource().noun()) == Some(&false) {
        return None;
    }
    let removal = if temporary.rule().is_some() { "remove the temporary rule" } else { "lift the block" };
    Some(match prepared.remover {
        Remover::JobInAws => format!("The expiry job in AWS will {removal} when its time is up."),
        Remover::ThisMachine => format!(
            "This machine will {removal} on time, if it is on and signed in. To have AWS do that instead, see \
             expiry-job."
        ),
        Remover::Nobody => format!(
            "Nothing will {removal}, because your config turns off expire_in_background. When its time is up, run \
             expire --apply."
        ),
    })
}

/// Names what is overdue at the site, and will still be after the plan.
pub fn overdue(prepared: &Prepared) -> Option<String> {
    let now = prepared.read_at.wall;
    let after = prepared.merged.changeset.projected(&prepared.snapshot);
    let mut names = Vec::new();
    for item in status::by_vpc(status::expiring(&after, now), &after) {
        if let Some(until) = item.until.filter(|_| item.is_overdue) {
            names.push(format!("{} ({} ago)", what_it_is(&item, &after), time::between(until, now)));
        }
    }
    if names.is_empty() {
        return None;
    }
    let them = if names.len() == 1 { "it" } else { "them" };
    Some(format!("Overdue, and not part of this plan: {}. To end {them}, run expire.", some_of(names, MOST_NAMED)))
}
