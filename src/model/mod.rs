//! What a rule, a group and an account are, and how a rule is written. No I/O.

mod group;
mod ids;
mod known;
pub mod line;
mod network;
mod peer;
mod problem;
mod rule;
mod snapshot;
mod tags;
pub mod text;
pub mod time;
mod traffic;
pub mod traffic_syntax;

#[cfg(test)]
mod tests;

pub use group::Group;
pub use ids::{AccountId, GroupId, PrefixListId, RuleId, VpcId};
pub use known::{Dataset, Known};
pub use network::{Acl, AclEntry, Interface, Interfaces, PrefixList, RemoteUse, Vpc};
pub use peer::{Family, Peer, PeerKind, PeerSpec};
pub use problem::Problem;
pub(crate) use problem::refuse;
pub use rule::{Direction, LiveRule, Rule, RuleKey, WireRule};
pub use snapshot::{Extent, Snapshot};
pub use tags::{EXPIRES_TAG, Tags};
pub use traffic::{Icmp, Ports, Traffic};
