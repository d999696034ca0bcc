//! The parts of a snapshot other than groups: prefix lists, interfaces and network ACLs.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::marks::WaitingMark;
use super::text::{equals_ignoring_case, some_of, suggestion};
use super::{
    Acl, AclId, Group, GroupId, Interface, InterfaceId, LiveRule, PrefixList, PrefixListId, Problem, ResourceId,
    Snapshot, Tags, refuse,
};

impl Snapshot {
    /// The prefix lists that were read.
    pub fn lists(&self) -> impl Iterator<Item = &PrefixList> {
        self.prefix_lists.get().into_iter().flat_map(|lists| lists.values())
    }

    pub fn prefix_list(&self, id: &PrefixListId) -> Option<&PrefixList> {
        self.prefix_lists.get()?.get(id)
    }

    pub fn lists_mut(&mut self) -> Option<&mut BTreeMap<PrefixListId, PrefixList>> {
        self.prefix_lists.get_mut().map(Arc::make_mut)
    }

    /// Whether the list is known not to exist, rather than just not read.
    pub fn lacks_list(&self, id: &PrefixListId) -> bool {
        self.prefix_lists.get().is_some_and(|lists| !lists.contains_key(id))
    }

    pub fn check_lists(&self) -> Result<(), Problem> {
        if !self.prefix_lists.is_read() {
            refuse!(
                "sgtui could not read the prefix lists: {}",
                self.prefix_lists.failure().unwrap_or("they were not read")
            );
        }
        Ok(())
    }

    /// The one list with this ID or name. Never guesses.
    pub fn find_list(&self, word: &str) -> Result<&PrefixList, Problem> {
        self.check_lists()?;
        let found: Vec<&PrefixList> = self.lists().filter(|list| list.is_called(word)).collect();
        match found[..] {
            [list] => Ok(list),
            [] => refuse!(
                "there is no prefix list {word}{}",
                suggestion(word, self.lists().map(|list| list.name.as_str()))
            ),
            _ => refuse!(
                "{} prefix lists are called {word}. Give one of {}",
                found.len(),
                some_of(found.iter().map(|list| &list.id), 20)
            ),
        }
    }

