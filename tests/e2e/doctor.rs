//! `doctor`, on the stand-in and on moto.

use crate::support::{CommandOutput, User, eventually};

const WRITE: &str = "sgtui doctor --write --vpc prod --yes";

/// The names of the checks that did not pass.
fn failed(ran: &CommandOutput) -> Vec<String> {
    let checks = ran.rows();
    let failed = checks.iter().filter(|check| check["ok"] == false);
    failed.map(|check| check["check"].as_str().unwrap().to_owned()).collect()
}

/// A body without the fields that hold an ID, or the blank that stands for one in the review.
fn without_ids(body: &str) -> String {
    let mut kept = String::new();
    for field in body.split('&') {
        let is_group_or_rule_id = field.contains("=sg") && !field.contains("Name=");
        let is_blank_or_list_id = ["=new-", "=newlist-", "=pl-"].iter().any(|start| field.contains(start));
        if !is_group_or_rule_id && !is_blank_or_list_id {
            kept += field;
        }
    }
    kept
}

fn has_scratch_group(user: &User) -> bool {
    user.ok("sgtui groups && sgtui prefix-list show").out.to_lowercase().contains("sgtui-doctor")
}

#[test]
fn each_denial_is_named_with_what_is_lost_and_nothing_is_written() {
    let user = User::of_stand_in();
    assert!(failed(&user.ok("sgtui doctor web --output json")).is_empty());
    user.inject("DescribeNetworkAcls", "deny", 99);
    user.inject("DeleteSecurityGroup", "deny", 99);
    assert_eq!(failed(&user.ok("sgtui doctor web --output json")), ["DescribeNetworkAcls", "DeleteSecurityGroup"]);
    user.ok("sgtui doctor").says("keys in the environment").says("you lose network ACLs").says("clock agrees");
    assert!(user.writes().is_empty());
}

#[test]
fn the_exit_is_1_if_sgtui_cannot_work() {
    let user = User::of_stand_in();
    assert_eq!(failed(&user.sh("sgtui doctor --profile nosuch --output json").exits(1)), ["sign-in"]);
    user.inject("DescribeSecurityGroupRules", "deny", 99);
    assert_eq!(failed(&user.sh("sgtui doctor --output json").exits(1)), ["DescribeSecurityGroupRules"]);
}

#[test]
fn no_more_dry_runs_follow_one_that_was_ignored() {
    let user = User::of_stand_in();
    user.inject("dry-run", "do-nothing", 1);
    user.inject("DeleteSecurityGroup", "deny", 1);
    assert_eq!(failed(&user.ok("sgtui doctor web --output json")), ["DeleteTags"]);
}

#[test]
fn the_stand_in_has_every_behaviour_and_the_table_holds_no_account_data() {
    let user = User::of_stand_in();
    let ran = user.ok(WRITE).says("revoke-atomic");
    for text in ["111122223333", "sg-0", "vpc-", "prod", "FAIL"] {
        assert!(!ran.out.contains(text), "{text} in\n{}", ran.out);
    }

    let reviewed: Vec<String> = ran.err.lines().map(without_ids).collect();
    let writes = user.writes();
    assert!(writes.len() > 25);
    for body in &writes {
        assert!(reviewed.contains(&without_ids(body)), "{body}");
    }
    assert!(!has_scratch_group(&user));
}

#[test]
fn a_behaviour_that_differs_fails_its_own_check() {
    let user = User::of_stand_in();
    user.inject("UpdateSecurityGroupRuleDescriptions", "do-nothing", 1);
    assert_eq!(failed(&user.sh(&format!("{WRITE} --output json")).exits(1)), ["describe"]);
}

#[test]
fn without_the_right_to_make_a_list_the_rest_is_tried() {
    let user = User::of_stand_in();
    user.inject("CreateManagedPrefixList", "deny", 99);
    assert_eq!(failed(&user.ok(&format!("{WRITE} --output json"))), ["lists"]);
}

#[test]
fn the_scratch_list_goes_after_a_lost_reply() {
    let user = User::of_stand_in();
    user.inject("DeleteManagedPrefixList", "lose-request", 1);
    assert_eq!(failed(&user.sh(&format!("{WRITE} --output json")).exits(1)), ["list-delete"]);
    assert!(!has_scratch_group(&user));
}

#[test]
fn a_trial_needs_consent_and_write_access() {
    let user = User::of_stand_in();
    user.sh("sgtui doctor --write --vpc prod").exits(3).says("add --yes");
    user.sh(&format!("{WRITE} --read-only")).exits(3);
    assert!(user.writes().is_empty());
}

#[test]
fn the_scratch_group_goes_after_ctrl_c_or_a_lost_reply() {
    let user = User::of_stand_in();
    user.inject("Modify", "hang-after", 1);
    let mut terminal = user.in_terminal(&["doctor", "--write", "--vpc", "prod"]);
    terminal.step("", "[y/N]").step("y\r", "");
    eventually(|| "no Modify".into(), || user.writes().iter().any(|body| body.contains("Modify")));
    assert_eq!(terminal.step("\x03", "No scratch group is left").exit_code(), 1);
    user.inject("CreateSecurityGroup", "lose-reply", 1);
    user.sh(WRITE).exits(1);
    assert!(!has_scratch_group(&user));
}

#[test]
fn a_scratch_group_that_cannot_go_is_named_then_and_later() {
    let user = User::of_stand_in();
    user.inject("DeleteSecurityGroup", "deny", 99);
    user.sh(WRITE).exits(4).says("sgtui group delete sgtui-doctor-");
    assert_eq!(failed(&user.ok("sgtui doctor --output json")), ["scratch-groups"]);
}

#[test]
fn a_scratch_group_that_outlives_its_deletion_is_named() {
    let user = User::of_stand_in();
    user.inject("DeleteSecurityGroup", "do-nothing", 1);
    user.sh(WRITE).exits(4).says("sgtui group delete sgtui-doctor-");
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn moto_differs_only_where_it_is_known_to() {
    let user = crate::moto::user_in("eu-west-1");
    let vpc = user.ok("aws ec2 describe-vpcs --query 'Vpcs[0].VpcId' --output text").out;
    let ran = user.sh(&format!("sgtui doctor --write --yes --output json --vpc {vpc}")).exits(1);
    let known = "ids-in-reply add-atomic other-protocol group-peer modify-ipv6 modify-all-traffic modify-duplicate \
                 describe-clears describe-by-id name-case listing list-version list-swap list-resize list-remove";
    assert_eq!(failed(&ran).join(" "), known, "{}", ran.out);
    assert!(!has_scratch_group(&user));
    let before = user.rules("");
    user.ok("sgtui doctor default");
    assert_eq!(user.rules(""), before);
}
