//! Transit gateways, their attachments and their routes.

use serde::{Deserialize, Serialize};

use super::{RouteDestination, RouteState, name_or_id};
use crate::model::AccountId;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TransitGateway {
    pub id: String,
    pub name: Option<String>,
    pub owner: Option<AccountId>,
    pub supports_references: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TransitAttachment {
    /// Two peered gateways each have an attachment with the same ID.
    pub id: String,
    pub gateway: String,
    /// EC2's `ResourceType`, such as `vpc`, `vpn` or `peering`.
    pub kind: String,
    /// The ID of what is attached.
    pub resource: String,
    pub resource_owner: Option<AccountId>,
    pub state: String,
    /// The table that routes what comes from this attachment.
    pub route_table: Option<String>,
    /// This and the rest are for a VPC only.
    pub subnets: Vec<String>,
    pub supports_references: bool,
    pub supports_ipv6: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TransitRoute {
    pub destination: RouteDestination,
    /// AWS spreads traffic over them if there are several.
    pub attachments: Vec<String>,
    pub state: RouteState,
    pub is_propagated: bool,
}

impl TransitGateway {
    pub fn label(&self) -> &str {
        name_or_id(self.name.as_ref(), &self.id)
    }
}

impl TransitAttachment {
    /// An attachment keeps carrying traffic while it is being modified.
    pub fn is_up(&self) -> bool {
        ["available", "modifying"].contains(&self.state.as_str())
    }
}
