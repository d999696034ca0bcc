//! The `:` line takes what a shell takes, and ignores no argument.

use crossterm::event::Event;

use super::TestConsole;
use crate::demo::FaultKind;
use crate::testing::{Rig, organisation};
use crate::tui::command_line::{catalog, find};

impl TestConsole {
    async fn staged_edits(&self) -> usize {
        self.rig.draft().await.len()
    }
}

#[tokio::test(start_paused = true)]
async fn discard_with_an_id_drops_only_that_edit() {
    let mut console = TestConsole::on("app").await;
    console.keys(":add in ssh 10.0.0.1<enter>:add in ssh 10.0.0.2<enter>").await;
    let ids: Vec<_> = console.rig.draft().await.edits().map(|edit| edit.id()).collect();
    console.keys(&format!(":discard {}<enter>", ids[0])).await;
    let left: Vec<_> = console.rig.draft().await.edits().map(|edit| edit.id()).collect();
    assert_eq!(left, [ids[1]]);
}

#[tokio::test(start_paused = true)]
async fn discard_with_an_unknown_id_drops_nothing() {
    let mut console = TestConsole::on("app").await;
    console.keys(":add in ssh 10.0.0.1<enter>:discard e1234567<enter>").await;
    console.shows("no staged edit has the ID e1234567");
    assert_eq!(console.staged_edits().await, 1);
}

#[tokio::test(start_paused = true)]
async fn delete_group_with_a_name_deletes_that_group() {
    let rig = Rig::with_groups(&[("selected", &[]), ("other", &[])]).await;
    let mut console = TestConsole::of(rig, "selected").await;
    console.keys(":delete-group other<enter>").await;
    let draft = console.rig.draft().await;
    assert!(draft.deletes(&console.rig.group_id("other").await));
    assert!(!draft.deletes(&console.rig.group_id("selected").await));
}

