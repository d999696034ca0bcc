//! Reading and changing three accounts at once.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use jiff::SignedDuration;

use super::schedules::oracle;
use crate::aws::{SessionMode, WriteAccess};
use crate::demo::FaultKind;
use crate::engine::{InLists, Intent, ReadSet, ReplaceScope};
use crate::model::PeerSpec;
use crate::model::line::RuleLine;
use crate::present::{as_text, fleet_run};
use crate::rollout::SiteLock;
use crate::testing::{ACCOUNTS, Rig, assert_says, for_polls, lines, organisation, seed};
use crate::workflow::SiteData;
use crate::workflow::fleet::{self, FleetPlan, Member, RunHistory, RunOutcome, RunStatus, VisitEvent};

async fn offices() -> Rig {
    let groups = [("web", "", lines(&["in tcp 22 192.0.2.0/24"])), ("db", "", lines(&["in tcp 5432 192.0.2.0/24"]))];
    Rig::of_fleet([(); 3].map(|()| seed("", &groups))).await
}

async fn the_move(rig: &Rig) -> FleetPlan {
    the_move_within(rig, None).await
}

/// Under confirm-or-revert, if there are `seconds`.
async fn the_move_within(rig: &Rig, seconds: Option<i64>) -> FleetPlan {
    let [old, new] = ["192.0.2.0/24", "203.0.113.0/24"].map(|peer| PeerSpec::parse(peer).unwrap());
    let intent = Intent::Replace {
        old,
        new,
        among: ReplaceScope::Matches(Default::default()),
        keep_old: false,
        in_lists: InLists::These(Vec::new()),
    };
    rig.plan_across(Some(&intent), seconds).await.unwrap()
}

fn states(rig: &Rig) -> [BTreeSet<String>; 3] {
    ACCOUNTS.map(|name| oracle::state(&rig.stand_in.truth_of(name)))
}

async fn report(rig: &Rig, plan: FleetPlan) -> String {
    let Ok(RunOutcome::Ran(verdict)) = rig.send_across(plan).await else { panic!("it did not run") };
    as_text(&fleet_run::report(&verdict.run))
}

#[tokio::test(start_paused = true)]
async fn a_site_that_hangs_holds_up_no_other_and_is_named() {
    let rig = offices().await;
    let answered = Mutex::new(Vec::new());
    rig.inject_at("one", "DescribeSecurityGroups", FaultKind::HangBefore, 0, 99);
    let tell = |news: VisitEvent<SiteData>| {
        if let VisitEvent::Answered(member, Ok(_)) = news {
            answered.lock().unwrap().push((member.name.label.clone().unwrap(), rig.session.now().steady.as_secs()));
        }
    };
    let read = |member: Member| async move {
        SiteData::of(&member.session, &ReadSet::rules(), crate::workflow::StagedEdits::LeftOut).await
    };
    let found = fleet::visit(&rig.session.options, &organisation(), Arc::default(), read, tell).await.unwrap();
    assert_eq!(
        BTreeSet::from_iter(answered.into_inner().unwrap()),
        [("three".to_owned(), 0), ("two".to_owned(), 0)].into()
    );
    let missed: Vec<_> = found.missed.iter().map(|site_error| &site_error.place).collect();
    assert_eq!(missed, ["one 000000000001 eu-west-1"]);
}

