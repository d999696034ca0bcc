//! Turns what the user named into the hosts that it stands for.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::host::{Hosts, Member};
use super::internet::public_part;
use super::network::{Network, SiteNetwork};
use super::node::{Addressing, Node, NodeKind, PublicAddress};
use super::span::Address;
use crate::analysis::ranges::{Interval, IntervalSet};
use crate::model::text::{equals_ignoring_case, suggestion};
use crate::model::{
    Family, Group, GroupId, Interface, Problem, Snapshot, Workload, WorkloadKind, is_interface_or_instance_id, refuse,
};

/// The source or the target of a question.
pub struct End<'a> {
    pub label: String,
    pub hosts: Vec<Hosts<'a>>,
    /// The index of its site. An outside address has none, and a range may have hosts at several.
    pub site: Option<usize>,
    pub certainty: Certainty,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    /// The end is all of its hosts.
    All,
    /// The end is one of its hosts, and nobody knows which.
    OneOf,
}

pub fn everything(family: Family) -> IpNet {
    match family {
        Family::V4 => ipnet::Ipv4Net::default().into(),
        Family::V6 => ipnet::Ipv6Net::default().into(),
    }
}

/// Each interface's primary address, and any other that has a public address of its own.
fn addresses_in_use<'a>(interfaces: &[&'a Interface], family: Family) -> Vec<Member<'a>> {
    let mut members = Vec::new();
    for interface in interfaces {
        members.extend(interface.address_in(family).map(|primary| (*interface, primary.into())));
        if family == Family::V4 {
            members.extend(interface.secondary_public_addresses.keys().map(|private| (*interface, (*private).into())));
        }
    }
    members
}

/// The interfaces that have a public address in the range, and those addresses.
fn public_members<'a>(range: IpNet, site: &'a SiteNetwork<'a>) -> (Vec<Member<'a>>, Vec<Interval>) {
    let mut members = Vec::new();
    let mut addresses = Vec::new();
    for interface in site.snapshot.all_interfaces() {
        for public in interface.public_addresses.iter().filter(|public| range.contains(*public)) {
            members.extend(interface.private_address_of(*public).map(|private| (interface, private.into())));
            addresses.push(Interval::of_net(&(*public).into()));
        }
    }
    (members, addresses)
}

/// The addresses of every VPC that was read.
fn in_vpcs(network: &Network, family: Family) -> Option<IntervalSet> {
    let cidrs = network.sites.iter().flat_map(|site| site.snapshot.all_vpcs()).flat_map(|vpc| &vpc.cidrs);
    IntervalSet::of(cidrs.filter(|net| Family::of(net) == family).map(Interval::of_net))
}

pub fn beyond_vpcs(addresses: IntervalSet, network: &Network, family: Family) -> Option<IntervalSet> {
    match in_vpcs(network, family) {
        Some(own) => addresses.without(&own),
        None => Some(addresses),
    }
}

impl<'a> End<'a> {
    fn new(label: impl Into<String>, hosts: Vec<Hosts<'a>>, site: Option<&SiteNetwork>) -> Self {
        let site = site.map(|site| site.index);
        Self { label: label.into(), hosts, site, certainty: Certainty::All, notes: Vec::new() }
    }

    pub fn is_outside(&self) -> bool {
        self.hosts.iter().all(Hosts::is_outside)
    }

    pub fn internet(network: &Network, family: Family) -> Self {
        let range = everything(family);
        let addresses = public_part(&[range], family).and_then(|public| beyond_vpcs(public, network, family));
        Self::new("the internet", addresses.into_iter().map(|set| Hosts::outside(range, set)).collect(), None)
    }

    pub fn outside(label: &str, range: IpNet) -> Self {
        Self::new(label, vec![Hosts::outside(range, IntervalSet::One(Interval::of_net(&range)))], None)
    }

