//! Can one end reach another? Checks the groups at both ends and the subnets' network ACLs, but not routes.

mod acl;
mod end;

use end::NetworkLocation;
pub use end::ReachEndpoint;

use super::ReviewContext;
use super::access::{Access, Grant};
use super::coverage::{Zone, cut_all};
use crate::model::{Direction, Family, Group, GroupId, Peer, Problem, Rule, RuleKey, Snapshot, Traffic, refuse};

/// Of each end, only this many interfaces are paired up.
const MOST_PLACES: usize = 100;

/// Ordered so that the least of a path's answers is the path's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reachability {
    No,
    Unknown,
    Yes,
}

impl std::fmt::Display for Reachability {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::No => "no",
            Self::Unknown => "unknown",
            Self::Yes => "yes",
        })
    }
}

/// One checkpoint on the way, and the rules that decided there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReachStep {
    pub checkpoint: String,
    pub answer: Reachability,
    pub reason: String,
}

/// Whether one end can reach another, and what decides that.
#[derive(Clone, Debug)]
pub struct ReachReport {
    pub question: String,
    pub answer: Reachability,
    /// The checkpoints between one pair of places: the first pair that fails, if any does.
    pub steps: Vec<ReachStep>,
    pub notes: Vec<String>,
    /// The rules that would get the traffic through the groups.
    pub missing: Vec<(GroupId, Rule)>,
    /// Where a network ACL is in the way, which no rule can mend.
    pub denial: Option<ReachStep>,
}

pub fn reach(
    source: &str,
    target: &str,
    traffic: Traffic,
    snapshot: &Snapshot,
    review_context: &ReviewContext,
) -> Result<ReachReport, Problem> {
    let is_ipv6 =
        matches!(traffic, Traffic::IcmpV6(_)) || [source, target].into_iter().any(ReachEndpoint::is_ipv6_address);
    let family = if is_ipv6 { Family::V6 } else { Family::V4 };
    let mut source = ReachEndpoint::find(source, family, snapshot)?;
    let mut target = ReachEndpoint::find(target, family, snapshot)?;
    if source.group.is_none() && target.group.is_none() && snapshot.interfaces.is_read() {
        refuse!(
            "neither {} nor {} is a group, interface or instance in this account and region",
            source.label,
            target.label
        );
    }
    let is_public = source.is_public() || target.is_public();
    for end in [&mut source, &mut target] {
        if is_public {
            end.use_public_addresses();
        }
        if end.places.len() > MOST_PLACES {
            end.merge_places();
        }
    }

    let mut paths = Vec::new();
    for from in source.places.iter().take(MOST_PLACES) {
        for to in target.places.iter().take(MOST_PLACES) {
            paths.push(CheckedPath::between(from, to, traffic, snapshot, review_context));
        }
    }
    let Some(worst) = paths.iter().min_by_key(|path| path.answer()) else {
        refuse!("the two ends have no pair of interfaces that could connect")
    };

    let mut notes: Vec<String> = source.notes.iter().chain(&target.notes).cloned().collect();
    let mut answer = worst.answer();
    if paths.iter().any(|path| path.answer() != answer) {
        let passing = paths.iter().filter(|path| path.answer() == Reachability::Yes).count();
        notes.push(format!(
            "{passing} of {} pairs of interfaces can connect. To ask about one pair, name its interfaces.",
            paths.len()
        ));
        answer = Reachability::Unknown;
    }
    if source.places.len().max(target.places.len()) > MOST_PLACES {
        notes.push(format!("Only {MOST_PLACES} kinds of interface were checked at each end."));
        answer = answer.min(Reachability::Unknown);
    }
    if paths.len() > 1 {
        notes.push(format!("The steps shown are for {} to {}.", worst.from.label, worst.to.label));
    }
    notes.push("Routes, gateways and host firewalls are not checked.".to_owned());

    let missing = missing_rules(&source, &target, traffic, &paths);
    let question = format!("{} to {} on {traffic}", source.label, target.label);
    let denial = paths.iter().flat_map(|path| &path.acls).find(|step| step.answer == Reachability::No).cloned();
    Ok(ReachReport { question, answer, steps: worst.steps().cloned().collect(), notes, missing, denial })
}

/// A rule for each end whose groups do not certainly let the traffic through.
fn missing_rules(
    source: &ReachEndpoint,
    target: &ReachEndpoint,
    traffic: Traffic,
    paths: &[CheckedPath],
) -> Vec<(GroupId, Rule)> {
    let mut missing = Vec::new();
    for (direction, own, other) in [(Direction::Out, source, target), (Direction::In, target, source)] {
        let mut steps = paths.iter().filter_map(|path| direction.pick(&path.inbound, &path.outbound).as_ref());
        if steps.any(|step| step.answer != Reachability::Yes)
            && let Some(group) = &own.group
            && let Some(peer) = &other.peer
        {
            missing.push((group.clone(), Rule::new(RuleKey { direction, traffic, peer: peer.clone() })));
        }
    }
    missing
}

