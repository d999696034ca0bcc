//! The route tables of a VPC.

use std::fmt;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::name_or_id;
use crate::model::{PrefixListId, VpcId, as_text};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RouteTable {
    pub id: String,
    pub name: Option<String>,
    pub vpc: VpcId,
    /// It serves every subnet of its VPC that no other table names.
    pub is_main: bool,
    pub subnets: Vec<String>,
    /// It steers the traffic that comes in through these gateways.
    pub gateways: Vec<String>,
    pub routes: Vec<Route>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub destination: RouteDestination,
    pub target: RouteTarget,
    pub state: RouteState,
    pub is_propagated: bool,
    /// A firewall at the internet gateway inspects what takes this route.
    pub is_inspected: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RouteDestination {
    Range(#[serde(with = "as_text")] IpNet),
    List(PrefixListId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RouteState {
    Active,
    /// The route still matches, and drops the traffic.
    Blackhole,
    Other,
}

/// Where a route leads, by ID.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RouteTarget {
    Local,
    InternetGateway(String),
    EgressOnlyGateway(String),
    NatGateway(String),
    Peering(String),
    TransitGateway(String),
    /// A gateway endpoint, or the endpoint of a Gateway Load Balancer.
    Endpoint(String),
    Other(String),
}

impl RouteTable {
    pub fn label(&self) -> &str {
        name_or_id(self.name.as_ref(), &self.id)
    }
}

impl RouteState {
    pub fn of(word: &str) -> Self {
        match word {
            "active" => Self::Active,
            "blackhole" => Self::Blackhole,
            _ => Self::Other,
        }
    }
}

impl RouteTarget {
    /// An ID starts with the kind of thing that it names.
    pub fn of(id: &str) -> Self {
        let kind = id.split('-').next().unwrap_or_default();
        let id = id.to_owned();
        match kind {
            "local" => Self::Local,
            "igw" => Self::InternetGateway(id),
            "eigw" => Self::EgressOnlyGateway(id),
            "nat" => Self::NatGateway(id),
            "pcx" => Self::Peering(id),
            "tgw" => Self::TransitGateway(id),
            "vpce" => Self::Endpoint(id),
            _ => Self::Other(id),
        }
    }
}

impl fmt::Display for RouteTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, id) = match self {
            Self::Local => return f.write_str("the VPC itself"),
            Self::InternetGateway(id) => ("internet gateway", id),
            Self::EgressOnlyGateway(id) => ("egress-only gateway", id),
            Self::NatGateway(id) => ("NAT gateway", id),
            Self::Peering(id) => ("peering connection", id),
            Self::TransitGateway(id) => ("transit gateway", id),
            Self::Endpoint(id) => ("endpoint", id),
            Self::Other(id) => (kind_of_other(id), id),
        };
        write!(f, "{kind} {id}")
    }
}

fn kind_of_other(id: &str) -> &'static str {
    match id.split('-').next().unwrap_or_default() {
        "vgw" => "virtual private gateway",
        "eni" => "network interface",
        "i" => "instance",
        "lgw" => "local gateway",
        "cagw" => "carrier gateway",
        _ if id.contains(":core-network/") => "Cloud WAN core network",
        _ => "next hop",
    }
}