    /// The interfaces in a range, and the part of it that is in no VPC. An address that nothing has cannot connect, so
    /// it counts only if the whole range is empty.
    pub fn of_range(label: &str, range: IpNet, network: &'a Network<'a>) -> Self {
        let mut hosts = Vec::new();
        let mut own_public = Vec::new();
        // A range takes in the members of many groups, and a fix must not open them all.
        let is_one_address = range.prefix_len() == range.max_prefix_len();
        let name_by_range = |node: &mut Node| {
            node.named_range = Some(range);
            if !is_one_address {
                node.main_group = None;
            }
        };
        for site in &network.sites {
            let mut members = Vec::new();
            for interface in site.snapshot.all_interfaces() {
                for own in interface.private_nets() {
                    members.extend(range.contains(&own).then_some((interface, own)));
                    members.extend((own.contains(&range) && own != range).then_some((interface, range)));
                }
            }
            hosts.extend(Hosts::of_members(site, members, name_by_range));

            let (members, addresses) = public_members(range, site);
            own_public.extend(addresses);
            hosts.extend(Hosts::of_members(site, members, |node| {
                name_by_range(node);
                node.addressing = Addressing::Public;
            }));
        }
        if hosts.is_empty() {
            return Self::outside(label, range);
        }
        let mut beyond = beyond_vpcs(IntervalSet::One(Interval::of_net(&range)), network, Family::of(&range));
        if let Some(own_public) = IntervalSet::of(own_public.into_iter()) {
            beyond = beyond.and_then(|addresses| addresses.without(&own_public));
        }
        hosts.extend(beyond.map(|addresses| Hosts::outside(range, addresses)));
        Self::new(label, hosts, None)
    }

    /// `None` if no interface at the site has the address.
    pub fn of_address(ip: IpAddr, site: &'a SiteNetwork<'a>) -> Result<Option<Self>, Problem> {
        let label = ip.to_string();
        match site.interfaces_with(ip)[..] {
            [] => {}
            [holder] => {
                let hosts =
                    Hosts::of_members(site, vec![(holder, ip.into())], |node| node.named_range = Some(ip.into()));
                return Ok(Some(Self::new(label, hosts, Some(site))));
            }
            ref holders => {
                refuse!("{ip} is in {} VPCs; give an interface ID, such as {}", holders.len(), holders[0].id)
            }
        }

        let mut interfaces = site.snapshot.all_interfaces().iter();
        let Some((holder, private)) = interfaces.find_map(|own| Some((own, own.private_address_of(ip)?))) else {
            return Ok(None);
        };
        let hosts =
            Hosts::of_members(site, vec![(holder, private.into())], |node| node.addressing = Addressing::Public);
        let mut end = Self::new(label, hosts, Some(site));
        end.notes.push(format!("{ip} is the public address of {}.", site.snapshot.holder_of(holder)));
        Ok(Some(end))
    }

    /// `None` if nothing at the site has the name. A group goes first, since an instance often has the name of its group.
    pub fn named(word: &str, family: Family, site: &'a SiteNetwork<'a>) -> Result<Option<Self>, Problem> {
        let snapshot = site.snapshot;
        let workloads = snapshot.workloads_called(word);
        let interfaces = snapshot.interfaces_with_own_name(word);
        let (mut end, others) = if !snapshot.groups_called(word).is_empty() {
            (Self::of_group(snapshot.find_group(word)?, family, site)?, &workloads[..])
        } else if !interfaces.is_empty() {
            (Self::of_instances(word, &interfaces, family, site)?, &workloads[..])
        } else if let [workload, others @ ..] = &workloads[..] {
            (Self::of_workload(*workload, family, site)?, others)
        } else {
            return Ok(None);
        };
        // Functions and ECS services are read only for a name that nothing else has.
        for other in others.iter().filter(|other| other.kind <= WorkloadKind::Database) {
            let noun = other.kind.noun();
            end.notes
                .push(format!("A {noun} is called {word} too. To ask about it, write {}{word}.", other.kind.prefix()));
        }
        Ok(Some(end))
    }

