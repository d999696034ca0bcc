//! Holds `reach` and `exposed` to the simulator, on random networks.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use fastrand::Rng;

use super::generator::{self, BALANCER, OUTSIDERS, PORTS};
use super::simulator::{Connection, Fate};
use super::{report, rig_with};
use crate::analysis::ReviewContext;
use crate::analysis::reach::Reachability;
use crate::analysis::reach::exposed::openings;
use crate::demo::{FakeInterface, FakeRegion};
use crate::engine::ReadSet;
use crate::model::{Known, Snapshot};
use crate::workflow::load;

const CLIENT_PORTS: [u16; 2] = [2000, 40_000];

fn networks() -> impl Iterator<Item = (u64, Rng, FakeRegion)> {
    let count = std::env::var("SGTUI_NETWORKS").map_or(40, |count| count.parse().unwrap());
    (0..count).map(|seed| {
        let mut rng = Rng::with_seed(seed);
        let region = generator::network(&mut rng);
        (seed, rng, region)
    })
}

/// A word for `reach`, and the addresses that it stands for.
type End = (String, Vec<IpAddr>);

fn one_address(text: &str) -> End {
    (text.to_owned(), vec![text.parse().unwrap()])
}

fn instances(region: &FakeRegion) -> Vec<&FakeInterface> {
    region.interfaces.iter().filter(|host| host.instance.is_some()).collect()
}

fn random_question(rng: &mut Rng, region: &FakeRegion) -> [End; 2] {
    let hosts = instances(region);
    let [one, other] = [(); 2].map(|()| hosts[rng.usize(..hosts.len())]);
    let ipv6 = |host: &FakeInterface| one_address(host.ipv6.as_ref().unwrap());
    let public = |host: &FakeInterface| one_address(host.public_address.as_ref().unwrap_or(&host.address));
    let group = |host: &FakeInterface| {
        let members = region.interfaces.iter().filter(|own| own.groups.contains(&host.groups[0]));
        (host.groups[0].clone(), members.map(|own| own.address.parse().unwrap()).collect())
    };
    let outsider = one_address(OUTSIDERS[rng.usize(..2)]);
    match rng.u8(..12) {
        0 => [one_address(&one.address), outsider],
        1 if other.public_address.is_some() => [outsider, public(other)],
        2 => [one_address(&one.address), public(other)],
        3 => [ipv6(one), ipv6(other)],
        4 => [ipv6(one), one_address(OUTSIDERS[2])],
        5 => [one_address(OUTSIDERS[2]), ipv6(other)],
        6 => [group(one), one_address(&other.address)],
        7 => [one_address(&one.address), one_address(&other.address.replace(".4", ".77").replace(".5", ".77"))],
        _ => [one_address(&one.address), one_address(&other.address)],
    }
}

/// One fate for each packet that the question is about: its fate for every client port.
fn expected(fates: impl Iterator<Item = [Fate; 2]>) -> Option<Reachability> {
    let fates: BTreeSet<[Fate; 2]> = fates.collect();
    let has = |fate| fates.contains(&[fate; 2]);
    match (has(Fate::Connects), has(Fate::Fails), fates.len()) {
        (true, true, _) => Some(Reachability::Partly),
        (true, false, 1) => Some(Reachability::Yes),
        (false, true, 1) => Some(Reachability::No),
        _ => None,
    }
}

/// Counts the answers by what they should be and what they were.
#[derive(Debug, Default)]
struct Score(BTreeMap<(Option<Reachability>, Reachability), usize>);

impl Score {
    fn add(&mut self, fates: Vec<[Fate; 2]>, answer: Reachability, question: impl Fn() -> String) {
        let can_connect = fates.iter().flatten().any(|fate| *fate == Fate::Connects);
        let expected = expected(fates.into_iter());
        let is_right = match expected {
            Some(expected) => answer == expected || answer == Reachability::Unknown,
            // Behind a firewall, a closed group still makes it a no.
            None => answer != Reachability::Yes && !(answer == Reachability::No && can_connect),
        };
        assert!(is_right, "{answer}, where the simulator says {expected:?}: {}", question());
        *self.0.entry((expected, answer)).or_default() += 1;
    }

