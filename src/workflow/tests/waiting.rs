//! Requests that hold only because of a run that waits to be kept.

use super::web_in_use;
use crate::engine::Intent;
use crate::model::FailureKind;
use crate::model::line::RuleLine;
use crate::rollout::Decision;
use crate::testing::{Rig, assert_says};
use crate::workflow::fleet::RunHistory;

const BY_RUN_1: &str = "only because of run 1";

fn removal(line: &str) -> Intent {
    Intent::RemoveLines { group: "web".to_owned(), lines: vec![RuleLine::parse(line).unwrap()] }
}

async fn closed_for_a_minute() -> Rig {
    let rig = web_in_use("", &["in ssh 10.0.0.1", "in https 10.0.0.1"]).await;
    rig.stage(removal("in ssh 10.0.0.1")).await.unwrap();
    rig.apply_for(60).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn removing_a_rule_that_a_waiting_run_has_removed_is_refused() {
    let rig = closed_for_a_minute().await;
    let refusal = rig.stage(removal("in ssh 10.0.0.1")).await.unwrap_err();
    assert_eq!(refusal.kind, FailureKind::Refused);
    assert_says(refusal.message, "web: in tcp 22 10.0.0.1/32 is already as you want, but only because of run 1");
}

#[tokio::test(start_paused = true)]
async fn the_same_removal_is_done_once_the_run_is_kept() {
    let rig = closed_for_a_minute().await;
    rig.decide(1, Decision::Kept).await;
    assert_eq!(rig.stage(removal("in ssh 10.0.0.1")).await.unwrap(), ["web has no rule in tcp 22 10.0.0.1/32"]);
}

#[tokio::test(start_paused = true)]
async fn another_rule_can_be_removed_while_a_run_waits() {
    let rig = closed_for_a_minute().await;
    rig.stage(removal("in https 10.0.0.1")).await.unwrap();
    assert_eq!(rig.draft().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_search_that_would_match_the_removed_rule_is_refused() {
    let rig = closed_for_a_minute().await;
    let query = crate::analysis::query::Query::parse("peer:10.0.0.1").unwrap();
    assert_says(rig.stage(Intent::RemoveMatching(query)).await.unwrap_err().message, BY_RUN_1);
}

#[tokio::test(start_paused = true)]
async fn removing_a_rule_that_a_waiting_run_has_moved_is_refused() {
    let rig = web_in_use("", &["in ssh 10.0.0.1"]).await;
    rig.change("web", "in ssh 10.0.0.1", Some("in ssh 10.0.0.2")).await.unwrap();
    rig.apply_for(60).await;
    assert_says(rig.stage(removal("in ssh 10.0.0.1")).await.unwrap_err().message, BY_RUN_1);
}

#[tokio::test(start_paused = true)]
async fn adding_a_rule_that_a_waiting_run_has_added_is_refused() {
    let rig = web_in_use("", &[]).await;
    rig.add("web", "in ssh 10.0.0.1").await.unwrap();
    rig.apply_for(60).await;
    assert_says(rig.add("web", "in ssh 10.0.0.1").await.unwrap_err().message, BY_RUN_1);
}

#[tokio::test(start_paused = true)]
async fn repeating_the_command_of_a_waiting_run_is_refused_for_lists_and_interfaces() {
    for command in [
        "prefix-list add roomy 10.1.0.0/16",
        "prefix-list remove roomy 192.0.2.0/25",
        "prefix-list resize roomy 30",
        "attach i-00000001 app",
        "attach i-00000001 app --instead-of web",
    ] {
        let rig = web_in_use("", &[]).await;
        rig.say(command).await.unwrap();
        rig.apply_for(60).await;
        assert_says(rig.refusal(command).await, BY_RUN_1);
    }
}

#[tokio::test(start_paused = true)]
async fn adding_a_rule_that_a_waiting_run_has_made_permanent_is_refused() {
    let rig = web_in_use("", &[]).await;
    rig.add_for("web", "in ssh 10.0.0.1", Some(60)).await.unwrap();
    rig.apply().await;
    rig.add("web", "in ssh 10.0.0.1").await.unwrap();
    rig.apply_for(60).await;
    assert_says(rig.add("web", "in ssh 10.0.0.1").await.unwrap_err().message, "only because of run 2");
}

#[tokio::test(start_paused = true)]
async fn repeating_the_edit_that_a_waiting_run_has_made_is_refused() {
    let rig = web_in_use("", &["in ssh 10.0.0.0/8"]).await;
    rig.change("web", "in ssh 10.0.0.0/8", Some("in ssh 10.0.0.2")).await.unwrap();
    rig.apply_for(60).await;
    let refusal = rig.change("web", "in ssh 10.0.0.2", Some("in ssh 10.0.0.2")).await.unwrap_err();
    assert_says(refusal.message, BY_RUN_1);
}

#[tokio::test(start_paused = true)]
async fn repeating_the_tag_that_a_waiting_run_has_set_is_refused() {
    let rig = web_in_use("", &[]).await;
    rig.say("group tag web team=a").await.unwrap();
    rig.apply_for(60).await;
    assert_says(rig.say("group tag web team=a").await.unwrap_err().message, BY_RUN_1);
}

#[tokio::test(start_paused = true)]
async fn a_bare_confirm_that_comes_too_late_does_not_keep_an_older_run() {
    let rig = closed_for_a_minute().await;
    rig.pass(1).await;
    rig.add("web", "in ssh 10.0.0.2").await.unwrap();
    rig.apply_for(5).await;
    rig.pass(20).await;
    let sites = rig.own_site().await;
    let refusal = RunHistory::new(&rig.session.options, &sites).waiting(None, Decision::Kept).unwrap_err();
    assert_says(refusal.message, "run 2 has already been reverted");
}

#[tokio::test(start_paused = true)]
async fn a_bare_revert_after_a_run_without_a_timer_does_not_revert_an_older_run() {
    let rig = closed_for_a_minute().await;
    rig.pass(1).await;
    rig.carry_out("add web 'in ssh 10.0.0.2'").await;
    let sites = rig.own_site().await;
    let history = RunHistory::new(&rig.session.options, &sites);
    assert_says(history.waiting(None, Decision::Reverted).unwrap_err().message, "confirm 1 --revert");
    assert_eq!(history.waiting(None, Decision::Kept).unwrap().id.to_string(), "1");
}
