//! The three-way merge of staged edits with what is live now. Refresh, review, undo and revert all use it.
//!
//! Each kind merges its own changes. Edits of resources that were not read are left as they are.

use std::collections::{HashMap, HashSet};

use super::kinds::{Claim, twin_list, twin_of};
use super::{Binding, Change, Changeset, Edit, EditId};
use crate::model::{LiveRule, Problem, Rule, RunId, Snapshot, Tags, refuse};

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
    /// Edits that need no call now, and will again if a run is reverted.
    pub held: Vec<Edit>,
    /// What was dropped as done, or combined with someone else's change.
    pub notes: Vec<String>,
}

pub enum Outcome {
    Keep(Change),
    Combined(Vec<Change>),
    Done,
    Conflict { cause: &'static str, theirs: Option<LiveRule>, if_mine: Option<Vec<Change>> },
}

impl Outcome {
    pub fn conflict(cause: &'static str, theirs: Option<&LiveRule>, if_mine: impl IntoIterator<Item = Change>) -> Self {
        Self::Conflict { cause, theirs: theirs.cloned(), if_mine: Some(if_mine.into_iter().collect()) }
    }

    /// A conflict in which the edit can only be dropped.
    pub fn dead_end(cause: &'static str) -> Self {
        Self::Conflict { cause, theirs: None, if_mine: None }
    }
}

pub fn merge(changeset: &Changeset, snapshot: &Snapshot) -> Merged {
    merge_holding(changeset, snapshot, |_| None)
}

/// `done_by` names the run, if any, with whose revert a change that is done would be undone.
pub fn merge_holding(changeset: &Changeset, snapshot: &Snapshot, done_by: impl Fn(&Change) -> Option<RunId>) -> Merged {
    let mut merged = Merged::default();
    let mut pending = changeset.clone();
    let groups = changeset.new_groups().filter_map(|new| {
        let real = twin_of(new, snapshot).filter(|real| real.description == new.description)?;
        let binding = Binding::new(&new.id, &real.id);
        let staged = || changeset.of(&new.id).iter().filter_map(|edit| edit.change.after());
        let is_meant = |live: &Rule| new.plain_rules().chain(staged()).any(|own| binding.rule(own).key == live.key);
        // Someone else's isolation will do only if it admits no more.
        (!new.isolates() || real.plain_rules().all(is_meant)).then_some((&new.name, binding))
    });
    let lists = changeset.new_lists().filter_map(|new| {
        let real = twin_list(new, snapshot).filter(|real| (real.family, real.size()) == (new.family, new.size()))?;
        Some((&new.name, Binding::new(&new.id, &real.id)))
    });
    for (name, binding) in groups.chain(lists) {
        pending.take(binding.old.clone(), |edit| edit.change.creates());
        pending = pending.bound(&binding);
        merged.notes.push(format!("{name} exists now, as {}", binding.new));
    }
    let working = pending.with_new_resources(snapshot);
    for (resource, edits) in pending.by_resource() {
        let mut claims: HashMap<Claim, Change> = HashMap::new();
        for edit in edits {
            let note = |what: &str| format!("{}: {} {what}", working.label_of(resource), edit.change.subject());
            match edit.change.kind().merge(edits, &working) {
                Outcome::Done => match done_by(&edit.change) {
                    Some(run) => {
                        merged.notes.push(note(&format!("is done already, but only if run {run} is kept")));
                        merged.held.push(edit.clone());
                    }
                    None => merged.notes.push(note("is done already")),
                },
                Outcome::Keep(change) => merged.claim(edit, vec![change], &mut claims),
                Outcome::Combined(changes) => {
                    merged.notes.push(note("was merged with a change made meanwhile"));
                    merged.claim(edit, changes, &mut claims);
                }
                Outcome::Conflict { cause, theirs, if_mine } => {
                    merged.push_conflict(Conflict { edit: edit.clone(), cause, theirs, if_mine });
                }
            }
        }
    }
    merged
}

impl Merged {
    /// Two processes can stage edits of one rule at once. Both are kept, and the user picks.
    fn claim(&mut self, edit: &Edit, mut changes: Vec<Change>, claims: &mut HashMap<Claim, Change>) {
        let earlier = |change: &Change| change.kind().claims().iter().find_map(|row| claims.get(row));
        if changes.iter().any(|change| earlier(change).is_some_and(|earlier| earlier != change)) {
            let cause = "an earlier staged edit changes the same thing";
            return self.push_conflict(Conflict { edit: edit.clone(), cause, theirs: None, if_mine: Some(changes) });
        }
        changes.retain(|change| earlier(change).is_none());
        for change in changes {
            claims.extend(change.kind().claims().into_iter().map(|row| (row, change.clone())));
            self.changeset.push(edit.revised(change));
        }
    }

    fn push_conflict(&mut self, conflict: Conflict) {
        self.changeset.push(conflict.edit.clone());
        self.conflicts.push(conflict);
    }

    /// What belongs in the draft.
    pub fn still_staged(&self) -> Changeset {
        self.changeset.edits().chain(&self.held).cloned().collect()
    }

    /// The edits that are not in conflict.
    pub fn clean(&self) -> Changeset {
        let conflicting: HashSet<EditId> = self.conflicts.iter().map(|conflict| conflict.edit.id()).collect();
        self.changeset.only(|edit| !conflicting.contains(&edit.id()))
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
                let own = change.kind().claims();
                let contests = |other: &Edit| other.change.kind().claims().iter().any(|row| own.contains(row));
                while resolved.take(change.resource(), contests).is_some() {}
                resolved.push(self.edit.revised(change.clone()));
            }
        }
        Ok(resolved)
    }
}

/// The merged value, with mine winning, and whether both sides changed it differently.
pub fn three_way<T: PartialEq>(base: T, mine: T, theirs: T) -> (T, bool) {
    if mine == base {
        return (theirs, false);
    }
    let clashes = theirs != base && theirs != mine;
    (mine, clashes)
}

pub fn merge_tags(base: &Tags, mine: &Tags, theirs: &Tags) -> (Tags, bool) {
    base.differing_keys(mine).into_iter().fold((theirs.clone(), false), |(tags, clashed), key| {
        let (value, clashes) = three_way(base.get(key), mine.get(key), theirs.get(key));
        (tags.with(key, value), clashed || clashes)
    })
}
