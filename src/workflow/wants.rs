//! What each task needs to have read.

use std::collections::BTreeSet;

use crate::analysis::query::Query;
use crate::engine::{Change, Changeset};
use crate::model::{Group, Peer, PeerSpec};

#[derive(Clone, Debug, Default)]
pub struct Wants {
    /// Every group, with its rules.
    pub all_groups: bool,
    /// These groups, by ID or name, with their rules.
    pub groups: BTreeSet<String>,
    /// These groups and prefix lists, by ID or name, to use as peers.
    pub peers: BTreeSet<String>,
    /// VPCs, prefix lists with the entries of those in use, and the quota.
    pub names: bool,
    pub interfaces: bool,
    pub remote_uses: bool,
    pub acls: bool,
}

impl Wants {
    pub fn rules() -> Self {
        Self { all_groups: true, ..Self::default() }
    }

    pub fn everything() -> Self {
        Self { names: true, interfaces: true, remote_uses: true, acls: true, ..Self::rules() }
    }

    /// What checking an edit of these groups takes.
    pub fn to_edit<T: ToString>(groups: impl IntoIterator<Item = T>) -> Self {
        Self {
            groups: groups.into_iter().map(|group| group.to_string()).collect(),
            names: true,
            interfaces: true,
            ..Self::default()
        }
    }

    pub fn to_edit_any() -> Self {
        Self { names: true, interfaces: true, ..Self::rules() }
    }

    pub fn to_check(changeset: &Changeset) -> Self {
        if changeset.edits().any(|edit| matches!(edit.change, Change::DeleteGroup(_))) {
            return Self { remote_uses: true, ..Self::to_edit_any() };
        }
        let existing = changeset.by_group().map(|(id, _)| id).filter(|id| !id.is_staged()).map(ToString::to_string);
        let peers = changeset
            .edits()
            .filter_map(|edit| edit.change.rule())
            .map(|rule| PeerSpec::Known(rule.key.peer.clone(), None));
        Self::to_edit(existing.chain(changeset.new_groups().map(|group| group.name.clone())))
            .with_peers(&peers.collect::<Vec<_>>())
    }

    pub fn to_answer(query: &Query) -> Self {
        let (names, usage) = (query.needs_names(), query.needs_usage());
        let wants = Self { names, interfaces: usage, remote_uses: usage, ..Self::rules() };
        match query.only_group() {
            Some(group) => Self { all_groups: false, groups: BTreeSet::from([group.to_owned()]), ..wants },
            None => wants,
        }
    }

    pub fn with_peers<'a>(mut self, peers: impl IntoIterator<Item = &'a PeerSpec>) -> Self {
        self.peers.extend(peers.into_iter().filter_map(|peer| match peer {
            PeerSpec::Name(name) => Some(name.clone()),
            PeerSpec::Known(Peer::Group(id), _) if !id.is_staged() => Some(id.to_string()),
            PeerSpec::Known(Peer::PrefixList(id), _) => Some(id.to_string()),
            _ => None,
        }));
        self
    }

    pub(super) fn wants_rules_of(&self, group: &Group) -> bool {
        self.all_groups
            || self.groups.contains(group.id.as_str())
            || self.groups.iter().any(|name| name.eq_ignore_ascii_case(&group.name))
    }
}
