//! The narrower rules that would admit all that a rule was seen to.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::filter::{Filter, Flow};
use super::verdict::{Bearing, Judge};
use crate::analysis::exposure::is_private;
use crate::model::{Direction, Group, Peer, RuleId, RuleKey, Traffic};

/// More than this is a service for all comers, and would fill the group.
const MOST_RULES: usize = 10;

/// What each rule of the group has certainly admitted.
pub fn flows(judge: &Judge, group: &Group) -> BTreeMap<RuleId, BTreeSet<Flow>> {
    let mut flows: BTreeMap<RuleId, BTreeSet<Flow>> = BTreeMap::new();
    for interface in judge.directory.members(&group.id) {
        let filter = Filter::new(&interface.groups, &judge.directory);
        // Whatever cannot be read has cast doubt on the verdicts already.
        let _ = judge.bearings(interface, &filter, |opening, door, bearing| {
            let door = &filter.doors(opening.flow.direction)[door];
            if door.group.id == group.id && matches!(bearing, Bearing::Admits { .. }) {
                flows.entry(door.live.id.clone()).or_default().insert(opening.flow);
            }
        });
    }
    flows
}

/// The finest that takes few enough rules. `None` if there is nothing narrower.
pub fn narrowed(key: &RuleKey, flows: &BTreeSet<Flow>) -> Option<Vec<RuleKey>> {
    // A service on the internet changes its addresses, and a public site has new visitors.
    let is_for_anyone = |flow: &Flow| {
        key.peer.net().is_some_and(|net| net.prefix_len() == 0)
            && (matches!(flow.port(), Some(80 | 443)) || matches!(flow.protocol, 1 | 58))
    };
    let is_outside = |flow: &Flow| !is_private(&flow.peer) && (key.direction == Direction::Out || is_for_anyone(flow));
    let own_net = key.peer.net();
    let traffic_of = |flow: &Flow| if key.traffic.ports().is_some() { flow.traffic() } else { key.traffic };
    let attempt = |host_bits: Option<u8>, narrows_ports: bool| {
        let mut peers: BTreeMap<Traffic, Vec<IpNet>> = BTreeMap::new();
        for flow in flows {
            let length = |own: IpNet| {
                if is_outside(flow) {
                    return own.prefix_len();
                }
                (flow.peer.max_prefix_len() - host_bits.unwrap_or_default() * if own.addr().is_ipv4() { 1 } else { 8 })
                    .clamp(own.prefix_len(), flow.peer.prefix_len())
            };
            let net =
                own_net.filter(|_| host_bits.is_some()).and_then(|own| IpNet::new(flow.peer.addr(), length(own)).ok());
            peers
                .entry(if narrows_ports { traffic_of(flow) } else { key.traffic })
                .or_default()
                .extend(net.map(|net| net.trunc()));
        }
        let keys = peers.into_iter().flat_map(|(traffic, nets)| {
            let peers = if nets.is_empty() {
                vec![key.peer.clone()]
            } else {
                IpNet::aggregate(&nets).into_iter().map(Peer::Net).collect()
            };
            peers.into_iter().map(move |peer| RuleKey { direction: key.direction, traffic, peer })
        });
        Some(Vec::from_iter(keys)).filter(|keys| keys.len() <= MOST_RULES)
    };
    let are_all_private = flows.iter().all(|flow| is_private(&flow.peer));
    let attempts = [(Some(0), true), (Some(8), true), (None, true), (Some(0), false)];
    let found = attempts
        .into_iter()
        .filter(|(bits, _)| *bits != Some(8) || are_all_private)
        .find_map(|(bits, ports)| attempt(bits, ports));
    found.filter(|keys| !keys.is_empty() && keys != std::slice::from_ref(key))
}
