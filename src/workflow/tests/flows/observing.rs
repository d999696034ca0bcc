//! How much time the evidence covers, how old it is, and how old the rules are.

use super::{DAY, HEADER, HOUR, hosts, quiet, record};
use crate::analysis::audit::audit;
use crate::analysis::query::Query;
use crate::clock::Clock;
use crate::demo::FaultKind;
use crate::engine::Intent;
use crate::testing::{Rig, assert_says, lines, noon, seed};
use crate::workflow::flows::FlowLoadOptions;

const RULES: [&str; 2] = ["in ssh 10.1.0.0/16 \"used\"", "in https 10.1.0.0/16 \"silent\""];
const CALL: &str = "10.1.2.3:50000 10.0.0.10:22 6 2";

/// A log of the interface with a call at the start of each stretch, and a record in each of its hours. Each stretch is
/// from and to so many seconds ago.
fn stretches(interface: &str, stretches: &[(i64, i64)]) -> String {
    let now = noon().as_second();
    let mut log = format!("{HEADER}\n");
    for (from, to) in stretches {
        log += &record(interface, CALL, now - from..now - from);
        log += &quiet(interface, now - from..now - to);
    }
    log
}

async fn observed_in(times: &[(i64, i64)]) -> Rig {
    let rig = hosts(&RULES, &[]).await;
    rig.load("a", stretches(&rig.interface_at("10.0.0.10"), times)).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn after_four_minutes_nothing_advises_or_makes_a_removal() {
    let rig = observed_in(&[(300, 60)]).await;
    assert_says(rig.doubt("silent").await, "cover only 4m of");
    let issues = audit(&rig.snapshot().await, &rig.workspace().await.memory(noon()).review_context, noon());
    assert!(issues.iter().all(|issue| issue.finding.code != "idle"));
    let refusal = rig.stage(Intent::RemoveMatching(Query::parse("is:idle").unwrap())).await.unwrap_err();
    assert_says(refusal.message, "cover only 4m");
    assert_says(rig.refusal("tighten web").await, "needs 7 days to judge a rule");
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn seven_days_of_hours_are_enough_and_an_hour_less_is_not() {
    assert_eq!(observed_in(&[(168 * HOUR, HOUR)]).await.verdicts(["silent"]).await, ["idle"]);
    assert_eq!(observed_in(&[(167 * HOUR, HOUR)]).await.verdicts(["silent"]).await, ["unknown"]);
}

#[tokio::test(start_paused = true)]
async fn only_hours_with_records_count() {
    let samples: Vec<_> = (0..6).map(|week| (week * 5 * DAY + 900, week * 5 * DAY + 120)).collect();
    assert_says(observed_in(&samples).await.doubt("silent").await, "cover only 6h00 of");
}

#[tokio::test(start_paused = true)]
async fn hours_on_both_sides_of_a_short_gap_add_up() {
    assert_eq!(observed_in(&[(14 * DAY, 10 * DAY), (4 * DAY, 60)]).await.verdicts(["silent"]).await, ["idle"]);
}

#[tokio::test(start_paused = true)]
async fn logs_that_ended_over_seven_days_ago_prove_nothing() {
    assert_says(observed_in(&[(230 * DAY, 200 * DAY)]).await.doubt("silent").await, "ended 200d ago");
    assert_eq!(observed_in(&[(20 * DAY, 6 * DAY)]).await.verdicts(["silent"]).await, ["idle"]);
}

#[tokio::test(start_paused = true)]
async fn a_few_fresh_minutes_do_not_revive_old_logs() {
    assert_says(observed_in(&[(230 * DAY, 200 * DAY), (300, 60)]).await.doubt("silent").await, "cover only 4m of");
}

#[tokio::test(start_paused = true)]
async fn records_that_were_skipped_long_ago_do_not_matter() {
    let rig = observed_in(&[(8 * DAY, 60)]).await;
    let skipped_at = noon().as_second() - 400 * DAY;
    let id = rig.interface_at("10.0.0.10");
    rig.load("old", format!("{HEADER}\n{id} - - - - - {skipped_at} {skipped_at} - SKIPDATA -\n")).await;
    assert_eq!(rig.verdicts(["silent"]).await, ["idle"]);
}

#[tokio::test(start_paused = true)]
async fn an_interface_with_a_log_of_rejects_only_is_not_observed_beside_a_full_log() {
    let on =
        |address: &str, subnet: &str| format!(r#"interfaces = [{{ subnet = "{subnet}", address = "{address}" }}]"#);
    let logs = r#"flow_logs = [
        { id = "fl-1", resource = "a", traffic = "ALL" },
        { id = "fl-2", resource = "b", traffic = "REJECT" },
    ]"#;
    let groups = [
        ("web", &*on("10.0.0.10", "a"), lines(&RULES)),
        ("app", &*on("10.0.1.20", "b"), lines(&["in ssh web \"unseen\""])),
    ];
    let rig = Rig::seeded(&seed(logs, &groups)).await;
    let now = noon().as_second();
    rig.load("both", rig.log("10.0.0.10", &[CALL]) + &quiet(&rig.interface_at("10.0.1.20"), now - 8 * DAY..now)).await;
    assert_says(rig.doubt("unseen").await, "only rejected traffic");
    assert_eq!(rig.verdicts(["silent"]).await, ["idle"]);
}

#[tokio::test(start_paused = true)]
async fn a_rule_made_after_the_load_is_not_idle() {
    let rig = observed_in(&[(8 * DAY, 60)]).await;
    rig.colleague_allows("web", 7000, "10.1.0.0/16");
    assert_says(rig.doubt("new").await, "made after the flow logs were loaded");
}

#[tokio::test(start_paused = true)]
async fn cloudtrail_dates_a_rule_made_before_the_first_load() {
    let rig = hosts(&RULES, &[]).await;
    rig.stand_in.keep_trail(Clock::starting_at(noon()));
    rig.colleague_allows("web", 7000, "10.1.0.0/16");
    rig.observe(&[CALL]).await;
    assert_says(rig.doubt("new").await, "2100-01-01");
    assert_eq!(rig.verdicts(["silent"]).await, ["idle"]);
}

#[tokio::test(start_paused = true)]
async fn the_journal_dates_a_rule_that_cloudtrail_does_not_show_yet() {
    let rig = hosts(&RULES, &[]).await;
    rig.add("web", "in tcp 7000 10.1.0.0/16 \"new\"").await.unwrap();
    rig.apply().await;
    rig.observe(&[CALL]).await;
    assert_says(rig.doubt("new").await, "2100-01-01");
}

#[tokio::test(start_paused = true)]
async fn without_cloudtrail_a_rule_is_as_old_as_the_first_load_that_found_it() {
    let rig = hosts(&RULES, &[]).await;
    rig.inject("LookupEvents", FaultKind::Deny, 0, 99);
    rig.observe(&[CALL]).await;
    assert_says(rig.doubt("silent").await, "CloudTrail could not be read");
    rig.pass(8 * DAY as u64).await;
    rig.load("later", stretches(&rig.interface_at("10.0.0.10"), &[(0, -8 * DAY)])).await;
    assert_eq!(rig.verdicts(["silent"]).await, ["idle"]);
}

#[tokio::test(start_paused = true)]
async fn the_user_can_vouch_for_the_age_of_the_rules() {
    let rig = hosts(&RULES, &[]).await;
    rig.inject("LookupEvents", FaultKind::Deny, 0, 99);
    rig.observe(&[CALL]).await;
    let order = FlowLoadOptions { assume_old_rules: true, ..FlowLoadOptions::default() };
    rig.try_load(&[("web.log", rig.log("10.0.0.10", &[CALL]).as_bytes())], order).await.unwrap();
    assert_eq!(rig.verdicts(["silent"]).await, ["idle"]);
}

#[tokio::test(start_paused = true)]
async fn a_rule_is_as_new_as_the_entries_of_its_list() {
    let rig = hosts(&[RULES[0], "in https roomy \"listed\""], &[]).await;
    rig.observe(&[CALL]).await;
    assert_eq!(rig.verdicts(["listed"]).await, ["idle"]);
    rig.carry_out("prefix-list add roomy 203.0.113.0/24").await;
    assert_says(rig.doubt("listed").await, "roomy was changed");
}

#[tokio::test(start_paused = true)]
async fn a_group_is_as_new_on_an_interface_as_its_attachment() {
    let rig = hosts(&RULES[..1], &RULES[1..]).await;
    rig.load("a", rig.log("10.0.0.10", &[CALL]) + &rig.log("10.0.0.20", &[])).await;
    assert_eq!(rig.verdicts(["silent"]).await, ["idle"]);
    let app = rig.group_id("app").await.to_string();
    rig.stand_in.change(|region| region.interfaces[0].groups.push(app));
    assert_says(rig.doubt("silent").await, "was attached to");
    rig.load("b", "").await;
    assert_says(rig.doubt("silent").await, "since the group was attached");
}

#[tokio::test(start_paused = true)]
async fn a_replacement_carries_on_the_hours_of_the_interface_before_it() {
    let rig = observed_in(&[(8 * DAY, DAY)]).await;
    rig.stand_in.change(|region| region.interfaces[0].id = "eni-0000beef".to_owned());
    rig.load("later", stretches("eni-0000beef", &[(DAY, 60)])).await;
    assert_eq!(rig.verdicts(["silent"]).await, ["idle"]);
}

#[tokio::test(start_paused = true)]
async fn logs_that_lack_a_day_of_the_week_show_nothing_to_be_idle() {
    let rig = observed_in(&[(12 * DAY, 7 * DAY), (5 * DAY, 60)]).await;
    assert_says(rig.doubt("silent").await, "do not cover every day of the week");
}
