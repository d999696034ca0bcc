//! Judges the resources with groups that a Terraform plan creates or destroys, or that it gives a new group.

use jiff::Timestamp;

use super::{rules, unreadable};
use crate::analysis::policy::{Demand, Expectation, POLICY_UNCHECKED, Policy, RuleTest, Section, UnknownName};
use crate::analysis::query::QueryName;
use crate::analysis::reach::Reachability;
use crate::analysis::{Finding, ReviewContext, Severity};
use crate::engine::{AttachmentChange, Changeset, Edit};
use crate::model::text::some_of;
use crate::model::{Group, GroupId, InterfaceId, Known, Snapshot};

#[derive(Debug)]
pub struct PlannedAttachment {
    /// The resource's, in the code.
    pub address: String,
    /// An instance's `Name` tag.
    pub name: Option<String>,
    pub before: Vec<GroupId>,
    /// `None` if the groups will be known only during the apply.
    pub after: Option<Vec<GroupId>>,
    /// Where one group of a list is new, a plan shows only the list's references, and not its literal IDs.
    pub may_hide_ids: bool,
}

/// `snapshot` has the rest of the plan's changes.
pub fn check_planned(
    attachments: &[PlannedAttachment],
    snapshot: &Snapshot,
    review_context: &ReviewContext,
    now: Timestamp,
) -> Vec<Finding> {
    let policy = match &review_context.policy {
        Known::Unread => return Vec::new(),
        Known::Failed(cause) => return vec![unreadable(cause)],
        Known::Read(policy) => policy,
    };
    let unknown = policy.unknown_names(snapshot, review_context, now);
    let judge = Judge { policy, snapshot, review_context, now, unknown };
    let mut findings: Vec<Finding> = attachments.iter().flat_map(|attachment| judge.check(attachment)).collect();

    let has_forbidden_rules = policy.sections.iter().any(|section| forbids_rules(section));
    let hiding = some_of(attachments.iter().filter(|own| own.may_hide_ids).map(|own| &own.address), 3);
    if has_forbidden_rules && !hiding.is_empty() {
        let message = format!(
            "The plan shows only the groups that the code refers to, for {hiding}. If the code also gives a group by its \
             literal ID, check that group yourself."
        );
        findings.push(Finding::new(Severity::Warning, POLICY_UNCHECKED, Policy::as_resource(), message));
    }
    findings
}

fn forbids_rules(section: &Section) -> bool {
    matches!(section.demand, Demand::PublicPorts(_) | Demand::Forbid { .. })
}

struct Judge<'a> {
    policy: &'a Policy,
    snapshot: &'a Snapshot,
    review_context: &'a ReviewContext,
    now: Timestamp,
    unknown: Vec<UnknownName>,
}

impl Judge<'_> {
    fn check(&self, attachment: &PlannedAttachment) -> Vec<Finding> {
        let interface = InterfaceId::new(&attachment.address);
        let mut findings = Vec::new();
        if let Some(after) = &attachment.after {
            // The rules of a new group are judged where the plan adds them.
            let existing = after.iter().filter(|id| !id.is_staged());
            let change = AttachmentChange::between(&interface, &attachment.before, existing);
            let edits: Changeset = change.into_iter().map(|change| Edit::new(change, self.now)).collect();
            findings = rules::check(self.policy, &edits, [self.snapshot; 2], self.review_context, self.now);
        }
        for section in &self.policy.sections {
            match self.doubt(section, attachment) {
                Some(cause) => findings.push(section.unchecked(Severity::Danger, &interface, &cause)),
                None => findings.extend(self.on_unknown_name(section, attachment)),
            }
        }
        findings
    }

    fn doubt(&self, section: &Section, attachment: &PlannedAttachment) -> Option<String> {
        match &section.demand {
            Demand::Expect(expectation) if attachment.is_an_end_of(expectation) => {
                Some("the plan creates or destroys an instance that it names".to_owned())
            }
            Demand::Expect(expectation) if attachment.may_open(expectation, self.snapshot) => Some(
                "this resource may become one of its ends, and its paths will be known only after the apply".to_owned(),
            ),
            _ if !forbids_rules(section) => None,
            _ if attachment.after.is_none() => {
                Some("the plan does not show which security groups this resource gets".to_owned())
            }
            // The snapshot lacks the resource, so a query that names it matches nothing yet.
            _ => {
                let group = self.group_that_would_match(section, attachment, |name| {
                    name.may_be_instance(attachment.name.as_deref())
                })?;
                Some(format!(
                    "its query may name this resource, and would then forbid a rule of the group {}",
                    group.name
                ))
            }
        }
    }

    fn on_unknown_name(&self, section: &Section, attachment: &PlannedAttachment) -> Option<Finding> {
        let unknown: Vec<&UnknownName> =
            self.unknown.iter().filter(|name| std::ptr::eq(&*name.section, section)).collect();
        self.group_that_would_match(section, attachment, |name| unknown.iter().any(|unknown| unknown.name == *name))?;
        Some(unknown.first()?.finding_for_terraform(self.snapshot))
    }

    /// An attached group with a rule that the section would forbid, if the chosen names of its query matched.
    fn group_that_would_match(
        &self,
        section: &Section,
        attachment: &PlannedAttachment,
        is_chosen: impl Fn(&QueryName) -> bool,
    ) -> Option<&Group> {
        let wider = section.taking_for_granted(is_chosen)?;
        let test = RuleTest::of(section, self.snapshot, self.review_context, self.now)?;
        let wider_test = RuleTest::of(&wider, self.snapshot, self.review_context, self.now)?;
        let attached = attachment.after.iter().flatten().filter(|id| !attachment.before.contains(id));
        let mut groups = attached.filter_map(|id| self.snapshot.group(id));
        groups.find(|group| wider_test.forbidden_in(group).len() > test.forbidden_in(group).len())
    }
}

impl PlannedAttachment {
    pub fn with_unknown_groups(address: &str) -> Self {
        Self { address: address.to_owned(), name: None, before: Vec::new(), after: None, may_hide_ids: false }
    }

    fn is_an_end_of(&self, expectation: &Expectation) -> bool {
        let ends = [&expectation.from, &expectation.to];
        self.name.as_ref().is_some_and(|name| ends.iter().any(|end| end.eq_ignore_ascii_case(name)))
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
