//! A team's policy, in the demo's account.

mod terraform;

use serde_json::{Value, json};

use crate::support::User;

const NO_SSH: &str = "[[forbid]]\nname = 'no ssh from outside'\nquery = 'dir:in port:22 !within:10.0.0.0/8'";
const TICKET: &str = r"[[require]]
reason = 'INC-\d+'";
const SECOND_PERSON: &str = "[[require]]\nsecond_person = true";
const SEND: &str = "--apply --yes --accept-risk";

fn expect(from: &str, to: &str, traffic: &str, answer: &str) -> String {
    format!("[[expect]]\nname = 'path'\nfrom = '{from}'\nto = '{to}'\ntraffic = '{traffic}'\nanswer = '{answer}'")
}

fn adopt(user: &User, sections: &str) {
    let path = user.save("policy.toml", &format!("version = 1\n{sections}\n"));
    user.configure(&format!("expire_in_background = false\npolicy = '{}'", path.display()));
}

fn user_under(sections: &str) -> User {
    let user = User::of_stand_in();
    adopt(&user, sections);
    user
}

#[track_caller]
fn assert_stopped(user: &User, command: &str, text: &str) {
    let sent_before = user.changes_sent();
    user.sh(&format!("sgtui {command} {SEND}")).exits(3).says(text);
    assert_eq!(user.changes_sent(), sent_before);
}

#[track_caller]
fn assert_sent(user: &User, command: &str) {
    let sent_before = user.changes_sent().len();
    user.ok(&format!("sgtui {command} {SEND}"));
    assert!(user.changes_sent().len() > sent_before);
}

fn breaches_in_audit(user: &User) -> Vec<Value> {
    let mut findings = user.ok("sgtui audit --output json").rows();
    findings.retain(|finding| finding["code"] == "policy");
    findings
}

#[test]
fn a_forbidden_rule_is_stopped_with_the_name_and_line_of_its_section() {
    let user = user_under(NO_SSH);
    assert_stopped(&user, "add app 'in ssh 192.0.2.1'", "\"no ssh from outside\"");
    assert_stopped(&user, "add app 'in tcp 1-100 192.0.2.1'", "policy.toml:2");
    assert_stopped(&user, "add app 'in all 2001:db8::/32'", "no ssh from outside");
    assert_sent(&user, "add app 'in ssh 10.9.0.0/24'");
}

#[test]
fn only_the_public_ports_may_be_opened_to_the_world() {
    let user = user_under("public_ports = [443]");
    assert_stopped(&user, "add app 'in tcp 443-444 0.0.0.0/0'", "may be open to the world");
    assert_stopped(&user, "add app 'in tcp 8443 ::/0'", "may be open to the world");
    assert_sent(&user, "add app 'in https 0.0.0.0/0'");
}

#[test]
fn an_old_breach_stops_neither_another_edit_nor_its_own_narrowing() {
    let user = user_under(NO_SSH);
    assert_sent(&user, "add bastion 'in https 10.9.0.0/24'");
    let rule = user.rule_id("group:bastion port:22 is:world");
    assert_sent(&user, &format!("edit {rule} 'in ssh 198.51.100.0/24'"));
}

#[test]
fn widening_an_old_breach_is_a_new_one() {
    let user = user_under(NO_SSH);
    assert_sent(&user, "remove bastion 'in ssh 0.0.0.0/0'");
    let rule = user.rule_id("group:bastion port:22 dir:in");
    assert_stopped(&user, &format!("edit {rule} 'in ssh 192.0.2.0/24'"), "no ssh from outside");
}

#[test]
fn an_old_breach_that_stays_is_no_excuse_for_a_new_rule() {
    assert_stopped(&user_under(NO_SSH), "add bastion 'in ssh 198.51.100.7'", "no ssh from outside");
}

#[test]
fn a_wide_breach_can_be_replaced_by_narrower_rules_in_one_plan() {
    let user = user_under(NO_SSH);
    user.ok("sgtui add bastion 'in ssh 198.51.100.7,203.0.113.8' && sgtui remove bastion 'in ssh 0.0.0.0/0'");
    user.ok("sgtui apply --yes --accept-risk");
}

