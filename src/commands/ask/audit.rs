//! `audit`: the risks and the clutter in the live rules.

use std::path::{Path, PathBuf};

use clap::Args;

use super::search::Search;
use super::{Question, all_clear_unless};
use crate::analysis::audit::{AuditIssue, CODES};
use crate::analysis::{Severity, unknown};
use crate::commands::record::record;
use crate::commands::table::Width::{Name, ShellOnly, Spare, Whole};
use crate::commands::table::{Caption, Column, RowSubject, TableRow, traffic_cell};
use crate::commands::{CommandResult, Exit, FrontEnd, Reply, query_text};
use crate::engine::{ReadSet, RowId};
use crate::model::Site;
use crate::model::text::count;
use crate::model::{AccountId, Dataset, Failure, FailureKind, GroupId, Problem, ResourceId, SiteName, refuse, time};
use crate::present::audit::AuditFindings;
use crate::present::report::HtmlReport;
use crate::present::{self, Line, Tone, edits, line, name, plain, review, sarif};
use crate::store::{is_stdout, write_output};
use crate::workflow::{SiteData, Sites};

#[derive(Debug, Default, Args)]
pub struct AuditArgs {
    /// Only the findings on rules and groups that match, such as vpc:prod port:22
    pub query: Vec<String>,
    /// Exit with 5 if there is a finding
    #[arg(long)]
    exit_code: bool,
    /// Leave out the findings with this code; repeatable
    #[arg(long, value_name = "CODE", value_parser = CODES)]
    ignore: Vec<String>,
    /// List the findings that are waived instead
    #[arg(long, conflicts_with = "exit_code")]
    waived: bool,
    /// Also write it as one page of HTML; with - only that page goes to stdout
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Set by `--output sarif`.
    #[arg(skip)]
    pub is_sarif: bool,
}

impl Question for AuditArgs {
    const DOING: &'static str = "Auditing";

    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let report_takes_stdout = self.report.as_deref().is_some_and(is_stdout);
        if report_takes_stdout && self.is_sarif {
            return Err(Failure::usage("the report and SARIF cannot both go to stdout. Give --report a file"));
        }
        let mut search = Search::read(sites, &self.query, read_set(sites), reply).await?;
        if self.is_sarif {
            sites.add_code(&mut search.data).await?;
        }
        let has_matches = search.query.is_empty() || search.with_matches(|matches| matches.next().is_some());
        check_query(&search)?;
        if !has_matches && search.query.requires_two_names() {
            return Err(repeated("name").into());
        }
        reply.caveats(search.flow_log_basis());

        let findings = AuditFindings::of(&search.data.sites, &search.query, &self.ignore, search.now);
        if let Some(path) = &self.report {
            self.write_report(path, &search, &findings, reply)?;
        }
        if self.is_sarif {
            reply.json(|| sarif::of_audit(&findings, &search.data));
        } else if !report_takes_stdout {
            self.show(&search, &findings, reply);
        }
        if !has_matches {
            reply.note(plain(search.no_match("rule or group")));
        }
        // The console has the counts in its title.
        if reply.front_end == FrontEnd::Shell {
            reply.note(summary(&search, &findings));
        }
        if let Some(path) = &self.report
            && !report_takes_stdout
        {
            reply.note(plain(format!("The report is in {}.", path.display())));
        }

        let exit = reply.fail_if_missed(&search.data.missed, "audited");
        if exit != Exit::Done || !self.exit_code {
            return Ok(exit);
        }
        if !findings.open.is_empty() {
            return Ok(Exit::Differences);
        }
        let kind = if sites.options.source.is_snapshot() { FailureKind::Refused } else { FailureKind::Failed };
        all_clear_unless(first_doubt(&search), kind)
    }
}

impl AuditArgs {
    /// Whether it asks for no more than the findings that match a query.
    pub fn is_plain(&self) -> bool {
        self.ignore.is_empty() && !self.waived && self.report.is_none()
    }

    pub fn show(&self, search: &Search, findings: &AuditFindings, reply: &mut Reply) {
        let is_console = reply.front_end == FrontEnd::Console;
        let mut shown = Vec::new();
        if !self.waived {
            shown.extend(&findings.open);
        }
        // The console can dim the waived findings, so it lists them after the others.
        if self.waived || is_console {
            shown.extend(&findings.waived);
        }
        let mut if_empty = "";
        if is_console {
            reply.caveats(present::fleet::of_each_site(&search.data, |site| {
                Vec::from_iter(unknown::in_audit(&site.snapshot, &site.review_context))
            }));
            let has_all = search.data.missed.is_empty();
            if_empty = if has_all {
                "Nothing to report."
            } else {
                "Nothing to report in the accounts and regions that answered."
            };
        }
        let caption = Caption { title: title(findings), if_empty: if_empty.to_owned() };
        let rows = shown.into_iter().map(|(site, issue)| FindingRow { site, issue });
        reply.table(search.data.spread, caption, rows);
    }

