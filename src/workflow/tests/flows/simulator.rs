//! Makes up an account and its traffic, and so knows who opened what. It shares no code with the product.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::net::Ipv4Addr;

use fastrand::Rng;

use crate::demo::{Region, Rule};
use crate::testing::{noon, seed};

const GROUPS: [&str; 4] = ["a", "b", "c", "d"];
const HOSTS: [&str; 6] = ["10.0.0.10", "10.0.0.11", "10.0.0.12", "10.0.0.13", "10.0.0.14", "10.0.0.15"];
const STRANGERS: [&str; 5] = ["10.0.7.1", "10.9.0.1", "10.9.0.200", "198.51.100.7", "203.0.113.9"];
const RANGES: [&str; 7] =
    ["0.0.0.0/0", "10.0.0.0/8", "10.0.0.8/30", "10.0.0.0/24", "10.9.0.0/24", "198.51.100.7/32", "roomy"];
/// Some of them listen where clients' ports are.
const SERVICES: [(u8, u16); 8] =
    [(6, 22), (6, 443), (6, 5432), (6, 8080), (6, 40_000), (17, 514), (17, 51_820), (1, 0)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Connection {
    client: &'static str,
    server: &'static str,
    protocol: u8,
    port: u16,
}

/// One that an interface let through. `is_outbound` is as that interface sees it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Passage {
    connection: Connection,
    is_outbound: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Fields {
    pub has_flags: bool,
    pub has_direction: bool,
    /// Some connections were opened before the log begins.
    pub has_old_connections: bool,
}

pub fn account(rng: &mut Rng) -> String {
    let group = |(place, name): (usize, &'static str)| {
        let interface = |address: &&str| {
            let others = GROUPS.iter().filter(|other| **other != name && rng.u8(..4) == 0);
            format!(r#"{{ subnet = "a", address = "{address}", groups = {:?} }}"#, Vec::from_iter(others))
        };
        let interfaces = Vec::from_iter(HOSTS.iter().skip(place).step_by(GROUPS.len()).map(interface)).join(", ");
        let rules = BTreeSet::from_iter((0..rng.usize(3..10)).map(|_| rule_line(rng)));
        (name, format!("interfaces = [{interfaces}]"), Vec::from_iter(rules))
    };
    let groups = Vec::from_iter(GROUPS.into_iter().enumerate().map(group));
    seed("quota = 400", &Vec::from_iter(groups.iter().map(|(name, keys, rules)| (*name, keys.as_str(), rules.clone()))))
}

fn rule_line(rng: &mut Rng) -> String {
    let traffic = match (rng.u8(..10), rng.choice(SERVICES).unwrap()) {
        (0 | 1, _) => "all".to_owned(),
        (2, _) => rng.choice(["tcp 1024-65535", "tcp 0-65535", "udp 0-65535", "tcp 8000-8100"]).unwrap().to_owned(),
        (_, (1, _)) => "icmp all".to_owned(),
        (_, (protocol, port)) => format!("{} {port}", if protocol == 6 { "tcp" } else { "udp" }),
    };
    let peer = if rng.u8(..3) == 0 { rng.choice(GROUPS) } else { rng.choice(RANGES) }.unwrap();
    format!("{} {traffic} {peer}", if rng.u8(..5) < 2 { "out" } else { "in" })
}

fn is_in(range: &str, address: &str) -> bool {
    let (base, length) = range.split_once('/').unwrap();
    let [base, address] = [base, address].map(|text| u64::from(text.parse::<Ipv4Addr>().unwrap().to_bits()));
    (base ^ address) >> (32 - length.parse::<u32>().unwrap()) == 0
}

impl Passage {
    /// The rules that admit it.
    pub fn rules<'a>(&self, region: &'a Region) -> Vec<&'a Rule> {
        let Connection { client, server, protocol, port } = self.connection;
        let (own, peer) = if self.is_outbound { (client, server) } else { (server, client) };
        let groups_at = |address: &'static str| {
            region.interfaces.iter().filter(move |eni| eni.address == address).flat_map(|eni| &eni.groups)
        };
        let admits = |rule: &&Rule| {
            let has_traffic = match (rule.protocol.as_str(), protocol) {
                ("-1", _) | ("icmp", 1) => true,
                ("tcp", 6) | ("udp", 17) => (rule.from..=rule.to).contains(&port.into()),
                _ => false,
            };
            let has_peer = match &rule.peer[..3] {
                "sg-" => groups_at(peer).any(|group| *group == rule.peer),
                "pl-" => region.prefix_lists[1].entries.iter().any(|entry| is_in(entry, peer)),
                _ => is_in(&rule.peer, peer),
            };
            rule.egress == self.is_outbound && has_traffic && has_peer
        };
        groups_at(own).flat_map(|group| &region.groups[group].rules).filter(admits).collect()
    }
}

