//! No false all-clear: what was not read, or is not there, never passes for clean.

use crate::support::User;

const ALL_BUT_DANGER: &str = "--ignore acl-admin-ports --ignore overdue --ignore wide-range --ignore stale-reference --ignore nearly-full \
    --ignore default-group-rules --ignore covered --ignore unused-group --ignore no-description";

/// The AWS CLI's listing of one group with these `permissions`. `more` holds further fields of the whole listing.
fn listing(permissions: &str, more: &str) -> String {
    format!(r#"{{"SecurityGroups": [{{"GroupId": "sg-0123abcd", "GroupName": "web", {permissions}}}]{more}}}"#)
}

#[test]
fn a_file_without_rules_is_neither_clean_nor_equal() {
    let user = User::of_stand_in();
    user.save("names.json", r#"[{"GroupId": "sg-0123abcd", "GroupName": "web"}]"#);
    user.save("rules.toml", "version = 1\n[[group]]\nname = 'web'\nmode = 'exact'\nrules = []");
    user.sh("sgtui --snapshot names.json audit --exit-code").exits(3).says("has no rules");
    user.sh("sgtui diff names.json").exits(3).says("has no rules");
    user.sh("sgtui --snapshot names.json plan -f rules.toml --exit-code").exits(3);
    user.ok("sgtui --snapshot names.json groups").says("web");
}

#[test]
fn a_listing_that_lacks_something_fails_the_exit_code_only_if_that_could_matter() {
    let user = User::of_stand_in();
    let of_list = |port: u16| {
        let lists = r#"[{"PrefixListId": "pl-0123abcd", "Description": "x"}]"#;
        let rule =
            format!(r#"{{"IpProtocol": "tcp", "FromPort": {port}, "ToPort": {port}, "PrefixListIds": {lists}}}"#);
        format!(r#""IpPermissionsEgress": [], "IpPermissions": [{rule}]"#)
    };
    let two_peers = r#", "SecurityGroupRules": [{"GroupId": "sg-0123abcd", "IsEgress": false, "IpProtocol": "-1",
        "CidrIpv4": "10.0.0.0/24", "CidrIpv6": "::/0", "Description": "x"}]"#;
    let unknown_field = r#""IpPermissionsEgress": [], "IpPermissions": [{"IpProtocol": "-1", "Cidrs": ["0.0.0.0/0"]}]"#;
    let empty = r#""IpPermissions": [], "IpPermissionsEgress": []"#;
    for (text, audit_code, diff_code) in [
        (listing(empty, ""), 0, 0),
        (listing(&of_list(443), ""), 0, 3),
        (listing(&of_list(22), ""), 3, 3),
        (listing(empty, r#", "NextToken": "more""#), 3, 3),
        (listing(r#""IpPermissionsEgress": []"#, ""), 3, 3),
        (listing(r#""IpPermissionsEgress": []"#, r#", "SecurityGroupRules": []"#), 3, 3),
        (listing(&of_list(22), "") + &listing(empty, ""), 3, 3),
        (listing(empty, two_peers), 5, 0),
        (listing(unknown_field, ""), 3, 3),
        (listing(r#""IpPermissionsEgress": [], "IpPermissions": [{"IpProtocol": "-1"}]"#, ""), 5, 0),
    ] {
        user.save("cli.json", &text);
        assert_eq!(user.sh("sgtui --snapshot cli.json audit --exit-code").code, audit_code, "{text}");
        assert_eq!(user.sh("sgtui diff cli.json cli.json --exit-code").code, diff_code, "{text}");
    }
}

#[test]
fn a_group_that_a_listing_lacks_keeps_diff_from_passing() {
    let user = User::of_stand_in();
    let old = listing(r#""IpPermissions": [], "IpPermissionsEgress": []"#, "");
    user.save("old.json", &old);
    user.save("new.json", &(old.replace("0123abcd", "0123abce").replace("web", "fresh") + &old));
    user.sh("sgtui diff old.json new.json --exit-code").exits(3).says("fresh");
}

#[test]
fn a_filtered_list_of_rules_hides_none_that_the_groups_listing_shows() {
    let user = User::of_stand_in();
    let open =
        r#""IpPermissionsEgress": [], "IpPermissions": [{"IpProtocol": "-1", "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}]"#;
    let rules = r#"{"SecurityGroupRules": [{"GroupId": "sg-0123abcd", "IsEgress": true, "IpProtocol": "-1", "CidrIpv4": "0.0.0.0/0"}]}"#;
    user.save("cli.json", &(listing(open, "") + rules));
    user.sh("sgtui --snapshot cli.json audit --exit-code").exits(5).says("open-to-world");
}

#[test]
fn entries_that_are_throttled_are_read_again_or_fail_the_exit_code() {
    let user = User::of_stand_in();
    user.ok("sgtui remove bastion 'in ssh 0.0.0.0/0' && sgtui remove launch-wizard-3 'in tcp 0-1024 ::/0'");
    user.ok("sgtui apply --yes");
    let audit = format!("sgtui audit --exit-code {ALL_BUT_DANGER}");
    user.inject("GetManagedPrefixListEntries", "throttle", 3);
    user.sh(&audit).exits(5).says("windows-admin");
    user.inject("GetManagedPrefixListEntries", "throttle", 999);
    user.sh(&audit).exits(1).says("nothing was found, but the entries of pl-");
}

#[test]
fn an_entry_that_joins_a_list_in_use_is_a_difference() {
    let user = User::of_stand_in();
    user.ok(r#"sgtui snapshot - | sed 's|\["0.0.0.0/0",|[|' >before.json"#);
    user.sh("sgtui diff before.json --exit-code").exits(5).says("vendor-support  + entry 0.0.0.0/0");
    assert_eq!(user.ok("sgtui diff before.json --output json").json()[0]["kind"], "add_entry");
}

#[test]
fn a_name_that_matches_nothing_is_a_note_in_a_list_and_refuses_an_export_or_an_edit() {
    let user = User::of_stand_in();
    for (term, cause) in [
        ("vpc:prdo", "did you mean prod?"),
        ("'!group:bastoin'", "did you mean bastion?"),
        ("peer:nosuch", "nosuch"),
        ("i-0123456789abcdef0", "not found"),
    ] {
        user.ok(&format!("sgtui list {term}")).says(cause);
        user.sh(&format!("sgtui export {term} --exact")).exits(3).says(cause);
        user.sh(&format!("sgtui replace 192.0.2.0/26 192.0.2.64/26 {term}")).exits(3).says(cause);
    }
    assert!(!user.ok("sgtui list group:web vpc:staging").err.contains("is called"));
    user.sh("sgtui export tag:env=nosuch").exits(3).says("no rules match");
    user.sh("echo 'version = 1' >empty.toml && sgtui plan -f empty.toml --exit-code").exits(3).says("no group");
}

#[test]
fn an_edit_by_a_query_on_what_could_not_be_read_is_refused() {
    let user = User::of_stand_in();
    user.inject("DescribeSecurityGroupReferences", "deny", 99);
    user.sh("sgtui replace 192.0.2.0/26 192.0.2.64/26 '!is:unused'").exits(3).says("could not read them");
}

#[test]
fn an_export_of_staged_rules_shows_them_as_they_will_be() {
    let user = User::of_stand_in();
    user.ok(&format!("sgtui add vpn 'in tcp 1 10.0.0.1' && sgtui edit {} 'in udp 501 10.0.0.2'", user.rule_id("IKE")));
    user.ok(&format!("sgtui remove {}", user.rule_id("IPsec")));
    let export = user.ok("sgtui export is:staged").says("  'in tcp 1 10.0.0.1/32',").says("  'in udp 501 10.0.0.2/32");
    export.says("# staged to go: in proto 50");
}

#[test]
fn text_that_could_steer_a_terminal_is_escaped_and_reads_back() {
    let user = User::of_stand_in();
    let rule = r#""IpPermissionsEgress": [], "IpPermissions": [{"IpProtocol": "-1", "IpRanges": [{"CidrIp": "10.0.0.0/8", "Description": "a\u009bb\u202ec"}]}]"#;
    user.save("cli.json", &listing(rule, "").replace("web", r"w\u009b\u202eb"));
    for command in ["export", "export --terraform", "snapshot -", "list --output csv"] {
        let ran = user.ok(&format!("sgtui --snapshot cli.json {command}"));
        assert!(!ran.out.contains(['\u{9b}', '\u{202e}']), "{command}");
    }
    user.ok("sgtui --snapshot cli.json export --exact >r.toml && sgtui --snapshot cli.json plan -f r.toml --exit-code");
}

#[test]
fn a_fix_names_the_acl_entry_in_the_way_and_an_instance_by_its_group() {
    let user = User::of_stand_in();
    user.ok("sgtui reach i-0ba5710000000001 db-main ssh --fix").says("+ in tcp 22 bastion").says("rule 90 denies");
    user.ok("sgtui apply --yes");
    user.sh("sgtui reach bastion db-main ssh --fix")
        .exits(3)
        .says("a security group rule alone will not help")
        .says("rule 90 denies");
}

#[test]
fn printed_commands_name_the_profile_that_was_used_and_no_pager() {
    let user = User::of_stand_in();
    user.save(".aws/credentials", "[default]\naws_access_key_id=A\naws_secret_access_key=s");
    user.ok("sgtui add vpn 'in ssh app'");
    user.ok("sgtui plan --script --profile default").says("--profile default").says("\nexport AWS_PAGER=\n");
    assert!(!user.ok("AWS_PROFILE=default sgtui plan --script").out.contains("--profile"));
}
