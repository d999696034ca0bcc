//! What Terraform's code declares, and what its next apply will do to whatever is live.
//!
//! The `terraform` layer works this out from the code and the state together. Nothing of either is kept here but rules,
//! IDs, tags and line numbers.

mod declaration;
mod next_apply;
mod part;

use std::collections::HashMap;

pub use declaration::{Binding, Declaration, DeclaredTags, Doubt, Owner, Separate, Source, SourceLine, Style, Wanted};
pub use next_apply::{NextApply, Outlook};
pub use part::{LivePart, Part, PartKey, RuleIdentity, live_parts};

use crate::model::{Group, LiveRule, ResourceId, Snapshot};

#[derive(Debug, Default)]
pub struct Ownership {
    owners: HashMap<ResourceId, Owner>,
    declarations: HashMap<ResourceId, Vec<Declaration>>,
}

impl Ownership {
    pub fn add_owner(&mut self, resource: ResourceId, owner: Owner) {
        self.owners.insert(resource, owner);
    }

    pub fn declare(&mut self, resource: ResourceId, declaration: Declaration) {
        self.declarations.entry(resource).or_default().push(declaration);
    }

    /// What to do, if the code has dropped or renamed the resource that the state has for this one.
    pub fn warning_of_destruction(&self, resource: &ResourceId, snapshot: &Snapshot) -> Option<String> {
        let address = &self.owner(resource).filter(|owner| owner.is_dropped)?.source.address;
        Some(format!(
            "Terraform's next apply destroys the {} {}, because the code no longer has {address}. If that resource was \
             renamed, add a moved block with from = {address}.",
            resource.noun(),
            snapshot.label_of(resource)
        ))
    }

    /// Whether the part is in the state, under any resource of this code.
    pub fn has_recorded(&self, resource: &ResourceId, key: &PartKey) -> bool {
        self.declarations(resource).iter().any(|declaration| declaration.has_recorded(key))
    }

    /// The Terraform resource that is this group, prefix list, network ACL or interface.
    pub fn owner(&self, resource: &ResourceId) -> Option<&Owner> {
        self.owners.get(resource)
    }

    pub fn declarations(&self, resource: &ResourceId) -> &[Declaration] {
        self.declarations.get(resource).map_or(&[], Vec::as_slice)
    }

    pub fn line_of(&self, resource: &ResourceId) -> Option<SourceLine> {
        self.owner(resource)?.source.line.clone()
    }

    /// `None` for a rule that was made by hand.
    pub fn line_of_rule(&self, group: &Group, live: &LiveRule, snapshot: &Snapshot) -> Option<SourceLine> {
        let declaration = self.of_rule(group, live, snapshot).declared_by?;
        declaration.source_of(&PartKey::Rule(live.rule.key.clone())).line
    }

    /// Whether the code has the resource, or any part of it.
    pub fn knows(&self, resource: &ResourceId) -> bool {
        self.owners.contains_key(resource) || self.declarations.contains_key(resource)
    }

    /// Some may come twice.
    pub fn resources(&self) -> impl Iterator<Item = &ResourceId> {
        self.owners.keys().chain(self.declarations.keys())
    }
}
