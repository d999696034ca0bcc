//! Tells which parts another root module may manage. If two of them held the same rule, each could undo the other.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::drift::{Drift, DriftKind};
use super::{ManualStep, Scope};
use crate::analysis::ownership::{LivePart, NextApply, Ownership, Part, PartKey};
use crate::engine::{Change, next_apply};
use crate::model::{ResourceId, Snapshot};
use crate::terraform::render;

/// What the root modules that the user has not named hold, each with the file that shows it.
#[derive(Default)]
pub struct OtherCode {
    /// The parts that have a resource of their own in a state.
    pub parts: BTreeMap<(ResourceId, PartKey), PathBuf>,
    /// The IDs that `import` blocks may name.
    pub import_ids: HashMap<String, PathBuf>,
}

/// Which undeclared parts to import, of those that no other code is known to have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Imports {
    Own,
    All,
}

pub struct Claims {
    imports: Imports,
    /// The parts that sgtui has made, and that it has not removed since.
    own: Scope,
    /// The parts that sgtui has changed or removed, and that neither it nor this code had made.
    foreign: Scope,
    /// The parts that had an end when sgtui last changed them.
    temporary: Scope,
    others: OtherCode,
}

pub(super) enum OtherOwner<'a> {
    In(&'a Path),
    /// Nothing shows who made the part.
    Possible,
}

impl Claims {
    /// `history` has the oldest change first.
    pub fn new(history: &[Change], ownership: &Ownership, others: OtherCode, imports: Imports) -> Self {
        let mut claims = Self { imports, own: Scope::new(), foreign: Scope::new(), temporary: Scope::new(), others };
        for change in history {
            claims.note(change, ownership);
        }
        claims
    }

    /// Changing someone else's rule, or putting it back, does not make it sgtui's.
    fn note(&mut self, change: &Change, ownership: &Ownership) {
        let resource = change.resource();
        let (present, mut earlier) = next_apply::parts_of(change);
        earlier.extend(change.before().map(|before| PartKey::Rule(before.rule.key.clone())));
        let earlier: Scope = earlier.into_iter().map(|key| (resource.clone(), key)).collect();
        let present: Scope = present.into_iter().map(|part| (resource.clone(), part.key)).collect();

        for part in &present {
            if change.expiry().is_some() {
                self.temporary.insert(part.clone());
            } else {
                self.temporary.remove(part);
            }
        }

        // The state has an edited rule in its old form until the next apply, and in its new form after that.
        let is_in_state = earlier.iter().chain(&present).any(|(_, key)| ownership.has_recorded(&resource, key));
        let was_own = is_in_state || earlier.is_subset(&self.own);
        for part in &earlier {
            self.own.remove(part);
        }
        if was_own {
            self.own.extend(present.difference(&self.foreign).cloned());
        } else {
            self.foreign.extend(present.into_iter().chain(earlier));
        }
    }

    pub(super) fn is_own(&self, drift: &Drift) -> bool {
        self.own.contains(&drift.id())
    }

    /// An apply takes the tag off that says when a block ends.
    pub(super) fn is_an_unmarked_temporary_block(&self, drift: &Drift, snapshot: &Snapshot) -> bool {
        let (ResourceId::Acl(id), PartKey::AclRule(entry)) = (&drift.resource, &drift.part.key) else { return false };
        let is_marked = snapshot.acl(id).is_some_and(|acl| acl.mark_on(entry).is_some());
        drift.kind == DriftKind::Undeclared && !is_marked && self.temporary.contains(&drift.id())
    }

    /// A step for each part that sgtui has removed, and that another root module's state still has.
    pub fn removals_from_other_code(&self, snapshot: &Snapshot) -> Vec<ManualStep> {
        let removed = self.foreign.iter().filter(|(resource, key)| !key.is_in(resource, snapshot));
        let step = |(resource, key): &(ResourceId, PartKey)| {
            let text = self.advice_on_other_state(resource, key, snapshot)?;
            Some(ManualStep { line: None, resource_id: resource.to_string(), text })
        };
        removed.filter_map(step).collect()
    }

    fn advice_on_other_state(&self, resource: &ResourceId, key: &PartKey, snapshot: &Snapshot) -> Option<String> {
        Some(format!(
            "You removed {} of {}, but {} has it, so that code's next apply puts it back. Name that code's folder with \
             another --code.",
            key.label(resource, snapshot),
            snapshot.label_of(resource),
            self.state_with(resource, key)?.display()
        ))
    }

    /// What to do about a removal, if other code may undo it.
    pub fn advice_on_removal(&self, change: &Change, ownership: &Ownership, snapshot: &Snapshot) -> Option<String> {
        let resource = change.resource();
        let (present, gone) = next_apply::parts_of(change);
        let ([], [key]) = (&present[..], &gone[..]) else { return None };
        if ownership.has_recorded(&resource, key) {
            return None;
        }
        let what = format!("{} of {}", key.label(&resource, snapshot), snapshot.label_of(&resource));
        if let Some(advice) = self.advice_on_other_state(&resource, key, snapshot) {
            return Some(advice);
        }
        let outlook = ownership.of_live(&resource, &LivePart::untagged(Part::plain(key.clone())), snapshot);
        let is_in_doubt = outlook.next_apply != NextApply::Removes && self.foreign.contains(&(resource, key.clone()));
        is_in_doubt.then(|| {
            format!(
                "The run removed {what}, which this code never had. If other Terraform code declares it, remove it there, \
                 or that code's next apply puts it back."
            )
        })
    }

    fn state_with(&self, resource: &ResourceId, key: &PartKey) -> Option<&Path> {
        self.others.parts.get(&(resource.clone(), key.clone())).map(PathBuf::as_path)
    }

    pub(super) fn other_owner(
        &self,
        drift: &Drift,
        ownership: &Ownership,
        snapshot: &Snapshot,
    ) -> Option<OtherOwner<'_>> {
        let is_new_to_the_state =
            drift.next_apply == NextApply::Fails && !ownership.has_recorded(&drift.resource, &drift.part.key);
        if drift.kind != DriftKind::Undeclared && !is_new_to_the_state {
            return None;
        }
        if let Some(state) = self.state_with(&drift.resource, &drift.part.key) {
            return Some(OtherOwner::In(state));
        }
        if let Some(code) = import_ids(drift, snapshot).iter().find_map(|id| self.others.import_ids.get(id)) {
            return Some(OtherOwner::In(code));
        }
        // What this code would remove needs its patch, whoever made it.
        let is_in_doubt = drift.next_apply == NextApply::Keeps && self.imports == Imports::Own && !self.is_own(drift);
        is_in_doubt.then_some(OtherOwner::Possible)
    }
}

/// Each ID by which some type of resource could import the part.
fn import_ids(drift: &Drift, snapshot: &Snapshot) -> Vec<String> {
    let mut ids = Vec::new();
    if let Some(live) = drift.live_rule(snapshot) {
        ids.extend(live.id.aws_id().map(str::to_owned));
        ids.extend(render::older_import_id(std::slice::from_ref(&live.rule), &drift.resource));
    } else if let Some((_, id)) = render::part_resource(&drift.part, &drift.resource, &render::string_literal) {
        ids.push(id);
    }
    ids
}
