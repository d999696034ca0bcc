//! Builds accounts for the stand-in from a seed file.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::account::{
    FakeAccount, FakeAcl, FakeAclEntry, FakeGroup, FakeInterface, FakeLaunchTemplate, FakeRegion, FakeRule, VERSION,
};
use super::routing::{FakeRoute, FakeRouteTable, FakeSubnet};
use super::services::{FakeServiceKind, FakeServiceUse};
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
    region: FakeRegion,
    #[serde(default)]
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
    raw: Vec<FakeRule>,
    interfaces: Vec<FakeInterface>,
    launch_templates: Vec<String>,
    /// What names the group. It runs in the subnets of the group's interfaces.
    named_by: Vec<(FakeServiceKind, String)>,
}

impl FakeAccount {
    pub fn demo(now: Timestamp) -> Self {
        let seeds = [
            include_str!("../../assets/demo/storefront.toml"),
            include_str!("../../assets/demo/services.toml"),
            include_str!("../../assets/demo/network.toml"),
        ];
        // A test proves that the embedded seeds are valid.
        let members = MEMBERS.into_iter().flat_map(|(id, name, seed)| Self::named(id, name, &[seed], now)).collect();
        let mut demo = Self { members, ..Self::from_seeds(&seeds, now).unwrap_or_default() };
        let member_regions = demo.members.iter_mut().flat_map(|member| member.regions.values_mut());
        let regions = demo.regions.values_mut().chain(member_regions);
        for region in regions {
            add_default_acls(region);
            add_default_routes(region);
            super::trail::seed(region, now);
        }
        demo
    }

    pub fn from_seeds(texts: &[&str], now: Timestamp) -> Result<Self, String> {
        Self::named(ACCOUNT, "storefront", texts, now)
    }

    /// A later seed adds groups, prefix lists, load balancers and routes to the regions of an earlier one.
    pub fn named(id: &str, name: &str, texts: &[&str], now: Timestamp) -> Result<Self, String> {
        let mut regions: BTreeMap<String, FakeRegion> = BTreeMap::new();
        for text in texts {
            let seeds: BTreeMap<String, RegionSeed> = toml::from_str(text).map_err(|error| error.to_string())?;
            for (name, RegionSeed { region, group }) in seeds {
                if let Some(known) = regions.get_mut(&name) {
                    known.prefix_lists.extend_from_slice(&region.prefix_lists);
                    known.balancers.extend_from_slice(&region.balancers);
                    if !region.routing.subnets.is_empty() {
                        known.routing = region.routing.clone();
                    }
                }
                add_groups(regions.entry(name).or_insert(region), group, id, now)?;
            }
        }
        Ok(Self { version: VERSION, id: id.into(), name: name.into(), regions, members: Vec::new() })
    }
}

/// In AWS every VPC has a default ACL, which allows everything. A seed only spells out the ACLs that are of interest.
fn add_default_acls(region: &mut FakeRegion) {
    let allow_all = |egress| FakeAclEntry {
        number: 100,
        egress,
        action: "allow".to_owned(),
        protocol: "-1".to_owned(),
        ports: None,
        cidr: "0.0.0.0/0".to_owned(),
    };
    for vpc in &region.vpcs {
        if region.acls.iter().any(|acl| acl.vpc.as_ref() == Some(&vpc.id)) {
            continue;
        }
        let is_in_vpc = |group: &String| region.groups[group].vpc == vpc.id;
        let interfaces = region.interfaces.iter().filter(|interface| interface.groups.iter().any(is_in_vpc));
        let subnets: BTreeSet<String> = interfaces.map(|interface| interface.subnet.clone()).collect();
        region.acls.push(FakeAcl {
            tags: Default::default(),
            id: vpc.id.replacen("vpc", "acl", 1),
            vpc: Some(vpc.id.clone()),
            is_default: true,
            owner: None,
            subnets: subnets.into_iter().collect(),
            entries: vec![allow_all(false), allow_all(true)],
        });
    }
}

/// Where a seed has no routes, each VPC is one public subnet.
fn add_default_routes(region: &mut FakeRegion) {
    if !region.routing.subnets.is_empty() {
        return;
    }
    for vpc in &region.vpcs {
        let interface = region.interfaces.iter().find(|interface| region.vpc_of(interface) == Some(&vpc.id));
        let Some(id) = interface.map(|interface| interface.subnet.clone()) else { continue };
        let gateway = vpc.id.replacen("vpc", "igw", 1);
        let routing = &mut region.routing;
        routing.subnets.push(FakeSubnet { id, vpc: vpc.id.clone(), cidr: vpc.cidr.clone(), ..FakeSubnet::default() });
        routing.route_tables.push(FakeRouteTable {
            id: vpc.id.replacen("vpc", "rtb", 1),
            vpc: vpc.id.clone(),
            routes: vec![FakeRoute { to: "0.0.0.0/0".to_owned(), via: gateway.clone(), ..FakeRoute::default() }],
            ..FakeRouteTable::default()
        });
        routing.internet_gateways.push((gateway, vpc.id.clone()));
    }
}

