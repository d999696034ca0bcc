//! Whether a review would leave out lost access only because its read lags behind this machine's own writes.

use super::Assessment;
use crate::analysis::ReviewContext;
use crate::analysis::effect::{self, AccessChange, AccessShift};
use crate::engine::{Changeset, Lag};
use crate::model::{Failure, ResourceId};

fn is_a_loss(change: &AccessChange) -> bool {
    change.shift == AccessShift::Lost && !change.zones.is_empty()
}

impl Assessment {
    /// Fails if the edits would take away more than this assessment says, once the writes that its read lacks are in.
    pub fn check_names_every_loss(
        &self,
        edits: &Changeset,
        lag: &Lag,
        review_context: &ReviewContext,
    ) -> Result<(), Failure> {
        let before = edits.with_new_resources(&lag.expected);
        let after = edits.projected(&before);
        for (resource, _) in edits.by_resource() {
            // An isolation is meant to cut everything, and must not wait. A new resource has nothing to lose.
            let isolates = matches!(resource, ResourceId::Interface(id) if after.is_isolated(id));
            if isolates || resource.is_staged() {
                continue;
            }
            let own_effects = self.effects.iter().filter(|effect| effect.cause == *resource);
            let named: Vec<&AccessChange> =
                own_effects.flat_map(|effect| &effect.changes).filter(|change| is_a_loss(change)).collect();
            let is_named = |loss: &AccessChange| {
                named
                    .iter()
                    .any(|other| other.group == loss.group && other.rule.key == loss.rule.key && other.via == loss.via)
            };
            let changes = effect::of_change(resource, &before, &after, review_context);
            if let Some(unnamed) = changes.iter().find(|change| is_a_loss(change) && !is_named(change)) {
                return Err(lag.failure(Some(&(&unnamed.group).into())));
            }
        }
        Ok(())
    }
}
