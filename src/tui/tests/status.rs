//! The status, and its keys.

use super::TestConsole;
use crate::testing::Rig;

/// On the status of the demo, filtered to the one row that has this text.
async fn on_the_row_of(command: &str, filter: &str) -> TestConsole {
    let rig = Rig::demo().await;
    rig.carry_out(command).await;
    let mut console = TestConsole::of(rig, "web").await;
    console.keys(&format!("N/{filter}<enter>")).await;
    console
}

#[tokio::test(start_paused = true)]
async fn the_attention_line_leads_to_it() {
    let rig = Rig::demo().await;
    rig.carry_out("isolate storefront-1").await;
    let mut console = TestConsole::of(rig, "web").await;
    console.shows("[N] 1 overdue, 1 isolated");
    console.keys("N").await;
    console.shows("storefront-1");
    console.shows("dana");
}

#[tokio::test(start_paused = true)]
async fn one_key_stages_a_release() {
    let mut console = on_the_row_of("isolate storefront-1", "isolated").await;
    console.keys("dc").await;
    console.shows("~ groups [sgtui-isolated-i-0a11ce0000000001 -> app]");
}

#[tokio::test(start_paused = true)]
async fn one_key_stages_lifting_a_block() {
    let mut console = on_the_row_of("block 203.0.113.66 --vpc tools", "203.0.113.66").await;
    console.keys("dc").await;
    console.shows("203.0.113.66/32 will no longer be blocked");
}

#[tokio::test(start_paused = true)]
async fn each_press_extends_a_rule_by_an_hour() {
    let mut console = on_the_row_of("add web 'in tcp 8443 192.0.2.7' --for 2h", "8443").await;
    console.keys("eec").await;
    console.shows("2100-01-01T16:00:00Z");
}

#[tokio::test(start_paused = true)]
async fn each_press_extends_a_block_by_an_hour() {
    let mut console = on_the_row_of("block 203.0.113.66 --vpc tools --for 2h", "203.0.113.66").await;
    console.keys("eec").await;
    console.shows("will stay blocked until 2100-01-01T16:00:00Z");
}

#[tokio::test(start_paused = true)]
async fn the_handover_note_says_who_where_and_until_when() {
    let mut console = on_the_row_of("block 203.0.113.66 --vpc tools --for 2h", "203.0.113.66").await;
    console.keys("Y").await;
    for text in ["The block of 203.0.113.66/32 in VPC tools", "111122223333", "By dana", "Until 2100-01-01T14:00:00Z"] {
        crate::testing::assert_says(&console.clipboard, text);
    }
}

#[tokio::test(start_paused = true)]
async fn the_refresh_key_shows_what_a_colleague_has_done_since() {
    let rig = Rig::demo().await;
    let colleague = rig.colleague("ann").await;
    let mut console = TestConsole::of(rig, "web").await;
    console.keys("N").await;
    colleague.carry_out("block 203.0.113.66 --vpc tools").await;
    console.keys("R").await;
    console.shows("deny 203.0.113.66/32");
}
