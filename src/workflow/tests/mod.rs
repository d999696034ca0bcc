//! Applying, recovering and reverting, on the stand-in.

mod properties;

use std::sync::Mutex;

use jiff::SignedDuration;

use super::*;
use crate::demo::FaultKind;
use crate::store::{Decision, Outcome};
use crate::testing::{Rig, seed};

async fn web() -> Rig {
    Rig::with_groups(&[("web", &["in tcp 22 10.0.0.1/32 \"ann\""]), ("app", &[])]).await
}

async fn colleague_moves_last_rule(rig: &Rig, port: u16) {
    let snapshot = rig.snapshot().await;
    let group = snapshot.find_group("web").unwrap();
    let (live, entry) = (group.live_rules().last().unwrap(), "SecurityGroupRule.1.SecurityGroupRule");
    let rule = format!(
        "{entry}.IpProtocol=tcp&{entry}.FromPort={port}&{entry}.ToPort={port}&{entry}.CidrIpv4={}",
        live.rule.key.peer
    );
    rig.outside(&format!("Action=ModifySecurityGroupRules&GroupId={}&{entry}Id={}&{rule}", group.id, live.id));
}

#[tokio::test]
async fn short_and_empty_pages_lose_nothing() {
    let rules: Vec<String> = (1..=7).map(|port| format!("in tcp {port} 10.0.0.0/8")).collect();
    let rig =
        Rig::seeded(&seed("page_cap = 2", &["a", "b", "c", "d", "e"].map(|name| (name, "", rules.clone())))).await;
    assert_eq!(rig.snapshot().await.groups().map(|group| group.live_rules().len()).collect::<Vec<_>>(), [7; 5]);
}

#[tokio::test]
async fn only_the_two_group_reads_are_required() {
    let rig = web().await;
    ["Get", "DescribeVpcs", "DescribeNetwork", "DescribeManaged"]
        .into_iter()
        .for_each(|action| rig.inject(action, FaultKind::Deny, 0, usize::MAX));
    rig.add("web", "in https app").await.unwrap();
    let report = rig.apply().await;
    assert!(report.run.is_complete() && report.run.actor.contains("unverified"));
    assert_eq!(report.run.account, "111122223333");
}

#[tokio::test]
async fn many_additions_are_one_call_and_throttling_shows() {
    let rig = web().await;
    rig.add("web", &format!("in https {}", (0..50).map(|host| format!("10.0.1.{host}")).collect::<Vec<_>>().join(",")))
        .await
        .unwrap();
    rig.inject("write", FaultKind::Throttle, 0, 1);
    let (prepared, seen) = (rig.plan().await, Mutex::new(Vec::new()));
    let body = prepared.payloads[0].body.clone();
    let observer = |progress| seen.lock().unwrap().push(matches!(progress, Progress::Throttled { .. }));
    rig.session.apply(prepared.approve(Consent::default()).unwrap(), &observer, &Stop::default()).await.unwrap();
    assert_eq!((rig.writes(), rig.rules("web").await.len()), (vec![body; 2], 51));
    assert!(seen.lock().unwrap().contains(&true));
}

#[tokio::test]
async fn lagging_reads_and_lost_replies_are_settled_without_resending() {
    for fault in [FaultKind::StaleReads(3), FaultKind::LoseReply, FaultKind::FailAfter, FaultKind::HangAfter] {
        let rig = web().await;
        let before = rig.state().await;
        rig.add("web", "in https 10.0.0.0/8").await.unwrap();
        rig.inject("write", fault, 0, 1);
        assert!(rig.apply().await.run.is_complete(), "{fault:?}");
        assert_eq!((rig.writes().len(), rig.draft().await.len()), (1, 0));
        rig.stage_undo("1").await;
        rig.apply().await;
        assert_eq!(rig.state().await, before);
    }
}

#[tokio::test]
async fn nothing_is_revoked_on_the_strength_of_an_unconfirmed_addition() {
    let rig = web().await;
    rig.change("web", "in ssh 10.0.0.1", Some("in ssh app")).await.unwrap();
    rig.inject("Authorize", FaultKind::DoNothing, 0, 1);
    assert_eq!(
        rig.apply().await.run.steps.iter().map(|step| step.outcome).collect::<Vec<_>>(),
        [Outcome::Applied, Outcome::NotSent]
    );
    assert_eq!(rig.rules("web").await, ["in tcp 22 10.0.0.1/32 \"ann\""]);
}

#[tokio::test]
async fn only_a_denied_dry_run_stops_a_plan_and_descriptions_are_never_dry_run() {
    for (fault, sent) in [(FaultKind::Deny, 0), (FaultKind::FailBefore, 3)] {
        let rig = web().await;
        rig.add("web", "in https app").await.unwrap();
        rig.add("app", "out https web").await.unwrap();
        rig.change("web", "in ssh 10.0.0.1", Some("in ssh 10.0.0.1 \"bob\"")).await.unwrap();
        rig.inject("dry-run", fault, 1, 1);
        rig.apply().await;
        assert_eq!((rig.writes().len(), rig.stand_in.writes().len()), (sent, sent + 2));
    }
}

