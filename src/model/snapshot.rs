//! Everything read from one account and region.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use ipnet::IpNet;
use jiff::Timestamp;

use super::group_map::qualified_readings;
use super::text::{some_of, suggestion};
use super::topology::Topology;
use super::{
    AccountId, Acl, AclEntry, AclId, Database, Dataset, ExpiryJob, Family, Group, GroupId, GroupMap, InterfaceId,
    Interfaces, Known, LaunchTemplate, LiveRule, LoadBalancer, Peer, PrefixList, PrefixListId, Problem, RemoteUse,
    ResourceId, Rule, RuleId, ServiceUses, TaggedAsTemporary, Tags, Vpc, VpcId, refuse,
};

/// How much of the site a snapshot's groups are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    /// A group that is not here does not exist.
    Everything,
    /// Only some groups were asked for. Those `absent` were asked for by ID, and do not exist.
    Part { absent: BTreeSet<GroupId> },
    /// The listing of groups was cut short. Each that is here is whole.
    FirstPages,
    /// The source was cut short, so even a group that is here may have more rules than it shows.
    CutShort,
}

impl Default for Extent {
    fn default() -> Self {
        Self::Part { absent: BTreeSet::new() }
    }
}

/// The groups of a site and what surrounds them, as far as they were read. Cheap to clone: the parts are shared.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    pub account: Option<AccountId>,
    pub region: Option<String>,
    pub taken_at: Option<Timestamp>,
    pub groups: GroupMap,
    pub extent: Extent,
    pub vpcs: Known<Arc<BTreeMap<VpcId, Vpc>>>,
    pub prefix_lists: Known<Arc<BTreeMap<PrefixListId, PrefixList>>>,
    pub interfaces: Known<Arc<Interfaces>>,
    /// The Name tags, by instance ID.
    pub instance_names: Known<Arc<BTreeMap<String, String>>>,
    pub acls: Known<Arc<Vec<Acl>>>,
    /// Entries per ACL and direction, according to Service Quotas.
    pub acl_quota: Known<u32>,
    pub topology: Arc<Topology>,
    pub balancers: Known<Arc<Vec<LoadBalancer>>>,
    pub databases: Known<Arc<Vec<Database>>>,
    pub launch_templates: Known<Arc<Vec<LaunchTemplate>>>,
    pub service_uses: ServiceUses,
    pub remote_uses: Known<Arc<Vec<RemoteUse>>>,
    /// Rules per group, according to Service Quotas.
    pub quota: Known<u32>,
    /// Empty unless it was asked for, and AWS answered quickly.
    pub temporary: Arc<TaggedAsTemporary>,
    pub expiry_job: Known<ExpiryJob>,
    /// What the file that this came from says it lacks.
    pub caveats: Vec<String>,
}

impl Snapshot {
    pub fn insert(&mut self, group: Group) {
        self.groups.insert(group.id.clone(), Arc::new(group));
    }

    pub fn insert_if_new(&mut self, group: Arc<Group>) {
        self.groups.entry(group.id.clone()).or_insert(group);
    }

    pub fn group(&self, id: &GroupId) -> Option<&Group> {
        self.groups.get(id).map(Arc::as_ref)
    }

    pub fn group_mut(&mut self, id: &GroupId) -> Option<&mut Group> {
        self.groups.get_mut(id).map(Arc::make_mut)
    }

    /// Whether the two snapshots show the resource in the same state.
    pub fn agrees_on(&self, resource: &ResourceId, other: &Snapshot) -> bool {
        if self.tags_of(resource).map(Tags::marks) != other.tags_of(resource).map(Tags::marks) {
            return false;
        }
        match resource {
            ResourceId::Group(id) => self.group(id) == other.group(id),
            ResourceId::List(id) => self.size_and_entries(id) == other.size_and_entries(id),
            ResourceId::Interface(id) => self.attached_groups(id) == other.attached_groups(id),
            ResourceId::Acl(id) => self.acl_entries(id) == other.acl_entries(id),
        }
    }

