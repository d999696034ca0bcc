//! Two weeks of flow logs for the demo, as its seeds would have admitted them.

use std::fmt::Write;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use jiff::Timestamp;

use super::account::{FakeAccount, FakeInterface, FakeRegion, FakeRule};

const HEADER: &str =
    "interface-id srcaddr dstaddr srcport dstport protocol start end action log-status tcp-flags flow-direction\n";
const HOUR: i64 = 3600;
const HOURS: i64 = 14 * 24;
/// The descriptions of the rules that nobody uses.
const IDLE: [&str; 5] = ["analysts", "old workers", "RDP from desktops", "load tests", "migration"];
/// The tools VPC has no flow log.
const UNLOGGED: &str = "10.2.";
const INTERNET: [&str; 3] = ["198.51.100.77", "203.0.113.9", "192.0.2.201"];
/// The connections that are rejected: the client, the server, the port, and the hours between attempts.
const REJECTED: [(&str, &str, u16, i64); 4] = [
    ("10.0.1.130", "10.0.2.40", 6379, 1),
    ("10.0.0.50", "10.0.2.15", 5432, 9),
    ("198.51.100.66", "10.0.0.50", 23, 5),
    ("198.51.100.99", "10.0.0.10", 8443, 24),
];

/// A connection that recurs every few hours, as one interface logs it.
struct DemoConnection<'a> {
    interface: &'a FakeInterface,
    peer: String,
    protocol: &'a str,
    port: u16,
    is_outbound: bool,
    is_accepted: bool,
    every_hours: i64,
}

/// The same hour has the same records whenever it is asked for. `None` for a region without interfaces.
pub fn flow_log(account: &str, region: &str, now: Timestamp) -> Option<String> {
    let demo = FakeAccount::demo(now);
    let region = demo.all().find(|own| own.id == account)?.regions.get(region)?;
    let logged: Vec<_> =
        region.interfaces.iter().filter(|interface| !interface.address.starts_with(UNLOGGED)).collect();
    if logged.is_empty() {
        return None;
    }
    let mut connections: Vec<_> = logged.iter().flat_map(|interface| connections(interface, region)).collect();

    // The end that opens a connection logs it too.
    let mut client_sides = Vec::new();
    for inbound in connections.iter().filter(|connection| !connection.is_outbound) {
        if let Some(interface) = logged.iter().find(|other| other.address == inbound.peer) {
            let peer = inbound.interface.address.clone();
            client_sides.push(DemoConnection { interface, peer, is_outbound: true, is_accepted: true, ..*inbound });
        }
    }
    connections.extend(client_sides);

    let mut log = HEADER.to_owned();
    let last = (now.as_second() - 60) / HOUR;
    for hour in last - HOURS..=last {
        let times = format!("{} {}", hour * HOUR, hour * HOUR + 60);
        for FakeInterface { id, .. } in &logged {
            writeln!(log, "{id} - - - - - {times} - NODATA - -").ok()?;
        }
        for (connection, number) in connections.iter().zip(0..) {
            if (hour + number) % connection.every_hours == 0 {
                let client_port = 32_768 + (hour * 131 + number * 977) % 28_000;
                connection.write(&mut log, client_port, &times).ok()?;
            }
        }
    }
    Some(log)
}

fn connections<'a>(interface: &'a FakeInterface, region: &'a FakeRegion) -> Vec<DemoConnection<'a>> {
    let rules = interface.groups.iter().filter_map(|id| region.groups.get(id)).flat_map(|group| &group.rules);
    let is_used =
        |rule: &&FakeRule| rule.tags.is_empty() && !IDLE.contains(&rule.description.as_deref().unwrap_or_default());
    let mut connections = Vec::new();
    // Every ninth rule gets no traffic, as if a partner on a long list had left.
    for (rule, _) in rules.filter(is_used).zip(1..).filter(|(_, place)| place % 9 != 0) {
        let (protocol, port) = match (rule.protocol.as_str(), u16::try_from(rule.from).unwrap_or_default()) {
            ("-1", _) => ("6", 443),
            ("tcp", port) => ("6", port),
            ("udp", port) => ("17", port),
            ("icmp", _) => ("1", 0),
            (other, _) => (other, 0),
        };
        for peer in peers(&rule.peer, region).into_iter().filter(|peer| *peer != interface.address) {
            let every_hours = [2, 3, 12, 6, 24][connections.len() % 5];
            connections.push(DemoConnection {
                interface,
                peer,
                protocol,
                port,
                is_outbound: rule.egress,
                is_accepted: true,
                every_hours,
            });
        }
    }
    for (peer, _, port, every_hours) in REJECTED.into_iter().filter(|(_, address, ..)| *address == interface.address) {
        connections.push(DemoConnection {
            interface,
            peer: peer.to_owned(),
            protocol: "6",
            port,
            is_outbound: false,
            is_accepted: false,
            every_hours,
        });
    }
    connections
}

/// A few of the IPv4 addresses that a rule's peer stands for.
fn peers(peer: &str, region: &FakeRegion) -> Vec<String> {
    let list = region.prefix_lists.iter().find(|list| list.id == peer);
    match list.and_then(|list| list.entries.first()).map_or(peer, String::as_str).parse::<IpNet>() {
        Ok(net) if net.addr().is_ipv6() || net.addr() == Ipv4Addr::BROADCAST => Vec::new(),
        Ok(net) if net.prefix_len() == 0 => INTERNET.map(str::to_owned).into(),
        Ok(net) if net.hosts().nth(1).is_none() => vec![net.addr().to_string()],
        Ok(net) => net.hosts().skip(4).step_by(3).take(2).map(|host: IpAddr| host.to_string()).collect(),
        Err(_) => {
            let members =
                region.interfaces.iter().filter(|interface| interface.groups.iter().any(|group| group == peer));
            members.map(|interface| interface.address.clone()).collect()
        }
    }
}

impl DemoConnection<'_> {
    fn write(&self, log: &mut String, client_port: i64, times: &str) -> std::fmt::Result {
        let Self { interface: FakeInterface { id, address, .. }, peer, protocol, port, .. } = self;
        let (client, server, there, back) =
            if self.is_outbound { (address, peer, "egress", "ingress") } else { (peer, address, "ingress", "egress") };
        let own_port = if *port == 0 { 0 } else { client_port };
        // The TCP flags: SYN and FIN from the client, and SYN-ACK and FIN from the server.
        let [asks, answers] = if *protocol == "6" { [3, 19] } else { [0, 0] };
        if !self.is_accepted {
            return writeln!(log, "{id} {client} {server} {own_port} {port} {protocol} {times} REJECT OK 2 {there}");
        }
        writeln!(log, "{id} {client} {server} {own_port} {port} {protocol} {times} ACCEPT OK {asks} {there}")?;
        writeln!(log, "{id} {server} {client} {port} {own_port} {protocol} {times} ACCEPT OK {answers} {back}")
    }
}
