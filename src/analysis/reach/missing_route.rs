//! Says which route is missing. sgtui does not edit routes, so the words must be enough to add it by hand.

use ipnet::IpNet;

use super::internet::attached_gateway;
use super::lookup::{RouteMatch, best_route};
use super::path::Leg;
use super::routing::{Position, Trip, table_label};
use super::tracer::{Crossing, Tracer};
use crate::model::topology::{RouteTable, RouteTarget};
use crate::model::{Family, VpcId};

fn label_with_id(table: &RouteTable) -> String {
    let label = table_label(table);
    if label.ends_with(&table.id) { label } else { format!("{label} ({})", table.id) }
}

impl<'a> Tracer<'a> {
    /// The packet has found no route at `at`, or only a default route that cannot take it to its destination.
    pub fn suggest_route(&mut self, at: Position<'a>, trip: &Trip<'_, 'a>) {
        let advice = match self.range_of_receiver(trip) {
            Some((vpc, range)) => self.route_to_vpc(vpc, range, at, trip),
            None if trip.packet.destination.is_public() => Some(self.route_to_internet(at, trip)),
            None => None,
        };
        self.path.missing_parts.extend(advice);
    }

    pub fn suggest_transit_route(&mut self, table: &str, gateway: &str, trip: &Trip<'_, 'a>) {
        let Some((vpc, range)) = self.range_of_receiver(trip) else { return };
        let mut attachments = self.network.attachments();
        let advice = match attachments.find(|own| own.gateway == gateway && own.resource == vpc.as_str() && own.is_up())
        {
            Some(attachment) => format!("Missing in {table}: a route for {range} to attachment {}", attachment.id),
            None => format!("Missing in {table}: a route for {range} that leads to {}", self.network.vpc_label(vpc)),
        };
        self.path.missing_parts.push(advice);
    }

    fn range_of_receiver(&self, trip: &Trip<'_, 'a>) -> Option<(&'a VpcId, IpNet)> {
        let receiver = trip.receiver?;
        let vpc = receiver.vpc?;
        let ip = trip.packet.destination.ip();
        let range = receiver.site.vpc(vpc)?.cidrs.iter().find(|net| net.contains(&ip))?;
        Some((vpc, *range))
    }

    fn route_to_vpc(&self, far: &VpcId, range: IpNet, at: Position<'a>, trip: &Trip<'_, 'a>) -> Option<String> {
        // After a NAT gateway, it is the first table that should have sent the packet elsewhere.
        let table = if at.crossed == Crossing::SameVpc { self.first_table? } else { at.table };
        let near = &table.vpc;
        let Some(link) = self.link_between(near, far) else {
            // The way back lacks the same link, and must say so in the same words.
            let [one, other] = [near.min(far), near.max(far)].map(|vpc| self.network.vpc_label(vpc));
            return Some(format!("Missing: a peering connection or a transit gateway between {one} and {other}"));
        };
        let present = best_route(&table.routes, &trip.packet.destination, at.site.snapshot);
        if matches!(present, RouteMatch::Found(route, _) if route.target == link) {
            return None;
        }
        Some(format!("Missing in {}: a route for {range} to {link}", label_with_id(table)))
    }

    fn link_between(&self, near: &VpcId, far: &VpcId) -> Option<RouteTarget> {
        for peering in self.network.topologies().flat_map(|topology| topology.peerings.items()) {
            let is_alive = ["active", "pending-acceptance", "provisioning"].contains(&peering.state.as_str());
            if is_alive && peering.other_side(near).is_some_and(|side| side.vpc == *far) {
                return Some(RouteTarget::Peering(peering.id.clone()));
            }
        }
        let gateways_of = |vpc: &VpcId| -> Vec<&String> {
            let attached = self.network.attachments().filter(|own| own.resource == vpc.as_str() && own.is_up());
            attached.map(|attachment| &attachment.gateway).collect()
        };
        let own = gateways_of(near);
        let others = gateways_of(far);
        if others.is_empty() {
            return None;
        }
        // Two gateways may be peered, so one at each end is worth naming too.
        let gateway = own.iter().find(|gateway| others.contains(gateway)).or(own.first())?;
        Some(RouteTarget::TransitGateway((*gateway).clone()))
    }

    fn route_to_internet(&self, at: Position<'a>, trip: &Trip<'_, 'a>) -> String {
        let family = trip.packet.destination.family;
        let gateways = at.site.topology().internet_gateways.get();
        let internet_gateway = match gateways.and_then(|all| attached_gateway(all, &at.table.vpc)) {
            Some(id) => format!("internet gateway {id}"),
            None => "an internet gateway".to_owned(),
        };
        let target = match family {
            _ if self.leg == Leg::Reply => internet_gateway,
            Family::V6 => "an egress-only gateway".to_owned(),
            Family::V4 if trip.sender.has_public_address() == Some(true) => internet_gateway,
            Family::V4 => "a NAT gateway".to_owned(),
        };
        let everything = if family == Family::V4 { "0.0.0.0/0" } else { "::/0" };
        format!("Missing in {}: a route for {everything} to {target}", label_with_id(at.table))
    }
}
