//! Finds the names in forbidden queries that nothing has. A query with a mistyped name would forbid nothing.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Demand, Policy, Section, UnknownNames};
use crate::analysis::query::QueryName;
use crate::analysis::{Finding, ReviewContext, Severity};
use crate::model::Snapshot;

const ADVICE: &str = "Correct the query. If the name is right elsewhere, limit the section with accounts or regions";
const FOR_A_FUTURE_NAME: &str = "If nothing has the name yet, add allow_unknown_names = true to the section";

pub struct UnknownName {
    pub section: Arc<Section>,
    pub name: QueryName,
    /// Such as "no group is called x".
    pub cause: String,
}

impl Policy {
    pub fn unknown_names(
        &self,
        snapshot: &Snapshot,
        review_context: &ReviewContext,
        now: Timestamp,
    ) -> Vec<UnknownName> {
        let mut unknown = Vec::new();
        for section in &self.sections {
            let Demand::Forbid { query, unknown_names: UnknownNames::AreMistakes, .. } = &section.demand else {
                continue;
            };
            for name in query.names() {
                if let Some(cause) = name.why_unknown(snapshot, review_context, now) {
                    unknown.push(UnknownName { section: Arc::clone(section), name, cause });
                }
            }
        }
        unknown
    }
}

impl Section {
    /// The section as if every rule had the chosen names of its query. `None` if there are no such names.
    pub fn taking_for_granted(&self, is_chosen: impl Fn(&QueryName) -> bool) -> Option<Self> {
        let Demand::Forbid { query, text, unknown_names } = &self.demand else { return None };
        let names: Vec<QueryName> = query.names().filter(is_chosen).collect();
        if names.is_empty() {
            return None;
        }
        let query = query.taking_for_granted(&names);
        let demand = Demand::Forbid { query, text: text.clone(), unknown_names: *unknown_names };
        Some(Self { name: self.name.clone(), place: self.place.clone(), scope: self.scope.clone(), demand })
    }
}

impl UnknownName {
    /// `None` if something in this other snapshot has the name.
    pub fn in_snapshot(self, snapshot: &Snapshot, review_context: &ReviewContext, now: Timestamp) -> Option<Self> {
        Some(Self { cause: self.name.why_unknown(snapshot, review_context, now)?, ..self })
    }

    /// A plan shows only its own groups, so a name that it lacks is usually that of another state's group.
    pub fn finding_for_terraform(&self, snapshot: &Snapshot) -> Finding {
        if snapshot.has_every_group() {
            return self.finding();
        }
        self.unchecked(Severity::Warning, "it takes a read of AWS to tell")
    }

    /// For when the name could not be looked up, for this `cause`.
    pub fn unchecked(&self, severity: Severity, cause: &str) -> Finding {
        let cause = format!("its query may have a mistyped name, and {cause}");
        self.section.unchecked(severity, Policy::as_resource(), &cause)
    }

    /// For when the whole account was read.
    pub fn finding(&self) -> Finding {
        let has_a_suggestion = self.cause.ends_with('?');
        let cause = if has_a_suggestion {
            format!("{} {ADVICE}", self.cause)
        } else {
            format!("{}. {ADVICE}. {FOR_A_FUTURE_NAME}", self.cause)
        };
        self.section.unchecked(Severity::Danger, Policy::as_resource(), &cause)
    }
}
