//! The AWS CLI's cache of role sessions. Sharing it spares either program an MFA code that the other was given.

use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use super::IssuedKeys;
use super::credential_source::RoleSettings;
use super::profiles::in_home;
use crate::aws::Keys;
use crate::model::text::ascii_json;
use crate::model::time::rfc3339;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CacheEntry {
    credentials: CredentialsShape,
}

/// Credentials as the AWS CLI stores them, and as a `credential_process` prints them.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct CredentialsShape {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
}

impl CredentialsShape {
    /// `None` if the expiry cannot be parsed.
    pub fn read(self) -> Option<IssuedKeys> {
        let expiry = match self.expiration {
            Some(text) => Some(text.replace("UTC", "Z").replace(" Z", "Z").parse::<Timestamp>().ok()?),
            None => None,
        };
        let token = self.session_token.filter(|token| !token.is_empty());
        let keys = Keys { id: self.access_key_id, secret: self.secret_access_key, token };
        Some(IssuedKeys { keys, expiry })
    }
}

/// The hash of the request's arguments, as Python spells them in JSON.
fn file_name(role: &RoleSettings) -> String {
    let text = |value: &String| ascii_json(&value.as_str().into());
    let arguments = [
        ("DurationSeconds", role.seconds.map(|seconds| seconds.to_string())),
        ("ExternalId", role.external_id.as_ref().map(text)),
        ("RoleArn", Some(text(&role.arn))),
        ("RoleSessionName", role.session_name.as_ref().map(text)),
        ("SerialNumber", role.mfa_device.as_ref().map(text)),
    ];
    let given: Vec<_> =
        arguments.into_iter().filter_map(|(key, value)| Some(format!("\"{key}\": {}", value?))).collect();
    let json = format!("{{{}}}", given.join(", "));
    format!("{}.json", hex::encode(Sha1::digest(json)))
}

fn folder() -> PathBuf {
    in_home("~/.aws/cli/cache")
}

pub fn load(role: &RoleSettings) -> Option<IssuedKeys> {
    let bytes = std::fs::read(folder().join(file_name(role))).ok()?;
    let entry: CacheEntry = serde_json::from_slice(&bytes).ok()?;
    entry.credentials.read()
}

/// Written aside and renamed, because half a file would make the AWS CLI fail. Only its owner can read it.
pub fn save(role: &RoleSettings, IssuedKeys { keys, expiry }: IssuedKeys) -> std::io::Result<()> {
    let credentials = CredentialsShape {
        access_key_id: keys.id,
        secret_access_key: keys.secret,
        session_token: keys.token,
        expiration: expiry.map(rfc3339),
    };
    let folder = folder();
    // The path is relative if there is no home folder.
    if !folder.is_absolute() {
        return Err(std::io::ErrorKind::NotFound.into());
    }
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;

    let mut file = tempfile::NamedTempFile::new_in(&folder)?;
    file.write_all(&serde_json::to_vec(&CacheEntry { credentials })?)?;
    file.persist(folder.join(file_name(role)))?;
    Ok(())
}
