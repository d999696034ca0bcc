//! Who connects to whom, and which rules let that through.

use std::net::Ipv4Addr;
use std::ops::Range;

use fastrand::Rng;

use super::account::{HOSTS, SimulatedInterface, Timeline};
use super::{DAY, END_OF_LOGS, HOUR, ICMP, TCP, Troubles, UDP};
use crate::demo::{FakeRegion, FakeRule};

/// Protocols and ports. Some of these ports lie in the range that clients use.
pub const SERVICES: [(u8, u16); 8] =
    [(TCP, 22), (TCP, 443), (TCP, 5432), (TCP, 8080), (TCP, 40_000), (UDP, 514), (UDP, 51_820), (ICMP, 0)];
const STRANGERS: [[u8; 4]; 5] = [[10, 0, 7, 1], [10, 9, 0, 1], [10, 9, 0, 200], [198, 51, 100, 7], [203, 0, 113, 9]];
const NODE_PORTS: Range<u16> = 30_000..32_768;
const ECS_PORTS: Range<u16> = 32_768..61_000;

/// The client or the server of a connection.
#[derive(Clone, Debug)]
pub struct ConnectionEnd {
    pub address: Ipv4Addr,
    /// If it is one of the account's.
    pub interface: Option<SimulatedInterface>,
}

/// One attempt to connect, whether or not the rules let it through.
#[derive(Clone, Debug)]
pub struct Connection {
    pub client: ConnectionEnd,
    pub server: ConnectionEnd,
    pub protocol: u8,
    pub port: u16,
    pub time: i64,
    pub is_answered: bool,
    /// A NAT gateway takes any port from 1024 up.
    pub is_behind_nat: bool,
    /// The groups of the balancer that it came through.
    balancer: Vec<String>,
    pub(super) workload: Option<usize>,
}

/// A connection at one of its two interfaces.
#[derive(Clone, Debug)]
pub struct Crossing {
    pub connection: Connection,
    pub is_outbound: bool,
}

#[derive(Clone, Copy)]
enum Party {
    Host(usize),
    Fixed([u8; 4]),
    /// Any address of this /24, as of a VPN's pool, of a site's visitors or of a service on the internet.
    Pool([u8; 3]),
    Balancer,
}

/// Traffic that comes back every day, and that people would miss.
pub struct Workload {
    pub number: usize,
    client: Party,
    server: Party,
    protocol: u8,
    /// Its port changes every three days, to the next of these.
    ports: Vec<u16>,
    times_a_day: i64,
    is_answered: bool,
    is_behind_nat: bool,
    is_balanced: bool,
}

impl Party {
    fn random(rng: &mut Rng) -> Self {
        if rng.u8(..3) == 0 { Self::Fixed(rng.choice(STRANGERS).unwrap()) } else { Self::Host(rng.usize(..HOSTS)) }
    }

    fn at(self, time: i64, timeline: &Timeline, rng: &mut Rng) -> ConnectionEnd {
        match self {
            Self::Host(host) => {
                let life = timeline.host_at(host, time);
                ConnectionEnd { address: life.address, interface: Some(life.clone()) }
            }
            // The balancer's own rules are beside the point.
            Self::Balancer => ConnectionEnd { address: timeline.balancer.as_ref().unwrap().address, interface: None },
            Self::Fixed(octets) => ConnectionEnd { address: octets.into(), interface: None },
            Self::Pool([a, b, c]) => {
                ConnectionEnd { address: Ipv4Addr::new(a, b, c, rng.u8(10..250)), interface: None }
            }
        }
    }
}

impl Workload {
    fn random(number: usize, rng: &mut Rng) -> Self {
        let (protocol, port) = rng.choice(SERVICES).unwrap();
        Self {
            number,
            client: Party::random(rng),
            server: Party::random(rng),
            protocol,
            ports: vec![port],
            times_a_day: rng.choice([1, 1, 3]).unwrap(),
            is_answered: protocol == TCP || rng.bool(),
            is_behind_nat: rng.u8(..4) == 0,
            is_balanced: false,
        }
    }

    fn at(&self, time: i64, timeline: &Timeline, rng: &mut Rng) -> Connection {
        let balancer = match &timeline.balancer {
            Some(balancer) if self.is_balanced => balancer.groups.clone(),
            _ => Vec::new(),
        };
        Connection {
            client: self.client.at(time, timeline, rng),
            server: self.server.at(time, timeline, rng),
            protocol: self.protocol,
            port: self.ports[(time / (3 * DAY)) as usize % self.ports.len()],
            time,
            is_answered: self.is_answered,
            is_behind_nat: self.is_behind_nat,
            balancer,
            workload: Some(self.number),
        }
    }

    pub fn connections(&self, times: Range<i64>, timeline: &Timeline, rng: &mut Rng) -> Vec<Connection> {
        let step = DAY / self.times_a_day;
        let starts = times.step_by(step as usize);
        let all = starts.map(|start| self.at(start + rng.i64(0..step - HOUR), timeline, rng));
        all.filter(|connection| connection.client.address != connection.server.address).collect()
    }
}