    fn write_report(
        &self,
        path: &Path,
        search: &Search,
        findings: &AuditFindings,
        reply: &mut Reply,
    ) -> Result<(), Failure> {
        let report = HtmlReport {
            readings: &search.data.sites,
            missed: &search.data.missed,
            findings,
            query: &query_text(&self.query),
            ignored: &self.ignore,
            now: search.now,
        };
        let page = report.html();
        if is_stdout(path) {
            reply.write(|data| data.write_all(page.as_bytes()));
        } else {
            write_output(path, |file| file.write_all(page.as_bytes()))?;
        }
        Ok(())
    }
}

/// An expectation of the policy can lead through an internal load balancer.
fn read_set(sites: &Sites) -> ReadSet {
    let policy = sites.options.environment.policy.read();
    let has_expectations = policy.get().is_some_and(|policy| policy.expectations().next().is_some());
    ReadSet::to_audit().with(has_expectations.then_some(Dataset::AllListeners))
}

/// A mistyped query must not pass for a clean result.
fn check_query(search: &Search) -> Result<(), Problem> {
    if search.data.sites.iter().any(|site| unknown::has_no_rules(&site.snapshot)) {
        refuse!("the file has no rules, so there is nothing to audit");
    }
    let has_all_sites = search.data.missed.is_empty();
    if has_all_sites && let Some(unknown) = search.unknown_names().first() {
        refuse!("{unknown}");
    }
    if let Some((word, term)) = search.query.mistaken_word() {
        refuse!(
            "sgtui would search for the text {word}, which is probably not what you mean. For such rules, write \
             {term}. For groups with that name, write 'group:*{word}*'"
        );
    }
    if has_all_sites && let Some(text) = search.unmatched_text() {
        refuse!("no rule or group matches {text}. Check its spelling, or use a term such as port:22 or is:idle");
    }
    match search.query.repeated_field() {
        Some(field) => Err(repeated(field)),
        None => Ok(()),
    }
}

fn repeated(field: &str) -> Problem {
    Problem::new(format!(
        "the query has more than one {field}, and a space means AND. To audit each of them, put OR between them"
    ))
}

/// Something that could hide a finding.
fn first_doubt(search: &Search) -> Option<String> {
    for (site, matcher) in search.data.sites.iter().zip(search.matchers()) {
        if let Some(doubt) = unknown::in_audit(&site.snapshot, &site.review_context) {
            return Some(doubt);
        }
        if let Err(problem) = matcher.check_known() {
            return Some(problem.message);
        }
    }
    None
}

fn title(findings: &AuditFindings) -> Line {
    let dangers = findings.dangers();
    let warnings = findings.open.len() - dangers;
    let title = line(Tone::Strong, "Audit  ")
        .and(if dangers > 0 { Tone::Danger } else { Tone::Plain }, count(dangers, "danger"))
        .and(Tone::Plain, format!(", {}", count(warnings, "warning")));
    match findings.waived.len() {
        0 => title,
        waived => title.and(Tone::Dim, format!(", {waived} waived")),
    }
}

fn summary(search: &Search, findings: &AuditFindings) -> Line {
    let sites = &search.data.sites;
    let groups = sites.iter().map(|site| site.snapshot.groups.len()).sum();
    let mut summary = format!("{} in ", findings.counts());
    if !search.query.is_empty() {
        summary += "what the query matches among ";
    }
    summary += &count(groups, "group");
    if search.data.spread.is_fleet() {
        summary += &format!(", in {}", Site::count(sites.iter().map(|site| &site.name.site)));
    }
    if !findings.waived.is_empty() {
        summary += &format!(", not counting {} waived", findings.waived.len());
    }
    plain(summary + ".")
}

struct FindingRow<'a> {
    site: &'a SiteData,
    issue: &'a AuditIssue,
}

impl FindingRow<'_> {
    fn group(&self) -> GroupId {
        self.issue.finding.resource.group().cloned().unwrap_or_default()
    }
}

record!(FindingRecord<'a> {
    /// `danger` or `warning`.
    severity: String,
    code: &'a str,
    /// For a finding on a network ACL, the ACL's ID. For one on the policy as a whole, `policy`.
    group_id: &'a str,
    group_name: &'a str,
    rule_id: Option<&'a str>,
    rule: Option<String>,
    message: &'a str,
    account_id: Option<&'a str>,
    profile: Option<&'a str>,
    region: Option<&'a str>,
    vpc_id: Option<&'a str>,
    /// `public`, `attached`, `unattached` or `unknown`.
    exposure: &'a str,
    /// The reason of its waiver.
    waived: Option<&'a str>,
    waived_until: Option<String>,
    waived_by: Option<&'a str>,
    /// The Security Hub and CIS controls that fail because of it, such as `EC2.13` and `CIS 5.3`.
    controls: Vec<&'a str>,
    /// The other default network ACLs, where one finding stands for them all.
    also_on: Vec<&'a str>,
});

