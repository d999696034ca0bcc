//! Builds the SDK clients from flags, the environment and the AWS config files. Sends nothing.

use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use aws_config::identity::IdentityCache;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_smithy_runtime_api::client::http::{HttpConnector, SharedHttpClient};
use aws_types::origin::Origin;
use aws_types::service_config::ServiceConfigKey;
use jiff::SignedDuration;

use super::guard::Guard;
use super::retry::ReadRateLimiter;
use super::signin::credential_source::{ChosenBy, CredentialSource, environment_wins};
use super::signin::profiles::{Profiles, in_home, variable};
use super::signin::{SdkCredentials, SignIn, SignIns};
use super::skew::LastSkew;
use super::transport::{self, Disconnected};
use super::{ConnectionPools, Keys, RequestLog};
use crate::model::{AwsError, ErrorKind, Pacing, Problem, Site};

/// What to connect to and as whom, as the flags give it.
#[derive(Clone, Debug, Default)]
pub struct ConnectOptions {
    pub profile: Option<String>,
    pub region: Option<String>,
    pub endpoint: Option<String>,
    /// A member account to reach by assuming a role from the profile's account.
    pub member: Option<OrgMember>,
    /// Credentials that replace those of the profile and the environment.
    pub keys: Option<Keys>,
    /// No request may be sent, not even to the instance metadata service for a region.
    pub is_offline: bool,
}

/// An account of the caller's organisation.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct OrgMember {
    pub account: String,
    pub name: String,
    /// The role to assume there. The caller's own account takes none.
    pub role_arn: Option<String>,
    /// The caller's name in their own account, for the role's session.
    pub person: Option<String>,
}

/// Most sessions of a fleet use few of their clients, so each is built when first needed.
pub(super) type LazyClient<T> = LazyLock<T, Box<dyn FnOnce() -> T + Send>>;

/// The SDK clients for one account and region.
#[derive(Debug)]
pub struct Aws {
    pub(super) ec2: LazyClient<aws_sdk_ec2::Client>,
    /// For reads that sgtui can do without, which must not hold anything up for long.
    pub(super) impatient_ec2: LazyClient<aws_sdk_ec2::Client>,
    pub(super) sts: LazyClient<aws_sdk_sts::Client>,
    pub(super) quotas: LazyClient<aws_sdk_servicequotas::Client>,
    pub(super) organizations: LazyClient<aws_sdk_organizations::Client>,
    pub(super) cloudtrail: LazyClient<aws_sdk_cloudtrail::Client>,
    pub(super) s3: LazyClient<aws_sdk_s3::Client>,
    pub(super) logs: LazyClient<aws_sdk_cloudwatchlogs::Client>,
    pub(super) athena: LazyClient<aws_sdk_athena::Client>,
    pub(super) lambda: LazyClient<aws_sdk_lambda::Client>,
    pub(super) ecs: LazyClient<aws_sdk_ecs::Client>,
    pub(super) batch: LazyClient<aws_sdk_batch::Client>,
    pub(super) codebuild: LazyClient<aws_sdk_codebuild::Client>,
    pub(super) autoscaling: LazyClient<aws_sdk_autoscaling::Client>,
    pub(super) balancing: LazyClient<aws_sdk_elasticloadbalancingv2::Client>,
    pub(super) rds: LazyClient<aws_sdk_rds::Client>,
    pub(super) connector: Arc<dyn HttpConnector>,
    pub(super) log: RequestLog,
    pub(super) pace: ReadRateLimiter,
    pub(super) trail_pace: ReadRateLimiter,
    pub(super) log_events_pace: ReadRateLimiter,
    /// The only site whose permits the guard accepts, once the account is known.
    site: Arc<OnceLock<Site>>,
    config: Arc<SdkConfig>,
    /// The demo and a snapshot file do not sign in.
    pub(super) sign_in: Option<Arc<SignIn>>,
    pub skew: LastSkew,
    pub pacing: Pacing,
    pub region: String,
    /// The endpoint override in force, wherever it came from.
    pub endpoint: Option<String>,
    /// The profile that the credentials come from. Those in the environment belong to none.
    pub profile: Option<String>,
}

impl ConnectOptions {
    /// The profile that the flag or the environment names.
    pub fn named_profile(&self) -> Option<String> {
        let from_environment = || ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"].into_iter().find_map(variable);
        self.profile.clone().or_else(from_environment).filter(|name| !name.is_empty())
    }
}

pub fn profile_names() -> Vec<String> {
    Profiles::load().iter().flat_map(Profiles::names).map(str::to_owned).collect()
}

fn setup_error(problem: Problem) -> AwsError {
    AwsError::new(ErrorKind::Setup, problem.message)
}

