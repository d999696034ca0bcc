//! The rules without traffic that are probably for a standby, which has traffic only after a failover.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::analysis::exposure::has_private_part;
use crate::model::{Direction, Group, Peer, Rule, Snapshot, Traffic};

/// In a description, each of these words says that the rule is for a rare event.
const RARE_USE: &str = "standby failover fallback backup secondary passive replica dr disaster recovery emergency glass \
                        breakglass rotation monthly quarterly yearly annual";
const ESP: u8 = 50;

/// The peers of a group's used rules, by their direction and traffic.
pub struct Standbys(FxHashMap<(Direction, Traffic), Vec<DescribedPeer>>);

struct DescribedPeer {
    peer: Peer,
    /// Of its rule's description.
    words: BTreeSet<String>,
}

impl Standbys {
    pub fn beside<'a>(used_rules: impl Iterator<Item = &'a Rule>) -> Self {
        let mut peers: FxHashMap<_, Vec<DescribedPeer>> = FxHashMap::default();
        for rule in used_rules {
            peers.entry(service_of(rule)).or_default().extend(DescribedPeer::of(rule));
        }
        Self(peers)
    }

    pub fn why_needed(&self, rule: &Rule, snapshot: &Snapshot) -> Option<String> {
        if let Some(word) = word_for_rare_use(rule.description_text()) {
            return Some(format!("its description has the word \"{word}\", so it may be for a rare event"));
        }
        if let Some(peer) = rule.key.peer.group().and_then(|id| snapshot.group(id)) {
            let name = &peer.name;
            if snapshot.interfaces_of(&peer.id).is_some_and(|interfaces| interfaces.is_empty()) {
                return Some(format!("{name} is on no interface now, and may be scaled to zero"));
            }
            if word_for_rare_use(name).is_some() {
                return Some(format!("the name {name} suggests that it is needed only in a rare event"));
            }
        }
        let silent = DescribedPeer::of(rule)?;
        let used_peers = self.0.get(&service_of(rule))?;
        let in_use = used_peers.iter().find(|used| used.is_of_the_same_party_as(&silent))?;
        let name = match in_use.peer.group() {
            Some(group) => snapshot.group_label(group).into_owned(),
            None => in_use.peer.to_string(),
        };
        Some(format!("the rule looks like a standby for {name}, which is in use"))
    }
}

impl DescribedPeer {
    fn of(rule: &Rule) -> Option<Self> {
        let is_everyone = rule.key.peer.net().is_some_and(|net| net.prefix_len() == 0);
        (!is_everyone).then(|| Self { peer: rule.key.peer.clone(), words: words_of(rule.description_text()) })
    }

    fn is_on_the_internet(&self) -> bool {
        self.peer.net().is_some_and(|net| !has_private_part(&net))
    }

    /// Their descriptions differ in one word at most. Without descriptions, any two on the internet may be.
    fn is_of_the_same_party_as(&self, other: &Self) -> bool {
        if self.words.is_empty() && other.words.is_empty() {
            return self.is_on_the_internet() && other.is_on_the_internet();
        }
        let shared = self.words.intersection(&other.words).count();
        shared > 0 && shared + 1 >= self.words.len().max(other.words.len())
    }
}

/// Whether the rule names one of two groups that can take over from each other: blue and green, or two replicas.
pub fn is_one_of_a_pair(rule: &Rule, group: &Group, snapshot: &Snapshot) -> bool {
    let Some(peer) = rule.key.peer.group().filter(|peer| **peer != group.id) else { return false };
    let Some(own) = DescribedPeer::of(rule) else { return false };
    let is_for_the_same_service = |other: &&Rule| service_of(other) == service_of(rule);
    let is_its_twin = |other: &Rule| {
        let names_another_group = other.key.peer.group().is_some_and(|other| other != peer);
        names_another_group && DescribedPeer::of(other).is_some_and(|other| other.is_of_the_same_party_as(&own))
    };
    let peers_rules = snapshot.group(peer).into_iter().flat_map(Group::plain_rules);
    let is_mutual = peers_rules.filter(is_for_the_same_service).any(|other| other.key.peer.group() == Some(&group.id));
    is_mutual || group.plain_rules().filter(is_for_the_same_service).any(is_its_twin)
}

pub fn word_for_rare_use(text: &str) -> Option<&'static str> {
    let words = words_of(text);
    RARE_USE.split_whitespace().find(|word| words.contains(*word))
}

/// The parts of IPsec count as one service.
fn service_of(rule: &Rule) -> (Direction, Traffic) {
    let traffic = match rule.key.traffic {
        Traffic::Udp(ports) if matches!(ports.first(), 500 | 4500) => Traffic::whole_protocol(ESP),
        other => other,
    };
    (rule.key.direction, traffic)
}

/// Without digits, so that "dc1" and "dc2" are one word.
fn words_of(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_alphabetic());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}
