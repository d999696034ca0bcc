//! Transit gateways. The one table that is associated with the incoming attachment decides where a packet goes.

use super::lookup::{self, RouteMatch, best_route};
use super::network::{Network, SiteNetwork};
use super::routing::{MOST_HOPS, Position, Routed, Trip};
use super::tracer::{Arrival, Crossing, Tracer, TransitCrossing};
use crate::model::topology::{RouteState, Subnet, TransitAttachment, TransitGateway};
use crate::model::{Direction, Family, VpcId};

/// AWS supports no references to groups through a transit gateway in this zone.
const ZONE_WITHOUT_REFERENCES: &str = "use1-az3";

impl<'a> Network<'a> {
    /// Only its owner sees its name.
    fn transit_gateway(&self, id: &str) -> Option<&'a TransitGateway> {
        let all = self.topologies().flat_map(|topology| topology.transit_gateways.items());
        all.filter(|gateway| gateway.id == id).max_by_key(|gateway| gateway.name.is_some())
    }

    fn transit_label(&self, id: &str) -> String {
        format!("transit gateway {}", self.transit_gateway(id).map_or(id, TransitGateway::label))
    }

    /// The site that owns the gateway, which alone can read its route tables.
    fn owner_of_transit(&self, id: &str) -> Option<&SiteNetwork<'a>> {
        self.sites.iter().find(|site| {
            let mut gateways = site.topology().transit_gateways.items();
            gateways.any(|gateway| gateway.id == id && !site.is_foreign(gateway.owner.as_ref()))
        })
    }

    pub fn attachments(&self) -> impl Iterator<Item = &'a TransitAttachment> {
        self.topologies().flat_map(|topology| topology.transit_attachments.items())
    }

    /// A deleted attachment stays listed for a while, and the gateway's owner sees more of one than other accounts do.
    fn find_attachment(&self, is_it: impl Fn(&TransitAttachment) -> bool) -> Option<&'a TransitAttachment> {
        let found = self.attachments().filter(|attachment| is_it(attachment));
        found.max_by_key(|attachment| (attachment.is_up(), attachment.route_table.is_some()))
    }
}

impl<'a> Tracer<'a> {
    pub fn cross_transit_gateway(&mut self, id: &str, at: Position<'a>, trip: &Trip<'_, 'a>) -> Routed<'a> {
        self.try_to_cross(id, at, trip).map_or_else(Routed::Arrived, Routed::Onward)
    }

    /// The error is where the packet ends instead.
    fn try_to_cross(&mut self, id: &str, at: Position<'a>, trip: &Trip<'_, 'a>) -> Result<Position<'a>, Arrival<'a>> {
        let first = self.enter_attachment(id, at, trip)?;
        let mut incoming = first;
        for _ in 0..MOST_HOPS {
            let outgoing = self.route_in_transit(incoming, trip)?;
            self.check_is_up(outgoing, trip)?;
            match outgoing.kind.as_str() {
                "vpc" => return self.leave_attachment(first, outgoing, at),
                "peering" | "tgw-peering" => incoming = self.other_end_of(outgoing)?,
                kind => {
                    let reason =
                        format!("it leads to {} {}, which sgtui cannot see into", noun_of(kind), outgoing.resource);
                    return Err(self.lose_at(attachment_label(outgoing), reason));
                }
            }
        }
        Err(self.drop_at(self.network.transit_label(id), "the routes send the packet round in a circle"))
    }

    fn check_is_up(&mut self, attachment: &TransitAttachment, trip: &Trip) -> Result<(), Arrival<'a>> {
        if !attachment.is_up() {
            return Err(self.drop_at(attachment_label(attachment), format!("its state is {}", attachment.state)));
        }
        if attachment.kind == "vpc" && trip.packet.destination.family == Family::V6 && !attachment.supports_ipv6 {
            return Err(self.drop_at(attachment_label(attachment), "its IPv6 support is turned off"));
        }
        Ok(())
    }

    fn enter_attachment(
        &mut self,
        gateway: &str,
        at: Position<'a>,
        trip: &Trip<'_, 'a>,
    ) -> Result<&'a TransitAttachment, Arrival<'a>> {
        let vpc = &at.table.vpc;
        let label = self.network.transit_label(gateway);
        let Some(attachment) =
            self.network.find_attachment(|own| own.gateway == gateway && own.resource == vpc.as_str())
        else {
            if at.site.topology().transit_attachments.is_read() && !at.site.is_shared(vpc) {
                return Err(self.drop_at(label, format!("{} is not attached to it", self.network.vpc_label(vpc))));
            }
            return Err(self.lose_at(label, "sgtui could not read its attachments"));
        };
        self.check_is_up(attachment, trip)?;

        let checkpoint = attachment_label(attachment);
        let owner = self.network.site_of_vpc(vpc).unwrap_or(at.site);
        let subnets = subnets_of(attachment, owner);
        let (Some(own), Some(subnets)) = (at.subnet, subnets) else {
            return Err(self.lose_at(checkpoint, "sgtui does not know in which zones it has subnets"));
        };
        let Some(entry) = subnets.into_iter().find(|subnet| subnet.zone == own.zone) else {
            self.path.missing_parts.push(format!("Missing in {checkpoint}: a subnet in the zone {}", own.zone));
            return Err(
                self.drop_at(checkpoint, format!("it has no subnet in {}, the zone of {}", own.zone, own.label()))
            );
        };
        // AWS checks these rules even if the sender is in the attachment's own subnet.
        self.acl(owner, Some(&entry.id), Direction::In, &trip.packet.source);
        Ok(attachment)
    }

