//! The real binary in a pty: prompts, signals, crashes and hang-ups.

use crate::support::{PtyProgram, SGTUI, User, eventually};

fn is_on_alternate_screen(terminal: &PtyProgram) -> bool {
    terminal.screen.lock().unwrap().screen().alternate_screen()
}

/// Whether the terminal reads whole lines, as it does outside raw mode.
fn is_canonical(terminal: &PtyProgram) -> bool {
    let flags = terminal.master.get_termios().unwrap().local_flags;
    format!("{flags:?}").contains("ICANON")
}

#[test]
fn a_kill_in_the_middle_of_an_apply_is_recovered() {
    let user = User::of_stand_in();
    user.inject("Authorize", "hang-after", 1);
    let mut terminal = user.in_terminal(&["edit", &user.rule_id("IKE"), "in udp 500 app", "--apply"]);
    terminal.step("", "[y/N]").step("y\n", "Sending 1 of 2");
    eventually(|| "nothing was sent".into(), || user.changes_sent().len() == 1);
    terminal.signal("KILL");
    terminal.exit_code();

    user.in_terminal(&[])
        .step("", "Run 1 was interrupted")
        .step("", "1. applied")
        .step("", "1 staged")
        .step("\x03", "1 edit still staged");
    user.ok("sgtui apply --yes");
    assert_eq!(user.changes_sent().len(), 2);
    assert_eq!(user.rules("IKE").len(), 1);
    assert!(user.rules("IKE")[0].starts_with("in udp 500 500 sg-"));
}

#[test]
fn a_hang_up_under_confirm_reverts() {
    let user = User::of_stand_in();
    let before = user.rules("");
    let mut terminal =
        user.in_terminal(&["remove", "bastion", "in ssh 0.0.0.0/0", "--apply", "--yes", "--confirm", "8s"]);
    terminal.step("", "NEW connection").step("", "Action=AuthorizeSecurityGroupIngress").step("", "Type keep");
    assert_eq!(terminal.hang_up().wait().unwrap().exit_code(), 4);
    assert_eq!(user.changes_sent().len(), 2);
    assert_eq!(user.rules(""), before);
}

#[test]
fn the_consoles_countdown_outlives_its_terminal_and_holds_no_lock() {
    let user = User::of_stand_in();
    let mut child = user.console_in_countdown().hang_up();
    user.ok("sgtui add web 'in ssh app' --apply --yes").says("Run 1 reverts in");
    assert!(child.try_wait().unwrap().is_none());
    user.ok("sgtui confirm");
    assert_eq!(child.wait().unwrap().exit_code(), 0);
    assert_eq!(user.rules("IKE").len(), 0);
}

#[test]
fn a_countdown_is_kept_by_the_word_and_reverted_by_ctrl_c_and_leaves_no_process() {
    let user = User::of_stand_in();
    for (port, keys, told, code) in [(1, "keep\n", "is kept", 0), (2, "\x03", "was reverted", 4)] {
        let rule = format!("in tcp {port} 10.9.9.9");
        let mut terminal = user.in_terminal(&["add", "vpn", &rule, "--apply", "--yes", "--confirm", "5m"]);
        assert_eq!(terminal.step("", "Type keep").step(keys, told).exit_code(), code);
        assert!(user.watchdogs().is_empty());
    }
    user.sh("sgtui confirm").exits(4).says("was reverted already");
    assert_eq!(user.rules("peer:10.9.9.9"), ["in tcp 1 1 10.9.9.9/32"]);
}

#[test]
fn the_terminal_is_restored_and_the_next_start_shows_the_cache() {
    let user = User::of_stand_in();
    user.configure("[account.111122223333]\nlabel = \"PROD\"\ncolor = \"red\"");
    let mut terminal = user.in_terminal(&["vpn"]);
    terminal.step("", "PROD").step("", &user.endpoint).step("", "overdue");
    assert_eq!(terminal.screen.lock().unwrap().screen().cell(0, 0).unwrap().bgcolor(), vt100::Color::Idx(1));
    eventually(|| "no cache".into(), || user.sh("ls .cache/sgtui/*.json").code == 0);
    terminal.signal("TERM");
    assert_eq!(terminal.exit_code(), 0);
    eventually(|| "still on the alternate screen".into(), || !is_on_alternate_screen(&terminal));
    assert!(is_canonical(&terminal));

    user.inject("any", "hang-before", 1000);
    user.in_terminal(&["vpn"]).step("", "IKE").step("", "old, refreshing").step("q", "").exit_code();
}

