//! What a plain `apply` sends of the draft, and when staged edits become obsolete.

use jiff::SignedDuration;

use super::{addition, removal, web, web_in_use};
use crate::demo::FaultKind;
use crate::engine::{Intent, Provenance};
use crate::rollout::{Consent, Decision};
use crate::testing::{Rig, assert_says, command};
use crate::workflow::{self, RolloutChannel, choose_edits, fleet};

const SSH: &str = "in tcp 22 10.0.0.1/32 \"ann\"";
const ACL: &str = r#"acls = [{ id = "acl-1", vpc = "vpc-00000001", subnets = ["a"], entries = [
  { number = 100, action = "allow", protocol = "-1", cidr = "0.0.0.0/0" },
  { number = 100, action = "allow", protocol = "-1", cidr = "0.0.0.0/0", egress = true },
] }]"#;

async fn denied(rig: &Rig, intent: &Intent, seconds: Option<i64>) {
    rig.inject("write", FaultKind::Deny, 0, 1);
    rig.apply_here(intent, seconds).await;
    assert!(rig.draft().await.edits().any(|edit| edit.provenance.unfinished_run().is_some()));
}

/// `follow` of a file that now has these ranges.
fn following(rig: &Rig, ranges: &str) -> Intent {
    let path = rig.home.path().join("ranges");
    std::fs::write(&path, ranges).unwrap();
    command(&format!("follow web 'in https' {}", path.display())).unwrap()
}

