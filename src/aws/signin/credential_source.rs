//! Where the credentials come from. There is one answer, chosen as the AWS CLI chooses it, and no fallback.

use std::fmt;

use super::ini::IniSection;
use super::profiles::{Profile, Profiles, sections, variable};
use crate::aws::Keys;
use crate::model::{Problem, refuse};

/// A profile with one of these keys, or a misspelling of one, is meant to have credentials of its own. It must not fall
/// back on the machine's.
const IDENTITY_KEYS: [&str; 14] = [
    "aws_access_key_id",
    "aws_secret_access_key",
    "role_arn",
    "source_profile",
    "include_profile",
    "credential_source",
    "credential_process",
    "mfa_serial",
    "sso_session",
    "sso_start_url",
    "sso_account_id",
    "sso_role_name",
    "granted_sso_start_url",
    "login_session",
];

/// A source of credentials, with the settings that it needs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CredentialSource {
    /// With the profile that holds them, unless the environment does.
    Keys(Keys, Option<String>),
    Role(Box<RoleSettings>),
    /// A role in another account of the organisation.
    Member {
        name: String,
        arn: String,
        source: Box<CredentialSource>,
        /// The name that AWS has for whoever signed in to the source.
        person: Option<String>,
    },
    WebIdentity {
        role: String,
        token_file: String,
        session_name: Option<String>,
    },
    Sso(Sso),
    Login {
        profile: String,
        session: String,
    },
    Helper {
        profile: String,
        command: String,
    },
    Container,
    Instance,
}

/// A role that a profile assumes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RoleSettings {
    pub profile: String,
    pub arn: String,
    pub source: CredentialSource,
    pub external_id: Option<String>,
    pub session_name: Option<String>,
    pub mfa_device: Option<String>,
    pub seconds: Option<i32>,
}

/// The IAM Identity Center settings of a profile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sso {
    pub profile: String,
    pub session: Option<String>,
    pub start_url: String,
    pub region: String,
    pub account: String,
    pub role: String,
}

fn keys(get: impl Fn(&str) -> Option<String>, profile: Option<&Profile>) -> Result<Option<CredentialSource>, Problem> {
    let Some(id) = get("aws_access_key_id") else { return Ok(None) };
    let Some(secret) = get("aws_secret_access_key") else {
        match profile {
            Some(profile) => refuse!("profile {} has aws_access_key_id but no aws_secret_access_key", profile.name),
            None => refuse!("AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not"),
        }
    };
    let token = get("aws_security_token").or_else(|| get("aws_session_token"));
    Ok(Some(CredentialSource::Keys(Keys { id, secret, token }, profile.map(|profile| profile.name.clone()))))
}

fn keys_in_environment() -> Result<Option<CredentialSource>, Problem> {
    keys(|key| variable(&key.to_uppercase()), None)
}

fn keys_in(section: &IniSection, profile: &Profile) -> Result<Option<CredentialSource>, Problem> {
    if section.get("aws_access_key_id").is_some_and(String::is_empty) {
        refuse!("the aws_access_key_id of profile {} is empty", profile.name);
    }
    keys(|key| section.get(key).filter(|value| !value.is_empty()).cloned(), Some(profile))
}

fn assumes_role(profile: &Profile) -> bool {
    profile.get("role_arn").is_some() && profile.get("web_identity_token_file").is_none()
}

/// What selected the profile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChosenBy {
    Flag,
    EnvironmentOrDefault,
}

/// Whether the environment's credentials win over the profile's. They never win over `--profile`.
pub fn environment_wins(profile: &Profile, chosen_by: ChosenBy) -> bool {
    let has_token = variable("AWS_WEB_IDENTITY_TOKEN_FILE").is_some() && !assumes_role(profile);
    chosen_by != ChosenBy::Flag && (variable("AWS_ACCESS_KEY_ID").is_some() || has_token)
}

impl CredentialSource {
    pub fn choose(profiles: &Profiles, profile: &Profile, chosen_by: ChosenBy) -> Result<Self, Problem> {
        let found = if environment_wins(profile, chosen_by) {
            let setting = |name: &str, key| variable(name).or(profile.get(key).map(str::to_owned));
            match keys_in_environment()? {
                Some(keys) => Some(keys),
                None => web_identity(setting)?,
            }
        } else if assumes_role(profile) {
            Some(role(profiles, profile, &[])?)
        } else if profile.get("role_arn").is_none() && profile.keys().any(|key| key == "role_arn") {
            refuse!("the role_arn of profile {} is empty", profile.name);
        } else {
            own_credentials(profiles, profile)?
        };
        match found {
            Some(credential_source) => Ok(credential_source),
            None => machine_credentials(profile),
        }
    }

