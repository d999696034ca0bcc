//! Config files, each with the key that it leads to. The AWS CLI is held to the same table.

use super::KeylessUser;

const BASE: &str = "[profile base]\naws_access_key_id = BASE\naws_secret_access_key = s\n";
const SESSION: &str = "[sso-session corp]\nsso_start_url = https://corp.example/start\nsso_region = eu-west-1\n";
const KEYS: &str = "AWS_ACCESS_KEY_ID=ENV AWS_SECRET_ACCESS_KEY=s";
const FLAG: &str = "%% --profile p";

struct Case {
    /// `~/.aws/config` and, after a line of dashes, `~/.aws/credentials`. `ROLE/` is short for a role's ARN.
    files: &'static str,
    /// `%%` is the command.
    line: &'static str,
    /// The key, or what sgtui's error names.
    expected: Result<&'static str, &'static str>,
}

const fn case(files: &'static str, line: &'static str, expected: Result<&'static str, &'static str>) -> Case {
    Case { files, line, expected }
}

#[rustfmt::skip]
const CASES: &[Case] = &[
    case("", "%%", Ok("CONTAINER")),
    case("[profile p]\nregion = eu-west-1", FLAG, Ok("CONTAINER")),
    case("", "KEYS %% --profile base", Ok("BASE")),
    case("", "KEYS AWS_PROFILE=base %%", Ok("ENV")),
    case("", "AWS_DEFAULT_PROFILE=base %%", Ok("BASE")),
    case("", "AWS_ACCESS_KEY_ID=ENV %%", Err("AWS_SECRET_ACCESS_KEY")),
    case("", "%% --profile bsae", Err("did you mean base?")),
    case("", "KEYS AWS_PROFILE=nosuch %%", Err("no AWS profile nosuch")),
    case("---\n[default]\naws_access_key_id=FILE\naws_secret_access_key=s", "%%", Ok("FILE")),
    case("[profile p]\n  aws_access_key_id = INDENTED\n  aws_secret_access_key = s", FLAG, Ok("INDENTED")),
    case("[profile p] # note\r\n; more\r\nAWS_Access_Key_ID: COLON\r\naws_secret_access_key: s\r\ns3 =\r\n  a = b", FLAG, Ok("COLON")),
    case("[profile \"my prod\"]\ncredential_process = ./helper SPACED", "%% --profile 'my prod'", Ok("SPACED")),
    case("[DEFAULT]\nsource_profile = base\n[profile p]\nrole_arn = ROLE/A", FLAG, Ok("A.BASE")),
    case("[profile base]\nregion = eu-west-1", "%% --profile base", Err("config:7: [profile base] is there twice")),
    case("[profile p]\naws_access_key_id = HALF", FLAG, Err("no aws_secret_access_key")),
    // Keys in the credentials file come before a helper, and those in the config after it.
    case("[profile p]\ncredential_process = ./helper HELPER\n---\n[p]\naws_access_key_id=FILE\naws_secret_access_key=s", FLAG, Ok("FILE")),
    case("[profile p]\ncredential_process = ./helper HELPER\naws_access_key_id=CONFIG\naws_secret_access_key=s", FLAG, Ok("HELPER")),
    case("[profile p]\ncredential_process = ./helper \"$HOME\"", FLAG, Ok("$HOME")),
    case("[profile p]\ncredential_process = false", FLAG, Err("credential_process of profile p")),
    case("[profile p]\ncredential_process = echo {}", FLAG, Err("Version 1")),
    case("[profile p]\nrole_arn = ROLE/A\nsource_profile = base\nexternal_id = xx\nrole_session_name = ann\nduration_seconds = 7200", FLAG, Ok("A.BASE.ann.xx.7200")),
    case("[profile p]\nrole_arn = ROLE/B\nsource_profile = q\n[profile q]\nrole_arn = ROLE/A\nsource_profile = base", FLAG, Ok("B.A.BASE")),
    case("[profile p]\nrole_arn = ROLE/A\nsource_profile = p\n---\n[p]\naws_access_key_id=OWN\naws_secret_access_key=s", FLAG, Ok("A.OWN")),
    case("[profile p]\nrole_arn = ROLE/B\nsource_profile = q\n[profile q]\nrole_arn = ROLE/A\nsource_profile = base\naws_access_key_id=Q\naws_secret_access_key=s", FLAG, Ok("B.Q")),
    case("[profile p]\nrole_arn = ROLE/A\ncredential_source = Environment", "KEYS %% --profile p", Ok("A.ENV")),
    case("[profile p]\nrole_arn = ROLE/A\ncredential_source = EcsContainer", FLAG, Ok("A.CONTAINER")),
    case("[profile p]\nrole_arn = ROLE/A\ncredential_source = Environment", FLAG, Err("profile p")),
    case("[profile p]\nrole_arn = ROLE/A\nsource_profile = bsae", FLAG, Err("source_profile of p: there is no AWS profile bsae")),
    case("[profile p]\nrole_arn = ROLE/A\nsource_profile = bsae", "AWS_PROFILE=p %%", Err("no AWS profile bsae")),
    case("[profile p]\nrole_arn = ROLE/A\nsource_profile = q\n[profile q]\nregion = eu-west-1", FLAG, Err("has no credentials")),
    case("[profile p]\nrole_arn = ROLE/A\nsource_profile = q\n[profile q]\nrole_arn = ROLE/B\nsource_profile = p", FLAG, Err("form a loop")),
    case("[profile p]\nrole_arn = ROLE/A", FLAG, Err("neither source_profile")),
    case("[profile p]\nrole_arn = ROLE/Guarded\nsource_profile = base", FLAG, Err("STS denied AssumeRole")),
    case("[profile p]\nrole_arn = ROLE/A\nweb_identity_token_file = token", FLAG, Ok("A.webtoken")),
    case("", "AWS_WEB_IDENTITY_TOKEN_FILE=token AWS_ROLE_ARN=ROLE/A AWS_PROFILE=base %%", Ok("A.webtoken")),
    case("", "AWS_WEB_IDENTITY_TOKEN_FILE=token AWS_ROLE_ARN=ROLE/A %% --profile base", Ok("BASE")),
    case("[profile p]\nsso_session = corp\nsso_account_id = 111122223333\nsso_role_name = Admin", FLAG, Ok("SSO.Admin.bearer")),
    case("[profile p]\nsso_session = corp\nsso_region = eu-west-1\nsso_account_id = 111122223333\nsso_role_name = Admin", FLAG, Ok("SSO.Admin.bearer")),
    case("[profile p]\nsso_session = corp\nsso_region = us-east-1\nsso_account_id = 111122223333\nsso_role_name = Admin", FLAG, Err("different values for sso_region")),
    case("[profile p]\nsso_start_url = https://corp.example/start\nsso_region = eu-west-1\nsso_account_id = 111122223333\nsso_role_name = Old", FLAG, Ok("SSO.Old.bearer")),
    case("[profile p]\nsso_account_id = 111122223333\nsso_role_name = Admin", FLAG, Err("has no sso_start_url")),
    case("[profile p]\ncredential_process = ./helper #HASH", FLAG, Ok("#HASH")),
    case("[profile p]\nrole_arn =\nsource_profile = p\naws_access_key_id=OWN\naws_secret_access_key=s", FLAG, Err("role_arn of profile p is empty")),
    case("[profiles p]\nrole_arn = ROLE/A\nsource_profile = base", FLAG, Ok("A.BASE")),
    case("[ default ]\nrole_arn = ROLE/A\nsource_profile = base", "%%", Ok("CONTAINER")),
    case("[p]\nregion = eu-west-1", FLAG, Err("must be [profile p]")),
    case("", "D=.aws AWS_CONFIG_FILE='${HOME}/$D/config' %% --profile base", Ok("BASE")),
    case("---\n[Credentials]\naws_access_key_id=BOTO\naws_secret_access_key=s", "mv ~/.aws/credentials ~/.boto && %%", Ok("BOTO")),
    // As Granted and aws-vault write them.
    case("[profile p]\ngranted_sso_start_url = https://corp.example/start\ngranted_sso_role_name = Admin\ncommon_fate_generated_from = aws-sso\ncredential_process = ./helper GRANTED --profile p", FLAG, Ok("GRANTED")),
    case("[profile p]\nsso_session = corp\ncredential_process = ./helper GRANTED", FLAG, Ok("GRANTED")),
    case("[profile p]\nrole_arn = ROLE/A\nsource_profile = q\n[profile q]\nmfa_serial = arn:aws:iam::1:mfa/ann\ncredential_process = ./helper VAULT --format=json q", FLAG, Ok("A.VAULT")),
];

