//! The audit as one page of HTML, to hand over. It has no script, and loads nothing.

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::audit::{AuditFindings, waiver};
use super::edits::rule_text;
use crate::analysis::Severity;
use crate::analysis::audit::{AuditIssue, Control, ControlResult};
use crate::model::Site;
use crate::model::text::{count, printable, some_of};
use crate::model::{SiteName, time};
use crate::workflow::SiteData;
use crate::workflow::fleet::SiteError;

const STYLE: &str = include_str!("../../assets/report.css");

/// An audit of one or more sites, with all that its page shows.
pub struct HtmlReport<'a> {
    pub readings: &'a [SiteData],
    pub missed: &'a [SiteError],
    pub findings: &'a AuditFindings<'a>,
    /// The search that narrowed the audit, which may be empty.
    pub query: &'a str,
    pub ignored: &'a [String],
    pub now: Timestamp,
}

/// Text from outside: escaped, and isolated so that right-to-left characters cannot reorder the text around it.
fn text(text: &str) -> Markup {
    html! { bdi { (printable(text)) } }
}

fn account_cell(site: &SiteName) -> Markup {
    let color_class = site.color.map(|color| format!("label {color:?}").to_lowercase());
    html! {
        td {
            @if let Some(nickname) = site.nickname() {
                b class=[color_class] { (text(nickname)) }
                br;
            }
            span.id { (text(site.site.account.as_str())) }
        }
    }
}

fn findings_table(issues: &[(&SiteData, AuditIssue)]) -> Markup {
    let titles = ["Finding", "Exposure", "Account", "Region", "Group", "Rule", "What to do"];
    html! {
        table {
            thead {
                tr {
                    @for title in titles { th { (title) } }
                }
            }
            tbody {
                @for (reading, issue) in issues { (finding_row(reading, issue)) }
            }
        }
    }
}

fn finding_row(reading: &SiteData, issue: &AuditIssue) -> Markup {
    let finding = &issue.finding;
    let group = finding.resource.group().cloned().unwrap_or_default();
    let rule_id = issue.rule_id.as_ref().and_then(|id| id.aws_id()).unwrap_or_default();
    let exposure = issue.exposure.word();
    html! {
        tr {
            td.word {
                b class=(finding.severity) { (finding.severity) }
                br;
                (finding.code)
                @for control in &issue.controls {
                    br;
                    span.id { (control.ids().join(", ")) }
                }
            }
            td class={ "word " (exposure) } { (exposure) }
            (account_cell(&reading.name))
            td.word { (text(&reading.name.site.region)) }
            td {
                (text(&reading.snapshot.label_of(&finding.resource)))
                br;
                span.id { (text(finding.resource.as_str())) }
            }
            td {
                @if let Some(rule) = &finding.rule {
                    code { (text(&rule_text(rule, &group, &reading.snapshot))) }
                    br;
                    span.id { (text(rule_id)) }
                }
            }
            td {
                (text(&finding.message))
                @if let Some(waiver) = waiver(issue) {
                    br;
                    b { (text(&waiver)) }
                }
            }
        }
    }
}

