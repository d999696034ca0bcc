//! The commands and flags that messages advise, run as they are printed.

use crate::support::User;

/// The rest of the line that has `lead`, after it.
fn advised(output: &str, lead: &str) -> String {
    let (_, rest) = output.split_once(lead).unwrap_or_else(|| panic!("no {lead} in {output}"));
    rest.lines().next().unwrap().to_owned()
}

#[test]
fn the_advised_map_lets_compare_sync_two_environments() {
    let user = User::of_stand_in();
    for (name, vpc) in
        [("prod-alb", "prod"), ("prod-api", "prod"), ("staging-alb", "staging"), ("staging-api", "staging")]
    {
        user.ok(&format!("sgtui group create {name} --vpc {vpc} --apply --yes"));
    }
    user.ok("sgtui add prod-api 'in https prod-alb' --apply --yes");
    let refusal = user.sh("sgtui compare prod-api staging-api --sync").exits(3).err;
    let flag = advised(&refusal, "To match them by name, add ");
    assert_eq!(flag, "--map prod=staging");
    user.ok(&format!("sgtui compare prod-api staging-api {flag} --sync --apply --yes"));
    user.ok("sgtui list group:staging-api dir:in").says("staging-alb");
    user.ok(&format!("sgtui compare prod-api staging-api {flag} --exit-code"));
}

#[test]
fn a_word_in_the_description_of_an_entry_is_found() {
    let user = User::of_stand_in();
    user.ok("sgtui prefix-list add offices 203.0.113.8 --description Initech --apply --yes");
    let found = user.ok("sgtui list initech").says(r#"The prefix list offices contains 203.0.113.8/32 "Initech""#);
    assert!(found.out.contains("offices"), "{}", found.out);
    user.sh("sgtui remove --matching initech").exits(3).says("prefix-list remove");
}

#[test]
fn an_entry_of_a_list_that_no_rule_uses_is_found_too() {
    let user = User::of_stand_in();
    user.ok("sgtui prefix-list create spare --size 2 --apply --yes");
    user.ok("sgtui prefix-list add spare 203.0.113.8 --description Initech --apply --yes");
    user.ok("sgtui list initech").says("The prefix list spare contains");
}

#[test]
fn the_advised_commands_send_and_undo_a_fleets_edits() {
    let user = User::of_stand_in();
    let before = user.rules("--org oncall");
    let staged = user.ok("sgtui replace 192.0.2.0/26 203.0.113.0/26 --org oncall").err;
    let applied = user.ok(&format!("{} --yes", advised(&staged, "To review and send: "))).err;
    assert_ne!(user.rules("--org oncall"), before);
    user.ok(&format!("{} --apply --yes", advised(&applied, "To undo it: ")));
    assert_eq!(user.rules("--org oncall"), before);
}

#[test]
fn explain_needs_no_account() {
    let user = User::at("http://127.0.0.1:9", "eu-west-1");
    user.ok("sgtui explain cuts-traffic").says("What to do:");
    user.sh("sgtui explain cuts-trafic").exits(3).says("did you mean cuts-traffic?");
}

#[test]
fn a_removal_that_is_applied_at_once_sees_a_range_that_covers_the_group() {
    let user = User::of_stand_in();
    user.ok("sgtui add app 'in ssh 10.0.0.0/16' --apply --yes --accept-risk");
    user.ok("sgtui remove app 'in ssh bastion' --apply --yes").says("bastion can still reach app on tcp 22");
}

#[test]
fn a_block_that_is_applied_at_once_knows_the_accounts_own_public_addresses() {
    let user = User::of_stand_in();
    user.sh("sgtui block 203.0.113.50 --apply --yes").exits(3).says("public address of your own jump-1");
}

#[test]
fn a_removal_that_is_applied_at_once_names_another_group_that_holds_the_same_hosts() {
    let user = User::of_stand_in();
    user.ok(
        "sgtui add db-main 'in postgres prod/node-exporter' 'in postgres prod/ssh-access' --apply --yes --accept-risk",
    );
    user.ok("sgtui remove db-main 'in postgres prod/node-exporter' --apply --yes --accept-risk")
        .says("ssh-access\" still allows");
}
