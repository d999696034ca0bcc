//! The findings that only a Terraform plan can have, and those of the engine's that do not hold for one.

use std::collections::BTreeSet;

use super::net::Outcome;
use super::{Plan, Step};
use crate::analysis::exposure::is_world;
use crate::analysis::ownership::{LivePart, PartKey, live_parts};
use crate::analysis::{Finding, Severity};
use crate::model::text::some_of;
use crate::model::{Group, GroupId, ResourceId, RuleKey, Snapshot, time};

pub const INCOMPLETE: &str = "plan-incomplete";
pub(super) const UNKNOWN_VALUE: &str = "unknown-value";
pub(super) const UNJUDGED: &str = "not-judged";
const HAND_MADE: &str = "removes-hand-made";

/// These are about how sgtui itself would send the changes.
const ONLY_FOR_OWN_PLANS: [&str; 7] =
    ["automation", "access-gap", "managed-interface", "not-loaded", "read-only-list", "unknown-group", "other-vpc"];

/// Whether the finding says that the verdict may lack something.
pub fn is_doubt(finding: &Finding) -> bool {
    [INCOMPLETE, UNKNOWN_VALUE, UNJUDGED].contains(&finding.code)
}

/// A finding on something that has no ID in AWS.
pub(super) fn about(severity: Severity, code: &'static str, name: &str, message: &str) -> Finding {
    Finding::new(severity, code, ResourceId::Group(GroupId::new(name)), message)
}

pub(super) fn incomplete(severity: Severity, message: &str) -> Finding {
    about(severity, INCOMPLETE, "plan", message)
}

impl Plan {
    /// `live` is the read of AWS, if there is one.
    pub fn can_have(&self, finding: &Finding, live: Option<&Snapshot>) -> bool {
        let has_every_rule = live.is_some() || self.whole.contains(&finding.resource);
        !ONLY_FOR_OWN_PLANS.contains(&finding.code) && (has_every_rule || finding.code != "empties-direction")
    }

    /// A plan that was made with `-refresh=false` has no mark of that, and hides all that was done by hand.
    pub fn check_is_fresh(&self, live: Option<&Snapshot>) -> Option<Finding> {
        let Some(live) = live else {
            let message = "sgtui cannot tell whether Terraform refreshed its state for this plan. If not, an apply may \
                           also remove hand-made rules. Give sgtui credentials to check that, or add --refreshed.";
            return (!self.shows_a_refresh && !self.whole.is_empty()).then(|| incomplete(Severity::Warning, message));
        };
        let keys_in = |resource: &ResourceId, snapshot: &Snapshot| {
            Some(live_parts(resource, snapshot)?.into_iter().map(|live| live.part.key).collect::<BTreeSet<_>>())
        };
        let differs = |resource: &&ResourceId| {
            keys_in(resource, live).is_some_and(|now| Some(now) != keys_in(resource, &self.before))
        };
        let changed = some_of(self.whole.iter().filter(differs).map(|resource| live.label_of(resource)), 5);
        let message = format!(
            "AWS is not as this plan saw it, in {changed}. The plan was made without a refresh, or someone has changed \
             AWS since. Plan again."
        );
        (!changed.is_empty()).then(|| incomplete(Severity::Danger, &message))
    }

    pub(super) fn check(&self, outcome: &Outcome, snapshot: &Snapshot) -> Vec<Finding> {
        let resource = outcome.resource;
        let finding = |severity, code, key: &PartKey, message: String| Finding {
            rule: outcome
                .before
                .get(key)
                .map(|live| &live.part)
                .or(outcome.after.get(key))
                .and_then(|part| part.as_rule()),
            ..Finding::new(severity, code, resource.clone(), message)
        };
        let mut findings = Vec::new();
        for (live, step) in outcome.lost() {
            let message = self.loss_of_hand_made(live, step, outcome, snapshot);
            findings.extend(message.map(|message| finding(Severity::Danger, HAND_MADE, &live.part.key, message)));
        }
        for step in outcome.gained() {
            let key = &step.part.key;
            if self.by_hand.removed.contains(&(resource.clone(), key.clone())) {
                let what = subject(key, resource, snapshot);
                let message = format!(
                    "Someone removed {what} by hand, and {} puts it back. To keep it removed, run backport first.",
                    step.address
                );
                findings.push(finding(Severity::Danger, HAND_MADE, key, message));
            }
        }
        for step in &outcome.steps.additions {
            let key = &step.part.key;
            let is_duplicate = outcome.before.contains_key(key) && !outcome.removed.contains_key(key);
            if is_duplicate && matches!(key, PartKey::Rule(_)) {
                let message = format!(
                    "AWS has this rule already, so the apply will fail at {}. Run backport first.",
                    step.address
                );
                findings.push(finding(Severity::Danger, "apply-fails", key, message));
            }
        }
        for step in gaps(outcome) {
            let message = format!(
                "Terraform removes this rule, for {}, and may add its replacement only afterwards. Traffic is cut in \
                 between. To avoid that, add the new rule in one apply, and remove the old one in the next.",
                step.address
            );
            findings.push(finding(Severity::Danger, "access-gap", &step.part.key, message));
        }
        findings.extend(unjudged(outcome, snapshot));
        findings
    }