/// The checkpoints between one pair of places.
struct CheckedPath<'a> {
    from: &'a NetworkLocation,
    to: &'a NetworkLocation,
    outbound: Option<ReachStep>,
    acls: Vec<ReachStep>,
    inbound: Option<ReachStep>,
}

impl<'a> CheckedPath<'a> {
    fn between(
        from: &'a NetworkLocation,
        to: &'a NetworkLocation,
        traffic: Traffic,
        snapshot: &Snapshot,
        review_context: &ReviewContext,
    ) -> Self {
        Self {
            from,
            to,
            outbound: through_groups(from, Direction::Out, to, traffic, snapshot, review_context),
            acls: acl::steps(from, to, traffic, snapshot),
            inbound: through_groups(to, Direction::In, from, traffic, snapshot, review_context),
        }
    }

    fn steps(&self) -> impl Iterator<Item = &ReachStep> {
        self.outbound.iter().chain(&self.acls).chain(&self.inbound)
    }

    fn answer(&self) -> Reachability {
        self.steps().map(|step| step.answer).min().unwrap_or(Reachability::Unknown)
    }
}

/// Whether the groups of `own` admit the traffic to or from `other`. An outside address has no groups to pass.
fn through_groups(
    own: &NetworkLocation,
    direction: Direction,
    other: &NetworkLocation,
    traffic: Traffic,
    snapshot: &Snapshot,
    review_context: &ReviewContext,
) -> Option<ReachStep> {
    if own.groups.is_empty() {
        return None;
    }
    let wanted = Zone::of_nets(traffic, &other.nets);
    let mut left = wanted.clone();
    let unread = own.groups.iter().filter(|id| snapshot.group(id).is_none_or(|group| !group.rules.is_read()));
    let mut deciding = Vec::new();
    let mut doubts: Vec<String> = unread.map(|id| format!("the rules of {id} are unknown")).collect();

    let access = Access::of_groups(&own.groups, snapshot, review_context);
    // Lasting rules go first, so a temporary one is named only where the answer hangs on it.
    let mut grants: Vec<&Grant> = access.grants(direction).collect();
    grants.sort_by_key(|grant| std::cmp::Reverse(grant.lifetime));
    for grant in grants {
        let group = grant.group;
        let rule = &grant.live.rule;
        let fate = grant.lifetime.describe_end().map(|fate| format!(", which {fate}")).unwrap_or_default();
        let label = || format!("{}: {}", snapshot.group_label(&group.id), snapshot.rule_label(rule, &group.id));
        let holes: Vec<Zone> = match &rule.key.peer {
            peer if snapshot.nets_of(peer).is_some() => grant.zones.clone(),
            Peer::Group(_) if other.is_public => Vec::new(),
            Peer::Group(peer) if other.groups.contains(peer) => {
                wanted.iter().map(|zone| zone.with_traffic(rule.key.traffic)).collect()
            }
            Peer::Group(peer) if !other.may_be_in(peer, snapshot) => Vec::new(),
            _ => {
                if left.iter().any(|zone| zone.has_traffic(rule.key.traffic)) {
                    doubts.push(format!(
                        "{} may allow it, but sgtui does not know which addresses that rule covers",
                        label()
                    ));
                }
                Vec::new()
            }
        };
        if cut_all(&mut left, &holes) {
            deciding.push(label() + &fate);
        }
    }

    let rules = own.groups.iter().filter_map(|id| snapshot.group(id)).flat_map(|group| group.plain_rules());
    let unreadable = rules.filter(|rule| rule.key.direction == direction && !rule.is_readable());
    doubts.extend(unreadable.map(|rule| format!("{} may allow it, but sgtui does not understand that rule", rule.key)));

    let (answer, reason) = if left.is_empty() {
        (Reachability::Yes, deciding.join("; "))
    } else if let Some(doubt) = doubts.first() {
        (Reachability::Unknown, doubt.clone())
    } else if deciding.is_empty() {
        (Reachability::No, "no rule allows it".to_owned())
    } else if other.address_is_a_guess {
        (Reachability::Unknown, format!("depends on the address: {}", deciding.join("; ")))
    } else {
        (Reachability::No, format!("only some of it is allowed, by {}", deciding.join("; ")))
    };
    let is_isolated = own.groups.iter().all(|id| snapshot.group(id).is_some_and(Group::isolates));
    let reason = if is_isolated && answer == Reachability::No { format!("{} is isolated", own.label) } else { reason };
    let names: Vec<_> = own.groups.iter().map(|id| snapshot.group_label(id)).collect();
    Some(ReachStep { checkpoint: format!("{} rules of {}", direction.adjective(), names.join(", ")), answer, reason })
}