    /// Each answer must come up, and unknown must be rare where the simulator is sure.
    fn check(&self, at_least: usize) {
        for answer in [Reachability::Yes, Reachability::No, Reachability::Partly] {
            let count = |given| self.0.get(&(Some(answer), given)).copied().unwrap_or_default();
            assert!(count(answer) >= at_least && count(Reachability::Unknown) * 10 <= count(answer), "{self:?}");
        }
    }
}

fn fates(region: &FakeRegion, [(_, sources), (_, targets)]: &[End; 2], ports: &[u16]) -> Vec<[Fate; 2]> {
    let mut fates = Vec::new();
    for source in sources {
        for target in targets {
            let fate = |port, client_port| Connection::new(region, None).open(*source, *target, port, client_port);
            fates.extend(ports.iter().map(|port| CLIENT_PORTS.map(|client_port| fate(*port, client_port))));
        }
    }
    fates
}

#[tokio::test(start_paused = true)]
async fn reach_agrees_with_the_simulator() {
    let mut score = Score::default();
    for (seed, mut rng, region) in networks() {
        let snapshot = rig_with(&region).await.snapshot().await;
        for _ in 0..150 {
            let ends = random_question(&mut rng, &region);
            let ports = if rng.u8(..4) == 0 { &PORTS[..] } else { &PORTS[..1] };
            let question = format!("{} {} tcp {}-{}", ends[0].0, ends[1].0, ports[0], ports[ports.len() - 1]);
            let report = report(&question, &snapshot);
            score.add(fates(&region, &ends, ports), report.answer, || format!("seed {seed}, {question}\n{report:#?}"));
        }
    }
    score.check(100);
}

fn fates_through_the_balancer(region: &FakeRegion, source: IpAddr) -> Vec<[Fate; 2]> {
    let node = region.interfaces.last().unwrap();
    let balancer = &region.balancers[0];
    let group = &balancer.target_groups[0];
    let front = node.public_address.as_ref().unwrap_or(&node.address).parse().unwrap();
    let fate = |target: &FakeInterface, client_port| {
        let mut first = Connection::new(region, None);
        let fate = first.open(source, front, 443, client_port);
        if fate != Fate::Connects {
            return fate;
        }
        let kept_client = first.seen_client.filter(|_| group.keeps_client_address);
        let [from, to] = [node, target].map(|own| own.address.parse().unwrap());
        Connection::new(region, kept_client).open(from, to, group.port, client_port)
    };

    let zone =
        |own: &FakeInterface| region.routing.subnets.iter().find(|subnet| subnet.id == own.subnet).unwrap().zone();
    let crosses_zones = group.crosses_zones.unwrap_or(balancer.crosses_zones || balancer.path.starts_with("app/"));
    let mut fates = Vec::new();
    for id in &group.targets {
        let target = region.interfaces.iter().find(|own| own.address == *id || own.instance.as_ref() == Some(id));
        let target = target.unwrap();
        if crosses_zones || zone(target) == zone(node) {
            fates.push(CLIENT_PORTS.map(|client_port| fate(target, client_port)));
        }
    }
    if fates.is_empty() { vec![[Fate::Fails; 2]] } else { fates }
}

#[tokio::test(start_paused = true)]
async fn reach_through_a_load_balancer_agrees_with_the_simulator() {
    let mut score = Score::default();
    for (seed, _, region) in networks() {
        let snapshot = rig_with(&region).await.snapshot().await;
        let outsiders = if region.balancers[0].is_internal { &[][..] } else { &OUTSIDERS[..2] };
        for source in instances(&region).into_iter().map(|host| host.address.as_str()).chain(outsiders.iter().copied())
        {
            let question = format!("{source} {BALANCER} tcp 443");
            let report = report(&question, &snapshot);
            let fates = fates_through_the_balancer(&region, source.parse().unwrap());
            score.add(fates, report.answer, || format!("seed {seed}, {question}\n{report:#?}"));
        }
    }
    score.check(10);
}

