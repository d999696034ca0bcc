//! The revert's own process, and all that can befall the one that started it.
#![cfg(target_os = "linux")]

use crate::support::{PtyProgram, SGTUI, User, eventually};

const CLOSE_SSH: [&str; 6] = ["remove", "bastion", "in ssh 0.0.0.0/0", "--apply", "--yes", "--confirm"];

fn closing_ssh(user: &User, window: &str) -> PtyProgram {
    let mut terminal = user.in_terminal(&[&CLOSE_SSH[..], &[window]].concat());
    terminal.step("", "Type keep");
    terminal
}

/// Runs no sgtui meanwhile, so that only the watchdog can have done it.
#[track_caller]
fn is_reverted_by_itself(user: &User) {
    eventually(|| format!("{:?}", user.writes()), || user.changes_sent().len() == 2 && user.watchdogs().is_empty());
    assert_eq!(user.ok("sgtui history 1 --output json").json()["status"], "reverted");
}

#[test]
fn the_revert_comes_after_the_command_is_killed_or_stopped() {
    for signal in ["KILL", "STOP"] {
        let user = User::of_stand_in();
        let mut terminal = closing_ssh(&user, "5s");
        terminal.signal(signal);
        is_reverted_by_itself(&user);
        if signal == "STOP" {
            terminal.signal("CONT");
            assert_eq!(terminal.step("", "so it was reverted").exit_code(), 4);
        }
    }
}

#[test]
fn the_revert_comes_after_ctrl_z_or_ctrl_s() {
    for key in ["\x1a", "\x13"] {
        let user = User::of_stand_in();
        let mut shell = user.program_in_terminal("bash", &["--norc", "-i"]);
        let command = format!("{SGTUI} remove bastion 'in ssh 0.0.0.0/0' --apply --yes --confirm 5s\n");
        shell.step(&command, "Sending 1 of 1").step("", "Type keep").step(key, "");
        is_reverted_by_itself(&user);
        shell.signal("KILL");
    }
}

#[test]
fn the_revert_comes_while_nobody_reads_the_commands_output() {
    let user = User::of_stand_in();
    let (reader, mut writer) = std::io::pipe().unwrap();
    let mut command = user.command(SGTUI, &[&CLOSE_SSH[..], &["5s"]].concat());
    user.inject("write", "hang-after", 1);
    user.configure("reply_timeout_seconds = 1");
    let mut child = command.stdout(std::process::Stdio::null()).stderr(writer.try_clone().unwrap()).spawn().unwrap();
    // The pipe fills up while the command waits for its reply, so it is stuck before its run has ended.
    eventually(|| "nothing was sent".into(), || user.changes_sent().len() == 1);
    std::thread::spawn(move || std::io::copy(&mut std::io::repeat(b'x'), &mut writer));
    is_reverted_by_itself(&user);
    drop(reader);
    assert_eq!(child.wait().unwrap().code(), Some(4));
}

#[test]
fn the_revert_comes_after_the_console_has_crashed() {
    let user = User::of_stand_in();
    let terminal = user.console_in_countdown();
    terminal.signal("KILL");
    user.ok("sgtui history").says("Run 1 reverts in");
    // Its shortest countdown is a minute, so the watchdog is asked to end, as at a shutdown.
    user.ok(&format!("kill -TERM {}", user.watchdogs()[0]));
    is_reverted_by_itself(&user);
}

#[test]
fn the_watchdog_has_the_credentials_in_memory_alone() {
    let user = User::of_stand_in();
    user.save(
        "helper",
        r#"rm helper; echo '{"Version": 1, "AccessKeyId": "AKIAONCE", "SecretAccessKey": "only-once"}'"#,
    );
    user.save(".aws/config", "[profile once]\ncredential_process = sh helper");
    let line = "(sgtui --profile once remove bastion 'in ssh 0.0.0.0/0' --apply --yes --confirm 5s; echo $? >code) >/dev/null 2>&1 &";
    user.ok(line);
    eventually(|| "no watchdog".into(), || !user.watchdogs().is_empty());
    user.sh(&format!("grep -rq only-once . /proc/{0}/cmdline /proc/{0}/environ", user.watchdogs()[0])).exits(1);
    is_reverted_by_itself(&user);
}

