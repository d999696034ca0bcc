//! The services that AWS offers at fixed addresses. No security group or network ACL filters them.

use std::net::IpAddr;

use ipnet::IpNet;

use super::node::Node;
use super::path::Reachability;
use super::span::Address;
use super::tracer::Tracer;
use crate::model::{Family, Ports, Traffic};

const DNS: &str = "Amazon DNS";
const DNS_TRAFFIC: &[Traffic] = &[Traffic::Udp(Ports::one(53)), Traffic::Tcp(Ports::one(53))];
const HTTP: &[Traffic] = &[Traffic::Tcp(Ports::one(80))];

/// Each service's name, addresses and traffic.
const SERVICES: [(&str, &[&str], &[Traffic]); 6] = [
    (DNS, &["169.254.169.253", "fd00:ec2::253"], DNS_TRAFFIC),
    ("the instance metadata service", &["169.254.169.254", "fd00:ec2::254"], HTTP),
    ("the ECS task metadata service", &["169.254.170.2"], HTTP),
    ("the EKS Pod Identity agent", &["169.254.170.23", "fd00:ec2::23"], HTTP),
    ("Amazon Time Sync", &["169.254.169.123", "fd00:ec2::123"], &[Traffic::Udp(Ports::one(123))]),
    ("Windows activation", &["169.254.169.250", "169.254.169.251"], &[Traffic::Tcp(Ports::one(1688))]),
];

impl Tracer<'_> {
    /// Says whether the destination is one of those services, in which case the path is complete.
    pub fn reach_reserved_service(&mut self, source: &Node, destination: &Address) -> bool {
        let is = |ip: IpAddr| destination.is_in(&ip.into());
        for (name, addresses, traffic) in SERVICES {
            if addresses.iter().filter_map(|text| text.parse().ok()).any(is) {
                self.reserved_service(name, traffic);
                return true;
            }
        }

        let cidrs = source.vpc.and_then(|vpc| source.site.vpc(vpc)).map_or(&[][..], |vpc| &vpc.cidrs);
        let ranges: Vec<&IpNet> = cidrs.iter().filter(|net| Family::of(net) == Family::V4).collect();
        // `hosts` leaves out the range's own address, so this is the base plus two.
        if !ranges.iter().filter_map(|net| net.hosts().nth(1)).any(is) {
            return false;
        }
        if ranges.len() == 1 {
            self.reserved_service(DNS, DNS_TRAFFIC);
        } else {
            let reason = "it answers only in the VPC's primary range, and sgtui does not know which range that is";
            self.hop(Reachability::Unknown, DNS, reason);
        }
        true
    }

    fn reserved_service(&mut self, name: &str, offered: &[Traffic]) {
        if offered.iter().any(|traffic| self.is(*traffic)) {
            self.pass(name, "security groups and network ACLs never filter it");
        } else {
            let offered: Vec<String> = offered.iter().map(Traffic::to_string).collect();
            self.drop_at(name, format!("it answers only on {}", offered.join(" and ")));
        }
    }
}
