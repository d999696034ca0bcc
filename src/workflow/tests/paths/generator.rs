//! Random networks: three VPCs with peering, a transit gateway, NAT, a load balancer, and a few things broken.

use fastrand::Rng;

use crate::demo::{
    FakeAcl, FakeAclEntry, FakeAttachment, FakeBalancer, FakeGroup, FakeInterface, FakeListener, FakeNatGateway,
    FakePeering, FakeRegion, FakeRoute, FakeRouteTable, FakeRule, FakeSubnet, FakeTargetGroup, FakeTransitGateway,
    FakeVpc,
};

const VPCS: usize = 3;
const SUBNETS: usize = 3;
const GROUPS: usize = 2;
pub const PORTS: [u16; 2] = [443, 444];
pub const BALANCER: &str = "front";
/// One address of each kind that the rules tell apart.
pub const OUTSIDERS: [&str; 3] = ["192.0.2.9", "198.51.100.1", "2001:db9::1"];

fn one_in(rng: &mut Rng, times: u8) -> bool {
    rng.u8(..times) == 0
}

fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())].clone()
}

fn vpc_id(vpc: usize) -> String {
    format!("vpc-0000000{vpc}")
}

fn subnet_id(vpc: usize, subnet: usize) -> String {
    format!("subnet-{vpc}{subnet}")
}

fn group_id(vpc: usize, group: usize) -> String {
    format!("sg-000000{vpc}{group}")
}

fn ranges(vpc: usize) -> [String; 2] {
    [format!("10.{vpc}.0.0/16"), format!("2001:db8:{vpc}::/56")]
}

fn any_range(rng: &mut Rng) -> String {
    let vpc = rng.usize(..VPCS);
    let subnet = format!("10.{vpc}.{}.0/24", rng.usize(..SUBNETS));
    let fixed = ["0.0.0.0/0", "::/0", "10.0.0.0/8", "198.51.100.0/24", "203.0.113.0/24"].map(str::to_owned);
    pick(rng, &[&fixed[..], &ranges(vpc), &[subnet]].concat())
}

fn route(to: &str, via: &str) -> FakeRoute {
    FakeRoute { to: to.to_owned(), via: via.to_owned(), ..FakeRoute::default() }
}

pub fn network(rng: &mut Rng) -> FakeRegion {
    let mut region = FakeRegion::default();
    for vpc in 0..VPCS {
        add_vpc(rng, &mut region, vpc);
    }
    for (one, other) in [(0, 1), (1, 2)] {
        let side = |vpc: usize| (vpc_id(vpc), ranges(vpc)[0].clone(), "eu-west-1".to_owned());
        let state = one_in(rng, 6).then(|| "pending-acceptance".to_owned());
        region.routing.peerings.push(FakePeering {
            id: format!("pcx-{one}{other}"),
            sides: [side(one), side(other)],
            state,
        });
    }
    add_transit_gateway(rng, &mut region);
    add_balancer(rng, &mut region);
    if one_in(rng, 4) {
        region.routing.block_mode = Some(pick(rng, &["block-ingress", "block-bidirectional"]).to_owned());
        let allowed = pick(rng, &["allow-bidirectional", "allow-egress"]).to_owned();
        region.routing.exclusions.push((pick(rng, &[vpc_id(0), subnet_id(1, 0)]), allowed));
    }
    region
}

