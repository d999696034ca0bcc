//! AWS services that carry traffic from the internet into private subnets. sgtui sees their interfaces but not their
//! settings, so whatever they could reach may be exposed.

use super::end::everything;
use super::exposed::Opening;
use super::internet::public_part;
use crate::model::{Direction, Family, Interface, LiveRule, Peer, Snapshot, Traffic, WorkloadKind};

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
        format!("{name} may forward traffic to it, and sgtui does not read that service")
    }
}

/// An interface through which such a service enters a VPC.
struct Entrance<'a> {
    service: EdgeService,
    interface: &'a Interface,
}

impl Entrance<'_> {
    /// Global Accelerator and CloudFront put an interface in each subnet that has one of their endpoints. A VPC link
    /// serves the load balancers of its whole VPC.
    fn may_serve(&self, host: &Interface) -> bool {
        match self.service {
            EdgeService::GlobalAccelerator | EdgeService::CloudFront => {
                host.subnet == self.interface.subnet && (is_balancer(host) || host.instance.is_some())
            }
            EdgeService::ApiGateway => host.vpc == self.interface.vpc && is_balancer(host),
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
        let nets = snapshot.nets_of(peer)?;
        let has_public_part = Family::BOTH.iter().any(|family| public_part(nets, *family).is_some());
        let has_the_entrance = self.interface.addresses.iter().any(|own| nets.iter().any(|net| net.contains(own)));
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
        for group in host.groups.iter().filter_map(|id| snapshot.group(id)) {
            for live in group.live_rules().iter().filter(|live| live.rule.key.direction == Direction::In) {
                if let Some(peer) = self.clients(live, host, snapshot) {
                    openings.push(opening(live.rule.key.traffic, peer, Some((group.id.clone(), live.id.clone()))));
                }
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

/// Each has a doubt.
pub fn openings(snapshot: &Snapshot) -> Vec<Opening> {
    let mut openings = Vec::new();
    for interface in snapshot.all_interfaces() {
        let Some(service) = EdgeService::of(interface) else { continue };
        let entrance = Entrance { service, interface };
        let in_its_vpc = snapshot.all_interfaces().iter().filter(|host| host.vpc == interface.vpc);
        for host in in_its_vpc.filter(|host| EdgeService::of(host).is_none()) {
            openings.extend(entrance.openings_at(host, snapshot));
        }
    }
    openings
}
