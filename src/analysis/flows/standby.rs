//! The rules without traffic that are probably for a standby: a partner's other address, or a group scaled to zero.

use ipnet::IpNet;
use rustc_hash::FxHashMap;

use crate::analysis::exposure::has_private_part;
use crate::model::{Direction, Rule, Snapshot, Traffic};

/// What the rules for the several addresses of one party have in common.
type Party = (Direction, Traffic, String);

/// For each party on the internet, one of its ranges that is in use.
pub struct Standbys(FxHashMap<Party, IpNet>);

impl Standbys {
    pub fn beside<'a>(used_rules: impl Iterator<Item = &'a Rule>) -> Self {
        Self(used_rules.filter_map(party_of).collect())
    }

    pub fn why_needed(&self, rule: &Rule, snapshot: &Snapshot) -> Option<String> {
        if let Some(peer) = rule.key.peer.group() {
            let has_no_interfaces = snapshot.group(peer).is_some() && snapshot.interfaces_of(peer)?.is_empty();
            let name = snapshot.group_label(peer);
            return has_no_interfaces.then(|| format!("{name} is on no interface now, and may be scaled to zero"));
        }
        let (party, _) = party_of(rule)?;
        let in_use = self.0.get(&party)?;
        Some(format!("the rule looks like a standby for {in_use}, which is in use"))
    }
}

fn party_of(rule: &Rule) -> Option<(Party, IpNet)> {
    let net = rule.key.peer.net().filter(|net| !has_private_part(net) && net.prefix_len() > 0)?;
    // "tunnel 1" and "tunnel 2" are one party.
    let description = rule.description_text().replace(|c: char| c.is_ascii_digit(), "");
    Some(((rule.key.direction, rule.key.traffic, description), net))
}
