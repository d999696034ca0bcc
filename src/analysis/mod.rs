//! Questions about rules: what they admit, who uses them, what is wrong with them. Pure.

pub mod access;
pub mod access_path;
pub mod audit;
pub mod blame;
pub mod colleagues;
pub mod compact;
pub mod coverage;
pub mod effect;
pub mod explanation;
pub mod exposure;
mod finding;
pub mod flows;
pub mod likeness;
pub mod neighbours;
pub mod overlap;
pub mod ownership;
pub mod policy;
pub mod query;
pub mod quota;
pub mod ranges;
pub mod reach;
pub mod renaming;
pub mod status;
pub mod timeline;
pub mod unknown;
pub mod usage;
pub mod waiver;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use access::Unconfirmed;
pub use finding::{Finding, Severity};
use ipnet::IpNet;
use jiff::Timestamp;

use crate::model::marks::WaitingMark;
use crate::model::{AccountId, GroupId, Known, Ports, PrefixListId, Problem, ResourceId, RuleKey, Snapshot};

/// What the analyses need besides a snapshot.
#[derive(Clone, Debug, Default)]
pub struct ReviewContext {
    pub settings: CheckSettings,
    pub unconfirmed: UnconfirmedAccess,
    /// What flow logs have shown, if any were loaded.
    pub evidence: Known<Arc<flows::LazyEvidence>>,
    /// What Terraform's code declares, if any is named.
    pub code: Known<Arc<ownership::Ownership>>,
    /// The sections of the team's policy that hold here. Unread if no policy is named.
    pub policy: Known<Arc<policy::Policy>>,
}

/// What the checks go by: the config, and what is known about the account.
#[derive(Clone, Debug, Default)]
pub struct CheckSettings {
    pub sensitive_ports: Vec<Ports>,
    pub configured_quota: Option<u32>,
    /// Limits that AWS revealed by refusing a call.
    pub learned_quotas: BTreeMap<GroupId, u32>,
    /// The caller's account, only if STS confirmed it.
    pub verified_account: Option<AccountId>,
}

/// Access that a read shows but that may go at any moment, because of what a recent run did.
#[derive(Clone, Debug, Default)]
pub struct UnconfirmedAccess {
    rules: HashMap<GroupId, HashMap<RuleKey, Unconfirmed>>,
    /// The entries of prefix lists.
    pub entries: HashMap<PrefixListId, HashMap<IpNet, Unconfirmed>>,
    /// The groups that may be taken off an interface.
    pub attachments: HashMap<GroupId, Unconfirmed>,
    /// The marks of runs that wait on other machines, each with the resource that has it.
    colleagues: Vec<(ResourceId, WaitingMark)>,
}

impl ReviewContext {
    pub fn evidence_or_why(&self) -> Result<&flows::Evidence, Problem> {
        match &self.evidence {
            Known::Read(evidence) => evidence.get().map_err(Problem::new),
            Known::Failed(cause) => Err(Problem::new(&**cause)),
            Known::Unread => {
                Err(Problem::new("no flow logs are loaded for this account and region; start with flows load"))
            }
        }
    }

    pub fn code_or_why(&self) -> Result<&ownership::Ownership, Problem> {
        match &self.code {
            Known::Read(code) => Ok(code),
            Known::Failed(cause) => Err(Problem::new(format!("this needs Terraform's code and state: {cause}"))),
            Known::Unread => Err(Problem::new("this needs Terraform's code. Name its folder with --code DIR")),
        }
    }

    /// Whether each rule is used or idle. Empty if no flow logs are loaded.
    pub fn verdicts(&self, snapshot: &Snapshot, now: Timestamp) -> flows::Verdicts {
        match self.evidence_or_why() {
            Ok(evidence) => flows::UsageAnalyzer::new(snapshot, evidence, now).all(),
            Err(_) => flows::Verdicts::default(),
        }
    }
}

impl UnconfirmedAccess {
    pub fn of_rule(&self, group: &GroupId, key: &RuleKey) -> Option<Unconfirmed> {
        self.rules.get(group)?.get(key).copied()
    }

    pub fn add_rule(&mut self, group: &GroupId, key: &RuleKey, why: Unconfirmed) {
        self.rules.entry(group.clone()).or_default().insert(key.clone(), why);
    }

    pub fn add_entry(&mut self, list: &PrefixListId, net: IpNet, why: Unconfirmed) {
        self.entries.entry(list.clone()).or_default().insert(net, why);
    }
}
