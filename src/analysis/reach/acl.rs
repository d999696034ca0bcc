//! Network ACLs on a path. They keep no state, so the reply must pass too, and the lowest rule number wins.

use super::{NetworkLocation, ReachStep, Reachability};
use crate::analysis::coverage::{Zone, cut};
use crate::model::{Acl, AclEntry, Direction, Icmp, Ports, Snapshot, Traffic};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Leg {
    Request,
    Reply,
}

/// The ACLs that the request and then the reply pass, in that order.
pub fn steps(from: &NetworkLocation, to: &NetworkLocation, traffic: Traffic, snapshot: &Snapshot) -> Vec<ReachStep> {
    // By public addresses, traffic leaves even its own subnet.
    if from.subnet == to.subnet && !to.is_public {
        return Vec::new();
    }
    let mut steps = Vec::new();
    steps.extend(step(from, Direction::Out, to, traffic, Leg::Request, snapshot));
    steps.extend(step(to, Direction::In, from, traffic, Leg::Request, snapshot));
    if let Some(reply) = reply_to(traffic) {
        steps.extend(step(to, Direction::Out, from, reply, Leg::Reply, snapshot));
        steps.extend(step(from, Direction::In, to, reply, Leg::Reply, snapshot));
    }
    steps
}

/// The verdict of the ACL at the subnet of `own`, if that place is in a subnet.
fn step(
    own: &NetworkLocation,
    direction: Direction,
    other: &NetworkLocation,
    traffic: Traffic,
    leg: Leg,
    snapshot: &Snapshot,
) -> Option<ReachStep> {
    let subnet = own.subnet.as_ref()?;
    let acl = snapshot.all_acls().iter().find(|acl| acl.subnets.contains(subnet));
    let (answer, reason) = match acl {
        Some(acl) => evaluate(acl, direction, other, traffic, leg),
        None => (Reachability::Unknown, "the subnet's ACL could not be read".to_owned()),
    };

    let packets = match leg {
        Leg::Request => "request",
        Leg::Reply => "reply",
    };
    let name = acl.map_or(subnet.as_str(), |acl| acl.id.as_str());
    Some(ReachStep { checkpoint: format!("{packets} {} {name}", direction.pick("into", "out of")), answer, reason })
}

/// Replies go to whichever port the client picked, which differs by system.
fn reply_to(traffic: Traffic) -> Option<Traffic> {
    let ephemeral = Ports::new(1024, u16::MAX)?;
    match traffic {
        Traffic::Tcp(_) => Some(Traffic::Tcp(ephemeral)),
        Traffic::Udp(_) => Some(Traffic::Udp(ephemeral)),
        Traffic::Icmp(Icmp::Type(8) | Icmp::TypeAndCode(8, _)) => Some(Traffic::Icmp(Icmp::TypeAndCode(0, 0))),
        Traffic::IcmpV6(Icmp::Type(128) | Icmp::TypeAndCode(128, _)) => {
            Some(Traffic::IcmpV6(Icmp::TypeAndCode(129, 0)))
        }
        Traffic::Icmp(_) | Traffic::IcmpV6(_) => None,
        other => Some(other),
    }
}

fn evaluate(
    acl: &Acl,
    direction: Direction,
    other: &NetworkLocation,
    traffic: Traffic,
    leg: Leg,
) -> (Reachability, String) {
    let mut entries: Vec<&AclEntry> = acl.entries.iter().filter(|entry| entry.direction == direction).collect();
    entries.sort_by_key(|entry| entry.number);
    let mut left = Zone::of_nets(traffic, &other.nets);
    // Only the entries that decide about some of the traffic stay.
    entries.retain(|entry| cut(&mut left, &Zone::new(entry.traffic, &entry.net)));

    let mut reasons: Vec<String> = entries.iter().map(|entry| describe(entry)).collect();
    if !left.is_empty() {
        reasons.push("no rule allows it".to_owned());
    }
    let some_denied = !left.is_empty() || entries.iter().any(|entry| !entry.allows);
    let some_allowed = entries.iter().any(|entry| entry.allows);
    let port_is_a_guess = leg == Leg::Reply && traffic.ports().is_some();
    let reasons = reasons.join("; ");
    if entries.iter().any(|entry| entry.traffic == Traffic::Unreadable) {
        (Reachability::Unknown, reasons)
    } else if !some_denied {
        (Reachability::Yes, reasons)
    } else if some_allowed && port_is_a_guess {
        (Reachability::Unknown, format!("depends on the client's port: {reasons}"))
    } else if some_allowed && other.address_is_a_guess {
        (Reachability::Unknown, format!("depends on the address: {reasons}"))
    } else {
        (Reachability::No, reasons)
    }
}

fn describe(entry: &AclEntry) -> String {
    let number = if entry.number >= AclEntry::FINAL { "*".to_owned() } else { entry.number.to_string() };
    format!("rule {number} {} {} {}", if entry.allows { "allows" } else { "denies" }, entry.traffic, entry.net)
}