#[test]
fn a_release_to_a_group_that_the_instance_never_had_is_judged() {
    let user = user_under(NO_SSH);
    assert_sent(&user, "isolate storefront-1");
    assert_stopped(&user, "release storefront-1 --to bastion", "no ssh from outside");
}

#[test]
fn an_audit_with_a_query_is_no_all_clear_if_the_policy_is_missing() {
    User::of_stand_in().sh("sgtui --policy gone.toml audit group:endpoints --exit-code").exits(5).says("gone.toml");
}

#[test]
fn an_old_breach_is_a_danger_of_the_audit() {
    let breaches = breaches_in_audit(&user_under(NO_SSH));
    let on_bastion = breaches.iter().filter(|finding| finding["group_name"] == "bastion");
    assert_eq!(on_bastion.map(|finding| &finding["severity"]).collect::<Vec<_>>(), ["danger", "danger"]);
}

#[test]
fn a_breach_cannot_be_waived() {
    user_under(NO_SSH).sh("sgtui waive bastion policy --why meant").exits(3).says("cannot be waived");
}

#[test]
fn a_new_entry_of_a_prefix_list_is_judged_in_the_rules_that_use_the_list() {
    let user = User::of_stand_in();
    user.ok(&format!("sgtui prefix-list create admins 10.9.0.0/24 --size 3 {SEND}"));
    assert_sent(&user, "add app 'in ssh admins'");
    adopt(&user, NO_SSH);
    assert_stopped(&user, "prefix-list add admins 192.0.2.0/24", "192.0.2.0/24 in the prefix list");
    assert_sent(&user, "prefix-list add admins 10.8.0.0/24");
}

#[test]
fn attaching_a_group_brings_its_breach_to_the_interface() {
    assert_stopped(&user_under(NO_SSH), "attach storefront-1 bastion", "The group bastion has the rule");
}

#[test]
fn removing_the_rule_that_an_expectation_needs_is_stopped() {
    let user = user_under(&expect("app", "db-main", "postgres", "yes"));
    assert_stopped(&user, "remove db-main 'in postgres app'", "app cannot reach db-main");
    assert_sent(&user, "remove db-main 'in postgres 10.8.4.0/24'");
}

#[test]
fn a_site_stays_open_to_the_internet_when_one_address_is_blocked() {
    let user = user_under(&expect("internet", "jump-1", "ssh", "yes"));
    assert_sent(&user, "block 198.51.100.9 --vpc prod");
    assert_eq!(breaches_in_audit(&user), [] as [Value; 0]);
    assert_stopped(&user, "remove bastion 'in ssh 0.0.0.0/0'", "internet cannot reach jump-1");
}

#[test]
fn an_isolated_target_of_a_site_does_not_stop_a_block() {
    let user = User::of_stand_in();
    assert_sent(&user, "isolate storefront-1");
    adopt(&user, &expect("internet", "storefront", "https", "yes"));
    assert_sent(&user, "block 45.1.2.3");
    assert_stopped(&user, "isolate storefront-2", "internet cannot reach storefront");
}

#[test]
fn the_internet_stays_within_reach_when_one_address_is_blocked() {
    assert_sent(&user_under(&expect("app", "internet", "https", "yes")), "block 45.1.2.3");
}

#[test]
fn a_path_through_a_load_balancer_breaks_an_expectation_that_keeps_the_internet_out() {
    let user = user_under(&expect("internet", "payments-platform-staging-ledger-api", "tcp 8443", "no"));
    let opening = "add payments-platform-staging-gateway-alb 'in https 0.0.0.0/0'";
    assert_stopped(&user, opening, "This breaks \"path\"");
    assert_sent(&user, &format!("{opening} --override-policy INC-42"));
    assert!(breaches_in_audit(&user)[0]["message"].as_str().unwrap().contains("through the load balancer"));
}