pub fn regular(timeline: &Timeline, troubles: Troubles, rng: &mut Rng) -> Vec<Workload> {
    let mut workloads = Vec::new();
    for _ in 0..20 {
        let mut workload = Workload::random(workloads.len(), rng);
        match rng.u8(..10) {
            0 => workload.client = Party::Pool([10, 9, 0]),
            1 => workload.client = Party::Pool([203, 0, 113]),
            2 => workload.server = Party::Pool([203, 0, 113]),
            _ => {}
        }
        if troubles.dynamic_ports && workload.protocol == TCP && rng.u8(..3) == 0 {
            let range = if rng.bool() { NODE_PORTS } else { ECS_PORTS };
            workload.ports = (0..10).map(|_| rng.u16(range.clone())).collect();
        }
        workload.is_balanced =
            timeline.balancer.is_some() && matches!(workload.server, Party::Host(_)) && rng.u8(..3) == 0;
        if workload.is_balanced && rng.bool() {
            let number = workload.number + 1;
            let health_check =
                Workload { number, client: Party::Balancer, ports: vec![31_135], protocol: TCP, ..workload };
            workloads.extend([workload, health_check]);
        } else {
            workloads.push(workload);
        }
    }
    workloads
}

/// Pairs that talk only once or a few times. Those are the hardest to tell from replies.
pub fn occasional(timeline: &Timeline, rng: &mut Rng) -> Vec<Connection> {
    let mut connections = Vec::new();
    for _ in 0..40 {
        let workload = Workload::random(0, rng);
        for _ in 0..rng.choice([1, 1, 2, 3]).unwrap() {
            let connection = workload.at(rng.i64(0..END_OF_LOGS - HOUR), timeline, rng);
            if connection.client.address != connection.server.address {
                connections.push(Connection { workload: None, ..connection });
            }
        }
    }
    connections
}

/// The scanners are in this range.
pub const SCANNERS: [u8; 3] = [198, 18, 0];

pub fn scans(timeline: &Timeline, rng: &mut Rng) -> Vec<Connection> {
    let mut connections = Vec::new();
    for _ in 0..40 {
        let port = if rng.bool() { rng.choice([22, 443, 5432, 8080]).unwrap() } else { rng.u16(1..) };
        let scanner = Workload {
            client: Party::Pool(SCANNERS),
            server: Party::Host(rng.usize(..HOSTS)),
            protocol: TCP,
            ports: vec![port],
            is_answered: rng.bool(),
            ..Workload::random(0, rng)
        };
        let connection = scanner.at(rng.i64(0..END_OF_LOGS - HOUR), timeline, rng);
        connections.push(Connection { workload: None, ..connection });
    }
    connections
}

fn is_in(range: &str, address: Ipv4Addr) -> bool {
    let (base, length) = range.split_once('/').unwrap();
    let differing = u64::from(base.parse::<Ipv4Addr>().unwrap().to_bits() ^ address.to_bits());
    differing >> (32 - length.parse::<u32>().unwrap()) == 0
}

impl Connection {
    /// At the client's interface and then at the server's, where those are the account's.
    pub fn access_paths(&self) -> Vec<Crossing> {
        let mut access_paths = Vec::new();
        if self.client.interface.is_some() {
            access_paths.push(Crossing { connection: self.clone(), is_outbound: true });
        }
        if self.server.interface.is_some() {
            access_paths.push(Crossing { connection: self.clone(), is_outbound: false });
        }
        access_paths
    }

    pub fn arrives(&self, region: &FakeRegion) -> bool {
        self.access_paths().iter().all(|access_path| !access_path.rules(region).is_empty())
    }
}

impl Crossing {
    pub fn interface(&self) -> &SimulatedInterface {
        let end = if self.is_outbound { &self.connection.client } else { &self.connection.server };
        end.interface.as_ref().unwrap()
    }

    /// The rules that admit it.
    pub fn rules<'a>(&self, region: &'a FakeRegion) -> Vec<&'a FakeRule> {
        let Connection { client, server, protocol, port, balancer, .. } = &self.connection;
        let peer = if self.is_outbound { server } else { client };
        // Behind a balancer, a rule can name the balancer's group, and not the client's.
        let peer_groups = if !self.is_outbound && !balancer.is_empty() {
            &balancer[..]
        } else {
            peer.interface.as_ref().map_or(&[][..], |life| &life.groups)
        };
        let admits = |rule: &&FakeRule| {
            let has_traffic = match (rule.protocol.as_str(), *protocol) {
                ("-1", _) | ("icmp", ICMP) => true,
                ("tcp", TCP) | ("udp", UDP) => (rule.from..=rule.to).contains(&i32::from(*port)),
                _ => false,
            };
            let has_peer = match &rule.peer[..3] {
                "sg-" => peer_groups.contains(&rule.peer),
                "pl-" => region.prefix_lists[1].entries.iter().any(|entry| is_in(entry, peer.address)),
                _ => is_in(&rule.peer, peer.address),
            };
            rule.egress == self.is_outbound && has_traffic && has_peer
        };
        self.interface().groups.iter().flat_map(|group| &region.groups[group].rules).filter(admits).collect()
    }
}
