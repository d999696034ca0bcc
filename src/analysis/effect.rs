//! The access that a change really gains and loses, at each interface that it concerns.

use super::ReviewContext;
use super::access::{Access, CoveringRule, Grant, Remainder, RuleLifetime, co_attached_groups_in_both};
use super::access_path::{self, AccessPath, PathScope};
use super::coverage::Zone;
use super::overlap::{self, Overlap, StillAllowed};
use crate::model::{Family, GroupId, Peer, Ports, ResourceId, Rule, RuleKey, Snapshot, Traffic};

/// Whether access comes or goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessShift {
    Gained,
    Lost,
}

/// What happens to connections that are open when access is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenConnections {
    /// EC2 does not track flows that are open to every address in both directions, so nothing remembers them.
    CutAtOnce,
    LiveOn,
}

/// One passage that comes or goes, and what difference that makes. Only cover that lasts as long as its rule counts.
#[derive(Clone, Debug)]
pub struct AccessChange {
    pub shift: AccessShift,
    pub group: GroupId,
    pub rule: Rule,
    pub via: PathScope,
    /// Empty if other rules admit it all at every interface.
    pub zones: Vec<Zone>,
    /// The rules on the other side of the change that admit some or all of it.
    pub shared_with: Vec<CoveringRule>,
    /// What would be gained or lost at an interface that has this group alone.
    pub alone: Remainder,
    /// How many interfaces are unaffected thanks to another group, while others are affected.
    pub spared: usize,
    /// The rules that admit lost traffic for now, and will not last.
    pub temporary_covers: Vec<CoveringRule>,
    pub connections: Option<OpenConnections>,
    /// The rules that still admit some of the lost peers, under another name.
    pub overlaps: Vec<Overlap>,
}

impl AccessChange {
    /// Whether the change makes no difference, because other rules admit all of its traffic.
    pub fn has_no_effect(&self) -> bool {
        self.zones.is_empty() && !self.shared_with.is_empty()
    }

    /// The rules that admit all of the lost traffic, either as such or for every peer that there is today.
    pub fn full_covers(&self) -> Vec<&CoveringRule> {
        if self.has_no_effect() {
            return self.shared_with.iter().collect();
        }
        let for_everyone = self.overlaps.iter().filter(|overlap| overlap.allowed == StillAllowed::Everyone);
        for_everyone.map(|overlap| &overlap.cover).collect()
    }

    /// What no other rule admits, if that can be written as one or two rules.
    pub fn remainder_as_rules(&self) -> Option<Vec<Rule>> {
        let mut pieces = Vec::new();
        for zone in &self.zones {
            pieces.extend(zone.as_rules()?);
        }
        if pieces.len() > 2 {
            return None;
        }
        pieces.dedup();

        let direction = self.rule.key.direction;
        Some(pieces.into_iter().map(|(traffic, peer)| Rule::new(RuleKey { direction, traffic, peer })).collect())
    }

    /// Whether `cover` is the changed rule itself, through another entry of its prefix list.
    pub fn is_another_entry(&self, cover: &CoveringRule) -> bool {
        let is_same_rule = cover.group == self.group && cover.rule.key == self.rule.key;
        is_same_rule && matches!(self.via, PathScope::Entries(_))
    }

    /// The interface or group that gains or loses the access.
    pub fn subject(&self) -> ResourceId {
        match &self.via {
            PathScope::At(interface) => interface.into(),
            _ => (&self.group).into(),
        }
    }
}

/// The other groups that some interfaces of a group have.
struct CoAttached<'a> {
    access: Access<'a>,
    interface_count: usize,
}

/// In the order of the groups whose rules are concerned, gains first.
pub fn of_change(
    resource: &ResourceId,
    before: &Snapshot,
    after: &Snapshot,
    review_context: &ReviewContext,
) -> Vec<AccessChange> {
    let mut changes = Vec::new();
    for (shift, side, other) in [(AccessShift::Gained, after, before), (AccessShift::Lost, before, after)] {
        let access_paths = access_path::only_in(resource, side, other);
        for alike in access_paths.chunk_by(|a, b| a.group.id == b.group.id && a.via == b.via) {
            let AccessPath { group, via, .. } = &alike[0];
            let member = if let PathScope::Member(id) = via { other.interface(id) } else { None };
            let mut neighbours = Vec::new();
            let own = if let PathScope::At(id) = via {
                neighbours
                    .push(CoAttached { access: Access::of_groups([], other, review_context), interface_count: 1 });
                let groups = other.interface(id).into_iter().flat_map(|eni| &eni.groups);
                Access::of_attached_groups(groups, other, review_context)
            } else {
                for (groups, interface_count) in co_attached_groups_in_both(&group.id, other, side) {
                    let access = Access::of_attached_groups(groups, other, review_context).with_members(member);
                    neighbours.push(CoAttached { access, interface_count });
                }
                Access::of_groups([&group.id], other, review_context).with_members(member)
            };
            for access_path in alike {
                let mut change = measure(shift, access_path, &own, &neighbours, side, review_context);
                if shift == AccessShift::Lost && !change.zones.is_empty() && member.is_none() {
                    add_overlaps(&mut change, &own, &neighbours, after);
                }
                changes.push(change);
            }
        }
    }
    changes
}

