//! Everything that talks to AWS. Apart from the demo's HTTP client, only this layer imports the SDK.

mod athena;
mod connect;
mod convert;
mod convert_topology;
mod denial;
mod error;
mod guard;
mod keys;
mod log;
mod partition;
mod person;
mod read;
mod request;
mod retry;
mod signin;
mod skew;
mod slots;
#[cfg(test)]
mod tests;
mod transport;
mod web;

pub use athena::AthenaQuery;
pub use connect::{Aws, ConnectOptions, OrgMember, profile_names};
pub use guard::{Permit, SessionMode, WriteAccess};
pub use keys::Keys;
pub use log::RequestLog;
pub use person::{local_user, person_in};
pub use read::flows::{FlowLogConfig, ListDepth, LogDestination, S3Object};
pub use read::{GroupFilter, GroupHeader, InterfaceField, PageLimit};
pub use request::{preview, send};
pub use signin::{PromptRequest, SignIns};
pub use slots::ConcurrencyLimit;
pub use transport::ConnectionPools;
pub use web::SafeUrl;
