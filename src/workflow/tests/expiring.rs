//! What `expire --yes` does from cron.

use super::{removal, rules_in_truth, web};
use crate::demo::FaultKind;
use crate::engine::Intent;
use crate::rollout::Decision;
use crate::testing::Rig;
use crate::workflow::fleet::{RunOutcome, RunStatus, resume_countdowns};

async fn restarted_during_a_countdown() -> Rig {
    let rig = web().await;
    rig.apply_here(&removal("web", "in ssh 10.0.0.1"), Some(60)).await;
    rig.watchdogs.kill();
    rig.pass(1).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_the_overdue_revert_is_sent() {
    let rig = restarted_during_a_countdown().await;
    rig.pass(120).await;
    let resumed = resume_countdowns(rig.own_site().await).await;
    assert_eq!(resumed.sites[0].1[0].run.decision(), Some(Decision::Reverted));
    assert_eq!(rig.rules("web").await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_a_countdown_that_is_not_over_goes_on() {
    let rig = restarted_during_a_countdown().await;
    rig.pass(30).await;
    assert!(resume_countdowns(rig.own_site().await).await.sites[0].1.is_empty());
    assert!(rig.rules("web").await.is_empty());
    rig.pass(35).await;
    assert_eq!(rig.rules("web").await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn expiry_goes_on_past_a_group_that_fails() {
    for fault in [FaultKind::Deny, FaultKind::LoseRequest] {
        let rig = Rig::with_groups(&[("web", &[]), ("app", &[]), ("db", &[])]).await;
        for group in ["web", "app", "db"] {
            rig.add_for(group, "in ssh 10.0.0.1", Some(1)).await.unwrap();
        }
        rig.apply().await;
        rig.pass(90).await;
        rig.inject("Revoke", fault, 0, 1);

        let RunOutcome::Ran(verdict) = rig.apply_here(&Intent::Expire, None).await else { panic!("it did not run") };
        assert_eq!(verdict.status(), RunStatus::Incomplete, "{fault:?}");
        assert_eq!(rules_in_truth(&rig), 1, "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_revert_restores_an_expiry_that_has_passed_during_the_countdown() {
    for minutes in [None, Some(600)] {
        let rig = Rig::with_groups(&[("web", &[])]).await;
        rig.add_for("web", "in ssh 10.0.0.1", Some(1)).await.unwrap();
        rig.apply().await;
        let temporary = rig.state().await;
        rig.add_for("web", "in ssh 10.0.0.1", minutes).await.unwrap();
        rig.apply_for(120).await;
        rig.pass(130).await;
        assert_eq!(rig.state().await, temporary, "extended by {minutes:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_revert_does_not_reopen_a_rule_that_has_expired_during_the_countdown() {
    let rig = Rig::with_groups(&[("web", &[])]).await;
    rig.add_for("web", "in ssh 10.0.0.1", Some(1)).await.unwrap();
    rig.apply().await;
    rig.apply_here(&removal("web", "in ssh 10.0.0.1"), Some(120)).await;
    rig.pass(130).await;
    assert_eq!(rules_in_truth(&rig), 0);
}
