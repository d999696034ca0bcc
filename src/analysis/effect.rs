//! The access that a change to a group really gains and loses, at each interface that has the group.

use std::cell::LazyCell;

use super::Policy;
use super::access::{Access, Cover, Grant, Remainder, Tenure, company};
use super::coverage::Zone;
use crate::model::{Family, Group, GroupId, LiveRule, Peer, Ports, Rule, RuleKey, Snapshot, Traffic};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Gained,
    Lost,
}

/// What happens to connections that are open when access is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Connections {
    /// EC2 does not track flows that are open to every address in both directions, so nothing remembers them.
    CutAtOnce,
    LiveOn,
}

/// One rule that comes or goes, and what difference that makes. Only cover that lasts as long as the rule counts.
#[derive(Clone, Debug)]
pub struct AccessChange {
    pub shift: Shift,
    pub rule: Rule,
    /// Empty if other rules admit it all at every interface.
    pub zones: Vec<Zone>,
    /// The rules on the other side of the change that admit some or all of it.
    pub shared_with: Vec<Cover>,
    /// The same for an interface that has this group alone.
    pub alone: Remainder,
    /// How many interfaces feel nothing of it, thanks to another group, while others do.
    pub spared: usize,
    /// The rules that admit lost traffic for now, and will not last.
    pub stopgaps: Vec<Cover>,
    pub connections: Option<Connections>,
}

pub fn of_change(id: &GroupId, before: &Snapshot, after: &Snapshot, policy: &Policy) -> Vec<AccessChange> {
    let (Some(was), Some(is)) = (before.group(id), after.group(id)) else { return Vec::new() };
    let is_idle = before.interfaces_of(id).is_some_and(|interfaces| interfaces.is_empty());
    let mut changes = Vec::new();
    for (shift, from, other, other_side) in [(Shift::Gained, is, was, before), (Shift::Lost, was, is, after)] {
        let own = LazyCell::new(|| Access::through([id], other_side, policy));
        let neighbours = LazyCell::new(|| {
            let company = company(id, before).into_iter();
            company.map(|(others, count)| (Access::through(others, other_side, policy), count)).collect::<Vec<_>>()
        });
        for LiveRule { rule, .. } in from.live_rules().iter().filter(|live| !stays(live, other)) {
            let lasts = |grant: &Grant| grant.tenure >= Tenure::of(rule);
            let alone = Remainder::whole(&rule.key, was, before).beyond(&own, lasts);
            let lefts: Vec<Remainder> =
                neighbours.iter().map(|(others, _)| alone.clone().beyond(others, lasts)).collect();
            let mut change = over_interfaces(shift, rule, alone, &lefts, neighbours.iter().map(|(_, count)| *count));
            if shift == Shift::Lost {
                let mut cut_now = Vec::new();
                for (left, (others, _)) in lefts.into_iter().zip(neighbours.iter()) {
                    let lasting = left.shared_with.len();
                    let left = left.beyond(&own, |_| true).beyond(others, |_| true);
                    let stopgaps = left.shared_with.into_iter().skip(lasting);
                    let new: Vec<Cover> = stopgaps.filter(|cover| !change.stopgaps.contains(cover)).collect();
                    change.stopgaps.extend(new);
                    cut_now.extend(left.zones);
                }
                change.connections =
                    (!cut_now.is_empty() && !is_idle).then(|| connections(&rule.key, &cut_now, was, before, policy));
            }
            changes.push(change);
        }
    }
    changes
}

/// Whether the other side has this very rule, and no less lasting. Moving an expiry changes no access.
fn stays(live: &LiveRule, other: &Group) -> bool {
    let lasts = |twin: &LiveRule| twin.rule.tags.expiry().is_none() || live.rule.tags.expiry().is_some();
    other.rules_with_key(&live.rule.key).iter().any(|twin| twin.id == live.id && lasts(twin))
}

/// Sums up what is left at each kind of interface. Where they differ, the group's own share includes them all.
fn over_interfaces(
    shift: Shift,
    rule: &Rule,
    alone: Remainder,
    lefts: &[Remainder],
    counts: impl Iterator<Item = usize>,
) -> AccessChange {
    let felt: Vec<&Remainder> = lefts.iter().filter(|left| !left.zones.is_empty()).collect();
    let shown = match felt[..] {
        [] => lefts.first().unwrap_or(&alone),
        [first, ..] if felt.iter().all(|left| left.zones == first.zones) => first,
        _ => &alone,
    };
    let spared = lefts.iter().zip(counts).filter(|(left, _)| left.zones.is_empty() && !felt.is_empty());
    AccessChange {
        shift,
        rule: rule.clone(),
        zones: shown.zones.clone(),
        shared_with: shown.shared_with.clone(),
        spared: spared.map(|(_, count)| count).sum(),
        alone,
        stopgaps: Vec::new(),
        connections: None,
    }
}

/// A flow is untracked if it is admitted from everywhere, and its replies to everywhere on every port. The rule that
/// goes may be either of the two.
fn connections(key: &RuleKey, lost: &[Zone], group: &Group, snapshot: &Snapshot, policy: &Policy) -> Connections {
    let everywhere = |peer: &Peer| match peer {
        Peer::Net(net) if net.prefix_len() == 0 => Some(Family::of(net)),
        _ => None,
    };
    let Some(family) = everywhere(&key.peer) else { return Connections::LiveOn };
    if snapshot.interfaces_of(&group.id).is_some_and(|all| all.iter().all(|interface| interface.tracks_every_flow())) {
        return Connections::LiveOn;
    }
    let is_open = |grant: &Grant| everywhere(&grant.live.rule.key.peer) == Some(family);
    let has_untracked = |access: &Access, traffic| {
        let whole =
            |direction| Remainder::whole(&RuleKey { direction, traffic, peer: key.peer.clone() }, group, snapshot);
        let [own, opposite] = [key.direction, key.direction.opposite()].map(|way| whole(way).beyond(access, is_open));
        lost.iter().any(|zone| zone.has_traffic(traffic))
            && (opposite.is_covered() || (own.is_covered() && !opposite.shared_with.is_empty()))
    };
    let is_untracked = company(&group.id, snapshot).into_keys().any(|others| {
        let access = Access::through(others.into_iter().chain([&group.id]), snapshot, policy);
        [Traffic::Tcp(Ports::ALL), Traffic::Udp(Ports::ALL)].into_iter().any(|traffic| has_untracked(&access, traffic))
    });
    if is_untracked { Connections::CutAtOnce } else { Connections::LiveOn }
}
