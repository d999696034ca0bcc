//! The sites that a path may cross, indexed for looking up what a packet meets.

use std::collections::HashMap;
use std::net::IpAddr;

use crate::analysis::ReviewContext;
use crate::model::topology::{RouteTable, Subnet, Topology};
use crate::model::{AccountId, Acl, Interface, SiteName, Snapshot, Vpc, VpcId};

pub struct Network<'a> {
    pub sites: Vec<SiteNetwork<'a>>,
}

pub struct SiteNetwork<'a> {
    /// Its place in [`Network::sites`].
    pub index: usize,
    pub name: SiteName,
    pub snapshot: &'a Snapshot,
    pub review_context: &'a ReviewContext,
    subnets: HashMap<&'a str, &'a Subnet>,
    acls: HashMap<&'a str, &'a Acl>,
    /// By the ID of a subnet, and a main table by that of its VPC.
    tables: HashMap<&'a str, &'a RouteTable>,
    ingress_tables: HashMap<&'a VpcId, &'a RouteTable>,
    by_address: HashMap<IpAddr, Vec<&'a Interface>>,
    with_prefixes: Vec<&'a Interface>,
    instances: HashMap<&'a str, Vec<&'a Interface>>,
}

impl<'a> Network<'a> {
    pub fn new(sites: impl IntoIterator<Item = (SiteName, &'a Snapshot, &'a ReviewContext)>) -> Self {
        let mut indexed = Vec::new();
        for (index, (name, snapshot, review_context)) in sites.into_iter().enumerate() {
            indexed.push(SiteNetwork::new(index, name, snapshot, review_context));
        }
        Self { sites: indexed }
    }

    pub fn of_one(snapshot: &'a Snapshot, review_context: &'a ReviewContext) -> Self {
        Self::new([(SiteName::default(), snapshot, review_context)])
    }

    /// Several accounts can see a shared VPC, and its owner sees the most.
    pub fn site_of_vpc(&self, vpc: &VpcId) -> Option<&SiteNetwork<'a>> {
        let with_it = self.sites.iter().filter(|site| site.vpc(vpc).is_some());
        with_it.min_by_key(|site| site.is_shared(vpc))
    }

    pub fn topologies(&self) -> impl Iterator<Item = &'a Topology> {
        self.sites.iter().map(SiteNetwork::topology)
    }

    pub fn vpc_label(&self, id: &VpcId) -> String {
        let name = self.sites.iter().find_map(|site| site.vpc(id)?.name.as_deref()).filter(|name| !name.is_empty());
        format!("VPC {}", name.unwrap_or(id.as_str()))
    }
}

impl<'a> SiteNetwork<'a> {
    fn new(index: usize, name: SiteName, snapshot: &'a Snapshot, review_context: &'a ReviewContext) -> Self {
        let topology = &snapshot.topology;
        let subnets = topology.subnets.items().map(|subnet| (subnet.id.as_str(), subnet)).collect();
        let mut acls = HashMap::new();
        for acl in snapshot.all_acls() {
            acls.extend(acl.subnets.iter().map(|subnet| (subnet.as_str(), acl)));
        }
        let mut tables = HashMap::new();
        let mut ingress_tables = HashMap::new();
        for table in topology.route_tables.items() {
            tables.extend(table.subnets.iter().map(|id| (id.as_str(), table)));
            if table.gateways.iter().any(|id| id.starts_with("igw-")) {
                ingress_tables.insert(&table.vpc, table);
            }
            if table.is_main {
                tables.insert(table.vpc.as_str(), table);
            }
        }
        let mut instances: HashMap<&str, Vec<&Interface>> = HashMap::new();
        let mut by_address: HashMap<IpAddr, Vec<&Interface>> = HashMap::new();
        for interface in snapshot.all_interfaces() {
            for address in &interface.addresses {
                by_address.entry(*address).or_default().push(interface);
            }
            if let Some(instance) = &interface.instance {
                instances.entry(instance).or_default().push(interface);
            }
        }
        let with_prefixes = snapshot.all_interfaces().iter().filter(|own| !own.prefixes.is_empty()).collect();
        Self {
            index,
            name,
            snapshot,
            review_context,
            subnets,
            acls,
            tables,
            ingress_tables,
            by_address,
            with_prefixes,
            instances,
        }
    }

    pub fn topology(&self) -> &'a Topology {
        &self.snapshot.topology
    }

    pub fn vpc(&self, id: &VpcId) -> Option<&'a Vpc> {
        self.snapshot.vpcs.get()?.get(id)
    }

    pub fn subnet(&self, id: &str) -> Option<&'a Subnet> {
        self.subnets.get(id).copied()
    }

    pub fn subnet_label(&self, id: &'a str) -> &'a str {
        self.subnet(id).map_or(id, Subnet::label)
    }

    pub fn subnets_of(&self, vpc: &VpcId) -> impl Iterator<Item = &'a Subnet> {
        self.topology().subnets.items().filter(move |subnet| subnet.vpc == *vpc)
    }

    pub fn acl_of(&self, subnet: &str) -> Option<&'a Acl> {
        self.acls.get(subnet).copied()
    }

    pub fn table_of(&self, subnet: &Subnet) -> Option<&'a RouteTable> {
        self.tables.get(subnet.id.as_str()).or(self.tables.get(subnet.vpc.as_str())).copied()
    }

    /// The table that steers what comes in through the VPC's internet gateway, if there is one.
    pub fn ingress_table_of(&self, vpc: &VpcId) -> Option<&'a RouteTable> {
        self.ingress_tables.get(vpc).copied()
    }

    /// The interfaces that have this private address. VPCs may overlap, so there can be several.
    pub fn interfaces_with(&self, ip: IpAddr) -> Vec<&'a Interface> {
        let delegated = self.with_prefixes.iter().filter(|interface| !interface.addresses.contains(&ip));
        let delegated = delegated.filter(|interface| interface.has_private_address(ip));
        self.by_address.get(&ip).into_iter().flatten().chain(delegated).copied().collect()
    }

    pub fn interfaces_of_instance(&self, instance: &str) -> &[&'a Interface] {
        self.instances.get(instance).map_or(&[], Vec::as_slice)
    }

    pub fn is_foreign(&self, owner: Option<&AccountId>) -> bool {
        owner.zip(self.snapshot.account.as_ref()).is_some_and(|(owner, own)| owner != own)
    }

    /// Whether the VPC is another account's. Its gateways and that account's interfaces are then hidden.
    pub fn is_shared(&self, vpc: &VpcId) -> bool {
        self.subnets_of(vpc).any(|subnet| self.is_foreign(subnet.owner.as_ref()))
    }
}
