//! Credentials as plain values, so that the revert's own process can go on with them and ask nobody.

use std::fmt;

use aws_credential_types::Credentials;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Aws;
use crate::model::{Failure, time};

/// A watchdog gets these through a pipe, and never in an argument or the environment.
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

impl Aws {
    /// When the credentials end, if that is within `needed` and a watchdog could not get new ones by itself.
    pub async fn end_of_unattended_credentials(&self, needed: SignedDuration) -> Option<Timestamp> {
        let sign_in = self.sign_in.as_ref()?;
        if sign_in.credential_source().needs_mfa_code() {
            let issued = sign_in.keys(SignedDuration::ZERO).await.ok()?;
            return issued.expiry.filter(|_| !issued.lasts(needed));
        }
        sign_in.final_expiry_within(needed).await.ok()?
    }

    /// The same for two commands if either could sign for the other later on. It reveals no secret.
    pub fn credentials_fingerprint(&self) -> String {
        let fixed_keys = self.sign_in.as_ref().and_then(|sign_in| sign_in.credential_source().fixed_keys());
        let key_id = fixed_keys.map_or("", |keys| &keys.id);
        hex::encode(&Sha256::digest(format!("{} {key_id}", self.credential_origin()))[..8])
    }

    /// Refuses if the credentials are known to end within `needed`, and a watchdog could not count on getting new ones.
    pub async fn check_credentials_last(&self, needed: SignedDuration) -> Result<(), Failure> {
        let Some(sign_in) = &self.sign_in else { return Ok(()) };
        // This renews them if that is needed, and fails for an MFA session that is too short.
        self.keys(needed).await?;
        let Some(expiry) = sign_in.final_expiry_within(needed).await? else { return Ok(()) };
        Err(Failure::refused(format!(
            "your credentials expire at {}, before the run could be reverted, and sgtui may not be able to renew \
             them. Nothing was sent. Shorten --confirm, or {}",
            time::rfc3339(expiry),
            sign_in.credential_source().remedy()
        )))
    }
}
