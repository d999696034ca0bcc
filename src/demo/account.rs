//! The stand-in's state, in EC2's own terms.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::balancers::FakeBalancer;
use super::form::Refusal;
use super::routing::FakeRouting;

pub const VERSION: u32 = 1;

/// An account of the stand-in. This is also the format of the demo's file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FakeAccount {
    pub(super) version: u32,
    pub(super) id: String,
    pub(super) regions: BTreeMap<String, FakeRegion>,
    /// The account's name in its organisation, which is also the name of its profile.
    #[serde(default)]
    pub(super) name: String,
    /// The other accounts of the organisation that it manages.
    #[serde(default)]
    pub(super) members: Vec<FakeAccount>,
}

impl FakeAccount {
    /// The account whose number is in this key ID, or else this one.
    pub(super) fn of_key(&mut self, key_id: &str) -> &mut Self {
        match self.members.iter().position(|member| key_id.ends_with(&member.id)) {
            Some(index) => &mut self.members[index],
            None => self,
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.members)
    }

    /// A demo that was begun before the stand-in had routes gets those of a new one.
    pub(super) fn add_missing_routes(&mut self, new: &Self) {
        for (name, region) in self.regions.iter_mut().filter(|(_, region)| region.routing.subnets.is_empty()) {
            if let Some(seeded) = new.regions.get(name) {
                region.routing = seeded.routing.clone();
                region.balancers = seeded.balancers.clone();
            }
        }
        for (member, seeded) in self.members.iter_mut().zip(&new.members) {
            member.add_missing_routes(seeded);
        }
    }

    #[cfg(test)]
    pub fn managing(self, members: Vec<FakeAccount>) -> Self {
        Self { members, ..self }
    }

    pub(super) fn from_json(bytes: &[u8]) -> io::Result<Self> {
        let account: Self = serde_json::from_slice(bytes)?;
        if account.version > VERSION { Err(io::Error::other("a newer sgtui wrote it")) } else { Ok(account) }
    }
}

