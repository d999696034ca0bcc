//! The audit of one site or of many.

use jiff::Timestamp;

use super::{Line, Tone, line};
use crate::analysis::audit::{ACL_ADMIN_PORTS, AuditIssue, audit};
use crate::analysis::exposure::Exposure;
use crate::analysis::policy::POLICY_UNCHECKED;
use crate::analysis::query::{Matcher, NameMatching, Query};
use crate::analysis::{Severity, unknown};
use crate::model::text::{count, some_of};
use crate::model::{ResourceId, time};
use crate::workflow::SiteData;
use crate::workflow::fleet::SiteError;

/// The findings that match, in the order of their rank across the sites.
pub struct AuditFindings<'a> {
    pub open: Vec<(&'a SiteData, AuditIssue)>,
    pub waived: Vec<(&'a SiteData, AuditIssue)>,
}

impl<'a> AuditFindings<'a> {
    pub fn of(
        readings: impl IntoIterator<Item = &'a SiteData>,
        query: &Query,
        ignored: &[String],
        now: Timestamp,
    ) -> Self {
        let mut all = Vec::new();
        for read in readings {
            let matcher = Matcher::new(query, &read.snapshot, &read.review_context, now, NameMatching::Exact);
            let is_wanted = |issue: &AuditIssue| {
                // A part of the policy that was not checked could hide a match.
                let is_a_doubt = issue.finding.code == POLICY_UNCHECKED;
                !ignored.iter().any(|code| code == issue.finding.code)
                    && (query.is_empty() || is_a_doubt || issue.matches(&matcher, &read.snapshot))
            };
            let mut issues = audit(&read.snapshot, &read.review_context, now);
            issues.retain(is_wanted);
            all.extend(issues.into_iter().map(|issue| (read, issue)));
        }
        all.sort_by_cached_key(|(_, issue)| issue.rank());
        fold_default_acls(&mut all);
        let waived = all.extract_if(.., |(_, issue)| issue.waiver.is_some()).collect();
        Self { open: all, waived }
    }

    pub fn dangers(&self) -> usize {
        self.open.iter().filter(|(_, issue)| issue.finding.severity == Severity::Danger).count()
    }

    /// `2 dangers and 1 warning`.
    pub fn counts(&self) -> String {
        format!("{} and {}", count(self.dangers(), "danger"), count(self.open.len() - self.dangers(), "warning"))
    }
}

/// AWS makes every default network ACL allow everything, so an organization would have one such row for each VPC.
fn fold_default_acls(issues: &mut Vec<(&SiteData, AuditIssue)>) {
    let is_on_a_default_acl = |(site, issue): &(&SiteData, AuditIssue)| match &issue.finding.resource {
        ResourceId::Acl(id) => {
            issue.finding.code == ACL_ADMIN_PORTS && site.snapshot.acl(id).is_some_and(|acl| acl.is_default)
        }
        _ => false,
    };
    let Some(first) = issues.iter().position(is_on_a_default_acl) else { return };
    let others = issues.extract_if(first + 1.., |entry| is_on_a_default_acl(entry));
    let others: Vec<ResourceId> = others.map(|(_, issue)| issue.finding.resource).collect();
    if others.is_empty() {
        return;
    }
    let (_, issue) = &mut issues[first];
    issue.finding.message = format!(
        "This default network ACL and {} ({}) allow SSH or RDP from anywhere. Deny both ports in an earlier rule.",
        count(others.len(), "other"),
        some_of(&others, 3)
    );
    issue.also_on = others;
}

pub fn exposure(exposure: Exposure) -> Line {
    let tone = if exposure <= Exposure::Unknown { Tone::Warning } else { Tone::Dim };
    line(tone, exposure.word())
}

/// `waived until …: why`.
pub fn waiver(issue: &AuditIssue) -> Option<String> {
    let waiver = issue.waiver.as_ref()?;
    let until = waiver.until.map(|until| format!(" until {}", time::rfc3339(until))).unwrap_or_default();
    let by = waiver.by.as_ref().map(|person| format!(" by {person}")).unwrap_or_default();
    Some(format!("waived{by}{until}: {}", waiver.why))
}

/// `danger: TEXT`, or the waiver, dimmed, if there is one.
pub fn remark(issue: &AuditIssue, text: &str) -> Line {
    match waiver(issue) {
        Some(waiver) => line(Tone::Dim, format!("{} {waiver}", issue.finding.code)),
        None => line(issue.finding.severity.into(), format!("{}: ", issue.finding.severity)).and(Tone::Plain, text),
    }
}

/// What an audit could not read, each with the name of its site.
pub fn unread(sites: &[SiteData], missed: &[SiteError]) -> Vec<(String, String)> {
    let mut unread = Vec::new();
    for site_error in missed {
        let cause = format!("not audited at all: {}", site_error.failure.for_journal());
        unread.push((site_error.place.clone(), cause));
    }
    for site in sites {
        let doubt = unknown::in_audit(&site.snapshot, &site.review_context);
        for gap in site.snapshot.gaps().into_iter().chain(doubt) {
            unread.push((site.name.to_string(), gap));
        }
    }
    unread
}
