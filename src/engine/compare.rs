//! What changed between two snapshots, as changes that can be reversed.

use std::collections::HashMap;

use super::{AclChange, AclOp, AttachmentChange, Change, GroupOp, Landed, ListOp, RuleOp};
use crate::analysis::unknown;
use crate::model::text::{count, some_of};
use crate::model::{Extent, Group, ListEntry, LiveRule, PrefixList, Problem, RuleId, Snapshot, refuse};

/// One change that leads from the old snapshot to the new.
#[derive(Clone, Debug)]
pub struct Difference {
    /// Of the resource, which may be gone.
    pub name: String,
    pub landed: Landed,
}

/// What a file cannot know is not a difference: groups or rules beyond a partial one, or the tags of rules without IDs.
pub fn compare(old: &Snapshot, new: &Snapshot) -> Result<Vec<Difference>, Problem> {
    check_comparable(old, new)?;
    let mut differences = compare_groups(old, new);
    for change in [compare_lists(old, new), compare_attachments(old, new), compare_blocks(old, new)].concat() {
        let side_that_has_it = if change.deletes() { old } else { new };
        let name = side_that_has_it.name_of(&change.resource()).to_owned();
        differences.push(Difference { name, landed: Landed { change, rule_id: None } });
    }
    Ok(differences)
}

fn check_comparable(old: &Snapshot, new: &Snapshot) -> Result<(), Problem> {
    if unknown::has_no_rules(old) || unknown::has_no_rules(new) {
        refuse!("the file has no rules, so there is nothing to compare");
    }
    // Every group would differ, and restoring would delete them all.
    if let (Some(was), Some(is)) = (&old.region, &new.region)
        && was != is
    {
        refuse!("the two snapshots are of different regions, {was} and {is}. diff works within one region");
    }
    if let (Some(was), Some(is)) = (&old.account, &new.account)
        && was != is
        && old.has_every_group()
    {
        refuse!("the two snapshots are of different accounts, {was} and {is}. diff works within one account");
    }
    Ok(())
}

fn compare_groups(old: &Snapshot, new: &Snapshot) -> Vec<Difference> {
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
            let retagging = GroupOp::Tag { before: was.tags.clone(), after: is.tags.clone() };
            report(is, Change::of_group(&is.id, retagging), None);
        }
        if !was.rules.is_read() || !is.rules.is_read() {
            continue;
        }
        for (op, new_id) in compare_rules(was, is) {
            let is_certain = match op {
                RuleOp::Add(_) => old.extent != Extent::CutShort,
                RuleOp::Remove(_) => new.extent != Extent::CutShort,
                RuleOp::Update { .. } => true,
            };
            if is_certain {
                report(is, Change::of_rule(&is.id, op), new_id);
            }
        }
    }
    for is in new.groups_by_name().into_iter().filter(|is| old.lacks(&is.id) && !is.id.is_staged()) {
        report(is, Change::of_group(&is.id, GroupOp::Create(Box::new(is.clone()))), None);
    }
    differences
}

/// Of the lists whose entries are known. Those that others own come and go without that being a difference.
fn compare_lists(old: &Snapshot, new: &Snapshot) -> Vec<Change> {
    let mut changes = Vec::new();
    for was in old.lists() {
        let Some(is) = new.prefix_list(&was.id) else { continue };
        if let (Some(before), Some(after)) = (was.max_entries, is.max_entries)
            && before != after
        {
            changes.push(Change::of_list(&is.id, ListOp::Resize { before, after }));
        }
        for entry in entries_only_in(was, is) {
            changes.push(Change::of_list(&is.id, ListOp::Remove(entry)));
        }
        for entry in entries_only_in(is, was) {
            changes.push(Change::of_list(&is.id, ListOp::Add(entry)));
        }
    }
    for list in own_lists_only_in(old, new) {
        changes.push(Change::of_list(&list.id, ListOp::Delete(ListOp::image(list))));
    }
    for list in own_lists_only_in(new, old) {
        changes.push(Change::of_list(&list.id, ListOp::Create(ListOp::image(list))));
    }
    changes
}

fn entries_only_in(one: &PrefixList, other: &PrefixList) -> Vec<ListEntry> {
    if !other.entries.is_read() {
        return Vec::new();
    }
    one.all_entries().filter(|entry| !other.has(&entry.net)).collect()
}

fn own_lists_only_in<'a>(one: &'a Snapshot, other: &Snapshot) -> Vec<&'a PrefixList> {
    if !other.has_every_group() {
        return Vec::new();
    }
    let is_own = |list: &PrefixList| list.entries.is_read() && list.why_read_only(one.account.as_ref()).is_none();
    one.lists().filter(|list| other.lacks_list(&list.id) && !list.id.is_staged() && is_own(list)).collect()
}

/// Interfaces come and go with their instances, and services see to their own.
fn compare_attachments(old: &Snapshot, new: &Snapshot) -> Vec<Change> {
    let own = new.all_interfaces().iter().filter(|is| is.managed_through().is_none());
    own.filter_map(|is| AttachmentChange::between(&is.id, &old.interface(&is.id)?.groups, &is.groups)).collect()
}

/// Of an ACL's entries, only the sort that `block` makes.
fn compare_blocks(old: &Snapshot, new: &Snapshot) -> Vec<Change> {
    let mut changes = Vec::new();
    for (was, is) in old.all_acls().iter().filter_map(|was| Some((was, new.acl(&was.id)?))) {
        for (one, other, op) in [(was, is, AclOp::Remove), (is, was, AclOp::Block)] {
            let lone = one.entries.iter().filter(|entry| entry.is_block() && !other.entries.contains(entry));
            changes.extend(lone.map(|entry| Change::Acl(AclChange { op, ..AclChange::removal(one, entry) })));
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
            "{} not compared, because one of the files may be filtered and does not have them: {}",
            count(names.len(), "group"),
            some_of(&names, 5)
        )
    })
}

/// With each addition goes the ID of its rule.
fn compare_rules(was: &Group, is: &Group) -> Vec<(RuleOp, Option<RuleId>)> {
    let mut arrivals: HashMap<&RuleId, &LiveRule> = is
        .live_rules()
        .iter()
        .filter(|live| was.rule_with_key(&live.rule.key).is_none())
        .map(|live| (&live.id, live))
        .collect();
    let mut changes = Vec::new();
    for old in was.live_rules() {
        let modified_in_place = || if old.id.aws_id().is_some() { arrivals.remove(&old.id) } else { None };
        let op = match is.rule_with_key(&old.rule.key).or_else(modified_in_place) {
            Some(new) => {
                let knows_tags = old.id.aws_id().is_some() && new.id.aws_id().is_some();
                let before = if knows_tags { old.rule.clone() } else { old.rule.tagged(new.rule.tags.clone()) };
                RuleOp::between(Some(LiveRule::new(new.id.clone(), before)), Some(new.rule.clone()))
            }
            None => Some(RuleOp::Remove(old.clone())),
        };
        if let Some(op) = op {
            changes.push((op, None));
        }
    }
    changes.extend(arrivals.into_values().map(|live| (RuleOp::Add(live.rule.clone()), Some(live.id.clone()))));
    changes.sort_by_cached_key(|(op, _)| {
        op.after().or(op.before().map(|before| &before.rule)).map(|rule| rule.key.clone())
    });
    changes
}
