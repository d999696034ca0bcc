//! The narrower rules that would admit all that a rule was seen to, also once addresses and ports have changed.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::directory::InterfaceDirectory;
use super::filter::{PreparedRule, TrafficFlow};
use super::hours::DAY;
use super::opening::ObservedFlow;
use super::other_half::ProtectedRule;
use super::relevance::{InterfaceTraffic, RuleRelevance};
use super::verdict::UsageAnalyzer;
use crate::analysis::exposure::{WEB_PORTS, is_wide_and_public, private_block_of};
use crate::model::{Direction, Group, Interface, Peer, Ports, RuleId, RuleKey, Traffic, Vpc};

/// More than this is a service for all comers, and would fill the group.
const MOST_RULES: usize = 10;
/// Use counts as sustained with this many records, spread over this long. A scanner's probe is neither.
const SUSTAINED_RECORDS: u64 = 20;
const SUSTAINED_SECONDS: u32 = 3 * DAY;
/// Whoever allows a range this small has chosen each port, as for passive FTP or for blue and green.
const FEW_PORTS: u16 = 20;
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;
/// From here up, ECS, Kubernetes, RPC, FTP and media servers hand out ports as they need them.
const FIRST_DYNAMIC_PORT: u16 = 10_000;
const FIRST_EPHEMERAL_PORT: u16 = 32_768;

/// What one rule can be narrowed to.
pub enum Narrowing {
    /// Nothing is narrower.
    None,
    Unsafe(String),
    To(Vec<NarrowedRule>),
}

/// One of the rules that take the place of a wider one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NarrowedRule {
    pub key: RuleKey,
    /// Its peer is an address on the internet that only the logs vouch for.
    pub pins_public_address: bool,
}

/// A peer that a narrower rule must admit.
struct NeededPeer {
    peer: Peer,
    pins_public_address: bool,
}

impl NeededPeer {
    fn unpinned(peer: Peer) -> Self {
        Self { peer, pins_public_address: false }
    }
}

/// Narrows the rules of one group.
pub struct RuleNarrower<'a> {
    directory: &'a InterfaceDirectory<'a>,
    group: &'a Group,
    protected: Vec<ProtectedRule<'a>>,
    /// What each rule has certainly admitted.
    admitted: BTreeMap<RuleId, BTreeMap<TrafficFlow, ObservedFlow>>,
}

impl<'a> RuleNarrower<'a> {
    pub fn new(analyzer: &'a UsageAnalyzer<'a>, group: &'a Group) -> Result<Self, String> {
        let directory = &analyzer.directory;
        let mut admitted: BTreeMap<RuleId, BTreeMap<TrafficFlow, ObservedFlow>> = BTreeMap::new();
        for interface in directory.members(&group.id) {
            let traffic = InterfaceTraffic::read(interface, directory)?;
            traffic.visit_rule_matches(|opening, index, relevance| {
                let prepared = &traffic.filter.rules(opening.flow.direction)[index];
                if prepared.group.id == group.id && matches!(relevance, RuleRelevance::Admits { .. }) {
                    let flows = admitted.entry(prepared.live.id.clone()).or_default();
                    flows.entry(opening.flow).and_modify(|known| known.add(opening)).or_insert(*opening);
                }
            })?;
        }
        let protected = ProtectedRule::that_admit(&analyzer.protected, group, directory);
        Ok(Self { directory, group, protected, admitted })
    }

    /// Narrows both traffic and peers if that takes few enough rules, or else only the traffic, or else only the peers.
    pub fn rule(&self, id: &RuleId, key: &RuleKey) -> Narrowing {
        let Some(flows) = self.admitted.get(id) else { return Narrowing::None };
        let finest = match self.finest_rules(key, flows) {
            Ok(rules) => rules,
            Err(reason) => return Narrowing::Unsafe(reason),
        };

        let mut by_traffic = BTreeSet::new();
        let mut by_peer = BTreeSet::new();
        for rule in &finest {
            let with_old_peer = RuleKey { traffic: rule.key.traffic, ..key.clone() };
            by_traffic.insert(NarrowedRule { key: with_old_peer, pins_public_address: false });
            let with_old_traffic = RuleKey { traffic: key.traffic, ..rule.key.clone() };
            by_peer.insert(NarrowedRule { key: with_old_traffic, pins_public_address: rule.pins_public_address });
        }

        let mut choices = [finest, by_traffic, by_peer].into_iter().map(|rules| without_covered(&rules, key));
        match choices.find(|rules| rules.len() <= MOST_RULES) {
            Some(rules) if rules.iter().all(|rule| rule.key != *key) => Narrowing::To(rules),
            _ => Narrowing::None,
        }
    }

