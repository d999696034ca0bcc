//! What the verdict says, and what it leaves out.

use super::web_in_use;
use crate::demo::FaultKind;
use crate::testing::{Rig, assert_says};

async fn verdict_on_demo(command: &str) -> String {
    let rig = Rig::demo().await;
    rig.say(command).await.unwrap();
    rig.verdict().await
}

#[tokio::test(start_paused = true)]
async fn an_inbound_rule_is_told_from_its_source() {
    let verdict = verdict_on_demo("add db-main 'in postgres bastion'").await;
    assert_says(&verdict, "opens: bastion will be allowed to reach db-main on tcp 5432.");
    assert!(!verdict.contains("closes"), "{verdict}");
}

#[tokio::test(start_paused = true)]
async fn an_outbound_rule_is_told_from_its_group() {
    let rig = web_in_use("", &["out https 10.0.0.1", "out ssh 10.0.0.2"]).await;
    rig.say("remove web 'out https 10.0.0.1'").await.unwrap();
    assert_says(rig.verdict().await, "closes: web will no longer connect out to 10.0.0.1/32 on tcp 443.");
}

#[tokio::test(start_paused = true)]
async fn sources_and_ports_that_go_together_share_a_sentence() {
    let verdict = verdict_on_demo("add app 'in tcp 81,82 10.1.1.1, 10.1.1.3'").await;
    assert_says(verdict, "10.1.1.1/32 and 10.1.1.3/32 will be allowed to reach app on tcp 81 and tcp 82.");
}

#[tokio::test(start_paused = true)]
async fn a_source_is_never_joined_with_a_port_that_it_does_not_get() {
    let verdict = verdict_on_demo("add app 'in tcp 81 10.1.1.1' 'in tcp 82 10.1.1.3'").await;
    assert_says(&verdict, "opens: 10.1.1.1/32 will be allowed to reach app on tcp 81.");
    assert_says(&verdict, "opens: 10.1.1.3/32 will be allowed to reach app on tcp 82.");
}

#[tokio::test(start_paused = true)]
async fn leaving_a_group_is_given_as_the_reason() {
    let verdict = verdict_on_demo("attach storefront-1 ssh-access --instead-of app").await;
    assert_says(
        verdict,
        "storefront-1 will no longer reach db-main on tcp 5432, because it is removed from the group app.",
    );
}

#[tokio::test(start_paused = true)]
async fn an_isolation_does_not_list_the_access_that_it_keeps() {
    let verdict = verdict_on_demo("isolate storefront-1 --allow 'in ssh bastion'").await;
    assert_says(&verdict, "storefront-1 will be isolated. Its new group allows only: in tcp 22 bastion.");
    assert!(!verdict.contains("opens:") && !verdict.contains("can still"), "{verdict}");
}

#[tokio::test(start_paused = true)]
async fn a_removal_that_closes_nothing_names_the_rule_that_keeps_it_open() {
    let rig = web_in_use("", &["in ssh 10.0.0.1", "in ssh 10.0.0.0/8"]).await;
    rig.say("remove web 'in ssh 10.0.0.1'").await.unwrap();
    let sentence = r#"10.0.0.1/32 can still reach web on tcp 22, through the rule "in tcp 22 10.0.0.0/8"."#;
    assert_says(rig.verdict().await, sentence);
}

#[tokio::test(start_paused = true)]
async fn a_replacement_names_the_narrower_range_that_stays() {
    let rig = web_in_use("", &["in ssh 192.0.2.0/26", "in https 192.0.2.7"]).await;
    let notes = rig.say("replace 192.0.2.0/26 203.0.113.0/26").await.unwrap();
    assert_says(notes.concat(), "is NOT changed: the rule in tcp 443 192.0.2.7/32 of web");
}

#[tokio::test(start_paused = true)]
async fn a_narrowing_that_closes_nothing_names_the_rule_that_keeps_it_open() {
    let rig = web_in_use("", &["in ssh 10.0.0.0/8", "in tcp 1-100 0.0.0.0/0"]).await;
    rig.say("replace 10.0.0.0/8 10.0.0.0/16").await.unwrap();
    let verdict = rig.verdict().await;
    assert_says(&verdict, "10.0.0.0/8 can still reach web on tcp 22, through");
    assert_says(&verdict, "in tcp 1-100 0.0.0.0/0");
}

#[tokio::test(start_paused = true)]
async fn access_that_existed_is_not_worded_as_an_exception() {
    let verdict = verdict_on_demo("add db-main 'in postgres 0.0.0.0/0'").await;
    assert_says(verdict, "will be allowed to reach db-main on tcp 5432. A part of that was already allowed by");
}

#[tokio::test(start_paused = true)]
async fn a_replacement_names_the_group_that_it_cannot_edit() {
    let rig = Rig::demo().await;
    let notes = rig.say("replace 10.0.0.0/8 10.99.0.0/16").await.unwrap();
    assert_says(notes.concat(), "shared-dns also has 10.0.0.0/8, and is NOT changed");
}

async fn verdict_after(applied: &str, staged: &str) -> String {
    let rig = Rig::demo().await;
    rig.carry_out(applied).await;
    rig.say(staged).await.unwrap();
    rig.verdict().await
}

