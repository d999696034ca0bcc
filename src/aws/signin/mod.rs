//! Signing in as the AWS CLI does. [`profiles`] reads its files, a [`CredentialSource`] says where the credentials come from,
//! and a [`SignIn`] gets them once for every region and request, and again when they lapse.

pub mod credential_source;
mod helper;
mod ini;
mod issuer;
pub mod profiles;
mod prompts;
mod role_cache;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use aws_config::SdkConfig;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use credential_source::CredentialSource;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use issuer::{CredentialRequirements, Issuer};
use jiff::{SignedDuration, Timestamp};
pub use prompts::{PromptRequest, Prompts};

use super::{Keys, RequestLog};
use crate::clock::Clock;
use crate::model::{AwsError, ErrorKind};

/// Credentials are renewed this long before they expire, or halfway if they last less than twice that.
const MARGIN: SignedDuration = SignedDuration::from_mins(1);
/// If AWS refuses the keys that replaced refused ones as soon as this, more would not help.
const BETWEEN_RENEWALS: Duration = Duration::from_secs(60);

/// Keys, and when they expire if that is known.
#[derive(Clone, Debug)]
pub struct IssuedKeys {
    pub keys: Keys,
    pub expiry: Option<Timestamp>,
}

impl IssuedKeys {
    fn left(&self) -> SignedDuration {
        self.expiry.map_or(SignedDuration::MAX, |expiry| Clock::of_system().wall().duration_until(expiry))
    }

    pub fn lasts(&self, length: SignedDuration) -> bool {
        self.left() > length
    }
}

/// Tools that export credentials to the environment say there when they expire.
fn expiry_in_environment() -> Option<Timestamp> {
    profiles::variable("AWS_CREDENTIAL_EXPIRATION")?.trim().parse().ok()
}

/// What makes two sign-ins the same.
#[derive(Debug, PartialEq, Eq, Hash)]
struct SignInKey {
    credential_source: CredentialSource,
    sts_endpoint: Option<String>,
}

/// Every sign-in of this process.
#[derive(Debug, Default)]
pub struct SignIns {
    pub prompts: Arc<Prompts>,
    known: Mutex<HashMap<SignInKey, Arc<SignIn>>>,
}

impl SignIns {
    /// The sign-in for a recipe. One that has failed or was refused starts over.
    pub(super) fn of(&self, credential_source: &CredentialSource, config: &SdkConfig, log: &RequestLog) -> Arc<SignIn> {
        let source = match credential_source {
            CredentialSource::Role(role) => Some(self.of(&role.source, config, log)),
            _ => None,
        };
        self.through(source, credential_source, config, log)
    }

    pub(super) fn through(
        &self,
        source: Option<Arc<SignIn>>,
        credential_source: &CredentialSource,
        config: &SdkConfig,
        log: &RequestLog,
    ) -> Arc<SignIn> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let key = SignInKey {
            credential_source: credential_source.clone(),
            sts_endpoint: super::connect::configured_endpoint(config, "STS"),
        };
        let earlier = known.get(&key);
        if let Some(sound) = earlier.filter(|earlier| earlier.state().is_sound()) {
            return Arc::clone(sound);
        }
        let prompts = Arc::clone(&self.prompts);
        let refused = earlier.and_then(|earlier| earlier.state().refused.clone());
        let issuer = Issuer {
            credential_source: credential_source.clone(),
            source,
            config: config.clone(),
            prompts,
            log: log.clone(),
        };
        let state = Mutex::new(SignInState { refused, ..SignInState::default() });
        let sign_in = Arc::new(SignIn { issuer: Arc::new(issuer), state });
        known.insert(key, Arc::clone(&sign_in));
        sign_in
    }
}

/// Keys, and how long before their expiry they are to be renewed.
#[derive(Clone, Debug)]
struct Lease {
    issued: IssuedKeys,
    margin: SignedDuration,
}

/// Everyone who waits gets the same answer, a failure too, so that nobody is asked twice.
type SignInAttempt = Shared<BoxFuture<'static, Result<Lease, AwsError>>>;

#[derive(Debug, Default)]
struct SignInState {
    attempt: Option<SignInAttempt>,
    /// The last keys that AWS refused.
    refused: Option<Keys>,
    renewed_at: Option<Instant>,
}