/// The one key that the command's requests bore, or what it said.
fn outcome(case: &Case, command: &str) -> Result<String, String> {
    let expand = |text: &str| text.replace("ROLE/", "arn:aws:iam::111122223333:role/");
    let (config, credentials) = case.files.split_once("---\n").unwrap_or((case.files, ""));
    let visitor = KeylessUser::with_config(&expand(&format!("{BASE}{SESSION}{config}")));
    visitor.user.save(".aws/credentials", credentials);
    visitor.user.save("token", "webtoken");
    let token = r#"{"accessToken": "bearer", "expiresAt": "2999-01-01T00:00:00Z"}"#;
    // Named by the SHA-1 of the session's name, or of the start URL.
    for name in ["ee0bfd2552fbd840c02cc48b6e823320543c450f", "f7c9b39d0b4c7a7d82c79307585f77e1c5e74378"] {
        visitor.user.save(&format!(".aws/sso/cache/{name}.json"), token);
    }
    let ran = visitor.user.sh(&expand(case.line).replace("KEYS", KEYS).replace("%%", command));
    let mut used = visitor.gate.state().used.clone();
    used.dedup();
    match (ran.code, &used[..]) {
        (0, [key]) => Ok(key.clone()),
        (1.., []) => Err(ran.err),
        _ => panic!("{}: exit {} with {used:?}: {}", case.files, ran.code, ran.err),
    }
}

#[test]
fn each_profile_leads_to_its_identity_or_to_an_error_that_names_the_cause() {
    for case in CASES {
        match (outcome(case, "sgtui groups"), case.expected) {
            (Ok(key), Ok(expected)) if key == expected => {}
            (Err(said), Err(expected)) if said.contains(expected) => {}
            (found, expected) => panic!("{}\n{}\n{found:?}, not {expected:?}", case.files, case.line),
        }
    }
}

#[test]
#[ignore = "needs the AWS CLI: run tests/run"]
fn the_aws_cli_comes_to_the_same_identities() {
    for case in CASES {
        let found = outcome(case, "aws sts get-caller-identity");
        assert_eq!(found.as_deref().ok(), case.expected.ok(), "{}\n{}\n{found:?}", case.files, case.line);
    }
}

/// Here the AWS CLI does go on to the machine's role.
#[test]
fn half_a_profile_never_becomes_the_machines_role() {
    for (files, cause) in [
        ("[profile p]\nrole_arm = ROLE/A", "did you mean role_arn?"),
        ("[profile p]\nsource_profile = base", "has source_profile"),
        ("[profile p]\nsso_session = corp", "has sso_session"),
    ] {
        let message = outcome(&case(files, FLAG, Err(cause)), "sgtui groups").unwrap_err();
        assert!(message.contains(cause), "{files}");
    }
}
