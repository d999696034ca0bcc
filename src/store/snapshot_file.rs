//! Snapshots on disk. The console's cache is one too.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::network_shapes::{AclShape, InterfaceShape, ListShape, Net, each};
use super::shapes::{GroupShape, is_default};
use super::{StoreError, aws_json, files};
use crate::model::topology::Topology;
use crate::model::{
    AccountId, Database, Extent, Group, GroupId, Interfaces, Known, LaunchTemplate, LoadBalancer, PrefixList, Problem,
    RemoteUse, Service, ServiceUse, ServiceUses, Snapshot, Vpc, VpcId, refuse,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    acl_quota: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    launch_templates: Option<Vec<TemplateShape>>,
    /// By service. One that was not read is left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    services: BTreeMap<String, Vec<ServiceUseShape>>,
    remote_uses: Option<Vec<RemoteShape>>,
    #[serde(default, skip_serializing_if = "is_default")]
    topology: Arc<Topology>,
    #[serde(default, skip_serializing_if = "is_default")]
    load_balancers: Known<Arc<Vec<LoadBalancer>>>,
    #[serde(default, skip_serializing_if = "is_default")]
    databases: Known<Arc<Vec<Database>>>,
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
struct VpcShape {
    id: String,
    name: Option<String>,
    cidrs: Vec<Net>,
    is_default: bool,
}

#[derive(Serialize, Deserialize)]
struct TemplateShape {
    id: String,
    name: String,
    version: i64,
    groups: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct ServiceUseShape {
    name: String,
    groups: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    subnets: Vec<String>,
}

fn service_shapes(uses: &ServiceUses) -> BTreeMap<String, Vec<ServiceUseShape>> {
    let mut shapes = BTreeMap::new();
    for (service, found) in &uses.0 {
        if let Some(found) = found.get() {
            let shape = |ServiceUse { name, groups, subnets }| ServiceUseShape { name, groups, subnets };
            shapes.insert(service.key().to_owned(), each(found.to_vec(), shape));
        }
    }
    shapes
}

fn service_uses(mut shapes: BTreeMap<String, Vec<ServiceUseShape>>) -> ServiceUses {
    let mut uses = ServiceUses::default();
    for service in Service::ALL {
        if let Some(found) = shapes.remove(service.key()) {
            let found = each(found, |ServiceUseShape { name, groups, subnets }| ServiceUse { name, groups, subnets });
            uses.0.insert(service, Known::Read(Arc::new(found)));
        }
    }
    uses
}

#[derive(Serialize, Deserialize)]
struct RemoteShape {
    group: String,
    vpc: String,
    is_association: bool,
}

impl From<&Snapshot> for SnapshotShape {
    fn from(snapshot: &Snapshot) -> Self {
        let vpc = |Vpc { id, name, cidrs, is_default }| VpcShape {
            id: id.to_string(),
            name,
            cidrs: each(cidrs, Net),
            is_default,
        };
        let template = |LaunchTemplate { id, name, version, groups }| TemplateShape { id, name, version, groups };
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
            prefix_lists: snapshot
                .prefix_lists
                .get()
                .map(|lists| each(lists.values().filter(|list| !list.id.is_staged()), Into::into)),
            interfaces: snapshot.interfaces.get().map(|interfaces| each(interfaces.all().to_vec(), Into::into)),
            instance_names: snapshot.instance_names.get().cloned(),
            acls: snapshot.acls.get().map(|acls| each(acls.to_vec(), Into::into)),
            acl_quota: snapshot.acl_quota.get().copied(),
            launch_templates: snapshot.launch_templates.get().map(|templates| each(templates.to_vec(), template)),
            services: service_shapes(&snapshot.service_uses),
            remote_uses: snapshot.remote_uses.get().map(|uses| each(uses.to_vec(), remote)),
            topology: Arc::clone(&snapshot.topology),
            load_balancers: snapshot.balancers.clone(),
            databases: snapshot.databases.clone(),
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
        let list = |shape| {
            let list = PrefixList::from(shape);
            (list.id.clone(), list)
        };
        let template = |TemplateShape { id, name, version, groups }| LaunchTemplate { id, name, version, groups };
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
                .map(|interfaces| Arc::new(Interfaces::new(each(interfaces, Into::into), None))),
            instance_names: Known::if_present(shape.instance_names),
            acls: Known::if_present(shape.acls).map(|acls| Arc::new(each(acls, Into::into))),
            acl_quota: Known::if_present(shape.acl_quota),
            launch_templates: Known::if_present(shape.launch_templates)
                .map(|templates| Arc::new(each(templates, template))),
            service_uses: service_uses(shape.services),
            remote_uses: Known::if_present(shape.remote_uses).map(|uses| Arc::new(each(uses, remote))),
            quota: Known::if_present(shape.quota),
            topology: shape.topology,
            balancers: shape.load_balancers,
            databases: shape.databases,
            caveats: shape.gaps,
            ..Self::default()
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
