//! The verdict on a Terraform plan.

use serde_json::{Value, json};

use crate::support::User;

fn group_allowing(ranges: &[&str]) -> Value {
    let rule = json!({ "protocol": "tcp", "from_port": 22, "to_port": 22, "cidr_blocks": ranges });
    json!({ "id": "sg-0123abcd", "name": "jump", "ingress": [rule], "egress": [] })
}

fn update(before: &[&str], after: &[&str]) -> Value {
    json!({
        "address": "aws_security_group.jump", "mode": "managed", "type": "aws_security_group", "name": "jump",
        "change": { "actions": ["update"], "before": group_allowing(before), "after": group_allowing(after) },
    })
}

/// Reviews the plan without credentials.
pub fn review(mut plan: Value, flags: &str) -> crate::support::CommandOutput {
    let mut user = User::at("http://127.0.0.1:9", "eu-west-1");
    user.variables.retain(|name, _| !name.contains("KEY"));
    plan["format_version"] = "1.2".into();
    user.save("plan.json", &plan.to_string());
    user.sh(&format!("sgtui review plan.json --exit-code {flags}"))
}

#[test]
fn a_plan_that_removes_a_hand_made_rule_is_a_danger() {
    let [declared, with_fix] = [&["10.1.0.0/24"][..], &["10.1.0.0/24", "10.9.0.0/24"]];
    let plan =
        json!({ "resource_changes": [update(with_fix, declared)], "resource_drift": [update(declared, with_fix)] });
    review(plan, "").exits(5).says("10.9.0.0/24").says("[removes-hand-made]");
}

#[test]
fn a_rule_resource_beside_inline_rules_is_a_danger() {
    let rule = json!({
        "id": "sgr-0123abcd", "security_group_id": "sg-0123abcd",
        "ip_protocol": "tcp", "from_port": 22, "to_port": 22, "cidr_ipv4": "10.9.0.0/24",
    });
    let import = json!({
        "address": "aws_vpc_security_group_ingress_rule.fix", "mode": "managed",
        "type": "aws_vpc_security_group_ingress_rule", "name": "fix",
        "change": { "actions": ["no-op"], "before": rule, "after": rule },
    });
    let plan = json!({ "resource_changes": [update(&["10.1.0.0/24", "10.9.0.0/24"], &["10.1.0.0/24"]), import] });
    review(plan, "--refreshed").exits(5).says("and yet aws_security_group.jump removes it");
}

#[test]
fn a_plan_that_narrows_a_range_has_a_gap() {
    let plan = json!({ "resource_changes": [update(&["10.1.0.0/16"], &["10.1.0.0/24"])] });
    review(plan, "--refreshed").exits(5).says("[access-gap]");
}

#[test]
fn a_sensitive_range_is_judged_and_not_printed() {
    let mut change = update(&["10.1.0.0/24"], &["10.1.0.0/24", "0.0.0.0/0"]);
    change["change"]["after_sensitive"] = json!({ "ingress": true });
    for format in ["table", "json", "markdown"] {
        let plan = json!({ "resource_changes": [change] });
        let verdict = review(plan, &format!("--refreshed --output {format}")).exits(5).says("open-to-world");
        assert!(!verdict.out.contains("0.0.0.0"), "{}", verdict.out);
    }
}

#[test]
fn a_range_that_is_not_known_yet_is_a_danger() {
    let mut change = update(&["10.1.0.0/24"], &[]);
    change["change"]["after_unknown"] = json!({ "ingress": [{ "cidr_blocks": true }] });
    review(json!({ "resource_changes": [change] }), "--refreshed").exits(5).says("[unknown-value]");
}

fn creation(kind: &str, after: &Value, unknown: &Value) -> Value {
    let change = json!({
        "address": format!("{kind}.new"), "mode": "managed", "type": kind, "name": "new",
        "change": { "actions": ["create"], "before": null, "after": after, "after_unknown": unknown },
    });
    json!({ "resource_changes": [change] })
}

