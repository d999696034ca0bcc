//! What the next `terraform apply` does to one part, as the AWS provider behaves.

use std::fmt;

use super::{Binding, Declaration, LivePart, Ownership, PartKey, RuleIdentity, Separate, Style};
use crate::model::{Group, LiveRule, ResourceId, Snapshot};

/// In the order in which one resource's answer overrules another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NextApply {
    Keeps,
    Unknown,
    /// It puts back what the code says.
    Reverts,
    Removes,
    /// AWS refuses one of its calls, because the part is there already.
    Fails,
}

impl NextApply {
    pub fn word(self) -> &'static str {
        match self {
            Self::Keeps => "keeps",
            Self::Unknown => "unknown",
            Self::Reverts => "reverts",
            Self::Removes => "removes",
            Self::Fails => "fails",
        }
    }
}

impl fmt::Display for NextApply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.word())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Outlook<'a> {
    pub next_apply: NextApply,
    pub declared_by: Option<&'a Declaration>,
    /// The resource that makes the apply act. It need not declare the part.
    pub decided_by: Option<&'a Declaration>,
    /// Terraform made the part, but the code no longer has it.
    pub is_dropped_from_code: bool,
}

impl Outlook<'_> {
    pub fn is_hand_made(&self) -> bool {
        self.declared_by.is_none() && self.next_apply != NextApply::Unknown
    }
}

/// What one declaration makes of a live part.
enum Claim {
    Declares(NextApply),
    /// It does not declare the part, and yet acts on it.
    Acts(NextApply),
}

impl Ownership {
    pub fn of_rule(&self, group: &Group, live: &LiveRule, snapshot: &Snapshot) -> Outlook<'_> {
        let resource = ResourceId::from(&group.id);
        let outlook = self.of_live(&resource, &LivePart::of_rule(live), snapshot);
        // Another root module may have the group.
        if !self.knows(&resource) && group.seems_to_be_terraforms() {
            return Outlook { next_apply: NextApply::Unknown, ..outlook };
        }
        outlook
    }

    pub fn of_live(&self, resource: &ResourceId, live: &LivePart, snapshot: &Snapshot) -> Outlook<'_> {
        let mut outlook =
            Outlook { next_apply: NextApply::Keeps, declared_by: None, decided_by: None, is_dropped_from_code: false };
        for declaration in self.in_direction_of(resource, &live.part.key) {
            let claim = match &declaration.style {
                Style::Separate(separate) if separate.is_known_by_id => by_id(declaration, separate, live),
                Style::Separate(separate) => by_content(declaration, separate, live, resource, snapshot),
                _ => of_whole(declaration, live),
            };
            let next_apply = match claim {
                Some(Claim::Declares(next_apply)) => {
                    // A rule's own resource says more than a list of rule IDs does.
                    if outlook.declared_by.is_none() || declaration.separate().is_some() {
                        outlook.declared_by = Some(declaration);
                    }
                    next_apply
                }
                Some(Claim::Acts(next_apply)) => next_apply,
                None => continue,
            };
            if next_apply > outlook.next_apply {
                outlook.next_apply = next_apply;
                outlook.decided_by = Some(declaration);
            }
        }
        let has_made_it = outlook.decided_by.is_some_and(|declaration| declaration.has_recorded(&live.part.key));
        outlook.is_dropped_from_code =
            outlook.declared_by.is_none() && outlook.next_apply == NextApply::Removes && has_made_it;
        outlook
    }

    /// For a part that the snapshot lacks. `None` if it stays away.
    pub fn of_missing(&self, resource: &ResourceId, key: &PartKey, snapshot: &Snapshot) -> Option<Outlook<'_>> {
        let outlook_of = |declaration| {
            let next_apply = when_missing(declaration, key, resource, snapshot)?;
            Some(Outlook {
                next_apply,
                declared_by: Some(declaration),
                decided_by: Some(declaration),
                is_dropped_from_code: false,
            })
        };
        self.in_direction_of(resource, key).filter_map(outlook_of).max_by_key(|outlook| outlook.next_apply)
    }

    fn in_direction_of<'a>(
        &'a self,
        resource: &ResourceId,
        key: &PartKey,
    ) -> impl Iterator<Item = &'a Declaration> + use<'a> {
        let direction = key.direction();
        self.declarations(resource).iter().filter(move |declaration| declaration.direction == direction)
    }
}

fn of_whole(declaration: &Declaration, live: &LivePart) -> Option<Claim> {
    let key = &live.part.key;
    if let Style::Exclusive(listed) = &declaration.style {
        return Some(match &live.identity {
            RuleIdentity::Id(id) if listed.contains(id) && declaration.doubts.is_empty() => {
                Claim::Declares(NextApply::Keeps)
            }
            RuleIdentity::Id(id) if listed.contains(id) => Claim::Acts(NextApply::Unknown),
            RuleIdentity::Id(_) | RuleIdentity::New => Claim::Acts(NextApply::Removes),
            RuleIdentity::Unknown => Claim::Acts(NextApply::Unknown),
        });
    }

    let is_ignored = matches!(declaration.style, Style::Ignored);
    match declaration.wants(key) {
        Some(wanted) if is_ignored || wanted.part == live.part => Some(Claim::Declares(NextApply::Keeps)),
        Some(wanted) if wanted.is_assumed => Some(Claim::Declares(NextApply::Unknown)),
        Some(_) => Some(Claim::Declares(NextApply::Reverts)),
        None if is_ignored => None,
        None if matches!(declaration.style, Style::PerhapsInline) => Some(Claim::Acts(NextApply::Unknown)),
        None if declaration.doubt_about(key).is_some() => Some(Claim::Acts(NextApply::Unknown)),
        None => Some(Claim::Acts(NextApply::Removes)),
    }
}

