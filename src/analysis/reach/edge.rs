//! AWS services that carry traffic from the internet into private subnets. sgtui sees their interfaces but not their
//! settings, so whatever they could reach may be exposed.

use std::collections::BTreeSet;

use ipnet::IpNet;

use super::end::everything;
use super::exposed::Opening;
use super::internet::public_part;
use super::network::SiteNetwork;
use super::node::Node;
use super::span::Address;
use super::targets::receivers_of;
use crate::model::{
    BalancerKind, Direction, Family, GroupId, Interface, LiveRule, Peer, Ports, Snapshot, Traffic, VpcId, WorkloadKind,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum EdgeService {
    GlobalAccelerator,
    CloudFront,
    ApiGateway,
}

impl EdgeService {
    fn of(interface: &Interface) -> Option<Self> {
        match interface.kind.as_str() {
            "global_accelerator_managed" => Some(Self::GlobalAccelerator),
            "cloudfront_managed" => Some(Self::CloudFront),
            "api_gateway_managed" => Some(Self::ApiGateway),
            _ => None,
        }
    }

    fn doubt(self) -> String {
        let name = match self {
            Self::GlobalAccelerator => "Global Accelerator",
            Self::CloudFront => "a CloudFront VPC origin",
            Self::ApiGateway => "an API Gateway VPC link",
        };
        format!("it may be reachable through {name}, whose settings sgtui does not read")
    }
}

/// An interface through which such a service enters a VPC.
struct Entrance<'a> {
    service: EdgeService,
    interface: &'a Interface,
}

impl Entrance<'_> {
    /// Global Accelerator and CloudFront put an interface in each subnet that has one of their endpoints. A VPC link
    /// serves the load balancers of its whole VPC, and ECS tasks through Cloud Map.
    fn may_serve(&self, host: &Interface) -> bool {
        match self.service {
            EdgeService::GlobalAccelerator | EdgeService::CloudFront => {
                host.subnet == self.interface.subnet && (is_balancer(host) || host.instance.is_some())
            }
            EdgeService::ApiGateway => {
                let is_a_task = WorkloadKind::of(host) == Some(WorkloadKind::EcsService);
                host.vpc == self.interface.vpc && (is_balancer(host) || is_a_task)
            }
        }
    }

    /// Who on the internet the rule would let in this way. A rule that names the service's own group was made for it.
    fn clients(&self, live: &LiveRule, host: &Interface, snapshot: &Snapshot) -> Option<Peer> {
        let peer = &live.rule.key.peer;
        if peer.group().is_some() {
            return self.interface.is_behind(peer).then(anyone);
        }
        if !self.may_serve(host) {
            return None;
        }
        let Some(nets) = snapshot.nets_of(peer) else { return Some(anyone()) };
        let has_public_part = has_public_part(nets);
        let has_the_entrance = has_address_of(self.interface, nets);
        match self.service {
            // It keeps the client's address.
            EdgeService::GlobalAccelerator => has_public_part.then(|| peer.clone()),
            EdgeService::CloudFront => (has_the_entrance || (has_public_part && peer.net().is_none())).then(anyone),
            EdgeService::ApiGateway => has_the_entrance.then(anyone),
        }
    }

    fn openings_at(&self, host: &Interface, snapshot: &Snapshot) -> Vec<Opening> {
        let Some(address) = host.addresses.first() else { return Vec::new() };
        let opening = |traffic, peer, rule| Opening {
            interface: host.id.clone(),
            address: *address,
            traffic,
            peer,
            via: None,
            rule,
            doubt: Some(self.service.doubt()),
        };
        if host.groups.is_empty() && self.may_serve(host) {
            return vec![opening(Traffic::All, anyone(), None)];
        }
        let mut openings = Vec::new();
        for (group, live) in inbound_rules(host, snapshot) {
            if let Some(peer) = self.clients(live, host, snapshot) {
                openings.push(opening(live.rule.key.traffic, peer, Some((group.clone(), live.id.clone()))));
            }
        }
        openings
    }
}

fn anyone() -> Peer {
    Peer::Net(everything(Family::V4))
}

fn is_balancer(interface: &Interface) -> bool {
    WorkloadKind::of(interface) == Some(WorkloadKind::LoadBalancer)
}

