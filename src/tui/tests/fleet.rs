//! The fleet's screen, and what else reaches beyond one site.

use super::TestConsole;
use crate::demo::FaultKind;
use crate::store::config::TargetSelector;
use crate::testing::{Rig, organisation};

impl TestConsole {
    pub(super) async fn on_fleet(rig: Rig) -> Self {
        Self::start(rig, Some(TargetSelector { all_regions: true, ..organisation() }), None).await
    }
}

#[tokio::test(start_paused = true)]
async fn screens_of_a_fleet() {
    for (name, keys) in [
        ("sites", ""),
        ("search", "/port:22 is:world<enter>"),
        ("audit", "A"),
        ("review", ":replace 192.0.2.0/26 203.0.113.0/26<enter>c"),
        ("question", "W*dc<enter>"),
        ("report", "O*dc<enter>y"),
    ] {
        let mut console = TestConsole::on_fleet(Rig::demo().await).await;
        console.keys(keys).await;
        insta::assert_snapshot!(name, console.screen());
    }
}

#[tokio::test(start_paused = true)]
async fn a_denied_site_is_never_shown_as_clean() {
    let rig = Rig::demo().await;
    rig.inject_at("security", "DescribeSecurityGroups", FaultKind::Deny, 0, 99);
    let mut console = TestConsole::on_fleet(rig).await;
    console.shows("2 not read");
    console.keys("/port:64999 dir:in group:scanner<enter>").await;
    console.shows("Not searched: security");
    console.shows("in the accounts and regions that answered");
}

#[tokio::test(start_paused = true)]
async fn removing_from_the_results_writes_to_each_site_and_can_be_taken_back() {
    let mut console = TestConsole::on_fleet(Rig::demo().await).await;
    console.keys("/port:22 peer:192.0.2.0/26 group:bastion<enter>*dc<enter>").await;
    console.shows("Where    2 accounts and 2 regions");
    console.keys("accept<enter><enter>").await;
    console.shows("No rule matches.");
    console.keys("HU").await;
    console.keys("c<enter>y<enter>").await;
    console.shows("3 rules in 2 accounts and 2 regions");
    assert_eq!(console.rig.writes().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn staging_at_many_sites_is_undone_in_one_step() {
    let mut console = TestConsole::on_fleet(Rig::demo().await).await;
    console.keys(":expire<enter>").await;
    console.shows(" staged");
    console.keys("uR").await;
    assert_eq!(console.state.ui.app.staged(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_edit_at_a_site_shows_in_the_results_that_led_there() {
    let mut console = TestConsole::on_fleet(Rig::demo().await).await;
    console.keys("/cache-test port:6379 dir:in<enter>e").await;
    console.shows("sandbox  555566667777  ap-southeast-2");
    console.keys("<ctrl-u>tcp 6380<enter>F").await;
    console.shows("~ sandbox");
}

#[tokio::test(start_paused = true)]
async fn a_run_over_the_fleet_reverts_everywhere_unless_it_is_kept() {
    let mut console = TestConsole::on_fleet(Rig::demo().await).await;
    console.keys("/port:22 peer:192.0.2.0/26 group:bastion<enter>*dct<enter>accept<enter>").await;
    console.shows("Run f1 reverts in");
    console.keys("revert<enter>").await;
    console.shows("reverted in 2 accounts and 2 regions");
}

#[tokio::test(start_paused = true)]
async fn blame_comes_into_the_details_while_keys_are_served() {
    let mut console = TestConsole::on("bastion").await;
    console.keys("j").await;
    assert!(!console.screen().contains(" ago by "));
    console.rig.pass(5).await;
    console.keys("k").await;
    console.shows(" ago by release (developer)");
}

#[tokio::test(start_paused = true)]
async fn a_comparison_stages_making_the_group_like_the_other() {
    let mut console = TestConsole::on("bastion").await;
    console.keys(":compare analytics:bastion<enter>").await;
    console.shows("only B   in tcp 22 0.0.0.0/0");
    console.keys("f").await;
    console.shows("Staged");
}

#[tokio::test(start_paused = true)]
async fn a_finding_is_waived_from_the_audit() {
    let mut console = TestConsole::on("bastion").await;
    console.keys("Awit's the jump host<enter>c<enter>y<enter>A").await;
    console.shows("1 waived");
}
