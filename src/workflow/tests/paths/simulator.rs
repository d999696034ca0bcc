//! Carries single TCP packets through the stand-in's data, as AWS would. It shares no code with the product.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::demo::{FakeAttachment, FakeInterface, FakeRegion, FakeRoute, FakeSubnet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Connects,
    Fails,
    /// It met something whose behaviour the network does not say.
    Unknowable,
}

#[derive(Clone, Copy)]
struct Packet {
    source: IpAddr,
    destination: IpAddr,
    port: u16,
}

#[derive(Clone, Copy)]
enum Place<'a> {
    Internet,
    Host(&'a FakeInterface),
    /// Leaving a NAT gateway's subnet, with its public address.
    Nat(&'a FakeSubnet, Option<IpAddr>),
}

enum Hop<'a> {
    Arrived(Place<'a>),
    Onward(Place<'a>),
}

/// One connection, with all that the network remembers of it.
pub struct Connection<'a> {
    region: &'a FakeRegion,
    is_reply: bool,
    /// The address that each NAT gateway replaced.
    translations: Vec<IpAddr>,
    crossed_internet: bool,
    /// For each transit gateway on the way: whether references to groups work through it.
    transits: Vec<bool>,
    /// The client's address, if a balancer keeps it, and the client's groups.
    kept_client: Option<(IpAddr, Vec<String>)>,
    /// How the target saw the request.
    pub seen_client: Option<(IpAddr, Vec<String>)>,
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn contains(range: &str, address: IpAddr) -> bool {
    range.parse::<IpNet>().is_ok_and(|net| net.contains(&address))
}

fn is_private(address: IpAddr) -> bool {
    contains("10.0.0.0/8", address)
}

fn require(holds: bool) -> Result<(), Fate> {
    if holds { Ok(()) } else { Err(Fate::Fails) }
}

fn has_address(host: &FakeInterface, address: IpAddr) -> bool {
    ip(&host.address) == address || host.ipv6.as_deref().map(ip) == Some(address)
}

fn longest<'r>(routes: impl Iterator<Item = &'r FakeRoute>, address: IpAddr) -> Option<&'r FakeRoute> {
    let matching = routes.filter(|route| contains(&route.to, address));
    matching.max_by_key(|route| route.to.parse::<IpNet>().unwrap().prefix_len())
}

impl<'a> Connection<'a> {
    pub fn new(region: &'a FakeRegion, kept_client: Option<(IpAddr, Vec<String>)>) -> Self {
        Self {
            region,
            is_reply: false,
            translations: Vec::new(),
            crossed_internet: false,
            transits: Vec::new(),
            kept_client,
            seen_client: None,
        }
    }

    pub fn open(&mut self, source: IpAddr, destination: IpAddr, port: u16, client_port: u16) -> Fate {
        self.try_to_open(Packet { source, destination, port }, client_port).err().unwrap_or(Fate::Connects)
    }

    fn try_to_open(&mut self, sent: Packet, client_port: u16) -> Result<(), Fate> {
        let client = self.region.interfaces.iter().find(|host| has_address(host, sent.source));
        let start = client.map_or(Place::Internet, Place::Host);
        let mut request = sent;
        let end = self.carry(start, &mut request)?;
        let server = if let Place::Host(host) = end { Some(host) } else { None };

        let is_direct = !self.crossed_internet && self.translations.is_empty();
        let groups_of = |host: Option<&FakeInterface>, counts: bool| {
            host.filter(|_| counts).map(|host| host.groups.clone()).unwrap_or_default()
        };
        if let Some(client) = client {
            let named = groups_of(server, is_direct && self.transits.is_empty());
            require(self.groups_allow(client, true, sent.destination, &named, sent.port))?;
        }
        if let Some(server) = server {
            let named = groups_of(client, is_direct && matches!(self.transits[..], [] | [true]));
            let (address, clients_groups) = self.kept_client.clone().unwrap_or((request.source, Vec::new()));
            if !self.groups_allow(server, false, address, &named, sent.port) {
                let might = self.groups_allow(server, false, address, &clients_groups, sent.port);
                return Err(if might { Fate::Unknowable } else { Fate::Fails });
            }
            self.seen_client = Some((address, named));
        }

        self.is_reply = true;
        let went_by_internet = std::mem::take(&mut self.crossed_internet);
        let mut reply = Packet { source: request.destination, destination: request.source, port: client_port };
        if let (Some((address, _)), Some(server), Some(balancer)) = (&self.kept_client, server, client) {
            // AWS takes the reply to the balancer, whatever the routes say.
            if server.subnet != balancer.subnet {
                self.acl(&server.subnet, true, *address, client_port)?;
                self.acl(&balancer.subnet, false, reply.source, client_port)?;
            }
            return Ok(());
        }
        self.carry(end, &mut reply)?;
        if went_by_internet != self.crossed_internet {
            return Err(Fate::Unknowable);
        }
        require(reply.destination == sent.source && reply.source == sent.destination)
    }

