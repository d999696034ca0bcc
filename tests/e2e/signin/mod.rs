//! Signing in: MFA, helpers that prompt, sessions that lapse, and the clock.

mod gate;
mod profiles;

use gate::{CODE, CredentialProxy, SECRET};

use crate::support::User;

const GUARDED: &str = "[profile base]\naws_access_key_id = BASE\naws_secret_access_key = s\n\
    [profile p]\nsource_profile = base\nrole_arn = arn:aws:iam::111122223333:role/Guarded\n\
    mfa_serial = arn:aws:iam::444455556666:mfa/ann\n";
const HELPER: &str = r#"#!/bin/sh
echo ran >>"$HOME/runs"
key=$1
if [ "$key" = ask ]; then printf 'Passphrase: ' >&2 && read -r key; fi
printf '{"Version": 1, "AccessKeyId": "%s", "SecretAccessKey": "s"}' "$key"
"#;

/// A user with no keys in the environment, in a container whose role a broken profile could fall through to.
struct KeylessUser {
    user: User,
    gate: CredentialProxy,
}

impl KeylessUser {
    fn with_config(config: &str) -> Self {
        let mut user = User::of_stand_in();
        let gate = CredentialProxy::before(&user.endpoint);
        user.variables.retain(|name, _| !name.contains("_KEY"));
        user.variables.insert("AWS_ENDPOINT_URL", gate.url.clone());
        user.variables.insert("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{}/container", gate.url));
        user.save(".aws/config", config);
        user.save("helper", HELPER);
        user.ok("chmod +x helper");
        Self { user, gate }
    }

    /// Runs sgtui with the profile `p`, answers its question for the MFA code, and waits for the text `then`.
    fn type_the_code(&self, arguments: &[&str], then: &str) -> crate::support::PtyProgram {
        let mut terminal = self.user.in_terminal(&[&["--profile", "p"], arguments].concat());
        terminal.step("", "MFA code").step(&format!("{CODE}\r"), then);
        terminal
    }
}

#[test]
fn a_code_is_asked_once_for_every_region_and_not_again_while_the_session_lasts() {
    let visitor = KeylessUser::with_config(GUARDED);
    assert_eq!(visitor.type_the_code(&["groups", "--all-regions", "db-replica"], "us-east-1").exit_code(), 0);
    visitor.user.ok("sgtui --profile p groups");
    assert_eq!(visitor.gate.state().issued, 1);
}

#[test]
fn without_a_terminal_or_a_session_the_error_names_mfa() {
    let visitor = KeylessUser::with_config(GUARDED);
    visitor.user.sh("sgtui --profile p groups").exits(1).says("profile p needs an MFA code");
    assert!(visitor.gate.state().used.is_empty());
}

#[test]
fn a_wrong_code_is_not_asked_for_again_by_each_request() {
    let visitor = KeylessUser::with_config(GUARDED);
    let mut terminal = visitor.user.in_terminal(&["--profile", "p", "audit"]);
    terminal.step("", "MFA code").step("12\r", "six digits").step("000000\r", "STS denied AssumeRole");
    assert_eq!(terminal.exit_code(), 1);
}

#[test]
#[ignore = "needs the AWS CLI: run tests/run"]
fn either_program_uses_the_session_that_the_other_cached() {
    let config = format!("{GUARDED}duration_seconds = 3600\nexternal_id = xx\nrole_session_name = ann");
    let visitor = KeylessUser::with_config(&config);
    visitor.type_the_code(&["groups", "vpn"], "NAME").exit_code();
    visitor.user.ok("aws --profile p sts get-caller-identity && stat -c %a .aws/cli/cache/*.json").says("600");
    visitor.user.ok("rm .aws/cli/cache/*.json");
    let mut cli = visitor.user.program_in_terminal("aws", &["--profile", "p", "sts", "get-caller-identity"]);
    cli.step("", "MFA code").step(&format!("{CODE}\r"), "111122223333").exit_code();
    visitor.user.ok("sgtui --profile p groups");
    assert_eq!(visitor.gate.state().issued, 2);
}

#[test]
fn the_console_asks_in_a_dialog_and_again_when_the_session_lapses_in_an_apply() {
    let visitor = KeylessUser::with_config(GUARDED);
    let mut terminal = visitor.type_the_code(&["vpn", "--log-file", "log"], "overdue");
    terminal.step("", "sgr-").step("dc", "Payloads").step("\r", "Send this?");
    visitor.gate.state().lapsed = 1;
    terminal.step("y", "MFA code").step(&format!("{CODE}\r"), "Run 1: applied").step("\x03", "").exit_code();
    assert_eq!(visitor.gate.state().issued, 2);
    visitor.user.ok("grep -c AssumeRole log").says("2");
    visitor.user.sh(&format!("grep -rwE '{CODE}|{SECRET}' log .local .cache")).exits(1);
}

#[test]
fn a_declined_code_leaves_the_console_ready_to_ask_again() {
    let visitor = KeylessUser::with_config(GUARDED);
    let mut terminal = visitor.user.in_terminal(&["--profile", "p", "vpn"]);
    terminal.step("", "MFA code:").step("\x1b", "none was given").step("R", "MFA code:");
    terminal.step(&format!("{CODE}\r"), "IKE").step("\x03", "").exit_code();
}