    fn size_and_entries(&self, id: &PrefixListId) -> Option<(u32, &Known<Vec<IpNet>>)> {
        let list = self.prefix_list(id)?;
        Some((list.size(), &list.entries))
    }

    fn attached_groups(&self, id: &InterfaceId) -> Option<BTreeSet<&GroupId>> {
        Some(self.interface(id)?.groups.iter().collect())
    }

    fn acl_entries(&self, id: &AclId) -> Option<HashSet<&AclEntry>> {
        Some(self.acl(id)?.entries.iter().collect())
    }

    /// As AWS has it, for JSON and journals.
    pub fn name_of<'a>(&'a self, resource: &'a ResourceId) -> &'a str {
        match resource {
            ResourceId::Group(id) => self.group(id).map_or(id.as_str(), |group| &group.name),
            ResourceId::List(id) => self.prefix_list(id).map_or(id.as_str(), |list| &list.name),
            ResourceId::Interface(_) | ResourceId::Acl(_) => resource.as_str(),
        }
    }

    /// For people to read.
    pub fn label_of<'a>(&'a self, resource: &'a ResourceId) -> Cow<'a, str> {
        match resource {
            ResourceId::Group(id) => self.group_label(id),
            ResourceId::Interface(id) if let Some(interface) = self.interface(id) => {
                format!("{} ({id})", self.holder_of(interface)).into()
            }
            ResourceId::Acl(id) if let Some(label) = self.acl_label(id) => label.into(),
            _ => self.name_of(resource).into(),
        }
    }

    /// The same for a resource that may be gone, and had this name.
    pub fn label_or(&self, resource: &ResourceId, name: &str) -> String {
        if self.name_of(resource) == name { self.label_of(resource).into_owned() } else { name.to_owned() }
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.values().map(Arc::as_ref)
    }

    pub fn groups_by_name(&self) -> Vec<&Group> {
        let mut groups: Vec<&Group> = self.groups().collect();
        groups.sort_by_cached_key(|group| group.name.to_lowercase());
        groups
    }

    /// Whether the group is known not to exist, rather than just not read.
    pub fn lacks(&self, id: &GroupId) -> bool {
        let was_sought = match &self.extent {
            Extent::Everything => true,
            Extent::Part { absent } => absent.contains(id),
            Extent::FirstPages | Extent::CutShort => false,
        };
        !self.groups.contains_key(id) && (was_sought || id.is_staged())
    }

    /// Records that a group does not exist.
    pub fn remove(&mut self, id: &GroupId) {
        self.groups.remove(id);
        if let Extent::Part { absent } = &mut self.extent {
            absent.insert(id.clone());
        }
    }

    /// Takes in a newer read of some resources.
    pub fn absorb(&mut self, newer: &Snapshot) {
        if let Extent::Part { absent } = &newer.extent {
            self.groups.retain(|id, _| !absent.contains(id) || newer.groups.contains_key(id));
        }
        let read = newer.groups.iter().filter(|(id, group)| group.rules.is_read() && !id.is_staged());
        self.groups.extend(read.map(|(id, group)| (id.clone(), Arc::clone(group))));
        self.absorb_surroundings(newer);
    }

    pub fn has_every_group(&self) -> bool {
        self.extent == Extent::Everything
    }

    pub fn has_every_rule(&self) -> bool {
        self.has_every_group() && self.groups().all(|group| group.rules.is_read())
    }