    fn groups_allow(
        &self,
        host: &FakeInterface,
        egress: bool,
        peer: IpAddr,
        peers_groups: &[String],
        port: u16,
    ) -> bool {
        let mut rules = host.groups.iter().flat_map(|id| &self.region.groups[id].rules);
        host.groups.is_empty()
            || rules.any(|rule| {
                let has_port = rule.protocol == "-1" || (rule.from..=rule.to).contains(&port.into());
                rule.egress == egress && has_port && (contains(&rule.peer, peer) || peers_groups.contains(&rule.peer))
            })
    }

    fn acl(&self, subnet: &str, egress: bool, peer: IpAddr, port: u16) -> Result<(), Fate> {
        let acl = self.region.acls.iter().find(|acl| acl.subnets.iter().any(|own| own == subnet)).unwrap();
        let matching = acl.entries.iter().filter(|entry| {
            entry.egress == egress
                && contains(&entry.cidr, peer)
                && entry.ports.is_none_or(|(from, to)| (from..=to).contains(&port.into()))
        });
        require(matching.min_by_key(|entry| entry.number).is_some_and(|entry| entry.action == "allow"))
    }

    fn subnet(&self, id: &str) -> &'a FakeSubnet {
        self.region.routing.subnet(id).unwrap()
    }

    fn is_in_vpc(&self, id: &str, address: IpAddr) -> bool {
        let vpc = self.region.vpcs.iter().find(|vpc| vpc.id == id).unwrap();
        contains(&vpc.cidr, address) || contains(vpc.ipv6.as_ref().unwrap(), address)
    }

    fn carry(&mut self, mut place: Place<'a>, packet: &mut Packet) -> Result<Place<'a>, Fate> {
        for _ in 0..12 {
            let hop = match place {
                Place::Internet => self.come_in(packet)?,
                Place::Host(host) => {
                    let public = if packet.source.is_ipv6() {
                        Some(packet.source)
                    } else {
                        host.public_address.as_deref().map(ip)
                    };
                    self.leave(self.subnet(&host.subnet), public, false, packet)?
                }
                Place::Nat(subnet, public) => self.leave(subnet, public, true, packet)?,
            };
            match hop {
                Hop::Arrived(end) => return Ok(end),
                Hop::Onward(next) => place = next,
            }
        }
        Err(Fate::Fails)
    }

    /// 0 blocks nothing, 1 all but NAT and egress-only gateways, and 2 everything.
    fn blocking(&self, subnet: &FakeSubnet) -> u8 {
        let routing = &self.region.routing;
        let level = match routing.block_mode.as_deref() {
            None => 0,
            Some("block-ingress") => 1,
            Some(_) => 2,
        };
        match routing.exclusions.iter().find(|(id, _)| *id == subnet.id || *id == subnet.vpc) {
            Some((_, allowed)) if allowed == "allow-egress" => level.min(1),
            Some(_) => 0,
            None => level,
        }
    }

    fn has_internet_gateway(&self, vpc: &str) -> bool {
        self.region.routing.internet_gateways.iter().any(|(_, own)| own == vpc)
    }

    fn come_in(&mut self, packet: &mut Packet) -> Result<Hop<'a>, Fate> {
        self.crossed_internet = true;
        let hosts = self.region.interfaces.iter().map(|host| (&host.subnet, &host.address, &host.public_address));
        let gateways =
            self.region.routing.nat_gateways.iter().map(|nat| (&nat.subnet, &nat.address, &nat.public_address));
        let mapped = hosts.chain(gateways).find(|(.., public)| public.as_deref().map(ip) == Some(packet.destination));
        let by_ipv6 =
            self.region.interfaces.iter().find(|host| host.ipv6.as_deref().map(ip) == Some(packet.destination));
        let subnet = match (mapped, by_ipv6) {
            (Some((subnet, private, _)), _) => {
                packet.destination = ip(private);
                self.subnet(subnet)
            }
            (None, Some(host)) => self.subnet(&host.subnet),
            (None, None) => return Ok(Hop::Arrived(Place::Internet)),
        };
        require(self.is_reply || (self.has_internet_gateway(&subnet.vpc) && self.blocking(subnet) == 0))?;
        self.deliver(None, packet)
    }

    /// `from` is the subnet that the packet is in already, if it is in the right VPC.
    fn deliver(&mut self, from: Option<&FakeSubnet>, packet: &mut Packet) -> Result<Hop<'a>, Fate> {
        let enter = |this: &Self, subnet: &str, source: IpAddr| {
            if from.is_some_and(|own| own.id == subnet) { Ok(()) } else { this.acl(subnet, false, source, packet.port) }
        };
        if let Some(host) = self.region.interfaces.iter().find(|host| has_address(host, packet.destination)) {
            enter(self, &host.subnet, self.kept_client.as_ref().map_or(packet.source, |(address, _)| *address))?;
            return Ok(Hop::Arrived(Place::Host(host)));
        }
        let gateway = self.region.routing.nat_gateways.iter().find(|nat| ip(&nat.address) == packet.destination);
        let gateway = gateway.filter(|_| self.is_reply).ok_or(Fate::Fails)?;
        enter(self, &gateway.subnet, packet.source)?;
        packet.destination = self.translations.pop().ok_or(Fate::Fails)?;
        Ok(Hop::Onward(Place::Nat(self.subnet(&gateway.subnet), None)))
    }

    fn leave(
        &mut self,
        home: &'a FakeSubnet,
        public: Option<IpAddr>,
        is_nat: bool,
        packet: &mut Packet,
    ) -> Result<Hop<'a>, Fate> {
        let is_in = |subnet: &FakeSubnet, address| {
            contains(&subnet.cidr, address) || contains(subnet.ipv6.as_ref().unwrap(), address)
        };
        if is_in(home, packet.destination) {
            return self.deliver(Some(home), packet);
        }
        self.acl(&home.id, true, packet.destination, packet.port)?;

        let mut subnet = home;
        for crossings in 0..8 {
            let is_home = crossings == 0;
            let tables = || self.region.routing.route_tables.iter().filter(|table| table.vpc == subnet.vpc);
            let table = tables()
                .find(|table| table.serves.contains(&subnet.id))
                .or(tables().find(|table| table.serves.is_empty()));
            let is_local = self.is_in_vpc(&subnet.vpc, packet.destination);
            let route = longest(table.unwrap().routes.iter(), packet.destination)
                .filter(|route| !is_local || route.to.ends_with("/24"));
            let leave_attachments_subnet = |this: &Self| {
                if is_home { Ok(()) } else { this.acl(&subnet.id, true, packet.destination, packet.port) }
            };
            let Some(route) = route else {
                require(is_local)?;
                if !is_in(subnet, packet.destination) {
                    leave_attachments_subnet(self)?;
                }
                return self.deliver(Some(subnet), packet);
            };
            require(!route.is_blackhole)?;

            match route.via.split('-').next().unwrap() {
                "tgw" => subnet = self.cross_transit(subnet, packet)?,
                "nat" => {
                    leave_attachments_subnet(self)?;
                    return self.translate(&route.via, subnet, packet);
                }
                "pcx" => {
                    let peering = self.region.routing.peerings.iter().find(|peering| peering.id == route.via).unwrap();
                    require(peering.state.is_none() && is_home && self.is_in_vpc(&subnet.vpc, packet.source))?;
                    let vpcs = peering.sides.each_ref().map(|(vpc, ..)| vpc);
                    require(
                        vpcs.contains(&&subnet.vpc)
                            && !is_local
                            && vpcs.iter().any(|vpc| self.is_in_vpc(vpc, packet.destination)),
                    )?;
                    return self.deliver(None, packet);
                }
                kind @ ("igw" | "eigw") => {
                    require(is_home && !is_private(packet.destination))?;
                    require(if kind == "igw" { self.has_internet_gateway(&subnet.vpc) } else { !self.is_reply })?;
                    require(self.is_reply || self.blocking(subnet) <= u8::from(is_nat || kind == "eigw"))?;
                    packet.source = public.ok_or(Fate::Fails)?;
                    return Ok(Hop::Onward(Place::Internet));
                }
                _ => return Err(Fate::Unknowable),
            }
        }
        Err(Fate::Fails)
    }

    fn translate(&mut self, id: &str, from: &FakeSubnet, packet: &mut Packet) -> Result<Hop<'a>, Fate> {
        let gateway = self.region.routing.nat_gateways.iter().find(|nat| nat.id == id).unwrap();
        require(!self.is_reply && gateway.state.is_none() && gateway.subnet != from.id)?;
        self.acl(&gateway.subnet, false, packet.source, packet.port)?;
        self.translations.push(packet.source);
        packet.source = ip(&gateway.address);
        Ok(Hop::Onward(Place::Nat(self.subnet(&gateway.subnet), gateway.public_address.as_deref().map(ip))))
    }

    fn cross_transit(&mut self, from: &FakeSubnet, packet: &Packet) -> Result<&'a FakeSubnet, Fate> {
        let routing = &self.region.routing;
        let in_zone = |attachment: &'a FakeAttachment| {
            attachment.subnets.iter().map(|id| self.subnet(id)).find(|own| own.zone == from.zone)
        };
        let incoming = routing.attachments.iter().find(|attachment| attachment.resource == from.vpc).unwrap();
        let entry = in_zone(incoming).ok_or(Fate::Fails)?;
        self.acl(&entry.id, false, packet.source, packet.port)?;

        let routes = routing.transit_routes.iter().filter(|(table, _)| Some(table) == incoming.route_table.as_ref());
        let route = longest(routes.map(|(_, route)| route), packet.destination).ok_or(Fate::Fails)?;
        let outgoing = routing.attachments.iter().find(|attachment| attachment.id == route.via).unwrap();
        require(!route.is_blackhole && !(packet.source.is_ipv6() && (incoming.lacks_ipv6 || outgoing.lacks_ipv6)))?;
        let exit = in_zone(outgoing).unwrap_or(self.subnet(&outgoing.subnets[0]));
        let supports_references = routing.transit_gateways[0].supports_references;
        self.transits.push(supports_references && incoming.supports_references && outgoing.supports_references);
        Ok(exit)
    }
}