#[tokio::test(start_paused = true)]
async fn a_group_whose_members_a_range_still_allows_is_not_said_to_lose_access() {
    let verdict = verdict_after("add app 'in ssh 10.0.0.0/16'", "remove app 'in ssh bastion'").await;
    assert_says(&verdict, r#"bastion can still reach app on tcp 22, through the rule "in tcp 22 10.0.0.0/16"."#);
    assert!(!verdict.contains("no longer"), "{verdict}");
}

#[tokio::test(start_paused = true)]
async fn an_address_that_a_named_group_still_allows_is_not_said_to_lose_access() {
    let verdict = verdict_after("add app 'in ssh 10.0.0.50'", "remove app 'in ssh 10.0.0.50'").await;
    assert_says(verdict, r#"10.0.0.50/32 can still reach app on tcp 22, through the rule "in tcp 22 bastion"."#);
}

#[tokio::test(start_paused = true)]
async fn a_group_whose_members_cannot_be_read_may_still_allow_a_removed_address() {
    let rig = Rig::demo().await;
    rig.carry_out("add app 'in ssh 10.0.0.50'").await;
    rig.say("remove app 'in ssh 10.0.0.50'").await.unwrap();
    rig.inject("DescribeNetworkInterfaces", FaultKind::Deny, 0, usize::MAX);
    assert_says(rig.verdict().await, "may still allow some or all of those hosts");
}

#[tokio::test(start_paused = true)]
async fn an_address_that_its_group_still_allows_is_not_said_to_lose_access() {
    let verdict = verdict_after("add app 'in tcp 7000 10.0.1.21'", "remove app 'in tcp 7000 10.0.1.21'").await;
    assert_says(verdict, r#"10.0.1.21/32 can still reach app on tcp 7000, through the rule "in tcp 7000 self"."#);
}

#[tokio::test(start_paused = true)]
async fn the_member_that_keeps_its_access_is_named() {
    let verdict = verdict_after("add db-main 'in postgres 10.0.1.21'", "remove db-main 'in postgres app'").await;
    assert_says(verdict, r#"But the rule "in tcp 5432 10.0.1.21/32" still allows storefront-1."#);
}

#[tokio::test(start_paused = true)]
async fn closing_ipv4_to_the_world_says_that_ipv6_stays_open() {
    let verdict = verdict_on_demo("remove web 'in https 0.0.0.0/0'").await;
    assert_says(verdict, r#"But the rule "in tcp 443 ::/0" stays open."#);
}

#[tokio::test(start_paused = true)]
async fn a_longer_expiry_counts_as_access_that_opens() {
    let verdict = verdict_after("add app 'in ssh 10.1.1.1' --for 1h", "add app 'in ssh 10.1.1.1' --for 9d").await;
    assert_says(&verdict, r#"opens: The rule "in tcp 22 10.1.1.1/32" of app will stay until"#);
    assert!(!verdict.contains("Nobody gains"), "{verdict}");
}

#[tokio::test(start_paused = true)]
async fn isolating_one_of_two_interfaces_names_the_other() {
    assert_says(verdict_on_demo("isolate 203.0.113.60").await, "proxy stays connected through eni-");
}

#[tokio::test(start_paused = true)]
async fn blocking_an_own_public_address_is_a_danger() {
    assert_says(verdict_on_demo("block 203.0.113.50").await, "has the public address of your own jump-1");
}

#[tokio::test(start_paused = true)]
async fn a_temporary_range_that_covers_a_removed_group_is_a_danger() {
    let verdict = verdict_after("add app 'in ssh 10.0.0.0/16' --for 1h", "remove app 'in ssh bastion'").await;
    assert_says(&verdict, "[temporary-cover]");
    assert_says(&verdict, "closes: bastion will no longer reach app on tcp 22. For now, some or all of that is still");
}

#[tokio::test(start_paused = true)]
async fn another_group_that_keeps_a_part_open_on_some_interfaces_is_named() {
    let applied = "add payments-platform-prod-ledger-api 'in ssh 10.40.0.0/20'";
    let verdict = verdict_after(applied, "remove prod/ssh-access 'in ssh engineering'").await;
    assert_says(verdict, "of payments-platform-prod-ledger-api still allows it on the interfaces that have that group");
}

#[tokio::test(start_paused = true)]
async fn closing_the_world_in_a_prefix_list_says_that_ipv6_stays_open() {
    let rig = Rig::demo().await;
    rig.say("add windows-admin 'in rdp ::/0'").await.unwrap();
    rig.apply().await;
    rig.say("prefix-list remove vendor-support 0.0.0.0/0").await.unwrap();
    assert_says(rig.verdict().await, r#"But the rule "in tcp 3389 ::/0" stays open."#);
}

#[tokio::test(start_paused = true)]
async fn extending_a_rule_that_is_open_to_the_world_is_a_danger() {
    let verdict = verdict_after("add app 'in rdp 0.0.0.0/0' --for 1h", "add app 'in rdp 0.0.0.0/0' --for 9d").await;
    assert_says(verdict, "open to the whole internet for longer");
}

#[tokio::test(start_paused = true)]
async fn unblocking_within_a_wider_block_says_that_it_stays_blocked() {
    let rig = Rig::demo().await;
    rig.carry_out("block 198.51.100.7").await;
    rig.carry_out("block 198.51.100.0/24").await;
    rig.say("unblock 198.51.100.7").await.unwrap();
    let verdict = rig.verdict().await;
    assert_says(&verdict, "as a part of 198.51.100.0/24.");
    assert!(!verdict.contains("no longer be blocked"), "{verdict}");
}