    /// A rule for each traffic and peer that is needed. The error says why the rule must stay whole.
    fn finest_rules(
        &self,
        key: &RuleKey,
        flows: &BTreeMap<TrafficFlow, ObservedFlow>,
    ) -> Result<BTreeSet<NarrowedRule>, String> {
        let direction = key.direction;
        let fixed_ports = fixed_ports(flows);
        let mut rules = BTreeSet::new();
        for opening in flows.values() {
            let peers = self.peers_for(key, opening)?;
            let own_traffic = self.traffic_for(key, &opening.flow, &fixed_ports);
            let companions =
                opening.flow.companions().into_iter().filter_map(|flow| key.traffic.intersection(flow.traffic()));
            for traffic in std::iter::once(own_traffic).chain(companions) {
                for needed in &peers {
                    let key = RuleKey { direction, traffic, peer: needed.peer.clone() };
                    rules.insert(NarrowedRule { key, pins_public_address: needed.pins_public_address });
                }
            }
        }

        // Some traffic must stay allowed although the logs do not show it.
        for (traffic, peer) in self.within_the_cluster(key).into_iter().chain(self.for_protected_rules(key)) {
            rules.insert(NarrowedRule { key: RuleKey { direction, traffic, peer }, pins_public_address: false });
        }
        Ok(rules)
    }

    fn traffic_for(&self, key: &RuleKey, flow: &TrafficFlow, fixed_ports: &BTreeSet<Traffic>) -> Traffic {
        // The members of a cluster choose their ports among themselves, and EMR and Glue insist on the whole range.
        let is_within_a_cluster = key.peer.group() == Some(&self.group.id);
        if is_within_a_cluster {
            return key.traffic;
        }
        let Some(own_ports) = key.traffic.ports() else { return key.traffic };
        if own_ports.last() - own_ports.first() < FEW_PORTS {
            return key.traffic;
        }
        if flow.port().is_none() || fixed_ports.contains(&flow.traffic()) {
            return flow.traffic();
        }
        let unprivileged = Ports::new(own_ports.first().max(FIRST_UNPRIVILEGED_PORT), own_ports.last());
        TrafficFlow { ports: unprivileged.unwrap_or(own_ports), ..*flow }.traffic()
    }

    /// The peers that must be admitted for this flow to go on. The error says why the rule must stay whole.
    fn peers_for(&self, key: &RuleKey, opening: &ObservedFlow) -> Result<Vec<NeededPeer>, String> {
        let flow = &opening.flow;
        let unchanged = Ok(vec![NeededPeer::unpinned(key.peer.clone())]);
        if flow.has_fallback_servers() {
            return unchanged;
        }
        let Some(own_net) = key.peer.net() else { return unchanged };

        // No address in a private network is pinned. It may be an interface's, here or in another account.
        if let Some(vpc) = self.directory.vpc_with(flow.peer, self.group) {
            let had_another_holder = self.directory.is_held_only_after(flow.peer, opening.first);
            let group = if had_another_holder { None } else { self.directory.group_of(flow, self.group) };
            let mut peers = self.peers_in(vpc, group, key, own_net);
            // A range has the other groups in it already.
            if peers.iter().all(|peer| peer.group().is_some()) {
                for other in self.groups_that_expect(flow, vpc) {
                    peers.extend(self.peers_in(vpc, Some(other), key, own_net));
                }
            }
            return Ok(peers.into_iter().map(NeededPeer::unpinned).collect());
        }
        if let Some(block) = private_block_of(&flow.peer) {
            return if own_net.contains(&block) { Ok(vec![NeededPeer::unpinned(Peer::Net(block))]) } else { unchanged };
        }

        // A service on the internet moves, a public site has new visitors, and an office hands out its own range.
        let is_icmp = matches!(flow.traffic(), Traffic::Icmp(_) | Traffic::IcmpV6(_));
        let is_for_anyone = is_icmp || flow.port().is_some_and(|port| WEB_PORTS.contains(&port));
        let snapshot = self.directory.snapshot;
        if flow.direction == Direction::Out || is_for_anyone || !is_wide_and_public(&own_net, snapshot) {
            return unchanged;
        }
        if !is_sustained(opening) {
            let address = flow.peer.addr();
            return Err(format!(
                "sgtui cannot tell whether {address} is a scanner or a real user; narrow the rule by hand"
            ));
        }
        if !snapshot.vpcs.is_read() || self.directory.is_public_address(flow.peer) {
            return unchanged;
        }
        Ok(vec![NeededPeer { peer: Peer::Net(flow.peer), pins_public_address: true }])
    }

