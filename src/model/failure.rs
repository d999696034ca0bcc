//! Why something could not be done, in words for the user, and what may safely be concluded from it.

use super::Problem;

/// What a failure implies about the account, and about trying again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// Nothing was changed.
    Failed,
    /// Nothing was changed, and logging in again or waiting may help.
    Connection,
    Usage,
    /// A check refused it.
    Refused,
    /// Reads do not show what an earlier run did, and the answer depends on that.
    Unsettled,
    /// Two reads contradict each other, so neither is believed. That passes if one of them only lags.
    Inconsistent,
}

impl FailureKind {
    pub fn may_be_lag(self) -> bool {
        matches!(self, Self::Unsettled | Self::Inconsistent)
    }
}

/// What the user could choose, to get past a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingSetting {
    Profile,
    Region,
}

/// What to do about a failure, where a shell and the console need different words for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    ChooseOneSite,
    OverridePolicy,
}

/// An operation that could not be completed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub hint: Option<Hint>,
    pub lack: Option<MissingSetting>,
    pub message: String,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, hint: None, lack: None, message: message.into() }
    }

    pub fn with_hint(self, hint: Hint) -> Self {
        Self { hint: Some(hint), ..self }
    }

    pub fn is_expired_login(&self) -> bool {
        self.kind == FailureKind::Connection && self.lack == Some(MissingSetting::Profile)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Failed, message)
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Refused, message)
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Usage, message)
    }

    /// The message as it may be stored: what a credential helper printed stays out.
    pub fn for_journal(&self) -> String {
        match self.kind {
            FailureKind::Connection => "the connection or the credentials failed".to_owned(),
            _ => self.message.clone(),
        }
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::refused(problem.message)
    }
}

/// The ways in which a request to AWS can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The configuration is unusable. Nothing was sent.
    Setup,
    /// No region is set, or none by such a name.
    NoRegion,
    Credentials,
    /// No connection was made. Nothing was sent.
    Unreachable,
    Denied,
    Throttled,
    /// AWS answered, and refused.
    Rejected,
    /// No reply came in time. A write may have taken effect.
    TimedOut,
    /// The connection broke or AWS failed. A write may have taken effect.
    Broken,
}

impl ErrorKind {
    /// What an error code means, unless it is a refusal of that very request.
    pub fn of_code(code: &str) -> Option<Self> {
        match code {
            "RequestLimitExceeded" | "Throttling" | "ThrottlingException" | "TooManyRequestsException" | "SlowDown" => {
                Some(Self::Throttled)
            }
            "AuthFailure"
            | "ExpiredToken"
            | "ExpiredTokenException"
            | "RequestExpired"
            | "InvalidClientTokenId"
            | "InvalidAccessKeyId"
            | "SignatureDoesNotMatch"
            | "UnrecognizedClientException"
            | "MissingAuthenticationToken" => Some(Self::Credentials),
            "UnauthorizedOperation" | "AccessDenied" | "AccessDeniedException" => Some(Self::Denied),
            _ => None,
        }
    }
}

/// How one request failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct AwsError {
    pub kind: ErrorKind,
    pub message: String,
    pub code: Option<String>,
    pub request_id: Option<String>,
}

impl AwsError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), code: None, request_id: None }
    }

    pub fn has_code(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }

    pub fn leaves_outcome_unknown(&self) -> bool {
        matches!(self.kind, ErrorKind::TimedOut | ErrorKind::Broken)
    }

    /// A few words for the log, which must never repeat what a credential helper printed.
    pub fn brief(&self) -> String {
        self.code.clone().unwrap_or_else(|| format!("{:?}", self.kind))
    }
}

impl From<AwsError> for Failure {
    fn from(error: AwsError) -> Self {
        let (kind, lack) = match error.kind {
            ErrorKind::NoRegion => (FailureKind::Failed, Some(MissingSetting::Region)),
            ErrorKind::Setup | ErrorKind::Denied => (FailureKind::Failed, Some(MissingSetting::Profile)),
            ErrorKind::Rejected => (FailureKind::Failed, None),
            ErrorKind::Credentials => (FailureKind::Connection, Some(MissingSetting::Profile)),
            _ => (FailureKind::Connection, None),
        };
        Self { kind, hint: None, lack, message: error.message }
    }
}
