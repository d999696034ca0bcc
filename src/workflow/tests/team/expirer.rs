//! What is temporary goes on time, with no set-up.

use super::{denies, has_ssh, team};
use crate::demo::{FakeServiceKind, FakeServiceUse, FaultKind};
use crate::engine::RunCause;
use crate::testing::{Rig, assert_says};
use crate::workflow;

const SSH_FOR_A_MINUTE: &str = "add web 'in ssh 192.0.2.7' --for 1m";

#[tokio::test(start_paused = true)]
async fn a_temporary_rule_goes_when_its_time_is_up_and_not_before() {
    let (ann, _) = team().await;
    ann.carry_out(SSH_FOR_A_MINUTE).await;
    ann.pass(58).await;
    assert!(has_ssh(&ann));
    ann.pass(3).await;
    assert!(!has_ssh(&ann));
    assert_eq!(ann.run(2).await.cause, RunCause::Expiry);
}

#[tokio::test(start_paused = true)]
async fn a_temporary_block_goes_with_its_mark() {
    let (ann, _) = team().await;
    ann.carry_out("block 203.0.113.9 --for 1m").await;
    assert_eq!(denies(&ann), 2);
    ann.pass(62).await;
    assert_eq!(denies(&ann), 0);
    assert!(ann.stand_in.truth().acls[0].tags.is_empty());
}

#[tokio::test(start_paused = true)]
async fn one_process_serves_a_site_and_ends_when_nothing_is_left() {
    let (ann, _) = team().await;
    ann.carry_out(SSH_FOR_A_MINUTE).await;
    ann.carry_out("block 203.0.113.9 --for 2m").await;
    ann.pass(5).await;
    assert_eq!(ann.watchdogs.alive(), 1);
    ann.pass(120).await;
    assert_eq!(ann.watchdogs.alive(), 0);
}

#[tokio::test(start_paused = true)]
async fn it_ends_at_once_when_the_user_removes_the_last_rule() {
    let (ann, _) = team().await;
    ann.carry_out("add web 'in ssh 192.0.2.7' --for 2h").await;
    ann.pass(5).await;
    ann.carry_out("remove web 'in ssh 192.0.2.7'").await;
    ann.pass(5).await;
    assert_eq!(ann.watchdogs.alive(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_a_colleague_has_extended_stays_until_its_new_end() {
    let (ann, bob) = team().await;
    ann.carry_out(SSH_FOR_A_MINUTE).await;
    bob.carry_out("add web 'in ssh 192.0.2.7' --for 10m").await;
    bob.watchdogs.kill();
    ann.pass(590).await;
    assert!(has_ssh(&ann));
    ann.pass(12).await;
    assert!(!has_ssh(&ann));
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_a_colleague_has_made_permanent_stays() {
    let (ann, bob) = team().await;
    ann.carry_out(SSH_FOR_A_MINUTE).await;
    bob.carry_out("add web 'in ssh 192.0.2.7'").await;
    ann.pass(600).await;
    assert!(has_ssh(&ann));
    assert_eq!(ann.watchdogs.alive(), 0);
}

#[tokio::test(start_paused = true)]
async fn it_leaves_alone_what_other_machines_made() {
    let (ann, bob) = team().await;
    bob.carry_out(SSH_FOR_A_MINUTE).await;
    bob.watchdogs.kill();
    ann.carry_out("add web 'in tcp 8080 192.0.2.7' --for 2m").await;
    ann.pass(180).await;
    assert!(has_ssh(&ann));
}

#[tokio::test(start_paused = true)]
async fn a_read_that_does_not_show_the_new_rule_yet_does_not_end_it() {
    let (ann, _) = team().await;
    ann.say(SSH_FOR_A_MINUTE).await.unwrap();
    let prepared = ann.plan().await;
    ann.stand_in.lag(Some(ann.stand_in.truth()));
    ann.send(prepared).await;
    ann.pass(20).await;
    ann.stand_in.lag(None);
    ann.pass(60).await;
    assert!(!has_ssh(&ann));
}

#[tokio::test(start_paused = true)]
async fn a_rule_whose_reply_was_lost_goes_too() {
    let (ann, _) = team().await;
    ann.say(SSH_FOR_A_MINUTE).await.unwrap();
    ann.inject("AuthorizeSecurityGroupIngress", FaultKind::LoseReply, 0, 1);
    ann.apply().await;
    assert!(has_ssh(&ann));
    ann.pass(70).await;
    assert!(!has_ssh(&ann));
}

#[tokio::test(start_paused = true)]
async fn a_removal_that_fails_is_not_left_in_the_draft() {
    let (ann, _) = team().await;
    ann.carry_out(SSH_FOR_A_MINUTE).await;
    ann.inject("RevokeSecurityGroupIngress", FaultKind::Deny, 0, 2);
    ann.pass(62).await;
    assert!(ann.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn it_tries_again_after_a_failure() {
    let (ann, _) = team().await;
    ann.carry_out(SSH_FOR_A_MINUTE).await;
    ann.inject("RevokeSecurityGroupIngress", FaultKind::Deny, 0, 2);
    ann.pass(62).await;
    assert!(has_ssh(&ann));
    ann.pass(30).await;
    assert!(!has_ssh(&ann));
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_any_command_starts_it_again() {
    let (ann, _) = team().await;
    ann.carry_out(SSH_FOR_A_MINUTE).await;
    ann.watchdogs.kill();
    ann.pass(600).await;
    workflow::start_up(&ann.session).await.unwrap();
    ann.pass(2).await;
    assert!(!has_ssh(&ann));
}

#[tokio::test(start_paused = true)]
async fn the_review_says_that_this_machine_removes_the_rule() {
    let (ann, _) = team().await;
    ann.say(SSH_FOR_A_MINUTE).await.unwrap();
    assert_says(ann.verdict().await, "This machine will remove the temporary rule on time");
}

fn install_job(rig: &Rig) {
    let job = FakeServiceUse {
        kind: FakeServiceKind::Function,
        name: "sgtui-expiry".into(),
        group: String::new(),
        subnets: Vec::new(),
    };
    rig.stand_in.change(|region| region.dormant.push(job));
}

#[tokio::test(start_paused = true)]
async fn the_review_says_that_the_job_removes_the_rule_where_it_works() {
    let (ann, _) = team().await;
    install_job(&ann);
    ann.stand_in.change(|region| region.expiry_job_has_run = true);
    ann.say(SSH_FOR_A_MINUTE).await.unwrap();
    assert_says(ann.verdict().await, "The expiry job in AWS will remove the temporary rule");
}

#[tokio::test(start_paused = true)]
async fn the_review_does_not_count_on_a_job_that_does_not_run() {
    let (ann, _) = team().await;
    install_job(&ann);
    ann.say(SSH_FOR_A_MINUTE).await.unwrap();
    assert_says(ann.verdict().await, "This machine will remove the temporary rule on time");
}

#[tokio::test(start_paused = true)]
async fn a_review_of_another_group_names_what_is_overdue() {
    let (ann, bob) = team().await;
    ann.carry_out(SSH_FOR_A_MINUTE).await;
    ann.carry_out("block 203.0.113.9 --for 1m").await;
    ann.watchdogs.kill();
    ann.pass(120).await;
    bob.say("add metrics 'in tcp 9200 10.0.0.0/16'").await.unwrap();
    let verdict = bob.verdict().await;
    assert_says(&verdict, "Overdue, and not part of this plan: the rule \"in tcp 22 192.0.2.7/32\"");
    assert_says(&verdict, "the block of 203.0.113.9/32");
}
