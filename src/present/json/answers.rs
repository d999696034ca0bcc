//! The answers of `reach`, `usage` and `prefix-list show`.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::Serialize;

use crate::analysis::reach;
use crate::analysis::usage::{self};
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
    /// The latest and default versions that name it.
    launch_templates: Vec<String>,
    /// The functions, services, projects and launch configurations that name it.
    services: Vec<String>,
    not_checked: &'static str,
}

impl Usage {
    pub fn new(group: &Group, usage: &usage::Usage, snapshot: &Snapshot) -> Self {
        let interface = |eni: &&crate::model::Interface| Interface {
            id: eni.id.to_string(),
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
            launch_templates: usage.templates.iter().map(ToString::to_string).collect(),
            services: usage.services.iter().map(ToString::to_string).collect(),
            not_checked: usage::NOT_CHECKED,
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct ListEntry {
    cidr: String,
    description: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct PrefixList {
    prefix_list_id: String,
    name: String,
    /// `IPv4` or `IPv6`.
    family: String,
    max_entries: Option<u32>,
    version: Option<i64>,
    /// Why it cannot be edited, if it cannot.
    read_only: Option<String>,
    /// Null if they were not read.
    entries: Option<Vec<ListEntry>>,
    used_by: Vec<Reference>,
    /// Route tables, and what other accounts have. Read only for a list that was named.
    other_users: Option<Vec<String>>,
}

impl PrefixList {
    pub fn new(list: &crate::model::PrefixList, snapshot: &Snapshot) -> Self {
        let entries =
            list.all_entries().map(|entry| ListEntry { cidr: entry.net.to_string(), description: entry.description });
        let used_by = snapshot.rules_using(&list.id).map(|(group, live)| Reference {
            group_id: group.id.to_string(),
            group_name: Some(group.name.clone()),
            rule: live.rule.to_string(),
        });
        Self {
            prefix_list_id: list.id.to_string(),
            name: list.name.clone(),
            family: list.family.to_string(),
            max_entries: list.max_entries,
            version: list.version,
            read_only: list.why_read_only(snapshot.account.as_ref()),
            entries: list.entries.is_read().then(|| entries.collect()),
            used_by: used_by.collect(),
            other_users: list.other_users.get().cloned(),
        }
    }
}
