//! The rules that a peer may need once it has another address, as after a failover.

use ipnet::IpNet;

use super::conversation::is_host;
use super::directory::InterfaceDirectory;
use super::filter::{InterfaceRules, PreparedRule, RuleFit, TrafficFlow};
use crate::analysis::exposure::private_block_of;
use crate::model::{Direction, Peer};

/// The largest range that a VPC can have.
const WIDEST_VPC: u8 = 16;

/// Where the next address of a peer comes from.
pub enum AddressPool {
    Vpc(Vec<IpNet>),
    /// A private network that sgtui cannot see, such as a VPC of another account.
    Guessed(IpNet),
    /// The public addresses of this account's interfaces, such as its NAT gateways.
    Public,
    /// See [`TrafficFlow::has_fallback_servers`].
    Anywhere,
}

impl AddressPool {
    /// `None` if the peer is not expected to move, or if the filter admits it wherever it moves.
    pub fn at_risk(flow: &TrafficFlow, filter: &InterfaceRules) -> Option<Self> {
        let pool = Self::of(flow, filter)?;
        let mut prepared_rules = filter.rules(flow.direction).iter().filter(|prepared| prepared.carries(flow));
        let is_safe = prepared_rules.any(|prepared| pool.is_all_behind(prepared, flow, filter.directory));
        (!is_safe).then_some(pool)
    }

    fn of(flow: &TrafficFlow, filter: &InterfaceRules) -> Option<Self> {
        let directory = filter.directory;
        let near = filter.rules(flow.direction).first()?.group;
        let address = flow.peer.addr();
        if flow.has_fallback_servers() {
            Some(Self::Anywhere)
        } else if let Some(vpc) = directory.vpc_with(flow.peer, near) {
            let ranges = vpc.cidrs.iter().filter(|cidr| cidr.addr().is_ipv4() == address.is_ipv4());
            Some(Self::Vpc(ranges.copied().collect()))
        } else if address.is_ipv4() && private_block_of(&flow.peer).is_some() {
            Some(Self::Guessed(IpNet::new(address, WIDEST_VPC).ok()?.trunc()))
        } else {
            directory.is_public_address(flow.peer).then_some(Self::Public)
        }
    }

    fn is_all_behind(&self, prepared: &PreparedRule, flow: &TrafficFlow, directory: &InterfaceDirectory) -> bool {
        let peer = &prepared.live.rule.key.peer;
        if let Peer::Group(_) = peer {
            return prepared.fit(flow, directory) == RuleFit::Yes && !matches!(self, Self::Anywhere);
        }
        let nets = directory.snapshot.nets_of(peer).unwrap_or_default();
        let has = |range: &IpNet| nets.iter().any(|net| net.contains(range));
        match self {
            Self::Vpc(ranges) => ranges.iter().all(has),
            Self::Guessed(range) => has(range),
            Self::Public | Self::Anywhere => nets.iter().any(|net| net.prefix_len() == 0 && net.contains(&flow.peer)),
        }
    }

    /// Whether the rule allows the flow for some address of the pool.
    pub fn is_served_by(&self, prepared: &PreparedRule, flow: &TrafficFlow, directory: &InterfaceDirectory) -> bool {
        let overlaps = |net: &IpNet, range: &IpNet| range.contains(net) || net.contains(range);
        let is_of_the_pool = |net: &IpNet| match self {
            Self::Vpc(ranges) => ranges.iter().any(|range| overlaps(net, range)),
            // A single source address there is more likely a person's than a standby's.
            Self::Guessed(range) => overlaps(net, range) && (flow.direction == Direction::Out || !is_host(net)),
            Self::Anywhere => true,
            Self::Public => is_host(net) && directory.is_public_address(*net),
        };
        let nets = || directory.snapshot.nets_of(&prepared.live.rule.key.peer).unwrap_or_default();
        prepared.carries(flow) && (matches!(self, Self::Anywhere) || nets().iter().any(is_of_the_pool))
    }
}
