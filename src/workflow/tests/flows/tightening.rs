//! What `tighten` removes, narrows and leaves.

use super::judging::behind_a_balancer;
use super::{HEADER, all_week, hosts, on_address, record};
use crate::analysis::query::Query;
use crate::engine::Intent;
use crate::testing::{Rig, assert_says, lines, noon, seed};

const SSH: &str = "10.1.2.3:50000 10.0.0.10:22 6 2";

/// The rules of `web` once it has had these calls all week, and has been tightened.
async fn tightened(rig: &Rig, calls: &[&str]) -> Vec<String> {
    observe_all_week(rig, calls).await;
    rig.carry_out("tighten web").await;
    rig.rules("web").await
}

/// Stages the tightening of `web`, and returns its notes.
async fn notes_on_tightening(rig: &Rig) -> String {
    let notes = rig.say("tighten web").await.unwrap();
    notes.join("\n")
}

async fn observe_all_week(rig: &Rig, calls: &[&str]) {
    let records: String = calls.iter().map(|call| all_week(&rig.interface_at("10.0.0.10"), call)).collect();
    rig.load("week", rig.log("10.0.0.10", &[]) + &records).await;
}

#[tokio::test(start_paused = true)]
async fn it_removes_the_idle_narrows_the_wide_and_leaves_the_unknown() {
    let rig =
        hosts(&["in tcp 0-65535 10.0.0.0/8 \"wide\"", "in udp 514 10.0.0.0/8", "out udp 53 0.0.0.0/0"], &[]).await;
    assert_eq!(tightened(&rig, &[SSH]).await, ["in tcp 22 10.0.0.0/8 \"wide\"", "out udp 53 0.0.0.0/0"]);
}

#[tokio::test(start_paused = true)]
async fn an_interface_is_named_by_its_group() {
    let rig = hosts(&["out all 0.0.0.0/0"], &[]).await;
    assert_eq!(tightened(&rig, &["10.0.0.10:50000 10.0.0.20:5432 6 2"]).await, ["out tcp 5432 app"]);
}

#[tokio::test(start_paused = true)]
async fn an_interface_that_has_gone_stands_for_its_whole_vpc() {
    let rig = hosts(&["out all 0.0.0.0/0"], &[]).await;
    assert_eq!(tightened(&rig, &["10.0.0.10:50000 10.0.0.99:5432 6 2"]).await, ["out tcp 5432 10.0.0.0/16"]);
}

#[tokio::test(start_paused = true)]
async fn a_private_address_outside_the_vpcs_stands_for_its_whole_block() {
    let rig = hosts(&["in ssh 0.0.0.0/0"], &[]).await;
    assert_eq!(tightened(&rig, &[SSH]).await, ["in tcp 22 10.0.0.0/8"]);
}

#[tokio::test(start_paused = true)]
async fn a_client_is_not_named_by_its_group_where_a_network_load_balancer_may_be_between() {
    let rig = behind_a_balancer("network_load_balancer", &["in https 0.0.0.0/0"]).await;
    assert_eq!(tightened(&rig, &["10.0.1.9:50000 10.0.0.10:443 6 2"]).await, ["in tcp 443 10.0.0.0/16"]);
}

