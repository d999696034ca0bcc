//! Seeded random rules, and packets to try on them.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::model::{Rule, Snapshot};

/// A rule line from a space so small that rules often overlap: ports 1 to 4, and 10.0.0.0/29.
pub fn random_line(rng: &mut Rng, other_peers: &[&str]) -> String {
    let low = rng.u8(1..=4);
    let high = rng.u8(1..=4);
    let traffic = match rng.u8(..10) {
        0 => "all".to_owned(),
        1 => rng.choice(["icmp all", "icmp 8", "icmp 3/4", "esp"]).unwrap().to_owned(),
        2 => format!("udp {low}"),
        _ => format!("tcp {}-{}", low.min(high), low.max(high)),
    };
    let host_bits = rng.u8(..=3);
    let peer = match rng.choice(other_peers) {
        Some(peer) if rng.u8(..3) == 0 => (*peer).to_owned(),
        _ => format!("10.0.0.{}/{}", rng.u8(..8) >> host_bits << host_bits, 32 - host_bits),
    };
    let description =
        rng.choice(["", "", " \"a\"", " \"R&D + ops=1\"", " \"=SUM(1,2); -x\"", " \"${x} $(y)\""]).unwrap();
    format!("{} {traffic} {peer}{description}", if rng.u8(..4) == 0 { "out" } else { "in" })
}

/// Lines with distinct identities.
pub fn random_lines(rng: &mut Rng, most: usize, other_peers: &[&str]) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let lines = (0..rng.usize(..=most)).map(|_| random_line(rng, other_peers));
    lines.filter(|line| seen.insert(line.split(" \"").next().unwrap().to_owned())).collect()
}

/// One packet of the small space, tested against rules without any of the product's own arithmetic.
#[derive(Clone, Copy, Debug)]
pub struct Packet {
    pub protocol: u8,
    /// Type and code, for ICMP.
    pub port: (i32, i32),
    pub address: std::net::IpAddr,
}

pub fn packets() -> Vec<Packet> {
    let ports = (0..=5).flat_map(|port| [(6, (port, port)), (17, (port, port))]);
    let kinds: Vec<_> = ports.chain([(1, (8, 0)), (1, (3, 4)), (1, (3, 0)), (50, (0, 0)), (47, (0, 0))]).collect();
    let addresses = (0..=8).map(|last| std::net::IpAddr::from([10, 0, 0, last]));
    addresses
        .flat_map(|address| kinds.iter().map(move |&(protocol, port)| Packet { protocol, port, address }))
        .collect()
}

impl Packet {
    pub fn is_carried_by(&self, traffic: crate::model::Traffic) -> bool {
        match (traffic.protocol_number(), traffic.wire_ports()) {
            (None, _) => true,
            (Some(protocol), _) if protocol != self.protocol => false,
            (Some(1), Some((kind, code))) => [-1, self.port.0].contains(&kind) && [-1, self.port.1].contains(&code),
            (_, ports) => ports.is_none_or(|(from, to)| (from..=to).contains(&self.port.0)),
        }
    }

    pub fn is_admitted_by(&self, rule: &Rule, snapshot: &Snapshot) -> bool {
        self.is_carried_by(rule.key.traffic)
            && snapshot.nets_of(&rule.key.peer).unwrap_or_default().iter().any(|net| net.contains(&self.address))
    }
}
