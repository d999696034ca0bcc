//! The groups that came into use too lately for the logs to show whom they talk to, as after a deployment.

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;

use super::ages::AgeKey;
use super::directory::InterfaceDirectory;
use super::other_half::has_members_of;
use crate::analysis::coverage::Interval;
use crate::model::{Direction, Group, GroupId, Interface, Peer, RuleKey};

/// Those groups, with an index of their addresses.
pub struct NewlyUsedGroups<'a> {
    groups: HashSet<&'a GroupId>,
    /// The addresses of their interfaces.
    addresses: BTreeMap<IpAddr, (&'a Interface, &'a GroupId)>,
}

impl<'a> NewlyUsedGroups<'a> {
    /// Those that were on no interface `days` before the logs end.
    pub fn within(days: u16, directory: &InterfaceDirectory<'a>) -> Self {
        let deadline = directory.evidence.days_before_the_end(days);
        let mut newcomers = Self { groups: HashSet::new(), addresses: BTreeMap::new() };
        for group in directory.snapshot.groups() {
            let is_old =
                |interface| known_since(interface, &group.id, directory).is_some_and(|since| since <= deadline);
            if directory.members(&group.id).any(is_old) {
                continue;
            }
            for interface in directory.snapshot.interfaces_of(&group.id).unwrap_or_default() {
                newcomers.groups.insert(&group.id);
                for address in &interface.addresses {
                    newcomers.addresses.insert(*address, (interface, &group.id));
                }
            }
        }
        newcomers
    }

    /// Why one of them may need this rule of `group`.
    pub fn why_needed(&self, key: &RuleKey, group: &Group, directory: &InterfaceDirectory) -> Option<String> {
        let newcomer = match &key.peer {
            Peer::Group(peer) => self.groups.get(peer).copied()?,
            _ => self.newcomer_in_ranges(key, group, directory)?,
        };
        let name = directory.snapshot.group_label(newcomer);
        Some(format!("{name} came into use only lately, and may need the rule"))
    }

    /// A new group with an interface that the rule admits by address, and whose own rules allow that traffic.
    fn newcomer_in_ranges(&self, key: &RuleKey, group: &Group, directory: &InterfaceDirectory) -> Option<&'a GroupId> {
        for net in directory.snapshot.nets_of(&key.peer)? {
            for (_, &(interface, newcomer)) in self.addresses.range(net.network()..=net.broadcast()) {
                if may_talk(interface, key, group, directory) {
                    return Some(newcomer);
                }
            }
        }
        None
    }
}

/// Since when the interface has had the group, as far as the logs and the loads show. `None` if they never saw that.
fn known_since(interface: &Interface, group: &GroupId, directory: &InterfaceDirectory) -> Option<u32> {
    let evidence = directory.evidence;
    let since = |subject| evidence.ages.of(subject).map_or(0, |age| age.since);
    let first_record = evidence.interfaces.get(&interface.id).and_then(|observed| observed.coverage.extent().first());
    let existed_since = match (evidence.as_loaded(&interface.id), first_record) {
        (Some(enrolled), _) if !enrolled.groups.contains(group) => return None,
        (None, None) => return None,
        (_, Some(first_record)) => first_record,
        (Some(_), None) => since(AgeKey::interface(&interface.id)),
    };
    Some(existed_since.max(since(AgeKey::attachment(&interface.id, group))))
}

/// Whether the interface's own rules allow the other half of the rule's traffic.
fn may_talk(interface: &Interface, key: &RuleKey, group: &Group, directory: &InterfaceDirectory) -> bool {
    let is_other_half = |other: &RuleKey| {
        let shared = Interval::of_traffic(other.traffic).intersection(Interval::of_traffic(key.traffic));
        other.direction != key.direction && shared.is_some() && has_members_of(&other.peer, group, directory)
    };
    let allows = |id: &GroupId| match directory.snapshot.group(id) {
        Some(own) if own.rules.is_read() => own.plain_rules().any(|rule| is_other_half(&rule.key)),
        // Most groups allow all outbound traffic.
        _ => key.direction == Direction::In,
    };
    interface.groups.iter().any(allows)
}
