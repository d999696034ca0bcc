//! Whether a plan lets the internet reach something that it does not reach now.

use std::collections::{BTreeMap, BTreeSet};

use super::{Assessment, Changeset};
use crate::analysis::access_path::PathScope;
use crate::analysis::effect::{AccessChange, AccessShift};
use crate::analysis::reach::exposed::{Opening, is_much_of_the_internet, openings};
use crate::analysis::{Finding, ReviewContext, Severity};
use crate::model::text::some_of;
use crate::model::{Direction, LoadBalancer, Ports, ResourceId, Snapshot, WorkloadKind};

pub const EXPOSES: &str = "exposes";

/// The ends whose paths have to be read to tell. For most plans there are none, and then no path is read.
pub fn ends_at_risk(assessment: &Assessment, projected: &Snapshot) -> BTreeSet<String> {
    let changes = assessment.effects.iter().flat_map(|effect| &effect.changes);
    let mut ends = BTreeSet::new();
    for change in changes.filter(|change| change.shift == AccessShift::Gained) {
        let key = &change.rule.key;
        if key.direction == Direction::In && is_much_of_the_internet(&key.peer, projected) {
            match &change.via {
                PathScope::At(interface) => ends.insert(interface.to_string()),
                _ => ends.insert(change.group.to_string()),
            };
        }
        let public = projected.all_balancers().iter().filter(|balancer| balancer.is_internet_facing);
        for balancer in public.filter(|balancer| may_connect_a_target(change, balancer, projected)) {
            ends.insert(format!("{}{}", WorkloadKind::LoadBalancer.prefix(), balancer.name));
        }
    }
    ends
}

fn may_connect_a_target(change: &AccessChange, balancer: &LoadBalancer, snapshot: &Snapshot) -> bool {
    let key = &change.rule.key;
    let is_its_group = |id: &str| balancer.groups.iter().any(|own| own == id);
    if key.direction == Direction::Out {
        return is_its_group(change.group.as_str());
    }
    if let Some(peer) = key.peer.group() {
        return is_its_group(peer.as_str());
    }
    let is_in_its_vpc = snapshot.group(&change.group).is_some_and(|group| group.vpc.as_ref() == Some(&balancer.vpc));
    let is_a_range =
        snapshot.nets_of(&key.peer).unwrap_or_default().iter().any(|net| net.prefix_len() < net.max_prefix_len());
    let mut target_ports = balancer.target_groups.items().filter_map(|group| group.port);
    let has_a_target_port =
        key.traffic.ports().is_some_and(|own| target_ports.any(|port| own.overlaps(Ports::one(port))));
    is_in_its_vpc && is_a_range && has_a_target_port
}

/// One finding for each group that lets the internet in anew, and for each expectation that this breaks.
///
/// `snapshot` has the paths around the ends at risk.
pub fn newly_exposed(changeset: &Changeset, snapshot: &Snapshot, review_context: &ReviewContext) -> Vec<Finding> {
    let snapshot = &changeset.with_new_resources(snapshot);
    let projected = &changeset.projected(snapshot);
    let mut before: BTreeMap<_, Vec<Opening>> = BTreeMap::new();
    for opening in openings(snapshot, review_context) {
        if is_much_of_the_internet(&opening.peer, snapshot) {
            before.entry(opening.interface.clone()).or_default().push(opening);
        }
    }

    let mut by_group: BTreeMap<ResourceId, Vec<Opening>> = BTreeMap::new();
    for opening in openings(projected, review_context) {
        let was_open = |old: &Opening| {
            old.address == opening.address && old.traffic.intersection(opening.traffic) == Some(opening.traffic)
        };
        let is_new = !before.get(&opening.interface).is_some_and(|old| old.iter().any(was_open));
        if is_new && is_much_of_the_internet(&opening.peer, projected) {
            let resource = opening.rule.as_ref().map_or((&opening.interface).into(), |(group, _)| group.into());
            by_group.entry(resource).or_default().push(opening);
        }
    }
    let finding = |(resource, new): (ResourceId, Vec<Opening>)| {
        Finding::new(Severity::Warning, EXPOSES, resource, message(&new, projected))
    };
    let new: Vec<Opening> = by_group.values().flatten().cloned().collect();
    let mut findings: Vec<Finding> = by_group.into_iter().map(finding).collect();
    if let Some(policy) = review_context.policy.get() {
        findings.extend(policy.breaches_among(&new, projected, Severity::Error));
    }
    findings
}

fn message(openings: &[Opening], snapshot: &Snapshot) -> String {
    let holders: BTreeSet<String> = openings.iter().map(|opening| snapshot.holder_of_id(&opening.interface)).collect();
    let traffic: BTreeSet<_> = openings.iter().map(|opening| opening.traffic).collect();
    let balancers: BTreeSet<&String> = openings.iter().filter_map(|opening| opening.via.as_ref()).collect();
    let addresses: BTreeSet<_> = openings.iter().map(|opening| opening.address).collect();
    let way = if balancers.is_empty() {
        format!("at {}", some_of(addresses, 2))
    } else {
        format!("through the load balancer {}", some_of(balancers, 2))
    };
    let what = format!("{} on {}, {way}", some_of(holders, 3), some_of(traffic, 3));
    if openings.iter().any(|opening| opening.doubt.is_none()) {
        format!("This exposes something new. The internet has a path to {what}.")
    } else {
        format!("This may expose {what}. sgtui cannot follow the whole path from the internet.")
    }
}
