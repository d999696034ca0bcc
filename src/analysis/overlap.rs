//! Access that survives a lost rule under another name. A host can be allowed both by its address and by its groups,
//! and a service both over IPv4 and over IPv6.

use ipnet::IpNet;

use super::access::{CoveringRule, Grant};
use super::access_path::PathScope;
use super::coverage::{Zone, cut_all};
use super::effect::AccessChange;
use crate::model::{GroupId, Interface, InterfaceId, Peer, Snapshot};

/// Which of a lost rule's peers another rule still allows. What matters most comes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StillAllowed {
    /// All that there are today.
    Everyone,
    /// Some or all, at the interfaces that also have the rule's group.
    AtSomeInterfaces,
    /// The whole internet, over the other IP version.
    OtherFamily,
    Interfaces(Vec<InterfaceId>),
    /// Perhaps some, because the members of a group were not read.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Overlap {
    pub cover: CoveringRule,
    pub allowed: StillAllowed,
}

/// Whom `grant` still allows of those that `lost` no longer does.
pub fn of(lost: &AccessChange, grant: &Grant, after: &Snapshot) -> Option<Overlap> {
    let lost_key = &lost.rule.key;
    let other_key = &grant.live.rule.key;
    lost_key.traffic.intersection(other_key.traffic)?;

    let allowed = match (&lost_key.peer, &other_key.peer) {
        (lost_peer, other_peer) if lost_peer == other_peer => return None,
        (Peer::Group(group), _) => match after.interfaces_of(group) {
            Some(members) => members_allowed(lost, &members, grant)?,
            None if allows_whole_vpc(lost, group, grant, after) => StillAllowed::Everyone,
            None => unknown_members(lost, grant, after)?,
        },
        (_, Peer::Group(group)) => match after.interfaces_of(group) {
            Some(members) => addresses_allowed(lost, &members, grant)?,
            None => unknown_members(lost, grant, after)?,
        },
        (_, Peer::Net(other)) if is_other_family(lost, other) => StillAllowed::OtherFamily,
        _ => return None,
    };
    Some(Overlap { cover: grant.cover(), allowed })
}

fn intersect(zones: &[Zone], others: &[Zone]) -> bool {
    zones.iter().any(|zone| others.iter().any(|other| zone.intersection(other).is_some()))
}

fn ids_of(interfaces: &[&Interface]) -> Option<StillAllowed> {
    let ids: Vec<InterfaceId> = interfaces.iter().map(|interface| interface.id.clone()).collect();
    (!ids.is_empty()).then_some(StillAllowed::Interfaces(ids))
}

/// The lost rule names a group, which has these members.
fn members_allowed(lost: &AccessChange, members: &[&Interface], grant: &Grant) -> Option<StillAllowed> {
    let traffic = lost.rule.key.traffic;
    let other_key = &grant.live.rule.key;
    let is_allowed = |member: &&Interface| {
        member.is_behind(&other_key.peer) || intersect(&Zone::of_nets(traffic, &member.private_nets()), &grant.zones)
    };
    let allowed: Vec<&Interface> = members.iter().copied().filter(is_allowed).collect();
    let has_all_traffic = traffic.intersection(other_key.traffic) == Some(traffic);
    if has_all_traffic && !allowed.is_empty() && allowed.len() == members.len() {
        return Some(StillAllowed::Everyone);
    }
    ids_of(&allowed)
}

/// The lost rule names addresses, and the other rule a group with these members.
fn addresses_allowed(lost: &AccessChange, members: &[&Interface], grant: &Grant) -> Option<StillAllowed> {
    let mut left = lost.zones.clone();
    let mut allowed = Vec::new();
    for member in members {
        let zones = Zone::of_nets(grant.live.rule.key.traffic, &member.private_nets());
        if intersect(&lost.zones, &zones) {
            allowed.push(*member);
            // A wide range would only fall into many pieces.
            if lost.rule.key.peer.net().is_some_and(|net| net.prefix_len() == net.max_prefix_len()) {
                cut_all(&mut left, &zones);
            }
        }
    }
    if left.is_empty() { Some(StillAllowed::Everyone) } else { ids_of(&allowed) }
}

/// Whether `grant` allows every IPv4 address that a member of `group` can have.
fn allows_whole_vpc(lost: &AccessChange, group: &GroupId, grant: &Grant, after: &Snapshot) -> bool {
    let Some(vpc) = after.group(group).and_then(|group| after.vpc_of(group)) else { return false };
    let ranges: Vec<IpNet> = vpc.cidrs.iter().copied().filter(|net| net.addr().is_ipv4()).collect();
    let mut left = Zone::of_nets(lost.rule.key.traffic, &ranges);
    cut_all(&mut left, &grant.zones) && left.is_empty()
}

fn unknown_members(lost: &AccessChange, grant: &Grant, after: &Snapshot) -> Option<StillAllowed> {
    let may_meet = lost.zones.iter().any(|zone| grant.zones.iter().any(|other| zone.may_meet(other, after)));
    (may_meet && !after.is_stale(grant.live)).then_some(StillAllowed::Unknown)
}

/// Whether `lost` is the whole internet of one IP version, and `other` that of the other.
fn is_other_family(lost: &AccessChange, other: &IpNet) -> bool {
    let is_twin = |net: &IpNet| net.prefix_len() == 0 && other.prefix_len() == 0 && net != other;
    match &lost.via {
        PathScope::Entries(nets) => nets.iter().any(is_twin),
        _ => lost.rule.key.peer.net().as_ref().is_some_and(is_twin),
    }
}

/// Like [`of`], for a rule of another group, which only some of the interfaces have.
pub fn at_some_interfaces(lost: &AccessChange, grant: &Grant, after: &Snapshot) -> Option<Overlap> {
    let is_shared = intersect(&lost.zones, &grant.zones);
    let allowed = match of(lost, grant, after).map(|overlap| overlap.allowed) {
        Some(StillAllowed::Everyone) => StillAllowed::AtSomeInterfaces,
        _ if is_shared => StillAllowed::AtSomeInterfaces,
        allowed => allowed?,
    };
    Some(Overlap { cover: grant.cover(), allowed })
}
