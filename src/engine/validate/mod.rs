//! Judges what a changeset does. What is already wrong in a group never blocks, and neither does a guess.

mod access;
mod acl;
mod attachment;
mod group;
mod lag;
mod list;
mod room;
mod traffic;

use std::collections::HashSet;

use jiff::Timestamp;

use super::plan::CallPhase;
use super::{Change, Changeset, Conflict, Delta, Merged, Plan, merge, next_apply, policy};
use crate::analysis::access::co_attached_groups;
use crate::analysis::effect::AccessChange;
use crate::analysis::policy::Policy;
use crate::analysis::{Finding, ReviewContext, Severity, colleagues};
use crate::model::{AccountId, Group, GroupId, ResourceId, Rule, Snapshot, Tags};

pub use acl::acl_overflow;
pub use attachment::{TRACKED, check_unmanaged};
pub use group::holders;
pub use list::list_holders;
pub use traffic::{CUTS_TRAFFIC, FlowCheck};

// The codes of the findings that a revert steers around.
pub const ACCESS_GAP: &str = "access-gap";
pub const OVER_QUOTA: &str = "over-quota";
pub const LIST_FULL: &str = "list-full";

/// What the edits of one resource do to the traffic of one group's rules.
#[derive(Clone, Debug)]
pub struct GroupEffect {
    pub cause: ResourceId,
    pub group: GroupId,
    pub changes: Vec<AccessChange>,
    pub interfaces: Option<usize>,
}

/// A plan, with all that its review says about it.
#[derive(Clone, Debug, Default)]
pub struct Assessment {
    pub plan: Plan,
    /// Most serious first.
    pub findings: Vec<Finding>,
    pub effects: Vec<GroupEffect>,
    pub replayed: Option<FlowCheck>,
}

impl Assessment {
    pub fn with(&self, severity: Severity) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.severity == severity)
    }

    /// Puts them ahead of the other findings of their severity.
    pub fn add_findings(&mut self, findings: Vec<Finding>) {
        self.findings.splice(..0, findings);
        self.findings.sort_by_key(|finding| finding.severity);
    }

    pub fn has(&self, severity: Severity) -> bool {
        self.with(severity).next().is_some()
    }
}

/// Plans the edits that are not in conflict, and checks them.
pub fn assess(merged: &Merged, snapshot: &Snapshot, review_context: &ReviewContext, now: Timestamp) -> Assessment {
    let changeset = merged.clean();
    let snapshot = &changeset.with_new_resources(snapshot);
    let projected = &changeset.projected(snapshot);
    let plan = Plan::new(&changeset, snapshot, review_context);
    // A mark changes no access, so there is nothing to check in it.
    let changeset = changeset.only(|edit| !matches!(edit.change, Change::Mark(_)));
    let mut sized = snapshot.clone();
    let early = plan.calls.iter().filter(|call| call.phase == CallPhase::Size).flat_map(|call| &call.effects);
    for effect in early {
        effect.kind().land(None, &mut sized);
    }

    let mut checks = Checks {
        changeset: &changeset,
        snapshot,
        sized: &sized,
        projected,
        review_context,
        now,
        findings: Vec::new(),
        effects: Vec::new(),
    };
    for Conflict { edit, cause, .. } in &merged.conflicts {
        let message = format!("This edit is in conflict, because {cause}. Run resolve --mine or resolve --theirs.");
        checks.report(Severity::Error, Finding::CONFLICT, edit.change.resource(), edit.change.rule(), message);
    }

    for (resource, edits) in changeset.by_resource() {
        checks.runs_of_colleagues(resource);
        checks.automation(resource);
        match resource {
            ResourceId::Group(id) => checks.group(id, edits),
            ResourceId::List(id) => checks.list(id, edits),
            ResourceId::Interface(id) => checks.attachment(id, edits),
            ResourceId::Acl(id) => checks.acl(id),
        }
    }
    checks.order_of_calls(&plan);
    checks.findings.extend(next_apply::findings(&review_context.code, &changeset, &plan, projected));
    let replayed = checks.traffic();
    checks.findings.sort_by_key(|finding| (finding.severity, ![TRACKED, CUTS_TRAFFIC].contains(&finding.code)));
    Assessment { plan, findings: checks.findings, effects: checks.effects, replayed }
}

/// What can be found without reading more. That leaves out the paths, and the policy's demands on the run.
pub fn findings_while_staging(
    edits: &Changeset,
    snapshot: &Snapshot,
    review_context: &ReviewContext,
    now: Timestamp,
) -> Vec<Finding> {
    let merged = merge(edits, snapshot);
    let mut assessment = assess(&merged, snapshot, review_context, now);
    assessment.add_findings(policy::check_rules(&merged.clean(), snapshot, review_context, now));
    assessment.findings
}