    fn route_in_transit(
        &mut self,
        incoming: &'a TransitAttachment,
        trip: &Trip<'_, 'a>,
    ) -> Result<&'a TransitAttachment, Arrival<'a>> {
        let label = self.network.transit_label(&incoming.gateway);
        let Some(owner) = self.network.owner_of_transit(&incoming.gateway) else {
            let reason = match self.network.transit_gateway(&incoming.gateway).and_then(|own| own.owner.as_ref()) {
                Some(account) => format!("only its owner, account {account}, can read its routes"),
                None => "sgtui could not read it".to_owned(),
            };
            return Err(self.lose_at(label, reason));
        };
        let Some(table) = &incoming.route_table else {
            if !owner.topology().transit_attachments.is_read() {
                return Err(self.lose_at(label, "sgtui could not read its attachments"));
            }
            self.path.missing_parts.push(format!("Missing in {label}: a route table associated with {}", incoming.id));
            return Err(self.drop_at(label, format!("{} is associated with no route table", incoming.id)));
        };

        let checkpoint = format!("{label}, table {table}");
        let Some(routes) = owner.topology().transit_routes.get(table).and_then(|routes| routes.get()) else {
            return Err(self.lose_at(checkpoint, "sgtui could not read its routes"));
        };
        let destination = &trip.packet.destination;
        let (route, net) = match best_route(routes, destination, owner.snapshot) {
            RouteMatch::Found(route, net) => (route, net),
            RouteMatch::Unknown(why) => return Err(self.lose_at(checkpoint, why)),
            RouteMatch::Missing => {
                self.suggest_transit_route(&checkpoint, &incoming.gateway, trip);
                return Err(self.drop_at(checkpoint, format!("it has no route to {}", destination.label())));
            }
        };

        let range = lookup::describe(&route.destination, net, owner.snapshot);
        if route.state == RouteState::Blackhole {
            return Err(self.drop_at(checkpoint, format!("its route for {range} is a blackhole")));
        }
        let chosen = if route.state == RouteState::Active { self.choices.pick(&route.attachments) } else { None };
        let is_chosen = |own: &TransitAttachment| Some(&own.id) == chosen && own.gateway == incoming.gateway;
        let Some(outgoing) = self.network.find_attachment(is_chosen) else {
            return Err(self.lose_at(checkpoint, format!("sgtui cannot tell where its route for {range} leads")));
        };
        let leads_to = match outgoing.kind.as_str() {
            "vpc" => self.network.vpc_label(&VpcId::new(&outgoing.resource)),
            _ => outgoing.id.clone(),
        };
        self.pass(checkpoint, format!("{range} goes to {leads_to}"));
        Ok(outgoing)
    }

    fn other_end_of(&mut self, near: &TransitAttachment) -> Result<&'a TransitAttachment, Arrival<'a>> {
        let far = self.network.find_attachment(|own| own.id == near.id && own.gateway != near.gateway);
        far.ok_or_else(|| {
            let reason = format!("it leads to transit gateway {}, which sgtui has not read", near.resource);
            self.lose_at(attachment_label(near), reason)
        })
    }

    /// The packet comes out in its own zone if it can, and else in any.
    fn leave_attachment(
        &mut self,
        first: &TransitAttachment,
        last: &'a TransitAttachment,
        from: Position<'a>,
    ) -> Result<Position<'a>, Arrival<'a>> {
        let checkpoint = attachment_label(last);
        let vpc = VpcId::new(&last.resource);
        let Some(site) = self.network.site_of_vpc(&vpc) else {
            let account = last.resource_owner.as_ref().map(|owner| format!(" of account {owner}")).unwrap_or_default();
            return Err(self.lose_at(checkpoint, format!("it leads to VPC {vpc}{account}, which sgtui has not read")));
        };
        let mut subnets = subnets_of(last, site).unwrap_or_default();
        let is_in_own_zone = |subnet: &&Subnet| from.subnet.is_some_and(|own| own.zone == subnet.zone);
        if subnets.iter().any(is_in_own_zone) {
            subnets.retain(is_in_own_zone);
        }
        let subnet = self.choices.pick(&subnets).copied();
        let Some(table) = subnet.and_then(|subnet| site.table_of(subnet)) else {
            return Err(self.lose_at(checkpoint, "sgtui could not read the routes of its subnets"));
        };

        let is_in_a_zone_without =
            [from.subnet, subnet].into_iter().flatten().any(|own| own.zone == ZONE_WITHOUT_REFERENCES);
        let supports_references = first.gateway == last.gateway
            && self.network.transit_gateway(&first.gateway).is_some_and(|gateway| gateway.supports_references)
            && first.supports_references
            && last.supports_references
            && from.crossed == Crossing::SameVpc
            && !is_in_a_zone_without;
        let crossed = Crossing::Transit(TransitCrossing { supports_references, ends_in_subnet: false });
        Ok(Position { site, table, subnet, crossed })
    }
}

/// `None` unless all of them are known.
fn subnets_of<'a>(attachment: &TransitAttachment, site: &SiteNetwork<'a>) -> Option<Vec<&'a Subnet>> {
    if attachment.subnets.is_empty() {
        return None;
    }
    attachment.subnets.iter().map(|id| site.subnet(id)).collect()
}

fn attachment_label(attachment: &TransitAttachment) -> String {
    format!("attachment {}", attachment.id)
}

fn noun_of(kind: &str) -> &str {
    match kind {
        "vpn" => "the VPN",
        "direct-connect-gateway" => "the Direct Connect gateway",
        "network-function" => "the firewall",
        other => other,
    }
}
