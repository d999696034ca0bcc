//! Which targets a node of a load balancer sends traffic to.

use std::net::IpAddr;

use super::node::{Node, Outsider, Party};
use super::span::Address;
use crate::model::{BalancerKind, Interface, Known, LoadBalancer, Target, TargetGroup, TargetHealth};

/// The targets in service that the node can use. If the group's setting is unknown, those are all of them.
pub fn usable<'a>(group: &'a TargetGroup, node: &Node) -> Vec<&'a Target> {
    usable_from(zone_of(node), group, node)
}

fn usable_from<'a>(zone: Option<&str>, group: &'a TargetGroup, node: &Node) -> Vec<&'a Target> {
    let mut targets: Vec<&Target> = group.targets.items().collect();
    targets.retain(|target| target.health != TargetHealth::Unused);
    if group.crosses_zones == Known::Read(false) {
        targets.retain(|target| !is_outside(zone, target, node));
    }
    targets
}

/// Whether the answer depends on a cross-zone setting that sgtui does not know.
pub fn depends_on_unknown_setting(group: &TargetGroup, node: &Node) -> bool {
    !group.crosses_zones.is_read() && usable(group, node).iter().any(|target| is_outside(zone_of(node), target, node))
}

/// AWS takes a node out of the load balancer's DNS name while a target group has no healthy target for it, unless that
/// is so for every node. Clients that use the name then do not come to that node.
pub fn is_out_of_dns(balancer: &LoadBalancer, node: &Node) -> bool {
    let is_healthy = |zone: Option<&str>| {
        let has_healthy_target =
            |group| usable_from(zone, group, node).iter().any(|target| target.health == TargetHealth::Healthy);
        balancer.target_groups.items().all(has_healthy_target)
    };
    let mut subnets = balancer.subnets.iter().filter_map(|id| node.site.subnet(id));
    !is_healthy(zone_of(node)) && subnets.any(|subnet| is_healthy(Some(&subnet.zone)))
}

pub fn zone_of<'a>(node: &Node<'a>) -> Option<&'a str> {
    Some(&node.known_subnet()?.zone)
}

/// A target outside the load balancer's VPC belongs to every zone.
fn is_outside(zone: Option<&str>, target: &Target, node: &Node) -> bool {
    let Some(zone) = zone else { return false };
    let is_in_another_zone = |receiver: &Party| {
        let in_same_vpc = receiver.node().filter(|own| own.vpc == node.vpc);
        in_same_vpc.and_then(zone_of).is_some_and(|own| own != zone)
    };
    let receivers = receivers_of(target, node);
    !receivers.is_empty() && receivers.iter().all(is_in_another_zone)
}

/// Empty if sgtui cannot see the target.
pub fn receivers_of<'a>(target: &Target, node: &Node<'a>) -> Vec<Party<'a>> {
    let site = node.site;
    let at = |interface: &'a Interface, ip: IpAddr| Party::Inside(Node::of_interface(site, interface, Address::of(ip)));
    let at_first_address = |interface: &'a Interface| Some(at(interface, *interface.addresses.first()?));

    if let Ok(ip) = target.id.parse::<IpAddr>() {
        let holders = site.interfaces_with(ip);
        return match holders.into_iter().min_by_key(|interface| interface.vpc.as_ref() != node.vpc) {
            Some(interface) => vec![at(interface, ip)],
            None => vec![Party::Outside(Outsider { address: Address::of(ip), range: ip.into() })],
        };
    }
    if let Some(inner) = site.snapshot.all_balancers().iter().find(|balancer| balancer.arn == target.id) {
        if inner.kind != BalancerKind::Application {
            return Vec::new();
        }
        let interfaces = site.snapshot.all_interfaces().iter().filter(|interface| inner.has_interface(interface));
        return interfaces.filter_map(at_first_address).collect();
    }
    let mut interfaces = site.interfaces_of_instance(&target.id).iter().copied();
    interfaces.find(|interface| !interface.is_secondary).and_then(at_first_address).into_iter().collect()
}
