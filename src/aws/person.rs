//! The person behind a caller, for role sessions and for the notes that colleagues read.

/// How the session names start that SDKs, sgtui and EC2 make up.
const MADE_UP: [&str; 7] = ["botocore-session-", "aws-", "AWSCLI-", "assume-role-", "web-identity-", "sgtui-", "i-0"];
const LONGEST_SESSION_NAME: usize = 64;

/// The name that the user logs in to this machine with.
pub fn local_user() -> Option<String> {
    ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok().filter(|user| !user.is_empty()))
}

/// The name of the IAM user or of the role session in a caller's ARN, unless a program made that up.
pub fn person_in(arn: &str) -> Option<&str> {
    let (_, name) = arn.rsplit_once('/')?;
    let is_made_up =
        MADE_UP.iter().any(|start| name.starts_with(start)) || name.bytes().all(|byte| byte.is_ascii_digit());
    if is_made_up { None } else { Some(name) }
}

/// The name as STS takes it for a role session, if it is long enough for that.
pub(super) fn as_session_name(name: &str) -> Option<String> {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || "_+=,.@-".contains(character);
    let allowed = name.chars().map(|character| if is_allowed(character) { character } else { '-' });
    let session_name: String = allowed.take(LONGEST_SESSION_NAME).collect();
    (session_name.len() >= 2).then_some(session_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_a_program_made_up_is_no_person() {
        let person = |resource: &str| person_in(&format!("arn:aws:sts::111122223333:{resource}")).map(str::to_owned);
        assert_eq!(person("assumed-role/Admin/dana@example.com").as_deref(), Some("dana@example.com"));
        assert_eq!(person("user/ops/dana").as_deref(), Some("dana"));
        for resource in ["assumed-role/Admin/botocore-session-1798", "assumed-role/Admin/1798699506", "root"] {
            assert_eq!(person(resource), None);
        }
    }

    #[test]
    fn a_session_name_has_only_what_sts_allows() {
        assert_eq!(as_session_name(r"CORP\dana m").as_deref(), Some("CORP-dana-m"));
        assert_eq!(as_session_name("d"), None);
    }
}
