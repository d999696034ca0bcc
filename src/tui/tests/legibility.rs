//! What must show whole, what must show only once, and keys that must not be confused.

use crossterm::event::Event;

use super::TestConsole;
use crate::testing::Rig;

const LONGEST: &str = "2001:db80:1111:2222:3333:4444:5555:6666/128";
const ANOTHER: &str = "2001:db80:1111:2222:3333:4444:5555:7777/128";
/// Around each width at which the layout changes.
const WIDTHS: [u16; 9] = [80, 81, 100, 109, 110, 129, 130, 140, 160];

impl TestConsole {
    async fn shows_at_every_width(&mut self, on_one_row: &[&str]) {
        for width in WIDTHS {
            self.input(Event::Resize(width, 24)).await;
            let screen = self.screen();
            let is_whole = screen.lines().any(|row| on_one_row.iter().all(|text| row.contains(text)));
            assert!(is_whole, "no {on_one_row:?} in\n{screen}");
        }
    }
}

async fn with_the_longest_rule() -> TestConsole {
    let rig = Rig::demo().await;
    rig.carry_out(&format!("add db-main 'in tcp 32768-65535 {LONGEST} \"a partner\"' --for 2h")).await;
    TestConsole::of(rig, "db-main").await
}

#[tokio::test(start_paused = true)]
async fn the_rules_pane_cuts_no_address_or_port() {
    let mut console = with_the_longest_rule().await;
    console.keys("g").await;
    console.shows_at_every_width(&["tcp 32768-65535", LONGEST]).await;
    console.keys("h").await;
    console.shows_at_every_width(&["tcp 32768-65535", LONGEST]).await;
}

#[tokio::test(start_paused = true)]
async fn a_fleets_list_cuts_no_address_or_port() {
    let mut console = TestConsole::on_fleet(with_the_longest_rule().await.rig).await;
    console.keys("/is:temporary<enter>").await;
    console.shows_at_every_width(&["udp 60000-60010", "203.0.113.9/32"]).await;
    console.shows_at_every_width(&["tcp 32768-65535", LONGEST]).await;
}

#[tokio::test(start_paused = true)]
async fn an_edit_with_two_long_addresses_goes_on_in_the_next_row() {
    let mut console = with_the_longest_rule().await;
    console.keys(&format!(":replace {LONGEST} {ANOTHER} group:db-main<enter>c")).await;
    console.shows_at_every_width(&[&format!("[{LONGEST}")]).await;
    console.shows_at_every_width(&[&format!("{ANOTHER}]")]).await;
}

#[tokio::test(start_paused = true)]
async fn alike_edits_fold_across_accounts() {
    let mut console = TestConsole::on_fleet(Rig::demo().await).await;
    console.keys(":replace 192.0.2.0/26 203.0.113.0/26<enter>c").await;
    console.shows_at_every_width(&["6 groups", "~ in tcp 22 [192.0.2.0/26 -> 203.0.113.0/26]", "3 accounts"]).await;
}

#[tokio::test(start_paused = true)]
async fn the_payload_of_one_removal_shows_whole() {
    let mut console = TestConsole::on("bastion").await;
    console.keys(":remove in ssh 0.0.0.0/0<enter>c").await;
    let body = console.rig.plan().await.payloads.remove(0).body;
    assert!(console.screen().replace([' ', '│', '\n'], "").contains(&body), "{}", console.screen());
}

#[tokio::test(start_paused = true)]
async fn the_notice_of_a_fleets_replace_names_the_list_that_has_the_range() {
    let mut console = TestConsole::on_fleet(Rig::demo().await).await;
    console.keys(":replace 192.0.2.0/26 203.0.113.0/26<enter>").await;
    console.shows("offices");
    console.shows("--lists");
}

#[tokio::test(start_paused = true)]
async fn a_wide_screen_has_each_fact_of_a_group_once() {
    let mut console = TestConsole::on("app").await;
    console.input(Event::Resize(160, 44)).await;
    console.keys("h").await;
    for fact in ["Application servers", "storefront-1", "tcp 6379"] {
        assert_eq!(console.screen().matches(fact).count(), 1, "{fact} in\n{}", console.screen());
    }
}

#[tokio::test(start_paused = true)]
async fn the_key_that_unstages_never_undoes_a_run() {
    let mut console = TestConsole::on("app").await;
    console.keys(":add in tcp 81 10.1.1.1<enter>c<enter>y<enter>Hu").await;
    console.shows("To undo this run, press U.");
    assert!(console.rig.draft().await.is_empty());
    console.keys("U").await;
    assert_eq!(console.rig.draft().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_finding_is_explained_wherever_it_shows() {
    let add = ":add in ssh 0.0.0.0/0<enter>";
    for keys in [format!("{add}x"), format!("{add}cx"), "Ax".to_owned(), "Wx".to_owned(), "FAx".to_owned()] {
        let mut console = TestConsole::on("app").await;
        console.keys(&keys).await;
        console.shows("Why it matters: Scanners find");
    }
}

#[tokio::test(start_paused = true)]
async fn a_fleets_verdict_has_room_for_each_kind_of_statement() {
    let mut console = TestConsole::on_fleet(Rig::demo().await).await;
    console.keys(":replace 192.0.2.0/26 203.0.113.0/26<enter>c").await;
    for statement in ["will no longer reach", "will be allowed to reach", "can still reach"] {
        console.shows_at_every_width(&[statement]).await;
    }
}
