//! The groups, and which interface plays which host at which time.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use fastrand::Rng;

use super::workload::SERVICES;
use super::{DAY, END_OF_TIME, ICMP, TCP, Troubles};
use crate::demo::{FakeInterface, FakeRegion};
use crate::testing::seed;

pub const GROUPS: [&str; 4] = ["a", "b", "c", "d"];
pub const HOSTS: usize = 6;
const RANGES: [&str; 8] =
    ["0.0.0.0/0", "10.0.0.0/8", "10.0.0.8/30", "10.0.0.0/24", "10.0.1.0/24", "10.9.0.0/24", "198.51.100.7/32", "roomy"];
const PORT_RANGES: [&str; 4] = ["tcp 1024-65535", "tcp 0-65535", "udp 0-65535", "tcp 8000-8100"];
const DYNAMIC_RANGES: [&str; 2] = ["tcp 30000-32767", "tcp 32768-65535"];

/// One interface, from when it is made until it is deleted.
#[derive(Clone, Debug)]
pub struct SimulatedInterface {
    pub id: String,
    pub address: Ipv4Addr,
    /// The IDs of its security groups.
    pub groups: Vec<String>,
    pub exists: std::ops::Range<i64>,
    /// When it carries its host's traffic. A standby exists for longer.
    serves: std::ops::Range<i64>,
}

/// The interfaces of each host, over all four weeks.
pub struct Timeline {
    hosts: Vec<Vec<SimulatedInterface>>,
    pub balancer: Option<SimulatedInterface>,
}

impl Timeline {
    /// The seed of an account with random rules, and no interfaces yet.
    pub fn seed(troubles: Troubles, rng: &mut Rng) -> String {
        let mut groups = vec![("edge", "", Vec::new())];
        for name in GROUPS {
            let rules: BTreeSet<String> = (0..rng.usize(3..10)).map(|_| rule_line(troubles, rng)).collect();
            groups.push((name, "", rules.into_iter().collect()));
        }
        seed("quota = 400", &groups)
    }

    pub fn new(region: &FakeRegion, troubles: Troubles, rng: &mut Rng) -> Self {
        let id_of = |name: &str| region.groups.values().find(|group| group.name == name).unwrap().id.clone();
        let mut timeline = Self { hosts: Vec::new(), balancer: None };
        for host in 0..HOSTS {
            let own = GROUPS[host % GROUPS.len()];
            let groups = GROUPS.into_iter().filter(|name| *name == own || rng.u8(..4) == 0).map(id_of).collect();
            let first = SimulatedInterface {
                id: format!("eni-{host:04}0000"),
                address: Ipv4Addr::new(10, 0, 0, 10 + host as u8),
                groups,
                exists: 0..END_OF_TIME,
                serves: 0..END_OF_TIME,
            };
            let lives = match host {
                0 | 1 if troubles.replacements => replaced(&first, host, rng),
                2 if troubles.failover => with_standby(first, rng),
                _ => vec![first],
            };
            timeline.hosts.push(lives);
        }
        if troubles.replacements {
            timeline.reuse_an_address();
        }
        if troubles.balancer {
            let life = &timeline.hosts[HOSTS - 1][0];
            let address = Ipv4Addr::new(10, 0, 2, 9);
            timeline.balancer = Some(SimulatedInterface {
                id: "eni-0ed9e000".to_owned(),
                address,
                groups: vec![id_of("edge")],
                ..life.clone()
            });
        }
        timeline
    }

    /// A later interface of the second host gets the address that the first host began with.
    fn reuse_an_address(&mut self) {
        let freed = self.hosts[0][0].clone();
        if let Some(later) = self.hosts[1].iter_mut().find(|life| life.exists.start > freed.exists.end) {
            later.address = freed.address;
        }
    }

    pub fn host_at(&self, host: usize, time: i64) -> &SimulatedInterface {
        self.hosts[host].iter().find(|life| life.serves.contains(&time)).unwrap()
    }

    pub fn lives(&self) -> impl Iterator<Item = &SimulatedInterface> {
        self.hosts.iter().flatten().chain(&self.balancer)
    }

    /// As EC2 would list them at that time.
    pub fn interfaces_at(&self, time: i64) -> Vec<FakeInterface> {
        let mut interfaces = Vec::new();
        for life in self.lives().filter(|life| life.exists.contains(&time)) {
            let is_balancer = self.balancer.as_ref().is_some_and(|balancer| balancer.id == life.id);
            interfaces.push(FakeInterface {
                id: life.id.clone(),
                kind: is_balancer.then(|| "network_load_balancer".to_owned()),
                address: life.address.to_string(),
                groups: life.groups.clone(),
                ..FakeInterface::default()
            });
        }
        interfaces
    }
}

fn replaced(first: &SimulatedInterface, host: usize, rng: &mut Rng) -> Vec<SimulatedInterface> {
    let mut lives = Vec::new();
    let mut start = 0;
    while start < END_OF_TIME {
        let number = lives.len() as u8;
        let span = start..start + rng.i64(2 * DAY..10 * DAY);
        let address =
            if number == 0 { first.address } else { Ipv4Addr::new(10, 0, rng.u8(..2), 40 + 20 * host as u8 + number) };
        start = span.end;
        lives.push(SimulatedInterface {
            id: format!("eni-{host:04}{number:04}"),
            address,
            exists: span.clone(),
            serves: span,
            ..first.clone()
        });
    }
    lives
}

fn with_standby(primary: SimulatedInterface, rng: &mut Rng) -> Vec<SimulatedInterface> {
    let failover = rng.i64(7 * DAY..END_OF_TIME - DAY);
    let address = Ipv4Addr::new(10, 0, 1, 12);
    let standby =
        SimulatedInterface { id: "eni-057a9db1".to_owned(), address, serves: failover..END_OF_TIME, ..primary.clone() };
    vec![SimulatedInterface { serves: 0..failover, ..primary }, standby]
}

fn rule_line(troubles: Troubles, rng: &mut Rng) -> String {
    let roll = rng.u8(..10);
    let (protocol, port) = rng.choice(SERVICES).unwrap();
    let traffic = match roll {
        0 | 1 => "all".to_owned(),
        2 => rng.choice(PORT_RANGES).unwrap().to_owned(),
        3 if troubles.dynamic_ports => rng.choice(DYNAMIC_RANGES).unwrap().to_owned(),
        _ if protocol == ICMP => "icmp all".to_owned(),
        _ if protocol == TCP => format!("tcp {port}"),
        _ => format!("udp {port}"),
    };
    if troubles.balancer && rng.u8(..6) == 0 {
        return format!("in {traffic} edge");
    }
    let peer = if rng.u8(..3) == 0 { rng.choice(GROUPS).unwrap() } else { rng.choice(RANGES).unwrap() };
    let direction = if rng.u8(..5) < 2 { "out" } else { "in" };
    format!("{direction} {traffic} {peer}")
}