#[tokio::test(start_paused = true)]
async fn a_command_without_arguments_refuses_one() {
    let mut console = TestConsole::on("app").await;
    for command in catalog().iter().filter(|command| command.arguments.is_empty()) {
        console.keys(&format!(":{} surplus<enter>", command.name)).await;
        console.shows("unexpected argument 'surplus'");
        console.keys("<esc>").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_flag_that_only_a_shell_can_honour_is_refused() {
    let mut console = TestConsole::on("app").await;
    for (line, flag) in [("audit --exit-code", "--exit-code"), ("plan --out x", "--out"), ("expire -y", "--yes")] {
        console.keys(&format!(":{line}<enter>")).await;
        console.shows(&format!("{flag} works only in a shell"));
        console.keys("<esc>").await;
    }
}

#[test]
fn a_command_can_be_cut_short_while_it_stays_unique() {
    assert_eq!(find("repl").unwrap().name, "replace");
    assert_eq!(find("group").unwrap().name, "group");
    assert_eq!(find("un").unwrap_err().message, "several commands start with un: unblock, undo");
}

#[tokio::test(start_paused = true)]
async fn compare_finds_an_account_of_the_organisation() {
    let mut console = TestConsole::start(Rig::demo().await, Some(organisation()), None).await;
    console.keys("/group:bastion peer:0.0.0.0/0 port:22 dir:in<enter><enter>").await;
    // An account's number is no profile, so only the organisation can explain it.
    console.keys(":compare 555566667777:notebooks<enter>").await;
    console.shows("555566667777");
    console.shows("only A");
}

#[tokio::test(start_paused = true)]
async fn a_question_on_the_fleet_is_answered_for_every_site() {
    let mut console = TestConsole::start(Rig::demo().await, Some(organisation()), None).await;
    console.keys(":groups group:bastion<enter>").await;
    console.shows("storefront");
    console.shows("analytics");
}

#[tokio::test(start_paused = true)]
async fn a_review_that_cannot_read_a_site_does_not_say_that_nothing_was_staged() {
    let mut console = TestConsole::start(Rig::demo().await, Some(organisation()), None).await;
    console.keys(":expire<enter>").await;
    console.rig.inject_at("sandbox", "DescribeSecurityGroups", FaultKind::Deny, 0, usize::MAX);
    console.keys("c").await;
    console.shows("╭ Nothing was sent");
}

#[tokio::test(start_paused = true)]
async fn the_review_of_leftovers_has_the_timer_of_their_run() {
    let mut console = TestConsole::on("app").await;
    console.rig.inject("AuthorizeSecurityGroupIngress", FaultKind::Deny, 0, 1);
    console.rig.add("app", "in ssh 10.0.0.1").await.unwrap();
    console.rig.apply_for(300).await;
    console.keys("Rc").await;
    console.shows("reverts after 5m unless kept");
}

#[tokio::test(start_paused = true)]
async fn the_review_leaves_out_what_an_earlier_run_did_not_send() {
    let mut console = TestConsole::on("app").await;
    console.rig.inject("AuthorizeSecurityGroupIngress", FaultKind::Deny, 0, 1);
    console.keys(":add in ssh 10.0.0.1<enter>c<enter>y<enter>").await;
    console.keys(":add in ssh 10.0.0.2<enter>c").await;
    console.shows("leaves out 1 edit that run 1 did not send");
    console.shows("1 more left staged");
}

#[tokio::test(start_paused = true)]
async fn confirm_keeps_a_run_that_waits() {
    let mut console = TestConsole::on("app").await;
    console.rig.add("app", "in ssh 10.0.0.1").await.unwrap();
    console.rig.apply_for(300).await;
    console.keys(":confirm<enter>").await;
    console.shows("Run 1 is kept.");
}

#[tokio::test(start_paused = true)]
async fn a_flag_is_not_taken_for_a_description_or_a_tag() {
    let mut console = TestConsole::on("app").await;
    for line in ["create new --vpc staging", "clone new --vpc staging", "tag owner=me --vpc staging"] {
        console.keys(&format!(":{line}<enter>")).await;
        console.shows("unexpected argument '--vpc'");
        console.keys("<esc>").await;
    }
    assert_eq!(console.staged_edits().await, 0);
}

#[tokio::test(start_paused = true)]
async fn remove_takes_a_rule_as_add_does() {
    for line in ["in ssh 10.0.0.1", "'in ssh 10.0.0.1'", "web in ssh 10.0.0.1"] {
        let rig = Rig::with_groups(&[("web", &["in ssh 10.0.0.1"]), ("other", &["in ssh 10.0.0.1"])]).await;
        let mut console = TestConsole::of(rig, "web").await;
        console.keys(&format!(":remove {line}<enter>")).await;
        let draft = console.rig.draft().await;
        assert_eq!(draft.len(), 1, "{line}");
        assert_eq!(draft.of(&console.rig.group_id("web").await).len(), 1, "{line}");
    }
}

#[tokio::test(start_paused = true)]
async fn add_takes_a_group_before_a_rule_without_quotes() {
    let rig = Rig::with_groups(&[("selected", &[]), ("other", &[])]).await;
    let mut console = TestConsole::of(rig, "selected").await;
    console.keys(":add other in ssh 10.0.0.1<enter>").await;
    let draft = console.rig.draft().await;
    assert_eq!(draft.of(&console.rig.group_id("other").await).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_group_before_a_rule_may_be_in_any_account_of_the_fleet() {
    let mut console = TestConsole::start(Rig::demo().await, Some(organisation()), None).await;
    console.keys(":remove notebooks in ssh 203.0.113.90<enter>").await;
    console.shows("Staged 1 edit");
}

#[tokio::test(start_paused = true)]
async fn on_a_fleet_the_selected_rule_supplies_the_group() {
    let mut console = TestConsole::start(Rig::demo().await, Some(organisation()), None).await;
    console.keys("/group:notebooks<enter>:usage<enter>").await;
    console.shows("notebook-1");
}

#[tokio::test(start_paused = true)]
async fn a_flag_that_chooses_sites_is_refused_with_the_commands_that_do() {
    let mut console = TestConsole::on("web").await;
    console.keys(":list --regions us-east-1<enter>").await;
    console.shows("--regions works only in a shell");
}

#[tokio::test(start_paused = true)]
async fn a_list_of_rules_shows_expiry_times_at_80_columns() {
    let mut console = TestConsole::on("web").await;
    console.keys(":list is:expired<enter>").await;
    console.shows("overdue");
}

#[tokio::test(start_paused = true)]
async fn the_details_of_a_large_run_count_the_changes_that_they_leave_out() {
    let rig = Rig::with_groups(&[("web", &[])]).await;
    for port in 1..=53 {
        rig.add("web", &format!("in tcp {port} 10.0.0.1")).await.unwrap();
    }
    rig.apply().await;
    let mut console = TestConsole::of(rig, "web").await;
    console.input(Event::Resize(160, 140)).await;
    console.keys("H").await;
    console.shows("and 3 more");
}
