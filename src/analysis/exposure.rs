//! What counts as the internet at large, and which rules let it in.

use std::net::Ipv4Addr;

use ipnet::IpNet;

use super::ReviewContext;
use super::coverage::Zone;
use crate::model::text::some_of;
use crate::model::{Direction, GroupId, Peer, Ports, RuleKey, Snapshot, Traffic};

pub const DEFAULT_SENSITIVE_PORTS: &str = "20-23 25 88 110 111 135 137-139 143 161 162 389 445 464 512-514 623 636 \
    1433 1434 1521 2049 2181 2375 2376 2379 2380 2483 3000 3268 3269 3283 3306 3389 4333 4505 4506 4899 5000 5432 5439 \
    5500 5601 5800 5900-5910 5938 5985 5986 6000-6007 6379 6443 7199 8080 8088 8140 8500 8888 9042 9090 9092 9160 9200 \
    9300 9389 10000 10250 10255 11211 15672 27017 27018";

/// The only ports that are open to the world without a finding.
pub const WEB_PORTS: [u16; 2] = [80, 443];

pub const WIDE_RANGE: &str = "wide-range";
pub const PUBLIC_PORT: &str = "public-port";

/// Wider than this, a range of ports is hardly one service.
const MANY_PORTS: u16 = 1000;

/// Whether no address of the range is routed on the internet.
pub fn is_private(net: &IpNet) -> bool {
    match net {
        IpNet::V4(net) => {
            let first = net.network();
            let last = net.broadcast();
            // With its ends in two different private blocks, a range has public addresses between them.
            is_private_ipv4(first) && is_private_ipv4(last) && first.octets()[0] == last.octets()[0]
        }
        IpNet::V6(net) => {
            let ends = [net.network(), net.broadcast()];
            ends.iter().all(|end| end.is_unique_local()) || ends.iter().all(|end| end.is_unicast_link_local())
        }
    }
}

fn is_private_ipv4(address: Ipv4Addr) -> bool {
    let is_carrier_grade_nat = matches!(address.octets(), [100, 64..=127, ..]);
    address.is_private() || address.is_loopback() || address.is_link_local() || is_carrier_grade_nat
}

fn private_blocks() -> impl Iterator<Item = IpNet> {
    const BLOCKS: [&str; 5] = ["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"];
    BLOCKS.into_iter().filter_map(|block| block.parse().ok())
}

pub fn has_private_part(net: &IpNet) -> bool {
    is_private(net) || private_blocks().any(|block| net.contains(&block))
}

pub fn private_block_of(net: &IpNet) -> Option<IpNet> {
    private_blocks().find(|block| block.contains(net))
}

fn is_public_and_as_wide_as(net: &IpNet, v4_prefix: u8, v6_prefix: u8) -> bool {
    let longest_prefix = if net.addr().is_ipv4() { v4_prefix } else { v6_prefix };
    net.prefix_len() <= longest_prefix && !is_private(net)
}

/// `0.0.0.0/1` with `128.0.0.0/1` is as open as `0.0.0.0/0`, so any public /8 or wider counts.
pub fn is_world(net: &IpNet) -> bool {
    is_public_and_as_wide_as(net, 8, 16)
}

/// A VPC may be numbered in public space, and its own addresses are not the internet.
pub fn is_in_a_vpc(net: &IpNet, snapshot: &Snapshot) -> bool {
    snapshot.all_vpcs().any(|vpc| vpc.cidrs.iter().any(|cidr| cidr.contains(net)))
}

pub fn world_nets<'a>(peer: &'a Peer, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a IpNet> {
    snapshot.nets_of(peer).into_iter().flatten().filter(|net| is_world(net))
}

/// Whether the range is public, and too wide to be one office or one partner.
pub fn is_wide_and_public(net: &IpNet, snapshot: &Snapshot) -> bool {
    is_public_and_as_wide_as(net, 16, 31) && !is_in_a_vpc(net, snapshot)
}

pub fn is_open_to_world(peer: &Peer, snapshot: &Snapshot) -> bool {
    world_nets(peer, snapshot).next().is_some()
}

pub fn is_sensitive(key: &RuleKey, review_context: &ReviewContext) -> bool {
    let overlaps =
        |ports: Ports| review_context.settings.sensitive_ports.iter().any(|sensitive| sensitive.overlaps(ports));
    key.direction == Direction::In && (key.traffic == Traffic::All || key.traffic.ports().is_some_and(overlaps))
}

