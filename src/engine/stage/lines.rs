//! Staging from rule lines, whose peers may be names.

use jiff::Timestamp;

use super::Stager;
use crate::analysis::access::{Access, Remainder};
use crate::engine::{Change, RowRef, RuleEdit};
use crate::model::line::RuleLine;
use crate::model::{GroupId, Problem, Rule, RuleKey, RunId, refuse};

pub fn rules_of(stager: &Stager, group: &GroupId, line: &RuleLine) -> Result<Vec<Rule>, Problem> {
    let group = stager.check_editable(group)?;
    line.rules(group, &stager.names()).map_err(|problem| problem.at(stager.snapshot().group_label(&group.id)))
}

pub fn add(stager: &mut Stager, group: &GroupId, line: &RuleLine, expiry: Option<Timestamp>) -> Result<(), Problem> {
    rules_of(stager, group, line)?
        .into_iter()
        .try_for_each(|rule| stager.add(group, rule.tagged(rule.tags.expiring(expiry))))
}

/// A line keeps the tags, and the description unless it has one. All but one of its rules are new ones.
pub fn edit(stager: &mut Stager, (group, row): &RowRef, edit: &RuleEdit) -> Result<(), Problem> {
    let old = stager.rule_in(group, row)?;
    let tags = old.tags.edited_by(&edit.tags)?;
    let description = edit.description.as_ref().or(edit.line.as_ref().and_then(|line| line.description.as_ref()));
    let mut rules = edit.line.as_ref().map_or_else(|| Ok(vec![old.clone()]), |line| rules_of(stager, group, line))?;
    rules.sort_by_key(|rule| (rule.key.peer != old.key.peer, rule.key.traffic != old.key.traffic));
    for (index, rule) in rules.into_iter().enumerate() {
        let mut rule = rule.described(description.map_or(old.description_text(), String::as_str));
        if rule.key.peer == old.key.peer {
            rule.peer_account = rule.peer_account.or(old.peer_account.clone());
        }
        if index == 0 {
            stager.update(group, row, rule.tagged(tags.clone()))
        } else {
            stager.add(group, rule.tagged(tags.settable()))
        }?;
    }
    Ok(())
}

pub fn remove(stager: &mut Stager, group: &GroupId, line: &RuleLine) -> Result<(), Problem> {
    rules_of(stager, group, line)?.iter().try_for_each(|rule| remove_key(stager, group, &rule.key))
}

/// For a file, which must apply a second time as well: a wider rule is named, but no error.
pub fn remove_if_there(stager: &mut Stager, id: &GroupId, key: &RuleKey) -> Result<(), Problem> {
    let is_there = stager.find(id, key).is_some();
    match remove_key(stager, id, key) {
        Err(problem) if !is_there => stager.note(problem.message),
        result => result?,
    }
    Ok(())
}

fn remove_key(stager: &mut Stager, id: &GroupId, key: &RuleKey) -> Result<(), Problem> {
    if let Some((row, _)) = stager.find(id, key) {
        return stager.remove(id, &row);
    }
    let group = stager.check_editable(id)?;
    let snapshot = stager.snapshot();
    let name = snapshot.group_label(id);
    // Saying "nothing to do" would pass for success while a wider rule keeps the traffic flowing.
    let left =
        Remainder::whole(key, group, snapshot).beyond(&Access::through([id], snapshot, stager.policy()), |_| true);
    let note = match left.shared_with.first() {
        _ if stager.vacated(id, key).is_some() => format!("{name}: {key} is already staged to go"),
        Some(other) => {
            refuse!(
                "{name}: there is no rule {key}, but {} admits that traffic; edit or remove that one",
                other.rule.key
            )
        }
        None => {
            let took_it = |(_, change): &&(RunId, Change)| {
                let gone = change.rule_op().and_then(|(group, op)| Some((group, &op.departure()?.rule.key)));
                gone == Some((id, key))
            };
            let run = stager.basis.own.waiting.iter().find(took_it).map(|(run, _)| run);
            let doubt = run.map(|run| format!("; it comes back unless run {run} is kept")).unwrap_or_default();
            format!("{name}: {key} is not there{doubt}")
        }
    };
    stager.note(note);
    Ok(())
}
