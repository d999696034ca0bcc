//! How long to wait, and which reads to repeat. Writes are never repeated here.

use std::error::Error;
use std::pin::Pin;
use std::time::{Duration, Instant};

use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_types::request_id::RequestId;

use super::{Aws, AwsError, ErrorKind};

#[derive(Clone, Copy, Debug)]
pub struct Pacing {
    /// The first wait between attempts. Later ones double.
    pub first_wait: Duration,
    pub reply_timeout: Duration,
    /// How long reads may lag behind a write before it counts as not confirmed.
    pub read_back: Duration,
}

impl Default for Pacing {
    fn default() -> Self {
        Self {
            first_wait: Duration::from_millis(250),
            reply_timeout: Duration::from_secs(20),
            read_back: Duration::from_secs(15),
        }
    }
}

impl Pacing {
    pub const THROTTLED_ATTEMPTS: u32 = 8;

    /// Jittered, so that parallel reads do not come back in step.
    pub fn wait(&self, attempt: u32) -> Duration {
        (self.first_wait * (1 << attempt.min(4))).mul_f64(0.75 + fastrand::f64() / 2.0)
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
        let result = request.await.map_err(|error| self.explain(action, &error));
        match &result {
            Ok(output) => self.log.record(label, "ok", started.elapsed(), output.request_id(), body),
            Err(error) => self.log.record(label, &error.brief(), started.elapsed(), error.request_id.as_deref(), body),
        }
        result
    }

    pub(super) async fn read<O, E, F>(&self, action: &str, need: Need, request: impl Fn() -> F) -> Result<O, AwsError>
    where
        O: RequestId,
        E: Error + ProvideErrorMetadata + 'static,
        F: Future<Output = SdkResult<O, E>>,
    {
        let mut made = 0;
        loop {
            let error = match self.attempt(action, action, None, Box::pin(request())).await {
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
            tokio::time::sleep(self.pacing.wait(made)).await;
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
