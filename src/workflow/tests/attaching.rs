//! Changing the groups of interfaces.

use super::apply_to_the_end;
use crate::demo::FaultKind;
use crate::engine::Intent;
use crate::model::FailureKind;
use crate::rollout::{Consent, RunNotice, RunProgress, SiteOutcome};
use crate::testing::{Rig, assert_says, lines, seed};
use crate::workflow::{RolloutChannel, apply};

/// The instance `host` has `web`, which `db` admits.
async fn host() -> Rig {
    let on = |instance: &str, address: &str| {
        format!(
            r#"interfaces = [{{ instance = "i-{instance}", name = "{instance}", subnet = "a", address = "{address}" }}]"#
        )
    };
    let host = on("host", "10.0.0.1");
    let store = on("store", "10.0.0.2");
    let groups = [
        ("web", host.as_str(), lines(&["in https 0.0.0.0/0", "out all 0.0.0.0/0"])),
        ("db", store.as_str(), lines(&["in postgres web"])),
        ("admin", r#"launch_templates = ["jump"]"#, lines(&["in ssh 0.0.0.0/0"])),
        ("metrics", "", lines(&["in tcp 9100 10.0.0.0/16"])),
    ];
    Rig::seeded(&seed("", &groups)).await
}

fn groups_of(rig: &Rig, instance: &str) -> Vec<String> {
    let truth = rig.stand_in.truth();
    let interfaces = truth.interfaces.iter().filter(|eni| eni.name.as_deref() == Some(instance));
    let mut names: Vec<_> = interfaces.flat_map(|eni| &eni.groups).map(|id| truth.groups[id].name.clone()).collect();
    names.sort();
    names
}

fn colleague_attaches(rig: &Rig, name: &str) {
    let truth = rig.stand_in.truth();
    let eni = &truth.interfaces[0];
    let new = truth.groups.values().find(|group| group.name == name).unwrap();
    let groups: String =
        eni.groups.iter().chain([&new.id]).zip(1..).map(|(id, at)| format!("&SecurityGroupId.{at}={id}")).collect();
    rig.outside(&format!("Action=ModifyNetworkInterfaceAttribute&NetworkInterfaceId={}{groups}", eni.id));
}

#[tokio::test(start_paused = true)]
async fn a_swap_of_groups_is_one_call() {
    let rig = host().await;
    rig.carry_out("attach host metrics --instead-of web").await;
    assert_eq!(
        (rig.actions(), groups_of(&rig, "host")),
        (lines(&["ModifyNetworkInterfaceAttribute"]), lines(&["metrics"]))
    );
}

#[tokio::test(start_paused = true)]
async fn a_group_that_a_colleague_attached_after_the_staging_survives_the_run_and_its_undo() {
    let rig = host().await;
    rig.say("attach host admin").await.unwrap();
    let reviewed = rig.plan().await;
    colleague_attaches(&rig, "metrics");
    rig.pass(2).await;
    apply_to_the_end(&rig, reviewed).await;
    assert_eq!(groups_of(&rig, "host"), ["admin", "metrics", "web"]);
    rig.undo(1).await;
    assert_eq!(groups_of(&rig, "host"), ["metrics", "web"]);
}

#[tokio::test(start_paused = true)]
async fn a_group_that_a_colleague_attached_during_the_run_survives() {
    let rig = host().await;
    let (link, mut remote) = RolloutChannel::new();
    rig.add("admin", "in rdp 10.0.0.9").await.unwrap();
    rig.say("attach host admin").await.unwrap();
    let approved = rig.plan().await.approve(Consent { accepts_risk: true, ..Consent::default() }).unwrap();
    let meddle = async {
        while !matches!(remote.notices.recv().await.unwrap(), RunNotice::Progress(RunProgress::Sending { .. })) {}
        colleague_attaches(&rig, "metrics");
    };
    let Ok(SiteOutcome::NeedsReview(rest, Some(_))) = tokio::join!(apply(&rig.session, approved, link), meddle).0
    else {
        panic!("it went on")
    };
    apply_to_the_end(&rig, *rest).await;
    assert_eq!(groups_of(&rig, "host"), ["admin", "metrics", "web"]);
}

#[tokio::test(start_paused = true)]
async fn attaching_has_the_dangers_of_the_groups_rules() {
    let rig = host().await;
    rig.say("attach host admin").await.unwrap();
    assert_eq!(rig.codes().await, ["danger open-to-world"]);
}

#[tokio::test(start_paused = true)]
async fn detaching_loses_what_other_groups_admit_by_naming_the_group() {
    let rig = host().await;
    rig.say("attach host metrics --instead-of web").await.unwrap();
    assert_says(
        rig.verdict().await,
        "closes: host will no longer reach db on tcp 5432, because it is removed from the group web",
    );
}

#[tokio::test(start_paused = true)]
async fn a_detachment_is_not_reviewed_on_a_read_that_lacks_a_new_rule_of_the_group() {
    let rig = host().await;
    rig.carry_out("attach host metrics").await;
    let without_the_rule = rig.stand_in.truth();
    rig.add("metrics", "in tcp 9200 10.0.0.0/16").await.unwrap();
    rig.apply().await;
    rig.stand_in.lag(Some(without_the_rule));
    rig.say("detach host metrics").await.unwrap();
    assert_eq!(rig.try_plan().await.unwrap_err().kind, FailureKind::Unsettled);
    rig.stand_in.lag(None);
    assert_says(rig.verdict().await, "tcp 9200");
}

#[tokio::test(start_paused = true)]
async fn the_last_group_cannot_be_detached() {
    assert_says(host().await.refusal("detach host web").await, "would have no group left");
}

#[tokio::test(start_paused = true)]
async fn an_interface_of_a_service_is_refused_with_where_to_change_it() {
    let rig = Rig::demo().await;
    assert_says(rig.refusal("attach 10.0.2.15 app").await, "ModifyDBInstance");
    assert_says(rig.refusal("isolate 10.0.1.71").await, "the ECS service");
}

#[tokio::test(start_paused = true)]
async fn the_isolation_group_is_complete_before_it_is_attached() {
    let rig = host().await;
    rig.say("isolate host --allow 'in ssh 10.0.0.9'").await.unwrap();
    rig.inject("Revoke", FaultKind::StaleReads(2), 0, 1);
    assert!(rig.apply().await.run.is_complete());
    assert_eq!(rig.actions().last().unwrap(), "ModifyNetworkInterfaceAttribute");
    assert_eq!(groups_of(&rig, "host"), ["sgtui-isolated-i-host"]);
    assert_eq!(rig.rules("sgtui-isolated-i-host").await, ["in tcp 22 10.0.0.9/32"]);
}

#[tokio::test(start_paused = true)]
async fn an_isolation_group_that_kept_its_open_egress_is_not_attached() {
    let rig = host().await;
    rig.say("isolate host").await.unwrap();
    rig.inject("Revoke", FaultKind::DoNothing, 0, 1);
    assert!(!rig.apply().await.run.is_complete());
    assert_eq!(groups_of(&rig, "host"), ["web"]);
}

#[tokio::test(start_paused = true)]
async fn the_review_of_an_isolation_says_what_survives_and_offers_block() {
    let rig = host().await;
    rig.say("isolate host").await.unwrap();
    let verdict = rig.verdict().await;
    for text in [
        "Connections that are already open stay open",
        "run `block ADDRESS` with the remote address",
        "reach host on tcp 443. Open connections are cut at once",
    ] {
        assert_says(&verdict, text);
    }
}

#[tokio::test(start_paused = true)]
async fn undo_releases_every_interface_and_deletes_the_isolation_group() {
    let rig = Rig::demo().await;
    let before = (rig.state().await, groups_of(&rig, "proxy"));
    rig.carry_out("isolate proxy").await;
    assert_eq!(groups_of(&rig, "proxy"), ["sgtui-isolated-i-0f00d5a1d00000001"; 2]);
    rig.undo(1).await;
    assert_eq!((rig.state().await, groups_of(&rig, "proxy")), before);
}

#[tokio::test(start_paused = true)]
async fn an_isolation_that_is_not_kept_is_reverted() {
    let rig = host().await;
    let before = rig.state().await;
    rig.say("isolate host").await.unwrap();
    rig.apply_for(30).await;
    rig.pass(60).await;
    assert_eq!((rig.state().await, groups_of(&rig, "host")), (before, lines(&["web"])));
}

#[tokio::test(start_paused = true)]
async fn isolating_twice_changes_nothing() {
    let rig = host().await;
    rig.carry_out("isolate host").await;
    assert_says(rig.say("isolate host").await.unwrap().concat(), "is isolated already");
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_group_attached_meanwhile_is_a_conflict_for_an_isolation() {
    let rig = host().await;
    rig.say("isolate host").await.unwrap();
    colleague_attaches(&rig, "admin");
    assert_eq!(rig.plan().await.merged.conflicts[0].cause, "someone has attached another group since you staged this");
}

#[tokio::test(start_paused = true)]
async fn a_launch_template_keeps_its_group_from_being_deleted() {
    let refusal = host().await.stage(Intent::DeleteGroup("admin".to_owned())).await.unwrap_err();
    assert_says(refusal.message, "named by the launch template jump");
}

#[tokio::test(start_paused = true)]
async fn a_revert_does_not_end_an_isolation() {
    let rig = host().await;
    rig.say("attach host metrics --instead-of web").await.unwrap();
    rig.apply_for(30).await;
    rig.carry_out("isolate host").await;
    rig.pass(60).await;
    assert_eq!(groups_of(&rig, "host"), ["sgtui-isolated-i-host"]);
}

#[tokio::test(start_paused = true)]
async fn a_revert_keeps_a_group_that_a_colleague_put_back_after_an_earlier_run() {
    let rig = host().await;
    rig.carry_out("attach host metrics --instead-of web").await;
    colleague_attaches(&rig, "web");
    rig.say("detach host metrics").await.unwrap();
    rig.apply_for(30).await;
    rig.pass(60).await;
    assert_eq!(groups_of(&rig, "host"), ["metrics", "web"]);
}

#[tokio::test(start_paused = true)]
async fn attaching_to_an_isolated_interface_is_a_danger() {
    let rig = host().await;
    rig.carry_out("isolate host").await;
    rig.say("attach host metrics").await.unwrap();
    assert_eq!(rig.codes().await, ["danger ends-isolation"]);
}

#[tokio::test(start_paused = true)]
async fn opening_an_isolation_group_to_the_internet_is_a_danger() {
    let rig = host().await;
    rig.carry_out("isolate host").await;
    let isolation_group = groups_of(&rig, "host").remove(0);
    rig.say(&format!("add {isolation_group} 'out all 0.0.0.0/0'")).await.unwrap();
    assert_eq!(rig.codes().await, ["danger ends-isolation"]);
}

#[tokio::test(start_paused = true)]
async fn the_first_isolation_can_be_undone_after_more_was_allowed() {
    let rig = host().await;
    let before = rig.state().await;
    rig.carry_out("isolate host").await;
    rig.carry_out("isolate host --allow 'in ssh 10.0.0.9'").await;
    rig.undo(1).await;
    assert_eq!((rig.state().await, groups_of(&rig, "host")), (before, lines(&["web"])));
}

#[tokio::test(start_paused = true)]
async fn tightening_an_isolation_is_no_danger() {
    let rig = host().await;
    rig.carry_out("isolate host --allow 'in ssh 10.0.0.9'").await;
    assert_eq!(rig.say("isolate host").await.unwrap(), lines(&[]));
    assert_eq!(rig.codes().await, lines(&[]));
}

#[tokio::test(start_paused = true)]
async fn a_staged_isolation_is_not_done_by_one_that_allows_more() {
    let rig = host().await;
    rig.say("isolate host").await.unwrap();
    let mine = rig.draft().await;
    let draft = rig.session.workspace().await.unwrap().scope.draft();
    rig.carry_out("isolate host --allow 'out all 10.0.0.0/8'").await;
    draft.update(|draft| draft.changeset = mine).unwrap();
    assert_eq!(rig.plan().await.merged.conflicts[0].cause, "another group has that name now");
}

#[tokio::test(start_paused = true)]
async fn an_isolation_that_waits_to_be_kept_does_not_pass_for_done() {
    let rig = host().await;
    rig.say("isolate host").await.unwrap();
    rig.apply_for(30).await;
    assert_says(
        rig.refusal("isolate host").await,
        "the set of groups is already as you want, but only because of run 1",
    );
}

#[tokio::test(start_paused = true)]
async fn applying_an_isolation_alone_leaves_no_conflict_where_it_was_staged_too() {
    let rig = host().await;
    rig.say("isolate host").await.unwrap();
    rig.send(rig.plan_alone(&crate::testing::command("isolate host").unwrap()).await.unwrap()).await;
    assert!(rig.plan().await.merged.changeset.is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_instance_with_an_efa_only_interface_is_isolated() {
    let on = r#"interfaces = [
        { instance = "i-host", name = "host", subnet = "a", address = "10.0.0.1" },
        { instance = "i-host", name = "host", subnet = "a", kind = "efa-only" },
    ]"#;
    let rig = Rig::seeded(&seed("", &[("web", on, Vec::new())])).await;
    rig.carry_out("isolate host").await;
    let groups = groups_of(&rig, "host");
    assert_eq!(groups.len(), 2);
    assert!(groups.iter().all(|name| name.starts_with("sgtui-isolated")), "{groups:?}");
}

#[tokio::test(start_paused = true)]
async fn another_accounts_interface_is_refused_with_its_owner() {
    let on = r#"interfaces = [{ instance = "i-guest", subnet = "a", address = "10.0.0.1", owner = "999999999999" }]"#;
    let rig = Rig::seeded(&seed("", &[("web", on, Vec::new()), ("app", "", Vec::new())])).await;
    for command in ["isolate i-guest", "attach i-guest app"] {
        assert_says(rig.refusal(command).await, "account 999999999999 owns");
    }
}

#[tokio::test(start_paused = true)]
async fn a_release_does_not_bring_back_an_attachment_that_was_not_kept() {
    for request in ["attach host admin", "attach host admin --instead-of web"] {
        let rig = host().await;
        rig.say(request).await.unwrap();
        rig.apply_for(60).await;
        rig.carry_out("isolate host").await;
        rig.pass(70).await;
        rig.undo(2).await;
        assert_eq!(groups_of(&rig, "host"), ["web"], "{request}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_attachment_cannot_be_undone_beneath_an_isolation() {
    let rig = host().await;
    rig.carry_out("attach host admin").await;
    rig.carry_out("isolate host").await;
    assert_says(rig.stage_undo(1).await.unwrap_err().message, "has been isolated since that run");
}