    /// The source at the start of the chain of roles.
    fn root(&self) -> &Self {
        match self {
            Self::Role(role) => role.source.root(),
            Self::Member { source, .. } => source.root(),
            _ => self,
        }
    }

    /// The `role_session_name` of the profile.
    pub fn session_name(&self) -> Option<&String> {
        match self {
            Self::Role(role) => role.session_name.as_ref(),
            Self::WebIdentity { session_name, .. } => session_name.as_ref(),
            _ => None,
        }
    }

    /// The keys that it begins with, unless something hands out new ones.
    pub fn fixed_keys(&self) -> Option<&Keys> {
        match self {
            Self::Keys(keys, _) => Some(keys),
            Self::Role(role) => role.source.fixed_keys(),
            Self::Member { source, .. } => source.fixed_keys(),
            _ => None,
        }
    }

    pub fn needs_mfa_code(&self) -> bool {
        match self {
            Self::Role(role) => role.mfa_device.is_some() || role.source.needs_mfa_code(),
            Self::Member { source, .. } => source.needs_mfa_code(),
            _ => false,
        }
    }

    /// How to get credentials that work.
    pub fn remedy(&self) -> String {
        let quoted = |name: &str| shlex::try_quote(name).map(|name| name.into_owned()).unwrap_or_default();
        match self.root() {
            Self::Keys(_, None) => {
                "set fresh AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, or pass --profile".to_owned()
            }
            Self::Keys(_, Some(profile)) => format!("run: aws configure --profile {}", quoted(profile)),
            Self::Sso(Sso { profile, .. }) => format!("run: aws sso login --profile {}", quoted(profile)),
            Self::Login { profile, .. } => format!("run: aws login --profile {}", quoted(profile)),
            Self::Helper { profile, .. } => format!("check the credential_process of profile {profile}"),
            Self::WebIdentity { token_file, .. } => format!("check the token in {token_file}"),
            Self::Role(_) | Self::Member { .. } | Self::Container | Self::Instance => {
                "run: aws login (or aws configure), or pass --profile".to_owned()
            }
        }
    }
}

impl fmt::Display for CredentialSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keys(_, None) => write!(f, "keys in the environment"),
            Self::Keys(_, Some(profile)) => write!(f, "the keys of profile {profile}"),
            Self::Role(role) => {
                let mfa = if role.mfa_device.is_some() { " with MFA" } else { "" };
                write!(f, "the role of profile {}, assumed{mfa} from {}", role.profile, role.source)
            }
            Self::Member { name, arn, source, .. } => write!(f, "{arn} in {name}, assumed from {source}"),
            Self::WebIdentity { token_file, .. } => write!(f, "the web identity in {token_file}"),
            Self::Sso(Sso { profile, .. }) => write!(f, "the SSO sign-in of profile {profile}"),
            Self::Login { profile, .. } => write!(f, "the aws login of profile {profile}"),
            Self::Helper { profile, .. } => write!(f, "the credential_process of profile {profile}"),
            Self::Container => write!(f, "the container's role"),
            Self::Instance => write!(f, "the instance's role"),
        }
    }
}

/// `above` are the profiles whose roles are assumed from this one's.
fn role(profiles: &Profiles, profile: &Profile, above: &[&str]) -> Result<CredentialSource, Problem> {
    let name = profile.name.as_str();
    let get = |key| profile.get(key).map(str::to_owned);
    let source = match (profile.get("source_profile"), profile.get("credential_source")) {
        (Some(_), Some(_)) => refuse!("profile {name} has both source_profile and credential_source; keep one"),
        (None, None) => refuse!("profile {name} has role_arn, but neither source_profile nor credential_source"),
        (None, Some(source)) => credential_source(source, name)?,
        (Some(source), None) => source_profile(profiles, source, name, above)?,
    };
    Ok(CredentialSource::Role(Box::new(RoleSettings {
        profile: name.to_owned(),
        arn: get("role_arn").unwrap_or_default(),
        source,
        external_id: get("external_id"),
        session_name: get("role_session_name"),
        mfa_device: get("mfa_serial"),
        // The AWS CLI passes over one that is no number, too.
        seconds: profile.get("duration_seconds").and_then(|seconds| seconds.parse().ok()),
    })))
}

/// What the `credential_source` of the profile `name` stands for.
fn credential_source(source: &str, name: &str) -> Result<CredentialSource, Problem> {
    match source.to_lowercase().as_str() {
        "environment" => match keys_in_environment()? {
            Some(keys) => Ok(keys),
            None => refuse!("profile {name} takes its keys from environment variables, and none are set"),
        },
        "ecscontainer" => Ok(CredentialSource::Container),
        "ec2instancemetadata" => Ok(CredentialSource::Instance),
        _ => refuse!("profile {name}: credential_source must be Environment, Ec2InstanceMetadata or EcsContainer"),
    }
}

