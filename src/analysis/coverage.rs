//! Exact set arithmetic on what rules admit.
//!
//! Numbering packets by protocol and then port makes any [`Traffic`] one interval, so a rule is a few
//! rectangles of traffic by address. Coverage, effect and reach all subtract such rectangles.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

pub use super::ranges::Interval;
use super::ranges::IntervalSet;
use crate::model::text::some_of;
use crate::model::{Family, Group, Icmp, Peer, Ports, RuleKey, Snapshot, Traffic};

impl Interval {
    pub fn of_traffic(traffic: Traffic) -> Self {
        let (low, high) = match traffic {
            Traffic::All | Traffic::Unreadable => return Self { low: 0, high: 0xff_ffff },
            Traffic::Tcp(ports) | Traffic::Udp(ports) => (ports.first(), ports.last()),
            Traffic::Icmp(icmp) | Traffic::IcmpV6(icmp) => match icmp {
                Icmp::All => (0, u16::MAX),
                Icmp::Type(kind) => (u16::from_be_bytes([kind, 0]), u16::from_be_bytes([kind, 0xff])),
                Icmp::TypeAndCode(kind, code) => (u16::from_be_bytes([kind, code]), u16::from_be_bytes([kind, code])),
            },
            Traffic::Other(_) => (0, u16::MAX),
        };
        let base = u128::from(traffic.protocol_number().unwrap_or_default()) << 16;
        Self { low: base + u128::from(low), high: base + u128::from(high) }
    }

    pub fn of_net(net: &IpNet) -> Self {
        let number = |address| match address {
            IpAddr::V4(address) => u128::from(address.to_bits()),
            IpAddr::V6(address) => address.to_bits(),
        };
        Self { low: number(net.network()), high: number(net.broadcast()) }
    }

    /// The traffic that an interval of packets is. Of a wide one, only the protocols that have a name are listed.
    pub fn as_traffic(self) -> Vec<Traffic> {
        if self == Self::of_traffic(Traffic::All) {
            return vec![Traffic::All];
        }
        let protocols = (self.low >> 16) as u8..=(self.high >> 16) as u8;
        let is_one = protocols.start() == protocols.end();
        let mut all = Vec::new();
        for whole in protocols.map(Traffic::whole_protocol) {
            let Some(part) = self.intersection(Self::of_traffic(whole)) else { continue };
            let Some(ports) = Ports::new(part.low as u16, part.high as u16) else { continue };
            match whole {
                Traffic::Tcp(_) => all.push(Traffic::Tcp(ports)),
                Traffic::Udp(_) => all.push(Traffic::Udp(ports)),
                Traffic::Icmp(_) => all.push(Traffic::Icmp(icmp_around(ports))),
                Traffic::IcmpV6(_) => all.push(Traffic::IcmpV6(icmp_around(ports))),
                _ if is_one || whole.common_name().is_some() => all.push(whole),
                _ => {}
            }
        }
        all
    }

    pub fn describe_traffic(self) -> String {
        match &self.as_traffic()[..] {
            [] => "other protocols".to_owned(),
            some => some_of(some, 3),
        }
    }

    pub fn as_net(self, family: Family) -> Option<IpNet> {
        let host_bits = u8::try_from(128 - (self.high - self.low).leading_zeros()).ok()?;
        let net = match family {
            Family::V4 => IpNet::new(Ipv4Addr::from_bits(self.low.try_into().ok()?).into(), 32 - host_bits),
            Family::V6 => IpNet::new(Ipv6Addr::from_bits(self.low).into(), 128 - host_bits),
        };
        net.ok().filter(|net| Self::of_net(net) == self)
    }

    fn of_family(family: Family) -> Self {
        Self { low: 0, high: if family == Family::V4 { u32::MAX.into() } else { u128::MAX } }
    }
}

