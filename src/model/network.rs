//! What surrounds the groups: VPCs, interfaces, and whatever else holds on to a group.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use super::{AccountId, Family, GroupId, InterfaceId, Peer, Tags, VpcId};

/// A VPC, with its address ranges.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vpc {
    pub id: VpcId,
    pub name: Option<String>,
    pub cidrs: Vec<IpNet>,
    pub is_default: bool,
}

/// An elastic network interface.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interface {
    pub id: InterfaceId,
    pub vpc: Option<VpcId>,
    /// In a shared VPC, it may be another account.
    pub owner: Option<AccountId>,
    /// Its source and destination check is off, as for a firewall or a NAT instance.
    pub forwards_traffic: bool,
    /// EC2 says that a service made it, and keeps it.
    pub is_managed: bool,
    /// EC2's `InterfaceType`.
    pub kind: String,
    pub description: String,
    pub instance: Option<String>,
    pub subnet: Option<String>,
    pub addresses: Vec<IpAddr>,
    /// Ranges delegated to it, as for pods.
    pub prefixes: Vec<IpNet>,
    pub public_addresses: Vec<IpAddr>,
    /// Those of them that belong to a secondary private address, by that address. Any other is the primary one's.
    pub secondary_public_addresses: BTreeMap<IpAddr, IpAddr>,
    /// It is attached to its instance, but not as the first interface.
    pub is_secondary: bool,
    pub groups: Vec<GroupId>,
    pub tags: Tags,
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

    /// If only a service can change its groups, the way to do that.
    pub fn managed_through(&self) -> Option<&'static str> {
        const WAYS: [(&str, &str); 12] = [
            ("ELB ", "the load balancer (SetSecurityGroups)"),
            ("AWS Lambda", "the function (UpdateFunctionConfiguration)"),
            ("lambda", "the function (UpdateFunctionConfiguration)"),
            ("RDSNetworkInterface", "the database (ModifyDBInstance or ModifyDBCluster)"),
            ("RedshiftNetworkInterface", "the Redshift cluster (ModifyCluster)"),
            ("ElastiCache", "the cache (ModifyCacheCluster or ModifyReplicationGroup)"),
            ("arn:aws:ecs:", "the ECS service (UpdateService), for its new tasks"),
            ("Amazon EKS", "the EKS cluster (UpdateClusterConfig)"),
            ("ES ", "the OpenSearch domain (UpdateDomainConfig)"),
            ("EFS mount target", "the mount target (ModifyMountTargetSecurityGroups)"),
            ("VPC Endpoint", "the endpoint (ModifyVpcEndpoint)"),
            ("ClientVPN", "the Client VPN endpoint (ApplySecurityGroupsToClientVpnTargetNetwork)"),
        ];
        let way = WAYS.iter().find(|(mark, _)| self.description.starts_with(mark) || self.kind == *mark);
        let is_plain = ["", "interface", "efa", "efa-only"].contains(&self.kind.as_str()) && !self.is_managed;
        // Anyone can write a description, so on an instance's own interface it proves nothing.
        let is_own = is_plain && (way.is_none() || self.instance.is_some());
        if is_own {
            return None;
        }
        Some(way.map_or("the service that made it", |(_, way)| *way))
    }

    /// The ID of its instance, if it has one, and its own.
    pub fn ids(&self) -> String {
        match &self.instance {
            Some(instance) => format!("{instance} {}", self.id),
            None => self.id.to_string(),
        }
    }

    /// Whether the peer is one of its groups.
    pub fn is_behind(&self, peer: &Peer) -> bool {
        peer.group().is_some_and(|group| self.groups.contains(group))
    }

    /// The addresses that a rule admits by naming one of its groups.
    pub fn private_nets(&self) -> Vec<IpNet> {
        self.addresses.iter().copied().map(IpNet::from).chain(self.prefixes.iter().copied()).collect()
    }

    /// Whether EC2 tracks all its connections, whatever the rules are.
    pub fn tracks_every_flow(&self) -> bool {
        ["network_load_balancer", "nat_gateway", "natGateway", "vpc_endpoint", "lambda", "global_accelerator_managed"]
            .contains(&self.kind.as_str())
    }

    /// A network load balancer and Global Accelerator hand on a connection with the client's own address.
    pub fn keeps_client_addresses(&self) -> bool {
        ["network_load_balancer", "global_accelerator_managed"].contains(&self.kind.as_str())
            || self.description.starts_with("ELB net/")
    }

    pub fn is_network_load_balancer(&self) -> bool {
        self.kind == "network_load_balancer"
    }

    /// An Elastic Fabric Adapter, with or without IP networking.
    pub fn is_efa(&self) -> bool {
        self.kind.starts_with("efa")
    }

    /// A firewall or a router, which routes may send other interfaces' traffic through.
    pub fn is_middlebox(&self) -> bool {
        (self.forwards_traffic && self.instance.is_some()) || self.kind == "gateway_load_balancer_endpoint"
    }

    pub fn has_private_address(&self, address: IpAddr) -> bool {
        self.addresses.contains(&address) || self.prefixes.iter().any(|prefix| prefix.contains(&address))
    }

    /// The address that it sends from by default.
    pub fn address_in(&self, family: Family) -> Option<IpAddr> {
        self.addresses.iter().copied().find(|address| address.is_ipv4() == (family == Family::V4))
    }

    pub fn public_address_of(&self, private: IpAddr) -> Option<IpAddr> {
        self.public_addresses.iter().copied().find(|public| self.private_address_of(*public) == Some(private))
    }

    pub fn private_address_of(&self, public: IpAddr) -> Option<IpAddr> {
        if !self.public_addresses.contains(&public) {
            return None;
        }
        let secondary = self.secondary_public_addresses.iter().find(|(_, own)| **own == public);
        secondary.map(|(private, _)| *private).or(self.address_in(Family::V4))
    }

    /// The ID of the interface endpoint that it belongs to.
    pub fn endpoint_id(&self) -> Option<&str> {
        let id = self.description.strip_prefix("VPC Endpoint Interface")?.trim();
        (self.instance.is_none() && id.starts_with("vpce-")).then_some(id)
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

    /// These interfaces, and all those of some more groups.
    pub fn with_members_of(&self, groups: impl IntoIterator<Item = GroupId>, members: Vec<Interface>) -> Self {
        let only_of = self.only_of.as_ref().map(|known| known.iter().cloned().chain(groups).collect());
        Self::new([self.all.clone(), members].concat(), only_of)
    }

    pub fn all(&self) -> &[Interface] {
        &self.all
    }

    fn index_of(&self, id: &InterfaceId) -> Option<usize> {
        self.all.binary_search_by(|interface| interface.id.cmp(id)).ok()
    }

    pub fn get(&self, id: &InterfaceId) -> Option<&Interface> {
        self.index_of(id).map(|index| &self.all[index])
    }

    /// Whether it is known not to exist, rather than just not read.
    pub fn lacks(&self, id: &InterfaceId) -> bool {
        self.only_of.is_none() && self.get(id).is_none()
    }

    /// The interfaces that have the group, or `None` if those were not read.
    pub fn of(&self, group: &GroupId) -> Option<Vec<&Interface>> {
        if !self.has_members_of(group) {
            return None;
        }
        let indexes = self.by_group.get(group).into_iter().flatten();
        Some(indexes.map(|&index| &self.all[index]).collect())
    }

    /// How many have the group, or `None` if those were not read.
    pub fn count_of(&self, group: &GroupId) -> Option<usize> {
        self.has_members_of(group).then(|| self.by_group.get(group).map_or(0, Vec::len))
    }

    fn has_members_of(&self, group: &GroupId) -> bool {
        group.is_staged() || self.only_of.as_ref().is_none_or(|groups| groups.contains(group))
    }

    pub fn tags_mut(&mut self, id: &InterfaceId) -> Option<&mut Tags> {
        self.index_of(id).map(|index| &mut self.all[index].tags)
    }

    pub fn set_groups(&mut self, id: &InterfaceId, groups: Vec<GroupId>) {
        let Some(index) = self.index_of(id) else { return };
        for old in &self.all[index].groups {
            self.by_group.entry(old.clone()).or_default().retain(|other| *other != index);
        }
        for new in &groups {
            let members = self.by_group.entry(new.clone()).or_default();
            members.insert(members.partition_point(|other| *other < index), index);
        }
        self.all[index].groups = groups;
    }
}

/// The latest or the default version of a launch template. EC2 lets a group that it names be deleted, and the next
/// launch fails.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchTemplate {
    pub id: String,
    pub name: String,
    pub version: i64,
    /// Each by its ID or its name.
    pub groups: Vec<String>,
}

impl fmt::Display for LaunchTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}) version {}", self.name, self.id, self.version)
    }
}

/// Another VPC's hold on a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemoteUse {
    pub group: GroupId,
    pub vpc: VpcId,
    /// An association blocks deleting the group. A mere reference goes stale instead.
    pub is_association: bool,
}
