//! Who changed a rule, from the stand-in's trail and the journals.

use super::web;
use crate::analysis::blame::{ApiCall, History, HistoryGap};
use crate::clock::Clock;
use crate::demo::FaultKind;
use crate::testing::{Rig, noon};
use crate::workflow::blame::history;

async fn history_of(rig: &Rig, group: &str) -> History {
    history(&rig.session, rig.snapshot().await.find_group(group).unwrap()).await.unwrap()
}

/// The event that last changed the first rule of `web`.
async fn last_change(rig: &Rig) -> ApiCall {
    let history = history_of(rig, "web").await;
    let snapshot = rig.snapshot().await;
    let rule = &snapshot.find_group("web").unwrap().live_rules()[0];
    ApiCall::clone(history.last_change(rule).unwrap())
}

fn lookups(rig: &Rig) -> usize {
    let requests = rig.session.options.environment.log.recent();
    requests.iter().filter(|line| line.contains("LookupEvents")).count()
}

#[tokio::test(start_paused = true)]
async fn a_call_that_both_know_has_the_trails_address_and_the_journals_run() {
    let rig = web().await;
    rig.stand_in.keep_trail(Clock::starting_at(noon()));
    rig.change("web", "in tcp 22 10.0.0.1/32", Some("in tcp 23 10.0.0.1/32")).await.unwrap();
    rig.apply().await;
    let event = last_change(&rig).await;
    assert_eq!(event.action, "ModifySecurityGroupRules");
    assert_eq!(event.run.map(|run| run.0), Some(1));
    assert!(event.source_ip.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_denied_trail_is_asked_once_and_leaves_the_journal() {
    let rig = web().await;
    rig.inject("LookupEvents", FaultKind::Deny, 0, 99);
    rig.add("web", "in tcp 1 10.0.0.1").await.unwrap();
    rig.apply().await;
    let event = last_change(&rig).await;
    assert_eq!(event.action, "AuthorizeSecurityGroupIngress");
    assert_eq!(event.run.map(|run| run.0), Some(1));
    assert!(event.source_ip.is_none());
    assert!(matches!(history_of(&rig, "app").await.gap, Some(HistoryGap::Unread(_))));
    assert_eq!(lookups(&rig), 1);
}

#[tokio::test(start_paused = true)]
async fn lookups_stay_under_two_a_second_with_their_retries() {
    let rig = web().await;
    rig.inject("LookupEvents", FaultKind::Throttle, 1, 2);
    history_of(&rig, "web").await;
    assert_eq!(lookups(&rig), 6);
    assert!(rig.session.now().steady.as_millis() > 5 * 500);
}

#[tokio::test(start_paused = true)]
async fn a_second_group_takes_one_more_lookup() {
    let rig = web().await;
    for group in ["web", "app", "web"] {
        history_of(&rig, group).await;
    }
    assert_eq!(lookups(&rig), 5);
}
