//! Used, idle or unknown.

use super::{DAY, HEADER, hosts, record};
use crate::testing::{Rig, assert_says, lines, noon, seed};

const SSH: &str = "in ssh 10.1.0.0/16 \"ssh\"";
const CALL: [&str; 2] = ["10.1.2.3:50000 10.0.0.10:22 6", "10.0.0.10:22 10.1.2.3:50000 6"];

#[tokio::test(start_paused = true)]
async fn a_reply_proves_nothing_about_the_other_direction() {
    let rig = hosts(&[SSH, "out all 0.0.0.0/0 \"out\"", "in https 10.1.0.0/16 \"https\""], &[]).await;
    rig.observe(&CALL).await;
    assert_eq!(rig.verdicts(["ssh", "out", "https"]).await, ["used", "idle", "idle"]);
    assert_eq!(rig.usage("ssh").await.records, 1);
}

#[tokio::test(start_paused = true)]
async fn flags_outweigh_what_the_ports_look_like() {
    let rig = hosts(&["in tcp 0-65535 10.1.0.0/16 \"in\"", "out tcp 0-65535 10.1.0.0/16 \"out\""], &[]).await;
    rig.observe(&["10.1.2.3:443 10.0.0.10:50000 6 2", "10.0.0.10:50000 10.1.2.3:443 6 18"]).await;
    assert_eq!(rig.verdicts(["in", "out"]).await, ["used", "idle"]);
}

#[tokio::test(start_paused = true)]
async fn a_service_on_a_high_port_is_known_by_the_port_that_stays() {
    let rig = hosts(&["in all 10.1.0.0/16 \"in\"", "out all 10.1.0.0/16 \"out\""], &[]).await;
    let mut calls = Vec::new();
    for port in 33_000..33_040 {
        calls.push(format!("10.1.2.3:{port} 10.0.0.10:60000 6"));
        calls.push(format!("10.0.0.10:60000 10.1.2.3:{port} 6"));
    }
    rig.observe(&calls.iter().map(String::as_str).collect::<Vec<_>>()).await;
    assert_eq!(rig.usage("in").await.records, 40);
    assert_eq!(rig.usage("out").await.records, 0);
}

#[tokio::test(start_paused = true)]
async fn every_rule_that_admits_is_credited_and_sole_records_are_those_of_one() {
    let rig = hosts(&["in ssh 10.0.0.0/8 \"wide\"", "in ssh app \"group\""], &[]).await;
    rig.observe(&[
        "10.0.0.20:40001 10.0.0.10:22 6 2",
        "10.0.0.20:40002 10.0.0.10:22 6 2",
        "10.1.2.3:40003 10.0.0.10:22 6 2",
    ])
    .await;
    let wide = rig.usage("wide").await;
    assert_eq!(wide.records, 3);
    assert_eq!(wide.sole_records, 1);
    assert_eq!(wide.peers, 2);
    let group = rig.usage("group").await;
    assert_eq!(group.records, 2);
    assert_eq!(group.sole_records, 0);
    assert_eq!(group.peers, 1);
}

#[tokio::test(start_paused = true)]
async fn a_group_with_an_interface_that_is_not_in_the_logs_has_no_idle_rule() {
    let rig = hosts(&[], &[SSH]).await;
    rig.observe(&CALL).await;
    assert_says(rig.doubt("ssh").await, "is not in the flow logs");
}

#[tokio::test(start_paused = true)]
async fn skipped_records_leave_a_silent_rule_unknown() {
    let rig = hosts(&[SSH], &[]).await;
    let time = noon().as_second() - 600;
    let log = rig.log("10.0.0.10", &["10.0.0.10:50000 10.9.0.1:443 6 2"]);
    let skipped = format!("{} - - - - - {time} {time} - SKIPDATA -\n", rig.interface_at("10.0.0.10"));
    rig.load("a", log + &skipped).await;
    assert_says(rig.doubt("ssh").await, "skipped some records");
}

#[tokio::test(start_paused = true)]
async fn a_log_of_rejects_only_shows_nothing_to_be_idle() {
    let rig = hosts(&[SSH], &[]).await;
    rig.observe(&["198.51.100.7:40000 10.0.0.10:23 6 2 REJECT"]).await;
    assert_says(rig.doubt("ssh").await, "only rejected traffic");
}

#[tokio::test(start_paused = true)]
async fn a_rule_for_what_is_never_logged_is_unknown() {
    let rig = hosts(&[SSH, "out udp 53 0.0.0.0/0 \"dns\"", "out udp 123 169.254.169.123 \"time\""], &[]).await;
    rig.observe(&CALL).await;
    assert_says(rig.doubt("dns").await, "Amazon DNS");
    assert_says(rig.doubt("time").await, "Time Sync");
}