impl Aws {
    pub async fn connect(
        target: &ConnectOptions,
        sign_ins: &SignIns,
        connections: &ConnectionPools,
        pacing: Pacing,
        log: RequestLog,
    ) -> Result<Self, AwsError> {
        let profiles = Profiles::load().map_err(setup_error)?;
        let profile = profiles.chosen(target.named_profile().as_deref()).map_err(setup_error)?;
        let chosen_by = if target.profile.is_some() { ChosenBy::Flag } else { ChosenBy::EnvironmentOrDefault };
        let recipe = match target.keys.clone() {
            Some(keys) => CredentialSource::Keys(keys, None),
            None => CredentialSource::choose(&profiles, &profile, chosen_by).map_err(setup_error)?,
        };

        let bundle = variable("AWS_CA_BUNDLE").or(profile.get("ca_bundle").map(str::to_owned));
        let connector: Arc<dyn HttpConnector> = if target.is_offline {
            Arc::new(Disconnected)
        } else {
            connections.pool(bundle.as_deref().map(in_home))?
        };
        let http_client = transport::client(Arc::clone(&connector), connections);
        let config = load_sdk_config(profiles.for_the_sdk(&profile), target.region.as_deref(), http_client).await?;

        let endpoint = target.endpoint.clone().or_else(|| configured_endpoint(&config, "EC2"));
        if let Some(url) = &endpoint
            && !url.starts_with("http://")
            && !url.starts_with("https://")
        {
            return Err(setup_error(Problem::new(format!("the endpoint {url} must start with https:// or http://"))));
        }

        let mut sign_in = sign_ins.of(&recipe, &config, &log);
        let mut config = config.into_builder();
        if let Some(url) = &target.endpoint {
            // The origin makes it win over an endpoint that is set for one service.
            config.set_endpoint_url(Some(url.clone())).insert_origin("endpoint_url", Origin::shared_config());
        }
        if target.keys.is_none()
            && let Some(OrgMember { name, role_arn: Some(arn), person, .. }) = &target.member
        {
            let role = CredentialSource::Member {
                name: name.clone(),
                arn: arn.clone(),
                source: Box::new(recipe),
                person: person.clone(),
            };
            let built = config.build();
            sign_in = sign_ins.through(Some(sign_in), &role, &built, &log);
            config = built.into_builder();
        }
        let config = config.credentials_provider(SharedCredentialsProvider::new(SdkCredentials(Arc::clone(&sign_in))));

        let profile = if environment_wins(&profile, chosen_by) { None } else { Some(profile.name) };
        let clients = Self::from_config(config.build(), connector, pacing, log)?;
        Ok(Self { endpoint, profile, sign_in: Some(sign_in), ..clients })
    }

    /// Clients for another region, with the same sign-in and the same connection pool.
    pub fn in_region(&self, region: &str) -> Result<Self, AwsError> {
        let config = self.config.to_builder().region(Region::new(region.to_owned())).build();
        let clients = Self::from_config(config, Arc::clone(&self.connector), self.pacing, self.log.clone())?;
        Ok(Self {
            endpoint: self.endpoint.clone(),
            profile: self.profile.clone(),
            sign_in: self.sign_in.clone(),
            ..clients
        })
    }

