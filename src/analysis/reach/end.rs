//! Turns what the user named (address, group, interface or instance) into the places it stands for.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpNet, Ipv4Net, Ipv4Subnets, Ipv6Net};

use crate::model::text::{equals_ignoring_case, suggestion};
use crate::model::{
    Family, Group, GroupId, Interface, Peer, PeerSpec, Problem, Snapshot, is_interface_or_instance_id, refuse,
};

/// Somewhere that packets come from or go to.
#[derive(Default)]
pub struct NetworkLocation {
    pub label: String,
    pub nets: Vec<IpNet>,
    /// The place is somewhere within `nets`, rather than all of them.
    pub address_is_a_guess: bool,
    pub groups: Vec<GroupId>,
    pub subnet: Option<String>,
    /// The interface's own, if it has one.
    public_address: Option<IpAddr>,
    /// `nets` are public addresses, which no reference to a group matches.
    pub is_public: bool,
}

/// Where the address of a NAT gateway can be.
fn public_space() -> Vec<IpNet> {
    let between_private_blocks = [
        (Ipv4Addr::UNSPECIFIED, Ipv4Addr::new(9, 255, 255, 255)),
        (Ipv4Addr::new(11, 0, 0, 0), Ipv4Addr::new(172, 15, 255, 255)),
        (Ipv4Addr::new(172, 32, 0, 0), Ipv4Addr::new(192, 167, 255, 255)),
        (Ipv4Addr::new(192, 169, 0, 0), Ipv4Addr::BROADCAST),
    ];
    let subnets = between_private_blocks.into_iter().flat_map(|(first, last)| Ipv4Subnets::new(first, last, 0));
    subnets.map(IpNet::V4).collect()
}

impl NetworkLocation {
    fn of_interface(interface: &Interface, address: IpNet, snapshot: &Snapshot) -> Self {
        let name = snapshot.instance_name(interface).unwrap_or(interface.id.as_str());
        Self {
            label: format!("{name} ({})", address.addr()),
            nets: vec![address],
            address_is_a_guess: false,
            groups: interface.groups.clone(),
            subnet: interface.subnet.clone(),
            public_address: interface.public_addresses.first().copied(),
            is_public: false,
        }
    }

    /// Whether a bare address could belong to a member of `group` that was not read.
    pub fn may_be_in(&self, group: &GroupId, snapshot: &Snapshot) -> bool {
        let could_be_inside = |net: &IpNet| match snapshot.group(group).and_then(|group| snapshot.vpc_of(group)) {
            Some(vpc) => vpc.cidrs.iter().any(|cidr| cidr.contains(net) || net.contains(cidr)),
            None => match net {
                IpNet::V4(net) => net.addr().is_private(),
                IpNet::V6(_) => true,
            },
        };
        let members_are_known = snapshot.group(group).is_some() && snapshot.interfaces.is_read();
        self.groups.is_empty() && !members_are_known && self.nets.iter().any(could_be_inside)
    }
}

/// The source or the target of a question.
pub struct ReachEndpoint {
    pub label: String,
    pub places: Vec<NetworkLocation>,
    /// Where a missing rule for this end would go.
    pub group: Option<GroupId>,
    /// How a rule at the other end would name this one, if it can.
    pub peer: Option<Peer>,
    pub notes: Vec<String>,
}

impl ReachEndpoint {
    pub fn is_ipv6_address(word: &str) -> bool {
        PeerSpec::parse_net(word).is_ok_and(|net| Family::of(&net) == Family::V6)
    }

