//! VPC peering. It joins two VPCs, and carries nothing that comes from or goes to a third place.

use super::routing::{Position, Trip};
use super::tracer::{Arrival, Crossing, Tracer};
use crate::model::Known;
use crate::model::topology::PeeringSide;

impl<'a> Tracer<'a> {
    pub fn cross_peering(&mut self, id: &str, at: Position<'a>, trip: &Trip<'_, 'a>) -> Arrival<'a> {
        let checkpoint = format!("peering connection {id}");
        let own_vpc = &at.table.vpc;
        let listed = self.network.topologies().flat_map(|topology| topology.peerings.items());
        let mut copies = listed.filter(|peering| peering.id == id);
        let Some((peering, far)) = copies.find_map(|own| Some((own, own.other_side(own_vpc)?))) else {
            return match &at.site.topology().peerings {
                Known::Read(_) if !at.site.is_shared(own_vpc) => self.drop_at(checkpoint, "it does not exist"),
                _ => self.lose_at(checkpoint, "sgtui could not read it"),
            };
        };
        match peering.state.as_str() {
            "active" => {}
            "pending-acceptance" => {
                let accepter = self.network.vpc_label(&peering.sides[1].vpc);
                return self.drop_at(checkpoint, format!("the owner of {accepter} has not accepted it yet"));
            }
            state => return self.drop_at(checkpoint, format!("its state is {state}")),
        }

        let far_label = self.network.vpc_label(&far.vpc);
        let far_site = self.network.site_of_vpc(&far.vpc);
        let far_cidrs = far_site.and_then(|site| site.vpc(&far.vpc)).map_or(&far.cidrs, |vpc| &vpc.cidrs);
        let destination = &trip.packet.destination;
        if !far_cidrs.is_empty() && !destination.is_in_any(far_cidrs) {
            let reason = format!("it leads only to {far_label}, which does not have {destination}");
            return self.drop_at(checkpoint, reason);
        }
        let source = &trip.packet.source;
        let is_from_elsewhere = at.site.vpc(own_vpc).is_some_and(|vpc| !source.is_in_any(&vpc.cidrs));
        if at.crossed != Crossing::SameVpc || is_from_elsewhere {
            return self
                .drop_at(checkpoint, format!("it does not carry traffic from {source}, which is outside both VPCs"));
        }
        let is_receivers = trip.receiver.is_some_and(|receiver| receiver.vpc == Some(&far.vpc));
        if far_site.is_none() && !is_receivers {
            return self
                .lose_at(checkpoint, format!("it leads to {far_label}{}, which sgtui has not read", whereabouts(far)));
        }

        self.pass(checkpoint, format!("it leads to {far_label}"));
        let [requester, accepter] = &peering.sides;
        let is_one_region =
            requester.region.as_ref().zip(accepter.region.as_ref()).is_none_or(|(one, other)| one == other);
        let crossed = if is_one_region { Crossing::Peering } else { Crossing::PeeringToAnotherRegion };
        self.deliver(&far.vpc, crossed, trip)
    }
}

fn whereabouts(side: &PeeringSide) -> String {
    let mut text = String::new();
    if let Some(owner) = &side.owner {
        text += &format!(" of account {owner}");
    }
    if let Some(region) = &side.region {
        text += &format!(" in {region}");
    }
    text
}
