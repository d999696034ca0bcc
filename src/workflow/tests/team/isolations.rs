//! Ending an isolation from any machine.

use super::{denies, groups_of_host, status, team};
use crate::analysis::usage::{GroupVerdict, UsageIndex};
use crate::demo::FaultKind;
use crate::testing::{Rig, assert_says};

async fn usage_of_web(rig: &Rig) -> GroupVerdict {
    let snapshot = rig.snapshot().await;
    UsageIndex::new(&snapshot).of(&snapshot.find_group("web").unwrap().id).verdict()
}

/// As the last release isolated, and as someone does who may not tag.
async fn isolate_without_a_record(rig: &Rig) {
    rig.inject("CreateTags", FaultKind::Deny, 0, 99);
    rig.carry_out("isolate host").await;
    rig.stand_in.clear_faults();
}

#[tokio::test(start_paused = true)]
async fn a_colleague_releases_the_instance_and_nothing_is_left() {
    let (ann, bob) = team().await;
    let before = ann.state().await;
    ann.carry_out("isolate host --allow 'in ssh 10.0.0.9'").await;
    bob.carry_out("release host").await;
    assert_eq!(groups_of_host(&bob), ["web"]);
    assert_eq!(bob.state().await, before);
}

#[tokio::test(start_paused = true)]
async fn a_release_leaves_the_block_that_was_applied_with_the_isolation() {
    let (ann, _) = team().await;
    ann.say("block 203.0.113.9").await.unwrap();
    ann.carry_out("isolate host").await;
    ann.carry_out("release host").await;
    assert_eq!(denies(&ann), 2);
}

#[tokio::test(start_paused = true)]
async fn the_former_groups_are_recorded_before_the_swap() {
    let (ann, _) = team().await;
    ann.carry_out("isolate host").await;
    let writes = ann.writes();
    let position = |text: &str| writes.iter().position(|body| body.contains(text)).unwrap();
    assert!(position("sgtui%3Aisolated") < position("ModifyNetworkInterfaceAttribute"));
}

#[tokio::test(start_paused = true)]
async fn a_former_group_is_in_use_and_cannot_be_deleted() {
    let (ann, bob) = team().await;
    ann.carry_out("isolate host").await;
    assert_eq!(usage_of_web(&bob).await, GroupVerdict::Used);
    assert_says(bob.refusal("group delete web").await, "it goes back to host when the isolation ends");
}

#[tokio::test(start_paused = true)]
async fn without_a_record_no_group_of_the_vpc_is_called_unused() {
    let (ann, bob) = team().await;
    isolate_without_a_record(&ann).await;
    assert_eq!(usage_of_web(&bob).await, GroupVerdict::Unknown);
}

#[tokio::test(start_paused = true)]
async fn without_a_record_the_machine_that_isolated_can_release() {
    let (ann, _) = team().await;
    isolate_without_a_record(&ann).await;
    ann.carry_out("release host").await;
    assert_eq!(groups_of_host(&ann), ["web"]);
}

#[tokio::test(start_paused = true)]
async fn without_a_record_a_colleague_has_to_name_the_groups() {
    let (ann, bob) = team().await;
    isolate_without_a_record(&ann).await;
    assert_says(bob.refusal("release host").await, "name the groups with --to");
    bob.carry_out("release host --to metrics").await;
    assert_eq!(groups_of_host(&bob), ["metrics"]);
}

#[tokio::test(start_paused = true)]
async fn a_release_does_not_bring_back_a_group_that_was_never_kept() {
    let (ann, bob) = team().await;
    ann.say("attach host metrics").await.unwrap();
    ann.apply_for(60).await;
    bob.carry_out("isolate host").await;
    ann.pass(90).await;
    bob.carry_out("release host").await;
    assert_eq!(groups_of_host(&bob), ["web"]);
}

#[tokio::test(start_paused = true)]
async fn a_release_that_is_not_kept_isolates_again_and_can_be_repeated() {
    let (ann, bob) = team().await;
    ann.carry_out("isolate host").await;
    bob.say("release host").await.unwrap();
    bob.apply_for(60).await;
    bob.pass(400).await;
    assert_eq!(groups_of_host(&bob), ["sgtui-isolated-i-host"]);
    ann.carry_out("release host").await;
    assert_eq!(groups_of_host(&bob), ["web"]);
}

#[tokio::test(start_paused = true)]
async fn the_revert_of_a_release_keeps_the_record_of_a_later_isolation() {
    let (ann, bob) = team().await;
    ann.carry_out("isolate host").await;
    ann.say("release host").await.unwrap();
    ann.apply_for(60).await;
    ann.carry_out("isolate host").await;
    ann.pass(400).await;
    bob.carry_out("release host").await;
    assert_eq!(groups_of_host(&bob), ["web"]);
}

#[tokio::test(start_paused = true)]
async fn releasing_what_is_only_staged_unstages_it() {
    let (ann, _) = team().await;
    ann.say("isolate host").await.unwrap();
    ann.say("release host").await.unwrap();
    assert!(ann.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_status_says_what_an_isolation_still_allows() {
    let (ann, bob) = team().await;
    ann.carry_out("isolate host --allow 'in ssh 10.0.0.9'").await;
    assert_says(status(&bob).await, "still allows in tcp 22 10.0.0.9/32; former groups: web");
}

#[tokio::test(start_paused = true)]
async fn an_instance_can_be_isolated_again_right_after_a_colleague_has_released_it() {
    let (ann, bob) = team().await;
    ann.carry_out("isolate host").await;
    bob.carry_out("release host").await;
    ann.carry_out("isolate host").await;
    assert_eq!(groups_of_host(&ann), ["sgtui-isolated-i-host"]);
}