    pub fn find(word: &str, family: Family, snapshot: &Snapshot) -> Result<Self, Problem> {
        if PeerSpec::looks_like_address(word) {
            return Self::of_address(word, family, snapshot);
        }
        // An instance often has the name of its group, which then stands for both.
        if !snapshot.groups_called(word).is_empty() {
            return Ok(Self::of_group(snapshot.find_group(word)?, family, snapshot));
        }
        let interfaces = snapshot.interfaces_called(word);
        if interfaces.is_empty() {
            return Err(not_found(word, snapshot));
        }

        let label = match snapshot.instance_name(interfaces[0]) {
            Some(name) if !equals_ignoring_case(name, word) => format!("{name} ({word})"),
            _ => word.to_owned(),
        };
        let end = Self::of_interfaces(&label, &interfaces, family, snapshot)?;
        // An address changes when its instance is replaced, and the narrowest of its groups does not.
        let groups = interfaces.iter().flat_map(|interface| &interface.groups);
        let narrowest = groups.min_by_key(|id| snapshot.interfaces_of(id).map(|members| members.len())).cloned();
        Ok(Self { peer: narrowest.clone().map(Peer::Group).or(end.peer), group: narrowest, ..end })
    }

    fn of_address(word: &str, family: Family, snapshot: &Snapshot) -> Result<Self, Problem> {
        let net = PeerSpec::parse_net(word)?;
        if Family::of(&net) != family {
            refuse!("{word} is not an {family} address. Both ends must use the same IP version");
        }
        let is_host = net.prefix_len() == net.max_prefix_len();
        if !is_host {
            return Ok(Self::outside(word, net, snapshot));
        }

        let interfaces = snapshot.all_interfaces();
        let owners: Vec<&Interface> = interfaces.iter().filter(|eni| eni.has_private_address(net.addr())).collect();
        match owners[..] {
            [] => {}
            [owner] => return Self::of_places(word, vec![NetworkLocation::of_interface(owner, net, snapshot)]),
            [first, ..] => refuse!("{word} is in {} VPCs; give an interface ID, such as {}", owners.len(), first.id),
        }

        let Some(owner) = interfaces.iter().find(|eni| eni.public_addresses.contains(&net.addr())) else {
            return Ok(Self::outside(word, net, snapshot));
        };
        let place = NetworkLocation {
            public_address: Some(net.addr()),
            is_public: true,
            ..NetworkLocation::of_interface(owner, net, snapshot)
        };
        let mut end = Self::of_places(word, vec![place])?;
        end.notes.push(format!(
            "{word} is the public address of {}. A rule that names a group matches only private addresses.",
            owner.id
        ));
        Ok(end)
    }

    pub fn is_public(&self) -> bool {
        self.places.iter().any(|place| place.is_public)
    }

    /// As the other end sees it, when the two talk by public addresses.
    pub fn use_public_addresses(&mut self) {
        let inside: Vec<&mut NetworkLocation> =
            self.places.iter_mut().filter(|place| !place.groups.is_empty()).collect();
        match &inside[..] {
            [] => {}
            [only] => self.peer = only.public_address.map(|address| Peer::Net(address.into())),
            _ => self.peer = None,
        }
        if inside.iter().any(|place| place.public_address.is_none()) {
            self.notes.push(format!(
                "{} has no public address, so sgtui assumes that it goes out through a NAT gateway.",
                self.label
            ));
        }
        for place in inside {
            place.nets = match place.public_address {
                Some(address) => vec![address.into()],
                None => public_space(),
            };
            place.is_public = true;
            place.address_is_a_guess = place.public_address.is_none();
        }
    }

    /// Makes one place of those that have the same groups and subnet, and so differ only in address.
    pub fn merge_places(&mut self) {
        let mut alike: BTreeMap<_, NetworkLocation> = BTreeMap::new();
        for place in self.places.drain(..) {
            let merged = alike.entry((place.groups.clone(), place.subnet.clone())).or_insert_with(|| NetworkLocation {
                label: format!("{} and similar interfaces", place.label),
                nets: Vec::new(),
                address_is_a_guess: true,
                groups: place.groups.clone(),
                subnet: place.subnet.clone(),
                ..place
            });
            merged.nets.extend(place.nets);
        }
        self.places = alike.into_values().collect();
    }

