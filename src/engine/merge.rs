//! The three-way merge of staged edits with what is live now. Refresh, apply, recovery and undo all use it.
//!
//! Rules are matched by ID, then by identity. Edits of groups that were not read are left as they are.

use std::collections::HashMap;

use super::change::twin_of;
use super::{Change, Changeset, Edit, EditId, RowId};
use crate::model::{Group, LiveRule, Problem, Rule, Snapshot, Tags, refuse};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub edit: Edit,
    pub cause: &'static str,
    /// The live rule in the way, if it is a rule and it exists.
    pub theirs: Option<LiveRule>,
    /// What would impose the edit anyway, where that is possible.
    pub if_mine: Option<Vec<Change>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Mine,
    Theirs,
}

#[derive(Clone, Debug, Default)]
pub struct Merged {
    /// Edits in conflict stay in here, untouched.
    pub changeset: Changeset,
    pub conflicts: Vec<Conflict>,
    /// What was dropped as done, or combined with someone else's change.
    pub notes: Vec<String>,
}

enum Outcome {
    Keep(Change),
    Combined(Change),
    Done,
    Conflict { cause: &'static str, theirs: Option<LiveRule>, if_mine: Option<Vec<Change>> },
}

pub fn merge(changeset: &Changeset, snapshot: &Snapshot) -> Merged {
    let mut merged = Merged::default();
    let mut pending = changeset.clone();
    for new in changeset.new_groups() {
        if let Some(real) = twin_of(new, snapshot).filter(|real| real.description == new.description) {
            pending.take(&new.id, |edit| matches!(edit.change, Change::CreateGroup(_)));
            pending = pending.rebound(&new.id, &real.id);
            merged.notes.push(format!("{} exists now, as {}", new.name, real.id));
        }
    }
    let working = pending.with_new_groups(snapshot);
    for (_, edits) in pending.by_group() {
        let mut claims: HashMap<RowId, Change> = HashMap::new();
        for edit in edits {
            let note = |what: &str| {
                let subject = edit.change.rule().map_or("the group change".to_owned(), |rule| rule.key.to_string());
                format!("{}: {subject} {what}", working.group_name(&edit.group))
            };
            let outcome = merge_one(edit, edits, &working);
            match &outcome {
                Outcome::Done => merged.notes.push(note("is done already")),
                Outcome::Combined(_) => merged.notes.push(note("was merged with a change made meanwhile")),
                Outcome::Keep(_) | Outcome::Conflict { .. } => {}
            }
            match outcome {
                Outcome::Done => {}
                Outcome::Keep(change) | Outcome::Combined(change) => match claim(&change, &mut claims) {
                    Claim::Granted => merged.changeset.push(edit.revised(edit.group.clone(), change)),
                    Claim::Repeat => {}
                    Claim::Contested => {
                        let cause = "an earlier staged edit changes the same rule";
                        merged.push_conflict(Conflict {
                            edit: edit.clone(),
                            cause,
                            theirs: None,
                            if_mine: Some(vec![change]),
                        });
                    }
                },
                Outcome::Conflict { cause, theirs, if_mine } => {
                    merged.push_conflict(Conflict { edit: edit.clone(), cause, theirs, if_mine });
                }
            }
        }
    }
    merged
}

enum Claim {
    Granted,
    Repeat,
    Contested,
}

fn rows_claimed(change: &Change) -> impl Iterator<Item = RowId> {
    let before = change.before().map(|before| RowId::Live(before.id.clone()));
    before.into_iter().chain(change.after().map(|after| RowId::Added(after.key.clone())))
}

/// Two processes can stage edits of one rule at once. Both are kept, and the user picks.
fn claim(change: &Change, claims: &mut HashMap<RowId, Change>) -> Claim {
    match rows_claimed(change).find_map(|row| claims.get(&row)) {
        Some(earlier) if earlier == change => Claim::Repeat,
        Some(_) => Claim::Contested,
        None => {
            claims.extend(rows_claimed(change).map(|row| (row, change.clone())));
            Claim::Granted
        }
    }
}

impl Merged {
    fn push_conflict(&mut self, conflict: Conflict) {
        self.changeset.push(conflict.edit.clone());
        self.conflicts.push(conflict);
    }