#[test]
fn the_console_comes_back_whole_after_ctrl_z_or_a_stop() {
    let user = User::of_stand_in();
    let mut terminal = user.program_in_terminal("bash", &["--norc", "-i"]);
    terminal.step(&format!("{SGTUI} vpn\n"), "overdue").step("\x1a", "Stopped");
    assert!(!is_on_alternate_screen(&terminal));
    terminal.step("jobs -p > pid; fg\n", "overdue").step("d", "1 staged");
    user.ok("kill -STOP $(cat pid)");
    terminal.step("", "Stopped").step("fg\n", "Inbound");
    eventually(|| "not back in raw mode".into(), || !is_canonical(&terminal));
    terminal.step("u", "taken back").step("q", "fg").step("exit\n", "").exit_code();
}

#[test]
fn ctrl_z_without_a_shell_to_return_to_changes_nothing() {
    let user = User::of_stand_in();
    let mut terminal = user.in_terminal(&["vpn"]);
    terminal.step("", "overdue").step("\x1a", "");
    // A key that comes while the terminal is being taken back is not the subject here.
    eventually(|| "it takes no keys".into(), || terminal.step("/", "").contents().contains("\n /"));
    assert_eq!(terminal.step("\x03", "").exit_code(), 0);
}

#[test]
fn a_dumb_terminal_gets_a_message() {
    let mut user = User::of_stand_in();
    user.variables.insert("TERM", "dumb".to_owned());
    assert_eq!(user.in_terminal(&[]).step("", "TERM is dumb").exit_code(), 2);
}

#[test]
fn the_c_locale_gets_ascii() {
    let mut user = User::of_stand_in();
    user.variables.insert("LANG", "C".to_owned());
    let mut terminal = user.in_terminal(&["payments-platform-prod-ledger-api"]);
    terminal.step("", "overdue").step("", "+ Groups 60 -");
    assert!(terminal.contents().is_ascii());
    terminal.step("q", "").exit_code();
}

#[test]
fn a_long_paste_without_brackets_is_kept_up_with() {
    let user = User::of_stand_in();
    let peers: String = (0..150).map(|host| format!("10.200.100.{host},")).collect();
    let mut terminal = user.in_terminal(&["vpn"]);
    terminal.step("", "overdue").step("", "111122223333").step(&format!(":add in ssh {peers}\r"), "150 staged");
    terminal.step("q", "").exit_code();
}

#[test]
fn a_commands_review_opens_with_the_dangers_and_repeats_them_above_the_question() {
    let user = User::of_stand_in();
    user.ok("sgtui add app 'in rdp 0.0.0.0/0' && sgtui remove app 'in ssh bastion'");
    let plan = user.ok("sgtui plan").out;
    let labels: Vec<_> = plan.lines().skip(1).take(4).map(|line| line.split(':').next().unwrap().trim()).collect();
    assert_eq!(labels, ["danger", "closes", "opens", "affects"]);
    assert!(plan.contains("storefront-1, storefront-2, storefront-3"), "{plan}");
    let mut terminal = user.in_terminal(&["apply"]);
    let screen = terminal.step("", "Type accept").contents();
    assert!(screen.split_once("\nPlan ").unwrap().1.contains("danger: app, rule \"in tcp 3389"), "{screen}");
    assert_eq!(terminal.step("no\n", "did not confirm").exit_code(), 3);
}

#[test]
fn the_question_on_an_isolation_follows_the_warning_about_open_connections() {
    let user = User::of_stand_in();
    let output = user.sh("sgtui isolate storefront-1 --apply --confirm 5m").exits(3).err;
    let last_lines: Vec<&str> = output.lines().rev().take(4).collect();
    for reminder in ["will be isolated", "stay open, an attacker's too", "reverts the change after 5m"] {
        assert!(last_lines.iter().any(|line| line.contains(reminder)), "no {reminder} in {last_lines:?}");
    }
}
