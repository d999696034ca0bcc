//! Compaction against oracles that try every packet and every cover.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};

use super::{MergedRule, fit, lossless, widened};
use crate::model::{GroupId, Peer, Ports, Traffic};

/// A budget of CIDRs that suffices for every seed. Widening needs a CIDR for each traffic, and `random_rules` draws from
/// 17: eight ranges of TCP ports, eight of UDP ports, and all traffic.
const SUFFICIENT_CIDRS: usize = 17;

/// A random CIDR within the first `2^bits` addresses of 10.0.0.0.
fn random_net(random: &mut fastrand::Rng, bits: u8) -> IpNet {
    // The least of three draws favours small CIDRs. Large ones would swallow the rest, and leave nothing to merge.
    let length = 32 - random.u8(..=bits).min(random.u8(..=bits)).min(random.u8(..=bits));
    Ipv4Net::new(Ipv4Addr::new(10, 0, 0, random.u8(..1 << bits)), length).unwrap().trunc().into()
}

fn random_rules(random: &mut fastrand::Rng) -> Vec<MergedRule> {
    let rule = |index| {
        let first = random.u16(1..5);
        let ports = Ports::new(first, first + random.u16(..2)).unwrap();
        // The lesser of two draws makes `All` rare, for it swallows other rules too.
        let traffic = [Traffic::Tcp(ports), Traffic::Tcp(ports), Traffic::Udp(ports), Traffic::All]
            [random.usize(..4).min(random.usize(..4))];
        let peer =
            if random.u8(..8) == 0 { Peer::Group(GroupId::new("sg-1")) } else { Peer::Net(random_net(random, 4)) };
        MergedRule { traffic, peer, members: vec![index] }
    };
    (0..30).map(rule).collect()
}

/// Protocol, port and sender. The sender 99 is the group.
fn packets<'a>(rules: impl IntoIterator<Item = &'a MergedRule>) -> BTreeSet<(u8, u16, u8)> {
    let mut packets = BTreeSet::new();
    for rule in rules {
        let senders = match rule.peer {
            Peer::Net(IpNet::V4(net)) => net.network().octets()[3]..=net.broadcast().octets()[3],
            _ => 99..=99,
        };
        let (protocols, ports) = match rule.traffic {
            Traffic::Tcp(ports) => (vec![6], ports.first()..=ports.last()),
            Traffic::Udp(ports) => (vec![17], ports.first()..=ports.last()),
            _ => (vec![1, 6, 17], 0..=7),
        };
        for protocol in protocols {
            packets.extend(ports.clone().flat_map(|port| senders.clone().map(move |sender| (protocol, port, sender))));
        }
    }
    packets
}

#[test]
fn lossless_compaction_admits_the_very_same_packets() {
    let mut saved = 0;
    for seed in 0..500 {
        let rules = random_rules(&mut fastrand::Rng::with_seed(seed));
        let compact = lossless(rules.clone());
        assert_eq!(packets(&compact), packets(&rules), "seed {seed}");
        saved += rules.len() - compact.len();
    }
    assert!(saved > 5000, "only {saved} rules were saved");
}

#[test]
fn every_rule_lies_whole_in_the_one_merged_rule_that_stands_for_it() {
    for seed in 0..200 {
        let rules = random_rules(&mut fastrand::Rng::with_seed(seed));
        let compact = widened(vec![lossless(rules.clone())], SUFFICIENT_CIDRS).unwrap().concat();
        let mut members: Vec<usize> = compact.iter().flat_map(|merged| merged.members.clone()).collect();
        members.sort_unstable();
        assert_eq!(members, (0..rules.len()).collect::<Vec<_>>(), "seed {seed}");
        for merged in &compact {
            assert!(
                packets(merged.members.iter().map(|index| &rules[*index])).is_subset(&packets([merged])),
                "seed {seed}"
            );
        }
    }
}

/// A bit for each of the first 16 addresses.
fn mask(nets: &[IpNet]) -> u16 {
    let has = |host: &u8| nets.iter().any(|net| net.contains(&std::net::IpAddr::from([10, 0, 0, *host])));
    (0..16).filter(has).map(|host| 1 << host).sum()
}

/// For each count up to `most`, the fewest addresses that any choice of so many CIDRs adds.
fn brute_force(wanted: u16, most: usize) -> Vec<u32> {
    let blocks: Vec<u16> = [1, 2, 4, 8, 16]
        .into_iter()
        .flat_map(|size| (0..16).step_by(size).map(move |start| (((1_u32 << size) - 1) << start) as u16))
        .filter(|block| block & wanted != 0)
        .collect();
    let mut unions = BTreeSet::from([0_u16]);
    let mut fewest_added = Vec::new();
    for _ in 0..most {
        unions = unions.iter().flat_map(|union| blocks.iter().map(move |block| union | block)).collect();
        let covers = unions.iter().filter(|union| *union & wanted == wanted);
        fewest_added.push(covers.map(|union| (union & !wanted).count_ones()).min().unwrap());
    }
    fewest_added
}

#[test]
fn fitting_adds_as_few_addresses_as_the_best_of_all_covers() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let sets: Vec<Vec<IpNet>> = (0..2).map(|_| (0..6).map(|_| random_net(&mut random, 4)).collect()).collect();
        let one = brute_force(mask(&sets[0]), 4);
        let other = brute_force(mask(&sets[1]), 4);
        for most in 2..=5 {
            let covers = fit(&sets, most).unwrap();
            let added = |set: usize| (mask(&covers[set]) ^ mask(&sets[set])).count_ones();
            assert!(covers.concat().len() <= most && (0..2).all(|set| mask(&sets[set]) & !mask(&covers[set]) == 0));
            // Try every split of the budget: `share` CIDRs for the first set, and the rest for the second. Each needs
            // at least one, and index 0 holds the cost with one CIDR.
            let best = (1..most).map(|share| one[share - 1] + other[most - share - 1]).min();
            assert_eq!(Some(added(0) + added(1)), best, "seed {seed}, {most} rules");
        }
    }
}

#[test]
fn fitting_can_cover_all_of_ipv6_and_refuses_fewer_than_one_for_each_set() {
    let nets = |texts: &[&str]| texts.iter().map(|text| text.parse::<IpNet>().unwrap()).collect::<Vec<_>>();
    let sets = [nets(&["::1/128", "8000::/1"]), nets(&["10.0.0.1/32", "10.0.0.2/32"])];
    assert_eq!(fit(&sets, 3), Ok(vec![sets[0].clone(), nets(&["10.0.0.0/30"])]));
    assert_eq!(fit(&sets, 2), Ok(vec![nets(&["::/0"]), nets(&["10.0.0.0/30"])]));
    // The error is the smallest budget that would do: one CIDR for each of the two sets.
    assert_eq!(fit(&sets, 1), Err(2));
}