    /// Talks to `connector` alone, and reads no AWS config.
    pub fn embedded(
        key_id: &str,
        region: &str,
        connector: Arc<dyn HttpConnector>,
        pacing: Pacing,
        log: RequestLog,
    ) -> Result<Self, AwsError> {
        let config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(region.to_owned()))
            .credentials_provider(SharedCredentialsProvider::new(Credentials::new(key_id, "demo", None, None, "demo")))
            .http_client(transport::client(Arc::clone(&connector), &ConnectionPools::default()));
        Self::from_config(config.build(), connector, pacing, log)
    }

    pub fn disconnected(region: &str) -> Result<Self, AwsError> {
        Self::embedded("NONE", region, Arc::new(Disconnected), Pacing::default(), RequestLog::default())
    }

    /// Tells the guard which site's permits to accept. Only the first call has an effect.
    pub fn bind(&self, site: &Site) {
        self.site.get_or_init(|| site.clone());
    }

    /// Credentials for a process that cannot prompt, and that may need them for as long as `lasting`.
    pub async fn keys(&self, lasting: SignedDuration) -> Result<Option<Keys>, AwsError> {
        let Some(sign_in) = &self.sign_in else { return Ok(None) };
        let issued = sign_in.keys(lasting).await?;
        if sign_in.credential_source().needs_mfa_code() && !issued.lasts(lasting) {
            let cause = "the MFA session ends before the revert is due; shorten the wait, or raise duration_seconds";
            return Err(AwsError::new(ErrorKind::Setup, cause));
        }
        Ok(Some(issued.keys))
    }

    /// Where the credentials come from, in words.
    pub fn credential_origin(&self) -> String {
        self.sign_in.as_ref().map_or("made-up keys".to_owned(), |sign_in| sign_in.credential_source().to_string())
    }

    fn from_config(
        config: SdkConfig,
        connector: Arc<dyn HttpConnector>,
        pacing: Pacing,
        log: RequestLog,
    ) -> Result<Self, AwsError> {
        let region = config.region().map(ToString::to_string).unwrap_or_default();
        if !is_region_name(&region) {
            return Err(AwsError::new(
                ErrorKind::NoRegion,
                format!("\"{region}\" is not a region; write it like eu-west-1"),
            ));
        }
        let config = Arc::new(config);
        let site = Arc::new(OnceLock::new());
        let skew = LastSkew::default();
        let optional_timeout = pacing.reply_timeout.min(Duration::from_secs(8));
        // A server that stands in for S3 has no name for each bucket.
        let has_own_s3 = configured_endpoint(&config, "S3").is_some();
        // The SDK's clients share their method names but no trait.
        macro_rules! client {
            ($sdk:ident, $limit:expr $(, $setting:ident: $value:expr)?) => {{
                let config = Arc::clone(&config);
                let limit = $limit;
                let guard = Guard(Arc::clone(&site));
                let skew = skew.clone();
                LazyLock::new(Box::new(move || {
                    let config = without_retries(&config, limit);
                    let builder = $sdk::config::Builder::from(&config).interceptor(guard)$(.$setting($value))?;
                    $sdk::Client::from_conf(builder.interceptor(skew).build())
                }))
            }};
        }
        Ok(Self {
            ec2: client!(aws_sdk_ec2, pacing.reply_timeout),
            impatient_ec2: client!(aws_sdk_ec2, optional_timeout),
            sts: client!(aws_sdk_sts, Duration::from_secs(4)),
            quotas: client!(aws_sdk_servicequotas, Duration::from_secs(2)),
            organizations: client!(aws_sdk_organizations, pacing.reply_timeout),
            connector,
            log,
            pace: ReadRateLimiter::of_ec2(),
            trail_pace: ReadRateLimiter::one_every(pacing.between_lookups),
            log_events_pace: ReadRateLimiter::one_every(Pacing::BETWEEN_LOG_READS),
            cloudtrail: client!(aws_sdk_cloudtrail, pacing.reply_timeout),
            s3: client!(aws_sdk_s3, pacing.reply_timeout, force_path_style: has_own_s3),
            logs: client!(aws_sdk_cloudwatchlogs, pacing.reply_timeout),
            athena: client!(aws_sdk_athena, pacing.reply_timeout),
            lambda: client!(aws_sdk_lambda, optional_timeout),
            ecs: client!(aws_sdk_ecs, optional_timeout),
            batch: client!(aws_sdk_batch, optional_timeout),
            codebuild: client!(aws_sdk_codebuild, optional_timeout),
            autoscaling: client!(aws_sdk_autoscaling, optional_timeout),
            balancing: client!(aws_sdk_elasticloadbalancingv2, optional_timeout),
            rds: client!(aws_sdk_rds, optional_timeout),
            config,
            sign_in: None,
            skew,
            site,
            pacing,
            region,
            endpoint: None,
            profile: None,
        })
    }
}

/// Loads the region and the endpoints. The SDK is given no credentials here, since sgtui signs in by itself.
async fn load_sdk_config(
    config_file: String,
    region: Option<&str>,
    http_client: SharedHttpClient,
) -> Result<SdkConfig, AwsError> {
    let files = EnvConfigFiles::builder().with_contents(EnvConfigFileKind::Config, config_file).build();
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .profile_files(files)
        .profile_name("default")
        .no_credentials()
        .identity_cache(IdentityCache::no_cache())
        .http_client(http_client);
    if let Some(region) = region {
        loader = loader.region(Region::new(region.to_owned()));
    }

    let config = loader.load().await;
    if config.region().is_none() {
        let message = "no region is set; pass --region, set AWS_REGION, or add one to the profile";
        return Err(AwsError::new(ErrorKind::NoRegion, message));
    }
    Ok(config)
}

fn is_region_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}

/// The SDK would resend a write whose reply was lost. Retrying is decided in `retry` instead.
fn without_retries(config: &SdkConfig, limit: Duration) -> SdkConfig {
    let timeouts = TimeoutConfig::builder().read_timeout(limit).build();
    config.to_builder().retry_config(RetryConfig::disabled()).timeout_config(timeouts).build()
}

pub(super) fn configured_endpoint(config: &SdkConfig, service: &str) -> Option<String> {
    let key =
        ServiceConfigKey::builder().service_id(service).env("AWS_ENDPOINT_URL").profile("endpoint_url").build().ok()?;
    config
        .service_config()
        .and_then(|services| services.load_config(key))
        .or_else(|| config.endpoint_url().map(str::to_owned))
}
