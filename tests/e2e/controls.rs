//! The audit as a security team files it: controls, the report and SARIF.

use serde_json::{Value, json};

use crate::support::User;

fn findings_with(user: &User, code: &str) -> Vec<Value> {
    let mut findings = user.ok("sgtui audit --output json").rows();
    findings.retain(|finding| finding["code"] == code);
    findings
}

fn result_of(control: &str, report: &str) -> String {
    let (_, row) = report.split_once(&format!("<td class=\"word\">{control}</td>")).unwrap();
    let (_, result) = row.split_once("<b>").unwrap();
    result.split_once("</b>").unwrap().0.to_owned()
}

fn sarif_results(user: &User, command: &str) -> Vec<Value> {
    let log = user.ok(&format!("sgtui {command} --output sarif")).json();
    assert_eq!(log["version"], "2.1.0");
    log["runs"][0]["results"].as_array().unwrap().clone()
}

fn place_of(result: &Value) -> Option<String> {
    let location = &result["locations"][0]["physicalLocation"];
    Some(format!("{}:{}", location["artifactLocation"]["uri"].as_str()?, location["region"]["startLine"]))
}

#[test]
fn ssh_for_everyone_names_the_controls_that_it_fails() {
    let findings = findings_with(&User::of_stand_in(), "open-to-world");
    let bastion = findings.iter().find(|finding| finding["group_name"] == "bastion").unwrap();
    assert_eq!(bastion["controls"], json!(["EC2.13", "EC2.18", "EC2.19", "EC2.53", "CIS 5.3"]));
}

#[test]
fn the_default_acls_share_one_finding() {
    let findings = findings_with(&User::of_stand_in(), "acl-admin-ports");
    assert_eq!(findings.len(), 1);
    assert_eq!(findings[0]["also_on"].as_array().unwrap().len(), 2);
}

#[test]
fn the_report_passes_or_fails_each_control_whatever_the_search() {
    let report = User::of_stand_in().ok("sgtui audit group:db-main --report -").out;
    assert_eq!(["EC2.13", "EC2.16"].map(|control| result_of(control, &report)), ["fail", "pass"]);
}

#[test]
fn a_control_is_unknown_if_its_resources_cannot_be_read() {
    let user = User::of_stand_in();
    user.inject("DescribeNetworkAcls", "deny", 99);
    assert_eq!(result_of("EC2.16", &user.ok("sgtui audit --report -").out), "unknown");
}

#[test]
fn the_audits_sarif_points_to_the_line_that_declares_a_rule() {
    let user = User::of_stand_in();
    let code = include_str!("../../assets/demo/terraform/main.tf");
    user.save("my infra/main.tf", code);
    user.save("my infra/terraform.tfstate", include_str!("../../assets/demo/terraform/state.json"));
    user.save("policy.toml", "version = 1\n[[forbid]]\nquery = 'dir:out group:payments-platform-prod-gateway-alb'");
    let results = sarif_results(&user, "--code './my infra' --policy policy.toml audit");
    let breach = results.iter().find(|result| result["ruleId"] == "policy").unwrap();
    assert_eq!(place_of(breach).unwrap(), "my%20infra/main.tf:27");
}

#[test]
fn a_waived_finding_is_suppressed_in_sarif() {
    let user = User::of_stand_in();
    user.ok("sgtui waive bastion open-to-world --why 'the jump host' --apply --yes");
    let results = sarif_results(&user, "audit group:bastion");
    let waived = results.iter().find(|result| result["ruleId"] == "open-to-world").unwrap();
    assert!(waived["suppressions"][0]["justification"].as_str().unwrap().ends_with("the jump host"));
}

#[test]
fn the_sarif_of_a_review_points_into_the_code_without_a_state() {
    let user = User::of_stand_in();
    user.ok(concat!("cp -r '", env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/terraform' infra && rm infra/*.tfstate"));
    let results = sarif_results(&user, "--code infra review infra/plan.json");
    let places: Vec<String> = results.iter().filter_map(place_of).collect();
    assert!(!places.is_empty(), "{results:?}");
    for place in places {
        let (file, line) = place.split_once(':').unwrap();
        let text = user.ok(&format!("sed -n {line}p {file}")).out;
        assert!(text.starts_with("resource ") || text.starts_with("module "), "{place}: {text}");
    }
}
