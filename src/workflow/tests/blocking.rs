//! Denying a range in network ACLs.

use super::{apply_to_the_end, web_in_use};
use crate::testing::{Rig, assert_says};

/// One ACL with these inbound entries, each a number, an action and a range. It lets everything out at 100.
async fn with_acl(region_keys: &str, inbound: &[(i32, &str, &str)]) -> Rig {
    let mut entries = String::new();
    for (number, action, cidr) in inbound {
        entries += &format!(r#"{{ number = {number}, action = "{action}", protocol = "-1", cidr = "{cidr}" }},"#);
    }
    entries += r#"{ number = 100, action = "allow", protocol = "-1", cidr = "0.0.0.0/0", egress = true }"#;
    let acl =
        format!(r#"acls = [{{ id = "acl-1", vpc = "vpc-00000001", subnets = ["a", "b"], entries = [{entries}] }}]"#);
    web_in_use(&format!("{region_keys}\n{acl}"), &["in ssh 172.16.0.0/24"]).await
}

const OPEN: (i32, &str, &str) = (100, "allow", "0.0.0.0/0");

fn denies(rig: &Rig) -> Vec<String> {
    let mut denies = Vec::new();
    for entry in rig.stand_in.truth().acls.into_iter().flat_map(|acl| acl.entries) {
        if entry.action == "deny" {
            let direction = if entry.egress { "out" } else { "in" };
            denies.push(format!("{direction} {} {}", entry.number, entry.cidr));
        }
    }
    denies.sort();
    denies
}

fn colleague_denies(rig: &Rig, number: i32) {
    let entry = format!("RuleNumber={number}&Egress=false&Protocol=-1&RuleAction=deny&CidrBlock=192.0.2.99/32");
    rig.outside(&format!("Action=CreateNetworkAclEntry&NetworkAclId=acl-1&{entry}"));
}

#[tokio::test(start_paused = true)]
async fn a_block_takes_a_free_number_ahead_of_every_allow_in_both_families() {
    let rig = with_acl("", &[(1, "deny", "192.0.2.1/32"), (4, "allow", "10.0.0.0/8"), (101, "allow", "::/0")]).await;
    rig.say("block 203.0.113.9").await.unwrap();
    rig.carry_out("block 2001:db8:bad::/48").await;
    let expected = [
        "in 1 192.0.2.1/32",
        "in 2 203.0.113.9/32",
        "in 3 2001:db8:bad::/48",
        "out 1 203.0.113.9/32",
        "out 2 2001:db8:bad::/48",
    ];
    assert_eq!(denies(&rig), expected);
}

#[tokio::test(start_paused = true)]
async fn unblock_removes_both_denies_and_its_undo_restores_them() {
    let rig = with_acl("", &[OPEN]).await;
    rig.carry_out("block 203.0.113.9").await;
    let blocked = denies(&rig);
    rig.carry_out("unblock 203.0.113.9").await;
    assert!(denies(&rig).is_empty());
    rig.undo(2).await;
    assert_eq!(denies(&rig), blocked);
}

#[tokio::test(start_paused = true)]
async fn without_a_free_number_a_block_is_refused() {
    let rig = with_acl("", &[(1, "allow", "0.0.0.0/0")]).await;
    assert_says(rig.refusal("block 203.0.113.9").await, "no free inbound rule number before its allow rule 1");
}

#[tokio::test(start_paused = true)]
async fn in_a_full_acl_a_block_is_refused() {
    let rig = with_acl("quota = 60\nacl_quota = 2", &[(1, "deny", "192.0.2.1/32"), OPEN]).await;
    assert_says(rig.refusal("block 203.0.113.9").await, "ACL is full, with 2 inbound rules");
}

#[tokio::test(start_paused = true)]
async fn the_review_names_every_subnet_of_the_vpcs_concerned() {
    let rig = Rig::demo().await;
    rig.say("block 203.0.113.9 --vpc prod").await.unwrap();
    assert_says(rig.verdict().await, "affects: 3 subnets: subnet-app, subnet-data, subnet-public\n");
}

#[tokio::test(start_paused = true)]
async fn private_space_in_use_and_wide_ranges_are_dangers() {
    for (range, codes) in [
        ("10.0.3.0/24", &["danger blocks-own-network"][..]),
        ("172.16.0.7", &["danger blocks-own-network"]),
        ("192.168.7.0/24", &[]),
        ("203.0.0.0/9", &[]),
        ("203.0.0.0/8", &["danger wide-block"]),
        ("::/0", &["danger wide-block"]),
    ] {
        let rig = with_acl("", &[OPEN]).await;
        rig.say(&format!("block {range}")).await.unwrap();
        assert_eq!(rig.codes().await, codes, "{range}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_block_moves_if_a_colleague_takes_its_number() {
    let rig = with_acl("", &[OPEN]).await;
    rig.say("block 203.0.113.9").await.unwrap();
    let reviewed = rig.plan().await;
    colleague_denies(&rig, 1);
    apply_to_the_end(&rig, reviewed).await;
    assert_eq!(denies(&rig), ["in 1 192.0.2.99/32", "in 2 203.0.113.9/32", "out 1 203.0.113.9/32"]);
}

#[tokio::test(start_paused = true)]
async fn unblock_leaves_what_a_colleague_has_put_under_its_number() {
    let rig = with_acl("", &[(1, "deny", "203.0.113.9/32"), OPEN]).await;
    rig.say("unblock 203.0.113.9 --any").await.unwrap();
    let reviewed = rig.plan().await;
    rig.outside("Action=DeleteNetworkAclEntry&NetworkAclId=acl-1&RuleNumber=1&Egress=false");
    colleague_denies(&rig, 1);
    apply_to_the_end(&rig, reviewed).await;
    assert_eq!(denies(&rig), ["in 1 192.0.2.99/32"]);
}

#[tokio::test(start_paused = true)]
async fn unblocking_part_of_a_blocked_range_is_refused() {
    let rig = with_acl("", &[(1, "deny", "203.0.113.0/24"), OPEN]).await;
    assert_says(rig.refusal("unblock 203.0.113.9").await, "unblock that range");
}

#[tokio::test(start_paused = true)]
async fn a_block_that_waits_to_be_kept_does_not_pass_for_done() {
    let rig = with_acl("", &[OPEN]).await;
    rig.say("block 203.0.113.0/24").await.unwrap();
    rig.apply_for(30).await;
    assert_says(rig.refusal("block 203.0.113.0/24").await, "only because of run 1");
}

#[tokio::test(start_paused = true)]
async fn an_ipv4_address_in_ipv6_form_is_refused() {
    let rig = with_acl("", &[OPEN]).await;
    assert_says(rig.refusal("block ::ffff:203.0.113.77").await, "Block 203.0.113.77/32");
}

#[tokio::test(start_paused = true)]
async fn blocking_a_peer_that_a_rule_names_is_a_danger() {
    let rig = with_acl("", &[OPEN]).await;
    rig.add("web", "in https 198.51.100.0/28").await.unwrap();
    rig.apply().await;
    rig.say("block 198.51.100.3").await.unwrap();
    assert_eq!(rig.codes().await, ["danger blocks-named-peer"]);
}

#[tokio::test(start_paused = true)]
async fn unblocking_what_is_not_blocked_names_what_is() {
    let rig = with_acl("", &[(1, "deny", "192.0.2.1/32"), OPEN]).await;
    assert_eq!(
        rig.say("unblock 192.0.2.7").await.unwrap(),
        ["192.0.2.7/32 is not blocked. Blocked ranges: 192.0.2.1/32"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_address_stays_blocked_when_the_range_around_it_is_unblocked() {
    let rig = with_acl("", &[OPEN]).await;
    for command in ["block 203.0.113.0/24", "block 203.0.113.9", "unblock 203.0.113.0/24"] {
        rig.carry_out(command).await;
    }
    assert_eq!(denies(&rig), ["in 2 203.0.113.9/32", "out 2 203.0.113.9/32"]);
}
