//! What a revert keeps because traffic now relies on it, and what its review says that it cannot restore.

use super::{colleague_removes_rule, web_in_use};
use crate::testing::{Rig, assert_says, lines, seed};

/// The instance `host` has `web` and `common`. The instance `store` has `db`, which admits `web` and `next`.
async fn host() -> Rig {
    let host = r#"interfaces = [{ instance = "i-1", name = "host", subnet = "a", address = "10.0.0.1", groups = ["common"] }]"#;
    let store = r#"interfaces = [{ instance = "i-2", name = "store", subnet = "a", address = "10.0.0.2" }]"#;
    let groups = [
        ("web", host, lines(&["in https 10.1.0.0/16"])),
        ("db", store, lines(&["in postgres web", "in postgres next"])),
        ("common", "", lines(&["in ssh 10.9.0.0/16"])),
        ("wide", "", lines(&["in https 10.0.0.0/8"])),
        ("next", "", Vec::new()),
        ("metrics", "", lines(&["in tcp 9100 10.0.0.0/16"])),
    ];
    Rig::seeded(&seed("", &groups)).await
}

fn groups_of_host(rig: &Rig) -> Vec<String> {
    let truth = rig.stand_in.truth();
    let mut names: Vec<String> = truth.interfaces[0].groups.iter().map(|id| truth.groups[id].name.clone()).collect();
    names.sort();
    names
}

fn colleague_detaches(rig: &Rig, name: &str) {
    let truth = rig.stand_in.truth();
    let host = &truth.interfaces[0];
    let mut body = format!("Action=ModifyNetworkInterfaceAttribute&NetworkInterfaceId={}", host.id);
    for (id, number) in host.groups.iter().filter(|id| truth.groups[*id].name != name).zip(1..) {
        body += &format!("&SecurityGroupId.{number}={id}");
    }
    rig.outside(&body);
}

fn colleague_removes_entry(rig: &Rig, range: &str) {
    let truth = rig.stand_in.truth();
    let list = truth.prefix_lists.iter().find(|list| list.name == "offices").unwrap();
    let list = format!("PrefixListId={}&CurrentVersion={}", list.id, list.version());
    rig.outside(&format!("Action=ModifyManagedPrefixList&{list}&RemoveEntry.1.Cidr={range}"));
}

/// The findings that only `--confirm` adds to the review.
async fn dangers_of_the_revert(rig: &Rig) -> Vec<String> {
    let mut prepared = rig.plan().await;
    let without_a_window = prepared.assessment.findings.clone();
    prepared = rig.with_timer(prepared, 60).await;
    let added = prepared.assessment.findings.iter().filter(|finding| !without_a_window.contains(finding));
    added.map(|finding| format!("{} {}: {}", finding.severity, finding.code, finding.message)).collect()
}

#[tokio::test(start_paused = true)]
async fn an_attached_group_stays_if_a_colleague_detaches_the_old_group() {
    let rig = host().await;
    rig.say("attach host wide").await.unwrap();
    rig.apply_for(60).await;
    colleague_detaches(&rig, "web");
    rig.pass(70).await;
    assert_eq!(groups_of_host(&rig), ["common", "wide"]);
    assert_says(
        rig.run(1).await.skipped.concat(),
        "wide stays: it now carries traffic that the rule in tcp 443 10.1.0.0/16 allowed",
    );
}

#[tokio::test(start_paused = true)]
async fn an_attached_group_stays_if_other_groups_now_admit_the_interface_only_by_it() {
    let rig = host().await;
    rig.say("attach host next").await.unwrap();
    rig.apply_for(60).await;
    colleague_detaches(&rig, "web");
    rig.pass(70).await;
    assert_eq!(groups_of_host(&rig), ["common", "next"]);
}

#[tokio::test(start_paused = true)]
async fn an_attached_group_goes_if_a_colleague_detaches_an_unrelated_group() {
    let rig = host().await;
    rig.say("attach host metrics").await.unwrap();
    rig.apply_for(60).await;
    colleague_detaches(&rig, "web");
    rig.pass(70).await;
    assert_eq!(groups_of_host(&rig), ["common"]);
}

#[tokio::test(start_paused = true)]
async fn an_added_rule_stays_if_a_colleague_detaches_the_group_that_overlapped_it() {
    let rig = host().await;
    rig.add("common", "in https 10.0.0.0/8").await.unwrap();
    rig.apply_for(60).await;
    colleague_detaches(&rig, "web");
    rig.pass(70).await;
    assert_eq!(rig.rules("common").await, ["in tcp 22 10.9.0.0/16", "in tcp 443 10.0.0.0/8"]);
}