    /// What could not be read and why, in words for the user. The quota says wherever it shows that it is assumed.
    pub fn gaps(&self) -> Vec<String> {
        let failures = [
            ("rules of some groups", self.groups().find_map(|group| group.rules.failure())),
            (Dataset::Vpcs.name(), self.vpcs.failure()),
            (Dataset::PrefixLists.name(), self.prefix_lists.failure()),
            (Dataset::AllEntries.name(), self.lists().find_map(|list| list.entries.failure())),
            (Dataset::Interfaces.name(), self.interfaces.failure()),
            ("names of instances", self.instance_names.failure()),
            (Dataset::RemoteUses.name(), self.remote_uses.failure()),
            (Dataset::LaunchTemplates.name(), self.launch_templates.failure()),
            (Dataset::Acls.name(), self.acls.failure()),
            (Dataset::Topology.name(), self.topology.failure()),
            (Dataset::Balancers.name(), self.balancers.failure()),
        ];
        let mut gaps = Vec::new();
        for (what, cause) in failures {
            if let Some(cause) = cause {
                gaps.push(format!("sgtui could not read the {what}: {cause}"));
            }
        }
        gaps.extend(self.service_uses.gap());
        gaps.extend_from_slice(&self.caveats);
        gaps
    }

    /// The groups with this ID, or else this name, or else this `VPC/NAME`, in any letter case.
    pub fn groups_called(&self, word: &str) -> Vec<&Group> {
        if let Some(group) = self.group(&GroupId::new(word.to_ascii_lowercase())) {
            return vec![group];
        }
        let named = |name| self.groups().filter(move |group| group.name.eq_ignore_ascii_case(name));
        let found: Vec<&Group> = named(word).collect();
        if !found.is_empty() {
            return found;
        }
        let readings = qualified_readings(word);
        readings.flat_map(|(vpc, name)| named(name).filter(move |group| self.is_in_vpc(group, vpc))).collect()
    }

    pub fn find_group(&self, word: &str) -> Result<&Group, Problem> {
        self.find_group_in(word, None)
    }

    /// The one group with this ID or name. Never guesses.
    pub fn find_group_in(&self, word: &str, vpc: Option<&str>) -> Result<&Group, Problem> {
        let mut found = self.groups_called(word);
        found.retain(|group| vpc.is_none_or(|vpc| self.is_in_vpc(group, vpc)));
        match found[..] {
            [group] => Ok(group),
            [] => {
                let place = vpc.or(self.region.as_deref()).map(|place| format!(" in {place}")).unwrap_or_default();
                let spell = |group| if word.contains('/') { self.qualified_name(group) } else { group.name.clone() };
                let names: Vec<String> = self.groups().map(spell).filter(|name| name != word).collect();
                refuse!("there is no group {word}{place}{}", suggestion(word, names.iter().map(String::as_str)))
            }
            _ => {
                let mut choices: Vec<_> =
                    found.iter().map(|group| format!("{} ({})", self.qualified_name(group), group.id)).collect();
                choices.sort();
                refuse!("{} groups are called {word}. Give one of {}", found.len(), some_of(choices, 20))
            }
        }
    }

    /// The best guess at the account when nobody vouches for it.
    pub fn commonest_owner(&self) -> Option<AccountId> {
        let mut counts: BTreeMap<&AccountId, usize> = BTreeMap::new();
        for owner in self.groups().filter_map(|group| group.owner.as_ref()) {
            *counts.entry(owner).or_default() += 1;
        }
        counts.into_iter().max_by_key(|(_, count)| *count).map(|(owner, _)| owner.clone())
    }

    pub fn find_rule(&self, id: &RuleId) -> Option<(&Group, &LiveRule)> {
        self.groups().find_map(|group| Some((group, group.rule(id)?)))
    }

    /// `VPC/NAME`.
    pub fn qualified_name(&self, group: &Group) -> String {
        format!("{}/{}", self.vpc_label(group), group.name)
    }

    /// For people to read: the name, with the VPC if another group has that name too.
    pub fn group_label<'a>(&'a self, id: &'a GroupId) -> Cow<'a, str> {
        match self.group(id) {
            Some(group) if !self.groups.has_namesake(id) => group.name.as_str().into(),
            Some(group) if group.vpc.is_some() => self.qualified_name(group).into(),
            _ => id.as_str().into(),
        }
    }