    /// The groups whose rules allow the flow with this group by name, such as both halves of blue and green.
    fn groups_that_expect(&self, flow: &TrafficFlow, vpc: &Vpc) -> Vec<&'a Group> {
        let snapshot = self.directory.snapshot;
        let expects = |group: &Group| {
            group.live_rules().iter().any(|live| {
                let key = &live.rule.key;
                let is_other_half = key.direction != flow.direction && key.peer.group() == Some(&self.group.id);
                is_other_half && PreparedRule::new(group, live).carries(flow)
            })
        };
        let in_vpc = snapshot.groups().filter(|group| group.vpc.as_ref() == Some(&vpc.id));
        in_vpc.filter(|group| expects(group)).collect()
    }

    /// The other half of each rule elsewhere that must stay despite its silence.
    fn for_protected_rules(&self, key: &RuleKey) -> Vec<(Traffic, Peer)> {
        let mut needs = Vec::new();
        for protected in &self.protected {
            let Some(traffic) = protected.traffic_through(key, self.directory) else { continue };
            let is_in_the_same_vpc = protected.group.vpc == self.group.vpc;
            let peers = match (key.peer.net(), self.directory.snapshot.vpc_of(self.group)) {
                (Some(own_net), Some(vpc)) if is_in_the_same_vpc => {
                    self.peers_in(vpc, Some(protected.group), key, own_net)
                }
                _ => vec![key.peer.clone()],
            };
            needs.extend(peers.into_iter().map(|peer| (traffic, peer)));
        }
        needs
    }

    /// The other half of each rule that names its own group. The members choose their ports, so it stays as wide.
    fn within_the_cluster(&self, key: &RuleKey) -> Vec<(Traffic, Peer)> {
        let Some(own_net) = key.peer.net() else { return Vec::new() };
        let Some(vpc) = self.directory.snapshot.vpc_of(self.group) else { return Vec::new() };
        let mut addresses = self.directory.members(&self.group.id).flat_map(Interface::private_nets);
        if !addresses.any(|address| own_net.contains(&address)) {
            return Vec::new();
        }
        let peers = self.peers_in(vpc, Some(self.group), key, own_net);
        let mut needs = Vec::new();
        for other in self.group.plain_rules().map(|rule| &rule.key) {
            let is_other_half = other.direction != key.direction && other.peer.group() == Some(&self.group.id);
            if is_other_half && let Some(traffic) = key.traffic.intersection(other.traffic) {
                needs.extend(peers.iter().map(|peer| (traffic, peer.clone())));
            }
        }
        needs
    }

    /// What stands for some interfaces of a VPC: their group if that is safe, or else ranges.
    fn peers_in(&self, vpc: &Vpc, group: Option<&Group>, key: &RuleKey, own_net: IpNet) -> Vec<Peer> {
        let ranges: Vec<IpNet> = vpc.cidrs.iter().copied().filter(|cidr| is_same_family(cidr, &own_net)).collect();
        if !ranges.iter().all(|range| own_net.contains(range)) {
            return vec![key.peer.clone()];
        }
        match group.filter(|group| self.can_name(group, key.direction, own_net)) {
            Some(group) => vec![Peer::Group(group.id.clone())],
            None => IpNet::aggregate(&ranges).into_iter().map(Peer::Net).collect(),
        }
    }

    /// Whether a reference to the group is sure to admit its members, and admits nothing outside `own_net`.
    fn can_name(&self, group: &Group, direction: Direction, own_net: IpNet) -> bool {
        // A group reference matches neither through a middlebox nor for the clients of a network load balancer.
        let may_be_in_between = |interface: &Interface| {
            let is_in_front = interface.keeps_client_addresses() && direction == Direction::In;
            interface.vpc == self.group.vpc && (interface.is_middlebox() || is_in_front)
        };
        let mut addresses = self.directory.members(&group.id).flat_map(Interface::private_nets);
        addresses.all(|address| own_net.contains(&address))
            && !self.directory.snapshot.all_interfaces().iter().any(may_be_in_between)
    }
}

fn is_same_family(one: &IpNet, other: &IpNet) -> bool {
    one.addr().is_ipv4() == other.addr().is_ipv4()
}

fn is_sustained(opening: &ObservedFlow) -> bool {
    opening.records >= SUSTAINED_RECORDS && opening.last - opening.first >= SUSTAINED_SECONDS
}

/// The ports on which a service stays, as opposed to those that were handed out for a while.
fn fixed_ports(flows: &BTreeMap<TrafficFlow, ObservedFlow>) -> BTreeSet<Traffic> {
    let mut by_port: BTreeMap<Traffic, ObservedFlow> = BTreeMap::new();
    for (flow, opening) in flows {
        by_port.entry(flow.traffic()).and_modify(|known| known.add(opening)).or_insert(*opening);
    }
    by_port.retain(|traffic, opening| {
        opening.flow.port().is_some_and(|port| {
            port < FIRST_UNPRIVILEGED_PORT
                || (port < FIRST_EPHEMERAL_PORT && traffic.common_name().is_some())
                || (port < FIRST_DYNAMIC_PORT && is_sustained(opening))
        })
    });
    by_port.into_keys().collect()
}

/// Leaves out each rule that another of them contains. All are within `original`.
fn without_covered(rules: &BTreeSet<NarrowedRule>, original: &RuleKey) -> Vec<NarrowedRule> {
    let is_wide = |rule: &&NarrowedRule| {
        let has_many_ports = rule.key.traffic.ports().is_some_and(|ports| ports.first() < ports.last());
        rule.key.peer == original.peer || rule.key.traffic == Traffic::All || has_many_ports
    };
    let wide: Vec<&NarrowedRule> = rules.iter().filter(is_wide).collect();
    let contains = |outer: &RuleKey, inner: &RuleKey| {
        let has_traffic = outer.traffic.intersection(inner.traffic) == Some(inner.traffic);
        outer != inner && has_traffic && (outer.peer == inner.peer || outer.peer == original.peer)
    };
    rules.iter().filter(|rule| !wide.iter().any(|other| contains(&other.key, &rule.key))).cloned().collect()
}
