//! Questions about rules: what they admit, who uses them, what is wrong with them. Pure.

pub mod access;
pub mod audit;
pub mod blame;
pub mod compact;
pub mod coverage;
pub mod effect;
pub mod exposure;
mod finding;
pub mod flows;
pub mod likeness;
pub mod neighbours;
pub mod passage;
pub mod query;
pub mod quota;
pub mod ranges;
pub mod reach;
pub mod unknown;
pub mod usage;
pub mod waiver;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use access::Doubt;
pub use finding::{Finding, Severity};
use ipnet::IpNet;
use jiff::Timestamp;

use crate::model::{AccountId, GroupId, Known, Ports, PrefixListId, Problem, RuleKey, Snapshot};

/// What the analyses need besides a snapshot: the config, what recent runs did, and the flow logs.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub sensitive_ports: Vec<Ports>,
    pub configured_quota: Option<u32>,
    /// Limits that AWS revealed by refusing a call.
    pub learned_quotas: BTreeMap<GroupId, u32>,
    /// The caller's account, only if STS confirmed it.
    pub verified_account: Option<AccountId>,
    /// The rules that may go at any moment, whatever they say themselves.
    pub doubts: HashMap<GroupId, HashMap<RuleKey, Doubt>>,
    /// The same for the entries of lists.
    pub entry_doubts: HashMap<PrefixListId, HashMap<IpNet, Doubt>>,
    /// The groups that may be taken off an interface at any moment.
    pub attachment_doubts: HashMap<GroupId, Doubt>,
    /// What flow logs have shown, if any were loaded.
    pub evidence: Known<Arc<flows::LazyEvidence>>,
}

impl Policy {
    pub fn evidence_or_why(&self) -> Result<&flows::Evidence, Problem> {
        match &self.evidence {
            Known::Read(evidence) => evidence.get().map_err(Problem::new),
            Known::Failed(cause) => Err(Problem::new(&**cause)),
            Known::Unread => {
                Err(Problem::new("no flow logs are loaded for this account and region; start with flows load"))
            }
        }
    }

    /// Whether each rule is used or idle. Empty if no flow logs are loaded.
    pub fn verdicts(&self, snapshot: &Snapshot, now: Timestamp) -> flows::Verdicts {
        match self.evidence_or_why() {
            Ok(evidence) => flows::Judge::new(snapshot, evidence, now).all(),
            Err(_) => flows::Verdicts::default(),
        }
    }

    pub fn doubt(&self, group: &GroupId, key: &RuleKey) -> Option<Doubt> {
        self.doubts.get(group)?.get(key).copied()
    }

    pub fn cast_doubt(&mut self, group: &GroupId, key: &RuleKey, doubt: Doubt) {
        self.doubts.entry(group.clone()).or_default().insert(key.clone(), doubt);
    }

    pub fn doubt_entry(&mut self, list: &PrefixListId, net: IpNet, doubt: Doubt) {
        self.entry_doubts.entry(list.clone()).or_default().insert(net, doubt);
    }
}