#[test]
fn isolating_the_last_member_of_a_group_opens_nothing() {
    let user = User::of_stand_in();
    assert_sent(&user, "add db-main 'in postgres 10.0.1.0/24'");
    adopt(&user, &expect("bastion", "db-main", "postgres", "no"));
    assert_sent(&user, "isolate jump-1");
}

#[test]
fn a_group_that_must_reach_something_cannot_lose_its_last_member() {
    assert_stopped(&user_under(&expect("bastion", "app", "ssh", "yes")), "isolate jump-1", "no members left");
}

#[test]
fn a_block_in_a_network_acl_can_break_an_expectation() {
    let user = user_under(&expect("app", "db-main", "postgres", "yes"));
    assert_stopped(&user, "block 10.0.1.21", "app cannot reach db-main");
}

#[test]
fn opening_a_path_that_must_stay_closed_is_stopped() {
    let user = user_under(&expect("internet", "bastion", "rdp", "no"));
    assert_stopped(&user, "add bastion 'in rdp 198.51.100.7'", "internet can reach bastion");
}

#[test]
fn a_rule_that_breaks_an_expectation_for_an_hour_cannot_be_made_to_last() {
    let user = user_under(&expect("bastion", "db-main", "postgres", "no"));
    assert_sent(&user, "add db-main 'in postgres bastion' --for 1h --override-policy INC-42");
    assert_stopped(&user, "add db-main 'in postgres bastion' --for 30d", "bastion can reach db-main");
    assert_stopped(&user, "add db-main 'in postgres bastion'", "bastion can reach db-main");
    assert_stopped(&user, "add db-main 'in tcp 5000-6000 bastion'", "bastion can reach db-main");
    assert_sent(&user, "add db-main 'in https 10.9.0.0/24'");
}

#[test]
fn a_block_that_breaks_an_expectation_for_an_hour_cannot_be_made_to_last() {
    let user = user_under(&expect("app", "db-main", "postgres", "yes"));
    assert_sent(&user, "block 10.0.1.21 --for 1h --override-policy INC-42");
    assert_stopped(&user, "block 10.0.1.21 --for 30d", "app cannot reach db-main");
    assert_sent(&user, "unblock 10.0.1.21");
}

#[test]
fn a_temporary_rule_may_repair_an_expectation() {
    let user = user_under(&expect("bastion", "db-main", "postgres", "yes"));
    assert_sent(&user, "add db-main 'in postgres bastion' --for 1h");
}

#[test]
fn an_expectation_that_was_broken_already_stops_nothing_and_shows_in_the_audit() {
    let user = user_under(&expect("bastion", "db-main", "postgres", "yes"));
    assert_sent(&user, "add db-main 'in https 10.9.0.0/24'");
    assert_eq!(breaches_in_audit(&user).len(), 1);
}

#[test]
fn an_expectation_that_cannot_be_checked_is_a_danger() {
    let user = user_under(&expect("app", "db-main", "postgres", "yes"));
    user.inject("DescribeRouteTables", "deny", 99);
    user.sh("sgtui add app 'in https 10.9.0.0/24' --apply --yes").exits(3).says("sgtui cannot check \"path\"");
}

#[test]
fn a_run_needs_a_reason_that_matches() {
    let user = user_under(TICKET);
    assert_stopped(&user, "add app 'in https 10.9.0.0/24'", "needs a reason");
    assert_stopped(&user, "add app 'in https 10.9.0.0/24' --reason urgent", "needs a reason");
    assert_sent(&user, "add app 'in https 10.9.0.0/24' --reason 'see INC-42'");
}

#[test]
fn a_new_rule_needs_a_description_that_matches() {
    let user = user_under("[[require]]\ndescription = '^team-'");
    assert_stopped(&user, "add app 'in https 10.9.0.0/24'", "needs a description");
    assert_sent(&user, "add app 'in https 10.9.0.0/24 \"team-data\"'");
}

#[test]
fn nothing_temporary_may_outlast_the_limit() {
    let user = user_under("max_temporary = '8h'");
    assert_stopped(&user, "add app 'in https 10.9.0.0/24' --for 9h", "longer than 8h");
    assert_stopped(&user, "block 198.51.100.66 --for 9h", "longer than 8h");
    assert_sent(&user, "add app 'in https 10.9.0.0/24' --for 8h");
}

