//! The differences between the code and AWS.

use std::collections::BTreeSet;

use crate::analysis::ReviewContext;
use crate::analysis::ownership::{Declaration, LivePart, NextApply, Outlook, Ownership, Part, PartKey, live_parts};
use crate::model::{FOLLOWS_TAG, LiveRule, ResourceId, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DriftKind {
    /// AWS has the part, but not as the code declares it.
    Differs,
    /// Only the code has it.
    Missing,
    /// Only AWS has it.
    Undeclared,
}

#[derive(Clone, Debug)]
pub struct Drift {
    pub resource: ResourceId,
    pub part: Part,
    pub kind: DriftKind,
    pub next_apply: NextApply,
    /// Among the resource's declarations, the index of the one that has the part or acts on it.
    pub declaration: Option<usize>,
}

/// In the order in which they are best mended.
pub fn find(ownership: &Ownership, snapshot: &Snapshot) -> Vec<Drift> {
    let mut drifts = Vec::new();
    for resource in ownership.resources().collect::<BTreeSet<_>>() {
        let Some(live) = live_parts(resource, snapshot) else { continue };
        let declarations = ownership.declarations(resource);
        let drift = |part: &Part, kind, outlook: Outlook| {
            let is_it =
                |own: &Declaration| outlook.declared_by.or(outlook.decided_by).is_some_and(|it| std::ptr::eq(own, it));
            let declaration = declarations.iter().position(is_it);
            Drift { resource: resource.clone(), part: part.clone(), kind, next_apply: outlook.next_apply, declaration }
        };
        for part in &live {
            let outlook = ownership.of_live(resource, part, snapshot);
            drifts.extend(kind_of_live(part, &outlook).map(|kind| drift(&part.part, kind, outlook)));
        }

        let mut seen: BTreeSet<&PartKey> = live.iter().map(|own| &own.part.key).collect();
        for declaration in declarations {
            let parts = declaration.wanted.iter().map(|wanted| &wanted.part).chain(&declaration.recorded);
            for part in parts.filter(|part| seen.insert(&part.key)) {
                let outlook = ownership.of_missing(resource, &part.key, snapshot);
                drifts.extend(outlook.map(|outlook| drift(part, DriftKind::Missing, outlook)));
            }
        }
    }
    drifts.sort_by_key(|drift| (drift.next_apply == NextApply::Fails && drift.kind == DriftKind::Differs, drift.kind));
    drifts
}

fn kind_of_live(live: &LivePart, outlook: &Outlook) -> Option<DriftKind> {
    let is_attachment = matches!(live.part.key, PartKey::Attachment(_));
    match (outlook.declared_by, outlook.next_apply) {
        (Some(_), NextApply::Keeps) => None,
        (Some(_), _) => Some(DriftKind::Differs),
        // The code leaves an interface's groups to others unless it lists them.
        (None, NextApply::Keeps) if is_attachment => None,
        (None, _) => Some(DriftKind::Undeclared),
    }
}

impl Drift {
    pub fn id(&self) -> (ResourceId, PartKey) {
        (self.resource.clone(), self.part.key.clone())
    }

    pub fn label(&self, snapshot: &Snapshot) -> String {
        format!("{} of {}", self.part.key.label(&self.resource, snapshot), snapshot.label_of(&self.resource))
    }

    pub fn live_rule<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a LiveRule> {
        let PartKey::Rule(key) = &self.part.key else { return None };
        snapshot.group(self.resource.group()?)?.rule_with_key(key)
    }

    /// Whether this may be the new form of a rule that only the code still has.
    pub fn may_replace(&self, old: &Self) -> bool {
        let (PartKey::Rule(new_key), PartKey::Rule(old_key)) = (&self.part.key, &old.part.key) else { return false };
        let is_a_pair = self.kind == DriftKind::Undeclared && old.kind == DriftKind::Missing;
        is_a_pair && self.resource == old.resource && new_key.resembles(old_key)
    }

    pub fn shares_a_peer_with(&self, other: &Self) -> bool {
        let (PartKey::Rule(own), PartKey::Rule(others)) = (&self.part.key, &other.part.key) else { return false };
        own.peer.overlaps(&others.peer)
    }

    /// Code that only adds rules to someone else's group does not answer for the group's other rules.
    pub fn is_the_codes_business(&self, ownership: &Ownership) -> bool {
        self.next_apply != NextApply::Keeps || ownership.owner(&self.resource).is_some()
    }

    /// Whether the state agrees with AWS, so that it may be the code that someone has changed.
    pub fn may_await_an_apply(&self, ownership: &Ownership, snapshot: &Snapshot) -> bool {
        let Some(declaration) = self.declaration.map(|index| &ownership.declarations(&self.resource)[index]) else {
            return false;
        };
        let was_never_applied = |key: &PartKey| !declaration.has_recorded(key) && !key.is_in(&self.resource, snapshot);
        let has_new_code = declaration.wanted.iter().any(|wanted| was_never_applied(&wanted.part.key));
        match self.kind {
            DriftKind::Missing => was_never_applied(&self.part.key),
            DriftKind::Differs | DriftKind::Undeclared => {
                let is_acted_on = declaration.separate().is_some() || self.next_apply == NextApply::Removes;
                let is_dropped = is_acted_on && declaration.wants(&self.part.key).is_none();
                declaration.recorded.contains(&self.part) && (has_new_code || is_dropped)
            }
        }
    }

    pub fn why_temporary(&self, snapshot: &Snapshot, review_context: &ReviewContext) -> Option<&'static str> {
        let tags = self.live_rule(snapshot).map(|live| &live.rule.tags);
        let is_waiting = snapshot.waiting_marks().iter().any(|(resource, _)| *resource == self.resource);
        match (&self.resource, &self.part.key) {
            _ if tags.is_some_and(|tags| tags.expiry().is_some()) => Some("it is temporary"),
            _ if tags.is_some_and(|tags| tags.get(FOLLOWS_TAG).is_some()) => Some("follow keeps it up to date"),
            (ResourceId::Interface(id), _) if snapshot.is_isolated(id) => Some("an isolation is not meant to stay"),
            (ResourceId::Acl(id), PartKey::AclRule(entry))
                if snapshot.acl(id).and_then(|acl| acl.mark_on(entry)).is_some_and(|mark| mark.until.is_some()) =>
            {
                Some("the block is temporary")
            }
            (ResourceId::Group(id), PartKey::Rule(key)) if review_context.unconfirmed.of_rule(id, key).is_some() => {
                Some("its run has not been kept yet")
            }
            _ if is_waiting => Some("a run that changed this has not been kept yet"),
            _ => None,
        }
    }
}