#[test]
fn a_revert_outlasts_expired_credentials_and_cannot_be_kept_meanwhile() {
    let user = User::of_stand_in();
    let mut terminal = closing_ssh(&user, "5s");
    user.inject("Authorize", "expire-credentials", 1000);
    terminal.step("", "has not worked yet");
    user.sh("sgtui confirm").exits(4).says("its revert has begun");
    user.clear_faults();
    assert_eq!(terminal.step("", "so it was reverted").exit_code(), 4);
    assert_eq!(user.rules("group:bastion is:world dir:in").len(), 1);
}

#[test]
fn a_revert_waits_for_as_long_as_no_journal_can_be_written() {
    let user = User::of_stand_in();
    let mut terminal = closing_ssh(&user, "5s");
    let limit = |bytes: &str| user.ok(&format!("prlimit --pid {} --fsize={bytes}:unlimited", user.watchdogs()[0]));
    limit("1");
    terminal.step("", "Reverting");
    assert_eq!(user.changes_sent().len(), 1);
    limit("unlimited");
    is_reverted_by_itself(&user);
}

#[test]
fn a_run_whose_watchdog_has_died_is_named_and_can_be_reverted() {
    let user = User::of_stand_in();
    let mut terminal = closing_ssh(&user, "5m");
    terminal.signal("KILL");
    terminal.exit_code();
    user.ok(&format!("kill -KILL {}", user.watchdogs()[0]));
    eventually(|| "no offer".into(), || user.ok("sgtui history").err.contains("will NOT revert by itself"));
    user.sh("sgtui --read-only confirm --revert").exits(3);
    user.ok("sgtui confirm --revert").says("was reverted");
    is_reverted_by_itself(&user);
}

#[test]
fn after_a_restart_expire_sends_the_overdue_revert() {
    let user = User::of_stand_in();
    let mut terminal = closing_ssh(&user, "5s");
    terminal.signal("KILL");
    terminal.exit_code();
    user.ok(&format!("kill -KILL {} && sleep 5", user.watchdogs()[0]));
    assert_eq!(user.changes_sent().len(), 1);
    user.ok("sgtui expire --yes").says("Run 1 was not kept, so it was reverted");
    assert_eq!(user.rules("group:bastion is:world dir:in").len(), 1);
}

const IN_TWO_MINUTES: &str = "$(date -u -d '2 minutes' +%FT%TZ)";

#[test]
fn confirm_is_refused_if_the_credentials_in_the_environment_end_sooner() {
    let user = User::of_stand_in();
    let close_ssh = "sgtui remove bastion 'in ssh 0.0.0.0/0' --apply --yes";
    user.sh(&format!("AWS_CREDENTIAL_EXPIRATION={IN_TWO_MINUTES} {close_ssh} --confirm 5m"))
        .exits(3)
        .says("before the run could be reverted");
    assert!(user.writes().is_empty());
    user.ok("sgtui plan --exit-code");
    user.ok(&format!("AWS_CREDENTIAL_EXPIRATION={IN_TWO_MINUTES} {close_ssh}"));
}

#[test]
fn confirm_is_refused_if_a_helper_has_only_credentials_that_end_sooner() {
    let user = User::of_stand_in();
    let keys = r#"{"Version": 1, "AccessKeyId": "AKIASHORT", "SecretAccessKey": "made-up", "Expiration": "END"}"#;
    user.save("keys.json", keys);
    user.save(".aws/config", "[profile short]\ncredential_process = cat keys.json");
    user.ok(&format!("sed -i s/END/{IN_TWO_MINUTES}/ keys.json"));
    user.sh("sgtui --profile short remove bastion 'in ssh 0.0.0.0/0' --apply --yes --confirm 5m")
        .exits(3)
        .says("before the run could be reverted");
    assert!(user.writes().is_empty());
}

