//! A team's policy: what it demands, and where. `store/policy_file.rs` reads it, and `engine/policy/` holds plans to it.

mod expectation;
mod forbidden;
mod names;

use std::sync::Arc;

pub use expectation::{Expectation, ExpectationOutcome};
pub use forbidden::{ForbiddenAccess, RuleTest};
use jiff::SignedDuration;
pub use names::UnknownName;
use regex::Regex;

use super::query::Query;
use super::reach::exposed::Opening;
use super::{Finding, Severity};
use crate::model::{AccountId, GroupId, ResourceId, Snapshot, Traffic};

/// The code of a breach, and of a policy that cannot be read.
pub const POLICY: &str = "policy";
pub const POLICY_UNCHECKED: &str = "policy-unchecked";

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// The file, as the user named it.
    pub file: String,
    pub sections: Vec<Arc<Section>>,
}

/// One demand of the policy.
#[derive(Debug)]
pub struct Section {
    pub name: String,
    /// `FILE:LINE`.
    pub place: String,
    pub scope: Scope,
    pub demand: Demand,
}

/// Where a section holds. An empty list stands for everywhere.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub accounts: Vec<AccountId>,
    pub regions: Vec<String>,
}

#[derive(Debug)]
pub enum Demand {
    /// All that may be open to the world.
    PublicPorts(Vec<Traffic>),
    MaxTemporary(SignedDuration),
    /// What the reason of every run must contain.
    Reason(Regex),
    /// What the description of every new rule must contain.
    Description(Regex),
    SecondPerson,
    Forbid {
        query: Query,
        text: String,
        unknown_names: UnknownNames,
    },
    Expect(Expectation),
}

/// What to make of a name in a forbidden query that nothing in the account has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnknownNames {
    AreMistakes,
    AreAllowed,
}

impl Policy {
    /// The sections that hold at a site. Where the account or the region is unknown, any section may hold.
    pub fn at(&self, account: Option<&AccountId>, region: Option<&str>) -> Self {
        let holds = |section: &&Arc<Section>| {
            let Scope { accounts, regions } = &section.scope;
            let is_in_account = accounts.is_empty() || account.is_none_or(|account| accounts.contains(account));
            let is_in_region =
                regions.is_empty() || region.is_none_or(|region| regions.iter().any(|own| own == region));
            is_in_account && is_in_region
        };
        Self { file: self.file.clone(), sections: self.sections.iter().filter(holds).cloned().collect() }
    }

    pub fn expectations(&self) -> impl Iterator<Item = (&Section, &Expectation)> {
        self.sections.iter().filter_map(|section| match &section.demand {
            Demand::Expect(expectation) => Some((&**section, expectation)),
            _ => None,
        })
    }

    pub fn expectations_against_the_internet(&self) -> impl Iterator<Item = (&Section, &Expectation)> {
        self.expectations().filter(|(_, expectation)| expectation.keeps_the_internet_out())
    }

    /// A finding for each expectation that one of these ways in from the internet breaks through a load balancer.
    pub fn breaches_among(&self, openings: &[Opening], snapshot: &Snapshot, severity: Severity) -> Vec<Finding> {
        let breach = |(section, expectation): (&Section, &Expectation)| {
            Some(section.breach(severity, Self::as_resource(), &expectation.breach_among(openings, snapshot)?))
        };
        self.expectations_against_the_internet().filter_map(breach).collect()
    }

    pub fn queries(&self) -> impl Iterator<Item = (&Section, &Query)> {
        self.sections.iter().filter_map(|section| match &section.demand {
            Demand::Forbid { query, .. } => Some((&**section, query)),
            _ => None,
        })
    }

    /// What a finding is about if it concerns no single resource.
    pub fn as_resource() -> ResourceId {
        ResourceId::Group(GroupId::new(POLICY))
    }
}

impl Section {
    /// `detail` is one or more sentences.
    pub fn breach(&self, severity: Severity, resource: impl Into<ResourceId>, detail: &str) -> Finding {
        Finding::new(severity, POLICY, resource, format!("This breaks {}. {detail}", self.title()))
    }

    pub fn unchecked(&self, severity: Severity, resource: impl Into<ResourceId>, cause: &str) -> Finding {
        let message = format!("sgtui cannot check {}: {}.", self.title(), cause.trim_end_matches('.'));
        Finding::new(severity, POLICY_UNCHECKED, resource, message)
    }

    pub fn title(&self) -> String {
        format!("\"{}\" ({})", self.name, self.place)
    }
}

impl Finding {
    pub fn is_about_policy(&self) -> bool {
        [POLICY, POLICY_UNCHECKED].contains(&self.code)
    }
}
