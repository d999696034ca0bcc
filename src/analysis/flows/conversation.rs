//! All that two addresses said to each other on one port, whatever ports the other end took.

use std::hash::{Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

const SYN_ACK: u8 = 18;

/// What AWS did with the packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FlowAction {
    Accepted,
    Rejected,
    /// By something that is neither a group nor an ACL.
    Barred,
}

/// Which end is the interface's, as far as the record says. Otherwise its addresses must.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LocalEnd {
    Unknown,
    Logged(u8),
    /// Its packet's address is not the one that was logged.
    Implied(u8),
}

/// The key under which records are summed up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Conversation {
    /// The first has `port`. One is a whole range if many were folded into it.
    pub ends: [IpNet; 2],
    /// The server's if that is known, or else the lower of the two. `None` if many were folded.
    pub port: Option<u16>,
    pub protocol: u8,
    pub outcome: FlowAction,
    pub own: LocalEnd,
}

/// A [`Conversation`] into which nothing has been folded.
#[derive(Clone, Copy, Debug)]
pub struct HostConversation {
    pub ends: [PackedAddress; 2],
    pub port: u16,
    pub protocol: u8,
    pub outcome: FlowAction,
    pub own: LocalEnd,
}

/// The sum of the records of one conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConversationStats {
    /// Of what each end sent.
    pub records: [u32; 2],
    pub first: u32,
    pub last: u32,
    /// The lowest and the highest port of the second end.
    pub partners: [u16; 2],
    pub has_more_partners: bool,
    /// TCP flags showed the first end to be the server.
    pub is_sure: bool,
}

/// IPv4 is mapped into IPv6. An `IpAddr` is not aligned, and copying those took a tenth of a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PackedAddress(u128);

const MAPPED: u128 = 0xffff << 32;

impl From<IpAddr> for PackedAddress {
    #[inline(always)]
    fn from(address: IpAddr) -> Self {
        Self(match address {
            IpAddr::V4(address) => MAPPED | u128::from(address.to_bits()),
            IpAddr::V6(address) => address.to_bits(),
        })
    }
}

impl PackedAddress {
    #[inline(always)]
    pub fn ipv4(self) -> Option<Ipv4Addr> {
        (self.0 >> 32 == MAPPED >> 32).then_some(Ipv4Addr::from_bits(self.0 as u32))
    }

    #[inline(always)]
    pub fn host(self) -> IpNet {
        match self.ipv4() {
            Some(address) => IpNet::V4(address.into()),
            None => IpNet::V6(Ipv6Addr::from_bits(self.0).into()),
        }
    }

