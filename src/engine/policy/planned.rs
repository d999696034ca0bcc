//! Judges the groups of a resource that Terraform has yet to create, or whose groups it has yet to create.

use jiff::Timestamp;

use super::rules;
use crate::analysis::policy::{Demand, Expectation, Policy};
use crate::analysis::reach::Reachability;
use crate::analysis::{Finding, ReviewContext, Severity};
use crate::engine::{AttachmentChange, Changeset, Edit};
use crate::model::{GroupId, InterfaceId, Snapshot};

#[derive(Debug)]
pub struct PlannedAttachment {
    /// The resource's, in the code.
    pub address: String,
    pub before: Vec<GroupId>,
    /// `None` if the groups will be known only during the apply.
    pub after: Option<Vec<GroupId>>,
}

impl PlannedAttachment {
    /// `snapshot` has the rest of the plan's changes.
    pub fn check(&self, snapshot: &Snapshot, review_context: &ReviewContext, now: Timestamp) -> Vec<Finding> {
        let Some(policy) = review_context.policy.get() else { return Vec::new() };
        let interface = InterfaceId::new(&self.address);
        let mut findings = Vec::new();
        if let Some(after) = &self.after {
            // The rules of a new group are judged where the plan adds them.
            let existing = after.iter().filter(|id| !id.is_staged());
            let change = AttachmentChange::between(&interface, &self.before, existing);
            let edits: Changeset = change.into_iter().map(|change| Edit::new(change, now)).collect();
            findings = rules::check(policy, &edits, [snapshot, snapshot], review_context, now);
        }
        findings.extend(self.doubts(policy, &interface, snapshot));
        findings
    }

    fn doubts(&self, policy: &Policy, interface: &InterfaceId, snapshot: &Snapshot) -> Vec<Finding> {
        let mut findings = Vec::new();
        for section in &policy.sections {
            let cause = match &section.demand {
                Demand::PublicPorts(_) | Demand::Forbid { .. } if self.after.is_none() => {
                    "the plan does not show which security groups this resource gets"
                }
                Demand::Expect(expectation) if self.may_open(expectation, snapshot) => {
                    "this resource may become one of its ends, and its paths will be known only after the apply"
                }
                _ => continue,
            };
            findings.push(section.unchecked(Severity::Danger, interface, cause));
        }
        findings
    }

    /// A new member of a group cuts no traffic that flows today. But its subnet or its other groups can open a path.
    fn may_open(&self, expectation: &Expectation, snapshot: &Snapshot) -> bool {
        if expectation.answer != Reachability::No {
            return false;
        }
        let Some(after) = &self.after else { return true };
        let mut ends = [&expectation.from, &expectation.to].into_iter().flat_map(|end| snapshot.groups_called(end));
        after.iter().any(|id| snapshot.group(id).is_none()) || ends.any(|group| after.contains(&group.id))
    }
}
