//! Finding things: names, searches, lists and the list of actions.

use std::collections::BTreeSet;

use crossterm::event::Event;

use super::TestConsole;
use crate::testing::Rig;

/// The rules that the middle pane lists, in order.
fn listed(console: &TestConsole) -> Vec<String> {
    let app = &console.state.ui.app;
    console.state.ui.screens.browse.rows().iter().map(|row| app.find(row).unwrap().1.rule.key.to_string()).collect()
}

#[tokio::test(start_paused = true)]
async fn groups_with_one_long_start_look_different_at_every_width() {
    let mut console = TestConsole::on("payments-platform-prod-ledger-api").await;
    console.keys("/group:payments-*<enter>h").await;
    for width in (40..=200).step_by(8) {
        console.input(Event::Resize(width, 24)).await;
        let screen = console.screen();
        let cells = screen
            .lines()
            .skip(5)
            .filter_map(|line| line.split('│').nth(1)?.strip_prefix("   ")?.split_whitespace().next());
        assert_eq!(BTreeSet::from_iter(cells).len(), 10, "{screen}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_instances_name_shows_the_rules_of_all_its_groups_and_no_other() {
    for keys in ["/card-vault-1<enter>", "icard-vault-1<enter>", ":instance 10.0.2.51<enter>"] {
        let mut console = TestConsole::on("app").await;
        console.keys(keys).await;
        console.shows("Rules that apply to card-vault-1");
        assert_eq!(listed(&console).len(), 5, "{keys}");
        console.shows("prod/node-exporter");
    }
}

#[tokio::test(start_paused = true)]
async fn interfaces_with_different_groups_are_not_passed_off_as_one() {
    let mut console = TestConsole::on("app").await;
    console.keys("/i-0f00d5a1d00000001<enter>").await;
    console.shows("Its 2 interfaces have different groups");
}

#[tokio::test(start_paused = true)]
async fn matches_come_inbound_and_narrowest_first() {
    let rules = ["out all 0.0.0.0/0", "in tcp 1-99 0.0.0.0/0", "in ssh 10.0.0.0/8", "in all 10.1.2.0/24"];
    let mut console = TestConsole::of(Rig::with_groups(&[("web", &rules)]).await, "web").await;
    console.keys("/10.1.2.3<enter>").await;
    assert_eq!(
        listed(&console),
        ["in all 10.1.2.0/24", "in tcp 22 10.0.0.0/8", "in tcp 1-99 0.0.0.0/0", "out all 0.0.0.0/0"]
    );
    console.keys("/<ctrl-u>ssh<enter>").await;
    assert_eq!(listed(&console), ["in tcp 22 10.0.0.0/8", "in tcp 1-99 0.0.0.0/0", "in all 10.1.2.0/24"]);
}

#[tokio::test(start_paused = true)]
async fn a_groups_rules_sort_within_their_direction() {
    let mut console = TestConsole::on("vpn").await;
    console.keys("sssS").await;
    console.shows("DESCRIPTION↓");
    let traffic: Vec<_> = listed(&console).into_iter().map(|rule| rule.replace(" 198.51.100.200/32", "")).collect();
    assert_eq!(traffic, ["in udp 4500", "in proto 50", "in udp 500", "out all 0.0.0.0/0"]);
}

#[tokio::test(start_paused = true)]
async fn a_list_is_filtered_and_its_marked_findings_are_fixed_together() {
    let mut console = TestConsole::on("app").await;
    console.keys("A/open-to<enter>*f").await;
    console.shows("3 of 12 rows");
    assert_eq!(console.rig.draft().await.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn marks_do_not_outlast_the_filter_that_showed_them() {
    let mut console = TestConsole::on("app").await;
    console.keys("A*/overdue<enter>f").await;
    assert_eq!(console.rig.draft().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_list_sorts_numbers_by_their_value() {
    let mut console = TestConsole::on("app").await;
    console.keys("A/tcp<enter>sssY").await;
    let ports =
        console.clipboard.lines().map(|row| row.split("tcp ").nth(1).unwrap().split(['-', ' ']).next().unwrap());
    assert_eq!(Vec::from_iter(ports), ["0", "0", "22", "3389", "5432", "6379", "10000"]);
}

#[tokio::test(start_paused = true)]
async fn the_list_of_actions_runs_what_is_searched_for() {
    for (keys, result) in [
        ("?open a port<enter>", "Add rules to vpn"),
        ("?/audit<enter>", "3 dangers"),
        ("?clone<enter>", ":clone NAME"),
        ("?exposes ssh<enter>", "/is:risky"),
        ("?timer<enter>", "That key works only in the review"),
        ("dc?timer<enter>", "reverts after 1m"),
        ("??", "╭ vpn"),
    ] {
        let mut console = TestConsole::on("vpn").await;
        console.keys(keys).await;
        console.shows(result);
    }
}

#[tokio::test(start_paused = true)]
async fn what_needs_attention_is_one_key_away() {
    let mut console = TestConsole::on("app").await;
    console.shows("[W] 3 open to the world   [N] 1 overdue");
    console.keys("W").await;
    assert_eq!(listed(&console).len(), 3);
    console.keys("O").await;
    assert_eq!(listed(&console), ["in udp 60000-60010 203.0.113.9/32"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_called_clear_while_something_is_unread() {
    let rig = Rig::with_groups(&[("web", &["in ssh anyone"])]).await;
    rig.inject("GetManagedPrefixListEntries", crate::demo::FaultKind::Deny, 0, usize::MAX);
    TestConsole::of(rig, "web").await.shows("Some rules could not be checked");
}

#[tokio::test(start_paused = true)]
async fn a_fix_shows_in_the_audit_and_is_undone_or_reviewed_from_there() {
    let mut console = TestConsole::on("app").await;
    console.keys("Af").await;
    console.shows("- open-to-world");
    console.keys("u").await;
    assert!(console.rig.draft().await.is_empty());
    console.keys("fc").await;
    console.shows("Payloads");
}

#[tokio::test(start_paused = true)]
async fn a_match_stays_listed_when_an_edit_makes_it_match_no_more() {
    let mut console = TestConsole::on("app").await;
    console.keys("/peer:engineering<enter>Poffices <enter>").await;
    console.shows("Replace engineering with offices");
    console.keys("<enter>").await;
    assert_eq!(listed(&console).len(), 15);
}

#[tokio::test(start_paused = true)]
async fn the_rules_of_groups_with_the_word_in_their_name_come_first() {
    let mut console = TestConsole::on("app").await;
    console.keys("/ledger<enter>").await;
    assert!(
        console.state.ui.app.snapshot.group_label(console.state.ui.screens.browse.group().unwrap()).contains("ledger")
    );
}

#[tokio::test(start_paused = true)]
async fn keys_typed_ahead_of_a_search_act_on_its_results() {
    let mut console = TestConsole::on("app").await;
    console.keys("/port:5432<enter>").await;
    console.burst("O*d").await;
    let draft = console.rig.draft().await;
    let removed: Vec<_> = draft.changes().map(|change| change.rule().unwrap().key.to_string()).collect();
    assert_eq!(removed, ["in udp 60000-60010 203.0.113.9/32"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_called_clear_beside_a_rule_that_cannot_be_read() {
    let raw = r#"raw = [{ protocol = "tcp", from = 22, to = 70000, peer = "0.0.0.0/0" }]"#;
    let rig = Rig::seeded(&crate::testing::seed("", &[("web", raw, Vec::new())])).await;
    TestConsole::of(rig, "web").await.shows("cannot read a rule of web");
}
