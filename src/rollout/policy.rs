//! The part of the policy that depends on who sends a plan and why, and the way to override it.

use super::{EditSource, Prepared};
use crate::analysis::policy::{Policy, Section};
use crate::analysis::{Finding, Severity};
use crate::engine::RunCause;
use crate::engine::policy::{JudgedEdits, PolicyOverride};
use crate::model::Known;

/// The journal's first line must stay small.
const MOST_RECORDED: usize = 20;

impl Prepared {
    /// `None` if the policy has no say in this plan.
    pub fn judged_edits(&self) -> Option<JudgedEdits> {
        let is_exempt =
            matches!(self.selection, EditSource::Revert(_) | EditSource::Alone { cause: RunCause::Expiry, .. });
        if is_exempt || matches!(self.review_context.policy, Known::Unread) {
            return None;
        }
        JudgedEdits::of(&self.merged.clean(), &self.snapshot, self.read_at.wall)
    }

    pub fn add_policy_findings(&mut self, findings: Vec<Finding>) {
        self.assessment.add_findings(findings.clone());
        self.policy_findings.extend(findings);
    }

    /// The demands on the run that its signature does not meet, each with what to do.
    pub fn unmet_terms(&self) -> Vec<(&Section, String)> {
        match (self.judged_edits(), self.review_context.policy.get()) {
            (Some(edits), Some(policy)) => edits.unmet_terms(policy, &self.signature),
            _ => Vec::new(),
        }
    }

    /// For a plan that is about to be sent.
    pub fn hold_to_policy(&mut self, policy_override: Option<String>) {
        let mut unmet = Vec::new();
        for (section, detail) in self.unmet_terms() {
            unmet.push(section.breach(Severity::Error, Policy::as_resource(), &detail));
        }
        self.show_policy_findings(unmet, policy_override);
    }

    /// With an override, all that the policy has against the plan is only a warning.
    pub fn show_policy_findings(&mut self, more: Vec<Finding>, policy_override: Option<String>) {
        let mut findings = [self.policy_findings.clone(), more].concat();
        if policy_override.is_some() {
            for finding in &mut findings {
                finding.severity = Severity::Warning;
            }
        }
        self.assessment.findings.retain(|finding| !finding.is_about_policy());
        self.assessment.add_findings(findings);
        self.policy_override = policy_override;
    }

    /// `None` if there was nothing to override.
    pub fn overridden_policy(&self) -> Option<PolicyOverride> {
        let why = self.policy_override.clone()?;
        let findings = self.assessment.findings.iter().filter(|finding| finding.is_about_policy());
        let describe =
            |finding: &Finding| format!("{}: {}", self.snapshot.label_of(&finding.resource), finding.message);
        let breaches: Vec<String> = findings.take(MOST_RECORDED).map(describe).collect();
        if breaches.is_empty() { None } else { Some(PolicyOverride { why, breaches }) }
    }
}
