//! The forbidden queries whose answer hangs on a name that the snapshot of a review does not show.

use std::sync::Arc;

use jiff::Timestamp;

use super::{JudgedEdits, isolation, rules};
use crate::analysis::policy::{POLICY, Policy, Section, UnknownName};
use crate::analysis::{Finding, ReviewContext};
use crate::model::Snapshot;

impl JudgedEdits {
    /// The names that the snapshot lacks, of each section that would forbid the edits if it were not for those names.
    pub fn names_in_doubt(
        &self,
        snapshot: &Snapshot,
        review_context: &ReviewContext,
        now: Timestamp,
    ) -> Vec<UnknownName> {
        let Some(policy) = review_context.policy.get() else { return Vec::new() };
        let (before, after) = self.states(snapshot);
        let mut unknown = policy.unknown_names(&after, review_context, now);
        let mut decisive = Vec::new();
        for of_section in unknown.chunk_by(|one, other| Arc::ptr_eq(&one.section, &other.section)) {
            let section = &of_section[0].section;
            let wider = section.taking_for_granted(|name| of_section.iter().any(|unknown| unknown.name == *name));
            if self.breaks_any(wider, [&before, &after], review_context, now) {
                decisive.push(Arc::clone(section));
            }
        }
        unknown.retain(|unknown| decisive.iter().any(|section| Arc::ptr_eq(section, &unknown.section)));
        unknown
    }

    /// Whether a query that names an instance would forbid the edits, if that instance had the edited groups.
    pub fn may_concern_an_instance(&self, snapshot: &Snapshot, review_context: &ReviewContext, now: Timestamp) -> bool {
        let Some(policy) = review_context.policy.get() else { return false };
        let (before, after) = self.states(snapshot);
        let wider =
            policy.sections.iter().filter_map(|section| section.taking_for_granted(|name| name.may_be_instance(None)));
        self.breaks_any(wider, [&before, &after], review_context, now)
    }

    fn breaks_any(
        &self,
        sections: impl IntoIterator<Item = Section>,
        states: [&Snapshot; 2],
        review_context: &ReviewContext,
        now: Timestamp,
    ) -> bool {
        let policy = Policy { sections: sections.into_iter().map(Arc::new).collect(), ..Policy::default() };
        rules::check(&policy, &self.judged, states, review_context, now).iter().any(|finding| finding.code == POLICY)
    }

    /// Like [`Self::check_rules`], with the isolated instances back in their groups.
    pub fn check_rules_after_release(
        &self,
        snapshot: &Snapshot,
        review_context: &ReviewContext,
        now: Timestamp,
    ) -> Vec<Finding> {
        let (before, after) = self.states(snapshot);
        match (review_context.policy.get(), isolation::once_released(&before, &after)) {
            (Some(policy), Some(states)) => rules::check(policy, &self.judged, states.each_ref(), review_context, now),
            _ => Vec::new(),
        }
    }
}
