//! Flow logs, and the store of conversations that they are reduced to.
//!
//! | File | Job |
//! |---|---|
//! | [`source`], [`log`], [`columnar`], [`envelope`], [`pipeline`] | Find logs and read their rows |
//! | [`fields`], [`layout`], [`interpreter`] | Make a record of a row |
//! | [`pass`], [`combiner`], [`shards`], [`ledger`], [`loader`] | Reduce records, and count none twice |
//! | [`sighting`] | Count the hours in which each interface was observed |
//! | [`file`], [`rows`], [`version_1`] | Keep the result |
//! | [`sql`], [`partitions`] | The same reduction, for Athena |

mod activity;
mod columnar;
mod combiner;
mod envelope;
mod fields;
mod file;
mod interpreter;
mod layout;
mod ledger;
mod loader;
mod log;
mod partitions;
mod pass;
mod pipeline;
mod rows;
mod shards;
mod source;
mod sql;
#[cfg(test)]
mod tests;
mod version_1;

pub use file::{FlowFile, UsedFormat};
pub use layout::Layout;
pub use loader::{LoadProgress, LoadReport, Loader};
pub use partitions::{PartitionKey, Partitions};
pub use source::{Content, Fallback, Log, LogKey, LoggedTraffic, Spool, logs_at};
pub use sql::{TableName, reduction};
