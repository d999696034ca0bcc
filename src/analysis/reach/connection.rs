//! Follows one connection there and back.

use super::balancer::is_balancer;
use super::groups::{Counterpart, References};
use super::node::{Addressing, Node, Outsider, Party};
use super::path::{Leg, Reachability};
use super::routing::Trip;
use super::span::Address;
use super::tracer::{Arrival, Crossing, Packet, Tracer};
use crate::model::{Direction, Family, GroupId, Peer, RuleId};

/// What the target of a connection gets.
pub struct Received {
    /// The source, as the target's rules see it.
    pub client: Counterpart,
    pub admitting: Vec<(GroupId, RuleId)>,
}

/// Where a request has got to.
struct Outbound<'a> {
    /// The source, and then each NAT gateway that sent the packet on.
    senders: Vec<Node<'a>>,
    destination: Address,
    arrival: Arrival<'a>,
    /// No link that might be added would make a group work as a peer.
    is_to_another_region: bool,
}

impl<'a> Outbound<'a> {
    fn last_sender(&self) -> &Node<'a> {
        &self.senders[self.senders.len() - 1]
    }

    /// Why a rule of this direction cannot name a group of the other end, if it cannot.
    fn obstacle_to_references(&self, direction: Direction) -> Option<&'static str> {
        match self.arrival {
            Arrival::Internet(_) => Some("a group stands only for private addresses"),
            _ if self.senders.len() > 1 => Some("a NAT gateway is in between"),
            Arrival::Delivered(Crossing::PeeringToAnotherRegion) => Some("the other end is in another region"),
            _ if self.is_to_another_region => Some("the other end is in another region"),
            Arrival::Delivered(Crossing::Transit(_)) if direction == Direction::Out => {
                Some("an outbound rule cannot name a group behind a transit gateway")
            }
            Arrival::Delivered(Crossing::Transit(transit)) if !transit.supports_references => {
                Some("this path through the transit gateway does not support references to groups")
            }
            _ => None,
        }
    }

    /// How the rules at one end see the node at the other, whose packets have this address.
    fn counterpart(&self, node: &Node, address: Address, direction: Direction) -> Counterpart {
        let account = node.main_group.as_ref().and_then(|id| node.site.snapshot.group(id)?.owner.clone());
        let Some(obstacle) = self.obstacle_to_references(direction) else {
            let peer = match &node.main_group {
                Some(group) if node.named_range.is_none() => Some(Peer::Group(group.clone())),
                _ => node.as_range(),
            };
            return Counterpart {
                address,
                groups: node.groups.clone(),
                references: References::Complete,
                peer,
                account,
            };
        };
        let is_translated = address.ip() != node.address.ip();
        let peer = if is_translated { Some(Peer::Net(address.ip().into())) } else { node.as_range() };
        let references = References::Useless(node.groups.clone(), obstacle);
        Counterpart { address, groups: Vec::new(), references, peer, account }
    }
}

fn outside_counterpart(outsider: &Outsider, way: &Arrival) -> Counterpart {
    // Behind a hop that sgtui cannot follow, the address may be that of any group's member.
    let may_have_groups = matches!(way, Arrival::Lost) && !outsider.is_the_internet();
    Counterpart {
        address: outsider.address.clone(),
        groups: Vec::new(),
        references: if may_have_groups { References::Unknown } else { References::Complete },
        peer: Some(Peer::Net(outsider.range)),
        account: None,
    }
}

impl<'a> Tracer<'a> {
    /// `client` is set where a load balancer passes on the client's own address. Returns `None` if the target is outside.
    pub fn connect(
        &mut self,
        source: &Party<'a>,
        target: &Party<'a>,
        client: Option<&Counterpart>,
    ) -> Option<Received> {
        self.connection = format!("{} to {} on {}", source.label(), target.label(), self.asked);
        self.begin(Leg::Request);
        match (source, target) {
            (Party::Inside(source), Party::Inside(target)) => self.connect_nodes(source, target, client),
            (Party::Outside(source), Party::Inside(target)) => Some(self.connect_from_outside(source, target)),
            (Party::Inside(source), Party::Outside(target)) => {
                self.connect_to_outside(source, target);
                None
            }
            (Party::Outside(_), Party::Outside(_)) => None,
        }
    }