/// The fewest ICMP messages that one rule can name, and that include these.
fn icmp_around(numbers: Ports) -> Icmp {
    match [numbers.first().to_be_bytes(), numbers.last().to_be_bytes()] {
        [[kind, code], last] if last == [kind, code] => Icmp::TypeAndCode(kind, code),
        [[kind, _], [last_kind, _]] if kind == last_kind => Icmp::Type(kind),
        _ => Icmp::All,
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum ZonePeers {
    Addresses(IntervalSet),
    /// A group or an unread prefix list. Only itself or the whole address space is sure to include it.
    Named(Peer),
}

/// One rectangle: an interval of traffic, with some peers of one address family.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone {
    traffic: Interval,
    family: Family,
    who: ZonePeers,
}

impl Zone {
    pub fn new(traffic: Traffic, net: &IpNet) -> Self {
        Self {
            traffic: Interval::of_traffic(traffic),
            family: Family::of(net),
            who: ZonePeers::Addresses(IntervalSet::One(Interval::of_net(net))),
        }
    }

    /// One for each family among them.
    pub fn of_nets(traffic: Traffic, nets: &[IpNet]) -> Vec<Self> {
        if let [net] = nets {
            return vec![Self::new(traffic, net)];
        }
        let zone = |family| {
            let ranges = IntervalSet::of(nets.iter().filter(|net| Family::of(net) == family).map(Interval::of_net))?;
            Some(Self { traffic: Interval::of_traffic(traffic), family, who: ZonePeers::Addresses(ranges) })
        };
        Family::BOTH.into_iter().filter_map(zone).collect()
    }

    pub fn has_traffic(&self, traffic: Traffic) -> bool {
        self.traffic.intersection(Interval::of_traffic(traffic)).is_some()
    }

    /// From its lowest address to its highest. Only a range that begins at zero can include a named peer, so that is zero.
    pub fn hull(&self) -> Interval {
        let ZonePeers::Addresses(ranges) = &self.who else { return Interval { low: 0, high: 0 } };
        ranges.hull()
    }

    /// How many addresses it is known to have, as far as that can be counted.
    pub fn addresses(&self) -> u128 {
        let ZonePeers::Addresses(ranges) = &self.who else { return 0 };
        let sizes = ranges.intervals().iter().map(|range| (range.high - range.low).saturating_add(1));
        sizes.fold(0, u128::saturating_add)
    }

    /// How many addresses of `net` are in none of `others`.
    pub fn count_uncovered(net: &IpNet, others: &[IpNet]) -> u128 {
        let mut left = vec![Self::new(Traffic::All, net)];
        cut_all(&mut left, &Self::of_nets(Traffic::All, others));
        left.iter().map(Self::addresses).sum()
    }

    /// The part of `self` that `other` certainly includes.
    pub fn intersection(&self, other: &Zone) -> Option<Zone> {
        if self.family != other.family {
            return None;
        }
        let traffic = self.traffic.intersection(other.traffic)?;
        let who = match (&self.who, &other.who) {
            (ZonePeers::Addresses(own), ZonePeers::Addresses(others)) => {
                ZonePeers::Addresses(own.intersection(others)?)
            }
            (ZonePeers::Named(_), ZonePeers::Addresses(all))
                if *all == IntervalSet::One(Interval::of_family(self.family)) =>
            {
                self.who.clone()
            }
            (own, others) if own == others => own.clone(),
            _ => return None,
        };
        Some(Zone { traffic, family: self.family, who })
    }

    /// Whether some packet can be in both. A group's members have addresses of its VPC.
    pub fn may_meet(&self, other: &Zone, snapshot: &Snapshot) -> bool {
        let is_shared = match (&self.who, &other.who) {
            (ZonePeers::Addresses(own), ZonePeers::Addresses(others)) => own.intersects(others),
            (ZonePeers::Named(peer), ZonePeers::Addresses(addresses))
            | (ZonePeers::Addresses(addresses), ZonePeers::Named(peer)) => {
                let has_some = |net: &IpNet| {
                    Family::of(net) == self.family && addresses.intersects(&IntervalSet::One(Interval::of_net(net)))
                };
                let vpc = peer.group().and_then(|id| snapshot.vpc_of(snapshot.group(id)?));
                vpc.is_none_or(|vpc| vpc.cidrs.iter().any(has_some))
            }
            (ZonePeers::Named(_), ZonePeers::Named(_)) => true,
        };
        is_shared && self.family == other.family && self.traffic.intersection(other.traffic).is_some()
    }

    /// Adds to `pieces` what is left of this zone without `hole`, which must lie within it.
    fn push_around(&self, hole: &Zone, pieces: &mut Vec<Zone>) {
        for traffic in self.traffic.around(hole.traffic).into_iter().flatten() {
            pieces.push(Zone { traffic, ..self.clone() });
        }
        if let ZonePeers::Addresses(own) = &self.who
            && let ZonePeers::Addresses(inner) = &hole.who
            && let Some(rest) = own.without(inner)
        {
            pieces.push(Zone { who: ZonePeers::Addresses(rest), ..hole.clone() });
        }
    }

    /// The zone as traffic and peers, if it is exactly that.
    pub fn as_rules(&self) -> Option<Vec<(Traffic, Peer)>> {
        let protocol = u8::try_from(self.traffic.low >> 16).ok()?;
        let ports = Ports::new(self.traffic.low as u16, self.traffic.high as u16)?;
        let candidates = [Traffic::All, Traffic::whole_protocol(protocol), Traffic::Tcp(ports), Traffic::Udp(ports)];
        let traffic = candidates.into_iter().find(|traffic| Interval::of_traffic(*traffic) == self.traffic)?;
        match &self.who {
            ZonePeers::Named(peer) => Some(vec![(traffic, peer.clone())]),
            ZonePeers::Addresses(ranges) => {
                ranges.intervals().iter().map(|range| Some((traffic, Peer::Net(range.as_net(self.family)?)))).collect()
            }
        }
    }
}

/// Takes `hole` out of `zones`, and says whether that took anything.
pub fn cut(zones: &mut Vec<Zone>, hole: &Zone) -> bool {
    let mut pieces = Vec::new();
    let before = zones.len();
    zones.retain(|zone| {
        let Some(shared) = zone.intersection(hole) else { return true };
        zone.push_around(&shared, &mut pieces);
        false
    });
    let took = zones.len() < before;
    zones.append(&mut pieces);
    took
}

/// Takes all the `holes` out of `zones`, and says whether that took anything.
pub fn cut_all(zones: &mut Vec<Zone>, holes: &[Zone]) -> bool {
    let mut took = false;
    for hole in holes {
        took |= cut(zones, hole);
    }
    took
}

/// What a rule of `group` admits.
pub fn zones(key: &RuleKey, group: &Group, snapshot: &Snapshot) -> Vec<Zone> {
    if let Some(nets) = snapshot.nets_of(&key.peer) {
        return Zone::of_nets(key.traffic, nets);
    }
    let applies = |family: &Family| match &key.peer {
        Peer::PrefixList(id) => snapshot.prefix_list(id).is_none_or(|list| list.family == *family),
        _ => *family == Family::V4 || snapshot.has_ipv6(group) != Some(false),
    };
    let zone =
        |family| Zone { traffic: Interval::of_traffic(key.traffic), family, who: ZonePeers::Named(key.peer.clone()) };
    Family::BOTH.into_iter().filter(applies).map(zone).collect()
}
