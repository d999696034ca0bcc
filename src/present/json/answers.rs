//! The answers of `reach` and `usage`.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::Serialize;

use crate::analysis::reach;
use crate::analysis::usage::{self, NEVER_CHECKED};
use crate::model::{Group, GroupId, Rule, Snapshot};
use crate::present::answers::verdict;

#[derive(Serialize, JsonSchema)]
struct Checkpoint {
    checkpoint: String,
    answer: String,
    reason: String,
}

#[derive(Serialize, JsonSchema)]
struct MissingRule {
    group_id: String,
    rule: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Reach {
    /// `yes`, `no` or `unknown`.
    answer: String,
    steps: Vec<Checkpoint>,
    missing: Vec<MissingRule>,
    notes: Vec<String>,
}

impl Reach {
    pub fn new(reach: &reach::Reach) -> Self {
        let step = |step: &reach::Step| Checkpoint {
            checkpoint: step.checkpoint.clone(),
            answer: step.answer.to_string(),
            reason: step.reason.clone(),
        };
        let missing =
            |(group, rule): &(GroupId, Rule)| MissingRule { group_id: group.to_string(), rule: rule.to_string() };
        Self {
            answer: reach.answer.to_string(),
            steps: reach.steps.iter().map(step).collect(),
            missing: reach.missing.iter().map(missing).collect(),
            notes: reach.notes.clone(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Interface {
    id: String,
    purpose: String,
    instance_id: Option<String>,
    addresses: Vec<IpAddr>,
}

#[derive(Serialize, JsonSchema)]
struct Reference {
    group_id: String,
    group_name: Option<String>,
    rule: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Usage {
    group_id: String,
    group_name: String,
    /// `used`, `unused` or `unknown`.
    usage: &'static str,
    interfaces: Option<Vec<Interface>>,
    referenced_by: Vec<Reference>,
    references: Vec<Reference>,
    other_vpcs: Vec<String>,
    /// The lookups that failed.
    unknown: Vec<&'static str>,
    not_checked: &'static str,
}

impl Usage {
    pub fn new(group: &Group, usage: &usage::Usage, snapshot: &Snapshot) -> Self {
        let interface = |eni: &&crate::model::Interface| Interface {
            id: eni.id.clone(),
            purpose: eni.purpose(),
            instance_id: eni.instance.clone(),
            addresses: eni.addresses.clone(),
        };
        let reference = |id: &GroupId, rule: &Rule| Reference {
            group_id: id.to_string(),
            group_name: snapshot.group(id).map(|other| other.name.clone()),
            rule: rule.to_string(),
        };
        let to_other =
            |rule: &Rule| rule.key.peer.group().filter(|peer| **peer != group.id).map(|peer| reference(peer, rule));
        Self {
            group_id: group.id.to_string(),
            group_name: group.name.clone(),
            usage: verdict(usage.verdict()),
            interfaces: usage.interfaces.as_ref().map(|found| found.iter().map(interface).collect()),
            referenced_by: usage.referenced_by.iter().map(|(other, live)| reference(&other.id, &live.rule)).collect(),
            references: group.plain_rules().filter_map(to_other).collect(),
            other_vpcs: usage.remote.iter().map(|remote| remote.vpc.to_string()).collect(),
            unknown: usage.unknown.clone(),
            not_checked: NEVER_CHECKED,
        }
    }
}
