//! From consent to the report.

use super::{colleague_moves_rule, web, web_in_use};
use crate::demo::FaultKind;
use crate::engine::Intent;
use crate::model::FailureKind;
use crate::rollout::{Approved, CallStatus, Consent, Control, RunNotice, RunProgress, SiteLock, SiteOutcome};
use crate::testing::Rig;
use crate::workflow::{RolloutChannel, Session, apply, recover};

async fn approved(rig: &Rig) -> Approved {
    rig.plan().await.approve(Consent::default()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn many_additions_are_one_call_and_throttling_shows() {
    let rig = web().await;
    let (link, mut remote) = RolloutChannel::new();
    let hosts: Vec<String> = (0..50).map(|host| format!("10.0.1.{host}")).collect();
    rig.add("web", &format!("in https {}", hosts.join(","))).await.unwrap();
    rig.inject("write", FaultKind::Throttle, 0, 1);
    let body = rig.plan().await.payloads[0].body.clone();
    apply(&rig.session, approved(&rig).await, link).await.unwrap();
    assert_eq!((rig.writes(), rig.rules("web").await.len()), (vec![body; 2], 51));
    let mut notices = std::iter::from_fn(|| remote.notices.try_recv().ok());
    assert!(notices.any(|notice| matches!(notice, RunNotice::Progress(RunProgress::Throttled { .. }))));
}

#[tokio::test(start_paused = true)]
async fn lagging_reads_and_lost_replies_are_settled_without_resending() {
    for fault in [FaultKind::StaleReads(3), FaultKind::LoseReply, FaultKind::FailAfter, FaultKind::HangAfter] {
        let rig = web().await;
        let before = rig.state().await;
        rig.add("web", "in https 10.0.0.0/8").await.unwrap();
        rig.inject("write", fault, 0, 1);
        assert!(rig.apply().await.run.is_complete(), "{fault:?}");
        assert_eq!((rig.writes().len(), rig.draft().await.len()), (1, 0));
        rig.stage_undo(1).await.unwrap();
        rig.apply().await;
        assert_eq!(rig.state().await, before);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_revoked_on_the_strength_of_an_unconfirmed_addition() {
    let rig = web().await;
    rig.change("web", "in ssh 10.0.0.1", Some("in ssh app")).await.unwrap();
    rig.inject("Authorize", FaultKind::DoNothing, 0, 1);
    assert_eq!(
        rig.apply().await.run.steps.iter().map(|step| step.status).collect::<Vec<_>>(),
        [CallStatus::Accepted, CallStatus::NotSent]
    );
    assert_eq!(rig.rules("web").await, ["in tcp 22 10.0.0.1/32 \"ann\""]);
}

#[tokio::test(start_paused = true)]
async fn a_denied_dry_run_stops_a_plan_a_server_error_does_not_and_descriptions_are_never_dry_run() {
    for (fault, sent, dry_runs) in [(FaultKind::Deny, 0, 2), (FaultKind::FailBefore, 3, 4)] {
        let rig = web().await;
        rig.add("web", "in https app").await.unwrap();
        rig.add("app", "out https web").await.unwrap();
        rig.change("web", "in ssh 10.0.0.1", Some("in ssh 10.0.0.1 \"bob\"")).await.unwrap();
        rig.inject("dry-run", fault, 1, 9);
        rig.apply().await;
        assert_eq!((rig.writes().len(), rig.stand_in.writes().len()), (sent, sent + dry_runs));
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttled_dry_run_is_made_again_and_never_skipped() {
    for throttled in [3, usize::MAX] {
        let rig = web().await;
        rig.add("web", "in https app").await.unwrap();
        rig.add("app", "out https web").await.unwrap();
        rig.inject("dry-run", FaultKind::Throttle, 0, throttled);
        rig.inject("AuthorizeSecurityGroupIngress", FaultKind::Deny, 0, usize::MAX);
        assert!(!rig.apply().await.run.may_have_changed_anything());
        assert!(rig.writes().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_after_the_review_means_a_new_review() {
    let rig = web().await;
    rig.change("web", "in ssh 10.0.0.1", None).await.unwrap();
    let approved = approved(&rig).await;
    colleague_moves_rule(&rig, 0, 2222).await;
    let Ok(SiteOutcome::NeedsReview(current, None)) = apply(&rig.session, approved, RolloutChannel::new().0).await
    else {
        panic!("it was sent")
    };
    assert_eq!((current.merged.conflicts.len(), rig.actions()), (1, vec!["ModifySecurityGroupRules".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn a_stop_comes_between_calls() {
    let rig = web().await;
    let (link, mut remote) = RolloutChannel::new();
    rig.add("web", "in https app").await.unwrap();
    rig.add("app", "out https web").await.unwrap();
    let stop = async {
        while !matches!(remote.notices.recv().await.unwrap(), RunNotice::Progress(RunProgress::Sending { .. })) {}
        remote.controls.send(Control::Halt).unwrap();
    };
    tokio::join!(apply(&rig.session, approved(&rig).await, link), stop).0.unwrap();
    assert_eq!((rig.writes().len(), rig.draft().await.len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn one_process_applies_at_a_time_and_recovery_needs_no_lock() {
    let rig = web().await;
    rig.add("web", "in https app").await.unwrap();
    rig.apply_for(60).await;
    rig.add("app", "out https web").await.unwrap();
    let _lock = rig.workspace().await.scope.try_lock(SiteLock::Apply).unwrap().unwrap();
    assert!(rig.try_send(rig.plan().await).await.unwrap_err().message.contains("another sgtui"));
    assert_eq!(recover(&rig.session).await.unwrap().waiting.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn without_a_journal_nothing_is_sent() {
    let rig = web().await;
    rig.add("web", "in https app").await.unwrap();
    std::fs::write(rig.home.path().join("sgtui/demo/111122223333-eu-west-1/runs"), "in the way").unwrap();
    assert!(rig.try_send(rig.plan().await).await.unwrap_err().message.contains("Nothing was sent"));
    assert!(rig.stand_in.writes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_plan_is_applied_at_no_other_site() {
    let rig = Rig::demo().await;
    rig.add("vpn", "in ssh 10.0.0.1").await.unwrap();
    let elsewhere = Session::open(rig.session.options.in_region("us-east-1")).await.unwrap();
    assert_eq!(
        apply(&elsewhere, approved(&rig).await, RolloutChannel::new().0).await.unwrap_err().kind,
        FailureKind::Refused
    );
    assert!(rig.stand_in.writes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn half_an_edit_in_a_full_group_is_finished_by_applying_again() {
    let rig = web_in_use("quota = 1", &["in ssh 10.0.0.1"]).await;
    rig.change("web", "in ssh 10.0.0.1", Some("in ssh app")).await.unwrap();
    rig.inject("Authorize", FaultKind::ExpireCredentials, 0, 1);
    assert!(!rig.apply().await.run.is_complete() && rig.rules("web").await.is_empty());
    assert!(rig.apply().await.run.is_complete());
    assert_eq!(rig.rules("web").await, ["in tcp 22 app"]);
}

#[tokio::test(start_paused = true)]
async fn a_clone_loses_its_open_egress_however_reads_lag() {
    for stale in [0, 3, 100] {
        let rig = web_in_use("", &["in ssh self", "out https 10.0.0.0/8"]).await;
        rig.stage(Intent::CloneGroup {
            source: "web".to_owned(),
            name: "copy".to_owned(),
            description: None,
            vpc: None,
        })
        .await
        .unwrap();
        rig.inject("CreateSecurityGroup", FaultKind::StaleReads(stale), 0, 1);
        let is_complete = rig.apply().await.run.is_complete();
        rig.stand_in.lag(None);
        assert!(is_complete || rig.apply().await.run.is_complete());
        assert_eq!(rig.rules("copy").await, rig.rules("web").await, "{stale}");
    }
}

#[tokio::test(start_paused = true)]
async fn recovery_does_not_wait_for_a_clock_that_has_stepped_back() {
    let rig = web().await;
    rig.add("web", "in https app").await.unwrap();
    rig.inject("write", FaultKind::LoseRequest, 0, 1);
    rig.apply().await;
    let journal = rig.home.path().join("sgtui/demo/111122223333-eu-west-1/runs/1.jsonl");
    std::fs::write(&journal, std::fs::read_to_string(&journal).unwrap().replace("2100-01-01", "2100-02-01")).unwrap();
    let recovery = tokio::time::timeout(std::time::Duration::from_secs(10), recover(&rig.session)).await;
    assert_eq!(recovery.unwrap().unwrap().recovered[0].steps[0].status, CallStatus::NotApplied);
}

#[tokio::test(start_paused = true)]
async fn a_groups_own_limit_is_kept_by_a_clone_and_by_the_undo_of_a_deletion() {
    let rig = Rig::seeded(&crate::testing::seed("", &[("big", "max_rules = 200", Vec::new())])).await;
    let source = "big".to_owned();
    let name = "copy".to_owned();
    rig.stage(Intent::CloneGroup { source, name, description: None, vpc: None }).await.unwrap();
    rig.apply().await;
    rig.stage(Intent::DeleteGroup("big".to_owned())).await.unwrap();
    rig.apply().await;
    rig.stage_undo(2).await.unwrap();
    rig.apply().await;
    let limits: Vec<_> = rig.snapshot().await.groups().map(|group| group.max_rules).collect();
    assert_eq!(limits, [Some(200); 2]);
}

#[tokio::test(start_paused = true)]
async fn disk_space_is_reserved_for_the_revert_until_the_run_is_decided() {
    let rig = web().await;
    let reserve = rig.home.path().join("sgtui/demo/111122223333-eu-west-1/runs/1.reserve");
    rig.add("web", "in https app").await.unwrap();
    rig.apply_for(10).await;
    assert!(std::os::unix::fs::MetadataExt::blocks(&reserve.metadata().unwrap()) >= 1024);
    rig.pass(15).await;
    assert!(!reserve.exists());
}
