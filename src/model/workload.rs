//! Load balancers, databases, Lambda functions and ECS services, and which interfaces are theirs.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::text::equals_ignoring_case;
use super::{GroupId, Interface, LoadBalancer, Service, ServiceUse, Snapshot};

const ECS_SERVICE_TAG: &str = "aws:ecs:serviceName";
const LAMBDA_DESCRIPTION: &str = "AWS Lambda VPC ENI";
/// Lambda may add a dash and a UUID to the function's name.
const UUID_LENGTH: usize = 36;

/// If two have the same name, the one that comes first here is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkloadKind {
    LoadBalancer,
    Database,
    Function,
    EcsService,
}

/// Something that AWS runs in a VPC, and makes the interfaces for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Workload<'a> {
    pub kind: WorkloadKind,
    pub name: &'a str,
}

/// An RDS instance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Database {
    pub name: String,
    pub cluster: Option<String>,
    pub port: Option<u16>,
    pub groups: Vec<String>,
    /// Those of its subnet group that are in the zones where it runs.
    pub subnets: Vec<String>,
}

/// Where a workload makes its interfaces.
#[derive(Clone, Debug)]
pub struct Placement<'a> {
    pub workload: Workload<'a>,
    pub groups: Vec<GroupId>,
    pub subnets: &'a [String],
}

impl WorkloadKind {
    pub const ALL: [Self; 4] = [Self::LoadBalancer, Self::Database, Self::Function, Self::EcsService];

    pub fn noun(self) -> &'static str {
        match self {
            Self::LoadBalancer => "load balancer",
            Self::Database => "database",
            Self::Function => "Lambda function",
            Self::EcsService => "ECS service",
        }
    }

    /// What to write before a name, to say which kind is meant.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::LoadBalancer => "lb:",
            Self::Database => "db:",
            Self::Function => "lambda:",
            Self::EcsService => "ecs:",
        }
    }

    /// Splits `db:orders` into its kind and its name.
    pub fn split(word: &str) -> (Option<Self>, &str) {
        for kind in Self::ALL {
            if let Some(name) = word.strip_prefix(kind.prefix()) {
                return (Some(kind), name);
            }
        }
        (None, word)
    }

    /// Anyone can write a description, so on an instance's interface it proves nothing.
    pub fn of(interface: &Interface) -> Option<Self> {
        let starts = [
            ("ELB ", Self::LoadBalancer),
            ("RDSNetworkInterface", Self::Database),
            (LAMBDA_DESCRIPTION, Self::Function),
            ("arn:aws:ecs:", Self::EcsService),
        ];
        let (_, kind) = starts.into_iter().find(|(start, _)| interface.description.starts_with(start))?;
        // The interface of an ECS task may be attached to the instance that runs the task.
        (interface.instance.is_none() || kind == Self::EcsService).then_some(kind)
    }
}

impl fmt::Display for Workload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.noun(), self.name)
    }
}

impl Workload<'_> {
    pub fn is_called(&self, word: &str) -> bool {
        let (kind, name) = WorkloadKind::split(word);
        kind.is_none_or(|kind| kind == self.kind) && equals_ignoring_case(self.name, name)
    }
}

/// The name that an interface reveals by itself.
fn name_on(interface: &Interface, kind: WorkloadKind) -> Option<&str> {
    match kind {
        WorkloadKind::LoadBalancer => {
            let path = interface.description.strip_prefix("ELB ")?;
            Some(path.split('/').nth(1).unwrap_or(path))
        }
        WorkloadKind::Function => {
            let name = interface.description.strip_prefix(LAMBDA_DESCRIPTION)?.trim_start_matches([' ', '-', ':']);
            Some(without_uuid(name)).filter(|name| !name.is_empty())
        }
        WorkloadKind::EcsService => interface.tags.get(ECS_SERVICE_TAG),
        WorkloadKind::Database => None,
    }
}

fn without_uuid(name: &str) -> &str {
    let Some((start, end)) = name.split_at_checked(name.len().saturating_sub(UUID_LENGTH)) else { return name };
    let is_uuid = end.matches('-').count() == 4 && end.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    match start.strip_suffix('-') {
        Some(start) if is_uuid => start,
        _ => name,
    }
}

