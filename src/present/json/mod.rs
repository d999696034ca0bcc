//! Everything that `--output json` prints. Fields may be added here, but never renamed or removed.
//!
//! `docs/schema.json` is generated from these types, and the end-to-end tests check real output against it.

mod answers;
mod fleet;
mod flows;
mod plan;
mod records;
mod run;

pub use answers::{PrefixList, Reach, Usage};
pub use fleet::{AtSite, FleetApplied, FleetPlan, FleetRun, FleetStaged, RunAtSite};
pub use flows::{FlowsCleared, FlowsLoaded, FlowsQuery};
pub use plan::{Applied, Change, Discarded, Plan, Resolved, Staged};
pub use records::{Blame, Check, Denial, Group, Issue, Link, Record, Rule, RuleUse, Unlike, staged_word};
pub use run::{Confirmed, Run};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schema_is_current() {
        let mut generator = schemars::generate::SchemaSettings::draft2020_12().for_serialize().into_generator();
        let outputs = [
            ("list", generator.subschema_for::<Vec<Rule>>()),
            ("groups", generator.subschema_for::<Vec<Group>>()),
            ("audit", generator.subschema_for::<Vec<Issue>>()),
            ("blame", generator.subschema_for::<Vec<Blame>>()),
            ("compare", generator.subschema_for::<Vec<Unlike>>()),
            ("graph", generator.subschema_for::<Vec<Link>>()),
            ("flows-load", generator.subschema_for::<FlowsLoaded>()),
            ("flows-rules", generator.subschema_for::<Vec<RuleUse>>()),
            ("flows-denied", generator.subschema_for::<Vec<Denial>>()),
            ("flows-sql", generator.subschema_for::<FlowsQuery>()),
            ("flows-clear", generator.subschema_for::<FlowsCleared>()),
            ("staging", generator.subschema_for::<Staged>()),
            ("plan", generator.subschema_for::<Plan>()),
            ("apply", generator.subschema_for::<Applied>()),
            ("history", generator.subschema_for::<Vec<Run>>()),
            ("history-run", generator.subschema_for::<Run>()),
            ("confirm", generator.subschema_for::<Confirmed>()),
            ("discard", generator.subschema_for::<Discarded>()),
            ("resolve", generator.subschema_for::<Resolved>()),
            ("diff", generator.subschema_for::<Vec<Change>>()),
            ("reach", generator.subschema_for::<Reach>()),
            ("doctor", generator.subschema_for::<Vec<Check>>()),
            ("usage", generator.subschema_for::<Usage>()),
            ("prefix-lists", generator.subschema_for::<Vec<PrefixList>>()),
            ("prefix-list", generator.subschema_for::<PrefixList>()),
            ("fleet-staging", generator.subschema_for::<FleetStaged>()),
            ("fleet-plan", generator.subschema_for::<FleetPlan>()),
            ("fleet-apply", generator.subschema_for::<FleetApplied>()),
            ("fleet-history", generator.subschema_for::<Vec<RunAtSite>>()),
            ("fleet-history-run", generator.subschema_for::<FleetRun>()),
        ];
        let mut definitions = generator.take_definitions(true);
        definitions.extend(outputs.map(|(command, schema)| (command.to_owned(), schema.to_value())));
        let schema = serde_json::json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "title": "The JSON that sgtui prints. Each definition in lower case is one command's output.",
            "$defs": definitions,
        });
        crate::testing::assert_generated("docs/schema.json", &format!("{schema:#}\n"));
    }
}