/// Whether the rule lets the world reach a sensitive port, or everything.
pub fn is_risky(key: &RuleKey, snapshot: &Snapshot, review_context: &ReviewContext) -> bool {
    key.direction == Direction::In && is_open_to_world(&key.peer, snapshot) && is_sensitive(key, review_context)
}

/// Whether the rule would be a finding if its peer were the world.
pub fn is_not_for_the_public(key: &RuleKey, review_context: &ReviewContext) -> bool {
    is_sensitive(key, review_context) || (key.direction == Direction::In && !is_public_traffic(key.traffic))
}

fn is_public_traffic(traffic: Traffic) -> bool {
    match traffic {
        Traffic::Tcp(ports) | Traffic::Udp(ports) => {
            ports.first() == ports.last() && WEB_PORTS.contains(&ports.first())
        }
        Traffic::Icmp(_) | Traffic::IcmpV6(_) => true,
        _ => false,
    }
}

/// Names the sensitive things that the world can reach through `zones`, a part of what `key` admits.
pub fn exposed(key: &RuleKey, zones: &[Zone], snapshot: &Snapshot, review_context: &ReviewContext) -> Option<String> {
    if !is_risky(key, snapshot, review_context) {
        return None;
    }
    let mut open = Vec::new();
    for net in world_nets(&key.peer, snapshot) {
        let world = Zone::new(Traffic::All, net);
        open.extend(zones.iter().filter_map(|zone| zone.intersection(&world)));
    }
    if key.traffic == Traffic::All {
        return (!open.is_empty()).then(|| "every port".to_owned());
    }

    let own = key.traffic.ports()?;
    let mut names = Vec::new();
    for sensitive in &review_context.settings.sensitive_ports {
        let Some(ports) = Ports::new(sensitive.first().max(own.first()), sensitive.last().min(own.last())) else {
            continue;
        };
        let traffic = if matches!(key.traffic, Traffic::Udp(_)) { Traffic::Udp(ports) } else { Traffic::Tcp(ports) };
        if open.iter().any(|zone| zone.has_traffic(traffic)) {
            names.push(match traffic.common_name() {
                Some(name) => format!("{ports} ({name})"),
                None => ports.to_string(),
            });
        }
    }
    if names.is_empty() {
        return None;
    }
    let noun = if names.len() > 1 { "ports" } else { "port" };
    Some(format!("{noun} {}", some_of(names, 4)))
}

/// A code and a message, for an inbound rule that lets much of the internet in but reaches nothing sensitive.
pub fn public_access(key: &RuleKey, snapshot: &Snapshot) -> Option<(&'static str, String)> {
    if key.direction != Direction::In {
        return None;
    }
    let nets = snapshot.nets_of(&key.peer)?;
    let widest = nets.iter().filter(|net| is_wide_and_public(net, snapshot)).min_by_key(|net| net.prefix_len())?;
    if let Some(ports) = key.traffic.ports().filter(|ports| ports.last() - ports.first() >= MANY_PORTS) {
        let port_count = u32::from(ports.last() - ports.first()) + 1;
        return Some((
            WIDE_RANGE,
            format!("This opens {port_count} ports to {widest}. Allow only the ports that are needed."),
        ));
    }
    // A list, or /0 itself, is what a service for the public has.
    if widest.prefix_len() > 0 && key.peer.prefix_list().is_none() {
        return Some((
            WIDE_RANGE,
            format!("{widest} is a very wide public range. Allow only the addresses that need access."),
        ));
    }
    if is_world(widest) && !is_public_traffic(key.traffic) {
        return Some((
            PUBLIC_PORT,
            format!("This opens {} to the whole internet. Allow only the addresses that need it.", key.traffic),
        ));
    }
    None
}

/// How near a rule or a group is to the internet. The nearest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    /// The internet has a path to it, or may have one to its public address.
    Public,
    /// Its interfaces are unknown.
    Unknown,
    Attached,
    Unattached,
}

impl Exposure {
    /// Of a group that the internet is not known to reach.
    pub fn without_a_path(group: &GroupId, snapshot: &Snapshot) -> Self {
        match snapshot.interfaces.get().and_then(|interfaces| interfaces.count_of(group)) {
            None => Self::Unknown,
            Some(0) => Self::Unattached,
            Some(_) => Self::Attached,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Public => "public",
            Self::Unknown => "unknown",
            Self::Attached => "attached",
            Self::Unattached => "unattached",
        }
    }
}
