//! What changed between two snapshots, as changes that can be reversed.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{Change, Changeset, reversal};
use crate::model::{Extent, Group, GroupId, LiveRule, Problem, RuleId, Snapshot, refuse};

#[derive(Clone, Debug)]
pub struct Difference {
    pub group: GroupId,
    pub group_name: String,
    pub change: Change,
    /// The ID of an added rule.
    pub new_id: Option<RuleId>,
}

/// What a file cannot know is not a difference: groups or rules beyond a partial one, or the tags of rules without IDs.
pub fn compare(old: &Snapshot, new: &Snapshot) -> Result<Vec<Difference>, Problem> {
    // Every group would differ, and restoring would delete them all.
    if let Some((was, is)) = old.region.as_ref().zip(new.region.as_ref()).filter(|(was, is)| was != is) {
        refuse!("one side is of {was} and the other of {is}; compare within one region");
    }
    if let Some((was, is)) =
        old.account.as_ref().zip(new.account.as_ref()).filter(|(was, is)| was != is && old.has_every_group())
    {
        refuse!("one side is of account {was} and the other of {is}; compare within one account");
    }
    let mut differences = Vec::new();
    let mut report = |group: &Group, change, new_id| {
        differences.push(Difference { group: group.id.clone(), group_name: group.name.clone(), change, new_id });
    };
    for was in old.groups_by_name() {
        let Some(is) = new.group(&was.id) else {
            if new.lacks(&was.id) {
                report(was, Change::DeleteGroup(Box::new(was.clone())), None);
            }
            continue;
        };
        // Every real group has a description, so one without was made up from its rules.
        if was.tags != is.tags && !was.description.is_empty() && !is.description.is_empty() {
            report(is, Change::TagGroup { before: was.tags.clone(), after: is.tags.clone() }, None);
        }
        if was.rules.is_read() && is.rules.is_read() {
            let is_known = |(change, _): &(Change, _)| match change {
                Change::Add(_) => old.extent != Extent::CutShort,
                Change::Remove(_) => new.extent != Extent::CutShort,
                _ => true,
            };
            compare_rules(was, is).into_iter().filter(is_known).for_each(|(change, new_id)| report(is, change, new_id));
        }
    }
    for is in new.groups_by_name().into_iter().filter(|is| old.lacks(&is.id) && !is.id.is_staged()) {
        report(is, Change::CreateGroup(Box::new(is.clone())), None);
    }
    Ok(differences)
}

/// The edits that take these differences back.
pub fn restoration(differences: &[Difference], snapshot: &Snapshot, now: Timestamp) -> Changeset {
    let landed: Vec<_> =
        differences.iter().map(|found| (found.group.clone(), found.change.clone(), found.new_id.clone())).collect();
    reversal(&landed, snapshot, now)
}

fn compare_rules(was: &Group, is: &Group) -> Vec<(Change, Option<RuleId>)> {
    let mut arrivals: HashMap<&RuleId, &LiveRule> = is
        .live_rules()
        .iter()
        .filter(|live| was.rule_with_key(&live.rule.key).is_none())
        .map(|live| (&live.id, live))
        .collect();
    let mut changes = Vec::new();
    for old in was.live_rules() {
        let moved = || if old.id.named().is_none() { None } else { arrivals.remove(&old.id) };
        let change = match is.rule_with_key(&old.rule.key).or_else(moved) {
            Some(new) => {
                let knows_tags = old.id.named().is_some() && new.id.named().is_some();
                let before = if knows_tags { old.rule.clone() } else { old.rule.tagged(new.rule.tags.clone()) };
                Change::between(Some(LiveRule::new(new.id.clone(), before)), Some(new.rule.clone()))
            }
            None => Some(Change::Remove(old.clone())),
        };
        changes.extend(change.map(|change| (change, None)));
    }
    changes.extend(arrivals.into_values().map(|live| (Change::Add(live.rule.clone()), Some(live.id.clone()))));
    changes.sort_by(|a, b| a.0.rule().map(|rule| &rule.key).cmp(&b.0.rule().map(|rule| &rule.key)));
    changes
}
