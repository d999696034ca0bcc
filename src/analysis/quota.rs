//! How full a group is. EC2 counts each direction and each address family separately.

use super::ReviewContext;
use crate::model::{Acl, Direction, Family, Group, Peer, Rule, Snapshot};

const ASSUMED_LIMIT: u32 = 60;

/// AWS documents the weights of its own lists, but no API returns them.
const AWS_LIST_WEIGHTS: [(&str, u32); 7] = [
    ("cloudfront.origin-facing", 55),
    ("route53-healthchecks", 25),
    ("secretsmanager", 20),
    ("vpc-lattice", 10),
    ("s3express", 6),
    ("groundstation", 5),
    ("ec2-instance-connect", 2),
];

/// How many rules a group may have in each direction and address family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub rules: u32,
    /// An assumed limit may warn, but never blocks and never puts a revoke first.
    pub is_known: bool,
}

pub fn limit(group: &Group, snapshot: &Snapshot, review_context: &ReviewContext) -> Limit {
    let held = Direction::BOTH.map(|direction| fullest(group.plain_rules(), direction, snapshot));
    match stated_limit(group, snapshot, review_context) {
        // A group that holds more shows the figure to be wrong, and a revoke must not go first on a wrong figure.
        Some(rules) => Limit { rules, is_known: held.into_iter().all(|held| held <= rules) },
        None => Limit { rules: ASSUMED_LIMIT, is_known: false },
    }
}

/// The figure that the group, the config or AWS gives, even if the group holds more.
pub fn stated_limit(group: &Group, snapshot: &Snapshot, review_context: &ReviewContext) -> Option<u32> {
    let learned = review_context.settings.learned_quotas.get(&group.id).copied();
    group.max_rules.or(review_context.settings.configured_quota).or(snapshot.quota.get().copied()).or(learned)
}

/// How much of one family's quota a peer takes.
pub fn weight(peer: &Peer, family: Family, snapshot: &Snapshot) -> u32 {
    match peer {
        Peer::Net(net) => (Family::of(net) == family).into(),
        Peer::Group(_) | Peer::Unreadable(_) => 1,
        Peer::PrefixList(id) => match snapshot.prefix_list(id) {
            None => (family == Family::V4).into(),
            Some(list) if list.family != family => 0,
            Some(list) if list.is_aws() => {
                let documented = AWS_LIST_WEIGHTS.iter().find(|(service, _)| list.name.contains(service));
                documented.map_or(1, |(_, weight)| *weight)
            }
            Some(list) => list.max_entries.unwrap_or(1),
        },
    }
}

/// How much of the quota of one direction and family the rules take.
pub fn used<'a>(
    rules: impl Iterator<Item = &'a Rule>,
    direction: Direction,
    family: Family,
    snapshot: &Snapshot,
) -> u32 {
    rules.filter(|rule| rule.key.direction == direction).map(|rule| weight(&rule.key.peer, family, snapshot)).sum()
}

/// The use of whichever family is closer to the limit.
pub fn fullest<'a>(rules: impl Iterator<Item = &'a Rule> + Clone, direction: Direction, snapshot: &Snapshot) -> u32 {
    used(rules.clone(), direction, Family::V4, snapshot).max(used(rules, direction, Family::V6, snapshot))
}

/// How many entries an ACL takes in one direction and family: Service Quotas' figure, or else AWS's default.
pub fn acl_limit(acl: &Acl, snapshot: &Snapshot) -> usize {
    const DEFAULT: usize = 20;
    const HIGHEST: usize = 40;
    let limit = snapshot.acl_quota.get().map_or(DEFAULT, |limit| *limit as usize);
    for direction in Direction::BOTH {
        for family in Family::BOTH {
            // An ACL that holds more shows the figure to be wrong.
            if acl.entries_for(direction, family).count() > limit {
                return HIGHEST;
            }
        }
    }
    limit
}
