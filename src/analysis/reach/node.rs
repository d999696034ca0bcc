//! What sends and receives packets.

use std::net::IpAddr;

use ipnet::IpNet;

use super::network::SiteNetwork;
use super::span::Address;
use crate::model::topology::{NatGateway, Subnet};
use crate::model::{Family, GroupId, Interface, LoadBalancer, Peer, VpcId, WorkloadKind};

/// Something in a VPC.
#[derive(Clone)]
pub struct Node<'a> {
    pub site: &'a SiteNetwork<'a>,
    pub name: String,
    pub vpc: Option<&'a VpcId>,
    pub subnet: Option<&'a str>,
    /// Its address in the VPC.
    pub address: Address,
    pub groups: Vec<GroupId>,
    pub kind: NodeKind<'a>,
    pub addressing: Addressing,
    /// Where a missing rule would go, and how a rule at the other end would name this node.
    pub main_group: Option<GroupId>,
    /// The address or range by which the question names it, if it does.
    pub named_range: Option<IpNet>,
    /// The question names a whole load balancer, so a client gets this address from DNS.
    pub is_found_by_dns: bool,
    /// Its inbound rules are taken to allow the traffic.
    pub is_unfiltered: bool,
}

#[derive(Clone, Copy)]
pub enum NodeKind<'a> {
    Interface(&'a Interface),
    /// An interface that does not exist now, such as that of an idle function or of a group without members.
    Future(PublicAddress),
    /// A load balancer whose interfaces are not listed.
    Balancer(&'a LoadBalancer),
    Nat(&'a NatGateway, PublicAddress),
}

/// Which of a node's addresses the question is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    /// The private address of this very node.
    Fixed,
    /// The private address of one of several nodes that come and go, so no rule should name it.
    Changing,
    Public,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PublicAddress {
    None,
    Known(IpAddr),
    Maybe,
}

/// One end of a connection.
#[derive(Clone)]
pub enum Party<'a> {
    Inside(Node<'a>),
    Outside(Outsider),
}

/// An address that no known interface has.
#[derive(Clone)]
pub struct Outsider {
    pub address: Address,
    /// The range that was asked about.
    pub range: IpNet,
}

impl Outsider {
    pub fn is_the_internet(&self) -> bool {
        self.range.prefix_len() == 0
    }
}

impl<'a> Party<'a> {
    pub fn node(&self) -> Option<&Node<'a>> {
        match self {
            Self::Inside(node) => Some(node),
            Self::Outside(_) => None,
        }
    }

    pub fn is_the_internet(&self) -> bool {
        matches!(self, Self::Outside(outsider) if outsider.is_the_internet())
    }

    pub fn label(&self) -> String {
        match self {
            Self::Inside(node) => node.label(),
            Self::Outside(outsider) if outsider.is_the_internet() => "the internet".to_owned(),
            Self::Outside(outsider) => outsider.address.to_string(),
        }
    }
}

impl<'a> Node<'a> {
    pub fn of_interface(site: &'a SiteNetwork<'a>, interface: &'a Interface, address: Address) -> Self {
        Self {
            site,
            name: site.snapshot.holder_of(interface),
            vpc: interface.vpc.as_ref(),
            subnet: interface.subnet.as_deref(),
            address,
            groups: interface.groups.clone(),
            kind: NodeKind::Interface(interface),
            addressing: Addressing::Changing,
            main_group: narrowest_group(&interface.groups, site),
            named_range: None,
            is_found_by_dns: false,
            is_unfiltered: false,
        }
    }

    /// Another interface that is set up like this one.
    pub fn as_interface(&self, interface: &'a Interface, address: Address) -> Self {
        Self {
            name: self.site.snapshot.holder_of(interface),
            address,
            kind: NodeKind::Interface(interface),
            ..self.clone()
        }
    }

    pub fn label(&self) -> String {
        match self.kind {
            NodeKind::Interface(_) => format!("{} ({})", self.name, self.address),
            NodeKind::Future(_) | NodeKind::Balancer(_) | NodeKind::Nat(..) => self.name.clone(),
        }
    }

    pub fn interface(&self) -> Option<&'a Interface> {
        if let NodeKind::Interface(interface) = self.kind { Some(interface) } else { None }
    }

    pub fn is_function(&self) -> bool {
        match self.kind {
            NodeKind::Interface(interface) => WorkloadKind::of(interface) == Some(WorkloadKind::Function),
            // Of what will make an interface, only a function is sure to get no public address.
            NodeKind::Future(public) => public == PublicAddress::None,
            NodeKind::Balancer(_) | NodeKind::Nat(..) => false,
        }
    }

    pub fn known_subnet(&self) -> Option<&'a Subnet> {
        self.site.subnet(self.subnet?)
    }

    pub fn shares_subnet_with(&self, other: &Node) -> bool {
        self.subnet.is_some() && self.subnet == other.subnet && self.vpc == other.vpc
    }

    /// Whether the internet can address it, without saying by which address.
    pub fn has_public_address(&self) -> Option<bool> {
        if self.address.family == Family::V6 {
            return Some(self.address.is_public());
        }
        let public = match self.kind {
            NodeKind::Interface(interface) => return Some(interface.public_address_of(self.address.ip()).is_some()),
            NodeKind::Balancer(balancer) => return Some(balancer.is_internet_facing),
            NodeKind::Future(public) | NodeKind::Nat(_, public) => public,
        };
        (public != PublicAddress::Maybe).then_some(public != PublicAddress::None)
    }

    /// An IPv6 address is the same inside and outside the VPC.
    pub fn public_address(&self) -> Option<Address> {
        match self.kind {
            _ if self.address.family == Family::V6 => Some(self.address.clone()),
            NodeKind::Interface(interface) => interface.public_address_of(self.address.exactly()).map(Address::of),
            NodeKind::Nat(_, PublicAddress::Known(ip)) => Some(Address::of(ip)),
            NodeKind::Nat(..) | NodeKind::Future(_) | NodeKind::Balancer(_) => None,
        }
    }

    /// The public address, for a step that only mentions it.
    pub fn shown_public_address(&self) -> Option<IpAddr> {
        match self.kind {
            NodeKind::Interface(_) if self.address.family == Family::V6 => Some(self.address.ip()),
            NodeKind::Interface(interface) => interface.public_address_of(self.address.ip()),
            NodeKind::Nat(_, PublicAddress::Known(ip)) => Some(ip),
            NodeKind::Nat(..) | NodeKind::Future(_) | NodeKind::Balancer(_) => None,
        }
    }

    /// How a rule should name it where no reference to a group works.
    pub fn as_range(&self) -> Option<Peer> {
        if let Some(range) = self.named_range {
            return Some(Peer::Net(range));
        }
        if self.addressing != Addressing::Changing {
            return Some(Peer::Net(self.address.ip().into()));
        }
        let mut cidrs = self.known_subnet()?.cidrs.iter();
        cidrs.find(|net| Family::of(net) == self.address.family).copied().map(Peer::Net)
    }
}

/// The group with the fewest members, in which a new rule opens the least.
fn narrowest_group(groups: &[GroupId], site: &SiteNetwork) -> Option<GroupId> {
    if let [only] = groups {
        return Some(only.clone());
    }
    let members = |id: &&GroupId| site.snapshot.interfaces.get().and_then(|all| all.count_of(id)).unwrap_or(usize::MAX);
    groups.iter().min_by_key(members).cloned()
}
