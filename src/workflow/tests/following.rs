//! Keeping rules and lists equal to a source. URLs are in the end-to-end tests.

use super::{scattered, web_in_use};
use crate::analysis::ReviewContext;
use crate::analysis::audit::audit;
use crate::model::Failure;
use crate::testing::{Rig, assert_says, noon};

/// Saves `source` as a file, and stages `follow` with these arguments and that file.
async fn follow(rig: &Rig, arguments: &str, source: impl AsRef<[u8]>) -> Result<Vec<String>, Failure> {
    let path = rig.home.path().join("ranges");
    std::fs::write(&path, source).unwrap();
    rig.say(&format!("follow {arguments} {}", path.display())).await
}

async fn peers(rig: &Rig) -> Vec<String> {
    rig.rules("web").await.iter().map(|rule| rule.split(' ').nth(3).unwrap().to_owned()).collect()
}

#[tokio::test(start_paused = true)]
async fn only_its_own_rules_follow_the_source() {
    let rig = web_in_use("", &["in https 192.0.2.1", "in https 192.0.2.9"]).await;
    for source in ["192.0.2.1 192.0.2.3 192.0.2.5", "192.0.2.5\n2001:db8::/48"] {
        follow(&rig, "web 'in https'", source).await.unwrap();
        assert!(rig.apply().await.run.is_complete());
    }
    assert_eq!(peers(&rig).await, ["192.0.2.1/32", "192.0.2.5/32", "192.0.2.9/32", "2001:db8::/48"]);
}

