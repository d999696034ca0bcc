//! Why something could not be done, in words for the user.

use crate::aws::{AwsError, ErrorKind};
use crate::model::Problem;
use crate::store::StoreError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// Nothing was changed.
    Failed,
    /// Nothing was changed, and logging in again or waiting may help.
    Connection,
    Usage,
    /// A check refused it.
    Refused,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

impl Failure {
    pub fn failed(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Failed, message: message.into() }
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Refused, message: message.into() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Usage, message: message.into() }
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::refused(problem.message)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::failed(error.0)
    }
}

impl From<AwsError> for Failure {
    fn from(error: AwsError) -> Self {
        let lasting = matches!(error.kind, ErrorKind::Setup | ErrorKind::Denied | ErrorKind::Rejected);
        Self { kind: if lasting { FailureKind::Failed } else { FailureKind::Connection }, message: error.message }
    }
}