#[test]
fn nothing_is_sent_under_confirm_if_the_mfa_session_would_end_before_the_revert() {
    let visitor = KeylessUser::with_config(GUARDED);
    visitor.type_the_code(&["groups", "vpn"], "NAME").exit_code();
    let arguments = ["add", "vpn", "in ssh app", "--apply", "--yes", "--confirm", "2h"];
    assert_eq!(visitor.type_the_code(&arguments, "MFA session ends").exit_code(), 1);
    assert!(visitor.user.writes().is_empty());
}

#[test]
fn a_revert_goes_on_with_the_mfa_session_and_asks_nobody() {
    let visitor = KeylessUser::with_config(&format!("{GUARDED}duration_seconds = 900"));
    let arguments = ["add", "vpn", "in ssh app", "--apply", "--yes", "--confirm", "1s"];
    assert_eq!(visitor.type_the_code(&arguments, "was reverted").exit_code(), 4);
    assert_eq!(visitor.user.changes_sent().len(), 2);
    assert_eq!(visitor.gate.state().issued, 1);
}

#[test]
fn a_session_is_renewed_before_it_expires() {
    let visitor =
        KeylessUser::with_config("[default]\nrole_arn = arn:aws:iam::1:role/A\ncredential_source = EcsContainer");
    visitor.gate.state().session_seconds = Some(4);
    let mut terminal = visitor.user.in_terminal(&["add", "vpn", "in ssh app", "--apply"]);
    terminal.step("", "[y/N]");
    let before = visitor.gate.state().issued;
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(terminal.step("y\r", "Run 1: applied").exit_code(), 0);
    assert!(visitor.gate.state().issued > before);
}

#[test]
fn a_helper_that_prompts_gets_the_terminal_from_a_command_and_from_the_console() {
    for (arguments, then) in [(&["groups", "vpn"][..], "NAME"), (&["vpn"], "overdue")] {
        let visitor = KeylessUser::with_config("[default]\ncredential_process = ./helper ask");
        let mut terminal = visitor.user.in_terminal(arguments);
        terminal.step("", "Passphrase:").step("dq:typed\r", then);
        let is_console = arguments.len() == 1;
        if is_console {
            terminal.step("q", "");
        }
        assert_eq!(terminal.exit_code(), 0);
        assert!(visitor.gate.state().used.iter().all(|key| key == "dq:typed"));
    }
}

#[test]
fn ctrl_c_at_a_helpers_hidden_prompt_leaves_the_terminal_echoing() {
    let visitor = KeylessUser::with_config("[default]\ncredential_process = sh -c 'stty -echo; ./helper ask'");
    let script = r#"trap : INT; "$0"; stty -a | grep -q ' echo ' && echo echoing"#;
    let mut terminal = visitor.user.program_in_terminal("bash", &["-c", script, crate::support::SGTUI]);
    terminal.step("", "Passphrase:").step("\x03", "echoing");
}

#[test]
fn a_helper_runs_once_for_all_regions() {
    let visitor = KeylessUser::with_config("[default]\ncredential_process = ./helper KEY");
    visitor.user.ok("sgtui list --all-regions").says("us-east-1");
    assert_eq!(visitor.user.ok("cat runs").out, "ran\n");
}

#[test]
fn a_wrong_clock_is_named() {
    let visitor = KeylessUser::with_config("[default]\naws_access_key_id = K\naws_secret_access_key = s");
    visitor.gate.state().minutes_ahead = 20;
    visitor.user.sh("sgtui list").exits(1).says("clock is 20 minutes behind");
}

#[test]
fn the_endpoint_flag_has_no_say_in_assuming_a_role() {
    let visitor =
        KeylessUser::with_config("[default]\nrole_arn = arn:aws:iam::1:role/A\ncredential_source = EcsContainer");
    visitor.user.ok(&format!("sgtui groups --endpoint-url {}", visitor.user.endpoint));
    let state = visitor.gate.state();
    assert_eq!(state.issued, 2);
    assert_eq!(state.used.len(), 0);
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn the_profiles_ca_bundle_is_trusted() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let user = User::at(&format!("https://127.0.0.1:{port}"), "eu-west-1");
    user.ok("openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=test \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE");
    user.save(".aws/config", "[profile trusting]\nca_bundle = ~/ca.pem");
    let mut server =
        user.program_in_terminal("moto_server", &["-H", "127.0.0.1", "-p", &port, "-c", "ca.pem", "-k", "key.pem"]);
    server.step("", "Running on");
    let without = user.sh("sgtui groups");
    let with = user.sh("AWS_PROFILE=trusting sgtui groups");
    server.child.kill().unwrap();
    without.exits(1).says("certificate");
    with.exits(0).says("default");
}

#[test]
fn a_role_in_the_organisation_gets_the_configured_session_name_or_else_the_users() {
    let role = "[profile base]\naws_access_key_id = BASE\naws_secret_access_key = made-up\n\
        [profile p]\nrole_arn = arn:aws:iam::111122223333:role/A\nsource_profile = base\n";
    // The stand-in calls every caller's session demo.
    for (setting, name) in [("role_session_name = ann", ".ann"), ("", ".demo")] {
        let visitor = KeylessUser::with_config(&format!("{role}{setting}"));
        visitor.user.sh("sgtui --profile p --org oncall groups");
        let used = visitor.gate.state().used.clone();
        assert!(used.iter().any(|key| key.starts_with("oncall.") && key.ends_with(name)), "{used:?}");
    }
}
