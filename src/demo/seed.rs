//! Builds accounts for the stand-in from a seed file.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::account::{Account, Group, Interface, LaunchTemplate, Region, Rule, VERSION};
use super::services::{Dormant, Kind};
use crate::model::line::RuleLine;
use crate::model::{Direction, EXPIRES_TAG, PeerSpec, time};

pub(super) const ACCOUNT: &str = "111122223333";
/// The rest of the demo's organisation.
const MEMBERS: [(&str, &str, &str); 3] = [
    ("222233334444", "analytics", include_str!("../../assets/demo/analytics.toml")),
    ("555566667777", "sandbox", include_str!("../../assets/demo/sandbox.toml")),
    ("888899990000", "security", include_str!("../../assets/demo/security.toml")),
];

/// The format of the files in `assets/demo`. Names stand for IDs throughout.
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
    launch_templates: Vec<String>,
    /// What names the group without having an interface.
    named_by: Vec<(Kind, String)>,
}

impl Account {
    pub fn demo(now: Timestamp) -> Self {
        let seeds =
            [include_str!("../../assets/demo/storefront.toml"), include_str!("../../assets/demo/services.toml")];
        // A test proves that the embedded seeds are valid.
        let members = MEMBERS.into_iter().flat_map(|(id, name, seed)| Self::named(id, name, &[seed], now)).collect();
        let mut demo = Self { members, ..Self::from_seeds(&seeds, now).unwrap_or_default() };
        let regions =
            demo.regions.values_mut().chain(demo.members.iter_mut().flat_map(|member| member.regions.values_mut()));
        for region in regions {
            super::trail::seed(region, now);
        }
        demo
    }

    pub fn from_seeds(texts: &[&str], now: Timestamp) -> Result<Self, String> {
        Self::named(ACCOUNT, "storefront", texts, now)
    }

    /// A later seed adds groups and prefix lists to the regions of an earlier one.
    pub fn named(id: &str, name: &str, texts: &[&str], now: Timestamp) -> Result<Self, String> {
        let mut regions: BTreeMap<String, Region> = BTreeMap::new();
        for text in texts {
            let seeds: BTreeMap<String, RegionSeed> = toml::from_str(text).map_err(|error| error.to_string())?;
            for (name, RegionSeed { region, group }) in seeds {
                let lists = region.prefix_lists.clone();
                let known = regions.entry(name).and_modify(|known| known.prefix_lists.extend(lists));
                grow(known.or_insert(region), group, id, now)?;
            }
        }
        Ok(Self { version: VERSION, id: id.into(), name: name.into(), regions, members: Vec::new() })
    }
}

fn grow(region: &mut Region, seeds: Vec<GroupSeed>, account: &str, now: Timestamp) -> Result<(), String> {
    let ids: Vec<String> = seeds.iter().map(|_| region.new_id("sg")).collect();
    let groups = seeds.iter().zip(&ids).map(|(seed, id)| (seed.name.clone(), seed.vpc.clone(), id.clone()));
    let lists = region.prefix_lists.iter().map(|list| (list.name.clone(), None, list.id.clone()));
    let named: Vec<_> = groups.chain(lists).collect();
    for (seed, id) in seeds.into_iter().zip(ids) {
        let id_of = |name: &str| {
            let namesakes = named.iter().filter(|(known, ..)| known == name);
            let nearest = namesakes.min_by_key(|(_, vpc, _)| *vpc != seed.vpc);
            nearest.map(|(.., id)| id.clone()).ok_or_else(|| format!("nothing is named {name}"))
        };
        let mut rules = seed.raw;
        let permanent = seed.rules.iter().map(|line| (line, None));
        for (text, minutes) in permanent.chain(seed.temporary.iter().map(|(line, minutes)| (line, Some(*minutes)))) {
            let line = RuleLine::parse(text).map_err(|problem| format!("{text}: {problem}"))?;
            let expiry = minutes.map(|minutes| time::rfc3339(time::after(now, SignedDuration::from_mins(minutes))));
            for (traffic, spec) in
                line.traffic.iter().flat_map(|traffic| line.peers.iter().map(move |spec| (traffic, spec)))
            {
                let (from, to) = traffic.wire_ports().unwrap_or((-1, -1));
                let (peer, peer_account) = match spec {
                    PeerSpec::Known(peer, account) => (peer.to_string(), account.as_ref().map(ToString::to_string)),
                    PeerSpec::Name(name) => (id_of(name)?, None),
                    PeerSpec::OwnGroup | PeerSpec::MyIp => (id.clone(), None),
                };
                let egress = line.direction == Direction::Out;
                let protocol = traffic.wire_protocol().into_owned();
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
        for rule in rules.iter_mut() {
            rule.id = region.new_id("sgr");
        }
        region
            .launch_templates
            .extend(seed.launch_templates.into_iter().map(|name| LaunchTemplate { name, group: id.clone() }));
        region.dormant.extend(seed.named_by.into_iter().map(|(kind, name)| Dormant { kind, name, group: id.clone() }));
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
            owner: owner.unwrap_or(account.into()),
            max_rules,
            tags,
            rules,
            ..Group::default()
        });
    }
    Ok(())
}