impl SignInState {
    /// `None` until an attempt has ended.
    fn outcome(&self) -> Option<&Result<Lease, AwsError>> {
        self.attempt.as_ref()?.peek()
    }

    fn lease(&self) -> Option<&Lease> {
        self.outcome()?.as_ref().ok()
    }

    fn keys(&self) -> Option<&Keys> {
        self.lease().map(|lease| &lease.issued.keys)
    }

    fn is_sound(&self) -> bool {
        match self.outcome() {
            None => true,
            Some(Ok(lease)) => self.refused.as_ref() != Some(&lease.issued.keys),
            Some(Err(_)) => false,
        }
    }
}

/// Gets the keys of one recipe, and new ones when those lapse.
#[derive(Debug)]
pub struct SignIn {
    issuer: Arc<Issuer>,
    state: Mutex<SignInState>,
}

impl SignIn {
    fn state(&self) -> MutexGuard<'_, SignInState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn credential_source(&self) -> &CredentialSource {
        &self.issuer.credential_source
    }

    /// Gets new keys if those at hand will not last that long. The new ones may not either.
    pub fn keys(&self, lasting: SignedDuration) -> BoxFuture<'static, Result<IssuedKeys, AwsError>> {
        let mut state = self.state();
        if state.lease().is_some_and(|lease| !lease.issued.lasts(lasting.max(lease.margin))) {
            state.attempt = None;
        }
        let demand = CredentialRequirements { lasting, other_than: state.refused.clone() };
        let attempt = state.attempt.get_or_insert_with(|| self.start_attempt(demand)).clone();
        async move { Ok(attempt.await?.issued) }.boxed()
    }

    fn start_attempt(&self, demand: CredentialRequirements) -> SignInAttempt {
        let issuer = Arc::clone(&self.issuer);
        // It is a task of its own, so that a prompt outlives whichever request happened to raise it.
        let task = tokio::spawn(async move { issuer.issue(demand).await });
        let lease = async move {
            let issued =
                task.await.map_err(|_| AwsError::new(ErrorKind::Credentials, "signing in was interrupted"))??;
            Ok(Lease { margin: MARGIN.min(issued.left() / 2), issued })
        };
        lease.boxed().shared()
    }

    /// When the keys at hand expire, if that is within `needed` and new ones cannot be counted on.
    pub async fn final_expiry_within(&self, needed: SignedDuration) -> Result<Option<Timestamp>, AwsError> {
        let mut issued = self.keys(SignedDuration::ZERO).await?;
        if matches!(self.credential_source(), CredentialSource::Keys(_, None)) {
            issued.expiry = expiry_in_environment();
        }
        if issued.lasts(needed) {
            return Ok(None);
        }
        let can_renew = match (self.credential_source(), &self.issuer.source) {
            // A helper has been asked for keys that last, and may only be handing out a stored session.
            (CredentialSource::Keys(..) | CredentialSource::Helper { .. }, _) => false,
            (_, Some(source)) => {
                source.keys(needed).await?;
                Box::pin(source.final_expiry_within(needed)).await?.is_none()
            }
            (_, None) => true,
        };
        Ok(if can_renew { None } else { issued.expiry })
    }

    /// Hears that AWS refused a request that began at `began`, and says whether it may work with the next keys.
    pub fn was_refused(&self, error_code: &str, began: Instant) -> bool {
        let has_expired = error_code.contains("Expired");
        let mut state = self.state();
        if state.renewed_at.is_some_and(|renewed| renewed > began) {
            return has_expired;
        }
        state.refused = state.keys().cloned();
        let renews = has_expired
            && !matches!(self.credential_source(), CredentialSource::Keys(..))
            && state.renewed_at.is_none_or(|renewed| renewed.elapsed() > BETWEEN_RENEWALS);
        if renews {
            state.attempt = None;
            state.renewed_at = Some(Instant::now());
        }
        renews
    }
}

/// A sign-in as the SDK takes it.
#[derive(Debug)]
pub struct SdkCredentials(pub Arc<SignIn>);

impl ProvideCredentials for SdkCredentials {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            let issued = self.0.keys(SignedDuration::ZERO).await.map_err(CredentialsError::provider_error)?;
            Ok(issued.keys.credentials(issued.expiry))
        })
    }
}
