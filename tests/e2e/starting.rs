//! A console that cannot start without a choice.

use crate::support::User;

#[test]
fn without_a_region_one_is_picked() {
    let mut user = User::of_stand_in();
    user.variables.remove("AWS_DEFAULT_REGION");
    user.in_terminal(&[]).step("", "Choose a region").step("ireland\r", "bastion").step("q", "").exit_code();
}

#[test]
fn without_a_usable_profile_one_is_picked() {
    let mut user = User::of_stand_in();
    user.variables.retain(|name, _| !name.ends_with("KEY_ID") && !name.ends_with("KEY"));
    user.save(".aws/config", "[profile work]\naws_access_key_id = AKIAMADEUP\naws_secret_access_key = made-up\n");
    for arguments in [&[][..], &["--profile", "wrok"]] {
        let mut terminal = user.in_terminal(arguments);
        terminal.step("", "Choose a profile").step("\r", "bastion").step("", " work ").step("q", "").exit_code();
    }
}

#[test]
fn with_nothing_set_up_the_demo_is_offered() {
    let mut user = User::of_stand_in();
    user.variables.retain(|name, _| !name.ends_with("KEY_ID") && !name.ends_with("KEY"));
    user.in_terminal(&[])
        .step("", "no AWS credentials")
        .step("demo\r", "DEMO")
        .step("", "bastion")
        .step("q", "")
        .exit_code();
}
