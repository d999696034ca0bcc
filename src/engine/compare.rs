//! What changed between two snapshots, as changes that can be reversed.

use std::collections::HashMap;

use super::{AclChange, AclOp, AttachmentChange, Change, GroupOp, Landed, ListOp, RuleOp};
use crate::analysis::unknown;
use crate::model::text::{count, some_of};
use crate::model::{Extent, Group, LiveRule, PrefixList, Problem, RuleId, Snapshot, refuse};

#[derive(Clone, Debug)]
pub struct Difference {
    /// Of the resource, which may be gone.
    pub name: String,
    pub landed: Landed,
}

/// What a file cannot know is not a difference: groups or rules beyond a partial one, or the tags of rules without IDs.
pub fn compare(old: &Snapshot, new: &Snapshot) -> Result<Vec<Difference>, Problem> {
    if [old, new].into_iter().any(unknown::has_no_rules) {
        refuse!("the file has no rules, so there is nothing to compare");
    }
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
    let mut report = |group: &Group, change, rule_id| {
        differences.push(Difference { name: group.name.clone(), landed: Landed { change, rule_id } });
    };
    for was in old.groups_by_name() {
        let Some(is) = new.group(&was.id) else {
            if new.lacks(&was.id) {
                report(was, Change::of_group(&was.id, GroupOp::Delete(Box::new(was.clone()))), None);
            }
            continue;
        };
        // Every real group has a description, so one without was made up from its rules.
        if was.tags != is.tags && !was.description.is_empty() && !is.description.is_empty() {
            report(
                is,
                Change::of_group(&is.id, GroupOp::Tag { before: was.tags.clone(), after: is.tags.clone() }),
                None,
            );
        }
        if was.rules.is_read() && is.rules.is_read() {
            let is_known = |(change, _): &(RuleOp, _)| match change {
                RuleOp::Add(_) => old.extent != Extent::CutShort,
                RuleOp::Remove(_) => new.extent != Extent::CutShort,
                _ => true,
            };
            for (change, new_id) in compare_rules(was, is).into_iter().filter(is_known) {
                report(is, Change::of_rule(&is.id, change), new_id);
            }
        }
    }
    for is in new.groups_by_name().into_iter().filter(|is| old.lacks(&is.id) && !is.id.is_staged()) {
        report(is, Change::of_group(&is.id, GroupOp::Create(Box::new(is.clone()))), None);
    }
    let others = [compare_lists(old, new), compare_attachments(old, new), compare_blocks(old, new)].concat();
    differences.extend(others.into_iter().map(|change| {
        let resource = change.resource();
        let name = if change.deletes() { old } else { new }.name_of(&resource).to_owned();
        Difference { name, landed: Landed { change, rule_id: None } }
    }));
    Ok(differences)
}

/// Of the lists whose entries are known. Those that others own come and go without that being a difference.
fn compare_lists(old: &Snapshot, new: &Snapshot) -> Vec<Change> {
    let mut changes = Vec::new();
    for (was, is) in old.lists().filter_map(|was| Some((was, new.prefix_list(&was.id)?))) {
        let only_in = |one: &PrefixList, other: &PrefixList| {
            Vec::from_iter(one.all_entries().filter(|entry| other.entries.is_read() && !other.has(&entry.net)))
        };
        let sizes = was.max_entries.zip(is.max_entries).filter(|(before, after)| before != after);
        let resized = sizes.map(|(before, after)| ListOp::Resize { before, after });
        let gone = only_in(was, is).into_iter().map(ListOp::Remove);
        let come = only_in(is, was).into_iter().map(ListOp::Add);
        changes.extend(resized.into_iter().chain(gone).chain(come).map(|op| Change::of_list(&is.id, op)));
    }
    for (one, other, op) in [(old, new, ListOp::Delete as fn(_) -> _), (new, old, ListOp::Create)] {
        let is_own = |list: &&PrefixList| list.entries.is_read() && list.why_read_only(one.account.as_ref()).is_none();
        let lone =
            one.lists().filter(|list| other.has_every_group() && other.lacks_list(&list.id) && !list.id.is_staged());
        changes.extend(lone.filter(is_own).map(|list| Change::of_list(&list.id, op(ListOp::image(list)))));
    }
    changes
}

/// Interfaces come and go with their instances, and services see to their own.
fn compare_attachments(old: &Snapshot, new: &Snapshot) -> Vec<Change> {
    let own = new.all_interfaces().iter().filter(|is| is.managed_through().is_none());
    own.filter_map(|is| AttachmentChange::between(&is.id, &old.interface(&is.id)?.groups, &is.groups, false)).collect()
}

/// Of an ACL's entries, only the sort that `block` makes.
fn compare_blocks(old: &Snapshot, new: &Snapshot) -> Vec<Change> {
    let mut changes = Vec::new();
    for (was, is) in old.all_acls().iter().filter_map(|was| Some((was, new.acl(&was.id)?))) {
        for (one, other, op) in [(was, is, AclOp::Remove), (is, was, AclOp::Block)] {
            let lone = one.entries.iter().filter(|entry| entry.is_block() && !other.entries.contains(entry));
            changes.extend(lone.map(|entry| Change::Acl(AclChange { acl: is.id.clone(), entry: entry.clone(), op })));
        }
    }
    changes
}

/// Names the groups that only one side has, where the other may just have been filtered.
pub fn uncompared(old: &Snapshot, new: &Snapshot) -> Option<String> {
    let beyond = |one: &Snapshot, other: &Snapshot| {
        let lone = one.groups().filter(|group| other.group(&group.id).is_none() && !other.lacks(&group.id));
        lone.map(|group| group.name.clone()).collect::<Vec<_>>()
    };
    let names = [beyond(old, new), beyond(new, old)].concat();
    (!names.is_empty()).then(|| {
        format!(
            "{} not compared, since a file that may be filtered lacks them: {}",
            count(names.len(), "group"),
            some_of(&names, 5)
        )
    })
}

fn compare_rules(was: &Group, is: &Group) -> Vec<(RuleOp, Option<RuleId>)> {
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
                RuleOp::between(Some(LiveRule::new(new.id.clone(), before)), Some(new.rule.clone()))
            }
            None => Some(RuleOp::Remove(old.clone())),
        };
        changes.extend(change.map(|change| (change, None)));
    }
    changes.extend(arrivals.into_values().map(|live| (RuleOp::Add(live.rule.clone()), Some(live.id.clone()))));
    changes.sort_by_cached_key(|(op, _)| {
        op.after().or(op.before().map(|before| &before.rule)).map(|rule| rule.key.clone())
    });
    changes
}
