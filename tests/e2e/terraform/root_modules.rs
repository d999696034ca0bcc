//! Groups whose rules may come from more than one root module.

use serde_json::json;

use super::{GATEWAY, LEDGER_DB, add_to_gateway, declare_only, user_with_code};
use crate::support::User;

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
