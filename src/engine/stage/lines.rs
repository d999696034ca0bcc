//! Staging from rule lines, whose peers may be names.

use jiff::Timestamp;

use super::Stager;
use crate::analysis::access::{Access, Remainder};
use crate::analysis::access_path::AccessPart;
use crate::engine::{Change, RowRef, RuleEdit};
use crate::model::line::RuleLine;
use crate::model::{GroupId, Problem, Rule, RuleKey, refuse};

/// The rules that a line stands for in a group, with its names resolved.
pub fn rules_of(stager: &Stager, group: &GroupId, line: &RuleLine) -> Result<Vec<Rule>, Problem> {
    let group = stager.check_editable(group)?;
    line.rules(group, &stager.names()).map_err(|problem| problem.at(stager.snapshot().group_label(&group.id)))
}

pub fn add(stager: &mut Stager, group: &GroupId, line: &RuleLine, expiry: Option<Timestamp>) -> Result<(), Problem> {
    for rule in rules_of(stager, group, line)? {
        stager.add(group, rule.tagged(rule.tags.expiring(expiry)))?;
    }
    Ok(())
}

/// Edits one row. It keeps its tags, and its description unless a new one is given. If the new line stands for several
/// rules, the one that is most like the old rule replaces it, and the others are added.
pub fn edit(stager: &mut Stager, (group, row): &RowRef, edit: &RuleEdit) -> Result<(), Problem> {
    let old = stager.rule_in(group, row)?;
    // A new tag or description would take the place of the removal, and leave the access open.
    let is_being_removed = stager.row(group, row).is_some_and(|row| row.result().is_none());
    if is_being_removed && edit.line.is_none() {
        let label = stager.snapshot.group_label(group);
        refuse!("{label}: {} is staged to be removed. To keep the rule, discard that edit first", old.key);
    }
    let tags = old.tags.edited_by(&edit.tags)?;
    let in_line = edit.line.as_ref().and_then(|line| line.description.as_deref());
    let description = edit.description.as_deref().or(in_line).unwrap_or(old.description_text());

    let mut rules = match &edit.line {
        Some(line) => rules_of(stager, group, line)?,
        None => vec![old.clone()],
    };
    rules.sort_by_key(|rule| (rule.key.peer != old.key.peer, rule.key.traffic != old.key.traffic));

    for (index, rule) in rules.into_iter().enumerate() {
        let mut rule = rule.described(description);
        if rule.key.peer == old.key.peer && rule.peer_account.is_none() {
            rule.peer_account = old.peer_account.clone();
        }
        if index == 0 {
            stager.update(group, row, rule.tagged(tags.clone()))?;
        } else {
            stager.add(group, rule.tagged(tags.without_owners()))?;
        }
    }
    Ok(())
}

pub fn remove(stager: &mut Stager, group: &GroupId, line: &RuleLine) -> Result<(), Problem> {
    for rule in rules_of(stager, group, line)? {
        remove_key(stager, group, &rule.key)?;
    }
    Ok(())
}

/// Removes a rule for a file, which must apply a second time as well. So a wider rule that still admits the traffic
/// gets a note and not an error.
pub fn remove_if_there(stager: &mut Stager, id: &GroupId, key: &RuleKey) -> Result<(), Problem> {
    let is_there = stager.find(id, key).is_some();
    match remove_key(stager, id, key) {
        Err(problem) if !is_there => {
            stager.note(problem.message);
            Ok(())
        }
        result => result,
    }
}

fn remove_key(stager: &mut Stager, id: &GroupId, key: &RuleKey) -> Result<(), Problem> {
    if let Some((row, _)) = stager.find(id, key) {
        return stager.remove(id, &row);
    }
    let group = stager.check_editable(id)?;
    let snapshot = stager.snapshot();
    let name = snapshot.group_label(id);
    if stager.vacated(id, key).is_some() {
        stager.note(format!("{name}: the removal of {key} is already staged"));
        return Ok(());
    }

    // Saying "nothing to do" would pass for success while a wider rule keeps the traffic flowing.
    let access = Access::of_groups([id], snapshot, stager.review_context());
    let remainder = Remainder::whole(key, group, snapshot).subtract(&access, |_| true);
    if let Some(other) = remainder.shared_with.first() {
        let other = &other.rule.key;
        if !remainder.zones.is_empty() {
            refuse!("{name} has no rule {key}. Some of that traffic is allowed by the rule \"{other}\"");
        }
        refuse!(
            "{name} has no rule {key}. That traffic is allowed by the wider rule \"{other}\". Narrow that rule, or run \
             `block` to stop one address"
        );
    }

    let waiting = stager.basis.own.waiting.iter().find(|(_, change)| removes_rule(change, id, key));
    let caveat = match waiting {
        Some((run, _)) => format!(". It will come back unless you keep run {run}"),
        None => String::new(),
    };
    let note = format!("{name} has no rule {key}{caveat}");
    stager.note(note);
    stager.note_if_done_by_a_colleague(&AccessPart::Rule { group: id.clone(), rule: Rule::new(key.clone()) });
    Ok(())
}

fn removes_rule(change: &Change, id: &GroupId, key: &RuleKey) -> bool {
    let is_it = |part: &AccessPart| matches!(part, AccessPart::Rule { group, rule } if group == id && rule.key == *key);
    change.parts_removed().iter().any(is_it)
}