    /// Sends a request on through NAT gateways, as far as it gets.
    fn go_out(&mut self, source: &Node<'a>, destination: Address, receiver: Option<&Node<'a>>) -> Outbound<'a> {
        let mut senders = vec![source.clone()];
        loop {
            let sender = &senders[senders.len() - 1];
            let packet = Packet { source: sender.address.clone(), destination: destination.clone() };
            let arrival = match self.send(&Trip { sender, packet: &packet, receiver }) {
                Arrival::Nat(gateway) if senders.iter().any(|earlier| earlier.name == gateway.name) => {
                    self.drop_at(gateway.name, "the routes send the packet round in a circle")
                }
                Arrival::Nat(gateway) => {
                    senders.push(*gateway);
                    continue;
                }
                arrival => arrival,
            };
            let is_to_another_region =
                receiver.is_some_and(|far| far.site.name.site.region != source.site.name.site.region);
            return Outbound { senders, destination, arrival, is_to_another_region };
        }
    }

    /// Takes a reply that has reached the last sender back through the NAT gateways to the source.
    fn come_back(&mut self, outbound: &Outbound<'a>) {
        for pair in outbound.senders.windows(2).rev() {
            let [earlier, gateway] = pair else { continue };
            self.first_table = None;
            let packet = Packet { source: outbound.destination.clone(), destination: earlier.address.clone() };
            let arrival = self.send(&Trip { sender: gateway, packet: &packet, receiver: Some(earlier) });
            if arrival.passes_the_last_acl() {
                self.acl(earlier.site, earlier.subnet, Direction::In, &packet.source);
            }
        }
    }

    /// The source's own rules come first on the path, but what they match depends on the route.
    fn check_source(&mut self, first_step: usize, source: &Node, target: &Counterpart) {
        let verdict = self.groups(source, Direction::Out, target);
        self.path.steps.insert(first_step, verdict.step);
    }

    fn connect_to_outside(&mut self, source: &Node<'a>, target: &Outsider) {
        if self.reach_reserved_service(source, &target.address) {
            return;
        }
        let first_step = self.path.steps.len();
        let outbound = self.go_out(source, target.address.clone(), None);
        self.check_source(first_step, source, &outside_counterpart(target, &outbound.arrival));
        if self.reply().is_none() {
            return;
        }

        self.begin(Leg::Reply);
        let sender = outbound.last_sender();
        if matches!(outbound.arrival, Arrival::Internet(id) if id.starts_with("igw-")) {
            self.steer_from_internet(sender);
        }
        self.acl(sender.site, sender.subnet, Direction::In, &target.address);
        self.come_back(&outbound);
    }

    fn connect_nodes(
        &mut self,
        source: &Node<'a>,
        target: &Node<'a>,
        client: Option<&Counterpart>,
    ) -> Option<Received> {
        let first_step = self.path.steps.len();
        // A load balancer is reached at its public addresses, but connects from its private ones.
        let is_from_public = source.addressing == Addressing::Public && !is_balancer(source);
        let is_by_public_address =
            (is_from_public || target.addressing == Addressing::Public) && target.address.family == Family::V4;
        let outbound = if is_by_public_address {
            let destination = self.public_address_of(target)?;
            self.go_out(source, destination, None)
        } else {
            self.go_out(source, target.address.clone(), Some(target))
        };
        let seen_target = outbound.counterpart(target, outbound.destination.clone(), Direction::Out);
        self.check_source(first_step, source, &seen_target);

        let sender = outbound.last_sender();
        let is_through_internet = matches!(outbound.arrival, Arrival::Internet(_));
        let seen_address = if is_through_internet {
            self.enter_from_internet(target);
            self.public_address_of(sender)?
        } else if is_by_public_address {
            // The request never got out, so nobody knows which address it would have come from.
            return None;
        } else {
            sender.address.clone()
        };
        let mut seen_source = outbound.counterpart(source, seen_address.clone(), Direction::In);
        if let Some(client) = client {
            seen_source = behind_balancer(client, seen_source);
        }
        let received = self.receive(target, seen_source, &outbound.arrival);
        if self.reply().is_none() {
            return Some(received);
        }

        self.begin(Leg::Reply);
        let first_reply_step = self.path.steps.len();
        let packet = Packet { source: target.address.clone(), destination: seen_address };
        let way_back = if client.is_some() {
            self.return_through_balancer(target, &received.client.address, &outbound.arrival)
        } else {
            let receiver = if is_by_public_address { None } else { Some(sender) };
            self.send(&Trip { sender: target, packet: &packet, receiver })
        };
        self.check_symmetry(&outbound.arrival, &way_back, sender);
        if way_back.passes_the_last_acl() {
            self.acl(sender.site, sender.subnet, Direction::In, &outbound.destination);
        }
        if matches!(outbound.arrival, Arrival::Lost) {
            self.doubt_refusals_from(first_reply_step);
        }
        self.come_back(&outbound);
        Some(received)
    }

    /// Adds a step if the node has none, or none that sgtui knows.
    fn public_address_of(&mut self, node: &Node) -> Option<Address> {
        let address = node.public_address();
        if address.is_some() {
            return address;
        }
        let lack = format!("{} has no public address", node.name);
        if node.has_public_address() != Some(false) {
            self.lose_at(node.name.clone(), "sgtui does not know its public address");
        } else if !self.path.steps.iter().any(|step| step.reason == lack) {
            self.drop_at("internet gateway", lack);
        }
        None
    }

    /// AWS itself takes the reply to the load balancer, although it is addressed to the client.
    fn return_through_balancer(&mut self, target: &Node<'a>, client: &Address, way_there: &Arrival) -> Arrival<'a> {
        if !way_there.passes_the_last_acl() {
            return Arrival::Delivered(Crossing::SameSubnet);
        }
        self.acl(target.site, target.subnet, Direction::Out, client);
        Arrival::Delivered(Crossing::SameVpc)
    }

    fn check_symmetry(&mut self, there: &Arrival, back: &Arrival, sender: &Node<'a>) {
        match (there, back) {
            (Arrival::Internet(gateway), Arrival::Internet(_)) if gateway.starts_with("igw-") => {
                self.steer_from_internet(sender);
            }
            (Arrival::Internet(_), Arrival::Delivered(_) | Arrival::Service)
            | (Arrival::Delivered(_), Arrival::Internet(_) | Arrival::Service) => {
                self.lose_at("routes", "one direction goes through the internet, and the other does not");
            }
            _ => {}
        }
    }

    /// The target's network ACL and groups.
    fn receive(&mut self, target: &Node<'a>, client: Counterpart, way: &Arrival) -> Received {
        let first_step = self.path.steps.len();
        if way.passes_the_last_acl() {
            self.acl(target.site, target.subnet, Direction::In, &client.address);
        }
        let verdict = self.groups(target, Direction::In, &client);
        let groups_step = self.path.steps.len();
        self.path.steps.push(verdict.step.clone());
        if matches!(way, Arrival::Lost) {
            self.doubt_refusals_from(first_step);
            if verdict.is_closed {
                self.path.steps[groups_step] = verdict.step;
            }
        }
        self.check_accepts_connections(target);
        Received { client, admitting: verdict.admitting }
    }

    fn check_accepts_connections(&mut self, target: &Node) {
        if target.is_function() {
            self.path.missing_rules.clear();
            self.drop_at(
                target.name.clone(),
                "a Lambda function accepts no connections. It is invoked through AWS's API",
            );
        }
        let Some(interface) = target.interface() else { return };
        if ["nat_gateway", "natGateway", "transit_gateway"].contains(&interface.kind.as_str()) {
            self.drop_at(target.name.clone(), "it only passes traffic on, and accepts no connections");
        }
        let Some(id) = interface.endpoint_id() else { return };
        let checkpoint = format!("endpoint {id}");
        match target.site.topology().endpoints.items().find(|endpoint| endpoint.id == id) {
            None => self.hop(Reachability::Unknown, checkpoint, "sgtui could not read where it leads"),
            Some(endpoint) if endpoint.state != "available" => {
                self.hop(Reachability::No, checkpoint, format!("its state is {}", endpoint.state));
            }
            Some(endpoint) if endpoint.leads_to_a_customer() => {
                let reason = format!("it leads to {}, whose load balancer sgtui cannot see", endpoint.service);
                self.hop(Reachability::Unknown, checkpoint, reason);
            }
            Some(endpoint) => {
                self.pass(checkpoint, format!("it leads to {}", endpoint.service));
                self.path.notes.push("The endpoint's policy is not checked.".to_owned());
            }
        }
    }

    /// Only the way back tells how a request from outside would come, so that is followed first.
    fn connect_from_outside(&mut self, source: &Outsider, target: &Node<'a>) -> Received {
        let first_step = self.path.steps.len();
        self.begin(Leg::Reply);
        let packet = Packet { source: target.address.clone(), destination: source.address.clone() };
        let way_back = self.send(&Trip { sender: target, packet: &packet, receiver: None });
        if matches!(way_back, Arrival::Service) {
            self.lose_at("routes", "the reply goes to a gateway endpoint, and not back to the internet");
        }
        let reply_steps = self.path.steps.split_off(first_step);
        let has_reply = self.reply().is_some();

        self.begin(Leg::Request);
        let may_come_privately = matches!(way_back, Arrival::Lost) && !source.is_the_internet();
        let comes_from_internet = !may_come_privately && source.address.is_public();
        if comes_from_internet {
            self.enter_from_internet(target);
        } else if !has_reply {
            self.lose_at("routes", format!("sgtui cannot see how traffic from {} comes in", source.address));
        }
        let way_there = if may_come_privately { Arrival::Lost } else { Arrival::Unrouted };
        let received = self.receive(target, outside_counterpart(source, &way_back), &way_there);
        // It is private on purpose, and nothing is missing from it.
        if comes_from_internet && target.has_public_address() == Some(false) {
            self.path.missing_parts.clear();
            self.path.missing_rules.clear();
        }
        if has_reply {
            self.path.steps.extend(reply_steps);
        } else if !target.site.topology().route_tables.is_read() {
            self.lose_at("routes", "sgtui could not read them");
        }
        received
    }
}

/// A network load balancer keeps the client's address, and yet a rule that names the balancer's group admits the packet.
fn behind_balancer(client: &Counterpart, balancer: Counterpart) -> Counterpart {
    let has_group = balancer.peer.as_ref().is_some_and(|peer| peer.group().is_some());
    let clients_range = client.peer.clone().filter(|peer| peer.group().is_none());
    Counterpart {
        address: client.address.clone(),
        groups: balancer.groups,
        references: References::Doubtful(client.groups.clone()),
        peer: if has_group { balancer.peer } else { clients_range },
        account: balancer.account,
    }
}
