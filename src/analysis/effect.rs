//! The access that a change to one group really gains and loses.

use super::coverage::{Admitted, Zone};
use crate::model::{Family, Group, Peer, Ports, Rule, RuleKey, Snapshot, Traffic};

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

/// One rule that comes or goes, and what difference that makes.
#[derive(Clone, Debug)]
pub struct AccessChange {
    pub shift: Shift,
    pub rule: Rule,
    /// Empty if other rules admit it all anyway.
    pub zones: Vec<Zone>,
    /// The rules on the other side of the change that admit some or all of it.
    pub shared_with: Vec<Rule>,
    pub connections: Option<Connections>,
}

pub fn of_change(before: &Group, after: &Group, snapshot: &Snapshot) -> Vec<AccessChange> {
    let mut changes = Vec::new();
    let is_idle = snapshot.interfaces_of(&before.id).is_some_and(|interfaces| interfaces.is_empty());
    for (shift, from, other) in [(Shift::Gained, after, before), (Shift::Lost, before, after)] {
        let admitted = Admitted::new(other.plain_rules(), before, snapshot);
        for rule in from.plain_rules().filter(|rule| other.rule_with_key(&rule.key).is_none()) {
            let left = admitted.remainder(&rule.key);
            let connections = (shift == Shift::Lost && !left.zones.is_empty() && !is_idle).then(|| {
                let untracked = is_untracked(&rule.key, &left.zones, before, snapshot);
                if untracked { Connections::CutAtOnce } else { Connections::LiveOn }
            });
            let shared_with = left.shared_with.into_iter().cloned().collect();
            changes.push(AccessChange { shift, rule: rule.clone(), zones: left.zones, shared_with, connections });
        }
    }
    changes
}

fn is_untracked(key: &RuleKey, lost: &[Zone], group: &Group, snapshot: &Snapshot) -> bool {
    let Peer::Net(net) = &key.peer else { return false };
    if net.prefix_len() > 0 {
        return false;
    }
    let is_everywhere = |rule: &&Rule| matches!(&rule.key.peer, Peer::Net(other) if other.prefix_len() == 0 && Family::of(other) == Family::of(net));
    let replies = Admitted::new(group.plain_rules().filter(is_everywhere), group, snapshot);
    [Traffic::Tcp(Ports::ALL), Traffic::Udp(Ports::ALL)].into_iter().any(|traffic| {
        let reply = RuleKey { direction: key.direction.opposite(), traffic, peer: key.peer.clone() };
        lost.iter().any(|zone| zone.has_traffic(traffic)) && replies.remainder(&reply).is_covered()
    })
}
