//! Calls that get no answer, while reads lag.

use super::{addition, removal, rules_in_truth, web};
use crate::demo::FaultKind;
use crate::engine::Intent;
use crate::model::FailureKind;
use crate::rollout::{CallStatus, Decision};
use crate::testing::Rig;
use crate::workflow::fleet::RunHistory;
use crate::workflow::recover;

const SSH: &str = "in tcp 22 10.0.0.1/32 \"ann\"";

/// Applies the intent with a fault at its only call. Reads show the old state until the test ends the lag.
async fn unanswered(intent: Intent, fault: FaultKind, seconds: Option<i64>) -> Rig {
    let rig = web().await;
    rig.stand_in.lag(Some(rig.stand_in.truth()));
    rig.inject("write", fault, 0, 1);
    rig.apply_here(&intent, seconds).await;
    rig
}

async fn fate(rig: &Rig) -> CallStatus {
    rig.run(1).await.steps[0].status
}

#[tokio::test(start_paused = true)]
async fn the_revert_restores_a_removal_without_an_answer_before_reads_catch_up() {
    for fault in [FaultKind::LoseReply, FaultKind::LoseRequest] {
        let rig = unanswered(removal("web", "in ssh 10.0.0.1"), fault, Some(5)).await;
        rig.pass(40).await;
        assert_eq!(rules_in_truth(&rig), 1, "{fault:?}");

        rig.stand_in.lag(None);
        rig.pass(30).await;
        assert_eq!(rig.rules("web").await, [SSH], "{fault:?}");
        assert_eq!((rig.run(1).await.decision(), rig.watchdogs.alive()), (Some(Decision::Reverted), 0), "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_is_not_called_reverted_until_reads_show_an_addition_whose_reply_was_lost() {
    let rig = unanswered(addition("web", "in https 10.0.0.0/8"), FaultKind::LoseReply, Some(5)).await;
    rig.pass(40).await;
    assert_eq!((fate(&rig).await, rig.run(1).await.decision()), (CallStatus::Unknown, None));

    rig.stand_in.lag(None);
    rig.pass(30).await;
    assert_eq!(rig.rules("web").await, [SSH]);
    assert_eq!(rig.run(1).await.decision(), Some(Decision::Reverted));
}

#[tokio::test(start_paused = true)]
async fn the_revert_of_a_lost_request_ends_once_reads_can_no_longer_lag() {
    let rig = unanswered(addition("web", "in https 10.0.0.0/8"), FaultKind::LoseRequest, Some(5)).await;
    rig.stand_in.lag(None);
    rig.pass(360).await;
    assert_eq!((fate(&rig).await, rig.run(1).await.decision()), (CallStatus::NotApplied, Some(Decision::Reverted)));
    assert_eq!((rig.watchdogs.alive(), rig.draft().await.len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn an_unknown_call_stays_unknown_while_reads_may_lag_and_can_be_undone_once_it_shows() {
    let rig = unanswered(removal("web", "in ssh 10.0.0.1"), FaultKind::LoseReply, None).await;
    rig.pass(40).await;
    recover(&rig.session).await.unwrap();
    assert_eq!(fate(&rig).await, CallStatus::Unknown);
    let sites = rig.own_site().await;
    let undoing = RunHistory::new(&rig.session.options, &sites).undoing(None);
    assert_eq!(undoing.err().unwrap().kind, FailureKind::Unsettled);

    rig.stand_in.lag(None);
    rig.undo(1).await;
    assert_eq!(rig.rules("web").await, [SSH]);
}

#[tokio::test(start_paused = true)]
async fn a_lost_request_is_not_credited_with_the_work_of_the_run_that_repeated_it() {
    let rig = unanswered(addition("web", "in https 10.0.0.0/8"), FaultKind::LoseRequest, None).await;
    rig.stand_in.lag(None);
    assert!(rig.apply().await.run.is_complete());
    rig.outwait_lag().await;
    assert_eq!(fate(&rig).await, CallStatus::NotApplied);
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_one_revert_found_in_place_is_restored_by_the_next_revert() {
    let rig = unanswered(removal("web", "in ssh 10.0.0.1"), FaultKind::LoseRequest, Some(5)).await;
    rig.stand_in.lag(None);
    rig.pass(60).await;
    assert_eq!(rig.run(1).await.decision(), Some(Decision::Reverted));

    rig.apply_here(&removal("web", "in ssh 10.0.0.1"), Some(5)).await;
    assert_eq!(rules_in_truth(&rig), 0);
    rig.pass(60).await;
    assert_eq!(rig.rules("web").await, [SSH]);
}