/// The newer types of rule: Terraform changes the rule with its ID in place, and creates it if that ID is gone.
fn by_id(declaration: &Declaration, separate: &Separate, live: &LivePart) -> Option<Claim> {
    let is_wanted = declaration.wants(&live.part.key).is_some();
    let is_its_own = match &live.identity {
        RuleIdentity::Id(id) => separate.rule_id.as_ref() == Some(id),
        RuleIdentity::New => false,
        RuleIdentity::Unknown => declaration.has_recorded(&live.part.key),
    };
    if !is_its_own && !is_wanted {
        return None;
    }
    Some(match separate.binding {
        Binding::Uncertain => Claim::Declares(NextApply::Unknown),
        Binding::Destroyed => Claim::Acts(NextApply::Removes),
        Binding::Bound | Binding::New if !is_its_own => Claim::Declares(NextApply::Fails),
        Binding::Bound | Binding::New => Claim::Declares(compared(declaration, separate, live)),
    })
}

/// For a live part that belongs to a separate resource.
fn compared(declaration: &Declaration, separate: &Separate, live: &LivePart) -> NextApply {
    let is_as_wanted = declaration.wanted.iter().any(|wanted| wanted.part == live.part);
    let is_assumed = declaration.wanted.iter().any(|wanted| wanted.is_assumed);
    let knows_tags = live.identity != RuleIdentity::Unknown;
    if is_as_wanted {
        let resets_tags = knows_tags && separate.tags.as_ref().is_some_and(|tags| tags.resets_any_of(&live.tags));
        if resets_tags { NextApply::Reverts } else { NextApply::Keeps }
    } else if separate.ignores_changes || is_assumed {
        NextApply::Unknown
    } else if declaration.wanted.len() > 1 {
        // The provider reads the description of only one of the peers.
        NextApply::Unknown
    } else {
        NextApply::Reverts
    }
}

/// If one peer of an `aws_security_group_rule` is gone, Terraform takes the whole resource for gone.
fn is_intact(declaration: &Declaration, separate: &Separate, resource: &ResourceId, snapshot: &Snapshot) -> bool {
    separate.binding != Binding::New && declaration.recorded.iter().all(|part| part.key.is_in(resource, snapshot))
}

fn by_content(
    declaration: &Declaration,
    separate: &Separate,
    live: &LivePart,
    resource: &ResourceId,
    snapshot: &Snapshot,
) -> Option<Claim> {
    let key = &live.part.key;
    let is_wanted = declaration.wants(key).is_some();
    let is_recorded = declaration.has_recorded(key);
    if !is_wanted && !is_recorded {
        let has_its_number = declaration.wanted.iter().any(|wanted| shares_number(&wanted.part.key, key));
        return has_its_number.then_some(Claim::Acts(NextApply::Removes));
    }
    if separate.binding == Binding::Uncertain {
        return Some(Claim::Declares(NextApply::Unknown));
    }
    let is_assumed = declaration.wanted.iter().any(|wanted| wanted.is_assumed);
    match (is_wanted, is_recorded && is_intact(declaration, separate, resource, snapshot)) {
        (true, true) => Some(Claim::Declares(compared(declaration, separate, live))),
        (true, false) => Some(Claim::Declares(NextApply::Fails)),
        (false, true) if is_assumed || separate.ignores_changes => Some(Claim::Declares(NextApply::Unknown)),
        (false, true) => Some(Claim::Acts(NextApply::Removes)),
        (false, false) => None,
    }
}

/// An `aws_network_acl_rule` takes whichever rule has its number for its own.
fn shares_number(one: &PartKey, other: &PartKey) -> bool {
    matches!((one, other), (PartKey::AclRule(one), PartKey::AclRule(other)) if one.number == other.number)
}

fn when_missing(
    declaration: &Declaration,
    key: &PartKey,
    resource: &ResourceId,
    snapshot: &Snapshot,
) -> Option<NextApply> {
    if matches!(declaration.style, Style::Ignored | Style::Exclusive(_)) {
        return None;
    }
    let Some(wanted) = declaration.wants(key) else {
        return declaration.doubt_about(key).map(|_| NextApply::Unknown);
    };
    let separate = declaration.separate();
    if wanted.is_assumed || separate.is_some_and(|separate| separate.binding == Binding::Uncertain) {
        return Some(NextApply::Unknown);
    }
    let has_a_live_peer = declaration.wanted.iter().any(|other| other.part.key.is_in(resource, snapshot));
    match separate {
        Some(separate) if has_a_live_peer && !is_intact(declaration, separate, resource, snapshot) => {
            Some(NextApply::Fails)
        }
        _ => Some(NextApply::Reverts),
    }
}
