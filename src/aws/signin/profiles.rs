//! What `~/.aws/config` and `~/.aws/credentials` hold.

use std::collections::BTreeMap;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::PathBuf;

use super::ini::{self, Section};
use crate::model::text::suggestion;
use crate::model::{Problem, refuse};

/// The settings that the SDK is left to act on.
const FOR_THE_SDK: [&str; 8] = [
    "region",
    "endpoint_url",
    "services",
    "ignore_configured_endpoint_urls",
    "use_fips_endpoint",
    "use_dualstack_endpoint",
    "ec2_metadata_service_endpoint",
    "ec2_metadata_service_endpoint_mode",
];

#[derive(Clone, Default)]
pub struct Profile {
    pub name: String,
    pub config: Section,
    pub credentials: Section,
}

impl Profile {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.credentials.get(key).or(self.config.get(key)).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.credentials.keys().chain(self.config.keys()).map(String::as_str)
    }
}

#[derive(Default)]
pub struct Profiles {
    profiles: BTreeMap<String, Profile>,
    pub sso_sessions: BTreeMap<String, Section>,
    services: BTreeMap<String, Section>,
    /// The sections of the config file that mean nothing.
    unprefixed: Vec<String>,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn in_home(path: &str) -> PathBuf {
    path.strip_prefix("~/").zip(std::env::home_dir()).map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}

/// The AWS CLI expands `$NAME` and `${NAME}` in the paths of its files.
fn with_variables(path: &str) -> String {
    let mut parts = path.split('$');
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |done, part| {
        let bare = || part.split_at(part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len()));
        let (name, rest) = part.strip_prefix('{').and_then(|braced| braced.split_once('}')).unwrap_or_else(bare);
        done + &std::env::var(name).map_or_else(|_| format!("${part}"), |value| value + rest)
    })
}

pub(super) fn sections(variable_name: &str, usual: &str) -> Result<Vec<(String, Section)>, Problem> {
    let path = in_home(&with_variables(variable(variable_name).as_deref().unwrap_or(usual)));
    match std::fs::read(&path) {
        Ok(bytes) => ini::parse(&encoding_rs::UTF_8.decode(&bytes).0)
            .map_err(|(line, cause)| Problem::new(format!("{}:{line}: {cause}", path.display()))),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(Vec::new()),
        Err(error) => refuse!("cannot read {}: {error}", path.display()),
    }
}

impl Profiles {
    pub fn load() -> Result<Self, Problem> {
        let mut found = Self::default();
        for (header, section) in sections("AWS_CONFIG_FILE", "~/.aws/config")? {
            match &shlex::split(&header).unwrap_or_default()[..] {
                [name] if header == "default" => found.entry(name).config = section,
                [kind, name] if kind.starts_with("profile") => found.entry(name).config = section,
                [kind, name] if kind == "sso-session" => _ = found.sso_sessions.insert(name.clone(), section),
                [kind, name] if kind == "services" => _ = found.services.insert(name.clone(), section),
                _ => found.unprefixed.push(header),
            }
        }
        for (name, section) in sections("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")? {
            found.entry(&name).credentials = section;
        }
        Ok(found)
    }

    fn entry(&mut self, name: &str) -> &mut Profile {
        self.profiles.entry(name.to_owned()).or_insert_with(|| Profile { name: name.to_owned(), ..Profile::default() })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.profiles.keys().map(String::as_str)
    }

    pub fn named(&self, name: &str) -> Result<&Profile, Problem> {
        let hint = || match self.unprefixed.iter().any(|header| header == name) {
            true => format!("; in the config file its section must be [profile {name}]"),
            false => suggestion(name, self.names()),
        };
        let missing = || Problem::new(format!("there is no AWS profile {name}{}", hint()));
        self.profiles.get(name).ok_or_else(missing)
    }

    /// The default profile need not exist, unless it is asked for by name.
    pub fn chosen(&self, name: Option<&str>) -> Result<Profile, Problem> {
        let blank = || Profile { name: "default".to_owned(), ..Profile::default() };
        name.map_or_else(
            || Ok(self.named("default").cloned().unwrap_or_else(|_| blank())),
            |name| self.named(name).cloned(),
        )
    }

    /// A config file that the SDK can read, whose default profile has this one's region and endpoints.
    pub fn for_the_sdk(&self, profile: &Profile) -> String {
        let setting = |key: &str, value: &str| format!("{key} = {}\n", value.replace('\n', "\n  "));
        let mut text = "[default]\n".to_owned();
        text.extend(FOR_THE_SDK.iter().filter_map(|key| Some(setting(key, profile.get(key)?))));
        if let Some((name, services)) = profile.get("services").and_then(|name| self.services.get_key_value(name)) {
            text += &format!("[services {name}]\n");
            text.extend(services.iter().map(|(key, value)| setting(key, value)));
        }
        text
    }
}
