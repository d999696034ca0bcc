//! The config file. `assets/config.toml` documents it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::{StoreError, files};
use crate::analysis::exposure::DEFAULT_SENSITIVE_PORTS;
use crate::analysis::{CheckSettings, ReviewContext};
use crate::model::{AccountId, LabelColor, Ports, traffic_syntax};

const VERSION: u64 = 1;

/// The value of `theme`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ThemeName {
    #[default]
    Auto,
    Dark,
    Light,
    None,
}

/// What can be set for an account or a profile.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub label: Option<String>,
    #[serde(alias = "colour")]
    pub color: Option<LabelColor>,
    pub read_only: bool,
    pub quota: Option<u32>,
    /// The folders of Terraform's root modules.
    pub code: Vec<String>,
}

/// Which accounts and regions a fleet has. What is left out is chosen as it is for a single site.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TargetSelector {
    /// Each a name or a glob.
    pub profiles: Vec<String>,
    /// The role to assume in each account of the organisation.
    pub org: Option<String>,
    /// If any are given, only these, by number or name.
    pub accounts: Vec<String>,
    pub regions: Vec<String>,
    pub all_regions: bool,
}

impl TargetSelector {
    pub fn has_many_accounts(&self) -> bool {
        !self.profiles.is_empty() || self.org.is_some()
    }

    /// Fills in from `base` whatever this does not set.
    pub fn over(mut self, base: TargetSelector) -> Self {
        if !self.has_many_accounts() {
            self.profiles = base.profiles;
            self.org = base.org;
        }
        if self.accounts.is_empty() {
            self.accounts = base.accounts;
        }
        if self.regions.is_empty() && !self.all_regions {
            self.regions = base.regions;
            self.all_regions = base.all_regions;
        }
        self
    }
}

/// The whole config file, with defaults for what it leaves out.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    version: u64,
    pub theme: ThemeName,
    #[serde(deserialize_with = "ports")]
    pub sensitive_ports: Vec<Ports>,
    pub myip_url: String,
    pub reply_timeout_seconds: std::num::NonZeroU16,
    pub read_back_seconds: u16,
    pub cache: bool,
    pub expire_in_background: bool,
    /// The team's policy file. A relative path starts at the config's folder.
    pub policy: Option<String>,
    quota: Option<u32>,
    account: BTreeMap<String, Settings>,
    profile: BTreeMap<String, Settings>,
    pub fleet: BTreeMap<String, TargetSelector>,
    pub keys: BTreeMap<String, Vec<String>>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            version: VERSION,
            theme: ThemeName::Auto,
            sensitive_ports: DEFAULT_SENSITIVE_PORTS
                .split_whitespace()
                .filter_map(|ports| traffic_syntax::parse_ports(ports).ok())
                .collect(),
            myip_url: "https://checkip.amazonaws.com".to_owned(),
            reply_timeout_seconds: std::num::NonZeroU16::MIN.saturating_add(19),
            read_back_seconds: 15,
            cache: true,
            expire_in_background: true,
            policy: None,
            quota: None,
            account: BTreeMap::new(),
            profile: BTreeMap::new(),
            fleet: BTreeMap::new(),
            keys: BTreeMap::new(),
        }
    }
}

fn ports<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<Ports>, D::Error> {
    let mut ports = Vec::new();
    for value in Vec::<toml::Value>::deserialize(deserializer)? {
        let text = match value {
            toml::Value::String(text) => text,
            other => other.to_string(),
        };
        ports.push(traffic_syntax::parse_ports(&text).map_err(serde::de::Error::custom)?);
    }
    Ok(ports)
}

impl Config {
    /// A mistake is an error rather than a default: a mistyped `read_only` must not leave production writable.
    pub fn load(path: &Path) -> Result<Self, StoreError> {
        if !path.exists() {
            return Ok(Self::default());
        }
        let text = files::read_text(path, 1 << 20).map_err(|problem| StoreError(problem.message))?;
        let version = text.parse::<toml::Table>().ok().and_then(|table| table.get("version")?.as_integer());
        files::check_version(version.unwrap_or(1).unsigned_abs(), VERSION, path)?;

        let config: Self = toml::from_str(&text).map_err(|error| {
            let line = error.span().map_or(1, |span| 1 + text[..span.start].matches('\n').count());
            StoreError(format!("{}:{line}: {}", path.display(), error.message()))
        })?;
        if let Some(account) = config.account.keys().find(|account| AccountId::parse(account).is_none()) {
            return Err(StoreError(format!(
                "{}: [account.{account}] needs an account ID of 12 digits",
                path.display()
            )));
        }
        Ok(config)
    }

    /// The part of the policy that is the same for every account.
    pub fn review_context(&self) -> ReviewContext {
        let settings = CheckSettings {
            sensitive_ports: self.sensitive_ports.clone(),
            configured_quota: self.quota,
            ..CheckSettings::default()
        };
        ReviewContext { settings, ..ReviewContext::default() }
    }

    pub fn has_read_only_account(&self) -> bool {
        self.account.values().any(|settings| settings.read_only)
    }

    pub fn settings(&self, account: Option<&AccountId>, profile: Option<&str>) -> Settings {
        let of_account = account.and_then(|account| self.account.get(account.as_str())).cloned().unwrap_or_default();
        let of_profile = profile.and_then(|profile| self.profile.get(profile)).cloned().unwrap_or_default();
        Settings {
            label: of_account.label.or(of_profile.label),
            color: of_account.color.or(of_profile.color),
            read_only: of_account.read_only || of_profile.read_only,
            quota: of_account.quota.or(of_profile.quota).or(self.quota),
            code: if of_account.code.is_empty() { of_profile.code } else { of_account.code },
        }
    }

    pub fn code(&self, account: Option<&AccountId>, profile: Option<&str>) -> Vec<String> {
        self.settings(account, profile).code
    }
}
