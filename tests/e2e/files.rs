//! Rules files, spreadsheets, snapshots and exports.

use crate::support::User;

/// A rules file for the group `vpn`.
fn file(mode: &str, rules: &str) -> String {
    format!("version = 1\n[[group]]\nname = \"vpn\"\nmode = \"{mode}\"\nrules = [{rules}]\n")
}

/// A rule line in shell quotes, whose description is made of signs that a spreadsheet or a shell could misread.
fn random_rule(number: usize, rng: &mut fastrand::Rng) -> String {
    let kinds = ["all", "tcp all", "udp 53", "tcp 1-9", "icmp all", "icmp 8", "icmp 3/4", "icmpv6 all", "esp"];
    let traffic = rng.choice(kinds).unwrap();
    let peer = if rng.bool() { format!("10.9.{number}.0/24") } else { format!("2001:db8:{number}::/48") };
    let mut description = String::new();
    for _ in 0..rng.usize(..5) {
        description.push(char::from(*rng.choice(b"=+-@,;1a $(){}#").unwrap()));
    }
    let direction = rng.choice(["in", "out"]).unwrap();
    format!("'{direction} {traffic} {peer} \"{description}\"'")
}

/// No description, which is the cell after the peer, may start as a spreadsheet's formula does.
fn assert_has_no_formula(csv: &str) {
    let csv = csv.replace(",-1", "");
    for formula in [",=", ",+", ",@", ",\"=", ",\"+", ",\"-", ",\"@"] {
        assert!(!csv.contains(&format!("/24{formula}")), "{formula}");
    }
}

#[test]
fn two_owners_of_one_group_are_an_error_and_additive_entries_merge() {
    let user = User::of_stand_in();
    user.save("exact.toml", &file("exact", "'in udp 500 198.51.100.200', 'out all 0.0.0.0/0'"));
    user.save("a.toml", &file("additive", "'in ssh 10.0.0.1', 'in udp 500 198.51.100.200'"));
    user.save("b.toml", &file("additive", "'in ssh 10.0.0.1 \"b\"', 'in ssh 10.0.0.1 \"b\"'"));
    user.save("c.toml", &file("additive", "'in ssh 10.0.0.1 \"c\"'"));
    user.sh("sgtui import a.toml exact.toml").exits(3).says("exact.toml:2: vpn is also listed at a.toml:2");
    user.sh("sgtui import b.toml c.toml")
        .exits(3)
        .says("c.toml:5: in tcp 22 10.0.0.1/32 has the description \"c\" here and \"b\" at b.toml:5");
    assert!(user.rules("is:staged").is_empty());

    user.ok("for round in 1 2; do sgtui apply -f a.toml -f - --yes <b.toml; done");
    assert_eq!(user.writes().len(), 1);
    assert_eq!(user.rules("group:vpn")[..2], ["in tcp 22 22 10.0.0.1/32 b", "in udp 500 500 198.51.100.200/32 IKE"]);
    user.sh("sgtui plan -f exact.toml --exit-code").exits(5);
    user.sh("sgtui apply -f exact.toml --yes").exits(3).says("mass-removal");
    user.ok("sgtui apply -f exact.toml --yes --accept-risk && sgtui plan -f exact.toml --exit-code");
    assert_eq!(user.rules("group:vpn"), ["in udp 500 500 198.51.100.200/32", "out all 0.0.0.0/0"]);
}

#[test]
fn exports_of_random_rules_plan_nothing_and_rebuild_the_rules() {
    let user = User::of_stand_in();
    let mut rng = fastrand::Rng::with_seed(5);
    for group in ["cache", "endpoints", "vpn"] {
        let lines: Vec<String> = (0..40).map(|number| random_rule(number, &mut rng)).collect();
        user.ok(&format!("sgtui add {group} {} --apply --yes", lines.join(" ")));
    }
    for flags in ["", "--exact", "--output csv"] {
        let text = user.ok(&format!("sgtui export {flags} | tee file")).out;
        if flags.contains("csv") {
            assert_has_no_formula(&text);
        }
        user.ok("sgtui plan -f file --exit-code");
        let fresh = User::of_stand_in();
        fresh.save("file", &text);
        fresh.ok("sgtui apply -f file --yes && sgtui apply -f file --yes").says("Nothing to do");
        assert_eq!(fresh.rules(""), user.rules(""));
    }
}

#[test]
fn a_snapshot_answers_offline_and_restores_a_difference() {
    let user = User::of_stand_in();
    let before = user.rules("");
    user.ok("sgtui snapshot old.json && sgtui diff old.json --exit-code");
    user.ok("sgtui remove vpn 'in esp 198.51.100.200' && sgtui add web 'in ssh app'");
    user.ok("sgtui apply --yes && sgtui snapshot new.json");
    let offline =
        |command: &str| user.sh(&format!("unset ${{!AWS_@}}; export AWS_EC2_METADATA_DISABLED=true; sgtui {command}"));
    offline("diff old.json new.json --exit-code")
        .exits(5)
        .says("vpn    - in proto 50 198.51.100.200/32 \"IPsec\"")
        .says("web    + in tcp 22 app");
    for command in ["list is:risky", "usage app", "reach app db-main postgres", "exposed"] {
        assert_eq!(
            offline(&format!("--snapshot new.json {command}")).exits(0).out,
            user.ok(&format!("sgtui {command}")).out
        );
    }
    offline("--snapshot old.json audit").exits(0).says("unused-group");
    offline("--snapshot old.json add web 'in ssh app' --apply --yes").exits(3).says("read-only");
    user.ok("sgtui diff old.json --restore && sgtui apply --yes");
    assert_eq!(user.rules(""), before);
}