    /// The rules, of those that were read, whose peer is the list.
    pub fn rules_using<'a>(&'a self, list: &PrefixListId) -> impl Iterator<Item = (&'a Group, &'a LiveRule)> {
        let rules = self.groups().flat_map(|group| group.live_rules().iter().map(move |live| (group, live)));
        rules.filter(move |(_, live)| live.rule.key.peer.prefix_list() == Some(list))
    }

    pub fn interface(&self, id: &InterfaceId) -> Option<&Interface> {
        self.interfaces.get()?.get(id)
    }

    /// The interfaces that were read.
    pub fn all_interfaces(&self) -> &[Interface] {
        self.interfaces.get().map_or(&[], |interfaces| interfaces.all())
    }

    /// The interfaces that have the group, or `None` if those were not read.
    pub fn interfaces_of(&self, group: &GroupId) -> Option<Vec<&Interface>> {
        match self.interfaces.get() {
            Some(interfaces) => interfaces.of(group),
            None if group.is_staged() => Some(Vec::new()),
            None => None,
        }
    }

    pub fn is_isolated(&self, interface: &InterfaceId) -> bool {
        let groups = self.interface(interface).map(|interface| interface.groups.as_slice());
        matches!(groups, Some([only]) if self.group(only).is_some_and(Group::isolates))
    }

    pub fn instance_name(&self, interface: &Interface) -> Option<&str> {
        self.instance_names.get()?.get(interface.instance.as_ref()?).map(String::as_str)
    }

    /// For people to read: the name of the interface's workload or instance, or else what the interface is for.
    pub fn holder_of(&self, interface: &Interface) -> String {
        match &self.workloads_of(interface)[..] {
            [] => self.instance_name(interface).map_or_else(|| interface.purpose(), str::to_owned),
            [only] => only.to_string(),
            several => format!("{} {}", several[0].kind.noun(), some_of(several.iter().map(|own| own.name), 2)),
        }
    }

    /// The names of the interface's instance and workloads.
    pub fn names_of<'a>(&'a self, interface: &'a Interface) -> impl Iterator<Item = &'a str> {
        let workloads = self.workloads_of(interface).into_iter().map(|workload| workload.name);
        self.instance_name(interface).into_iter().chain(workloads)
    }

    /// The same for an interface that may not have been read.
    pub fn holder_of_id(&self, id: &InterfaceId) -> String {
        self.interface(id).map_or_else(|| id.to_string(), |interface| self.holder_of(interface))
    }

    /// The interface with this ID, or those of the instances or the endpoint with this ID or name.
    pub fn interfaces_with_own_name(&self, word: &str) -> Vec<&Interface> {
        let is_called = |interface: &&Interface| {
            let ids = [Some(interface.id.as_str()), interface.instance.as_deref(), interface.endpoint_id()];
            ids.into_iter().chain([self.instance_name(interface)]).flatten().any(|own| equals_ignoring_case(own, word))
        };
        self.all_interfaces().iter().filter(is_called).collect()
    }

    /// The same, or if there are none, the interfaces of the workloads with this name.
    pub fn interfaces_called(&self, word: &str) -> Vec<&Interface> {
        let own = self.interfaces_with_own_name(word);
        if own.is_empty() { self.interfaces_of_workloads_called(word) } else { own }
    }

    pub fn interfaces_of_workloads_called(&self, word: &str) -> Vec<&Interface> {
        self.workloads_called(word).into_iter().flat_map(|workload| self.interfaces_of_workload(workload)).collect()
    }

    /// `None` if the resource was not read, or does not exist.
    pub fn tags_of(&self, resource: &ResourceId) -> Option<&Tags> {
        match resource {
            ResourceId::Group(id) => self.group(id).map(|group| &group.tags),
            ResourceId::List(id) => self.prefix_list(id).map(|list| &list.tags),
            ResourceId::Interface(id) => self.interface(id).map(|interface| &interface.tags),
            ResourceId::Acl(id) => self.acl(id).map(|acl| &acl.tags),
        }
    }

    pub fn tags_mut(&mut self, resource: &ResourceId) -> Option<&mut Tags> {
        match resource {
            ResourceId::Group(id) => self.group_mut(id).map(|group| &mut group.tags),
            ResourceId::List(id) => self.lists_mut()?.get_mut(id).map(|list| &mut list.tags),
            ResourceId::Interface(id) => Arc::make_mut(self.interfaces.get_mut()?).tags_mut(id),
            ResourceId::Acl(id) => self.acl_mut(id).map(|acl| &mut acl.tags),
        }
    }

    /// The marks of runs that wait to be kept, each with the resource that has it.
    pub fn waiting_marks(&self) -> Vec<(ResourceId, WaitingMark)> {
        let mut found = Vec::new();
        let mut look_at = |resource: &dyn Fn() -> ResourceId, tags: &Tags| {
            found.extend(WaitingMark::all_in(tags.marks()).map(|mark| (resource(), mark)));
        };
        for group in self.groups() {
            look_at(&|| (&group.id).into(), &group.tags);
        }
        for list in self.lists() {
            look_at(&|| (&list.id).into(), &list.tags);
        }
        for interface in self.all_interfaces() {
            look_at(&|| (&interface.id).into(), &interface.tags);
        }
        for acl in self.all_acls() {
            look_at(&|| (&acl.id).into(), &acl.tags);
        }
        found
    }

    /// The ACLs that were read.
    pub fn all_acls(&self) -> &[Acl] {
        self.acls.get().map_or(&[], |acls| acls.as_slice())
    }

    pub fn acl(&self, id: &AclId) -> Option<&Acl> {
        self.all_acls().iter().find(|acl| acl.id == *id)
    }

    /// `VPC/ID`, where its VPC has a name.
    pub(super) fn acl_label(&self, id: &AclId) -> Option<String> {
        let vpc = self.acl(id)?.vpc.as_ref()?;
        let name = self.vpcs.get()?.get(vpc)?.name.as_ref()?;
        (!name.is_empty()).then(|| format!("{name}/{id}"))
    }

    pub fn acl_mut(&mut self, id: &AclId) -> Option<&mut Acl> {
        Arc::make_mut(self.acls.get_mut()?).iter_mut().find(|acl| acl.id == *id)
    }

    pub(super) fn absorb_surroundings(&mut self, newer: &Snapshot) {
        if newer.prefix_lists.is_read() {
            // Entries that were not read again are still the best that is known.
            let fullest = |new: &PrefixList| {
                let old = self.prefix_list(&new.id).filter(|old| old.entries.is_read() && !new.entries.is_read());
                (new.id.clone(), old.unwrap_or(new).clone())
            };
            let lists = newer.lists().filter(|list| !list.id.is_staged()).map(fullest).collect();
            self.prefix_lists = super::Known::Read(Arc::new(lists));
        }
        for new in newer.all_interfaces() {
            let has_changed = self.interface(&new.id).is_some_and(|old| old.groups != new.groups);
            if has_changed && let Some(interfaces) = self.interfaces.get_mut() {
                Arc::make_mut(interfaces).set_groups(&new.id, new.groups.clone());
            }
        }
        if newer.acls.is_read() {
            self.acls = newer.acls.clone();
        }
    }
}
