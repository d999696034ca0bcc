//! The patch that makes a fix last.

use serde_json::{Value, json};

use super::{GATEWAY, LEDGER_DB, add_to_gateway, declare_only, narrow_https, user_with_code};
use crate::support::User;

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
fn a_backport_leaves_out_a_temporary_block_that_has_lost_its_tag() {
    let user = user_with_code();
    user.ok("sgtui block 198.51.100.66 --for 2h --apply --yes --accept-risk");
    let tagging = user.changes_sent().into_iter().find(|body| body.contains("CreateTags")).unwrap();
    user.http("POST /", &tagging.replace("CreateTags", "DeleteTags"));
    let acl = tagging.split(['&', '=']).find(|word| word.starts_with("acl-")).unwrap();
    declare_only(&user, "aws_network_acl", &json!({ "id": acl }));
    assert_eq!(user.sh("sgtui --code infra backport 1").says("it was meant to be temporary").out, "");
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
fn the_backport_of_a_run_in_a_renamed_group_says_that_the_group_will_be_destroyed() {
    let user = user_with_code();
    user.ok(&format!("sgtui remove {} --apply --yes --accept-risk", user.rule_id(&format!("group:{GATEWAY} dir:out"))));
    user.ok("sed -i 's/group\" \"gateway/group\" \"edge/' infra/main.tf");
    user.sh("sgtui --code infra backport 1").exits(3).says("moved block with from = aws_security_group.gateway");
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
    let code = include_str!("../../../assets/demo/terraform/main.tf").replace("[\"0.0.0.0/0\"]", "var.ranges");
    user.ok("mkdir shared");
    user.save("shared/main.tf", &format!("variable \"ranges\" {{}}\n{code}"));
    user.save("infra/main.tf", "module \"app\" {\n  source = \"../shared\"\n  ranges = [\"0.0.0.0/0\"]\n}\n");
    let mut state: Value = serde_json::from_str(include_str!("../../../assets/demo/terraform/state.json")).unwrap();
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
fn a_backport_keeps_a_files_line_endings_and_byte_order_mark() {
    let user = user_with_code();
    let code = include_str!("../../../assets/demo/terraform/main.tf");
    user.save("infra/main.tf", &format!("\u{feff}{}", code.replace('\n', "\r\n")));
    add_to_gateway(&user, "");
    let written = user.ok("sgtui --code infra backport 1 --write >/dev/null && cat infra/main.tf").out;
    assert!(written.starts_with('\u{feff}') && written.contains("\"INC-42\"\r\n"), "{written}");
    assert_eq!(written.matches('\n').count(), written.matches("\r\n").count());
}
