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
const EC2_READ_RATE: Quota =
    Quota::per_second(NonZeroU32::MIN.saturating_add(17)).allow_burst(NonZeroU32::MIN.saturating_add(79));

impl governor::clock::Clock for Clock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        Clock::now(self).steady
    }
}

/// A rate limit on one kind of read.
#[derive(Debug)]
pub(super) struct ReadRateLimiter(RateLimiter<NotKeyed, InMemoryState, Clock, NoOpMiddleware<Duration>>);

impl ReadRateLimiter {
    pub fn of_ec2() -> Self {
        Self(RateLimiter::direct_with_clock(EC2_READ_RATE, Clock::of_system()))
    }

    /// One read in each period, with no burst.
    pub fn one_every(period: Duration) -> Self {
        Self(RateLimiter::direct_with_clock(Quota::with_period(period).unwrap_or(EC2_READ_RATE), Clock::of_system()))
    }

    pub async fn wait(&self) {
        while let Err(refusal) = self.0.check() {
            tokio::time::sleep(refusal.wait_time_from(self.0.clock().now().steady)).await;
        }
    }
}

/// Whether sgtui can do without a read, which decides how often the read is retried.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReadImportance {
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

    /// Repeats a request once if the credentials had expired and can be renewed. That is safe even for a write, because
    /// AWS refused the first request.
    pub(super) async fn renewing<O, F>(&self, request: impl Fn() -> F) -> Result<O, AwsError>
    where
        F: Future<Output = Result<O, AwsError>>,
    {
        let began = Instant::now();
        let mut has_renewed = false;
        loop {
            let result = request().await;
            if !has_renewed
                && let Err(error) = &result
                && error.kind == ErrorKind::Credentials
                && let Some(code) = &error.code
                && let Some(sign_in) = &self.sign_in
                && sign_in.was_refused(code, began)
            {
                has_renewed = true;
                continue;
            }
            return result;
        }
    }

    pub(super) async fn read<O, E, F>(
        &self,
        action: &str,
        need: ReadImportance,
        request: impl Fn() -> F,
    ) -> Result<O, AwsError>
    where
        O: RequestId,
        E: Error + ProvideErrorMetadata + 'static,
        F: Future<Output = SdkResult<O, E>>,
    {
        let mut retries = 0;
        loop {
            let error = match self.renewing(|| self.attempt(action, action, None, Box::pin(request()))).await {
                Ok(output) => return Ok(output),
                Err(error) => error,
            };
            let most_attempts = match (error.kind, need) {
                (ErrorKind::Throttled, ReadImportance::Required) => Pacing::THROTTLED_ATTEMPTS,
                (ErrorKind::Throttled, ReadImportance::Optional) | (ErrorKind::Broken, ReadImportance::Required) => 4,
                (ErrorKind::Unreachable, ReadImportance::Required) => 2,
                _ => 1,
            };
            if retries + 1 >= most_attempts {
                return Err(error);
            }
            // Jittered, so that parallel reads do not come back in step.
            let jitter = 0.75 + fastrand::f64() / 2.0;
            tokio::time::sleep(self.pacing.wait(retries).mul_f64(jitter)).await;
            retries += 1;
        }
    }

    /// `take` consumes a page and returns its token. A page may be empty and still have one.
    pub(super) async fn read_pages<O, E, F>(
        &self,
        action: &str,
        need: ReadImportance,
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
            let next_token = take(page).filter(|next| !next.is_empty());
            if next_token.is_none() {
                return Ok(());
            }
            if next_token == token {
                return Err(AwsError::new(ErrorKind::Broken, format!("{action} keeps returning the same page")));
            }
            token = next_token;
        }
    }
}