async fn hand_over(rig: &Rig) {
    rig.workspace().await.mark_handed_over(&rig.plan().await).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_leftover_goes_once_a_later_run_has_done_it() {
    let rig = web().await;
    denied(&rig, &addition("web", "in https 10.0.0.0/8"), None).await;
    rig.apply_here(&addition("web", "in https 10.0.0.0/8"), None).await;
    assert!(rig.draft().await.is_empty());

    rig.apply_here(&removal("web", "in https 10.0.0.0/8"), None).await;
    rig.add("app", "out https web").await.unwrap();
    rig.apply().await;
    assert_eq!(rig.rules("web").await, [SSH]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_fails_again_replaces_the_leftovers_of_the_first() {
    let rig = web().await;
    for _ in 0..2 {
        denied(&rig, &addition("web", "in https 10.0.0.0/8"), None).await;
    }
    let draft = rig.draft().await;
    assert_eq!((draft.len(), draft.unfinished_run().unwrap().id.0), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn the_leftovers_of_a_failed_follow_go_with_the_next_follow() {
    let rig = web().await;
    denied(&rig, &following(&rig, "192.0.2.1 192.0.2.3"), None).await;
    rig.apply_here(&following(&rig, "192.0.2.3 192.0.2.5"), None).await;
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn staged_edits_of_follow_go_with_a_later_follow_that_has_nothing_to_do() {
    let rig = web().await;
    rig.apply_here(&following(&rig, "192.0.2.1"), None).await;
    rig.stage(following(&rig, "192.0.2.9")).await.unwrap();
    assert_eq!(rig.draft().await.len(), 2);
    rig.apply_here(&following(&rig, "192.0.2.1"), None).await;
    assert_eq!((rig.draft().await.len(), rig.writes().len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_staged_unblock_does_not_survive_a_later_block() {
    let rig = web_in_use(ACL, &[]).await;
    rig.carry_out("block 192.0.2.1").await;
    rig.say("unblock 192.0.2.1").await.unwrap();
    rig.add("web", "in https app").await.unwrap();

    let block = command("block 192.0.2.1").unwrap();
    let plan = rig.plan_here(&block, None).await.unwrap();
    assert!(plan.notes.iter().any(|(_, note)| note.contains("also unstages 2 staged edits")));
    assert_eq!(rig.draft().await.len(), 3, "planning alone changes nothing");
    rig.apply_here(&block, None).await;
    assert_eq!(rig.draft().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_leftover_block_survives_the_block_of_another_range_under_its_number() {
    let rig = web_in_use(ACL, &[]).await;
    denied(&rig, &command("block 192.0.2.1").unwrap(), None).await;
    rig.apply_here(&command("block 192.0.2.2").unwrap(), None).await;
    assert_eq!(rig.draft().await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_leftover_does_not_ride_along_with_an_unrelated_apply() {
    let rig = web().await;
    denied(&rig, &addition("web", "in https 10.0.0.0/8"), None).await;
    rig.add("app", "out https web").await.unwrap();
    let notes = choose_edits(&rig.own_site().await, &[]).unwrap().notes();
    assert_says(notes.concat(), "leaves out 1 edit that run 1 did not send");
    rig.apply().await;
    assert_eq!(rig.rules("web").await, [SSH]);
}

#[tokio::test(start_paused = true)]
async fn apply_finishes_a_run_if_only_its_leftovers_are_staged() {
    let rig = web().await;
    denied(&rig, &addition("web", "in https 10.0.0.0/8"), None).await;
    assert!(rig.apply().await.run.is_complete());
    assert_eq!((rig.rules("web").await.len(), rig.draft().await.len()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn apply_finishes_the_users_run_before_that_of_follow() {
    let rig = web().await;
    denied(&rig, &addition("app", "out https web"), None).await;
    denied(&rig, &following(&rig, "192.0.2.1"), None).await;
    assert_eq!(rig.plan().await.merged.changeset.unfinished_run().unwrap().id.0, 1);
}

#[tokio::test(start_paused = true)]
async fn a_leftover_can_be_chosen_by_its_id() {
    let rig = web().await;
    denied(&rig, &addition("web", "in https 10.0.0.0/8"), Some(60)).await;
    let leftover = rig.draft().await.edits().next().unwrap().clone();
    rig.add("app", "out https web").await.unwrap();

    let chosen = choose_edits(&rig.own_site().await, &[leftover.id().to_string()]).unwrap();
    let site = rig.workspace().await.site();
    assert_eq!(rig.draft().await.only(|edit| chosen.includes(site, edit)).ids(), [leftover.id()].into());
    assert_eq!(chosen.terms.window, Some(SignedDuration::from_secs(60)));
}

#[tokio::test(start_paused = true)]
async fn a_leftover_that_is_asked_for_again_counts_as_staged_by_hand() {
    let rig = web().await;
    denied(&rig, &addition("web", "in https 10.0.0.0/8"), None).await;
    rig.add("web", "in https 10.0.0.0/8").await.unwrap();
    rig.add("app", "out https web").await.unwrap();
    assert_eq!(rig.plan().await.merged.changeset.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_edit_takes_along_the_leftover_group_that_it_needs() {
    let rig = web().await;
    let creation = Intent::CreateGroup { name: "new".to_owned(), description: None, vpc: None, tags: Vec::new() };
    denied(&rig, &creation, None).await;
    rig.add("web", "in https new").await.unwrap();
    assert!(rig.apply().await.run.is_complete());
    assert_eq!(rig.rules("web").await, [SSH, "in tcp 443 new"]);
}

#[tokio::test(start_paused = true)]
async fn leftovers_keep_the_terms_of_their_run() {
    let rig = web().await;
    rig.change("web", "in ssh 10.0.0.1", None).await.unwrap();
    let prepared = rig.with_terms(rig.plan().await, Some(60), Some("INC-7")).await;
    let consent = Consent { accepts_risk: true, ..Consent::default() };
    rig.inject("write", FaultKind::Deny, 0, 1);
    workflow::apply(&rig.session, prepared.approve(consent).unwrap(), RolloutChannel::new().0).await.unwrap();

    let report = rig.apply().await;
    assert_eq!((report.run.reason.as_deref(), rig.rules("web").await.len()), (Some("INC-7"), 0));
    rig.pass(65).await;
    assert_eq!(rig.rules("web").await, [SSH]);
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_was_handed_over_does_not_ride_along() {
    let rig = web().await;
    rig.add("web", "in https 10.0.0.0/8").await.unwrap();
    hand_over(&rig).await;
    rig.add("app", "out https web").await.unwrap();
    rig.apply().await;
    assert_eq!(rig.rules("web").await, [SSH]);
}

#[tokio::test(start_paused = true)]
async fn a_run_does_not_claim_the_edits_that_it_left_out() {
    let rig = web().await;
    rig.add("web", "in https 10.0.0.0/8").await.unwrap();
    hand_over(&rig).await;
    rig.add("web", "in http 10.0.0.0/8").await.unwrap();
    rig.inject("write", FaultKind::Deny, 0, 1);
    rig.apply().await;
    let handed_over = rig.draft().await.only(|edit| edit.provenance == Provenance::HandedOver);
    assert_eq!((handed_over.len(), rig.draft().await.len()), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_revert_unstages_an_addition_that_its_run_never_sent() {
    let rig = web().await;
    rig.add("web", "in https app").await.unwrap();
    rig.add("app", "out https web").await.unwrap();
    rig.inject("write", FaultKind::Deny, 1, 1);
    rig.apply_for(10).await;
    assert_eq!(rig.draft().await.len(), 1);
    rig.pass(15).await;
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_staged_edit_that_was_applied_alone_and_reverted_is_not_sent_again() {
    for intent in [addition("web", "in https 10.0.0.0/8"), removal("web", "in ssh 10.0.0.1")] {
        let rig = web().await;
        rig.stage(intent.clone()).await.unwrap();
        rig.apply_here(&intent, Some(60)).await;
        rig.pass(90).await;
        rig.add("app", "out https web").await.unwrap();
        rig.apply().await;
        assert_eq!(rig.rules("web").await, [SSH]);
    }
}

#[tokio::test(start_paused = true)]
async fn repeating_a_request_unstages_the_undo_that_would_reverse_it() {
    for request in ["isolate i-00000001", "replace 10.0.0.1 10.0.0.2", "group tag web team=a"] {
        let rig = web_in_use("", &["in ssh 10.0.0.1"]).await;
        rig.apply_here(&command(request).unwrap(), None).await;
        rig.stage_undo(1).await.unwrap();
        rig.apply_here(&command(request).unwrap(), None).await;
        assert!(rig.draft().await.is_empty(), "{request}");
    }
}

#[tokio::test(start_paused = true)]
async fn applying_a_rules_file_unstages_the_removal_of_a_rule_that_it_lists() {
    let rig = web().await;
    denied(&rig, &removal("web", "in ssh 10.0.0.1"), None).await;
    let path = rig.home.path().join("rules.toml");
    std::fs::write(&path, "version = 1\n[[group]]\nname = 'web'\nrules = ['in ssh 10.0.0.1']\n").unwrap();
    rig.apply_here(&crate::store::rules_file::read(&[path]).unwrap(), None).await;
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_is_applied_alone_keeps_a_staged_addition() {
    let rig = web().await;
    rig.add("app", "in https 10.0.0.1").await.unwrap();
    rig.apply_here(&command("replace 10.0.0.1 10.0.0.2").unwrap(), None).await;
    assert_eq!(rig.draft().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_rest_of_a_run_is_not_sent_while_that_run_waits() {
    let rig = web().await;
    rig.add("app", "in ssh 10.0.0.1").await.unwrap();
    rig.stage(removal("web", "in ssh 10.0.0.1")).await.unwrap();
    rig.inject("write", FaultKind::Deny, 1, 1);
    rig.apply_for(60).await;

    let plan_the_rest = async || fleet::prepare_staged(rig.own_site().await, |_, _| true, None, None).await;
    assert_says(plan_the_rest().await.unwrap_err().message, "the rest of run 1, whose timer is still running");
    let repeated = rig.plan_here(&removal("web", "in ssh 10.0.0.1"), None).await;
    assert_says(repeated.unwrap_err().message, "the rest of run 1, whose timer is still running");
    rig.decide(1, Decision::Kept).await;
    assert!(plan_the_rest().await.unwrap().has_calls());
}
