//! The edge of a VPC: internet gateways, egress-only gateways and Block Public Access.

use std::sync::LazyLock;

use ipnet::IpNet;

use super::lookup::{RouteMatch, best_route};
use super::network::SiteNetwork;
use super::node::{Node, NodeKind};
use super::path::{Leg, Reachability};
use super::routing::{Position, Trip, table_label};
use super::span::Address;
use super::tracer::{Arrival, Crossing, Tracer};
use crate::analysis::ranges::{Interval, IntervalSet};
use crate::model::topology::{BlockMode, InternetGateway, RouteState, RouteTarget, Subnet};
use crate::model::{Family, VpcId};

const BLOCK_PUBLIC_ACCESS: &str = "VPC Block Public Access";

fn parse_all(blocks: &[&str]) -> Vec<IpNet> {
    blocks.iter().filter_map(|block| block.parse().ok()).collect()
}

/// What the internet does not route. The ranges for documentation count as public, so that examples work.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let v4 = ["0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"];
    let more_v4 = ["192.168.0.0/16", "224.0.0.0/3"];
    // All but 2000::/3.
    let v6 = ["::/3", "4000::/2", "8000::/1"];
    parse_all(&[&v4[..], &more_v4, &v6].concat())
});

impl Address {
    pub fn is_public(&self) -> bool {
        !self.is_in_any(&NOT_PUBLIC)
    }
}

/// The addresses of `nets` that the internet routes. They must be of one family.
pub fn public_part(nets: &[IpNet], family: Family) -> Option<IntervalSet> {
    let of_family =
        |nets: &[IpNet]| IntervalSet::of(nets.iter().filter(|net| Family::of(net) == family).map(Interval::of_net));
    of_family(nets)?.without(&of_family(&NOT_PUBLIC)?)
}

/// What Block Public Access blocks in a subnet, or in a whole VPC. `None` if sgtui cannot tell.
fn block_mode(site: &SiteNetwork, vpc: &VpcId, subnet: Option<&Subnet>) -> Option<BlockMode> {
    let topology = site.topology();
    let listed = subnet.and_then(|subnet| subnet.block_mode);
    if subnet.is_some_and(|subnet| site.is_foreign(subnet.owner.as_ref())) {
        // The owner's setting holds, and the owner's exclusions cannot be read.
        return listed.or(topology.block_mode.get().copied()).filter(|mode| *mode == BlockMode::Off);
    }
    let mode = topology.block_mode.get().copied().or(listed)?;
    if mode == BlockMode::Off {
        return Some(mode);
    }
    let applies = |resource: &str| resource == vpc.as_str() || subnet.is_some_and(|subnet| subnet.id == resource);
    let exclusions = topology.exclusions.get()?.iter().filter(|exclusion| applies(&exclusion.resource));
    exclusions.map(|exclusion| exclusion.still_blocked).chain([mode]).min()
}

impl<'a> Tracer<'a> {
    /// `tolerated` is the strictest mode that lets this connection pass.
    fn block_public_access(&mut self, site: &SiteNetwork, vpc: &VpcId, subnet: Option<&Subnet>, tolerated: BlockMode) {
        match block_mode(site, vpc, subnet) {
            Some(mode) if mode <= tolerated => {}
            Some(BlockMode::Bidirectional) => {
                self.drop_at(BLOCK_PUBLIC_ACCESS, "it blocks all traffic with the internet in this subnet");
            }
            Some(_) => {
                let reason =
                    "it lets traffic in this subnet out only through a NAT or egress-only gateway, and none in";
                self.drop_at(BLOCK_PUBLIC_ACCESS, reason);
            }
            None => {
                let reason = "sgtui could not read whether it blocks this subnet";
                self.hop(Reachability::Unknown, BLOCK_PUBLIC_ACCESS, reason);
            }
        }
    }

