//! How far this machine's clock is off. AWS refuses a request for that with the same codes as for bad credentials.

use std::sync::{Arc, Mutex, PoisonError};

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::BeforeDeserializationInterceptorContextRef as Incoming;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use jiff::SignedDuration;
use jiff::fmt::rfc2822::DateTimeParser;

use crate::clock::Clock;

/// The difference between this machine's clock and AWS's. It is positive if this machine is ahead.
#[derive(Clone, Copy, Debug)]
pub struct Skew(SignedDuration);

impl Skew {
    pub(super) fn of(response: &HttpResponse) -> Option<Self> {
        let date = response.headers().get("date")?;
        let aws_time = DateTimeParser::new().relaxed_weekday(true).parse_timestamp(date).ok()?;
        Some(Self(aws_time.duration_until(Clock::of_system().wall())))
    }

    /// AWS starts to refuse at five minutes.
    pub fn is_too_large(self) -> bool {
        self.0.abs() > SignedDuration::from_mins(4)
    }
}

impl std::fmt::Display for Skew {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let side = if self.0.is_negative() { "behind" } else { "ahead of" };
        match self.0.abs().as_secs() {
            ..3 => write!(f, "this machine's clock agrees with AWS's"),
            seconds @ ..120 => write!(f, "this machine's clock is {seconds} seconds {side} AWS's"),
            seconds => write!(f, "this machine's clock is {} minutes {side} AWS's", (seconds + 30) / 60),
        }
    }
}

/// An interceptor that remembers the skew of the last reply.
#[derive(Clone, Debug, Default)]
pub struct LastSkew(Arc<Mutex<Option<Skew>>>);

impl LastSkew {
    pub fn get(&self) -> Option<Skew> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Intercept for LastSkew {
    fn name(&self) -> &'static str {
        "LastSkew"
    }

    fn read_after_transmit(
        &self,
        context: &Incoming<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Skew::of(context.response());
        Ok(())
    }
}
