//! Sets a plan's steps against a snapshot, and works out what differs afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Plan, Step, Steps};
use crate::analysis::Finding;
use crate::analysis::ownership::{LivePart, Part, PartKey, RuleIdentity, live_parts};
use crate::engine::{AclChange, AclOp, AttachmentChange, Change, Changeset, Edit, GroupOp, ListOp};
use crate::model::{GroupId, Interface, ListEntry, ResourceId, Snapshot};

/// What an apply does to one resource.
pub(super) struct Outcome<'a> {
    pub resource: &'a ResourceId,
    pub steps: &'a Steps,
    pub before: BTreeMap<PartKey, LivePart>,
    /// Each part that is gone at some moment, even if it comes back.
    pub removed: BTreeMap<PartKey, Step>,
    pub after: BTreeMap<PartKey, Part>,
}

impl Plan {
    /// Whether the live read is of the account and region that the plan is for.
    pub fn is_for(&self, live: &Snapshot) -> bool {
        self.before.groups().next().is_none() || self.before.groups().any(|group| live.group(&group.id).is_some())
    }

    /// The live read, with what only the plan has.
    pub fn completing(&self, mut live: Snapshot) -> Snapshot {
        for group in self.before.groups.values() {
            live.insert_if_new(Arc::clone(group));
        }
        let is_new = |interface: &&Interface| live.interface(&interface.id).is_none();
        let others: Vec<Interface> = self.before.all_interfaces().iter().filter(is_new).cloned().collect();
        live.interfaces = match live.interfaces.get() {
            Some(read) => crate::model::Known::Read(Arc::new(read.with_members_of([], others))),
            None => self.before.interfaces.clone(),
        };
        if !live.acls.is_read() {
            live.acls = self.before.acls.clone();
        }
        if !live.prefix_lists.is_read() {
            live.prefix_lists = self.before.prefix_lists.clone();
        }
        live
    }

    /// The plan's changes, and what is wrong with them that only a Terraform plan can have.
    pub fn against(&self, snapshot: &Snapshot, now: Timestamp) -> (Changeset, Vec<Finding>) {
        let mut changes: Vec<Change> =
            self.other_changes.iter().filter_map(|change| with_image(change, snapshot)).collect();
        let mut findings = self.findings.clone();
        let deleted: BTreeSet<ResourceId> =
            changes.iter().filter(|change| change.deletes()).map(Change::resource).collect();
        for (resource, steps) in self.steps.iter().filter(|(resource, _)| !deleted.contains(resource)) {
            let outcome = self.outcome(resource, steps, snapshot);
            findings.extend(self.check(&outcome, snapshot));
            changes.extend(outcome.changes(snapshot));
        }
        (changes.into_iter().map(|change| Edit::new(change, now)).collect(), findings)
    }

    fn outcome<'a>(&self, resource: &'a ResourceId, steps: &'a Steps, snapshot: &Snapshot) -> Outcome<'a> {
        let live = live_parts(resource, snapshot).unwrap_or_default();
        let before: BTreeMap<PartKey, LivePart> = live.into_iter().map(|live| (live.part.key.clone(), live)).collect();
        let mut removed: BTreeMap<PartKey, Step> = BTreeMap::new();
        for step in steps.removals.iter().filter(|step| before.contains_key(&step.part.key)) {
            removed.insert(step.part.key.clone(), step.clone());
        }
        for (key, live) in &before {
            if let Some(address) = steps.replaced.as_ref().or_else(|| self.excluded_by(steps, resource, live)) {
                let step = Step { part: live.part.clone(), address: address.clone(), is_in_place: false };
                removed.entry(key.clone()).or_insert(step);
            }
        }
        let staying = before.values().map(|live| &live.part).filter(|part| !removed.contains_key(&part.key));
        let after = staying.chain(steps.additions.iter().map(|step| &step.part));
        let after = after.map(|part| (part.key.clone(), part.clone())).collect();
        Outcome { resource, steps, before, removed, after }
    }