/// Terraform shows such a block as one element, even if the number of elements is unknown too.
#[test]
fn a_new_group_with_a_dynamic_block_that_is_not_known_yet_is_a_danger() {
    let element = json!({ "cidr_blocks": true, "from_port": true, "to_port": true, "protocol": true });
    let unknown = json!({ "id": true, "egress": true, "ingress": [element] });
    let plan = creation("aws_security_group", &json!({ "name": "new", "ingress": [{}] }), &unknown);
    review(plan, "--refreshed").exits(5).says("[unknown-value]");
}

#[test]
fn a_new_group_without_inline_rules_leaves_no_doubt() {
    let unknown = json!({ "id": true, "egress": true, "ingress": true });
    review(creation("aws_security_group", &json!({ "name": "new" }), &unknown), "--refreshed")
        .exits(0)
        .says("no danger");
}

#[test]
fn taking_over_the_default_group_of_an_existing_vpc_is_a_danger() {
    let unknown = json!({ "id": true, "egress": true, "ingress": true });
    let plan = creation("aws_default_security_group", &json!({ "vpc_id": "vpc-0123abcd" }), &unknown);
    let verdict = review(plan, "--refreshed").exits(5).says("removes every rule that it has now");
    assert!(!verdict.out.contains("Nobody gains"), "{}", verdict.out);
}

#[test]
fn only_the_default_group_of_a_vpc_that_the_plan_creates_is_safe_to_take_over() {
    for (vpc_type, exit_code) in [("aws_vpc", 0), ("aws_default_vpc", 5)] {
        let unknown = json!({ "id": true, "vpc_id": true, "egress": true, "ingress": true });
        let mut plan = creation("aws_default_security_group", &json!({}), &unknown);
        let vpc = creation(vpc_type, &json!({}), &json!({ "id": true }))["resource_changes"][0].clone();
        plan["resource_changes"].as_array_mut().unwrap().push(vpc);
        let expressions =
            json!({ "vpc_id": { "references": [format!("{vpc_type}.new.id"), format!("{vpc_type}.new")] } });
        let block = json!({ "address": "aws_default_security_group.new", "expressions": expressions });
        plan["configuration"] = json!({ "root_module": { "resources": [block] } });
        review(plan, "--refreshed").exits(exit_code);
    }
}

#[test]
fn the_comment_on_a_failed_plan_says_that_it_failed() {
    let comment = review(json!({ "resource_changes": [], "errored": true }), "--output markdown").exits(3).out;
    assert!(comment.contains("Terraform failed"), "{comment}");
}

#[test]
fn a_change_of_groups_is_seen_on_an_instance_without_an_interface_id() {
    let with_group = |id: &str| json!({ "id": "i-0123abcd", "vpc_security_group_ids": [id] });
    let change = json!({
        "address": "aws_instance.app", "mode": "managed", "type": "aws_instance", "name": "app",
        "change": { "actions": ["update"], "before": with_group("sg-0123abcd"), "after": with_group("sg-4567abcd") },
    });
    review(json!({ "resource_changes": [change] }), "--refreshed").says("aws_instance.app").says("sg-4567abcd");
}

#[test]
fn a_deny_entry_in_an_acl_that_aws_does_not_show_is_a_danger() {
    let entry = json!({
        "network_acl_id": "acl-0123abcd", "rule_number": 10, "egress": false,
        "protocol": "-1", "rule_action": "deny", "cidr_block": "10.0.0.0/8",
    });
    let change = json!({
        "address": "aws_network_acl_rule.deny", "mode": "managed", "type": "aws_network_acl_rule", "name": "deny",
        "change": { "actions": ["create"], "before": null, "after": entry },
    });
    let user = User::of_stand_in();
    user.save("plan.json", &json!({ "format_version": "1.2", "resource_changes": [change] }).to_string());
    user.sh("sgtui review plan.json --refreshed --exit-code").exits(5).says("aws_network_acl_rule.deny");
}

#[test]
fn a_failed_partial_or_unrefreshed_plan_is_no_all_clear() {
    let changes = [update(&["10.1.0.0/24"], &["10.1.0.0/24", "10.2.0.0/24"])];
    review(json!({ "resource_changes": changes }), "--refreshed").exits(0);
    review(json!({ "resource_changes": changes }), "").exits(3);
    review(json!({ "resource_changes": changes, "errored": true }), "--refreshed").exits(3);
    review(json!({ "resource_changes": changes, "complete": false }), "--refreshed").exits(5);
}
