//! The ways by which traffic gets in, and which of them one state of a resource has and another lacks.
//!
//! A rule, an entry of a list and a group on an interface all come down to this, so the effect of a plan, the gaps
//! in it and its revert treat them alike.

use std::collections::BTreeSet;

use ipnet::IpNet;

use super::Policy;
use super::access::{Access, Remainder};
use super::coverage::Zone;
use crate::model::{Group, GroupId, Interface, InterfaceId, LiveRule, PrefixListId, ResourceId, Rule, Snapshot};

/// Which part of what a rule admits is meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Via {
    Whole,
    /// These entries of its prefix list.
    Entries(Vec<IpNet>),
    /// This member of its peer group.
    Member(InterfaceId),
    /// All of it, at this one interface.
    At(InterfaceId),
}

#[derive(Clone, Debug)]
pub struct Passage<'a> {
    pub group: &'a Group,
    pub rule: &'a Rule,
    pub via: Via,
}

impl Passage<'_> {
    /// `side` is the snapshot that has it.
    pub fn traffic(&self, side: &Snapshot) -> Remainder {
        match &self.via {
            Via::Whole | Via::At(_) => Remainder::whole(&self.rule.key, self.group, side),
            Via::Entries(nets) => Remainder::for_nets(&self.rule.key, nets),
            Via::Member(id) => Remainder::for_nets(
                &self.rule.key,
                &side.interface(id).map(Interface::private_nets).unwrap_or_default(),
            ),
        }
    }

    /// For each place where it applies in `side`, the groups there in each of `others`. A group without known
    /// interfaces stands alone.
    pub fn places<const N: usize>(&self, side: &Snapshot, others: [&Snapshot; N]) -> BTreeSet<[Vec<GroupId>; N]> {
        let interfaces = match &self.via {
            Via::At(id) => Vec::from_iter(side.interface(id)),
            _ => side.interfaces_of(&self.group.id).unwrap_or_default(),
        };
        let groups = |eni: &Interface| others.map(|other| other.interface(&eni.id).unwrap_or(eni).groups.clone());
        let alone = interfaces.is_empty().then(|| others.map(|_| vec![self.group.id.clone()]));
        interfaces.into_iter().map(groups).chain(alone).collect()
    }

    /// Whether some of its traffic is not admitted in `meanwhile`, and is in `end`. `moved` are the interfaces whose
    /// groups differ between any of them.
    pub fn is_missed(
        &self,
        side: &Snapshot,
        [meanwhile, end]: [&Snapshot; 2],
        moved: &[InterfaceId],
        policy: &Policy,
    ) -> bool {
        let key = &self.rule.key;
        let mut traffic = self.traffic(side);
        if matches!(self.via, Via::Whole | Via::At(_)) {
            let members = moved.iter().filter_map(|id| side.interface(id)).filter(|eni| eni.is_behind(&key.peer));
            traffic.zones.extend(members.flat_map(|eni| Zone::of_nets(key.traffic, &eni.private_nets())));
        }
        let beyond = |left: Remainder, groups: &[GroupId], state: &Snapshot| {
            let access =
                Access::through(groups, state, policy).knowing(moved.iter().filter_map(|id| state.interface(id)));
            left.beyond(&access, |_| true)
        };
        self.places(side, [meanwhile, end]).iter().any(|[groups_meanwhile, groups_in_the_end]| {
            let mut cut = beyond(traffic.clone(), groups_meanwhile, meanwhile);
            cut.shared_with.clear();
            !beyond(cut, groups_in_the_end, end).shared_with.is_empty()
        })
    }
}

/// The passages that `resource` makes in `one` and not in `other`, group by group.
pub fn only_in<'a>(resource: &ResourceId, one: &'a Snapshot, other: &Snapshot) -> Vec<Passage<'a>> {
    match resource {
        ResourceId::Group(id) => one.group(id).zip(other.group(id)).map(|(group, twin)| of_group(group, twin)),
        ResourceId::List(id) => of_list(id, one, other),
        ResourceId::Interface(id) => {
            one.interface(id).zip(other.interface(id)).map(|(eni, twin)| of_interface(eni, twin, one, other))
        }
        // An ACL admits nothing by itself.
        ResourceId::Acl(_) => None,
    }
    .unwrap_or_default()
}

/// Whether the other side has this very rule, and no less lasting. Moving an expiry changes no access.
fn stays(live: &LiveRule, other: &Group) -> bool {
    let lasts = |twin: &LiveRule| twin.rule.tags.expiry().is_none() || live.rule.tags.expiry().is_some();
    other.rules_with_key(&live.rule.key).iter().any(|twin| twin.id == live.id && lasts(twin))
}

/// A rule that comes or goes itself is a passage of its group, with all its peers.
fn is_on_both_sides(group: &Group, live: &LiveRule, other: &Snapshot) -> bool {
    other.group(&group.id).is_some_and(|twin| stays(live, twin))
}

fn of_group<'a>(group: &'a Group, twin: &Group) -> Vec<Passage<'a>> {
    let own = group.live_rules().iter().filter(|live| !stays(live, twin));
    own.map(|live| Passage { group, rule: &live.rule, via: Via::Whole }).collect()
}

fn of_list<'a>(id: &PrefixListId, one: &'a Snapshot, other: &Snapshot) -> Option<Vec<Passage<'a>>> {
    let list = one.prefix_list(id)?;
    let twin = other.prefix_list(id)?;
    let nets: Vec<IpNet> = list.nets().iter().filter(|net| !twin.has(net)).copied().collect();
    let users = one.rules_using(id).filter(|(group, live)| is_on_both_sides(group, live, other));
    let passages = users.map(|(group, live)| Passage { group, rule: &live.rule, via: Via::Entries(nets.clone()) });
    (!nets.is_empty()).then(|| passages.collect())
}

fn of_interface<'a>(eni: &Interface, twin: &Interface, one: &'a Snapshot, other: &Snapshot) -> Vec<Passage<'a>> {
    let own: Vec<&GroupId> = eni.groups.iter().filter(|id| !twin.groups.contains(id)).collect();
    let rules = |group: &'a Group| {
        group.live_rules().iter().filter(|live| live.rule.is_readable()).map(move |live| (group, live))
    };
    let at = own.iter().filter_map(|id| one.group(id)).flat_map(rules).map(|found| (found, Via::At(eni.id.clone())));
    let names_own = |(group, live): &(&Group, &LiveRule)| {
        // A group's rule for itself matters only to its other interfaces.
        let has_others = || one.interfaces_of(&group.id).is_none_or(|all| all.iter().any(|other| other.id != eni.id));
        live.rule.key.peer.group().is_some_and(|peer| own.contains(&peer))
            && is_on_both_sides(group, live, other)
            && has_others()
    };
    let member = one.groups().flat_map(rules).filter(names_own).map(|found| (found, Via::Member(eni.id.clone())));
    at.chain(member).map(|((group, live), via)| Passage { group, rule: &live.rule, via }).collect()
}