#[tokio::test(start_paused = true)]
async fn the_way_in_from_a_balancer_stays_whole() {
    for kind in ["network_load_balancer", "interface"] {
        let rig = behind_a_balancer(kind, &["in tcp 8000-9000 edge"]).await;
        observe_all_week(&rig, &["10.0.1.9:40000 10.0.0.10:8081 6", "198.51.100.7:40000 10.0.0.10:8443 6"]).await;
        assert_says(notes_on_tightening(&rig).await, "in tcp 8000-9000 edge stays");
        assert!(rig.draft().await.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn dynamic_ports_stay_a_range() {
    let rig = hosts(&["in tcp 32768-65535 app", "in tcp 0-32767 app"], &[]).await;
    let calls = [32_769, 32_771, 30_443, 22].map(|port| format!("10.0.0.20:50000 10.0.0.10:{port} 6 2"));
    let rules = tightened(&rig, &calls.each_ref().map(String::as_str)).await;
    assert_eq!(rules, ["in tcp 22 app", "in tcp 1024-32767 app", "in tcp 32768-65535 app"]);
}

#[tokio::test(start_paused = true)]
async fn one_probe_from_the_internet_earns_no_rule() {
    let rig = hosts(&["in ssh 0.0.0.0/0 \"admins\""], &[]).await;
    rig.observe(&["198.51.100.66:50000 10.0.0.10:22 6 2"]).await;
    assert_says(notes_on_tightening(&rig).await, "is a scanner or a real user");
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn pinning_a_public_address_in_sustained_use_is_a_danger() {
    let rig = hosts(&["in ssh 0.0.0.0/0"], &[]).await;
    observe_all_week(&rig, &["198.51.100.7:50000 10.0.0.10:22 6 2"]).await;
    rig.say("tighten web").await.unwrap();
    assert_eq!(rig.codes().await, ["danger pins-address"]);
}

#[tokio::test(start_paused = true)]
async fn a_public_site_stays_public() {
    let rig = hosts(&["in tcp 0-65535 0.0.0.0/0"], &[]).await;
    let calls = ["198.51.100.7:50000 10.0.0.10:443 6 2", "198.51.100.7:50000 10.0.0.10:22 6 2"];
    assert_eq!(tightened(&rig, &calls).await, ["in tcp 22 198.51.100.7/32", "in tcp 443 0.0.0.0/0"]);
}

#[tokio::test(start_paused = true)]
async fn narrowing_the_replies_of_a_public_site_is_a_danger() {
    let rig = hosts(&["in https 0.0.0.0/0", "out all 0.0.0.0/0"], &[]).await;
    observe_all_week(&rig, &["198.51.100.7:50000 10.0.0.10:443 6 2", "10.0.0.10:50000 10.0.0.20:5432 6 2"]).await;
    rig.say("tighten web").await.unwrap();
    assert_eq!(rig.codes().await, ["danger cuts-connections"]);
}

#[tokio::test(start_paused = true)]
async fn a_waiver_keeps_an_idle_rule_from_every_removal() {
    let rig = hosts(&["in ssh 10.0.0.0/8", "in rdp 10.9.0.0/24"], &[]).await;
    rig.observe(&[SSH]).await;
    let id = rig.snapshot().await.find_group("web").unwrap().live_rules()[1].id.clone();
    rig.carry_out(&format!("waive {id} idle --why 'break glass'")).await;
    assert_says(notes_on_tightening(&rig).await, "someone has waived it: break glass");
    rig.stage(Intent::RemoveMatching(Query::parse("is:idle").unwrap())).await.unwrap();
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_waiver_given_before_any_load_keeps_a_used_rule_whole() {
    let rig = hosts(&["in all 10.0.0.0/8"], &[]).await;
    let id = rig.snapshot().await.find_group("web").unwrap().live_rules()[0].id.clone();
    rig.carry_out(&format!("waive {id} idle --why quarterly")).await;
    rig.observe(&[SSH]).await;
    assert_says(notes_on_tightening(&rig).await, "someone has waived it: quarterly");
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_rule_stays_if_its_narrower_ones_would_not_fit() {
    let on = r#"interfaces = [{ subnet = "a", address = "10.0.0.10" }]"#;
    let rig = Rig::seeded(&seed("quota = 2", &[("web", on, lines(&["in all 10.0.0.0/8"]))])).await;
    rig.observe(&[SSH, "10.7.0.1:50000 10.0.0.10:443 6 2"]).await;
    assert_says(notes_on_tightening(&rig).await, "would not fit the quota");
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn it_refuses_evidence_that_is_missing_or_too_short() {
    let rig = hosts(&["in ssh 10.0.0.0/8"], &["in ssh 10.0.0.0/8"]).await;
    assert_says(rig.refusal("tighten web").await, "no flow logs are loaded");
    rig.observe(&[SSH]).await;
    assert_says(rig.refusal("tighten web --min-days 9").await, "needs 9 days to judge a rule");
    assert_says(rig.refusal("tighten app").await, "is not in the flow logs");
}

/// `web` calls a database that is in `db`, and in `reporting` too.
async fn with_a_database(reporting: &[&str]) -> Rig {
    let web = r#"interfaces = [{ subnet = "a", address = "10.0.0.10" }]"#;
    let db = r#"interfaces = [
  { subnet = "a", address = "10.0.0.20", groups = ["reporting"] },
  { subnet = "a", address = "10.0.0.21" },
]"#;
    let groups = [
        ("web", web, lines(&["out all 0.0.0.0/0"])),
        ("db", db, lines(&["in postgres web"])),
        ("reporting", "", lines(reporting)),
    ];
    Rig::seeded(&seed("", &groups)).await
}

const QUERY: &str = "10.0.0.10:50000 10.0.0.20:5432 6 2";

#[tokio::test(start_paused = true)]
async fn of_a_peers_groups_the_one_with_a_rule_for_the_traffic_is_named() {
    let rig = with_a_database(&["in ssh 10.0.0.0/8"]).await;
    assert_eq!(tightened(&rig, &[QUERY]).await, ["out tcp 5432 db"]);
}

#[tokio::test(start_paused = true)]
async fn a_peer_with_two_groups_for_the_traffic_stands_for_its_whole_vpc() {
    let rig = with_a_database(&["in postgres 10.0.0.0/8"]).await;
    assert_eq!(tightened(&rig, &[QUERY]).await, ["out tcp 5432 10.0.0.0/16"]);
}

#[tokio::test(start_paused = true)]
async fn an_address_is_not_credited_to_an_interface_that_got_it_later() {
    let rig = hosts(&["out all 0.0.0.0/0"], &[]).await;
    let now = noon().as_second();
    let first = record(&rig.interface_at("10.0.0.20"), "10.0.0.20:50000 10.9.0.1:443 6 2", now - 600..now - 540);
    rig.load("newcomer", format!("{HEADER}\n{first}")).await;
    assert_eq!(tightened(&rig, &[QUERY]).await, ["out tcp 5432 10.0.0.0/16"]);
}

#[tokio::test(start_paused = true)]
async fn the_members_of_a_cluster_can_still_reach_each_other_on_all_its_ports() {
    let on = r#"interfaces = [{ subnet = "a", address = "10.0.0.10" }, { subnet = "a", address = "10.0.0.11" }]"#;
    let rig = Rig::seeded(&seed("", &[("web", on, lines(&["in tcp 1025-65535 self", "out all 0.0.0.0/0"]))])).await;
    let call = "10.0.0.10:50000 10.0.0.11:9092 6 2";
    rig.load("other", rig.log("10.0.0.11", &[call])).await;
    assert_eq!(tightened(&rig, &[call]).await, ["in tcp 1025-65535 self", "out tcp 1025-65535 self"]);
}

#[tokio::test(start_paused = true)]
async fn dns_keeps_tcp_beside_udp() {
    let rig = hosts(&["in udp 53 app", "in tcp 53 app", "out all 0.0.0.0/0"], &[]).await;
    let calls = ["10.0.0.20:50000 10.0.0.10:53 17", "10.0.0.10:50000 198.51.100.7:53 17"];
    let mut rules = tightened(&rig, &calls).await;
    rules.sort();
    assert_eq!(rules, ["in tcp 53 app", "in udp 53 app", "out tcp 53 0.0.0.0/0", "out udp 53 0.0.0.0/0"]);
}

#[tokio::test(start_paused = true)]
async fn the_other_subnet_of_a_client_in_an_unknown_network_stays() {
    let rig = hosts(&["in ssh 10.1.2.0/24", "in ssh 10.1.3.0/24", "in ssh 10.1.4.9", "in ssh 10.2.0.0/24"], &[]).await;
    assert_eq!(tightened(&rig, &[SSH]).await, ["in tcp 22 10.1.2.0/24", "in tcp 22 10.1.3.0/24"]);
}

#[tokio::test(start_paused = true)]
async fn a_second_resolver_stays() {
    let rig = hosts(&["out udp 53 8.8.8.8", "out udp 53 172.16.0.2", "out udp 514 172.16.0.2"], &[]).await;
    let rules = tightened(&rig, &["10.0.0.10:50000 8.8.8.8:53 17"]).await;
    assert_eq!(rules, ["out udp 53 8.8.8.8/32", "out udp 53 172.16.0.2/32"]);
}

#[tokio::test(start_paused = true)]
async fn a_tunnel_that_stayed_up_keeps_its_key_exchange() {
    let rig =
        hosts(&["in udp 500 198.51.100.7", "in udp 4500 198.51.100.7", "in udp 500 198.51.100.9 \"initech\""], &[])
            .await;
    let rules = tightened(&rig, &["198.51.100.7:50000 10.0.0.10:4500 17"]).await;
    assert_eq!(rules, ["in udp 500 198.51.100.7/32", "in udp 4500 198.51.100.7/32"]);
}

#[tokio::test(start_paused = true)]
async fn a_cluster_of_one_keeps_the_rule_for_its_next_member() {
    let rig = hosts(&["in ssh 10.1.0.0/16", "in all self"], &[]).await;
    observe_all_week(&rig, &[SSH]).await;
    assert_says(notes_on_tightening(&rig).await, "in all self stays");
}

#[tokio::test(start_paused = true)]
async fn a_network_load_balancer_keeps_the_way_to_its_targets() {
    let on = r#"interfaces = [{ subnet = "a", address = "10.0.0.10", kind = "network_load_balancer" }]"#;
    let rig = Rig::seeded(&seed("", &[("web", on, lines(&["out all 0.0.0.0/0"]))])).await;
    observe_all_week(&rig, &["10.0.0.10:50000 10.0.0.20:8081 6 2"]).await;
    assert_says(notes_on_tightening(&rig).await, "load balancer to its targets");
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_fallback_of_a_resolver_in_the_vpc_stays() {
    let rig = hosts(&["out udp 53 app", "out udp 53 172.16.0.2", "out udp 514 172.16.0.2"], &[]).await;
    let mut rules = tightened(&rig, &["10.0.0.10:50000 10.0.0.20:53 17"]).await;
    rules.sort();
    assert_eq!(rules, ["out udp 53 172.16.0.2/32", "out udp 53 app"]);
}

#[tokio::test(start_paused = true)]
async fn a_second_resolver_keeps_tcp_as_well_as_udp() {
    let rules = ["out udp 53 10.9.0.53", "out tcp 53 10.9.0.53", "out udp 53 10.8.0.53", "out tcp 53 10.8.0.53"];
    let rig = hosts(&rules, &[]).await;
    rig.observe(&["10.0.0.10:50000 10.9.0.53:53 17"]).await;
    rig.say("tighten web").await.unwrap();
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_other_address_of_an_active_partner_stays() {
    let rules =
        ["in https 198.51.100.7 \"acme 1\"", "in https 203.0.113.7 \"acme 2\"", "in https 192.0.2.7 \"initech\""];
    let rig = hosts(&rules, &[]).await;
    rig.observe(&["198.51.100.7:50000 10.0.0.10:443 6 2"]).await;
    assert_eq!(rig.verdicts(["acme 1", "acme 2", "initech"]).await, ["used", "unknown", "idle"]);
}

#[tokio::test(start_paused = true)]
async fn a_description_can_show_that_a_silent_rule_is_a_standby() {
    for (used, silent, verdict) in [
        ("AD dc1", "AD dc2", "unknown"),
        ("Acme NAT eu-west-1a", "Acme NAT eu-west-1b", "unknown"),
        ("oracle", "Break glass", "unknown"),
        ("payments", "reports", "idle"),
    ] {
        let rules = [format!("out tcp 389 10.50.0.4 \"{used}\""), format!("out tcp 389 10.60.0.4 \"{silent}\"")];
        let rig = hosts(&[&rules[0], &rules[1]], &[]).await;
        rig.observe(&["10.0.0.10:50000 10.50.0.4:389 6 2"]).await;
        assert_eq!(rig.verdicts([silent]).await, [verdict], "{silent}");
    }
}

#[tokio::test(start_paused = true)]
async fn every_part_of_a_second_tunnel_stays() {
    let rules = ["in udp 4500 198.51.100.7", "in udp 500,4500 203.0.113.7", "in esp 203.0.113.7"];
    let rig = hosts(&rules, &[]).await;
    rig.observe(&["198.51.100.7:50000 10.0.0.10:4500 17"]).await;
    rig.say("tighten web").await.unwrap();
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_replica_keeps_the_rule_that_it_needs_once_promoted() {
    let rig = hosts(&["in postgres 10.9.0.0/24 \"clients\"", "out all 0.0.0.0/0"], &[]).await;
    rig.observe(&["10.0.0.10:50000 10.0.0.20:5432 6 2"]).await;
    assert_says(rig.doubt("clients").await, "may be a replica");
}

#[tokio::test(start_paused = true)]
async fn a_small_range_of_ports_stays_whole() {
    let rig = hosts(&["in tcp 8080-8081 10.1.0.0/16"], &[]).await;
    let calls = all_week(&rig.interface_at("10.0.0.10"), "10.1.2.3:50000 10.0.0.10:8080 6 2");
    rig.load("a", rig.log("10.0.0.10", &[]) + &calls).await;
    rig.say("tighten web").await.unwrap();
    assert!(rig.draft().await.is_empty());
}

/// `web` talks to `blue`, and `green` is on no interface.
async fn blue_and_green(web: &[&str], colours: &[&str]) -> Rig {
    let groups = [
        ("web", &*on_address("10.0.0.10"), lines(web)),
        ("blue", &on_address("10.0.0.20"), lines(colours)),
        ("green", "", lines(colours)),
    ];
    Rig::seeded(&seed("", &groups)).await
}

#[tokio::test(start_paused = true)]
async fn a_rule_for_a_group_that_is_scaled_to_zero_stays() {
    let rig = blue_and_green(&["in ssh blue", "in ssh green"], &[]).await;
    rig.observe(&["10.0.0.20:50000 10.0.0.10:22 6 2"]).await;
    assert_says(notes_on_tightening(&rig).await, "scaled to zero");
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn narrowing_keeps_the_way_to_a_group_that_is_scaled_to_zero() {
    let rig = blue_and_green(&["out all 0.0.0.0/0"], &["in http web"]).await;
    rig.observe(&["10.0.0.10:50000 10.0.0.20:80 6 2"]).await;
    rig.carry_out("tighten web").await;
    assert_eq!(rig.rules("web").await.len(), 2);
}

/// After the logs are loaded, a new interface starts in `green`.
async fn deployed_to_green(web: &[&str]) -> Rig {
    let rig = blue_and_green(web, &["out all 0.0.0.0/0"]).await;
    rig.observe(&["10.0.0.20:50000 10.0.0.10:22 6 2"]).await;
    let green = rig.snapshot().await.find_group("green").unwrap().id.to_string();
    rig.stand_in.change(|region| {
        let mut new = region.interfaces[1].clone();
        new.id = "eni-0123456789".to_owned();
        new.address = "10.0.0.30".to_owned();
        new.groups = vec![green];
        region.interfaces.push(new);
    });
    rig
}

#[tokio::test(start_paused = true)]
async fn the_rules_that_a_group_deployed_since_the_load_may_need_stay() {
    for rules in [&["in ssh blue", "in ssh green"][..], &["in ssh 10.0.0.0/16"]] {
        let rig = deployed_to_green(rules).await;
        assert_says(notes_on_tightening(&rig).await, "green came into use only lately");
        rig.load("empty", "").await;
        assert_says(notes_on_tightening(&rig).await, "green came into use only lately");
        assert!(rig.draft().await.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn removing_the_rule_of_a_group_deployed_since_the_load_is_a_danger() {
    let rig = deployed_to_green(&["in ssh blue", "in ssh green"]).await;
    rig.change("web", "in ssh green", None).await.unwrap();
    assert_eq!(rig.codes().await, ["danger unchecked-traffic"]);
}

#[tokio::test(start_paused = true)]
async fn a_group_that_is_described_like_one_in_use_is_a_standby() {
    let rig = hosts(&["in ssh 10.1.0.0/16 \"orders\"", "in ssh app \"orders b\""], &[]).await;
    rig.observe(&[SSH]).await;
    assert_says(rig.doubt("orders b").await, "looks like a standby");
}

#[tokio::test(start_paused = true)]
async fn a_client_keeps_its_way_to_a_rule_that_is_newer_than_the_logs() {
    for (server_rule, is_applied) in [("in redis web", true), ("in redis web", false), ("in redis 10.0.0.0/24", true)] {
        let rig = hosts(&["out all 0.0.0.0/0"], &[]).await;
        rig.observe(&["10.0.0.10:50000 198.51.100.7:443 6 2"]).await;
        rig.add("app", server_rule).await.unwrap();
        if is_applied {
            rig.apply().await;
        }
        rig.say("tighten web").await.unwrap();
        assert!(rig.codes().await.iter().all(|code| !code.starts_with("danger")));
        rig.apply().await;
        assert_eq!(rig.rules("web").await, ["out tcp 443 0.0.0.0/0", "out tcp 6379 app"], "{server_rule}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_is_staged_after_its_client_was_tightened_makes_that_a_danger() {
    let rig = hosts(&["out all 0.0.0.0/0"], &[]).await;
    rig.observe(&["10.0.0.10:50000 198.51.100.7:443 6 2"]).await;
    rig.say("tighten web").await.unwrap();
    rig.add("app", "in redis web").await.unwrap();
    assert_says(rig.verdict().await, "whose traffic needs this rule too");
}

#[tokio::test(start_paused = true)]
async fn a_client_keeps_its_way_to_a_waived_rule() {
    let rig = hosts(&["in ssh 10.1.0.0/16", "out all 0.0.0.0/0"], &["in redis web"]).await;
    rig.observe(&[SSH]).await;
    let id = rig.snapshot().await.find_group("app").unwrap().live_rules()[0].id.clone();
    rig.carry_out(&format!("waive {id} idle --why quarterly")).await;
    rig.say("tighten web").await.unwrap();
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_standby_keeps_its_way_to_a_server_that_allows_both_of_the_pair() {
    let db = lines(&["in postgres web \"orders\"", "in postgres app \"orders\""]);
    let web = lines(&["out all 0.0.0.0/0"]);
    // The server may be stopped between its runs.
    for server in [on_address("10.0.0.30"), String::new()] {
        let groups = [
            ("web", &*on_address("10.0.0.10"), web.clone()),
            ("app", &on_address("10.0.0.20"), Vec::new()),
            ("db", &server, db.clone()),
        ];
        let rig = Rig::seeded(&seed("", &groups)).await;
        let rules = tightened(&rig, &["10.0.0.10:50000 198.51.100.7:443 6 2"]).await;
        assert_eq!(rules, ["out tcp 443 0.0.0.0/0", "out tcp 5432 db"]);
    }
}
