//! A connection needs a rule at each end. Where one of them must stay despite its silence, so must the other.

use std::collections::HashMap;

use jiff::Timestamp;

use super::ages::Subject;
use super::directory::Directory;
use super::hours::DAY;
use super::standby::word_for_rare_use;
use crate::analysis::coverage::Interval;
use crate::analysis::waiver::Waiver;
use crate::model::{Group, GroupId, Interface, Peer, Rule, RuleKey};

/// By the group that they name, the rules that are waived, described as rare, or newer than `days` of logs.
pub struct ProtectedRules<'a>(HashMap<&'a GroupId, Vec<(&'a Group, &'a Rule)>>);

impl<'a> ProtectedRules<'a> {
    pub fn new(days: u16, directory: &Directory<'a>, now: Timestamp) -> Self {
        let evidence = directory.evidence;
        let deadline = evidence.last_record().saturating_sub(u32::from(days) * DAY);
        let mut by_peer: HashMap<_, Vec<_>> = HashMap::new();
        for group in directory.snapshot.groups() {
            for rule in group.plain_rules() {
                let Some(peer) = rule.key.peer.group() else { continue };
                let is_waived = Waiver::find(&rule.tags, "idle", &group.id, Some(&rule.key), now).is_some();
                let is_rare = word_for_rare_use(rule.description_text()).is_some();
                let is_new =
                    evidence.ages.of(Subject::rule(&group.id, &rule.key)).is_none_or(|age| age.since > deadline);
                if is_waived || is_rare || is_new {
                    by_peer.entry(peer).or_default().push((group, rule));
                }
            }
        }
        Self(by_peer)
    }

    /// Says so if this rule of `group` is the other half of one of them.
    pub fn why_needed(&self, key: &RuleKey, group: &Group, directory: &Directory) -> Option<String> {
        let is_other_half = |(other, rule): &&(&Group, &Rule)| {
            let shared = Interval::of_traffic(rule.key.traffic).shared(Interval::of_traffic(key.traffic));
            rule.key.direction != key.direction && shared.is_some() && has_members_of(&key.peer, other, directory)
        };
        let (other, rule) = self.0.get(&group.id)?.iter().find(is_other_half)?;
        let snapshot = directory.snapshot;
        Some(format!(
            "{} has the rule {}, which is new, waived or for rare use, and its traffic needs this rule too",
            snapshot.group_label(&other.id),
            snapshot.rule_label(rule, &other.id)
        ))
    }
}

/// Whether the peer stands for some interface of the group.
pub fn has_members_of(peer: &Peer, group: &Group, directory: &Directory) -> bool {
    if peer.group().is_some() {
        return peer.group() == Some(&group.id) || directory.members(&group.id).any(|member| member.is_behind(peer));
    }
    let nets = directory.snapshot.nets_of(peer).unwrap_or_default();
    let mut addresses = directory.members(&group.id).flat_map(Interface::private_nets);
    addresses.any(|address| nets.iter().any(|net| net.contains(&address)))
}