/// A group or a prefix list that a seed can refer to by name.
struct NamedId {
    name: String,
    vpc: Option<String>,
    id: String,
}

/// Of several with the same name, the one in `vpc` wins.
fn id_of(known: &[NamedId], name: &str, vpc: Option<&str>) -> Result<String, String> {
    let namesakes = known.iter().filter(|named| named.name == name);
    let nearest = namesakes.min_by_key(|named| named.vpc.as_deref() != vpc);
    nearest.map(|named| named.id.clone()).ok_or_else(|| format!("nothing is named {name}"))
}

impl GroupSeed {
    /// The rules of the group whose ID is `own_id`, still without IDs of their own.
    fn all_rules(&self, own_id: &str, known: &[NamedId], now: Timestamp) -> Result<Vec<FakeRule>, String> {
        let mut rules = self.raw.clone();
        for text in &self.rules {
            rules.extend(self.rules_of_line(text, own_id, known)?);
        }
        for (text, minutes) in &self.temporary {
            let expiry = time::rfc3339(time::after(now, SignedDuration::from_mins(*minutes)));
            for mut rule in self.rules_of_line(text, own_id, known)? {
                rule.tags.insert(EXPIRES_TAG.to_owned(), expiry.clone());
                rules.push(rule);
            }
        }
        Ok(rules)
    }

    fn rules_of_line(&self, text: &str, own_id: &str, known: &[NamedId]) -> Result<Vec<FakeRule>, String> {
        let line = RuleLine::parse(text).map_err(|problem| format!("{text}: {problem}"))?;
        let mut rules = Vec::new();
        for traffic in &line.traffic {
            let (from, to) = traffic.wire_ports().unwrap_or((-1, -1));
            for spec in &line.peers {
                let (peer, peer_account) = match spec {
                    PeerSpec::Known(peer, account) => (peer.to_string(), account.as_ref().map(ToString::to_string)),
                    PeerSpec::Name(name) => (id_of(known, name, self.vpc.as_deref())?, None),
                    PeerSpec::OwnGroup | PeerSpec::MyIp => (own_id.to_owned(), None),
                };
                rules.push(FakeRule {
                    egress: line.direction == Direction::Out,
                    protocol: traffic.wire_protocol().into_owned(),
                    from,
                    to,
                    peer,
                    peer_account,
                    description: line.description.clone(),
                    ..FakeRule::default()
                });
            }
        }
        Ok(rules)
    }
}

fn add_groups(region: &mut FakeRegion, seeds: Vec<GroupSeed>, account: &str, now: Timestamp) -> Result<(), String> {
    // Every group gets its ID first, since a rule may name a group that comes later.
    let ids: Vec<String> = seeds.iter().map(|_| region.new_id("sg")).collect();
    let mut known = Vec::new();
    for (seed, id) in seeds.iter().zip(&ids) {
        known.push(NamedId { name: seed.name.clone(), vpc: seed.vpc.clone(), id: id.clone() });
    }
    for list in &region.prefix_lists {
        known.push(NamedId { name: list.name.clone(), vpc: None, id: list.id.clone() });
    }

    for (seed, id) in seeds.into_iter().zip(ids) {
        let mut rules = seed.all_rules(&id, &known, now)?;
        for rule in &mut rules {
            rule.id = region.new_id("sgr");
        }
        for name in seed.launch_templates {
            region.launch_templates.push(FakeLaunchTemplate { name, group: id.clone() });
        }
        let subnets: BTreeSet<String> = seed.interfaces.iter().map(|interface| interface.subnet.clone()).collect();
        for (kind, name) in seed.named_by {
            region.dormant.push(FakeServiceUse {
                kind,
                name,
                group: id.clone(),
                subnets: subnets.iter().cloned().collect(),
            });
        }
        for interface in seed.interfaces {
            let mut groups = vec![id.clone()];
            for name in &interface.groups {
                groups.push(id_of(&known, name, seed.vpc.as_deref())?);
            }
            let id = region.new_id("eni");
            region.interfaces.push(FakeInterface { id, groups, ..interface });
        }

        let vpc = region.vpcs.iter().find(|vpc| seed.vpc.as_ref().is_none_or(|name| *name == vpc.name));
        let vpc = vpc.ok_or("a group has no VPC")?.id.clone();
        let GroupSeed { name, description, owner, max_rules, tags, .. } = seed;
        region.store(FakeGroup {
            id,
            name,
            description,
            vpc,
            owner: owner.unwrap_or(account.into()),
            max_rules,
            tags,
            rules,
            ..FakeGroup::default()
        });
    }
    Ok(())
}
