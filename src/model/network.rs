//! What surrounds the groups: VPCs, prefix lists, interfaces and network ACLs. sgtui only reads these.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use ipnet::IpNet;

use super::{Direction, Family, GroupId, Known, PrefixListId, Traffic, VpcId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vpc {
    pub id: VpcId,
    pub name: Option<String>,
    pub cidrs: Vec<IpNet>,
    pub is_default: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrefixList {
    pub id: PrefixListId,
    pub name: String,
    pub family: Family,
    /// Absent on the lists that AWS manages.
    pub max_entries: Option<u32>,
    pub entries: Known<Vec<IpNet>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interface {
    pub id: String,
    /// EC2's `InterfaceType`.
    pub kind: String,
    pub description: String,
    pub instance: Option<String>,
    pub subnet: Option<String>,
    pub addresses: Vec<IpAddr>,
    /// Ranges delegated to it, as for pods.
    pub prefixes: Vec<IpNet>,
    pub public_addresses: Vec<IpAddr>,
    pub groups: Vec<GroupId>,
}

impl Interface {
    /// What the interface belongs to. Most services reveal that only in the description.
    pub fn purpose(&self) -> String {
        let description = self.description.as_str();
        let after = |prefix: &str| description.strip_prefix(prefix).map(str::trim);
        if let Some(balancer) = after("ELB ") {
            format!("load balancer {}", balancer.split('/').nth(1).unwrap_or(balancer))
        } else if let Some(function) = after("AWS Lambda VPC ENI") {
            format!("Lambda {}", function.trim_start_matches('-'))
        } else if let Some(endpoint) = after("VPC Endpoint Interface") {
            format!("endpoint {endpoint}")
        } else if description.starts_with("RDSNetworkInterface") {
            "RDS database".to_owned()
        } else if description.starts_with("arn:aws:ecs:") {
            "ECS task".to_owned()
        } else if let Some(instance) = &self.instance {
            format!("instance {instance}")
        } else {
            let kind = match self.kind.as_str() {
                "lambda" => "Lambda",
                "vpc_endpoint" => "endpoint",
                "network_load_balancer" | "load_balancer" => "load balancer",
                "" | "interface" if !description.is_empty() => return description.to_owned(),
                "" => "interface",
                other => other,
            };
            format!("{kind} {description}").trim_end().to_owned()
        }
    }

    /// Whatever the rules are.
    pub fn tracks_every_flow(&self) -> bool {
        ["network_load_balancer", "nat_gateway", "natGateway", "vpc_endpoint", "lambda", "global_accelerator_managed"]
            .contains(&self.kind.as_str())
    }

    pub fn has_private_address(&self, address: IpAddr) -> bool {
        self.addresses.contains(&address) || self.prefixes.iter().any(|prefix| prefix.contains(&address))
    }

    pub fn has_address(&self, address: IpAddr) -> bool {
        self.has_private_address(address) || self.public_addresses.contains(&address)
    }
}

/// The interfaces that were read, and for which groups that list is complete.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interfaces {
    all: Vec<Interface>,
    by_group: HashMap<GroupId, Vec<usize>>,
    only_of: Option<BTreeSet<GroupId>>,
}

impl Interfaces {
    pub fn new(mut all: Vec<Interface>, only_of: Option<BTreeSet<GroupId>>) -> Self {
        all.sort_by(|a, b| a.id.cmp(&b.id));
        all.dedup_by(|a, b| a.id == b.id);
        let mut by_group: HashMap<GroupId, Vec<usize>> = HashMap::new();
        for (index, interface) in all.iter().enumerate() {
            for group in &interface.groups {
                by_group.entry(group.clone()).or_default().push(index);
            }
        }
        Self { all, by_group, only_of }
    }

    pub fn all(&self) -> &[Interface] {
        &self.all
    }

    pub fn of(&self, group: &GroupId) -> Option<Vec<&Interface>> {
        let was_read = self.only_of.as_ref().is_none_or(|groups| groups.contains(group));
        was_read.then(|| self.by_group.get(group).into_iter().flatten().map(|&index| &self.all[index]).collect())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acl {
    pub id: String,
    pub subnets: Vec<String>,
    pub entries: Vec<AclEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AclEntry {
    pub number: i32,
    pub direction: Direction,
    pub allows: bool,
    pub traffic: Traffic,
    pub net: IpNet,
}

/// Another VPC's hold on a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemoteUse {
    pub group: GroupId,
    pub vpc: VpcId,
    /// An association blocks deleting the group. A mere reference goes stale instead.
    pub is_association: bool,
}