/// Everything that an account has in one region.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FakeRegion {
    /// What Service Quotas says. Without it, that call is denied and the real limit is 60.
    pub quota: Option<u32>,
    /// Cuts pages short and slips in an empty one, as EC2 may.
    pub page_cap: Option<usize>,
    /// How many rules one reply can hold.
    pub reply_cap: Option<usize>,
    pub ids_issued: u64,
    pub vpcs: Vec<FakeVpc>,
    pub groups: BTreeMap<String, Arc<FakeGroup>>,
    pub prefix_lists: Vec<FakePrefixList>,
    pub interfaces: Vec<FakeInterface>,
    pub acls: Vec<FakeAcl>,
    /// Entries in one direction and family of an ACL; by default 20.
    pub acl_quota: Option<usize>,
    /// How many listings show a change to a prefix list as still in progress.
    pub list_delay: usize,
    pub launch_templates: Vec<FakeLaunchTemplate>,
    pub flow_logs: Vec<FakeFlowLog>,
    pub routing: FakeRouting,
    pub balancers: Vec<FakeBalancer>,
    pub dormant: Vec<super::services::FakeServiceUse>,
    /// Whether the log of the expiry job shows a round of late.
    pub expiry_job_has_run: bool,
    pub trail: Vec<super::trail::FakeTrailEvent>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FakeVpc {
    pub id: String,
    pub name: String,
    pub cidr: String,
    pub ipv6: Option<String>,
    pub is_default: bool,
    /// The VPCs whose groups this one's rules may name.
    pub peers: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FakeGroup {
    pub id: String,
    pub name: String,
    pub description: String,
    pub vpc: String,
    pub owner: String,
    pub max_rules: Option<u32>,
    pub tags: BTreeMap<String, String>,
    pub rules: Vec<FakeRule>,
    /// Rendered once, so that a benchmark measures the client.
    #[serde(skip)]
    pub rendered: OnceLock<RenderedGroup>,
}

/// The XML of a group, and of each of its rules.
#[derive(Clone, Debug)]
pub struct RenderedGroup {
    pub group: String,
    pub rules: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FakeRule {
    pub id: String,
    pub egress: bool,
    pub protocol: String,
    pub from: i32,
    pub to: i32,
    pub peer: String,
    pub peer_account: Option<String>,
    pub description: Option<String>,
    pub tags: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FakePeerKind {
    V4,
    V6,
    List,
    Group,
}

impl FakeRule {
    /// The rule that a new group starts with, still without an ID.
    pub(super) fn all_egress_to(peer: &str) -> Self {
        Self { egress: true, protocol: "-1".into(), from: -1, to: -1, peer: peer.into(), ..Self::default() }
    }

    pub fn identity(&self) -> (bool, &str, i32, i32, &str) {
        (self.egress, &self.protocol, self.from, self.to, &self.peer)
    }

    pub fn peer_kind(&self) -> FakePeerKind {
        match self.peer.get(..3) {
            Some("sg-") => FakePeerKind::Group,
            Some("pl-") => FakePeerKind::List,
            _ if self.peer.contains(':') => FakePeerKind::V6,
            _ => FakePeerKind::V4,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FakePrefixList {
    pub id: String,
    pub name: String,
    /// For a list that AWS manages, its weight.
    pub max_entries: u32,
    pub entries: Vec<String>,
    /// By the range of their entry.
    pub descriptions: BTreeMap<String, String>,
    /// A list with entries is known by those.
    pub ipv6: bool,
    /// If it is another account's.
    pub owner: Option<String>,
    pub tags: BTreeMap<String, String>,
    /// The route tables that use it.
    pub users: Vec<String>,
    pub token: Option<String>,
    /// The entries and descriptions of each version before this one.
    pub earlier: Vec<(Vec<String>, BTreeMap<String, String>)>,
    pub pending: Option<Box<PendingListChange>>,
    /// How the last change ended, and why.
    pub state: Option<(String, String)>,
}

/// A change that was accepted, and is not made yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PendingListChange {
    /// `create`, `modify` or `delete`.
    pub verb: String,
    pub result: FakePrefixList,
    pub listings_left: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FakeLaunchTemplate {
    pub name: String,
    pub group: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FakeFlowLog {
    pub id: String,
    pub resource: String,
    /// `ALL`, `ACCEPT` or `REJECT`.
    pub traffic: String,
    pub log_group: String,
    pub format: Option<String>,
}

impl FakePrefixList {
    pub fn is_ipv6(&self) -> bool {
        self.ipv6 || self.entries.iter().any(|cidr| cidr.contains(':'))
    }

    pub fn is_aws(&self) -> bool {
        self.name.starts_with("com.amazonaws.")
    }

    pub fn version(&self) -> usize {
        self.earlier.len() + 1
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FakeInterface {
    pub id: String,
    pub kind: Option<String>,
    pub description: String,
    pub instance: Option<String>,
    /// The instance's Name tag.
    pub name: Option<String>,
    pub subnet: String,
    pub address: String,
    pub ipv6: Option<String>,
    /// It is not its instance's first.
    pub is_secondary: bool,
    pub prefixes: Vec<String>,
    pub public_address: Option<String>,
    /// If it is another account's.
    pub owner: Option<String>,
    pub groups: Vec<String>,
    pub tags: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FakeAcl {
    pub id: String,
    pub vpc: Option<String>,
    pub is_default: bool,
    /// If it is another account's.
    pub owner: Option<String>,
    pub subnets: Vec<String>,
    pub entries: Vec<FakeAclEntry>,
    pub tags: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FakeAclEntry {
    pub number: i32,
    pub egress: bool,
    pub action: String,
    pub protocol: String,
    pub ports: Option<(i32, i32)>,
    pub cidr: String,
}

impl FakeRegion {
    /// How many rules a group may have in each direction and address family.
    pub(super) fn rule_limit(&self, group: &FakeGroup) -> u32 {
        group.max_rules.or(self.quota).unwrap_or(60)
    }

    /// Going by its groups, or else by its subnet.
    pub fn vpc_of(&self, interface: &FakeInterface) -> Option<&String> {
        let of_group = interface.groups.iter().find_map(|id| self.groups.get(id)).map(|group| &group.vpc);
        of_group.or_else(|| self.routing.subnet(&interface.subnet).map(|subnet| &subnet.vpc))
    }

    /// IDs look random but repeat from run to run.
    pub fn new_id(&mut self, prefix: &str) -> String {
        self.ids_issued += 1;
        format!("{prefix}-0{:016x}", self.ids_issued.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    pub fn group(&self, id: &str) -> Result<&FakeGroup, Refusal> {
        if !id.starts_with("sg-") {
            return Err(Refusal::new(
                "InvalidGroupId.Malformed",
                format!("Invalid id: \"{id}\" (expecting \"sg-...\")"),
            ));
        }
        let group = self.groups.get(id).map(Arc::as_ref);
        group.ok_or_else(|| Refusal::new("InvalidGroup.NotFound", format!("The security group '{id}' does not exist")))
    }

    /// A copy to change and [`Self::store`], so that a refused call changes nothing.
    pub fn checkout(&self, id: &str, caller: &str) -> Result<FakeGroup, Refusal> {
        let group = self.group(id)?;
        if group.owner != caller {
            return Err(Refusal::unauthorized());
        }
        Ok(FakeGroup { rendered: OnceLock::new(), ..group.clone() })
    }

    /// As it will be once every change in progress is made.
    #[cfg(test)]
    pub fn settled(&self) -> Self {
        let mut settled = self.clone();
        for _ in 0..=self.list_delay {
            super::lists::advance(&mut settled);
        }
        settled
    }

    pub fn store(&mut self, group: FakeGroup) {
        self.groups.insert(group.id.clone(), Arc::new(group));
    }
}
