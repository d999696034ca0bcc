//! Spreads a synthetic region over many VPCs, which a transit gateway joins.
//!
//! Each VPC has a public and a private subnet, an internet gateway, a NAT gateway, a network ACL and a load balancer.

use std::net::Ipv4Addr;

use super::account::{FakeAcl, FakeAclEntry, FakeGroup, FakeInterface, FakeRegion, FakeRule, FakeVpc};
use super::balancers::{FakeBalancer, FakeListener, FakeTargetGroup};
use super::routing::{FakeAttachment, FakeNatGateway, FakeRoute, FakeRouteTable, FakeSubnet, FakeTransitGateway};

const TRANSIT_GATEWAY: &str = "tgw-00000001";
const TRANSIT_ROUTE_TABLE: &str = "tgw-rtb-00000001";
const TARGET_PORT: u16 = 8443;

/// One VPC, by its number. Its range is `10.NUMBER.0.0/16`.
#[derive(Clone, Copy)]
struct Vpc(u8);

#[derive(Clone, Copy)]
enum Tier {
    Public = 0,
    Private = 128,
}

impl Vpc {
    /// The ID of the one resource of that kind in it.
    fn id_of(self, kind: &str) -> String {
        format!("{kind}-{:08x}", self.0)
    }

    fn range(self) -> String {
        format!("10.{}.0.0/16", self.0)
    }

    fn subnet(self, tier: Tier) -> String {
        format!("{}{:02x}", self.id_of("subnet"), tier as u8)
    }

    fn address(self, tier: Tier, host: u32) -> String {
        let first = Ipv4Addr::new(10, self.0, tier as u8, 0);
        Ipv4Addr::from_bits(first.to_bits() + host).to_string()
    }

    fn public_address(self, host: u32) -> String {
        let first = Ipv4Addr::new(52, self.0, 0, 0);
        Ipv4Addr::from_bits(first.to_bits() + host).to_string()
    }
}

/// Moves the groups into `vpcs` VPCs in turn, and makes `interfaces` instances in all, named `server-0` and up.
pub fn spread(region: &mut FakeRegion, groups: &[String], vpcs: u8, interfaces: usize) {
    region.vpcs.clear();
    region.interfaces.clear();
    region.routing.transit_gateways.push(FakeTransitGateway {
        id: TRANSIT_GATEWAY.to_owned(),
        supports_references: true,
        ..FakeTransitGateway::default()
    });

    let per_group = interfaces / groups.len();
    let chunks = groups.chunks(groups.len().div_ceil(vpcs.into()));
    for (vpc, own_groups) in (0..vpcs).map(Vpc).zip(chunks) {
        add_vpc(region, vpc);
        add_acl(region, vpc);
        let mut hosts = 10..;
        for (index, id) in own_groups.iter().enumerate() {
            change_group(region, id, |group| group.vpc = vpc.id_of("vpc"));
            let tier = if index.is_multiple_of(5) { Tier::Public } else { Tier::Private };
            for host in hosts.by_ref().take(per_group) {
                add_instance(region, vpc, tier, host, id);
            }
        }
        if let Some(last) = own_groups.last() {
            add_balancer(region, vpc, last);
        }
    }
}

fn change_group(region: &mut FakeRegion, id: &str, change: impl FnOnce(&mut FakeGroup)) {
    let mut group = FakeGroup::clone(&region.groups[id]);
    change(&mut group);
    region.store(group);
}

fn route(to: &str, via: &str) -> FakeRoute {
    FakeRoute { to: to.to_owned(), via: via.to_owned(), ..FakeRoute::default() }
}

