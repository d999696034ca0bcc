//! Findings as SARIF 2.1.0, which code scanning services read.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use serde_json::{Value, json};

use super::audit::AuditFindings;
use crate::analysis::audit::AuditIssue;
use crate::analysis::explanation::Explanation;
use crate::analysis::ownership::SourceLine;
use crate::analysis::{Finding, Severity};
use crate::model::Snapshot;
use crate::model::text::printable;
use crate::workflow::{FleetData, PlanReview, SiteData};

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";

pub fn of_audit(findings: &AuditFindings, data: &FleetData) -> Value {
    let issues = || findings.open.iter().chain(&findings.waived);
    let results = issues().map(|(site, issue)| audit_result(site, issue)).collect();

    let unread = super::audit::unread(&data.sites, &data.missed);
    let unread: Vec<String> = unread.iter().map(|(site, cause)| format!("{site}: {cause}")).collect();
    log(issues().map(|(_, issue)| issue.finding.code).collect(), results, &unread)
}

/// `lines` has an entry for each finding.
pub fn of_review(review: &PlanReview, lines: Vec<Option<SourceLine>>) -> Value {
    let findings = &review.prepared.assessment.findings;
    let mut results = Vec::new();
    for ((finding, address), line) in findings.iter().zip(&review.addresses).zip(lines) {
        let text = review.secrets.redact(&describe(finding, &review.prepared.snapshot));
        results.push(result(finding, &text, location(&review.secrets.redact(address), line)));
    }
    log(findings.iter().map(|finding| finding.code).collect(), results, &[])
}

fn audit_result(site: &SiteData, issue: &AuditIssue) -> Value {
    let finding = &issue.finding;
    let account = &site.name.site.account;
    let region = &site.name.site.region;
    let mut name = format!("{account}/{region}/{}", finding.resource);
    if let Some(rule) = issue.rule_id.as_ref().and_then(|id| id.aws_id()) {
        name = format!("{name}/{rule}");
    }
    let mut result = result(finding, &describe(finding, &site.snapshot), location(&name, line_in_code(site, issue)));
    result["properties"] = json!({
        "controls": issue.control_ids(),
        "exposure": issue.exposure.word(),
        "alsoOn": issue.also_on.iter().map(ToString::to_string).collect::<Vec<_>>(),
    });
    if let Some(waiver) = super::audit::waiver(issue) {
        result["suppressions"] = json!([{ "kind": "external", "justification": printable(&waiver) }]);
    }
    result
}

/// The rule's own line, or else that of its group or network ACL.
fn line_in_code(site: &SiteData, issue: &AuditIssue) -> Option<SourceLine> {
    let code = site.review_context.code.get()?;
    let of_rule = issue.group(&site.snapshot).and_then(|group| {
        let live = group.rule(issue.rule_id.as_ref()?)?;
        code.line_of_rule(group, live, &site.snapshot)
    });
    of_rule.or_else(|| code.line_of(&issue.finding.resource))
}

fn log(codes: BTreeSet<&str>, results: Vec<Value>, unread: &[String]) -> Value {
    let rules: Vec<Value> = codes.into_iter().filter_map(Explanation::of).map(rule).collect();
    let notifications: Vec<Value> =
        unread.iter().map(|gap| json!({ "level": "warning", "message": message(gap) })).collect();
    let driver = json!({ "name": "sgtui", "version": env!("CARGO_PKG_VERSION"), "rules": rules });
    let invocation = json!({ "executionSuccessful": unread.is_empty(), "toolExecutionNotifications": notifications });
    let mut run = json!({ "tool": { "driver": driver }, "invocations": [invocation] });
    // The macro would copy every result.
    run["results"] = Value::Array(results);
    let mut log = json!({ "$schema": SCHEMA, "version": "2.1.0" });
    log["runs"] = Value::Array(vec![run]);
    log
}

fn rule(explanation: &Explanation) -> Value {
    json!({
        "id": explanation.code,
        "shortDescription": { "text": explanation.meaning },
        "fullDescription": { "text": format!("{} {}", explanation.meaning, explanation.consequence) },
        "help": { "text": explanation.advice },
    })
}

fn result(finding: &Finding, text: &str, location: Value) -> Value {
    let level = if finding.severity == Severity::Warning { "warning" } else { "error" };
    json!({ "ruleId": finding.code, "level": level, "message": message(text), "locations": [location] })
}

fn describe(finding: &Finding, snapshot: &Snapshot) -> String {
    let resource = snapshot.label_of(&finding.resource);
    match &finding.rule {
        Some(rule) => format!("{resource}, {rule}: {}", finding.message),
        None => format!("{resource}: {}", finding.message),
    }
}

/// In SARIF's plain text, braces mark a placeholder and `[text](target)` is a link. A name must become neither.
fn message(text: &str) -> Value {
    let text = printable(text).replace('{', "{{").replace('}', "}}").replace("](", "] (");
    json!({ "text": text })
}

fn location(name: &str, line: Option<SourceLine>) -> Value {
    let mut location = json!({ "logicalLocations": [{ "fullyQualifiedName": name, "kind": "resource" }] });
    if let Some(SourceLine { file, number }) = line {
        location["physicalLocation"] =
            json!({ "artifactLocation": { "uri": uri(&file) }, "region": { "startLine": number } });
    }
    location
}

/// Relative to the current folder if the file is in it, which is how a service finds it in the repository.
fn uri(file: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let mut segments: Vec<String> = Vec::new();
    for component in file.strip_prefix(&here).unwrap_or(file).components() {
        match component {
            Component::RootDir => segments.push("file://".to_owned()),
            Component::CurDir => {}
            Component::ParentDir if segments.last().is_some_and(|last| last != "..") => {
                segments.pop();
            }
            other => {
                let encoded: String = form_urlencoded::byte_serialize(other.as_os_str().as_encoded_bytes()).collect();
                segments.push(encoded.replace('+', "%20"));
            }
        }
    }
    segments.join("/")
}
