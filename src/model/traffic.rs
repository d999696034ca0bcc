//! Protocol and ports. Only the protocols that have ports can carry them, so no request can send a stray one.

use std::borrow::Cow;
use std::fmt;

/// An inclusive range of TCP or UDP ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ports {
    from: u16,
    to: u16,
}

impl Ports {
    pub const ALL: Ports = Ports { from: 0, to: u16::MAX };

    /// Where clients of any system may pick their own port.
    pub const EPHEMERAL: Ports = Ports { from: 1024, to: u16::MAX };

    pub const fn one(port: u16) -> Self {
        Self { from: port, to: port }
    }

    pub fn new(from: u16, to: u16) -> Option<Self> {
        (from <= to).then_some(Self { from, to })
    }

    pub fn first(self) -> u16 {
        self.from
    }

    pub fn last(self) -> u16 {
        self.to
    }

    pub fn overlaps(self, other: Ports) -> bool {
        self.from <= other.to && other.from <= self.to
    }
}

/// Some ICMP or ICMPv6 messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Icmp {
    All,
    Type(u8),
    TypeAndCode(u8, u8),
}

/// A protocol other than the four that have ports or types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PortlessProtocol(u8);

/// The packets that a rule is for, whoever sends them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Traffic {
    All,
    Tcp(Ports),
    Udp(Ports),
    Icmp(Icmp),
    IcmpV6(Icmp),
    Other(PortlessProtocol),
    /// From a live rule that sgtui does not understand. No user input produces it.
    Unreadable,
}

const PROTOCOL_NAMES: [(&str, u8); 10] = [
    ("icmp", 1),
    ("ipip", 4),
    ("tcp", 6),
    ("udp", 17),
    ("ipv6", 41),
    ("gre", 47),
    ("esp", 50),
    ("ah", 51),
    ("icmpv6", 58),
    ("sctp", 132),
];

impl Traffic {
    /// What is in both.
    pub fn intersection(self, other: Self) -> Option<Self> {
        let overlap =
            |one: Ports, other: Ports| Ports::new(one.first().max(other.first()), one.last().min(other.last()));
        match (self, other) {
            (Self::Unreadable, _) | (_, Self::Unreadable) => None,
            (Self::All, both) | (both, Self::All) => Some(both),
            (Self::Tcp(one), Self::Tcp(other)) => overlap(one, other).map(Self::Tcp),
            (Self::Udp(one), Self::Udp(other)) => overlap(one, other).map(Self::Udp),
            _ => (self == other).then_some(self),
        }
    }

    /// Everything of one protocol.
    pub fn whole_protocol(number: u8) -> Self {
        match number {
            1 => Self::Icmp(Icmp::All),
            6 => Self::Tcp(Ports::ALL),
            17 => Self::Udp(Ports::ALL),
            58 => Self::IcmpV6(Icmp::All),
            _ => Self::Other(PortlessProtocol(number)),
        }
    }

    /// Everything of the protocol with this name or number. All spellings meet here, for rules and ACLs alike.
    pub fn named_protocol(word: &str) -> Option<Self> {
        if ["-1", "all", "any"].iter().any(|all| word.eq_ignore_ascii_case(all)) {
            return Some(Self::All);
        }
        let named = PROTOCOL_NAMES.iter().find(|(name, _)| word.eq_ignore_ascii_case(name)).map(|(_, number)| *number);
        named.or_else(|| word.parse().ok()).map(Self::whole_protocol)
    }

