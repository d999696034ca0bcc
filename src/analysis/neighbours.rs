//! Who may talk to a group, and whom it may talk to, going by a rule at either end.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Direction, Group, GroupId, Peer, Snapshot, Traffic};

/// `referrers` are the groups with a rule that names this one.
pub fn links(
    group: &Group,
    direction: Direction,
    referrers: &[GroupId],
    snapshot: &Snapshot,
) -> BTreeMap<Peer, BTreeSet<Traffic>> {
    let mut links: BTreeMap<Peer, BTreeSet<Traffic>> = BTreeMap::new();
    for rule in group.plain_rules().filter(|rule| rule.key.direction == direction && rule.is_readable()) {
        links.entry(rule.key.peer.clone()).or_default().insert(rule.key.traffic);
    }
    for other in referrers.iter().filter_map(|id| snapshot.group(id)) {
        let theirs = other.plain_rules().filter(|rule| rule.key.direction != direction);
        for rule in theirs.filter(|rule| rule.key.peer.group() == Some(&group.id)) {
            links.entry(Peer::Group(other.id.clone())).or_default().insert(rule.key.traffic);
        }
    }
    links
}
