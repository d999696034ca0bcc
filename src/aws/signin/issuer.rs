//! Gets one set of credentials from the source that a profile names.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::login::LoginCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::sso::SsoCredentialsProvider;
use aws_config::{Region, SdkConfig};
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_sts::error::ProvideErrorMetadata;
use jiff::{SignedDuration, Timestamp};

use super::credential_source::{CredentialSource, RoleSettings};
use super::{IssuedKeys, Prompts, SignIn, helper, role_cache};
use crate::aws::error::{Caller, explain, root_cause};
use crate::aws::person::{as_session_name, local_user};
use crate::aws::retry::SdkResult;
use crate::aws::{Keys, RequestLog};
use crate::clock::Clock;
use crate::model::{AwsError, ErrorKind};

/// The AWS CLI takes a cached session with less than this left for expired.
const SHORTEST_CACHED: SignedDuration = SignedDuration::from_mins(15);

/// The conditions that new credentials must meet.
#[derive(Clone, Debug, Default)]
pub struct CredentialRequirements {
    pub lasting: SignedDuration,
    /// Keys that AWS has refused.
    pub other_than: Option<Keys>,
}

/// Everything that it takes to get credentials from one source.
#[derive(Debug)]
pub struct Issuer {
    pub credential_source: CredentialSource,
    /// For a role, the sign-in from which it is assumed.
    pub source: Option<Arc<SignIn>>,
    /// As for the AWS CLI, `--endpoint-url` has no say in signing in.
    pub config: SdkConfig,
    pub prompts: Arc<Prompts>,
    pub log: RequestLog,
}

/// CloudTrail shows this with every call, so it should name the person.
fn session_name(given: Option<&String>) -> String {
    let own = || as_session_name(&local_user()?);
    given.cloned().or_else(own).unwrap_or_else(|| format!("sgtui-{}", Clock::of_system().wall().as_second()))
}

impl Issuer {
    pub async fn issue(&self, demand: CredentialRequirements) -> Result<IssuedKeys, AwsError> {
        let mut provider_config = ProviderConfig::without_region().with_region(self.config.region().cloned());
        if let Some(http) = self.config.http_client() {
            provider_config = provider_config.with_http_client(http);
        }
        let issued = match &self.credential_source {
            CredentialSource::Keys(keys, _) => IssuedKeys { keys: keys.clone(), expiry: None },
            CredentialSource::Role(role) => Box::pin(self.assume(role, demand)).await?,
            CredentialSource::Member { arn, source, person, .. } => {
                let in_environment = std::env::var("AWS_ROLE_SESSION_NAME").ok().filter(|name| !name.is_empty());
                let own = person.as_deref().and_then(as_session_name);
                let name = session_name(source.session_name().or(in_environment.as_ref()).or(own.as_ref()));
                let request = self.sts_of_source().await?.assume_role().role_arn(arn).role_session_name(name);
                self.ask_sts("AssumeRole", request.send(), |reply| reply.credentials).await?
            }
            CredentialSource::Helper { command, .. } => {
                helper::run(command, &self.prompts).await.map_err(|cause| self.failed(&cause))?
            }
            CredentialSource::WebIdentity { role, token_file, session_name: name } => {
                let token = std::fs::read_to_string(token_file).map_err(|error| self.failed(&error.to_string()))?;
                let request = aws_sdk_sts::Client::new(&self.config).assume_role_with_web_identity().role_arn(role);
                let request = request.role_session_name(session_name(name.as_ref())).web_identity_token(token.trim());
                self.ask_sts("AssumeRoleWithWebIdentity", request.send(), |reply| reply.credentials).await?
            }
            CredentialSource::Sso(sso) => {
                let mut provider =
                    SsoCredentialsProvider::builder().configure(&provider_config).start_url(&sso.start_url);
                provider.set_session_name(sso.session.clone());
                let provider = provider.region(Region::new(sso.region.clone())).account_id(&sso.account);
                // The SDK renews the session's token in its file with no lock, so the first profile goes alone.
                let mut start_urls = self.prompts.sso_sessions.lock().await;
                let is_first = start_urls.insert(sso.start_url.clone());
                if !is_first {
                    drop(start_urls);
                }
                self.ask_provider(provider.role_name(&sso.role).build()).await?
            }
            CredentialSource::Login { session, .. } => {
                self.ask_provider(LoginCredentialsProvider::builder(session).configure(&provider_config).build())
                    .await?
            }
            CredentialSource::Container => {
                self.ask_provider(EcsCredentialsProvider::builder().configure(&provider_config).build()).await?
            }
            CredentialSource::Instance => {
                self.ask_provider(ImdsCredentialsProvider::builder().configure(&provider_config).build()).await?
            }
        };
        if !issued.lasts(SignedDuration::ZERO) {
            return Err(self.failed("its credentials have expired already, unless this machine's clock is wrong"));
        }
        Ok(issued)
    }

