//! Tells which parts another root module may manage. If two of them held the same rule, each could undo the other.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::Scope;
use super::drift::{Drift, DriftKind};
use crate::analysis::ownership::{NextApply, Ownership, PartKey};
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
        Self { own: own_parts(history, ownership), others }
    }

    pub fn state_with(&self, resource: &ResourceId, key: &PartKey) -> Option<&Path> {
        self.others.parts.get(&(resource.clone(), key.clone())).map(PathBuf::as_path)
    }

    pub(super) fn other_owner(&self, drift: &Drift, snapshot: &Snapshot) -> Option<OtherOwner<'_>> {
        if drift.kind != DriftKind::Undeclared {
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

/// Changing someone else's rule, or putting it back, does not make it sgtui's.
fn own_parts(history: &[Change], ownership: &Ownership) -> Scope {
    let mut own = Scope::new();
    let mut of_others = Scope::new();
    for change in history {
        let resource = change.resource();
        let (present, mut earlier) = next_apply::parts_of(change);
        earlier.extend(change.before().map(|before| PartKey::Rule(before.rule.key.clone())));
        let earlier: Scope = earlier.into_iter().map(|key| (resource.clone(), key)).collect();
        let present = present.into_iter().map(|part| (resource.clone(), part.key));

        let was_own = earlier.iter().all(|part| own.contains(part) || ownership.has_recorded(&resource, &part.1));
        own.retain(|part| !earlier.contains(part));
        if was_own {
            own.extend(present.filter(|part| !of_others.contains(part)));
        } else {
            of_others.extend(present.chain(earlier));
        }
    }
    own
}