#[tokio::test(start_paused = true)]
async fn the_guard_of_one_site_refuses_the_permit_of_another() {
    let rig = offices().await;
    let FleetPlan { parts, .. } = the_move(&rig).await;
    let own = &parts[0].1.site;
    let payload = &parts[0].1.payloads[0];
    for (other, _) in &parts[1..] {
        let permit = WriteAccess::of(SessionMode::ReadWrite).unwrap().permit(own.clone(), &payload.body);
        assert_says(
            crate::aws::send(other.session.aws(), &payload.call, permit).await.unwrap_err().message,
            "not exactly what was reviewed",
        );
    }
    assert!(rig.stand_in.writes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_denied_dry_run_at_the_last_site_stops_the_whole() {
    let rig = offices().await;
    rig.inject_at("two", "dry-run", FaultKind::Deny, 0, 99);
    assert_says(report(&rig, the_move(&rig).await).await, "Run f1: nothing changed");
    assert!(rig.writes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_failure_stops_the_later_sites_and_the_report_says_which_are_done() {
    let rig = offices().await;
    rig.inject_at("three", "write", FaultKind::Deny, 1, 1);
    let before = states(&rig);
    let report = report(&rig, the_move(&rig).await).await;
    for text in [
        "one 000000000001 eu-west-1    applied",
        "three 000000000002 eu-west-1  partly applied",
        "two 000000000003 eu-west-1    nothing changed",
    ] {
        assert_says(&report, text);
    }
    assert_eq!(states(&rig)[2], before[2]);
}

/// Crashes the move at every step in turn. `mend` must then lead to the `expected` states.
async fn after_every_crash(mend: impl AsyncFn(&Rig) -> FleetPlan, expected: [BTreeSet<String>; 3]) {
    for polls in 1.. {
        let rig = offices().await;
        if for_polls(&mut Box::pin(rig.send_across(the_move(&rig).await)), polls).await.is_some() {
            assert!(polls > 30);
            return;
        }
        if !rig.session.options.folders().fleet_runs().has_begun(crate::model::FleetRunId(1)) {
            assert!(rig.writes().is_empty());
        } else {
            rig.outwait_lag().await;
            rig.send_across(mend(&rig).await).await.unwrap();
            assert_eq!(states(&rig), expected, "after {polls} polls");
        }
        assert!(
            rig.plan_across(None, None).await.unwrap().parts.is_empty(),
            "after {polls} polls something is left staged"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn apply_finishes_a_run_that_crashed_at_any_step() {
    let twin = offices().await;
    report(&twin, the_move(&twin).await).await;
    after_every_crash(async |rig| rig.plan_across(None, None).await.unwrap(), states(&twin)).await;
}

#[tokio::test(start_paused = true)]
async fn undo_takes_back_a_run_that_crashed_at_any_step() {
    let before = states(&offices().await);
    after_every_crash(async |rig| rig.plan_undo_across(None).await.unwrap(), before).await;
}

async fn staged_edits(rig: &Rig) -> usize {
    rig.sites().await.sites.iter().map(|(member, ())| member.workspace.staged().unwrap().len()).sum()
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_killed_and_reverts_leaves_nothing_staged_at_any_site() {
    for polls in 1.. {
        let rig = offices().await;
        let before = states(&rig);
        let plan = the_move_within(&rig, Some(10)).await;
        if for_polls(&mut Box::pin(rig.send_across(plan)), polls).await.is_some() {
            assert!(polls > 30);
            return;
        }
        if !rig.changes_sent().is_empty() {
            rig.outwait_lag().await;
            assert_eq!((staged_edits(&rig).await, states(&rig)), (0, before), "after {polls} polls");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_read_at_the_second_site_is_not_taken_for_a_dead_sender() {
    let rig = offices().await;
    let plan = the_move_within(&rig, Some(3)).await;
    // The first site takes long enough for the second to read again.
    rig.inject_at("one", "write", FaultKind::Throttle, 0, 2);
    rig.inject_at("three", "DescribeSecurityGroups", FaultKind::Throttle, 0, 5);
    let Ok(RunOutcome::Ran(verdict)) = rig.send_across(plan).await else { panic!("it did not run") };
    assert!(rig.session.now().steady.as_secs() > 3, "no read was slow");
    assert!(verdict.run.is_complete() && verdict.run.site_runs().all(|run| !run.revert_has_begun()));
}

#[tokio::test(start_paused = true)]
async fn a_bare_undo_means_a_sites_own_run_if_that_is_newer_than_the_fleets() {
    let rig = offices().await;
    report(&rig, the_move(&rig).await).await;
    let moved = states(&rig);
    rig.apply_here(&super::addition("web", "in https 10.0.0.0/8"), None).await;

    let sites = rig.sites().await;
    let list = RunHistory::new(&rig.session.options, &sites).list();
    let names: Vec<_> = list.runs().map(|run| (run.id.to_string(), run.parts.len())).collect();
    assert_eq!(names, [("2".to_owned(), 1), ("f1".to_owned(), 3)]);
    report(&rig, rig.plan_undo_across(None).await.unwrap()).await;
    assert_eq!(states(&rig), moved);
}

#[tokio::test(start_paused = true)]
async fn a_refused_undo_leaves_the_leftovers_of_every_site() {
    let rig = offices().await;
    rig.inject_at("three", "write", FaultKind::Deny, 0, 1);
    report(&rig, the_move(&rig).await).await;
    assert_eq!(staged_edits(&rig).await, 4);

    let plan = rig.plan_undo_across(None).await.unwrap();
    let _lock = rig.workspace().await.scope.try_lock(SiteLock::Apply).unwrap().unwrap();
    assert_says(rig.send_across(plan).await.unwrap_err().message, "another sgtui");
    assert_eq!(staged_edits(&rig).await, 4);
}

#[tokio::test(start_paused = true)]
async fn expiry_goes_on_past_a_site_that_is_denied() {
    let rig = offices().await;
    let before = states(&rig);
    let lines = vec![RuleLine::parse("in https 10.0.0.0/8").unwrap()];
    let temporary = Intent::Add { group: "web".to_owned(), lines, lifetime: Some(SignedDuration::from_mins(1)) };
    report(&rig, rig.plan_across(Some(&temporary), None).await.unwrap()).await;
    rig.pass(90).await;

    rig.inject_at("one", "Revoke", FaultKind::Deny, 0, 99);
    let plan = rig.plan_across(Some(&Intent::Expire), None).await.unwrap();
    let Ok(RunOutcome::Ran(verdict)) = rig.send_across(plan).await else { panic!("it did not run") };
    assert_eq!((verdict.status(), &states(&rig)[1..]), (RunStatus::Incomplete, &before[1..]));
}

#[tokio::test(start_paused = true)]
async fn a_block_skips_a_site_that_has_no_network_acl() {
    let acl = r#"acls = [{ id = "acl-1", vpc = "vpc-00000001", subnets = ["a"], entries = [] }]"#;
    let groups = [("web", "", Vec::new())];
    let rig = Rig::of_fleet([acl, "", acl].map(|keys| seed(keys, &groups))).await;
    let block = Intent::Block { net: "198.51.100.7/32".parse().unwrap(), vpc: None, lifetime: None };
    let plan = rig.plan_across(Some(&block), None).await.unwrap();
    assert_eq!(plan.parts.len(), 2);
    assert!(plan.notes.iter().any(|(_, note)| note.contains("there is no network ACL")));
}
