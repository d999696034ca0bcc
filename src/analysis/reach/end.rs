//! Turns what the user named (address, group, interface or instance) into the places it stands for.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpNet, Ipv4Net, Ipv4Subnets, Ipv6Net};

use crate::model::text::{equals_ignoring_case, suggestion};
use crate::model::{Family, Group, GroupId, Interface, Peer, PeerSpec, Problem, Snapshot, refuse};

/// Somewhere that packets come from or go to.
#[derive(Default)]
pub struct Place {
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
    let private: [[u8; 4]; 3] = [[10, 0, 0, 0], [172, 16, 0, 0], [192, 168, 0, 0]];
    let starts = [[0, 0, 0, 0], [11, 0, 0, 0], [172, 32, 0, 0], [192, 169, 0, 0]].map(Ipv4Addr::from);
    let ends =
        private.map(|start| Ipv4Addr::from(u32::from_be_bytes(start) - 1)).into_iter().chain([Ipv4Addr::BROADCAST]);
    starts.into_iter().zip(ends).flat_map(|(start, end)| Ipv4Subnets::new(start, end, 0)).map(IpNet::V4).collect()
}

impl Place {
    fn of_interface(interface: &Interface, address: IpNet, snapshot: &Snapshot) -> Self {
        Self {
            label: format!(
                "{} ({})",
                snapshot.instance_name(interface).unwrap_or(interface.id.as_str()),
                address.addr()
            ),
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
            None => !matches!(net, IpNet::V4(net) if !net.addr().is_private()),
        };
        let members_are_known = snapshot.group(group).is_some() && snapshot.interfaces.is_read();
        self.groups.is_empty() && !members_are_known && self.nets.iter().any(could_be_inside)
    }
}

pub struct End {
    pub label: String,
    pub places: Vec<Place>,
    /// Where a missing rule for this end would go.
    pub group: Option<GroupId>,
    /// How a rule at the other end would name this one, if it can.
    pub peer: Option<Peer>,
    pub notes: Vec<String>,
}

impl End {
    pub fn is_ipv6_address(word: &str) -> bool {
        PeerSpec::parse_net(word).is_ok_and(|net| Family::of(&net) == Family::V6)
    }

    pub fn find(word: &str, family: Family, snapshot: &Snapshot) -> Result<Self, Problem> {
        let interfaces = || snapshot.all_interfaces().iter();
        if PeerSpec::looks_like_address(word) {
            let net = PeerSpec::parse_net(word)?;
            if Family::of(&net) != family {
                refuse!("{word} is not an {family} address, as the rest of the question is");
            }
            let is_host = net.prefix_len() == net.max_prefix_len();
            let owners: Vec<&Interface> =
                interfaces().filter(|interface| is_host && interface.has_private_address(net.addr())).collect();
            let public_owner =
                interfaces().find(|interface| is_host && interface.public_addresses.contains(&net.addr()));
            return match (&owners[..], public_owner) {
                ([owner], _) => Self::of_places(word, vec![Place::of_interface(owner, net, snapshot)]),
                ([], Some(owner)) => {
                    let place = Place {
                        public_address: Some(net.addr()),
                        is_public: true,
                        ..Place::of_interface(owner, net, snapshot)
                    };
                    let mut end = Self::of_places(word, vec![place])?;
                    end.notes.push(format!(
                        "{word} is the public address of {}, and a group as a peer matches only private ones.",
                        owner.id
                    ));
                    Ok(end)
                }
                ([], None) => Ok(Self::outside(word, net, snapshot)),
                (several, _) => {
                    refuse!("{word} is in {} VPCs; give an interface ID, such as {}", several.len(), several[0].id)
                }
            };
        }
        // An instance often has the name of its group, which then stands for both.
        let named = if snapshot.groups_called(word).is_empty() { snapshot.interfaces_called(word) } else { Vec::new() };
        if let Some(first) = named.first() {
            // An address changes when its instance is replaced, and the narrowest of its groups does not.
            let groups = named.iter().flat_map(|interface| &interface.groups);
            let narrowest = groups.min_by_key(|id| snapshot.interfaces_of(id).map(|members| members.len())).cloned();
            let name = snapshot.instance_name(first).filter(|name| !equals_ignoring_case(name, word));
            let label = name.map_or(word.to_owned(), |name| format!("{name} ({word})"));
            let end = Self::of_interfaces(&label, &named, family, snapshot)?;
            return Ok(Self { peer: narrowest.clone().map(Peer::Group).or(end.peer), group: narrowest, ..end });
        }
        if (word.starts_with("eni-") || word.starts_with("i-")) && snapshot.groups_called(word).is_empty() {
            refuse!(
                "{word} was not found{}",
                if !snapshot.interfaces.is_read() { ": interfaces are unknown" } else { "" }
            );
        }
        match snapshot.find_group(word) {
            Err(_) if snapshot.groups_called(word).is_empty() => {
                let groups = snapshot.groups().map(|group| group.name.as_str());
                let hint = suggestion(word, groups.chain(interfaces().filter_map(|eni| snapshot.instance_name(eni))));
                let doubt =
                    if snapshot.instance_names.is_read() { "" } else { " (the names of instances are unknown)" };
                refuse!("there is no group or instance {word}{doubt}{hint}")
            }
            found => Self::of_group(found?, family, snapshot),
        }
    }

