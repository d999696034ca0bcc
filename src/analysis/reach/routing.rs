//! Takes a packet from one node through route tables, until it arrives somewhere or goes no further.

use ipnet::IpNet;

use super::lookup::{self, RouteMatch, best_route};
use super::network::SiteNetwork;
use super::node::{Addressing, Node, NodeKind, PublicAddress};
use super::path::{Leg, Reachability};
use super::span::Address;
use super::tracer::{Arrival, Crossing, Packet, Tracer};
use crate::analysis::exposure;
use crate::model::topology::{NatGateway, Route, RouteDestination, RouteState, RouteTable, RouteTarget, Subnet};
use crate::model::{Direction, Family, Icmp, Ports, Traffic, VpcId};

/// More transit gateways than this on one path mean that the routes go in a circle.
pub const MOST_HOPS: usize = 8;

/// A packet on its way from one node to the next.
pub struct Trip<'t, 'a> {
    pub sender: &'t Node<'a>,
    pub packet: &'t Packet,
    /// What has the packet's destination as its private address, if that is known.
    pub receiver: Option<&'t Node<'a>>,
}

/// Where a packet is being routed.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub site: &'a SiteNetwork<'a>,
    pub table: &'a RouteTable,
    /// A regional NAT gateway is in no subnet.
    pub subnet: Option<&'a Subnet>,
    pub crossed: Crossing,
}