fn add_vpc(rng: &mut Rng, region: &mut FakeRegion, vpc: usize) {
    let [cidr, ipv6] = ranges(vpc);
    region.vpcs.push(FakeVpc {
        id: vpc_id(vpc),
        name: format!("v{vpc}"),
        cidr,
        ipv6: Some(ipv6),
        ..FakeVpc::default()
    });
    if !one_in(rng, 8) {
        region.routing.internet_gateways.push((format!("igw-{vpc}"), vpc_id(vpc)));
    }
    region.routing.nat_gateways.push(FakeNatGateway {
        id: format!("nat-{vpc}"),
        subnet: subnet_id(vpc, 0),
        address: format!("10.{vpc}.0.250"),
        public_address: (!one_in(rng, 6)).then(|| format!("203.0.113.25{vpc}")),
        state: one_in(rng, 10).then(|| "failed".to_owned()),
    });
    for group in 0..GROUPS {
        let group = FakeGroup { rules: rules(rng, region), ..empty_group(vpc, group) };
        region.store(group);
    }
    for subnet in 0..SUBNETS {
        region.routing.subnets.push(FakeSubnet {
            id: subnet_id(vpc, subnet),
            vpc: vpc_id(vpc),
            cidr: format!("10.{vpc}.{subnet}.0/24"),
            ipv6: Some(format!("2001:db8:{vpc}:{subnet}::/64")),
            zone: Some(["a", "b"][subnet % 2].to_owned()),
            ..FakeSubnet::default()
        });
        region.acls.push(acl(rng, vpc, subnet));
        // The last subnet uses the main table.
        let serves = if subnet == SUBNETS - 1 { Vec::new() } else { vec![subnet_id(vpc, subnet)] };
        let routes = routes(rng, vpc, subnet);
        region.routing.route_tables.push(FakeRouteTable {
            id: format!("rtb-{vpc}{subnet}"),
            name: None,
            vpc: vpc_id(vpc),
            serves,
            routes,
        });
        for host in 4..6 {
            region.interfaces.push(interface(rng, vpc, subnet, host));
        }
    }
}

fn empty_group(vpc: usize, group: usize) -> FakeGroup {
    let owner = "111122223333".to_owned();
    FakeGroup {
        id: group_id(vpc, group),
        name: format!("g{vpc}{group}"),
        vpc: vpc_id(vpc),
        owner,
        ..FakeGroup::default()
    }
}

fn interface(rng: &mut Rng, vpc: usize, subnet: usize, host: usize) -> FakeInterface {
    let groups = pick(rng, &[&[0][..], &[1], &[0, 1]]);
    FakeInterface {
        id: format!("eni-00000{vpc}{subnet}{host}"),
        instance: Some(format!("i-00000{vpc}{subnet}{host}")),
        subnet: subnet_id(vpc, subnet),
        address: format!("10.{vpc}.{subnet}.{host}"),
        ipv6: Some(format!("2001:db8:{vpc}:{subnet}::{host}")),
        public_address: rng.bool().then(|| format!("203.0.113.{}", 30 * vpc + 10 * subnet + host)),
        groups: groups.iter().map(|group| group_id(vpc, *group)).collect(),
        ..FakeInterface::default()
    }
}

fn rules(rng: &mut Rng, region: &mut FakeRegion) -> Vec<FakeRule> {
    let mut rules = Vec::new();
    for egress in [false, true] {
        let mut peers = Vec::new();
        if !one_in(rng, if egress { 4 } else { 2 }) {
            peers.extend(["0.0.0.0/0".to_owned(), "::/0".to_owned()]);
        }
        for _ in 0..4 {
            peers.push(if rng.bool() { any_range(rng) } else { group_id(rng.usize(..VPCS), rng.usize(..GROUPS)) });
        }
        peers.sort();
        peers.dedup();
        for peer in peers {
            let (protocol, from, to) =
                pick(rng, &[("-1", -1, -1), ("tcp", 443, 444), ("tcp", 443, 443), ("tcp", 0, 9000)]);
            let id = region.new_id("sgr");
            rules.push(FakeRule { id, egress, protocol: protocol.to_owned(), from, to, peer, ..FakeRule::default() });
        }
    }
    rules
}

fn acl(rng: &mut Rng, vpc: usize, subnet: usize) -> FakeAcl {
    let mut entries = Vec::new();
    for egress in [false, true] {
        let entry = |number, action: &str, ports: Option<(i32, i32)>, cidr: String| FakeAclEntry {
            number,
            egress,
            action: action.to_owned(),
            protocol: if ports.is_some() { "6" } else { "-1" }.to_owned(),
            ports,
            cidr,
        };
        entries.push(entry(100, "allow", None, "0.0.0.0/0".to_owned()));
        entries.push(entry(101, "allow", None, "::/0".to_owned()));
        for number in [90, 10] {
            if one_in(rng, 3) {
                let ports = pick(rng, &[None, None, Some((444, 444)), Some((1024, 65535)), Some((1024, 32767))]);
                entries.push(entry(number, pick(rng, &["deny", "deny", "allow"]), ports, any_range(rng)));
            }
        }
    }
    FakeAcl {
        id: format!("acl-{vpc}{subnet}"),
        vpc: Some(vpc_id(vpc)),
        subnets: vec![subnet_id(vpc, subnet)],
        entries,
        ..FakeAcl::default()
    }
}

