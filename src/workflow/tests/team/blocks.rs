//! Blocks that end, and lifting only what `block` made.

use super::{carry_out_because, denies, status, team};
use crate::demo::FaultKind;
use crate::testing::{Rig, assert_says};

fn deny_by_hand(rig: &Rig, number: i32) {
    let entry = format!("RuleNumber={number}&Egress=false&Protocol=-1&RuleAction=deny&CidrBlock=203.0.113.9/32");
    rig.outside(&format!("Action=CreateNetworkAclEntry&NetworkAclId=acl-1&{entry}"));
}

#[tokio::test(start_paused = true)]
async fn a_colleague_lifts_a_block_and_its_mark() {
    let (ann, bob) = team().await;
    ann.carry_out("block 203.0.113.9").await;
    bob.carry_out("unblock 203.0.113.9").await;
    assert_eq!(denies(&bob), 0);
    assert!(bob.stand_in.truth().acls[0].tags.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_deny_that_block_did_not_make_goes_only_with_any() {
    let (ann, _) = team().await;
    deny_by_hand(&ann, 7);
    assert_says(ann.refusal("unblock 203.0.113.9").await, "add --any");
    ann.carry_out("unblock 203.0.113.9 --any").await;
    assert_eq!(denies(&ann), 0);
}

#[tokio::test(start_paused = true)]
async fn a_deny_that_was_there_before_a_temporary_block_outlasts_it() {
    let (ann, _) = team().await;
    deny_by_hand(&ann, 7);
    ann.carry_out("block 203.0.113.9 --for 1m").await;
    ann.pass(70).await;
    assert_eq!(denies(&ann), 1);
}

#[tokio::test(start_paused = true)]
async fn a_block_without_a_mark_is_lifted_by_the_machine_that_made_it() {
    let (ann, bob) = team().await;
    ann.inject("CreateTags", FaultKind::Deny, 0, 99);
    ann.carry_out("block 203.0.113.9").await;
    assert_says(bob.refusal("unblock 203.0.113.9").await, "no record that `block` made");
    ann.carry_out("unblock 203.0.113.9").await;
    assert_eq!(denies(&ann), 0);
}

#[tokio::test(start_paused = true)]
async fn blocking_again_for_longer_extends_the_block() {
    let (ann, bob) = team().await;
    ann.carry_out("block 203.0.113.9 --for 1m").await;
    bob.say("block 203.0.113.9 --for 5m").await.unwrap();
    assert_says(bob.verdict().await, "203.0.113.9/32 will stay blocked until 2100-01-01T12:05");
    bob.apply().await;
    ann.pass(290).await;
    assert_eq!(denies(&ann), 2);
    ann.pass(20).await;
    assert_eq!(denies(&ann), 0);
}

#[tokio::test(start_paused = true)]
async fn blocking_again_without_an_end_makes_the_block_permanent() {
    let (ann, bob) = team().await;
    ann.carry_out("block 203.0.113.9 --for 1m").await;
    bob.carry_out("block 203.0.113.9").await;
    ann.pass(600).await;
    assert_eq!(denies(&ann), 2);
}

#[tokio::test(start_paused = true)]
async fn a_permanent_block_never_gets_an_end() {
    let (ann, bob) = team().await;
    ann.carry_out("block 203.0.113.9").await;
    assert_says(bob.say("block 203.0.113.9 --for 1m").await.unwrap().join("\n"), "stays blocked permanently");
    assert!(bob.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_block_whose_time_ran_out_while_it_was_staged_is_not_sent() {
    let (ann, _) = team().await;
    ann.say("block 203.0.113.9 --for 1m").await.unwrap();
    ann.pass(120).await;
    assert_eq!(ann.codes().await, ["error expiry-passed"]);
}

#[tokio::test(start_paused = true)]
async fn expire_lifts_the_overdue_block_of_a_dead_machine() {
    let (ann, bob) = team().await;
    ann.carry_out("block 203.0.113.9 --for 1m").await;
    ann.watchdogs.kill();
    ann.pass(120).await;
    bob.carry_out("expire").await;
    assert_eq!((denies(&bob), status(&bob).await), (0, String::new()));
}

#[tokio::test(start_paused = true)]
async fn undoing_an_unblock_brings_back_the_end_of_the_block() {
    let (ann, bob) = team().await;
    ann.carry_out("block 203.0.113.9 --for 10m").await;
    let before = status(&bob).await;
    bob.carry_out("unblock 203.0.113.9").await;
    bob.undo(1).await;
    assert_eq!(status(&bob).await, before);
}

#[tokio::test(start_paused = true)]
async fn undo_does_not_lift_a_block_that_a_colleague_has_made_anew() {
    let (ann, bob) = team().await;
    ann.carry_out("block 203.0.113.9").await;
    ann.pass(5).await;
    bob.carry_out("unblock 203.0.113.9").await;
    bob.carry_out("block 203.0.113.9").await;
    let undo = ann.workspace().await.undo_of(&ann.run(1).await, ann.session.now().wall);
    assert_says(ann.stage(crate::engine::Intent::Undo(undo)).await.unwrap_err().message, "bob has blocked");
}

#[tokio::test(start_paused = true)]
async fn a_block_is_not_held_up_by_a_colleagues_lifting_of_another() {
    let (ann, bob) = team().await;
    ann.carry_out("block 203.0.113.9").await;
    bob.carry_out("unblock 203.0.113.9").await;
    ann.carry_out("block 203.0.113.10").await;
    assert_eq!(denies(&ann), 2);
}

#[tokio::test(start_paused = true)]
async fn a_permanent_block_does_not_end_with_the_leftover_mark_of_an_old_one() {
    let (ann, bob) = team().await;
    ann.carry_out("block 203.0.113.9 --for 10m").await;
    bob.inject("CreateTags", FaultKind::Deny, 0, 99);
    bob.inject("DeleteTags", FaultKind::Deny, 0, 99);
    bob.carry_out("unblock 203.0.113.9").await;
    bob.carry_out("block 203.0.113.9").await;
    bob.stand_in.clear_faults();
    ann.pass(1200).await;
    assert_eq!(denies(&ann), 2);
}

#[tokio::test(start_paused = true)]
async fn an_extended_block_names_whoever_extended_it() {
    let (ann, bob) = team().await;
    carry_out_because(&ann, "block 203.0.113.9 --for 1m", "INC-1").await;
    carry_out_because(&bob, "block 203.0.113.9 --for 5m", "INC-2").await;
    let status = status(&ann).await;
    assert_says(&status, "By bob");
    assert_says(&status, "INC-2");
}