#[tokio::test(start_paused = true)]
async fn an_added_rule_stays_if_a_colleague_removes_the_entry_that_overlapped_it() {
    let rig = web_in_use("", &["in ssh offices"]).await;
    rig.add("web", "in ssh 10.0.0.0/29").await.unwrap();
    rig.apply_for(60).await;
    colleague_removes_entry(&rig, "10.0.0.6/31");
    rig.pass(70).await;
    assert_eq!(rig.rules("web").await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_added_rule_goes_if_a_later_run_removes_the_entry_that_overlapped_it() {
    let rig = web_in_use("", &["in ssh offices"]).await;
    rig.add("web", "in ssh 10.0.0.0/29").await.unwrap();
    rig.apply_for(60).await;
    rig.carry_out("prefix-list remove offices 10.0.0.6/31").await;
    rig.pass(70).await;
    assert_eq!(rig.rules("web").await, ["in tcp 22 offices"]);
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_replaced_a_prefix_list_stays_if_a_later_run_removes_its_range_from_the_list() {
    let rig = web_in_use("", &["in ssh offices"]).await;
    rig.change("web", "in ssh offices", Some("in ssh 10.0.0.6/31")).await.unwrap();
    rig.apply_for(60).await;
    rig.carry_out("prefix-list remove offices 10.0.0.6/31").await;
    rig.pass(70).await;
    assert_eq!(rig.rules("web").await, ["in tcp 22 10.0.0.6/31", "in tcp 22 offices"]);
    assert_says(rig.run(1).await.skipped.concat(), "10.0.0.6/31 stays");
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_replaced_a_prefix_list_goes_if_a_later_run_removes_another_range_from_the_list() {
    let rig = web_in_use("", &["in ssh offices"]).await;
    rig.change("web", "in ssh offices", Some("in ssh 10.0.0.6/31")).await.unwrap();
    rig.apply_for(60).await;
    rig.carry_out("prefix-list remove offices 10.0.0.0/30").await;
    rig.pass(70).await;
    assert_eq!(rig.rules("web").await, ["in tcp 22 offices"]);
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_replaced_an_entry_stays_if_a_later_run_removes_the_rule_for_the_list() {
    let rig = web_in_use("", &["in ssh offices"]).await;
    rig.say("prefix-list remove offices 10.0.0.6/31").await.unwrap();
    rig.add("web", "in ssh 10.0.0.6/31").await.unwrap();
    rig.apply_for(60).await;
    rig.change("web", "in ssh offices", None).await.unwrap();
    rig.apply().await;
    rig.pass(70).await;
    assert_eq!(rig.rules("web").await, ["in tcp 22 10.0.0.6/31"]);
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_moved_to_another_group_stays_if_a_later_run_detaches_its_old_group() {
    let rig = host().await;
    rig.change("web", "in https 10.1.0.0/16", None).await.unwrap();
    rig.add("common", "in https 10.1.0.0/16").await.unwrap();
    rig.apply_for(60).await;
    rig.carry_out("detach host web").await;
    rig.pass(70).await;
    assert_eq!(rig.rules("common").await, ["in tcp 22 10.9.0.0/16", "in tcp 443 10.1.0.0/16"]);
}

#[tokio::test(start_paused = true)]
async fn removing_a_range_from_an_unrelated_prefix_list_does_not_give_up_a_rule_for_that_range() {
    let rig = web_in_use("", &["in ssh 10.1.0.0/16"]).await;
    rig.carry_out("prefix-list add roomy 10.1.0.0/16").await;
    rig.add("web", "in ssh 10.0.0.0/8").await.unwrap();
    rig.apply_for(60).await;
    colleague_removes_rule(&rig, 1).await;
    rig.carry_out("prefix-list remove roomy 10.1.0.0/16").await;
    rig.pass(70).await;
    assert_eq!(rig.rules("web").await, ["in tcp 22 10.0.0.0/8"]);
    assert_says(rig.run(2).await.skipped.concat(), "10.0.0.0/8 stays");
}

#[tokio::test(start_paused = true)]
async fn editing_a_group_that_a_colleague_has_detached_gives_up_nothing_at_that_interface() {
    let rig = host().await;
    rig.say("attach host wide").await.unwrap();
    rig.apply_for(60).await;
    colleague_detaches(&rig, "web");
    rig.change("web", "in https 10.1.0.0/16", None).await.unwrap();
    rig.apply().await;
    rig.pass(70).await;
    assert_eq!(groups_of_host(&rig), ["common", "wide"]);
}

#[tokio::test(start_paused = true)]
async fn a_block_stays_if_the_wider_block_that_it_replaced_cannot_be_put_back() {
    let acl = r#"acls = [{ id = "acl-1", vpc = "vpc-00000001", subnets = ["a"], entries = [
      { number = 50, action = "deny", protocol = "-1", cidr = "203.0.113.0/24" },
      { number = 100, action = "allow", protocol = "-1", cidr = "0.0.0.0/0" },
      { number = 100, action = "allow", protocol = "-1", cidr = "0.0.0.0/0", egress = true },
    ] }]"#;
    let rig = web_in_use(acl, &[]).await;
    rig.say("unblock 203.0.113.0/24 --any").await.unwrap();
    rig.say("block 203.0.113.7").await.unwrap();
    rig.apply_for(60).await;
    // An allow at 2 leaves no number free ahead of it, and the old number is taken.
    for number in [2, 50] {
        let entry = format!("RuleNumber={number}&Egress=false&Protocol=-1&RuleAction=allow&CidrBlock=192.0.2.0/24");
        rig.outside(&format!("Action=CreateNetworkAclEntry&NetworkAclId=acl-1&{entry}"));
    }
    rig.pass(70).await;

    let truth = rig.stand_in.truth();
    let denies = truth.acls[0].entries.iter().filter(|entry| entry.action == "deny");
    let denies: Vec<_> = denies.map(|entry| (entry.egress, entry.cidr.as_str())).collect();
    assert_eq!(denies, [(false, "203.0.113.7/32")]);
}

#[tokio::test(start_paused = true)]
async fn confirm_in_a_group_that_is_over_its_known_quota_is_a_danger() {
    let rules = ["in ssh 10.0.0.1", "in ssh 10.0.0.3", "in ssh 10.0.0.5", "in ssh 10.0.0.7"];
    for quota in [2, 3] {
        let rig = web_in_use(&format!("quota = {quota}"), &rules).await;
        rig.change("web", rules[0], None).await.unwrap();
        let expected = format!(
            "danger revert-incomplete: If this run is reverted, sgtui cannot put everything back, because the group \
             needs 4 inbound IPv4 rules, and its quota is {quota}. Fix that first, or be ready to repair it by hand."
        );
        assert_eq!(dangers_of_the_revert(&rig).await, [expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_in_place_can_be_reverted_in_a_group_that_is_over_its_quota() {
    let rig = web_in_use("quota = 1", &["in ssh 10.0.0.1", "in ssh 10.0.0.3"]).await;
    let before = rig.state().await;
    rig.change("web", "in ssh 10.0.0.1", Some("in ssh 10.0.0.5")).await.unwrap();
    assert_eq!(dangers_of_the_revert(&rig).await, lines(&[]));
    rig.apply_for(60).await;
    rig.pass(70).await;
    assert_eq!(rig.state().await, before);
}

#[tokio::test(start_paused = true)]
async fn confirm_is_a_danger_for_the_removal_of_a_rule_that_cannot_be_made_again() {
    let stale = "raw = [{ protocol = 'tcp', from = 22, to = 22, peer = 'sg-0123abcd' }]";
    let rig = Rig::seeded(&seed("", &[("web", stale, Vec::new())])).await;
    rig.change("web", "in ssh sg-0123abcd", None).await.unwrap();
    assert_says(dangers_of_the_revert(&rig).await.concat(), "the group that it names has been deleted");
}

#[tokio::test(start_paused = true)]
async fn a_revert_waits_for_room_in_a_list_that_was_deleted_and_made_again() {
    let rig = web_in_use("", &[]).await;
    for request in ["remove offices 10.0.0.0/30", "add offices 10.0.0.4/32", "delete offices"] {
        rig.say(&format!("prefix-list {request}")).await.unwrap();
        rig.apply_for(60).await;
    }
    rig.pass(120).await;
    let truth = rig.stand_in.truth().settled();
    let mut entries = truth.prefix_lists.iter().find(|list| list.name == "offices").unwrap().entries.clone();
    entries.sort();
    assert_eq!(entries, ["10.0.0.0/30", "10.0.0.6/31"]);
}

#[tokio::test(start_paused = true)]
async fn the_review_foresees_the_room_that_a_deleted_list_takes_in_the_revert() {
    let rig = web_in_use("quota = 3", &["in ssh offices", "in https 10.0.0.1"]).await;
    rig.change("web", "in ssh offices", None).await.unwrap();
    rig.add("web", "in ssh 10.0.0.1").await.unwrap();
    rig.say("prefix-list delete offices").await.unwrap();
    assert_says(dangers_of_the_revert(&rig).await.concat(), "danger revert-gap");
    rig.apply_for(60).await;
    rig.pass(120).await;
    assert_eq!(rig.rules("web").await, ["in tcp 22 offices", "in tcp 443 10.0.0.1/32"]);
}

#[tokio::test(start_paused = true)]
async fn a_rule_stays_if_the_old_group_is_attached_again_only_by_a_run_that_is_reverted_too() {
    let rig = host().await;
    rig.add("web", "in ssh 10.0.0.0/8").await.unwrap();
    rig.apply_for(60).await;
    colleague_detaches(&rig, "common");
    rig.say("attach host common").await.unwrap();
    rig.apply_for(120).await;
    rig.pass(200).await;
    assert_eq!(groups_of_host(&rig), ["web"]);
    assert_says(rig.rules("web").await.concat(), "in tcp 22 10.0.0.0/8");
}
