//! What a snapshot does not tell, where that could turn "nothing found" into a false all-clear.

use super::reach::vpcs_with_entrance;
use std::collections::BTreeSet;

use super::{ReviewContext, exposure};
use crate::model::text::some_of;
use crate::model::{BalancerKind, Extent, LoadBalancer, Rule, Snapshot, WorkloadKind};

pub fn has_no_rules(snapshot: &Snapshot) -> bool {
    !snapshot.has_every_group() && snapshot.groups().all(|group| !group.rules.is_read())
}

/// What could hide a danger from the audit.
pub fn in_audit(snapshot: &Snapshot, review_context: &ReviewContext) -> Option<String> {
    if let Some(cause) = review_context.policy.failure() {
        return Some(format!("the policy cannot be read: {cause}"));
    }
    rules(snapshot).or_else(|| entries(snapshot, |rule| exposure::is_not_for_the_public(&rule.key, review_context)))
}

/// What could hide something that the internet can reach. A path to a public address that cannot be followed hides
/// nothing, because it is listed as unknown.
pub fn exposure(snapshot: &Snapshot) -> Option<String> {
    if !snapshot.interfaces.is_read() {
        return Some("the network interfaces are unknown".to_owned());
    }
    rules(snapshot).or_else(|| targets_of_balancers(snapshot))
}

fn targets_of_balancers(snapshot: &Snapshot) -> Option<String> {
    let is_followed = |balancer: &LoadBalancer| {
        let has_targets = balancer.target_groups.items().all(|group| group.targets.is_read());
        balancer.kind != BalancerKind::Other
            && balancer.listeners.is_read()
            && balancer.target_groups.is_read()
            && has_targets
    };
    let entered = vpcs_with_entrance(snapshot);
    for interface in snapshot.all_interfaces() {
        let is_public =
            !interface.public_addresses.is_empty() || interface.vpc.as_ref().is_some_and(|vpc| entered.contains(vpc));
        if !is_public || WorkloadKind::of(interface) != Some(WorkloadKind::LoadBalancer) {
            continue;
        }
        let balancer = snapshot.all_balancers().iter().find(|balancer| balancer.has_interface(interface));
        if !balancer.is_some_and(is_followed) {
            return Some(format!("the targets of the {} are unknown", snapshot.holder_of(interface)));
        }
    }
    None
}

/// What could hide a difference from another snapshot.
pub fn in_comparison(snapshot: &Snapshot) -> Option<String> {
    rules(snapshot).or_else(|| entries(snapshot, |_| true))
}

pub fn rules(snapshot: &Snapshot) -> Option<String> {
    let unread = snapshot.groups().filter(|group| !group.rules.is_read());
    let unread = some_of(unread.map(|group| snapshot.group_label(&group.id)), 3);
    if !unread.is_empty() {
        return Some(format!("the rules of {unread} are unknown"));
    }
    match snapshot.extent {
        Extent::CutShort | Extent::FirstPages => Some("the file holds only a part of the list of groups".to_owned()),
        Extent::Everything | Extent::Part { .. } => None,
    }
}

/// Names the prefix lists, of the rules that matter, whose entries are unknown.
pub fn entries(snapshot: &Snapshot, matters: impl Fn(&Rule) -> bool) -> Option<String> {
    let mut lists = BTreeSet::new();
    for rule in snapshot.groups().flat_map(|group| group.plain_rules()) {
        let peer = &rule.key.peer;
        if peer.prefix_list().is_some() && snapshot.nets_of(peer).is_none() && matters(rule) {
            lists.insert(peer);
        }
    }
    (!lists.is_empty()).then(|| format!("the entries of {} are unknown", some_of(lists, 3)))
}
