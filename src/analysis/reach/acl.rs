//! Network ACLs on a path. They keep no state, so the reply must pass too, and the lowest rule number wins.

use super::network::SiteNetwork;
use super::path::{Leg, Reachability, StepKind};
use super::span::{Address, Span};
use super::tracer::{Reply, Tracer};
use crate::analysis::ranges::{Interval, IntervalSet};
use crate::model::{Acl, AclEntry, Direction, Traffic};

const NO_RULE: &str = "no rule allows it";

impl<'a> Tracer<'a> {
    /// Passes the edge of a subnet. `peer` is the packet's source on the way in, and its destination on the way out.
    pub fn acl(&mut self, site: &SiteNetwork<'a>, subnet: Option<&'a str>, direction: Direction, peer: &Address) {
        let Some(subnet) = subnet else { return };
        let way = format!("{} {}", direction.pick("into", "out of"), site.subnet_label(subnet));
        let Some(acl) = site.acl_of(subnet) else {
            return self.hop(Reachability::Unknown, format!("network ACL {way}"), "sgtui could not read it");
        };

        let entries = in_order(acl, direction);
        let (kind, answer, reason) = match (self.leg, self.reply()) {
            (Leg::Reply, Some(Reply::ToClientPort(traffic))) => for_any_port(&entries, traffic, peer),
            (Leg::Reply, Some(Reply::Exactly(traffic))) => for_one(&entries, &traffic, peer),
            (Leg::Request, _) | (Leg::Reply, None) => for_one(&entries, &self.traffic, peer),
        };
        if answer == Reachability::No {
            self.suggest_acl_rule(acl, direction, peer, &reason);
        }
        let step = self.step(kind, format!("{} {way}", acl.id), answer, reason);
        self.path.steps.push(step);
    }

    fn suggest_acl_rule(&mut self, acl: &Acl, direction: Direction, peer: &Address, reason: &str) {
        let traffic = match (self.leg, self.reply()) {
            (Leg::Reply, Some(Reply::ToClientPort(traffic))) => format!("the replies, on {traffic},"),
            (Leg::Reply, Some(Reply::Exactly(_))) => "the replies".to_owned(),
            (Leg::Request, _) | (Leg::Reply, None) => self.asked.to_string(),
        };
        let position = if reason.starts_with(NO_RULE) { "" } else { ", ahead of the rule that denies it" };
        self.path.missing_parts.push(format!(
            "Missing in network ACL {}: an {} rule that allows {traffic} {} {}{position}",
            acl.id,
            direction.adjective(),
            direction.pick("from", "to"),
            peer.label()
        ));
    }
}

fn in_order(acl: &Acl, direction: Direction) -> Vec<&AclEntry> {
    let mut entries: Vec<&AclEntry> = acl.entries.iter().filter(|entry| entry.direction == direction).collect();
    entries.sort_by_key(|entry| entry.number);
    entries
}

fn for_one(entries: &[&AclEntry], traffic: &Span, peer: &Address) -> (StepKind, Reachability, String) {
    let matches = |entry: &&&AclEntry| traffic.is_in(Interval::of_traffic(entry.traffic)) && peer.is_in(&entry.net);
    let Some(entry) = entries.iter().find(matches) else {
        return (StepKind::Acl, Reachability::No, NO_RULE.to_owned());
    };
    let answer = match entry.traffic {
        Traffic::Unreadable => Reachability::Unknown,
        _ if entry.allows => Reachability::Yes,
        _ => Reachability::No,
    };
    (StepKind::Acl, answer, describe(entry))
}

fn for_any_port(entries: &[&AclEntry], traffic: Traffic, peer: &Address) -> (StepKind, Reachability, String) {
    let mut left = Some(IntervalSet::One(Interval::of_traffic(traffic)));
    let mut deciding = Vec::new();
    for entry in entries {
        let Some(ports) = &left else { break };
        let own = IntervalSet::One(Interval::of_traffic(entry.traffic));
        if ports.intersects(&own) && peer.is_in(&entry.net) {
            left = ports.without(&own);
            deciding.push(*entry);
        }
    }

    let some_allowed = deciding.iter().any(|entry| entry.allows);
    let some_denied = left.is_some() || deciding.iter().any(|entry| !entry.allows);
    let reasons: Vec<String> = deciding.iter().map(|entry| describe(entry)).collect();
    let reasons = if reasons.is_empty() { NO_RULE.to_owned() } else { reasons.join("; ") };
    if deciding.iter().any(|entry| entry.traffic == Traffic::Unreadable) {
        (StepKind::Acl, Reachability::Unknown, reasons)
    } else if !some_denied {
        (StepKind::Acl, Reachability::Yes, reasons)
    } else if some_allowed {
        (StepKind::AclByPort, Reachability::Unknown, format!("it depends on which port the client uses: {reasons}"))
    } else {
        let kind = if can_be_evaded(entries, traffic, peer) { StepKind::AclByPort } else { StepKind::Acl };
        (kind, Reachability::No, format!("{reasons}, and replies need {traffic}"))
    }
}

/// An ACL that stops the usual replies does not stop an attacker who needs no reply, or who picks an unusual port.
fn can_be_evaded(entries: &[&AclEntry], replies: Traffic, peer: &Address) -> bool {
    let allows_a_port =
        |entry: &&AclEntry| entry.allows && matches!(entry.traffic, Traffic::Tcp(_)) && peer.is_in(&entry.net);
    matches!(replies, Traffic::Udp(_)) || entries.iter().any(allows_a_port)
}

fn describe(entry: &AclEntry) -> String {
    if entry.number >= AclEntry::FINAL {
        return NO_RULE.to_owned();
    }
    let action = if entry.allows { "allows" } else { "denies" };
    format!("rule {} {action} {} {}", entry.number, entry.traffic, entry.net)
}