impl HtmlReport<'_> {
    pub fn html(&self) -> String {
        let date = time::rfc3339(self.now);
        let page = html! {
            (DOCTYPE)
            html lang="en" {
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
                    (self.introduction(&date))
                    (self.unread_section())
                    (self.controls_section())
                    (self.findings_section())
                    (self.sites_section())
                }
            }
        };
        page.into_string() + "\n"
    }

    fn introduction(&self, date: &str) -> Markup {
        let groups = self.readings.iter().map(|reading| reading.snapshot.groups.len()).sum();
        html! {
            p.lead {
                (self.findings.counts())
                @if self.query.is_empty() {
                    " in "
                } @else {
                    " that match " code { (text(self.query)) } ", among "
                }
                (count(groups, "group")) " in " (Site::count(self.readings.iter().map(|read| &read.name.site))) "."
            }
            p {
                "Made at " (date) "."
                @if !self.ignored.is_empty() { " Left out: " (self.ignored.join(", ")) "." }
            }
        }
    }

    /// What could not be read, as the places and the cause that they share.
    fn unread(&self) -> Vec<(String, String)> {
        let unread = super::audit::unread(self.readings, self.missed);
        super::fleet::group_by_text(unread, usize::MAX)
    }

    fn unread_section(&self) -> Markup {
        let unread = self.unread();
        if unread.is_empty() {
            return html! { p { "Everything that was asked for could be read." } };
        }
        html! {
            section.unread {
                h2 { "What could not be read" }
                p { "There may be findings here that this report lacks." }
                ul {
                    @for (places, cause) in &unread {
                        li { b { (text(places)) } ": " (text(cause)) }
                    }
                }
            }
        }
    }

    fn controls_section(&self) -> Markup {
        html! {
            h2 { "Controls" }
            p {
                "These are Security Hub's controls, with their numbers in the CIS AWS Foundations Benchmark v5.0.0. "
                "Each is checked for whole accounts and regions. A waiver or a search does not make one pass."
            }
            table {
                thead {
                    tr {
                        @for title in ["Control", "What it demands", "Result", "Why"] { th { (title) } }
                    }
                }
                tbody {
                    @for control in Control::ALL { (self.control_row(control)) }
                }
            }
        }
    }

    /// One failure anywhere is a fail. A pass takes that everything was read.
    fn control_row(&self, control: Control) -> Markup {
        let mut failing = Vec::new();
        let mut doubts: Vec<String> =
            self.missed.iter().map(|missed| format!("{} was not audited", missed.place)).collect();
        for reading in self.readings {
            let place = if self.readings.len() > 1 { format!(" in {}", reading.name) } else { String::new() };
            let ControlResult { failing: names, doubt } = control.check(&reading.snapshot, &reading.review_context);
            failing.extend(names.iter().map(|name| format!("{name}{place}")));
            doubts.extend(doubt.map(|doubt| format!("{doubt}{place}")));
        }
        let (result, why) = match (&failing[..], &doubts[..]) {
            ([], []) => ("pass", String::new()),
            ([], _) => ("unknown", some_of(doubts, 3)),
            _ => ("fail", some_of(failing, 10)),
        };
        html! {
            tr {
                td.word { (control.ids().join(", ")) }
                td { (control.demand()) }
                td class={ "word " (result) } { b { (result) } }
                td { (text(&why)) }
            }
        }
    }

    fn findings_section(&self) -> Markup {
        let AuditFindings { open, waived } = self.findings;
        html! {
            h2 { "Findings" }
            @if open.is_empty() {
                p { "None in what was read." }
            } @else {
                p {
                    "Dangers come first, sorted by exposure. "
                    b { "public" } ": the internet has a path to it. "
                    b { "attached" } ": it is in use, but has no such path. "
                    b { "unattached" } ": it is on no interface."
                }
                (findings_table(open))
            }
            @if !waived.is_empty() {
                h2 { "Waived" }
                (findings_table(waived))
            }
        }
    }

    fn sites_section(&self) -> Markup {
        let is_narrowed = !self.query.is_empty() || !self.ignored.is_empty();
        html! {
            h2 { "Accounts and regions" }
            @if is_narrowed {
                p { "Only the findings above are counted. An account may have others." }
            }
            table.sites {
                thead {
                    tr {
                        @for title in ["Account", "Region", "Read at"] { th { (title) } }
                        @for title in ["Groups", "Dangers", "Warnings"] { th.number { (title) } }
                    }
                }
                tbody {
                    @for reading in self.readings { (self.site_row(reading)) }
                }
            }
        }
    }

    fn site_row(&self, reading: &SiteData) -> Markup {
        let read_at = reading.snapshot.taken_at.map_or("unknown".to_owned(), time::rfc3339);
        let dangers = self.count_open(reading, Severity::Danger);
        let warnings = self.count_open(reading, Severity::Warning);
        html! {
            tr {
                (account_cell(&reading.name))
                td.word { (text(&reading.name.site.region)) }
                td.word { (read_at) }
                td.number { (reading.snapshot.groups.len()) }
                td.number.danger[dangers > 0] { (dangers) }
                td.number { (warnings) }
            }
        }
    }

    /// How many findings of this severity a site has that are not waived.
    fn count_open(&self, reading: &SiteData, severity: Severity) -> usize {
        let at_site = self.findings.open.iter().filter(|(found_in, _)| std::ptr::eq(*found_in, reading));
        at_site.filter(|(_, issue)| issue.finding.severity == severity).count()
    }
}
