//! A connection needs a rule at each end. Where one of them must stay despite its silence, so must the other.

use ipnet::IpNet;
use jiff::Timestamp;

use super::ages::AgeKey;
use super::directory::InterfaceDirectory;
use super::standby::{is_one_of_a_pair, word_for_rare_use};
use crate::analysis::exposure::is_private;
use crate::analysis::waiver::Waiver;
use crate::model::{Group, Interface, Peer, Rule, RuleKey, Snapshot, Traffic};

/// A rule for a group or a private range that is waived, for rare use or a standby, or too new for the logs.
#[derive(Clone, Copy)]
pub struct ProtectedRule<'a> {
    pub group: &'a Group,
    pub rule: &'a Rule,
}

impl<'a> ProtectedRule<'a> {
    /// `rules` may be the state that staged edits would leave. A rule is new until the logs have `days` of it.
    pub fn all_in(rules: &'a Snapshot, days: u16, directory: &InterfaceDirectory, now: Timestamp) -> Vec<Self> {
        let evidence = directory.evidence;
        let deadline = evidence.days_before_the_end(days);
        let is_protected = |group: &Group, rule: &Rule| {
            let is_waived = Waiver::for_idle_rule(rule, &group.id, now).is_some();
            let peer_name = rule.key.peer.group().and_then(|id| rules.group(id)).map_or("", |peer| &peer.name);
            let is_rare =
                [rule.description_text(), peer_name].into_iter().any(|text| word_for_rare_use(text).is_some());
            let age = evidence.ages.of(AgeKey::rule(&group.id, &rule.key));
            is_waived
                || is_rare
                || is_one_of_a_pair(rule, group, rules)
                || age.is_none_or(|age| age.is_dated && age.since > deadline)
        };
        let mut protected = Vec::new();
        if evidence.ages.is_empty() {
            return protected;
        }
        for group in rules.groups() {
            for rule in group.plain_rules() {
                let peer = &rule.key.peer;
                let is_for_interfaces = peer.group().is_some() || peer.net().is_some_and(|net| is_private(&net));
                if is_for_interfaces && is_protected(group, rule) {
                    protected.push(Self { group, rule });
                }
            }
        }
        protected
    }

    /// Those of other groups whose peer stands for some interface of `group`.
    pub fn that_admit(all: &[Self], group: &Group, directory: &InterfaceDirectory) -> Vec<Self> {
        let admits = |own: &&Self| own.group.id != group.id && has_members_of(&own.rule.key.peer, group, directory);
        all.iter().filter(admits).copied().collect()
    }

    /// The traffic for which `key`, a rule at the other end, is its other half.
    pub fn traffic_through(&self, key: &RuleKey, directory: &InterfaceDirectory) -> Option<Traffic> {
        let traffic = key.traffic.intersection(self.rule.key.traffic)?;
        let is_other_half =
            key.direction != self.rule.key.direction && has_members_of(&key.peer, self.group, directory);
        is_other_half.then_some(traffic)
    }

    pub fn explain(&self, snapshot: &Snapshot) -> String {
        format!(
            "{} has the rule {}, whose traffic needs this rule too. That rule is new, waived, rarely used or for \
             a standby",
            self.group.name,
            snapshot.rule_label(self.rule, &self.group.id)
        )
    }
}

/// Whether the peer stands for some interface of the group.
pub fn has_members_of(peer: &Peer, group: &Group, directory: &InterfaceDirectory) -> bool {
    if peer.group().is_some() {
        return peer.group() == Some(&group.id) || directory.members(&group.id).any(|member| member.is_behind(peer));
    }
    let nets = directory.snapshot.nets_of(peer).unwrap_or_default();
    let mut places: Vec<IpNet> = directory.members(&group.id).flat_map(Interface::private_nets).collect();
    // A group that is on no interface now may start anywhere in its VPC.
    if places.is_empty()
        && let Some(vpc) = directory.snapshot.vpc_of(group)
    {
        places.extend(&vpc.cidrs);
    }
    places.iter().any(|place| nets.iter().any(|net| net.contains(place) || place.contains(net)))
}
