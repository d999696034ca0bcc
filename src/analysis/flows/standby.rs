//! The rules without traffic that are probably for a standby, which has traffic only after a failover.

use std::collections::BTreeSet;

use ipnet::IpNet;
use rustc_hash::FxHashMap;

use crate::analysis::exposure::has_private_part;
use crate::model::{Direction, Rule, Snapshot, Traffic};

/// In a description, each of these words says that the rule is for a rare event.
const RARE_USE: &str = "standby failover fallback backup secondary passive replica dr disaster recovery emergency glass \
                        breakglass rotation monthly quarterly yearly annual";
const ESP: u8 = 50;

/// The ranges of a group's used rules, by their direction and traffic.
pub struct Standbys(FxHashMap<(Direction, Traffic), Vec<Range>>);

struct Range {
    net: IpNet,
    /// Of its description.
    words: BTreeSet<String>,
}

impl Standbys {
    pub fn beside<'a>(used_rules: impl Iterator<Item = &'a Rule>) -> Self {
        let mut ranges: FxHashMap<_, Vec<Range>> = FxHashMap::default();
        for rule in used_rules {
            ranges.entry(service_of(rule)).or_default().extend(Range::of(rule));
        }
        Self(ranges)
    }

    pub fn why_needed(&self, rule: &Rule, snapshot: &Snapshot) -> Option<String> {
        let words = words_of(rule);
        if let Some(word) = RARE_USE.split_whitespace().find(|word| words.contains(*word)) {
            return Some(format!("its description has the word \"{word}\", so it may be for a rare event"));
        }
        if let Some(peer) = rule.key.peer.group() {
            let has_no_interfaces = snapshot.group(peer).is_some() && snapshot.interfaces_of(peer)?.is_empty();
            let name = snapshot.group_label(peer);
            return has_no_interfaces.then(|| format!("{name} is on no interface now, and may be scaled to zero"));
        }
        let silent = Range::of(rule)?;
        let in_use = self.0.get(&service_of(rule))?.iter().find(|used| used.is_of_the_same_party_as(&silent))?;
        Some(format!("the rule looks like a standby for {}, which is in use", in_use.net))
    }
}

impl Range {
    fn of(rule: &Rule) -> Option<Self> {
        let net = rule.key.peer.net().filter(|net| net.prefix_len() > 0)?;
        Some(Self { net, words: words_of(rule) })
    }

    /// Their descriptions differ in one word at most. Without descriptions, any two on the internet may be.
    fn is_of_the_same_party_as(&self, other: &Self) -> bool {
        if self.words.is_empty() && other.words.is_empty() {
            return !has_private_part(&self.net) && !has_private_part(&other.net);
        }
        let shared = self.words.intersection(&other.words).count();
        shared > 0 && shared + 1 >= self.words.len().max(other.words.len())
    }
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
fn words_of(rule: &Rule) -> BTreeSet<String> {
    let words = rule.description_text().split(|c: char| !c.is_ascii_alphabetic());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}
