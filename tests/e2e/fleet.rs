//! Many accounts at once, on the stand-in and on moto.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{User, eventually};

const ALL: &str = "--org oncall --all-regions";

fn column(rows: &Value, field: &str) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| row[field].to_string().replace('"', "")).collect()
}

/// With two profiles for one account, and one for another.
fn with_profiles() -> User {
    let user = User::of_stand_in();
    let mut config = String::new();
    for (name, account) in [("prod-a", "111122223333"), ("prod-b", "111122223333"), ("prod-c", "222233334444")] {
        config += &format!("[profile {name}]\naws_access_key_id = AKIA{account}\naws_secret_access_key = made-up\n");
    }
    user.save(".aws/config", &config);
    user
}

#[test]
fn two_profiles_of_one_account_count_once() {
    let rows = with_profiles().ok("sgtui groups group:bastion --profiles 'prod-*' --output json").json();
    assert_eq!(column(&rows, "profile"), ["prod-a", "prod-c"]);
    assert_eq!(column(&rows, "account_id"), ["111122223333", "222233334444"]);
}

#[test]
fn the_config_names_a_set_of_profiles_and_regions() {
    let user = with_profiles();
    user.configure("[fleet.data]\nprofiles = ['prod-c']\nregions = ['eu-west-1', 'us-east-1']");
    let rows = user.ok("sgtui groups group:bastion --fleet data --output json").json();
    assert_eq!(column(&rows, "region"), ["eu-west-1", "us-east-1"]);
}

#[test]
fn a_site_that_cannot_be_read_is_named_and_never_passes_as_clean() {
    let user = User::of_stand_in();
    user.inject_at("sandbox", "DescribeSecurityGroups", "deny", 99);
    user.sh(&format!("sgtui list is:risky {ALL}"))
        .exits(1)
        .says("analytics")
        .says("sandbox 555566667777 eu-west-1 were not searched");
    user.sh(&format!("sgtui audit port:64999 dir:in group:scanner --exit-code {ALL}")).exits(1);
    user.sh(&format!("sgtui replace 192.0.2.0/26 203.0.113.0/26 --apply --yes {ALL}"))
        .exits(1)
        .says("nothing was sent");
    assert!(user.writes().is_empty());
}

#[test]
fn one_read_only_site_stops_the_whole() {
    let user = User::of_stand_in();
    user.configure("[account.888899990000]\nread_only = true");
    user.sh(&format!("sgtui replace 192.0.2.0/26 203.0.113.0/26 --apply --yes {ALL}"))
        .exits(3)
        .says("security 888899990000 eu-west-1: nothing can be sent");
    assert!(user.writes().is_empty());
}

#[test]
fn the_question_names_every_account() {
    let user = User::of_stand_in();
    let query = "group:bastion port:22 peer:192.0.2.0/26";
    let mut terminal = user.in_terminal(&["remove", "--matching", query, "--apply", "--org", "oncall"]);
    terminal.step("", "analytics 222233334444  eu-west-1").step("", "to 2 accounts?").step("n\r", "did not confirm");
    assert_eq!(terminal.exit_code(), 3);
    assert_eq!(user.writes().len(), 0);
}

#[test]
fn a_run_that_failed_partway_is_finished_by_apply_and_taken_back_by_undo() {
    let user = User::of_stand_in();
    let before = user.rules(ALL);
    let old = format!("peer:192.0.2.0/26 !peer:offices {ALL}");
    user.inject_at("security", "write", "deny", 1);
    user.sh(&format!("sgtui replace 192.0.2.0/26 203.0.113.0/26 --apply --yes {ALL}"))
        .exits(4)
        .says("Run f1: partly applied");
    user.ok(&format!("sgtui apply --yes {ALL}")).says("Run f2: applied");
    assert_eq!(user.rules(&old), [""; 0]);
    user.ok(&format!("sgtui undo --apply --yes {ALL}"));
    assert_eq!(user.rules(ALL), before);
}

