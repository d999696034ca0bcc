//! What uses a group. A lookup that failed makes the answer "unknown", never "unused".

use std::collections::{HashMap, HashSet};

use super::ReviewContext;
use crate::model::marks::FormerGroups;
use crate::model::{
    Dataset, Group, GroupId, Interface, LaunchTemplate, LiveRule, RemoteUse, Service, ServiceUse, Snapshot,
};

/// What a verdict of "unused" does not cover.
pub const NOT_CHECKED: &str = "the interfaces of other accounts, or services that make an interface only while a job runs, such as Glue, \
     EMR and SageMaker";

/// What is unknown about a group that was lately on an interface.
pub const RECENT_USE: &str = "whether a scheduled job still uses the group, as one recently did";

const UNRECORDED_ISOLATION: &str = "which groups an isolated instance in this VPC had";

/// What else may hold on to any group, and was not read.
pub fn unread_users(snapshot: &Snapshot) -> Vec<&'static str> {
    let mut unread = Vec::new();
    if !snapshot.remote_uses.is_read() {
        unread.push(Dataset::RemoteUses.name());
    }
    if !snapshot.launch_templates.is_read() {
        unread.push(Dataset::LaunchTemplates.name());
    }
    unread.extend(snapshot.service_uses.unread().map(Service::resources));
    unread
}

/// For each group, the rules of other groups that refer to it.
type References<'a> = HashMap<&'a GroupId, Vec<(&'a Group, &'a LiveRule)>>;

/// Whether anything uses a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupVerdict {
    Used,
    Unused,
    Unknown,
}

/// Everything that is known to use one group.
pub struct GroupUsage<'a> {
    pub interfaces: Option<Vec<&'a Interface>>,
    /// The isolated interfaces that get the group back when they are released.
    pub isolated: Vec<&'a Interface>,
    pub referenced_by: Vec<(&'a Group, &'a LiveRule)>,
    pub remote: Vec<&'a RemoteUse>,
    pub templates: Vec<&'a LaunchTemplate>,
    pub services: Vec<&'a ServiceUse>,
    /// The lookups that failed or were not made.
    pub unknown: Vec<&'static str>,
}

impl GroupUsage<'_> {
    pub fn verdict(&self) -> GroupVerdict {
        let has_interfaces = self.interfaces.as_ref().is_some_and(|interfaces| !interfaces.is_empty());
        let is_named = !self.templates.is_empty() || !self.services.is_empty();
        if has_interfaces
            || !self.isolated.is_empty()
            || is_named
            || !self.referenced_by.is_empty()
            || !self.remote.is_empty()
        {
            GroupVerdict::Used
        } else if self.unknown.is_empty() {
            GroupVerdict::Unused
        } else {
            GroupVerdict::Unknown
        }
    }
}

/// Answers for many groups from one pass over the rules.
pub struct UsageIndex<'a> {
    snapshot: &'a Snapshot,
    references: References<'a>,
    has_every_rule: bool,
    recently_used: HashSet<&'a GroupId>,
    /// Each isolated interface, with the groups that it had if AWS has a record of those.
    isolations: Vec<(&'a Interface, Option<FormerGroups>)>,
}

impl<'a> UsageIndex<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut references: HashMap<_, Vec<_>> = HashMap::new();
        for group in snapshot.groups() {
            for live in group.live_rules() {
                if let Some(peer) = live.rule.key.peer.group().filter(|peer| **peer != group.id) {
                    references.entry(peer).or_default().push((group, live));
                }
            }
        }
        let mut isolations = Vec::new();
        for (isolation, interface) in snapshot.isolations() {
            isolations.push((interface, FormerGroups::find(isolation, &interface.id)));
        }
        let has_every_rule = snapshot.has_every_rule();
        Self { snapshot, references, has_every_rule, recently_used: HashSet::new(), isolations }
    }

    /// Also takes the flow logs into account, since a scheduled task has an interface only while it runs.
    pub fn with_evidence(snapshot: &'a Snapshot, review_context: &'a ReviewContext) -> Self {
        let evidence = review_context.evidence_or_why().ok();
        let recently_used = evidence.map(|evidence| evidence.groups_of_deleted_interfaces(snapshot));
        Self { recently_used: recently_used.unwrap_or_default(), ..Self::new(snapshot) }
    }

    fn may_have_been_on_an_isolated_interface(&self, id: &GroupId) -> bool {
        let Some(group) = self.snapshot.group(id).filter(|group| !group.isolates()) else { return false };
        self.isolations.iter().any(|(interface, former)| former.is_none() && interface.vpc == group.vpc)
    }

    pub fn of(&self, group: &GroupId) -> GroupUsage<'a> {
        let interfaces = self.snapshot.interfaces_of(group);
        let remote_uses = self.snapshot.remote_uses.get().map(|uses| uses.as_slice());
        let mut unknown = Vec::new();
        if interfaces.is_none() {
            unknown.push(Dataset::Interfaces.name());
        }
        if !self.has_every_rule {
            unknown.push("the rules of other groups");
        }
        unknown.extend(unread_users(self.snapshot));
        if self.recently_used.contains(group) && interfaces.as_ref().is_some_and(Vec::is_empty) {
            unknown.push(RECENT_USE);
        }
        if self.may_have_been_on_an_isolated_interface(group) {
            unknown.push(UNRECORDED_ISOLATION);
        }
        let had_it = |former: &Option<FormerGroups>| former.as_ref().is_some_and(|former| former.0.contains(group));
        let isolated = self.isolations.iter().filter(|(_, former)| had_it(former));

        let name = self.snapshot.group(group).map(|group| group.name.as_str());
        let templates = self.snapshot.launch_templates.get().into_iter().flat_map(|templates| templates.iter());
        let names_it = |word: &String| word == group.as_str() || Some(word.as_str()) == name;
        GroupUsage {
            interfaces,
            isolated: isolated.map(|(interface, _)| *interface).collect(),
            referenced_by: self.references.get(group).cloned().unwrap_or_default(),
            remote: remote_uses.into_iter().flatten().filter(|remote| remote.group == *group).collect(),
            templates: templates.filter(|template| template.groups.iter().any(names_it)).collect(),
            services: self.snapshot.service_uses.all().filter(|service| service.groups.iter().any(names_it)).collect(),
            unknown,
        }
    }
}
