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

/// What an explanation says of the one who called.
pub struct Caller {
    pub place: String,
    /// How to get credentials that work.
    pub remedy: String,
}

impl Caller {
    pub fn of(aws: &Aws) -> Self {
        Self {
            place: aws.endpoint.clone().unwrap_or_else(|| format!("AWS in {}", aws.region)),
            remedy: aws.sign_in.as_ref().map_or("log in again".to_owned(), |sign_in| sign_in.recipe().remedy()),
        }
    }
}

pub fn explain<E>(caller: &Caller, action: &str, error: &SdkError<E, HttpResponse>) -> AwsError
where
    E: Error + ProvideErrorMetadata + 'static,
{
    if let Some(in_signing_in) = causes(error).find_map(|cause| cause.downcast_ref::<AwsError>()) {
        return in_signing_in.clone();
    }
    let place = &caller.place;
    let cause = root_cause(error);
    let (kind, message) = match error {
        _ if causes(error).any(|cause| cause.is::<Blocked>()) => (ErrorKind::Setup, cause),
        SdkError::ServiceError(_) | SdkError::ResponseError(_) => explain_reply(caller, action, error),
        _ if causes(error).any(|cause| {
            cause.downcast_ref::<hyper_util::client::legacy::Error>().is_some_and(|error| error.is_connect())
        }) =>
        {
            (
                ErrorKind::Unreachable,
                format!("cannot reach {place} ({cause}); check the network, the region and any endpoint override"),
            )
        }
        SdkError::ConstructionFailure(_) => (ErrorKind::Setup, format!("{action} could not be built: {cause}")),
        SdkError::DispatchFailure(failure) if failure.is_timeout() => {
            (ErrorKind::TimedOut, format!("{place} did not answer {action} in time; check the network"))
        }
        _ => (ErrorKind::Broken, format!("the connection to {place} broke during {action} ({cause})")),
    };
    let request_id = error.meta().request_id().or(error.request_id()).map(str::to_owned);
    AwsError { kind, message, code: error.code().map(str::to_owned), request_id }
}

fn explain_reply<E: ProvideErrorMetadata>(
    caller: &Caller,
    action: &str,
    error: &SdkError<E, HttpResponse>,
) -> (ErrorKind, String) {
    let status = error.raw_response().map_or(0, |response| response.status().as_u16());
    // A denial ends in a long encoded blob that only STS can read.
    let said = error.message().unwrap_or_default().split(" Encoded authorization").next().unwrap_or_default();
    match error.code().map(|code| (code, ErrorKind::of_code(code))) {
        Some((_, Some(ErrorKind::Throttled))) => {
            (ErrorKind::Throttled, format!("AWS is throttling {action}; try again shortly"))
        }
        Some((code, Some(ErrorKind::Credentials))) => {
            match error.raw_response().and_then(Skew::of).filter(|skew| skew.is_too_large()) {
                Some(skew) => {
                    (ErrorKind::Setup, format!("{skew}, so AWS refuses its requests ({code}); set the clock"))
                }
                None => {
                    let doubt = match code {
                        "AuthFailure" => ", or this region is not enabled",
                        "InvalidClientTokenId" => ", or are for China or GovCloud and need a --region there",
                        _ => "",
                    };
                    let what = format!("AWS refused the credentials, which may have expired{doubt} ({code})");
                    (ErrorKind::Credentials, format!("{what}; {}", caller.remedy))
                }
            }
        }
        // A wrong MFA code is a denial too.
        Some((_, Some(ErrorKind::Denied))) if action.starts_with("AssumeRole") => {
            (ErrorKind::Denied, format!("STS denied {action}: {said}"))
        }
        Some((_, Some(ErrorKind::Denied))) => (ErrorKind::Denied, denial::explain(action, said)),
        Some((code, _)) if (400..500).contains(&status) => {
            (ErrorKind::Rejected, format!("AWS refused {action}: {said} ({code})"))
        }
        Some((code, _)) => (ErrorKind::Broken, format!("AWS failed on {action}: {said} ({code})")),
        None => (
            ErrorKind::Broken,
            format!("the reply to {action} was not AWS's (HTTP {status}); check any endpoint override or proxy"),
        ),
    }
}
