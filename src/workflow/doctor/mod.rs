//! `doctor`: whether sgtui can work here, and whether EC2 behaves as it expects.

mod access;
mod policy;
mod trial;

pub use access::examine;
pub use trial::WriteTrial;

use super::Session;
use crate::aws::Permit;
use crate::engine::{Call, Receipt};
use crate::model::{AwsError, ErrorKind, Pacing};

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    /// sgtui works, but lacks some features.
    Impaired,
    Broken,
}

/// One line of the doctor's report.
#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub health: Health,
    pub detail: String,
}

impl Check {
    pub fn new(name: impl Into<String>, health: Health, detail: impl Into<String>) -> Self {
        Self { name: name.into(), health, detail: detail.into() }
    }
}

/// Sends a call, and sends it again while AWS throttles it.
async fn send(session: &Session, call: &Call, permit: Permit) -> Result<Receipt, AwsError> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        match crate::aws::send(&session.aws, call, permit.clone()).await {
            Err(error) if error.kind == ErrorKind::Throttled && attempts < Pacing::THROTTLED_ATTEMPTS => {
                tokio::time::sleep(session.aws.pacing.wait(attempts)).await;
            }
            answer => return answer,
        }
    }
}
