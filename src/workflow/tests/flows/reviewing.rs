//! The evidence in reviews and in the audit.

use super::judging::{THROUGH_THE_BALANCER, behind_a_balancer};
use super::{DAY, hosts, on_address, record, store};
use crate::analysis::audit::audit;
use crate::engine::Intent;
use crate::rollout::Decision;
use crate::testing::{Rig, assert_says, lines, noon, seed};

const CALLS: [&str; 2] = ["10.1.2.3:50000 10.0.0.10:22 6 2", "10.1.2.3:50001 10.0.0.10:22 6 2"];
const CUT: &str = "cuts tcp 22 from 10.1.2.3, last used 3m ago";

/// Whether the plan of what is staged has this finding, such as `danger cuts-traffic`.
async fn has_finding(rig: &Rig, finding: &str) -> bool {
    rig.codes().await.iter().any(|code| code == finding)
}

/// `web` has SSH through a prefix list, and shares its interface with `app`.
async fn behind_a_list() -> Rig {
    let region = r#"acls = [{ id = "acl-0000000a", vpc = "vpc-00000001", subnets = ["a"], entries = [
  { number = 100, action = "allow", protocol = "-1", cidr = "0.0.0.0/0" },
  { number = 100, action = "allow", protocol = "-1", cidr = "0.0.0.0/0", egress = true },
] }]"#;
    let on = r#"interfaces = [{ instance = "i-00000001", subnet = "a", address = "10.0.0.10", groups = ["app"] }]"#;
    let seed = seed(region, &[("web", on, lines(&["in ssh offices"])), ("app", "", Vec::new())]);
    let rig = Rig::seeded(&seed.replace("10.0.0.0/30", "10.1.0.0/16").replace("10.0.0.6/31", "10.2.0.0/16")).await;
    rig.observe(&CALLS).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn a_removal_names_the_peer_the_count_and_the_last_time() {
    let rig = behind_a_list().await;
    rig.change("web", "in ssh offices", None).await.unwrap();
    assert_says(rig.verdict().await, CUT);
    assert_says(rig.verdict().await, "Checked against 8d of flow logs");
}

#[tokio::test(start_paused = true)]
async fn lists_detaching_isolating_and_blocks_cut_traffic_too() {
    for command in
        ["prefix-list remove offices 10.1.0.0/16", "detach i-00000001 web", "isolate i-00000001", "block 10.1.2.0/24"]
    {
        let rig = behind_a_list().await;
        rig.say(command).await.unwrap();
        assert_says(rig.verdict().await, CUT);
    }
}

