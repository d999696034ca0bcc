//! Commands, their output and their exit codes.

use serde_json::json;

use crate::support::{SGTUI, User, finish};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

#[test]
fn a_staged_edit_is_planned_applied_exactly_journalled_and_undone() {
    let user = User::of_stand_in();
    user.ok(r#"sgtui add vpn 'in ssh myip "INC-42"'"#);
    let plan = user.sh("sgtui plan --exit-code --output json").exits(5).json();
    user.sh("sgtui apply").exits(3).says("--yes");
    user.sh("sgtui apply --yes --expect 0000").exits(3).says("Review it again");
    user.sh("sgtui --readonly apply --yes").exits(3).says("read-only");
    assert!(user.writes().is_empty());

    let body = plan["calls"][0]["body"].as_str().unwrap();
    user.ok(&format!("sgtui apply --yes --expect {} --reason 'db is down' --log-file log", plan["digest"])).says(body);
    assert_eq!(user.writes(), [body]);
    let mut row = user.ok("sgtui list INC-42 --output json").json()[0].clone();
    row.as_object_mut().unwrap().retain(|field, _| !field.ends_with("_id"));
    let expected = json!({
        "group_name": "vpn",
        "direction": "in",
        "protocol": "tcp",
        "from_port": 22,
        "to_port": 22,
        "peer": "203.0.113.77/32",
        "description": "INC-42",
        "expires": null,
        "staged": null,
        "code_address": null,
        "code_line": null,
        "next_apply": null,
        "region": "eu-west-1",
        "profile": null,
    });
    assert_eq!(row, expected);
    user.ok("sgtui plan --exit-code").says("Nothing to do");
    user.ok("sgtui history 1").says("db is down").says("role/oncall").says(body).says("request ID: de300000");
    user.ok("grep -q AuthorizeSecurityGroupIngress log");
    user.ok("! grep -rE 'made-up-secret|AKIAMADEUP' .");
    user.ok("test $(stat -c %a .local/state/sgtui/*/runs/1.jsonl) = 600");
    user.ok("sgtui undo --apply --yes");
    assert!(user.rules("INC-42").is_empty());
}

#[test]
fn one_protocol_has_many_spellings() {
    let user = User::of_stand_in();
    for (group, rule) in [
        ("vpn", "out -1 0.0.0.0/0"),
        ("vpn", "out any 0.0.0.0/0"),
        ("vpn", "out ALL 0.0.0.0/0"),
        ("endpoints", "in 6 443 10.0.0.0/16"),
        ("Endpoints", "in TCP 443 10.0.0.0/16"),
    ] {
        user.ok(&format!("sgtui add {group} '{rule}' --apply --yes")).says("already there");
    }
    assert!(user.writes().is_empty());
}

#[test]
fn incomplete_rules_are_refused_and_nothing_staged_is_lost() {
    let user = User::of_stand_in();
    user.ok("sgtui add vpn 'in ssh 10.0.0.1'");
    let all_traffic = user.rule_id("group:vpn dir:out");
    for (command, cause) in [
        ("add 'in tcp 22 10.0.0.0/8'", "group is missing"),
        ("add vpn 'in ssh 10.0.0.2' 'in tcp 22'", "peer is missing"),
        ("add vpn 'in tcp 192.0.2.2/32'", "tcp needs ports"),
        (&format!("edit {all_traffic} 'out tcp 0.0.0.0/0'"), "tcp needs ports"),
        ("add default 'in ssh 10.0.0.1'", "2 groups are called default. Give one of prod/default (sg-"),
        ("add bastian 'in ssh 10.0.0.1'", "did you mean bastion?"),
        ("add app 'in rdp 0.0.0.0/0' --apply --yes", "--accept-risk"),
        ("remove launch-wizard-3 'in ssh ::/0'", "allowed by the wider rule \"in tcp 0-1024 ::/0\""),
        ("list prot:tcp", "Did you mean proto:tcp?"),
    ] {
        user.sh(&format!("sgtui {command}")).exits(3).says(cause);
    }
    user.sh("sgtui add vpn 'in ssh 10.0.0.2' --yes").exits(2);
    assert_eq!(user.rules("is:staged"), ["in tcp 22 22 10.0.0.1/32"]);
    assert_eq!(user.writes().len(), 0);
}

#[test]
fn applying_alone_leaves_old_experiments_and_stages_what_did_not_land() {
    let user = User::of_stand_in();
    user.ok("sgtui add vpn 'in tcp 1 10.0.0.1'");
    user.inject("write", "do-nothing", 1);
    user.sh("sgtui remove bastion 'in ssh 0.0.0.0/0' --apply --yes").exits(4).says("Not confirmed");
    assert_eq!(user.rules("is:staged").len(), 2);
    assert_eq!(user.writes().len(), 1);
    user.ok(&format!("sgtui apply --yes --only {}", user.rule_id("group:bastion is:world dir:in")));
    user.ok("sgtui discard").says("Unstaged 1 edit");
}

#[test]
fn a_conflict_exits_3_until_it_is_resolved() {
    for (side, port) in [("mine", 501), ("theirs", 502)] {
        let user = User::of_stand_in();
        let rule = user.rule_id("IKE");
        user.ok(&format!("sgtui edit {rule} 'in udp 501 198.51.100.200'"));
        user.colleague().ok(&format!("sgtui edit {rule} 'in udp 502 198.51.100.200' --apply --yes"));
        user.sh("sgtui apply --yes").exits(3).says("theirs: in udp 502");
        user.ok(&format!("sgtui resolve --{side} && sgtui apply --yes"));
        assert_eq!(user.rules("IKE"), [format!("in udp {port} {port} 198.51.100.200/32 IKE")]);
    }
}

#[test]
fn expire_removes_only_overdue_rules_from_cron() {
    let user = User::of_stand_in();
    user.configure("expire_in_background = false");
    user.ok("sgtui add billing-jobs 'in ssh 10.0.0.1' --for 3s --apply --yes && sleep 3");
    user.ok("sgtui expire --yes").says("empties-direction");
    assert_eq!(user.rules("tag:sgtui:expires"), ["in udp 51820 51820 203.0.113.41/32 INC-41"]);
}

#[test]
fn commands_side_by_side_lose_no_edit() {
    let user = User::of_stand_in();
    user.ok("for port in $(seq 8); do sgtui add vpn \"in tcp $port 10.0.0.1\" & done; wait");
    assert_eq!(user.rules("is:staged").len(), 8);
}

#[test]
fn failures_to_connect_give_one_message_with_the_fix() {
    let user = User::of_stand_in();
    let profile = "[profile sso]\nsso_session = corp\nsso_account_id = 111122223333\nsso_role_name = r\n";
    let session = "[sso-session corp]\nsso_region = eu-west-1\nsso_start_url = http://127.0.0.1:9\n";
    user.save(".aws/config", &format!("{profile}{session}"));
    let assert_fails = |arguments: &[&str], unset: &[&str], fix: &str| {
        let mut command = user.command(SGTUI, arguments);
        for name in unset {
            command.env_remove(name);
        }
        let ran = finish(&mut command).exits(1).says(fix);
        assert_eq!(ran.err.lines().count(), 1, "{}", ran.err);
    };
    assert_fails(
        &["list"],
        &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
        "no AWS credentials were found; run: aws login",
    );
    assert_fails(&["list"], &["AWS_DEFAULT_REGION"], "pass --region");
    assert_fails(&["list", "--profile", "sso"], &[], "run: aws sso login --profile sso");
    assert_fails(&["list", "--profile", "ssso"], &[], "did you mean sso?");
    assert_fails(&["list", "--endpoint-url", "http://127.0.0.1:9"], &[], "cannot reach http://127.0.0.1:9");
    user.inject("DescribeSecurityGroupRules", "deny", 1);
    assert_fails(&["list"], &[], "not allowed to call DescribeSecurityGroupRules");
}

#[test]
fn the_config_can_make_an_account_read_only() {
    let user = User::of_stand_in();
    user.configure("[account.111122223333]\nread_only = true");
    user.ok("sgtui add vpn 'in ssh 10.0.0.1' && sgtui plan").says("Action=Authorize");
    user.sh("sgtui apply --yes").exits(3).says("read-only");
    assert!(user.writes().is_empty());
}

#[test]
fn a_search_of_all_regions_works_read_only_and_fails_if_one_is_denied() {
    let user = User::of_stand_in();
    let groups = user.ok("sgtui --read-only groups is:risky port:5432 --all-regions --output json").rows();
    let regions: Vec<_> = groups.iter().map(|group| group["region"].clone()).collect();
    assert_eq!(regions, ["us-east-1"]);
    user.inject("DescribeSecurityGroups", "deny", 1);
    user.sh("sgtui list --all-regions").exits(1).says("was not searched");
}

#[test]
fn audit_usage_and_reach_are_answered_read_only() {
    let user = User::of_stand_in();
    user.sh("sgtui --read-only audit --exit-code").exits(5).says("open-to-world");
    user.ok("sgtui --read-only usage web").says("load balancer storefront").says("Not checked");
    user.sh("sgtui --read-only reach bastion db-main postgres --exit-code").exits(5).says("no rule allows it");
}

#[test]
fn reach_remove_and_replace_stage_their_edits() {
    let user = User::of_stand_in();
    user.ok("sgtui reach bastion db-main postgres --fix && sgtui reach bastion db-main tcp 5432 --staged --exit-code");
    user.ok("sgtui discard && sgtui remove db-main 'in postgres 10.8.4.0/24' && sgtui plan")
        .says("through the rule \"in tcp 5432 10.8.0.0/16\"");
    user.ok("sgtui replace 192.0.2.0/26 198.51.100.0/26 port:22 --keep-old").says("3 edits staged");
}

#[test]
fn the_demo_keeps_its_state_until_reset_and_needs_no_aws_setup() {
    let user = User::at("http://127.0.0.1:9", "");
    user.ok("sgtui --demo add vpn 'in ssh 10.0.0.1 \"mine\"' --apply --yes");
    assert_eq!(user.rules("mine --demo").len(), 1);
    user.ok("sgtui --demo reset");
    assert!(user.rules("mine --demo").is_empty());
    assert_eq!(user.ok("sgtui --demo list --output json | true").err, "");
    user.ok("sgtui completions bash | bash -n && sgtui man").says("SGTUI GROUP CLONE");
}

#[test]
fn a_damaged_draft_is_kept_and_blocks_no_urgent_fix() {
    let user = User::of_stand_in();
    user.ok("sgtui add vpn 'in ssh 10.0.0.1' && echo damaged | tee .local/state/sgtui/*/draft.json");
    user.sh("sgtui plan").exits(1).says("draft.json is damaged");
    user.inject("write", "deny", 1);
    user.sh("sgtui add vpn 'in ssh 10.0.0.2' --apply --yes")
        .exits(1)
        .says("not allowed")
        .says("staged edits could not be saved");
    user.ok("sgtui add vpn 'in ssh 10.0.0.3' --apply --yes && grep -qx damaged .local/state/sgtui/*/draft.json");
}

#[test]
fn a_named_profile_wins_over_keys_in_the_environment() {
    let user = User::of_stand_in();
    user.save(
        "helper",
        r#"touch asked; echo '{"Version": 1, "AccessKeyId": "AKIAOTHER", "SecretAccessKey": "other"}'"#,
    );
    user.save(".aws/config", "[profile helped]\ncredential_process = sh helper\nregion = us-east-1");
    user.ok(
        "sgtui groups && ! test -e asked && unset AWS_DEFAULT_REGION && sgtui groups --profile helped && test -e asked",
    )
    .says("db-replica");
}

#[test]
fn version_1_of_the_demo_account_and_the_last_account_open() {
    let user = User::of_stand_in();
    user.save(".local/state/sgtui/demo/account.json", include_str!("../fixtures/v1/demo-account.json"));
    assert_eq!(user.rules("--demo"), ["in tcp 22 22 192.0.2.7/32 laptop"]);

    // Only a remembered account can show in the header while nothing answers.
    user.save("last.json", include_str!("../fixtures/v1/last-account.json"));
    user.ok("sgtui plan && cp last.json .local/state/sgtui/accounts/*.json");
    user.inject("any", "hang-before", 1000);
    user.in_terminal(&[]).step("", "444455556666 (unverified)").step("q", "").exit_code();
}

#[test]
fn without_sts_the_same_draft_opens_and_is_labelled_unverified() {
    let user = User::of_stand_in();
    user.ok("sgtui add vpn 'in ssh 10.0.0.1'");
    user.inject("GetCallerIdentity", "deny", 9);
    user.ok("sgtui plan").says("111122223333 (unverified)").says("1 to add");
}

#[test]
fn a_refused_undo_leaves_staged_work_alone() {
    let user = User::of_stand_in();
    user.inject("Revoke", "expire-credentials", 1);
    user.sh(&format!("sgtui edit {} 'in udp 500 app' --apply --yes", user.rule_id("IKE"))).exits(4);
    let draft = || user.ok("cat .local/state/sgtui/*/draft.json").out;
    let before = draft();
    for refused in ["--read-only undo --apply --yes", "undo --apply", "undo --apply --yes --expect 00"] {
        user.sh(&format!("sgtui {refused}")).exits(3);
        assert_eq!(draft(), before);
        assert_eq!(user.rules("is:staged").len(), 1);
    }
}

#[test]
fn a_clone_and_its_rules_go_under_one_digest() {
    let user = User::of_stand_in();
    let plan = user.ok("sgtui group clone db-main copy >/dev/null && sgtui plan --output json").json();
    user.ok(&format!("sgtui apply --yes --expect {}", plan["digest"]));
    assert_eq!(user.rules("group:copy"), user.rules("group:db-main"));
    assert_eq!(user.writes().len(), plan["calls"].as_array().unwrap().len());
}

#[test]
fn a_new_group_whose_rules_are_denied_is_partly_applied() {
    let user = User::of_stand_in();
    user.inject("Authorize", "deny", 1);
    user.sh("sgtui group clone db-main copy --apply --yes").exits(4).says("partly applied");
    user.ok("sgtui apply --yes");
    assert_eq!(user.rules("group:copy"), user.rules("group:db-main"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_review_that_cannot_be_written_sends_nothing() {
    let user = User::of_stand_in();
    for redirections in ["--output json >/dev/full 2>&1", "--output csv 2>/dev/full", ">/dev/full"] {
        user.sh(&format!("sgtui add vpn 'in ssh 10.0.0.1' --apply --yes {redirections}")).exits(1);
    }
    assert!(user.writes().is_empty());
}

#[test]
fn a_read_that_lags_behind_a_run_makes_its_undo_exit_4() {
    let user = User::of_stand_in();
    user.inject("write", json!({"stale-reads": 1000}), 1);
    user.sh("sgtui remove bastion 'in ssh 0.0.0.0/0' --apply --yes").exits(4);
    user.sh("sgtui undo --apply --yes").exits(4).says("AWS does not show yet what run 1 did to bastion");
}

#[test]
fn without_sts_any_owner_that_is_read_only_makes_the_session_so() {
    let user = User::of_stand_in();
    let groups = user.ok("sgtui groups --output json").rows();
    let mut owners = groups.iter().map(|group| group["owner_id"].as_str().unwrap());
    let other = owners.find(|owner| *owner != "111122223333");
    user.configure(&format!("[account.{}]\nread_only = true", other.unwrap()));
    user.ok("sgtui add vpn 'in ssh 10.0.0.1' --apply --yes");
    user.inject("GetCallerIdentity", "deny", 9);
    user.sh("sgtui add vpn 'in ssh 10.0.0.2' --apply --yes").exits(3).says("marks as read-only");
}

#[test]
fn a_profile_whose_keys_are_not_used_lends_its_read_only_but_not_its_label() {
    let user = User::of_stand_in();
    user.save(".aws/config", "[profile staging]\n[profile locked]");
    user.configure("[profile.staging]\nlabel = 'STAGING'\n[profile.locked]\nread_only = true");
    let add = |profile: &str| user.sh(&format!("AWS_PROFILE={profile} sgtui add vpn 'in ssh 10.0.0.1' --apply --yes"));
    add("locked").exits(3).says("read-only");
    add("staging").exits(0).says("Target: account 111122223333");
}

fn with_unfinished_version_1_runs() -> User {
    let user = User::at("http://127.0.0.1:9", "eu-west-1");
    user.ok(&format!("mkdir -p .local/state/sgtui && cp -r '{FIXTURES}/v1-unfinished' .local/state/sgtui/demo"));
    user
}

#[test]
fn a_version_1_run_that_waits_is_reverted_or_kept_and_undone() {
    for commands in
        ["sgtui --demo confirm 1 --revert", "sgtui --demo confirm && sgtui --demo undo 1 --apply --yes --accept-risk"]
    {
        let user = with_unfinished_version_1_runs();
        user.ok(commands);
        assert_eq!(user.rules("--demo group:bastion"), ["in tcp 22 22 192.0.2.7/32 laptop"]);
    }
}

#[test]
fn a_version_1_run_that_is_open_is_recovered_finished_and_undone() {
    let user = with_unfinished_version_1_runs();
    user.ok("sgtui --demo apply --yes").says("Run 2 was interrupted").says("1. applied");
    assert_eq!(user.rules("--demo group:copy"), ["in tcp 443 443 10.0.0.0/8 internal"]);
    user.ok("sgtui --demo undo 3 --apply --yes && sgtui --demo undo 2 --apply --yes");
    assert_eq!(user.ok("sgtui --demo groups --output json").rows().len(), 1);
}

#[test]
fn the_edits_of_a_version_1_draft_are_named_by_the_start_of_their_ids() {
    let user = with_unfinished_version_1_runs();
    let plan = user.ok("rm -r .local/state/sgtui/demo/*/runs && sgtui --demo plan --output json").json();
    let short_id = |index: usize| plan["changes"][index]["id"].as_str().unwrap()[..7].to_owned();
    user.ok(&format!("sgtui --demo discard {}", short_id(2))).says("Unstaged 1 edit. Still staged: 2");
}

fn with_the_files_of(release: &str) -> User {
    let user = User::at("http://127.0.0.1:9", "eu-west-1");
    user.ok(&format!("cp -r '{FIXTURES}/{release}/.' . && mkdir -p .local/state/sgtui && mv demo .local/state/sgtui"));
    user
}

#[test]
fn the_files_with_marks_and_authors_open_whole() {
    let user = with_the_files_of("v5");
    user.ok("sgtui --demo status").says("INC-1").says("INC-2");
    user.sh("sgtui --demo plan").says("198.51.100.67/32").says("until 2027-01-02T04:17:29Z");
    user.ok("sgtui --demo plan -f change.json").says("handed over").says("dana");
    user.ok("sgtui --demo history 3").says("reverted");
    user.ok("sgtui --demo release storefront-1 --apply --yes").says("-> app");
    user.ok("sgtui --demo unblock 198.51.100.66 --apply --yes").says("DeleteTags");
}

#[test]
fn a_run_that_overrode_a_policy_opens_whole() {
    let user = with_the_files_of("v6");
    user.ok("sgtui --demo history 1").says("overridden: the VPN is down").says("no ssh");
    user.ok("sgtui --demo undo 1 --apply --yes").says("RevokeSecurityGroupIngress");
}

#[test]
fn a_snapshot_with_routes_and_load_balancers_opens_whole() {
    let user = with_the_files_of("v5");
    user.ok("sgtui --snapshot snapshot.json reach internet storefront https --exit-code").says("storefront-1");
    user.ok("sgtui --snapshot snapshot.json reach grafana db:shop-db postgres").says("peering connection pcx-0a0001");
}

#[test]
fn the_files_of_the_fourth_release_open_whole() {
    let user = with_the_files_of("v4");
    let changes = |line: &str| user.ok(&format!("sgtui --demo plan {line} --output json")).json()["changes"].clone();
    let only_change = |line: &str| {
        let changes = changes(line);
        assert_eq!(changes.as_array().unwrap().len(), 1, "{changes}");
        format!("{} {}", changes[0]["id"].as_str().unwrap(), changes[0]["after"].as_str().unwrap())
    };
    assert_eq!(only_change(""), "efb56765452f4 in tcp 8446 10.4.0.0/16 \"by hand\"");
    assert_eq!(only_change("-f change.json"), "e7caba31af9a9 in tcp 8445 10.3.0.0/16 \"handed over\"");
    user.ok("sgtui --demo plan")
        .says("1 edit that run 2 did not send: e5783d74d4cac")
        .says("1 edit that you handed over in a change file: e7caba31af9a9");

    user.ok("sgtui --demo plan --only e5783d7").says("--confirm 5m");
    user.ok("sgtui --demo undo 1 --apply --yes --accept-risk").says("10.1.0.0/16");
    user.sh("sgtui --demo apply --only e5783d7 --yes --confirm 1s").exits(4);
    assert_eq!(user.ok("sgtui --demo history 4 --output json").json()["reason"], "INC-2");
}

#[test]
fn the_files_of_the_third_release_open_whole() {
    let user = with_the_files_of("v3");
    user.ok("sgtui --demo flows rules group:vpn port:500 dir:in").says("used").says("8d up to 2026-01-08 23:00");
    let calls = |line: &str| user.ok(&format!("sgtui --demo plan {line} --output json")).json()["calls"].clone();
    assert_eq!(calls("").as_array().unwrap().len(), 2);
    assert_eq!(calls(""), calls("-f change.json"));
    user.ok("sgtui --demo diff snapshot.json --exit-code");
    user.ok("sgtui --demo plan -f rules.toml --exit-code");
}

#[test]
fn the_files_of_the_second_release_open_whole() {
    let user = with_the_files_of("v2");
    user.ok("sgtui --demo flows rules group:vpn dir:in")
        .says("used")
        .says("did not count their hours; load them again");
    user.ok("sgtui --demo flows load flows.log").says("skipped 2 records loaded before");
    assert_eq!(user.ok("sgtui --demo flows rules group:vpn port:500 dir:in --output json").json()[0]["records"], 2);
    let calls = |line: &str| user.ok(&format!("sgtui --demo plan {line} --output json")).json()["calls"].clone();
    assert_eq!(calls("").as_array().unwrap().len(), 2);
    assert_eq!(calls(""), calls("-f change.json"));
    user.ok("sgtui --demo diff snapshot.json --exit-code");
    user.ok("sgtui --demo undo 1 --apply --yes").says("203.0.113.8");
    user.ok("sgtui --demo undo f1 --regions eu-west-1 --apply --yes").says("203.0.113.99");
}

#[test]
fn an_audit_whose_query_is_probably_a_mistake_does_not_pass() {
    let user = User::of_stand_in();
    for query in ["tcp/22", "open-to-world", "port:22 bastoin", "tag:env=prd"] {
        user.sh(&format!("sgtui audit {query} --exit-code")).exits(3).says("no rule or group matches");
    }
    for query in ["port:22 port:3389", "ssh rdp", "port:22 3389", "bastion windows-admin", "0.0.0.0/0 ::/0"] {
        user.sh(&format!("sgtui audit {query} --exit-code")).exits(3).says("put OR between them");
    }
    for (word, term) in [("ingress", "dir:in"), ("in", "dir:in"), ("public", "is:world")] {
        user.sh(&format!("sgtui audit port:22 {word} --exit-code")).exits(3).says(term);
    }
}

#[test]
fn a_group_whose_name_starts_like_a_rule_id_is_taken_for_a_group() {
    let user = User::of_stand_in();
    user.ok("sgtui group create sgr-web --vpc prod --apply --yes");
    user.ok("sgtui group tag sgr-web Team=shop").says("1 edit staged");
    user.ok("sgtui remove sgr-web 'out all 0.0.0.0/0'").says("2 edits staged");
}

#[test]
fn a_clone_leaves_out_a_rule_whose_peer_is_gone() {
    let user = User::of_stand_in();
    user.ok("sgtui group clone cache cache-2 --apply --yes").says("The copy leaves out in tcp 6379 sg-0dead");
}

#[test]
fn a_tag_does_not_cancel_the_staged_removal_of_its_rule() {
    let user = User::of_stand_in();
    let id = user.rule_id("group:bastion dir:in port:22 peer:0.0.0.0/0");
    user.ok(&format!("sgtui remove {id}"));
    user.sh(&format!("sgtui edit {id} --tag owner=jane")).exits(3).says("is staged to be removed");
    user.ok("sgtui plan").says("1 to remove");
}

#[test]
fn the_advice_after_a_failed_run_finishes_that_run_and_nothing_else() {
    let user = User::of_stand_in();
    user.ok("sgtui add vpn 'in https 10.9.1.1'");
    user.inject("write", "deny", 1);
    user.sh("sgtui add vpn 'in https 10.9.1.2' --apply --yes").exits(1).says("To finish, run apply --only run:1");
    user.ok("sgtui apply --only run:1 --yes");
    assert_eq!(user.rules("group:vpn peer:10.9.1.2").len(), 1);
    assert_eq!(user.rules("group:vpn peer:10.9.1.1").len(), 0);
}
