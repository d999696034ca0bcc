//! Tells which parts another root module may manage. If two of them held the same rule, each could undo the other.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::Scope;
use super::drift::{Drift, DriftKind};
use crate::analysis::ownership::{NextApply, Ownership, PartKey};
use crate::engine::{Change, next_apply};
use crate::model::{RuleId, Snapshot};

pub struct Claims {
    /// The parts that sgtui has made, and that it has not removed since.
    own: Scope,
    /// Each rule that other code or another state has, with that file.
    elsewhere: HashMap<RuleId, PathBuf>,
}

pub(super) enum OtherOwner<'a> {
    In(&'a Path),
    /// Nothing shows who made the part.
    Possible,
}

impl Claims {
    /// `history` has the oldest change first.
    pub fn new(history: &[Change], ownership: &Ownership, elsewhere: HashMap<RuleId, PathBuf>) -> Self {
        Self { own: own_parts(history, ownership), elsewhere }
    }

    pub fn file_with(&self, rule: &RuleId) -> Option<&Path> {
        self.elsewhere.get(rule).map(PathBuf::as_path)
    }

    pub(super) fn other_owner(&self, drift: &Drift, snapshot: &Snapshot) -> Option<OtherOwner<'_>> {
        if drift.kind != DriftKind::Undeclared {
            return None;
        }
        if let Some(file) = drift.live_rule(snapshot).and_then(|live| self.file_with(&live.id)) {
            return Some(OtherOwner::In(file));
        }
        // What this code would remove needs its patch, whoever made it.
        let is_in_doubt = drift.next_apply == NextApply::Keeps && !self.own.contains(&drift.id());
        is_in_doubt.then_some(OtherOwner::Possible)
    }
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

        let is_in_state =
            |key| ownership.declarations(&resource).iter().any(|declaration| declaration.has_recorded(key));
        let was_own = earlier.iter().all(|part| own.contains(part) || is_in_state(&part.1));
        own.retain(|part| !earlier.contains(part));
        if was_own {
            own.extend(present.filter(|part| !of_others.contains(part)));
        } else {
            of_others.extend(present.chain(earlier));
        }
    }
    own
}