#[tokio::test(start_paused = true)]
async fn a_read_of_only_the_two_ends_gives_the_answer_of_a_whole_snapshot() {
    for (seed, mut rng, region) in networks().take(12) {
        let rig = rig_with(&region).await;
        let whole = rig.snapshot().await;
        let mut questions =
            vec![[OUTSIDERS[0].to_owned(), BALANCER.to_owned()], ["10.1.0.0/16".to_owned(), "g00".to_owned()]];
        questions.extend((0..6).map(|_| random_question(&mut rng, &region).map(|(word, _)| word)));
        for ends in questions {
            let part = load::read(&rig.session, &ReadSet::to_reach(&ends)).await.unwrap().snapshot;
            let question = format!("{} tcp 443", ends.join(" "));
            let [from_part, from_whole] = [&part, &whole].map(|snapshot| report(&question, snapshot));
            assert_eq!(from_part.steps, from_whole.steps, "seed {seed}, {question}");
            assert_eq!(from_part.answer, from_whole.answer, "seed {seed}, {question}");
        }
    }
}

fn with_one_part_unread(whole: &Snapshot, rng: &mut Rng) -> Snapshot {
    let mut snapshot = whole.clone();
    let topology = std::sync::Arc::make_mut(&mut snapshot.topology);
    match rng.u8(..8) {
        0 => topology.nat_gateways = Known::Unread,
        1 => topology.peerings = Known::Unread,
        2 => topology.transit_attachments = Known::Unread,
        3 => topology.transit_gateways = Known::Unread,
        4 => topology.transit_routes.clear(),
        5 => topology.exclusions = Known::Unread,
        6 => topology.block_mode = Known::Unread,
        _ => snapshot.acls = Known::Unread,
    }
    snapshot
}

#[tokio::test(start_paused = true)]
async fn a_part_that_is_unread_never_makes_an_answer_wrong() {
    let mut score = Score::default();
    for (seed, mut rng, region) in networks() {
        let snapshot = with_one_part_unread(&rig_with(&region).await.snapshot().await, &mut rng);
        for _ in 0..60 {
            let ends = random_question(&mut rng, &region);
            let question = format!("{} {} tcp 443", ends[0].0, ends[1].0);
            let report = report(&question, &snapshot);
            score.add(fates(&region, &ends, &[443]), report.answer, || format!("seed {seed}, {question}\n{report:#?}"));
        }
    }
    assert!(score.0[&(Some(Reachability::Yes), Reachability::Unknown)] > 20, "{score:?}");
}

#[tokio::test(start_paused = true)]
async fn exposed_agrees_with_the_simulator() {
    let mut exposed = 0;
    for (seed, _, region) in networks() {
        let found = openings(&rig_with(&region).await.snapshot().await, &ReviewContext::default());
        for host in instances(&region) {
            for address in host.public_address.iter().chain(&host.ipv6).map(|text| text.parse::<IpAddr>().unwrap()) {
                let outsiders = OUTSIDERS.iter().chain(&["203.0.113.200"]).map(|text| text.parse::<IpAddr>().unwrap());
                let sources = outsiders.filter(|source| source.is_ipv4() == address.is_ipv4()).collect();
                let ends = [(String::new(), sources), (String::new(), vec![address])];
                for port in PORTS {
                    let connects = fates(&region, &ends, &[port]).concat().contains(&Fate::Connects);
                    let is_listed = found.iter().any(|opening| {
                        let has_port =
                            opening.traffic.ports().is_some_and(|own| (own.first()..=own.last()).contains(&port));
                        let is_tcp = opening.traffic.protocol_number().is_none_or(|number| number == 6);
                        opening.address == address && opening.doubt.is_none() && has_port && is_tcp
                    });
                    assert_eq!(is_listed, connects, "seed {seed}, {address} on port {port}");
                    exposed += usize::from(connects);
                }
            }
        }
    }
    assert!(exposed > 200, "{exposed}");
}
