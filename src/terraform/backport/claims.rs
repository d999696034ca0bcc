//! Tells which parts another root module may manage. If two of them held the same rule, each could undo the other.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::Scope;
use super::drift::{Drift, DriftKind};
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

pub struct Claims {
    /// The parts that sgtui has made, and that it has not removed since.
    own: Scope,
    /// The parts that sgtui has changed or removed, and that neither it nor this code had made.
    foreign: Scope,
    others: OtherCode,
}

pub(super) enum OtherOwner<'a> {
    In(&'a Path),
    /// Nothing shows who made the part.
    Possible,
}

impl Claims {
    /// `history` has the oldest change first.
    pub fn new(history: &[Change], ownership: &Ownership, others: OtherCode) -> Self {
        let mut claims = Self { own: Scope::new(), foreign: Scope::new(), others };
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
        let present = present.into_iter().map(|part| (resource.clone(), part.key));

        let was_own = earlier.iter().all(|part| self.own.contains(part) || ownership.has_recorded(&resource, &part.1));
        self.own.retain(|part| !earlier.contains(part));
        if was_own {
            self.own.extend(present.filter(|part| !self.foreign.contains(part)));
        } else {
            self.foreign.extend(present.chain(earlier));
        }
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
        if let Some(state) = self.state_with(&resource, key) {
            return Some(format!(
                "The run removed {what}, but {} has it, so that code's next apply puts it back. Name that code's folder \
                 with another --code.",
                state.display()
            ));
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
        let is_in_doubt = drift.next_apply == NextApply::Keeps && !self.own.contains(&drift.id());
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
