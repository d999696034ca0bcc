//! What is read, and what is not believed.

use std::sync::{Arc, Mutex};

use super::{web, web_in_use};
use crate::demo::{FakeAccount, FaultKind, SyntheticSize};
use crate::engine::{Intent, ReadSet};
use crate::model::line::RuleLine;
use crate::model::{Dataset, FailureKind};
use crate::testing::{Rig, seed};
use crate::workflow::{EarlyRead, Sites, fleet, load};

#[tokio::test(start_paused = true)]
async fn short_and_empty_pages_lose_nothing() {
    let rules: Vec<String> = (1..=7).map(|port| format!("in tcp {port} 10.0.0.0/8")).collect();
    let groups = ["a", "b", "c", "d", "e"].map(|name| (name, "", rules.clone()));
    let rig = Rig::seeded(&seed("page_cap = 2", &groups)).await;
    let rule_counts: Vec<usize> = rig.snapshot().await.groups().map(|group| group.live_rules().len()).collect();
    assert_eq!(rule_counts, [7; 5]);
}

#[tokio::test(start_paused = true)]
async fn only_the_two_group_reads_are_required() {
    let rig = web().await;
    for action in ["Get", "DescribeVpcs", "DescribeNetwork", "DescribeManaged"] {
        rig.inject(action, FaultKind::Deny, 0, usize::MAX);
    }
    rig.add("web", "in https app").await.unwrap();
    let report = rig.apply().await;
    assert!(report.run.is_complete());
    assert!(report.run.actor.contains("unverified"));
    assert_eq!(report.run.site.account.as_str(), "111122223333");
}