#[test]
fn hundreds_of_sites_are_read_within_256_open_files() {
    let user = User::serving(&["--groups=1", "--rules=2", "--org-size=60", "--region-count=6", "--latency=20"]);
    let groups = user.ok(&format!("ulimit -n 256 && sgtui groups {ALL} --output json")).rows();
    assert_eq!(groups.len(), 360);
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn an_organisation_on_moto_is_searched_changed_and_changed_back() {
    let user = crate::moto::user_in("eu-south-1");
    user.ok("aws organizations create-organization");
    let mut config = String::new();
    for name in ["blue", "green"] {
        let create = format!("aws organizations create-account --email {name}@example.com --account-name {name}");
        let account = user.ok(&format!("{create} --query CreateAccountStatus.AccountId --output text")).out;
        config += &format!(
            "[profile {name}]\nrole_arn = arn:aws:iam::{}:role/admin\ncredential_source = Environment\n",
            account.trim()
        );
        user.save(".aws/config", &config);
        let rule = "--group-name default --protocol tcp --port 22 --cidr 192.0.2.0/24";
        user.ok(&format!("aws --profile {name} ec2 authorize-security-group-ingress {rule}"));
    }
    let peers = || {
        let query =
            "ec2 describe-security-groups --query 'SecurityGroups[].IpPermissions[].IpRanges[].CidrIp' --output text";
        user.ok(&format!("aws --profile blue {query} && aws --profile green {query}")).out
    };
    let rows = user.ok("sgtui list port:22 dir:in peer:192.0.2.0/24 --org admin --output json").json();
    let accounts: BTreeSet<String> = column(&rows, "account_id").into_iter().collect();
    assert_eq!(accounts.len(), 2);
    user.ok("sgtui replace 192.0.2.0/24 203.0.113.0/24 --org admin --apply --yes");
    assert_eq!(peers(), "203.0.113.0/24\n203.0.113.0/24\n");
    user.ok("sgtui undo --profiles 'blue,green' --apply --yes");
    assert_eq!(peers(), "192.0.2.0/24\n192.0.2.0/24\n");
}

#[test]
fn a_reverted_run_leaves_nothing_staged_at_the_sites_that_it_never_reached() {
    let user = User::of_stand_in();
    user.inject_at("security", "write", "deny", 1);
    user.sh(&format!("sgtui replace 192.0.2.0/26 203.0.113.0/26 --lists --apply --yes --confirm 1s {ALL}"))
        .exits(4)
        .says("reverted in 2 accounts and 3 regions");
    user.ok(&format!("sgtui plan --exit-code {ALL}"));
    assert_eq!(user.ok(&format!("sgtui history {ALL}")).out.lines().count(), 2);
}

#[test]
fn a_search_that_unread_lists_could_hide_something_from_fails() {
    let user = User::of_stand_in();
    user.inject_at("storefront", "GetManagedPrefixListEntries", "deny", 99);
    user.sh(&format!("sgtui list is:world group:windows-admin port:3389 dir:in {ALL}"))
        .exits(1)
        .says("not searched in full");
}

#[test]
fn a_block_reaches_every_site_that_has_a_vpc() {
    User::of_stand_in().ok(&format!("sgtui block 198.51.100.7 {ALL}")).says("staged in 4 accounts and 3 regions");
}

#[test]
fn a_block_in_one_vpc_passes_over_the_sites_that_lack_it() {
    User::of_stand_in()
        .ok(&format!("sgtui block 198.51.100.7 --vpc prod {ALL}"))
        .says("there is no VPC prod")
        .says("staged in 1 account");
}

#[test]
fn a_question_about_an_id_names_the_site_that_has_it() {
    let user = User::of_stand_in();
    let id = user.rule_id(&format!("group:cache-test is:risky {ALL}"));
    user.ok(&format!("sgtui blame {id} {ALL}")).says(&format!("{id} is in sandbox"));
}

#[test]
fn a_rules_id_finds_its_site() {
    let user = User::of_stand_in();
    let id = user.rule_id(&format!("group:cache-test is:risky {ALL}"));
    user.ok(&format!("sgtui waive {id} open-to-world --why test --apply --yes {ALL}"))
        .says("555566667777, ap-southeast-2");
}

#[test]
fn one_region_narrows_a_named_fleet() {
    let user = with_profiles();
    user.configure("[fleet.all]\nprofiles = ['prod-*', '!prod-a']\nall_regions = true");
    let rows = user.ok("sgtui groups group:bastion --fleet all --region eu-west-1 --output json").json();
    assert_eq!(column(&rows, "profile"), ["prod-b", "prod-c"]);
}

#[test]
fn without_a_region_a_role_in_china_or_govcloud_is_assumed_in_its_own_partition() {
    for (partition, region) in [("aws-cn", "cn-north-1"), ("aws-us-gov", "us-gov-west-1"), ("aws", "us-east-1")] {
        let sts = crate::mock::Mock::new(|_| (400, String::new()));
        let user = User::at(&sts.url, "");
        let role = format!(
            "[profile there]\nrole_arn = arn:{partition}:iam::111122223333:role/admin\nsource_profile = keys\n"
        );
        user.save(".aws/config", &role);
        user.save(".aws/credentials", "[keys]\naws_access_key_id = AKIAMADEUP\naws_secret_access_key = made-up\n");
        user.sh("unset AWS_DEFAULT_REGION; sgtui --profile there --all-regions list");
        assert_ne!(sts.requests_with(&format!("/{region}/sts/aws4_request")), [""; 0], "{partition}");
    }
}

#[test]
fn a_question_about_a_name_is_answered_at_every_site_that_has_it() {
    let rows = User::of_stand_in().ok(&format!("sgtui usage bastion {ALL} --output json")).json();
    assert_eq!(column(&rows, "group_name"), ["bastion"; 3]);
    assert_eq!(BTreeSet::from_iter(column(&rows, "account_id")).len(), 2);
}

#[test]
fn an_empty_rules_file_is_refused_on_a_fleet_too() {
    let user = User::of_stand_in();
    user.save("empty.toml", "version = 1\n");
    user.sh("sgtui --regions us-east-1 plan -f empty.toml --exit-code").exits(3).says("the files name no group");
}

#[test]
fn expire_goes_on_past_a_site_that_cannot_be_read() {
    let user = User::of_stand_in();
    user.inject_at("sandbox", "DescribeSecurityGroups", "deny", 1000);
    user.sh(&format!("sgtui expire --yes {ALL}")).exits(4).says("not changed");
    assert!(user.rules("is:expired").is_empty());
}

#[test]
fn the_advice_after_an_edit_that_found_its_account_sends_that_edit() {
    let user = User::of_stand_in();
    user.ok("sgtui add app 'in tcp 81 10.1.1.1'");
    let advice = "sgtui apply --org oncall --accounts 555566667777 --regions eu-west-1";
    user.ok(&format!("sgtui add notebooks 'in tcp 82 10.1.1.1' {ALL}")).says(advice);
    user.ok(&format!("{advice} --yes"));
    assert_eq!(user.rules(&format!("peer:10.1.1.1 port:82 {ALL}")).len(), 1);
    assert_eq!(user.rules(&format!("peer:10.1.1.1 port:81 {ALL}")), [""; 0]);
}

#[test]
fn the_advice_to_keep_a_run_names_its_account_and_region() {
    let user = User::of_stand_in();
    let add = format!("sgtui add notebooks 'in tcp 82 10.1.1.1' --apply --yes --confirm 2s {ALL}");
    user.sh(&add).says("sgtui confirm 1 --org oncall --accounts 555566667777 --regions eu-west-1");
}

#[test]
fn an_undo_without_the_flags_does_not_take_back_part_of_a_run() {
    let user = User::of_stand_in();
    user.ok(&format!("sgtui replace 192.0.2.0/26 203.0.113.0/26 --apply --yes {ALL}"));
    let moved = user.rules(ALL);
    for undo in ["undo", "undo f1"] {
        user.sh(&format!("sgtui {undo} --apply --yes")).exits(3).says("also changed other accounts or regions");
    }
    assert_eq!(user.rules(ALL), moved);
    user.ok("sgtui undo 1 --apply --yes").says("Run 1 is part of run f1");
}

#[test]
fn compare_stays_within_the_regions_that_were_given() {
    let user = User::of_stand_in();
    let left_out = "--org oncall --regions eu-west-1";
    let before = user.rules(left_out);
    let flags = "--org oncall --accounts analytics --regions us-east-1,ap-southeast-2";
    user.ok(&format!("sgtui compare etl warehouse --sync --apply --yes --accept-risk {flags}")).says("us-east-1");
    assert_eq!(user.rules(left_out), before);
}

#[test]
fn compare_finds_the_one_account_that_has_a_group() {
    User::of_stand_in().ok(&format!("sgtui compare app staging-app {ALL}")).says("only A");
}

#[test]
fn the_advice_to_undo_a_run_takes_back_that_run() {
    let user = User::of_stand_in();
    user.ok("sgtui add app 'in tcp 81 10.1.1.1' --apply --yes");
    let before = user.rules(ALL);
    let advice = "sgtui undo 1 --org oncall --accounts 555566667777 --regions eu-west-1";
    user.ok(&format!("sgtui add notebooks 'in tcp 82 10.1.1.1' --apply --yes {ALL}")).says(advice);
    user.ok(&format!("{advice} --apply --yes --accept-risk"));
    assert_eq!(user.rules(ALL), before);
}

#[test]
fn compare_refuses_a_name_that_several_regions_have() {
    let user = with_profiles();
    for regions in ["--regions eu-west-1,us-east-1", "--all-regions"] {
        let compare = format!("sgtui compare eu-west-1:etl etl --sync --profile prod-c {regions}");
        user.sh(&compare).exits(2).says("etl exists in several accounts or regions");
    }
}

#[test]
fn a_plain_apply_does_not_finish_a_run_at_only_one_of_its_sites() {
    let user = User::of_stand_in();
    user.inject_at("analytics", "CreateNetworkAclEntry", "deny", 1);
    user.sh(&format!("sgtui block 198.51.100.7 --apply --yes {ALL}")).exits(1);
    let before = user.ok("sgtui history").out;
    user.sh("sgtui apply --yes").exits(3).says("also unfinished in");
    assert_eq!(user.ok("sgtui history").out, before);
    user.ok(&format!("sgtui apply --yes {ALL}")).says("the edits that run f1 did not send");
}

#[test]
fn finishing_a_run_by_name_at_one_site_names_the_sites_that_it_has_not_finished() {
    let user = User::of_stand_in();
    user.inject_at("analytics", "CreateNetworkAclEntry", "deny", 1);
    user.sh(&format!("sgtui block 198.51.100.7 --apply --yes {ALL}")).exits(1);
    user.sh("sgtui apply --only run:f1 --yes").exits(4).says("Run f1 is not finished in analytics");
}

#[test]
fn a_bare_undo_without_the_flags_of_the_last_run_takes_back_no_older_run() {
    let elsewhere = [
        format!("sgtui remove --matching 'group:warehouse peer:etl' --apply --yes {ALL}"),
        "sgtui add default 'in tcp 82 10.1.1.1' --apply --yes --region us-east-1".to_owned(),
    ];
    for command in elsewhere {
        let user = User::of_stand_in();
        user.ok("sgtui add app 'in tcp 81 10.1.1.1' --apply --yes");
        user.ok(&command);
        user.sh("sgtui undo --apply --yes").exits(3).says("run undo 1 --");
        user.sh("sgtui undo --apply --yes --org oncall --accounts storefront").exits(3);
        user.ok("sgtui undo 1 --accounts 111122223333 --regions eu-west-1 --apply --yes");
    }
}

#[test]
fn a_region_does_not_make_up_for_a_forgotten_profile() {
    let user = with_profiles();
    user.ok("sgtui add app 'in tcp 81 10.1.1.1' --apply --yes");
    user.ok("sgtui add etl 'in tcp 82 10.1.1.1' --apply --yes --profile prod-c --region eu-west-1");
    for undo in ["undo", "undo 1"] {
        user.sh(&format!("sgtui {undo} --region eu-west-1")).exits(3).says("undo 1 --accounts 111122223333");
    }
}

#[test]
fn the_advice_on_an_older_run_keeps_the_profile() {
    let user = with_profiles();
    for region in ["eu-west-1", "us-east-1"] {
        user.ok(&format!("sgtui add etl 'in tcp 82 10.1.1.1' --apply --yes --profile prod-c --region {region}"));
    }
    user.sh("AWS_REGION=eu-west-1 sgtui undo --profile prod-c")
        .exits(3)
        .says("run undo 1 --profile prod-c --region eu-west-1");
}

#[test]
fn a_number_that_a_newer_run_elsewhere_has_too_needs_its_region() {
    let user = User::of_stand_in();
    user.ok("sgtui add app 'in tcp 81 10.1.1.1' --apply --yes");
    user.ok("sgtui add default 'in tcp 82 10.1.1.1' --apply --yes --region us-east-1");
    let before = user.rules(ALL);
    user.sh("sgtui undo 1 --apply --yes").exits(3).says("a newer run 1 in");
    assert_eq!(user.rules(ALL), before);
    user.ok("sgtui undo 1 --apply --yes --region us-east-1").says("tcp 82");
}

#[test]
fn a_number_that_a_part_of_a_newer_fleet_run_has_too_needs_its_region() {
    let user = User::of_stand_in();
    user.ok("sgtui add app 'in tcp 81 10.1.1.1' --apply --yes");
    user.ok(&format!("sgtui block 198.51.100.7 --apply --yes {ALL}"));
    user.sh("sgtui undo --region us-east-1").exits(3).says("run undo 1 --region us-east-1");
    user.sh("sgtui undo 1").exits(3).says("a newer run 1 in");
}

#[test]
fn the_rest_of_a_run_that_waits_at_another_site_is_not_sent() {
    let user = User::of_stand_in();
    user.inject_at("sandbox", "write", "deny", 1);
    user.leave_waiting("sgtui block 198.51.100.7", ALL);
    let finish = || user.sh("sgtui apply --only run:f1 --yes").exits(3).err;
    // The run stages what it did not send only after its first site shows as waiting.
    eventually(finish, || finish().contains("whose timer is still running"));
    user.sh(&format!("sgtui confirm {ALL}"));
}

#[test]
fn discard_names_the_other_sites_that_have_staged_edits() {
    let user = User::of_stand_in();
    user.ok(&format!("sgtui block 198.51.100.7 {ALL}"));
    user.ok("sgtui discard").says("Edits are still staged in");
}

#[test]
fn a_number_in_a_fleets_history_means_the_run_that_is_listed_under_it() {
    let user = User::of_stand_in();
    user.ok("sgtui add vpn 'in https 10.9.1.9' --apply --yes");
    user.ok(&format!("sgtui block 198.51.100.7 --apply --yes {ALL}"));
    user.ok(&format!("sgtui history 1 {ALL}")).says("10.9.1.9");
    user.ok("sgtui history f1").says("part of run f1");
}

#[test]
fn an_apply_without_the_fleets_flags_names_the_sites_that_it_leaves_out() {
    let user = User::of_stand_in();
    user.ok(&format!("sgtui block 198.51.100.7 {ALL}"));
    user.ok("sgtui apply --yes").says("Other edits are staged in");
    user.ok("sgtui plan").says("Other edits are staged in");
}

#[test]
fn the_leftovers_of_two_runs_with_one_number_are_not_sent_together() {
    let user = User::of_stand_in();
    for group in ["notebooks", "scanner"] {
        user.inject("write", "deny", 1);
        user.sh(&format!("sgtui add {group} 'in https 10.9.1.1' --apply --yes {ALL}")).exits(1);
    }
    user.sh(&format!("sgtui apply --only run:1 --yes {ALL}")).exits(3).says("several accounts or regions");
}