impl<'a> TableRow for FindingRow<'a> {
    const COLUMNS: &'static [Column] = &[
        Column("SEVERITY", ShellOnly),
        Column("FINDING", Whole),
        Column("GROUP", Name),
        Column("RULE", ShellOnly),
        Column("TRAFFIC", Whole),
        Column("PEER", Name),
        Column("EXPOSURE", Spare),
        Column("WHY", Spare),
    ];

    const NARROWER_ON_FLEET: &'static [Column] = &[Column("FINDING", Name), Column("PEER", Spare)];

    type Record = FindingRecord<'a>;

    fn site(&self) -> &SiteName {
        &self.site.name
    }

    fn cells(&self) -> Vec<Line> {
        let finding = &self.issue.finding;
        let snapshot = &self.site.snapshot;
        let tone = Tone::from(finding.severity);
        let (code, why) = match present::audit::waiver(self.issue) {
            Some(waiver) => ("waived", format!("{} {waiver}", finding.code)),
            None => (finding.code, finding.message.clone()),
        };
        let rule = finding.rule.as_ref();
        let cells = vec![
            line(tone, finding.severity.to_string()),
            line(tone, code),
            name(Tone::Plain, snapshot.label_of(&finding.resource)),
            line(Tone::Dim, self.issue.rule_id.as_ref().and_then(|id| id.aws_id()).unwrap_or_default()),
            rule.map(traffic_cell).unwrap_or_default(),
            rule.map(|rule| present::peer(rule, &self.group(), snapshot)).unwrap_or_default(),
            present::audit::exposure(self.issue.exposure),
            line(Tone::Dim, why),
        ];
        if self.issue.waiver.is_none() {
            return cells;
        }
        cells.into_iter().map(|cell| cell.in_tone(Tone::Dim)).collect()
    }

    fn record(&self) -> FindingRecord<'a> {
        let finding = &self.issue.finding;
        let snapshot = &self.site.snapshot;
        let waiver = self.issue.waiver.as_ref();
        let vpc = match &finding.resource {
            ResourceId::Acl(id) => snapshot.acl(id).and_then(|acl| acl.vpc.as_ref()),
            _ => self.issue.group(snapshot).and_then(|group| group.vpc.as_ref()),
        };
        FindingRecord {
            severity: finding.severity.to_string(),
            code: finding.code,
            group_id: finding.resource.as_str(),
            group_name: snapshot.name_of(&finding.resource),
            rule_id: self.issue.rule_id.as_ref().and_then(|id| id.aws_id()),
            rule: finding.rule.as_ref().map(ToString::to_string),
            message: &finding.message,
            account_id: snapshot.account.as_ref().map(AccountId::as_str),
            profile: self.site.name.profile.as_deref(),
            region: snapshot.region.as_deref(),
            vpc_id: vpc.map(|vpc| vpc.as_str()),
            exposure: self.issue.exposure.word(),
            waived: waiver.map(|waiver| waiver.why.as_str()),
            waived_until: waiver.and_then(|waiver| waiver.until).map(time::rfc3339),
            waived_by: waiver.and_then(|waiver| waiver.by.as_deref()),
            controls: self.issue.control_ids(),
            also_on: self.issue.also_on.iter().map(ResourceId::as_str).collect(),
        }
    }

    fn sign(&self) -> Line {
        let is_open_danger = self.issue.finding.severity != Severity::Warning && self.issue.waiver.is_none();
        if is_open_danger { line(Tone::Danger, "!") } else { plain(" ") }
    }

    fn details(&self) -> Vec<Line> {
        let finding = &self.issue.finding;
        let snapshot = &self.site.snapshot;
        let group = self.group();
        let exposure = present::audit::exposure(self.issue.exposure);
        let mut details = vec![present::audit::remark(self.issue, &finding.message)];
        if self.issue.group(snapshot).is_some() {
            details.push(review::group_heading(&group, snapshot).then(exposure.indented(2)));
        }
        if let Some(rule) = &finding.rule {
            details.push(plain(edits::rule_text(rule, &group, snapshot)));
            details.extend(edits::entries_of(&rule.key.peer, snapshot).map(plain));
        }
        if !self.issue.controls.is_empty() {
            details.push(line(Tone::Dim, format!("Fails the controls {}.", self.issue.control_ids().join(", "))));
        }
        details
    }

    fn subject(&self) -> RowSubject {
        if self.issue.group(&self.site.snapshot).is_none() {
            return RowSubject::OtherFinding(self.issue.finding.code);
        }
        RowSubject::Finding {
            group: self.group(),
            row: self.issue.rule_id.clone().map(RowId::Live),
            code: self.issue.finding.code,
            fix: self.issue.fix.clone(),
        }
    }
}
