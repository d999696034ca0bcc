//! One rule: one peer with its own description.

use std::fmt;

use ipnet::IpNet;
use jiff::Timestamp;
use smol_str::SmolStr;

use super::{AccountId, GroupId, Peer, PrefixListId, RuleId, Tags, Traffic};

/// Inbound or outbound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Direction {
    #[default]
    In,
    Out,
}

impl Direction {
    pub const BOTH: [Direction; 2] = [Direction::In, Direction::Out];

    pub fn parse(word: &str) -> Option<Self> {
        match word.to_ascii_lowercase().as_str() {
            "in" | "ingress" | "inbound" => Some(Self::In),
            "out" | "egress" | "outbound" => Some(Self::Out),
            _ => None,
        }
    }

    pub fn from_egress(is_egress: bool) -> Self {
        if is_egress { Self::Out } else { Self::In }
    }

    pub fn opposite(self) -> Self {
        self.pick(Self::Out, Self::In)
    }

    /// Picks the word for this direction.
    pub fn pick<T>(self, inbound: T, outbound: T) -> T {
        if self == Self::In { inbound } else { outbound }
    }

    pub fn adjective(self) -> &'static str {
        self.pick("inbound", "outbound")
    }
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.pick("in", "out"))
    }
}

/// A rule's identity within its group. EC2 calls two rules with one key duplicates.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RuleKey {
    pub direction: Direction,
    pub traffic: Traffic,
    pub peer: Peer,
}

impl RuleKey {
    /// Whether an ordinary edit could turn one into the other.
    pub fn resembles(&self, other: &RuleKey) -> bool {
        let shares_a_half = self.peer == other.peer || self.traffic == other.traffic;
        (self.direction == other.direction && shares_a_half) || self.shares_traffic_with(other)
    }

    /// Whether some packet is allowed by both, going by addresses alone.
    pub fn shares_traffic_with(&self, other: &RuleKey) -> bool {
        let shares_ports = self.traffic.intersection(other.traffic).is_some();
        self.direction == other.direction && self.peer.overlaps(&other.peer) && shares_ports
    }

    /// Whether it allows all that `other` does, going by addresses alone. Who is in a group or list is not looked at.
    pub fn includes(&self, other: &RuleKey) -> bool {
        let includes_peer = match (self.peer.net(), other.peer.net()) {
            (Some(own), Some(other)) => own.contains(&other),
            _ => self.peer == other.peer,
        };
        let includes_traffic = self.traffic.intersection(other.traffic) == Some(other.traffic);
        self.direction == other.direction && includes_peer && includes_traffic
    }
}

impl fmt::Display for RuleKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.direction, self.traffic, self.peer)
    }
}

/// A rule with all that can be edited, but without an ID.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    pub key: RuleKey,
    pub description: Option<SmolStr>,
    /// The account of a peer group, where it is another one than the rule's.
    pub peer_account: Option<AccountId>,
    pub tags: Tags,
}

fn trimmed_description(text: &str) -> Option<SmolStr> {
    let text = text.trim();
    (!text.is_empty()).then(|| SmolStr::new(text))
}

impl Rule {
    pub fn new(key: RuleKey) -> Self {
        Self { key, description: None, peer_account: None, tags: Tags::default() }
    }

    /// Descriptions are trimmed, and blank means none.
    pub fn described(&self, text: &str) -> Self {
        Self { description: trimmed_description(text), ..self.clone() }
    }

    pub fn tagged(&self, tags: Tags) -> Self {
        Self { tags, ..self.clone() }
    }

    pub fn description_text(&self) -> &str {
        self.description.as_deref().unwrap_or_default()
    }

    /// Equal in all that can be edited. Servers differ on whether they report a peer's account.
    pub fn same_as(&self, other: &Rule) -> bool {
        self.key == other.key && self.description == other.description && self.tags == other.tags
    }

    /// Whether this live rule may be `added`. Some emulators never report the description of a rule whose peer is
    /// a group or a prefix list, and adding one must not look like a failure there.
    pub fn could_have_description_of(&self, added: &Rule) -> bool {
        self.description == added.description || (self.description.is_none() && !matches!(self.key.peer, Peer::Net(_)))
    }

