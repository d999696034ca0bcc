//! Reading and changing three accounts at once.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::schedules::oracle;
use crate::aws::WriteAccess;
use crate::demo::FaultKind;
use crate::engine::{Among, InLists, Intent, Wants};
use crate::model::PeerSpec;
use crate::present::{as_text, fleet_run};
use crate::testing::{ACCOUNTS, Rig, assert_says, for_polls, lines, organisation, seed};
use crate::workflow::fleet::{self, FleetApplied, FleetPlan, Member, News, Reading};

async fn offices() -> Rig {
    let groups = [("web", "", lines(&["in tcp 22 192.0.2.0/24"])), ("db", "", lines(&["in tcp 5432 192.0.2.0/24"]))];
    Rig::of_fleet([(); 3].map(|()| seed("", &groups))).await
}

async fn the_move(rig: &Rig) -> FleetPlan {
    let [old, new] = ["192.0.2.0/24", "203.0.113.0/24"].map(|peer| PeerSpec::parse(peer).unwrap());
    let intent = Intent::Replace {
        old,
        new,
        among: Among::Matches(Default::default()),
        keep_old: false,
        in_lists: InLists::These(Vec::new()),
    };
    rig.plan_across(Some(&intent), None).await.unwrap()
}

fn states(rig: &Rig) -> [BTreeSet<String>; 3] {
    ACCOUNTS.map(|name| oracle::state(&rig.stand_in.truth_of(name)))
}

async fn report(rig: &Rig, plan: FleetPlan) -> String {
    let Ok(FleetApplied::Ran(verdict)) = rig.send_across(plan).await else { panic!("it did not run") };
    as_text(&fleet_run::report(&verdict.run))
}

#[tokio::test(start_paused = true)]
async fn a_site_that_hangs_holds_up_no_other_and_is_named() {
    let rig = offices().await;
    let answered = Mutex::new(Vec::new());
    rig.inject_at("one", "DescribeSecurityGroups", FaultKind::HangBefore, 0, 99);
    let tell = |news: News<Reading>| {
        if let News::Answered(member, Ok(_)) = news {
            answered.lock().unwrap().push((member.name.label.clone().unwrap(), rig.session.now().steady.as_secs()));
        }
    };
    let read = |member: Member| async move { Reading::of(&member.session, &Wants::rules(), false).await };
    let found = fleet::visit(&rig.session.options, &organisation(), Arc::default(), read, tell).await.unwrap();
    assert_eq!(
        BTreeSet::from_iter(answered.into_inner().unwrap()),
        [("three".to_owned(), 0), ("two".to_owned(), 0)].into()
    );
    assert_eq!(Vec::from_iter(found.missed.iter().map(|miss| &miss.place)), ["one 000000000001 eu-west-1"]);
}

#[tokio::test(start_paused = true)]
async fn the_guard_of_one_site_refuses_the_permit_of_another() {
    let rig = offices().await;
    let FleetPlan { parts, .. } = the_move(&rig).await;
    let own = &parts[0].1.site;
    let payload = &parts[0].1.payloads[0];
    for (other, _) in &parts[1..] {
        let permit = WriteAccess::unless(false).unwrap().permit(own.clone(), &payload.body, false);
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

/// Crashes the move at every step in turn. `mend` must then lead to where it ends, or else to where it began.
async fn after_every_crash(mend: impl AsyncFn(&Rig) -> FleetPlan, is_finished: bool) {
    let twin = offices().await;
    let before = states(&twin);
    report(&twin, the_move(&twin).await).await;
    for polls in 1.. {
        let rig = offices().await;
        if for_polls(&mut Box::pin(rig.send_across(the_move(&rig).await)), polls).await.is_some() {
            return assert!(polls > 30);
        }
        if !rig.session.options.folders().fleet_runs().has_begun(crate::model::FleetRunId(1)) {
            assert!(rig.writes().is_empty());
        } else {
            rig.send_across(mend(&rig).await).await.unwrap();
            assert_eq!(states(&rig), if is_finished { states(&twin) } else { before.clone() }, "after {polls} polls");
        }
        assert!(
            rig.plan_across(None, None).await.unwrap().parts.is_empty(),
            "after {polls} polls something is left staged"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn apply_finishes_a_run_that_crashed_at_any_step() {
    after_every_crash(async |rig| rig.plan_across(None, None).await.unwrap(), true).await;
}

#[tokio::test(start_paused = true)]
async fn undo_takes_back_a_run_that_crashed_at_any_step() {
    after_every_crash(async |rig| rig.plan_undo_across(None).await.unwrap(), false).await;
}