#[test]
fn users_text_stays_text_in_a_terminal() {
    let user = User::of_stand_in();
    let listing = r#"{"SecurityGroups": [
        {"GroupId": "sg-0123abcd", "GroupName": "a\u001b[2J\u009b", "Description": "=1+1", "IpPermissions": []}
    ]}"#;
    user.save("odd.json", listing);
    for format in ["table", "json", "csv"] {
        let ran = user.ok(&format!("sgtui --snapshot odd.json groups --output {format}"));
        assert!(!ran.out.contains(['\x1b', '\u{9b}']));
    }
    user.ok("sgtui --snapshot odd.json groups --output csv").says(",'=1+1,");
}

#[test]
#[ignore = "needs terraform: run tests/run"]
fn the_terraform_export_is_formatted_and_interpolates_nothing() {
    let user = User::of_stand_in();
    user.ok(r#"sgtui add vpn 'in ssh 10.0.0.1 "${x} $${y} $(z)"' --apply --yes && sgtui export --terraform --style resources >main.tf"#);
    user.ok("export CHECKPOINT_DISABLE=1; terraform fmt -check main.tf && grep -q '^import {' main.tf");
    user.ok(r#"mkdir empty; grep -F '(z)' main.tf | cut -d= -f2 | (cd empty; CHECKPOINT_DISABLE=1 terraform console)"#)
        .says(r#""${x} $${y} $(z)""#);
}

#[test]
fn what_a_file_does_not_know_or_contradicts_changes_nothing() {
    let user = User::of_stand_in();
    let id = user.ok("sgtui groups group:vpn --output json").json()[0]["group_id"].clone();
    user.save("old.json", &format!(r#"{{"SecurityGroups": [{{"GroupId": {id}, "IpPermissions": []}}]}}"#));
    user.ok("sgtui diff old.json --restore").says("only one direction").says("Nothing new was staged");
    user.sh("sgtui --snapshot old.json export --exact").exits(3);
    let copied = format!("version = 1\n[[group]]\nid = {id}\nname = \"web\"\nmode = \"exact\"\nrules = []");
    user.save("copied.toml", &copied);
    user.sh("sgtui import copied.toml").exits(3).says("is called vpn, not web");
}

#[test]
fn an_exact_export_has_the_temporary_rules_that_the_query_did_not_match() {
    let exported = User::of_stand_in().ok("sgtui export group:bastion port:22 dir:in --exact");
    assert_eq!(exported.out.matches("expires = ").count(), 2);
}

#[test]
fn an_export_does_not_bring_an_expired_rule_back() {
    let user = User::of_stand_in();
    user.ok("sgtui export group:bastion --exact >b.toml && sgtui plan -f b.toml --exit-code && sgtui expire --yes");
    user.ok("sgtui plan -f b.toml --exit-code").says("so it is not added");
    user.ok("sgtui export group:bastion --terraform").says("# Temporary, and left out: in udp 51820");
}

#[test]
fn a_line_without_an_expiry_makes_a_temporary_rule_permanent() {
    let user = User::of_stand_in();
    user.ok("sgtui add vpn 'in https 10.9.1.9' --for 2h --apply --yes");
    user.save("r.toml", "version = 1\n[[group]]\nname = 'vpn'\nrules = ['in https 10.9.1.9']\n");
    user.sh("sgtui plan -f r.toml --exit-code").exits(5);
    user.ok("sgtui apply -f r.toml --yes && sgtui plan -f r.toml --exit-code");
    assert_eq!(user.rules("group:vpn peer:10.9.1.9 !is:temporary").len(), 1);
}

#[test]
fn a_line_keeps_a_followed_rule_when_its_source_drops_it() {
    let user = User::of_stand_in();
    let follow = "sgtui follow vpn 'in https' ranges.txt --apply --yes --accept-risk";
    user.ok(&format!("echo 10.9.1.9 10.9.2.9 >ranges.txt && {follow}"));
    user.save("r.toml", "version = 1\n[[group]]\nname = 'vpn'\nrules = ['in https 10.9.1.9']\n");
    user.ok(&format!("sgtui apply -f r.toml --yes && echo 10.9.2.9 >ranges.txt && {follow}"));
    assert_eq!(user.rules("group:vpn peer:10.9.1.9").len(), 1);
}

#[test]
fn an_export_of_followed_rules_shows_no_drift() {
    let user = User::of_stand_in();
    user.ok("echo 10.9.1.9 >ranges.txt && sgtui follow vpn 'in https' ranges.txt --apply --yes");
    user.ok("sgtui export group:vpn --exact >r.toml && sgtui plan -f r.toml --exit-code");
}
