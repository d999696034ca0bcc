//! Where to sign in when nothing names a region. Credentials for China or GovCloud work nowhere else.

use super::Target;
use super::signin::profiles::{Profiles, variable};

/// For each of those partitions: how its ARNs begin, how its regions begin, and a region that all its accounts have.
const PARTITIONS: [(&str, &str, &str); 2] =
    [("arn:aws-cn:", "cn-", "cn-north-1"), ("arn:aws-us-gov:", "us-gov-", "us-gov-west-1")];
const COMMERCIAL_REGION: &str = "us-east-1";
const TELLING_KEYS: [&str; 5] = ["role_arn", "mfa_serial", "login_session", "sso_region", "region"];
/// Profiles may name each other in a circle.
const LONGEST_CHAIN: usize = 10;

impl Target {
    /// A region in the partition of the credentials.
    pub fn first_region(&self) -> &'static str {
        let mut hints = Vec::from_iter(variable("AWS_ROLE_ARN"));
        if let Ok(profiles) = Profiles::load() {
            hints.extend(hints_in(&profiles, self.named_profile()));
        }
        hints.iter().find_map(|hint| region_for(hint)).unwrap_or(COMMERCIAL_REGION)
    }
}

/// The ARNs and regions of a profile, and of the profiles and the SSO session that it signs in through.
fn hints_in(profiles: &Profiles, name: Option<String>) -> Vec<String> {
    let mut hints = Vec::new();
    let mut next = profiles.chosen(name.as_deref()).ok();
    for _ in 0..LONGEST_CHAIN {
        let Some(profile) = next else { break };
        hints.extend(TELLING_KEYS.iter().filter_map(|key| profile.get(key)).map(str::to_owned));
        let sso_session = profile.get("sso_session").and_then(|name| profiles.sso_sessions.get(name));
        hints.extend(sso_session.and_then(|session| session.get("sso_region")).cloned());
        next = profile.get("source_profile").and_then(|name| profiles.named(name).ok()).cloned();
    }
    hints
}

fn region_for(hint: &str) -> Option<&'static str> {
    let is_in = |(arns, regions, _): &(&str, &str, &str)| hint.starts_with(arns) || hint.starts_with(regions);
    PARTITIONS.into_iter().find(is_in).map(|(_, _, region)| region)
}
