//! Builds the SDK clients from flags, the environment and the AWS config files. Sends nothing.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::identity::IdentityCache;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_smithy_runtime_api::client::http::HttpConnector;
use aws_types::service_config::ServiceConfigKey;

use super::guard::Guard;
use super::keys::LastKeys;
use super::retry::ReadPace;
use super::transport::{self, Disconnected, Network};
use super::{Keys, RequestLog};
use crate::model::text::suggestion;
use crate::model::{AwsError, ErrorKind, Pacing, Site};

#[derive(Clone, Debug, Default)]
pub struct Target {
    pub profile: Option<String>,
    pub region: Option<String>,
    pub endpoint: Option<String>,
    /// To use in place of whatever the profile or the environment has.
    pub keys: Option<Keys>,
}

#[derive(Debug)]
pub struct Aws {
    pub(super) ec2: aws_sdk_ec2::Client,
    /// For reads that sgtui can do without, which must not hold anything up for long.
    pub(super) impatient_ec2: aws_sdk_ec2::Client,
    pub(super) sts: aws_sdk_sts::Client,
    pub(super) quotas: aws_sdk_servicequotas::Client,
    pub(super) connector: Arc<dyn HttpConnector>,
    pub(super) log: RequestLog,
    pub(super) pace: ReadPace,
    /// The only site whose permits the guard accepts, once the account is known.
    site: Arc<OnceLock<Site>>,
    last_keys: LastKeys,
    pub pacing: Pacing,
    pub region: String,
    /// The endpoint override in force, wherever it came from.
    pub endpoint: Option<String>,
    /// How to get fresh credentials, for error messages.
    pub(super) login_hint: String,
}

impl Target {
    /// The profile that the flag or the environment names.
    pub fn named_profile(&self) -> Option<String> {
        let from_environment =
            || ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"].into_iter().find_map(|name| std::env::var(name).ok());
        self.profile.clone().or_else(from_environment).filter(|name| !name.is_empty())
    }
}

async fn profiles() -> Result<ProfileSet, AwsError> {
    let loaded = aws_config::profile::load(&Default::default(), &Default::default(), &Default::default(), None).await;
    loaded.map_err(|error| {
        AwsError::new(
            ErrorKind::Setup,
            format!("the AWS config files cannot be read: {}", super::error::root_cause(&error)),
        )
    })
}

pub async fn profile_names() -> Vec<String> {
    let mut names: Vec<String> = profiles().await.iter().flat_map(ProfileSet::profiles).map(str::to_owned).collect();
    names.sort();
    names
}

fn login_hint(profiles: &ProfileSet, name: &str, uses_environment: bool) -> String {
    let mut chain = std::iter::successors(profiles.get_profile(name), |profile| {
        profiles.get_profile(profile.get("source_profile")?)
    })
    .take(8);
    let command = chain.find_map(|profile| {
        let has = |key| profile.get(key).is_some();
        let login = if has("sso_session") || has("sso_start_url") {
            Some("sso login")
        } else {
            has("login_session").then_some("login")
        };
        login.map(|login| format!("run: aws {login} --profile {}", profile.name()))
    });
    match command {
        _ if uses_environment => {
            "set fresh AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, or pass --profile".to_owned()
        }
        Some(command) => command,
        None => format!("run: aws login --profile {name} (or aws configure), or pass another --profile"),
    }
}