    /// Refuses what no gateway to the internet carries.
    fn check_may_leave(&mut self, checkpoint: &str, at: Position<'a>, trip: &Trip<'_, 'a>) -> Option<Arrival<'a>> {
        let destination = &trip.packet.destination;
        if !destination.is_public() {
            self.suggest_route(at, trip);
            return Some(
                self.drop_at(checkpoint, format!("it does not carry traffic to {destination}, a private address")),
            );
        }
        if at.crossed != Crossing::SameVpc {
            let reason = "it serves only its own VPC. Traffic from a transit gateway needs a NAT gateway first";
            return Some(self.drop_at(checkpoint, reason));
        }
        None
    }

    pub fn leave_by_internet_gateway(&mut self, id: &'a str, at: Position<'a>, trip: &Trip<'_, 'a>) -> Arrival<'a> {
        let checkpoint = format!("internet gateway {id}");
        if let Some(refusal) = self.check_may_leave(&checkpoint, at, trip) {
            return refusal;
        }
        let vpc = &at.table.vpc;
        let is_attached = |all: &[InternetGateway]| attached_gateway(all, vpc) == Some(id);
        if at.site.topology().internet_gateways.get().is_some_and(|all| !is_attached(all)) {
            return self.drop_at(checkpoint, format!("it is not attached to {}", self.network.vpc_label(vpc)));
        }
        // The request has already been through this gateway.
        if self.leg == Leg::Reply {
            return Arrival::Internet(id);
        }

        let sender = trip.sender;
        self.check_public_address(&checkpoint, sender, "goes out as");
        let tolerated = if matches!(sender.kind, NodeKind::Nat(..)) { BlockMode::Ingress } else { BlockMode::Off };
        self.block_public_access(at.site, vpc, at.subnet, tolerated);
        Arrival::Internet(id)
    }

    pub fn leave_by_egress_only_gateway(&mut self, id: &'a str, at: Position<'a>, trip: &Trip<'_, 'a>) -> Arrival<'a> {
        let checkpoint = format!("egress-only gateway {id}");
        if let Some(refusal) = self.check_may_leave(&checkpoint, at, trip) {
            return refusal;
        }
        if self.leg == Leg::Reply {
            return self.drop_at(checkpoint, "it carries only connections that are opened from inside the VPC");
        }
        self.check_public_address(&checkpoint, trip.sender, "goes out as");
        self.block_public_access(at.site, &at.table.vpc, at.subnet, BlockMode::Ingress);
        Arrival::Internet(id)
    }

    fn check_public_address(&mut self, checkpoint: &str, node: &Node, verb: &str) {
        let name = &node.name;
        match node.has_public_address() {
            Some(true) => match node.shown_public_address() {
                Some(address) => self.pass(checkpoint, format!("{name} {verb} {address}")),
                None => self.pass(checkpoint, format!("{name} has a public address")),
            },
            Some(false) => self.hop(Reachability::No, checkpoint, format!("{name} has no public address")),
            None => {
                let reason = format!("sgtui does not know whether {name} will have a public address");
                self.hop(Reachability::Unknown, checkpoint, reason);
            }
        }
    }

    /// Brings a request from the internet to a node's VPC.
    pub fn enter_from_internet(&mut self, node: &Node<'a>) {
        let gateways = node.site.topology().internet_gateways.get();
        let attached = gateways.zip(node.vpc).map(|(all, vpc)| attached_gateway(all, vpc));
        let checkpoint = match attached {
            Some(Some(id)) => format!("internet gateway {id}"),
            _ => "internet gateway".to_owned(),
        };
        self.check_public_address(&checkpoint, node, "is reached at");
        let Some(vpc) = node.vpc else { return };
        if attached == Some(None) {
            self.drop_at(checkpoint, format!("{} has none", self.network.vpc_label(vpc)));
            return;
        }
        // Without routes, the way back already says what is unknown.
        if node.site.topology().route_tables.is_read() {
            self.block_public_access(node.site, vpc, node.known_subnet(), BlockMode::Off);
            self.steer_from_internet(node);
        }
    }

    /// A table at the internet gateway can send whatever comes in to a firewall.
    pub fn steer_from_internet(&mut self, node: &Node<'a>) {
        let Some(table) = node.vpc.and_then(|vpc| node.site.ingress_table_of(vpc)) else { return };
        match best_route(&table.routes, &node.address, node.site.snapshot) {
            RouteMatch::Missing => {}
            RouteMatch::Found(route, _) if route.target == RouteTarget::Local => {}
            RouteMatch::Found(route, net) if route.state == RouteState::Blackhole => {
                self.drop_at(table_label(table), format!("its route for {net} is a blackhole"));
            }
            RouteMatch::Found(route, net) => {
                let reason = format!("{net} goes to {}, and sgtui cannot see what happens there", route.target);
                self.lose_at(table_label(table), reason);
            }
            RouteMatch::Unknown(why) => {
                self.lose_at(table_label(table), why);
            }
        }
    }
}

pub fn attached_gateway<'a>(gateways: &'a [InternetGateway], vpc: &VpcId) -> Option<&'a str> {
    gateways.iter().find(|gateway| gateway.vpc.as_ref() == Some(vpc)).map(|gateway| gateway.id.as_str())
}