#[tokio::test]
async fn a_change_after_the_review_means_a_new_review() {
    let rig = web().await;
    rig.change("web", "in ssh 10.0.0.1", None).await.unwrap();
    let approved = rig.plan().await.approve(Consent::default()).unwrap();
    colleague_moves_last_rule(&rig, 2222).await;
    let Applied::NeedsReview(current) = rig.session.apply(approved, &|_| (), &Stop::default()).await.unwrap() else {
        panic!("it was sent")
    };
    assert_eq!((current.merged.conflicts.len(), rig.actions()), (1, vec!["ModifySecurityGroupRules".to_owned()]));
}

#[tokio::test]
async fn undo_over_a_colleague_is_a_conflict_and_a_revert_skips_it() {
    let rig = web().await;
    rig.add("web", "in https 10.0.0.8, 10.0.0.9").await.unwrap();
    rig.send(rig.plan().await, Consent { confirm_within: Some(SignedDuration::from_mins(5)), ..Consent::default() })
        .await;
    colleague_moves_last_rule(&rig, 2222).await;
    rig.stage_undo("1").await;
    assert_eq!(rig.codes().await, ["error conflict"]);
    assert_eq!(rig.plan().await.approve(Consent::default()).unwrap_err().kind, FailureKind::Refused);

    assert_eq!(rig.session.recover(&|_| ()).await.unwrap().waiting.len(), 1);
    rig.inject("any", FaultKind::ExpireCredentials, 0, 6);
    assert_eq!(rig.session.revert("1", &|_| (), &Stop::default()).await.unwrap().skipped.len(), 1);
    assert_eq!(rig.rules("web").await, ["in tcp 22 10.0.0.1/32 \"ann\"", "in tcp 2222 10.0.0.9/32"]);
    assert_eq!(rig.session.keep("1").await.unwrap(), Decision::Reverted);
    assert!(rig.session.recover(&|_| ()).await.unwrap().waiting.is_empty());
}

#[tokio::test]
async fn a_stop_comes_between_calls_and_one_process_applies_at_a_time() {
    let rig = web().await;
    rig.add("web", "in https app").await.unwrap();
    rig.add("app", "out https web").await.unwrap();
    let (approved, stop) = (rig.plan().await.approve(Consent::default()).unwrap(), Stop::default());
    let lock = rig.session.workspace().await.unwrap().scope.try_apply_lock().unwrap();
    assert!(rig.session.apply(approved.clone(), &|_| (), &stop).await.unwrap_err().message.contains("another sgtui"));
    drop(lock);
    let observer = |progress| matches!(progress, Progress::Sending { .. }).then(|| stop.request()).unwrap_or_default();
    rig.session.apply(approved, &observer, &stop).await.unwrap();
    assert_eq!((rig.writes().len(), rig.draft().await.len()), (1, 1));
}

#[tokio::test]
async fn without_a_journal_nothing_is_sent() {
    let rig = web().await;
    rig.add("web", "in https app").await.unwrap();
    std::fs::write(rig.home.path().join("sgtui/demo/111122223333-eu-west-1/runs"), "in the way").unwrap();
    let approved = rig.plan().await.approve(Consent::default()).unwrap();
    assert!(
        rig.session.apply(approved, &|_| (), &Stop::default()).await.unwrap_err().message.contains("nothing was sent")
    );
    assert!(rig.stand_in.writes().is_empty());
}

#[tokio::test]
async fn taking_back_half_a_swap_leaves_no_bare_removal_staged() {
    for by_undo in [true, false] {
        let rig = web().await;
        let before = rig.state().await;
        rig.change("web", "in ssh 10.0.0.1", Some("in ssh app")).await.unwrap();
        rig.inject("Revoke", FaultKind::ExpireCredentials, 0, 1);
        rig.send(
            rig.plan().await,
            Consent { confirm_within: Some(SignedDuration::from_mins(5)), ..Consent::default() },
        )
        .await;
        if by_undo {
            rig.stage_undo("1").await;
            rig.apply().await;
        } else {
            rig.session.revert("1", &|_| (), &Stop::default()).await.unwrap();
        }
        assert_eq!((rig.state().await, rig.draft().await.len()), (before, 0));
    }
}

#[tokio::test]
async fn a_revert_that_cannot_connect_gives_up_on_request_and_stays_due() {
    let (rig, stop) = (web().await, Stop::default());
    rig.add("web", "in https app").await.unwrap();
    rig.send(rig.plan().await, Consent { confirm_within: Some(SignedDuration::from_mins(5)), ..Consent::default() })
        .await;
    rig.inject("any", FaultKind::LoseRequest, 0, usize::MAX);
    stop.request();
    assert!(rig.session.revert("1", &|_| (), &stop).await.unwrap_err().message.contains("NOT reverted"));
    assert_eq!(rig.session.workspace().await.unwrap().waiting_runs().count(), 1);
}

#[tokio::test]
async fn a_glimpse_finds_every_group_of_a_name_across_pages() {
    let rig = Rig::seeded(&seed("page_cap = 1", &[("web", "", Vec::new()), ("web", "", Vec::new())])).await;
    let found = Mutex::new(Vec::new());
    rig.session.glimpse("web", |snapshot| found.lock().unwrap().push(snapshot.groups.len())).await.unwrap();
    assert_eq!(found.into_inner().unwrap(), [2, 2]);
}