/// What one route table does with a packet.
pub enum Routed<'a> {
    Arrived(Arrival<'a>),
    /// Into another VPC, whose table decides next.
    Onward(Position<'a>),
}

impl<'a> Tracer<'a> {
    /// Everything from leaving the sender's subnet up to, but without, entering the receiver's.
    pub fn send(&mut self, trip: &Trip<'_, 'a>) -> Arrival<'a> {
        let sender = trip.sender;
        if trip.receiver.is_some_and(|receiver| receiver.shares_subnet_with(sender)) {
            return Arrival::Delivered(Crossing::SameSubnet);
        }
        self.acl(sender.site, sender.subnet, Direction::Out, &trip.packet.destination);

        let mut position = match self.start_of(trip) {
            Routed::Onward(position) => position,
            Routed::Arrived(arrival) => return arrival,
        };
        self.first_table.get_or_insert(position.table);
        for _ in 0..MOST_HOPS {
            match self.route(position, trip) {
                Routed::Arrived(arrival) => return arrival,
                Routed::Onward(next) => position = next,
            }
        }
        self.drop_at(table_label(position.table), "the routes send the packet round in a circle")
    }

    fn start_of(&mut self, trip: &Trip<'_, 'a>) -> Routed<'a> {
        let sender = trip.sender;
        let site = sender.site;
        let subnet = sender.known_subnet();
        let table = match sender.kind {
            NodeKind::Nat(NatGateway { route_table: Some(id), .. }, _) => {
                site.topology().route_tables.items().find(|table| table.id == *id)
            }
            _ => subnet.and_then(|subnet| site.table_of(subnet)),
        };
        if let Some(table) = table {
            return Routed::Onward(Position { site, table, subnet, crossed: Crossing::SameVpc });
        }
        let reason = match site.topology().failure() {
            _ if sender.subnet.is_none() => format!("sgtui does not know which subnet {} will be in", sender.name),
            Some(cause) => format!("sgtui could not read them: {cause}"),
            None if site.topology().is_unread() => "this snapshot has none. Take a new snapshot".to_owned(),
            None => format!("sgtui found no route table for the subnet of {}", sender.name),
        };
        self.hop(Reachability::Unknown, "routes", reason);
        Routed::Arrived(Arrival::Unrouted)
    }

    fn route(&mut self, at: Position<'a>, trip: &Trip<'_, 'a>) -> Routed<'a> {
        let destination = &trip.packet.destination;
        let checkpoint = table_label(at.table);
        let (route, net) = match best_route(&at.table.routes, destination, at.site.snapshot) {
            RouteMatch::Found(route, net) => (route, net),
            RouteMatch::Unknown(why) => return Routed::Arrived(self.lose_at(checkpoint, why)),
            RouteMatch::Missing => {
                self.suggest_route(at, trip);
                return Routed::Arrived(
                    self.drop_at(checkpoint, format!("it has no route to {}", destination.label())),
                );
            }
        };
        self.note_private_route(route, net, destination);

        let range = lookup::describe(&route.destination, net, at.site.snapshot);
        let reason = match &route.target {
            RouteTarget::Local => format!("{range} is local"),
            target => format!("{range} goes to {target}"),
        };
        match route.state {
            RouteState::Active => self.pass(checkpoint, reason),
            RouteState::Blackhole => {
                let reason = format!("{reason}, which is gone, so the route is a blackhole");
                return Routed::Arrived(self.drop_at(checkpoint, reason));
            }
            RouteState::Other => {
                let reason = format!("{reason}, but the route is not active");
                return Routed::Arrived(self.lose_at(checkpoint, reason));
            }
        }

        if route.is_inspected {
            self.hop(
                Reachability::Unknown,
                route.target.to_string(),
                "it has a firewall, whose rules sgtui cannot see",
            );
        }
        Routed::Arrived(match &route.target {
            RouteTarget::Local => self.deliver_locally(at, trip),
            RouteTarget::InternetGateway(id) => self.leave_by_internet_gateway(id, at, trip),
            RouteTarget::EgressOnlyGateway(id) => self.leave_by_egress_only_gateway(id, at, trip),
            RouteTarget::NatGateway(id) => self.enter_nat_gateway(id, at, trip),
            RouteTarget::Peering(id) => self.cross_peering(id, at, trip),
            RouteTarget::TransitGateway(id) => return self.cross_transit_gateway(id, at, trip),
            RouteTarget::Endpoint(_) => self.leave_by_endpoint(route, at),
            RouteTarget::Other(_) => self.lose_at(route.target.to_string(), "sgtui cannot see what happens there"),
        })
    }

    fn note_private_route(&mut self, route: &Route, net: IpNet, destination: &Address) {
        let leads_to_a_private_network = match &route.target {
            RouteTarget::Local | RouteTarget::Peering(_) | RouteTarget::TransitGateway(_) => true,
            RouteTarget::Endpoint(_) => matches!(route.destination, RouteDestination::List(_)),
            RouteTarget::Other(id) => id.starts_with("vgw-"),
            RouteTarget::InternetGateway(_) | RouteTarget::EgressOnlyGateway(_) | RouteTarget::NatGateway(_) => false,
        };
        if leads_to_a_private_network && !exposure::is_world(&net) && destination.is_public() {
            self.path.is_privately_routed = true;
        }
    }

    fn deliver_locally(&mut self, at: Position<'a>, trip: &Trip<'_, 'a>) -> Arrival<'a> {
        let mut crossed = at.crossed;
        // A packet from a transit gateway starts in the subnet of the attachment.
        if let (Crossing::Transit(transit), Some(entry)) = (&mut crossed, at.subnet) {
            transit.ends_in_subnet = trip.receiver.is_some_and(|receiver| receiver.subnet == Some(entry.id.as_str()));
            if !transit.ends_in_subnet {
                self.acl(at.site, Some(&entry.id), Direction::Out, &trip.packet.destination);
            }
        }
        self.deliver(&at.table.vpc, crossed, trip)
    }

    /// The packet is in the VPC whose range has its destination.
    pub fn deliver(&mut self, vpc: &VpcId, crossed: Crossing, trip: &Trip<'_, 'a>) -> Arrival<'a> {
        let destination = &trip.packet.destination;
        let label = self.network.vpc_label(vpc);
        if let Some(receiver) = trip.receiver {
            let Some(own) = receiver.vpc.filter(|own| *own != vpc) else {
                return Arrival::Delivered(with_receiver(crossed, receiver));
            };
            let other = self.network.vpc_label(own);
            return self.drop_at(label, format!("it has the range of {destination} too, so {other} is never tried"));
        }

        let is_complete = |site: &SiteNetwork| site.snapshot.interfaces.is_read() && !site.is_shared(vpc);
        if self.network.site_of_vpc(vpc).is_some_and(is_complete) {
            self.drop_at(label, format!("no interface there has the address {destination}"))
        } else {
            self.lose_at(label, format!("sgtui cannot see which interface there has the address {destination}"))
        }
    }

    fn leave_by_endpoint(&mut self, route: &Route, at: Position<'a>) -> Arrival<'a> {
        let checkpoint = route.target.to_string();
        let service = match &route.destination {
            RouteDestination::List(id) => at.site.snapshot.prefix_list(id).filter(|list| list.is_aws()),
            RouteDestination::Range(_) => None,
        };
        let Some(service) = service else {
            return self
                .lose_at(checkpoint, "it leads to a firewall or another appliance, whose rules sgtui cannot see");
        };
        if at.crossed != Crossing::SameVpc {
            return self.drop_at(checkpoint, "a gateway endpoint serves only its own VPC");
        }
        self.pass(checkpoint, format!("it leads to {}", service.name));
        self.path.notes.push("The endpoint's policy is not checked.".to_owned());
        Arrival::Service
    }

    fn enter_nat_gateway(&mut self, id: &str, at: Position<'a>, trip: &Trip<'_, 'a>) -> Arrival<'a> {
        let checkpoint = format!("NAT gateway {id}");
        if self.leg == Leg::Reply {
            self.suggest_route(at, trip);
            return self.drop_at(checkpoint, "it drops replies to connections that it did not open");
        }
        if trip.packet.destination.family == Family::V6 {
            return self.lose_at(checkpoint, "sgtui does not follow NAT64");
        }
        let owner = self.network.site_of_vpc(&at.table.vpc).unwrap_or(at.site);
        let gateways = &owner.topology().nat_gateways;
        let Some(gateway) = gateways.items().find(|gateway| gateway.id == id) else {
            if gateways.is_read() && !owner.is_shared(&at.table.vpc) {
                return self.drop_at(checkpoint, "it does not exist");
            }
            return self.lose_at(checkpoint, "sgtui could not read it");
        };

        let checkpoint = gateway.label();
        if gateway.state != "available" {
            return self.drop_at(checkpoint, format!("its state is {}", gateway.state));
        }
        let carried = [Traffic::Tcp(Ports::ALL), Traffic::Udp(Ports::ALL), Traffic::Icmp(Icmp::All)];
        if !carried.into_iter().any(|traffic| self.is(traffic)) {
            return self.drop_at(checkpoint, "it carries only TCP, UDP and ICMP");
        }
        if gateway.is_inspected {
            self.hop(Reachability::Unknown, &checkpoint, "it has a proxy, whose rules sgtui cannot see");
        }
        let (private, public) = self.choices.pick(&gateway.addresses).copied().unwrap_or_default();
        let Some(address) = private.or(public) else { return self.lose_at(checkpoint, "AWS lists no address for it") };

        let node = Node {
            site: owner,
            name: checkpoint.clone(),
            vpc: Some(&gateway.vpc),
            subnet: gateway.subnet.as_deref(),
            address: Address::of(address),
            groups: Vec::new(),
            kind: NodeKind::Nat(gateway, public.map_or(PublicAddress::None, PublicAddress::Known)),
            addressing: Addressing::Fixed,
            main_group: None,
            named_range: None,
            is_found_by_dns: false,
            is_unfiltered: false,
        };
        if at.subnet.map(|subnet| subnet.id.as_str()) == node.subnet {
            return self.drop_at(checkpoint, "its own subnet routes to it, so the packet never leaves");
        }
        if let (Crossing::Transit(_), Some(entry)) = (at.crossed, at.subnet) {
            self.acl(at.site, Some(&entry.id), Direction::Out, &trip.packet.destination);
        }
        self.acl(owner, node.subnet, Direction::In, &trip.packet.source);
        self.pass(checkpoint, format!("it sends the packet on from {address}"));
        Arrival::Nat(Box::new(node))
    }
}

/// Through a transit gateway, a rule of an interface endpoint cannot name a group.
fn with_receiver(crossed: Crossing, receiver: &Node) -> Crossing {
    let is_endpoint = receiver.interface().is_some_and(|interface| interface.kind == "vpc_endpoint");
    match crossed {
        Crossing::Transit(mut transit) if is_endpoint => {
            transit.supports_references = false;
            Crossing::Transit(transit)
        }
        other => other,
    }
}

pub fn table_label(table: &RouteTable) -> String {
    format!("route table {}", table.label())
}