fn routes(rng: &mut Rng, vpc: usize, subnet: usize) -> Vec<FakeRoute> {
    let [internet, nat, egress_only] = ["igw", "nat", "eigw"].map(|kind| format!("{kind}-{vpc}"));
    let ways_out =
        if subnet == 0 { [&internet[..], &internet, &internet, &nat] } else { [&nat[..], &nat, &internet, "tgw-1"] };
    let mut routes =
        vec![route("0.0.0.0/0", pick(rng, &ways_out)), route("::/0", pick(rng, &[&internet, &internet, &egress_only]))];
    for other in (0..VPCS).filter(|other| *other != vpc) {
        // Between the first and the last VPC, this is a peering that leads elsewhere.
        let peering = if vpc.min(other) == 0 && vpc < 2 { "pcx-01" } else { "pcx-12" };
        let via = pick(rng, &[peering, peering, "tgw-1", "tgw-1", "tgw-1"]);
        routes.extend(ranges(other).iter().map(|range| route(range, via)));
    }
    if one_in(rng, 6) {
        let to = format!("10.{}.{}.0/24", rng.usize(..VPCS), (subnet + 1) % SUBNETS);
        routes.push(route(&to, pick(rng, &["eni-firewall", "vgw-1", &nat])));
    }
    routes.retain(|_| !one_in(rng, 12));
    for route in &mut routes {
        route.is_blackhole = one_in(rng, 30);
    }
    routes
}

fn add_transit_gateway(rng: &mut Rng, region: &mut FakeRegion) {
    let routing = &mut region.routing;
    let supports_references = !one_in(rng, 4);
    routing.transit_gateways.push(FakeTransitGateway {
        id: "tgw-1".to_owned(),
        supports_references,
        ..Default::default()
    });
    for vpc in 0..VPCS {
        let subnets = pick(rng, &[&[0, 1][..], &[1, 2], &[1, 2], &[2]]);
        routing.attachments.push(FakeAttachment {
            id: format!("tgw-attach-{vpc}"),
            gateway: "tgw-1".to_owned(),
            resource: vpc_id(vpc),
            route_table: (!one_in(rng, 12)).then(|| format!("tgw-rtb-{}", rng.usize(..2))),
            subnets: subnets.iter().map(|subnet| subnet_id(vpc, *subnet)).collect(),
            supports_references: !one_in(rng, 6),
            lacks_ipv6: one_in(rng, 6),
            ..FakeAttachment::default()
        });
    }
    for table in ["tgw-rtb-0", "tgw-rtb-1"] {
        let mut routes = vec![route("0.0.0.0/0", "tgw-attach-0")];
        for vpc in 0..VPCS {
            routes.extend(ranges(vpc).iter().map(|range| route(range, &format!("tgw-attach-{vpc}"))));
        }
        routes.retain(|_| !one_in(rng, 10));
        for route in routes {
            routing.transit_routes.push((table.to_owned(), FakeRoute { is_blackhole: one_in(rng, 20), ..route }));
        }
    }
}

fn add_balancer(rng: &mut Rng, region: &mut FakeRegion) {
    let is_network = rng.bool();
    let path = format!("{}/{BALANCER}/1", if is_network { "net" } else { "app" });
    let mut node =
        FakeInterface { instance: None, ipv6: None, description: format!("ELB {path}"), ..interface(rng, 0, 0, 9) };
    if is_network && rng.bool() {
        node.groups.clear();
    }
    let group = FakeTargetGroup {
        name: "pool".to_owned(),
        port: 444,
        keeps_client_address: is_network && !one_in(rng, 3),
        crosses_zones: rng.choice([None, None, Some(true), Some(false)]).flatten(),
        targets: vec![format!("i-000000{}4", rng.usize(..SUBNETS)), format!("10.0.{}.5", rng.usize(..SUBNETS))],
        unhealthy: Vec::new(),
    };
    let listener = FakeListener { protocol: "TCP".to_owned(), port: 443, to: vec![group.name.clone()] };
    let is_internal = node.public_address.is_none();
    region.interfaces.push(node);
    let crosses_zones = rng.bool();
    region.balancers.push(FakeBalancer {
        path,
        is_internal,
        crosses_zones,
        listeners: vec![listener],
        target_groups: vec![group],
    });
}
