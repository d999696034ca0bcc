//! How prefix lists, interfaces and network ACLs are stored. A field may be added with a default, as in `shapes`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::shapes::{DirectionShape, TagMap, is_default, tag_map};
use crate::model::{
    AccountId, Acl, AclEntry, AclId, Direction, Family, GroupId, Interface, InterfaceId, ListEntry, PrefixList,
    PrefixListId, Traffic, VpcId, as_text,
};

/// Converts every item, and collects the results.
pub fn each<T, U, C: FromIterator<U>>(items: impl IntoIterator<Item = T>, convert: impl FnMut(T) -> U) -> C {
    items.into_iter().map(convert).collect()
}

/// A CIDR block, stored as text.
#[derive(Serialize, Deserialize)]
pub struct Net(#[serde(with = "as_text")] pub ipnet::IpNet);

#[derive(Serialize, Deserialize)]
pub struct ListShape {
    id: String,
    name: String,
    ipv6: bool,
    max_entries: Option<u32>,
    entries: Option<Vec<Net>>,
    /// By the range of their entry.
    #[serde(default, skip_serializing_if = "is_default")]
    descriptions: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    owner: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    ipam: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    version: Option<i64>,
    #[serde(default, skip_serializing_if = "is_default")]
    tags: TagMap,
}

impl From<&PrefixList> for ListShape {
    fn from(list: &PrefixList) -> Self {
        Self {
            id: list.id.to_string(),
            name: list.name.clone(),
            ipv6: list.family == Family::V6,
            max_entries: list.max_entries,
            entries: list.entries.get().map(|nets| each(nets.iter().copied(), Net)),
            descriptions: each(&list.descriptions, |(net, text)| (net.to_string(), text.clone())),
            owner: list.owner.as_ref().map(ToString::to_string),
            ipam: list.is_filled_by_ipam,
            version: list.version,
            tags: tag_map(&list.tags),
        }
    }
}

impl From<ListShape> for PrefixList {
    fn from(shape: ListShape) -> Self {
        let list = Self {
            id: PrefixListId::new(shape.id),
            name: shape.name,
            family: if shape.ipv6 { Family::V6 } else { Family::V4 },
            max_entries: shape.max_entries,
            owner: shape.owner.map(AccountId::new),
            is_filled_by_ipam: shape.ipam,
            version: shape.version,
            tags: shape.tags.into_iter().collect(),
            ..Self::default()
        };
        let entry = |Net(net)| ListEntry { net, description: shape.descriptions.get(&net.to_string()).cloned() };
        match shape.entries {
            Some(nets) => list.with_entries(nets.into_iter().map(entry)),
            None => list,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListEntryShape {
    cidr: Net,
    #[serde(default, skip_serializing_if = "is_default")]
    description: Option<String>,
}

impl From<&ListEntry> for ListEntryShape {
    fn from(entry: &ListEntry) -> Self {
        Self { cidr: Net(entry.net), description: entry.description.clone() }
    }
}

impl From<ListEntryShape> for ListEntry {
    fn from(shape: ListEntryShape) -> Self {
        Self { net: shape.cidr.0, description: shape.description }
    }
}

#[derive(Serialize, Deserialize)]
pub struct InterfaceShape {
    id: String,
    kind: String,
    description: String,
    instance: Option<String>,
    subnet: Option<String>,
    addresses: Vec<IpAddr>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    prefixes: Vec<Net>,
    public_addresses: Vec<IpAddr>,
    #[serde(default, skip_serializing_if = "is_default")]
    secondary_public_addresses: BTreeMap<IpAddr, IpAddr>,
    #[serde(default, skip_serializing_if = "is_default")]
    is_secondary: bool,
    groups: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    vpc: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    managed: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    owner: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    forwards_traffic: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    tags: TagMap,
}

impl From<Interface> for InterfaceShape {
    fn from(interface: Interface) -> Self {
        Self {
            id: interface.id.to_string(),
            kind: interface.kind,
            description: interface.description,
            instance: interface.instance,
            subnet: interface.subnet,
            addresses: interface.addresses,
            prefixes: each(interface.prefixes, Net),
            public_addresses: interface.public_addresses,
            secondary_public_addresses: interface.secondary_public_addresses,
            is_secondary: interface.is_secondary,
            groups: each(interface.groups, |id| id.to_string()),
            vpc: interface.vpc.map(|vpc| vpc.to_string()),
            managed: interface.is_managed,
            owner: interface.owner.map(|owner| owner.to_string()),
            forwards_traffic: interface.forwards_traffic,
            tags: tag_map(&interface.tags),
        }
    }
}

impl From<InterfaceShape> for Interface {
    fn from(shape: InterfaceShape) -> Self {
        Self {
            id: InterfaceId::new(shape.id),
            kind: shape.kind,
            description: shape.description,
            instance: shape.instance,
            subnet: shape.subnet,
            addresses: shape.addresses,
            prefixes: each(shape.prefixes, |net| net.0),
            public_addresses: shape.public_addresses,
            secondary_public_addresses: shape.secondary_public_addresses,
            is_secondary: shape.is_secondary,
            groups: each(shape.groups, GroupId::new),
            vpc: shape.vpc.map(VpcId::new),
            is_managed: shape.managed,
            owner: shape.owner.map(AccountId::new),
            forwards_traffic: shape.forwards_traffic,
            tags: shape.tags.into_iter().collect(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct AclShape {
    id: String,
    subnets: Vec<String>,
    entries: Vec<AclEntryShape>,
    #[serde(default, skip_serializing_if = "is_default")]
    vpc: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    owner: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    is_default: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    tags: TagMap,
}

impl From<Acl> for AclShape {
    fn from(Acl { id, vpc, owner, is_default, subnets, entries, tags }: Acl) -> Self {
        let vpc = vpc.map(|vpc| vpc.to_string());
        let owner = owner.map(|owner| owner.to_string());
        Self {
            id: id.to_string(),
            subnets,
            entries: each(&entries, Into::into),
            vpc,
            owner,
            is_default,
            tags: tag_map(&tags),
        }
    }
}

impl From<AclShape> for Acl {
    fn from(AclShape { id, subnets, entries, vpc, owner, is_default, tags }: AclShape) -> Self {
        let vpc = vpc.map(VpcId::new);
        let owner = owner.map(AccountId::new);
        Self {
            id: AclId::new(id),
            vpc,
            owner,
            is_default,
            subnets,
            entries: each(entries, Into::into),
            tags: tags.into_iter().collect(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct AclEntryShape {
    number: i32,
    #[serde(with = "DirectionShape")]
    direction: Direction,
    allows: bool,
    protocol: String,
    ports: Option<(i32, i32)>,
    cidr: Net,
}

impl From<&AclEntry> for AclEntryShape {
    fn from(&AclEntry { number, direction, allows, traffic, net }: &AclEntry) -> Self {
        Self {
            number,
            direction,
            allows,
            protocol: traffic.protocol().into(),
            ports: traffic.wire_ports(),
            cidr: Net(net),
        }
    }
}

impl From<AclEntryShape> for AclEntry {
    fn from(AclEntryShape { number, direction, allows, protocol, ports, cidr }: AclEntryShape) -> Self {
        let (from, to) = ports.unzip();
        let traffic = Traffic::from_wire(&protocol, from, to).unwrap_or(Traffic::Unreadable);
        Self { number, direction, allows, traffic, net: cidr.0 }
    }
}