/// Neither RDS, Lambda nor ECS says which interfaces it has made. They are those with its groups, in its subnets.
fn fits(interface: &Interface, groups: &[String], subnets: &[String]) -> bool {
    let has = |group: &String| interface.groups.iter().any(|own| own.as_str() == group);
    groups.len() == interface.groups.len()
        && groups.iter().all(has)
        && interface.subnet.as_ref().is_some_and(|subnet| subnets.contains(subnet))
}

impl Database {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [Some(&self.name), self.cluster.as_ref()].into_iter().flatten().map(String::as_str)
    }
}

impl Snapshot {
    pub fn all_balancers(&self) -> &[LoadBalancer] {
        self.balancers.get().map_or(&[], |balancers| balancers.as_slice())
    }

    pub fn all_databases(&self) -> &[Database] {
        self.databases.get().map_or(&[], |databases| databases.as_slice())
    }

    fn uses_of_kind(&self, kind: WorkloadKind) -> &[ServiceUse] {
        match kind {
            WorkloadKind::Function => self.service_uses.of(Service::Lambda),
            WorkloadKind::EcsService => self.service_uses.of(Service::Ecs),
            WorkloadKind::LoadBalancer | WorkloadKind::Database => &[],
        }
    }

    /// What the interface belongs to. Functions share interfaces, and databases that are set up alike cannot be told
    /// apart, so there may be several.
    pub fn workloads_of<'a>(&'a self, interface: &'a Interface) -> Vec<Workload<'a>> {
        let Some(kind) = WorkloadKind::of(interface) else { return Vec::new() };
        let mut names = BTreeSet::new();
        names.extend(name_on(interface, kind));
        if kind == WorkloadKind::Database {
            let databases = self.all_databases().iter().filter(|db| fits(interface, &db.groups, &db.subnets));
            names.extend(databases.map(|database| database.name.as_str()));
        } else if kind == WorkloadKind::Function || names.is_empty() {
            let uses = self.uses_of_kind(kind).iter().filter(|found| fits(interface, &found.groups, &found.subnets));
            names.extend(uses.map(ServiceUse::own_name));
        }
        names.into_iter().map(|name| Workload { kind, name }).collect()
    }

    /// Every workload that was read, whether or not it has an interface now. A cluster stands for its instances.
    pub fn placements(&self) -> Vec<Placement<'_>> {
        let ids = |groups: &[String]| groups.iter().map(GroupId::new).collect();
        let mut placements = Vec::new();
        for balancer in self.all_balancers() {
            let workload = Workload { kind: WorkloadKind::LoadBalancer, name: &balancer.name };
            placements.push(Placement { workload, groups: ids(&balancer.groups), subnets: &balancer.subnets });
        }
        for database in self.all_databases() {
            for name in database.names() {
                let workload = Workload { kind: WorkloadKind::Database, name };
                placements.push(Placement { workload, groups: ids(&database.groups), subnets: &database.subnets });
            }
        }
        for kind in [WorkloadKind::Function, WorkloadKind::EcsService] {
            for found in self.uses_of_kind(kind) {
                let workload = Workload { kind, name: found.own_name() };
                placements.push(Placement { workload, groups: ids(&found.groups), subnets: &found.subnets });
            }
        }
        placements
    }

    /// The workloads with this name, in the order of their kinds.
    pub fn workloads_called(&self, word: &str) -> Vec<Workload<'_>> {
        let placed = self.placements().into_iter().map(|placement| placement.workload);
        let on_interfaces = self.all_interfaces().iter().filter_map(|interface| {
            let kind = WorkloadKind::of(interface)?;
            Some(Workload { kind, name: name_on(interface, kind)? })
        });
        let found: BTreeSet<Workload> = placed.chain(on_interfaces).filter(|own| own.is_called(word)).collect();
        found.into_iter().collect()
    }

    pub fn interfaces_of_workload(&self, workload: Workload) -> Vec<&Interface> {
        let mut names = vec![workload.name];
        if workload.kind == WorkloadKind::Database {
            let members = self.all_databases().iter().filter(|db| db.cluster.as_deref() == Some(workload.name));
            names.extend(members.map(|database| database.name.as_str()));
        }
        let is_its = |interface: &&Interface| {
            WorkloadKind::of(interface) == Some(workload.kind)
                && self.workloads_of(interface).iter().any(|own| names.contains(&own.name))
        };
        self.all_interfaces().iter().filter(is_its).collect()
    }
}
