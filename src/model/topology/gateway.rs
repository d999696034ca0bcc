//! The ways out of a VPC, apart from transit gateways.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::name_or_id;
use crate::model::{AccountId, VpcId, as_text};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InternetGateway {
    pub id: String,
    /// `None` if it is detached.
    pub vpc: Option<VpcId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NatGateway {
    pub id: String,
    pub name: Option<String>,
    pub vpc: VpcId,
    /// A regional NAT gateway has none.
    pub subnet: Option<String>,
    pub state: String,
    /// Each private address, with the public address that it goes out as. A private NAT gateway has no public one.
    pub addresses: Vec<(Option<IpAddr>, Option<IpAddr>)>,
    /// Only a regional NAT gateway has a table of its own.
    pub route_table: Option<String>,
    /// A proxy is attached, which filters what goes out.
    pub is_inspected: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peering {
    pub id: String,
    pub state: String,
    pub sides: [PeeringSide; 2],
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeeringSide {
    pub vpc: VpcId,
    pub owner: Option<AccountId>,
    pub region: Option<String>,
    #[serde(with = "as_text::list")]
    pub cidrs: Vec<IpNet>,
}

/// A VPC endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub id: String,
    pub service: String,
    /// In lower case.
    pub state: String,
}

/// What VPC Block Public Access blocks. The stricter is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BlockMode {
    Off,
    /// Everything but the connections that leave through a NAT gateway or an egress-only gateway.
    Ingress,
    Bidirectional,
}

/// An exclusion from Block Public Access.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exclusion {
    /// The ID of a VPC or a subnet.
    pub resource: String,
    pub still_blocked: BlockMode,
}

impl NatGateway {
    pub fn label(&self) -> String {
        format!("NAT gateway {}", name_or_id(self.name.as_ref(), &self.id))
    }
}

impl Peering {
    pub fn other_side(&self, own: &VpcId) -> Option<&PeeringSide> {
        match &self.sides {
            [near, far] | [far, near] if near.vpc == *own => Some(far),
            _ => None,
        }
    }
}

impl Endpoint {
    /// Whether it leads to a service that an AWS customer runs, behind a load balancer of their own.
    pub fn leads_to_a_customer(&self) -> bool {
        self.service.is_empty() || self.service.contains(".vpce.")
    }
}
