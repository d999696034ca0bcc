//! A Terraform plan, as `terraform show -json` prints it, turned into changes for the engine.
//!
//! [`Plan::parse`] collects the parts that each resource adds and removes. [`Plan::against`] sets those against a snapshot,
//! which is the plan's own view of AWS or a live read.

mod attachments;
mod before;
mod checks;
mod collect;
mod file;
mod net;
mod references;
mod secrets;

use std::collections::{BTreeMap, BTreeSet};

pub use checks::{INCOMPLETE, is_doubt};
pub use secrets::Secrets;

use crate::analysis::Finding;
use crate::analysis::ownership::{Part, PartKey};
use crate::engine::Change;
use crate::engine::policy::PlannedAttachment;
use crate::model::{Direction, Problem, ResourceId, RuleId, Snapshot};

type PartOf = (ResourceId, PartKey);

/// One part that a resource adds or removes.
#[derive(Clone, Debug)]
struct Step {
    part: Part,
    address: String,
    /// One call changes the old rule into the new one, so no traffic is cut in between.
    is_in_place: bool,
}

#[derive(Debug, Default)]
struct Steps {
    removals: Vec<Step>,
    additions: Vec<Step>,
    /// Each removes whichever rules of its direction it does not list.
    exclusives: Vec<Exclusive>,
    /// The address of the group, if it is destroyed and made again.
    replaced: Option<String>,
}

#[derive(Debug)]
struct Exclusive {
    address: String,
    direction: Option<Direction>,
    listed: BTreeSet<RuleId>,
}

/// What Terraform's refresh found that someone had done by hand.
#[derive(Debug, Default)]
struct ByHand {
    added: BTreeSet<PartOf>,
    removed: BTreeSet<PartOf>,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// AWS as the plan saw it.
    pub before: Snapshot,
    pub secrets: Secrets,
    /// Only a refresh finds drift. A plan without any may have been refreshed or not.
    pub shows_a_refresh: bool,
    /// It changes more of the network than sgtui can foresee, so the paths after it are unknown.
    pub changes_paths: bool,
    /// For the policy. The engine has no interface to work these out on.
    pub attachments: Vec<PlannedAttachment>,
    /// The resources of which the plan shows every part.
    whole: BTreeSet<ResourceId>,
    steps: BTreeMap<ResourceId, Steps>,
    /// Those that create, resize or delete a group or a list.
    other_changes: Vec<Change>,
    /// The parts that have a resource of their own: its address, and the rule's ID where it has one.
    separate: BTreeMap<PartOf, (String, Option<RuleId>)>,
    by_hand: ByHand,
    findings: Vec<Finding>,
}

impl Plan {
    /// The address of the resource that a finding is about, if the plan has one.
    pub fn address_of<'a>(&'a self, finding: &'a Finding) -> &'a str {
        let steps = self
            .steps
            .get(&finding.resource)
            .into_iter()
            .flat_map(|steps| steps.additions.iter().chain(&steps.removals));
        let key = finding.rule.as_ref().map(|rule| PartKey::Rule(rule.key.clone()));
        let mut steps = steps.filter(|step| key.as_ref().is_none_or(|key| step.part.key == *key));
        // A finding on something without an ID has the address in its place.
        steps.next().map_or(finding.resource.as_str(), |step| &step.address)
    }

    pub fn parse(text: &str) -> Result<Self, Problem> {
        collect::collect(&file::PlanFile::parse(text)?)
    }
}
