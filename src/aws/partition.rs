//! Where to sign in when nothing names a region. Credentials for China or GovCloud work nowhere else.

use super::ConnectOptions;
use super::signin::profiles::{Profiles, variable};

struct Partition {
    arn_prefix: &'static str,
    region_prefix: &'static str,
    /// A region that every account of the partition has.
    default_region: &'static str,
}

const PARTITIONS: [Partition; 2] = [
    Partition { arn_prefix: "arn:aws-cn:", region_prefix: "cn-", default_region: "cn-north-1" },
    Partition { arn_prefix: "arn:aws-us-gov:", region_prefix: "us-gov-", default_region: "us-gov-west-1" },
];
const COMMERCIAL_REGION: &str = "us-east-1";
/// The settings of a profile that hold an ARN or a region.
const HINT_KEYS: [&str; 5] = ["role_arn", "mfa_serial", "login_session", "sso_region", "region"];
/// Profiles may name each other in a circle.
const LONGEST_CHAIN: usize = 10;

impl ConnectOptions {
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
        hints.extend(HINT_KEYS.iter().filter_map(|key| profile.get(key)).map(str::to_owned));
        let sso_session = profile.get("sso_session").and_then(|name| profiles.sso_sessions.get(name));
        hints.extend(sso_session.and_then(|session| session.get("sso_region")).cloned());
        next = profile.get("source_profile").and_then(|name| profiles.named(name).ok()).cloned();
    }
    hints
}

fn region_for(hint: &str) -> Option<&'static str> {
    let partition = PARTITIONS
        .iter()
        .find(|partition| hint.starts_with(partition.arn_prefix) || hint.starts_with(partition.region_prefix))?;
    Some(partition.default_region)
}
