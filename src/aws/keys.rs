//! Credentials as plain values, so that the revert's own process can go on with them and ask nobody.

use std::fmt;

use aws_credential_types::Credentials;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A keeper gets these through a pipe, and never in an argument or the environment.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Keys {
    pub(super) id: String,
    pub(super) secret: String,
    pub(super) token: Option<String>,
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Keys")
    }
}

impl Keys {
    pub(super) fn credentials(&self, expiry: Option<Timestamp>) -> Credentials {
        let expiry = expiry.and_then(|expiry| expiry.try_into().ok());
        Credentials::new(&self.id, &self.secret, self.token.clone(), expiry, "sgtui")
    }
}
