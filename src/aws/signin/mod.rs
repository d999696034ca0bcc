//! Signing in as the AWS CLI does. [`profiles`] reads its files, a [`Recipe`] says where the credentials come from,
//! and a [`SignIn`] gets them once for every region and request, and again when they lapse.

mod helper;
mod ini;
mod issuer;
pub mod profiles;
mod prompts;
pub mod recipe;
mod role_cache;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use aws_config::SdkConfig;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use issuer::{Demand, Issuer};
use jiff::{SignedDuration, Timestamp};
pub use prompts::{Need, Prompts};
use recipe::Recipe;

use super::{Keys, RequestLog};
use crate::clock::Clock;
use crate::model::{AwsError, ErrorKind};

/// Credentials are renewed this long before they expire, or halfway if they last less than twice that.
const MARGIN: SignedDuration = SignedDuration::from_mins(1);
/// If AWS refuses the keys that replaced refused ones as soon as this, more would not help.
const BETWEEN_RENEWALS: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Issued {
    pub keys: Keys,
    pub expiry: Option<Timestamp>,
}

impl Issued {
    fn left(&self) -> SignedDuration {
        self.expiry.map_or(SignedDuration::MAX, |expiry| Clock::of_system().wall().duration_until(expiry))
    }

    pub fn lasts(&self, length: SignedDuration) -> bool {
        self.left() > length
    }
}

/// A recipe, and the endpoint of the STS that it goes to.
type Way = (Recipe, Option<String>);

/// Every sign-in of this process.
#[derive(Debug, Default)]
pub struct SignIns {
    pub prompts: Arc<Prompts>,
    known: Mutex<HashMap<Way, Arc<SignIn>>>,
}

impl SignIns {
    /// One that has failed or was refused starts over.
    pub(super) fn of(&self, recipe: &Recipe, config: &SdkConfig, log: &RequestLog) -> Arc<SignIn> {
        let source = if let Recipe::Role(role) = recipe { Some(self.of(&role.source, config, log)) } else { None };
        self.through(source, recipe, config, log)
    }

    pub(super) fn through(
        &self,
        source: Option<Arc<SignIn>>,
        recipe: &Recipe,
        config: &SdkConfig,
        log: &RequestLog,
    ) -> Arc<SignIn> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (recipe.clone(), super::connect::configured_endpoint(config, "STS"));
        let earlier = known.get(&key);
        if let Some(sound) = earlier.filter(|earlier| earlier.state().is_sound()) {
            return Arc::clone(sound);
        }
        let prompts = Arc::clone(&self.prompts);
        let refused = earlier.and_then(|earlier| earlier.state().refused.clone());
        let issuer = Issuer { recipe: recipe.clone(), source, config: config.clone(), prompts, log: log.clone() };
        let sign_in =
            Arc::new(SignIn { issuer: Arc::new(issuer), state: Mutex::new(State { refused, ..State::default() }) });
        known.insert(key, Arc::clone(&sign_in));
        sign_in
    }
}

/// With its margin. Everyone who waits gets the same answer, a failure too, so that nobody is asked twice.
type Attempt = Shared<BoxFuture<'static, Result<(Issued, SignedDuration), AwsError>>>;

#[derive(Debug, Default)]
struct State {
    attempt: Option<Attempt>,
    /// The last keys that AWS refused.
    refused: Option<Keys>,
    renewed_at: Option<Instant>,
}

impl State {
    fn outcome(&self) -> Option<&Result<(Issued, SignedDuration), AwsError>> {
        self.attempt.as_ref()?.peek()
    }

    fn keys(&self) -> Option<&Keys> {
        self.outcome()?.as_ref().ok().map(|(issued, _)| &issued.keys)
    }

    fn is_sound(&self) -> bool {
        self.outcome().is_none_or(|outcome| outcome.is_ok() && self.keys() != self.refused.as_ref())
    }
}

#[derive(Debug)]
pub struct SignIn {
    issuer: Arc<Issuer>,
    state: Mutex<State>,
}

impl SignIn {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn recipe(&self) -> &Recipe {
        &self.issuer.recipe
    }

    /// New ones if those at hand will not last that long. The new ones may not either.
    pub fn keys(&self, lasting: SignedDuration) -> BoxFuture<'static, Result<Issued, AwsError>> {
        let mut state = self.state();
        if state
            .outcome()
            .is_some_and(|known| known.as_ref().is_ok_and(|(issued, margin)| !issued.lasts(lasting.max(*margin))))
        {
            state.attempt = None;
        }
        let issuer = Arc::clone(&self.issuer);
        let demand = Demand { lasting, other_than: state.refused.clone() };
        let attempt = state.attempt.get_or_insert_with(|| {
            // A task of its own, so that a prompt outlives whichever request happened to raise it.
            let task = tokio::spawn(async move { issuer.issue(demand).await });
            let ended = task.map(|ended| {
                ended.unwrap_or_else(|_| Err(AwsError::new(ErrorKind::Credentials, "signing in broke off")))
            });
            ended.map(|issued| issued.map(|issued| (issued.clone(), MARGIN.min(issued.left() / 2)))).boxed().shared()
        });
        attempt.clone().map(|outcome| outcome.map(|(issued, _)| issued)).boxed()
    }

    /// Hears that AWS refused a request that began at `began`, and says whether it may work with the next keys.
    pub fn was_refused(&self, has_expired: bool, began: Instant) -> bool {
        let mut state = self.state();
        if state.renewed_at.is_some_and(|renewed| renewed > began) {
            return has_expired;
        }
        state.refused = state.keys().cloned();
        let renews = has_expired
            && !matches!(self.recipe(), Recipe::Keys(..))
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
pub struct Provider(pub Arc<SignIn>);

impl ProvideCredentials for Provider {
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
