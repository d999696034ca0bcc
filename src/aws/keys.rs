//! The credentials in use, so that the revert's own process can go on with them and ask nobody.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};
use serde::{Deserialize, Serialize};

/// These go through a pipe, and never into a file, an argument or the environment.
#[derive(Clone, Serialize, Deserialize)]
pub struct Keys {
    id: String,
    secret: String,
    token: Option<String>,
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Keys")
    }
}

impl Keys {
    pub(super) fn provider(&self) -> SharedCredentialsProvider {
        SharedCredentialsProvider::new(Credentials::new(
            &self.id,
            &self.secret,
            self.token.clone(),
            None,
            "handed over",
        ))
    }
}

/// The keys that a provider gave last.
#[derive(Clone, Debug, Default)]
pub struct LastKeys(Arc<Mutex<Option<Keys>>>);

impl LastKeys {
    pub fn watching(&self, provider: SharedCredentialsProvider) -> SharedCredentialsProvider {
        SharedCredentialsProvider::new(Watched(provider, self.clone()))
    }

    pub fn get(&self) -> Option<Keys> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

#[derive(Debug)]
struct Watched(SharedCredentialsProvider, LastKeys);

impl ProvideCredentials for Watched {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            let found = self.0.provide_credentials().await?;
            let (id, secret) = (found.access_key_id().to_owned(), found.secret_access_key().to_owned());
            let keys = Keys { id, secret, token: found.session_token().map(str::to_owned) };
            *self.1.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(keys);
            Ok(found)
        })
    }
}