    pub fn is_in_conflict(&self, edit: EditId) -> bool {
        self.conflicts.iter().any(|conflict| conflict.edit.id() == edit)
    }
}

impl Conflict {
    /// The changeset with this conflict settled.
    pub fn resolve(&self, side: Side, changeset: &Changeset) -> Result<Changeset, Problem> {
        let mut resolved = changeset.without(|edit| edit.id() == self.edit.id());
        if side == Side::Mine {
            let Some(changes) = &self.if_mine else {
                refuse!("{}, so the edit can only be dropped: take theirs", self.cause)
            };
            for change in changes {
                let contests =
                    |other: &Edit| rows_claimed(&other.change).any(|row| rows_claimed(change).any(|own| own == row));
                while resolved.take(&self.edit.group, contests).is_some() {}
                resolved.push(self.edit.revised(self.edit.group.clone(), change.clone()));
            }
        }
        Ok(resolved)
    }
}

fn conflict(cause: &'static str, theirs: Option<&LiveRule>, if_mine: impl IntoIterator<Item = Change>) -> Outcome {
    Outcome::Conflict { cause, theirs: theirs.cloned(), if_mine: Some(if_mine.into_iter().collect()) }
}

fn merge_one(edit: &Edit, siblings: &[Edit], snapshot: &Snapshot) -> Outcome {
    let dead_end = |cause| Outcome::Conflict { cause, theirs: None, if_mine: None };
    let peer = edit.change.after().and_then(|after| after.key.peer.group());
    if peer.is_some_and(|peer| peer.is_staged() && snapshot.lacks(peer)) {
        return dead_end("its peer is a group that is no longer staged");
    }
    let group = match (&edit.change, snapshot.group(&edit.group)) {
        (Change::DeleteGroup(_), None) if snapshot.lacks(&edit.group) => return Outcome::Done,
        (_, None) if snapshot.lacks(&edit.group) => return dead_end("the group is gone"),
        (_, Some(group)) if group.rules.is_read() => group,
        _ => return Outcome::Keep(edit.change.clone()),
    };
    let find = |before: &LiveRule| {
        // In a full group, one rule's ID is reused for another edit's result. The old rule is then simply gone.
        let is_reused = |live: &LiveRule| {
            let arrives_there = |other: &Edit| {
                other.id() != edit.id() && other.change.after().is_some_and(|after| after.key == live.rule.key)
            };
            live.rule.key != before.rule.key && siblings.iter().any(arrives_there)
        };
        let by_id = group.rule(&before.id).filter(|live| before.id.named().is_some() && !is_reused(live));
        by_id.or_else(|| group.rule_with_key(&before.rule.key))
    };
    match &edit.change {
        Change::Add(rule) => merge_addition(rule, group),
        Change::Update { before, after } => merge_update(&before.rule, after, find(before), group),
        Change::Remove(before) => match find(before) {
            None => Outcome::Done,
            Some(live) if live.rule.same_as(&before.rule) => Outcome::Keep(Change::Remove(live.clone())),
            Some(live) => conflict("the rule was changed meanwhile", Some(live), [Change::Remove(live.clone())]),
        },
        Change::CreateGroup(new) if twin_of(new, snapshot).is_some() => dead_end("another group has that name now"),
        Change::CreateGroup(_) => Outcome::Keep(edit.change.clone()),
        Change::DeleteGroup(image) => {
            let delete = Change::DeleteGroup(Box::new(group.clone()));
            let is_unchanged = image.live_rules().len() == group.live_rules().len()
                && image.plain_rules().zip(group.plain_rules()).all(|(was, is)| was.same_as(is));
            if is_unchanged {
                Outcome::Keep(delete)
            } else {
                conflict("the group's rules were changed meanwhile", None, [delete])
            }
        }
        Change::TagGroup { before, after } => {
            let (tags, clashes) = merge_tags(before, after, &group.tags);
            let change = Change::TagGroup { before: group.tags.clone(), after: tags.clone() };
            match (clashes, tags == group.tags) {
                (true, _) => conflict("the same tag was changed meanwhile", None, [change]),
                (false, true) => Outcome::Done,
                (false, false) => Outcome::Keep(change),
            }
        }
    }
}

/// The edit that gives a rule that someone else added the description that was staged.
fn redescribe(live: &LiveRule, wanted: &Rule) -> Option<Change> {
    wanted.description.as_ref().and_then(|text| Change::between(Some(live.clone()), Some(live.rule.described(text))))
}

fn merge_addition(rule: &Rule, group: &Group) -> Outcome {
    let Some(live) = group.rule_with_key(&rule.key) else { return Outcome::Keep(Change::Add(rule.clone())) };
    if live.rule.tags.expiry().is_some() && rule.tags.expiry().is_none() {
        let permanent = live.rule.tagged(live.rule.tags.expiring(None));
        return conflict(
            "the rule was added meanwhile, but only for a time",
            Some(live),
            Change::between(Some(live.clone()), Some(permanent)),
        );
    }
    match redescribe(live, rule).filter(|_| !live.rule.could_have_description_of(rule)) {
        Some(change) => conflict("the rule was added meanwhile with another description", Some(live), [change]),
        None => Outcome::Done,
    }
}

fn merge_update(before: &Rule, after: &Rule, live: Option<&LiveRule>, group: &Group) -> Outcome {
    let arrived = group
        .rule_with_key(&after.key)
        .filter(|new| before.key != after.key && live.is_none_or(|old| old.id != new.id));
    let Some(live) = live else {
        return match arrived {
            Some(_) => merge_addition(after, group),
            None => conflict("the rule is gone", None, [Change::Add(after.clone())]),
        };
    };
    if let Some(new) = arrived {
        let remove_old = Change::Remove(live.clone());
        return match (live.rule.same_as(before), merge_addition(after, group)) {
            (true, Outcome::Done) => Outcome::Combined(remove_old),
            (true, _) => conflict(
                "the new rule exists with another description",
                Some(new),
                redescribe(new, after).into_iter().chain([remove_old]),
            ),
            (false, _) => conflict(
                "the rule was changed meanwhile",
                Some(live),
                redescribe(new, after).into_iter().chain([remove_old]),
            ),
        };
    }
    let (key, key_clashes) = three_way(&before.key, &after.key, &live.rule.key);
    let (description, description_clashes) = three_way(&before.description, &after.description, &live.rule.description);
    let (tags, tags_clash) = merge_tags(&before.tags, &after.tags, &live.rule.tags);
    let peer_account = if *key == after.key { &after.peer_account } else { &live.rule.peer_account };
    let result = Rule { key: key.clone(), description: description.clone(), peer_account: peer_account.clone(), tags };
    match Change::between(Some(live.clone()), Some(result)) {
        change if key_clashes || description_clashes || tags_clash => {
            conflict("the rule was changed meanwhile", Some(live), change)
        }
        None => Outcome::Done,
        Some(change) if live.rule.same_as(before) => Outcome::Keep(change),
        Some(change) => Outcome::Combined(change),
    }
}

/// The merged value, with mine winning, and whether both sides changed it differently.
fn three_way<T: PartialEq>(base: T, mine: T, theirs: T) -> (T, bool) {
    if mine == base {
        return (theirs, false);
    }
    let clashes = theirs != base && theirs != mine;
    (mine, clashes)
}

fn merge_tags(base: &Tags, mine: &Tags, theirs: &Tags) -> (Tags, bool) {
    base.differing_keys(mine).into_iter().fold((theirs.clone(), false), |(tags, clashed), key| {
        let (value, clashes) = three_way(base.get(key), mine.get(key), theirs.get(key));
        (tags.with(key, value), clashed || clashes)
    })
}
