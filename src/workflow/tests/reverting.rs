//! Confirm-or-revert, and what it means for the reviews of other runs.

use super::{colleague_moves_rule, colleague_removes_rule, web, web_in_use};
use crate::demo::FaultKind;
use crate::engine::Intent;
use crate::model::FailureKind;
use crate::model::line::RuleLine;
use crate::rollout::{ConfirmState, Consent, Decision, SiteLock};
use crate::testing::{Rig, command, for_polls};
use crate::workflow::recover;

const REVERTED: Option<Decision> = Some(Decision::Reverted);

#[tokio::test(start_paused = true)]
async fn a_rule_that_waits_to_be_kept_is_temporary_cover_until_it_is() {
    let rig = web_in_use("", &["in ssh 10.0.0.0/16"]).await;
    rig.add("web", "in ssh 10.0.0.0/15").await.unwrap();
    rig.apply_for(60).await;
    rig.change("web", "in ssh 10.0.0.0/16", None).await.unwrap();
    assert_eq!(rig.codes().await, ["danger temporary-cover"]);
    rig.decide(1, Decision::Kept).await;
    assert!(rig.codes().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_expires_is_temporary_cover() {
    let rig = web_in_use("", &["in ssh 10.0.0.0/16"]).await;
    rig.add_for("web", "in ssh 10.0.0.0/15", Some(5)).await.unwrap();
    rig.change("web", "in ssh 10.0.0.0/16", None).await.unwrap();
    assert_eq!(rig.codes().await, ["danger temporary-cover"]);
}

#[tokio::test(start_paused = true)]
async fn a_revert_keeps_and_names_what_a_skipped_edits_traffic_relies_on() {
    let rig = web_in_use("", &["in ssh 10.0.0.0/16"]).await;
    rig.change("web", "in ssh 10.0.0.0/16", Some("in ssh 10.0.0.0/17")).await.unwrap();
    rig.add("web", "in ssh 10.0.128.0/17").await.unwrap();
    rig.apply_for(60).await;
    colleague_moves_rule(&rig, 0, 2222).await;
    rig.pass(65).await;
    assert_eq!(rig.rules("web").await, ["in tcp 22 10.0.128.0/17", "in tcp 2222 10.0.0.0/17"]);
    assert!(rig.run(1).await.skipped.iter().any(|skipped| skipped.contains("10.0.128.0/17 stays")));
}

#[tokio::test(start_paused = true)]
async fn two_runs_on_one_rule_go_back_to_the_state_before_both() {
    for windows in [[10, 60], [60, 10], [10, 10]] {
        let rig = web_in_use("", &["in tcp 1 10.0.0.1/32"]).await;
        for (port, window) in (1..).zip(windows) {
            rig.change("web", &format!("in tcp {port} 10.0.0.1"), Some(&format!("in tcp {} 10.0.0.1", port + 1)))
                .await
                .unwrap();
            rig.apply_for(window).await;
        }
        rig.pass(70).await;
        assert_eq!((rig.rules("web").await, rig.watchdogs.alive()), (vec!["in tcp 1 10.0.0.1/32".to_owned()], 0));
    }
}

#[tokio::test(start_paused = true)]
async fn undo_over_a_colleague_is_a_conflict_and_a_revert_skips_it() {
    let rig = web().await;
    rig.add("web", "in https 10.0.0.8, 10.0.0.9").await.unwrap();
    rig.apply_for(300).await;
    colleague_moves_rule(&rig, 2, 2222).await;
    rig.stage_undo(1).await.unwrap();
    assert_eq!(rig.plan().await.approve(Consent::default()).unwrap_err().kind, FailureKind::Refused);
    assert_eq!(rig.decide(1, Decision::Reverted).await.run.skipped.len(), 1);
    assert_eq!(rig.rules("web").await, ["in tcp 22 10.0.0.1/32 \"ann\"", "in tcp 2222 10.0.0.9/32"]);
    assert_eq!(rig.decide(1, Decision::Kept).await.run.decision(), REVERTED);
    assert!(recover(&rig.session).await.unwrap().waiting.is_empty());
}

#[tokio::test(start_paused = true)]
async fn taking_back_half_a_swap_leaves_no_bare_removal_staged() {
    for by_undo in [true, false] {
        let rig = web().await;
        let before = rig.state().await;
        rig.change("web", "in ssh 10.0.0.1", Some("in ssh app")).await.unwrap();
        rig.inject("Revoke", FaultKind::ExpireCredentials, 0, 1);
        rig.apply_for(300).await;
        if by_undo {
            rig.stage_undo(1).await.unwrap();
            rig.apply().await;
        } else {
            rig.decide(1, Decision::Reverted).await;
        }
        assert_eq!((rig.state().await, rig.draft().await.len()), (before, 0));
    }
}

async fn closed_for_a_minute() -> Rig {
    let rig = web().await;
    rig.change("web", "in ssh 10.0.0.1", None).await.unwrap();
    rig.apply_for(60).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn a_revert_keeps_trying_and_the_run_can_no_longer_be_kept() {
    for (on, fault) in
        [("write", FaultKind::ExpireCredentials), ("any", FaultKind::LoseRequest), ("write", FaultKind::Deny)]
    {
        let rig = closed_for_a_minute().await;
        rig.inject(on, fault, 0, usize::MAX);
        rig.pass(50 * 60).await;
        assert_eq!(rig.decide(1, Decision::Kept).await.run.confirm_state, ConfirmState::Reverting, "{fault:?}");
        rig.stand_in.clear_faults();
        rig.pass(120).await;
        assert_eq!((rig.run(1).await.decision(), rig.rules("web").await.len()), (REVERTED, 1), "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_revert_is_given_up_after_an_hour_and_stays_due() {
    let rig = closed_for_a_minute().await;
    rig.inject("any", FaultKind::ExpireCredentials, 0, usize::MAX);
    rig.pass(65 * 60).await;
    rig.stand_in.clear_faults();
    assert_eq!((rig.watchdogs.alive(), recover(&rig.session).await.unwrap().waiting.len()), (0, 1));
    assert_eq!(rig.decide(1, Decision::Reverted).await.run.decision(), REVERTED);
}

#[tokio::test(start_paused = true)]
async fn a_revert_goes_by_the_journal_while_reads_lag() {
    let rig = web().await;
    let before = rig.stand_in.truth();
    rig.change("web", "in ssh 10.0.0.1", None).await.unwrap();
    rig.apply_for(10).await;
    rig.stand_in.lag(Some(before));
    rig.pass(30).await;
    rig.stand_in.lag(None);
    assert_eq!((rig.run(1).await.decision(), rig.rules("web").await.len()), (REVERTED, 1));
}

#[tokio::test(start_paused = true)]
async fn a_revert_in_a_full_group_has_no_gap_or_its_review_names_it() {
    for (old, new, has_gap) in [("10.0.0.0/30", "10.0.0.0/29", false), ("10.0.0.0/30", "offices", true)] {
        let rig = web_in_use("quota = 2", &[&format!("in ssh {old}")]).await;
        rig.change("web", &format!("in ssh {old}"), Some(&format!("in ssh {new}"))).await.unwrap();
        let prepared = rig.with_timer(rig.plan().await, 10).await;
        assert_eq!(prepared.assessment.findings.iter().any(|finding| finding.code == "revert-gap"), has_gap);
        rig.send(prepared).await;
        let sent = rig.writes().len();
        rig.pass(15).await;
        assert_eq!(rig.actions()[sent].starts_with("Revoke"), has_gap);
        assert_eq!(rig.rules("web").await, [format!("in tcp 22 {old}")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_sender_that_is_killed_or_stopped_at_any_step_is_reverted() {
    for is_killed in [true, false] {
        for polls in 1.. {
            let rig = web().await;
            let before = rig.state().await;
            rig.change("web", "in ssh 10.0.0.1", Some("in ssh app")).await.unwrap();
            let prepared = rig.with_timer(rig.plan().await, 10).await;
            let mut sender = Box::pin(rig.try_send(prepared));
            if for_polls(&mut sender, polls).await.is_some() {
                assert!(polls > 20);
                break;
            }
            let stopped = (!is_killed).then_some(sender);
            rig.pass(40).await;
            assert_eq!(rig.state().await, before, "after {polls} polls");
            if let Some(sender) = stopped {
                sender.await.unwrap();
                rig.pass(40).await;
            }
            assert_eq!(rig.state().await, before, "after {polls} polls");
            // A watchdog stays for as long as a call that may have been sent could still show.
            rig.outwait_lag().await;
            assert_eq!((rig.state().await, rig.watchdogs.alive()), (before, 0), "after {polls} polls");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_applied_while_a_revert_is_sent_without_the_lock() {
    let rig = closed_for_a_minute().await;
    rig.add("app", "out https web").await.unwrap();
    let prepared = rig.plan().await;
    let lock = rig.workspace().await.scope.try_lock(SiteLock::Apply).unwrap();
    rig.inject("write", FaultKind::HangAfter, 0, 1);
    rig.pass(70).await;
    drop(lock);
    assert!(rig.try_send(prepared).await.unwrap_err().message.contains("another sgtui"));
}

#[tokio::test(start_paused = true)]
async fn a_revert_finds_rules_that_have_traded_ids() {
    let rig = web_in_use("", &["in tcp 1 10.0.0.1/32", "in tcp 2 10.0.0.1/32"]).await;
    let before = rig.state().await;
    rig.change("web", "in tcp 1 10.0.0.1", Some("in tcp 3 10.0.0.1")).await.unwrap();
    rig.apply_for(60).await;
    for (old, new) in [(3, 4), (2, 3), (4, 2)] {
        rig.change("web", &format!("in tcp {old} 10.0.0.1"), Some(&format!("in tcp {new} 10.0.0.1"))).await.unwrap();
        rig.apply().await;
    }
    rig.pass(65).await;
    assert_eq!(rig.state().await, before);
}

#[tokio::test(start_paused = true)]
async fn a_revert_leaves_and_names_a_rule_that_a_colleague_made_anew() {
    let rig = web_in_use("", &[]).await;
    rig.add("web", "in ssh 10.0.0.0/16").await.unwrap();
    let body = rig.apply_for(60).await.run.steps[0].body.clone();
    colleague_removes_rule(&rig, 0).await;
    rig.outside(&body);
    rig.pass(65).await;
    assert_eq!(rig.rules("web").await, ["in tcp 22 10.0.0.0/16"]);
    assert!(rig.run(1).await.skipped[0].contains("removed it and added it again"));
}

#[tokio::test(start_paused = true)]
async fn a_revert_counts_on_no_rule_that_only_the_journal_shows() {
    let rig = web_in_use("", &[]).await;
    rig.add("web", "in ssh 10.0.0.0/17").await.unwrap();
    rig.apply().await;
    rig.add("web", "in ssh 10.0.0.0/16").await.unwrap();
    rig.add("web", "in https app").await.unwrap();
    rig.apply_for(60).await;
    colleague_removes_rule(&rig, 1).await;
    rig.pass(70).await;
    assert_eq!(rig.rules("web").await, ["in tcp 22 10.0.0.0/16"]);
    rig.pass(360).await;
    assert_eq!((rig.rules("web").await.len(), rig.run(2).await.decision()), (1, REVERTED));
    assert!(rig.run(2).await.skipped[0].contains("10.0.0.0/16 stays"));
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_a_waiting_run_has_done_stays_staged_until_that_is_kept() {
    for (decision, left) in [(Decision::Kept, 0), (Decision::Reverted, 1)] {
        let rig = web().await;
        let lines = vec![RuleLine::parse("in https app").unwrap()];
        let alone = rig
            .with_timer(
                rig.plan_alone(&Intent::Add { group: "web".to_owned(), lines, lifetime: None }).await.unwrap(),
                60,
            )
            .await;
        // It is staged after the review, so the run does not take its place.
        rig.add("web", "in https app").await.unwrap();
        rig.send(alone).await;
        let prepared = rig.plan().await;
        assert!(prepared.payloads.is_empty() && prepared.merged.notes[0].contains("unless you keep run 1"));
        rig.decide(1, decision).await;
        assert_eq!((rig.plan().await.payloads.len(), rig.draft().await.len()), (left, left));
    }
}

#[tokio::test(start_paused = true)]
async fn one_server_error_holds_a_revert_up_for_a_few_reads_only() {
    let rig = closed_for_a_minute().await;
    rig.inject("write", FaultKind::FailBefore, 0, 1);
    rig.pass(60 + 9).await;
    assert_eq!(rig.rules("web").await.len(), 1);
}

/// One run creates something and a second deletes it. The second is stopped at each step in turn, until the first has
/// been reverted.
async fn assert_stays_deleted(creation: Intent, deletion: Intent) {
    let count_resources = |rig: &Rig| {
        let truth = rig.stand_in.truth().settled();
        (truth.groups.len(), truth.prefix_lists.len())
    };
    for polls in 1.. {
        let rig = web().await;
        let before = count_resources(&rig);
        rig.stage(creation.clone()).await.unwrap();
        rig.apply_for(10).await;
        let prepared = rig.with_timer(rig.plan_alone(&deletion).await.unwrap(), 10).await;
        let mut sender = Box::pin(rig.try_send(prepared));
        if for_polls(&mut sender, polls).await.is_some() {
            assert!(polls > 5);
            break;
        }
        rig.pass(40).await;
        // A sender that had not begun may fail, because there is nothing left to delete.
        sender.await.ok();
        rig.outwait_lag().await;
        assert_eq!((count_resources(&rig), rig.watchdogs.alive()), (before, 0), "after {polls} polls");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stopped_sender_is_not_credited_with_a_group_that_an_earlier_runs_revert_deleted() {
    let creation = Intent::CreateGroup { name: "new".to_owned(), description: None, vpc: None, tags: Vec::new() };
    assert_stays_deleted(creation, Intent::DeleteGroup("new".to_owned())).await;
}

#[tokio::test(start_paused = true)]
async fn a_stopped_sender_is_not_credited_with_a_prefix_list_that_an_earlier_runs_revert_deleted() {
    let creation = command("prefix-list create new 192.0.2.1").unwrap();
    assert_stays_deleted(creation, command("prefix-list delete new").unwrap()).await;
}

#[tokio::test(start_paused = true)]
async fn staged_edits_follow_a_group_that_a_revert_makes_again() {
    let rig = web().await;
    rig.add("app", "in https 10.0.0.0/8").await.unwrap();
    rig.add("web", "in https app").await.unwrap();
    let alone = rig.with_timer(rig.plan_alone(&Intent::DeleteGroup("app".to_owned())).await.unwrap(), 10).await;
    rig.send(alone).await;
    rig.pass(15).await;
    assert!(rig.apply().await.run.is_complete());
    assert_eq!(rig.rules("app").await, ["in tcp 443 10.0.0.0/8"]);
    assert_eq!(rig.rules("web").await[1], "in tcp 443 app");
}

#[tokio::test(start_paused = true)]
async fn a_deletion_and_its_undo_that_both_lapse_go_back_to_the_start() {
    let rig = web_in_use("", &["in ssh app"]).await;
    let before = rig.state().await;
    rig.change("web", "in ssh app", Some("in ssh 10.0.0.0/28")).await.unwrap();
    rig.stage(Intent::DeleteGroup("app".to_owned())).await.unwrap();
    rig.apply_for(10).await;
    rig.stage_undo(1).await.unwrap();
    rig.apply_for(10).await;
    rig.pass(30).await;
    assert_eq!(rig.state().await, before);
}

#[tokio::test(start_paused = true)]
async fn a_group_that_a_revert_makes_again_loses_its_open_egress_however_long_reads_lag() {
    let rig = web().await;
    let before = rig.state().await;
    rig.stand_in.lag(Some(rig.stand_in.truth()));
    rig.stage(Intent::DeleteGroup("app".to_owned())).await.unwrap();
    rig.apply_for(3).await;
    rig.pass(100).await;
    rig.stand_in.lag(None);
    rig.pass(100).await;
    assert_eq!(rig.state().await, before);
}

#[tokio::test(start_paused = true)]
async fn a_lost_call_is_not_credited_with_an_earlier_runs_rule() {
    let rig = web_in_use("", &[]).await;
    let before = rig.stand_in.truth();
    rig.add("web", "in ssh 10.0.0.0/16").await.unwrap();
    rig.apply().await;
    rig.stand_in.lag(Some(before));
    rig.add("web", "in ssh 10.0.0.0/16").await.unwrap();
    let prepared = rig.with_timer(rig.plan().await, 3).await;
    rig.stand_in.lag(None);
    rig.inject("write", FaultKind::FailBefore, 0, 1);
    rig.send(prepared).await;
    rig.pass(60).await;
    assert_eq!((rig.rules("web").await.len(), rig.watchdogs.alive()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_group_that_was_edited_and_deleted_in_one_run_comes_back_as_it_was() {
    let rig = web().await;
    let create = Intent::CreateGroup { name: "new".to_owned(), description: None, vpc: None, tags: Vec::new() };
    rig.stage(create).await.unwrap();
    rig.apply().await;
    let before = rig.state().await;
    rig.change("new", "out all 0.0.0.0/0", Some("in ssh 10.0.0.1")).await.unwrap();
    rig.stage_undo(1).await.unwrap();
    rig.apply_for(10).await;
    rig.pass(30).await;
    assert_eq!(rig.state().await, before);
    assert_eq!(rig.run(2).await.skipped, [""; 0]);
}
