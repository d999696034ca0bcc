//! Whether changing a rule in place could leave a gap until another change lands.
//!
//! EC2 does not promise that one call is atomic, and an interface can have several groups. So every
//! modification is judged against all the others in the plan, and a peer whose members are unknown is
//! taken to overlap any other.

use super::calls::{Rewrite, WorkByGroup};
use crate::analysis::coverage::Interval;
use crate::model::{Peer, RuleKey};

fn may_overlap(one: &RuleKey, other: &RuleKey) -> bool {
    one.direction == other.direction
        && Interval::of_traffic(one.traffic).intersection(Interval::of_traffic(other.traffic)).is_some()
        && match (&one.peer, &other.peer) {
            (Peer::Net(a), Peer::Net(b)) => a.contains(b) || b.contains(a),
            _ => true,
        }
}

fn includes(outer: &Peer, inner: &Peer) -> bool {
    outer == inner || matches!((outer, inner), (Peer::Net(outer), Peer::Net(inner)) if outer.contains(inner))
}

pub fn only_widens(Rewrite { before, after }: &Rewrite) -> bool {
    let old = &before.rule.key;
    let new = &after.key;
    includes(&new.peer, &old.peer) && Interval::of_traffic(new.traffic).contains(Interval::of_traffic(old.traffic))
}

/// Whether the rewrite drops traffic that `arriving` is to admit.
pub fn hands_over(rewrite: &Rewrite, arriving: &RuleKey) -> bool {
    let old = &rewrite.before.rule.key;
    let new = &rewrite.after.key;
    let keeps_shared_part = || {
        let shared = Interval::of_traffic(old.traffic).intersection(Interval::of_traffic(arriving.traffic));
        shared.is_some_and(|shared| Interval::of_traffic(new.traffic).contains(shared))
            && (includes(&new.peer, &old.peer) || includes(&new.peer, &arriving.peer))
    };
    may_overlap(old, arriving) && !keeps_shared_part()
}

/// Splits each modification that hands traffic over to another one.
pub fn split_entangled(works: &mut WorkByGroup) {
    let mut arriving: Vec<RuleKey> =
        works.values().flat_map(|work| &work.modifications).map(|rewrite| rewrite.after.key.clone()).collect();
    arriving.sort_unstable();
    arriving.dedup();
    for work in works.values_mut() {
        work.split_those(|rewrite| arriving.iter().any(|key| hands_over(rewrite, key)));
    }
}
