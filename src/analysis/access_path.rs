//! Access paths: the ways by which traffic gets through, and which of them one state has and another lacks.
//!
//! A rule, an entry of a list and a group on an interface all come down to access paths, so the effect of a plan, the
//! gaps in it and its revert treat them alike.

use std::collections::BTreeSet;

use ipnet::IpNet;

use super::ReviewContext;
use super::access::{Access, Remainder};
use super::coverage::Zone;
use crate::model::{
    AclId, Direction, Group, GroupId, Interface, InterfaceId, LiveRule, PrefixListId, ResourceId, Rule, Snapshot,
};

/// Which part of what a rule admits is meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathScope {
    Whole,
    /// These entries of its prefix list.
    Entries(Vec<IpNet>),
    /// This member of its peer group.
    Member(InterfaceId),
    /// All of it, at this one interface.
    At(InterfaceId),
}

/// An access path: some or all of what one rule admits.
#[derive(Clone, Debug)]
pub struct AccessPath<'a> {
    pub group: &'a Group,
    pub rule: &'a Rule,
    pub via: PathScope,
}

impl AccessPath<'_> {
    /// `state` is the snapshot that has this path.
    pub fn traffic(&self, state: &Snapshot) -> Remainder {
        let key = &self.rule.key;
        match &self.via {
            PathScope::Whole | PathScope::At(_) => Remainder::whole(key, self.group, state),
            PathScope::Entries(nets) => Remainder::for_nets(key, nets),
            PathScope::Member(id) => {
                let addresses = state.interface(id).map(Interface::private_nets).unwrap_or_default();
                Remainder::for_nets(key, &addresses)
            }
        }
    }

    /// The same, with the addresses of those `members` that are in the rule's peer group.
    pub fn traffic_with_members(&self, state: &Snapshot, members: &[InterfaceId]) -> Remainder {
        let key = &self.rule.key;
        let mut traffic = self.traffic(state);
        if matches!(self.via, PathScope::Whole | PathScope::At(_)) {
            for member in members.iter().filter_map(|id| state.interface(id)) {
                if member.is_behind(&key.peer) {
                    traffic.zones.extend(Zone::of_nets(key.traffic, &member.private_nets()));
                }
            }
        }
        traffic
    }

    /// The known interfaces at which the path applies.
    pub fn interfaces<'s>(&self, state: &'s Snapshot) -> Vec<&'s Interface> {
        match &self.via {
            PathScope::At(id) => state.interface(id).into_iter().collect(),
            PathScope::Whole | PathScope::Entries(_) | PathScope::Member(_) => {
                state.interfaces_of(&self.group.id).unwrap_or_default()
            }
        }
    }

    /// For each interface at which the path applies in `state`, its groups in each of `others`. A group without known
    /// interfaces stands alone.
    pub fn places<const N: usize>(&self, state: &Snapshot, others: [&Snapshot; N]) -> BTreeSet<[Vec<GroupId>; N]> {
        let mut places = BTreeSet::new();
        for interface in self.interfaces(state) {
            places.insert(others.map(|other| other.interface(&interface.id).unwrap_or(interface).groups.clone()));
        }
        if places.is_empty() {
            places.insert(std::array::from_fn(|_| vec![self.group.id.clone()]));
        }
        places
    }

    /// Whether some of the path's traffic is not admitted in `meanwhile`, and is again in `end`. `moved` are the
    /// interfaces whose groups differ between any of the three states.
    pub fn leaves_a_gap(
        &self,
        state: &Snapshot,
        [meanwhile, end]: [&Snapshot; 2],
        moved: &[InterfaceId],
        review_context: &ReviewContext,
    ) -> bool {
        let traffic = self.traffic_with_members(state, moved);
        let beyond = |traffic: Remainder, groups: &[GroupId], state: &Snapshot| {
            let members = moved.iter().filter_map(|id| state.interface(id));
            let access = Access::of_groups(groups, state, review_context).with_members(members);
            traffic.subtract(&access, |_| true)
        };
        self.places(state, [meanwhile, end]).iter().any(|[groups_meanwhile, groups_in_the_end]| {
            let mut cut = beyond(traffic.clone(), groups_meanwhile, meanwhile);
            cut.shared_with.clear();
            let admitted_again_by = beyond(cut, groups_in_the_end, end).shared_with;
            !admitted_again_by.is_empty()
        })
    }
}

/// The smallest thing that a change can add or remove, and that has a say in what traffic gets through.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AccessPart {
    Rule { group: GroupId, rule: Rule },
    Entry { list: PrefixListId, net: IpNet },
    Attachment { interface: InterfaceId, group: GroupId },
    Deny { acl: AclId, direction: Direction, net: IpNet },
}

impl AccessPart {
    /// The resource that has it.
    pub fn resource(&self) -> ResourceId {
        match self {
            Self::Rule { group, .. } => group.into(),
            Self::Entry { list, .. } => list.into(),
            Self::Attachment { interface, .. } => interface.into(),
            Self::Deny { acl, .. } => acl.into(),
        }
    }

    /// What tells it from the other parts of its resource. Marks hold a hash of this, so it must never change.
    pub fn name(&self) -> String {
        match self {
            Self::Rule { rule, .. } => rule.key.to_string(),
            Self::Entry { net, .. } => net.to_string(),
            Self::Attachment { group, .. } => group.to_string(),
            Self::Deny { direction, net, .. } => format!("{direction} {net}"),
        }
    }