    fn outside(word: &str, net: IpNet, snapshot: &Snapshot) -> Self {
        let place = NetworkLocation { label: word.to_owned(), nets: vec![net], ..NetworkLocation::default() };
        let mut notes = Vec::new();
        if !snapshot.interfaces.is_read() {
            notes.push(format!(
                "The network interfaces could not be read, so sgtui assumes that {word} is outside the VPC."
            ));
        }
        Self { label: word.to_owned(), places: vec![place], group: None, peer: Some(Peer::Net(net)), notes }
    }

    fn of_interfaces(
        label: &str,
        interfaces: &[&Interface],
        family: Family,
        snapshot: &Snapshot,
    ) -> Result<Self, Problem> {
        let mut places = Vec::new();
        for interface in interfaces {
            let mut addresses = interface.addresses.iter().copied().map(IpNet::from);
            if let Some(address) = addresses.find(|net| Family::of(net) == family) {
                places.push(NetworkLocation::of_interface(interface, address, snapshot));
            }
        }
        if places.is_empty() {
            refuse!("{label} has no {family} address");
        }
        Self::of_places(label, places)
    }

    fn of_places(label: &str, places: Vec<NetworkLocation>) -> Result<Self, Problem> {
        let Some((first, address)) = places.first().and_then(|first| Some((first, *first.nets.first()?))) else {
            refuse!("{label} has no address")
        };
        let group = first.groups.first().cloned();
        Ok(Self { label: label.to_owned(), places, group, peer: Some(Peer::Net(address)), notes: Vec::new() })
    }

    fn of_group(group: &Group, family: Family, snapshot: &Snapshot) -> Self {
        let members = snapshot.interfaces_of(&group.id);
        let label = snapshot.group_label(&group.id).into_owned();
        let mut notes = Vec::new();
        let places = match Self::of_interfaces(&label, members.as_deref().unwrap_or_default(), family, snapshot) {
            Ok(end) => end.places,
            Err(_) => {
                let why = match members {
                    Some(_) => format!("has no {family} interface"),
                    None => "has unknown interfaces".to_owned(),
                };
                notes.push(format!("{label} {why}, so sgtui checked only the group's rules, and no network ACL."));
                let nets = possible_nets(group, family, snapshot);
                let groups = vec![group.id.clone()];
                vec![NetworkLocation {
                    label: label.clone(),
                    nets,
                    address_is_a_guess: true,
                    groups,
                    ..NetworkLocation::default()
                }]
            }
        };
        Self { label, places, group: Some(group.id.clone()), peer: Some(Peer::Group(group.id.clone())), notes }
    }
}

/// Where a member of the group may be: in its VPC, or anywhere if the VPC's ranges are unknown.
fn possible_nets(group: &Group, family: Family, snapshot: &Snapshot) -> Vec<IpNet> {
    let vpc_nets = snapshot.vpc_of(group).into_iter().flat_map(|vpc| &vpc.cidrs);
    let nets: Vec<IpNet> = vpc_nets.filter(|net| Family::of(net) == family).copied().collect();
    if !nets.is_empty() {
        return nets;
    }
    match family {
        Family::V4 => vec![Ipv4Net::default().into()],
        Family::V6 => vec![Ipv6Net::default().into()],
    }
}

fn not_found(word: &str, snapshot: &Snapshot) -> Problem {
    if is_interface_or_instance_id(word) {
        let caveat = if snapshot.interfaces.is_read() { "" } else { ", but the network interfaces could not be read" };
        return Problem::new(format!("{word} was not found{caveat}"));
    }
    let groups = snapshot.groups().map(|group| group.name.as_str());
    let instances = snapshot.all_interfaces().iter().filter_map(|eni| snapshot.instance_name(eni));
    let hint = suggestion(word, groups.chain(instances));
    let caveat = if snapshot.instance_names.is_read() { "" } else { " (the names of instances are unknown)" };
    Problem::new(format!("there is no group or instance {word}{caveat}{hint}"))
}
