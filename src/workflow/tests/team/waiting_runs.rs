//! A run that waits to be kept, as a colleague's machine sees it.

use super::{groups_of_host, has_ssh, status, team};
use crate::rollout::Decision;
use crate::testing::{Rig, assert_says, command};
use crate::workflow::StageTarget;

/// Ann has made this change, and has a minute to keep it.
async fn while_ann_waits(command: &str) -> (Rig, Rig) {
    let (ann, bob) = team().await;
    ann.say(command).await.unwrap();
    ann.apply_for(60).await;
    (ann, bob)
}

#[tokio::test(start_paused = true)]
async fn a_colleague_sees_the_run_until_it_is_kept() {
    let (ann, bob) = while_ann_waits("add web 'in ssh 10.0.0.9'").await;
    assert_says(status(&bob).await, "a change to web (+ in tcp 22 10.0.0.9/32, reverts unless kept). By ann");
    ann.decide(1, Decision::Kept).await;
    ann.pass(3).await;
    assert_eq!(status(&bob).await, "");
}

#[tokio::test(start_paused = true)]
async fn the_mark_goes_with_the_revert() {
    let (ann, bob) = while_ann_waits("add web 'in ssh 10.0.0.9'").await;
    ann.pass(70).await;
    assert_eq!((has_ssh(&bob), status(&bob).await), (false, String::new()));
}

#[tokio::test(start_paused = true)]
async fn leaning_on_a_colleagues_unkept_rule_is_a_danger() {
    let (_ann, bob) = while_ann_waits("add web 'in https 0.0.0.0/0'").await;
    bob.say("remove web 'in https 10.0.0.0/8'").await.unwrap();
    assert_eq!(bob.codes().await, ["danger temporary-cover", "warning waiting-run"]);
}

#[tokio::test(start_paused = true)]
async fn what_holds_only_by_a_colleagues_unkept_run_does_not_pass_for_done() {
    for command in [
        "add web 'in ssh 10.0.0.9'",
        "remove web 'in https 10.0.0.0/8'",
        "attach host metrics",
        "isolate host",
        "block 203.0.113.9",
    ] {
        let (_ann, bob) = while_ann_waits(command).await;
        assert_says(bob.refusal(command).await, "unless ann keeps it");
    }
}

#[tokio::test(start_paused = true)]
async fn another_rule_of_the_same_group_is_not_in_doubt() {
    let (_ann, bob) = while_ann_waits("add web 'in ssh 10.0.0.9'").await;
    assert_says(bob.say("add web 'in https 10.0.0.0/8'").await.unwrap().join("\n"), "is already there");
}

#[tokio::test(start_paused = true)]
async fn the_mark_of_a_dead_machine_is_overdue_and_can_be_dismissed() {
    let (ann, bob) = while_ann_waits("add web 'in ssh 10.0.0.9'").await;
    ann.watchdogs.kill();
    ann.pass(600).await;
    assert_says(status(&bob).await, "OVERDUE");
    bob.carry_out("dismiss web").await;
    assert_eq!((has_ssh(&bob), status(&bob).await), (true, String::new()));
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_timer_still_runs_cannot_be_dismissed() {
    let (_ann, bob) = while_ann_waits("add web 'in ssh 10.0.0.9'").await;
    assert_says(bob.refusal("dismiss web").await, "is not overdue");
}

#[tokio::test(start_paused = true)]
async fn a_revert_does_not_end_a_colleagues_isolation() {
    let (ann, bob) = while_ann_waits("attach host metrics").await;
    bob.carry_out("isolate host").await;
    ann.pass(90).await;
    assert_eq!(groups_of_host(&bob), ["sgtui-isolated-i-host"]);
    bob.carry_out("release host").await;
    assert_eq!(groups_of_host(&bob), ["web"]);
}

#[tokio::test(start_paused = true)]
async fn a_query_that_finds_nothing_after_a_colleagues_unkept_removal_is_refused() {
    let (_ann, bob) = while_ann_waits("remove web 'in https 10.0.0.0/8'").await;
    assert_says(bob.refusal("remove --matching 'group:web port:443 dir:in'").await, "unless ann keeps it");
}

#[tokio::test(start_paused = true)]
async fn an_isolation_that_a_colleague_has_not_kept_does_not_pass_for_done() {
    let (_ann, bob) = while_ann_waits("isolate host").await;
    assert_says(bob.refusal("isolate host").await, "unless ann keeps it");
}

#[tokio::test(start_paused = true)]
async fn what_a_colleagues_run_has_not_done_goes_through_with_a_warning() {
    let (_ann, bob) = while_ann_waits("add web 'in ssh 10.0.0.9'").await;
    let both = command("add web 'in ssh 10.0.0.9' 'in ssh 10.0.0.8'").unwrap();
    let staging = bob.stage_into(StageTarget::Draft, &both).await.unwrap().staging;
    assert_eq!(staging.changeset.len(), 1);
    assert_says(staging.shortfalls.concat(), "a change that ann has not kept yet");
}
