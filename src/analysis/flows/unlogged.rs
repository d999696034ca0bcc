//! The rules about which the silence of flow logs proves nothing, mostly because their traffic is never logged.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use crate::analysis::exposure::has_private_part;
use crate::model::{Direction, Group, RuleKey, Snapshot, Traffic};

const AMAZON_DNS: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::new(169, 254, 169, 253)), IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x253))];
const TIME_SYNC: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::new(169, 254, 169, 123)), IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x123))];
const ACTIVATION: IpAddr = IpAddr::V4(Ipv4Addr::new(169, 254, 169, 250));
/// A rule for more ports than this is not for any one service.
const FEW_PORTS: u16 = 100;

fn is_link_local(net: &IpNet) -> bool {
    match net {
        IpNet::V4(net) => net.prefix_len() >= 16 && net.addr().is_link_local(),
        IpNet::V6(net) => {
            (net.prefix_len() >= 32 && net.addr().segments()[..2] == [0xfd00, 0xec2])
                || net.addr().is_unicast_link_local()
        }
    }
}

/// Why the rule cannot be called idle, however long the logs show nothing for it.
pub fn why_silence_proves_nothing(key: &RuleKey, group: &Group, snapshot: &Snapshot) -> Option<String> {
    if key.direction == Direction::Out && key.peer.net().is_some_and(|net| net.addr() == Ipv4Addr::BROADCAST) {
        return Some("the rule is a placeholder that allows no outbound traffic".to_owned());
    }
    match unfiltered_purpose(key, group, snapshot) {
        Some(purpose) => Some(format!("flow logs never show {purpose}")),
        None => why_a_cut_would_not_show(key, group, snapshot),
    }
}

/// For a rule whose traffic depends on it, although the logs do not have that traffic.
pub fn why_a_cut_would_not_show(key: &RuleKey, group: &Group, snapshot: &Snapshot) -> Option<String> {
    let icmp_type = key.traffic.wire_ports().map(|(kind, _)| kind);
    if matches!((key.traffic, icmp_type), (Traffic::Icmp(_), Some(3)) | (Traffic::IcmpV6(_), Some(2))) {
        return Some("path MTU discovery needs the rule, and only when a route changes".to_owned());
    }
    let interfaces = snapshot.interfaces_of(&group.id).unwrap_or_default();
    if key.peer.group() == Some(&group.id) && interfaces.len() == 1 {
        return Some("the rule is for traffic within the group, which has only one interface for now".to_owned());
    }

    let is_on_load_balancer = interfaces.iter().any(|eni| eni.is_network_load_balancer());
    let is_on_efa = interfaces.iter().any(|eni| eni.is_efa());
    let nets = snapshot.nets_of(&key.peer).unwrap_or_default();
    let is_from_inside =
        key.direction == Direction::In && key.peer.prefix_list().is_none() && nets.iter().all(has_private_part);
    let is_vxlan = matches!(key.traffic, Traffic::Udp(_)) && is_for_port(key, 4789);
    let purpose = if is_vxlan && key.direction == Direction::Out {
        "mirrored traffic"
    } else if is_from_inside && is_on_load_balancer {
        "what an endpoint sends to a network load balancer"
    } else if key.direction == Direction::Out && is_on_load_balancer {
        return Some("flow logs can miss traffic from a network load balancer to its targets".to_owned());
    } else if key.traffic == Traffic::All && key.peer.group() == Some(&group.id) && is_on_efa {
        "EFA traffic"
    } else {
        return None;
    };
    Some(format!("flow logs never show {purpose}"))
}

fn is_for_port(key: &RuleKey, port: u16) -> bool {
    let Some(ports) = key.traffic.ports() else { return false };
    ports.last() - ports.first() < FEW_PORTS && (ports.first()..=ports.last()).contains(&port)
}

/// Names the traffic that the rule seems to be for, if AWS neither logs nor filters that.
fn unfiltered_purpose(key: &RuleKey, group: &Group, snapshot: &Snapshot) -> Option<&'static str> {
    let nets = snapshot.nets_of(&key.peer).unwrap_or_default();
    let vpc = snapshot.vpc_of(group);
    let has_port = |port: u16| is_for_port(key, port);
    // AWS keeps the first three hosts of each range: the router, DNS, and one for future use.
    let reserved =
        |place: usize| vpc.into_iter().flat_map(|vpc| &vpc.cidrs).filter_map(move |cidr| cidr.hosts().nth(place - 1));
    let reaches = |address: &IpAddr| key.direction == Direction::Out && nets.iter().any(|net| net.contains(address));
    let is_udp = matches!(key.traffic, Traffic::Udp(_));
    let is_only = |address: IpAddr| nets == [IpNet::from(address)];
    let reaches_amazon_dns = || {
        let is_vpc_unknown = vpc.is_none() && key.direction == Direction::Out;
        AMAZON_DNS.iter().any(reaches) || reserved(2).any(|dns| reaches(&dns)) || is_vpc_unknown
    };

    if has_port(53) && reaches_amazon_dns() {
        Some("Amazon DNS")
    } else if is_udp && has_port(123) && TIME_SYNC.iter().any(reaches) {
        Some("Amazon Time Sync")
    } else if has_port(1688) && reaches(&ACTIVATION) {
        Some("Windows activation")
    } else if is_udp && [67, 68, 546, 547].into_iter().any(has_port) {
        Some("DHCP")
    } else if !nets.is_empty() && nets.iter().all(is_link_local) {
        Some("the metadata service and the other link-local ones")
    } else if nets.len() == 1 && (1..=3).flat_map(reserved).any(is_only) {
        Some("the VPC's router and DNS")
    } else {
        None
    }
}
