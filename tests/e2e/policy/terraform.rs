//! The policy in the review of a Terraform plan.

use serde_json::{Value, json};

use super::{NO_SSH, expect, forbid, user_under};
use crate::support::CommandOutput;

fn review_of_new_rule(sections: &str, port: u16) -> CommandOutput {
    let user = user_under(sections);
    let rule = json!({
        "security_group_id": "sg-0123456789abcdef0", "ip_protocol": "tcp", "from_port": port, "to_port": port,
        "cidr_ipv4": "192.0.2.0/24",
    });
    let change = json!({
        "address": "aws_vpc_security_group_ingress_rule.admin", "mode": "managed", "name": "admin",
        "type": "aws_vpc_security_group_ingress_rule",
        "change": { "actions": ["create"], "before": null, "after": rule, "after_unknown": { "id": true } },
    });
    let plan = json!({ "format_version": "1.2", "complete": true, "planned_values": {}, "resource_changes": [change] });
    user.save("plan.json", &plan.to_string());
    user.sh("sgtui review plan.json --refreshed --exit-code")
}

/// `values` gets the ID of the group `bastion`, and gives the known values, the unknown ones and the expressions.
fn review_of_new_resource(sections: &str, kind: &str, values: impl Fn(&Value) -> [Value; 3]) -> CommandOutput {
    let user = user_under(sections);
    let bastion = &user.ok("sgtui list group:bastion --output json").rows()[0]["group_id"];
    let [after, unknown, expressions] = values(bastion);
    let address = format!("{kind}.new");
    let change = json!({
        "address": address, "mode": "managed", "type": kind, "name": "new",
        "change": { "actions": ["create"], "before": null, "after": after, "after_unknown": unknown },
    });
    let configuration = json!({ "root_module": { "resources": [{ "address": address, "expressions": expressions }] } });
    let plan = json!({ "format_version": "1.2", "resource_changes": [change], "configuration": configuration });
    user.save("plan.json", &plan.to_string());
    user.sh("sgtui review plan.json --exit-code")
}

fn instance_in(group: &Value) -> [Value; 3] {
    [json!({ "vpc_security_group_ids": [group] }), json!({ "security_groups": true }), json!({})]
}

#[test]
fn a_group_with_a_forbidden_rule_is_a_breach_on_an_instance_that_terraform_creates() {
    review_of_new_resource(NO_SSH, "aws_instance", instance_in).exits(5).says("The group bastion has the rule");
    review_of_new_resource(&forbid("dir:in port:3389"), "aws_instance", instance_in).exits(0);
}

#[test]
fn a_group_with_a_forbidden_rule_is_a_breach_in_a_nested_block_of_any_new_resource() {
    let values = |group: &Value| [json!({ "vpc_config": [{ "security_group_ids": [group] }] }), json!({}), json!({})];
    review_of_new_resource(NO_SSH, "aws_lambda_function", values).exits(5).says("The group bastion has the rule");
}

#[test]
fn a_query_that_names_an_instance_holds_for_one_that_terraform_creates() {
    for (name, exit_code) in [("storefront-9", 5), ("jump-2", 0)] {
        let values = |group: &Value| {
            [json!({ "vpc_security_group_ids": [group], "tags": { "Name": name } }), json!({}), json!({})]
        };
        review_of_new_resource(&forbid("instance:storefront-* dir:in port:22"), "aws_instance", values)
            .exits(exit_code);
    }
}

#[test]
fn an_expectation_is_not_passed_if_terraform_creates_or_destroys_an_instance_that_it_names() {
    let instance = json!({ "tags": { "Name": "jump-1" }, "vpc_security_group_ids": ["sg-0123456789abcdef0"] });
    for change in
        [json!({ "actions": ["create"], "after": instance }), json!({ "actions": ["delete"], "before": instance })]
    {
        let user = user_under(&expect("jump-1", "app", "ssh", "yes"));
        let resource = json!({ "address": "aws_instance.a", "mode": "managed", "type": "aws_instance", "name": "a", "change": change });
        user.save("plan.json", &json!({ "format_version": "1.2", "resource_changes": [resource] }).to_string());
        user.sh("sgtui review plan.json --exit-code").exits(5).says("an instance that it names");
    }
}

#[test]
fn a_mistyped_name_is_found_in_a_plan_that_only_creates_an_instance() {
    review_of_new_resource(&forbid("group:bastoin port:22"), "aws_instance", instance_in)
        .exits(5)
        .says("did you mean bastion");
}

fn group_with_ssh(name_prefix: Value, expressions: Value) -> impl Fn(&Value) -> [Value; 3] {
    let rule = json!({ "protocol": "tcp", "from_port": 22, "to_port": 22, "cidr_blocks": ["10.9.0.0/24"] });
    move |_| [json!({ "name_prefix": name_prefix, "ingress": [rule] }), json!({ "name": true }), expressions.clone()]
}

#[test]
fn a_new_group_is_judged_by_the_prefix_of_its_name() {
    for (prefix, exit_code) in [("db-replica-", 5), ("web-", 0)] {
        let values = group_with_ssh(json!(prefix), json!({}));
        review_of_new_resource(&forbid("group:db* dir:in port:22"), "aws_security_group", values).exits(exit_code);
    }
}

#[test]
fn a_new_group_whose_name_is_unknown_does_not_pass_a_query_about_names() {
    let values = group_with_ssh(Value::Null, json!({ "name": { "references": ["random_pet.it.id"] } }));
    review_of_new_resource(&forbid("group:db* dir:in port:22"), "aws_security_group", values)
        .exits(5)
        .says("only during the apply");
}

#[test]
fn a_plan_that_only_creates_an_instance_does_not_pass_a_broken_policy() {
    review_of_new_resource("nonsense", "aws_instance", instance_in).exits(5).says("cannot read the policy");
}

#[test]
fn a_new_auto_scaling_group_on_an_existing_launch_template_does_not_pass() {
    let values = |_: &Value| [json!({ "launch_template": [{ "id": "lt-0123456789abcdef0" }] }), json!({}), json!({})];
    review_of_new_resource(NO_SSH, "aws_autoscaling_group", values).exits(5).says("which security groups");
}

#[test]
fn a_new_instance_whose_groups_are_unknown_does_not_pass() {
    let values = |_: &Value| {
        let expression = json!({ "references": ["local.groups"] });
        [json!({}), json!({ "vpc_security_group_ids": true }), json!({ "vpc_security_group_ids": expression })]
    };
    review_of_new_resource(NO_SSH, "aws_instance", values).exits(5).says("which security groups");
}

#[test]
fn a_new_member_of_a_group_that_must_not_be_reached_does_not_pass() {
    review_of_new_resource(&expect("internet", "bastion", "rdp", "no"), "aws_instance", instance_in)
        .exits(5)
        .says("cannot check");
    review_of_new_resource(&expect("internet", "db-main", "rdp", "no"), "aws_instance", instance_in).exits(0);
}

#[test]
fn a_terraform_plan_is_held_to_the_policy() {
    review_of_new_rule(NO_SSH, 22).exits(5).says("no ssh from outside");
    review_of_new_rule(NO_SSH, 443).exits(0);
}

#[test]
fn an_expectation_is_not_passed_from_a_terraform_plan_alone() {
    review_of_new_rule(&expect("app", "db-main", "postgres", "yes"), 443).exits(5).says("cannot check \"path\"");
}
