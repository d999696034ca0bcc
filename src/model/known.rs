//! What was read, or why it was not. "Not read" is never "none".

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A value that sgtui may not have read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Known<T> {
    Read(T),
    /// Nobody asked, or the source does not hold it.
    #[default]
    Unread,
    /// With the cause, in words for the user.
    Failed(Arc<str>),
}

impl<T> Known<T> {
    pub fn get(&self) -> Option<&T> {
        if let Self::Read(value) = self { Some(value) } else { None }
    }

    pub fn get_mut(&mut self) -> Option<&mut T> {
        if let Self::Read(value) = self { Some(value) } else { None }
    }

    pub fn is_read(&self) -> bool {
        self.get().is_some()
    }

    pub fn failure(&self) -> Option<&str> {
        if let Self::Failed(cause) = self { Some(cause) } else { None }
    }

    pub fn as_ref(&self) -> Known<&T> {
        match self {
            Self::Read(value) => Known::Read(value),
            Self::Unread => Known::Unread,
            Self::Failed(cause) => Known::Failed(Arc::clone(cause)),
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Known<U> {
        match self {
            Self::Read(value) => Known::Read(convert(value)),
            Self::Unread => Known::Unread,
            Self::Failed(cause) => Known::Failed(cause),
        }
    }

    /// From a file, where absent means unknown.
    pub fn if_present(value: Option<T>) -> Self {
        value.map_or(Self::Unread, Self::Read)
    }
}

impl<T> Known<Vec<T>> {
    /// None if they were not read, so this suits only a search whose failure proves nothing.
    pub fn items(&self) -> impl Iterator<Item = &T> {
        self.get().into_iter().flatten()
    }
}

/// A file has null for what is unknown.
impl<T: Serialize> Serialize for Known<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.get().serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Known<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Option::deserialize(deserializer).map(Self::if_present)
    }
}

impl<T, E: fmt::Display> From<Result<T, E>> for Known<T> {
    fn from(read: Result<T, E>) -> Self {
        match read {
            Ok(value) => Self::Read(value),
            Err(cause) => Self::Failed(cause.to_string().into()),
        }
    }
}

/// What can be read besides groups and their rules. sgtui works without any of them, and says what is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dataset {
    Vpcs,
    /// With the entries of those in use.
    PrefixLists,
    /// The entries of every list that is not AWS's.
    AllEntries,
    Quota,
    /// With the names of their instances.
    Interfaces,
    /// The rules of the other groups on those interfaces.
    Neighbours,
    /// The names and the interfaces of the groups that the wanted groups' rules name.
    PeerGroups,
    RemoteUses,
    LaunchTemplates,
    ServiceUses,
    Acls,
    AclQuota,
    /// The temporary rules and blocks of the whole site, found by their tags.
    Temporary,
    ExpiryJob,
    /// Subnets, route tables and gateways.
    Topology,
    /// The load balancers and their target groups, without listeners or targets.
    Balancers,
    /// The listeners and targets of those that face the internet.
    PublicListeners,
    /// The listeners and targets of the others too.
    AllListeners,
    /// What the databases, functions and ECS services that have the interfaces are called.
    WorkloadNames,
}

impl Dataset {
    /// What it takes to show peers and VPCs by name, and to weigh rules.
    pub const NAMES: [Dataset; 3] = [Self::Vpcs, Self::PrefixLists, Self::Quota];
    /// What it takes to call a group unused.
    pub const USAGE: [Dataset; 4] = [Self::Interfaces, Self::RemoteUses, Self::LaunchTemplates, Self::ServiceUses];

    /// What it takes to tell what the internet can reach.
    pub const EXPOSURE: [Dataset; 7] = [
        Self::Vpcs,
        Self::PrefixLists,
        Self::Interfaces,
        Self::Acls,
        Self::Topology,
        Self::Balancers,
        Self::PublicListeners,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Vpcs => "VPC names",
            Self::PrefixLists => "prefix lists",
            Self::AllEntries => "entries of some prefix lists",
            Self::Quota | Self::AclQuota => "quotas",
            Self::LaunchTemplates => "launch templates",
            Self::ServiceUses => "the services that name groups",
            Self::Interfaces => "network interfaces",
            Self::Neighbours => "the rules of other groups",
            Self::PeerGroups => "the groups that rules name",
            Self::RemoteUses => "references from other VPCs",
            Self::Acls => "network ACLs",
            Self::Temporary => "temporary rules and blocks",
            Self::ExpiryJob => "expiry job",
            Self::Topology => "routes",
            Self::Balancers => "load balancers",
            Self::PublicListeners | Self::AllListeners => "listeners of load balancers",
            Self::WorkloadNames => "names of databases and services",
        }
    }
}
