//! A run of real Terraform, replayed from its files.

use serde_json::Value;

use super::review::review;
use crate::support::User;

/// What Terraform wrote for a group in each style, after edits by hand. `tests/terraform/run --keep` records it.
const RECORDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/terraform");

fn recorded_rules(user: &User) -> Vec<Value> {
    user.ok(&format!("sgtui --snapshot '{RECORDED}/snapshot.json' --code '{RECORDED}' list case --output json")).rows()
}

#[test]
fn next_apply_is_what_terraform_did_in_a_recorded_run() {
    let rules = recorded_rules(&User::at("http://127.0.0.1:9", "us-east-1"));
    let outcome = |rule: &Value| (rule["rule_id"].as_str().unwrap().to_owned(), rule["next_apply"].clone());
    let recorded: Value = serde_json::from_str(include_str!("../../fixtures/terraform/next_apply.json")).unwrap();
    assert_eq!(rules.iter().map(outcome).collect::<Value>(), recorded);
}

#[test]
fn the_review_of_a_recorded_plan_names_each_rule_that_the_apply_removed() {
    let user = User::at("http://127.0.0.1:9", "us-east-1");
    let plan = serde_json::from_str(include_str!("../../fixtures/terraform/plan.json")).unwrap();
    let findings = review(plan, "--output json").exits(5).json()["findings"].clone();
    let removed: Vec<Value> =
        recorded_rules(&user).into_iter().filter(|rule| rule["next_apply"] == "removes").collect();
    assert!(!removed.is_empty());
    for rule in removed {
        let names_it = |finding: &Value| {
            let has_its_peer =
                finding["rule"].as_str().is_some_and(|line| line.contains(rule["peer"].as_str().unwrap()));
            finding["code"] == "removes-hand-made" && finding["group_id"] == rule["group_id"] && has_its_peer
        };
        assert!(findings.as_array().unwrap().iter().any(names_it), "{rule}");
    }
}
