//! Advice is tested by following it.

use super::{scattered, web_in_use};
use crate::analysis::Severity;
use crate::testing::{Rig, assert_says};

async fn quota_advice(rig: &Rig) -> Option<String> {
    let findings = rig.plan().await.assessment.findings;
    findings.into_iter().find(|finding| finding.code == "over-quota").map(|finding| finding.message)
}

/// The words of `advice` from `start` up to `end`.
fn command_in<'a>(advice: &'a str, start: &str) -> &'a str {
    let command = advice.split('`').find(|part| part.starts_with(start));
    command.unwrap_or_else(|| panic!("no {start} in {advice}"))
}

async fn with_ranges(ranges: &[String]) -> Rig {
    let rig = web_in_use("quota = 60", &["in https 10.0.0.1"]).await;
    rig.add("web", &format!("in ssh {}", ranges.join(","))).await.unwrap();
    rig
}

async fn with_list(entries: u32, size: u32) -> Rig {
    let rig = web_in_use("quota = 60", &["in https 10.0.0.1"]).await;
    rig.carry_out(&format!("prefix-list create vendor {} --size {size}", scattered(0, entries).join(" "))).await;
    rig.add("web", "in ssh vendor").await.unwrap();
    rig
}

#[tokio::test(start_paused = true)]
async fn compact_is_advised_where_it_loses_nothing_and_it_works() {
    let adjacent: Vec<String> = (0..70).map(|host| format!("198.18.0.{host}")).collect();
    let rig = with_ranges(&adjacent).await;
    let advice = quota_advice(&rig).await.unwrap();
    assert!(!advice.contains("--fit"), "{advice}");
    rig.say(command_in(&advice, "compact")).await.unwrap();
    assert!(!rig.plan().await.assessment.has(Severity::Danger));
}

#[tokio::test(start_paused = true)]
async fn widening_is_advised_last_and_it_works() {
    let rig = with_ranges(&scattered(0, 70)).await;
    let advice = quota_advice(&rig).await.unwrap();
    assert_says(&advice[..advice.find("--fit").unwrap()], "a second group on the same interfaces, or ask AWS");
    rig.say(command_in(&advice, "compact")).await.unwrap();
    assert_eq!(quota_advice(&rig).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_second_group_takes_the_ranges_that_do_not_fit() {
    let rig = with_ranges(&scattered(0, 59)).await;
    rig.say("group create more").await.unwrap();
    rig.add("more", &format!("in ssh {}", scattered(59, 11).join(","))).await.unwrap();
    assert!(rig.apply().await.run.is_complete());
}

#[tokio::test(start_paused = true)]
async fn compact_is_not_advised_for_a_list_that_is_too_large() {
    let advice = quota_advice(&with_list(70, 70).await).await.unwrap();
    assert_says(&advice, "vendor is too large for any group");
    assert!(!advice.contains("compact"), "{advice}");
}

#[tokio::test(start_paused = true)]
async fn a_list_with_spare_room_is_advised_to_shrink_and_that_works() {
    let rig = with_list(10, 70).await;
    let advice = quota_advice(&rig).await.unwrap();
    rig.say(command_in(&advice, "prefix-list resize")).await.unwrap();
    assert_eq!(quota_advice(&rig).await, None);
    assert!(rig.apply().await.run.is_complete());
}

#[tokio::test(start_paused = true)]
async fn merging_descriptions_is_advised_only_where_it_merges_something() {
    for (second_range, helps) in [("10.0.0.1", true), ("10.0.0.5", false)] {
        let rig = web_in_use("", &[r#"in ssh 10.0.0.0 "one""#, &format!(r#"in ssh {second_range} "two""#)]).await;
        let notes = rig.say("compact web").await.unwrap().concat();
        assert_eq!(notes.contains("--merge-descriptions"), helps, "{notes}");
        rig.say("compact web --merge-descriptions").await.unwrap();
        assert_eq!(rig.draft().await.is_empty(), !helps);
    }
}

#[tokio::test(start_paused = true)]
async fn the_advice_on_a_list_that_has_the_old_range_replaces_it_there() {
    let rig = web_in_use("", &["in ssh 10.0.0.0/30"]).await;
    assert_says(rig.say("replace 10.0.0.0/30 10.0.1.0/30").await.unwrap().concat(), "add --lists");
    rig.carry_out("replace 10.0.0.0/30 10.0.1.0/30 --lists").await;
    assert!(!format!("{:?}", rig.state().await).contains("10.0.0.0/30"));
}

#[tokio::test(start_paused = true)]
async fn the_advice_on_a_removal_that_is_wider_than_asked_spares_the_wider_rule() {
    let rig = web_in_use("", &["in ssh 10.0.0.1", "in https 10.0.0.0/8"]).await;
    rig.carry_out("remove --matching peer:10.0.0.1").await;
    assert_eq!(rig.rules("web").await, ["in tcp 443 10.0.0.0/8"]);
}
