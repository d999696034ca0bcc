//! What was read, or why it was not. "Not read" is never "none".

use std::fmt;
use std::sync::Arc;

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
}

impl Dataset {
    /// What it takes to show peers and VPCs by name, and to weigh rules.
    pub const NAMES: [Dataset; 3] = [Self::Vpcs, Self::PrefixLists, Self::Quota];
    /// What it takes to call a group unused.
    pub const USAGE: [Dataset; 4] = [Self::Interfaces, Self::RemoteUses, Self::LaunchTemplates, Self::ServiceUses];

    pub fn name(self) -> &'static str {
        match self {
            Self::Vpcs => "VPC names",
            Self::PrefixLists => "prefix lists",
            Self::AllEntries => "the entries of some prefix lists",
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
        }
    }
}
