//! The list of rejected attempts, their causes, and the rules that it offers.

use super::on_address;
use crate::analysis::flows::denied::denials;
use crate::testing::{Rig, lines, noon, seed};

const VISIT: [&str; 2] = ["198.51.100.7:40000 10.0.0.10:443 6", "10.0.0.10:443 198.51.100.7:40000 6"];

/// `web` is behind an ACL that lets everything in, and out only what goes to this range.
async fn letting_out_to(range: &str) -> Rig {
    let acl = format!(
        r#"acls = [{{ id = "acl-0000000a", vpc = "vpc-00000001", subnets = ["a"], entries = [
          {{ number = 100, action = "allow", protocol = "-1", cidr = "0.0.0.0/0" }},
          {{ number = 100, action = "allow", protocol = "-1", cidr = "{range}", egress = true }},
        ] }}]"#
    );

    let web = lines(&["in https 0.0.0.0/0", "in icmp all 0.0.0.0/0"]);
    let groups = [("web", &*on_address("10.0.0.10"), web), ("app", &on_address("10.0.0.20"), Vec::new())];
    Rig::seeded(&seed(&acl, &groups)).await
}

/// A row for each denial, with its direction, traffic, records and cause, and any rule that is offered.
async fn rows(rig: &Rig, records: &[&str]) -> Vec<String> {
    rig.observe(&[&VISIT, records].concat()).await;
    let review_context = rig.workspace().await.memory(noon()).review_context;
    let snapshot = rig.snapshot().await;
    let mut rows = Vec::new();
    for denial in denials(&snapshot, review_context.evidence_or_why().unwrap(), None).unwrap() {
        let flow = &denial.flow;
        let mut row = format!("{} {} {} {}", flow.direction, flow.traffic(), denial.records, denial.cause.word());
        if let Ok(offer) = denial.rule() {
            row += &format!(": {}", snapshot.rule_label(&offer, &denial.group));
        }
        rows.push(row);
    }
    rows
}

#[tokio::test(start_paused = true)]
async fn attempts_come_by_frequency() {
    let knock = "10.7.0.1:40000 10.0.0.10:5432 6 2 REJECT";
    let rig = letting_out_to("0.0.0.0/0").await;
    let rows = rows(&rig, &["10.7.0.1:40000 10.0.0.10:22 6 2 REJECT", knock, knock]).await;
    assert_eq!(rows, ["in tcp 5432 2 group: in tcp 5432 10.7.0.1/32", "in tcp 22 1 group: in tcp 22 10.7.0.1/32"]);
}

#[tokio::test(start_paused = true)]
async fn the_offer_never_pins_an_interfaces_address() {
    let knocks = ["10.0.0.20:40000 10.0.0.10:22 6 2 REJECT", "10.0.0.99:40000 10.0.0.10:25 6 2 REJECT"];
    let rig = letting_out_to("0.0.0.0/0").await;
    assert_eq!(rows(&rig, &knocks).await, ["in tcp 22 1 group: in tcp 22 app", "in tcp 25 1 group"]);
}

/// Replies got through at first, and are now rejected.
const REPLIES_STOP: [&str; 5] = [
    "198.51.100.7:40001 10.0.0.10:443 6",
    "10.0.0.10:443 198.51.100.7:40001 6 REJECT",
    "198.51.100.7:0 10.0.0.10:0 1",
    "10.0.0.10:0 198.51.100.7:0 1",
    "10.0.0.10:0 198.51.100.7:0 1 REJECT",
];

#[tokio::test(start_paused = true)]
async fn rejected_replies_are_blamed_on_an_acl_that_denies_them() {
    let rig = letting_out_to("10.0.0.0/8").await;
    assert_eq!(rows(&rig, &REPLIES_STOP).await, ["in icmp all 1 acl", "in tcp 443 1 acl"]);
}

#[tokio::test(start_paused = true)]
async fn rejected_replies_are_not_blamed_on_an_acl_that_allows_them() {
    let rows = rows(&letting_out_to("0.0.0.0/0").await, &REPLIES_STOP).await;
    assert_eq!(rows, ["in icmp all 1 unknown", "in tcp 443 1 unknown"]);
}

#[tokio::test(start_paused = true)]
async fn a_scan_from_one_source_port_is_inbound() {
    let probes = [45_000, 50_001, 61_616].map(|port| format!("192.0.2.66:41147 10.0.0.10:{port} 6 REJECT"));
    let rows = rows(&letting_out_to("0.0.0.0/0").await, &probes.each_ref().map(String::as_str)).await;
    assert_eq!(rows, ["in tcp 45000-61616 3 group"]);
}
