//! Load balancers, with their listeners and targets. Snapshots store these as they are, like the topology.

use serde::{Deserialize, Serialize};

use super::{Interface, Known, Ports, Traffic, VpcId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadBalancer {
    pub arn: String,
    pub name: String,
    pub kind: BalancerKind,
    pub is_internet_facing: bool,
    pub vpc: VpcId,
    pub subnets: Vec<String>,
    pub groups: Vec<String>,
    pub listeners: Known<Vec<Listener>>,
    pub target_groups: Known<Vec<TargetGroup>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BalancerKind {
    Application,
    Network,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listener {
    /// As AWS writes it, such as `HTTPS` or `TCP_UDP`.
    pub protocol: String,
    pub port: u16,
    /// The ARNs of the groups that any of its rules forward to. Without one, it only redirects or answers by itself.
    pub target_groups: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetGroup {
    pub arn: String,
    pub name: String,
    pub port: Option<u16>,
    pub keeps_client_address: Known<bool>,
    /// Without cross-zone load balancing, each node of a load balancer uses only the targets in its own zone.
    #[serde(default)]
    pub crosses_zones: Known<bool>,
    pub targets: Known<Vec<Target>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// An instance's ID, an address, or the ARN of a function or a load balancer.
    pub id: String,
    pub port: Option<u16>,
    pub health: TargetHealth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TargetHealth {
    Healthy,
    Unhealthy,
    /// Stopped, draining, or in a zone that the load balancer does not use.
    Unused,
}

impl LoadBalancer {
    /// What the descriptions of its interfaces say, which is their only link to it.
    pub fn interface_description(&self) -> String {
        let (_, path) = self.arn.split_once(":loadbalancer/").unwrap_or_default();
        format!("ELB {path}")
    }

    pub fn has_interface(&self, interface: &Interface) -> bool {
        let path = interface.description.strip_prefix("ELB ");
        interface.instance.is_none() && path.is_some_and(|path| path.contains('/') && self.arn.ends_with(path))
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.target_groups.items().flat_map(|group| group.targets.items())
    }
}

impl Listener {
    /// What it accepts.
    pub fn traffic(&self) -> Vec<Traffic> {
        let port = Ports::one(self.port);
        match self.protocol.as_str() {
            "UDP" | "QUIC" => vec![Traffic::Udp(port)],
            "TCP_UDP" | "TCP_QUIC" => vec![Traffic::Tcp(port), Traffic::Udp(port)],
            _ => vec![Traffic::Tcp(port)],
        }
    }
}
