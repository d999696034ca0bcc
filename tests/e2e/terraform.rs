//! Terraform's code, state and plans. `tests/terraform/run` has real Terraform judge the same features.

use serde_json::{Value, json};

use crate::support::User;

const GATEWAY: &str = "payments-platform-prod-gateway-alb";
const LEDGER_DB: &str = "payments-platform-prod-ledger-db";

/// With the demo's code in the folder `infra`.
fn user_with_code() -> User {
    let user = User::of_stand_in();
    user.ok("mkdir infra");
    user.save("infra/main.tf", include_str!("../../assets/demo/terraform/main.tf"));
    user.save("infra/terraform.tfstate", include_str!("../../assets/demo/terraform/state.json"));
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

#[test]
fn after_a_backport_nothing_is_hand_made() {
    let user = user_with_code();
    add_to_gateway(&user, "");
    user.ok("sgtui --code infra backport --write --import-all").says("+  ingress {").says("+import {");
    let line = format!("sgtui --code infra list is:hand-made group:{GATEWAY},{LEDGER_DB} --output json");
    assert_eq!(user.ok(&line).json(), json!([]));
    user.ok("sgtui --code infra backport").says("The code needs no change");
}

#[test]
fn a_backport_imports_only_the_rules_that_sgtui_added() {
    let user = user_with_code();
    user.ok(&format!("sgtui add {LEDGER_DB} 'in postgres 10.9.0.0/24 \"INC-42\"' --apply --yes"));
    user.sh("sgtui --code infra backport --write").exits(3).says("code may manage it");
    user.ok("grep -q INC-42 infra/main.tf && ! grep -q on-call infra/main.tf");
}

#[test]
fn a_backport_does_not_import_a_rule_of_other_code_that_sgtui_changed_or_put_back() {
    let send = "--apply --yes --accept-risk";
    for command in ["edit RULE 'in tcp 5433 engineering \"on-call\"'", &format!("remove RULE {send} && sgtui undo")] {
        let user = user_with_code();
        let rule = user.rule_id(&format!("group:{LEDGER_DB} on-call"));
        user.ok(&format!("sgtui {} {send}", command.replace("RULE", &rule)));
        assert_eq!(user.sh("sgtui --code infra backport").exits(3).says("--import-all").out, "");
    }
}

/// Another root module beside `infra`, which imports the rule that this query finds.
fn import_elsewhere(user: &User, query: &str) {
    user.ok("mkdir app");
    user.save("app/main.tf", &format!("import {{\n  to = a.b\n  id = \"{}\"\n}}\n", user.rule_id(query)));
}

#[test]
fn the_backport_of_a_run_does_not_import_a_rule_that_the_run_only_changed() {
    let user = user_with_code();
    let rule = user.rule_id(&format!("group:{LEDGER_DB} on-call"));
    user.ok(&format!("sgtui edit {rule} 'in tcp 5433 engineering' --apply --yes --accept-risk"));
    assert_eq!(user.sh("sgtui --code infra backport 1").exits(3).says("--import-all").out, "");
    user.ok("sgtui --code infra backport 1 --import-all").says("+import {");
}

#[test]
fn a_backport_does_not_import_a_rule_that_sgtui_removed_and_someone_else_made_again() {
    let user = user_with_code();
    let add = format!("sgtui add {LEDGER_DB} 'in postgres 10.9.0.0/24' --apply --yes");
    user.ok(&format!("{add} && sgtui undo --apply --yes --accept-risk"));
    user.colleague().ok(&add);
    assert_eq!(user.sh("sgtui --code infra backport").exits(3).out, "");
}

#[test]
fn a_backport_does_not_take_a_rule_that_a_neighbouring_root_module_has() {
    for group in [GATEWAY, LEDGER_DB] {
        let user = user_with_code();
        user.ok(&format!("sgtui add {group} 'in tcp 9000 10.9.0.0/24' --apply --yes"));
        import_elsewhere(&user, &format!("group:{group} peer:10.9.0.0/24"));
        assert_eq!(user.sh("sgtui --code infra backport 1").exits(3).says("app/main.tf").out, "");
    }
}

/// Another root module beside `infra`, which has the rule as an `aws_security_group_rule`.
fn declare_in_app(user: &User, rule_id: &str) {
    let rows = user.ok(&format!("sgtui list {rule_id} --output json")).rows();
    let attributes = json!({
        "type": "ingress", "security_group_id": rows[0]["group_id"], "protocol": "tcp", "from_port": 5432, "to_port": 5432,
        "prefix_list_ids": [rows[0]["peer"]], "description": "on-call",
    });
    let arguments = attributes.as_object().unwrap().iter().map(|(name, value)| format!("  {name} = {value}\n"));
    user.ok("mkdir app");
    user.save(
        "app/main.tf",
        &format!("resource \"aws_security_group_rule\" \"db\" {{\n{}}}\n", arguments.collect::<String>()),
    );
    let resource = json!({
        "mode": "managed", "type": "aws_security_group_rule", "name": "db", "instances": [{ "attributes": attributes }],
    });
    user.save("app/terraform.tfstate", &json!({ "version": 4, "resources": [resource] }).to_string());
}

#[test]
fn an_edited_rule_stays_in_its_own_root_module() {
    let user = user_with_code();
    let rule = user.rule_id(&format!("group:{LEDGER_DB} on-call"));
    declare_in_app(&user, &rule);
    user.ok(&format!("sgtui edit {rule} 'in tcp 5433 engineering' --apply --yes --accept-risk"));
    user.ok(
        "sgtui --code app --code infra backport 1 --write && grep -q 5433 app/main.tf && ! grep -q 5433 infra/main.tf",
    );
}

#[test]
fn a_new_rule_goes_to_the_root_module_that_has_the_group() {
    let user = user_with_code();
    declare_in_app(&user, &user.rule_id(&format!("group:{LEDGER_DB} on-call")));
    user.ok(&format!("sgtui add {LEDGER_DB} 'in postgres 10.9.0.0/24' --apply --yes"));
    user.ok("sgtui --code infra --code app backport --write && grep -q 10.9.0.0 infra/main.tf");
}

#[test]
fn code_that_only_adds_rules_to_a_group_does_not_promise_that_a_new_rule_stays() {
    let user = user_with_code();
    declare_in_app(&user, &user.rule_id(&format!("group:{LEDGER_DB} on-call")));
    let review = user.ok(&format!("sgtui add {LEDGER_DB} 'in postgres 10.9.0.0/24' && sgtui --code app plan"));
    assert!(!review.says("may undo your change").out.contains("will keep"));
}

#[test]
fn a_backport_does_not_import_a_rule_that_is_still_in_the_state_of_its_old_root_module() {
    let user = user_with_code();
    declare_in_app(&user, &user.rule_id(&format!("group:{LEDGER_DB} on-call")));
    user.ok("cat app/main.tf >> infra/main.tf");
    assert_eq!(user.sh("sgtui --code infra backport").exits(3).out, "");
}

#[test]
fn the_backport_of_removing_an_undeclared_rule_is_no_all_clear() {
    let user = user_with_code();
    let rule = user.rule_id(&format!("group:{LEDGER_DB} on-call"));
    user.ok(&format!("sgtui remove {rule} --apply --yes --accept-risk"));
    user.sh("sgtui --code infra backport 1").exits(3).says("which this code never had");
}

#[test]
fn import_all_leaves_out_a_rule_that_a_neighbouring_root_module_has() {
    let user = user_with_code();
    declare_in_app(&user, &user.rule_id(&format!("group:{LEDGER_DB} on-call")));
    assert_eq!(user.ok("sgtui --code infra backport --import-all").out, "");
}

#[test]
fn a_backport_of_every_difference_names_a_removal_that_a_neighbouring_root_module_will_undo() {
    let user = user_with_code();
    let rule = user.rule_id(&format!("group:{LEDGER_DB} on-call"));
    declare_in_app(&user, &rule);
    user.ok(&format!("sgtui remove {rule} --apply --yes --accept-risk"));
    user.sh("sgtui --code infra backport").exits(3).says("app/terraform.tfstate");
}

#[test]
fn a_backport_names_a_colleagues_rule_that_it_makes_last() {
    let user = user_with_code();
    add_to_gateway(&user.colleague(), "");
    user.sh("sgtui --code infra backport").says("+  ingress {").says("Check that it should stay");
}

/// Replaces the code and the state with one resource that has no inline blocks.
fn declare_only(user: &User, kind: &str, attributes: &Value) {
    let resource =
        json!({ "mode": "managed", "type": kind, "name": "it", "instances": [{ "attributes": attributes }] });
    user.save("infra/terraform.tfstate", &json!({ "version": 4, "resources": [resource] }).to_string());
    user.save("infra/main.tf", &format!("resource \"{kind}\" \"it\" {{}}\n"));
}

#[test]
fn a_backport_leaves_out_a_temporary_block_that_has_lost_its_tag() {
    let user = user_with_code();
    user.ok("sgtui block 198.51.100.66 --for 2h --apply --yes --accept-risk");
    let tagging = user.changes_sent().into_iter().find(|body| body.contains("CreateTags")).unwrap();
    user.http("POST /", &tagging.replace("CreateTags", "DeleteTags"));
    let acl = tagging.split(['&', '=']).find(|word| word.starts_with("acl-")).unwrap();
    declare_only(&user, "aws_network_acl", &json!({ "id": acl }));
    assert_eq!(user.sh("sgtui --code infra backport 1").says("it was meant to be temporary").out, "");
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
fn the_backport_of_a_second_edit_takes_the_original_rule_out_of_the_code() {
    let user = user_with_code();
    let rule = narrow_https(&user);
    user.ok(&format!("sgtui edit {rule} 'in https 10.9.0.0/25' --apply --yes --accept-risk"));
    user.ok("sgtui --code infra backport 2 --write");
    assert_eq!(user.sh("sgtui --code infra backport").out, "");
}

#[test]
fn the_backport_of_a_run_names_what_else_the_next_apply_undoes_in_that_group() {
    let user = user_with_code();
    narrow_https(&user.colleague());
    add_to_gateway(&user, "");
    user.sh("sgtui --code infra backport 1").exits(3).says("will still put back");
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
fn removing_an_entry_that_other_code_may_have_is_no_all_clear() {
    let user = user_with_code();
    let list = user.ok("sgtui prefix-list show engineering --output json").json();
    declare_only(&user, "aws_ec2_managed_prefix_list", &json!({ "id": list["prefix_list_id"] }));
    user.ok(&format!("sgtui prefix-list remove engineering {} && sgtui --code infra plan", list["entries"][0]["cidr"]))
        .says("does not declare this entry");
}

#[test]
fn removing_a_rule_that_other_code_may_have_is_no_all_clear() {
    let user = user_with_code();
    let rule = user.rule_id(&format!("group:{LEDGER_DB} on-call"));
    declare_in_app(&user, &rule);
    user.ok(&format!("sgtui remove {rule} && sgtui --code infra plan")).says("If other code does");
    user.sh("sgtui apply --yes --accept-risk && sgtui --code infra backport 1").exits(3).says("app/terraform.tfstate");
}

#[test]
fn the_backport_of_a_run_in_a_renamed_group_says_that_the_group_will_be_destroyed() {
    let user = user_with_code();
    user.ok(&format!("sgtui remove {} --apply --yes --accept-risk", user.rule_id(&format!("group:{GATEWAY} dir:out"))));
    user.ok("sed -i 's/group\" \"gateway/group\" \"edge/' infra/main.tf");
    user.sh("sgtui --code infra backport 1").exits(3).says("moved block with from = aws_security_group.gateway");
}

#[test]
fn the_review_of_a_change_in_a_renamed_group_says_that_the_group_will_be_destroyed() {
    let user = user_with_code();
    user.ok("sed -i 's/group\" \"gateway/group\" \"edge/' infra/main.tf");
    let rule = user.rule_id(&format!("group:{GATEWAY} dir:out"));
    user.ok(&format!("sgtui remove {rule} && sgtui --code infra plan")).says("next apply destroys the group");
}

#[test]
fn a_renamed_rule_resource_gets_the_advice_to_add_a_moved_block() {
    let user = user_with_code();
    user.ok("sed -i 's/ingress_rule\" \"ledger_db/ingress_rule\" \"clients/' infra/main.tf");
    let advice = r#"from = aws_vpc_security_group_ingress_rule.ledger_db["settlement"] and to = aws_vpc_security_group_ingress_rule.clients["settlement"]"#;
    assert_eq!(user.sh("sgtui --code infra backport").exits(3).says(advice).out, "");
}

#[test]
fn a_backport_leaves_out_a_temporary_rule() {
    let user = user_with_code();
    add_to_gateway(&user, "--for 1h");
    assert_eq!(user.ok("sgtui --code infra backport 1").says("because it is temporary").out, "");
}

#[test]
fn a_backport_does_not_change_a_value_that_other_rules_share() {
    let user = user_with_code();
    user.ok(
        "sgtui edit sgr-0c981da2a6b19c93a 'in tcp 5433 payments-platform-prod-ledger-api' --apply --yes --accept-risk",
    );
    let refused = user
        .sh("sgtui --code infra backport 1")
        .exits(3)
        .says("infra/main.tf:")
        .says("from_port = 5433")
        .says("so do not change it");
    assert_eq!(refused.out, "");
}

#[test]
fn a_backport_does_not_remove_a_key_that_other_code_names() {
    let remove = "sgtui remove sgr-0c981da2a6b19c93a --apply --yes --accept-risk";
    let output_of =
        |key| format!("output \"id\" {{ value = aws_vpc_security_group_ingress_rule.ledger_db[\"{key}\"].id }}\n");
    let user = user_with_code();
    user.ok(remove);
    user.save("infra/outputs.tf", &output_of("settlement"));
    user.ok("sgtui --code infra backport 1").says("-    \"ledger API\"");
    user.save("infra/outputs.tf", &output_of("ledger API"));
    let refused = user.sh("sgtui --code infra backport 1").exits(3).says("the next apply puts it back");
    assert_eq!(refused.out, "");
}

#[test]
fn a_backport_does_not_remove_a_rule_that_another_resource_loops_over() {
    let user = user_with_code();
    user.ok("sgtui remove sgr-0c981da2a6b19c93a --apply --yes --accept-risk");
    let chained =
        "resource \"aws_ssm_parameter\" \"ids\" { for_each = aws_vpc_security_group_ingress_rule.ledger_db }\n";
    user.save("infra/more.tf", chained);
    assert_eq!(user.sh("sgtui --code infra backport 1").exits(3).out, "");
}

#[test]
fn a_backport_writes_nothing_to_code_that_other_environments_share() {
    for sign in [
        "mkdir infra/terraform.tfstate.d",
        "mkdir infra/env && touch infra/env/prod.tfvars infra/env/test.tfvars",
        "touch infra/dev.tfvars",
        "mkdir envs && touch envs/dev.tfvars",
        "mkdir -p .git a/b/c/d/e/staging && touch a/b/c/d/e/staging/terraform.tfvars",
        "mkdir staging && echo 'module \"all\" { source = \"../infra\" }' >staging/main.tf",
        "touch infra/backend-dev.hcl",
        "touch infra/staging.tfstate",
        "mkdir shared && mv infra/main.tf shared && ln -s ../shared/main.tf infra",
        "mkdir staging && ln -s ../infra/main.tf staging",
        "echo 'variable \"env\" {}' >infra/variables.tf",
        "printf 'terraform {\\n backend \"local\" {}\\n}' >infra/backend.tf",
    ] {
        let user = user_with_code();
        user.ok(sign);
        add_to_gateway(&user, "");
        user.sh("sgtui --code infra backport 1 --write").exits(3).says("other environments too");
        user.sh("grep -q INC-42 infra/main.tf").exits(1);
        user.ok("sgtui --code infra backport 1 --write --all-environments && grep -q INC-42 infra/main.tf");
    }
}

#[test]
fn a_backport_writes_nothing_to_code_whose_state_a_wrapper_keeps_elsewhere() {
    let user = user_with_code();
    add_to_gateway(&user, "");
    user.ok("mv infra/terraform.tfstate pulled.json");
    user.sh("sgtui --code infra --state pulled.json backport 1 --write").exits(3).says("other environments too");
}

#[test]
fn a_backport_writes_where_each_environment_has_its_own_code() {
    let user = user_with_code();
    add_to_gateway(&user, "");
    user.ok("touch infra/terraform.tfvars && cp -r infra staging && sgtui --code infra backport 1 --write");
    user.ok("grep -q INC-42 infra/main.tf && ! grep -q INC-42 staging/main.tf");
}

#[test]
fn a_backport_writes_nothing_to_code_with_remote_state() {
    let user = user_with_code();
    add_to_gateway(&user, "");
    user.save("infra/backend.tf", "terraform {\n backend \"s3\" {\n bucket = \"b\"\n key = \"k\"\n }\n}\n");
    user.ok("mv infra/terraform.tfstate pulled.json");
    let backport = "sgtui --code infra --state pulled.json backport 1";
    user.ok(backport).says("+  ingress {").says("other environments too");
    user.sh(&format!("{backport} --write")).exits(3).says("the state is kept elsewhere");
    user.sh("grep -q INC-42 infra/main.tf").exits(1);
}

#[test]
fn a_backport_leaves_a_generated_file_alone() {
    let user = user_with_code();
    add_to_gateway(&user, "");
    user.ok("sed -i '1i // GENERATED, DO NOT EDIT' infra/main.tf");
    user.sh("sgtui --code infra backport 1 --write").exits(3).says("to do:");
    user.sh("grep -q INC-42 infra/main.tf").exits(1);
}

#[test]
fn a_backport_in_the_wrong_region_is_no_all_clear() {
    user_with_code().sh("sgtui --code infra --region us-east-1 backport").exits(3).says("none of the groups");
}

/// The gateway is in the module `../shared`, whose only inbound rule has the port 443 and takes its ranges as an input.
fn user_with_a_shared_module() -> User {
    let user = user_with_code();
    let code = include_str!("../../assets/demo/terraform/main.tf").replace("[\"0.0.0.0/0\"]", "var.ranges");
    user.ok("mkdir shared");
    user.save("shared/main.tf", &format!("variable \"ranges\" {{}}\n{code}"));
    user.save("infra/main.tf", "module \"app\" {\n  source = \"../shared\"\n  ranges = [\"0.0.0.0/0\"]\n}\n");
    let mut state: Value = serde_json::from_str(include_str!("../../assets/demo/terraform/state.json")).unwrap();
    for resource in state["resources"].as_array_mut().unwrap() {
        resource["module"] = "module.app".into();
    }
    user.save("infra/terraform.tfstate", &state.to_string());
    user
}

#[test]
fn a_backport_writes_nothing_to_a_module() {
    let user = user_with_a_shared_module();
    add_to_gateway(&user, "");
    user.sh("sgtui --code infra backport 1 --write").exits(3).says("a module that other code may call");
    user.sh("grep -q INC-42 shared/main.tf").exits(1);
}

#[test]
fn a_backport_does_not_take_out_the_old_form_of_a_rule_without_putting_in_the_new() {
    let user = user_with_a_shared_module();
    user.ok("echo 'module \"other\" {\n source = \"../shared\"\n ranges = [\"10.0.0.0/8\"]\n}' >>infra/main.tf");
    let mut state: Value = serde_json::from_str(&user.ok("cat infra/terraform.tfstate").out).unwrap();
    let other = json!({
        "module": "module.other", "mode": "managed", "type": "aws_security_group", "name": "gateway",
        "instances": [{ "attributes": { "id": "sg-0123abcd" } }],
    });
    state["resources"].as_array_mut().unwrap().push(other);
    user.save("infra/terraform.tfstate", &state.to_string());
    let rule = user.rule_id(&format!("group:{GATEWAY} peer:0.0.0.0/0"));
    user.ok(&format!("sgtui edit {rule} 'in tcp 444 0.0.0.0/0' --apply --yes --accept-risk"));
    assert_eq!(user.sh("sgtui --code infra backport 1").exits(3).says("may use this line too").out, "");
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
fn a_backport_does_not_undo_code_that_is_not_applied_yet() {
    let user = user_with_code();
    user.ok("sed -i.old 's|0.0.0.0/0|10.0.0.0/8|' infra/main.tf");
    let patch = user.sh("sgtui --code infra backport").exits(3).says("not applied yet").out;
    assert!(!patch.contains("0.0.0.0/0"), "{patch}");
}

#[test]
fn a_backport_does_not_put_back_an_inline_range_that_the_code_has_removed() {
    let user = user_with_code();
    user.ok("sed -i.old 's|\"0.0.0.0/0\"||' infra/main.tf");
    user.sh("sgtui --code infra backport --write").exits(3).says("not applied yet");
    let code = user.ok("cat infra/main.tf").out;
    assert!(!code.contains("0.0.0.0/0"), "{code}");
}

#[test]
fn a_hand_made_rule_is_not_said_to_stay_in_a_group_that_will_be_replaced() {
    let user = user_with_code();
    user.ok("sed -i.old 's|prod-ledger-db|prod-ledger|' infra/main.tf");
    let rows = user.ok(&format!("sgtui --code infra list group:{LEDGER_DB} on-call --output json")).rows();
    assert_eq!(rows[0]["next_apply"], "unknown");
}

#[test]
fn a_backport_keeps_a_files_line_endings_and_byte_order_mark() {
    let user = user_with_code();
    let code = include_str!("../../assets/demo/terraform/main.tf");
    user.save("infra/main.tf", &format!("\u{feff}{}", code.replace('\n', "\r\n")));
    add_to_gateway(&user, "");
    let written = user.ok("sgtui --code infra backport 1 --write >/dev/null && cat infra/main.tf").out;
    assert!(written.starts_with('\u{feff}') && written.contains("\"INC-42\"\r\n"), "{written}");
    assert_eq!(written.matches('\n').count(), written.matches("\r\n").count());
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
fn review(mut plan: Value, flags: &str) -> crate::support::CommandOutput {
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

/// What Terraform wrote for a group in each style, after edits by hand. `tests/terraform/run --keep` records it.
const RECORDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/terraform");

fn recorded_rules(user: &User) -> Vec<Value> {
    user.ok(&format!("sgtui --snapshot '{RECORDED}/snapshot.json' --code '{RECORDED}' list case --output json")).rows()
}

#[test]
fn next_apply_is_what_terraform_did_in_a_recorded_run() {
    let rules = recorded_rules(&User::at("http://127.0.0.1:9", "us-east-1"));
    let outcome = |rule: &Value| (rule["rule_id"].as_str().unwrap().to_owned(), rule["next_apply"].clone());
    let recorded: Value = serde_json::from_str(include_str!("../fixtures/terraform/next_apply.json")).unwrap();
    assert_eq!(rules.iter().map(outcome).collect::<Value>(), recorded);
}

#[test]
fn the_review_of_a_recorded_plan_names_each_rule_that_the_apply_removed() {
    let user = User::at("http://127.0.0.1:9", "us-east-1");
    let plan = serde_json::from_str(include_str!("../fixtures/terraform/plan.json")).unwrap();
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
