//! Accounts of any size, for the benchmark.

use std::net::Ipv4Addr;

use super::HOME_REGION;
use super::account::{FakeAccount, FakeGroup, FakeInterface, FakePrefixList, FakeRegion, FakeRule, FakeVpc, VERSION};
use super::seed::ACCOUNT;

/// How much a synthetic region holds.
#[derive(Clone, Copy)]
pub struct SyntheticSize {
    /// Named `group-0` and up.
    pub groups: usize,
    /// In all of them together.
    pub rules: usize,
    pub quota: u32,
    /// In each of the prefix lists `old` and `new`, if any.
    pub entries: u32,
    /// Beyond the one that each group has. Without `vpcs`, they are all of `group-0`.
    pub interfaces: u32,
    /// Without a number, there is one VPC that has no routes.
    pub vpcs: Option<u8>,
}

/// Half of their entries are the same, and no two touch.
fn prefix_lists(entries: u32) -> Vec<FakePrefixList> {
    if entries == 0 {
        return Vec::new();
    }
    let list = |number: u32, name: &str| {
        let entry = |index| format!("{}/32", Ipv4Addr::from_bits(0xc612_0000 + 2 * index + number * entries));
        FakePrefixList {
            id: format!("pl-0000000{number}"),
            name: name.to_owned(),
            max_entries: entries,
            entries: (0..entries).map(entry).collect(),
            ..FakePrefixList::default()
        }
    };
    vec![list(0, "old"), list(1, "new")]
}

impl FakeAccount {
    /// Each account has the shape in each of its regions.
    pub fn synthetic(shape: SyntheticSize, accounts: u64, regions: usize) -> Self {
        let others = crate::model::regions().map(|(name, _)| name).filter(|name| *name != HOME_REGION);
        let names: Vec<_> = [HOME_REGION].into_iter().chain(others).take(regions).collect();
        let account = |number: u64| {
            let id = if number == 0 { ACCOUNT.to_owned() } else { (900_000_000_000 + number).to_string() };
            let regions = names.iter().map(|name| ((*name).to_owned(), region(shape, &id))).collect();
            Self { version: VERSION, id, name: format!("account-{number}"), regions, members: Vec::new() }
        };
        Self { members: (1..accounts).map(account).collect(), ..account(0) }
    }
}

/// The rule with this number in the group at `index`. `ids` are those of all the groups.
fn rule(shape: SyntheticSize, ids: &[String], index: usize, number: usize) -> FakeRule {
    if number == 0 {
        return FakeRule::all_egress_to("0.0.0.0/0");
    }
    let port = [22, 80, 443, 5432, 8080, 9090, 6379][(index + number) % 7];
    let (peer, description) = match number {
        1 if shape.entries > 0 => ("pl-00000000".to_owned(), None),
        1 if index.is_multiple_of(50) => ("0.0.0.0/0".to_owned(), None),
        _ if number % 10 == 2 => (ids[(index + number) % ids.len()].clone(), Some(format!("service {number}"))),
        _ if number % 10 == 3 => (format!("2001:db8:{:x}:{number:x}::/64", index + 1), None),
        _ => {
            (format!("10.{}.{}.0/24", index % 256, number % 256), Some(format!("team {} office {number}", index % 97)))
        }
    };
    FakeRule { protocol: "tcp".into(), from: port, to: port, peer, description, ..FakeRule::default() }
}

fn crowd_first_group(region: &mut FakeRegion, interfaces: u32) {
    for number in 0..interfaces {
        let id = region.new_id("eni");
        let address = Ipv4Addr::from_bits(0x0a80_0000 + number).to_string();
        region.interfaces.push(FakeInterface { id, address, ..region.interfaces[0].clone() });
    }
}

fn region(shape: SyntheticSize, account: &str) -> FakeRegion {
    let SyntheticSize { groups, rules, quota, entries, interfaces, vpcs } = shape;
    let vpc = FakeVpc {
        id: "vpc-0123456789abcdef0".into(),
        name: "large".into(),
        cidr: "10.0.0.0/8".into(),
        ..FakeVpc::default()
    };
    let mut region = FakeRegion {
        quota: Some(quota),
        vpcs: vec![vpc.clone()],
        prefix_lists: prefix_lists(entries),
        ..FakeRegion::default()
    };
    let ids: Vec<String> = (0..groups).map(|_| region.new_id("sg")).collect();
    for (index, id) in ids.iter().enumerate() {
        let rules = (0..rules / groups)
            .map(|number| FakeRule { id: region.new_id("sgr"), ..rule(shape, &ids, index, number) })
            .collect();
        let name = format!("group-{index}");
        let description = format!("Service {index}");
        region.store(FakeGroup {
            id: id.clone(),
            name,
            description,
            vpc: vpc.id.clone(),
            owner: account.into(),
            rules,
            ..FakeGroup::default()
        });
        let eni = FakeInterface {
            id: region.new_id("eni"),
            instance: Some(region.new_id("i")),
            name: Some(format!("server-{index}")),
            subnet: "subnet-0123456789abcdef0".into(),
            address: format!("10.200.{}.{}", index / 250, index % 250 + 4),
            groups: vec![id.clone()],
            ..FakeInterface::default()
        };
        region.interfaces.push(eni);
    }
    match vpcs {
        Some(vpcs) => super::synthetic_network::spread(&mut region, &ids, vpcs, groups + interfaces as usize),
        None => crowd_first_group(&mut region, interfaces),
    }

    // Rendering now keeps that work out of the benchmark's first request.
    for group in region.groups.values() {
        super::describe::rendered(group, &region);
    }
    region
}