#[test]
fn a_section_holds_only_in_its_accounts() {
    let rule = "add app 'in ssh 192.0.2.1'";
    assert_stopped(&user_under(&format!("{NO_SSH}\naccounts = ['111122223333']")), rule, "no ssh from outside");
    assert_sent(&user_under(&format!("{NO_SSH}\naccounts = ['444455556666']")), rule);
}

#[test]
fn an_override_is_sent_and_shown_in_the_history() {
    let user = user_under(NO_SSH);
    assert_sent(&user, "add app 'in ssh 192.0.2.1' --override-policy 'the VPN is down'");
    user.ok("sgtui history").says("the VPN is down");
    user.ok("sgtui history 1").says("overridden: the VPN is down").says("no ssh from outside");
}

#[test]
fn a_broken_policy_stops_every_write_and_no_read() {
    let user = user_under("[[forbid]]\nquery = 'prot:22'");
    assert_stopped(&user, "add app 'in https 10.9.0.0/24'", "policy.toml:3");
    assert_stopped(&user, "block 198.51.100.66", "policy.toml:3");
    user.ok("sgtui list && sgtui status && sgtui reach app db-main postgres && sgtui audit").says("policy.toml:3");
}

#[test]
fn a_missing_policy_stops_a_write_unless_it_is_overridden() {
    let user = User::of_stand_in();
    assert_stopped(&user, "--policy gone.toml add app 'in https 10.9.0.0/24'", "gone.toml");
    assert_sent(&user, "--policy gone.toml add app 'in https 10.9.0.0/24' --override-policy 'no checkout'");
}

#[test]
fn a_revert_goes_through_whatever_it_breaks() {
    let user = user_under(NO_SSH);
    user.leave_waiting("sgtui remove bastion 'in ssh 0.0.0.0/0'", "");
    adopt(&user, "nonsense");
    user.sh("sgtui confirm --revert").says("reverted");
    assert_eq!(user.rules("group:bastion port:22 dir:in is:world").len(), 1);
}

#[test]
fn a_rule_that_would_break_an_expectation_once_an_instance_is_released_is_stopped() {
    for end in ["jump-1", "bastion"] {
        let user = User::of_stand_in();
        assert_sent(&user, "isolate jump-1");
        adopt(&user, &expect("internet", end, "tcp 8080", "no"));
        assert_stopped(&user, "add bastion 'in tcp 8080 0.0.0.0/0'", "This breaks");
        assert_sent(&user, "add bastion 'in tcp 8080 10.9.0.0/24'");
    }
}

#[test]
fn a_removal_that_would_cut_an_instance_off_once_it_is_released_is_stopped() {
    let user = User::of_stand_in();
    assert_sent(&user, "isolate ledger-api-1");
    adopt(&user, &expect("ledger-api-1", "payments-platform-prod-ledger-db", "postgres", "yes"));
    let removal = "remove payments-platform-prod-ledger-db 'in postgres payments-platform-prod-ledger-api'";
    assert_stopped(&user, removal, "once the isolated instances are released");
}

#[test]
fn a_query_that_names_an_instance_holds_while_that_instance_is_isolated() {
    let user = user_under(&forbid("instance:storefront-1 dir:in port:3389"));
    assert_sent(&user, "isolate storefront-1");
    assert_stopped(&user, "add app 'in rdp 10.9.0.0/16'", "This breaks");
    assert_sent(&user, "add bastion 'in rdp 10.9.0.0/16'");
}

#[test]
fn a_group_that_is_attached_during_an_isolation_is_judged_together_with_the_former_groups() {
    let user = user_under(&expect("jump-1", "db-main", "postgres", "no"));
    assert_sent(&user, "add db-main 'in postgres prod/node-exporter'");
    assert_sent(&user, "isolate jump-1");
    assert_stopped(&user, "attach jump-1 prod/node-exporter", "once the isolated instances are released");
}

