//! The audit of one site or of many.

use jiff::Timestamp;

use super::{Line, Tone, line};
use crate::analysis::Severity;
use crate::analysis::audit::{AuditIssue, audit};
use crate::analysis::exposure::Exposure;
use crate::analysis::query::{Matcher, NameMatching, Query};
use crate::model::text::count;
use crate::model::time;
use crate::workflow::SiteData;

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
                !ignored.iter().any(|code| code == issue.finding.code)
                    && (query.is_empty() || issue.matches(&matcher, &read.snapshot))
            };
            let mut issues = audit(&read.snapshot, &read.review_context, now);
            issues.retain(is_wanted);
            all.extend(issues.into_iter().map(|issue| (read, issue)));
        }
        all.sort_by_cached_key(|(_, issue)| issue.rank());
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