/// Eight days of every interface's log, and all that was let through in them.
pub fn traffic(region: &Region, fields: Fields, rng: &mut Rng) -> (String, Vec<Passage>) {
    let mut log =
        "interface-id srcaddr dstaddr srcport dstport protocol start end action log-status tcp-flags flow-direction\n"
            .to_owned();
    let (days, mut passages) = (noon().as_second() - 8 * 86_400..noon().as_second() - 60, Vec::new());
    for (eni, time) in region.interfaces.iter().flat_map(|eni| [(eni, days.start), (eni, days.end)]) {
        writeln!(log, "{} - - - - - {time} {time} - NODATA - -", eni.id).unwrap();
    }
    for _ in 0..60 {
        let mut end = || if rng.u8(..3) == 0 { rng.choice(STRANGERS) } else { rng.choice(HOSTS) }.unwrap();
        let ((client, server), (protocol, port)) = ((end(), end()), rng.choice(SERVICES).unwrap());
        let (connection, is_answered) = (Connection { client, server, protocol, port }, protocol == 6 || rng.bool());
        // A NAT gateway takes any port from 1024 up.
        let own_ports = if rng.u8(..4) == 0 { 1024..65_535 } else { 32_768..61_000 };
        let times = if client == server { 0 } else { rng.choice([1, 1, 2, 3, 30]).unwrap() };
        for _ in 0..times {
            let (own_port, time) = (if protocol == 1 { 0 } else { rng.u16(own_ports.clone()) }, rng.i64(days.clone()));
            let is_opening = protocol == 6 && !(fields.has_old_connections && rng.u8(..4) == 0);
            let mut record = |at: &str, is_reply: bool, action: &str| {
                let Some(eni) = region.interfaces.iter().find(|eni| eni.address == at) else { return };
                let (source, target, from, to) =
                    if is_reply { (server, client, port, own_port) } else { (client, server, own_port, port) };
                let flags = if !fields.has_flags {
                    "-"
                } else if !is_opening {
                    "0"
                } else if is_reply {
                    "19"
                } else {
                    "3"
                };
                let direction = if !fields.has_direction {
                    "-"
                } else if source == at {
                    "egress"
                } else {
                    "ingress"
                };
                writeln!(
                    log,
                    "{} {source} {target} {from} {to} {protocol} {time} {time} {action} OK {flags} {direction}",
                    eni.id
                )
                .unwrap();
            };
            let has_arrived = [(client, true), (server, false)].into_iter().filter(|(end, _)| HOSTS.contains(end)).all(
                |(end, is_outbound)| {
                    let passage = Passage { connection, is_outbound };
                    let is_admitted = !passage.rules(region).is_empty();
                    record(end, false, if is_admitted { "ACCEPT" } else { "REJECT" });
                    passages.extend(Some(passage).filter(|new| is_admitted && !passages.contains(new)));
                    is_admitted
                },
            );
            if has_arrived && is_answered {
                [server, client].into_iter().for_each(|end| record(end, true, "ACCEPT"));
            }
        }
    }
    (log, passages)
}
