//! Groups in different accounts, side by side.

use crate::analysis::likeness::differences;
use crate::present::{as_text, likeness};
use crate::testing::{Rig, assert_says, lines, seed};
use crate::workflow::locate::Located;
use crate::workflow::{Sites, locate};

/// `db` in the first account and in the second, which has its groups in another order and so under other IDs.
async fn twins(own: &[&str], model: &[&str]) -> (Rig, [Located; 2]) {
    let first = seed("", &[("db", "", lines(own)), ("app", "", Vec::new())]);
    let second = seed("", &[("jobs", "", Vec::new()), ("app", "", Vec::new()), ("db", "", lines(model))]);
    let rig = Rig::of_fleet([first, second.clone(), second]).await;
    let sites = Sites::new(rig.session.options.clone(), None);
    let a = locate(&sites, "two:eu-west-1:db").await.unwrap();
    let b = locate(&sites, "db").await.unwrap();
    (rig, [a, b])
}

fn differences_as_text([a, b]: &[Located; 2]) -> String {
    let sides = [a.side().unwrap(), b.side().unwrap()];
    let mut lines = Vec::new();
    for difference in &differences(sides).unwrap() {
        let [place, rule] = likeness::cells(difference, sides);
        lines.push(place.then(rule.indented(1)));
    }
    as_text(&lines)
}

#[tokio::test(start_paused = true)]
async fn peers_are_matched_by_name() {
    let alike = ["in tcp 1 app", "in tcp 2 self", "in tcp 3 offices"];
    let own = [&alike[..], &["in tcp 4 10.0.0.0/8 \"b\"", "in tcp 6 app"]].concat();
    let model = [&alike[..], &["in tcp 4 10.0.0.0/8", "in tcp 5 jobs"]].concat();
    let (_rig, sides) = twins(&own, &model).await;
    assert_eq!(
        differences_as_text(&sides),
        "both in tcp 4 10.0.0.0/8, described \"\" in A and \"b\" in B\nonly A in tcp 5 jobs\nonly B in tcp 6 app\n"
    );
}

#[tokio::test(start_paused = true)]
async fn syncing_leaves_no_difference() {
    let own = ["in tcp 1 app \"old\"", "out all 0.0.0.0/0"];
    let model = ["in tcp 1 app", "in tcp 2 self \"peers\"", "in tcp 3 offices"];
    let (rig, [a, b]) = twins(&own, &model).await;
    rig.stage(a.as_model_for(&b.group).unwrap()).await.unwrap();
    rig.apply().await;
    assert_eq!(rig.rules("db").await, ["in tcp 1 app", "in tcp 2 self \"peers\"", "in tcp 3 offices"]);
}

#[tokio::test(start_paused = true)]
async fn syncing_refuses_a_peer_that_has_no_counterpart() {
    let (rig, [a, b]) = twins(&[], &["in tcp 1 app", "in tcp 5 jobs"]).await;
    let refusal = rig.stage(a.as_model_for(&b.group).unwrap()).await.unwrap_err();
    assert_says(refusal.message, "in tcp 5 jobs: the VPC of db has no group called jobs");
    assert!(rig.draft().await.is_empty());
}
