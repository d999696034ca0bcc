//! Snapshots on disk. The console's cache is one too.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::shapes::{DirectionShape, GroupShape, is_default};
use super::{StoreError, aws_json, files};
use crate::model::{
    AccountId, Acl, AclEntry, Direction, Extent, Family, Group, GroupId, Interface, Interfaces, Known, PrefixList,
    PrefixListId, Problem, RemoteUse, Snapshot, Traffic, Vpc, VpcId, refuse,
};

const VERSION: u64 = 1;
const MOST_BYTES: u64 = 400 << 20;
const FORMAT: &str = "sgtui-snapshot";

#[derive(Serialize, Deserialize)]
struct SnapshotShape {
    format: String,
    version: u64,
    account: Option<String>,
    region: Option<String>,
    taken_at: Option<Timestamp>,
    has_every_group: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    may_lack_rules: bool,
    quota: Option<u32>,
    gaps: Vec<String>,
    vpcs: Option<Vec<VpcShape>>,
    prefix_lists: Option<Vec<ListShape>>,
    interfaces: Option<Vec<InterfaceShape>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    instance_names: Option<Arc<BTreeMap<String, String>>>,
    acls: Option<Vec<AclShape>>,
    remote_uses: Option<Vec<RemoteShape>>,
    groups: Vec<SharedGroup>,
}

/// Converts one group at a time, so a large account is never in memory twice.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "GroupShape", into = "GroupShape")]
struct SharedGroup(Arc<Group>);

impl From<GroupShape> for SharedGroup {
    fn from(shape: GroupShape) -> Self {
        Self(Arc::new(shape.into()))
    }
}

impl From<SharedGroup> for GroupShape {
    fn from(group: SharedGroup) -> Self {
        (&*group.0).into()
    }
}

