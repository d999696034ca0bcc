//! Reading Terraform's code and state, and what the next apply does. `tests/terraform/run` has real Terraform judge it too.

mod backport;
mod recorded;
mod review;
mod root_modules;

use serde_json::{Value, json};

use crate::support::User;

const GATEWAY: &str = "payments-platform-prod-gateway-alb";
const LEDGER_DB: &str = "payments-platform-prod-ledger-db";

/// With the demo's code in the folder `infra`.
fn user_with_code() -> User {
    let user = User::of_stand_in();
    user.ok("mkdir infra");
    user.save("infra/main.tf", include_str!("../../../assets/demo/terraform/main.tf"));
    user.save("infra/terraform.tfstate", include_str!("../../../assets/demo/terraform/state.json"));
    user
}

fn add_to_gateway(user: &User, more: &str) {
    user.ok(&format!("sgtui add {GATEWAY} 'in tcp 9000 10.9.0.0/24 \"INC-42\"' {more} --apply --yes"));
}

#[test]
fn a_rule_names_the_resource_and_line_that_declare_it() {
    let rows = user_with_code().ok(&format!("sgtui --code infra list group:{GATEWAY} dir:out --output json")).rows();
    let fields = ["code_address", "code_line", "next_apply"].map(|name| rows[0][name].as_str().unwrap());
    assert_eq!(fields, ["aws_security_group.gateway", "infra/main.tf:27", "keeps"]);
}

#[test]
fn only_inline_rules_make_an_apply_remove_a_hand_made_rule() {
    let user = user_with_code();
    add_to_gateway(&user, "");
    let line = format!("sgtui --code infra list is:hand-made group:{GATEWAY},{LEDGER_DB} --output json");
    let outcomes: Vec<Value> = user.ok(&line).rows().iter().map(|row| row["next_apply"].clone()).collect();
    assert_eq!(outcomes, ["removes", "keeps"]);
}

#[test]
fn a_review_says_that_the_next_apply_removes_a_new_rule() {
    let user = user_with_code();
    user.ok(&format!("sgtui add {GATEWAY} 'in tcp 9000 10.9.0.0/24' && sgtui --code infra plan"))
        .says("next apply will remove this rule, because of aws_security_group.gateway at infra/main.tf:11");
}

#[test]
fn a_review_says_that_adding_a_removed_rule_again_breaks_the_next_apply() {
    let user = user_with_code();
    user.ok("sgtui remove sgr-0c981da2a6b19c93a --apply --yes --accept-risk && sgtui undo && sgtui --code infra plan")
        .says("next apply will fail at aws_vpc_security_group_ingress_rule.ledger_db[\"ledger API\"]");
}

#[test]
fn a_review_says_that_the_code_brings_a_temporary_rule_back() {
    let user = user_with_code();
    user.ok(&format!("sgtui remove {GATEWAY} 'in https 0.0.0.0/0' --apply --yes --accept-risk"));
    user.ok(&format!("sgtui add {GATEWAY} 'in https 0.0.0.0/0 \"merchants\"' --for 1h && sgtui --code infra plan"))
        .says("will put it back for good");
}

#[test]
fn a_state_that_never_arrives_does_not_hold_up_a_fix() {
    let user = user_with_code();
    user.ok("mkfifo slow");
    let flags = "--code infra --state slow --apply --yes";
    user.ok(&format!("sgtui add {GATEWAY} 'in tcp 9000 10.9.0.0/24' {flags}")).says("still reading").says("applied");
}

/// Replaces the code and the state with one resource that has no inline blocks.
fn declare_only(user: &User, kind: &str, attributes: &Value) {
    let resource =
        json!({ "mode": "managed", "type": kind, "name": "it", "instances": [{ "attributes": attributes }] });
    user.save("infra/terraform.tfstate", &json!({ "version": 4, "resources": [resource] }).to_string());
    user.save("infra/main.tf", &format!("resource \"{kind}\" \"it\" {{}}\n"));
}

/// Narrows the gateway's rule for HTTPS from anywhere, and returns its ID.
fn narrow_https(user: &User) -> String {
    let rule = user.rule_id(&format!("group:{GATEWAY} dir:in port:443 peer:0.0.0.0/0"));
    user.ok(&format!("sgtui edit {rule} 'in https 10.9.0.0/24' --apply --yes --accept-risk"));
    rule
}

#[test]
fn a_review_says_that_the_code_brings_back_a_wider_form_of_a_removed_rule() {
    let user = user_with_code();
    let rule = narrow_https(&user.colleague());
    user.ok(&format!("sgtui remove {rule} && sgtui --code infra plan")).says("may be an older form of this rule");
}