#[test]
fn a_rules_file_that_a_revert_would_undo_in_part_sends_the_rest_and_exits_with_4() {
    let user = User::of_stand_in();
    let mut waiting =
        user.in_terminal(&["add", "web", "in tcp 8443 10.1.0.0/16", "--apply", "--yes", "--confirm", "5m"]);
    waiting.step("", "Type keep");
    user.save(
        "rules.csv",
        "group,direction,protocol,ports,peer\nweb,in,tcp,8443,10.1.0.0/16\nweb,in,tcp,8444,10.1.0.0/16\n",
    );

    user.sh("sgtui apply -f rules.csv --yes")
        .exits(4)
        .says("in tcp 8443 10.1.0.0/16 is already as you want, but only because of run 1");
    assert_eq!(user.rules("group:web port:8444 peer:10.1.0.0/16").len(), 1);
    user.sh("sgtui plan -f rules.csv --exit-code").exits(5);

    user.ok("sgtui confirm 1");
    user.ok("sgtui apply -f rules.csv --yes");
}

#[test]
fn a_follow_that_a_revert_would_undo_exits_with_4() {
    let user = User::of_stand_in();
    let source = user.save("ranges.txt", "10.1.0.0/16\n");
    let source = source.to_str().unwrap();
    let mut waiting =
        user.in_terminal(&["follow", "web", "in tcp 8443", source, "--apply", "--yes", "--confirm", "5m"]);
    waiting.step("", "Type keep");
    user.sh("sgtui follow web 'in tcp 8443' ranges.txt --apply --yes").exits(4).says("only because of run 1");
    user.ok("sgtui confirm 1");
}

#[test]
fn an_undo_that_only_a_waiting_run_has_done_exits_with_4() {
    let user = User::of_stand_in();
    user.ok("sgtui add web 'in tcp 8443 10.1.0.0/16' --apply --yes");
    let removal = ["remove", "web", "in tcp 8443 10.1.0.0/16", "--apply", "--yes", "--confirm", "5m"];
    let mut waiting = user.in_terminal(&removal);
    waiting.step("", "Type keep");
    user.sh("sgtui undo 1 --apply --yes").exits(4).says("will be reverted unless you keep it");
    user.ok("sgtui confirm 2");
}

#[test]
fn a_confirm_without_the_flags_of_the_waiting_run_does_not_report_an_older_run_as_kept() {
    let user = User::of_stand_in();
    user.leave_waiting("sgtui add app 'in tcp 81 10.1.1.1'", "");
    user.ok("sgtui confirm");

    let elsewhere = "--region us-east-1";
    user.leave_waiting("sgtui add default 'in tcp 81 10.1.1.1'", elsewhere);
    for command in ["sgtui confirm", "sgtui confirm 1", "sgtui confirm --revert"] {
        user.sh(command).exits(3).says("run 1 waits to be kept in");
    }
    user.ok(&format!("sgtui confirm {elsewhere}")).says("Run 1 is kept");
}

#[test]
fn a_confirm_that_could_mean_the_runs_of_two_regions_keeps_neither() {
    let user = User::of_stand_in();
    user.leave_waiting("sgtui add app 'in tcp 81 10.1.1.1'", "");
    user.leave_waiting("sgtui add db-replica 'in tcp 81 10.1.1.1'", "--org oncall --all-regions");
    user.sh("sgtui confirm --org oncall").exits(3).says("us-east-1");
    user.sh("sgtui confirm 1").exits(3).says("run confirm 1 --region eu-west-1");
    user.sh("sgtui confirm --revert").exits(3).says("run confirm 1 --revert --region eu-west-1");
    user.ok("sgtui confirm 1 --region eu-west-1");
    user.ok("sgtui confirm 1 --region us-east-1");
}

#[test]
fn a_bare_confirm_after_the_newest_run_is_kept_does_not_keep_an_older_run() {
    let user = User::of_stand_in();
    user.leave_waiting("sgtui add app 'in tcp 81 10.1.1.1'", "");
    user.leave_waiting("sgtui add app 'in tcp 82 10.1.1.1'", "");
    user.ok("sgtui confirm 2");
    user.sh("sgtui confirm").exits(3).says("run 2 is already kept").says("An older run, 1, still waits");
    user.ok("sgtui confirm 1");
}

#[test]
fn keeping_a_run_that_was_undone_says_that_its_change_is_gone() {
    let user = User::of_stand_in();
    user.leave_waiting("sgtui add app 'in tcp 81 10.1.1.1'", "");
    user.ok("sgtui undo 1 --apply --yes");
    user.sh("sgtui confirm 1").exits(4).says("was undone by run 2");
}