    fn failed(&self, cause: &str) -> AwsError {
        AwsError::new(ErrorKind::Credentials, format!("cannot sign in with {}: {cause}", self.credential_source))
    }

    async fn ask_provider(&self, provider: impl ProvideCredentials) -> Result<IssuedKeys, AwsError> {
        let remedy = self.credential_source.remedy();
        let found = provider.provide_credentials().await.map_err(|error| match error {
            CredentialsError::CredentialsNotLoaded(_) if self.credential_source == CredentialSource::Instance => {
                AwsError::new(ErrorKind::Credentials, format!("no AWS credentials were found; {remedy}"))
            }
            error => self.failed(&format!("{}; {remedy}", root_cause(&error))),
        })?;
        let id = found.access_key_id().to_owned();
        let secret = found.secret_access_key().to_owned();
        let keys = Keys { id, secret, token: found.session_token().map(str::to_owned) };
        Ok(IssuedKeys { keys, expiry: found.expiry().and_then(|expiry: SystemTime| expiry.try_into().ok()) })
    }

    async fn sts_of_source(&self) -> Result<aws_sdk_sts::Client, AwsError> {
        let source = self.source.as_ref().ok_or_else(|| self.failed("it names no source of credentials"))?;
        let keys = source.keys(SignedDuration::ZERO).await?.keys.credentials(None);
        let config = aws_sdk_sts::config::Builder::from(&self.config).credentials_provider(keys).build();
        Ok(aws_sdk_sts::Client::from_conf(config))
    }

    async fn assume(&self, role: &RoleSettings, demand: CredentialRequirements) -> Result<IssuedKeys, AwsError> {
        let is_usable = |cached: &IssuedKeys| {
            cached.lasts(demand.lasting.max(SHORTEST_CACHED)) && demand.other_than.as_ref() != Some(&cached.keys)
        };
        if let Some(cached) = role_cache::load(role).filter(is_usable) {
            return Ok(cached);
        }
        // The source goes first, since its own prompt could outlast the code.
        let sts = self.sts_of_source().await?;
        let code = match &role.mfa_device {
            None => None,
            Some(device) => Some(self.mfa_code(&role.profile, device).await?),
        };
        let request = sts
            .assume_role()
            .role_arn(&role.arn)
            .role_session_name(session_name(role.session_name.as_ref()))
            .set_external_id(role.external_id.clone())
            .set_duration_seconds(role.seconds)
            .set_serial_number(role.mfa_device.clone())
            .set_token_code(code);
        let issued = self.ask_sts("AssumeRole", request.send(), |reply| reply.credentials).await?;
        // Without the cache the next start only has to ask again.
        let _ = role_cache::save(role, issued.clone());
        Ok(issued)
    }

    async fn mfa_code(&self, profile: &str, device: &str) -> Result<String, AwsError> {
        self.prompts.code(profile, device).await.map_err(|cause| {
            AwsError::new(ErrorKind::Credentials, format!("profile {profile} needs an MFA code, and {cause}"))
        })
    }

    async fn ask_sts<O, E: std::error::Error + ProvideErrorMetadata + 'static>(
        &self,
        action: &str,
        request: impl Future<Output = SdkResult<O, E>>,
        credentials: impl FnOnce(O) -> Option<aws_sdk_sts::types::Credentials>,
    ) -> Result<IssuedKeys, AwsError> {
        let started = Instant::now();
        let caller = Caller { place: "STS".to_owned(), remedy: self.credential_source.remedy() };
        let reply = Box::pin(request).await.map_err(|error| explain(&caller, action, &error));
        match &reply {
            Ok(_) => self.log.record(action, "ok", started.elapsed(), None, None),
            Err(error) => self.log.record(action, &error.brief(), started.elapsed(), None, None),
        }

        let output = reply.map_err(|error| self.failed(&error.message))?;
        let found = credentials(output).ok_or_else(|| self.failed("STS gave no credentials"))?;
        let keys = Keys { id: found.access_key_id, secret: found.secret_access_key, token: Some(found.session_token) };
        Ok(IssuedKeys { keys, expiry: Timestamp::from_second(found.expiration.secs()).ok() })
    }
}
