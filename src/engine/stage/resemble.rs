//! Staging what makes one group like another.

use std::sync::Arc;

use super::declare::{Declaration, declare_or_refuse};
use super::{DeclareMode, Stager};
use crate::analysis::likeness::{ComparedGroup, helpful_renaming, translated};
use crate::analysis::renaming::Renaming;
use crate::engine::EditOrigin;
use crate::model::{Extent, Group, GroupId, Problem, Snapshot, refuse};

/// A request to give `group` exactly the rules of `model`, which may be at another site.
#[derive(Clone, Debug)]
pub struct MatchGroup {
    pub group: GroupId,
    pub model: Arc<Group>,
    /// The model's site, by which its peers are named.
    pub surroundings: Arc<Snapshot>,
    pub renamings: Vec<Renaming>,
}

impl MatchGroup {
    pub fn stage(&self, stager: &mut Stager) -> Result<(), Problem> {
        if !self.model.rules.is_read() || self.surroundings.extent == Extent::CutShort {
            refuse!("the rules of {} are not all known", self.model.name);
        }
        let from = ComparedGroup { group: &self.model, snapshot: &self.surroundings, renamings: &self.renamings };
        let to =
            ComparedGroup { group: stager.check_editable(&self.group)?, snapshot: stager.snapshot(), renamings: &[] };
        let mut rules = Vec::new();
        let mut problems = Vec::new();
        let mut notes = Vec::new();
        for rule in self.model.plain_rules() {
            let place = self.surroundings.rule_label(rule, &self.model.id);
            match translated(rule, from, to) {
                Ok(rule) if rule.is_overdue(stager.now()) && to.group.rule_with_key(&rule.key).is_none() => {
                    notes.push(format!("{place} has expired, so it is not copied"))
                }
                Ok(rule) => rules.push((place, rule)),
                Err(problem) => problems.push(problem.at(place)),
            }
        }
        if let Err(problem) = Problem::all(problems) {
            let advice =
                helpful_renaming([from, to]).map(|renaming| format!("\nTo match them by name, add --map {renaming}"));
            refuse!("{problem}{}", advice.unwrap_or_default());
        }
        stager.notes.extend(notes);

        let declaration =
            Declaration { group: self.group.clone(), mode: DeclareMode::Exact, rules, removals: EditOrigin::Asked };
        declare_or_refuse(stager, &declaration)
    }
}
