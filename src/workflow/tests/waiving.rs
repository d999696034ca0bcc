//! Accepting a finding, and when that lapses.

use crate::analysis::audit::audit;
use crate::testing::{Rig, assert_says};

async fn waived() -> Rig {
    let rig = Rig::with_groups(&[("web", &["in tcp 22 0.0.0.0/0"])]).await;
    let id = rig.snapshot().await.find_group("web").unwrap().live_rules()[0].id.clone();
    rig.carry_out(&format!("waive {id} open-to-world --why 'the jump host' --for 1h")).await;
    rig
}

async fn waived_codes(rig: &Rig) -> Vec<&'static str> {
    let issues = audit(&rig.snapshot().await, &rig.session.config().review_context(), rig.session.now().wall);
    issues.into_iter().filter(|issue| issue.waiver.is_some()).map(|issue| issue.finding.code).collect()
}

#[tokio::test(start_paused = true)]
async fn a_waiver_covers_one_finding_until_its_time_is_up() {
    let rig = waived().await;
    assert_eq!(waived_codes(&rig).await, ["open-to-world"]);
    rig.pass(3600).await;
    assert!(waived_codes(&rig).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_waiver_lapses_with_the_traffic_or_the_peer_but_not_the_description() {
    let edits = [("in tcp 22 0.0.0.0/0 \"jump\"", 1), ("in tcp 22-23 0.0.0.0/0", 0), ("in tcp 22 0.0.0.0/1", 0)];
    for (new, still_waived) in edits {
        let rig = waived().await;
        rig.change("web", "in tcp 22 0.0.0.0/0", Some(new)).await.unwrap();
        rig.apply().await;
        assert_eq!(waived_codes(&rig).await.len(), still_waived, "{new}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_finding_that_is_not_there_cannot_be_waived() {
    assert_says(waived().await.refusal("waive web nearly-full --why later").await, "nearly-full");
}
