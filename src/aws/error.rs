//! Turns the SDK's errors into one plain sentence, and into what may safely be concluded from them.

use std::error::Error;

use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_types::request_id::RequestId;

use super::guard::Blocked;
use super::skew::Skew;
use super::{Aws, denial};
use crate::model::{AwsError, ErrorKind};

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let text = causes(error).last().map(ToString::to_string).unwrap_or_default();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// What an error message needs to know about the session that made the call.
pub struct Caller {
    pub place: String,
    /// How to get credentials that work.
    pub remedy: String,
}

impl Caller {
    pub fn of(aws: &Aws) -> Self {
        Self {
            place: aws.endpoint.clone().unwrap_or_else(|| format!("AWS in {}", aws.region)),
            remedy: aws
                .sign_in
                .as_ref()
                .map_or("log in again".to_owned(), |sign_in| sign_in.credential_source().remedy()),
        }
    }
}

pub fn explain<E>(caller: &Caller, action: &str, error: &SdkError<E, HttpResponse>) -> AwsError
where
    E: Error + ProvideErrorMetadata + 'static,
{
    if let Some(sign_in_error) = causes(error).find_map(|cause| cause.downcast_ref::<AwsError>()) {
        return sign_in_error.clone();
    }
    let place = &caller.place;
    let cause = root_cause(error);
    let was_blocked = causes(error).any(|cause| cause.is::<Blocked>());
    let (kind, message) = match error {
        _ if was_blocked => (ErrorKind::Setup, cause),
        SdkError::ServiceError(_) | SdkError::ResponseError(_) => explain_reply(caller, action, error),
        _ if causes(error).any(is_connect_error) => (
            ErrorKind::Unreachable,
            format!("cannot reach {place} ({cause}); check the network, the region and any endpoint override"),
        ),
        SdkError::ConstructionFailure(_) => {
            (ErrorKind::Setup, format!("sgtui could not build the request {action}: {cause}"))
        }
        SdkError::DispatchFailure(failure) if failure.is_timeout() => {
            (ErrorKind::TimedOut, format!("{place} did not answer {action} in time; check the network"))
        }
        _ => (ErrorKind::Broken, format!("the connection to {place} broke during {action} ({cause})")),
    };
    let request_id = error.meta().request_id().or(error.request_id()).map(str::to_owned);
    AwsError { kind, message, code: error.code().map(str::to_owned), request_id }
}

fn is_connect_error(error: &(dyn Error + 'static)) -> bool {
    error.downcast_ref::<hyper_util::client::legacy::Error>().is_some_and(|error| error.is_connect())
}

fn explain_reply<E: ProvideErrorMetadata>(
    caller: &Caller,
    action: &str,
    error: &SdkError<E, HttpResponse>,
) -> (ErrorKind, String) {
    let status = error.raw_response().map_or(0, |response| response.status().as_u16());
    // A denial ends in a long encoded blob that only STS can read.
    let said = error.message().unwrap_or_default().split(" Encoded authorization").next().unwrap_or_default();
    let Some(code) = error.code() else {
        let message = format!(
            "the reply to {action} did not come from AWS (HTTP {status}). Check your proxy and any endpoint \
                 override"
        );
        return (ErrorKind::Broken, message);
    };

    match ErrorKind::of_code(code) {
        Some(ErrorKind::Throttled) => (ErrorKind::Throttled, format!("AWS is throttling {action}; try again shortly")),
        Some(ErrorKind::Credentials) => explain_refused_credentials(caller, code, error.raw_response()),
        // A wrong MFA code is a denial too.
        Some(ErrorKind::Denied) if action.starts_with("AssumeRole") => {
            (ErrorKind::Denied, format!("STS denied {action}: {said}"))
        }
        Some(ErrorKind::Denied) => (ErrorKind::Denied, denial::explain(action, said)),
        _ if (400..500).contains(&status) => (ErrorKind::Rejected, format!("AWS refused {action}: {said} ({code})")),
        _ => (ErrorKind::Broken, format!("AWS failed on {action}: {said} ({code})")),
    }
}

/// AWS uses the same codes for bad credentials, a wrong clock and a wrong region.
fn explain_refused_credentials(caller: &Caller, code: &str, response: Option<&HttpResponse>) -> (ErrorKind, String) {
    if let Some(skew) = response.and_then(Skew::of)
        && skew.is_too_large()
    {
        return (ErrorKind::Setup, format!("{skew}, so AWS refuses its requests ({code}); set the clock"));
    }
    let other_cause = match code {
        "AuthFailure" => ", or this region is not enabled",
        "InvalidClientTokenId" => ", or are for China or GovCloud and need --region with a region there",
        _ => "",
    };
    let refusal = format!("AWS refused the credentials, which may have expired{other_cause} ({code})");
    (ErrorKind::Credentials, format!("{refusal}; {}", caller.remedy))
}