#[test]
fn doctor_notes_a_mistyped_name_that_a_query_excludes() {
    user_under(&forbid("!group:bastoin port:22")).ok("sgtui doctor").says("no group is called bastoin");
}

#[test]
fn expiry_and_release_go_through_a_broken_policy() {
    let user = User::of_stand_in();
    assert_sent(&user, "isolate storefront-1");
    adopt(&user, "nonsense");
    assert_sent(&user, "release storefront-1");
    assert_sent(&user, "expire");
}

#[test]
fn a_second_person_must_apply_a_change_file_and_the_history_names_both() {
    let author = user_under(SECOND_PERSON);
    assert_stopped(&author, "add app 'in https 10.9.0.0/24'", "plan --out FILE");
    author.ok("sgtui add app 'in https 10.9.0.0/24' && sgtui plan --out change.json");
    author.sh("sgtui apply -f change.json --yes").exits(3).says("someone else has to apply it");

    let approver = author.colleague();
    adopt(&approver, SECOND_PERSON);
    let mut change: Value = serde_json::from_str(&author.ok("cat change.json").out).unwrap();
    change["author"] = json!("omar");
    approver.save("change.json", &change.to_string());
    approver.ok("sgtui apply -f change.json --yes && sgtui history").says("written by omar, applied by role/oncall");
}

#[test]
fn doctor_names_an_expectation_whose_end_matches_nothing() {
    let user = user_under(&expect("app", "db-mian", "postgres", "yes"));
    user.sh("sgtui doctor").exits(1).says("\"path\"").says("db-mian");
}

fn forbid(query: &str) -> String {
    format!("[[forbid]]\nquery = '{query}'")
}

const MISTYPED: [&str; 5] = ["group:db-mian", "group:db-main,db-mian", "tag:env=prdo", "vpc:prdo", "db-mian"];

#[test]
fn a_change_that_a_query_with_a_mistyped_name_may_mean_does_not_pass() {
    for name in MISTYPED {
        let user = user_under(&forbid(&format!("{name} port:22")));
        user.sh("sgtui add app 'in ssh 10.9.0.0/24' --apply --yes").exits(3).says("Correct the query");
        user.ok("sgtui add app 'in https 10.9.0.0/24' --apply --yes").says("pass the policy");
    }
}

#[test]
fn a_query_about_other_groups_that_exist_lets_a_change_pass() {
    for name in ["group:db-main", "group:payments-*", "tag:pci=true", "peer:engineering", "card-vault"] {
        let user = user_under(&forbid(&format!("{name} port:22")));
        user.ok("sgtui add app 'in ssh 10.9.0.0/24' --apply --yes").says("pass the policy");
    }
}

#[test]
fn doctor_and_the_audit_name_a_mistyped_name() {
    for name in MISTYPED {
        let user = user_under(&forbid(name));
        user.sh("sgtui doctor").exits(1).says("Correct the query");
        user.ok("sgtui audit --output json").says("Correct the query");
    }
}

#[test]
fn a_section_can_forbid_a_name_that_nothing_has_yet() {
    let user = user_under(&format!("{}\nallow_unknown_names = true", forbid("group:launch-wizard-*")));
    user.ok("sgtui add app 'in ssh 10.9.0.0/24' --apply --yes").says("pass the policy");
}

#[test]
fn the_form_refuses_a_forbidden_rule_while_it_is_typed() {
    let user = user_under(NO_SSH);
    let mut console = user.in_terminal(&["app"]);
    console.step("", "last change: none").step("a", "Add rules to app").step("tcp 22", "Traffic     tcp 22");
    console.step("\t", "▸ From").step("192.0.2.1", "This breaks");
}

#[test]
fn the_console_overrides_with_a_reason() {
    let user = user_under(NO_SSH);
    user.ok("sgtui add app 'in ssh 192.0.2.1'");
    let mut console = user.in_terminal(&["app"]);
    console.step("", "1 staged").step("c", "This breaks").step("O", "policy");
    console.step("the VPN is down\r", "You are overriding the policy");
}