    pub fn is_readable(&self) -> bool {
        self.key.traffic != Traffic::Unreadable
    }

    pub fn is_overdue(&self, now: Timestamp) -> bool {
        self.tags.expiry().is_some_and(|expiry| expiry <= now)
    }

    /// The peer as a rule line spells it.
    pub fn peer_text(&self) -> String {
        match &self.peer_account {
            Some(account) => format!("{account}/{}", self.key.peer),
            None => self.key.peer.to_string(),
        }
    }
}

/// Prints the rule line, which parses back to the same rule.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.key.direction, self.key.traffic, self.peer_text())?;
        if let Some(description) = &self.description {
            write!(f, " \"{description}\"")?;
        }
        Ok(())
    }
}

/// A rule as EC2 holds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LiveRule {
    pub id: RuleId,
    pub rule: Rule,
    /// EC2 holds the CIDR with host bits, so a request that spells it canonically may not find the rule.
    pub has_host_bits: bool,
    /// EC2 says that the peer group or the link to its VPC is gone.
    pub link_is_gone: bool,
}

impl LiveRule {
    pub fn new(id: RuleId, rule: Rule) -> Self {
        Self { id, rule, has_host_bits: false, link_is_gone: false }
    }

    /// Whether two images are of one rule. `10.0.0.5/24` and `10.0.0.0/24` share a key and can both be live.
    pub fn is_same_rule(&self, other: &LiveRule) -> bool {
        self.id == other.id || (self.rule.key == other.rule.key && !self.has_host_bits && !other.has_host_bits)
    }
}

/// A rule in EC2's own terms, as the API, the AWS CLI and sgtui's files hold it.
#[derive(Default)]
pub struct WireRule<'a> {
    pub id: &'a str,
    pub direction: Direction,
    pub protocol: &'a str,
    pub from_port: Option<i32>,
    pub to_port: Option<i32>,
    /// A CIDR, a group ID or a prefix list ID.
    pub peer: &'a str,
    pub peer_account: Option<&'a str>,
    pub peering_status: Option<&'a str>,
    pub description: Option<&'a str>,
    pub tags: Tags,
}

impl WireRule<'_> {
    /// Never fails: what cannot be understood becomes an unreadable rule, which is shown and can be removed.
    pub fn read(self) -> LiveRule {
        let net = self.peer.parse::<IpNet>().ok();
        let peer = match net {
            Some(net) => Some(Peer::Net(net.trunc())),
            None => self.named_peer(),
        };
        let (traffic, peer) = match (Traffic::from_wire(self.protocol, self.from_port, self.to_port), peer) {
            (Some(traffic), Some(peer)) => (traffic, peer),
            _ => (Traffic::Unreadable, Peer::Unreadable(self.raw_fields())),
        };
        let rule = Rule {
            key: RuleKey { direction: self.direction, traffic, peer },
            description: self.description.and_then(trimmed_description),
            peer_account: self.peer_account.and_then(AccountId::parse),
            tags: self.tags,
        };
        LiveRule {
            id: RuleId::new(self.id),
            rule,
            has_host_bits: net.is_some_and(|net| net != net.trunc()),
            link_is_gone: self.peering_status.is_some_and(|status| status != "active"),
        }
    }

    /// The peer, if it is the ID of a prefix list or a group.
    fn named_peer(&self) -> Option<Peer> {
        let list = PrefixListId::new(self.peer);
        if self.peer.starts_with("pl-") || list.is_staged() {
            return Some(Peer::PrefixList(list));
        }
        let group = GroupId::new(self.peer);
        if self.peer.starts_with("sg-") || group.is_staged() {
            return Some(Peer::Group(group));
        }
        None
    }

    fn raw_fields(&self) -> SmolStr {
        // An unreadable rule that sgtui stored already has its raw fields as its peer.
        if self.protocol == Traffic::Unreadable.protocol() {
            return self.peer.into();
        }
        let port = |port: Option<i32>| port.map_or("-".to_owned(), |port| port.to_string());
        format!("({} {} {} {})", self.protocol, port(self.from_port), port(self.to_port), self.peer).into()
    }
}
