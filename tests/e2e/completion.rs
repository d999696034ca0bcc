//! Tab in bash, through the script that `completions` prints.

use crate::support::{User, eventually};

/// What bash offers for the last word of the line.
fn offered(user: &User, line: &str) -> Vec<String> {
    let script = format!(
        r#"source <(sgtui completions bash); COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _clap_complete_sgtui sgtui "${{COMP_WORDS[-1]}}"; printf '%s\n' "${{COMPREPLY[@]}}""#
    );
    user.ok(&script).out.split_whitespace().map(str::to_owned).collect()
}

fn fill_the_cache(user: &User) {
    let mut terminal = user.in_terminal(&["vpn"]);
    eventually(|| "no cache".into(), || user.sh("ls .cache/sgtui/*.json").code == 0);
    terminal.step("q", "").exit_code();
}

#[test]
fn groups_come_from_the_cache_of_the_site_on_the_line_without_a_request() {
    let user = User::of_stand_in();
    assert!(offered(&user, "sgtui add db-").is_empty());
    fill_the_cache(&user);
    // One request would use this up.
    user.inject("any", "deny", 1);
    assert_eq!(offered(&user, "sgtui add db-"), ["db-main"]);
    assert_eq!(offered(&user, "sgtui group delete staging/r"), ["staging/redis"]);
    assert_eq!(offered(&user, "sgtui --region = eu-west-1 reach app bas"), ["bastion"]);
    assert!(offered(&user, "sgtui --region us-east-1 usage db-").is_empty());
    user.sh("sgtui doctor").says("had to guess the account");
}

#[test]
fn a_name_that_a_shell_would_run_is_offered_by_its_id() {
    let user = User::of_stand_in();
    user.ok("sgtui group create 'zz;touch $(x)' --vpc prod --apply --yes");
    fill_the_cache(&user);
    assert!(offered(&user, "sgtui usage zz").is_empty());
    assert_eq!(offered(&user, "sgtui usage sg-").len(), 1);
}

#[test]
fn profiles_and_commands_are_offered() {
    let user = User::of_stand_in();
    user.save(".aws/config", "[profile prod]\ncredential_process = touch signed-in\n[profile staging]\n");
    assert_eq!(offered(&user, "sgtui --profile pr"), ["prod"]);
    assert_eq!(offered(&user, "sgtui --profile prod aud"), ["audit"]);
    user.sh("test -e signed-in").exits(1);
}