    pub fn protocol_names() -> impl Iterator<Item = &'static str> {
        PROTOCOL_NAMES.iter().map(|(name, _)| *name)
    }

    /// Reads EC2's fields. Ports on a protocol that has none are ignored, as EC2 ignores them.
    pub fn from_wire(protocol: &str, from: Option<i32>, to: Option<i32>) -> Option<Self> {
        let from = from.unwrap_or(-1);
        let to = to.unwrap_or(-1);
        let ports = || match (from, to) {
            (-1, -1) => Some(Ports::ALL),
            _ => Ports::new(from.try_into().ok()?, to.try_into().ok()?),
        };
        let icmp = || match (from, to) {
            (-1, -1) => Some(Icmp::All),
            (kind, -1) => Some(Icmp::Type(kind.try_into().ok()?)),
            (kind, code) => Some(Icmp::TypeAndCode(kind.try_into().ok()?, code.try_into().ok()?)),
        };
        match Self::named_protocol(protocol)? {
            Self::Tcp(_) => ports().map(Self::Tcp),
            Self::Udp(_) => ports().map(Self::Udp),
            Self::Icmp(_) => icmp().map(Self::Icmp),
            Self::IcmpV6(_) => icmp().map(Self::IcmpV6),
            portless => Some(portless),
        }
    }

    pub fn protocol_number(self) -> Option<u8> {
        match self {
            Self::All | Self::Unreadable => None,
            Self::Icmp(_) => Some(1),
            Self::Tcp(_) => Some(6),
            Self::Udp(_) => Some(17),
            Self::IcmpV6(_) => Some(58),
            Self::Other(PortlessProtocol(number)) => Some(number),
        }
    }

    /// The protocol as sgtui's outputs spell it.
    pub fn protocol(self) -> Cow<'static, str> {
        match self {
            Self::All => "all".into(),
            Self::Tcp(_) => "tcp".into(),
            Self::Udp(_) => "udp".into(),
            Self::Icmp(_) => "icmp".into(),
            Self::IcmpV6(_) => "icmpv6".into(),
            Self::Other(PortlessProtocol(number)) => number.to_string().into(),
            Self::Unreadable => "unknown".into(),
        }
    }

    pub fn wire_protocol(self) -> Cow<'static, str> {
        if self == Self::All { "-1".into() } else { self.protocol() }
    }

    /// `FromPort` and `ToPort`, which hold type and code for ICMP.
    pub fn wire_ports(self) -> Option<(i32, i32)> {
        match self {
            Self::Tcp(ports) | Self::Udp(ports) => Some((ports.from.into(), ports.to.into())),
            Self::Icmp(icmp) | Self::IcmpV6(icmp) => Some(match icmp {
                Icmp::All => (-1, -1),
                Icmp::Type(kind) => (kind.into(), -1),
                Icmp::TypeAndCode(kind, code) => (kind.into(), code.into()),
            }),
            Self::All | Self::Other(_) | Self::Unreadable => None,
        }
    }

    /// The TCP or UDP ports that this admits.
    pub fn ports(self) -> Option<Ports> {
        match self {
            Self::All => Some(Ports::ALL),
            Self::Tcp(ports) | Self::Udp(ports) => Some(ports),
            _ => None,
        }
    }

    /// What people call it: `postgres`, `echo request`, `esp`.
    pub fn common_name(self) -> Option<&'static str> {
        match self {
            Self::Icmp(Icmp::Type(kind) | Icmp::TypeAndCode(kind, _)) => match kind {
                0 => Some("echo reply"),
                3 => Some("unreachable"),
                5 => Some("redirect"),
                8 => Some("echo request"),
                11 => Some("time exceeded"),
                _ => None,
            },
            Self::IcmpV6(Icmp::Type(kind) | Icmp::TypeAndCode(kind, _)) => match kind {
                1 => Some("unreachable"),
                2 => Some("packet too big"),
                3 => Some("time exceeded"),
                128 => Some("echo request"),
                129 => Some("echo reply"),
                _ => None,
            },
            Self::Other(PortlessProtocol(number)) => {
                PROTOCOL_NAMES.iter().find(|(_, other)| *other == number).map(|(name, _)| *name)
            }
            _ => super::traffic_syntax::services().iter().find(|(_, traffic)| *traffic == self).map(|(name, _)| *name),
        }
    }
}

impl fmt::Display for Ports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::ALL => f.write_str("all"),
            Self { from, to } if from == to => write!(f, "{from}"),
            Self { from, to } => write!(f, "{from}-{to}"),
        }
    }
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protocol = self.protocol();
        match *self {
            Self::All | Self::Unreadable => f.write_str(&protocol),
            Self::Tcp(ports) | Self::Udp(ports) => write!(f, "{protocol} {ports}"),
            Self::Icmp(icmp) | Self::IcmpV6(icmp) => match icmp {
                Icmp::All => write!(f, "{protocol} all"),
                Icmp::Type(kind) => write!(f, "{protocol} {kind}"),
                Icmp::TypeAndCode(kind, code) => write!(f, "{protocol} {kind}/{code}"),
            },
            Self::Other(_) => write!(f, "proto {protocol}"),
        }
    }
}