#[derive(Serialize, Deserialize)]
struct Net(#[serde(with = "as_text")] ipnet::IpNet);

mod as_text {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(net: &ipnet::IpNet, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(net)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ipnet::IpNet, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[derive(Serialize, Deserialize)]
struct VpcShape {
    id: String,
    name: Option<String>,
    cidrs: Vec<Net>,
    is_default: bool,
}

#[derive(Serialize, Deserialize)]
struct ListShape {
    id: String,
    name: String,
    ipv6: bool,
    max_entries: Option<u32>,
    entries: Option<Vec<Net>>,
}

#[derive(Serialize, Deserialize)]
struct InterfaceShape {
    id: String,
    kind: String,
    description: String,
    instance: Option<String>,
    subnet: Option<String>,
    addresses: Vec<IpAddr>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    prefixes: Vec<Net>,
    public_addresses: Vec<IpAddr>,
    groups: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct AclShape {
    id: String,
    subnets: Vec<String>,
    entries: Vec<EntryShape>,
}

#[derive(Serialize, Deserialize)]
struct EntryShape {
    number: i32,
    #[serde(with = "DirectionShape")]
    direction: Direction,
    allows: bool,
    protocol: String,
    ports: Option<(i32, i32)>,
    cidr: Net,
}

#[derive(Serialize, Deserialize)]
struct RemoteShape {
    group: String,
    vpc: String,
    is_association: bool,
}

fn each<T, U, C: FromIterator<U>>(items: impl IntoIterator<Item = T>, convert: impl FnMut(T) -> U) -> C {
    items.into_iter().map(convert).collect()
}

impl From<&Snapshot> for SnapshotShape {
    fn from(snapshot: &Snapshot) -> Self {
        let vpc = |Vpc { id, name, cidrs, is_default }| VpcShape {
            id: id.to_string(),
            name,
            cidrs: each(cidrs, Net),
            is_default,
        };
        let list = |PrefixList { id, name, family, max_entries, entries }| ListShape {
            id: id.to_string(),
            name,
            ipv6: family == Family::V6,
            max_entries,
            entries: entries.get().map(|nets| each(nets.iter().copied(), Net)),
        };
        let interface =
            |Interface { id, kind, description, instance, subnet, addresses, prefixes, public_addresses, groups }| {
                InterfaceShape {
                    id,
                    kind,
                    description,
                    instance,
                    subnet,
                    addresses,
                    prefixes: each(prefixes, Net),
                    public_addresses,
                    groups: each(groups, |id| id.to_string()),
                }
            };
        let entry = |AclEntry { number, direction, allows, traffic, net }| EntryShape {
            number,
            direction,
            allows,
            protocol: traffic.protocol().into(),
            ports: traffic.wire_ports(),
            cidr: Net(net),
        };
        let acl = |Acl { id, subnets, entries }| AclShape { id, subnets, entries: each(entries, entry) };
        let remote = |RemoteUse { group, vpc, is_association }| RemoteShape {
            group: group.to_string(),
            vpc: vpc.to_string(),
            is_association,
        };
        Self {
            format: FORMAT.to_owned(),
            version: VERSION,
            account: snapshot.account.as_ref().map(ToString::to_string),
            region: snapshot.region.clone(),
            taken_at: snapshot.taken_at,
            has_every_group: snapshot.has_every_group(),
            may_lack_rules: matches!(snapshot.extent, Extent::CutShort | Extent::FirstPages),
            quota: snapshot.quota.get().copied(),
            gaps: snapshot.gaps(),
            vpcs: snapshot.vpcs.get().map(|vpcs| each(vpcs.values().cloned(), vpc)),
            prefix_lists: snapshot.prefix_lists.get().map(|lists| each(lists.values().cloned(), list)),
            interfaces: snapshot.interfaces.get().map(|interfaces| each(interfaces.all().to_vec(), interface)),
            instance_names: snapshot.instance_names.get().cloned(),
            acls: snapshot.acls.get().map(|acls| each(acls.to_vec(), acl)),
            remote_uses: snapshot.remote_uses.get().map(|uses| each(uses.to_vec(), remote)),
            groups: each(snapshot.groups.values().filter(|group| !group.id.is_staged()).cloned(), SharedGroup),
        }
    }
}

impl From<SnapshotShape> for Snapshot {
    fn from(shape: SnapshotShape) -> Self {
        let nets = |nets: Vec<Net>| each(nets, |net| net.0);
        let vpc = |VpcShape { id, name, cidrs, is_default }| {
            (VpcId::new(&id), Vpc { id: VpcId::new(id), name, cidrs: nets(cidrs), is_default })
        };
        let list = |ListShape { id, name, ipv6, max_entries, entries }| {
            let (id, family) = (PrefixListId::new(id), if ipv6 { Family::V6 } else { Family::V4 });
            (id.clone(), PrefixList { id, name, family, max_entries, entries: Known::if_present(entries.map(nets)) })
        };
        let interface = |InterfaceShape {
                             id,
                             kind,
                             description,
                             instance,
                             subnet,
                             addresses,
                             prefixes,
                             public_addresses,
                             groups,
                         }| {
            Interface {
                id,
                kind,
                description,
                instance,
                subnet,
                addresses,
                prefixes: nets(prefixes),
                public_addresses,
                groups: each(groups, GroupId::new),
            }
        };
        let entry = |EntryShape { number, direction, allows, protocol, ports, cidr }| {
            let (from, to) = ports.unzip();
            AclEntry {
                number,
                direction,
                allows,
                traffic: Traffic::from_wire(&protocol, from, to).unwrap_or(Traffic::Unreadable),
                net: cidr.0,
            }
        };
        let acl = |AclShape { id, subnets, entries }| Acl { id, subnets, entries: each(entries, entry) };
        let remote = |RemoteShape { group, vpc, is_association }| RemoteUse {
            group: GroupId::new(group),
            vpc: VpcId::new(vpc),
            is_association,
        };
        Self {
            account: shape.account.map(AccountId::new),
            region: shape.region,
            taken_at: shape.taken_at,
            groups: each(shape.groups, |group| group.0),
            extent: match (shape.may_lack_rules, shape.has_every_group) {
                (true, _) => Extent::CutShort,
                (false, true) => Extent::Everything,
                (false, false) => Extent::default(),
            },
            vpcs: Known::if_present(shape.vpcs).map(|vpcs| Arc::new(each(vpcs, vpc))),
            prefix_lists: Known::if_present(shape.prefix_lists).map(|lists| Arc::new(each(lists, list))),
            interfaces: Known::if_present(shape.interfaces)
                .map(|interfaces| Arc::new(Interfaces::new(each(interfaces, interface), None))),
            instance_names: Known::if_present(shape.instance_names),
            acls: Known::if_present(shape.acls).map(|acls| Arc::new(each(acls, acl))),
            remote_uses: Known::if_present(shape.remote_uses).map(|uses| Arc::new(each(uses, remote))),
            quota: Known::if_present(shape.quota),
            caveats: shape.gaps,
        }
    }
}

pub fn write(snapshot: &Snapshot, to: &mut impl Write) -> io::Result<()> {
    super::write_json(to, &SnapshotShape::from(snapshot))?;
    to.write_all(b"\n")
}

pub fn save(snapshot: &Snapshot, path: &Path) -> Result<(), StoreError> {
    files::replace(path, |file| write(snapshot, file))
}

/// Opens sgtui's own snapshot, or what the AWS CLI prints.
pub fn load(path: &Path) -> Result<Snapshot, Problem> {
    let text = files::read_text(path, MOST_BYTES)?;
    if !text.trim_start().starts_with(['{', '[']) {
        refuse!(
            "{} is not JSON; give a file from sgtui snapshot, or from the AWS CLI with --output json",
            path.display()
        );
    }
    if !text.contains(&format!("\"{FORMAT}\"")) {
        return aws_json::parse(&text).map_err(|problem| problem.at(path.display()));
    }
    let shape = files::parse_versioned(text.as_bytes(), VERSION, path, |shape: &SnapshotShape| shape.version);
    shape.map(Into::into).map_err(|error| Problem::new(error.0))
}