    fn of_interfaces(
        label: String,
        interfaces: &[&'a Interface],
        family: Family,
        site: &'a SiteNetwork<'a>,
        adjust: impl Fn(&mut Node),
    ) -> Result<Self, Problem> {
        let hosts = Hosts::of_members(site, addresses_in_use(interfaces, family), adjust);
        if hosts.is_empty() {
            refuse!("{label} has no {family} address");
        }
        Ok(Self::new(label, hosts, Some(site)))
    }

    fn of_instances(
        word: &str,
        interfaces: &[&'a Interface],
        family: Family,
        site: &'a SiteNetwork<'a>,
    ) -> Result<Self, Problem> {
        let label = match site.snapshot.instance_name(interfaces[0]) {
            Some(name) if !equals_ignoring_case(name, word) => format!("{name} ({word})"),
            _ => word.to_owned(),
        };
        let addressing = if interfaces.len() == 1 { Addressing::Fixed } else { Addressing::Changing };
        Self::of_interfaces(label, interfaces, family, site, |node| node.addressing = addressing)
    }

    fn of_group(group: &'a Group, family: Family, site: &'a SiteNetwork<'a>) -> Result<Self, Problem> {
        let snapshot = site.snapshot;
        let label = snapshot.group_label(&group.id).into_owned();
        let members = snapshot.interfaces_of(&group.id);
        if let Some(members) = members.as_deref().filter(|members| !members.is_empty()) {
            return Self::of_interfaces(label, members, family, site, |node| {
                node.main_group = Some(group.id.clone());
                node.is_found_by_dns = true;
            });
        }

        let balancer =
            snapshot.all_balancers().iter().find(|balancer| balancer.groups.iter().any(|id| id == group.id.as_str()));
        if let Some(balancer) = balancer {
            let workload = Workload { kind: WorkloadKind::LoadBalancer, name: &balancer.name };
            return Self::of_workload(workload, family, site);
        }
        let node = Node {
            vpc: group.vpc.as_ref(),
            ..future_node(format!("a member of {label}"), vec![group.id.clone()], PublicAddress::Maybe, family, site)
        };
        let mut end = Self::new(&label, Vec::new(), Some(site));
        end.certainty = Certainty::OneOf;
        if members.is_some() {
            end.notes.push(format!("{label} has no interfaces, so the answer is for a future member, in any subnet."));
            let subnets = group.vpc.iter().flat_map(|vpc| site.subnets_of(vpc));
            end.hosts.extend(subnets.filter_map(|subnet| in_subnet(&node, &subnet.id)));
        } else {
            end.notes.push(format!("sgtui could not read the interfaces of {label}."));
        }
        if end.hosts.is_empty() {
            let cidrs = snapshot.vpc_of(group).map_or(&[][..], |vpc| &vpc.cidrs);
            let somewhere = Hosts::anywhere_in(cidrs, node.clone());
            end.hosts.extend(somewhere.or_else(|| Hosts::anywhere_in(&[everything(family)], node)));
        }
        Ok(end)
    }

    fn of_workload(workload: Workload<'a>, family: Family, site: &'a SiteNetwork<'a>) -> Result<Self, Problem> {
        let snapshot = site.snapshot;
        let is_it = |name: &str| workload.kind == WorkloadKind::LoadBalancer && name == workload.name;
        let balancer = snapshot.all_balancers().iter().find(|balancer| is_it(&balancer.name));
        // The DNS name of an internet-facing balancer has its public addresses, even inside its own VPC.
        let is_public = balancer.is_some_and(|balancer| balancer.is_internet_facing);
        let addressing = if is_public { Addressing::Public } else { Addressing::Changing };

        let interfaces = snapshot.interfaces_of_workload(workload);
        let mut end = if interfaces.is_empty() {
            let kind = balancer.map_or(NodeKind::Future(public_address_of(workload.kind)), NodeKind::Balancer);
            Self::of_placements(workload, kind, addressing, family, site)?
        } else {
            let adjust = |node: &mut Node| {
                node.addressing = addressing;
                node.is_found_by_dns = true;
            };
            Self::of_interfaces(workload.to_string(), &interfaces, family, site, adjust)?
        };
        let is_called = |name: &str| workload.kind == WorkloadKind::Database && name == workload.name;
        let databases = snapshot.all_databases().iter().filter(|db| db.names().any(is_called));
        for port in databases.filter_map(|database| database.port).collect::<BTreeSet<_>>() {
            end.notes.push(format!("The database {} listens on port {port}.", workload.name));
        }
        Ok(end)
    }

    /// A workload without interfaces will make them in its subnets.
    fn of_placements(
        workload: Workload<'a>,
        kind: NodeKind<'a>,
        addressing: Addressing,
        family: Family,
        site: &'a SiteNetwork<'a>,
    ) -> Result<Self, Problem> {
        let mut end = Self::new(workload.to_string(), Vec::new(), Some(site));
        end.certainty = Certainty::OneOf;
        for placement in site.snapshot.placements().into_iter().filter(|own| own.workload == workload) {
            let node = future_node(workload.to_string(), placement.groups, PublicAddress::None, family, site);
            let node = Node { kind, addressing, is_found_by_dns: true, ..node };
            end.hosts.extend(placement.subnets.iter().filter_map(|subnet| in_subnet(&node, subnet)));
        }
        if end.hosts.is_empty() {
            refuse!("the {workload} has no interface now, and sgtui knows no {family} range of its subnets");
        }
        Ok(end)
    }
}

/// Lambda never gives its interfaces a public address.
fn public_address_of(kind: WorkloadKind) -> PublicAddress {
    if kind == WorkloadKind::Function { PublicAddress::None } else { PublicAddress::Maybe }
}

fn future_node<'a>(
    name: String,
    groups: Vec<GroupId>,
    public: PublicAddress,
    family: Family,
    site: &'a SiteNetwork<'a>,
) -> Node<'a> {
    let nowhere: IpAddr =
        if family == Family::V4 { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    Node {
        site,
        name,
        vpc: None,
        subnet: None,
        address: Address::of(nowhere),
        main_group: groups.first().cloned(),
        groups,
        kind: NodeKind::Future(public),
        addressing: Addressing::Changing,
        named_range: None,
        is_found_by_dns: false,
        is_unfiltered: false,
    }
}

fn in_subnet<'a>(node: &Node<'a>, id: &str) -> Option<Hosts<'a>> {
    let subnet = node.site.subnet(id)?;
    Hosts::anywhere_in(&subnet.cidrs, Node { vpc: Some(&subnet.vpc), subnet: Some(&subnet.id), ..node.clone() })
}

pub fn not_found(word: &str, snapshots: &[&Snapshot]) -> Problem {
    let lacks = |is_read: fn(&Snapshot) -> bool| snapshots.iter().any(|snapshot| !is_read(snapshot));
    if is_interface_or_instance_id(word) {
        let is_unread = lacks(|snapshot| snapshot.interfaces.is_read());
        let caveat = if is_unread { ", but the network interfaces could not be read" } else { "" };
        return Problem::new(format!("{word} was not found{caveat}"));
    }
    let mut names = BTreeSet::new();
    for snapshot in snapshots {
        names.extend(snapshot.groups().map(|group| group.name.as_str()));
        names.extend(snapshot.all_interfaces().iter().flat_map(|interface| snapshot.names_of(interface)));
        names.extend(snapshot.placements().into_iter().map(|placement| placement.workload.name));
    }
    let hint = suggestion(word, names);
    let caveat =
        if lacks(|snapshot| snapshot.instance_names.is_read()) { " (the names of instances are unknown)" } else { "" };
    Problem::new(format!("there is no group, instance, load balancer, database or service {word}{caveat}{hint}"))
}
