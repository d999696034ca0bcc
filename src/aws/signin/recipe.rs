//! Where the credentials come from. There is one answer, chosen as the AWS CLI chooses it, and no fallback.

use std::fmt;

use super::ini::Section;
use super::profiles::{Profile, Profiles, sections, variable};
use crate::aws::Keys;
use crate::model::{Problem, refuse};

/// A profile with a key like one of these means some identity of its own, and never the machine's.
const SIGNS_OF_AN_IDENTITY: [&str; 14] = [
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

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Recipe {
    /// With the profile that holds them, unless the environment does.
    Keys(Keys, Option<String>),
    Role(Box<Role>),
    /// A role in another account of the organisation.
    Member {
        name: String,
        arn: String,
        source: Box<Recipe>,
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

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Role {
    pub profile: String,
    pub arn: String,
    pub source: Recipe,
    pub external_id: Option<String>,
    pub session_name: Option<String>,
    pub mfa_device: Option<String>,
    pub seconds: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sso {
    pub profile: String,
    pub session: Option<String>,
    pub start_url: String,
    pub region: String,
    pub account: String,
    pub role: String,
}

fn keys(get: impl Fn(&str) -> Option<String>, profile: Option<&Profile>) -> Result<Option<Recipe>, Problem> {
    let Some(id) = get("aws_access_key_id") else { return Ok(None) };
    let Some(secret) = get("aws_secret_access_key") else {
        match profile {
            Some(profile) => refuse!("profile {} has aws_access_key_id but no aws_secret_access_key", profile.name),
            None => refuse!("AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not"),
        }
    };
    let token = get("aws_security_token").or_else(|| get("aws_session_token"));
    Ok(Some(Recipe::Keys(Keys { id, secret, token }, profile.map(|profile| profile.name.clone()))))
}

fn keys_in_environment() -> Result<Option<Recipe>, Problem> {
    keys(|key| variable(&key.to_uppercase()), None)
}

fn keys_in(section: &Section, profile: &Profile) -> Result<Option<Recipe>, Problem> {
    if section.get("aws_access_key_id").is_some_and(String::is_empty) {
        refuse!("the aws_access_key_id of profile {} is empty", profile.name);
    }
    keys(|key| section.get(key).filter(|value| !value.is_empty()).cloned(), Some(profile))
}

fn assumes_role(profile: &Profile) -> bool {
    profile.get("role_arn").is_some() && profile.get("web_identity_token_file").is_none()
}

/// Whether the environment's credentials win over the profile's. They never win over `--profile`.
pub fn environment_wins(profile: &Profile, is_from_flag: bool) -> bool {
    let has_token = variable("AWS_WEB_IDENTITY_TOKEN_FILE").is_some() && !assumes_role(profile);
    !is_from_flag && (variable("AWS_ACCESS_KEY_ID").is_some() || has_token)
}

impl Recipe {
    pub fn choose(profiles: &Profiles, profile: &Profile, is_from_flag: bool) -> Result<Self, Problem> {
        let found = if environment_wins(profile, is_from_flag) {
            let setting = |name: &str, key| variable(name).or(profile.get(key).map(str::to_owned));
            keys_in_environment()?.map_or_else(|| web_identity(setting), |keys| Ok(Some(keys)))?
        } else if assumes_role(profile) {
            Some(role(profiles, profile, &[])?)
        } else if profile.get("role_arn").is_none() && profile.keys().any(|key| key == "role_arn") {
            refuse!("the role_arn of profile {} is empty", profile.name);
        } else {
            own(profiles, profile)?
        };
        found.map_or_else(|| of_machine(profile), Ok)
    }

    /// What the roles, if there are any, start from.
    fn root(&self) -> &Self {
        match self {
            Self::Role(role) => role.source.root(),
            Self::Member { source, .. } => source.root(),
            _ => self,
        }
    }

    pub fn needs_a_code(&self) -> bool {
        match self {
            Self::Role(role) => role.mfa_device.is_some() || role.source.needs_a_code(),
            Self::Member { source, .. } => source.needs_a_code(),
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

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keys(_, None) => write!(f, "keys in the environment"),
            Self::Keys(_, Some(profile)) => write!(f, "the keys of profile {profile}"),
            Self::Role(role) => {
                let mfa = if role.mfa_device.is_some() { " with MFA" } else { "" };
                write!(f, "the role of profile {}, assumed{mfa} from {}", role.profile, role.source)
            }
            Self::Member { name, arn, source } => write!(f, "{arn} in {name}, assumed from {source}"),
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
fn role(profiles: &Profiles, profile: &Profile, above: &[&str]) -> Result<Recipe, Problem> {
    let name = profile.name.as_str();
    let get = |key| profile.get(key).map(str::to_owned);
    let source = match (profile.get("source_profile"), profile.get("credential_source")) {
        (Some(_), Some(_)) => refuse!("profile {name} has both source_profile and credential_source; keep one"),
        (None, None) => refuse!("profile {name} has role_arn, but neither source_profile nor credential_source"),
        (None, Some(source)) => match source.to_lowercase().as_str() {
            "environment" => keys_in_environment()?.ok_or_else(|| {
                Problem::new(format!("profile {name} starts from keys in the environment, and there are none"))
            })?,
            "ecscontainer" => Recipe::Container,
            "ec2instancemetadata" => Recipe::Instance,
            _ => refuse!("profile {name}: credential_source is Environment, Ec2InstanceMetadata or EcsContainer"),
        },
        (Some(source), None) => {
            let source = profiles.named(source).map_err(|problem| problem.at(format!("source_profile of {name}")))?;
            let has_keys = source.get("aws_access_key_id").or(source.get("aws_secret_access_key")).is_some();
            if above.contains(&source.name.as_str()) || (source.name == name && !has_keys) {
                refuse!("the source_profile of {name} leads round in a circle");
            } else if assumes_role(source) && !has_keys {
                role(profiles, source, &[above, &[name]].concat())?
            } else {
                let empty =
                    || Problem::new(format!("profile {}, the source of {name}, has no credentials", source.name));
                own(profiles, source)?.ok_or_else(empty)?
            }
        }
    };
    Ok(Recipe::Role(Box::new(Role {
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

/// The credentials of a profile, leaving aside its role. The order is the AWS CLI's.
fn own(profiles: &Profiles, profile: &Profile) -> Result<Option<Recipe>, Problem> {
    let name = || profile.name.clone();
    let get = |key: &str| profile.get(key).map(str::to_owned);
    let sources: [&dyn Fn() -> Result<Option<Recipe>, Problem>; 6] = [
        &|| web_identity(|_, key| get(key)).map_err(|problem| problem.at(format!("profile {}", name()))),
        &|| sso(profiles, profile),
        &|| keys_in(&profile.credentials, profile),
        &|| Ok(get("login_session").map(|session| Recipe::Login { profile: name(), session })),
        &|| Ok(get("credential_process").map(|command| Recipe::Helper { profile: name(), command })),
        &|| keys_in(&profile.config, profile),
    ];
    sources.into_iter().find_map(|source| source().transpose()).transpose()
}

/// `setting` takes a setting's name in the environment and in a profile.
fn web_identity(setting: impl Fn(&'static str, &'static str) -> Option<String>) -> Result<Option<Recipe>, Problem> {
    let Some(token_file) = setting("AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file") else { return Ok(None) };
    let Some(role) = setting("AWS_ROLE_ARN", "role_arn") else { refuse!("the web identity has no role ARN") };
    let session_name = setting("AWS_ROLE_SESSION_NAME", "role_session_name");
    Ok(Some(Recipe::WebIdentity { role, token_file, session_name }))
}

fn sso(profiles: &Profiles, profile: &Profile) -> Result<Option<Recipe>, Problem> {
    // Granted and aws-vault write the other keys beside a credential_process.
    if profile.get("sso_account_id").or(profile.get("sso_role_name")).is_none() {
        return Ok(None);
    }
    let name = &profile.name;
    let session = profile.get("sso_session");
    let shared = match session.map(|session| (session, profiles.sso_sessions.get(session))) {
        Some((session, None)) => refuse!("profile {name}: there is no [sso-session {session}]"),
        found => found.and_then(|(_, section)| section),
    };
    let get = |key: &str| match (profile.get(key), shared.and_then(|section| section.get(key))) {
        (Some(own), Some(shared)) if own != shared => refuse!("profile {name} and its sso-session differ in {key}"),
        (own, shared) => own
            .or(shared.map(String::as_str))
            .map(str::to_owned)
            .ok_or_else(|| Problem::new(format!("profile {name} is for SSO, but has no {key}"))),
    };
    Ok(Some(Recipe::Sso(Sso {
        profile: name.clone(),
        session: session.map(str::to_owned),
        start_url: get("sso_start_url")?,
        region: get("sso_region")?,
        account: get("sso_account_id")?,
        role: get("sso_role_name")?,
    })))
}

/// For a profile that only sets such things as a region.
fn of_machine(profile: &Profile) -> Result<Recipe, Problem> {
    for key in profile.keys() {
        match SIGNS_OF_AN_IDENTITY.iter().find(|sign| strsim::damerau_levenshtein(key, sign) <= 2) {
            Some(meant) if *meant != key => {
                refuse!("profile {}: {key} is unknown; did you mean {meant}?", profile.name)
            }
            Some(_) => refuse!("profile {} has {key}, but not all that it takes to sign in", profile.name),
            None => {}
        }
    }
    let boto = sections("BOTO_CONFIG", "~/.boto")?.into_iter().find(|(name, _)| name == "Credentials");
    if let Some(keys) = boto.map(|(_, section)| keys_in(&section, profile)).transpose()?.flatten() {
        return Ok(keys);
    }
    let addresses = ["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"];
    Ok(if addresses.into_iter().any(|name| variable(name).is_some()) { Recipe::Container } else { Recipe::Instance })
}