#[tokio::test(start_paused = true)]
async fn a_glimpse_finds_every_group_of_a_name_across_pages() {
    let rig = Rig::seeded(&seed("page_cap = 1", &[("web", "", Vec::new()), ("web", "", Vec::new())])).await;
    let found = Mutex::new(Vec::new());
    load::preview_group(&rig.session, "web", |snapshot| found.lock().unwrap().push(snapshot.groups.len()))
        .await
        .unwrap();
    assert_eq!(found.into_inner().unwrap(), [2, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_cut_off_drips_or_lacks_listed_rules_is_an_error() {
    for (action, fault, cause) in [
        ("DescribeSecurityGroups", FaultKind::CutOff, "was cut off"),
        ("DescribeSecurityGroupRules", FaultKind::CutOff, "was cut off"),
        ("DescribeSecurityGroups", FaultKind::Drip, "in time"),
        ("DescribeSecurityGroupRules", FaultKind::DoNothing, "lists 1 rule in web but returns 0"),
    ] {
        let rig = web().await;
        rig.inject(action, fault, 0, usize::MAX);
        let failure = load::load(&rig.session, &ReadSet::rules()).await.unwrap_err();
        assert!(failure.message.contains(cause), "{fault:?}: {failure}");
    }
}

#[tokio::test(start_paused = true)]
async fn rules_that_are_missing_from_one_reply_are_read_again() {
    let rig = web().await;
    rig.inject("DescribeSecurityGroupRules", FaultKind::DoNothing, 0, 2);
    assert_eq!(rig.rules("web").await.len(), 1);
}

/// Applies what is staged, and then has reads show the state before it.
async fn apply_and_lag(rig: &Rig) {
    let before = rig.stand_in.truth();
    assert!(rig.apply().await.run.is_complete());
    rig.stand_in.lag(Some(before));
}

#[tokio::test(start_paused = true)]
async fn an_undo_is_unsettled_while_reads_lack_its_run() {
    let rig = web().await;
    let before = rig.state().await;
    rig.change("web", "in ssh 10.0.0.1", None).await.unwrap();
    apply_and_lag(&rig).await;
    assert_eq!(rig.stage_undo(1).await.unwrap_err().kind, FailureKind::Unsettled);
    let catch_up = async {
        rig.pass(2).await;
        rig.stand_in.lag(None);
    };
    let (staged, ()) = tokio::join!(rig.stage_undo(1), catch_up);
    staged.unwrap();
    rig.apply().await;
    assert_eq!(rig.state().await, before);
}

#[tokio::test(start_paused = true)]
async fn a_lagging_read_drops_no_edit_as_done() {
    let rig = web().await;
    rig.change("web", "in ssh 10.0.0.1", None).await.unwrap();
    let before = rig.stand_in.truth();
    rig.apply().await;
    rig.add("web", "in ssh 10.0.0.1").await.unwrap();
    rig.stand_in.lag(Some(before));
    assert_eq!(rig.try_plan().await.unwrap_err().kind, FailureKind::Unsettled);
    assert_eq!(rig.draft().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_new_group_is_not_gone_because_a_read_lags() {
    let rig = web().await;
    let create = Intent::CreateGroup { name: "new".to_owned(), description: None, vpc: None, tags: Vec::new() };
    rig.stage(create).await.unwrap();
    apply_and_lag(&rig).await;
    assert_eq!(rig.add("new", "in ssh 10.0.0.1").await.unwrap_err().kind, FailureKind::Unsettled);
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_only_a_lagging_read_shows_is_no_cover() {
    let rig = web_in_use("", &["in ssh 10.0.0.0/15", "in ssh 10.0.0.0/16"]).await;
    rig.change("web", "in ssh 10.0.0.0/15", None).await.unwrap();
    apply_and_lag(&rig).await;
    rig.change("web", "in ssh 10.0.0.0/16", None).await.unwrap();
    assert_eq!(rig.codes().await, ["danger temporary-cover"]);
}

#[tokio::test(start_paused = true)]
async fn what_someone_has_changed_back_is_believed_after_five_minutes() {
    let rig = web().await;
    rig.change("web", "in ssh 10.0.0.1", None).await.unwrap();
    apply_and_lag(&rig).await;
    rig.pass(300).await;
    assert!(rig.add("web", "in ssh 10.0.0.1").await.unwrap()[0].contains("already there"));
}

fn sized(groups: usize, interfaces: u32) -> FakeAccount {
    FakeAccount::synthetic(
        SyntheticSize { groups, rules: 4 * groups, quota: 60, entries: 0, interfaces, vpcs: None },
        1,
        1,
    )
}

fn requests(rig: &Rig, action: &str) -> usize {
    let requests = rig.session.options.environment.log.recent();
    requests.iter().filter(|line| line.contains(&format!(" {action} "))).count()
}

#[tokio::test(start_paused = true)]
async fn references_are_read_for_more_than_200_groups() {
    let rig = Rig::new(sized(201, 0)).await;
    assert!(rig.snapshot().await.remote_uses.is_read());
}

#[tokio::test(start_paused = true)]
async fn a_star_in_a_name_is_no_wildcard() {
    let rig = Rig::with_groups(&[("a*", &[]), ("ab", &[])]).await;
    let listed = rig.session.aws().groups_as_listed("a*").await.unwrap();
    let names: Vec<_> = listed.iter().map(|group| &group.name).collect();
    assert_eq!(names, ["a*"]);
}

#[tokio::test(start_paused = true)]
async fn rules_too_many_for_one_reply_are_read_in_pages() {
    let rig = web_in_use("reply_cap = 1", &["in ssh 10.0.0.1, 10.0.0.2"]).await;
    assert_eq!(rig.rules("web").await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_addition_does_not_wait_for_many_interfaces_and_a_removal_does() {
    let rig = Rig::new(sized(1, 1500)).await;
    rig.add("group-0", "in tcp 1 10.0.0.1").await.unwrap();
    let affected_interfaces = async || rig.plan().await.assessment.effects[0].interfaces;
    assert_eq!(affected_interfaces().await, None);
    assert_eq!(requests(&rig, "DescribeNetworkInterfaces"), 2);
    rig.change("group-0", "out all 0.0.0.0/0", None).await.unwrap();
    assert_eq!(affected_interfaces().await, Some(1501));
}

#[tokio::test(start_paused = true)]
async fn an_urgent_addition_reads_rule_ids_only_if_a_rule_shares_its_traffic() {
    for (line, reads) in [("in ssh 10.1.0.1", 0), ("in https app", 0), ("in ssh 10.0.0.1", 1), ("in ssh app", 1)] {
        let rig = web_in_use("", &["in ssh 10.0.0.0/16"]).await;
        let intent =
            Intent::Add { group: "web".to_owned(), lines: vec![RuleLine::parse(line).unwrap()], lifetime: None };
        let read_set = intent.read_set_alone().without(Dataset::Temporary);
        let snapshot = load::load(&rig.session, &read_set).await.unwrap();
        assert_eq!(snapshot.find_group("web").unwrap().live_rules().len(), 1);
        assert_eq!(requests(&rig, "DescribeSecurityGroupRules"), reads, "{line}");
    }
}

#[tokio::test(start_paused = true)]
async fn interfaces_are_found_for_a_name_in_another_letter_case() {
    let rig = web_in_use("", &[]).await;
    let snapshot = load::load(&rig.session, &ReadSet::to_edit(["WEB"])).await.unwrap();
    assert_eq!(snapshot.interfaces_of(&rig.group_id("web").await).unwrap().len(), 1);
}

/// Stages one rule in `web`, and reads for it early.
async fn read_early(rig: &Rig) -> EarlyRead {
    rig.add("web", "in https 10.0.0.0/8").await.unwrap();
    let sites = Sites::of_session(Arc::clone(&rig.session));
    EarlyRead::of_staged(&sites, None).await.unwrap().unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_review_of_edits_that_were_read_early_reads_no_group_again() {
    let rig = web().await;
    let early = read_early(&rig).await;
    rig.inject("DescribeSecurityGroup", FaultKind::Deny, 0, usize::MAX);
    let plan = fleet::prepare_staged(rig.own_site().await, |_, _| true, None, Some(&early)).await.unwrap();
    assert!(plan.has_calls());
}

#[tokio::test(start_paused = true)]
async fn an_early_read_is_not_used_for_other_edits() {
    let rig = web().await;
    let early = read_early(&rig).await;
    rig.add("app", "in https 10.0.0.0/8").await.unwrap();
    let plan = fleet::prepare_staged(rig.own_site().await, |_, _| true, None, Some(&early)).await.unwrap();
    let calls: Vec<usize> = plan.plans().map(|prepared| prepared.payloads.len()).collect();
    assert_eq!(calls, [2]);
}