    /// The address of the exclusive resource that removes the rule.
    fn excluded_by<'a>(&self, steps: &'a Steps, resource: &ResourceId, live: &LivePart) -> Option<&'a String> {
        let exclusive = steps.exclusives.iter().find(|own| own.direction == live.part.key.direction())?;
        let is_listed = match &live.identity {
            RuleIdentity::Id(id) => exclusive.listed.contains(id),
            // The list may have the ID of a rule for which the plan has no resource.
            RuleIdentity::New | RuleIdentity::Unknown => {
                let own = self.separate.iter().filter(|((own, _), _)| own == resource);
                let known: BTreeSet<_> = own.filter_map(|(_, (_, id))| id.as_ref()).collect();
                exclusive.listed.iter().any(|id| !known.contains(id))
            }
        };
        (!is_listed).then_some(&exclusive.address)
    }
}

/// A deletion holds what it deletes. `None` if that is gone already.
fn with_image(change: &Change, snapshot: &Snapshot) -> Option<Change> {
    Some(match change.resource() {
        _ if !change.deletes() => change.clone(),
        ResourceId::Group(id) => Change::of_group(&id, GroupOp::Delete(Box::new(snapshot.group(&id)?.clone()))),
        ResourceId::List(id) => Change::of_list(&id, ListOp::Delete(ListOp::image(snapshot.prefix_list(&id)?))),
        ResourceId::Interface(_) | ResourceId::Acl(_) => change.clone(),
    })
}

impl Outcome<'_> {
    pub(super) fn lost(&self) -> impl Iterator<Item = (&LivePart, &Step)> {
        let gone = self.removed.iter().filter(|(key, _)| !self.after.contains_key(key));
        gone.map(|(key, step)| (&self.before[key], step))
    }

    pub(super) fn gained(&self) -> impl Iterator<Item = &Step> {
        self.steps.additions.iter().filter(|step| !self.before.contains_key(&step.part.key))
    }

    fn changes(&self, snapshot: &Snapshot) -> Vec<Change> {
        if let ResourceId::Interface(id) = self.resource {
            let group = |key: &PartKey| if let PartKey::Attachment(group) = key { Some(group.clone()) } else { None };
            let before: Vec<GroupId> = self.before.keys().filter_map(group).collect();
            let after: Vec<GroupId> = self.after.keys().filter_map(group).collect();
            return AttachmentChange::between(id, &before, &after).into_iter().collect();
        }
        let keys: BTreeSet<&PartKey> = self.before.keys().chain(self.after.keys()).collect();
        let differs = |key: &&PartKey| self.before.get(*key).map(|live| &live.part) != self.after.get(*key);
        keys.into_iter().filter(differs).filter_map(|key| self.change_of(key, snapshot)).collect()
    }

    fn change_of(&self, key: &PartKey, snapshot: &Snapshot) -> Option<Change> {
        let before = self.before.get(key);
        let after = self.after.get(key);
        match (self.resource, key) {
            (ResourceId::Group(id), PartKey::Rule(key)) => {
                let live = snapshot.group(id).and_then(|group| group.rule_with_key(key));
                let new = match live {
                    Some(live) => after.map(|part| live.rule.described(&part.description)),
                    None => after.and_then(Part::as_rule),
                };
                Change::between(id, live.cloned(), new)
            }
            (ResourceId::List(id), PartKey::Entry(net)) => match (before, after) {
                (Some(old), None) => {
                    Some(Change::of_list(id, ListOp::Remove(ListEntry::new(*net, &old.part.description))))
                }
                (None, Some(new)) => Some(Change::of_list(id, ListOp::Add(ListEntry::new(*net, &new.description)))),
                _ => None,
            },
            // The engine knows only the ACL rules that deny all traffic. The checks report the others.
            (ResourceId::Acl(id), PartKey::AclRule(entry)) if entry.is_block() => {
                let removal = AclChange::removal(snapshot.acl(id)?, entry);
                Some(Change::Acl(if after.is_some() { AclChange { op: AclOp::Restore, ..removal } } else { removal }))
            }
            _ => None,
        }
    }
}
