//! Builds accounts for the stand-in: from a seed file, or of any size for the benchmark.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::HOME_REGION;
use super::account::{Account, Group, Interface, Region, Rule, VERSION, Vpc};
use crate::model::line::RuleLine;
use crate::model::{Direction, EXPIRES_TAG, PeerSpec, time};

const ACCOUNT: &str = "111122223333";

/// The format of `assets/demo.toml`. Names stand for IDs throughout.
#[derive(Deserialize)]
struct RegionSeed {
    #[serde(flatten)]
    region: Region,
    group: Vec<GroupSeed>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GroupSeed {
    name: String,
    description: String,
    vpc: Option<String>,
    owner: Option<String>,
    max_rules: Option<u32>,
    tags: BTreeMap<String, String>,
    rules: Vec<String>,
    /// Rules with the minutes until they expire.
    temporary: Vec<(String, i64)>,
    /// Rules as EC2 would hold them, for what no rule line can say.
    raw: Vec<Rule>,
    interfaces: Vec<Interface>,
}

impl Account {
    pub fn demo(now: Timestamp) -> Self {
        // A test proves that the embedded seed is valid.
        Self::from_seed(include_str!("../../assets/demo.toml"), now).unwrap_or_default()
    }

    pub fn from_seed(text: &str, now: Timestamp) -> Result<Self, String> {
        let seeds: BTreeMap<String, RegionSeed> = toml::from_str(text).map_err(|error| error.to_string())?;
        let regions =
            seeds.into_iter().map(|(name, seed)| Ok((name, grow(seed, now)?))).collect::<Result<_, String>>()?;
        Ok(Self { version: VERSION, id: ACCOUNT.into(), regions })
    }

    /// An account of `groups` groups named `group-0` and up, with `rules` rules between them.
    pub fn synthetic(groups: usize, rules: usize) -> Self {
        let vpc = Vpc {
            id: "vpc-0123456789abcdef0".into(),
            name: "large".into(),
            cidr: "10.0.0.0/8".into(),
            ..Vpc::default()
        };
        let mut region = Region { quota: Some(200), vpcs: vec![vpc.clone()], ..Region::default() };
        let ids: Vec<String> = (0..groups).map(|_| region.new_id("sg")).collect();
        for (index, id) in ids.iter().enumerate() {
            let rules = (0..rules / groups).map(|number| {
                let port = [22, 80, 443, 5432, 8080, 9090, 6379][(index + number) % 7];
                let (peer, description) = match number {
                    0 => {
                        return Rule {
                            egress: true,
                            protocol: "-1".into(),
                            from: -1,
                            to: -1,
                            peer: "0.0.0.0/0".into(),
                            ..Rule::default()
                        };
                    }
                    1 if index % 50 == 0 => ("0.0.0.0/0".to_owned(), None),
                    _ if number % 10 == 2 => {
                        (ids[(index + number) % groups].clone(), Some(format!("service {number}")))
                    }
                    _ if number % 10 == 3 => (format!("2001:db8:{:x}:{number:x}::/64", index + 1), None),
                    _ => (
                        format!("10.{}.{}.0/24", index % 256, number % 256),
                        Some(format!("team {} office {number}", index % 97)),
                    ),
                };
                Rule { protocol: "tcp".into(), from: port, to: port, peer, description, ..Rule::default() }
            });
            let rules = rules.map(|rule| Rule { id: region.new_id("sgr"), ..rule }).collect();
            let (name, description) = (format!("group-{index}"), format!("Service {index}"));
            region.store(Group {
                id: id.clone(),
                name,
                description,
                vpc: vpc.id.clone(),
                owner: ACCOUNT.into(),
                rules,
                ..Group::default()
            });
            let eni = Interface {
                id: region.new_id("eni"),
                instance: Some(region.new_id("i")),
                subnet: "subnet-0123456789abcdef0".into(),
                address: format!("10.200.{}.{}", index / 250, index % 250 + 4),
                groups: vec![id.clone()],
                ..Interface::default()
            };
            region.interfaces.push(eni);
        }
        for group in region.groups.values() {
            super::describe::rendered(group, &region);
        }
        Self { version: VERSION, id: ACCOUNT.into(), regions: BTreeMap::from([(HOME_REGION.to_owned(), region)]) }
    }
}

fn grow(RegionSeed { mut region, group: seeds }: RegionSeed, now: Timestamp) -> Result<Region, String> {
    let ids: Vec<String> = seeds.iter().map(|_| region.new_id("sg")).collect();
    let lists = region.prefix_lists.iter().map(|list| (list.name.clone(), list.id.clone()));
    // Where a name repeats, the first group has it.
    let named: HashMap<String, String> =
        seeds.iter().map(|seed| seed.name.clone()).zip(ids.clone()).rev().chain(lists).collect();
    let id_of = |name: &str| named.get(name).cloned().ok_or_else(|| format!("nothing is named {name}"));
    for (seed, id) in seeds.into_iter().zip(ids) {
        let mut rules = seed.raw;
        let permanent = seed.rules.iter().map(|line| (line, None));
        for (text, minutes) in permanent.chain(seed.temporary.iter().map(|(line, minutes)| (line, Some(*minutes)))) {
            let line = RuleLine::parse(text).map_err(|problem| format!("{text}: {problem}"))?;
            let expiry = minutes.map(|minutes| time::rfc3339(time::after(now, SignedDuration::from_mins(minutes))));
            let (from, to) = line.traffic.wire_ports().unwrap_or((-1, -1));
            for spec in &line.peers {
                let (peer, peer_account) = match spec {
                    PeerSpec::Known(peer, account) => (peer.to_string(), account.as_ref().map(ToString::to_string)),
                    PeerSpec::Name(name) => (id_of(name)?, None),
                    PeerSpec::OwnGroup | PeerSpec::MyIp => (id.clone(), None),
                };
                let (egress, protocol) = (line.direction == Direction::Out, line.traffic.wire_protocol().into_owned());
                let tags = expiry.iter().map(|expiry| (EXPIRES_TAG.to_owned(), expiry.clone())).collect();
                rules.push(Rule {
                    id: String::new(),
                    egress,
                    protocol,
                    from,
                    to,
                    peer,
                    peer_account,
                    description: line.description.clone(),
                    tags,
                });
            }
        }
        rules.iter_mut().for_each(|rule| rule.id = region.new_id("sgr"));
        for mut eni in seed.interfaces {
            eni.id = region.new_id("eni");
            eni.groups = [Ok(id.clone())]
                .into_iter()
                .chain(eni.groups.iter().map(|name| id_of(name)))
                .collect::<Result<_, _>>()?;
            region.interfaces.push(eni);
        }
        let vpc = region
            .vpcs
            .iter()
            .find(|vpc| seed.vpc.as_ref().is_none_or(|name| *name == vpc.name))
            .ok_or("a group has no VPC")?
            .id
            .clone();
        let GroupSeed { name, description, owner, max_rules, tags, .. } = seed;
        region.store(Group {
            id,
            name,
            description,
            vpc,
            owner: owner.unwrap_or(ACCOUNT.into()),
            max_rules,
            tags,
            rules,
            ..Group::default()
        });
    }
    Ok(region)
}
