//! The evidence in reviews, in the audit, in `tighten` and in the list of rejected attempts.

use super::hosts;
use crate::analysis::audit::audit;
use crate::analysis::flows::denied::denials;
use crate::rollout::Decision;
use crate::testing::{Rig, assert_says, lines, noon, seed};

const CALLS: [&str; 2] = ["10.1.2.3:50000 10.0.0.10:22 6 2", "10.1.2.3:50001 10.0.0.10:22 6 2"];
const CUT: &str = "cuts tcp 22 from 10.1.2.3, in 2 records, last 3m ago";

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
    assert_says(rig.verdict().await, "checked against flow logs of 7d");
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
        assert!(!rig.codes().await.contains(&"danger cuts-traffic".to_owned()), "{command}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_another_group_takes_over_cuts_nothing() {
    let rig = behind_a_list().await;
    rig.change("web", "in ssh offices", None).await.unwrap();
    rig.add("app", "in ssh 10.1.2.3").await.unwrap();
    assert!(!rig.codes().await.contains(&"danger cuts-traffic".to_owned()));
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
    let issues = audit(&rig.snapshot().await, &rig.workspace().await.memory(noon()).policy, noon());
    let [idle] = &Vec::from_iter(issues.iter().filter(|issue| issue.finding.code == "idle"))[..] else {
        panic!("{issues:?}")
    };
    assert_eq!(idle.finding.rule.as_ref().unwrap().description_text(), "unused");
    assert_says(&idle.finding.message, "admitted nothing in 7d from");
}

#[tokio::test(start_paused = true)]
async fn tighten_removes_the_idle_narrows_the_wide_and_leaves_the_unknown() {
    let rig =
        hosts(&["in tcp 0-65535 10.0.0.0/8 \"wide\"", "in udp 514 10.0.0.0/8", "out udp 53 0.0.0.0/0"], &[]).await;
    rig.observe(&CALLS).await;
    rig.carry_out("tighten web").await;
    assert_eq!(rig.rules("web").await, ["in tcp 22 10.1.2.3/32 \"wide\"", "out udp 53 0.0.0.0/0"]);
}

#[tokio::test(start_paused = true)]
async fn tighten_leaves_a_rule_whose_narrower_ones_would_not_fit() {
    let on = r#"interfaces = [{ subnet = "a", address = "10.0.0.10" }]"#;
    let rig = Rig::seeded(&seed("quota = 2", &[("web", on, lines(&["in all 10.0.0.0/8"]))])).await;
    rig.observe(&[CALLS[0], "10.7.0.1:50000 10.0.0.10:443 6 2"]).await;
    assert_says(rig.say("tighten web").await.unwrap().join("\n"), "would not fit the quota");
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn tighten_leaves_a_rule_that_was_added_for_rejected_traffic() {
    let rig = hosts(&["in ssh 10.1.2.3"], &[]).await;
    rig.observe(&[CALLS[0], "10.7.0.1:40000 10.0.0.10:5432 6 2 REJECT"]).await;
    rig.add("web", "in postgres 10.7.0.1").await.unwrap();
    rig.apply().await;
    assert_says(rig.say("tighten web").await.unwrap().join("\n"), "so it may be new");
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn tighten_refuses_evidence_that_is_too_short() {
    let rig = hosts(&["in ssh 10.0.0.0/8"], &["in ssh 10.0.0.0/8"]).await;
    assert_says(rig.refusal("tighten web").await, "no flow logs are loaded");
    rig.observe(&CALLS).await;
    assert_says(rig.refusal("tighten web --min-days 9").await, "short of 9 days");
    assert_says(rig.refusal("tighten app").await, "the logs show nothing of");
}

#[tokio::test(start_paused = true)]
async fn rejected_attempts_come_by_frequency_each_with_its_cause() {
    let rig = hosts(&["in ssh 10.1.0.0/16"], &[]).await;
    let knock = "10.7.0.1:40000 10.0.0.10:5432 6 2 REJECT";
    rig.observe(&[CALLS[0], "10.0.0.10:22 10.1.2.3:50000 6 18 REJECT", knock, knock]).await;
    let policy = rig.workspace().await.memory(noon()).policy;
    let found = denials(&rig.snapshot().await, policy.evidence_or_why().unwrap(), None).unwrap();
    let rows = found
        .iter()
        .map(|row| (row.flow.port(), row.records, row.cause.word(), row.rule().ok().map(|rule| rule.to_string())));
    assert_eq!(
        Vec::from_iter(rows),
        [(Some(5432), 2, "group", Some("in tcp 5432 10.7.0.1/32".to_owned())), (Some(22), 1, "acl", None)]
    );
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
async fn tighten_keeps_a_public_site_public() {
    let rig = hosts(&["in tcp 0-65535 0.0.0.0/0"], &[]).await;
    rig.observe(&["198.51.100.7:50000 10.0.0.10:443 6 2", "198.51.100.7:50000 10.0.0.10:22 6 2"]).await;
    rig.carry_out("tighten web").await;
    assert_eq!(rig.rules("web").await, ["in tcp 22 198.51.100.7/32", "in tcp 443 0.0.0.0/0"]);
}
