//! What the keys do to the rules.

use crossterm::event::{Event, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};

use super::TestConsole;
use crate::demo::FaultKind;

const APPLY: &str = "c<enter>y<enter>";

#[tokio::test(start_paused = true)]
async fn pasted_peers_become_rules_and_a_paste_is_never_keys() {
    let mut console = TestConsole::on("endpoints").await;
    console.input(Event::Paste("dcq".into())).await;
    assert!(console.state.ui.app.changeset.is_empty() && !console.state.has_ended());
    console.input(Event::Paste("i-0ba5710000000001\n".into())).await;
    console.shows("Rules that apply to jump-1");
    console.keys("/<ctrl-u>group:billing-jobs<enter><esc>assh<enter>").await;
    console.input(Event::Paste("10.0.0.1\r\n10.0.0.2\n\x1bmyip\n".into())).await;
    console.keys(&format!("<enter>{APPLY}")).await;
    assert_eq!(
        console.rig.rules("billing-jobs").await[..3],
        ["in tcp 22 10.0.0.1/32", "in tcp 22 10.0.0.2/32", "in tcp 22 203.0.113.77/32"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_form_refuses_an_all_traffic_rule_turned_into_tcp_without_ports() {
    let mut console = TestConsole::on("eks-nodes").await;
    console.keys("e<ctrl-u>tcp<enter>").await;
    console.shows("tcp needs ports");
    assert!(console.rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn undo_and_redo_leave_a_commands_edits_alone() {
    let mut console = TestConsole::on("vpn").await;
    console.keys("d").await;
    console.rig.add("web", "in ssh 10.0.0.1").await.unwrap();
    for (keys, staged) in [("u", 1), ("<ctrl-r>", 2), ("d", 1)] {
        console.keys(keys).await;
        assert_eq!(console.rig.draft().await.len(), staged);
        console.shows(&format!("{staged} staged"));
    }
}

#[tokio::test(start_paused = true)]
async fn editing_as_text_keeps_a_changed_rules_expiry() {
    let mut console = TestConsole::on("bastion").await;
    console.keys("E<ctrl-k><down><down><ctrl-k>in udp 51821 203.0.113.41 \"INC-41\"<ctrl-s>c<enter>y").await;
    assert_eq!(console.rig.actions(), ["ModifySecurityGroupRules", "RevokeSecurityGroupIngress"]);
    assert!(
        console
            .rig
            .state()
            .await
            .contains("bastion: in udp 51821 203.0.113.41/32 \"INC-41\" [sgtui:expires=2100-01-01T13:35:00Z]")
    );
}

#[tokio::test(start_paused = true)]
async fn marked_edits_are_applied_alone_exactly_as_copied() {
    let mut console = TestConsole::on("vpn").await;
    console.keys(":add in ssh 10.0.0.1<enter>:add in ssh 10.0.0.2<enter>cj <enter>Y<enter>y").await;
    assert_eq!(console.rig.writes(), [console.clipboard.trim_end()]);
    assert!(console.clipboard.contains("10.0.0.2") && console.rig.draft().await.len() == 1);
}

#[tokio::test(start_paused = true)]
async fn a_danger_needs_the_word() {
    let mut console = TestConsole::on("app").await;
    console.keys(":add in rdp 0.0.0.0/0<enter>c<enter>y<enter>").await;
    assert!(console.rig.writes().is_empty());
    console.keys("<ctrl-u>accept<enter>").await;
    assert_eq!(console.rig.writes().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn marked_rules_are_described_copied_and_removed() {
    let mut console = TestConsole::on("vpn").await;
    console.keys(&format!("  etunnel<enter>g  Dcache endpoints <enter>G<up> d{APPLY}")).await;
    let described = ["in udp 500 198.51.100.200/32 \"tunnel\"", "in udp 4500 198.51.100.200/32 \"tunnel\""];
    assert_eq!(console.rig.rules("vpn").await, [described[0], described[1], "out all 0.0.0.0/0"]);
    assert_eq!(console.rig.rules("endpoints").await[1..], described);
}

#[tokio::test(start_paused = true)]
async fn one_key_fixes_an_audit_finding_or_a_missing_rule() {
    let mut console = TestConsole::on("db-main").await;
    console.keys(&format!("rbastion postgres<enter>fAf<esc>{APPLY}")).await;
    assert!(console.rig.rules("db-main").await.contains(&"in tcp 5432 bastion".to_owned()));
    assert_eq!(console.rig.rules("bastion").await[0], "in tcp 22 192.0.2.0/26 \"office\"");
}

#[tokio::test(start_paused = true)]
async fn a_clone_and_its_rules_are_one_review() {
    let mut console = TestConsole::on("app").await;
    console.keys(":clone app2<enter>c").await;
    console.shows("5 to add, in 2 calls");
    console.keys("<enter>y<enter>").await;
    assert_eq!(console.rig.rules("app2").await, console.rig.rules("app").await);
}

#[tokio::test(start_paused = true)]
async fn a_countdown_is_kept_by_the_word_and_reverted_by_quitting() {
    for (answer, is_kept) in [("keep<enter>", true), ("revert<enter>", false), ("<ctrl-c>", false)] {
        let mut console = TestConsole::on("vpn").await;
        let before = console.rig.state().await;
        console.keys(&format!("dct<enter>y{answer}")).await;
        assert_eq!((console.rig.state().await != before, console.state.farewell().is_incomplete), (is_kept, !is_kept));
    }
}

#[tokio::test(start_paused = true)]
async fn expired_credentials_lose_nothing_and_need_no_restart() {
    let mut console = TestConsole::on("vpn").await;
    let before = console.rig.state().await;
    console.rig.inject("any", FaultKind::ExpireCredentials, 0, usize::MAX);
    console.keys("dc").await;
    console.shows("log in again");
    console.rig.stand_in.clear_faults();
    console.keys(&format!("R{APPLY}")).await;
    assert_ne!(console.rig.state().await, before);
    console.keys(&format!("HU{APPLY}")).await;
    assert_eq!(console.rig.state().await, before);
}

fn mouse(kind: MouseEventKind, column: u16, row: u16) -> Event {
    Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE })
}

#[tokio::test(start_paused = true)]
async fn the_mouse_selects_and_enter_follows_a_reference() {
    let mut console = TestConsole::on("bastion").await;
    for text in ["  app  ", "tcp 22 "] {
        let (column, row) = console.position_of(text);
        console.input(mouse(MouseEventKind::Down(MouseButton::Left), column, row)).await;
    }
    console.keys("<enter>").await;
    console.shows("╭ bastion ");
    console.keys("<esc>").await;
    console.shows("╭ app ");
}

#[tokio::test(start_paused = true)]
async fn no_sequence_of_keys_pastes_and_resizes_panics() {
    let keys: Vec<String> = "aedDEPucsSUrAHCRWOKizvtwfmjkgGhlY?/:*y ".chars().map(String::from).collect();
    let phrases = [
        "<enter>",
        "<enter>",
        "<enter>",
        "<esc>",
        "<esc>",
        "<tab>",
        "<up>",
        "<down>",
        "<pgdn>",
        "<backspace>",
        "<ctrl-s>",
        "<ctrl-r>",
        "<ctrl-u>",
        "ssh",
        "keep<enter>",
        "c<enter>y",
        "ct<enter>y",
        ":rules<enter>",
        ":clone x<enter>",
        ":expire<enter>",
        ":region<enter>",
        ":log<enter>",
        ":delete-group<enter>",
        ":add in ssh 10.0.0.1<enter>",
        ":replace app web<enter>",
    ];
    let pastes = [
        "",
        "10.0.0.1\n::/0",
        "日本語 é\u{301} 🙂",
        "\x1b[2J\u{9b}\t\r",
        "in all self \"x\"\n",
        "is:risky",
        &"w".repeat(300),
    ];
    for seed in 0..8 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut console = TestConsole::on("bastion").await;
        for _ in 0..350 {
            match rng.u8(..20) {
                0 => console.input(Event::Resize(rng.u16(1..=12), rng.u16(1..=8))).await,
                1 => console.input(Event::Resize(rng.u16(1..=200), rng.u16(1..=50))).await,
                2 => console.input(Event::Paste(rng.choice(pastes).unwrap().to_owned())).await,
                3 => {
                    let kind =
                        rng.choice([MouseEventKind::ScrollDown, MouseEventKind::Down(MouseButton::Left)]).unwrap();
                    console.input(mouse(kind, rng.u16(..90), rng.u16(..30))).await;
                }
                4..12 => console.keys(rng.choice(&keys).unwrap()).await,
                _ => console.keys(rng.choice(phrases).unwrap()).await,
            }
            assert!(!console.screen().contains(|c| c != '\n' && crate::model::text::steers_terminal(c)));
        }
        console.input(Event::Resize(1, 1)).await;
        assert_eq!(console.screen().lines().count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_text_editor_does_not_reverse_what_a_refresh_brings() {
    let mut console = TestConsole::on("vpn").await;
    console.keys("E").await;
    console.rig.change("vpn", "in udp 500 198.51.100.200", None).await.unwrap();
    console.rig.add("vpn", "in ssh 10.0.0.1").await.unwrap();
    console.rig.apply().await;
    console.receive(console.rig.snapshot().await).await;
    console.keys("<ctrl-s>").await;
    console.shows("Nothing to change");
}

#[tokio::test(start_paused = true)]
async fn the_revert_timer_is_for_one_run() {
    let mut console = TestConsole::on("vpn").await;
    console.keys(&format!("dct<enter>ykeep<enter><enter>d{APPLY}")).await;
    assert_eq!((console.rig.changes_sent().len(), console.rig.run(2).await.confirm_window.is_some()), (2, false));
}

#[tokio::test(start_paused = true)]
async fn a_glimpse_shows_the_rules_but_editing_waits_for_their_ids() {
    let mut console = TestConsole::on("db-main").await;
    let shown = std::sync::Mutex::new(Vec::new());
    crate::workflow::load::preview_group(&console.rig.session, "db-main", |snapshot| {
        shown.lock().unwrap().push(snapshot)
    })
    .await
    .unwrap();
    console.state.ui.app.freshness = crate::tui::state::Freshness::Loading;
    for (snapshot, answer) in shown.into_inner().unwrap().into_iter().zip(["still being read", "Staged 1 edit"]) {
        console.receive(snapshot).await;
        console.keys("d").await;
        for text in ["invoicing", "Disallow", answer] {
            console.shows(text);
        }
    }
    assert_eq!(console.rig.draft().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_expiry_in_add_is_told_from_the_description() {
    for (line, staged) in [
        ("10.0.0.1 \"git push --for 2h\"", "\"git push --for 2h\" []"),
        ("10.0.0.1 \"for ann\" --for 2h", "\"for ann\" [sgtui:expires=2100-01-01T14:00"),
        ("10.0.0.1 for 30m \"ann\"", "\"ann\" [sgtui:expires=2100-01-01T12:30"),
    ] {
        let mut console = TestConsole::on("vpn").await;
        console.keys(&format!(":add in ssh {line}<enter>{APPLY}")).await;
        let start = format!("vpn: in tcp 22 10.0.0.1/32 {staged}");
        assert!(console.rig.state().await.iter().any(|rule| rule.starts_with(&start)), "{line}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_of_peers_works_in_the_form_and_in_add() {
    let mut console = TestConsole::on("billing-jobs").await;
    let path = console.rig.home.path().join("peers.txt");
    std::fs::write(&path, "# offices\r\n10.0.0.1\r\napp # too\r\n").unwrap();
    console.keys(&format!("assh<enter>@{0}<enter>:add in rdp @{0}<enter>{APPLY}", path.display())).await;
    assert_eq!(
        console.rig.rules("billing-jobs").await[..4],
        ["in tcp 22 10.0.0.1/32", "in tcp 22 app", "in tcp 3389 10.0.0.1/32", "in tcp 3389 app"]
    );
}

#[tokio::test(start_paused = true)]
async fn nothing_covers_a_countdown_and_its_end_is_shown() {
    let mut console = TestConsole::on("vpn").await;
    let before = console.rig.state().await;
    console.keys("dct<enter>y").await;
    let late = crate::tui::message::TaskReply::Failed(crate::model::Failure::failed("two\nlines"));
    console.update(crate::tui::message::Message::Reply { epoch: 0, reply: Box::new(late) });
    console.shows("Run 1 reverts in");
    console.rig.pass(65).await;
    console.settle(Vec::new()).await;
    console.shows("so it was reverted");
    assert_eq!(console.rig.state().await, before);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_waits_is_offered_and_can_be_left_or_kept() {
    let rig = crate::testing::Rig::demo().await;
    rig.add("vpn", "in ssh 10.0.0.1").await.unwrap();
    rig.apply_for(300).await;
    let mut console = TestConsole::of(rig, "vpn").await;
    console.shows("Another sgtui made this run");
    console.keys("<esc>").await;
    console.shows("[K] 1 run waiting");
    console.keys("Kkeep<enter>").await;
    console.shows("Run 1 is kept");
}

#[tokio::test(start_paused = true)]
async fn a_search_ends_on_its_first_match() {
    let mut console = TestConsole::on("web").await;
    console.keys("/dir:in<enter>").await;
    let after_typing = console.state.ui.screens.browse.row().cloned();
    console.keys("g").await;
    assert!(after_typing.is_some() && after_typing.as_ref() == console.state.ui.screens.browse.row());
}

#[tokio::test(start_paused = true)]
async fn the_form_offers_tcp_for_a_bare_port() {
    let mut console = TestConsole::on("billing-jobs").await;
    console.keys("a5432").await;
    console.shows("▸ tcp 5432");
    console.keys(&format!("<enter>app<enter>{APPLY}")).await;
    assert_eq!(console.rig.rules("billing-jobs").await[0], "in tcp 5432 app");
}

#[tokio::test(start_paused = true)]
async fn d_on_a_group_stages_its_deletion_and_again_takes_that_back() {
    let mut console = TestConsole::on("launch-wizard-3").await;
    let group = console.rig.group_id("launch-wizard-3").await;
    console.keys("hd").await;
    assert!(console.rig.draft().await.deletes(&group));
    console.keys("d").await;
    assert!(console.rig.draft().await.is_empty());
}