    fn loss_of_hand_made(
        &self,
        live: &LivePart,
        step: &Step,
        outcome: &Outcome,
        snapshot: &Snapshot,
    ) -> Option<String> {
        let resource = outcome.resource;
        let key = &live.part.key;
        let part = (resource.clone(), key.clone());
        let address = &step.address;
        let is_excluded = outcome.steps.exclusives.iter().any(|exclusive| exclusive.address == *address);
        let is_by_hand = self.by_hand.added.contains(&part) || (is_excluded && !self.separate.contains_key(&part));

        if let Some(expiry) = live.tags.expiry() {
            return Some(format!(
                "This temporary rule is meant to last until {}, and {address} removes it now. Apply after that, or ask \
                 whoever added it.",
                time::rfc3339(expiry)
            ));
        }
        if let Some((owner, _)) = self.separate.get(&part)
            && outcome.steps.removals.iter().all(|removal| removal.address != *owner)
        {
            return Some(format!(
                "{owner} declares {}, and yet {address} removes it. A group cannot mix the two styles, so move the rule into {address}.",
                subject(key, resource, snapshot)
            ));
        }
        match (key, resource) {
            (PartKey::Attachment(group), _) if snapshot.group(group).is_some_and(Group::isolates) => {
                Some(format!("{address} ends the isolation of this instance. Do not apply until it has been released."))
            }
            (PartKey::Attachment(_), _) if is_by_hand => Some(format!(
                "Someone attached {} by hand, and {address} detaches it. If that was an isolation, this ends it.",
                subject(key, resource, snapshot)
            )),
            (PartKey::AclRule(entry), ResourceId::Acl(id))
                if entry.is_block() && (is_by_hand || snapshot.acl(id)?.mark_on(entry).is_some()) =>
            {
                Some(format!(
                    "{address} lifts the block of {}. If the block should stay, run backport first.",
                    entry.net
                ))
            }
            _ if is_by_hand => {
                let description = Some(&live.part.description).filter(|text| !text.is_empty());
                Some(format!(
                    "Someone added {}{} by hand, and {address} removes it. If it should stay, run backport first.",
                    subject(key, resource, snapshot),
                    description.map(|text| format!(" ({text})")).unwrap_or_default()
                ))
            }
            _ => None,
        }
    }
}

/// A finding on a rule starts with that rule.
fn subject(key: &PartKey, resource: &ResourceId, snapshot: &Snapshot) -> String {
    if matches!(key, PartKey::Rule(_)) { "this rule".to_owned() } else { key.label(resource, snapshot) }
}

fn rule_key(key: &PartKey) -> Option<&RuleKey> {
    if let PartKey::Rule(key) = key { Some(key) } else { None }
}

/// The plan has no order between resources, so each removal may come before each addition.
fn gaps<'a>(outcome: &'a Outcome) -> impl Iterator<Item = &'a Step> {
    let is_gap = |removal: &&Step| {
        let Some(old) = rule_key(&removal.part.key) else { return false };
        let mut untouched = outcome.before.keys().filter(|key| !outcome.removed.contains_key(key)).filter_map(rule_key);
        let replaces_it = |addition: &Step| {
            let is_one_call = removal.is_in_place && addition.address == removal.address;
            !is_one_call && rule_key(&addition.part.key).is_some_and(|new| old.shares_traffic_with(new))
        };
        let is_modified_only = removal.is_in_place
            && outcome
                .steps
                .additions
                .iter()
                .any(|own| own.address == removal.address && own.part.key == removal.part.key);
        !is_modified_only
            && outcome.steps.additions.iter().any(replaces_it)
            && !untouched.any(|other| other.includes(old))
    };
    outcome.removed.values().filter(is_gap)
}

/// The changes whose effect the engine cannot work out.
fn unjudged(outcome: &Outcome, snapshot: &Snapshot) -> Vec<Finding> {
    let resource = outcome.resource;
    let is_known_acl = matches!(resource, ResourceId::Acl(id) if snapshot.acl(id).is_some());
    let lost = outcome.lost().map(|(_, step)| (step, "removes"));
    let mut findings = Vec::new();
    for (step, verb) in lost.chain(outcome.gained().map(|step| (step, "adds"))) {
        let label = step.part.key.label(resource, snapshot);
        let (severity, doubt) = match &step.part.key {
            PartKey::AclRule(entry) if entry.is_block() && is_known_acl => continue,
            PartKey::AclRule(entry) if entry.allows == (verb == "removes") => {
                (Severity::Danger, "That can cut traffic at once")
            }
            PartKey::AclRule(_) => (Severity::Warning, "That can let more traffic through"),
            PartKey::Entry(net) if !snapshot.has_every_group() && !resource.is_staged() => {
                let severity = if verb == "adds" && is_world(net) { Severity::Danger } else { Severity::Warning };
                (severity, "Groups that are not in this plan may use the list")
            }
            PartKey::Attachment(group) if snapshot.group(group).is_none() && !group.is_staged() => {
                (Severity::Warning, "The plan does not show that group's rules")
            }
            _ => continue,
        };
        let message = format!("{} {verb} {label}. {doubt}, so check it yourself.", step.address);
        findings.push(Finding::new(severity, UNJUDGED, resource.clone(), message));
    }
    findings
}