#[tokio::test(start_paused = true)]
async fn what_nobody_uses_may_go_without_a_danger() {
    for command in ["prefix-list remove offices 10.2.0.0/16", "detach i-00000001 app", "block 10.1.3.0/24"] {
        let rig = behind_a_list().await;
        rig.say(command).await.unwrap();
        assert!(!has_finding(&rig, "danger cuts-traffic").await, "{command}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_another_group_takes_over_cuts_nothing() {
    let rig = behind_a_list().await;
    rig.change("web", "in ssh offices", None).await.unwrap();
    rig.add("app", "in ssh 10.1.2.3").await.unwrap();
    assert!(!has_finding(&rig, "danger cuts-traffic").await);
}

#[tokio::test(start_paused = true)]
async fn a_revert_does_not_stop_for_traffic() {
    let rig = hosts(&[], &[]).await;
    rig.add("web", "in ssh 10.1.0.0/16").await.unwrap();
    rig.apply_for(60).await;
    rig.observe(&CALLS).await;
    rig.decide(1, Decision::Reverted).await;
    assert_eq!(rig.rules("web").await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn the_audit_reports_idle_rules_with_their_window() {
    let rig = hosts(&["in ssh 10.1.0.0/16 \"used\"", "in https 10.1.0.0/16 \"unused\""], &[]).await;
    rig.observe(&CALLS).await;
    let issues = audit(&rig.snapshot().await, &rig.workspace().await.memory(noon()).review_context, noon());
    let idle_issues: Vec<_> = issues.iter().filter(|issue| issue.finding.code == "idle").collect();
    let [idle] = idle_issues[..] else { panic!("{issues:?}") };
    assert_eq!(idle.finding.rule.as_ref().unwrap().description_text(), "unused");
    assert_says(&idle.finding.message, "allowed no traffic in 8d from");
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_may_have_admitted_it_is_not_covered_by_another_that_may_have() {
    let rig = hosts(&["in ssh app", "in ssh self", "in icmp 8 10.0.0.0/8"], &[]).await;
    rig.observe(&["10.0.0.99:50000 10.0.0.10:22 6 2", "10.1.2.3:0 10.0.0.10:0 1"]).await;
    rig.change("web", "in ssh app", None).await.unwrap();
    rig.change("web", "in icmp 8 10.0.0.0/8", Some("in icmp 3/4 10.0.0.0/8")).await.unwrap();
    assert_says(rig.verdict().await, "may cut tcp 22 from 10.0.0.99");
    assert_says(rig.verdict().await, "may cut icmp all from 10.1.2.3");
}

#[tokio::test(start_paused = true)]
async fn a_conversation_that_only_its_other_end_logged_is_replayed() {
    let rig = hosts(&["in ssh app"], &["out all 0.0.0.0/0"]).await;
    rig.observe(&["10.0.0.20:50000 10.0.0.10:22 6 2"]).await;
    rig.change("app", "out all 0.0.0.0/0", None).await.unwrap();
    assert_says(rig.verdict().await, "cuts tcp 22 to 10.0.0.10");
}

#[tokio::test(start_paused = true)]
async fn traffic_that_no_rule_explains_may_be_cut() {
    let rig = behind_a_balancer("interface", &["in tcp 8443 edge", "in ssh edge"]).await;
    rig.observe(&THROUGH_THE_BALANCER).await;
    rig.change("web", "in tcp 8443 edge", None).await.unwrap();
    assert_says(rig.verdict().await, "may cut tcp 8443 from 198.51.100.7");
}

#[tokio::test(start_paused = true)]
async fn the_traffic_of_tasks_that_were_replaced_before_the_load_may_be_cut() {
    let rig = hosts(&["in ssh 10.1.0.0/16", "in https 10.1.0.0/16"], &[]).await;
    let task =
        rig.log("10.0.0.10", &["10.1.2.3:50000 10.0.0.77:22 6 2"]).replace(&rig.interface_at("10.0.0.10"), "eni-0dead");
    rig.load("a", task + &rig.log("10.0.0.10", &[])).await;
    rig.change("web", "in ssh 10.1.0.0/16", None).await.unwrap();
    assert_says(rig.verdict().await, "may cut tcp 22 from 10.1.2.3");
}

/// With SSH in use and HTTPS idle.
async fn observed() -> Rig {
    let rig =
        hosts(&["in ssh 10.1.0.0/16", "in https 10.1.0.0/16"], &["in ssh 10.1.0.0/16", "in http 10.1.0.0/16"]).await;
    rig.observe(&CALLS).await;
    rig
}

async fn assert_unchecked(rig: &Rig, group: &str, rule: &str, cause: &str) {
    rig.change(group, rule, None).await.unwrap();
    assert_eq!(rig.codes().await, ["danger unchecked-traffic"]);
    let verdict = rig.verdict().await;
    assert_says(&verdict, cause);
    assert!(!verdict.contains("Checked against"), "{verdict}");
}

#[tokio::test(start_paused = true)]
async fn a_removal_is_a_danger_if_the_store_is_cut_short() {
    for kept in [0, 20, 2000] {
        let rig = observed().await;
        let bytes = std::fs::read(store(&rig)).unwrap();
        std::fs::write(store(&rig), &bytes[..kept.min(bytes.len() - 1)]).unwrap();
        assert_unchecked(&rig, "web", "in ssh 10.1.0.0/16", "is damaged").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_removal_is_a_danger_if_the_traffic_was_of_an_address_that_has_moved_unseen() {
    let rig = observed().await;
    rig.load("moved", rig.log("10.0.0.10", &["10.1.2.3:50000 10.0.0.99:443 6 2"])).await;
    assert_unchecked(&rig, "web", "in https 10.1.0.0/16", "which of the two addresses was its own").await;
}

#[tokio::test(start_paused = true)]
async fn traffic_of_an_address_that_a_load_has_seen_is_replayed_after_it_moves() {
    let rig = observed().await;
    rig.stand_in.change(|region| region.interfaces[0].address = "10.0.0.11".to_owned());
    rig.load("empty", "").await;
    rig.change("web", "in ssh 10.1.0.0/16", None).await.unwrap();
    assert_says(rig.verdict().await, CUT);
}

#[tokio::test(start_paused = true)]
async fn a_removal_is_a_danger_if_the_logs_are_old() {
    let rig = observed().await;
    rig.pass(30 * 86_400).await;
    assert_unchecked(&rig, "web", "in https 10.1.0.0/16", "ended 30d ago").await;
}

#[tokio::test(start_paused = true)]
async fn a_removal_is_a_danger_if_its_interface_is_not_in_the_logs() {
    assert_unchecked(&observed().await, "app", "in ssh 10.1.0.0/16", "is not in the flow logs").await;
}

#[tokio::test(start_paused = true)]
async fn undoing_a_rule_that_is_newer_than_the_logs_is_no_danger() {
    let rig = observed().await;
    rig.add("web", "in rdp 10.1.0.0/16").await.unwrap();
    rig.apply().await;
    rig.stage_undo(1).await.unwrap();
    assert_eq!(rig.codes().await, ["warning unchecked-traffic"]);
}

#[tokio::test(start_paused = true)]
async fn evidence_does_not_keep_an_overdue_rule_open() {
    let rig = hosts(&["in https 10.1.0.0/16"], &[]).await;
    rig.add_for("web", "in ssh 10.1.0.0/16", Some(1)).await.unwrap();
    rig.apply().await;
    rig.observe(&CALLS).await;
    rig.pass(120).await;
    rig.stage(Intent::Expire).await.unwrap();
    assert_eq!(rig.codes().await, ["warning cuts-traffic"]);
}

#[tokio::test(start_paused = true)]
async fn an_addition_reads_only_the_header_of_the_store() {
    let rig = observed().await;
    let bytes = std::fs::read(store(&rig)).unwrap();
    let header = bytes.iter().position(|byte| *byte == b'\n').unwrap() + 1;
    std::fs::write(store(&rig), [&bytes[..header], &vec![0; bytes.len() - header]].concat()).unwrap();
    rig.add("web", "in rdp 10.1.0.0/16").await.unwrap();
    assert_eq!(rig.plan().await.assessment.replayed.unwrap().failure, None);
}

#[tokio::test(start_paused = true)]
async fn removing_a_rule_whose_traffic_is_never_logged_is_a_danger() {
    let rig = hosts(&["in ssh 10.1.0.0/16", "out udp 4789 10.0.9.0/24"], &[]).await;
    rig.observe(&CALLS).await;
    rig.change("web", "out udp 4789 10.0.9.0/24", None).await.unwrap();
    assert!(has_finding(&rig, "danger unchecked-traffic").await);
    assert_says(rig.verdict().await, "flow logs never show mirrored traffic");
}

#[tokio::test(start_paused = true)]
async fn removing_the_rule_that_a_replacement_would_need_is_a_danger() {
    for standby in ["in ssh 10.0.4.0/24", "in ssh app", "in ssh 10.0.0.10"] {
        let rig = hosts(&["in ssh 10.0.0.20", standby], &[]).await;
        rig.observe(&["10.0.0.20:50000 10.0.0.10:22 6 2"]).await;
        rig.change("web", standby, None).await.unwrap();
        assert!(has_finding(&rig, "danger unchecked-traffic").await, "{standby}");
        assert_says(rig.verdict().await, "whatever replaces it");
    }
}

#[tokio::test(start_paused = true)]
async fn narrowing_an_outbound_rule_to_the_address_of_an_interface_is_a_danger() {
    let rig = hosts(&["out all 0.0.0.0/0"], &["in postgres 10.0.0.0/16"]).await;
    rig.observe(&["10.0.0.10:50000 10.0.0.20:5432 6 2"]).await;
    rig.change("web", "out all 0.0.0.0/0", None).await.unwrap();
    rig.add("web", "out postgres 10.0.0.20").await.unwrap();
    assert_says(rig.verdict().await, "whatever replaces it");
}

#[tokio::test(start_paused = true)]
async fn narrowing_an_outbound_rule_to_one_address_in_another_network_is_a_danger() {
    for (server, peer, is_danger) in [
        ("10.20.2.9", "10.20.2.9", true),
        ("10.20.2.9", "10.20.2.0/24", false),
        ("198.51.100.7", "198.51.100.7", true),
        ("198.51.100.7", "198.51.100.0/24", false),
    ] {
        let rig = hosts(&["out all 0.0.0.0/0"], &[]).await;
        rig.observe(&[&format!("10.0.0.10:50000 {server}:5432 6 2")]).await;
        rig.change("web", "out all 0.0.0.0/0", Some(&format!("out postgres {peer}"))).await.unwrap();
        assert_eq!(has_finding(&rig, "danger unchecked-traffic").await, is_danger, "{peer}");
    }
}

#[tokio::test(start_paused = true)]
async fn narrowing_the_world_to_the_address_of_an_interface_is_a_danger() {
    for (peer, is_danger) in [("10.0.0.20", true), ("app", false)] {
        let rig = hosts(&["in tcp 8080 0.0.0.0/0"], &[]).await;
        rig.observe(&["10.0.0.20:50000 10.0.0.10:8080 6 2"]).await;
        rig.change("web", "in tcp 8080 0.0.0.0/0", Some(&format!("in tcp 8080 {peer}"))).await.unwrap();
        assert_eq!(has_finding(&rig, "danger unchecked-traffic").await, is_danger, "{peer}");
    }
}

#[tokio::test(start_paused = true)]
async fn closing_the_world_is_no_danger_if_the_clients_have_another_rule() {
    let rig = hosts(&["in ssh 0.0.0.0/0", "in ssh 10.1.2.0/24"], &[]).await;
    rig.observe(&CALLS).await;
    rig.change("web", "in ssh 0.0.0.0/0", None).await.unwrap();
    assert!(rig.codes().await.iter().all(|code| !code.ends_with("-traffic")));
}

#[tokio::test(start_paused = true)]
async fn traffic_from_an_earlier_holder_of_an_address_may_need_any_group_rule() {
    let web = lines(&["in ssh app", "in ssh job"]);
    let groups = [
        ("web", &*on_address("10.0.0.10"), web),
        ("app", &on_address("10.0.0.20"), Vec::new()),
        ("job", "", Vec::new()),
    ];
    let rig = Rig::seeded(&seed("", &groups)).await;
    let now = noon().as_second();
    let then = now - 6 * DAY;
    let earlier = record(&rig.interface_at("10.0.0.10"), "10.0.0.20:50000 10.0.0.10:22 6 2", then..then);
    let newcomer = record(&rig.interface_at("10.0.0.20"), "10.0.0.20:50000 10.9.0.1:443 6 2", now - 600..now - 540);
    rig.load("a", rig.log("10.0.0.10", &[]) + &earlier + &newcomer).await;
    rig.change("web", "in ssh job", None).await.unwrap();
    assert!(has_finding(&rig, "danger unchecked-traffic").await);
}

#[tokio::test(start_paused = true)]
async fn the_group_of_a_task_that_has_ended_is_not_unused() {
    let rig = hosts(&[], &["out all 0.0.0.0/0"]).await;
    rig.load("a", rig.log("10.0.0.20", &["10.0.0.20:50000 10.9.0.1:443 6 2"])).await;
    rig.stand_in.change(|region| region.interfaces.retain(|interface| interface.address != "10.0.0.20"));
    let issues = audit(&rig.snapshot().await, &rig.workspace().await.memory(noon()).review_context, noon());
    assert!(issues.iter().all(|issue| issue.finding.code != "unused-group"));
    rig.stage(Intent::DeleteGroup("app".to_owned())).await.unwrap();
    assert!(has_finding(&rig, "danger usage-unknown").await);
}

#[tokio::test(start_paused = true)]
async fn a_cut_by_an_isolation_is_said_to_concern_only_that_instance() {
    let rig = behind_a_list().await;
    rig.say("isolate i-00000001").await.unwrap();
    assert_says(rig.verdict().await, "Only connections to or from instance i-00000001 are cut.");
}