#[tokio::test(start_paused = true)]
async fn an_interface_that_has_gone_may_have_used_the_rule() {
    let rig = hosts(&[SSH, "in https 10.1.0.0/16 \"https\""], &[]).await;
    let gone =
        rig.log("10.0.0.10", &["10.1.2.3:50000 10.0.0.77:22 6 2"]).replace(&rig.interface_at("10.0.0.10"), "eni-0dead");
    rig.load("a", gone + &rig.log("10.0.0.10", &[])).await;
    assert_says(rig.doubt("ssh").await, "eni-0dead");
    assert_eq!(rig.verdicts(["https"]).await, ["idle"]);
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_is_no_interface_any_more_may_have_been_in_the_peer_group() {
    let rig = hosts(&["in ssh app \"group\""], &[]).await;
    rig.observe(&["10.0.0.21:50000 10.0.0.10:22 6 2"]).await;
    assert_says(rig.doubt("group").await, "10.0.0.21");
}

#[tokio::test(start_paused = true)]
async fn the_packets_own_address_counts_and_not_the_interfaces() {
    let rig = hosts(&["in ssh 10.1.0.0/16 \"own\"", "in ssh 10.2.0.0/16 \"other\""], &[]).await;
    let id = rig.interface_at("10.0.0.10");
    let time = noon().as_second() - 600;
    let record = format!("{id} 10.2.0.1 10.0.0.10 50000 22 6 {time} {time} ACCEPT OK 2 10.1.2.3 10.0.0.10");
    rig.load("a", format!("{HEADER} pkt-srcaddr pkt-dstaddr\n{record}\n")).await;
    assert_eq!(rig.verdicts(["own"]).await, ["used"]);
}

#[tokio::test(start_paused = true)]
async fn the_evidence_is_judged_against_the_rules_of_now() {
    let rig = hosts(&[SSH], &[]).await;
    rig.observe(&CALL).await;
    rig.add("web", "in ssh 10.1.2.3 \"later\"").await.unwrap();
    rig.apply().await;
    assert_eq!(rig.verdicts(["later"]).await, ["used"]);
    assert_eq!(rig.usage("ssh").await.sole_records, 0);
}

#[tokio::test(start_paused = true)]
async fn a_group_on_no_interface_is_unknown() {
    let on = r#"interfaces = [{ subnet = "a", address = "10.0.0.10" }]"#;
    let rig = Rig::seeded(&seed("", &[("web", on, Vec::new()), ("spare", "", lines(&[SSH]))])).await;
    rig.observe(&[]).await;
    assert_says(rig.doubt("ssh").await, "on no interface");
}

#[tokio::test(start_paused = true)]
async fn a_client_on_a_privileged_port_keeps_the_rule_from_being_idle() {
    let rig = hosts(&["in all 10.1.0.0/16 \"in\"", "out all 0.0.0.0/0"], &[]).await;
    rig.observe(&["10.1.2.3:875 10.0.0.10:2049 6", "10.0.0.10:2049 10.1.2.3:875 6"]).await;
    assert_says(rig.doubt("in").await, "which side opened");
    rig.load("flags", rig.log("10.0.0.10", &["10.1.2.3:875 10.0.0.10:2049 6 2"])).await;
    assert_eq!(rig.verdicts(["in"]).await, ["used"]);
}

#[tokio::test(start_paused = true)]
async fn cloudformations_placeholder_is_not_idle() {
    let rig = hosts(&[SSH, "out icmp 252/86 255.255.255.255/32 \"none\""], &[]).await;
    rig.observe(&CALL).await;
    assert_says(rig.doubt("none").await, "placeholder");
}

/// `web` is behind a balancer, on 10.0.1.9 and in the group `edge`, whose interface is of this kind.
pub(super) async fn behind_a_balancer(kind: &str, rules: &[&str]) -> Rig {
    let web = r#"interfaces = [{ subnet = "a", address = "10.0.0.10" }]"#;
    let edge = format!(r#"interfaces = [{{ kind = "{kind}", subnet = "a", address = "10.0.1.9" }}]"#);
    Rig::seeded(&seed("", &[("web", web, lines(rules)), ("edge", &edge, Vec::new())])).await
}

pub(super) const THROUGH_THE_BALANCER: [&str; 2] =
    ["198.51.100.7:40000 10.0.0.10:8443 6", "10.0.0.10:8443 198.51.100.7:40000 6"];

#[tokio::test(start_paused = true)]
async fn accepted_traffic_that_no_rule_explains_puts_the_rules_for_it_in_doubt() {
    let rig = behind_a_balancer("interface", &["in tcp 8443 edge \"edge\"", SSH, "out all 0.0.0.0/0"]).await;
    rig.observe(&THROUGH_THE_BALANCER).await;
    assert_says(rig.doubt("edge").await, "found no rule that allows it");
    assert_eq!(rig.verdicts(["ssh"]).await, ["idle"]);
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_names_a_network_load_balancer_may_admit_any_client() {
    let rig =
        behind_a_balancer("network_load_balancer", &["in tcp 8443 edge \"edge\"", "in tcp 8443 198.51.100.7"]).await;
    rig.observe(&THROUGH_THE_BALANCER).await;
    assert_says(rig.doubt("edge").await, "whether the rule's group reference allowed that");
}

#[tokio::test(start_paused = true)]
async fn the_rule_for_a_standbys_address_is_not_idle() {
    let rig = hosts(&["out postgres 10.0.0.20", "out postgres 10.0.1.20 \"standby\""], &[]).await;
    rig.observe(&["10.0.0.10:50000 10.0.0.20:5432 6 2"]).await;
    assert_says(rig.doubt("standby").await, "whatever replaces it");
}

#[tokio::test(start_paused = true)]
async fn an_address_that_a_deleted_interface_had_may_have_been_in_the_peer_group() {
    let rig = hosts(&["in ssh self \"group\"", "in ssh 10.0.0.0/8"], &[]).await;
    let now = noon().as_second();
    let call = "10.0.0.20:50000 10.0.0.10:22 6 2";
    let earlier_holder = record("eni-0dead", call, now - DAY..now - DAY);
    rig.load("a", rig.log("10.0.0.10", &[call]) + &earlier_holder).await;
    assert_says(rig.doubt("group").await, "10.0.0.20");
}

#[tokio::test(start_paused = true)]
async fn a_rule_whose_traffic_was_rejected_is_not_idle() {
    let rig = hosts(&[SSH, "in postgres 10.7.0.1 \"wanted\""], &[]).await;
    rig.observe(&[CALL[0], "10.7.0.1:40000 10.0.0.10:5432 6 2 REJECT"]).await;
    assert_says(rig.doubt("wanted").await, "rejected attempts");
}
