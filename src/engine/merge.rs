//! The three-way merge of staged edits with what is live now. Refresh, review, undo and revert all use it.
//!
//! Each kind merges its own changes. Edits of resources that were not read are left as they are.

use std::collections::{HashMap, HashSet};

use super::kinds::{EditedPart, twin_list, twin_of};
use super::{Change, Changeset, Edit, EditId, IdBinding, RuleChange, RuleOp};
use crate::model::{LiveRule, Problem, Rule, RuleKey, RunId, Snapshot, Tags, refuse};

/// An edit that cannot be sent as it is, because of what is live now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub edit: Edit,
    pub cause: &'static str,
    /// The live rule in the way, if it is a rule and it exists.
    pub theirs: Option<LiveRule>,
    /// What would impose the edit anyway, where that is possible.
    pub if_mine: Option<Vec<Change>>,
}

/// Who wins a conflict: the staged edit, or what is live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConflictSide {
    Mine,
    Theirs,
}

/// A changeset after its merge with a snapshot.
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

/// What the merge makes of one edit.
pub enum MergeOutcome {
    /// Nothing that matters to the edit has changed.
    Keep(Change),
    /// The edit is combined with someone else's change.
    Combined(Vec<Change>),
    /// What is live is already as the edit would leave it.
    Done,
    Conflict {
        cause: &'static str,
        theirs: Option<LiveRule>,
        if_mine: Option<Vec<Change>>,
    },
}

impl MergeOutcome {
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
    for (name, binding) in already_created(changeset, snapshot) {
        pending.take(binding.old.clone(), |edit| edit.change.creates());
        pending = pending.bound(&binding);
        merged.notes.push(format!("{name} exists now, as {}", binding.new));
    }
    let working = pending.with_new_resources(snapshot);
    for (resource, edits) in pending.by_resource() {
        let mut claims: HashMap<EditedPart, Change> = HashMap::new();
        for edit in edits {
            let note = |what: &str| format!("{}: {} {what}", working.label_of(resource), edit.change.subject());
            match edit.change.kind().merge(edits, &working) {
                MergeOutcome::Done => match done_by(&edit.change) {
                    Some(run) => {
                        merged
                            .notes
                            .push(note(&format!("needs no change now, but will again unless you keep run {run}")));
                        merged.held.push(edit.clone());
                    }
                    None => match wider_rule(&edit.change, &working) {
                        Some(wider) => {
                            merged.notes.push(note(&format!("is gone already, but {wider} still allows its traffic")));
                        }
                        None => merged.notes.push(note("needs no change any more")),
                    },
                },
                MergeOutcome::Keep(change) => merged.claim(edit, vec![change], &mut claims),
                MergeOutcome::Combined(changes) => {
                    merged.notes.push(note("was combined with a change that someone else made"));
                    merged.claim(edit, changes, &mut claims);
                }
                MergeOutcome::Conflict { cause, theirs, if_mine } => {
                    merged.push_conflict(Conflict { edit: edit.clone(), cause, theirs, if_mine });
                }
            }
        }
    }
    merged
}

/// A live rule that allows all the traffic of the rule that `change` removes, as when `compact` has merged that rule.
fn wider_rule<'a>(change: &Change, snapshot: &'a Snapshot) -> Option<&'a RuleKey> {
    let Change::Rule(RuleChange { group, op: RuleOp::Remove(removed) }) = change else { return None };
    let mut keys = snapshot.group(group)?.plain_rules().map(|rule| &rule.key);
    keys.find(|key| key.includes(&removed.rule.key))
}

/// The staged groups and lists that exist by now, each with its name and the binding to its real ID.
fn already_created<'a>(changeset: &'a Changeset, snapshot: &Snapshot) -> Vec<(&'a str, IdBinding)> {
    let mut created = Vec::new();
    for new in changeset.new_groups() {
        let Some(real) = twin_of(new, snapshot).filter(|real| real.description == new.description) else { continue };
        let binding = IdBinding::new(&new.id, &real.id);
        let is_wanted = |live: &Rule| {
            let staged_rules = changeset.of(&new.id).iter().filter_map(|edit| edit.change.after());
            new.plain_rules().chain(staged_rules).any(|own| binding.rule(own).key == live.key)
        };
        // Someone else's isolation group will do only if it admits no more than ours.
        if !new.isolates() || real.plain_rules().all(is_wanted) {
            created.push((new.name.as_str(), binding));
        }
    }
    for new in changeset.new_lists() {
        if let Some(real) = twin_list(new, snapshot)
            && real.family == new.family
            && real.size() == new.size()
        {
            created.push((new.name.as_str(), IdBinding::new(&new.id, &real.id)));
        }
    }
    created
}

impl Merged {
    /// Two processes can stage edits of one rule at once. Both are kept, and the user picks.
    fn claim(&mut self, edit: &Edit, mut changes: Vec<Change>, claims: &mut HashMap<EditedPart, Change>) {
        let earlier = |change: &Change| change.kind().claims().iter().find_map(|claim| claims.get(claim));
        if changes.iter().any(|change| earlier(change).is_some_and(|earlier| earlier != change)) {
            let cause = "an earlier staged edit changes the same thing";
            self.push_conflict(Conflict { edit: edit.clone(), cause, theirs: None, if_mine: Some(changes) });
            return;
        }
        changes.retain(|change| earlier(change).is_none());
        for change in changes {
            for claim in change.kind().claims() {
                claims.insert(claim, change.clone());
            }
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
    pub fn resolve(&self, side: ConflictSide, changeset: &Changeset) -> Result<Changeset, Problem> {
        let mut resolved = changeset.without(|edit| edit.id() == self.edit.id());
        if side == ConflictSide::Mine {
            let Some(changes) = &self.if_mine else {
                refuse!("{}, so your edit cannot be kept. Drop it with resolve --theirs", self.cause)
            };
            for change in changes {
                let own = change.kind().claims();
                let contests = |other: &Edit| other.change.kind().claims().iter().any(|claim| own.contains(claim));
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

/// The same for each tag on its own.
pub fn merge_tags(base: &Tags, mine: &Tags, theirs: &Tags) -> (Tags, bool) {
    let mut merged = theirs.clone();
    let mut any_clashes = false;
    for key in base.differing_keys(mine) {
        let (value, clashes) = three_way(base.get(key), mine.get(key), theirs.get(key));
        merged = merged.with(key, value);
        any_clashes |= clashes;
    }
    (merged, any_clashes)
}