/// The findings that concern what `delta` has just staged.
pub fn findings_added(
    delta: &Delta,
    changeset: &Changeset,
    snapshot: &Snapshot,
    review_context: &ReviewContext,
    now: Timestamp,
) -> Vec<Finding> {
    let added = || delta.added.iter().map(|edit| &edit.change);
    let findings = |edits: &Changeset| findings_while_staging(edits, snapshot, review_context, now);
    // Other kinds reach into any group, so what is new is told by comparing.
    if added().any(|change| change.resource().group().is_none()) {
        let old = findings(&delta.reversed().applied_to(changeset));
        return findings(changeset).into_iter().filter(|found| !old.contains(found)).collect();
    }

    let resources: HashSet<ResourceId> = added().map(Change::resource).collect();
    let rules: HashSet<_> = added().filter_map(|change| Some((change.resource(), &change.rule()?.key))).collect();
    let deletes = added().any(Change::deletes);
    let groups = resources.iter().filter_map(ResourceId::group);
    let neighbours: HashSet<ResourceId> =
        groups.flat_map(|group| co_attached_groups(group, snapshot).into_keys().flatten()).map(Into::into).collect();
    let is_concerned = |resource: ResourceId| {
        deletes
            || resources.contains(&resource)
            || neighbours.contains(&resource)
            || resource.group().is_none_or(GroupId::is_staged)
    };
    let concerned = changeset.only(|edit| is_concerned(edit.change.resource()));
    let mut findings = findings(&concerned);

    let was_edited = |found: &Finding, rule: &Rule| {
        added().any(|change| {
            change.before().is_some_and(|before| before.rule == *rule) && change.resource() == found.resource
        })
    };
    findings.retain(|found| match &found.rule {
        Some(rule) => rules.contains(&(found.resource.clone(), &rule.key)) || was_edited(found, rule),
        None => resources.contains(&found.resource) || found.resource == Policy::as_resource(),
    });
    findings
}

/// The checks of one changeset, and what they have found so far.
struct Checks<'a> {
    changeset: &'a Changeset,
    snapshot: &'a Snapshot,
    /// The snapshot with those lists resized that the plan resizes before it changes any rule.
    sized: &'a Snapshot,
    projected: &'a Snapshot,
    review_context: &'a ReviewContext,
    now: Timestamp,
    findings: Vec<Finding>,
    effects: Vec<GroupEffect>,
}

impl Checks<'_> {
    fn report(
        &mut self,
        severity: Severity,
        code: &'static str,
        resource: impl Into<ResourceId>,
        rule: Option<&Rule>,
        message: impl Into<String>,
    ) {
        let finding = Finding { rule: rule.cloned(), ..Finding::new(severity, code, resource, message) };
        // Two lists can each lead to one finding on a group.
        if rule.is_some() || !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    /// Reports the gaps that the order leaves, and the groups that it may overfill for a moment.
    fn order_of_calls(&mut self, plan: &Plan) {
        for (resource, rule) in &plan.gaps {
            let cause = match resource {
                ResourceId::Group(_) => {
                    "The group is full, so this rule must be removed before its replacement can be added"
                }
                ResourceId::List(_) => {
                    "The prefix list is full, so some entries must be removed before their replacements can be \
                     added"
                }
                ResourceId::Interface(_) | ResourceId::Acl(_) => {
                    "This access is removed in one call and put back in another"
                }
            };
            let message = format!(
                "{cause}. Traffic is cut in between. To avoid that, add the replacement first, in a run of its \
                 own, and make room for it if need be."
            );
            self.report(Severity::Danger, ACCESS_GAP, resource.clone(), Some(rule), message);
        }
        for (group, direction) in &plan.tight {
            let message = format!(
                "For a moment the group will have more {} rules than the usual quota. If AWS refuses that, \
                     run apply again.",
                direction.adjective()
            );
            self.report(Severity::Warning, "over-assumed-quota", group, None, message);
        }
    }

    /// A guess from names and tags, for what the code that sgtui has read does not own.
    fn automation(&mut self, resource: &ResourceId) {
        let snapshot = self.snapshot;
        if resource.is_staged() || self.review_context.code.get().is_some_and(|code| code.owner(resource).is_some()) {
            return;
        }
        let by_tags = snapshot.tags_of(resource).and_then(Tags::automation);
        let claim = match resource {
            ResourceId::Group(id) => snapshot.group(id).and_then(Group::automation).map(|tool| ("is", tool)),
            // An instance's tags are not on its interface. Whatever made its groups has probably attached them too.
            ResourceId::Interface(id) if by_tags.is_none() => {
                let mut groups = snapshot.interface(id).into_iter().flat_map(|interface| &interface.groups);
                groups.find_map(|id| snapshot.group(id)?.automation()).map(|tool| ("has a group that is", tool))
            }
            _ => by_tags.map(|tool| ("is", tool)),
        };
        if let Some((verb, tool)) = claim {
            let message = format!(
                "This {} {verb} managed by another tool ({tool}), which may undo your change. If the change is meant \
                 to stay, make it in that tool too.",
                resource.noun()
            );
            self.report(Severity::Warning, "automation", resource.clone(), None, message);
        }
    }

    fn runs_of_colleagues(&mut self, resource: &ResourceId) {
        let review_context = self.review_context;
        for mark in review_context.unconfirmed.colleagues_at(resource) {
            let why = mark.note.why.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
            let message = format!(
                "{} has changed this {} with a timer{why}. {}.",
                mark.note.by,
                resource.noun(),
                colleagues::outlook(resource, mark, self.now)
            );
            self.report(Severity::Warning, "waiting-run", resource.clone(), None, message);
        }
    }

    fn caller(&self) -> Option<&AccountId> {
        self.review_context.settings.verified_account.as_ref().or(self.snapshot.account.as_ref())
    }

    /// Only a verified account makes another's ownership an error.
    fn owner(&mut self, resource: ResourceId, owner: Option<&AccountId>, code: &'static str, noun: &str) {
        let Some((owner, caller)) = owner.zip(self.caller()) else { return };
        if owner != caller {
            let severity = if self.review_context.settings.verified_account.is_some() {
                Severity::Error
            } else {
                Severity::Warning
            };
            let message = format!("This {noun} belongs to account {owner}, and only that account can change it.");
            self.report(severity, code, resource, None, message);
        }
    }
}