    pub fn is_public(&self) -> bool {
        self.places.iter().any(|place| place.is_public)
    }

    /// As the other end sees it, when the two talk by public addresses.
    pub fn go_public(&mut self) {
        let inside: Vec<&mut Place> = self.places.iter_mut().filter(|place| !place.groups.is_empty()).collect();
        if let [first, ..] = &inside[..] {
            self.peer = first.public_address.filter(|_| inside.len() == 1).map(|address| Peer::Net(address.into()));
        }
        if inside.iter().any(|place| place.public_address.is_none()) {
            self.notes.push(format!("{} has no public address, so that of some NAT gateway is assumed.", self.label));
        }
        for place in inside {
            place.nets = place.public_address.map_or_else(public_space, |address| vec![address.into()]);
            place.is_public = true;
            place.address_is_a_guess = place.public_address.is_none();
        }
    }

    /// Makes one place of those that have the same groups and subnet, and so differ only in address.
    pub fn merge_places(&mut self) {
        let mut alike: BTreeMap<_, Place> = BTreeMap::new();
        for place in self.places.drain(..) {
            let merged = alike.entry((place.groups.clone(), place.subnet.clone())).or_insert_with(|| Place {
                label: format!("{} and its like", place.label),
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
        let place = Place { label: word.to_owned(), nets: vec![net], ..Place::default() };
        let notes = (!snapshot.interfaces.is_read())
            .then(|| format!("Interfaces are unknown, so {word} is taken to be outside."));
        Self {
            label: word.to_owned(),
            places: vec![place],
            group: None,
            peer: Some(Peer::Net(net)),
            notes: notes.into_iter().collect(),
        }
    }

    fn of_interfaces(
        label: &str,
        interfaces: &[&Interface],
        family: Family,
        snapshot: &Snapshot,
    ) -> Result<Self, Problem> {
        let place = |interface: &&Interface| {
            let address = interface
                .addresses
                .iter()
                .map(|address| IpNet::from(*address))
                .find(|net| Family::of(net) == family)?;
            Some(Place::of_interface(interface, address, snapshot))
        };
        Self::of_places(label, interfaces.iter().filter_map(place).collect())
            .map_err(|_| Problem::new(format!("{label} has no {family} address")))
    }

    fn of_places(label: &str, places: Vec<Place>) -> Result<Self, Problem> {
        let Some((first, address)) = places.first().and_then(|first| Some((first, *first.nets.first()?))) else {
            refuse!("{label} has no address")
        };
        let group = first.groups.first().cloned();
        Ok(Self { label: label.to_owned(), places, group, peer: Some(Peer::Net(address)), notes: Vec::new() })
    }

    fn of_group(group: &Group, family: Family, snapshot: &Snapshot) -> Result<Self, Problem> {
        let members = snapshot.interfaces_of(&group.id);
        let label = snapshot.group_label(&group.id).into_owned();
        let (places, notes) =
            match Self::of_interfaces(&label, members.as_deref().unwrap_or_default(), family, snapshot) {
                Ok(end) => (end.places, Vec::new()),
                Err(_) => {
                    let vpc_nets = snapshot.vpc_of(group).into_iter().flat_map(|vpc| &vpc.cidrs);
                    let mut nets: Vec<IpNet> = vpc_nets.filter(|net| Family::of(net) == family).copied().collect();
                    if nets.is_empty() {
                        nets.push(if family == Family::V4 {
                            Ipv4Net::default().into()
                        } else {
                            Ipv6Net::default().into()
                        });
                    }
                    let groups = vec![group.id.clone()];
                    let place =
                        Place { label: label.clone(), nets, address_is_a_guess: true, groups, ..Place::default() };
                    let why = if members.is_some() {
                        format!("has no {family} interface")
                    } else {
                        "has unknown interfaces".to_owned()
                    };
                    (
                        vec![place],
                        vec![format!("{label} {why}, so only its own rules were checked, and no ACL of its subnets.")],
                    )
                }
            };
        Ok(Self { label, places, group: Some(group.id.clone()), peer: Some(Peer::Group(group.id.clone())), notes })
    }
}