impl Aws {
    pub async fn connect(target: &Target, pacing: Pacing, log: RequestLog) -> Result<Self, AwsError> {
        let setup = |message: String| AwsError::new(ErrorKind::Setup, message);
        let (profiles, profile) = (profiles().await?, target.named_profile());
        let connector: Arc<dyn HttpConnector> = Arc::new(Network::new()?);
        let http = transport::client(Arc::clone(&connector));
        // A credential helper may be waiting for the user to touch a key.
        let cache = IdentityCache::lazy().load_timeout(Duration::from_secs(60)).build();
        let mut loader =
            aws_config::defaults(BehaviorVersion::latest()).http_client(http.clone()).identity_cache(cache);
        if let Some(name) = &profile {
            if name != "default" && profiles.get_profile(name).is_none() {
                return Err(setup(format!("there is no AWS profile {name}{}", suggestion(name, profiles.profiles()))));
            }
            loader = loader.profile_name(name);
        }
        if let Some(region) = &target.region {
            loader = loader.region(Region::new(region.clone()));
        }
        if let Some(endpoint) = &target.endpoint {
            loader = loader.endpoint_url(endpoint);
        }
        let mut config = loader.load().await;
        let Some(region) = config.region().cloned() else {
            return Err(setup("no region is set; pass --region, set AWS_REGION, or add one to the profile".to_owned()));
        };
        if let Some(name) = &target.profile {
            // The SDK would prefer keys in the environment. As in the AWS CLI, --profile must win, or an edit
            // could land in another account.
            let shared = ProviderConfig::without_region().with_region(Some(region)).with_http_client(http);
            let from_profile = ProfileFileCredentialsProvider::builder().configure(&shared).profile_name(name).build();
            let chain = CredentialsProviderChain::first_try("Profile", from_profile)
                .or_else("EcsContainer", EcsCredentialsProvider::builder().configure(&shared).build())
                .or_else("Ec2InstanceMetadata", ImdsCredentialsProvider::builder().configure(&shared).build());
            config = config.into_builder().credentials_provider(SharedCredentialsProvider::new(chain)).build();
        }
        let last_keys = LastKeys::default();
        if let Some(provider) = target.keys.as_ref().map(Keys::provider).or(config.credentials_provider()) {
            config = config.into_builder().credentials_provider(last_keys.watching(provider)).build();
        }
        let endpoint = target.endpoint.clone().or_else(|| configured_endpoint(&config));
        if let Some(url) = endpoint.as_ref().filter(|url| !url.starts_with("http://") && !url.starts_with("https://")) {
            return Err(setup(format!("the endpoint {url} must start with https:// or http://")));
        }
        let uses_environment = target.profile.is_none() && std::env::var_os("AWS_ACCESS_KEY_ID").is_some();
        let login_hint = login_hint(&profiles, profile.as_deref().unwrap_or("default"), uses_environment);
        Ok(Self { endpoint, login_hint, last_keys, ..Self::from_config(&config, connector, pacing, log)? })
    }

    /// Talks to `connector` alone, and reads no AWS config.
    pub fn embedded(
        region: &str,
        connector: Arc<dyn HttpConnector>,
        pacing: Pacing,
        log: RequestLog,
    ) -> Result<Self, AwsError> {
        let config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(region.to_owned()))
            .credentials_provider(SharedCredentialsProvider::new(Credentials::new("DEMO", "demo", None, None, "demo")))
            .http_client(transport::client(Arc::clone(&connector)));
        Self::from_config(&config.build(), connector, pacing, log)
    }

    pub fn disconnected(region: &str) -> Result<Self, AwsError> {
        Self::embedded(region, Arc::new(Disconnected), Pacing::default(), RequestLog::default())
    }

    pub fn bind(&self, site: &Site) {
        self.site.get_or_init(|| site.clone());
    }

    /// The credentials that signed the last request.
    pub fn keys(&self) -> Option<Keys> {
        self.last_keys.get()
    }

    fn from_config(
        config: &SdkConfig,
        connector: Arc<dyn HttpConnector>,
        pacing: Pacing,
        log: RequestLog,
    ) -> Result<Self, AwsError> {
        let region = config.region().map(ToString::to_string).unwrap_or_default();
        if region.is_empty()
            || !region.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
        {
            return Err(AwsError::new(
                ErrorKind::Setup,
                format!("\"{region}\" is not a region; write it like eu-west-1"),
            ));
        }
        // The SDK would resend a write whose reply was lost. Retrying is decided in `retry` instead.
        let waiting = |limit: Duration| {
            let timeouts = TimeoutConfig::builder().read_timeout(limit).build();
            config.to_builder().retry_config(RetryConfig::disabled()).timeout_config(timeouts).build()
        };
        let site = Arc::new(OnceLock::new());
        let guard = || Guard(Arc::clone(&site));
        let ec2 = |limit| {
            aws_sdk_ec2::Client::from_conf(
                aws_sdk_ec2::config::Builder::from(&waiting(limit)).interceptor(guard()).build(),
            )
        };
        let sts = aws_sdk_sts::config::Builder::from(&waiting(Duration::from_secs(4))).interceptor(guard());
        let quotas =
            aws_sdk_servicequotas::config::Builder::from(&waiting(Duration::from_secs(2))).interceptor(guard());
        Ok(Self {
            ec2: ec2(pacing.reply_timeout),
            impatient_ec2: ec2(pacing.reply_timeout.min(Duration::from_secs(8))),
            sts: aws_sdk_sts::Client::from_conf(sts.build()),
            quotas: aws_sdk_servicequotas::Client::from_conf(quotas.build()),
            connector,
            log,
            pace: ReadPace::new(),
            last_keys: LastKeys::default(),
            site,
            pacing,
            region,
            endpoint: None,
            login_hint: "log in again".to_owned(),
        })
    }
}

fn configured_endpoint(config: &SdkConfig) -> Option<String> {
    let key =
        ServiceConfigKey::builder().service_id("EC2").env("AWS_ENDPOINT_URL").profile("endpoint_url").build().ok()?;
    config
        .service_config()
        .and_then(|services| services.load_config(key))
        .or_else(|| config.endpoint_url().map(str::to_owned))
}
