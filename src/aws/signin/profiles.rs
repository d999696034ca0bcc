//! What `~/.aws/config` and `~/.aws/credentials` hold.

use std::collections::BTreeMap;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::PathBuf;

use super::ini::{self, IniSection};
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

/// One profile's sections in the config file and in the credentials file.
#[derive(Clone, Default)]
pub struct Profile {
    pub name: String,
    pub config: IniSection,
    pub credentials: IniSection,
}

impl Profile {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.credentials.get(key).or(self.config.get(key)).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.credentials.keys().chain(self.config.keys()).map(String::as_str)
    }
}

/// Everything in those two files.
#[derive(Default)]
pub struct Profiles {
    profiles: BTreeMap<String, Profile>,
    pub sso_sessions: BTreeMap<String, IniSection>,
    services: BTreeMap<String, IniSection>,
    /// The sections of the config file that lack a prefix such as `profile`. The AWS CLI ignores them.
    unprefixed: Vec<String>,
}

/// An environment variable, unless it is empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Expands a leading `~/`.
pub fn in_home(path: &str) -> PathBuf {
    if let Some(rest) = path.strip_prefix("~/")
        && let Some(home) = std::env::home_dir()
    {
        return home.join(rest);
    }
    PathBuf::from(path)
}

/// The AWS CLI expands `$NAME` and `${NAME}` in the paths of its files.
fn with_variables(path: &str) -> String {
    let mut parts = path.split('$');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = split_variable_name(part);
        match std::env::var(name) {
            Ok(value) => expanded.extend([value.as_str(), rest]),
            Err(_) => expanded.extend(["$", part]),
        }
    }
    expanded
}

/// Splits the text after a `$` into the name of the variable and what follows it.
fn split_variable_name(text: &str) -> (&str, &str) {
    if let Some(braced) = text.strip_prefix('{')
        && let Some((name, rest)) = braced.split_once('}')
    {
        return (name, rest);
    }
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    text.split_at(end)
}

pub(super) fn sections(variable_name: &str, usual: &str) -> Result<Vec<(String, IniSection)>, Problem> {
    let path = in_home(&with_variables(variable(variable_name).as_deref().unwrap_or(usual)));
    match std::fs::read(&path) {
        Ok(bytes) => {
            let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
            ini::parse(&text).map_err(|(line, cause)| Problem::new(format!("{}:{line}: {cause}", path.display())))
        }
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
                [kind, name] if kind == "sso-session" => {
                    found.sso_sessions.insert(name.clone(), section);
                }
                [kind, name] if kind == "services" => {
                    found.services.insert(name.clone(), section);
                }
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
        if let Some(profile) = self.profiles.get(name) {
            return Ok(profile);
        }
        let hint = if self.unprefixed.iter().any(|header| header == name) {
            format!("; in the config file its section must be [profile {name}]")
        } else {
            suggestion(name, self.names())
        };
        refuse!("there is no AWS profile {name}{hint}")
    }

    /// The default profile need not exist, unless it is asked for by name.
    pub fn chosen(&self, name: Option<&str>) -> Result<Profile, Problem> {
        if let Some(name) = name {
            return self.named(name).cloned();
        }
        match self.profiles.get("default") {
            Some(profile) => Ok(profile.clone()),
            None => Ok(Profile { name: "default".to_owned(), ..Profile::default() }),
        }
    }

    /// A config file that the SDK can read, whose default profile has this one's region and endpoints.
    pub fn for_the_sdk(&self, profile: &Profile) -> String {
        let setting = |key: &str, value: &str| format!("{key} = {}\n", value.replace('\n', "\n  "));
        let mut text = "[default]\n".to_owned();
        for key in FOR_THE_SDK {
            if let Some(value) = profile.get(key) {
                text += &setting(key, value);
            }
        }
        if let Some((name, services)) = profile.get("services").and_then(|name| self.services.get_key_value(name)) {
            text += &format!("[services {name}]\n");
            text.extend(services.iter().map(|(key, value)| setting(key, value)));
        }
        text
    }
}