    /// Whether its name has the blank of a group or list that does not exist yet.
    pub fn has_blank(&self) -> bool {
        match self {
            Self::Rule { rule, .. } => rule.key.peer.resource().is_some_and(|peer| peer.is_staged()),
            Self::Attachment { group, .. } => group.is_staged(),
            Self::Entry { .. } | Self::Deny { .. } => false,
        }
    }

    /// The part without a rule's description and tags, for comparing.
    pub fn identity(&self) -> Self {
        match self {
            Self::Rule { group, rule } => Self::Rule { group: group.clone(), rule: Rule::new(rule.key.clone()) },
            Self::Entry { .. } | Self::Attachment { .. } | Self::Deny { .. } => self.clone(),
        }
    }

    /// The paths in `state` that would end without this part.
    pub fn paths<'a>(&'a self, state: &'a Snapshot) -> Vec<AccessPath<'a>> {
        let mut paths = Vec::new();
        match self {
            Self::Rule { group, rule } => {
                paths.extend(state.group(group).map(|group| AccessPath { group, rule, via: PathScope::Whole }));
            }
            Self::Entry { list, net } => {
                for (group, live) in state.rules_using(list) {
                    paths.push(AccessPath { group, rule: &live.rule, via: PathScope::Entries(vec![*net]) });
                }
            }
            Self::Attachment { interface, group: attached } => {
                for (group, live) in state.group(attached).into_iter().flat_map(readable_rules) {
                    paths.push(AccessPath { group, rule: &live.rule, via: PathScope::At(interface.clone()) });
                }
                for (group, live) in state.groups().flat_map(readable_rules) {
                    if live.rule.key.peer.group() == Some(attached) {
                        paths.push(AccessPath { group, rule: &live.rule, via: PathScope::Member(interface.clone()) });
                    }
                }
            }
            Self::Deny { .. } => {}
        }
        paths
    }
}

/// The paths that `resource` makes in `one` and not in `other`, group by group.
pub fn only_in<'a>(resource: &ResourceId, one: &'a Snapshot, other: &Snapshot) -> Vec<AccessPath<'a>> {
    match resource {
        ResourceId::Group(id) => of_group(id, one, other),
        ResourceId::List(id) => of_list(id, one, other),
        ResourceId::Interface(id) => of_interface(id, one, other),
        // An ACL admits nothing by itself.
        ResourceId::Acl(_) => Vec::new(),
    }
}

fn readable_rules(group: &Group) -> impl Iterator<Item = (&Group, &LiveRule)> {
    group.live_rules().iter().filter(|live| live.rule.is_readable()).map(move |live| (group, live))
}

/// Whether `other` has this very rule, and has not made it temporary. Moving an expiry changes no access.
fn stays(live: &LiveRule, other: &Group) -> bool {
    let lasts = |twin: &LiveRule| twin.rule.tags.expiry().is_none() || live.rule.tags.expiry().is_some();
    other.rules_with_key(&live.rule.key).iter().any(|twin| twin.id == live.id && lasts(twin))
}

/// A rule that comes or goes itself is a path of its group, with all its peers. It is not counted a second time.
fn is_on_both_sides(group: &Group, live: &LiveRule, other: &Snapshot) -> bool {
    other.group(&group.id).is_some_and(|twin| stays(live, twin))
}

fn of_group<'a>(id: &GroupId, one: &'a Snapshot, other: &Snapshot) -> Vec<AccessPath<'a>> {
    let Some((group, twin)) = one.group(id).zip(other.group(id)) else { return Vec::new() };
    let own_rules = group.live_rules().iter().filter(|live| !stays(live, twin));
    own_rules.map(|live| AccessPath { group, rule: &live.rule, via: PathScope::Whole }).collect()
}

fn of_list<'a>(id: &PrefixListId, one: &'a Snapshot, other: &Snapshot) -> Vec<AccessPath<'a>> {
    let Some((list, twin)) = one.prefix_list(id).zip(other.prefix_list(id)) else { return Vec::new() };
    let own_nets: Vec<IpNet> = list.nets().iter().filter(|net| !twin.has(net)).copied().collect();
    if own_nets.is_empty() {
        return Vec::new();
    }
    let users = one.rules_using(id).filter(|(group, live)| is_on_both_sides(group, live, other));
    users
        .map(|(group, live)| AccessPath { group, rule: &live.rule, via: PathScope::Entries(own_nets.clone()) })
        .collect()
}

fn of_interface<'a>(id: &InterfaceId, one: &'a Snapshot, other: &Snapshot) -> Vec<AccessPath<'a>> {
    let Some((interface, twin)) = one.interface(id).zip(other.interface(id)) else { return Vec::new() };
    let own_groups: Vec<&GroupId> = interface.groups.iter().filter(|group| !twin.groups.contains(group)).collect();

    let mut paths = Vec::new();
    for (group, live) in own_groups.iter().filter_map(|group| one.group(group)).flat_map(readable_rules) {
        paths.push(AccessPath { group, rule: &live.rule, via: PathScope::At(id.clone()) });
    }
    for (group, live) in one.groups().flat_map(readable_rules) {
        let names_an_own_group = live.rule.key.peer.group().is_some_and(|peer| own_groups.contains(&peer));
        if names_an_own_group && is_on_both_sides(group, live, other) && may_be_elsewhere_too(group, id, one) {
            paths.push(AccessPath { group, rule: &live.rule, via: PathScope::Member(id.clone()) });
        }
    }
    paths
}

/// A group's rule for itself matters only to its other interfaces.
fn may_be_elsewhere_too(group: &Group, interface: &InterfaceId, state: &Snapshot) -> bool {
    state.interfaces_of(&group.id).is_none_or(|all| all.iter().any(|other| other.id != *interface))
}