    /// The VPCs that were read.
    pub fn all_vpcs(&self) -> impl Iterator<Item = &Vpc> {
        self.vpcs.get().into_iter().flat_map(|vpcs| vpcs.values())
    }

    pub fn vpc_of(&self, group: &Group) -> Option<&Vpc> {
        self.vpcs.get()?.get(group.vpc.as_ref()?)
    }

    pub fn vpc_name(&self, group: &Group) -> Option<&str> {
        self.vpc_of(group)?.name.as_deref().filter(|name| !name.is_empty())
    }

    /// The VPC's Name tag, unless it has none or shares it with another.
    pub fn vpc_label<'a>(&'a self, group: &'a Group) -> &'a str {
        if let Some(name) = self.vpc_name(group) {
            let names = self.all_vpcs().filter_map(|vpc| vpc.name.as_ref());
            if names.filter(|other| other.eq_ignore_ascii_case(name)).count() == 1 {
                return name;
            }
        }
        group.vpc.as_ref().map_or("unknown VPC", VpcId::as_str)
    }

    /// `word` is the VPC's ID or name.
    pub fn is_in_vpc(&self, group: &Group, word: &str) -> bool {
        let spellings = [group.vpc.as_ref().map(VpcId::as_str), self.vpc_name(group)];
        spellings.into_iter().flatten().any(|spelling| spelling.eq_ignore_ascii_case(word))
    }

    /// Whether the group's VPC has an IPv6 block, if that is known.
    pub fn has_ipv6(&self, group: &Group) -> Option<bool> {
        self.vpc_of(group).map(|vpc| vpc.cidrs.iter().any(|net| Family::of(net) == Family::V6))
    }

    /// The address ranges behind a peer, if it has any and they are known.
    pub fn nets_of<'a>(&'a self, peer: &'a Peer) -> Option<&'a [IpNet]> {
        match peer {
            Peer::Net(net) => Some(std::slice::from_ref(net)),
            Peer::PrefixList(id) => self.prefix_list(id)?.entries.get().map(Vec::as_slice),
            Peer::Group(_) | Peer::Unreadable(_) => None,
        }
    }

    pub fn peer_name(&self, peer: &Peer, own: &GroupId) -> Option<&str> {
        match peer {
            Peer::Group(id) if id == own => Some("self"),
            Peer::Group(id) => self.group(id).map(|group| group.name.as_str()),
            Peer::PrefixList(id) => self.prefix_list(id).map(|list| list.name.as_str()),
            Peer::Net(_) | Peer::Unreadable(_) => None,
        }
    }

    /// The peer for people to read: by name where it has one, with the VPC where the name could mean another.
    pub fn peer_label(&self, rule: &Rule, own: &GroupId) -> String {
        if let Some(id) = rule.key.peer.group()
            && id != own
            && let Some(peer) = self.group(id)
            && peer.vpc.is_some()
            && let Some(own) = self.group(own)
        {
            let is_ambiguous = peer.vpc != own.vpc || self.lists().any(|list| list.name == peer.name);
            return if is_ambiguous { self.qualified_name(peer) } else { self.group_label(id).into_owned() };
        }
        match self.peer_name(&rule.key.peer, own) {
            Some(name) => name.to_owned(),
            None => rule.peer_text(),
        }
    }

    /// Direction, traffic and peer for people to read.
    pub fn rule_label(&self, rule: &Rule, own: &GroupId) -> String {
        format!("{} {} {}", rule.key.direction, rule.key.traffic, self.peer_label(rule, own))
    }

    /// Whether the rule refers to a group that is gone or no longer linked.
    pub fn is_stale(&self, live: &LiveRule) -> bool {
        let dangles = |id| self.has_every_group() && live.rule.peer_account.is_none() && self.group(id).is_none();
        live.link_is_gone || live.rule.key.peer.group().is_some_and(dangles)
    }
}
