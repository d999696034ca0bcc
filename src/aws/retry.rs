//! How fast to read, and which requests to repeat.

use std::error::Error;
use std::num::NonZeroU32;
use std::pin::Pin;
use std::time::{Duration, Instant};

use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_types::request_id::RequestId;
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};

use super::Aws;
use super::error::{Caller, explain};
use crate::clock::Clock;
use crate::model::{AwsError, ErrorKind, Pacing};

/// EC2 allows a burst of 100 reads of one kind, and then 20 a second. Some of both is left for others.
const READS: Quota =
    Quota::per_second(NonZeroU32::MIN.saturating_add(17)).allow_burst(NonZeroU32::MIN.saturating_add(79));

impl governor::clock::Clock for Clock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        Clock::now(self).steady
    }
}

#[derive(Debug)]
pub(super) struct ReadPace(RateLimiter<NotKeyed, InMemoryState, Clock, NoOpMiddleware<Duration>>);

impl ReadPace {
    pub fn of_ec2() -> Self {
        Self(RateLimiter::direct_with_clock(READS, Clock::of_system()))
    }

    /// Without a burst.
    pub fn one_every(period: Duration) -> Self {
        Self(RateLimiter::direct_with_clock(Quota::with_period(period).unwrap_or(READS), Clock::of_system()))
    }

    pub async fn wait(&self) {
        while let Err(refusal) = self.0.check() {
            tokio::time::sleep(refusal.wait_time_from(self.0.clock().now().steady)).await;
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Required,
    /// Fails at once, so that its answer is simply unknown.
    Optional,
}

pub(super) type SdkResult<O, E> = Result<O, SdkError<E, HttpResponse>>;

impl Aws {
    /// Runs one request, and logs it under `label`. The SDK's futures are too large to keep on the stack.
    pub(super) async fn attempt<O, E>(
        &self,
        action: &str,
        label: &str,
        body: Option<&str>,
        request: Pin<Box<impl Future<Output = SdkResult<O, E>>>>,
    ) -> Result<O, AwsError>
    where
        O: RequestId,
        E: Error + ProvideErrorMetadata + 'static,
    {
        let started = Instant::now();
        let result = request.await.map_err(|error| explain(&Caller::of(self), action, &error));
        match &result {
            Ok(output) => self.log.record(label, "ok", started.elapsed(), output.request_id(), body),
            Err(error) => self.log.record(label, &error.brief(), started.elapsed(), error.request_id.as_deref(), body),
        }
        result
    }

    /// Makes a request once more if it met a session that has lapsed and can be renewed. It did nothing the first time.
    pub(super) async fn renewing<O, F>(&self, request: impl Fn() -> F) -> Result<O, AwsError>
    where
        F: Future<Output = Result<O, AwsError>>,
    {
        let began = Instant::now();
        let mut is_first = true;
        loop {
            let result = request().await;
            let code = result
                .as_ref()
                .err()
                .filter(|error| error.kind == ErrorKind::Credentials)
                .and_then(|error| error.code.as_ref());
            match code.zip(self.sign_in.as_ref()) {
                Some((code, sign_in)) if is_first && sign_in.was_refused(code.contains("Expired"), began) => {
                    is_first = false
                }
                _ => return result,
            }
        }
    }

    pub(super) async fn read<O, E, F>(&self, action: &str, need: Need, request: impl Fn() -> F) -> Result<O, AwsError>
    where
        O: RequestId,
        E: Error + ProvideErrorMetadata + 'static,
        F: Future<Output = SdkResult<O, E>>,
    {
        let mut made = 0;
        loop {
            let error = match self.renewing(|| self.attempt(action, action, None, Box::pin(request()))).await {
                Ok(output) => return Ok(output),
                Err(error) => error,
            };
            let allowed = match (error.kind, need) {
                (ErrorKind::Throttled, Need::Required) => Pacing::THROTTLED_ATTEMPTS,
                (ErrorKind::Throttled, Need::Optional) | (ErrorKind::Broken, Need::Required) => 4,
                (ErrorKind::Unreachable, Need::Required) => 2,
                _ => 1,
            };
            if made + 1 >= allowed {
                return Err(error);
            }
            // Jittered, so that parallel reads do not come back in step.
            tokio::time::sleep(self.pacing.wait(made).mul_f64(0.75 + fastrand::f64() / 2.0)).await;
            made += 1;
        }
    }

    /// `take` consumes a page and returns its token. A page may be empty and still have one.
    pub(super) async fn read_pages<O, E, F>(
        &self,
        action: &str,
        need: Need,
        request: impl Fn(Option<String>) -> F,
        mut take: impl FnMut(O) -> Option<String>,
    ) -> Result<(), AwsError>
    where
        O: RequestId,
        E: Error + ProvideErrorMetadata + 'static,
        F: Future<Output = SdkResult<O, E>>,
    {
        let mut token = None;
        loop {
            let page = self.read(action, need, || request(token.clone())).await?;
            match take(page).filter(|next| !next.is_empty()) {
                None => return Ok(()),
                next if next == token => {
                    return Err(AwsError::new(ErrorKind::Broken, format!("{action} keeps returning the same page")));
                }
                next => token = next,
            }
        }
    }
}