#[tokio::test(start_paused = true)]
async fn the_same_addresses_in_any_order_or_ranges_stage_nothing() {
    let rig = web_in_use("", &[]).await;
    follow(&rig, "web 'in https'", "192.0.2.0/25 192.0.2.128/25 198.51.100.1").await.unwrap();
    rig.apply().await;
    let notes = follow(&rig, "web in https", "198.51.100.1/32 # moved\r\n192.0.2.0/24\r\n").await.unwrap();
    assert_says(notes.concat(), "already has the addresses of the source");
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn losing_over_half_of_the_ranges_is_a_danger() {
    for (left, codes) in [(5, &[][..]), (4, &["danger mass-removal"])] {
        let rig = web_in_use("", &[]).await;
        follow(&rig, "web 'in tcp 80,443'", scattered(0, 10).join("\n")).await.unwrap();
        rig.apply().await;
        follow(&rig, "web 'in tcp 80,443'", scattered(0, left).join("\n")).await.unwrap();
        assert_eq!(rig.codes().await, codes);
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_that_names_the_world_is_a_danger_on_any_port() {
    let rig = web_in_use("", &[]).await;
    follow(&rig, "web 'in https'", "0.0.0.0/0").await.unwrap();
    assert_eq!(rig.codes().await, ["danger open-to-world"]);
}

#[tokio::test(start_paused = true)]
async fn a_bad_source_is_refused_with_its_line() {
    let rig = web_in_use("", &[]).await;
    for (flags, source, cause) in [
        ("", "# none today\n", "lists no range"),
        ("", "192.0.2.1\n\nsg-0123abcd\n", "ranges:3: sg-0123abcd is not an IP address"),
        ("", "192.0.2.1/24", "ranges:1: 192.0.2.1/24 is not the start of a network"),
        ("", "<!DOCTYPE html>", "is a web page"),
        ("", r#"{"hooks": [], "web": []}"#, "JSON with hooks, web; pick the ranges with --select"),
        ("--select '$.hook[*]'", r#"{"hooks": ["192.0.2.1"]}"#, "lists no range at $.hook[*]"),
        ("--select '$.hooks'", "{\"hooks\": [\n\"192.0.2.1\",\n\"soon\"]}", "ranges:3: soon is not an IP address"),
        ("--select '$.hooks'", "{\"hooks\": [\n\"192.0.2.1\",", "ranges:2: this is not JSON"),
        ("--select hooks", "{}", "is not a valid JSONPath"),
        ("", &scattered(0, 20_001).join("\n"), "beyond the limit of 20000 ranges"),
        ("", &scattered(0, 5000).join("\n"), "no security group can hold 5000 ranges"),
        ("", &" ".repeat(9 << 20), "larger than the limit of 8 MB"),
    ] {
        let refusal = follow(&rig, &format!("web 'in https' {flags}"), source).await.unwrap_err();
        assert_says(refusal.message, cause);
    }
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn two_selections_of_one_source_keep_their_own_rules() {
    let rig = web_in_use("", &[]).await;
    let source = r#"{"prefixes": [
        {"ip_prefix": "192.0.2.0/24", "service": "A"},
        {"ip_prefix": "198.51.100.0/24", "service": "B"}
    ]}"#;
    for service in ["A", "B"] {
        let arguments = format!(r#"web 'in https' --select '$.prefixes[?@.service=="{service}"].ip_prefix'"#);
        follow(&rig, &arguments, source).await.unwrap();
        rig.apply().await;
    }
    assert_eq!(peers(&rig).await, ["192.0.2.0/24", "198.51.100.0/24"]);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_does_not_fit_is_widened_once_and_then_left_alone() {
    let rig = web_in_use("quota = 60", &["in ssh 10.0.0.9"]).await;
    let source = scattered(0, 70).join("\n");
    follow(&rig, "web 'in https'", &source).await.unwrap();
    assert_says(rig.verdict().await, "`follow --fit 59` fits");
    follow(&rig, "web 'in https' --fit 59", &source).await.unwrap();
    assert!(rig.codes().await.iter().all(|code| code == "danger widens"));
    assert!(rig.apply().await.run.is_complete());
    follow(&rig, "web 'in https' --fit 59", &source).await.unwrap();
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_list_follows_the_ranges_of_its_family_and_keeps_other_entries() {
    let rig = web_in_use("", &[]).await;
    for source in ["203.0.113.1 203.0.113.3 2001:db8::1", "203.0.113.3 203.0.113.5"] {
        follow(&rig, "offices", source).await.unwrap();
        assert!(rig.apply().await.run.is_complete());
    }
    assert_eq!(
        rig.stand_in.truth().prefix_lists[0].entries,
        ["10.0.0.0/30", "10.0.0.6/31", "203.0.113.3/32", "203.0.113.5/32"]
    );
}

#[tokio::test(start_paused = true)]
async fn joined_ranges_do_not_hide_a_mass_removal() {
    let rig = web_in_use("quota = 60", &[]).await;
    let source: String = (0..64).map(|third| format!("100.64.{third}.0/24\n")).collect();
    follow(&rig, "web 'in https'", source).await.unwrap();
    rig.apply().await;
    follow(&rig, "web 'in https'", "100.64.0.0/24").await.unwrap();
    assert_eq!(rig.codes().await, ["danger mass-removal"]);
}

#[tokio::test(start_paused = true)]
async fn sources_whose_names_a_label_cannot_spell_keep_their_own_rules() {
    let rig = web_in_use("", &[]).await;
    for (name, address) in [("東京.txt", "192.0.2.1"), ("大阪.txt", "192.0.2.3")] {
        let path = rig.home.path().join(name);
        std::fs::write(&path, address).unwrap();
        rig.carry_out(&format!("follow web 'in https' {}", path.display())).await;
    }
    assert_eq!(peers(&rig).await, ["192.0.2.1/32", "192.0.2.3/32"]);
}

#[tokio::test(start_paused = true)]
async fn widening_counts_only_the_addresses_that_the_source_lacks() {
    let rig = web_in_use("", &[]).await;
    follow(&rig, "web 'in https' --fit 1", "192.0.2.0/25 192.0.2.128/26").await.unwrap();
    assert_says(rig.verdict().await, "lets in 64 addresses that you did not ask for");
}

#[tokio::test(start_paused = true)]
async fn a_selection_whose_work_multiplies_is_refused() {
    let rig = web_in_use("", &[]).await;
    for path in ["$..*..*..*..*..*", "$[*,*,*][*,*,*][*,*,*][*,*,*]", "$[?$[?$[*]]]"] {
        let refusal = follow(&rig, &format!("web 'in https' --select '{path}'"), "[]").await.unwrap_err();
        assert_says(refusal.message, "--select may have");
    }
}

/// Follows a file in this folder of the home into `web`'s HTTPS, and applies that.
async fn follow_in(rig: &Rig, folder: &str, source: &str) -> Result<(), Failure> {
    let path = rig.home.path().join(folder).join("ips.txt");
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, source).unwrap();
    rig.say(&format!("follow web 'in https' {}", path.display())).await?;
    assert!(rig.apply().await.run.is_complete());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_followed_rule_that_was_also_added_by_hand_stays() {
    let rig = web_in_use("", &[]).await;
    follow_in(&rig, "a", "192.0.2.1 192.0.2.3").await.unwrap();
    rig.add("web", "in https 192.0.2.3 \"mine\"").await.unwrap();
    rig.apply().await;
    follow_in(&rig, "a", "192.0.2.1").await.unwrap();
    assert_eq!(rig.rules("web").await[1], "in tcp 443 192.0.2.3/32 \"mine\"");
}

#[tokio::test(start_paused = true)]
async fn a_followed_rule_that_was_added_for_a_time_becomes_temporary_when_the_source_drops_it() {
    let rig = web_in_use("", &[]).await;
    follow_in(&rig, "a", "192.0.2.1 192.0.2.3").await.unwrap();
    rig.add_for("web", "in https 192.0.2.3", Some(60)).await.unwrap();
    rig.apply().await;
    follow_in(&rig, "a", "192.0.2.1").await.unwrap();
    let snapshot = rig.snapshot().await;
    let tags = &snapshot.find_group("web").unwrap().live_rules()[1].rule.tags;
    assert_eq!(tags.to_string(), "sgtui:expires=2100-01-01T13:00:00Z");
}

#[tokio::test(start_paused = true)]
async fn a_range_that_the_source_drops_may_be_left_to_a_temporary_rule() {
    for temporary in ["in https 192.0.2.3", "in https 192.0.2.2/31"] {
        let rig = web_in_use("", &[]).await;
        follow(&rig, "web 'in https'", "192.0.2.1 192.0.2.3").await.unwrap();
        rig.apply().await;
        rig.add_for("web", temporary, Some(60)).await.unwrap();
        rig.apply().await;
        follow(&rig, "web 'in https'", "192.0.2.1").await.unwrap();
        assert_eq!(rig.draft().await.len(), 1);
        assert_eq!(rig.codes().await, [""; 0], "{temporary}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_temporary_rule_that_a_source_wants_does_not_expire() {
    let rig = web_in_use("", &[]).await;
    rig.add_for("web", "in https 192.0.2.1", Some(1)).await.unwrap();
    rig.apply().await;
    follow_in(&rig, "a", "192.0.2.1").await.unwrap();
    rig.pass(120).await;
    assert_eq!(rig.stage(crate::engine::Intent::Expire).await.unwrap(), ["Nothing is overdue"]);
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_two_sources_want_goes_with_the_last() {
    let rig = web_in_use("", &[]).await;
    follow_in(&rig, "a", "192.0.2.1 192.0.2.3").await.unwrap();
    follow_in(&rig, "b", "192.0.2.3 192.0.2.5").await.unwrap();
    follow_in(&rig, "a", "192.0.2.1").await.unwrap();
    assert_eq!(peers(&rig).await, ["192.0.2.1/32", "192.0.2.3/32", "192.0.2.5/32"]);
    follow_in(&rig, "b", "192.0.2.5").await.unwrap();
    assert_eq!(peers(&rig).await, ["192.0.2.1/32", "192.0.2.5/32"]);
}

#[tokio::test(start_paused = true)]
async fn a_followed_entry_of_a_list_cannot_have_a_second_owner() {
    let rig = web_in_use("", &[]).await;
    follow(&rig, "roomy --name first", "203.0.113.1").await.unwrap();
    rig.apply().await;
    assert_says(rig.refusal("prefix-list add roomy 203.0.113.1").await, "because of first");
    assert_says(follow(&rig, "roomy --name second", "203.0.113.1").await.unwrap_err().message, "because of first");
}

#[tokio::test(start_paused = true)]
async fn files_of_one_name_in_two_folders_are_two_sources() {
    let rig = web_in_use("", &[]).await;
    follow_in(&rig, "payments", "192.0.2.1").await.unwrap();
    follow_in(&rig, "login", "192.0.2.3").await.unwrap();
    assert_eq!(peers(&rig).await, ["192.0.2.1/32", "192.0.2.3/32"]);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_may_have_moved_needs_a_name() {
    let rig = web_in_use("", &[]).await;
    follow_in(&rig, "old/payments", "192.0.2.1").await.unwrap();
    let moved = follow_in(&rig, "new/payments", "192.0.2.3").await;
    let renamed = follow(&rig, "web 'in https'", "192.0.2.1 192.0.2.3").await;
    assert_says(moved.unwrap_err().message, "--name 'in tcp 443 payments/ips.txt");
    assert_says(renamed.unwrap_err().message, "--name 'in tcp 443 payments/ips.txt");
}

#[tokio::test(start_paused = true)]
async fn rules_with_a_version_1_label_still_follow_their_file() {
    let rig = web_in_use("", &[]).await;
    follow(&rig, "web 'in https' --name 'in tcp 443 ips.txt'", "192.0.2.1 192.0.2.3 192.0.2.5").await.unwrap();
    rig.apply().await;
    follow_in(&rig, "a", "192.0.2.1 192.0.2.3").await.unwrap();
    follow_in(&rig, "a", "192.0.2.1").await.unwrap();
    assert_eq!(peers(&rig).await, ["192.0.2.1/32"]);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_grows_many_times_over_is_a_danger() {
    for (traffic, grown) in [("ssh", "11.0.0.0/9"), ("https", "11.0.0.0/20"), ("ssh", "10.0.0.0/9")] {
        let rig = web_in_use("", &[]).await;
        follow(&rig, &format!("web 'in {traffic}'"), "192.0.2.1").await.unwrap();
        rig.apply().await;
        follow(&rig, &format!("web 'in {traffic}'"), grown).await.unwrap();
        assert_eq!(rig.codes().await[0], "danger mass-addition", "{grown}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_followed_rule_that_is_edited_into_another_is_no_longer_the_sources() {
    let rig = web_in_use("", &[]).await;
    follow_in(&rig, "a", "192.0.2.1 192.0.2.3 192.0.2.5").await.unwrap();
    rig.change("web", "in https 192.0.2.3", Some("in https 192.0.2.9")).await.unwrap();
    rig.apply().await;
    follow_in(&rig, "a", "192.0.2.1 192.0.2.5").await.unwrap();
    assert_eq!(peers(&rig).await, ["192.0.2.1/32", "192.0.2.5/32", "192.0.2.9/32"]);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_is_given_a_name_keeps_its_rules() {
    let rig = web_in_use("", &[]).await;
    let all = "192.0.2.1 192.0.2.3 192.0.2.5";
    for (arguments, source) in [("", all), ("--name ops", all), ("--name ops", "192.0.2.1 192.0.2.3")] {
        follow(&rig, &format!("web 'in https' {arguments}"), source).await.unwrap();
        rig.apply().await;
    }
    assert_eq!(peers(&rig).await, ["192.0.2.1/32", "192.0.2.3/32"]);
}

#[tokio::test(start_paused = true)]
async fn one_name_for_other_traffic_is_refused() {
    let rig = web_in_use("", &[]).await;
    follow(&rig, "web 'in ssh' --name office", "192.0.2.1").await.unwrap();
    rig.apply().await;
    let refusal = follow(&rig, "web 'in rdp' --name office", "192.0.2.1").await.unwrap_err();
    assert_says(refusal.message, "already belongs to the rules for in tcp 22");
}

#[tokio::test(start_paused = true)]
async fn a_shared_rule_is_described_by_the_source_that_is_left() {
    let rig = web_in_use("", &[]).await;
    for (name, source) in [("a", "192.0.2.1 192.0.2.3"), ("b", "192.0.2.3"), ("a", "192.0.2.1")] {
        follow(&rig, &format!("web 'in https' --name {name}"), source).await.unwrap();
        rig.apply().await;
    }
    assert_says(rig.rules("web").await.join("\n"), "192.0.2.3/32 \"Follows b\"");
}

#[tokio::test(start_paused = true)]
async fn the_audit_does_not_rely_on_a_followed_rule_as_cover() {
    let rig = web_in_use("", &["in https 192.0.2.7 \"partner\""]).await;
    follow_in(&rig, "a", "192.0.2.0/24").await.unwrap();
    let issues = audit(&rig.snapshot().await, &ReviewContext::default(), noon());
    assert!(issues.iter().all(|issue| issue.finding.code != "covered"));
}
