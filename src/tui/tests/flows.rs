//! Flow logs in the console.

use super::TestConsole;

async fn observed(group: &str) -> TestConsole {
    let mut console = TestConsole::on(group).await;
    console.keys(":flows load<enter>").await;
    console.shows("The flow logs cover");
    console
}

#[tokio::test(start_paused = true)]
async fn the_seen_column_comes_with_a_load_and_goes_with_the_evidence() {
    let mut console = observed("db-main").await;
    console.keys("k").await;
    console.shows("SEEN");
    console.shows("idle");
    console.shows("top peers");
    console.keys(":flows clear<enter>").await;
    assert!(!console.screen().contains("SEEN"));
}

#[tokio::test(start_paused = true)]
async fn one_key_stages_the_narrowest_rule_for_a_rejected_attempt() {
    let mut console = observed("cache").await;
    console.keys("Xf").await;
    console.rig.apply().await;
    assert!(console.rig.rules("cache").await.contains(&"in tcp 6379 eks-nodes".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn tighten_takes_the_selected_group() {
    let mut console = observed("db-main").await;
    console.keys("Tc").await;
    console.shows("analysts");
}

#[tokio::test(start_paused = true)]
async fn tighten_says_so_when_it_stages_nothing() {
    let mut console = observed("payments-platform-prod-ledger-db").await;
    console.keys("T").await;
    console.shows("Nothing to change");
    console.shows("the flow logs cover");
}

#[tokio::test(start_paused = true)]
async fn the_review_of_a_used_rule_says_whom_it_cuts() {
    let mut console = observed("vpn").await;
    console.keys("dc").await;
    console.shows("cuts udp 500 from");
}

#[tokio::test(start_paused = true)]
async fn a_search_for_idle_rules_follows_the_evidence() {
    let mut console = TestConsole::on("vpn").await;
    console.keys("/is:idle group:db-main<enter>").await;
    assert!(!console.screen().contains("analysts"));
    console.keys(":flows load<enter>j").await;
    console.shows("analysts");
}