    /// Stored in fingerprints, so it must never change.
    #[inline(always)]
    pub fn digest(self) -> u64 {
        ((self.0 >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ self.0 as u64
    }
}

/// One record of a log, or several that a query has summed up. The sender is first in each pair.
#[derive(Clone, Copy, Debug)]
pub struct FlowRecord {
    pub addresses: [PackedAddress; 2],
    /// The lowest and the highest of each.
    pub ports: [[u16; 2]; 2],
    pub has_more_ports: bool,
    pub protocol: u8,
    pub outcome: FlowAction,
    pub own: LocalEnd,
    pub tcp_flags: u8,
    pub records: u32,
    pub times: [u32; 2],
}

impl LocalEnd {
    /// In the order of their codes, which are stored.
    pub const ALL: [Self; 5] = [Self::Unknown, Self::Logged(0), Self::Logged(1), Self::Implied(0), Self::Implied(1)];

    #[inline(always)]
    pub fn code(self) -> u8 {
        match self {
            Self::Unknown => 0,
            Self::Logged(end) => 1 + end,
            Self::Implied(end) => 3 + end,
        }
    }

    fn flipped(self) -> Self {
        match self {
            Self::Unknown => self,
            Self::Logged(end) => Self::Logged(1 - end),
            Self::Implied(end) => Self::Implied(1 - end),
        }
    }
}

impl FlowRecord {
    #[inline(always)]
    pub fn conversation(&self) -> (HostConversation, ConversationStats) {
        let Self { addresses, protocol, outcome, own, .. } = *self;
        let ports = if has_ports(protocol) { self.ports } else { [[0; 2]; 2] };
        // A record has the flags of all its packets together: SYN or SYN-ACK, with or without FIN and RST.
        let is_sure = protocol == 6 && matches!(self.tcp_flags, 2 | 3 | 6 | 7 | 18 | 19 | 22 | 23);
        let receiver_is_first = if is_sure {
            self.tcp_flags < SYN_ACK
        } else if ports[0] == ports[1] {
            addresses[0] > addresses[1]
        } else {
            ports[0] > ports[1]
        };
        // Indexing by this spares the processor branches that it cannot predict.
        let first = usize::from(receiver_is_first);
        let ends = [addresses[first], addresses[1 - first]];
        let own = [own, own.flipped()][first];
        let tally = ConversationStats {
            records: [[self.records, 0], [0, self.records]][first],
            first: self.times[0],
            last: self.times[1],
            partners: ports[1 - first],
            has_more_partners: self.has_more_ports,
            is_sure,
        };
        (HostConversation { ends, port: ports[first][0], protocol, outcome, own }, tally)
    }
}

impl From<HostConversation> for Conversation {
    #[inline(always)]
    fn from(HostConversation { ends, port, protocol, outcome, own }: HostConversation) -> Self {
        Self { ends: [ends[0].host(), ends[1].host()], port: Some(port), protocol, outcome, own }
    }
}

pub fn is_host(net: &IpNet) -> bool {
    net.prefix_len() == net.max_prefix_len()
}

pub fn has_ports(protocol: u8) -> bool {
    protocol == 6 || protocol == 17
}

#[inline]
pub fn address_digest(net: &IpNet) -> u64 {
    PackedAddress::from(net.addr()).digest()
}

impl Conversation {
    /// The same whichever end is first.
    #[inline]
    pub fn pair(&self) -> u64 {
        address_digest(&self.ends[0]).wrapping_add(address_digest(&self.ends[1]))
    }

    /// As it would be if the other end had the port.
    pub fn flipped(&self, tally: &ConversationStats) -> (Self, ConversationStats) {
        let ends = [self.ends[1], self.ends[0]];
        let [sent, answered] = tally.records;
        let partners = [self.port.unwrap_or_default(); 2];
        (
            Self { ends, port: Some(tally.partners[0]), own: self.own.flipped(), ..*self },
            ConversationStats { records: [answered, sent], partners, ..*tally },
        )
    }
}

impl Hash for Conversation {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(address_digest(&self.ends[0]).rotate_left(32) ^ address_digest(&self.ends[1]));
        state.write_u32(
            u32::from(self.port.unwrap_or_default()) << 16
                | u32::from(self.protocol) << 8
                | u32::from(self.own.code()) << 2
                | self.outcome as u32,
        );
    }
}

impl ConversationStats {
    pub fn total(&self) -> u64 {
        self.records.iter().copied().map(u64::from).sum()
    }

    #[inline(always)]
    pub fn add(&mut self, other: &Self) {
        let low = self.partners[0].min(other.partners[0]);
        let high = self.partners[1].max(other.partners[1]);
        let is_inside = |port: u16| (port != low) & (port != high);
        let has_third = is_inside(self.partners[0])
            | is_inside(self.partners[1])
            | is_inside(other.partners[0])
            | is_inside(other.partners[1]);
        self.records[0] = self.records[0].saturating_add(other.records[0]);
        self.records[1] = self.records[1].saturating_add(other.records[1]);
        self.first = self.first.min(other.first);
        self.last = self.last.max(other.last);
        self.partners = [low, high];
        self.has_more_partners |= other.has_more_partners | has_third;
        self.is_sure |= other.is_sure;
    }

    /// Adds a tally that may count the same records. Of the smaller one, only the share that falls outside the larger
    /// one's time is counted.
    pub fn join(&mut self, other: &Self) {
        let (large, small) = if self.total() >= other.total() { (*self, *other) } else { (*other, *self) };
        let span = |from: u32, to: u32| (u64::from(to) + 1).saturating_sub(from.into());
        let whole = span(small.first, small.last);
        let shared = span(small.first.max(large.first), small.last.min(large.last));
        let beyond = |end: usize| (u64::from(small.records[end]) * (whole - shared) / whole.max(1)) as u32;
        self.add(other);
        self.records = [0, 1].map(|end| large.records[end].saturating_add(beyond(end)).max(small.records[end]));
    }
}
