//! The oracle's model of traffic: a small set of packets, and which of them a rule of the stand-in lets through.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::{BitAnd, BitOr, Sub};

use ipnet::IpNet;

use crate::demo::{FakeRegion, FakeRule};

/// Each is a protocol with a port, or with an ICMP type and code. Over IPv6, ICMP is ICMPv6.
const SERVICES: [(&str, i32, i32); 6] =
    [("tcp", 1, 0), ("tcp", 2, 0), ("tcp", 3, 0), ("udp", 1, 0), ("icmp", 8, 0), ("icmp", 3, 4)];
/// 10.0.0.0 to 10.0.0.7, and then fd00:: and fd00::1.
const ADDRESSES: usize = 10;
const INTERFACES: usize = 3;

fn address(number: usize) -> IpAddr {
    match number {
        0..8 => Ipv4Addr::new(10, 0, 0, number as u8).into(),
        _ => Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, number as u16 - 8).into(),
    }
}

/// For each interface, a bit for each direction, service and address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PacketSet([u128; INTERFACES]);

impl PacketSet {
    pub const NONE: Self = Self([0; INTERFACES]);

    /// Those at one interface.
    pub fn at(self, interface: usize) -> Self {
        let mut only = Self::NONE;
        only.0[interface] = self.0[interface];
        only
    }
}

impl BitOr for PacketSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] | other.0[at]))
    }
}

impl BitAnd for PacketSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & other.0[at]))
    }
}

impl Sub for PacketSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & !other.0[at]))
    }
}

impl FromIterator<PacketSet> for PacketSet {
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        sets.into_iter().fold(Self::NONE, BitOr::bitor)
    }
}

pub fn rules(region: &FakeRegion) -> impl Iterator<Item = (&str, &FakeRule)> {
    region.groups.values().flat_map(|group| group.rules.iter().map(|rule| (group.id.as_str(), rule)))
}

pub fn names_a_group(rule: &FakeRule) -> bool {
    rule.peer.starts_with("sg-")
}

/// The ranges behind a rule's peer: its own, its list's, or the addresses of its group's members.
fn ranges(rule: &FakeRule, region: &FakeRegion) -> Vec<IpNet> {
    if let Ok(range) = rule.peer.parse() {
        return vec![range];
    }
    let mut ranges: Vec<IpNet> = Vec::new();
    for list in region.prefix_lists.iter().filter(|list| list.id == rule.peer) {
        ranges.extend(list.entries.iter().map(|entry| entry.parse::<IpNet>().unwrap()));
    }
    for member in region.interfaces.iter().filter(|eni| eni.groups.contains(&rule.peer)) {
        ranges.push(member.address.parse::<IpAddr>().unwrap().into());
    }
    ranges
}

fn carries(rule: &FakeRule, (protocol, port_or_type, code): (&str, i32, i32), peer: IpAddr) -> bool {
    if rule.protocol == "-1" {
        return true;
    }
    if protocol != "icmp" {
        return rule.protocol == protocol && (rule.from..=rule.to).contains(&port_or_type);
    }
    // For ICMP, EC2 keeps the type in `from` and the code in `to`, and -1 means any.
    let protocol = if peer.is_ipv6() { "icmpv6" } else { "icmp" };
    rule.protocol == protocol && [-1, port_or_type].contains(&rule.from) && [-1, code].contains(&rule.to)
}

/// What one rule of a group lets through.
pub fn passed(rule: &FakeRule, group: &str, region: &FakeRegion) -> PacketSet {
    let ranges = ranges(rule, region);
    let mut packets = PacketSet::NONE;
    for (at, interface) in region.interfaces.iter().enumerate() {
        if !interface.groups.iter().any(|id| id == group) {
            continue;
        }
        let own_address: IpAddr = interface.address.parse().unwrap();
        for number in 0..ADDRESSES {
            let peer = address(number);
            // No packet passes between an interface and itself.
            let is_itself = names_a_group(rule) && peer == own_address;
            if is_itself || !ranges.iter().any(|range| range.contains(&peer)) {
                continue;
            }
            for (index, service) in SERVICES.into_iter().enumerate() {
                if carries(rule, service, peer) {
                    packets.0[at] |= 1 << (usize::from(rule.egress) * 64 + index * ADDRESSES + number);
                }
            }
        }
    }
    packets
}

/// What all the rules let through.
pub fn admitted(region: &FakeRegion) -> PacketSet {
    admitted_by(region, |_| true)
}

pub fn admitted_by(region: &FakeRegion, counts: impl Fn(&FakeRule) -> bool) -> PacketSet {
    rules(region).filter(|(_, rule)| counts(rule)).map(|(group, rule)| passed(rule, group, region)).collect()
}

/// What some rule let through in `before`, and that rule no longer does.
pub fn withdrawn(before: &FakeRegion, after: &FakeRegion) -> PacketSet {
    let lost = |(group, old): (&str, &FakeRule)| {
        let stays = rules(after).any(|(_, rule)| rule.id == old.id && rule.identity() == old.identity());
        let still_passed = if stays { passed(old, group, after) } else { PacketSet::NONE };
        passed(old, group, before) - still_passed
    };
    rules(before).map(lost).collect()
}

/// Reads a rule line as a review spells it.
pub fn parse(line: &str) -> FakeRule {
    let words: Vec<&str> = line.split(' ').collect();
    let egress = words[0] == "out";
    if words[1] == "all" {
        return FakeRule {
            egress,
            protocol: "-1".into(),
            from: -1,
            to: -1,
            peer: words[2].into(),
            ..FakeRule::default()
        };
    }
    let (from, to) = match (words[1], words[2]) {
        ("icmp" | "icmpv6", "all") => ("-1", "-1"),
        ("icmp" | "icmpv6", kind) => kind.split_once('/').unwrap_or((kind, "-1")),
        (_, ports) => ports.split_once('-').unwrap_or((ports, ports)),
    };
    let from = from.parse().unwrap();
    let to = to.parse().unwrap();
    FakeRule { egress, protocol: words[1].into(), from, to, peer: words[3].into(), ..FakeRule::default() }
}

/// The line for a rule of the stand-in, with this peer.
pub fn line_with_peer(rule: &FakeRule, peer: &str) -> String {
    let FakeRule { protocol, from, to, .. } = rule;
    let traffic = match protocol.as_str() {
        "-1" => "all".to_owned(),
        "icmp" | "icmpv6" if *from == -1 => format!("{protocol} all"),
        "icmp" | "icmpv6" if *to == -1 => format!("{protocol} {from}"),
        "icmp" | "icmpv6" => format!("{protocol} {from}/{to}"),
        _ => format!("{protocol} {from}-{to}"),
    };
    let direction = if rule.egress { "out" } else { "in" };
    format!("{direction} {traffic} {peer}")
}