/// Records the rules that still admit some of the lost peers under another name.
fn add_overlaps(lost: &mut AccessChange, own: &Access, neighbours: &[CoAttached], after: &Snapshot) {
    let direction = lost.rule.key.direction;
    let mut found: Vec<Overlap> = own.grants(direction).filter_map(|grant| overlap::of(lost, grant, after)).collect();
    let of_neighbour = if neighbours.len() > 1 { overlap::at_some_interfaces } else { overlap::of };
    for grant in neighbours.iter().flat_map(|others| others.access.grants(direction)) {
        found.extend(of_neighbour(lost, grant, after));
    }
    found.sort_by(|a, b| a.allowed.cmp(&b.allowed));

    for overlap in found {
        let is_known = lost.overlaps.iter().any(|known| known.cover == overlap.cover);
        if is_known || lost.temporary_covers.contains(&overlap.cover) {
            continue;
        }
        let is_certain = !matches!(overlap.allowed, StillAllowed::OtherFamily | StillAllowed::Unknown);
        if is_certain && overlap.cover.lifetime < RuleLifetime::of(&lost.rule) {
            lost.temporary_covers.push(overlap.cover);
        } else {
            lost.overlaps.push(overlap);
        }
    }
}

/// Sets a passage of `side` against the rules on the other side of the change, which are `own` and `neighbours`.
fn measure(
    shift: AccessShift,
    access_path: &AccessPath,
    own: &Access,
    neighbours: &[CoAttached],
    side: &Snapshot,
    review_context: &ReviewContext,
) -> AccessChange {
    let lasts = |grant: &Grant| grant.lifetime >= RuleLifetime::of(access_path.rule);
    let alone = access_path.traffic(side).subtract(own, lasts);
    let remainders: Vec<Remainder> =
        neighbours.iter().map(|others| alone.clone().subtract(&others.access, lasts)).collect();
    let mut change = over_interfaces(shift, access_path, alone, &remainders, neighbours);
    if shift == AccessShift::Gained {
        return change;
    }

    let mut cut_now = Vec::new();
    for (remainder, others) in remainders.into_iter().zip(neighbours) {
        let lasting_count = remainder.shared_with.len();
        let remainder = remainder.subtract(own, |_| true).subtract(&others.access, |_| true);
        let stopgaps = remainder.shared_with.into_iter().skip(lasting_count);
        let new: Vec<CoveringRule> = stopgaps.filter(|cover| !change.temporary_covers.contains(cover)).collect();
        change.temporary_covers.extend(new);
        cut_now.extend(remainder.zones);
    }
    let is_unattached = || side.interfaces_of(&access_path.group.id).is_some_and(|interfaces| interfaces.is_empty());
    if !cut_now.is_empty() && !is_unattached() {
        change.connections = Some(connections(access_path, &cut_now, side, review_context));
    }
    change
}

/// Sums up what is left at each kind of interface. Where they differ, the group's own share includes them all.
fn over_interfaces(
    shift: AccessShift,
    access_path: &AccessPath,
    alone: Remainder,
    remainders: &[Remainder],
    neighbours: &[CoAttached],
) -> AccessChange {
    let affected: Vec<&Remainder> = remainders.iter().filter(|left| !left.zones.is_empty()).collect();
    let shown = match affected[..] {
        [] => remainders.first().unwrap_or(&alone),
        [first, ..] if affected.iter().all(|left| left.zones == first.zones) => first,
        _ => &alone,
    };

    let mut spared = 0;
    for (left, others) in remainders.iter().zip(neighbours) {
        if left.zones.is_empty() && !affected.is_empty() {
            spared += others.interface_count;
        }
    }
    AccessChange {
        shift,
        group: access_path.group.id.clone(),
        rule: access_path.rule.clone(),
        via: access_path.via.clone(),
        zones: shown.zones.clone(),
        shared_with: shown.shared_with.clone(),
        spared,
        alone,
        temporary_covers: Vec::new(),
        connections: None,
        overlaps: Vec::new(),
    }
}

/// A flow is untracked if it is admitted from everywhere, and its replies to everywhere on every port. The rule that
/// goes may be either of the two.
fn connections(
    access_path: &AccessPath,
    lost: &[Zone],
    snapshot: &Snapshot,
    review_context: &ReviewContext,
) -> OpenConnections {
    let key = &access_path.rule.key;
    let group = access_path.group;
    let family_of_whole_internet = |peer: &Peer| match peer {
        Peer::Net(net) if net.prefix_len() == 0 => Some(Family::of(net)),
        _ => None,
    };
    let Some(family) = family_of_whole_internet(&key.peer) else { return OpenConnections::LiveOn };
    if snapshot.interfaces_of(&group.id).is_some_and(|all| all.iter().all(|interface| interface.tracks_every_flow())) {
        return OpenConnections::LiveOn;
    }

    let is_open = |grant: &Grant| family_of_whole_internet(&grant.live.rule.key.peer) == Some(family);
    let has_untracked = |access: &Access, traffic| {
        let whole =
            |direction| Remainder::whole(&RuleKey { direction, traffic, peer: key.peer.clone() }, group, snapshot);
        let own = whole(key.direction).subtract(access, is_open);
        let opposite = whole(key.direction.opposite()).subtract(access, is_open);
        lost.iter().any(|zone| zone.has_traffic(traffic))
            && (opposite.is_covered() || (own.is_covered() && !opposite.shared_with.is_empty()))
    };
    let is_untracked = access_path.places(snapshot, [snapshot]).iter().any(|[groups]| {
        let access = Access::of_groups(groups, snapshot, review_context);
        [Traffic::Tcp(Ports::ALL), Traffic::Udp(Ports::ALL)].into_iter().any(|traffic| has_untracked(&access, traffic))
    });
    if is_untracked { OpenConnections::CutAtOnce } else { OpenConnections::LiveOn }
}