#[test]
fn a_review_says_that_a_dropped_resource_takes_its_other_rules_along() {
    let user = user_with_code();
    let group = &user.ok("sgtui list group:db-main --output json").rows()[0]["group_id"];
    let attributes = json!({
        "type": "ingress", "security_group_id": group, "protocol": "tcp", "from_port": 22, "to_port": 22,
        "cidr_blocks": ["10.9.0.0/24", "10.9.1.0/24"],
    });
    declare_only(&user, "aws_security_group_rule", &attributes);
    user.save("infra/main.tf", "variable \"unused\" {}\n");
    user.ok("sgtui add db-main 'in ssh 10.9.0.0/24' 'in ssh 10.9.1.0/24' && sgtui --code infra plan")
        .says("every other rule of the same resource");
}

#[test]
fn the_review_of_a_change_in_a_renamed_group_says_that_the_group_will_be_destroyed() {
    let user = user_with_code();
    user.ok("sed -i 's/group\" \"gateway/group\" \"edge/' infra/main.tf");
    let rule = user.rule_id(&format!("group:{GATEWAY} dir:out"));
    user.ok(&format!("sgtui remove {rule} && sgtui --code infra plan")).says("next apply destroys the group");
}

#[test]
fn a_rule_that_the_code_has_dropped_is_not_called_hand_made() {
    let user = user_with_code();
    user.ok("sed -i.old '/settlement/d' infra/main.tf");
    user.ok(&format!("sgtui --code infra list group:{LEDGER_DB} settlement")).says("no longer in the code");
}

#[test]
fn a_tag_of_the_users_own_gets_no_advice_about_ignore_tags() {
    let user = user_with_code();
    user.ok("sgtui edit sgr-0c981da2a6b19c93a --tag owner=ann && sgtui --code infra plan")
        .says("Change its tags in the code too");
}

#[test]
fn a_hand_made_rule_is_not_said_to_stay_in_a_group_that_will_be_replaced() {
    let user = user_with_code();
    user.ok("sed -i.old 's|prod-ledger-db|prod-ledger|' infra/main.tf");
    let rows = user.ok(&format!("sgtui --code infra list group:{LEDGER_DB} on-call --output json")).rows();
    assert_eq!(rows[0]["next_apply"], "unknown");
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn the_state_of_the_current_workspace_is_read_from_s3() {
    let user = crate::moto::user_in("ap-southeast-3");
    let group = user.create("web");
    let resource = json!({
        "mode": "managed", "type": "aws_security_group", "name": "web", "instances": [{ "attributes": { "id": group } }],
    });
    user.ok("mkdir -p infra/.terraform && echo prod >infra/.terraform/environment");
    user.save("state", &json!({ "version": 4, "resources": [resource] }).to_string());
    user.ok("aws s3 mb s3://sgtui-states && aws s3 cp state s3://sgtui-states/env:/prod/network");
    let backend = "terraform {\n  backend \"s3\" {\n    bucket = \"sgtui-states\"\n    key = \"network\"\n  }\n}\n";
    user.save("infra/main.tf", &format!("{backend}resource \"aws_security_group\" \"web\" {{ egress = [] }}\n"));
    assert_eq!(user.ok("sgtui --code infra list group:web --output json").rows()[0]["next_apply"], "removes");
}

#[test]
fn an_error_never_quotes_the_state() {
    let user = user_with_code();
    user.save("infra/terraform.tfstate", r#"{"version": 4, "resources": "hunter2"}"#);
    let refused = user.sh("sgtui --code infra list").exits(3).says("this is not a Terraform state");
    assert!(!refused.err.contains("hunter2"));
}

#[test]
fn code_that_is_nested_too_deeply_is_refused() {
    let user = user_with_code();
    user.save("infra/deep.tf", &format!("locals {{\n  a = {}\n}}\n", "[".repeat(100_000)));
    user.sh("sgtui --code infra list").exits(3).says("nested more deeply");
}

#[test]
fn an_export_does_not_guess_the_style_of_a_terraform_group() {
    let user = user_with_code();
    add_to_gateway(&user, "");
    user.sh(&format!("sgtui export group:{GATEWAY} --terraform")).exits(3).says("--style");
    user.ok(&format!("sgtui --code infra export group:{GATEWAY} --terraform"))
        .says("ingress {\n  description = \"INC-42\"");
}

#[test]
fn a_copy_does_not_get_the_tag_that_says_terraform_made_it() {
    let user = User::of_stand_in();
    let plan = user.ok(&format!("sgtui group clone {GATEWAY} copy && sgtui plan")).says("Key=team");
    assert!(!plan.out.contains("ManagedBy"), "{}", plan.out);
}