fn add_vpc(region: &mut FakeRegion, vpc: Vpc) {
    let id = vpc.id_of("vpc");
    let name = format!("network-{}", vpc.0);
    region.vpcs.push(FakeVpc { id: id.clone(), name, cidr: vpc.range(), ..FakeVpc::default() });

    let routing = &mut region.routing;
    for (tier, way_out) in [(Tier::Public, vpc.id_of("igw")), (Tier::Private, vpc.id_of("nat"))] {
        let subnet = vpc.subnet(tier);
        let cidr = format!("{}/17", vpc.address(tier, 0));
        routing.subnets.push(FakeSubnet { id: subnet.clone(), vpc: id.clone(), cidr, ..FakeSubnet::default() });
        routing.route_tables.push(FakeRouteTable {
            id: subnet.replace("subnet", "rtb"),
            name: None,
            vpc: id.clone(),
            serves: vec![subnet],
            routes: vec![route("0.0.0.0/0", &way_out), route("10.0.0.0/8", TRANSIT_GATEWAY)],
        });
    }
    routing.internet_gateways.push((vpc.id_of("igw"), id.clone()));
    routing.nat_gateways.push(FakeNatGateway {
        id: vpc.id_of("nat"),
        subnet: vpc.subnet(Tier::Public),
        address: vpc.address(Tier::Public, 5),
        public_address: Some(vpc.public_address(5)),
        state: None,
    });

    let attachment = vpc.id_of("tgw-attach");
    routing.transit_routes.push((TRANSIT_ROUTE_TABLE.to_owned(), route(&vpc.range(), &attachment)));
    routing.attachments.push(FakeAttachment {
        id: attachment,
        gateway: TRANSIT_GATEWAY.to_owned(),
        resource: id,
        route_table: Some(TRANSIT_ROUTE_TABLE.to_owned()),
        subnets: vec![vpc.subnet(Tier::Private)],
        supports_references: true,
        ..FakeAttachment::default()
    });
}

fn add_acl(region: &mut FakeRegion, vpc: Vpc) {
    let inbound = FakeAclEntry {
        number: 100,
        action: "allow".to_owned(),
        protocol: "-1".to_owned(),
        cidr: "0.0.0.0/0".to_owned(),
        ..FakeAclEntry::default()
    };
    let outbound = FakeAclEntry { egress: true, ..inbound.clone() };
    region.acls.push(FakeAcl {
        id: vpc.id_of("acl"),
        vpc: Some(vpc.id_of("vpc")),
        subnets: vec![vpc.subnet(Tier::Public), vpc.subnet(Tier::Private)],
        entries: vec![inbound, outbound],
        ..FakeAcl::default()
    });
}

fn interface(region: &mut FakeRegion, vpc: Vpc, tier: Tier, host: u32, group: &str) -> FakeInterface {
    FakeInterface {
        id: region.new_id("eni"),
        subnet: vpc.subnet(tier),
        address: vpc.address(tier, host),
        public_address: matches!(tier, Tier::Public).then(|| vpc.public_address(host)),
        groups: vec![group.to_owned()],
        ..FakeInterface::default()
    }
}

fn add_instance(region: &mut FakeRegion, vpc: Vpc, tier: Tier, host: u32, group: &str) {
    let mut interface = interface(region, vpc, tier, host, group);
    interface.instance = Some(region.new_id("i"));
    interface.name = Some(format!("server-{}", region.interfaces.len()));
    region.interfaces.push(interface);
}

fn inbound_rule(region: &mut FakeRegion, port: u16, peer: &str) -> FakeRule {
    FakeRule {
        id: region.new_id("sgr"),
        protocol: "tcp".to_owned(),
        from: port.into(),
        to: port.into(),
        peer: peer.to_owned(),
        ..FakeRule::default()
    }
}

/// It is open to the world, and its targets are the instances of `target_group`.
fn add_balancer(region: &mut FakeRegion, vpc: Vpc, target_group: &str) {
    let name = format!("balancer-{}", vpc.0);
    let group = region.new_id("sg");
    let outbound = FakeRule { id: region.new_id("sgr"), ..FakeRule::all_egress_to("0.0.0.0/0") };
    let rules = vec![inbound_rule(region, 443, "0.0.0.0/0"), outbound];
    region.store(FakeGroup {
        id: group.clone(),
        name: format!("front-{}", vpc.0),
        vpc: vpc.id_of("vpc"),
        owner: region.groups[target_group].owner.clone(),
        rules,
        ..FakeGroup::default()
    });
    let from_balancer = inbound_rule(region, TARGET_PORT, &group);
    change_group(region, target_group, |targets| targets.rules.push(from_balancer));

    let path = format!("app/{name}/0001");
    let members = region.interfaces.iter().filter(|interface| interface.groups == [target_group]);
    let targets = members.filter_map(|interface| interface.instance.clone()).collect();
    let mut node = interface(region, vpc, Tier::Public, 6, &group);
    node.description = format!("ELB {path}");
    region.interfaces.push(node);
    region.balancers.push(FakeBalancer {
        path,
        is_internal: false,
        crosses_zones: true,
        listeners: vec![FakeListener { protocol: "HTTPS".to_owned(), port: 443, to: vec![name.clone()] }],
        target_groups: vec![FakeTargetGroup { name, port: TARGET_PORT, targets, ..FakeTargetGroup::default() }],
    });
}
