//! The other end of a rule, in canonical form, and the ways to write it.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use smol_str::SmolStr;

use super::{AccountId, GroupId, PrefixListId, Problem, ResourceId, refuse};

/// The source of an inbound rule, or the destination of an outbound one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Peer {
    /// Always without host bits, so equal networks compare equal.
    Net(IpNet),
    Group(GroupId),
    PrefixList(PrefixListId),
    /// The raw fields of a live rule that sgtui does not understand. No user input produces it.
    Unreadable(SmolStr),
}

/// An IP address family.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Family {
    #[default]
    V4,
    V6,
}

impl Family {
    pub const BOTH: [Family; 2] = [Family::V4, Family::V6];

    pub fn of(net: &IpNet) -> Self {
        if net.addr().is_ipv4() { Self::V4 } else { Self::V6 }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::V4 { "IPv4" } else { "IPv6" })
    }
}

/// EC2 can modify a rule's peer only within one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerKind {
    Net(Family),
    Group,
    PrefixList,
    Unreadable,
}

impl Peer {
    /// Going by addresses alone. Who is in a group or a list is not looked at.
    pub fn overlaps(&self, other: &Peer) -> bool {
        match (self.net(), other.net()) {
            (Some(own), Some(other)) => own.contains(&other) || other.contains(&own),
            _ => self == other,
        }
    }

    pub fn kind(&self) -> PeerKind {
        match self {
            Self::Net(net) => PeerKind::Net(Family::of(net)),
            Self::Group(_) => PeerKind::Group,
            Self::PrefixList(_) => PeerKind::PrefixList,
            Self::Unreadable(_) => PeerKind::Unreadable,
        }
    }

    pub fn net(&self) -> Option<IpNet> {
        if let Self::Net(net) = self { Some(*net) } else { None }
    }

    pub fn group(&self) -> Option<&GroupId> {
        if let Self::Group(id) = self { Some(id) } else { None }
    }

    pub fn prefix_list(&self) -> Option<&PrefixListId> {
        if let Self::PrefixList(id) = self { Some(id) } else { None }
    }

    /// The group or the list that it names.
    pub fn resource(&self) -> Option<ResourceId> {
        self.group().map(Into::into).or(self.prefix_list().map(Into::into))
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Net(net) => net.fmt(f),
            Self::Group(id) => id.fmt(f),
            Self::PrefixList(id) => id.fmt(f),
            Self::Unreadable(raw) => raw.fmt(f),
        }
    }
}

/// A peer as typed. All but `Known` need a group, a snapshot or a lookup to become a [`Peer`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PeerSpec {
    Known(Peer, Option<AccountId>),
    OwnGroup,
    MyIp,
    Name(String),
}

impl PeerSpec {
    pub fn parse(word: &str) -> Result<Self, Problem> {
        if word.starts_with('@') {
            return Ok(Self::Name(word.to_owned()));
        }
        if Self::looks_like_address(word) {
            return Ok(Self::Known(Peer::Net(Self::parse_net(word)?), None));
        }
        let lower = word.to_ascii_lowercase();
        if let Some((account, id)) = lower.split_once('/').filter(|(_, id)| id.starts_with("sg-")) {
            return match (AccountId::parse(account), GroupId::parse(id)) {
                (Some(account), Some(id)) => Ok(Self::Known(Peer::Group(id), Some(account))),
                _ => refuse!("{word} is not ACCOUNT/sg-ID, with an account of 12 digits"),
            };
        }
        if let Some(id) = GroupId::parse(word) {
            return Ok(Self::Known(Peer::Group(id), None));
        }
        if let Some(id) = PrefixListId::parse(word) {
            return Ok(Self::Known(Peer::PrefixList(id), None));
        }
        // No group's name starts with sg-, but that of a prefix list or a VPC may.
        if lower.strip_prefix("sg-").is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            refuse!("{word} is not a group ID: sg- takes 8 or 17 hex digits");
        }
        Ok(match lower.as_str() {
            "self" => Self::OwnGroup,
            "myip" => Self::MyIp,
            _ => Self::Name(word.to_owned()),
        })
    }

    /// The path in `@FILE`.
    pub fn file(&self) -> Option<&str> {
        if let Self::Name(word) = self { word.strip_prefix('@').filter(|path| !path.is_empty()) } else { None }
    }

    /// A CIDR or a bare address. Host bits are refused, since AWS would silently widen the rule.
    pub fn parse_net(word: &str) -> Result<IpNet, Problem> {
        let (address, prefix) = match word.split_once('/') {
            Some((address, prefix)) => (address, Some(prefix)),
            None => (word, None),
        };
        let Ok(address) = address.parse::<IpAddr>() else { refuse!("{word} is not an IP address or CIDR") };
        let host = IpNet::from(address);
        let Some(prefix) = prefix else { return Ok(host) };
        let Some(net) = prefix.parse().ok().and_then(|length| IpNet::new(address, length).ok()) else {
            refuse!("{word}: the prefix length must be from 0 to {}", host.prefix_len())
        };
        let network = net.trunc();
        if net == network {
            return Ok(net);
        }
        Err(Problem {
            message: format!(
                "{word} is not the start of a network. Write {network} for the whole network, or {host} for only \
                 that address"
            ),
            readings: Some((word.to_owned(), vec![host.to_string(), network.to_string()])),
        })
    }

    /// Decides that a mistyped address is reported as an address, not as an unknown name.
    pub fn looks_like_address(word: &str) -> bool {
        let address = word.split('/').next().unwrap_or(word);
        let is_like_ipv4 = address.contains('.') && address.chars().all(|c| c.is_ascii_digit() || c == '.');
        let is_like_ipv6 =
            address.matches(':').count() >= 2 && address.chars().all(|c| c.is_ascii_hexdigit() || ":.".contains(c));
        is_like_ipv4 || is_like_ipv6
    }
}
