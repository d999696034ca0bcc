//! The audit as one page of HTML, to hand over. It has no script, and loads nothing.

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::audit::{Findings, waiver};
use super::edits::rule_text;
use crate::analysis::audit::Issue;
use crate::analysis::{Severity, unknown};
use crate::model::text::{count, printable};
use crate::model::{SiteName, time};
use crate::workflow::fleet::{Miss, Reading};

const STYLE: &str = include_str!("../../assets/report.css");

pub struct Report<'a> {
    pub readings: &'a [Reading],
    pub missed: &'a [Miss],
    pub findings: &'a Findings<'a>,
    /// What narrowed the audit.
    pub query: &'a str,
    pub ignored: &'a [String],
    pub now: Timestamp,
}

/// Escaped, and unable to reorder the text around it.
fn text(text: &str) -> Markup {
    html! { bdi { (printable(text)) } }
}

fn account(site: &SiteName) -> Markup {
    let color = site.color.map(|color| format!("label {color:?}").to_lowercase());
    html! {
        @if let Some(nickname) = site.nickname() { b class=[color] { (text(nickname)) } br; }
        span.id { (text(site.site.account.as_str())) }
    }
}

fn findings(issues: &[(&Reading, Issue)]) -> Markup {
    html! { table {
        thead { tr { @for title in ["Finding", "Exposure", "Account", "Region", "Group", "Rule", "What to do"] { th { (title) } } } }
        tbody { @for (Reading { name, snapshot, .. }, issue) in issues {
            @let (finding, id) = (&issue.finding, issue.finding.resource.group().cloned().unwrap_or_default());
            tr {
                td.word { b class=(finding.severity) { (finding.severity) } br; (finding.code) }
                td class={ "word " (issue.exposure.word()) } { (issue.exposure.word()) }
                td { (account(name)) }
                td.word { (text(&name.site.region)) }
                td { (text(&snapshot.group_label(&id))) br; span.id { (text(id.as_str())) } }
                td { @if let Some(rule) = &finding.rule {
                    code { (text(&rule_text(rule, &id, snapshot))) } br;
                    span.id { (text(issue.rule_id.as_ref().and_then(|id| id.named()).unwrap_or_default())) }
                } }
                td { (text(&finding.message)) @if let Some(waiver) = waiver(issue) { br; b { (text(&waiver)) } } }
            }
        } }
    } }
}

impl Report<'_> {
    fn unread(&self) -> Vec<(String, String)> {
        let missed = self
            .missed
            .iter()
            .map(|miss| (miss.place.clone(), format!("not audited at all: {}", miss.failure.for_journal())));
        let gaps = self.readings.iter().flat_map(|read| {
            let gaps = read.snapshot.gaps().into_iter().chain(unknown::in_audit(&read.snapshot, &read.policy));
            gaps.map(|gap| (read.name.to_string(), gap))
        });
        super::fleet::gathered(missed.chain(gaps), usize::MAX)
    }

    fn sites(&self) -> Markup {
        let found = |read: &Reading, severity| {
            self.findings
                .open
                .iter()
                .filter(|(own, issue)| std::ptr::eq(*own, read) && issue.finding.severity == severity)
                .count()
        };
        html! { table.sites {
            thead { tr { th { "Account" } th { "Region" } th { "Read at" } @for title in ["Groups", "Dangers", "Warnings"] { th.number { (title) } } } }
            tbody { @for read in self.readings { tr {
                td { (account(&read.name)) }
                td.word { (text(&read.name.site.region)) }
                td.word { (read.snapshot.taken_at.map_or("unknown".to_owned(), time::rfc3339)) }
                td.number { (read.snapshot.groups.len()) }
                td.number.danger[found(read, Severity::Danger) > 0] { (found(read, Severity::Danger)) }
                td.number { (found(read, Severity::Warning)) }
            } } }
        } }
    }

    pub fn html(&self) -> String {
        let Findings { open, waived } = self.findings;
        let unread = self.unread();
        let date = time::rfc3339(self.now);
        let groups = self.readings.iter().map(|read| read.snapshot.groups.len()).sum();
        let page = html! { (DOCTYPE) html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="generator" content={ "sgtui " (env!("CARGO_PKG_VERSION")) };
                title { "Security group audit, " (date) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { "Security group audit" }
                p.lead { (self.findings.counts()) @if self.query.is_empty() { " in " } @else { " that match " code { (text(self.query)) } ", among " } (count(groups, "group")) " at " (count(self.readings.len(), "site")) "." }
                p {
                    "Made at " (date) ". A site is one region of one account."

                    @if !self.ignored.is_empty() { " Left out: " (self.ignored.join(", ")) "." }
                }
                @if unread.is_empty() { p { "Everything that was asked for could be read." } } @else { section.unread {
                    h2 { "What could not be read" }
                    p { "There may be findings here that this report lacks." }
                    ul { @for (places, cause) in &unread { li { b { (text(places)) } ": " (text(cause)) } } }
                } }
                h2 { "Findings" }
                @if open.is_empty() { p { "None in what was read." } } @else {
                    p {
                        "Dangers come first, each by the exposure of its group: " b { "public" } " is on an interface with a public address, "
                        b { "attached" } " on some other interface, and " b { "unattached" } " on none."
                    }
                    (findings(open))
                }
                @if !waived.is_empty() { h2 { "Waived" } (findings(waived)) }
                h2 { "Sites" }
                @if !self.query.is_empty() || !self.ignored.is_empty() { p { "Only the findings above are counted. A site may have others." } }
                (self.sites())
            }
        } };
        page.into_string() + "\n"
    }
}