/// The VPCs that such a service enters. There, the targets of internal load balancers matter too.
pub fn vpcs_with_entrance(snapshot: &Snapshot) -> BTreeSet<VpcId> {
    let entrances = snapshot.all_interfaces().iter().filter(|own| EdgeService::of(own).is_some());
    entrances.filter_map(|own| own.vpc.clone()).collect()
}

/// The targets of the listeners that an opening at a load balancer's node leads to.
fn openings_behind(front: &Opening, node: &Interface, site: &SiteNetwork) -> Vec<Opening> {
    let snapshot = site.snapshot;
    let Some(balancer) = snapshot.all_balancers().iter().find(|own| own.has_interface(node)) else { return Vec::new() };
    let Some(address) = node.addresses.first() else { return Vec::new() };
    let sender = Node::of_interface(site, node, Address::of(*address));
    let mut openings = Vec::new();
    for listener in balancer.listeners.items() {
        let Some(accepted) = listener.traffic().into_iter().find_map(|own| own.intersection(front.traffic)) else {
            continue;
        };
        for group in balancer.target_groups.items().filter(|group| listener.target_groups.contains(&group.arn)) {
            for target in group.targets.items() {
                let Some(port) = target.port.or(group.port).map(Ports::one) else { continue };
                let traffic = if matches!(accepted, Traffic::Udp(_)) { Traffic::Udp(port) } else { Traffic::Tcp(port) };
                let onward = Opening { traffic, via: Some(balancer.name.clone()), ..front.clone() };
                for host in receivers_of(target, &sender).iter().filter_map(|own| own.node()?.interface()) {
                    for opening in openings_at_target(&onward, node, host, snapshot) {
                        // Only a network load balancer can have another as its target, so this ends.
                        if balancer.kind == BalancerKind::Network && target.id.starts_with("arn:") {
                            openings.extend(openings_behind(&opening, host, site));
                        }
                        openings.push(opening);
                    }
                }
            }
        }
    }
    openings
}

/// The load balancer may connect from its own address or keep the client's.
fn openings_at_target(onward: &Opening, node: &Interface, host: &Interface, snapshot: &Snapshot) -> Vec<Opening> {
    let Some(address) = host.addresses.first() else { return Vec::new() };
    let may_admit = |peer: &Peer| match snapshot.nets_of(peer) {
        Some(nets) => has_public_part(nets) || has_address_of(node, nets),
        None => peer.group().is_none() || node.is_behind(peer),
    };
    let mut openings = Vec::new();
    for (group, live) in inbound_rules(host, snapshot) {
        if live.rule.key.traffic.intersection(onward.traffic).is_some() && may_admit(&live.rule.key.peer) {
            let rule = Some((group.clone(), live.id.clone()));
            openings.push(Opening { interface: host.id.clone(), address: *address, rule, ..onward.clone() });
        }
    }
    openings
}

fn inbound_rules<'a>(host: &'a Interface, snapshot: &'a Snapshot) -> Vec<(&'a GroupId, &'a LiveRule)> {
    let mut rules = Vec::new();
    for group in host.groups.iter().filter_map(|id| snapshot.group(id)) {
        let inbound = group.live_rules().iter().filter(|live| live.rule.key.direction == Direction::In);
        rules.extend(inbound.map(|live| (&group.id, live)));
    }
    rules
}

fn has_public_part(nets: &[IpNet]) -> bool {
    Family::BOTH.iter().any(|family| public_part(nets, *family).is_some())
}

fn has_address_of(interface: &Interface, nets: &[IpNet]) -> bool {
    interface.addresses.iter().any(|own| nets.iter().any(|net| net.contains(own)))
}

/// Each has a doubt.
pub fn openings(site: &SiteNetwork) -> Vec<Opening> {
    let snapshot = site.snapshot;
    let mut openings = Vec::new();
    for interface in snapshot.all_interfaces() {
        let Some(service) = EdgeService::of(interface) else { continue };
        let entrance = Entrance { service, interface };
        let in_its_vpc = snapshot.all_interfaces().iter().filter(|host| host.vpc == interface.vpc);
        for host in in_its_vpc.filter(|host| EdgeService::of(host).is_none()) {
            for opening in entrance.openings_at(host, snapshot) {
                openings.extend(openings_behind(&opening, host, site));
                openings.push(opening);
            }
        }
    }
    openings
}
