//! The prefix lists' screens, and the commands that are written as in a shell.

use super::TestConsole;

#[tokio::test(start_paused = true)]
async fn enter_on_a_rule_opens_its_list_with_the_rules_that_use_it() {
    let mut console = TestConsole::on("web").await;
    console.keys("/peer:offices<enter><enter><enter>").await;
    for text in ["offices  2 of 10 entries", "Dublin", "used by"] {
        console.shows(text);
    }
}

#[tokio::test(start_paused = true)]
async fn entries_are_staged_and_restored_on_the_lists_screen() {
    let mut console = TestConsole::on("web").await;
    console.keys("L/offices<enter><enter>a203.0.113.8 --description 'New York'<enter>").await;
    console.shows("New York");
    console.keys("d").await;
    assert_eq!(console.rig.draft().await.len(), 2);
    console.keys("dc<enter>y").await;
    assert_eq!(
        console.rig.stand_in.truth().prefix_lists[0].entries,
        ["192.0.2.0/26", "198.51.100.128/25", "203.0.113.8/32"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_read_only_list_says_so() {
    let mut console = TestConsole::on("web").await;
    console.keys(":prefix-list card-networks<enter>").await;
    console.shows("read-only: account 444455556666 owns it");
}

#[tokio::test(start_paused = true)]
async fn an_instance_is_isolated_and_an_address_blocked_from_the_command_line() {
    let mut console = TestConsole::on("web").await;
    console
        .keys(":isolate jump-1 --allow 'in ssh 192.0.2.7'<enter>:block 203.0.113.9 --vpc tools<enter>c<enter>y")
        .await;
    console.shows("Run 1: applied");
    assert_eq!(console.rig.rules("sgtui-isolated-i-0ba5710000000001").await, ["in tcp 22 192.0.2.7/32"]);
}

#[tokio::test(start_paused = true)]
async fn follow_is_for_the_selected_group() {
    let mut console = TestConsole::on("vpn").await;
    console.keys(":follow in ssh myip<enter>").await;
    console.shows("203.0.113.77");
}

#[tokio::test(start_paused = true)]
async fn a_wrong_flag_keeps_the_line_open_and_says_why() {
    let mut console = TestConsole::on("vpn").await;
    console.keys(":compact --apply<enter>").await;
    for text in ["--apply works only in a shell", ":compact --apply"] {
        console.shows(text);
    }
}

#[tokio::test(start_paused = true)]
async fn replace_offers_the_lists_that_hold_the_range() {
    let mut console = TestConsole::on("vpn").await;
    console.keys(":prefix-list offices<enter>P203.0.113.64/26<enter>").await;
    console.shows("list entry");
    console.keys("<enter>").await;
    console.shows("Staged 4 edits");
}