/// The credentials of the `source_profile` of the profile `name`.
fn source_profile(profiles: &Profiles, source: &str, name: &str, above: &[&str]) -> Result<CredentialSource, Problem> {
    let source = profiles.named(source).map_err(|problem| problem.at(format!("source_profile of {name}")))?;
    let has_keys = source.get("aws_access_key_id").is_some() || source.get("aws_secret_access_key").is_some();
    if above.contains(&source.name.as_str()) || (source.name == name && !has_keys) {
        refuse!("the source_profile settings that start at {name} form a loop");
    }
    if assumes_role(source) && !has_keys {
        return role(profiles, source, &[above, &[name]].concat());
    }
    match own_credentials(profiles, source)? {
        Some(credential_source) => Ok(credential_source),
        None => refuse!("profile {}, the source of {name}, has no credentials", source.name),
    }
}

/// The credentials of a profile, leaving aside its role. The order is the AWS CLI's.
fn own_credentials(profiles: &Profiles, profile: &Profile) -> Result<Option<CredentialSource>, Problem> {
    let name = &profile.name;
    let get = |key: &str| profile.get(key).map(str::to_owned);
    if let Some(credential_source) =
        web_identity(|_, key| get(key)).map_err(|problem| problem.at(format!("profile {name}")))?
    {
        return Ok(Some(credential_source));
    }
    if let Some(credential_source) = sso(profiles, profile)? {
        return Ok(Some(credential_source));
    }
    if let Some(credential_source) = keys_in(&profile.credentials, profile)? {
        return Ok(Some(credential_source));
    }
    if let Some(session) = get("login_session") {
        return Ok(Some(CredentialSource::Login { profile: name.clone(), session }));
    }
    if let Some(command) = get("credential_process") {
        return Ok(Some(CredentialSource::Helper { profile: name.clone(), command }));
    }
    keys_in(&profile.config, profile)
}

/// `setting` takes a setting's name in the environment and in a profile.
fn web_identity(
    setting: impl Fn(&'static str, &'static str) -> Option<String>,
) -> Result<Option<CredentialSource>, Problem> {
    let Some(token_file) = setting("AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file") else { return Ok(None) };
    let Some(role) = setting("AWS_ROLE_ARN", "role_arn") else { refuse!("the web identity has no role ARN") };
    let session_name = setting("AWS_ROLE_SESSION_NAME", "role_session_name");
    Ok(Some(CredentialSource::WebIdentity { role, token_file, session_name }))
}

fn sso(profiles: &Profiles, profile: &Profile) -> Result<Option<CredentialSource>, Problem> {
    // Granted and aws-vault write the other keys beside a credential_process.
    if profile.get("sso_account_id").or(profile.get("sso_role_name")).is_none() {
        return Ok(None);
    }
    let name = &profile.name;
    let session = profile.get("sso_session");
    let shared = session.and_then(|session| profiles.sso_sessions.get(session));
    if let Some(session) = session
        && shared.is_none()
    {
        refuse!("profile {name}: there is no [sso-session {session}]");
    }

    let get = |key: &str| {
        let in_session = shared.and_then(|section| section.get(key)).map(String::as_str);
        match (profile.get(key), in_session) {
            (Some(own), Some(shared)) if own != shared => {
                refuse!("profile {name} and its sso-session have different values for {key}")
            }
            (Some(value), _) | (None, Some(value)) => Ok(value.to_owned()),
            (None, None) => refuse!("profile {name} is for SSO, but has no {key}"),
        }
    };
    Ok(Some(CredentialSource::Sso(Sso {
        profile: name.clone(),
        session: session.map(str::to_owned),
        start_url: get("sso_start_url")?,
        region: get("sso_region")?,
        account: get("sso_account_id")?,
        role: get("sso_role_name")?,
    })))
}

/// For a profile that only sets such things as a region.
fn machine_credentials(profile: &Profile) -> Result<CredentialSource, Problem> {
    for key in profile.keys() {
        match IDENTITY_KEYS.iter().find(|sign| strsim::damerau_levenshtein(key, sign) <= 2) {
            Some(meant) if *meant != key => {
                refuse!("profile {}: {key} is unknown; did you mean {meant}?", profile.name)
            }
            Some(_) => refuse!("profile {} has {key}, but lacks other settings that it needs to sign in", profile.name),
            None => {}
        }
    }

    let boto = sections("BOTO_CONFIG", "~/.boto")?.into_iter().find(|(name, _)| name == "Credentials");
    if let Some((_, section)) = boto
        && let Some(keys) = keys_in(&section, profile)?
    {
        return Ok(keys);
    }

    let is_in_container = variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").is_some()
        || variable("AWS_CONTAINER_CREDENTIALS_FULL_URI").is_some();
    Ok(if is_in_container { CredentialSource::Container } else { CredentialSource::Instance })
}
