//! What carries packets between interfaces: subnets, routes and gateways.
//!
//! sgtui never edits these, and snapshots store them as they are. So a field may be added with a default, but not renamed.

mod gateway;
mod route;
mod transit;

use std::collections::BTreeMap;

pub use gateway::{BlockMode, Endpoint, Exclusion, InternetGateway, NatGateway, Peering, PeeringSide};
use ipnet::IpNet;
pub use route::{Route, RouteDestination, RouteState, RouteTable, RouteTarget};
use serde::{Deserialize, Serialize};
pub use transit::{TransitAttachment, TransitGateway, TransitRoute};

use super::{AccountId, Known, PrefixListId, VpcId, as_text};

/// Each part is read on its own, so one that is denied hides nothing of the others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Topology {
    pub subnets: Known<Vec<Subnet>>,
    pub route_tables: Known<Vec<RouteTable>>,
    pub internet_gateways: Known<Vec<InternetGateway>>,
    pub nat_gateways: Known<Vec<NatGateway>>,
    pub peerings: Known<Vec<Peering>>,
    pub endpoints: Known<Vec<Endpoint>>,
    pub transit_gateways: Known<Vec<TransitGateway>>,
    pub transit_attachments: Known<Vec<TransitAttachment>>,
    /// By the ID of their route table.
    pub transit_routes: BTreeMap<String, Known<Vec<TransitRoute>>>,
    /// The setting of VPC Block Public Access for the account and region.
    pub block_mode: Known<BlockMode>,
    pub exclusions: Known<Vec<Exclusion>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subnet {
    pub id: String,
    pub name: Option<String>,
    pub vpc: VpcId,
    #[serde(with = "as_text::list")]
    pub cidrs: Vec<IpNet>,
    /// The zone's ID where AWS gives one, because a zone's name differs between accounts.
    pub zone: String,
    pub owner: Option<AccountId>,
    /// What the subnet's listing says of Block Public Access. In a shared subnet, that is the owner's setting.
    pub block_mode: Option<BlockMode>,
}

/// A name if there is one, since people know their networks by name.
fn name_or_id<'a>(name: Option<&'a String>, id: &'a str) -> &'a str {
    name.map_or(id, String::as_str)
}

impl Subnet {
    pub fn label(&self) -> &str {
        name_or_id(self.name.as_ref(), &self.id)
    }
}

impl Topology {
    pub fn is_unread(&self) -> bool {
        *self == Self::default()
    }

    /// The prefix lists that routes lead to.
    pub fn routed_lists(&self) -> impl Iterator<Item = &PrefixListId> {
        let in_vpcs = self.route_tables.items().flat_map(|table| &table.routes).map(|route| &route.destination);
        let in_transit = self.transit_routes.values().flat_map(Known::items).map(|route| &route.destination);
        in_vpcs.chain(in_transit).filter_map(|destination| match destination {
            RouteDestination::List(id) => Some(id),
            RouteDestination::Range(_) => None,
        })
    }

    /// Why no path can be followed, if a read failed. Any other part matters only to the paths that cross it.
    pub fn failure(&self) -> Option<&str> {
        self.route_tables.failure().or(self.subnets.failure())
    }
}
