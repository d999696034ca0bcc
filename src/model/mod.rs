//! What a rule, a group and an account are, and how a rule is written. No I/O.

mod acl;
pub mod as_text;
mod balancer;
mod failure;
mod group;
mod group_map;
mod ids;
mod known;
pub mod line;
mod list;
pub mod marks;
mod network;
mod pacing;
mod peer;
mod problem;
mod rule;
mod service;
mod site;
mod snapshot;
mod surroundings;
mod tags;
mod temporary;
pub mod text;
pub mod time;
pub mod topology;
mod traffic;
pub mod traffic_syntax;
mod workload;

#[cfg(test)]
mod tests;

pub use acl::{Acl, AclEntry};
pub use balancer::{BalancerKind, Listener, LoadBalancer, Target, TargetGroup, TargetHealth};
pub use failure::{AwsError, ErrorKind, Failure, FailureKind, Hint, MissingSetting};
pub use group::Group;
pub use group_map::{GroupMap, possible_names, qualified_readings};
pub use ids::{
    AccountId, AclId, FleetRunId, GroupId, InterfaceId, PrefixListId, ResourceId, RuleId, RunId, VpcId,
    is_group_or_rule_id, is_interface_or_instance_id,
};
pub use known::{Dataset, Known};
pub use list::{ListEntry, ListState, PrefixList};
pub use network::{Interface, Interfaces, LaunchTemplate, RemoteUse, Vpc};
pub use pacing::{Now, Pacing, ReadRetry};
pub use peer::{Family, Peer, PeerKind, PeerSpec};
pub use problem::Problem;
pub(crate) use problem::refuse;
pub use rule::{Direction, LiveRule, Rule, RuleKey, WireRule};
pub use service::{Service, ServiceUse, ServiceUses};
pub use site::{LabelColor, Site, SiteName, regions};
pub use snapshot::{Extent, Snapshot};
pub use tags::{EXPIRES_TAG, FOLLOWS_TAG, Tags};
pub use temporary::{ExpiryJob, TaggedAsTemporary};
pub use traffic::{Icmp, Ports, Traffic};
pub use workload::{Database, Workload, WorkloadKind};
